"""Figures of tracer selection: Figures 2, 3 and 9 of Chalaux-Clergue et al. (2024)."""

import math

import numpy as np
import pandas as pd
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.ticker import LogFormatter

from isoscape.export.figures.layout import literal, panels, report_figure
from isoscape.unmix.colours import source_colours
from isoscape.unmix.data.fingerprints import Fingerprints
from isoscape.unmix.data.positions import target_positions
from isoscape.unmix.selection.choices import Selection
from isoscape.unmix.selection.ranges import RANGE_TESTS

_PASSED, _KEPT, _FAILED = "#8fc79a", "#1f5f99", "#b8bfc7"
_MOST_LABELS = 12


def sample_labels(data: Fingerprints) -> pd.Series:
    """Put the targets in order of depth or time, if the table has either, and label each."""
    places = target_positions(data)
    labels = data.detail(places.title) if places.labels is None else data.targets.index
    return pd.Series(list(labels), data.targets.index, name=places.title).iloc[
        np.argsort(places.values, kind="stable")
    ]


def label_samples(axes: Axes, labels: pd.Series) -> None:
    """Name some of the samples down the vertical axis, the first at the top as in a core."""
    rows = range(0, len(labels), math.ceil(len(labels) / _MOST_LABELS))
    axes.set_yticks(rows, [literal(labels.iloc[row], 24) for row in rows])
    axes.set_ylim(len(labels) - 0.5, -0.5)
    axes.set_ylabel(literal(labels.name))


def three_step_figure(selection: Selection) -> Figure:
    """Show how far each tracer gets under each range test."""
    tracers = selection.tracers.query("measurable").set_index("tracer")
    figure = report_figure(1.3 + 0.25 * len(tracers))
    axes = figure.subplots()
    inside = selection.ranges.query("outside == 0")
    passed = [*zip(inside["test"], inside["tracer"], strict=True)]
    passed += [("sources differ", name) for name in tracers.index[tracers["discriminant"]]]
    columns = [*RANGE_TESTS, "sources differ"]

    def mark(cells: list[tuple[str, str]], label: str, marker: str, size: int, colour: str) -> None:
        x = [columns.index(column) for column, _ in cells]
        y = [tracers.index.get_loc(name) for _, name in cells]
        edge = _KEPT if colour == "white" else colour
        axes.scatter(x, y, size, colour, marker=marker, edgecolors=edge, label=label, zorder=2)

    def listed(suffix: str) -> list[tuple[str, str]]:
        return [(t, name) for t in RANGE_TESTS for name in selection.lists.get(t + suffix, ())]

    mark(passed, "passes this test", "o", 130, _PASSED)
    mark(listed(""), "selected: passes both", "D", 70, _KEPT)
    if len(selection.steps):
        mark(listed("+dfa"), "kept by the DFA", "o", 32, "white")
    for row, p in enumerate(tracers["p"]):
        axes.text(len(columns) - 0.75, row, f"p = {p:.2g}", va="center", fontsize=8)
    axes.set_xticks(range(len(columns)), columns)
    axes.set_yticks(range(len(tracers)), map(literal, tracers.index))
    axes.set(xlim=(-0.5, len(columns) + 0.3), ylim=(len(tracers) - 0.4, -0.6))
    axes.tick_params(labelsize=9, labeltop=True, labelbottom=False, length=0)
    axes.grid(color="0.92")
    figure.legend(loc="outside lower center", ncols=3, frameon=False)
    return figure


def consensus_figure(selection: Selection) -> Figure:
    """Show each tracer's conservativeness index, and its consensus score for every target."""
    tracers = selection.tracers.query("measurable").set_index("tracer")
    rules, ranking = selection.rules, selection.ranking
    figure = report_figure(1.1 + 0.25 * max(8, len(tracers)))
    left, right = figure.subplots(1, 2, sharey=True, width_ratios=(2, 3))
    rows, index = np.arange(len(tracers)), tracers["conservativeness"]
    left.scatter(index, rows, 36, np.where(index >= rules.min_index, _KEPT, _FAILED), zorder=2)
    left.axvline(rules.min_index, color="0.3", linestyle=":")
    left.set_xscale("symlog", linthresh=0.1)
    left.xaxis.set_major_formatter("{x:g}")
    left.set(xlabel="Conservativeness index", xlim=(min(-1, 1.5 * index.min()), 0.03))
    agrees = ranking["score"] >= rules.min_score
    colours = np.where(agrees, _KEPT, _FAILED)
    right.scatter(ranking["score"], tracers.index.get_indexer(ranking["tracer"]), 12, colours)
    right.axvline(rules.min_score, color="0.3", linestyle=":")
    right.set(xlabel="Consensus score of each target", xlim=(-3, 103))
    counts = agrees.groupby(ranking["tracer"]).sum()[tracers.index]
    margin = right.secondary_yaxis("right")
    margin.set_yticks(rows, counts)
    margin.set_ylabel(f"Targets that score {rules.min_score:g} or more")
    left.set_yticks(rows, map(literal, tracers.index))
    left.set_ylim(len(tracers) - 0.4, -0.6)
    for label, name in zip(left.get_yticklabels(), tracers.index, strict=True):
        label.set_fontweight("bold" if name in selection.lists["consensus"] else "normal")
    for axes in (left, right):
        axes.grid(axis="y", color="0.92")
        axes.set_axisbelow(True)
    return figure


def signature_figure(data: Fingerprints) -> Figure:
    """Show each tracer along the targets, over the mean ± SD of each source."""
    figure, grid = panels(len(data.tracers), columns=5, height=2.4, sharey=True)
    samples = sample_labels(data)
    rows = samples.index.get_indexer(data.targets.index)
    for axes, tracer in zip(grid, data.tracers, strict=True):
        values = data.targets[tracer]
        mean, sd = data.means[tracer], data.sds[tracer]
        lower, upper = mean - sd, mean + sd
        if data.samples is not None and min(data.samples[tracer].min(), values.min()) > 0:
            logs = np.log(data.samples[tracer]).groupby(level="source")
            lower, mean, upper = (np.exp(logs.mean() + k * logs.std()) for k in (-1, 0, 1))
            if upper.max() > 20 * lower.min():
                axes.set_xscale("log")
                axes.xaxis.set_major_formatter("{x:g}")
                axes.xaxis.set_minor_formatter(LogFormatter(minor_thresholds=(0, 0)))
        for source, colour in source_colours(data.sources).items():
            axes.axvspan(lower[source], upper[source], color=colour, alpha=0.17, linewidth=0)
            axes.axvline(mean[source], color=colour, label=literal(source))
        if data.target_errors is not None:
            errors = data.target_errors[tracer]
            axes.hlines(rows, values - errors, values + errors, color="0.5", linewidth=0.8)
        axes.plot(values, rows, "k.", markersize=4)
        axes.set_title(literal(tracer, 20), fontsize=9)
        axes.tick_params(labelsize=7)
        if axes.get_xscale() == "linear":
            axes.locator_params(axis="x", nbins=3)
    label_samples(grid[0], samples)
    lines = grid[0].lines[: len(data.sources)]
    labels = map(literal, data.sources)
    figure.legend(lines, labels, loc="outside lower center", ncols=4, frameon=False)
    return figure
