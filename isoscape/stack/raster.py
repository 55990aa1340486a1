"""One band of a raster file, read by window: masked, then scaled, and wrapped in longitude."""

import threading
import warnings
from dataclasses import dataclass, field, fields
from typing import Any

import numpy as np
import rasterio
from rasterio.errors import NotGeoreferencedWarning, RasterioIOError
from rasterio.windows import Window

from isoscape.errors import IsoscapeError, IsoscapeWarning
from isoscape.grid import Grid
from isoscape.recipe import CovariateSpec

_USUAL_NODATA = (-9999, -32768)
LARGEST_VALUE = 1e30


@dataclass(frozen=True, eq=False)
class RasterSource:
    """See `cells.Source`. Each thread opens the file once."""

    name: str
    address: str
    band: int
    grid: Grid
    scale: float
    offset: float
    nodata: float | None
    files: tuple[str, ...]
    """Every file that GDAL reads for it, such as a mosaic's tiles."""
    _thread: threading.local = field(default_factory=threading.local, init=False, repr=False)

    @classmethod
    def open(cls, name: str, spec: CovariateSpec) -> "RasterSource":
        """Check a covariate's file, without reading a pixel."""
        where = f"covariates.{name}: {spec.path}"
        address = _address(where, str(spec.path), spec.variable)
        with _open(where, address) as raster:
            band = _band(where, raster.count, spec.band)
            if raster.transform.is_identity:
                raise IsoscapeError(f"{where} has no regular coordinates; georeference it first.")
            if not (spec.crs or raster.crs):
                raise IsoscapeError(f'{where} has no CRS; state it, as in crs = "EPSG:4326".')
            grid = Grid(spec.crs or raster.crs.to_wkt(), raster.transform, raster.shape)
            grid.check_degrees(where)
            scale = _setting(where, "scale", spec.scale, raster.scales[band - 1], 1)
            offset = _setting(where, "offset", spec.offset, raster.offsets[band - 1], 0)
            return cls(name, address, band, grid, scale, offset, spec.nodata, _files(where, raster))

    def __reduce__(self) -> tuple[Any, ...]:
        return type(self), tuple(getattr(self, it.name) for it in fields(self) if it.init)

    def read(self, window: Window) -> np.ndarray:
        """Float32 pixels. Columns wrap around the world; beyond other edges there is no data."""
        pixels = np.full((window.height, window.width), np.nan, np.float32)
        top = max(window.row_off, 0)
        height = min(window.row_off + window.height, self.grid.shape[0]) - top
        rows = slice(top - window.row_off, top - window.row_off + height)
        for start, left, width in self._runs(window) if height > 0 else ():
            pixels[rows, start : start + width] = self._read(Window(left, top, width, height))
        return pixels

    def _runs(self, window: Window) -> list[tuple[int, int, int]]:
        """Each stretch of the window that the file has: where it goes, where it is, its width."""
        first, end, period = window.col_off, window.col_off + window.width, self.grid.period
        length = period or self.grid.shape[1]
        origins = range(first - first % period, end, period) if period else [0]
        spans = [(origin, max(first, origin), min(end, origin + length)) for origin in origins]
        return [(low - first, low - at, high - low) for at, low, high in spans if high > low]

    def _read(self, window: Window) -> np.ndarray:
        where = f"covariates.{self.name}: {self.address}"
        if not hasattr(self._thread, "raster"):
            self._thread.raster = _open(where, self.address)
        try:
            stored = self._thread.raster.read(self.band, window=window, masked=True)
        except RasterioIOError as error:
            cause = error.__cause__ or error
            raise IsoscapeError(f"{where} is damaged or cut short ({cause}).") from None
        raw = stored.data.astype(float)
        missing = np.ma.getmaskarray(stored) | ~(np.abs(raw) < LARGEST_VALUE)
        if self.nodata is not None:
            missing |= stored.data == self.nodata
        elif self._thread.raster.nodatavals[self.band - 1] is None:
            missing |= self._undeclared_nodata(raw)
        raw[missing] = np.nan
        return raw * self.scale + self.offset

    def _undeclared_nodata(self, raw: np.ndarray) -> np.ndarray:
        found = np.isin(raw, _USUAL_NODATA)
        if found.any():
            warnings.warn(
                f"covariates.{self.name} declares no nodata value, so its {raw[found][0]:g} is "
                "taken as no data; set nodata in the recipe (nodata = nan keeps every value).",
                IsoscapeWarning,
                stacklevel=1,
            )
        return found


def _open(where: str, address: str) -> Any:
    try:
        with (
            warnings.catch_warnings(action="ignore", category=NotGeoreferencedWarning),
            # GMT and xarray write NetCDF axes without the units that GDAL looks for.
            rasterio.Env(GDAL_NETCDF_IGNORE_XY_AXIS_NAME_CHECKS="YES"),
        ):
            return rasterio.open(address)
    except RasterioIOError as error:
        raise IsoscapeError(f"{where} cannot be read as a raster ({error}).") from None


def _files(where: str, raster: Any) -> tuple[str, ...]:
    files = list(raster.files)
    for nested in (file for file in raster.files[1:] if file.lower().endswith(".vrt")):
        with _open(where, nested) as inner:
            files += _files(where, inner)
    return tuple(files)


def _address(where: str, path: str, variable: str | None) -> str:
    """What GDAL calls the variable of a NetCDF or HDF file."""
    with _open(where, path) as raster:
        variables = {name.rsplit(":", 1)[-1].lstrip("/"): name for name in raster.subdatasets}
        if raster.count:
            only = raster.tags(1).get("NETCDF_VARNAME")
            variables |= {only: path} if only else {}
        if variable is None and raster.count:
            return path
    if variable not in variables:
        problem = f"has no variable {variable!r}" if variable else "needs a variable"
        raise IsoscapeError(f"{where} {problem}; it has {', '.join(variables) or 'none'}.")
    return variables[variable]


def _band(where: str, count: int, band: int | None) -> int:
    if band is None and count > 1:
        raise IsoscapeError(f"{where} has {count} bands; choose one, as in band = 1.")
    if (band or 1) > count:
        raise IsoscapeError(f"{where} has no band {band}; its bands are 1 to {count}.")
    return band or 1


def _setting(where: str, key: str, given: float | None, stored: float, neutral: float) -> float:
    """The recipe's scale or offset replaces the file's, so that neither is applied twice."""
    if given is None:
        return stored
    if stored != neutral and not np.isclose(given, stored, atol=0):
        message = f"{where}: the recipe's {key} {given:g} replaces the file's own {stored:g}."
        warnings.warn(message, IsoscapeWarning, stacklevel=1)
    return given
