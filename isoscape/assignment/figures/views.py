"""A landscape as pixels, in a projection that keeps its shapes and lets a scale bar be true."""

import math
from dataclasses import dataclass
from functools import cached_property
from typing import Any, Self

import contourpy
import numpy as np
from affine import Affine
from matplotlib.path import Path

from isoscape.assignment.landscape.cells import CellSubset, Landscape
from isoscape.assignment.measurements.specimens import Site
from isoscape.export.figures.maps import Preview
from isoscape.export.framing import Framing, centred_on
from isoscape.grid import Grid
from isoscape.stack.warp.mesh import at_centres

INSET_PIXELS = 300

_OUTLINE_CELLS = 200_000
_SEA, _BEYOND = -1, -2


@dataclass(frozen=True, eq=False)
class View:
    """`shown` holds, for each pixel, its cell's place among `cells`, or a negative number."""

    shown: Preview
    cells: list[CellSubset]
    veiled: np.ndarray
    is_world: bool = False

    @classmethod
    def whole(cls, landscape: Landscape) -> Self:
        """All the mapped cells."""
        stride = slice(None, None, landscape.count // _OUTLINE_CELLS + 1)
        lon, lat = landscape.centres((cells, stride) for cells in landscape.chunks)
        cell_km = math.sqrt(landscape.area_km2 / landscape.count)
        return cls._of(landscape, *Framing.around(lon, lat, cell_km))

    @classmethod
    def around(cls, landscape: Landscape, site: Site, km: float) -> Self:
        """A square that reaches `km` from a site on each side."""
        return cls._of(landscape, square_around(site, km), False)

    @classmethod
    def _of(cls, landscape: Landscape, grid: Grid, is_world: bool) -> Self:
        def exact(rows: np.ndarray, columns: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
            return landscape.grid.from_lonlat(*grid.to_lonlat(rows, columns))

        down, across = np.indices(grid.shape, float).reshape(2, -1)
        rows, columns = (it.reshape(grid.shape) for it in at_centres(down, across, exact))
        places = np.where(landscape.grid.holds(rows, columns), _SEA, _BEYOND)
        found, veils, count = [], [np.empty(0, bool)], 0
        for chunk, window in enumerate(landscape.windows):
            (top, bottom), (left, right) = window.toranges()
            inside = (rows >= top) & (rows < bottom) & (columns >= left) & (columns < right)
            if not inside.any():
                continue
            cells = landscape.chunks[chunk]
            numbers = cells.block(np.arange(len(cells.index)), _SEA, "int32")
            at = numbers[rows[inside].astype(int) - top, columns[inside].astype(int) - left]
            places[inside] = np.where(at < 0, _SEA, count + (at >= 0).cumsum() - 1)
            found.append(CellSubset(chunk, at := at[at >= 0]))
            veils.append(np.zeros(len(at), bool) if cells.veiled is None else cells.veiled[at])
            count += len(at)
        return cls(Preview(places, grid), found, np.hstack(veils), is_world)

    def paint(self, values: np.ndarray, fill: int) -> np.ndarray:
        """The pixels, from a value for each of `cells`."""
        return np.append(values, np.full(2, fill, values.dtype))[self.shown.values]

    @cached_property
    def coast(self) -> Path:
        """The edge of the mapped cells, but for where the grid itself ends."""
        places = self.shown.values
        land = np.where(places == _BEYOND, np.nan, places >= 0)
        lines = self._contours(land).lines(0.5)
        return _path(lines[0][0], lines[1][0])

    @cached_property
    def edge(self) -> Path:
        """Where the grid ends across mapped land, which would otherwise look like a coast."""
        places = self.shown.values
        lines = self._contours(np.where(places == _SEA, np.nan, places >= 0)).lines(0.5)
        return _path(lines[0][0], lines[1][0])

    @cached_property
    def emptiest_corner(self) -> str:
        """Where a scale bar hides the least land, as Matplotlib names it."""
        land = self.shown.values >= 0
        down, across = len(land) // 11, land.shape[1] // 3
        rows = {"lower": land[-down:], "upper": land[:down]}
        columns = {"left": slice(across), "right": slice(-across, None)}
        hidden = {f"{y} {x}": rows[y][:, columns[x]].sum() for y in rows for x in columns}
        return min(hidden, key=hidden.__getitem__)

    @cached_property
    def veil(self) -> Path:
        """The area where the map extrapolates."""
        areas = self._contours(self.paint(self.veiled, 0).astype(float)).filled(0.5, 2)
        return _path(areas[0][0], areas[1][0])

    def _contours(self, values: np.ndarray) -> Any:
        grid, kind = self.shown.grid, "ChunkCombinedCode"
        return contourpy.contour_generator(grid.x, grid.y, values, line_type=kind, fill_type=kind)


def square_around(site: Site, km: float) -> Grid:
    """The pixels of an inset."""
    half, size = 1000 * km, 2000 * km / INSET_PIXELS
    return Grid(centred_on(*site), Affine(size, 0, -half, 0, -size, half), (INSET_PIXELS,) * 2)


def _path(points: np.ndarray | None, codes: np.ndarray | None) -> Path:
    return Path(np.empty((0, 2))) if points is None else Path(points, codes)
