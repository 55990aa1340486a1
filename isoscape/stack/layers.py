"""The kinds of covariate: sampled from a source, looked up by unit, or derived from others."""

from dataclasses import dataclass
from functools import partial

import numpy as np
from numpy.typing import DTypeLike

from isoscape.degrees import wrap_longitudes
from isoscape.sphere import unit_vectors
from isoscape.stack.warp.cells import Cells, Layer, Source
from isoscape.stack.warp.fill import fill
from isoscape.stack.warp.sampling import Method, warp
from isoscape.stack.warp.shores import Shores


@dataclass(frozen=True, eq=False)
class Sampled:
    """A source, warped and then filled."""

    name: str
    source: Source
    method: Method
    fill_km: float
    shores: Shores | None
    dtype: DTypeLike = np.float32

    def compute(self, cells: Cells) -> np.ndarray:
        values = warp(self.source, cells, self.method, self.dtype)
        fill(self.source, cells, values, self.fill_km, self.shores)
        return values


@dataclass(frozen=True, eq=False)
class Lookup:
    """A table's entry for each cell's unit. The last entry, NaN, is for cells with none."""

    name: str
    units: Layer
    table: np.ndarray

    def compute(self, cells: Cells) -> np.ndarray:
        rows = cells.once(("rows", self.units.name), partial(self._rows, cells))
        return self.table.take(rows, mode="clip")

    def _rows(self, cells: Cells) -> np.ndarray:
        return np.fmin(cells.values(self.units), len(self.table) - 1).astype(np.intp)


@dataclass(frozen=True, eq=False)
class Position:
    """How far along a direction a cell lies, in degrees."""

    name: str
    east: float
    north: float
    meridian: float
    """The map's middle. Longitudes run on past 180 degrees, and jump only opposite to it."""
    pole: float
    """The latitude of a pole on the map, or 0. Around one, the axes are those of a polar chart."""

    def compute(self, cells: Cells) -> np.ndarray:
        x, y = wrap_longitudes(cells.lon, self.meridian), cells.lat
        if self.pole:
            x, y = (self.pole - y) * np.array([np.sin(np.radians(x)), -np.cos(np.radians(x))])
        return (self.east * x + self.north * y).astype(np.float32)


@dataclass(frozen=True, eq=False)
class OnGlobe:
    """How far along an axis through the Earth's centre a cell lies, in radii."""

    name: str
    axis: tuple[int, int, int]

    def compute(self, cells: Cells) -> np.ndarray:
        rows = cells.once("on the globe", lambda: _on_globe(cells.lon, cells.lat))
        terms = (sign * row for sign, row in zip(self.axis, rows, strict=True) if sign)
        return np.asarray(sum(terms), np.float32)


def _on_globe(lon: np.ndarray, lat: np.ndarray) -> np.ndarray:
    # In float64, because float32 sines differ in the last bit between processors.
    return np.ascontiguousarray(unit_vectors({"lon": lon, "lat": lat}).T, np.float32)


@dataclass(frozen=True, eq=False)
class Ratio:
    """One layer over another; no value where that is zero."""

    name: str
    numerator: Layer
    denominator: Layer

    def compute(self, cells: Cells) -> np.ndarray:
        with np.errstate(all="ignore"):
            return _finite(cells.values(self.numerator) / cells.values(self.denominator))


@dataclass(frozen=True, eq=False)
class Rescaled:
    """A layer times a scale, plus an offset."""

    name: str
    layer: Layer
    scale: float
    offset: float

    def compute(self, cells: Cells) -> np.ndarray:
        return self.layer.compute(cells) * np.float32(self.scale) + np.float32(self.offset)


@dataclass(frozen=True, eq=False)
class Logarithm:
    """A layer's natural logarithm; no value where it is not positive."""

    name: str
    layer: Layer

    def compute(self, cells: Cells) -> np.ndarray:
        with np.errstate(all="ignore"):
            # In float64, because float32 logarithms differ in the last bit between processors.
            return _finite(np.log(self.layer.compute(cells), dtype=float).astype(np.float32))


def dtype_of(layer: Layer) -> np.dtype:
    """Float32, but for classes whose codes may be too large for it."""
    return np.dtype(layer.dtype if isinstance(layer, Sampled) else np.float32)


def _finite(values: np.ndarray) -> np.ndarray:
    values[np.isinf(values)] = np.nan
    return values
