"""A raster and its overviews, compressed block by block and in any order.

Level 0 is the raster, and each further level has half the resolution. A block is a square of an
even level. It gives the tiles of that level and the next, and a fragment of a block two levels up.

Readers stretch an overview over the whole raster, so along a side of odd length its cells are a
little more than two cells long, and each takes a share of a third. That is GDAL's rule too. Only
the share that lies beyond the block's edge is left out, so that a block needs no neighbour.
"""

from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from functools import cached_property
from itertools import product
from typing import NamedTuple, TypeAlias

import numpy as np
from rasterio.windows import Window

from isoscape.export.cog.tiles import Bands, deflate, encode_tile, inflate
from isoscape.runtime.kernels.compiling import compiled

TILE = 512
Shape: TypeAlias = tuple[int, int]


class Block(NamedTuple):
    """The square of `TILE` cells a side that starts at a row and column of a level."""

    level: int
    row: int
    column: int


class Part(NamedTuple):
    """A finished tile, or else a fragment that waits for the rest of its block."""

    is_tile: bool
    level: int
    window: Window
    data: bytes


def tile_side(level: int) -> int:
    """Overviews have the smaller tiles, so that a tile of the raster fills one by itself."""
    return TILE // 2 if level else TILE


@dataclass(frozen=True)
class Pyramid:
    """The levels of a raster of some rows and columns. Values are (row, column, band)."""

    shape: Shape
    bands: Bands

    @cached_property
    def shapes(self) -> list[Shape]:
        """By level, up to the first that is no larger than a block."""
        shapes = [self.shape]
        while max(shapes[-1]) > TILE:
            shapes.append(halved_shape(shapes[-1]))
        return shapes

    @cached_property
    def levels(self) -> list[int]:
        """Those that the file has."""
        last, finest = len(self.shapes) - 1, self.bands.finest_overview
        return [level for level in range(last + 1) if level in (0, last) or 2**level >= finest]

    def cut(self, values: np.ndarray, window: Window, level: int = 0) -> Iterator[Part]:
        """All that can be made of a window's values. What has no data gives nothing."""
        for square, common, piece in self._pieces(values, window, level, TILE):
            if common == square:
                yield from self._finish(piece, square, level)
            else:
                yield Part(False, level, common, deflate(piece))

    def join(self, block: Block, fragments: Iterable[Part]) -> Iterator[Part]:
        """All that can be made of a block, from all its fragments."""
        square, values = self._square(*block, TILE), None
        for fragment in fragments:
            window = fragment.window
            piece = inflate(fragment.data, self.bands.dtype)
            piece = piece.reshape(window.height, window.width, -1)
            if values is None:
                shape = square.height, square.width, piece.shape[2]
                values = np.full(shape, self.bands.nodata, piece.dtype)
            values[_within(square, window)] = piece
        if values is not None:
            yield from self._finish(values, square, block.level)

    def _finish(self, values: np.ndarray, window: Window, first: int) -> Iterator[Part]:
        for level in (first, first + 1):
            if level in self.levels:
                side = tile_side(level)
                for tile, _, piece in self._pieces(values, window, level, side):
                    yield Part(True, level, tile, encode_tile(piece, side, self.bands.nodata))
            if level == len(self.shapes) - 1:
                return
            values, window = halve(values, window, self.shapes[level], self.bands)
            if not values.size:
                return
        yield from self.cut(values, window, first + 2)

    def _pieces(
        self, values: np.ndarray, window: Window, level: int, side: int
    ) -> Iterator[tuple[Window, Window, np.ndarray]]:
        """Each square that has data: its window, what it shares with `window`, and the values."""
        (top, bottom), (left, right) = window.toranges()
        rows, columns = (
            range(top - top % side, bottom, side),
            range(left - left % side, right, side),
        )
        for row, column in product(rows, columns):
            square = self._square(level, row, column, side)
            first_row, first_column = max(row, top), max(column, left)
            height = min(row + side, bottom) - first_row
            width = min(column + side, right) - first_column
            common = Window(first_column, first_row, width, height)
            piece = values[_within(window, common)]
            # The first row settles it for most squares.
            if self.bands.is_data(piece[0]).any() or self.bands.is_data(piece).any():
                yield square, common, piece

    def _square(self, level: int, row: int, column: int, side: int) -> Window:
        rows, columns = self.shapes[level]
        return Window(column, row, min(side, columns - column), min(side, rows - row))


def _within(outer: Window, inner: Window) -> tuple[slice, slice]:
    top, left = inner.row_off - outer.row_off, inner.col_off - outer.col_off
    return slice(top, top + inner.height), slice(left, left + inner.width)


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
