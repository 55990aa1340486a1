"""The map of one posterior on a river."""

from collections.abc import Sequence
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np
from matplotlib.artist import Artist
from matplotlib.axes import Axes

from isoscape.assignment.figures.origins import OriginArtist
from isoscape.assignment.figures.views import square_around
from isoscape.assignment.landscape.cells import CellSubset
from isoscape.assignment.landscape.rivers import RiverLandscape
from isoscape.assignment.measurements.specimens import Site
from isoscape.export.figures.maps import Preview
from isoscape.export.figures.reaches import RiverSketch
from isoscape.grid import Grid
from isoscape.rasters.lines import Reaches


class _RiverView(NamedTuple):
    sketch: RiverSketch
    shown: Preview
    cells: list[CellSubset]
    is_world: bool = False
    emptiest_corner: str = "lower left"


class RiverArtist(OriginArtist):
    """Lines take the place of pixels."""

    _landscape: RiverLandscape

    @cached_property
    def _whole(self) -> Any:
        return self._view(self._landscape.grid)

    def _around(self, site: Site) -> Any:
        view = self._view(square_around(site, self._inset_km))
        return view if self._landscape.cell_at(site) else view._replace(cells=[])

    def _view(self, grid: Grid) -> _RiverView:
        river, rows = self._landscape.river, self._landscape.rows
        lines = Reaches(river.reaches.shapes[rows], river.reaches.crs)
        sketch = RiverSketch(lines, river.table["water_share"].to_numpy()[rows], grid)
        return _RiverView(sketch, sketch.shown, [CellSubset(0, np.arange(len(rows)))])

    def _paint(self, axes: Axes, view: Any, shades: np.ndarray, colours: Sequence[str]) -> None:
        view.sketch.draw(axes, shades, colours)

    def _land_keys(self) -> list[Artist]:
        return []
