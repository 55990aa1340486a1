"""Warping to 1 km beside GDAL's WarpedVRT with its defaults: CPU seconds, on one core.

    python -m benchmarks.speed.warping [FOLDER]

The sources are simulated, and are kept in FOLDER if one is given. Both sides open the file, decode
it and fill the same array. GDAL is timed on the whole array and by chunks, and its better time
counts. `decoding` is GDAL's time to read the pixels under the cells and do nothing with them.
"""

import sys
import tempfile
import time
from contextlib import closing
from pathlib import Path

import numpy as np
import pandas as pd
import rasterio
from rasterio.enums import Resampling
from rasterio.vrt import WarpedVRT
from rasterio.windows import Window

from benchmarks.speed.fine_sources import HOMOLOSINE, detail, land_cover, towns_and_lakes, write
from isoscape import Grid, Stack
from isoscape.degrees import lattice, with_margin
from isoscape.export.cog import GDAL_CACHE_BYTES
from isoscape.recipe import Recipe
from isoscape.runtime.parallel import DEFAULT_CHUNK

BOUNDS = (2, 44, 13, 53)


def soil(window):
    return np.where(towns_and_lakes(window), -32768, 250 + 40 * detail(window, 2.2, seed=1))


def relief(window):
    return 1000 + 300 * detail(window, 3, seed=2)


CASES = {
    "250 m Homolosine": ("average", 250, HOMOLOSINE, soil, "int16", -32768),
    "3 arcsec": ("average", 3 / 3600, "EPSG:4326", relief, "int16", -32768),
    "300 m": ("mode", 1 / 360, "EPSG:4326", land_cover, "uint8", 230),
    "30 arcsec": ("bilinear", 30 / 3600, "EPSG:4326", relief, "int16", -32768),
}


def ours(stack: Stack) -> np.ndarray:
    values = np.full(stack.grid.shape, np.nan, np.float32)
    with rasterio.Env(GDAL_CACHEMAX=GDAL_CACHE_BYTES), closing(stack):
        for window in stack.grid.windows(DEFAULT_CHUNK):
            plane = np.full(window.height * window.width, np.nan, np.float32)
            for flat, cells in stack.cells_in(window, masked=False):
                plane[flat] = stack.values(cells, ["layer"])["layer"]
            values[window.toslices()] = plane.reshape(window.height, window.width)
    return values


def gdal(path: Path, grid: Grid, method: str, chunk: int) -> np.ndarray:
    target = {"crs": grid.crs, "transform": grid.transform, "resampling": Resampling[method]}
    target |= {"height": grid.shape[0], "width": grid.shape[1]}
    with rasterio.open(path) as source, WarpedVRT(source, **target) as warped:
        values = np.empty(grid.shape, source.dtypes[0])
        for window in grid.windows(chunk):
            values[window.toslices()] = warped.read(1, window=window)
    return values


def blocks_under(path: Path, grid: Grid) -> list[Window]:
    with rasterio.open(path) as source:
        places = Grid.of(source).from_lonlat(*grid.to_lonlat(*lattice((0, 0, *grid.shape), 300)))
        height, width = source.block_shapes[0]
    blocks = np.unique(np.column_stack(places) // (height, width), axis=0)
    return [Window(column * width, row * height, width, height) for row, column in blocks]


def decode(path: Path, blocks: list[Window]) -> None:
    with rasterio.open(path) as source:
        for block in blocks:
            source.read(1, window=block)


def best(jobs: dict) -> tuple[dict, dict]:
    """Each job's least time of three, taken in turns, and its result."""
    times, results = dict.fromkeys(jobs, np.inf), {}
    for name, job in [*jobs.items()] * 3:
        start = time.process_time()
        results[name] = job()
        times[name] = min(times[name], time.process_time() - start)
    return times, results


def compare(name: str, folder: Path) -> dict[str, str]:
    method, size, crs, pixels, dtype, nodata = CASES[name]
    grid = Grid.from_bounds(BOUNDS)
    source = Grid.from_bounds(with_margin(grid.coverage(BOUNDS), 5), size, crs)
    path = write(folder / f"{name}.tif", source, pixels, dtype, nodata)
    layer = {"path": path, "categorical": method == "mode", "fill_km": 0}
    stack = Stack.from_recipe(Recipe(region={"bounds": BOUNDS}, covariates={"layer": layer}))
    blocks = blocks_under(path, grid)
    times, results = best(
        {
            "isoscape": lambda: ours(stack),
            "whole": lambda: gdal(path, grid, method, max(grid.shape)),
            "chunks": lambda: gdal(path, grid, method, DEFAULT_CHUNK),
            "decoding": lambda: decode(path, blocks),
        }
    )
    theirs = np.where(results["whole"] == nodata, np.nan, results["whole"])
    both = np.isfinite(theirs + results["isoscape"])
    errors = (results["isoscape"] - theirs)[both]
    spread = np.sqrt(np.mean(errors**2)) / theirs[both].std()
    seconds = min(times["whole"], times["chunks"])
    return {
        "source": f"{name}, {method}",
        "cells": f"{both.sum():,}",
        "decoding": f"{times['decoding']:.3f}",
        "GDAL": f"{seconds:.3f}",
        "isoscape": f"{times['isoscape']:.3f}",
        "times faster": f"{seconds / times['isoscape']:.2f}",
        "difference": f"{(errors != 0).mean():.1%} of cells"
        if method == "mode"
        else f"RMS {spread:.2%} of the SD",
        "gaps differ": f"{(np.isnan(theirs) != np.isnan(results['isoscape'])).mean():.2%}",
    }


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as temporary:
        folder = Path(sys.argv[1] if sys.argv[1:] else temporary)
        folder.mkdir(parents=True, exist_ok=True)
        print(pd.DataFrame([compare(name, folder) for name in CASES]).to_string(index=False))
