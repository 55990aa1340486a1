"""A layer's mean over a circle on the ground, which no projection stretches."""

from dataclasses import dataclass
from functools import cached_property

import numba
import numpy as np
from affine import Affine
from rasterio.windows import Window

from isoscape.grid import KM_PER_DEGREE, LONLAT, Grid
from isoscape.stack.cells import Cells, Layer, padded

POINTS_PER_RADIUS = 5


@dataclass(frozen=True, eq=False)
class NeighbourhoodMean:
    """See `cells.Source`. The means lie on a fixed lattice of longitudes and latitudes.

    Each is over the 80 or more lattice points within the radius, so a wide circle costs no more
    than a narrow one.
    """

    layer: Layer
    layer_grid: Grid
    radius_km: float

    @cached_property
    def grid(self) -> Grid:
        """The lattice. It is no finer than the layer's own cells."""
        spacing_km = max(self.radius_km / POINTS_PER_RADIUS, self.layer_grid.cell_km)
        rows = int(np.ceil(180 * KM_PER_DEGREE / spacing_km))
        return Grid(LONLAT, Affine(180 / rows, 0, -180, 0, -180 / rows, 90), (rows, 2 * rows))

    def read(self, window: Window) -> np.ndarray:
        """The means of the valid values; NaN where a circle has none."""
        radius = self.radius_km / self.grid.cell_km
        rows = np.arange(window.row_off, window.row_off + window.height) + 0.5
        # A lattice step east is shorter than one north. The floor bounds the work at the poles.
        shrink = np.maximum(np.sin(rows * np.pi / self.grid.shape[0]), 0.02)
        wider = padded(window, radius, radius / shrink.min())
        (top, bottom), (left, right) = wider.toranges()
        down, across = np.mgrid[top:bottom, left:right].reshape(2, -1)
        lon, lat = self.grid.to_lonlat(down + 0.5, across % self.grid.period + 0.5)
        values = Cells.holding(self.layer_grid, lon, lat).values(self.layer)
        return _disc_means(values.reshape(wider.height, -1), radius, shrink, window.width)


@numba.njit(cache=True, nogil=True, error_model="numpy")
def _disc_means(values: np.ndarray, radius: float, shrink: np.ndarray, width: int) -> np.ndarray:
    """Summed in a fixed order, not from running totals, so that the window cannot show."""
    top, left = (values.shape[0] - len(shrink)) // 2, (values.shape[1] - width) // 2
    valid = (~np.isnan(values)).astype(np.float64)
    amounts = np.where(np.isnan(values), 0.0, values.astype(np.float64))
    means = np.empty((len(shrink), width), np.float32)
    for row in range(len(shrink)):
        totals, counts = np.zeros(width), np.zeros(width)
        for down in range(-int(radius), int(radius) + 1):
            reach = int(np.sqrt(radius**2 - down**2) / shrink[row])
            for start in range(left - reach, left + reach + 1):
                amount, count = amounts[top + row + down, start:], valid[top + row + down, start:]
                for column in range(width):
                    totals[column] += amount[column]
                    counts[column] += count[column]
        for column in range(width):
            means[row, column] = totals[column] / counts[column]
    return means
