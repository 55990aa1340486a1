"""The report of `local`."""

from collections.abc import Mapping, Sequence
from functools import partial
from itertools import chain
from pathlib import Path

import pandas as pd

from isoscape.assignment.figures.captions import TO, number, symbol, unit
from isoscape.assignment.figures.ranges import axis_label, paged, ranges_figure
from isoscape.assignment.landscape.likelihood import Likelihood
from isoscape.assignment.landscape.maps import IsotopeMap
from isoscape.assignment.locality.distributions import RANGES, SIGNIFICANCE
from isoscape.assignment.locality.judge import Judge
from isoscape.assignment.locality.judgement import Judgement
from isoscape.assignment.reporting.methods import about_tissues, local_paragraph, methods_section
from isoscape.assignment.reporting.verdict_findings import (
    far_from_samples,
    unused_own_samples,
    verdict_findings,
)
from isoscape.assignment.reporting.verdict_sections import (
    listing,
    row_sections,
    verdict_sections,
    with_verdicts,
)
from isoscape.export.figures.saving import Gallery
from isoscape.export.html import Block, Bullets, Section, write_report
from isoscape.isotopes import Quantity, after_number
from isoscape.runtime.describing import some
from isoscape.tables import describe_columns

MOST_ROWS, ROWS_PER_FIGURE = 300, 20

_MOST_TOLD = 12
_SLIVER = SIGNIFICANCE / 2
"""Less land than this cannot fill a tail of the range."""
_CAPTION = (
    "The range of a new sample from within each radius of each site; 0 km is the site's own cell. "
    "Any circles are the map's own samples within that radius, up to the ten nearest."
)


def local_findings(
    judge: Judge, judged: Judgement | None, ranges: pd.DataFrame, real: pd.DataFrame
) -> list[str]:
    """The verdicts if there are specimens, and otherwise the first ranges."""
    lines = verdict_findings(judged) if judged else _in_words(ranges, judge.likelihood)
    if not (judged or judge.finds.asked.has_baseline):
        lines += unused_own_samples(
            real,
            ranges.query("area_km2 > 0").drop_duplicates("id").rename(columns={"id": "site"}),
            judge.finds.km,
        )
    return [*lines, *about_tissues(judge.likelihood)]


def _in_words(ranges: pd.DataFrame, likelihood: Likelihood) -> list[str]:
    lines, suffix = [], after_number(unit(likelihood, 0))
    for row in ranges[:_MOST_TOLD].to_dict("records"):
        words = f"95% from {row['lower95']:#.5g} to {row['upper95']:#.5g}{suffix}"
        if samples := row.get("baseline_samples"):
            words += f", with {samples:,} baseline samples"
        elif row["beyond_edge_share"] > _SLIVER:
            words += ", on the mapped part alone"
        words = words if pd.notna(row["median"]) else "off the map"
        lines.append(f"{row['id']}, within {row['km']:g} km: {words}.")
    if len(ranges) > _MOST_TOLD:
        lines.append(f"local.csv has {len(ranges) - _MOST_TOLD:,} more ranges.")
    if len(veiled := ranges[ranges["extrapolating_share"] > 0.5]["id"].unique()):
        lines.append(f"Most land around {some(veiled)} is marked as extrapolation; trust it less.")
    return [*lines, *far_from_samples(ranges["id"], ranges["nearest_sample_km"].astype(float))]


def cut_by_the_edge(ranges: pd.DataFrame) -> list[str]:
    """A sentence for each radius, on the sites where it first reaches land beyond the map."""
    cut = ranges[(ranges["beyond_edge_share"] > _SLIVER) & (ranges.get("baseline_samples", 0) == 0)]
    least = cut.groupby("id", sort=False)["km"].min()
    return [
        f"The map's edge cuts the radius of {km:g} km around {some(sites.index)}, and the land "
        "beyond it may have other values; build a wider map, or give a smaller radius."
        for km, sites in least.groupby(least)
    ]


def write_local_report(
    path: Path,
    gallery: Gallery,
    judge: Judge,
    judged: Judgement | None,
    records: Sequence[IsotopeMap],
    tables: Mapping[str, pd.DataFrame],
    findings: Sequence[str],
) -> None:
    """The tables `ranges` and `nearest` are indexed by the place's position."""
    ranges, nearest, landscape = tables["ranges"], tables["nearest"], judge.landscape
    sections = [Section("Findings", [Bullets([*findings, *cut_by_the_edge(ranges)])])]
    if judged:
        sections += [*verdict_sections(judged, gallery), _specimens(judged, tables["verdicts"])]
        ranges = _once_for_each_site(ranges, judged)
        names = ranges["id"].groupby(level=0).first()
        nearest = nearest.assign(id=nearest.index.map(names)).dropna(subset="id")
    if landscape:
        sections.append(_local_ranges(gallery, judge.likelihood, ranges, nearest))
    if len(nearest):
        sections.append(_samples(nearest, records[0].quantity))
    sections += row_sections(tables["dropped"], tables["remarks"])
    paragraph = local_paragraph(judge, records, ranges["km"].unique().tolist(), judged)
    sections.append(methods := methods_section(paragraph, records))
    gallery.write_words(methods.text)
    read = [*describe_columns(tables["columns"]), *(landscape.remarks if landscape else ())]
    sections.append(Section("Input", [Bullets(read)]))
    write_report(path, "Who is local" if judged else "Local ranges", sections)


def _once_for_each_site(ranges: pd.DataFrame, judged: Judgement) -> pd.DataFrame:
    """A table of burials repeats its site's ranges for every grave."""
    names = {it.place: it.name for it in judged.finds.sites}
    ranges = ranges.assign(id=[*map(names.get, zip(ranges["lon"], ranges["lat"], strict=True))])
    return ranges.dropna(subset="id").drop_duplicates(["id", "km"])


def _specimens(judged: Judgement, verdicts: pd.DataFrame) -> Section:
    values = {symbol(it): verdicts[it] for it in judged.likelihood.names}
    shown = with_verdicts(verdicts[["id", "site"]].assign(**values), verdicts, judged)
    return Section("Specimens", [listing(shown, "verdicts", "{:.7g}")])


def _local_ranges(
    gallery: Gallery, likelihood: Likelihood, ranges: pd.DataFrame, nearest: pd.DataFrame
) -> Section:
    radii, column = ranges["km"].nunique(), likelihood.quantities[0].name
    draw = partial(ranges_figure, samples=nearest, column=column, label=axis_label(likelihood, 0))
    caption = _CAPTION + " A range marked + also rests on the baseline." * (
        "baseline_samples" in ranges
    )
    pictures = paged(
        gallery, "local", draw, ranges, ROWS_PER_FIGURE // radii * radii, caption, shown=1
    )
    return Section(
        "Local ranges",
        [*pictures, listing(_ranges(likelihood, ranges), "local", "{:.7g}", MOST_ROWS)],
    )


def _ranges(likelihood: Likelihood, ranges: pd.DataFrame) -> pd.DataFrame:
    ranges = ranges[: MOST_ROWS + 1].reset_index(drop=True)
    text = ranges[["mean", *RANGES]].map(partial(number, likelihood, 0), "ignore").astype("string")
    shown = {
        "site": ranges["id"],
        "km": ranges["km"],
        "mean": text["mean"],
        "median": text["median"],
        "68% range": text["lower68"] + TO + text["upper68"],
        "95% range": text["lower95"] + TO + text["upper95"],
        "baseline samples": ranges.get("baseline_samples"),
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
        listing(
            shown.loc[:, shown.ne("").any()].rename(columns=names), "nearest", "{:.7g}", MOST_ROWS
        ),
        Bullets([f"[{at}] {credit}" for credit, at in numbers.items()]),
    ]
    return Section("Nearest real samples", blocks)
