"""The figures of a fit."""

import math

import numpy as np
import pandas as pd
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.ticker import PercentFormatter

from isoscape.export.figures.layout import literal, panels
from isoscape.unmix.colours import INK, WARNING, source_colours
from isoscape.unmix.data.fingerprints import Fingerprints
from isoscape.unmix.data.positions import Positions
from isoscape.unmix.inference.posterior import SharePosterior
from isoscape.unmix.inference.regression import Term
from isoscape.unmix.inference.sampling import LARGEST_RHAT
from isoscape.unmix.inference.space import expected_tracers, source_moments

MOST_FIT_PANELS = 16
_CORNERS = np.array([[0.5, math.sqrt(3) / 2], [0.0, 0.0], [1.0, 0.0]])


def shares_figure(
    summary: pd.DataFrame, places: Positions, outside: pd.Series, truth: pd.DataFrame | None
) -> Figure:
    """Draw each source's share, with intervals, against the targets' positions."""
    colours, count = source_colours(summary["source"].unique()), len(places.values)
    upright = places.downward or places.labels is not None
    if upright:
        height = np.clip(0.17 * count + 0.8, 1.4, 7)
        figure, grid = panels(len(colours), 4, height, sharey=True)
        grid[0].invert_yaxis()
    else:
        figure, grid = panels(len(colours), 1, 1.7, sharex=True)
    order, width = np.argsort(places.values, kind="stable"), np.clip(200 / count, 0.5, 5)
    at = places.values[order]
    for axes, (source, colour) in zip(grid, colours.items(), strict=True):
        rows = (
            summary[summary["source"] == source].set_index("sample").reindex(outside.index[order])
        )
        bars, turn = (axes.hlines, -1) if upright else (axes.vlines, 1)
        bars(at, rows["q2.5"], rows["q97.5"], colors=colour, linewidth=width / 4, alpha=0.8)
        bars(at, rows["q25"], rows["q75"], colors=colour, linewidth=width)
        median, flagged = rows["q50"].to_numpy(), outside.to_numpy()[order]
        line = "-" if places.labels is None else ""
        axes.plot(*(at, median)[::turn], "o" + line, color=INK, markersize=width * 0.6, lw=0.5)
        axes.plot(*(at[flagged], median[flagged])[::turn], "o", color=WARNING, mfc="none", ms=8)
        if truth is not None and source in truth:
            known = truth.loc[rows.index, source].to_numpy()
            axes.plot(*(at, known)[::turn], "--", color=INK, linewidth=1.2)
        axes.set_title(literal(source), loc="left", fontsize=10, color=colour, weight="bold", y=1)
        axes.set(**{"xlim" if upright else "ylim": (-0.02, 1.02)})
        (axes.xaxis if upright else axes.yaxis).set_major_formatter(PercentFormatter(1))
        axes.grid(axis="x" if upright else "y", color="#e4e8ec")
        axes.set_axisbelow(True)
    if places.labels is not None:
        step = math.ceil(count / 45)
        grid[0].set_yticks(places.values[::step], [literal(x, 28) for x in places.labels[::step]])
    (grid[0].set_ylabel if upright else grid[-1].set_xlabel)(literal(places.title))
    return figure


def ternary_figure(posterior: SharePosterior, places: Positions) -> Figure:
    """Draw the mean shares of three sources in a triangle, over a cloud of the draws."""
    figure, (axes,) = panels(1, 1, 4.6)
    for corner in range(3):
        for level in np.arange(0.2, 1, 0.2):
            ends = level * _CORNERS[corner] + (1 - level) * np.delete(_CORNERS, corner, axis=0)
            axes.plot(*ends.T, color="#d5dae0", linewidth=0.6, zorder=0)
    axes.fill(*_CORNERS.T, facecolor="none", edgecolor=INK)
    draws = posterior.pooled()[..., :3]
    draws = draws / draws.sum(axis=-1, keepdims=True)
    cloud = draws[:: math.ceil(draws.size / 3 / 8000)].reshape(-1, 3) @ _CORNERS
    axes.scatter(cloud[:, 0], cloud[:, 1], s=3, color="#7d8893", alpha=0.15, linewidths=0)
    values = places.values
    is_date = np.issubdtype(values.dtype, np.datetime64)
    shades = (values - values.min()) / np.timedelta64(1, "D") if is_date else values
    x, y = (draws.mean(axis=0) @ _CORNERS).T
    points = axes.scatter(x, y, c=shades, s=40, edgecolors="white")
    if len(values) > 1:
        title = "Order in the table" if places.labels is not None else literal(places.title)
        label = "Days since the first" if is_date else title
        figure.colorbar(points, ax=axes, shrink=0.6, label=label)
    colours = source_colours(list(posterior.ess.columns[:3]))
    for (source, colour), (x, y) in zip(colours.items(), _CORNERS, strict=True):
        y += 0.04 if y else -0.05
        axes.text(x, y, literal(source, 24), color=colour, weight="bold", ha="center", va="center")
    axes.set(aspect="equal", xlim=(-0.15, 1.15), ylim=(-0.1, 0.95))
    axes.set_axis_off()
    return figure


def fit_figure(data: Fingerprints, posterior: SharePosterior) -> Figure:
    """Draw the tracers that fit worst as measured, beside what the fitted shares give."""
    means, (expected, sds) = source_moments(data)[0], expected_tracers(data, posterior)
    at = np.arange(1, len(data.targets) + 1)
    misfits = ((data.targets - expected) / sds).abs().mean().to_numpy()
    shown = np.sort(np.argsort(-misfits)[:MOST_FIT_PANELS])
    columns = 4 if len(shown) > 4 else 2
    figure, grid = panels(len(shown), columns, 1.8)
    for axes in grid[:-columns]:
        axes.tick_params(labelbottom=False)
    for axes, index in zip(grid, shown, strict=True):
        tracer, centre, reach = data.tracers[index], expected[:, index], 2 * sds[:, index]
        axes.use_sticky_edges = False
        for mean, (source, colour) in zip(
            means[:, index], source_colours(data.sources).items(), strict=True
        ):
            axes.axhline(mean, color=colour, linewidth=1.2, label=literal(source, 24))
        axes.plot(at, data.targets[tracer], ".", color=INK, markersize=3.5, label="Measured")
        band = {"baseline": centre - reach, "fill": True, "color": "#d5dae0", "linewidth": 0}
        axes.stairs(centre + reach, np.r_[0, at] + 0.5, **band, label="Expected, ± 2 SD")
        axes.set_title(literal(tracer, 26), loc="left", fontsize=9)
        axes.locator_params(axis="x", integer=True, nbins=5, min_n_ticks=1)
    handles, labels = grid[0].get_legend_handles_labels()
    figure.legend(handles, labels, loc="outside upper center", ncols=5, frameon=False, fontsize=9)
    figure.supxlabel("Target, in the table's order", fontsize=9)
    return figure


def diagnostics_figure(posterior: SharePosterior, least_ess: int) -> Figure:
    """Draw the chains of the share that mixed worst, and every share's diagnostics."""
    figure, (trace, scatter) = panels(2, 2, 2.4)
    sample, source = posterior.ess.stack().idxmin()
    trace.plot(posterior.shares.sel(sample=sample, source=source).T, linewidth=0.4, alpha=0.6)
    trace.set_title(f"{literal(source, 20)} in {literal(sample, 28)}", loc="left", fontsize=9)
    trace.set(xlabel="Draw", ylabel="Share")
    scatter.scatter(posterior.ess, posterior.rhat, s=9, color=INK, alpha=0.6, linewidths=0)
    scatter.axhline(LARGEST_RHAT, color=WARNING, linewidth=0.8)
    scatter.axvline(least_ess, color=WARNING, linewidth=0.8)
    scatter.set(xlabel="Bulk effective sample size", ylabel="R-hat", xlim=(0, None))
    return figure


def intervals_figure(table: pd.DataFrame, *, differences: bool = False) -> Figure:
    """Draw a panel per source, with a line per row's name in groups.csv or effects.csv."""
    colours, names = source_colours(table["source"].unique()), table["sample"].unique()
    at, width = np.arange(len(names)), np.clip(200 / len(names), 1, 5)
    height = np.clip(0.25 * len(names) + 0.5, 1, 7)
    figure, grid = panels(len(colours), _columns(len(colours)), height, sharey=True)
    reach = 1.05 * table[["q2.5", "q97.5"]].abs().max(axis=None)
    for axes, (source, colour) in zip(grid, colours.items(), strict=True):
        rows = table[table["source"] == source]
        own = pd.Index(names).get_indexer(rows["sample"])
        axes.hlines(own, rows["q2.5"], rows["q97.5"], colors=colour, linewidth=width / 4)
        axes.hlines(own, rows["q25"], rows["q75"], colors=colour, linewidth=width)
        axes.plot(rows["q50"], own, "o", color=INK, markersize=0.7 * width)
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
    axes.set_title(literal(source, 24), loc="left", fontsize=10, color=colour, weight="bold", y=1)
    axes.grid(color="#e4e8ec")
    axes.set_axisbelow(True)
