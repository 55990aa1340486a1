"""An xarray variable as a raster: its place by its coordinates, and its values by its attributes.

A NetCDF file and an array in memory are both read by these rules, which are those of CF.
"""

import re
from collections.abc import Mapping
from contextlib import suppress
from dataclasses import dataclass
from typing import Any, Self

import numpy as np
import pyproj
from affine import Affine

from isoscape.errors import IsoscapeError
from isoscape.grid import LONLAT, cell_km, is_geographic
from isoscape.rasters.files import BandHeader

_KILOMETRES = ("km", "kilometer", "kilometers", "kilometre", "kilometres")
_MOST_DRIFT = 0.1
"""In cells. Gaussian latitudes and rounded coordinates stay within it."""

_IN_DEGREES = {
    "x": (r"degrees?[_ ]?(e|east|w|west)", r"(.*_|[gnx])?(lon|long|longitudes?)(_.*|\d+)?"),
    "y": (r"degrees?[_ ]?(n|north|s|south)", r"(.*_|[gnxy])?(lat|latitudes?)(_.*|\d+)?"),
}
_PROJECTED = {
    "x": r"(.*_)?(x|xc|rlon|east|easting)(_coordinate)?",
    "y": r"(.*_)?(y|yc|rlat|north|northing)(_coordinate)?",
}


@dataclass(frozen=True, eq=False)
class Axis:
    """Cells at even steps, in rising order. `stored` is each one's position in the file."""

    first: float
    step: float
    stored: np.ndarray

    @classmethod
    def of(cls, centres: np.ndarray, *, is_longitude: bool) -> "Axis | None":
        """None if the centres are not evenly spaced, even when longitudes go round the world."""
        if len(centres) < 2 or centres.dtype.kind not in "fiu":
            return None
        rounding = np.spacing(np.abs(centres).max()) if centres.dtype.kind == "f" else 0
        values = centres.astype(float)
        for tried in (values, _across_the_seam(values)) if is_longitude else (values,):
            order = np.argsort(tried, kind="stable")
            even, step = np.linspace(tried.min(), tried.max(), len(order), retstep=True)
            if step > 0 and np.abs(tried[order] - even).max() <= _MOST_DRIFT * step + rounding:
                return cls(even[0], step, order) if len(runs(order)) <= 2 else None
        return None


@dataclass(frozen=True, eq=False)
class Placement:
    """Where a variable lies, seen with north up."""

    crs: str | None
    transform: Affine
    places: tuple[int, int]
    """Which of the variable's axes go down and across."""
    stored: tuple[np.ndarray, np.ndarray]
    """The stored position of each row, from the north, and of each column, from the west."""

    @classmethod
    def of(cls, where: str, layer: Any, others: Mapping[Any, Any], crs: str | None) -> Self:
        """`others` are the variables that it can see, among which are its coordinates."""
        places = _places(layer, others)
        y, x = (others[layer.dims[place]] for place in places)
        crs = crs or _crs(layer, others, x, y)
        _refuse_curved(where, layer, others, x)
        rows, columns = _axis(where, y, crs, "y"), _axis(where, x, crs, "x")
        top = rows.first + (len(rows.stored) - 0.5) * rows.step
        transform = Affine(columns.step, 0, columns.first - columns.step / 2, 0, -rows.step, top)
        return cls(crs, transform, places, (rows.stored[::-1], columns.stored))

    @property
    def shape(self) -> tuple[int, int]:
        """Rows and columns."""
        return len(self.stored[0]), len(self.stored[1])


def masked(
    values: np.ndarray, band: BandHeader, valid: tuple[float, float] | None
) -> np.ma.MaskedArray:
    """Stored values, masked where they are declared to be no data."""
    values = values.astype(band.dtype, copy=False)
    missing = np.isin(values, np.array(band.nodata, values.dtype))
    if valid:
        missing |= (values < valid[0]) | (values > valid[1])
    return np.ma.MaskedArray(values, missing)


def _places(layer: Any, others: Mapping[Any, Any]) -> tuple[int, int]:
    """The axes that say they go north and east; by convention, else, the last two."""
    free = [place for place, dim in enumerate(layer.dims) if dim in others]
    found = {}
    for test in (in_degrees, points):
        for direction in "xy":
            for place in free:
                name = layer.dims[place]
                if direction not in found and test(direction, name, others[name].attrs):
                    found[direction] = place
            free = [place for place in free if place not in found.values()]
    across = found["x"] if "x" in found else free.pop()
    return found["y"] if "y" in found else free.pop(), across


def _crs(layer: Any, others: Mapping[Any, Any], x: Any, y: Any) -> str | None:
    """The variable's grid mapping. Without one, longitudes and latitudes are taken as WGS84."""
    for name in (str(layer.attrs.get("grid_mapping")).split(":")[0], "spatial_ref", "crs"):
        if name in others:
            with suppress(pyproj.exceptions.CRSError, KeyError):
                return pyproj.CRS.from_cf(others[name].attrs).to_wkt()
    degrees = in_degrees("x", x.dims[0], x.attrs) and in_degrees("y", y.dims[0], y.attrs)
    return LONLAT if degrees else None


def _refuse_curved(where: str, layer: Any, others: Mapping[Any, Any], x: Any) -> None:
    """Where longitudes are a table of their own, axes without units only count the cells."""
    if in_degrees("x", x.dims[0], x.attrs) or "units" in x.attrs or "grid_mapping" in layer.attrs:
        return
    for name in str(layer.attrs.get("coordinates", "")).split():
        table = others.get(name)
        is_longitude = table is not None and in_degrees("x", name, table.attrs)
        if is_longitude and np.array_equal(np.diff(x.values), np.ones(x.size - 1)):
            raise _uneven(where, name)


def _axis(where: str, coordinate: Any, crs: str | None, direction: str) -> Axis:
    degrees = bool(crs) and is_geographic(crs)
    centres, attributes = coordinate.values, coordinate.attrs
    if "scale_factor" in attributes or "add_offset" in attributes:
        centres = centres * attributes.get("scale_factor", 1.0) + attributes.get("add_offset", 0.0)
    if crs and not degrees and str(attributes.get("units")).lower() in _KILOMETRES:
        centres = centres / cell_km(crs, 1)
    if degrees:
        centres = as_degrees(centres, attributes.get("units"))
    if axis := Axis.of(centres, is_longitude=degrees and direction == "x"):
        return axis
    raise _uneven(where, coordinate.dims[0])


def _uneven(where: str, name: str) -> IsoscapeError:
    return IsoscapeError(
        f"{where} is not on a regular grid: its {name!r} is not evenly spaced. Resample it first, "
        "as `cdo remapbil` or xarray's `interp` does."
    )


def band_header(layer: Any, variable: str) -> BandHeader:
    dtype = layer.dtype.newbyteorder("=")
    if dtype.kind == "i" and str(layer.attrs.get("_Unsigned")).lower() == "true":
        dtype = np.dtype(f"u{dtype.itemsize}")
    codes = np.append(_numbers(layer, "_FillValue"), _numbers(layer, "missing_value"))
    scale, offset = (*_numbers(layer, "scale_factor"), 1)[0], (*_numbers(layer, "add_offset"), 0)[0]
    declared = np.asarray(layer.attrs.get("missing_value", ()))
    with np.errstate(all="ignore"):
        # A missing value of another type than the data's is rounded, or in unpacked units.
        if declared.dtype.kind == "f" and dtype.kind == "f":
            codes = np.append(codes, declared.astype(str).astype(float))
        elif declared.dtype.kind == "f":
            codes = np.append(codes, ((declared - offset) / scale).round(2))
        nodata = np.unique(_as_stored(codes[np.isfinite(codes)], dtype))
    name = " ".join(str(it) for it in (variable, layer.attrs.get("long_name")) if it)
    # An amount may have a flag or two for land and ice, beside its units.
    has_classes = "flag_values" in layer.attrs and layer.attrs.get("units", "1") in ("", "1")
    return BandHeader(dtype, scale, offset, tuple(nodata.tolist()), name, has_classes)


def _as_stored(numbers: np.ndarray, dtype: np.dtype) -> np.ndarray:
    """The numbers that the type can hold. An unsigned byte's 255 is declared as -1."""
    if dtype.kind == "f":
        return numbers.astype(dtype)
    fits = (numbers == np.rint(numbers)) & (np.abs(numbers) < 2.0 ** (8 * dtype.itemsize))
    return numbers[fits].astype(np.int64).astype(dtype)


def valid_range(layer: Any, dtype: np.dtype) -> tuple[float, float] | None:
    """The range of stored values. One of another type is in unpacked units, and is passed over."""
    ends = [-np.inf, np.inf]
    for attribute, sides in {"valid_min": [0], "valid_max": [1], "valid_range": [0, 1]}.items():
        if (np.asarray(layer.attrs.get(attribute, ())).dtype.kind == "f") == (dtype.kind == "f"):
            stored = _as_stored(_numbers(layer, attribute), dtype).tolist()
            for side, end in zip(sides, stored, strict=True) if len(stored) == len(sides) else ():
                ends[side] = end
    return (ends[0], ends[1]) if ends[0] < ends[1] and np.isfinite(ends).any() else None


def _numbers(layer: Any, attribute: str) -> np.ndarray:
    try:
        return np.array(layer.attrs.get(attribute, ()), float).ravel()
    except ValueError:
        return np.empty(0)


def runs(positions: np.ndarray) -> list[np.ndarray]:
    """The positions, split wherever one does not lie beside the one before."""
    return np.split(positions, np.flatnonzero(np.abs(np.diff(positions)) != 1) + 1)


def in_degrees(direction: str, name: str, attributes: Mapping[str, Any]) -> bool:
    """Whether a coordinate says that it is a longitude (for "x") or a latitude (for "y")."""
    units, names = _IN_DEGREES[direction]
    labels = name, attributes.get("standard_name"), attributes.get("long_name")
    return _matches(units, attributes.get("units")) or _matches(names, *labels)


def as_degrees(angles: np.ndarray, units: object) -> np.ndarray:
    """Coordinates in degrees east or north."""
    if _matches(r"rad(ians?)?", units):
        return np.degrees(angles)
    return -angles if _matches(r"degrees?[_ ]?(w|west|s|south)", units) else angles


def points(direction: str, name: str, attributes: Mapping[str, Any]) -> bool:
    """Whether a coordinate says that it runs along "x" or "y"."""
    labels = (attributes.get("axis"), attributes.get("standard_name"), name)
    return in_degrees(direction, name, attributes) or _matches(_PROJECTED[direction], *labels)


def _matches(pattern: str, *texts: object) -> bool:
    return any(re.fullmatch(pattern, str(text).strip(), re.IGNORECASE) for text in texts)


def _across_the_seam(longitudes: np.ndarray) -> np.ndarray:
    """A region cut from a world of 0 to 360 may be stored as 0 to 3, then 357 to 360."""
    rising = np.sort(longitudes)
    return np.where(longitudes > rising[np.diff(rising).argmax()], longitudes - 360, longitudes)
