"""The cells that a page holds: a build's own, or square blocks of them."""

import math
from contextlib import ExitStack, closing
from dataclasses import dataclass, replace
from itertools import groupby

import numpy as np
import rasterio
from affine import Affine
from rasterio.windows import Window

from isoscape.assignment.landscape.areas import cell_areas
from isoscape.builds.backdrop import preview_of
from isoscape.builds.cells import StoredQuantiles, check_windows
from isoscape.builds.stored import StoredBuild
from isoscape.errors import IsoscapeError, option
from isoscape.grid import Grid
from isoscape.page.mixing import knots_of, mixed
from isoscape.rasters.source import RasterSource
from isoscape.runtime.parallel import parallel_map
from isoscape.runtime.progress import Progress

USUAL_CELLS, MOST_CELLS = 800_000, 4_000_000
"""The first make a page that can be sent by mail, and the second one that a phone still opens."""

_MOST_PLACES = 2**28
"""Of the grid, mapped or not. A page keeps a bit for each."""
_WINDOW, _GDAL_CACHE = 1024, 128 * 2**20


@dataclass(frozen=True, eq=False)
class PageCells:
    """The mapped cells of `grid`, each of which stands for `factor` x `factor` of the build's."""

    grid: Grid
    factor: int
    index: np.ndarray
    """Their flat positions, rising."""
    knots: np.ndarray
    """The codes of their quantiles, by level and cell."""
    km2: np.ndarray
    """The mapped land in each."""
    extrapolating: np.ndarray
    """Whether the map extrapolates on most of that land."""


def coarsening(built: StoredBuild, cell_km: float | None) -> int:
    """How many of the build's cells make the side of one of the page's."""
    places, own_km = math.prod(built.grid.shape), built.grid.cell_km
    count = built.metrics.get("map", {}).get("cells")
    count = count or places * np.isfinite(preview_of(built).values).mean()

    def least(cells: int) -> int:
        return max(math.ceil(math.sqrt(max(count / cells, places / _MOST_PLACES))), 1)

    if cell_km is None:
        return least(USUAL_CELLS)
    finest, coarsest = least(MOST_CELLS), min(max(built.grid.shape), _WINDOW)
    if not (cell_km > 0 and finest <= (factor := max(np.rint(cell_km / own_km), 1)) <= coarsest):
        raise IsoscapeError(
            f"{option('cell_km')} is {finest * own_km:.3g} to {coarsest * own_km:.4g} for this "
            f"map, not {cell_km:g}; a page holds at most {MOST_CELLS:,} cells."
        )
    return int(factor)


def read_cells(
    built: StoredBuild, factor: int, workers: int | None, progress: Progress
) -> PageCells:
    """Read all of a build, one strip at a time."""
    fine = built.grid
    shape = math.ceil(fine.shape[0] / factor), math.ceil(fine.shape[1] / factor)
    grid = replace(fine, transform=fine.transform @ Affine.scale(factor), shape=shape)
    windows = fine.windows(factor * (_WINDOW // factor))
    names = ["distribution", "lower95", "upper95", *["applicability"] * built.has("applicability")]
    strips = [[*strip] for _, strip in groupby(windows, lambda it: it.row_off)]
    with built.stamps.reading():
        check_windows(built, names, windows)
        read = parallel_map(
            lambda strip: _read_strip(built, grid, factor, strip),
            strips,
            workers,
            "Reading the map",
            progress,
        )
    parts = [np.hstack(each) for each in zip(*(it for strip in read for it in strip), strict=True)]
    order = parts[0].argsort(kind="stable")
    return PageCells(grid, factor, *(part[..., order] for part in parts))


def _read_strip(
    built: StoredBuild, grid: Grid, factor: int, windows: list[Window]
) -> list[tuple[np.ndarray, ...]]:
    found = []
    with rasterio.Env(GDAL_CACHEMAX=_GDAL_CACHE), ExitStack() as files:
        stored, veil = files.enter_context(closing(StoredQuantiles(built))), None
        if built.has("applicability"):
            veil = RasterSource.plain(built.raster("applicability"))
            files.callback(veil.file.close)
        for window in windows:
            index, cells = stored.read(window)
            if len(index):
                veiled = veil.read(window).ravel()[index] > 1 if veil else 0 * index
                blocks, within = _blocks(window, index, factor)
                knots = knots_of(cells)
                knots = mixed(knots, blocks, built.quantity) if factor > 1 else knots
                found.append(_described(grid, within, blocks, knots, veiled, factor))
    return found


def _blocks(window: Window, index: np.ndarray, factor: int) -> tuple[np.ndarray, Window]:
    """Each cell's block, as a flat position in the coarse window that is given with them."""
    within = Window(*(math.ceil(it / factor) for it in window.flatten()))
    down = np.arange(window.height, dtype=np.int32) // factor * within.width
    across = np.arange(window.width, dtype=np.int32) // factor
    return (down[:, None] + across).ravel()[index], within


def _described(
    grid: Grid,
    within: Window,
    blocks: np.ndarray,
    knots: np.ndarray,
    veiled: np.ndarray,
    factor: int,
) -> tuple[np.ndarray, ...]:
    """The fields of `PageCells`, from `index` on."""
    held = np.flatnonzero(counts := np.bincount(blocks))
    rows, columns = np.divmod(held, within.width)
    index = (within.row_off + rows) * grid.shape[1] + within.col_off + columns
    # The middle of a block may lie outside the world's outline.
    km2 = np.nan_to_num(cell_areas(grid, within, held), nan=grid.cell_km**2)
    share = np.bincount(blocks, veiled)[held] / counts[held]
    return index, knots, km2 * counts[held] / factor**2, share > 0.5
