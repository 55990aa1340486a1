"""A raster's file: what its header says, and its pixels as they are stored."""

import io
import re
import threading
import warnings
from dataclasses import dataclass, field
from pathlib import Path
from typing import IO, Any, Protocol

import numpy as np
import rasterio
from affine import Affine
from rasterio.enums import ColorInterp, MaskFlags
from rasterio.errors import NotGeoreferencedWarning, RasterioIOError
from rasterio.windows import Window

from isoscape.errors import IsoscapeError
from isoscape.rasters.wholeness import is_whole

_TRAILING_SPACES = re.compile(rb"[ \t]+(?=\r?$)", re.MULTILINE)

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
    files: tuple[str, ...]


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
    address: str
    header: Header
    _thread: threading.local = field(default_factory=threading.local, init=False, repr=False)

    @classmethod
    def open(cls, where: str, path: str, variable: str | None) -> "GdalFile":
        """Check the file. `where` names it in messages."""
        address = _address(where, path, variable)
        with open_with_gdal(where, address) as raster:
            if not is_whole(raster):
                raise damaged(where)
            header = Header(
                raster.crs.to_wkt() if raster.crs else None,
                None if raster.transform.is_identity else raster.transform,
                raster.shape,
                tuple(_band_header(raster, index) for index in range(raster.count)),
                _files(where, raster),
            )
        return cls(where, address, header)

    def __reduce__(self) -> tuple[Any, ...]:
        return type(self), (self.where, self.address, self.header)

    def read(self, band: int, window: Window) -> np.ma.MaskedArray:
        if not hasattr(self._thread, "raster"):
            self._thread.raster = open_with_gdal(self.where, self.address)
        try:
            return _masked(self._thread.raster, band, window)
        except RasterioIOError as error:
            raise damaged(self.where, error.__cause__ or error) from None

    def close(self) -> None:
        if raster := vars(self._thread).pop("raster", None):
            raster.close()


def open_with_gdal(where: str, address: str) -> Any:
    """A rasterio dataset, or a message."""
    try:
        with warnings.catch_warnings(action="ignore", category=NotGeoreferencedWarning):
            if _is_untidy_r_grid(Path(address)):
                return rasterio.open(address, opener=_without_trailing_spaces)
            return rasterio.open(address)
    except RasterioIOError as error:
        raise IsoscapeError(f"{where} cannot be read as a raster ({error}).") from None


def _is_untidy_r_grid(path: Path) -> bool:
    """R's raster package may write "datatype=FLT4S ", whose space GDAL takes for a part of it."""
    is_of_r = (
        path.suffix.lower() == ".grd" and path.is_file() and path.with_suffix(".gri").is_file()
    )
    return is_of_r and bool(_TRAILING_SPACES.search(path.read_bytes()))


def _without_trailing_spaces(name: str, mode: str = "rb") -> IO[bytes]:
    path = Path(name)
    if path.suffix.lower() == ".grd":
        return io.BytesIO(_TRAILING_SPACES.sub(b"", path.read_bytes()))
    return path.open(mode)


def damaged(where: str, cause: object = None) -> IsoscapeError:
    """The error for a file that cannot be read to its end."""
    detail = f" ({cause})" if cause else ""
    return IsoscapeError(f"{where} is damaged or cut short{detail}; copy or download it again.")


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


def _files(where: str, raster: Any) -> tuple[str, ...]:
    files = [re.sub(r"^/vsiriopener_\w+/", "", file) for file in raster.files]
    for nested in (file for file in raster.files[1:] if file.lower().endswith(".vrt")):
        with open_with_gdal(where, nested) as inner:
            files += _files(where, inner)
    return tuple(files)


def _address(where: str, path: str, variable: str | None) -> str:
    """What GDAL calls the variable of a file that holds several, as HDF does."""
    with open_with_gdal(where, path) as raster:
        variables = {name.rsplit(":", 1)[-1].lstrip("/"): name for name in raster.subdatasets}
        if raster.count:
            only = raster.tags(1).get("NETCDF_VARNAME")
            variables |= {only: path} if only else {}
        if variable is None and raster.count:
            return path
    if variable not in variables:
        raise no_such_variable(where, variable, list(variables))
    return variables[variable]
