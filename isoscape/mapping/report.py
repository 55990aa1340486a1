"""A build's `report.html`."""

from collections.abc import Mapping
from typing import Any

import pandas as pd

from isoscape.evaluation.scores import POOR_COVERAGE
from isoscape.export.html import Block, Bullets, Listing, Picture, Section, write_report
from isoscape.mapping import figures
from isoscape.mapping.figures import map_figure
from isoscape.mapping.methods_paragraph import (
    SPATIAL_FOLDS,
    data_credits,
    methods_paragraph,
    references,
)
from isoscape.mapping.result import Build

MOST_ROWS = 500
"""Longer lists are whole only in their CSV files."""
FEW_SITES = 100
POOR_R2 = 0.1


def write_build_report(build: Build) -> None:
    """Write `report.html` in the build's folder, from the maps that are there."""
    methods = methods_paragraph(build)
    credits = Listing(
        data_credits(build.inputs.recipe), "Cite these, and check their licences, if you publish."
    )
    sections = [
        Section("Summary", [Bullets(_summary(build))]),
        Section("Maps", _maps(build)),
        Section("Validation", _validation(build)),
        Section("Covariates", _covariates(build)),
        Section("Samples", _samples(build)),
        Section("Data credits", [credits]),
        Section("Methods", [methods, Bullets(references(methods))]),
    ]
    write_report(build.folder / "report.html", "Strontium isoscape", sections)


def _summary(build: Build) -> list[str]:
    samples, mapped = build.inputs.samples, build.metrics["map"]
    random, spatial = build.metrics["random"], build.metrics["spatial"]
    lines = [
        f"{len(build.sites):,} sites from {len(samples.rows):,} samples; "
        f"{len(samples.dropped):,} rows were not used.",
        f"{mapped['cells']:,} cells are mapped, {mapped['cells'] / mapped['mask_cells']:.1%} of "
        "the mask.",
        f"Among the sites (random folds): {_in_brief(random)}.",
        f"Across the map (spatial folds): {_in_brief(spatial)}.",
        f"{mapped['extrapolating_share']:.1%} of the map extrapolates. It is unlike any place on "
        "which the model was tested, and these scores do not apply there.",
    ]
    if spatial["r2"] < POOR_R2:
        lines.append(
            "Away from the sites, the map does little or no better than the mean of all of them. "
            "That holds for the cells that do not extrapolate, too."
        )
    if spatial["coverage95"] < POOR_COVERAGE:
        lines.append("Away from the sites, the intervals and the SD are too narrow.")
    if len(build.sites) < FEW_SITES:
        lines.append("With so few sites, the scores and the intervals are themselves rough.")
    return [*lines, *build.inputs.recipe.restrictions]


def _in_brief(scores: Mapping[str, Any]) -> str:
    return (
        f"RMSE {scores['rmse']:.5f}, R² {scores['r2']:.2f}, and {scores['coverage95']:.1%} of "
        "held-out sites within the 95% interval"
    )


def _maps(build: Build) -> list[Block]:
    folder, mapped = build.folder, build.metrics["map"]
    blocks: list[Block] = [
        Picture.of(map_figure(folder, build.sites), "The mean, and the calibrated SD.", dpi=130),
        Picture.of(figures.interval_maps(folder), "Where a new site's ratio should lie."),
        Picture.of(
            figures.applicability_maps(folder, build.sites),
            "The distance in covariates from each cell to the most similar site, over the largest "
            "that is usual between the spatial folds; and those folds.",
        ),
    ]
    notes = [
        f"{count:,} cells are empty for lack of {name}."
        for name, count in mapped["cells_without"].items()
    ]
    if unseen := mapped["unseen_class_cells"]:
        notes.append(f"{unseen:,} cells have a class that no site has: see unseen_class.tif.")
    caption = "Geological units that the bedrock model could not use"
    gaps = _rows(build.unmodelled, caption, "unmodelled_geology.csv")
    return [*blocks, *([Bullets(notes)] if notes else []), *gaps]


def _validation(build: Build) -> list[Block]:
    metrics, folds = build.metrics, build.metrics["spatial"]["folds"]
    return [
        "Random folds test the map close to other sites. The spatial test used "
        f"{SPATIAL_FOLDS[folds['method']]}. Its held-out sites lie a median of "
        f"{folds['median_held_out_km']:,.0f} km from a training site, and the map's cells "
        f"{folds['median_mapped_km']:,.0f} km from a site.",
        Listing(
            pd.DataFrame({name.title(): _scores(metrics[name]) for name in figures.SCHEMES})
            .rename_axis("Folds")
            .reset_index(),
            "Pooled over all held-out sites. A fold's intervals are calibrated on the other folds.",
        ),
        Picture.of(
            figures.observed_against_predicted(build.sites, metrics),
            "Each site against the mean of a forest that did not see its fold.",
        ),
        Picture.of(
            figures.coverage_curves(metrics),
            "Below the diagonal, intervals are too narrow. Coverage is an average over the sites.",
        ),
    ]


def _scores(scores: Mapping[str, Any]) -> dict[str, str]:
    rows = {
        "RMSE": f"{scores['rmse']:.5f}",
        "Mean absolute error": f"{scores['mae']:.5f}",
        "Predicted less observed": f"{scores['bias']:+.5f}",
        "R² (1 - SSE/SST)": f"{scores['r2']:.2f}",
    }
    for level in (95, 68):
        coverage, raw = scores[f"coverage{level}"], scores["uncalibrated"][f"coverage{level}"]
        rows[f"{level}% interval: coverage"] = f"{coverage:.1%} ({raw:.1%} uncalibrated)"
        rows[f"{level}% interval: mean width"] = f"{scores[f'width{level}']:.5f}"
    return rows


def _covariates(build: Build) -> list[Block]:
    label = "Share of the impurity that the splits remove"
    importance = pd.DataFrame({label: build.metrics["importance"]})
    caption = (
        f"The most important of the forest's {len(importance)} covariates. Those that are alike "
        "share their importance; the command isoscape evaluate looks further."
    )
    return [Picture.of(figures.importance_bars(importance), caption)]


def _samples(build: Build) -> list[Block]:
    samples = build.inputs.samples
    by_substrate = samples.rows.groupby(samples.rows["substrate"].replace("", "not stated"))
    used = by_substrate["sr87_sr86"].agg(
        Samples="size", Lowest="min", Median="median", Highest="max"
    )
    used = used.nlargest(MOST_ROWS, "Samples").reset_index(names="Substrate")
    blocks: list[Block] = [Listing(used, "The samples used", "{:.5f}")]
    if len(samples.dropped):
        reasons = samples.dropped["reason"].str.replace(r"(?<=row )\d+", "…", regex=True)
        counts = reasons.value_counts().head(15).rename("Rows").rename_axis("Reason").reset_index()
        blocks.append(Listing(counts, "The commonest reasons for not using a row"))
    columns = ["lon", "lat", "sr87_sr86", "random_mean", "random_lower95", "random_upper95"]
    misses = (build.sites["sr87_sr86"] - build.sites["random_mean"]).abs().nlargest(10).index
    return [
        *blocks,
        *_rows(samples.dropped, "Rows that were not used", "dropped.csv"),
        *_rows(samples.remarks, "Rows that were used but deserve a look", "remarks.csv"),
        Listing(build.sites.loc[misses, columns], "The ten worst predicted sites", "{:.5f}", True),
    ]


def _rows(frame: pd.DataFrame, caption: str, file: str) -> list[Block]:
    if frame.empty:
        return []
    count = f"{len(frame):,}" + (f", the first {MOST_ROWS} shown" if len(frame) > MOST_ROWS else "")
    return [Listing(frame.head(MOST_ROWS), f"{caption} ({count}; {file})", "{:.7g}", folded=True)]
