"""What isotopes, maps and verdicts are called, so that figures, captions and reports agree."""

import textwrap
from collections.abc import Mapping, Sequence
from typing import Any

import pandas as pd

from isoscape.assignment.landscape.cells import SLIVER, Landscape
from isoscape.assignment.landscape.likelihood import Likelihood
from isoscape.assignment.locality.rule import CUT
from isoscape.assignment.measurements.tissues import CONVERSIONS, Tissue, name_of
from isoscape.isotopes import after_number, named_quantity

TO = "\N{NO-BREAK SPACE}to\N{NO-BREAK SPACE}"
"""Between the ends of a range that a table must keep on one line."""
RULE_NAMES: dict[str, str] = {
    "by_map": "map alone",
    "by_baseline_2sd": "baseline's mean ± 2 SD",
    "by_population": "population's own spread",
    "by_range": "published range",
}


def symbol(name: str) -> str:
    """An isotope as a paper prints it."""
    return quantity.symbol if (quantity := named_quantity(name)) else name


def causes(text: str) -> list[str]:
    """The isotopes in a cell of `excluded_by`."""
    return text.removesuffix(" together").split(" and ")


def symbols(text: str, names: Sequence[str]) -> str:
    """Such a cell, as a paper prints it."""
    shown = (symbol(it) if it in names else it for it in causes(text))
    return " and ".join(shown) + " together" * text.endswith(" together")


def signed(text: str) -> str:
    """Numbers with the minus sign of print."""
    return text.replace("-", "\N{MINUS SIGN}")


def square_km(area: float, unit: str = "km²") -> str:
    """An area to three digits, however small."""
    return f"{float(f'{area:.3g}'):,.10g} {unit}"


def number(likelihood: Likelihood, isotope: int, value: float) -> str:
    """A mean or the end of a range, with as many digits as mean something."""
    converted = (named := name_of(likelihood.tissues[isotope])) and named_quantity(
        CONVERSIONS[named].isotope
    )
    return format(value, (converted or likelihood.quantities[isotope]).digits)


def span(likelihood: Likelihood, isotope: int, row: Mapping[str, Any], to: str = " to ") -> str:
    """An isotope's local range, from a row of the summary or of the sites."""
    prefix = f"{likelihood.names[isotope]}_" * bool(isotope)
    ends = row[f"{prefix}local_lower95"], row[f"{prefix}local_upper95"]
    return to.join(number(likelihood, isotope, it) for it in ends if pd.notna(it))


def unit(likelihood: Likelihood, isotope: int) -> str:
    """Per mil for a light isotope, with its standard where that is known."""
    if named := name_of(likelihood.tissues[isotope]):
        return f"‰ {CONVERSIONS[named].scale}"
    # A tissue need not be on the standard of the water, or of the map that it is converted from.
    quantity = likelihood.quantities[isotope]
    is_as_mapped = likelihood.tissues[isotope] == Tissue() and not quantity.water
    return (
        quantity.units_beside(symbol(likelihood.names[isotope])) if is_as_mapped else quantity.unit
    )


def title_of(row: Mapping[str, Any]) -> str:
    """What a map is called, wherever it is shown."""
    if not row.get("share_origin", True):
        return f"NO ONE PLACE FITS: {row['id']}"
    name = f"Joint origin of {row['id']}" if "specimens" in row else row["id"]
    return name if row["fits"] else f"NO PLACE FITS: {name}"


def facts_of(row: Mapping[str, Any], landscape: Landscape) -> list[str]:
    """The measurements and the verdict, for the head of a map and for its caption."""
    if not row.get("share_origin", True):
        return [
            f"The {row['specimens']:,} specimens are too unlike to share an origin; standing out: "
            f"{textwrap.shorten(row['stand_out'], 80, placeholder=' …')}.",
            "This map is therefore no finding.",
        ]
    km = landscape.distance_prior
    facts = [
        _measurements(row, landscape),
        "They are alike enough to share an origin." * (row.get("specimens", 1) > 1),
        _verdict(row, landscape.likelihood.names),
        f"The prior favours origins near the find site (median {km:g} km)." if km else "",
        "The find site is marked as extrapolation." * (row.get("site_veiled") is True),
        _doubt(row, landscape),
    ]
    return [*filter(None, facts)]


def caption_of(row: Mapping[str, Any], landscape: Landscape) -> str:
    """A map's caption, which says nothing that the map does not show."""
    sentences = [
        f"{title_of(row)}.",
        *facts_of(row, landscape),
        f"The coloured regions hold {row['region_probability']:.0%} of the probability of origin, "
        f"on {square_km(row['region_km2'], landscape.words.unit)}, "
        "and are darker where it is denser.",
    ]
    if row["veiled_probability"] >= 0.005:
        share = row["veiled_probability"]
        sentences.append(f"Hatched land, which is marked as extrapolation, holds {share:.0%}.")
    return " ".join(sentences)


def _doubt(row: Mapping[str, Any], landscape: Landscape) -> str:
    if not row["fits"]:
        return "Only the least bad places are shown."
    if row["fit_km2"] >= SLIVER * landscape.area_km2:
        return ""
    return f"Hardly any place fits (under {SLIVER:.0%} of the map); the origin may lie beyond it."


def _measurements(row: Mapping[str, Any], landscape: Landscape) -> str:
    parts, count, likelihood = [], row.get("specimens", row.get("samples", 1)), landscape.likelihood
    for at, name in enumerate(likelihood.names):
        if pd.notna(value := row.get(name, pd.NA)):
            shown = number(likelihood, at, value) if count > 1 else f"{value:.6g}"
            parts.append(f"{symbol(name)} = {signed(shown)}{after_number(unit(likelihood, at))}")
    return f"Mean of {count:,}: " * (count > 1) + ", ".join(parts) + "."


def _verdict(row: Mapping[str, Any], names: Sequence[str]) -> str:
    """The test and the map ask different things, so where they seem to differ it says why."""
    if row.get("local") == "not local":
        by = f", by {symbols(row['excluded_by'], names)}" * (len(names) > 1)
        why = " The site is still coloured, because the map only ranks places"
        why += ", and does not use the baseline." if row.get("baseline_samples") else "."
        return f"Not local to {row['find_site']}{by}." + why * bool(
            row.get("local_in_region", 0) > 0.5
        )
    if row.get("local") == "compatible":
        share = f"; {row['pass_share']:.0%} of specimens from all over the map would pass too"
        why = " Other places fit better." * bool(row.get("local_in_region", 1) < 0.5)
        return f"Compatible with {row['find_site']}{share * ('specimens' not in row)}.{why}"
    if row.get("local") == CUT:
        return "No verdict: the map's edge cuts the radius around the find site."
    return "The find site is off the map." * (row.get("local") == "off the map")
