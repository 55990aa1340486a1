"""The report of an assignment."""

import warnings
from collections.abc import Sequence
from pathlib import Path

import numpy as np
import pandas as pd

from isoscape.assignment.figures import PER_SHEET, Sketch, sheet, validation_figure
from isoscape.assignment.posterior import SIGNIFICANCE
from isoscape.assignment.result import Assignment
from isoscape.assignment.tissue import Tissue
from isoscape.assignment.validation import Validation
from isoscape.assignment.writing import title_of
from isoscape.errors import option
from isoscape.export.html import Block, Bullets, Listing, Picture, Section, write_report

MOST_PICTURES = 120
MOST_ROWS = 2000

_SLIVER = 0.01
_COLUMNS = {
    "fit_p": "best p-value",
    "fit_km2": "area that fits, km²",
    "region_km2": "region, km²",
    "region_map_share": "share of the map",
    "local": "at the find site",
    "local_p": "p-value there",
    "distance_q50": "median distance, km",
}


def write_assignment_report(path: Path, result: Assignment, sketches: Sequence[Sketch]) -> None:
    """Findings first, then the maps, the tables and what was assumed."""
    sections = [Section("Findings", [Bullets(findings(result))]), _maps(result, sketches)]
    sections.append(Section("Specimens", [_listing(_overview(result, result.summary), "summary")]))
    if not result.joint.empty:
        sections.append(
            Section("Joint origins", [_listing(_overview(result, result.joint), "joint")])
        )
    if not result.polygons.empty:
        tables = [_listing(result.polygons, "polygons"), _listing(result.odds, "odds")]
        sections.append(Section("Named polygons", [it for it in tables if len(it.frame)]))
    if result.validation:
        sections.append(_validation(result.validation))
    if not result.dropped.empty:
        sections.append(Section("Rows not used", [_listing(result.dropped, "dropped")]))
    sections.append(Section("Assumptions", [Bullets(_assumptions(result))]))
    write_report(path, "Origins of specimens", sections)


def findings(result: Assignment) -> list[str]:
    """The few sentences that a user should read first."""
    summary, level = result.summary, 100 * result.questions.probability
    fitting = summary[summary["fits"]]
    lines = [f"Specimens that some place on the map fits: {len(fitting):,} of {len(summary):,}."]
    if len(misfits := summary[~summary["fits"]]):
        lines.append(
            f"NO PLACE FITS {_some(misfits['id'])}. Such a map still sums to 1, but shows only "
            "the least bad places: look beyond the map, or check the value."
        )
    if len(barely := fitting[fitting["fit_km2"] < _SLIVER * result.landscape.area_km2]):
        lines.append(
            f"Under {_SLIVER:.0%} of the map fits {_some(barely['id'])}; "
            "consider an origin beyond the map too."
        )
    if not result.joint.empty and len(apart := result.joint[~result.joint["fits"]]):
        lines.append(f"NO ONE PLACE FITS all the specimens of {_some(apart['id'])}.")
    if len(fitting):
        share = fitting["region_map_share"].median()
        lines.append(f"The median {level:g}% region covers {share:.1%} of the map.")
    if "local" in summary:
        counts = ", ".join(f"{n:,} {name}" for name, n in summary["local"].value_counts().items())
        lines.append(f"Within {result.questions.local_km:g} km of the find site: {counts}.")
    if result.validation:
        ranks = result.validation.samples["probability_rank"]
        inside = (ranks < result.questions.probability).sum()
        lines.append(f"True origins inside the {level:g}% region: {inside:,} of {len(ranks):,}.")
    if 0 < (mapped := (summary["file"] != "").sum()) < len(summary):
        lines.append(
            f"Only the first {mapped:,} have rasters and regions; {option('maps')} sets how many."
        )
    return lines


def _some(ids: pd.Series) -> str:
    return ", ".join(map(repr, ids[:10])) + (f" and {len(ids) - 10:,} more" * (len(ids) > 10))


def _maps(result: Assignment, sketches: Sequence[Sketch]) -> Section:
    blocks: list[Block] = [
        f"Colour marks the smallest region that holds {100 * result.questions.probability:g}% of "
        "the probability, darker where an origin is likelier; the rest of the map is grey. A "
        "circle marks the likeliest cell and a triangle the find site. On a red map no place fits."
    ]
    if len(result.summary) > MOST_PICTURES:
        blocks.append(f"The first {MOST_PICTURES} of {len(result.summary):,} specimens are drawn.")
    for start in range(0, len(sketches), PER_SHEET):
        shown = sketches[start : start + PER_SHEET]
        caption = "; ".join(title_of(sketch.summary) for sketch in shown)
        with warnings.catch_warnings():
            # The caption holds any id that the figure's font cannot draw.
            warnings.filterwarnings("ignore", "Glyph .* missing from|Matplotlib currently does not")
            blocks.append(Picture.of(sheet(shown, len(sketches)), caption))
    return Section("Maps", blocks)


def _overview(result: Assignment, summary: pd.DataFrame) -> pd.DataFrame:
    table = summary[["id"]].copy()
    for name in summary.columns.intersection([*result.landscape.likelihood.names, "specimens"]):
        table[name] = summary[name].map("{:.7g}".format, na_action="ignore")
    table["a place fits"] = summary["fits"].map({True: "yes", False: "NO"})
    for column in filter(summary.__contains__, _COLUMNS):
        whole = column in ("fit_km2", "region_km2", "distance_q50")
        values = summary[column]
        table[_COLUMNS[column]] = values.map("{:,.0f}".format, "ignore") if whole else values
    return table


def _listing(frame: pd.DataFrame, stem: str) -> Listing:
    rows = f"The first {MOST_ROWS:,} rows" if len(frame) > MOST_ROWS else "The rows"
    return Listing(frame[:MOST_ROWS], f"{rows} of {stem}.csv", "{:.3g}", folded=len(frame) > 30)


def _validation(validation: Validation) -> Section:
    samples = validation.samples
    blocks: list[Block] = [
        f"At the {len(samples):,} true origins, the posteriors hold {samples['bits'].mean():.2f} "
        "bits more, on average, than a map on which all places are alike. Samples that helped to "
        "make the isoscape flatter it: use others.",
        Picture.of(validation_figure(validation.curve), "True sites inside the regions."),
        _listing(validation.curve, "validation"),
    ]
    if len(validation.dropped):
        blocks.append(Listing(validation.dropped[:MOST_ROWS], "Samples that could not be checked"))
    return Section("Validation", blocks)


def _assumptions(result: Assignment) -> list[str]:
    landscape, cells = result.landscape, result.landscape.chunks[0]
    likelihood = landscape.likelihood
    lines = [
        f"Every specimen comes from the {landscape.count:,} mapped cells, "
        f"{landscape.area_km2:,.0f} km² in all.",
        f"Before the measurement, each {'km²' if cells.weights is cells.areas else 'cell'} is "
        + ("equally likely." if cells.log_prior is None else "as likely as the prior says."),
    ]
    for name, layer, tissue in zip(likelihood.names, cells.layers, likelihood.tissues, strict=True):
        shape = "the forest's own distribution" if layer.dtype == np.uint16 else "a normal"
        line = f"{name} follows {shape} at each cell, widened by the specimen's own SD."
        if tissue != Tissue():
            line += f" Tissue = {tissue.intercept:g} + {tissue.slope:g} x map, SD {tissue.sd:g}."
        lines.append(line)
    for first, second in zip(*np.triu_indices(len(likelihood.names), 1), strict=True):
        pair = f"{likelihood.names[first]} and {likelihood.names[second]}"
        lines.append(
            f"The errors of {pair} correlate by {likelihood.correlation[first, second]:.3g}."
        )
    lines.append(
        f"A place fits if the measurements have a p-value of {SIGNIFICANCE:g} or more there. "
        '"Compatible" with the find site is no proof of a local origin: other places may fit too.'
    )
    return [*lines, *landscape.remarks]
