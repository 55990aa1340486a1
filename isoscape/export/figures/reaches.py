"""A river as a figure: its lines in classes of colour, wider where they carry more."""

from collections.abc import Sequence

import numpy as np
import pandas as pd
import shapely
from matplotlib.axes import Axes
from matplotlib.patches import PathPatch

from isoscape.export.figures.basemap import draw_base_map, path_through
from isoscape.export.figures.maps import Preview
from isoscape.export.framing import frame_of
from isoscape.grid import Grid, transformer
from isoscape.rasters.lines import Reaches

_WIDTHS = 8
_USUAL_COUNT = 1500


class RiverSketch:
    """Lines on a `grid`'s plane; by default all. `shares` are of the greatest reach's water."""

    def __init__(self, reaches: Reaches, shares: np.ndarray, grid: Grid | None = None) -> None:
        self.grid = grid = grid or frame_of(reaches)
        self.shown = Preview(np.empty((0, 0)), grid)
        to_grid = transformer(reaches.crs, grid.crs).transform
        lines, owners = shapely.get_parts(reaches.shapes, return_index=True)
        lines = shapely.transform(lines, to_grid, interleaved=False)
        left, right, bottom, top = self.shown.extent
        seen = shapely.intersects(shapely.box(left, bottom, right, top), lines)
        self._owners = owners[seen]
        self._corners, self._lines = shapely.get_coordinates(lines[seen], return_index=True)
        thinnest = 0.6 * min(_USUAL_COUNT / max(seen.sum(), 1), 1) ** 0.3
        self._points = thinnest + 2 * np.round(_WIDTHS * shares[self._owners] ** 0.35) / _WIDTHS

    def draw(self, axes: Axes, classes: np.ndarray, colours: Sequence[str]) -> None:
        """Each reach in the colour of its class. Of equal widths, later classes lie on top."""
        left, right, bottom, top = self.shown.extent
        axes.set(xlim=(left, right), ylim=(bottom, top), aspect=1, autoscale_on=False)
        draw_base_map(axes, self.grid, without="rivers")
        kinds = pd.DataFrame({"points": self._points, "shade": classes[self._owners]})
        for (points, shade), at in sorted(
            kinds.iloc[self._lines].groupby([*kinds]).indices.items()
        ):
            path = path_through(self._corners[at], self._lines[at])
            line = PathPatch(path, fill=False, ec=colours[int(shade)])
            line.set(lw=points, capstyle="round", joinstyle="round", zorder=1.8, in_layout=False)
            axes.add_artist(line)
