"""A coarse source's pixels, kept in blocks: the next chunks need the same few again."""

import itertools
from functools import lru_cache, partial
from typing import Any

import numpy as np
from rasterio.windows import Window

from isoscape.stack.cells import Source

_SIDE = 128
_BLOCKS_KEPT = 32


class Blocks:
    """See `cells.Source`. Threads share the blocks, and a pickle leaves them behind."""

    def __init__(self, source: Source) -> None:
        self.source, self.grid = source, source.grid
        self._block = lru_cache(_BLOCKS_KEPT)(partial(_block, source))

    def __reduce__(self) -> tuple[Any, ...]:
        return type(self), (self.source,)

    def read(self, window: Window) -> np.ndarray:
        rows, columns = _parts(window.row_off, window.height), _parts(window.col_off, window.width)
        if len(rows) * len(columns) > _BLOCKS_KEPT / 2:
            return self.source.read(window)
        dtype = self._block(rows[0][0], columns[0][0]).dtype
        pixels = np.empty((window.height, window.width), dtype)
        for down, across in itertools.product(rows, columns):
            pixels[down[2], across[2]] = self._block(down[0], across[0])[down[1], across[1]]
        return pixels


def _block(source: Source, top: int, left: int) -> np.ndarray:
    return source.read(Window(left, top, _SIDE, _SIDE))


def _parts(start: int, length: int) -> list[tuple[int, slice, slice]]:
    """Each block that a span meets: where it starts, and their overlap in it and in the span."""
    parts = []
    for first in range(start - start % _SIDE, start + length, _SIDE):
        low, high = max(first, start), min(first + _SIDE, start + length)
        parts.append((first, slice(low - first, high - first), slice(low - start, high - start)))
    return parts
