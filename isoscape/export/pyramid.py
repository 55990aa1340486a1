"""A raster and its overviews, compressed block by block and in any order.

Level 0 is the raster, and each further level has half the resolution. A block is a square of an
even level. It gives the tiles of that level and the next, and a fragment of a block two levels up.
"""

from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from functools import cached_property
from itertools import product
from typing import NamedTuple

import numpy as np
from rasterio.windows import Window

from isoscape.export.bands import Bands
from isoscape.export.overviews import Shape, halve, halved_shape
from isoscape.export.tiles import deflate, encode_tile, inflate

TILE = 512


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
