"""Whether a file is whole and of the format that its name says."""

import gzip
import json
import struct
import warnings
import zipfile
import zlib
from collections.abc import Callable
from pathlib import Path, PurePosixPath
from typing import NamedTuple
from xml.etree import ElementTree

import rasterio

from isoscape.rasters.wholeness import netcdf_is_whole, tiff_end

_GZIP, _HDF5, _LAYER = b"\x1f\x8b", b"\x89HDF", b"\x1a"
_BROKEN = (ValueError, LookupError, TypeError, EOFError, OSError, SyntaxError)


class _Format(NamedTuple):
    name: str
    starts: tuple[bytes, ...]
    is_whole: Callable[[Path], bool]


def flaw_of_start(name: str, start: bytes) -> str | None:
    """What is wrong with the first bytes of a file of that name, if anything."""
    known = _FORMATS.get(PurePosixPath(name).suffix.lower())
    if known and not start.startswith(known.starts):
        return f"it is not {known.name}" if start else "it is empty"
    return None


def flaw_of_file(name: str, path: Path) -> str | None:
    """What is wrong with `path` as the file of that name, if anything."""
    with path.open("rb") as file:
        if flaw := flaw_of_start(name, file.read(16)):
            return flaw
    known = _FORMATS.get(PurePosixPath(name).suffix.lower())
    try:
        with warnings.catch_warnings(action="ignore"):
            whole = not known or known.is_whole(path)
    except (*_BROKEN, zipfile.BadZipFile, zlib.error, struct.error):
        whole = False
    return None if whole else "it is cut short or damaged"


def _zip(path: Path) -> bool:
    """The list of members comes last. Each member's own checksum is tested as it is unpacked."""
    zipfile.ZipFile(path).close()
    return True


def _tiff(path: Path) -> bool:
    with rasterio.open(path) as raster:
        return 0 < tiff_end(raster) <= path.stat().st_size


def _vector_tile(path: Path) -> bool:
    """A tile is a run of layers, each with its length before it as a base-128 number."""
    content, at = path.read_bytes(), 0
    content = gzip.decompress(content) if content.startswith(_GZIP) else content
    while content[at : at + 1] == _LAYER:
        length, shift = 0, 0
        while content[at := at + 1] >= 128:
            length, shift = length | (content[at] - 128) << shift, shift + 7
        at += 1 + (length | content[at] << shift)
    return at == len(content)


_ZIP = _Format("a zip archive", (b"PK",), _zip)
_NETCDF = _Format("NetCDF", (b"CDF", _HDF5), netcdf_is_whole)
_FORMATS = {
    **dict.fromkeys([".zip", ".xlsx"], _ZIP),
    **dict.fromkeys([".nc", ".cdf", ".grd"], _NETCDF),
    ".tif": _Format("a TIFF", (b"II*", b"II+", b"MM\0"), _tiff),
    ".mvt": _Format("a vector tile", (_LAYER, _GZIP), _vector_tile),
    ".json": _Format("GeoJSON", (b"{",), lambda path: bool(json.loads(path.read_bytes()))),
    ".vrt": _Format("a VRT", (b"<",), lambda path: len(ElementTree.parse(path).getroot()) > 0),
}
