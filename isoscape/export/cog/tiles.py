"""What a raster holds and how precisely, and a tile's bytes: DEFLATE, after a predictor."""

import zlib
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from functools import lru_cache

import numpy as np
from isal import isal_zlib

from isoscape.runtime.kernels.compiling import in_place

DEFLATE = 8
_FLOAT32_BITS = 24
_HORIZONTAL, _FLOATING_POINT = 2, 3


@dataclass(frozen=True)
class Bands:
    """What a raster holds. `overviews` is "average" for amounts and "nearest" for classes."""

    descriptions: Sequence[str]
    dtype: str = "float32"
    nodata: float = np.nan
    overviews: str = "average"
    scale: float = 1.0
    offset: float = 0.0
    tags: Mapping[str, str] = field(default_factory=dict)
    step: float = 0.0
    """If it is not zero, a power of two that all values are multiples of, in overviews too."""
    threshold: float = 0.0
    """A multiple of `step` that no value is rounded across or down onto."""
    significant_bits: int = 0
    """If it is not zero, float32 values are rounded to so many, in overviews too."""
    finest_overview: int = 2
    """How many times coarser than the raster its first overview is."""

    @property
    def bytes_per_cell(self) -> int:
        """Before compression."""
        return len(self.descriptions) * np.dtype(self.dtype).itemsize

    def rounded(self, values: np.ndarray) -> np.ndarray:
        """The values as they are stored. Their order is kept."""
        if self.significant_bits:
            return _shortened(values.astype(np.float32), self.significant_bits)
        if not self.step:
            return values.astype(self.dtype, copy=False)
        stored = np.empty(values.shape, self.dtype)
        _round(values.ravel(), self.step, self.threshold, stored.ravel())
        return stored

    def is_data(self, values: np.ndarray) -> np.ndarray:
        """Which cells have a value."""
        return values == values if np.isnan(self.nodata) else values != self.nodata


@in_place
def _round(values: np.ndarray, step: float, threshold: float, out: np.ndarray) -> None:
    per_step, least_above = 1 / step, threshold + step
    for cell in range(len(values)):
        nearest = np.rint(values[cell] * per_step) * step
        out[cell] = least_above if threshold < values[cell] < least_above else nearest


def _shortened(values: np.ndarray, bits: int) -> np.ndarray:
    """In place. The zeros that end each value take next to no space once they are compressed."""
    words, dropped = values.view(np.uint32), 1 << (_FLOAT32_BITS - bits)
    words += dropped // 2
    words &= 2**32 - dropped
    return values


def predictor(dtype: np.dtype | str) -> int:
    """The value of TIFF's Predictor tag."""
    return _FLOATING_POINT if np.dtype(dtype).kind == "f" else _HORIZONTAL


def encode_tile(values: np.ndarray, side: int, nodata: float) -> bytes:
    """The tile that has these (row, column, band) values in its upper left corner."""
    height, width, count = values.shape
    if (height, width) != (side, side):
        corner, values = values, np.full((side, side, count), nodata, values.dtype)
        values[:height, :width] = corner
    words = np.ascontiguousarray(values).view(f"u{values.itemsize}").reshape(side, -1)
    if predictor(values.dtype) == _FLOATING_POINT:
        shuffled = np.empty((side, words[0].nbytes), np.uint8)
        _byte_differences(words, np.zeros(count + words[0].nbytes, np.uint8), shuffled)
        return deflate(shuffled)
    differences = np.empty_like(words, f"<u{values.itemsize}")
    differences[:, :count] = words[:, :count]
    np.subtract(words[:, count:], words[:, :-count], out=differences[:, count:])
    return deflate(differences)


@lru_cache(16)
def blank_tile(side: int, count: int, dtype: str, nodata: float) -> bytes:
    """A tile with no data. A world has thousands, so it is packed as tightly as zlib can."""
    quick = encode_tile(np.full((1, 1, count), nodata, dtype), side, nodata)
    return zlib.compress(zlib.decompress(quick), 9)


def deflate(values: np.ndarray) -> bytes:
    """On maps, ISA-L has thrice libdeflate's speed.

    Its first level is no quicker than this, and in one thread of a thousand gives other bytes.
    """
    return isal_zlib.compress(np.ascontiguousarray(values).data, 2)


def inflate(data: bytes, dtype: str) -> np.ndarray:
    """The flat values that `deflate` was given."""
    return np.frombuffer(isal_zlib.decompress(data), dtype)


@in_place
def _byte_differences(words: np.ndarray, line: np.ndarray, out: np.ndarray) -> None:
    """Adobe's TIFF Technical Note 3: a row's highest bytes first, each less its neighbour's.

    `line` has room for a row, after a zero for each band.
    """
    count, size, shifted = words.shape[1], words.itemsize, line[len(line) - out.shape[1] :]
    for row in range(len(words)):
        source, target = words[row], out[row]
        for place in range(size):
            plane, shift = shifted[place * count :], np.uint64(8 * (size - 1 - place))
            for word in range(count):
                plane[word] = source[word] >> shift
        for byte in range(len(target)):
            target[byte] = shifted[byte] - line[byte]
