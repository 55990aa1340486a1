"""Figures of the study: 4 to 8 of Chalaux-Clergue et al. (2024), and 5 of Cooper et al. (2014).

Each takes rows of the study's tables, and draws shares as percentages.
"""

from collections.abc import Sequence

import numpy as np
import pandas as pd
from matplotlib import colormaps
from matplotlib.figure import Figure

from isoscape.export.figures.layout import literal, panels
from isoscape.unmix.colours import source_colours
from isoscape.unmix.selection.figures import label_samples

_SCORES = {
    "W50": ("W50 (points)", 100, 0),
    "ME": ("Mean error (points)", 100, 0),
    "RMSE": ("RMSE (points)", 100, 0),
    "CRPS": ("CRPS (points)", 100, 0),
    "r2": ("r²", 1, 1),
    "NSE": ("NSE", 1, 1),
    "coverage50": ("In 50% interval (%)", 100, 50),
    "coverage95": ("In 95% interval (%)", 100, 95),
}
"""Each score's title, the factor that it is drawn with, and its ideal value."""


def _legend(figure: Figure, handles: Sequence, labels: Sequence[str]) -> None:
    figure.legend(
        handles, [*map(literal, labels)], loc="outside lower center", ncols=5, frameon=False
    )


def interval_figure(
    averages: pd.DataFrame, rows: str, centre: str, benchmark: str | None = None
) -> Figure:
    """Show the average `centre` and intervals of each source, a row per selection or model."""
    names = pd.Index(averages[rows].unique())
    colours = source_colours(averages["source"].unique())
    figure, grid = panels(len(colours), columns=4, height=0.9 + 0.22 * len(names), sharey=True)
    for axes, (source, colour) in zip(grid, colours.items(), strict=True):
        shown = averages[averages["source"] == source].set_index(rows)
        y = names.get_indexer(shown.index)
        axes.hlines(y, 100 * shown["q2.5"], 100 * shown["q97.5"], color=colour, linewidth=1)
        axes.hlines(y, 100 * shown["q25"], 100 * shown["q75"], color=colour, linewidth=4)
        axes.plot(100 * shown[centre], y, "o", color="white", markeredgecolor="black", markersize=5)
        if benchmark in shown.index:
            axes.axvline(100 * shown.loc[benchmark, centre], color="0.3", linestyle="--", zorder=0)
        axes.set(title=literal(source), xlim=(-2, 102), xlabel="Share (%)")
    grid[0].set_yticks(range(len(names)), names)
    grid[0].set_ylim(len(names) - 0.4, -0.6)
    return figure


def core_figure(shares: pd.DataFrame, scores: pd.DataFrame, samples: pd.Series) -> Figure:
    """Show the mean shares along the targets under each selection, ± the virtual RMSE."""
    colours = source_colours(shares["source"].unique())
    errors = scores.set_index(["selection", "source"])["RMSE"]
    groups = shares.groupby("selection", sort=False)
    figure, grid = panels(len(groups), columns=5, height=2.7, sharey=True)
    for axes, (name, rows) in zip(grid, groups, strict=True):
        for source, colour in colours.items():
            shown = rows[rows["source"] == source].set_index("sample").loc[samples.index]
            y, mean = range(len(samples)), 100 * shown["mean"]
            error = 100 * errors.get((name, source), np.nan)
            axes.fill_betweenx(y, mean - error, mean + error, color=colour, alpha=0.2, lw=0)
            axes.plot(mean, y, ".-", color=colour, markersize=3, linewidth=1)
        axes.set_xlim(0, 100)
        axes.set_title(name, fontsize=10)
    label_samples(grid[0], samples)
    _legend(figure, grid[0].lines, list(colours))
    return figure


def score_figure(scores: pd.DataFrame) -> Figure:
    """Show every score of every selection, per source and averaged over the sources."""
    names = pd.Index(scores["selection"].unique())
    colours = source_colours(scores["source"].unique())
    figure, grid = panels(len(_SCORES), columns=4, height=0.9 + 0.19 * len(names), sharey=True)
    for axes, (score, (title, factor, ideal)) in zip(grid, _SCORES.items(), strict=True):
        table = factor * scores.pivot(index="selection", columns="source", values=score).loc[names]
        for source, colour in colours.items():
            axes.plot(table[source], range(len(names)), "o", color=colour, markersize=5)
        axes.plot(table.mean(axis=1), range(len(names)), "k|", markersize=9)
        axes.axvline(ideal, color="0.3", linestyle=":")
        axes.set_title(title, fontsize=10)
        axes.grid(axis="y", color="0.92")
    grid[0].set_yticks(range(len(names)), names)
    grid[0].set_ylim(len(names) - 0.4, -0.6)
    _legend(figure, grid[0].lines, [*colours, "average", "ideal"])
    return figure


def virtual_figure(virtual: pd.DataFrame, quantity: str) -> Figure:
    """Show "W50", the median "q50" or "crps" of each virtual mixture against its true share."""
    virtual = virtual.assign(W50=virtual["q75"] - virtual["q25"])
    names = virtual["selection"].unique()
    families = pd.Index([name.removesuffix("+dfa") for name in names]).unique()
    sources = virtual.groupby("source", sort=False)
    rows = -(-len(sources) // 4)
    figure, grid = panels(len(sources), columns=4, height=2.8 + 0.6 / rows, sharey=True)
    label = {"W50": "W50 (points)", "q50": "Predicted share (%)", "crps": "CRPS (points)"}
    for axes, (source, predictions) in zip(grid, sources, strict=True):
        for name, shown in predictions.groupby("selection", sort=False):
            colour = colormaps["tab10"](families.get_loc(name.removesuffix("+dfa")))
            face = "none" if name.endswith("+dfa") else colour
            x, y = 100 * shown["true"], 100 * shown[quantity]
            axes.plot(x, y, "o", color=colour, markerfacecolor=face, markersize=3, mew=0.6)
        if quantity == "q50":
            axes.axline((0, 0), slope=1, color="black", linewidth=1)
        axes.set(title=literal(source), xlabel="True share (%)")
    for axes in grid[::4]:
        axes.set_ylabel(label[quantity])
    _legend(figure, grid[0].lines[: len(names)], list(names))
    return figure


def influence_figure(influence: pd.DataFrame) -> Figure:
    """Show how far each source's average share moves when a tracer leaves a selection."""
    names = influence["selection"].unique()
    strongest = influence["shift"].abs().groupby(influence["tracer"]).max()
    tracers = strongest.sort_values(ascending=False).index
    limit = max(5, 100 * strongest.max())
    sources = influence.groupby("source", sort=False)
    figure, grid = panels(len(sources), columns=4, height=1.8 + 0.22 * len(tracers), sharey=True)
    colours = colormaps["RdBu_r"].with_extremes(bad="0.8")
    for axes, (source, rows) in zip(grid, sources, strict=True):
        table = rows.pivot(index="tracer", columns="selection", values="shift")
        shifts = 100 * table.reindex(index=tracers, columns=names)
        image = axes.imshow(shifts, colours, vmin=-limit, vmax=limit, aspect="auto")
        axes.set_xticks(range(len(names)), names, rotation=90)
        axes.set_yticks(range(len(tracers)), map(literal, tracers))
        axes.set_title(literal(source))
    figure.colorbar(image, ax=grid, label="Shift without the tracer (points)", shrink=0.7)
    return figure
