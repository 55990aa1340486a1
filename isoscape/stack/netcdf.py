"""A NetCDF variable, placed by its coordinates and read by window.

GDAL takes the last two axes for an even grid, reads a short file as zeros, and on Windows loses
the coordinates of a file whose path has an accent. So it has no part in this.
"""

import math
import posixpath
import warnings
from collections.abc import Iterator, Mapping
from contextlib import ExitStack, contextmanager, suppress
from dataclasses import dataclass, field, fields
from pathlib import Path
from typing import Any

import numpy as np
import pyproj
from affine import Affine
from rasterio.windows import Window

from isoscape.errors import IsoscapeError
from isoscape.grid import LONLAT, cell_km, is_geographic
from isoscape.stack.axes import Axis, as_degrees, in_degrees, points, runs
from isoscape.stack.raster_file import BandHeader, Header, damaged, no_such_variable
from isoscape.stack.wholeness import DAMAGE, netcdf_is_whole, netcdf_kind

_DECODING_STEPS = ("mask_and_scale", "decode_times", "decode_timedelta", "decode_coords")
_KILOMETRES = ("km", "kilometer", "kilometers", "kilometre", "kilometres")


@dataclass(frozen=True, eq=False)
class NetcdfFile:
    """See `RasterFile`. It is open only while a window is read. Further axes count as bands."""

    where: str
    path: Path
    variable: str
    header: Header
    sizes: tuple[int, ...]
    places: tuple[int, int]
    """Which of the variable's axes go down and across."""
    stored: tuple[np.ndarray, np.ndarray]
    """The position in the file of each row, from the north, and of each column, from the west."""
    valid: tuple[float, float] | None
    _last: dict[str, Any] = field(default_factory=dict, init=False, repr=False)

    @classmethod
    def open(
        cls, where: str, path: Path, variable: str | None, crs: str | None
    ) -> "NetcdfFile | None":
        """None if the file is not NetCDF, or has no variable on a grid of coordinates."""
        with _grids(where, path) as grids:
            if not grids:
                return None
            name = next(iter(grids)) if variable is None and len(grids) == 1 else variable
            if name not in grids:
                raise no_such_variable(where, variable, list(grids))
            layer, others = grids[name]
            down, across = _places(layer, others)
            y, x = (others[layer.dims[place]] for place in (down, across))
            crs = crs or _crs(layer, others, x, y)
            _refuse_curved(where, layer, others, x)
            rows, columns = _axis(where, y, crs, "y"), _axis(where, x, crs, "x")
            shape = len(rows.stored), len(columns.stored)
            top = rows.first + (shape[0] - 0.5) * rows.step
            transform = Affine(
                columns.step, 0, columns.first - columns.step / 2, 0, -rows.step, top
            )
            band = _band_header(layer, name)
            bands = (band,) * (layer.size // math.prod(shape))
            header = Header(crs, transform, shape, bands, (str(path),))
            stored, valid = (rows.stored[::-1], columns.stored), _valid(layer, band.dtype)
            return cls(where, path, name, header, layer.shape, (down, across), stored, valid)

    def __reduce__(self) -> tuple[Any, ...]:
        return type(self), tuple(getattr(self, it.name) for it in fields(self) if it.init)

    def read(self, band: int, window: Window) -> np.ma.MaskedArray:
        rows, columns = (it[part] for it, part in zip(self.stored, window.toslices(), strict=True))
        try:
            blocks = [[self._block(band, y, x) for x in runs(columns)] for y in runs(rows)]
        except DAMAGE as error:
            raise damaged(self.where, error) from None
        values = np.block(blocks).astype(self.header.bands[0].dtype, copy=False)
        missing = np.isin(values, np.array(self.header.bands[0].nodata, values.dtype))
        if self.valid:
            missing |= (values < self.valid[0]) | (values > self.valid[1])
        return np.ma.MaskedArray(values, missing)

    def close(self) -> None:
        self._last.clear()

    def _block(self, band: int, rows: np.ndarray, columns: np.ndarray) -> np.ndarray:
        others = [size for place, size in enumerate(self.sizes) if place not in self.places]
        spans = [(int(at), int(at) + 1) for at in np.unravel_index(band - 1, others)]
        for place, run in sorted(zip(self.places, (rows, columns), strict=True)):
            spans.insert(place, (int(run.min()), int(run.max()) + 1))
        block = np.moveaxis(self._box(np.array(spans)), self.places, (-2, -1))
        block = block.reshape(len(rows), len(columns))
        return block[:: 1 if rows[0] <= rows[-1] else -1, :: 1 if columns[0] <= columns[-1] else -1]

    def _box(self, spans: np.ndarray) -> np.ndarray:
        """A compressed chunk is decoded whole, so the last that were read are kept."""
        held, values = self._last.get("box", (None, None))
        if held is None or (spans[:, 0] < held[:, 0]).any() or (spans[:, 1] > held[:, 1]).any():
            if netcdf_kind(self.path) != "hdf5":
                return _read_classic(self.path, self.variable, spans)
            held, values = self._last["box"] = _read_chunks(
                self.path, self.variable, spans, self.places
            )
        return values[_slices(spans - held[:, :1])]


def _slices(spans: np.ndarray) -> tuple[slice, ...]:
    return tuple(slice(*span) for span in spans.tolist())


def _read_classic(path: Path, variable: str, spans: np.ndarray) -> np.ndarray:
    from scipy.io import netcdf_file

    with netcdf_file(path, mmap=True) as file:
        return file.variables[variable].data[_slices(spans)].copy()


def _read_chunks(
    path: Path, variable: str, spans: np.ndarray, places: tuple[int, int]
) -> tuple[np.ndarray, np.ndarray]:
    """The spans, widened on the map's two axes to whole chunks, and the values there."""
    import h5py

    with path.open("rb") as raw, h5py.File(raw) as file:
        data, spans = file[variable], spans.copy()
        for place in places if data.compression else ():
            (start, stop), size = spans[place], data.chunks[place]
            spans[place] = start - start % size, stop + -stop % size
        return spans, data[_slices(spans)]


@contextmanager
def _grids(where: str, path: Path) -> Iterator[dict[str, tuple[Any, dict]]]:
    """Each variable that has two axes with coordinates, and the variables that it can see."""
    if (kind := netcdf_kind(path)) == "cdf5":
        raise IsoscapeError(
            f"{where} is NetCDF of the rare kind CDF-5; convert it, as `nccopy -k nc4` does."
        )
    if kind and not netcdf_is_whole(path):
        raise damaged(where)
    with ExitStack() as opened:
        try:
            groups = _open_groups(path, kind) if kind else {}
        except DAMAGE as error:
            raise damaged(where, error) from None
        grids = {}
        for name, group in groups.items():
            opened.enter_context(group)
            outer = [
                it for key, it in groups.items() if f"{name}/".startswith(key.rstrip("/") + "/")
            ]
            seen = {key: value for it in outer for key, value in it.variables.items()}
            seen = _side_coordinates(seen) | seen
            for key, layer in group.variables.items():
                if layer.dtype.kind in "fiu" and sum(dim in seen for dim in layer.dims) >= 2:
                    grids[posixpath.join(name, key).lstrip("/")] = layer, seen
        yield grids


def _side_coordinates(variables: Mapping[Any, Any]) -> dict[Any, Any]:
    """Lists of longitudes and latitudes by their axis, for files that name the two differently."""
    found = {}
    for name, variable in variables.items():
        if variable.ndim == 1 and any(in_degrees(it, name, variable.attrs) for it in "xy"):
            found[variable.dims[0]] = named = variable.copy(deep=False)
            named.attrs = variable.attrs | {"long_name": name}
    return found


def _open_groups(path: Path, kind: str) -> dict[str, Any]:
    import xarray as xr

    # open_groups passes over decode_cf=False, so each step is turned off by name.
    raw: dict[str, Any] = dict.fromkeys(_DECODING_STEPS, False)
    with warnings.catch_warnings(action="ignore"):
        if kind == "hdf5":
            return xr.open_groups(path, engine="h5netcdf", phony_dims="access", **raw)
        return {"/": xr.open_dataset(path, engine="scipy", **raw)}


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


def _band_header(layer: Any, variable: str) -> BandHeader:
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


def _valid(layer: Any, dtype: np.dtype) -> tuple[float, float] | None:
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
