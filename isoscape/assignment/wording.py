"""What isotopes, maps and verdicts are called, so that figures, captions and reports agree."""

from collections.abc import Iterable, Mapping, Sequence
from typing import Any

import pandas as pd

from isoscape.assignment.conversions import light_isotope
from isoscape.assignment.landscape import Landscape
from isoscape.assignment.specimens import STRONTIUM

_SYMBOLS = {STRONTIUM: "⁸⁷Sr/⁸⁶Sr", "d18O": "δ¹⁸O", "d2H": "δ²H"}


def symbol(name: str) -> str:
    """An isotope as a paper prints it."""
    return _SYMBOLS.get(light_isotope(name) or name, name)


def symbols(text: str, names: Sequence[str]) -> str:
    """The same for each isotope in a column such as `excluded_by`."""
    listed = text.removesuffix(" together")
    shown = (symbol(it) if it in names else it for it in listed.split(" and "))
    return " and ".join(shown) + text[len(listed) :]


def some(ids: Iterable[str], most: int = 10) -> str:
    """The first few of many names."""
    every = [*map(repr, ids)]
    return ", ".join(every[:most]) + f" and {len(every) - most:,} more" * (len(every) > most)


def title_of(row: Mapping[str, Any]) -> str:
    """What a map is called, wherever it is shown."""
    name = f"Joint origin of {row['id']}" if "specimens" in row else row["id"]
    return name if row["fits"] else f"NO PLACE FITS: {name}"


def facts_of(row: Mapping[str, Any], landscape: Landscape) -> list[str]:
    """The measurements and the verdict, for the head of a map and for its caption."""
    names, km = landscape.likelihood.names, landscape.distance_prior
    measured = [f"{symbol(it)} = {row[it]:.6g}" for it in names if pd.notna(row.get(it))]
    first = ", ".join(measured) + "."
    if "specimens" in row:
        first = f"Mean of {row['specimens']:,}: {first}"
    if not row.get("share_origin", True):
        return [first, f"Too unlike to share an origin; standing out: {row['stand_out'][:80]}."]
    if row.get("local") == "not local":
        second = f"Not local to the find site, by {symbols(row['excluded_by'], names)}."
    elif row.get("local") == "compatible":
        share = row["pass_share"]
        second = f"Compatible with the find site, as are {share:.0%} of people on the map."
    else:
        second = "The find site is off the map." * (row.get("local") == "off the map")
    notes = [
        f"The prior favours origins near the find site (median {km:g} km)." if km else "",
        "The map extrapolates at the find site." * (row.get("site_veiled") is True),
        "Only the least bad places are shown." * (not row["fits"]),
    ]
    return [f"{first} {second}".strip(), *filter(None, notes)]


def caption_of(row: Mapping[str, Any], landscape: Landscape) -> str:
    """A map's caption, which says nothing that the map does not show."""
    sentences = [
        f"{title_of(row)}.",
        *facts_of(row, landscape),
        f"The coloured regions hold {row['region_probability']:.0%} of the probability of origin, "
        f"on {row['region_km2']:,.0f} km², and are darker where it is denser.",
    ]
    if row["veiled_probability"] >= 0.005:
        share = row["veiled_probability"]
        sentences.append(f"Hatched land, where the map extrapolates, holds {share:.0%}.")
    return " ".join(sentences)
