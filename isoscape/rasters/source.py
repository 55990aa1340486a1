"""One band of a raster or an array, read by window: masked, then scaled, and wrapped in longitude.

Covariates, priors, masks and maps of isotopes are all read through this.
"""

import warnings
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING, Any, TypeAlias

import numpy as np
from numpy.typing import DTypeLike
from rasterio.windows import Window

from isoscape.errors import IsoscapeError, IsoscapeWarning
from isoscape.grid import Grid, check_on_earth
from isoscape.rasters.arrays import ArrayFile, is_zarr, variable_of
from isoscape.rasters.files import BandHeader, GdalFile, RasterFile
from isoscape.rasters.fill_codes import LARGEST_VALUE, Content, FillCodes
from isoscape.rasters.netcdf import NetcdfFile
from isoscape.runtime.kernels.compiling import in_place
from isoscape.runtime.kernels.lanes import in_order
from isoscape.runtime.storage.addresses import Address, Location, location
from isoscape.runtime.storage.memory import InMemory

if TYPE_CHECKING:
    import xarray as xr

    from isoscape.recipe import CovariateSpec

RasterData: TypeAlias = "Location | xr.DataArray"


def open_raster(
    where: str, data: RasterData, crs_fix: str, variable: str | None = None, crs: str | None = None
) -> tuple[RasterFile, Grid]:
    """Check that a raster is whole and has a place on the Earth.

    For messages, `where` names it and `crs_fix` says how to give it a CRS.
    """
    file: RasterFile
    if not isinstance(data, Location):
        file = ArrayFile.open(where, variable_of(where, data, variable), crs)
    elif is_zarr(data := location(data)):
        file = ArrayFile.of_zarr(where, data, variable, crs)
    else:
        file = NetcdfFile.open(where, data, variable, crs) or GdalFile.open(where, data, variable)
    if file.header.transform is None or file.header.transform.is_identity:
        raise IsoscapeError(f"{where} has no regular coordinates; georeference it first.")
    if not (crs := crs or file.header.crs):
        raise IsoscapeError(f"{where} has no CRS; {crs_fix}.")
    check_on_earth(where, crs, crs_fix)
    grid = Grid(crs, file.header.transform, file.header.shape)
    grid.check_degrees(where)
    return file, grid


@dataclass(frozen=True, eq=False)
class RasterSource:
    """See `cells.Source`."""

    name: str
    file: RasterFile
    band: int
    grid: Grid
    scale: float
    offset: float
    fill_codes: FillCodes | None
    nodata: tuple[float, ...] = ()
    """Stored values that the user says are no data."""
    dtype: DTypeLike = np.float32
    categorical: bool = False

    @classmethod
    def open(cls, name: str, spec: "CovariateSpec") -> "RasterSource":
        """Check a covariate's file."""
        where = f"covariates.{name}: {spec.path}"
        fix = 'state it, as in crs = "EPSG:4326"'
        data: Any = spec.path
        if isinstance(data, InMemory):
            data = variable_of(where, data.data, spec.variable)
            fix = 'set its own with .rio.write_crs(...), or open its file with decode_coords="all"'
        file, grid = open_raster(where, data, fix, spec.variable, spec.crs)
        _check_not_applied(where, spec, getattr(data, "encoding", {}))
        band = _band(where, len(file.header.bands), spec.band)
        stored = file.header.bands[band - 1]
        scale = _setting(where, "scale", spec.scale, stored.scale, 1)
        offset = _setting(where, "offset", spec.offset, stored.offset, 0)
        remark = (
            f"covariates.{name} holds {{code}}; set nodata in the recipe (nodata = nan keeps "
            "every value)."
        )
        classes = _holds_classes(name, spec, stored)
        kind: Content = "classes" if classes else "amounts"
        codes = FillCodes(file, band, remark, kind) if spec.nodata is None else None
        nodata = () if spec.nodata is None else tuple(np.ravel(spec.nodata).tolist())
        # Float32 cannot tell whole numbers apart above 16,777,216.
        dtype = np.result_type(stored.dtype, np.float32) if classes else np.float32
        return cls(name, file, band, grid, scale, offset, codes, nodata, dtype, classes)

    @classmethod
    def plain(cls, path: Location) -> "RasterSource":
        """The first band of a file in which every number is a value."""
        file, grid = open_raster(str(path), path, "write it again with one")
        stored = file.header.bands[0]
        return cls(path.stem, file, 1, grid, stored.scale, stored.offset, None)

    @property
    def files(self) -> tuple[str | Address, ...]:
        """Every file that is read for it, such as a mosaic's tiles."""
        return tuple(str(it) if isinstance(it, Path) else it for it in self.file.header.files)

    def read(self, window: Window, dtype: DTypeLike | None = None) -> np.ndarray:
        """Columns wrap around the world; beyond other edges there is no data."""
        dtype = dtype or self.dtype
        top = max(window.row_off, 0)
        height = min(window.row_off + window.height, self.grid.shape[0]) - top
        runs = self._runs(window) if height > 0 else []
        if height == window.height and runs and runs[0][2] == window.width:
            return self._read(Window(runs[0][1], top, window.width, height), dtype)
        pixels = np.full((window.height, window.width), np.nan, dtype)
        rows = slice(top - window.row_off, top - window.row_off + height)
        for start, left, width in runs:
            part = Window(left, top, width, height)
            pixels[rows, start : start + width] = self._read(part, dtype)
        return pixels

    def _runs(self, window: Window) -> list[tuple[int, int, int]]:
        """Each stretch of the window that the file has: where it goes, where it is, its width."""
        first, end, period = window.col_off, window.col_off + window.width, self.grid.period
        length = period or self.grid.shape[1]
        origins = range(first - first % period, end, period) if period else [0]
        spans = [(origin, max(first, origin), min(end, origin + length)) for origin in origins]
        return [(low - first, low - at, high - low) for at, low, high in spans if high > low]

    def _read(self, window: Window, dtype: DTypeLike) -> np.ndarray:
        stored = self.file.read(self.band, window)
        data, gaps = stored.data, np.ma.getmaskarray(stored).ravel()
        raw = np.require(data, _plain(data.dtype), ["C", "A", "W"]).ravel()
        pixels = np.empty(data.size, dtype)
        span = _scale(raw, gaps, float(self.scale), float(self.offset), pixels)
        for filled in self.fill_codes.find(raw, gaps, span) if self.fill_codes else ():
            pixels[filled] = np.nan
        for code in self.nodata:
            pixels[(data == code).ravel()] = np.nan
        return pixels.reshape(data.shape)


def _plain(kind: np.dtype) -> DTypeLike:
    """A type that holds a file's values, and that compiled code reads."""
    if kind.kind in "iu":
        return kind.newbyteorder("=")
    return np.float32 if np.can_cast(kind, np.float32) else float


@in_place
def _scale(
    stored: np.ndarray, gaps: np.ndarray, scale: float, offset: float, out: np.ndarray
) -> tuple[np.float32, np.float32]:
    """Fill `out`, and give the least and the greatest stored value, as `value_range` finds them."""
    most = np.int32(np.float32(np.inf).view(np.int32))
    least = in_order(np.float32(-np.inf).view(np.int32))
    low, high = most, least
    for pixel in range(len(stored)):
        value, key = np.float64(stored[pixel]), in_order(np.float32(stored[pixel]).view(np.int32))
        known = (not gaps[pixel]) & (value == value)
        out[pixel] = value * scale + offset if known & (abs(value) < LARGEST_VALUE) else np.nan
        # As `key if known else most`, which the compiler does not vectorise for unsigned types.
        shown = -np.int32(known)
        low, high = min(low, key & shown | most & ~shown), max(high, key & shown | least & ~shown)
    return np.int32(in_order(low)).view(np.float32), np.int32(in_order(high)).view(np.float32)


def _holds_classes(name: str, spec: "CovariateSpec", stored: BandHeader) -> bool:
    if spec.categorical is not None:
        return spec.categorical
    is_scaled = spec.transform or spec.scale or spec.offset or stored.scale != 1 or stored.offset
    if not stored.has_classes or is_scaled:
        return False
    warnings.warn(
        f"covariates.{name} is taken as classes, since its file has a colour or a name for each "
        "value; set categorical in the recipe, to true or to false.",
        IsoscapeWarning,
        stacklevel=1,
    )
    return True


def _band(where: str, count: int, band: int | None) -> int:
    if band is None and count > 1:
        raise IsoscapeError(f"{where} has {count} bands; choose one, as in band = 1.")
    if (band or 1) > count:
        raise IsoscapeError(f"{where} has no band {band}; its bands are 1 to {count}.")
    return band or 1


def _check_not_applied(where: str, spec: "CovariateSpec", encoding: dict[str, Any]) -> None:
    """xarray applies a file's own scale as it opens the file."""
    for key, name, neutral in (("scale", "scale_factor", 1), ("offset", "add_offset", 0)):
        given = getattr(spec, key)
        if given not in (None, neutral) and np.isclose(given, encoding.get(name, neutral), atol=0):
            raise IsoscapeError(f"{where} has had its {key} of {given:g} applied; leave out {key}.")


def _setting(where: str, key: str, given: float | None, stored: float, neutral: float) -> float:
    """The recipe's scale or offset replaces the file's, so that neither is applied twice."""
    if given is None:
        return stored
    if stored != neutral and not np.isclose(given, stored, atol=0):
        message = f"{where}: the recipe's {key} {given:g} replaces the file's own {stored:g}."
        warnings.warn(message, IsoscapeWarning, stacklevel=1)
    return given
