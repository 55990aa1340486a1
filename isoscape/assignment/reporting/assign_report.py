"""The report of an assignment."""

from collections.abc import Sequence
from functools import partial
from pathlib import Path

import numpy as np
import pandas as pd
from matplotlib.figure import Figure

from isoscape.assignment.figures.captions import RULE_NAMES, number, symbol, symbols
from isoscape.assignment.inference.result import Assignment
from isoscape.assignment.inference.validation import Validation
from isoscape.assignment.locality.distributions import SIGNIFICANCE
from isoscape.assignment.reporting.findings import findings
from isoscape.assignment.reporting.verdict_findings import compared_rules
from isoscape.assignment.reporting.verdict_sections import MOST_ROWS, listing, row_sections
from isoscape.errors import option
from isoscape.export.figures.layout import panels
from isoscape.export.figures.saving import Picture
from isoscape.export.html import Block, Bullets, Listing, Section, write_report
from isoscape.tables import describe_columns

_COLUMNS = {
    "find_site": ("find site", "{}"),
    "local": ("verdict", "{}"),
    "local_p": ("p-value", "{:.2g}"),
    **{rule: (f"by the {name}", "{}") for rule, name in RULE_NAMES.items()},
    "share_p": ("p-value of one origin", "{:.2g}"),
    "stand_out": ("standing out", "{}"),
    "best_reach": ("likeliest reach", "{}"),
    "best_name": ("its name", "{}"),
    "region_km": ("region, km of river", "{:,.0f}"),
    "region_map_share": ("region's share of the map", "{:.1%}"),
    "veiled_probability": ("probability in extrapolation", "{:.0%}"),
}
_NOT_FOR_GROUPS = ("find_site", "local_p", "veiled_probability", *RULE_NAMES)
"""Their captions say these, and the table would be too wide with them."""


def write_assignment_report(
    path: Path,
    result: Assignment,
    methods: Section,
    of_sites: Sequence[Section],
    maps: Sequence[Picture],
) -> None:
    """Findings first, then the sites, the maps, the tables and what was assumed."""
    sections = [Section("Findings", [Bullets(findings(result))]), *of_sites]
    if maps:
        sections.append(_maps(result, maps))
    sections.append(Section("Specimens", [listing(_overview(result, result.summary), "summary")]))
    if not result.joint.empty:
        sections.append(
            Section("Joint origins", [listing(_overview(result, result.joint), "joint")])
        )
    if not result.polygons.empty:
        tables = [listing(result.polygons, "polygons"), listing(result.odds, "odds")]
        sections.append(Section("Named polygons", [it for it in tables if len(it.frame)]))
    if result.validation:
        sections.append(_validation(result.validation))
    sections += row_sections(result.dropped, result.remarks)
    sections.append(methods)
    sections.append(Section("Assumptions", [Bullets(_assumptions(result))]))
    write_report(path, "Origins of specimens", sections)


def _maps(result: Assignment, maps: Sequence[Picture]) -> Section:
    extent = result.landscape.words.extent
    blocks: list[Block] = [
        f"Each region is the least {extent} that holds its share of the probability. Report the "
        f"{extent} that is possible: places within it are often about equally likely."
    ]
    if len(maps) < len(result.judgement.all_stays) + len(result.joint):
        blocks.append(
            f"{len(maps):,} maps are shown here. {option('only')} chooses others, "
            f"and {option('figures')} writes them as files."
        )
    return Section("Maps", [*blocks, *maps])


def _overview(result: Assignment, summary: pd.DataFrame) -> pd.DataFrame:
    table, names = summary[["id"]].copy(), result.landscape.likelihood.names
    if is_joint := "specimens" in summary:
        table["specimens"] = summary["specimens"]
    for at, name in enumerate(names):
        if name in summary:
            digits = (
                partial(number, result.landscape.likelihood, at) if is_joint else "{:.7g}".format
            )
            table[symbol(name)] = summary[name].map(digits, na_action="ignore")
    table["a place fits"] = summary["fits"].map({True: "yes", False: "NO"})
    unused = RULE_NAMES.keys() - compared_rules(result.judgement)
    for column, (heading, form) in _COLUMNS.items():
        wanted = column not in (_NOT_FOR_GROUPS if is_joint else unused)
        if wanted and column in summary and summary[column].notna().any():
            table[heading] = summary[column].map(form.format, "ignore")
    if "distance_q5" in summary:
        if len(names) > 1 and (summary["local"] == "not local").any():
            by = summary["excluded_by"].fillna("").map(lambda it: symbols(it, names))
            table.insert(table.columns.get_loc("verdict") + 1, "excluded by", by)
        told = (summary["local"] == "not local") & summary["fits"] & ~summary["diffuse"]
        if told.any():
            spans = summary[told].apply("{0.distance_q5:,.0f} to {0.distance_q95:,.0f}".format, 1)
            table["distance, km (90%)"] = spans
    return table


def _validation(validation: Validation) -> Section:
    samples = validation.samples
    blocks: list[Block] = [
        f"At the {len(samples):,} true origins, the posteriors hold {samples['bits'].mean():.2f} "
        "bits more, on average, than a map on which all places are alike. Samples from the surveys "
        "that made the isoscape flatter it: use others.",
        Picture.of(validation_figure(validation.curve), "True sites inside the regions."),
        listing(validation.curve, "validation"),
    ]
    if len(validation.dropped):
        blocks.append(Listing(validation.dropped[:MOST_ROWS], "Samples that could not be checked"))
    return Section("Validation", blocks)


def _assumptions(result: Assignment) -> list[str]:
    landscape, cells = result.landscape, result.landscape.chunks[0]
    likelihood, words = landscape.likelihood, landscape.words
    has_prior = cells.log_prior is not None or landscape.distance_prior
    alike = words.unit if cells.weights is cells.areas else words.cell
    lines = [
        f"Every specimen comes from the {landscape.count:,} mapped {words.cells}, "
        f"{landscape.area_km2:,.0f} {words.unit} in all.",
        f"Before the measurement, each {alike} is "
        + ("as likely as the prior says." if has_prior else "equally likely."),
    ]
    for first, second in zip(*np.triu_indices(len(likelihood.names), 1), strict=True):
        pair = f"{symbol(likelihood.names[first])} and {symbol(likelihood.names[second])}"
        correlation = likelihood.correlation[first, second]
        how = f"correlate by {correlation:.3g}" if correlation else "are independent"
        lines.append(f"The errors of {pair} {how}.")
    lines.append(
        f"A place fits if the measurements have a p-value of {SIGNIFICANCE:g} or more there. "
        '"Compatible" with the find site is no proof of a local origin: other places may fit too.'
    )
    return [*lines, *describe_columns(result.columns), *landscape.remarks]


def validation_figure(curve: pd.DataFrame) -> Figure:
    """Whether the regions are honest, and whether they are small."""
    figure, (honest, small) = panels(2, 2, 3.3, sharey=True)
    rows = curve[curve["by"] == "probability"]
    honest.plot(rows["level"], rows["inside"], "o-", label="regions by probability")
    for by, rows in curve.groupby("by", sort=False):
        small.plot(rows["map_share"], rows["inside"], "o-", label=f"regions by {by}")
    for axes, diagonal in ((honest, "as promised"), (small, "chance")):
        axes.plot([0, 1], [0, 1], "--", color="0.6", label=diagonal)
        axes.legend(loc="lower right", frameon=False)
    honest.set(xlabel="Probability that the region holds", ylabel="True sites inside the region")
    small.set(xlabel="Share of the map that the region covers")
    return figure
