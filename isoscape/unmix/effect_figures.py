"""The figures of groups and effects."""

import numpy as np
import pandas as pd
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.ticker import PercentFormatter

from isoscape.export.figures import literal, panels
from isoscape.unmix.colours import INK, source_colours
from isoscape.unmix.inference.regression import Term


def intervals_figure(table: pd.DataFrame, *, differences: bool = False) -> Figure:
    """Draw a panel per source, with a line per row's name in groups.csv or effects.csv."""
    colours, names = source_colours(table["source"].unique()), table["sample"].unique()
    at, width = np.arange(len(names)), np.clip(200 / len(names), 1, 5)
    height = np.clip(0.25 * len(names) + 0.5, 1, 7)
    figure, grid = panels(len(colours), _columns(len(colours)), height, sharey=True)
    reach = 1.05 * table[["q2.5", "q97.5"]].abs().max(axis=None)
    for axes, (source, colour) in zip(grid, colours.items(), strict=True):
        rows = table[table["source"] == source]
        axes.hlines(at, rows["q2.5"], rows["q97.5"], colors=colour, linewidth=width / 4)
        axes.hlines(at, rows["q25"], rows["q75"], colors=colour, linewidth=width)
        axes.plot(rows["q50"], at, "o", color=INK, markersize=0.7 * width)
        _name(axes, source, colour)
        if differences:
            axes.axvline(0, color=INK, linewidth=0.8)
        axes.set(xlim=(-reach, reach) if differences else (-0.02, 1.02))
        axes.xaxis.set_major_formatter(PercentFormatter(1, 0, "" if differences else "%"))
    step = -(-len(names) // 40)
    grid[0].set_yticks(at[::step], [_label(name) for name in names[::step]])
    grid[0].set_ylim(len(names) - 0.5, -0.5)
    meaning = "Difference in the share (percentage points)" if differences else "Share"
    figure.supxlabel(meaning, fontsize=9)
    return figure


def curves_figure(groups: pd.DataFrame, term: Term, targets: pd.DataFrame | None) -> Figure:
    """Draw each source's share along a covariate, and any (target, source) shares as dots."""
    colours = source_colours(groups["source"].unique())
    figure, grid = panels(len(colours), _columns(len(colours)), 2.4, sharey=True)
    for axes, (source, colour) in zip(grid, colours.items(), strict=True):
        rows = groups[groups["source"] == source].set_index("sample").loc[term.groups]
        for lower, upper in (("q2.5", "q97.5"), ("q25", "q75")):
            axes.fill_between(term.values, rows[lower], rows[upper], color=colour, alpha=0.25, lw=0)
        axes.plot(term.values, rows["q50"], color=colour)
        if targets is not None:
            axes.plot(term.cells, targets.loc[term.cells.index, source], ".", color=INK, ms=3.5)
        _name(axes, source, colour)
        axes.set(ylim=(-0.02, 1.02), xlabel=literal(term.column))
        axes.yaxis.set_major_formatter(PercentFormatter(1))
    return figure


def _columns(count: int) -> int:
    """Up to four, so that no panel is alone in its row."""
    return 3 if count in (5, 6, 9) else 4


def _label(name: str) -> str:
    return ",\nweighted by ".join(literal(part, 34) for part in name.split(", weighted by "))


def _name(axes: Axes, source: str, colour: str) -> None:
    axes.set_title(literal(source, 24), loc="left", fontsize=10, color=colour, weight="bold")
    axes.grid(color="#e4e8ec")
    axes.set_axisbelow(True)
