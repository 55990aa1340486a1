"""A block of a raster at half the resolution.

Readers stretch an overview over the whole raster, so along a side of odd length its cells are a
little more than two cells long, and each takes a share of a third. That is GDAL's rule too. Only
the share that lies beyond the block's edge is left out, so that a block needs no neighbour.
"""

from typing import TypeAlias

import numpy as np
from rasterio.windows import Window

from isoscape.export.bands import Bands
from isoscape.runtime.compiling import compiled

Shape: TypeAlias = tuple[int, int]


def halved_shape(shape: Shape) -> Shape:
    """The rows and columns of the next overview."""
    return max(shape[0] // 2, 1), max(shape[1] // 2, 1)


def halve(
    values: np.ndarray, window: Window, shape: Shape, bands: Bands
) -> tuple[np.ndarray, Window]:
    """The next overview's (row, column, band) values and window, which may be empty.

    The window starts at an even row and column of a raster of that `shape`.
    """
    down, across = map(_edges, window.toranges(), shape, halved_shape(shape))
    half = Window(window.col_off // 2, window.row_off // 2, len(across) - 1, len(down) - 1)
    if bands.overviews == "nearest":
        rows, columns = ((edges[:-1] + 0.5).astype(np.intp) for edges in (down, across))
        return values.take(rows, 0).take(columns, 1), half
    shares = _shares(down, window.height), _shares(across, window.width)
    means = np.empty((half.height, half.width, values.shape[2]), values.dtype)
    for band in range(values.shape[2]):
        means[..., band] = _average(values[..., band], shares, bands)
    return means, half


def _edges(span: tuple[int, int], length: int, half_length: int) -> np.ndarray:
    """Where the overview's cells begin and end, in cells from the start of the span."""
    start, stop = span
    cells = np.arange(start // 2, min((stop + 1) // 2, half_length) + 1)
    return cells * (length / half_length) - start


def _shares(edges: np.ndarray, length: int) -> np.ndarray:
    """How much each of the overview's cells covers of its first, second and third cell."""
    starts = 2 * np.arange(len(edges) - 1) + np.arange(3)[:, None]
    ends = np.minimum(edges[1:], length)
    shares = np.minimum(ends, starts + 1) - np.maximum(edges[:-1], starts)
    return np.where(shares > 1e-8, shares, 0)


def _average(values: np.ndarray, shares: tuple[np.ndarray, ...], bands: Bands) -> np.ndarray:
    if np.isnan(bands.nodata):
        return bands.rounded(_weighted_means(np.ascontiguousarray(values), *shares))
    means = _weighted_means(np.where(bands.is_data(values), values.astype(float), np.nan), *shares)
    means = means if values.dtype.kind == "f" else np.floor(means + 0.5)
    return bands.rounded(np.where(np.isnan(means), bands.nodata, means))


@compiled
def _weighted_means(values: np.ndarray, down: np.ndarray, across: np.ndarray) -> np.ndarray:
    """Of the cells that are not NaN, first down and then across."""
    means = np.empty((down.shape[1], across.shape[1]))
    totals, weights = np.empty(values.shape[1] + 2), np.empty(values.shape[1] + 2)
    for row in range(len(means)):
        for column in range(len(totals)):
            totals[column], weights[column] = 0.0, 0.0
        for below in range(3):
            if down[below, row] > 0:
                _add(values[2 * row + below], down[below, row], totals, weights)
        for column in range(means.shape[1]):
            weight = _sum_across(weights, across, column)
            mean = _sum_across(totals, across, column) / weight
            means[row, column] = mean if weight > 0 else np.nan
    return means


@compiled(forceinline=True)
def _add(line: np.ndarray, share: float, totals: np.ndarray, weights: np.ndarray) -> None:
    for column in range(len(line)):
        value = line[column]
        part, weight = (share * value, share) if value == value else (0.0, 0.0)
        totals[column] += part
        weights[column] += weight


@compiled(forceinline=True)
def _sum_across(sums: np.ndarray, shares: np.ndarray, column: int) -> float:
    total = 0.0
    for beside in range(3):
        share, value = shares[beside, column], sums[np.uintp(2 * column + beside)]
        # A cell with no share may be infinite.
        total += share * value if share > 0 else 0.0
    return total
