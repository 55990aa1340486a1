"""A region's window of a large raster, copied into the cache without the rest of the file."""

import math
import zlib
from collections.abc import Callable, Iterable, Iterator
from contextlib import ExitStack
from itertools import product
from pathlib import Path
from typing import Any
from xml.etree import ElementTree

import numpy as np
import rasterio
from rasterio.errors import RasterioError
from rasterio.io import DatasetReader
from rasterio.windows import Window, intersect, subdivide, union

from isoscape.catalogue.area import Area, Patches, boxes_of
from isoscape.catalogue.network.addresses import probe
from isoscape.catalogue.network.downloads import obtain, unavailable
from isoscape.catalogue.network.web import (
    TIMEOUT_SECONDS,
    USER_AGENT,
    Fault,
    address,
    mirror,
    patiently,
)
from isoscape.degrees import Bounds, lattice
from isoscape.errors import IsoscapeError, WriteError
from isoscape.grid import LONLAT, apply_affine, transformer
from isoscape.recipe.entries import Entry, find_entry
from isoscape.runtime.progress import Progress

_TILED = {
    "driver": "GTiff",
    "tiled": True,
    "compress": "deflate",
    "sparse_ok": True,
    "bigtiff": "if_safer",
}
BLOCK = 2048
PATCH_BLOCK = 128


def copy_remote(entry: Entry, area: Area, target: Path, progress: Progress) -> None:
    """Read the area with HTTP range requests."""
    location = f"/vsicurl/{address(entry)}"
    login = (server := mirror()) and server.login
    settings = rasterio.Env(
        GDAL_DISABLE_READDIR_ON_OPEN="EMPTY_DIR",
        GDAL_HTTP_USERAGENT=USER_AGENT,
        GDAL_HTTP_CONNECTTIMEOUT=TIMEOUT_SECONDS,
        GDAL_HTTP_LOW_SPEED_TIME=TIMEOUT_SECONDS,
        GDAL_HTTP_LOW_SPEED_LIMIT=1,
        # GDAL would remember a failure for as long as a notebook runs.
        CPL_VSIL_CURL_NON_CACHED=location,
        # It would also remember a redirect to a signed address, and send the password there.
        CPL_VSIL_CURL_USE_S3_REDIRECT="NO",
        **({"GDAL_HTTP_USERPWD": ":".join(login)} if login else {}),
    )
    try:
        patiently(lambda: probe(entry), progress)
        with settings, _Remote(entry, location, progress) as remote:
            source = remote.ask(lambda source: source)
            if login and server and source.driver == "VRT":
                _check_tiles_stay(source, server.url)
            _copy(entry, source, remote.read, area, target, progress)
    except Fault as fault:
        raise unavailable(entry, str(fault)) from None


def _check_tiles_stay(mosaic: DatasetReader, server: str) -> None:
    """GDAL would send the mirror's password to any host that a mosaic names."""
    listing = ElementTree.fromstring(mosaic.tags(ns="xml:VRT")["xml:VRT"])
    for name in (it.text or "" for it in listing.iter("SourceFilename")):
        if "://" in name and not name.removeprefix("/vsicurl/").startswith(f"{server}/"):
            raise Fault("it lists tiles on another host, which must not get the mirror's password")


class _Remote(ExitStack):
    """A raster on a server, opened anew after a fault, so that only one block is read again."""

    def __init__(self, entry: Entry, location: str, progress: Progress) -> None:
        super().__init__()
        self._entry, self._location, self._progress = entry, location, progress
        self._source: DatasetReader | None = None

    def read(self, window: Window) -> np.ndarray:
        return self.ask(lambda source: source.read(1, window=window))

    def ask(self, question: Callable[[DatasetReader], Any]) -> Any:
        def attempt() -> Any:
            try:
                self._source = self._source or self.enter_context(rasterio.open(self._location))
                return question(self._source)
            except RasterioError as error:
                self.close()
                self._source = None
                # GDAL does not pass on how long a busy server wants us to wait; this does.
                probe(self._entry)
                raise Fault(str(error.__cause__ or error).rstrip("."), passing=True) from None

        return patiently(attempt, self._progress)


def copy_masked(entry: Entry, area: Area, target: Path, progress: Progress) -> None:
    """Copy the area of a file that marks no gaps, with the gaps of its `valid_where`."""
    twin = find_entry(str(entry.valid_where))
    gap = twin.read["nodata"]
    with ExitStack() as files:
        source, mask = (
            files.enter_context(rasterio.open(obtain(one, progress))) for one in (entry, twin)
        )

        def read(window: Window) -> np.ndarray:
            return np.where(mask.read(1, window=window) == gap, gap, source.read(1, window=window))

        marked = entry.model_copy(update={"read": entry.read | {"nodata": gap}})
        _copy(marked, source, read, area, target, progress)


def write_blocks(
    target: Path,
    profile: dict[str, Any],
    blocks: Iterable[tuple[Window, np.ndarray]],
    scaling: tuple[float, float] = (1, 0),
) -> None:
    """Write a raster of one band, and read it back: a tile lost to a full disk reads as a gap."""
    checksums = []
    try:
        with rasterio.open(target, "w", count=1, **_TILED, **profile) as raster:
            raster.scales, raster.offsets = scaling[:1], scaling[1:]
            for window, values in blocks:
                raster.write(stored := values.astype(profile["dtype"]), 1, window=window)
                checksums.append((window, zlib.crc32(stored.data)))
        with rasterio.open(target) as raster:
            whole = all(zlib.crc32(raster.read(window=at)) == crc for at, crc in checksums)
    except RasterioError as error:
        raise WriteError.of(f"A layer in {target.parent}", error.__cause__ or error) from None
    if not whole:
        raise WriteError.of(f"A layer in {target.parent}")


def blocks_meeting(windows: Iterable[Window], whole: Window) -> list[Window]:
    """The small blocks of `whole` that any of the windows meets, each once, row by row."""
    corners: set[tuple[int, int]] = set()
    for window in windows:
        spans = zip(window.toranges(), (whole.row_off, whole.col_off), strict=True)
        rows, columns = (
            range(start - (start - origin) % PATCH_BLOCK, end, PATCH_BLOCK)
            for (start, end), origin in spans
        )
        corners.update(product(rows, columns))
    blocks = (Window(column, row, PATCH_BLOCK, PATCH_BLOCK) for row, column in sorted(corners))
    return [block.intersection(whole) for block in blocks if intersect(block, whole)]


def _copy(
    entry: Entry,
    source: DatasetReader,
    read: Callable[[Window], np.ndarray],
    area: Area,
    target: Path,
    progress: Progress,
) -> None:
    crs = entry.read.get("crs") or source.crs.to_wkt()
    scattered = isinstance(area, Patches)
    points = 11 if scattered else 201
    windows = [it for box in boxes_of(area) for it in _window(source, crs, box, points)]
    if not windows:
        raise IsoscapeError(f"{entry.name} does not cover the region; take it out of the recipe.")
    whole = union(*windows)
    if scattered:
        blocks = blocks_meeting(windows, whole)
    else:
        blocks = [block for window in windows for block in subdivide(window, BLOCK, BLOCK)]
    profile = {
        **({"blockxsize": PATCH_BLOCK, "blockysize": PATCH_BLOCK} if scattered else {}),
        "width": whole.width,
        "height": whole.height,
        "transform": source.window_transform(whole),
        "crs": crs,
        "dtype": source.dtypes[0],
        "nodata": entry.read.get("nodata", source.nodata),
    }
    stage = f"Reading the region from {entry.member or entry.file}"

    def copied() -> Iterator[tuple[Window, np.ndarray]]:
        for done, block in enumerate(blocks):
            progress(stage, done, len(blocks))
            column, row = block.col_off - whole.col_off, block.row_off - whole.row_off
            yield Window(column, row, block.width, block.height), read(block)

    write_blocks(target, profile, copied(), (source.scales[0], source.offsets[0]))
    progress(stage, len(blocks), len(blocks))


def _window(source: DatasetReader, crs: str, box: Bounds, points: int) -> Iterator[Window]:
    """The source's cells around a box, if it has any."""
    x, y = transformer(LONLAT, crs).transform(*lattice(box, points))
    known = np.isfinite(x) & np.isfinite(y)
    if not known.any():
        return
    columns, rows = apply_affine(~source.transform, x[known], y[known])
    left, top = max(math.floor(columns.min()) - 2, 0), max(math.floor(rows.min()) - 2, 0)
    right = min(math.ceil(columns.max()) + 2, source.width)
    bottom = min(math.ceil(rows.max()) + 2, source.height)
    if left < right and top < bottom:
        yield Window(left, top, right - left, bottom - top)
