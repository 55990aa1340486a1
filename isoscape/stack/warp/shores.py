"""A source's valid pixels that touch a gap. Only they can be the nearest to one."""

import itertools
from functools import partial
from threading import Lock
from typing import Any, NamedTuple

import numpy as np
from cachetools import LRUCache, cached
from rasterio.windows import Window

from isoscape.runtime.kernels.compiling import in_place
from isoscape.runtime.kernels.lanes import LANES, at_most, lowest_bit
from isoscape.stack.warp.cells import Source

_SIDE = 256
_WITH_RIM = _SIDE + 2
_PIXELS_KEPT = 2**20
_PIXELS_FOR_AN_ENTRY = 64


class Outline(NamedTuple):
    """Where a block's shore lies. Layers with the same gaps have equal ones."""

    top: int
    left: int
    flat: bytes
    """Int32 indices in the block with its rim."""


class Shore(NamedTuple):
    """The shore of some blocks, in no order."""

    outlines: tuple[Outline, ...]
    values: np.ndarray

    def pixels(self) -> np.ndarray:
        """The rows and the columns."""
        tops, lefts, parts = zip(*self.outlines, strict=True)
        flat = np.frombuffer(b"".join(parts), np.int32)
        rows = flat // _WITH_RIM
        corners = np.repeat([tops, lefts], [len(it) // flat.itemsize for it in parts], axis=1)
        return corners + np.array([rows, flat - rows * _WITH_RIM])


class Shores:
    """Remembers a source's shore by blocks, since the margins of fills overlap many times.

    Threads share the blocks, and a pickle leaves them behind.
    """

    def __init__(self, source: Source) -> None:
        self.source = source
        kept: Any = LRUCache(_PIXELS_KEPT, lambda it: len(it[1]) + _PIXELS_FOR_AN_ENTRY)
        self._block = cached(kept, lock=Lock())(partial(_block, source))

    def __reduce__(self) -> tuple[Any, ...]:
        return type(self), (self.source,)

    def forget(self) -> None:
        """For a source that may change."""
        self._block.cache_clear()

    def around(self, windows: list[Window]) -> Shore:
        """That of the blocks which hold the windows, but for their outermost pixels."""
        corners = {corner: None for window in windows for corner in _corners(window)}
        outlines, values = zip(*itertools.starmap(self._block, corners), strict=True)
        return Shore(outlines, np.concatenate(values))


def _corners(window: Window) -> itertools.product:
    spans = window.toranges()
    return itertools.product(
        *(range(low - low % _SIDE, max(high - 2, low + 1), _SIDE) for low, high in spans)
    )


def _block(source: Source, top: int, left: int) -> tuple[Outline, np.ndarray]:
    """Its rim starts where a file's tiles do, so that it has fewer others decoded."""
    pixels = source.read(Window(left, top, _WITH_RIM, _WITH_RIM)).ravel()
    flat = np.empty(_SIDE**2, np.int32)
    flat = flat[: _list_shore(pixels, pixels.dtype.type(np.inf), flat)]
    return Outline(top, left, flat.tobytes()), pixels.take(flat)


@in_place
def _list_shore(pixels: np.ndarray, infinity: float, flat: np.ndarray) -> int:
    """A word has a bit for each of 64 pixels, which is set unless that is NaN."""
    count = 0
    for row in range(1, _SIDE + 1):
        for first in range(row * _WITH_RIM + 1, row * _WITH_RIM + _SIDE, LANES):
            valid = inland = at_most(pixels, first, infinity)
            for middle in (first - _WITH_RIM, first, first + _WITH_RIM):
                for start in range(middle - 1, middle + 2):
                    inland &= at_most(pixels, start, infinity)
            shore = valid ^ inland
            while shore:
                flat[count] = first + np.intp(lowest_bit(shore))
                shore, count = shore & shore - np.uint64(1), count + 1
    return count
