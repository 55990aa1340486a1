"""The report's figures: small maps of posteriors, and the validation's curves."""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import matplotlib
import numpy as np
import pandas as pd
from affine import Affine
from matplotlib.axes import Axes
from matplotlib.colors import ListedColormap
from matplotlib.figure import Figure

from isoscape.assignment.landscape import Landscape
from isoscape.assignment.posterior import Posterior
from isoscape.assignment.summaries import Row, Summary
from isoscape.assignment.writing import title_of
from isoscape.export.figures import WIDTH, panels
from isoscape.export.map_figures import Preview
from isoscape.grid import Grid, is_geographic

PER_SHEET = 6

_LONGEST = 400
_SHADES = 5
_SHARES = np.arange(1, _SHADES) / _SHADES
_EMPTY, _OUTSIDE = 0, 1
_VERDICTS = {"compatible": "may be local", "not local": "not local"}
_RED = "#c4161c"
_COLOURS = {
    fits: ListedColormap(
        ["white", "#dcdcdc", *matplotlib.colormaps[name](np.linspace(0.3, 0.95, _SHADES))]
    )
    for fits, name in ((True, "GnBu"), (False, "Reds"))
}


@dataclass(frozen=True, eq=False)
class Sketch:
    """A posterior in a few colours, with its row of the summary."""

    preview: Preview
    summary: Row


class Sketcher:
    """Samples every n-th row and column of the part of the grid that is mapped."""

    def __init__(self, landscape: Landscape) -> None:
        corners = [
            (rows.min(), columns.min(), rows.max(), columns.max())
            for rows, columns in (cells.rows_and_columns(slice(None)) for cells in landscape.chunks)
        ]
        (top, left), (bottom, right) = np.min(corners, axis=0)[:2], np.max(corners, axis=0)[2:]
        step = int(max(bottom - top, right - left)) // _LONGEST + 1
        shape = int(bottom - top) // step + 1, int(right - left) // step + 1
        transform = landscape.grid.transform @ Affine.translation(left, top) @ Affine.scale(step)
        self._grid = Grid(landscape.grid.crs, transform, shape)
        self._samples, pixels = [], []
        for cells in landscape.chunks:
            rows, columns = cells.rows_and_columns(slice(None))
            at = np.flatnonzero(((rows - top) % step == 0) & ((columns - left) % step == 0))
            self._samples.append(at)
            pixels.append([(rows[at] - top) // step, (columns[at] - left) // step])
        self._pixels = tuple(np.hstack(pixels))

    def sketch(self, posterior: Posterior, answer: Summary) -> Sketch:
        """Each shade holds about an equal share of the region's probability."""
        cut, each = answer.regions["probability"].cut, posterior.log_densities()
        logs = np.hstack([logs[at] for at, (_, logs) in zip(self._samples, each, strict=True)])
        rising = np.sort(logs[logs >= cut])
        totals = np.exp(rising - posterior.peak).cumsum()
        breaks = rising[np.searchsorted(totals, np.outer(totals[-1:], _SHARES).ravel())]
        colours = np.full(self._grid.shape, _EMPTY, np.uint8)
        colours[self._pixels] = _OUTSIDE + np.searchsorted([cut, *breaks], logs, side="right")
        return Sketch(Preview(colours, self._grid), answer.summary)


def sheet(sketches: Sequence[Sketch], total: int) -> Figure:
    """Up to `PER_SHEET` maps of one landscape, which are larger if the `total` is small."""
    first = sketches[0].preview
    stretch = 1.0
    if is_geographic(first.grid.crs):
        stretch = 1 / max(math.cos(math.radians(np.mean(first.extent[2:]))), 0.2)
    aspect = min(max(first.aspect * stretch, 0.3), 1.5)
    across = min(total, 3 if aspect > 0.6 else 2)
    down, width = -(-len(sketches) // across), WIDTH / max(across, 2)
    height = 0.94 * width * aspect + 0.6
    figure = Figure((across * width, down * height))
    for position, sketch in enumerate(sketches):
        row, column = divmod(position, across)
        box = (column + 0.03) / across, (down - row - 1 + 0.1 / height) / down
        axes = figure.add_axes((*box, 0.94 / across, (1 - 0.6 / height) / down))
        _draw(axes, sketch, stretch)
    return figure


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


def _draw(axes: Axes, sketch: Sketch, stretch: float) -> None:
    shown, row = sketch.preview, sketch.summary
    limits: dict[str, Any] = {"vmin": 0, "vmax": _SHADES + 1, "interpolation": "nearest"}
    axes.imshow(shown.values, _COLOURS[row["fits"]], extent=shown.extent, aspect=stretch, **limits)
    axes.set(xlim=sorted(shown.extent[:2]), ylim=sorted(shown.extent[2:]), anchor="NW")
    axes.set_axis_off()
    for prefix, marker, colour in (("best_", "o", "#ffd92f"), ("", "^", "#e7298a")):
        if f"{prefix}lon" in row:
            x, y = shown.project(*np.array([[row[f"{prefix}lon"]], [row[f"{prefix}lat"]]]))
            axes.plot(x, y, marker, color=colour, markeredgecolor="black", markersize=6)
    facts = [
        f"region: {row['region_map_share']:.1%} of the map",
        _VERDICTS.get(row.get("local", "")),
    ]
    title = title_of(row)
    text = f"{title[:40]}{'...' * (len(title) > 40)}\n{'; '.join(filter(None, facts))}"
    style: dict[str, Any] = {
        "fontsize": 9,
        "color": "black" if row["fits"] else _RED,
        "parse_math": False,
    }
    axes.text(0, 1.02, text, transform=axes.transAxes, va="bottom", **style)
