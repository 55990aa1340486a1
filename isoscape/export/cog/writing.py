"""Writing a COG from its tiles, and verifying it."""

import tempfile
from collections.abc import Iterable, Iterator, Mapping, Sequence
from contextlib import closing
from itertools import chain
from pathlib import Path
from typing import NamedTuple

import numpy as np
import rasterio
from isal.isal_zlib import crc32
from rasterio.errors import RasterioIOError
from rasterio.windows import Window

from isoscape.errors import WriteError
from isoscape.export.cog.header import framed, header
from isoscape.export.cog.parts import PartFile, write_parts
from isoscape.export.cog.pyramid import Part, Pyramid, tile_side
from isoscape.export.cog.tiles import Bands, blank_tile
from isoscape.grid import Grid
from isoscape.runtime.digests import checksum
from isoscape.runtime.files import staged

GDAL_CACHE_BYTES = 2**27
"""GDAL would otherwise keep up to 5% of the machine's memory in blocks that are done with."""


class _Tile(NamedTuple):
    level: int
    plane: int
    row: int
    column: int
    file: PartFile
    entry: np.ndarray

    @property
    def place(self) -> tuple[int, int, int]:
        return self.plane, self.row // tile_side(self.level), self.column // tile_side(self.level)


def write_cog(
    path: Path, grid: Grid, blocks: Iterable[tuple[Window, np.ndarray]], bands: Bands
) -> None:
    """Write (row, column) or (band, row, column) blocks. What no block covers has no data."""
    pyramid = Pyramid(grid.shape, bands)
    parts = (part for block in blocks for part in pyramid.cut(*_interleaved(*block, bands)))
    with tempfile.TemporaryDirectory("", ".", path.parent) as scratch:
        files = [_stored(Path(scratch, "blocks"), parts)]
        for level in range(0, len(pyramid.shapes), 2):
            files.append(_stored(Path(scratch, str(level)), _joined(pyramid, level, files)))
        assemble(path, grid, bands, files, [0], Path(scratch))


def assemble(
    path: Path,
    grid: Grid,
    bands: Bands,
    files: Sequence[PartFile],
    arrays: Sequence[int],
    scratch: Path,
) -> str:
    """Write and verify the COG of one array, or of one for each band, and return its CRC-32.

    Until it is verified, it lies in the folder `scratch`, which is on the same file system.
    """
    pyramid, tiles = Pyramid(grid.shape, bands), [*_tiles(files, arrays)]
    count = len(bands.descriptions) // len(arrays)
    sizes, blanks = _sizes(pyramid, len(arrays), tiles), {}
    for level in (it for it in sizes if not sizes[it].all()):
        blanks[level] = blank_tile(tile_side(level), count, bands.dtype, bands.nodata)
        sizes[level][sizes[level] == 0] = len(blanks[level])
    start = header(grid, bands, sizes)
    contents = (framed(data) for data in _in_order(sizes, tiles, blanks))
    with staged(path, scratch) as temporary:
        crc = 0
        with temporary.open("wb") as file, closing(contents):
            for data in chain([start], chain.from_iterable(contents)):
                file.write(data)
                crc = crc32(data, crc)
        if checksum(temporary, "crc32") != f"{crc:08x}":
            raise WriteError.of(path.name)
        try:
            _read_with_gdal(temporary, list(sizes), tiles)
        except RasterioIOError as error:
            raise WriteError.of(path.name, error.__cause__ or error) from None
    return f"{crc:08x}"


def _interleaved(window: Window, values: np.ndarray, bands: Bands) -> tuple[np.ndarray, Window]:
    window = Window(*map(int, window.flatten()))
    shape = len(bands.descriptions), window.height, window.width
    return np.moveaxis(bands.rounded(np.asarray(values)).reshape(shape), 0, 2), window


def _stored(path: Path, parts: Iterable[Part]) -> PartFile:
    write_parts(path, ((0, part) for part in parts))
    return PartFile.open(path)


def _joined(pyramid: Pyramid, level: int, files: list[PartFile]) -> Iterator[Part]:
    for block in sorted({it for file in files for it in file.waiting if it.level == level}):
        yield from pyramid.join(block, (it for file in files for it in file.fragments(0, block)))


def _tiles(files: Sequence[PartFile], arrays: Sequence[int]) -> Iterator[_Tile]:
    for file in files:
        for plane, array in enumerate(arrays):
            entries = file.tiles(array)
            for at, (level, row, column) in enumerate(entries[["level", "row", "column"]].tolist()):
                yield _Tile(level, plane, row, column, file, entries[at : at + 1])


def _sizes(pyramid: Pyramid, planes: int, tiles: Iterable[_Tile]) -> dict[int, np.ndarray]:
    """By level, plane, row and column. A tile with no data has none yet."""
    sizes = {}
    for level in pyramid.levels:
        rows, columns = (-(-length // tile_side(level)) for length in pyramid.shapes[level])
        sizes[level] = np.zeros((planes, rows, columns), np.int64)
    for tile in tiles:
        sizes[tile.level][tile.place] = tile.entry["size"][0]
    return sizes


def _in_order(
    sizes: Mapping[int, np.ndarray], tiles: Iterable[_Tile], blanks: Mapping[int, bytes]
) -> Iterator[bytes]:
    """Every tile, the coarsest level first. Only GDAL takes one that is left out for no data."""
    stored = {(tile.level, tile.place): tile for tile in tiles}
    for level in sorted(sizes, reverse=True):
        for place in np.ndindex(sizes[level].shape):
            tile = stored.get((level, place))
            yield from tile.file.read(tile.entry) if tile else [blanks[level]]


def _read_with_gdal(path: Path, levels: list[int], tiles: Iterable[_Tile]) -> None:
    """The bytes are known to be right, so each level's last tile shows that a reader finds them."""
    last = {tile.level: Window(tile.column, tile.row, 1, 1) for tile in tiles}
    for overview, level in enumerate(levels, -1):
        options = {"overview_level": overview} if level else {}
        with rasterio.open(path, **options) as raster:
            raster.read(window=last.get(level, Window(0, 0, 1, 1)))
