"""All of a COG that comes before its tiles. GDAL words the tags for the CRS and the bands.

The layout is that of GDAL's COG driver: https://gdal.org/drivers/raster/cog.html
"""

import struct
from collections.abc import Mapping
from functools import lru_cache
from itertools import accumulate
from typing import NamedTuple, TypeAlias

import numpy as np
import rasterio

from isoscape import __version__
from isoscape.export.cog.pyramid import Pyramid, tile_side
from isoscape.export.cog.tiles import DEFLATE, Bands, predictor
from isoscape.export.crs import check_storable
from isoscape.grid import Grid

LARGEST_CLASSIC = 2**32 - 1
"""The bytes that a TIFF can hold without being a BigTIFF."""

_PROMISES = (
    b"LAYOUT=IFDS_BEFORE_DATA\nBLOCK_ORDER=ROW_MAJOR\nBLOCK_LEADER=SIZE_AS_UINT4\n"
    b"BLOCK_TRAILER=LAST_4_BYTES_REPEATED\nKNOWN_INCOMPATIBLE_EDITION=NO\n "
)
_GHOST = b"GDAL_STRUCTURAL_METADATA_SIZE=%06d bytes\n%s\0" % (len(_PROMISES), _PROMISES)
_LEADER = _TRAILER = 4

_TEXT, _SHORT, _LONG, _DOUBLE, _LONG8 = 2, 3, 4, 12, 16
_DTYPES = {_TEXT: "u1", _SHORT: "<u2", _LONG: "<u4", _DOUBLE: "<f8", _LONG8: "<u8"}
_SUBFILE, _WIDTH, _HEIGHT, _COMPRESSION, _PLANAR, _PREDICTOR = 254, 256, 257, 259, 284, 317
_TILE_WIDTH, _TILE_HEIGHT, _OFFSETS, _SIZES = 322, 323, 324, 325
_OF_STRIPS = (273, 278, 279)
_OF_PLACE = (33550, 33922, 34264, 34735, 34736, 34737)
_OF_EVERY_LEVEL = (258, 262, 277, 338, 339, 42113)
"""The bands' bits, colour, number, kind and type, and the value for no data."""


class _Field(NamedTuple):
    kind: int
    values: np.ndarray


_Directory: TypeAlias = dict[int, _Field]


def header(grid: Grid, bands: Bands, sizes: Mapping[int, np.ndarray]) -> bytes:
    """`sizes` has, by level, the bytes in each (plane, row, column) tile.

    The tiles must follow, `framed`, from the coarsest level to the finest.
    """
    described = _described_by_gdal(grid, bands) | _placed_by_gdal(grid)
    shapes = Pyramid(grid.shape, bands).shapes
    directories = {
        level: _directory(described, level, shapes[level], bands, sizes[level])
        for level in sorted(sizes)
    }
    classic, end = _laid_out(directories, big=False)
    return classic if end <= LARGEST_CLASSIC else _laid_out(directories, big=True)[0]


def framed(tile: bytes) -> tuple[bytes, bytes, bytes]:
    """A tile between its leader and its trailer, which spare a remote reader one request."""
    return len(tile).to_bytes(_LEADER, "little"), tile, tile[-_TRAILER:]


@lru_cache(8)
def _placed_by_gdal(grid: Grid) -> _Directory:
    """Looking up a CRS takes as long as writing a small raster."""
    check_storable(grid.crs)
    fields = _described_by_gdal(grid, Bands([""]), grid.crs)
    return {tag: field for tag, field in fields.items() if tag in _OF_PLACE}


def _described_by_gdal(grid: Grid, bands: Bands, crs: str | None = None) -> _Directory:
    """The fields of a GeoTIFF of one cell."""
    count = len(bands.descriptions)
    with rasterio.Env(GDAL_PAM_ENABLED=False), rasterio.MemoryFile() as file:
        with file.open(
            driver="GTiff",
            height=1,
            width=1,
            count=count,
            dtype=bands.dtype,
            nodata=bands.nodata,
            crs=crs,
            transform=grid.transform,
            endianness="little",
        ) as raster:
            raster.descriptions = tuple(bands.descriptions)
            raster.scales, raster.offsets = (bands.scale,) * count, (bands.offset,) * count
            raster.update_tags(TIFFTAG_SOFTWARE=f"isoscape {__version__}", **bands.tags)
        return _first_directory(file.read())


def _first_directory(tiff: bytes) -> _Directory:
    (start,) = struct.unpack_from("<I", tiff, 4)
    (entries,) = struct.unpack_from("<H", tiff, start)
    fields = {}
    for entry in range(start + 2, start + 2 + 12 * entries, 12):
        tag, kind, count, offset = struct.unpack_from("<HHII", tiff, entry)
        dtype = np.dtype(_DTYPES[kind])
        where = offset if count * dtype.itemsize > 4 else entry + 8
        fields[tag] = _Field(kind, np.frombuffer(tiff, dtype, count, where))
    return fields


def _directory(
    described: _Directory, level: int, shape: tuple[int, int], bands: Bands, sizes: np.ndarray
) -> _Directory:
    tags = _OF_EVERY_LEVEL if level else described.keys() - _OF_STRIPS
    shorts = {
        _COMPRESSION: DEFLATE,
        _PREDICTOR: predictor(bands.dtype),
        _PLANAR: 1 if len(sizes) == 1 else 2,
        _TILE_WIDTH: tile_side(level),
        _TILE_HEIGHT: tile_side(level),
    }
    longs = {_HEIGHT: shape[0], _WIDTH: shape[1]} | ({_SUBFILE: 1} if level else {})
    return {
        **{tag: field for tag, field in described.items() if tag in tags},
        **{tag: _Field(_SHORT, np.ravel(value)) for tag, value in shorts.items()},
        **{tag: _Field(_LONG, np.ravel(value)) for tag, value in longs.items()},
        _SIZES: _Field(_LONG, sizes.ravel()),
    }


def _laid_out(directories: Mapping[int, _Directory], *, big: bool) -> tuple[bytes, int]:
    """The header with the tiles' offsets, and the length of the whole file."""
    kind = _LONG8 if big else _LONG
    placed = [it | {_OFFSETS: _Field(kind, it[_SIZES].values)} for it in directories.values()]
    end = len(_packed(placed, big=big))
    for directory in reversed(placed):
        sizes = directory[_SIZES].values
        ends = end + np.cumsum(sizes + _LEADER + _TRAILER)
        directory[_OFFSETS] = _Field(kind, ends - _TRAILER - sizes)
        end = int(ends[-1])
    return _packed(placed, big=big), end


def _packed(directories: list[_Directory], *, big: bool) -> bytes:
    """The directories, then their longer values, with the lists of tiles last."""
    signature = b"II\x2b\0\x08\0\0\0" if big else b"II\x2a\0"
    word, counter = (8, 8) if big else (4, 2)
    lengths = (counter + len(it) * (4 + 2 * word) + word for it in directories)
    *starts, end = accumulate(lengths, initial=len(signature) + word + len(_GHOST))
    stored = {
        (number, tag): values.astype(_DTYPES[kind]).tobytes()
        for number, directory in enumerate(directories)
        for tag, (kind, values) in sorted(directory.items())
    }
    heap = bytearray()
    for key in sorted(stored, key=lambda key: key[1] in (_OFFSETS, _SIZES)):
        if len(data := stored[key]) > word:
            stored[key] = (end + len(heap)).to_bytes(word, "little")
            heap += data + bytes(len(data) % 2)
    pieces = [signature, starts[0].to_bytes(word, "little"), _GHOST]
    for number, (directory, following) in enumerate(
        zip(directories, [*starts[1:], 0], strict=True)
    ):
        pieces.append(len(directory).to_bytes(counter, "little"))
        for tag, (kind, values) in sorted(directory.items()):
            pieces += struct.pack("<HH", tag, kind), len(values).to_bytes(word, "little")
            pieces.append(stored[number, tag].ljust(word, b"\0"))
        pieces.append(following.to_bytes(word, "little"))
    return b"".join([*pieces, heap])
