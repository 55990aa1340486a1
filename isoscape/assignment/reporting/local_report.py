"""The report of `local`."""

from functools import partial
from itertools import chain
from pathlib import Path

import pandas as pd

from isoscape.assignment.figures.captions import TO, number
from isoscape.assignment.figures.ranges import axis_label, ranges_figure
from isoscape.assignment.inference.neighbourhood import RANGES, SIGNIFICANCE
from isoscape.assignment.landscape.cells import Landscape
from isoscape.assignment.landscape.maps import IsotopeMap
from isoscape.assignment.reporting.findings import far_from_samples
from isoscape.assignment.reporting.methods import local_paragraph, methods_section
from isoscape.export.figures.saving import Gallery
from isoscape.export.html import Block, Bullets, Listing, Section, write_report
from isoscape.isotopes import Quantity
from isoscape.runtime.describing import some
from isoscape.tables import describe_columns

MOST_ROWS, ROWS_PER_FIGURE = 300, 20

_SLIVER = SIGNIFICANCE / 2
"""Less land than this cannot fill a tail of the range."""
_CAPTION = (
    "The range of a new sample from within each radius of each site; 0 km is the site's own cell. "
    "Any circles are the map's own samples within that radius, up to the ten nearest."
)


def local_findings(ranges: pd.DataFrame, most: int = 12) -> list[str]:
    """The first ranges in words, and where they rest on extrapolation."""
    lines = [
        f"{row.id}, within {row.km:g} km: "
        + (
            f"95% from {row.lower95:#.5g} to {row.upper95:#.5g}"
            + (", on the mapped part alone." if row.beyond_edge_share > _SLIVER else ".")
            if row.area_km2
            else "off the map."
        )
        for row in ranges[:most].itertuples()
    ]
    if len(ranges) > most:
        lines.append(f"local.csv has {len(ranges) - most:,} more ranges.")
    if len(veiled := ranges[ranges["extrapolating_share"] > 0.5]["id"].unique()):
        lines.append(f"Most land around {some(veiled)} is marked as extrapolation; trust it less.")
    return [*lines, *far_from_samples(ranges["id"], ranges["nearest_sample_km"].astype(float))]


def cut_by_the_edge(ranges: pd.DataFrame) -> list[str]:
    """A sentence on the sites whose radius reaches land beyond the map, if there are any."""
    cut = ranges[ranges["beyond_edge_share"] > _SLIVER]
    if cut.empty:
        return []
    return [
        f"The map's edge cuts the radius around {some(cut['id'].unique())}, and the land beyond "
        "it may have other ratios; build a wider map, or give a smaller radius."
    ]


def write_local_report(
    path: Path,
    gallery: Gallery,
    landscape: Landscape,
    record: IsotopeMap,
    ranges: pd.DataFrame,
    nearest: pd.DataFrame,
    columns: pd.DataFrame,
) -> None:
    """Both tables are indexed by the site's position."""
    radii = ranges["km"].unique().tolist()
    step, label = ROWS_PER_FIGURE // len(radii) * len(radii), axis_label(landscape.likelihood, 0)
    blocks: list[Block] = []
    for page, start in enumerate(range(0, len(ranges), step), start=1):
        draw = partial(
            ranges_figure, ranges[start : start + step], nearest, record.quantity.name, label
        )
        stem = "local" if len(ranges) <= step else f"local-{page}"
        blocks += filter(None, [gallery.add(stem, draw, _CAPTION, shown=page == 1)])
    methods = methods_section(local_paragraph(landscape, record, radii), [record])
    gallery.write_words(methods.text)
    sections = [Section("Findings", [Bullets(local_findings(ranges) + cut_by_the_edge(ranges))])]
    blocks.append(_listing(_ranges(landscape, ranges), "local"))
    sections.append(Section("Local ranges", blocks))
    if len(nearest):
        sections.append(_samples(nearest, record.quantity))
    sections.append(methods)
    sections.append(Section("Input", [Bullets([*describe_columns(columns), *landscape.remarks])]))
    write_report(path, "Local ranges", sections)


def _ranges(landscape: Landscape, ranges: pd.DataFrame) -> pd.DataFrame:
    ranges = ranges[: MOST_ROWS + 1].reset_index(drop=True)
    text = ranges[["mean", *RANGES]].map(partial(number, landscape, 0), "ignore").astype("string")
    shown = {
        "site": ranges["id"],
        "km": ranges["km"],
        "mean": text["mean"],
        "median": text["median"],
        "68% range": text["lower68"] + TO + text["upper68"],
        "95% range": text["lower95"] + TO + text["upper95"],
        "marked as extrapolation": ranges["extrapolating_share"].map("{:.0%}".format, "ignore"),
        "nearest sample, km": ranges["nearest_sample_km"].map("{:,.1f}".format, "ignore"),
    }
    return pd.DataFrame(shown).dropna(axis="columns", how="all").astype(object).fillna("")


def _samples(nearest: pd.DataFrame, quantity: Quantity) -> Section:
    """A credit can name a hundred authors, so each stands once, under a number."""
    shown = nearest[: MOST_ROWS + 1].round({"km": 1, "lon": 4, "lat": 4})
    shown[quantity.name] = shown[quantity.name].map(quantity.number_format.format)
    each = [[*filter(None, it.split(" | "))] for it in shown["credit"]]
    numbers = {it: at for at, it in enumerate(dict.fromkeys(chain(*each)), start=1)}
    shown["credit"] = [", ".join(f"[{numbers[it]}]" for it in credits) for credits in each]
    names = {"id": "site", quantity.name: quantity.symbol, "n_samples": "samples"}
    blocks: list[Block] = [
        "These samples helped to make the map. Credit those that you use.",
        _listing(shown.loc[:, shown.ne("").any()].rename(columns=names), "nearest"),
        Bullets([f"[{at}] {credit}" for credit, at in numbers.items()]),
    ]
    return Section("Nearest real samples", blocks)


def _listing(frame: pd.DataFrame, stem: str) -> Listing:
    rows = f"The first {MOST_ROWS:,} rows" if len(frame) > MOST_ROWS else "The rows"
    return Listing(frame[:MOST_ROWS], f"{rows} of {stem}.csv", "{:.7g}", folded=len(frame) > 30)
