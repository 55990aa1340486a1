"""A layer's mean over a circle on the ground, which no projection stretches.

The means are taken on a fixed lattice of longitudes and latitudes, and interpolated to the cells.
Each is over the 80 or more lattice points in its circle, so a wide one costs no more than a narrow.
"""

from dataclasses import dataclass
from functools import partial
from typing import NamedTuple

import numpy as np
from affine import Affine
from rasterio.windows import Window

from isoscape.degrees import KM_PER_DEGREE
from isoscape.grid import LONLAT, Grid
from isoscape.runtime.kernels.compiling import in_place
from isoscape.stack.warp.cells import Cells, Layer, padded, patch_order, pieces, window_around
from isoscape.stack.warp.resampling import bilinear, stencil

POINTS_PER_RADIUS = 5
_SMALL_PATCH = 2**15
_LARGEST_SEARCHED = 2**21


@dataclass(frozen=True, eq=False)
class NeighbourhoodMean:
    """The mean of a layer's valid values; where a circle has none, the cell's own."""

    name: str
    layer: Layer
    radius_km: float

    def compute(self, cells: Cells) -> np.ndarray:
        around = cells.once(("around", self.radius_km), partial(_around, cells, self.radius_km))
        own, means = cells.values(self.layer), np.full(len(cells), np.nan, np.float32)
        values = own.take(around.places)
        values[around.places < 0] = around.others.values(self.layer)
        for patch in around.patches:
            discs = patch.discs.means(values[patch.points])
            means[patch.cells] = bilinear(discs, *patch.stencil)
        gaps = np.isnan(means)
        return np.where(gaps, own, means) if gaps.any() else means


class _Discs(NamedTuple):
    """The circles around some points of a window, and the points of a wider one that they hold."""

    wanted: np.ndarray
    """Whether each point of the window needs a mean."""
    reach: np.ndarray
    """For each of its rows, how far a circle goes east at each distance north."""
    held: np.ndarray
    """Flat indices in the wider window."""
    shape: tuple[int, int]
    """That of the wider window."""

    def means(self, values: np.ndarray) -> np.ndarray:
        """A mean at each wanted point of the window, from a value at each held one."""
        pairs, room = np.zeros((*self.shape, 2)), np.empty((2, 2 * self.shape[1]))
        means = np.zeros(self.wanted.shape, np.float32)
        _disc_means(
            values, self.held, self.shape, self.wanted, self.reach, pairs.ravel(), room, means
        )
        return means


class _Patch(NamedTuple):
    cells: np.ndarray | slice
    stencil: tuple[np.ndarray, ...]
    discs: _Discs
    points: slice


class _Around(NamedTuple):
    """The lattice points near some cells. All layers with the same radius share them."""

    places: np.ndarray
    """Each one's index among the cells, whose values need no second reading, or else -1."""
    others: Cells
    patches: list[_Patch]


def _around(cells: Cells, radius_km: float) -> _Around:
    spacing_km = max(radius_km / POINTS_PER_RADIUS, cells.grid.cell_km)
    count = int(np.ceil(180 * KM_PER_DEGREE / spacing_km))
    lattice = Grid(LONLAT, Affine(180 / count, 0, -180, 0, -180 / count, 90), (count, 2 * count))
    radius, (rows, columns) = radius_km / lattice.cell_km, cells.positions(lattice)
    patches, points, start = [], [np.empty((2, 0))], 0
    per_cell = (cells.grid.cell_km / lattice.cell_km) ** 2
    for index, window in pieces(rows, columns, per_cell, small=_SMALL_PATCH):
        window = padded(window, 1, 1)
        corners = stencil(rows[index], columns[index], window)
        reach = _reach(window, radius, count)
        wider = padded(window, reach.shape[1] - 1, reach.max())
        shape = wider.height, wider.width
        (used, wanted), held = (
            np.zeros((2, window.height, window.width), bool),
            np.zeros(shape, bool),
        )
        _mark(corners[0], reach, used.ravel(), wanted, held)
        discs = _Discs(wanted, reach, patch_order(held), shape)
        down, across = np.divmod(discs.held, wider.width)
        points.append(np.array([down + wider.row_off, (across + wider.col_off) % (2 * count)]))
        patches.append(_Patch(index, corners, discs, slice(start, start := start + len(down))))
    holding = np.floor(Cells(lattice, *np.hstack(points)).positions(cells.grid))
    places = _places_among(cells, *holding)
    return _Around(places, Cells(cells.grid, *holding[:, places < 0]), patches)


def _places_among(cells: Cells, rows: np.ndarray, columns: np.ndarray) -> np.ndarray:
    """Scattered cells, such as sites, hold few of the points, and are not searched."""
    places = np.full(len(rows), -1, np.intp)
    if not len(rows) or not np.isfinite(cells.rows + cells.columns).all():
        return places
    left, top, width, height = window_around(cells.rows, cells.columns).flatten()
    if width * height <= _LARGEST_SEARCHED:
        index = np.full(height * width, -1, np.int32)
        flat = (cells.rows - top) * width + (cells.columns - left)
        index[flat.astype(np.intp)] = np.arange(len(cells), dtype=np.int32)
        rows, columns = rows - top, columns - left
        inside = (rows >= 0) & (rows < height) & (columns >= 0) & (columns < width)
        places[inside] = index[(rows * width + columns)[inside].astype(np.intp)]
    return places


def _reach(window: Window, radius: float, count: int) -> np.ndarray:
    centres = np.arange(window.row_off, window.row_off + window.height) + 0.5
    # A step east over a step north. The floor bounds the work at the poles.
    shrink = np.maximum(np.sin(centres * np.pi / count), 0.02)
    return (np.sqrt(radius**2 - np.arange(int(radius) + 1) ** 2) / shrink[:, None]).astype(np.intp)


@in_place
def _mark(
    corners: np.ndarray, reach: np.ndarray, used: np.ndarray, wanted: np.ndarray, held: np.ndarray
) -> None:
    """The points that cells are interpolated from, and those in the circles around them."""
    shape, wider = wanted.shape, held.shape
    for corner in corners:
        used[corner] = True
    top, left = (wider[0] - shape[0]) // 2, (wider[1] - shape[1]) // 2
    for row in range(shape[0] - 1):
        for column in range(shape[1] - 1):
            if used[row * shape[1] + column]:
                wanted[row, column] = wanted[row, column + 1] = True
                wanted[row + 1, column] = wanted[row + 1, column + 1] = True
    for row in range(shape[0]):
        start, end = _run(wanted, row, 0)
        while start < end:
            for down in range(-top, top + 1):
                east = reach[row, abs(down)]
                for column in range(left + start - east, left + end + east):
                    held[top + row + down, np.uintp(column)] = True
            start, end = _run(wanted, row, end)


@in_place
def _run(wanted: np.ndarray, row: int, start: int) -> tuple[int, int]:
    """A row's next stretch of wanted points, which is empty if there is none."""
    while start < wanted.shape[1] and not wanted[row, start]:
        start += 1
    end = start
    while end < wanted.shape[1] and wanted[row, end]:
        end += 1
    return start, end


@in_place
def _disc_means(
    values: np.ndarray,
    held: np.ndarray,
    shape: tuple[int, int],
    wanted: np.ndarray,
    reach: np.ndarray,
    pairs: np.ndarray,
    room: np.ndarray,
    means: np.ndarray,
) -> None:
    """Summed in a fixed order, not from running totals, so that the window cannot show.

    A circle is summed from its east and west ends inwards, as columns that grow taller. The arrays
    hold a sum and a count for each point in turn.
    """
    top, left = (shape[0] - wanted.shape[0]) // 2, (shape[1] - wanted.shape[1]) // 2
    stride = 2 * shape[1]
    for point in range(len(values)):
        if not np.isnan(values[point]):
            pairs[2 * held[point]], pairs[2 * held[point] + 1] = values[point], 1
    for row in range(wanted.shape[0]):
        start, end = _run(wanted, row, 0)
        while start < end:
            widest, width = reach[row, 0], 2 * (end - start)
            columns, totals = room[0, : width + 4 * widest], room[1, :width]
            for point in range(len(columns)):
                room[0, point] = room[1, point] = 0
            first = (top + row) * stride + 2 * (left + start - widest)
            _add(columns, pairs, first)
            down = 0
            for east in range(widest, -1, -1):
                while down < top and reach[row, down + 1] >= east:
                    down += 1
                    _add(columns, pairs, first - down * stride)
                    _add(columns, pairs, first + down * stride)
                _add(totals, columns, 2 * (widest - east))
                if east:
                    _add(totals, columns, 2 * (widest + east))
            for point in range(end - start):
                means[row, start + point] = totals[2 * point] / totals[2 * point + 1]
            start, end = _run(wanted, row, end)


@in_place
def _add(totals: np.ndarray, values: np.ndarray, first: int) -> None:
    for point in range(len(totals)):
        totals[point] += values[np.uintp(first + point)]
