"""Numbers that stand for no data in a file that does not say so."""

import itertools
import warnings
from collections.abc import Iterable, Iterator
from functools import cached_property
from typing import Literal, TypeAlias

import numpy as np
import scipy
from rasterio.windows import Window

from isoscape.errors import IsoscapeWarning
from isoscape.rasters.files import RasterFile

Content: TypeAlias = Literal["amounts", "classes", "weights"]
"""Among classes any number may be one, and among weights and SDs a zero is a value."""

LARGEST_VALUE = 1e30

USUAL_CODES = (-9999, -32768)
_POSSIBLE = (
    *(-99.9, -99.99, -999, -999.9, -999.99, -9998, -9999.9, -9999.99, -99999, -999999),
    *(-99, 99999, -9.99e8, -1e20, 1e20),
)
_LIKE_EXTREMES = (-8888, 9999)
"""A trench or the wettest hill may have these, so they are fills only if the patches hold them."""
_NARROWER_TYPES = ("int16", "uint16", "int32", "uint32")
_FLAGS = 8
"""Products such as MODIS's keep so many numbers at the end of a type for water, ice and towns."""
_SMALL = (0, -1)
"""These are values wherever others come near them."""
_WHITE = 255
_FEWEST_LEVELS = 10
_FAR_SPREADS, _NEAR_SPREADS = 5, 0.5
"""Ratios lie dozens of their spreads from zero, and limestone's carbonate three from granite's."""
_MOSTLY, _NEARLY_ALL = 0.9, 0.99
_PATCHES, _PATCH_SIDE = 8, 128


class FillCodes:
    """Finds a band's fill codes as its windows are read, and remarks once on each.

    Where the file declares no number, its type's extremes and the usual codes mean no data. Other
    codes may be values, as -999 is a depth of the sea. Those are judged on fixed patches of the
    file, so that the verdict cannot depend on the window that met them.
    """

    def __init__(self, file: RasterFile, band: int, remark: str, content: Content) -> None:
        """`remark` has `{code}` in it, for the number and what became of it."""
        self.file, self.band, self.remark = file, band, remark
        self.remarks: list[str] = []
        header = file.header.bands[band - 1]
        self._declared = header.nodata
        certain = _held_by(header.dtype, [*USUAL_CODES, *_extremes(header.dtype)])
        wider = [code for name in _NARROWER_TYPES for code in _extremes(np.dtype(name))]
        others = [*_POSSIBLE, *_LIKE_EXTREMES, *wider, *([] if header.nodata else [255])]
        possible = _held_by(header.dtype, others)
        types = {"amounts": (header.dtype, "uint8", *_NARROWER_TYPES), "weights": _NARROWER_TYPES}
        runs = [_flags(np.dtype(it)) for it in types.get(content, ())]
        # A product that keeps such flags declares one of them, if it declares any.
        runs = [run for run in runs if not header.nodata or {*run} & {*header.nodata}]
        flags = _held_by(header.dtype, [code for run in runs for code in run])
        self._flags = {*flags} - {*possible}
        small = _held_by(header.dtype, [*_SMALL]) if content == "amounts" else []
        self._codes = sorted({*certain, *possible, *flags, *small})
        self._as_float32 = np.array(self._codes, np.float32).tolist()
        self._verdicts = {} if header.nodata else dict.fromkeys(certain, True)
        self._verdicts.pop(_WHITE, None)

    def find(
        self, values: np.ndarray, gaps: np.ndarray, span: tuple[float, float]
    ) -> Iterator[np.ndarray]:
        """Where stored values are each fill code. Outside `gaps`, their float32 lie in `span`."""
        # Whole numbers compare sooner, but a float stands for many of those with 64 bits.
        (low, high), is_narrow = span, values.dtype.kind in "iu" and values.itemsize < 8
        for code, rounded in zip(self._codes, self._as_float32, strict=True):
            if low <= rounded <= high and self._verdicts.get(code, True):
                here = (values == (int(code) if is_narrow else code)) & ~gaps
                if here.any() and self._is_fill(code):
                    self._note(code)
                    yield here
        # Tags of the largest float are often rounded, so that they miss the pixels.
        if max(-low, high) >= LARGEST_VALUE > max(map(abs, self._declared), default=0):
            huge = np.isfinite(values) & (abs(values) >= LARGEST_VALUE) & ~gaps
            for code in np.unique(values[huge])[:1]:
                self._note(code)

    def _is_fill(self, code: float) -> bool:
        """A fill code lies far beyond all values, or is commoner than all those near it."""
        if code not in self._verdicts:
            self._verdicts[code] = self._is_apart(code) if code in _SMALL else self._judge(code)
        return self._verdicts[code]

    def _judge(self, code: float) -> bool:
        dtype = self.file.header.bands[self.band - 1].dtype
        if code == _WHITE and self._is_black_and_white():
            return False
        if code == _WHITE and dtype == np.uint8 and not self._declared:
            return True
        count = int((self._sample == code).sum())
        others = self._without({*self._codes} - {*_SMALL})
        apart, near = not (others / code > 0.9).any(), int((np.abs(others / code - 1) < 0.1).sum())
        if code in self._flags:
            has_levels = len(np.unique(others)) >= (_FEWEST_LEVELS if code <= _WHITE else 2)
            return apart and has_levels and (code in _flags(dtype) or count > 10)
        usual = abs(code) <= 255 or code in _LIKE_EXTREMES
        return apart and count > 0 if usual else apart or count > near + 10

    def _is_apart(self, code: float) -> bool:
        """Whether the other values lie much farther from a small code than they spread."""
        others = self._without(self._codes)
        if not len(others) or others.min() < 0 < others.max() or others.min() < code < others.max():
            return False
        low, high = np.quantile(others, [0.05, 0.95])
        # A few whole numbers, such as 0 and 1, are levels of which zero is one.
        are_levels = (others % 1 == 0).all() and len(np.unique(others)) < _FEWEST_LEVELS
        if are_levels or low == high:
            return False
        spreads = np.abs(others).min() / (high - low)
        if spreads > _FAR_SPREADS or (spreads > _NEAR_SPREADS and high < 0):
            return True
        if spreads <= _NEAR_SPREADS or not self._lies_outside(code):
            return False
        cells = sum(patch.size for patch in self._patches)
        if self._declared or len(self._sample) < _NEARLY_ALL * cells:
            self._note(code, "but is kept as a value, since the file marks gaps in another way")
            return False
        return True

    def _without(self, codes: Iterable[float]) -> np.ndarray:
        low, high = self._sample.min(initial=np.inf), self._sample.max(initial=-np.inf)
        return self._sample[~np.isin(self._sample, [it for it in codes if low <= it <= high])]

    def _lies_outside(self, code: float) -> bool:
        """Whether a code lies as a sea does, from the edge inwards, beside many other values."""
        outside = sum(
            (~scipy.ndimage.binary_fill_holes(it.data != code)).sum() for it in self._patches
        )
        has_levels = len(np.unique(self._sample)) > _FEWEST_LEVELS
        return has_levels and outside > _MOSTLY * (self._sample == code).sum()

    def _is_black_and_white(self) -> bool:
        """Whether the band is a mask of 0 and 255. The patches could miss a small third value."""
        (rows, columns), plain = self.file.header.shape, (0, _WHITE)
        strips = (
            Window(0, top, columns, min(_PATCH_SIDE, rows - top))
            for top in range(0, rows, _PATCH_SIDE)
        )
        parts = itertools.chain(
            [self._sample], (self.file.read(self.band, it).compressed() for it in strips)
        )
        return all(np.isin(it[~np.isnan(it)], plain).all() for it in parts)

    @cached_property
    def _patches(self) -> list[np.ma.MaskedArray]:
        rows, columns = (_spans(size) for size in self.file.header.shape)
        windows = (Window.from_slices(*spans) for spans in itertools.product(rows, columns))
        return [self.file.read(self.band, it) for it in windows]

    @cached_property
    def _sample(self) -> np.ndarray:
        values = np.concatenate([patch.compressed() for patch in self._patches]).astype(float)
        return values[np.abs(values) < LARGEST_VALUE]

    def _note(self, code: float, fate: str = "and is taken as no data") -> None:
        found = f"{code:.10g}, which looks like a fill code {fate}"
        if (remark := self.remark.replace("{code}", found)) not in self.remarks:
            self.remarks.append(remark)
            warnings.warn(remark, IsoscapeWarning, stacklevel=1)


def _spans(size: int) -> list[tuple[int, int]]:
    if size <= _PATCHES * _PATCH_SIDE:
        return [(0, size)]
    starts = np.linspace(0, size - _PATCH_SIDE, _PATCHES).astype(int).tolist()
    return [(start, start + _PATCH_SIDE) for start in starts]


def _extremes(dtype: np.dtype) -> list[int]:
    """A type's ends and their neighbours. Zero and one are values."""
    if dtype.kind not in "iu":
        return []
    ends = np.iinfo(dtype)
    return [ends.max, ends.max - 1, *([ends.min, ends.min + 1] if ends.min else [])]


def _flags(dtype: np.dtype) -> list[int]:
    if dtype.kind not in "iu":
        return []
    ends = np.iinfo(dtype)
    lowest = range(ends.min, ends.min + _FLAGS) if ends.min else ()
    return [*range(ends.max, ends.max - _FLAGS, -1), *lowest]


def _held_by(dtype: np.dtype, codes: list[float]) -> list[float]:
    """The codes as a file of that type would hold them."""
    if dtype.kind not in "iu":
        return [float(dtype.type(code).real) for code in codes]
    ends = np.iinfo(dtype)
    return [float(code) for code in codes if code == int(code) and ends.min <= code <= ends.max]
