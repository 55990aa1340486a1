"""A source's valid pixels that touch a gap. Only they can be the nearest to one."""

import itertools
from functools import partial
from threading import Lock
from typing import Any, NamedTuple

import numpy as np
from cachetools import LRUCache, cached
from rasterio.windows import Window

from isoscape.stack.warp.cells import Source

_SIDE = 256
"""A row or a column within a block takes one byte."""
_PIXELS_KEPT = 2**20
_PIXELS_FOR_AN_ENTRY = 64


class Shore(NamedTuple):
    """Pixels, in no order."""

    rows: np.ndarray
    columns: np.ndarray
    values: np.ndarray

    @classmethod
    def of(cls, source: Source, window: Window) -> "Shore":
        """Those of a window, but for its outermost pixels."""
        gap = np.isnan(pixels := source.read(window))
        beside = gap[:, :-2] | gap[:, 1:-1] | gap[:, 2:]
        touches = (beside[:-2] | beside[1:-1] | beside[2:]) & ~gap[1:-1, 1:-1]
        rows, columns = np.divmod(np.flatnonzero(touches).astype(np.int32), touches.shape[1])
        values = pixels[1:-1, 1:-1][rows, columns]
        return cls(rows + int(window.row_off + 1), columns + int(window.col_off + 1), values)

    @classmethod
    def joined(cls, parts: list["Shore"]) -> "Shore":
        """All as one."""
        return cls(*map(np.concatenate, zip(*parts, strict=True)))

    def moved(self, down: int, across: int, kind: type) -> "Shore":
        """With rows and columns that are counted from elsewhere, as whole numbers of a kind."""
        rows, columns = self.rows + np.int32(down), self.columns + np.int32(across)
        return Shore(rows.astype(kind, copy=False), columns.astype(kind, copy=False), self.values)


class Shores:
    """Remembers a source's shore by blocks, since the margins of fills overlap many times.

    Threads share the blocks, and a pickle leaves them behind.
    """

    def __init__(self, source: Source) -> None:
        self.source = source
        kept: Any = LRUCache(_PIXELS_KEPT, lambda it: len(it.rows) + _PIXELS_FOR_AN_ENTRY)
        self._block = cached(kept, lock=Lock())(partial(_block, source))

    def __reduce__(self) -> tuple[Any, ...]:
        return type(self), (self.source,)

    def forget(self) -> None:
        """For a source that may change."""
        self._block.cache_clear()

    def within(self, window: Window) -> Shore:
        """As `Shore.of`."""
        (top, bottom), (left, right) = spans = window.toranges()
        starts = (range(low - low % _SIDE, max(high - 2, low + 1), _SIDE) for low, high in spans)
        corners = itertools.product(*starts)
        blocks = [self._block(row, column).moved(row, column, np.int32) for row, column in corners]
        rows, columns, values = Shore.joined(blocks).moved(1, 1, np.int32)
        inside = (rows > top) & (rows < bottom - 1) & (columns > left) & (columns < right - 1)
        return Shore(rows[inside], columns[inside], values[inside])


def _block(source: Source, top: int, left: int) -> Shore:
    """It starts where a file's tiles do, so that its rim has fewer others decoded."""
    shore = Shore.of(source, Window(left, top, _SIDE + 2, _SIDE + 2))
    return shore.moved(-top - 1, -left - 1, np.uint8)
