"""From a stack to COGs in two steps: a file per chunk, then a COG per raster.

No two tasks write to the same file, and a chunk whose file is sound is not computed again.
"""

import json
import zipfile
from collections import Counter
from collections.abc import Iterator, Mapping
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path
from typing import NamedTuple, Protocol

import numpy as np
import rasterio
from rasterio.windows import Window

from isoscape.errors import IsoscapeError
from isoscape.export.cog import GDAL_CACHE_BYTES, Bands, write_cog
from isoscape.forest.storage import DAMAGE
from isoscape.grid import Grid
from isoscape.runtime.digests import digest
from isoscape.runtime.files import staged
from isoscape.runtime.progress import Progress
from isoscape.runtime.runner import Runner
from isoscape.stack.cells import Cells
from isoscape.stack.model import Stack

SMALLEST_CHUNK, LARGEST_CHUNK = 16, 4096
MOST_CHUNKS = 250_000


class RasterFile(NamedTuple):
    """A file to write: its bands, and the product's arrays that fill them in turn."""

    bands: Bands
    arrays: tuple[str, ...]
    only_if: str = "cells"
    """The count that must be above zero for the file to be written."""


class Batch(NamedTuple):
    """A product's values for some cells."""

    kept: np.ndarray | slice
    """Which of the cells have values."""
    arrays: Mapping[str, np.ndarray]
    """Each is (cell) or (band, cell), over the kept cells."""
    counts: Mapping[str, int]


class RasterSet(Protocol):
    """What is made of a stack's cells."""

    @property
    def masked(self) -> bool:
        """Whether only cells in the stack's mask are wanted."""

    @property
    def rasters(self) -> Mapping[str, RasterFile]:
        """The files, by name."""

    def compute(self, stack: Stack, cells: Cells) -> Batch: ...


@dataclass(frozen=True)
class ChunkedWriter:
    """A product's way from a stack, through the folder `chunks`, to COGs in `results`."""

    stack: Stack
    product: RasterSet
    chunk: int
    chunks: Path
    results: Path

    def run(self, runner: Runner, progress: Progress) -> Counter[str]:
        """Write the COGs, and return the product's counts with that of its `cells`."""
        windows, mask = self.stack.grid.windows(self.chunk), self.stack.mask
        if mask and self.product.masked:
            windows = [window for window in windows if len(mask.near(window))]
        with (
            rasterio.Env(GDAL_CACHEMAX=GDAL_CACHE_BYTES),
            runner.sharing(self, f"isoscape-{digest(str(self.results))}") as run,
        ):
            counts = run(_chunk, windows, "Computing chunks", progress)
            totals = sum(counts, Counter[str]())
            filled = [window for window, its in zip(windows, counts, strict=True) if its["cells"]]
            rasters = self.product.rasters
            # The largest first, so that no core is left with one at the end.
            names = sorted(rasters, key=lambda name: -bytes_per_cell(rasters[name].bands))
            files = [(name, filled) for name in names if totals[rasters[name].only_if]]
            run(_cog, files, "Writing COGs", progress)
        return totals

    def chunk_file(self, window: Window) -> Path:
        """Where a chunk's values are kept."""
        return self.chunks / f"{window.row_off}-{window.col_off}.npz"


def check_chunk(chunk: int, grid: Grid) -> None:
    """Stop unless the chunk size is sensible for the grid."""
    smallest = max(SMALLEST_CHUNK, int(np.sqrt(grid.shape[0] * grid.shape[1] / MOST_CHUNKS)))
    if not smallest <= chunk <= LARGEST_CHUNK:
        raise IsoscapeError(
            f"The chunk size is {chunk}; on this grid it must be {smallest} to {LARGEST_CHUNK}."
        )


def bytes_per_cell(bands: Bands) -> int:
    """Before compression."""
    return len(bands.descriptions) * np.dtype(bands.dtype).itemsize


def _chunk(job: ChunkedWriter, window: Window) -> Counter[str]:
    path = job.chunk_file(window)
    with suppress(*DAMAGE), zipfile.ZipFile(path) as archive, np.load(path) as kept:
        if archive.testzip() is None:
            return Counter(json.loads(str(kept["counts"])))
    if not job.chunks.is_dir():
        raise IsoscapeError(f"A worker cannot see {job.chunks}; it needs a shared file system.")
    counts, parts = Counter[str](), []
    with rasterio.Env(GDAL_CACHEMAX=GDAL_CACHE_BYTES):
        for flat, cells in job.stack.cells_in(window, masked=job.product.masked):
            batch = job.product.compute(job.stack, cells)
            named = {f"array {name}": values for name, values in batch.arrays.items()}
            parts.append({"cells": flat[batch.kept].astype(np.uint32), **named})
            counts.update(batch.counts, cells=len(parts[-1]["cells"]))
    if parts:
        arrays = {name: np.concatenate([part[name] for part in parts], -1) for name in parts[0]}
        with staged(path) as temporary:
            np.savez(temporary, allow_pickle=False, counts=json.dumps(counts), **arrays)
    return counts


def _cog(job: ChunkedWriter, file: tuple[str, list[Window]]) -> None:
    name, windows = file
    raster = job.product.rasters[name]
    write_cog(job.results / name, job.stack.grid, _blocks(job, raster, windows), raster.bands)


def _blocks(
    job: ChunkedWriter, raster: RasterFile, windows: list[Window]
) -> Iterator[tuple[Window, np.ndarray]]:
    bands = raster.bands
    for window in windows:
        with np.load(job.chunk_file(window)) as kept:
            cells = kept["cells"].astype(np.intp)
            rows = [row for name in raster.arrays for row in np.atleast_2d(kept[f"array {name}"])]
        planes = np.full((len(rows), window.height * window.width), bands.nodata, bands.dtype)
        for plane, row in zip(planes, rows, strict=True):
            plane[cells] = row
        yield window, planes
