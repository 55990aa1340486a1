"""Figures of how a model did, for the reports of a build and of a study."""

from collections.abc import Mapping
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.ticker import MaxNLocator, PercentFormatter

from isoscape.export.figures import RATIO, Preview, draw_map, preview
from isoscape.export.scales import Scale, scale_of

SCHEMES = {"random": "#1f5f99", "spatial": "#d9730d"}
"""The two kinds of fold, with their colours."""
WIDTH = 8.6

_APPLICABILITY = Scale(
    (0.25, 0.5, 0.75, 1, 1.5, 2, 3),
    ("#2166ac", "#4393c3", "#92c5de", "#d1e5f0", "#fdd9a8", "#f5a55b", "#d9650d", "#8c3503"),
    ("",) * 8,
    decimals=2,
)


def panels(rows: int, columns: int, height: float, **sharing: Any) -> tuple[Figure, list[Axes]]:
    """A figure as wide as a report, and its axes in reading order."""
    figure = Figure((WIDTH, height), layout="constrained")
    axes = list(figure.subplots(rows, columns, squeeze=False, **sharing).flat)
    for one in axes:
        one.tick_params(labelsize=8)
        one.spines[["top", "right"]].set_visible(False)
    return figure, axes


def map_panels(shown: Preview, count: int) -> tuple[Figure, list[Axes]]:
    """Axes for maps of one shape: two abreast, or one above the other if they are wide."""
    columns = 2 if shown.aspect > 0.55 and count > 1 else 1
    rows = -(-count // columns)
    height = rows * (min(min(shown.aspect, 2.2) * (WIDTH / columns - 0.4), 7) + 1.2)
    figure = Figure((WIDTH, height), layout="constrained")
    return figure, [figure.add_subplot(rows, columns, index + 1) for index in range(count)]


def title(axes: Axes, text: str) -> None:
    """A panel's title, in which nothing is read as mathematics."""
    axes.set_title(text, loc="left", fontsize=9, parse_math=False)


def interval_maps(folder: Path) -> Figure:
    """The two ends of the 95% interval, on one scale."""
    ends = {name: preview(folder / f"{name.lower()}95.tif", 900) for name in ("Lower", "Upper")}
    scale = scale_of(folder / "lower95.tif", "ratio")
    figure, both = map_panels(ends["Lower"], 2)
    for axes, (name, shown) in zip(both, ends.items(), strict=True):
        draw_map(axes, shown, scale, RATIO)
        title(axes, f"{name} end of the 95% interval")
    return figure


def applicability_maps(folder: Path, sites: pd.DataFrame) -> Figure:
    """Where the map extrapolates, and the spatial folds."""
    shown = preview(folder / "applicability.tif", 900)
    figure, (first, second) = map_panels(shown, 2)
    draw_map(first, shown, _APPLICABILITY, "Dissimilarity over its threshold")
    title(first, "Above 1, the map extrapolates")
    draw_land(second, shown)
    x, y = shown.project(sites["lon"].to_numpy(), sites["lat"].to_numpy())
    second.scatter(x, y, 5, sites["spatial_fold"], cmap="tab10", vmin=0.5, vmax=10.5, linewidths=0)
    title(second, "The spatial folds")
    return figure


def draw_land(axes: Axes, shown: Preview) -> None:
    """The mapped area in grey, to draw sites on."""
    draw_map(axes, shown, Scale((0.0,), ("#e6e6e6", "#e6e6e6"), ("", "")))


def observed_against_predicted(sites: pd.DataFrame, metrics: Mapping[str, Any]) -> Figure:
    """Held-out means, for both kinds of fold."""
    figure, both = panels(1, 2, 4.2, sharex=True, sharey=True)
    for axes, (scheme, colour) in zip(both, SCHEMES.items(), strict=True):
        observed, scores = sites["sr87_sr86"], metrics[scheme]
        axes.scatter(sites[f"{scheme}_mean"], observed, 9, colour, alpha=0.45, linewidths=0)
        axes.plot(*[[observed.min(), observed.max()]] * 2, color="0.3", linewidth=0.7)
        axes.set_xlabel(f"Predicted {RATIO}", fontsize=9)
        axes.ticklabel_format(useOffset=False)
        axes.xaxis.set_major_locator(MaxNLocator(6, steps=[1, 2, 5, 10]))
        title(axes, f"{scheme.title()} folds: RMSE {scores['rmse']:.5f}, R² {scores['r2']:.2f}")
    both[0].set_ylabel(f"Observed {RATIO}", fontsize=9)
    return figure


def coverage_curves(metrics: Mapping[str, Any]) -> Figure:
    """What intervals of each nominal level really cover, before and after calibration."""
    figure, both = panels(1, 2, 3.6, sharex=True, sharey=True)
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
    both[0].set_ylabel("Held-out sites within it", fontsize=9)
    return figure


def importance_bars(importance: pd.DataFrame, most: int = 25) -> Figure:
    """A panel for each column, with the covariates that lead in the first."""
    shown = importance.nlargest(most, importance.columns[0])[::-1]
    figure, all_axes = panels(1, shown.shape[1], 0.8 + 0.19 * len(shown), sharey=True)
    for axes, (label, values) in zip(all_axes, shown.items(), strict=True):
        axes.barh(np.arange(len(shown)), values, color=SCHEMES["random"])
        axes.set_xlabel(str(label), fontsize=9)
        axes.xaxis.set_major_formatter(PercentFormatter(1))
        axes.margins(y=0.01)
    all_axes[0].set_yticks(np.arange(len(shown)), shown.index, parse_math=False)
    return figure
