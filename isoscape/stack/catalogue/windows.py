"""A region's window of a large raster, copied into the cache without the rest of the file."""

import math
from collections.abc import Iterator
from contextlib import ExitStack
from pathlib import Path

import numpy as np
import rasterio
from rasterio.errors import RasterioError
from rasterio.io import DatasetReader
from rasterio.windows import Window, subdivide, union

from isoscape.errors import IsoscapeError
from isoscape.grid import LONLAT, Bounds, apply, lattice, split_at_antimeridian, transformer
from isoscape.progress import Progress
from isoscape.stack.catalogue.cache import address
from isoscape.stack.catalogue.downloads import RETRIES, TIMEOUT_SECONDS, obtain, unavailable
from isoscape.stack.catalogue.entries import Entry, find_entry

TILED = {
    "driver": "GTiff",
    "tiled": True,
    "compress": "deflate",
    "sparse_ok": True,
    "bigtiff": "if_safer",
}
BLOCK = 2048


def copy_remote(entry: Entry, area: Bounds, target: Path, progress: Progress) -> None:
    """Read the area with HTTP range requests."""
    location = f"/vsicurl/{address(entry)}"
    settings = rasterio.Env(
        GDAL_DISABLE_READDIR_ON_OPEN="EMPTY_DIR",
        GDAL_HTTP_MAX_RETRY=RETRIES,
        GDAL_HTTP_RETRY_DELAY=1,
        GDAL_HTTP_CONNECTTIMEOUT=TIMEOUT_SECONDS,
        GDAL_HTTP_LOW_SPEED_TIME=TIMEOUT_SECONDS,
        GDAL_HTTP_LOW_SPEED_LIMIT=1,
        # GDAL would remember a failure for as long as a notebook runs.
        CPL_VSIL_CURL_NON_CACHED=location,
    )
    try:
        with settings, rasterio.open(location) as source:
            _copy(entry, source, None, area, target, progress)
    except RasterioError as error:
        raise unavailable(entry, str(error.__cause__ or error).rstrip(".")) from None


def copy_masked(entry: Entry, area: Bounds, target: Path, progress: Progress) -> None:
    """Copy the area of a file that marks no gaps, with the gaps of its `valid_where`."""
    twin = find_entry(str(entry.valid_where))
    with ExitStack() as files:
        source, mask = (
            files.enter_context(rasterio.open(obtain(one, progress))) for one in (entry, twin)
        )
        _copy(entry, source, (mask, twin.read["nodata"]), area, target, progress)


def _copy(
    entry: Entry,
    source: DatasetReader,
    gaps: tuple[DatasetReader, float] | None,
    area: Bounds,
    target: Path,
    progress: Progress,
) -> None:
    crs = entry.read.get("crs") or source.crs.to_wkt()
    windows = [
        window for box in split_at_antimeridian(area) for window in _window(source, crs, box)
    ]
    if not windows:
        raise IsoscapeError(f"{entry.name} does not cover the region; take it out of the recipe.")
    whole = union(*windows)
    blocks = [block for window in windows for block in subdivide(window, BLOCK, BLOCK)]
    profile = {
        "width": whole.width,
        "height": whole.height,
        "transform": source.window_transform(whole),
        "crs": crs,
        "count": 1,
        "dtype": source.dtypes[0],
        "nodata": gaps[1] if gaps else entry.read.get("nodata", source.nodata),
    }
    stage = f"Reading the region from {entry.member or entry.file}"
    with rasterio.open(target, "w", **TILED, **profile) as copy:
        copy.scales, copy.offsets = source.scales[:1], source.offsets[:1]
        for done, block in enumerate(blocks):
            progress(stage, done, len(blocks))
            values = source.read(1, window=block)
            if gaps:
                values[gaps[0].read(1, window=block) == gaps[1]] = gaps[1]
            column, row = block.col_off - whole.col_off, block.row_off - whole.row_off
            copy.write(values, 1, window=Window(column, row, block.width, block.height))
    progress(stage, len(blocks), len(blocks))


def _window(source: DatasetReader, crs: str, box: Bounds) -> Iterator[Window]:
    """The source's cells around a box, if it has any."""
    x, y = transformer(LONLAT, crs).transform(*lattice(box, 201))
    known = np.isfinite(x) & np.isfinite(y)
    columns, rows = apply(~source.transform, x[known], y[known])
    left, top = max(math.floor(columns.min()) - 2, 0), max(math.floor(rows.min()) - 2, 0)
    right = min(math.ceil(columns.max()) + 2, source.width)
    bottom = min(math.ceil(rows.max()) + 2, source.height)
    if left < right and top < bottom:
        yield Window(left, top, right - left, bottom - top)
