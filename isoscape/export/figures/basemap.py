"""Borders, rivers and towns on a figure's map."""

import math
from functools import lru_cache, partial
from typing import cast

import numpy as np
import pandas as pd
import shapely
from matplotlib.artist import Artist
from matplotlib.axes import Axes
from matplotlib.backend_bases import RendererBase
from matplotlib.backends.backend_agg import RendererAgg
from matplotlib.colors import to_rgba
from matplotlib.font_manager import FontProperties
from matplotlib.patches import PathPatch
from matplotlib.path import Path
from matplotlib.patheffects import AbstractPathEffect, withStroke
from matplotlib.textpath import TextPath
from matplotlib.transforms import Affine2D, Bbox

from isoscape.export.basemap import LOOKS, BaseMap
from isoscape.export.framing import degrees_shown
from isoscape.grid import Grid, project

_POINTS_PER_MM = 72 / 25.4
_ABOVE_THE_MAP = 1.5
_TOWNS_PER_SQUARE_INCH, _MOST_TOWNS = 1.3, 24
_KM_AT_ZOOM_0 = 300_000
"""A map as wide as this would show the rivers and lakes of a web map's zoom 0."""


def draw_base_map(axes: Axes, grid: Grid, without: str = "") -> None:
    """On axes in a grid's coordinates, whose map has the `zorder` 1; perhaps `without` a kind."""
    paths, towns = _on(grid)
    for kind, path in (it for it in paths.items() if it[0] != without):
        look = LOOKS[kind]
        width = look.width_mm * _POINTS_PER_MM
        patch = PathPatch(path, color=look.colour, fill=not width, lw=width, joinstyle="round")
        patch.set(zorder=-1 if kind == "land" else _ABOVE_THE_MAP, in_layout=False)
        patch.set_path_effects(halo(2.6 * width, 0.6) if look.halo else [])
        axes.add_artist(patch)
    if len(towns):
        axes.add_artist(_TownNames(axes, towns))


def halo(points: float, alpha: float = 1) -> list[AbstractPathEffect]:
    """A white edge, which sets a line or a word off from any map."""
    return [withStroke(linewidth=points, foreground="white", alpha=alpha)]


@lru_cache(8)
def _on(grid: Grid) -> tuple[dict[str, Path], pd.DataFrame]:
    base = BaseMap.within(degrees_shown(grid)).placed(partial(project, grid.crs))
    zoom = math.log2(_KM_AT_ZOOM_0 / (max(grid.shape) * grid.cell_km))
    shapes = {kind: base.of(kind) for kind in LOOKS if kind != "towns"}
    shapes |= {it: shapes[it][shapes[it]["zoom"] <= zoom] for it in ("rivers", "lakes")}
    paths = {kind: path_of(it["shape"].to_numpy()) for kind, it in shapes.items() if len(it)}
    return paths, base.of("towns")


def path_of(shapes: np.ndarray) -> Path:
    """Single lines, or single polygons, as one path."""
    lines = shapely.get_rings(shapes) if shapely.get_dimensions(shapes[0]) == 2 else shapes
    return path_through(*shapely.get_coordinates(lines, return_index=True))


def path_through(points: np.ndarray, owners: np.ndarray) -> Path:
    """A line through each run of points that have the same owner."""
    return Path(points, np.where(np.diff(owners, prepend=-1), Path.MOVETO, Path.LINETO))


class _TownNames(Artist):
    """As many towns as have room, which is known only when the figure is drawn."""

    zorder = 2.5

    def __init__(self, axes: Axes, towns: pd.DataFrame) -> None:
        super().__init__()
        self.set_in_layout(False)
        self._on, self._names = axes, towns["name"].tolist()
        self._places = shapely.get_coordinates(towns["shape"].to_numpy())

    def draw(self, renderer: RendererBase) -> None:
        axes, point = self._on, cast(float, renderer.points_to_pixels(1))
        most = axes.bbox.width * axes.bbox.height / (72 * point) ** 2 * _TOWNS_PER_SQUARE_INCH
        taken, shown = self._obstacles(renderer), 0
        for name, (x, y) in zip(self._names, axes.transData.transform(self._places), strict=True):
            box = Bbox.from_bounds(
                x - 2 * point, y - 4 * point, (5 + 3.8 * len(name)) * point, 9 * point
            )
            if axes.bbox.count_contains(box.corners()) < 4 or box.count_overlaps(taken):
                continue
            _draw_town(renderer, name, x, y)
            taken.append(box.padded(9 * point))
            if (shown := shown + 1) >= min(most, _MOST_TOWNS):
                return

    def _obstacles(self, renderer: RendererBase) -> list[Bbox]:
        """The scale bar, the legend, and what is marked or named above the towns."""
        axes = self._on
        marks = [it for it in axes.lines if it.get_marker() != "None"]
        others = [*axes.texts, *axes.artists, *marks, *filter(None, [axes.get_legend()])]
        return [it.get_window_extent(renderer) for it in others if it is not self]


def _draw_town(renderer: RendererBase, name: str, x: float, y: float) -> None:
    """Straight onto the page, since making artists would take most of a map's time."""
    point, font = cast(float, renderer.points_to_pixels(1)), FontProperties(size=6.5)
    mark = Affine2D().translate(-0.5, -0.5).scale(2.4 * point).translate(x, y)
    x, y = x + 2.5 * point, y - 1.8 * point
    pen, colour = renderer.new_gc(), to_rgba(LOOKS["towns"].colour)
    pen.set_foreground("white")
    pen.set_linewidth(0.35)
    renderer.draw_path(pen, Path.unit_rectangle(), mark, colour)
    pen.set_foreground((1, 1, 1, 0.85))
    pen.set_linewidth(1.3)
    letters, place = _letters(name, font), Affine2D().scale(point).translate(x, y)
    renderer.draw_path(pen, letters, place)
    pen.set_foreground(colour)
    if isinstance(renderer, RendererAgg):
        # In pixels the name need not stay text, and its outline is at hand. A hairline makes
        # it as dark as hinted text.
        pen.set_linewidth(0.2)
        pen.set_snap(False)
        renderer.draw_path(pen, letters, place, colour)
    else:
        baseline = renderer.get_canvas_width_height()[1] - y if renderer.flipy() else y
        renderer.draw_text(pen, x, baseline, name, font, 0)
    pen.restore()


@lru_cache(1024)
def _letters(name: str, font: FontProperties) -> Path:
    return TextPath((0, 0), name, prop=font)
