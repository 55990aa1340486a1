"""Cloud-optimised GeoTIFFs, streamed block by block."""

import tempfile
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path

import numpy as np
import rasterio
import rasterio.shutil
from rasterio.windows import Window

from isoscape import __version__
from isoscape.files import staged
from isoscape.grid import Grid

TILE = 512
_GDAL_CACHE_MB = 128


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
    from rio_cogeo import cog_validate

    with (
        rasterio.Env(GDAL_CACHEMAX=_GDAL_CACHE_MB * 2**20, GDAL_PAM_ENABLED=False),
        tempfile.TemporaryDirectory(".partial", ".", path.parent) as scratch,
        staged(path) as temporary,
    ):
        tiled = Path(scratch, "tiled.tif")
        _write_tiled(tiled, grid, blocks, bands)
        rasterio.shutil.copy(
            tiled,
            temporary,
            driver="COG",
            blocksize=TILE,
            compress="deflate",
            level=1,
            predictor="yes",
            overview_resampling=bands.overviews,
            bigtiff="if_safer",
        )
        valid, errors, _ = cog_validate(temporary, quiet=True)
        if not valid:
            raise OSError(f"{path} was not written as a valid COG: {errors[0]}")


def _write_tiled(
    path: Path, grid: Grid, blocks: Iterable[tuple[Window, np.ndarray]], bands: Bands
) -> None:
    count = len(bands.descriptions)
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
            raster.write(values.reshape(count, window.height, window.width), window=window)
        raster.descriptions = tuple(bands.descriptions)
        raster.scales, raster.offsets = (bands.scale,) * count, (bands.offset,) * count
        raster.update_tags(TIFFTAG_SOFTWARE=f"isoscape {__version__}", **bands.tags)
