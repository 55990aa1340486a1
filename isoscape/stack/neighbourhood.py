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
from isoscape.runtime.compiling import compiled
from isoscape.stack.cells import Cells, Layer, padded, pieces
from isoscape.stack.warp import bilinear

POINTS_PER_RADIUS = 5


@dataclass(frozen=True, eq=False)
class NeighbourhoodMean:
    """The mean of a layer's valid values; where a circle has none, the cell's own."""

    name: str
    layer: Layer
    radius_km: float

    def compute(self, cells: Cells) -> np.ndarray:
        around = cells.once(("around", self.radius_km), partial(_around, cells, self.radius_km))
        values, means = around.points.values(self.layer), np.full(len(cells), np.nan, np.float32)
        for patch in around.patches:
            block = values[patch.points].reshape(patch.wider.height, patch.wider.width)
            discs = _disc_means(block, around.radius, patch.shrink, patch.window.width)
            origin = (patch.window.row_off, patch.window.col_off)
            means[patch.cells] = bilinear(discs, origin, *patch.positions)
        gaps = np.isnan(means)
        return np.where(gaps, cells.values(self.layer), means) if gaps.any() else means


class _Patch(NamedTuple):
    cells: np.ndarray | slice
    positions: tuple[np.ndarray, np.ndarray]
    window: Window
    """Where means are needed."""
    wider: Window
    """Where values are needed."""
    points: slice
    shrink: np.ndarray
    """For each row of `window`, a step east over a step north."""


class _Around(NamedTuple):
    """The lattice points near some cells. All layers with the same radius share them."""

    points: Cells
    patches: list[_Patch]
    radius: float


def _around(cells: Cells, radius_km: float) -> _Around:
    spacing_km = max(radius_km / POINTS_PER_RADIUS, cells.grid.cell_km)
    count = int(np.ceil(180 * KM_PER_DEGREE / spacing_km))
    lattice = Grid(LONLAT, Affine(180 / count, 0, -180, 0, -180 / count, 90), (count, 2 * count))
    radius, (rows, columns) = radius_km / lattice.cell_km, cells.positions(lattice)
    patches, points, start = [], [np.empty((2, 0))], 0
    per_cell = (cells.grid.cell_km / lattice.cell_km) ** 2
    for index, window in pieces(rows, columns, per_cell, small=(4 * POINTS_PER_RADIUS) ** 2):
        window = padded(window, 1, 1)
        centres = np.arange(*window.toranges()[0]) + 0.5
        # The floor bounds the work at the poles.
        shrink = np.maximum(np.sin(centres * np.pi / count), 0.02)
        wider = padded(window, radius, radius / shrink.min())
        points.append(np.mgrid[tuple(slice(*it) for it in wider.toranges())].reshape(2, -1))
        own = slice(start, start := start + points[-1].shape[1])
        patches.append(_Patch(index, (rows[index], columns[index]), window, wider, own, shrink))
    down, across = np.hstack(points)
    lon, lat = lattice.to_lonlat(down + 0.5, across % lattice.period + 0.5)
    return _Around(Cells.holding(cells.grid, lon, lat), patches, radius)


@compiled
def _disc_means(values: np.ndarray, radius: float, shrink: np.ndarray, width: int) -> np.ndarray:
    """Summed in a fixed order, not from running totals, so that the window cannot show."""
    top, left = (values.shape[0] - len(shrink)) // 2, (values.shape[1] - width) // 2
    valid = (~np.isnan(values)).astype(np.float32)
    amounts = np.where(np.isnan(values), 0.0, values.astype(np.float64))
    means = np.empty((len(shrink), width), np.float32)
    for row in range(len(shrink)):
        totals, counts = np.zeros(width), np.zeros(width, np.float32)
        for down in range(-int(radius), int(radius) + 1):
            reach = int(np.sqrt(radius**2 - down**2) / shrink[row])
            amount, count = amounts[top + row + down], valid[top + row + down]
            for start in range(left - reach, left + reach + 1):
                for column in range(width):
                    totals[column] += amount[np.uintp(start + column)]
                    counts[column] += count[np.uintp(start + column)]
        for column in range(width):
            means[row, column] = totals[column] / counts[column]
    return means
