"""Cloud-optimised GeoTIFFs, streamed block by block."""

import tempfile
import zlib
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path

import numpy as np
import rasterio
import rasterio.shutil
from rasterio._err import CPLE_BaseError
from rasterio.errors import RasterioIOError
from rasterio.windows import Window

from isoscape import __version__
from isoscape.errors import WriteError
from isoscape.grid import Grid
from isoscape.runtime.files import staged

TILE = 512
GDAL_CACHE_BYTES = 2**27
"""GDAL would otherwise keep up to 5% of the machine's memory in blocks that are done with."""


@dataclass(frozen=True)
class Bands:
    """What a raster holds. `overviews` is "average" for amounts and "nearest" for classes."""

    descriptions: Sequence[str]
    dtype: str = "float32"
    nodata: float = np.nan
    overviews: str = "average"
    scale: float = 1.0
    offset: float = 0.0
    tags: Mapping[str, str] = field(default_factory=dict)


def write_cog(
    path: Path, grid: Grid, blocks: Iterable[tuple[Window, np.ndarray]], bands: Bands
) -> None:
    """Write (row, column) or (band, row, column) blocks. What no block covers has no data.

    GDAL's COG driver needs a finished raster, so the blocks go to a sparse scratch file first.
    """
    with (
        rasterio.Env(GDAL_CACHEMAX=GDAL_CACHE_BYTES, GDAL_PAM_ENABLED=False),
        # By default GDAL compresses its scratch overviews hard, which takes a third of the time.
        rasterio.Env(COG_TMP_COMPRESSION="NONE"),
        tempfile.TemporaryDirectory("", ".", path.parent) as scratch,
        staged(path) as temporary,
    ):
        tiled = Path(scratch, "tiled.tif")
        try:
            checksums = _write_tiled(tiled, grid, blocks, bands)
            _copy_as_cog(tiled, temporary, bands)
            whole = _is_whole(temporary, checksums)
        except (RasterioIOError, CPLE_BaseError) as error:
            raise WriteError.of(path.name, error.__cause__ or error) from None
        if not whole:
            raise WriteError.of(path.name)


def _copy_as_cog(source: Path, target: Path, bands: Bands) -> None:
    rasterio.shutil.copy(
        source,
        target,
        driver="COG",
        blocksize=TILE,
        compress="deflate",
        level=1,
        predictor="yes",
        overview_resampling=bands.overviews,
        sparse_ok=True,
        bigtiff="if_safer",
    )


def _is_whole(path: Path, checksums: list[tuple[Window, int]]) -> bool:
    """GDAL does not raise every failure to write, and a lost tile would read as no data."""
    from rio_cogeo import cog_validate

    with rasterio.open(path) as raster:
        same = all(zlib.crc32(raster.read(window=window)) == crc for window, crc in checksums)
    return same and cog_validate(path, quiet=True)[0]


def _write_tiled(
    path: Path, grid: Grid, blocks: Iterable[tuple[Window, np.ndarray]], bands: Bands
) -> list[tuple[Window, int]]:
    count, checksums = len(bands.descriptions), []
    with rasterio.open(
        path,
        "w",
        driver="GTiff",
        height=grid.shape[0],
        width=grid.shape[1],
        count=count,
        dtype=bands.dtype,
        nodata=bands.nodata,
        crs=grid.crs,
        transform=grid.transform,
        tiled=True,
        blockxsize=TILE,
        blockysize=TILE,
        sparse_ok=True,
        bigtiff="yes",
    ) as raster:
        for window, values in blocks:
            stored = np.ascontiguousarray(values, bands.dtype)
            raster.write(stored.reshape(count, window.height, window.width), window=window)
            checksums.append((window, zlib.crc32(stored.data)))
        raster.descriptions = tuple(bands.descriptions)
        raster.scales, raster.offsets = (bands.scale,) * count, (bands.offset,) * count
        raster.update_tags(TIFFTAG_SOFTWARE=f"isoscape {__version__}", **bands.tags)
    return checksums
