"""Sources, targets and their mixtures on a plane: that of two tracers, or one through them all."""

import re
from collections.abc import Sequence
from itertools import combinations

import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure

from isoscape.errors import IsoscapeError, option
from isoscape.export.figures.layout import literal, panels, part_labels
from isoscape.unmix.colours import INK, WARNING, source_colours
from isoscape.unmix.data.fingerprints import Fingerprints, split_names
from isoscape.unmix.inference.space import discriminant_axes, source_moments

_MOST_TRACERS = 6
_MOST_LABELS = 40
_MOST_SOURCES_TO_JOIN = 10
# Close at the ends, where curves turn.
_ALONG = (1 - np.cos(np.linspace(0, np.pi, 60)))[:, None] / 2
_EDGE = "#7d8893"


def biplot_tracers(data: Fingerprints, names: Sequence[str] | str) -> Fingerprints | None:
    """Give the data with the tracers that are to be drawn in pairs, if any is named."""
    if not (listed := split_names(names)):
        return None
    chosen = data.with_tracers(listed)
    if not 2 <= len(chosen.tracers) <= _MOST_TRACERS:
        raise IsoscapeError(
            f"{option('biplots')} takes 2 to {_MOST_TRACERS} tracers, not {len(chosen.tracers)}."
        )
    return chosen


def biplot_figure(data: Fingerprints, outside: np.ndarray) -> Figure:
    """Draw each pair of tracers, with the targets' names."""
    pairs = list(combinations(data.tracers, 2))
    figure, grid = panels(len(pairs), 2, 4.6 if len(pairs) == 1 else 3.4)
    for axes, pair in zip(grid, pairs, strict=True):
        _draw(axes, data.with_tracers(pair), outside)
    return _finished(figure, grid[0])


def space_figure(data: Fingerprints, outside: np.ndarray) -> Figure:
    """Draw sources and targets on two tracers, or on the plane that best parts the sources."""
    figure, (axes,) = panels(1, 1, 4.6)
    _draw(axes, data, outside)
    return _finished(figure, axes)


def _finished(figure: Figure, first: Axes) -> Figure:
    handles = first.get_legend_handles_labels()
    figure.legend(*handles, loc="outside upper center", ncols=4, frameon=False, fontsize=9)
    part_labels(figure)
    return figure


def _draw(axes: Axes, data: Fingerprints, outside: np.ndarray) -> None:
    projected = len(data.tracers) > 2
    plane = discriminant_axes(data) if projected else np.eye(2)
    means, variances = source_moments(data)
    origin = means.mean(axis=0) * projected
    _draw_mixtures(axes, data, origin, plane)
    for index, (source, colour) in enumerate(source_colours(data.sources).items()):
        centre, sds = (means[index] - origin) @ plane, np.sqrt(variances[index] @ plane**2)
        if data.samples is not None:
            deviations = (data.samples.loc[source] - data.means.loc[source]).to_numpy() @ plane
            x, y = (centre + deviations).T
            axes.scatter(x, y, s=14, color=colour, alpha=0.55, linewidths=0)
            sds = deviations.std(axis=0, ddof=1)
        axes.errorbar(
            centre[0], centre[1], sds[1], sds[0], fmt="s", c=colour, label=literal(source)
        )
    # On the projected plane, a gap is drawn at the middle of the sources.
    values = data.targets.fillna(data.means.mean()) if projected else data.targets
    targets = (values.to_numpy() - origin) @ plane
    for kept, colour, label in ((~outside, INK, "Targets"), (outside, WARNING, "Targets outside")):
        if kept.any():
            axes.plot(*targets[kept].T, "x", markersize=4.5, color=colour, label=label, zorder=3)
    named = np.isfinite(targets).all(axis=1) & (outside | (len(targets) <= _MOST_LABELS))
    labels = _short_names(list(data.targets.index))
    for at in np.flatnonzero(named)[: _MOST_LABELS * (not projected)]:
        name = literal(labels[at], 16)
        axes.annotate(name, targets[at], (4, 0), textcoords="offset points", va="center", size=7)
    names = ["First axis (source SDs)", "Second axis (source SDs)"] if projected else data.tracers
    axes.set(xlabel=literal(names[0]), ylabel=literal(names[1]))


def _short_names(names: list[str]) -> list[str]:
    """Leave out a long stem that all share, such as the name of their core."""
    stem = re.fullmatch(r"(.{5,}[ _/]).+(?:\n\1.+)+", "\n".join(names))
    return [name.removeprefix(stem[1]) for name in names] if stem else names


def mixing_lines(data: Fingerprints) -> dict[tuple[int, int], np.ndarray]:
    """Give (point, tracer) mixtures of each two sources. Isotope ratios mix along curves."""
    pure = np.eye(len(data.sources))
    return {
        (first, second): data.mix((1 - _ALONG) * pure[first] + _ALONG * pure[second])
        for first, second in combinations(range(len(pure)), 2)
    }


def _draw_mixtures(axes: Axes, data: Fingerprints, origin: np.ndarray, plane: np.ndarray) -> None:
    """Draw the curve between two sources, or the area within the curves of any three."""
    lines = {pair: (line - origin) @ plane for pair, line in mixing_lines(data).items()}
    label = "Mixtures of the means"
    for line in lines.values() if len(data.sources) <= _MOST_SOURCES_TO_JOIN else ():
        axes.plot(*line.T, color=_EDGE, linewidth=0.9, zorder=1, label=label)
        label = ""
    for a, b, c in combinations(range(len(data.sources)), 3):
        outline = np.vstack([lines[a, b], lines[b, c], lines[a, c][::-1]])
        axes.fill(*outline.T, facecolor="#eef1f4", edgecolor="none", zorder=0, label=label)
        label = ""
