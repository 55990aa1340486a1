"""The report of `local`."""

from functools import partial

import pandas as pd

from isoscape.assignment.builds import MapRecord
from isoscape.assignment.gallery import Gallery
from isoscape.assignment.landscape import Landscape
from isoscape.assignment.paragraph import local_paragraph, methods_section
from isoscape.assignment.range_figures import axis_label, ranges_figure
from isoscape.assignment.wording import some
from isoscape.export.html import Block, Bullets, Listing, Section, write_report
from isoscape.tables import describe_columns

MOST_ROWS, ROWS_PER_FIGURE = 300, 20

_KEY = ["id", "lon", "lat", "km"]
_CAPTION = (
    "The range of a new sample from within each radius of each site. Circles are the nearest of "
    "the map's own sites that lie within that radius."
)


def local_findings(ranges: pd.DataFrame, most: int = 12) -> list[str]:
    """The first ranges in words, and where they rest on extrapolation."""
    ranges = ranges.drop_duplicates(_KEY)
    lines = [
        f"{row.id}, within {row.km:g} km: "
        + (
            f"95% from {row.lower95:#.5g} to {row.upper95:#.5g}."
            if row.area_km2
            else "off the map."
        )
        for row in ranges[:most].itertuples()
    ]
    if len(ranges) > most:
        lines.append(f"local.csv has {len(ranges) - most:,} more ranges.")
    if len(veiled := ranges[ranges["extrapolating_share"] > 0.5]["id"].unique()):
        lines.append(f"The map mostly extrapolates around {some(veiled)}; trust it less there.")
    return lines


def write_local_report(
    gallery: Gallery,
    landscape: Landscape,
    record: MapRecord,
    ranges: pd.DataFrame,
    nearest: pd.DataFrame,
    columns: pd.DataFrame,
) -> None:
    """Both tables are indexed by the site's position."""
    ranges = ranges.drop_duplicates(_KEY)
    nearest = nearest[nearest.index.isin(ranges.index)]
    radii = ranges["km"].unique().tolist()
    step, label = ROWS_PER_FIGURE // len(radii) * len(radii), axis_label(landscape.likelihood, 0)
    blocks: list[Block] = []
    for page, start in enumerate(range(0, len(ranges), step), start=1):
        draw = partial(ranges_figure, ranges[start : start + step], nearest, label)
        stem = "local" if len(ranges) <= step else f"local-{page}"
        blocks += filter(None, [gallery.add(stem, draw, _CAPTION, shown=page == 1)])
    gallery.write_captions()
    sections = [Section("Findings", [Bullets(local_findings(ranges))])]
    sections.append(Section("Local ranges", [*blocks, _listing(ranges, "local")]))
    if len(nearest):
        note = "These samples helped to make the map. Credit those that you use."
        sections.append(Section("Nearest real samples", [note, _listing(nearest, "nearest")]))
    sections.append(methods_section(local_paragraph(landscape, record, radii)))
    sections.append(Section("Input", [Bullets([*describe_columns(columns), *landscape.remarks])]))
    write_report(gallery.folder / "report.html", "Local ranges", sections)


def _listing(frame: pd.DataFrame, stem: str) -> Listing:
    rows = f"The first {MOST_ROWS:,} rows" if len(frame) > MOST_ROWS else "The rows"
    return Listing(frame[:MOST_ROWS], f"{rows} of {stem}.csv", "{:.5g}", folded=len(frame) > 40)
