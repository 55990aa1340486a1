"""A raster's file: what its header says, and its pixels as they are stored."""

import threading
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, Protocol

import numpy as np
from affine import Affine
from rasterio.enums import ColorInterp, MaskFlags
from rasterio.errors import RasterioIOError
from rasterio.windows import Window

from isoscape.errors import IsoscapeError
from isoscape.rasters import serving
from isoscape.rasters.opening import damaged, open_with_gdal
from isoscape.rasters.wholeness import is_whole
from isoscape.runtime.storage.addresses import Address, Location

_RAMP_STEP = 12
_SAMPLE_SIDE = 256


@dataclass(frozen=True)
class BandHeader:
    """`nodata` holds the numbers that the file declares to mean no data; NaN is not one."""

    dtype: np.dtype
    scale: float
    offset: float
    nodata: tuple[float, ...]
    description: str
    has_classes: bool = False
    """Whether the file names or colours its values one by one."""


@dataclass(frozen=True)
class Header:
    """`files` are all that are read for the raster, such as a mosaic's tiles."""

    crs: str | None
    transform: Affine | None
    shape: tuple[int, int]
    bands: tuple[BandHeader, ...]
    files: tuple[Any, ...]


class RasterFile(Protocol):
    """It can be pickled, and read from several threads."""

    @property
    def header(self) -> Header: ...

    def read(self, band: int, window: Window) -> np.ma.MaskedArray:
        """A window within the raster, masked where the file declares no data."""

    def close(self) -> None:
        """Let go of the file in this thread. A later read opens it again."""


@dataclass(frozen=True, eq=False)
class GdalFile:
    """Any raster that GDAL reads. A thread keeps it open, since that keeps its decoded blocks."""

    where: str
    file: Location
    part: str
    header: Header
    _thread: threading.local = field(default_factory=threading.local, init=False, repr=False)

    @classmethod
    def open(cls, where: str, file: Location, variable: str | None) -> "GdalFile":
        """Check the file. `where` names it in messages."""
        part = _part(where, file, variable)
        with open_with_gdal(file, where, part=part) as raster:
            if not is_whole(raster):
                raise damaged(where)
            header = Header(
                raster.crs.to_wkt() if raster.crs else None,
                None if raster.transform.is_identity else raster.transform,
                raster.shape,
                tuple(_band_header(raster, index) for index in range(raster.count)),
                _files(where, raster),
            )
        return cls(where, file, part, header)

    def __reduce__(self) -> tuple[Any, ...]:
        return type(self), (self.where, self.file, self.part, self.header)

    def read(self, band: int, window: Window) -> np.ma.MaskedArray:
        if not hasattr(self._thread, "held"):
            self._thread.held = _Held(open_with_gdal(self.file, self.where, self.part))
        try:
            return _masked(self._thread.held.raster(), band, window)
        except RasterioIOError as error:
            raise damaged(self.where, error.__cause__ or error) from None

    def close(self) -> None:
        if held := vars(self._thread).pop("held", None):
            held.close()


class _Held:
    """An open raster that outlives the task that opened it, and that any thread may let go of."""

    def __init__(self, raster: Any) -> None:
        self._raster = raster

    def raster(self) -> Any:
        if isinstance(self._raster.location, Address):
            serving.enter()
        return self._raster

    def close(self) -> None:
        self.raster().close()

    __del__ = close


def no_such_variable(where: str, variable: str | None, names: list[str]) -> IsoscapeError:
    """The error for a variable that is not there, or that was not chosen."""
    problem = f"has no variable {variable!r}" if variable else "needs a variable"
    fix = " A recipe names one with `variable`; elsewhere, save it in a file of its own."
    listed = ", ".join(names) or "none"
    return IsoscapeError(f"{where} {problem}; it has {listed}.{fix if len(names) > 1 else ''}")


def _masked(raster: Any, band: int, window: Window) -> np.ma.MaskedArray:
    """As rasterio's masked read, which reads the pixels twice to find a number among them."""
    values, flags = raster.read(band, window=window), raster.mask_flag_enums[band - 1]
    if flags == [MaskFlags.all_valid]:
        return np.ma.MaskedArray(values)
    if flags == [MaskFlags.nodata] and values.dtype.kind in "iu" and values.itemsize < 8:
        return np.ma.MaskedArray(values, values == int(raster.nodatavals[band - 1]))
    if flags == [MaskFlags.nodata] and np.isnan(raster.nodatavals[band - 1] or 0):
        return np.ma.MaskedArray(values, np.isnan(values))
    return np.ma.MaskedArray(values, raster.read_masks(band, window=window) == 0)


def _band_header(raster: Any, index: int) -> BandHeader:
    nodata = raster.nodatavals[index]
    return BandHeader(
        np.dtype(raster.dtypes[index]),
        raster.scales[index],
        raster.offsets[index],
        () if nodata is None or np.isnan(nodata) else (nodata,),
        raster.descriptions[index] or "",
        raster.colorinterp[index] == ColorInterp.palette and _is_legend(raster, index + 1),
    )


def _is_legend(raster: Any, band: int) -> bool:
    """Colours that shade into one another, or that neighbouring values share, show an amount.

    A table is padded to its full length, so only the values that occur are judged.
    """
    rows, columns = raster.shape
    corners = [(it * rows // 4, other * columns // 4) for it in range(4) for other in range(4)]
    windows = (Window(left, top, _SAMPLE_SIDE, _SAMPLE_SIDE) for top, left in corners)
    used = np.unique(
        np.hstack([raster.read(band, window=it, masked=True).compressed() for it in windows])
    )
    palette = raster.colormap(band)
    used = used if len(used) else np.array([it for it in palette if any(palette[it][:3])], int)
    pairs = [
        (palette[it][:3], palette.get(it + 1, palette[0])[:3])
        for it in used.tolist()
        if it in palette
    ]
    colours, following = np.array(pairs).reshape(-1, 2, 3).swapaxes(0, 1)
    are_grey = len(colours) > 1 and not np.ptp(colours, axis=1).any()
    are_sharp = np.abs(colours - following).max(axis=1) > _RAMP_STEP
    return not are_grey and 2 * int(are_sharp.sum()) >= len(colours)


def _files(where: str, raster: Any) -> tuple[Address | str, ...]:
    files = [serving.address_called(it) or serving.without_folders(it) for it in raster.files]
    for name in (it for it in files[1:] if str(it).lower().endswith(".vrt")):
        nested = name if isinstance(name, Address) else Path(name)
        with open_with_gdal(nested, where) as inner:
            files += _files(where, inner)
    return tuple(files)


def _part(where: str, file: Location, variable: str | None) -> str:
    """What GDAL calls the variable of a file that holds several, as HDF does."""
    with open_with_gdal(file, where) as raster:
        variables = {
            name.rsplit(":", 1)[-1].lstrip("/"): name.replace(raster.name, "{}")
            for name in raster.subdatasets
        }
        if raster.count:
            only = raster.tags(1).get("NETCDF_VARNAME")
            variables |= {only: ""} if only else {}
        if variable is None and raster.count:
            return ""
    if variable not in variables:
        raise no_such_variable(where, variable, list(variables))
    return variables[variable]
