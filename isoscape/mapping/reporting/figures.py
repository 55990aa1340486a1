"""Figures of how a model did, for the reports of a build and of a study."""

from collections.abc import Callable, Mapping
from functools import partial
from pathlib import Path
from typing import Any, TypeAlias

import numpy as np
import pandas as pd
from matplotlib.figure import Figure
from matplotlib.ticker import MaxNLocator, PercentFormatter

from isoscape.export.figures.layout import (
    DRAWING_LOCK,
    PAGE_WIDTH,
    PRINT_DPI,
    REPORT_DPI,
    literal,
    panels,
    title,
)
from isoscape.export.figures.maps import (
    draw_land,
    draw_map,
    draw_sites,
    map_panels,
    preview,
)
from isoscape.export.figures.saving import halved, rendered
from isoscape.export.figures.scales import APPLICABILITY_SHADES, Scale
from isoscape.formats.layout import raster_file
from isoscape.isotopes import Quantity
from isoscape.mapping.result import Build
from isoscape.runtime.digests import digest
from isoscape.runtime.progress import Progress, silent
from isoscape.runtime.runner import Runner

SCHEMES: dict[str, str] = {"random": "#1f5f99", "spatial": "#d9730d"}
"""The two kinds of fold, with their colours."""

Drawings: TypeAlias = Mapping[str, bytes]
"""`print` is the content of `map.png`, and the others go into the report."""


def interval_maps(folder: Path, quantity: Quantity, scale: Scale) -> Figure:
    """The two ends of the 95% interval, on one scale."""
    ends = {
        name: preview(folder / raster_file(f"{name.lower()}95"), 900) for name in ("Lower", "Upper")
    }
    figure, both = map_panels(ends["Lower"], 2)
    for axes, (name, shown) in zip(both, ends.items(), strict=True):
        draw_map(axes, shown, scale, quantity.axis)
        title(axes, f"{name} end of the 95% interval")
    return figure


def applicability_maps(folder: Path, sites: pd.DataFrame) -> Figure:
    """Where the map extrapolates, and the spatial folds."""
    shown = preview(folder / raster_file("applicability"), 900)
    figure, (first, second) = map_panels(shown, 2)
    draw_map(first, shown, APPLICABILITY_SHADES, "Dissimilarity or distance, over its limit")
    title(first, "Above 1 is marked as extrapolation")
    draw_land(second, shown)
    sites = sites[sites["spatial_fold"] > 0]
    x, y = shown.project(sites["lon"].to_numpy(), sites["lat"].to_numpy())
    second.scatter(x, y, 5, sites["spatial_fold"], cmap="tab10", vmin=0.5, vmax=10.5, linewidths=0)
    title(second, "The spatial folds")
    return figure


def observed_against_predicted(
    sites: pd.DataFrame, metrics: Mapping[str, Any], quantity: Quantity
) -> Figure:
    """Held-out means, for both kinds of fold."""
    figure, both = panels(2, 2, 3.5, sharex=True, sharey=True)
    for axes, (scheme, colour) in zip(both, SCHEMES.items(), strict=True):
        observed, scores = sites[quantity.name], metrics[scheme]
        axes.scatter(sites[f"{scheme}_mean"], observed, 9, colour, alpha=0.45, linewidths=0)
        axes.plot(*[[observed.min(), observed.max()]] * 2, color="0.3", linewidth=0.7)
        axes.set_xlabel(f"Predicted {quantity.axis}", fontsize=9)
        axes.ticklabel_format(useOffset=False)
        axes.xaxis.set_major_locator(MaxNLocator(6, steps=[1, 2, 5, 10]))
        rmse = format(scores["rmse"], quantity.digits)
        title(axes, f"{scheme.title()} folds: RMSE {rmse}, R² {scores['r2']:.2f}")
    both[0].set_ylabel(f"Observed {quantity.axis}", fontsize=9)
    return figure


def coverage_curves(metrics: Mapping[str, Any]) -> Figure:
    """What intervals of each nominal level really cover, before and after calibration."""
    figure, both = panels(2, 2, 2.9, sharex=True, sharey=True)
    for axes, (scheme, colour) in zip(both, SCHEMES.items(), strict=True):
        raw, calibrated = metrics[scheme]["uncalibrated"]["curve"], metrics[scheme]["curve"]
        axes.plot([0, 1], [0, 1], color="0.3", linewidth=0.7)
        axes.plot(raw["nominal"], raw["covered"], "--", color="0.55", label="The forest's own")
        axes.plot(
            calibrated["nominal"], calibrated["covered"], ".-", color=colour, label="Calibrated"
        )
        for axis in (axes.xaxis, axes.yaxis):
            axis.set_major_formatter(PercentFormatter(1))
        axes.set_xlabel("Nominal level of the interval", fontsize=9)
        axes.legend(fontsize=8, frameon=False)
        title(axes, f"{scheme.title()} folds")
    both[0].set_ylabel("Coverage of held-out sites", fontsize=9)
    return figure


def importance_bars(importance: pd.DataFrame, most: int = 25) -> Figure:
    """A panel for each column, with the covariates that lead in the first."""
    shown = importance.nlargest(most, importance.columns[0])[::-1]
    figure, all_axes = panels(shown.shape[1], shown.shape[1], 0.1 + 0.19 * len(shown), sharey=True)
    for axes, (label, values) in zip(all_axes, shown.items(), strict=True):
        axes.barh(np.arange(len(shown)), values, color=SCHEMES["random"])
        axes.set_xlabel(str(label), fontsize=9)
        axes.xaxis.set_major_formatter(PercentFormatter(1))
        axes.margins(y=0.01)
    all_axes[0].set_yticks(np.arange(len(shown)), [literal(name, 100) for name in shown.index])
    return figure


def map_figure(
    folder: Path, sites: pd.DataFrame, quantity: Quantity, scales: Mapping[str, Scale]
) -> Figure:
    """A build's mean, and its uncertainty with the sites."""
    mean, sd = preview(folder / raster_file("mean")), preview(folder / raster_file("sd"))
    if mean.aspect > 0.55:
        layout, height = (1, 2), min(mean.aspect, 2.2) * (PAGE_WIDTH / 2 - 0.4) + 1.2
    else:
        layout, height = (2, 1), 2 * (mean.aspect * (PAGE_WIDTH - 0.5) + 1.15)
    figure = Figure((PAGE_WIDTH, height), layout="compressed")
    first, second = figure.subplots(*layout)
    draw_map(first, mean, scales["mean"], quantity.axis)
    draw_map(second, sd, scales["sd"], f"SD of {quantity.axis}")
    sites = sites[sd.grid.holds(*sd.grid.from_lonlat(*sites[["lon", "lat"]].to_numpy().T))]
    others = sites["background"]
    if others.any() and not others.all():
        draw_sites(second, sd, sites[others], f"{others.sum():,} other people's", "0.6")
        draw_sites(second, sd, sites[~others], f"{(~others).sum():,} of your sites")
    else:
        draw_sites(second, sd, sites, f"{len(sites):,} sites on the map")
    second.legend(loc="upper left", fontsize=6, handletextpad=0, markerscale=1.5, framealpha=0.9)
    first.set_title("(a) Predicted mean", loc="left", fontsize=9)
    second.set_title("(b) Uncertainty", loc="left", fontsize=9)
    return figure


def draw_figures(
    build: Build, scales: Mapping[str, Scale], runner: Runner, progress: Progress = silent
) -> Drawings:
    """From the maps that are in the build's folder."""
    folder, metrics, quantity = Path(build), build.metrics, build.quantity
    importance = {"Share of the impurity that the splits remove": metrics["importance"]}
    makers = {
        "map": partial(map_figure, folder, build.sites, quantity, scales),
        "intervals": partial(interval_maps, folder, quantity, scales["mean"]),
        "applicability": partial(applicability_maps, folder, build.sites),
        "predictions": partial(observed_against_predicted, build.scored_sites, metrics, quantity),
        "coverage": partial(coverage_curves, metrics),
        "importance": partial(importance_bars, pd.DataFrame(importance)),
    }
    with runner.sharing(makers, f"isoscape-figures-{digest(str(folder))}") as run:
        drawn = run(_draw, list(makers), "Drawing the figures", progress)
    return {name: png for some in drawn for name, png in some.items()}


def _draw(makers: Mapping[str, Callable[[], Figure]], name: str) -> Drawings:
    with DRAWING_LOCK:
        png = rendered(makers[name](), "png", PRINT_DPI if name == "map" else REPORT_DPI)
    return {"print": png, name: halved(png)} if name == "map" else {name: png}
