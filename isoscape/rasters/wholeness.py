"""Whether a raster's file is as long as its header says. GDAL reads some short files as zeros."""

import itertools
import math
import struct
import warnings
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any, Literal

import numpy as np
import rasterio
from isal import isal_zlib
from rasterio.errors import RasterioIOError
from rasterio.windows import Window

from isoscape.rasters.opening import damaged, open_with_gdal
from isoscape.rasters.serving import address_called
from isoscape.runtime.storage.addresses import Location, size_of

DAMAGE = (ValueError, LookupError, TypeError, EOFError, OSError, RuntimeError, struct.error)
"""What the readers of NetCDF raise for a damaged file."""

_RAW_GRIDS = ("ENVI", "EHdr", "RRASTER", "ERS", "GenBin")
_TEXT_GRIDS = ("AAIGrid", "GRASSASCIIGrid", "ISG")


def netcdf_kind(path: Location) -> Literal["classic", "cdf5", "hdf5"] | None:
    """Which kind of NetCDF a file may be, by its first bytes."""
    try:
        with path.open("rb") as file:
            start = file.read(4)
    except OSError:
        return None
    if start.startswith(b"CDF"):
        return "cdf5" if start == b"CDF\x05" else "classic"
    return "hdf5" if start == b"\x89HDF" else None


def netcdf_is_whole(path: Path) -> bool:
    """Both readers compare the file's length with its header's."""
    import h5py
    from scipy.io import netcdf_file

    try:
        with warnings.catch_warnings(action="ignore"), path.open("rb") as file:
            opened = (
                h5py.File(file) if netcdf_kind(path) == "hdf5" else netcdf_file(file, mmap=True)
            )
            opened.close()
    except DAMAGE:
        return False
    return True


def tiff_end(raster: Any) -> int:
    """Where the block that lies last in an open TIFF ends; 0 if it has no block."""
    blocks = [f"{column}_{row}" for (row, column), _ in raster.block_windows(1)]

    def number(item: str, block: str) -> int:
        return int(raster.get_tag_item(f"BLOCK_{item}_{block}", "TIFF", raster.count) or 0)

    last = max(blocks, key=lambda block: number("OFFSET", block))
    return number("OFFSET", last) + number("SIZE", last)


def is_whole(raster: Any) -> bool:
    """Whether all of a raster that GDAL has open is there."""
    path = Path(raster.name)
    if raster.driver == "VRT":
        return all(_member_is_whole(Path(name)) for name in raster.files[1:])
    if raster.driver == "GTiff" and (file := address_called(raster.name) or path).exists():
        return tiff_end(raster) <= (size_of(file) or math.inf)
    if raster.driver == "ENVI" and path.is_file():
        header = raster.tags(ns="ENVI")
        pixels = raster.count * math.prod(raster.shape) * np.dtype(raster.dtypes[0]).itemsize
        if header.get("file_compression", "0") == "0":
            return int(header.get("header_offset", 0)) + pixels <= path.stat().st_size
    # Asked for a row past the end of a short text grid, GDAL never returns. So go row by row.
    first = Window(0, 0, 1, raster.height if raster.driver in _TEXT_GRIDS else 1)
    try:
        # Only a read by whole rows notices that a raw file, such as a .bil, has ended.
        with rasterio.Env(GDAL_ONE_BIG_READ=False):
            for window in (first, Window(raster.width - 1, raster.height - 1, 1, 1)):
                raster.read(raster.count, window=window)
    except RasterioIOError:
        return False
    return True


def _member_is_whole(path: Path) -> bool:
    """Of a mosaic's tiles, only NetCDF, raw and text files can be short and yet be read."""
    if netcdf_kind(path) in ("classic", "hdf5"):
        return netcdf_is_whole(path)
    if path.suffix.lower() in (".tif", ".tiff") or not path.is_file():
        return True
    try:
        with warnings.catch_warnings(action="ignore"), rasterio.open(path) as member:
            return member.driver not in (*_RAW_GRIDS, "VRT", *_TEXT_GRIDS) or is_whole(member)
    except RasterioIOError:
        # A mosaic's own side files are listed too. A tile that cannot be opened fails when read.
        return True


@contextmanager
def whole(file: Location) -> Iterator[None]:
    """Around the reading of a raster, for a message if it is damaged."""
    try:
        yield
    except (RasterioIOError, isal_zlib.error) as error:  # type: ignore[misc]
        raise damaged(str(file), error.__cause__ or error) from None


def check_tiles(path: Location, windows: Iterable[Window]) -> None:
    """Each compressed tile has a checksum of its own, which GDAL does not test."""
    with open_with_gdal(path) as raster, path.open("rb") as file, whole(path):
        for window in windows if raster.profile.get("compress") == "deflate" else ():
            spans = zip(window.toranges(), raster.block_shapes[0], strict=True)
            numbers = (
                range(start // side, (stop - 1) // side + 1) for (start, stop), side in spans
            )
            for row, column in itertools.product(*numbers):
                start, size = (
                    int(raster.get_tag_item(f"BLOCK_{it}_{column}_{row}", "TIFF", 1) or 0)
                    for it in ("OFFSET", "SIZE")
                )
                if size and file.seek(start):
                    isal_zlib.decompress(file.read(size))
