"""How fast `isoscape local` answers, as a whole command, and whether `assign` agrees with it.

python -m benchmarks.local europe BUILD   # 1,000 sites on a build of Western Europe
python -m benchmarks.local world          # one site on a simulated 1 km world
"""

import resource
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import numpy as np
import pandas as pd
import rasterio

import isoscape
from isoscape.assignment import FindSite, Specimen, open_landscape
from isoscape.assignment.landscape.assumptions import Assumptions
from isoscape.assignment.landscape.maps import open_isotopes
from isoscape.assignment.landscape.reading import read_landscape
from isoscape.assignment.locality.rule import LocalRule
from isoscape.distribution.cells import STORED_LEVELS, encode
from isoscape.export.cog import TILE
from isoscape.formats.layout import DISTRIBUTION_FORMAT, DISTRIBUTION_TAG
from isoscape.isotopes import STRONTIUM
from isoscape.runtime.progress import silent


def run(build, sites):
    with tempfile.TemporaryDirectory() as folder:
        sites.to_csv(table := Path(folder, "sites.csv"), index=False)
        command = [sys.executable, "-m", "isoscape", "local", build, table, "-o", f"{folder}/out"]
        before, start = resource.getrusage(resource.RUSAGE_CHILDREN), time.perf_counter()
        subprocess.run(command, check=True, capture_output=True)
        after = resource.getrusage(resource.RUSAGE_CHILDREN)
    cpu = after.ru_utime + after.ru_stime - before.ru_utime - before.ru_stime
    return f"{cpu:.1f} CPU s, {time.perf_counter() - start:.1f} s on the clock"


def europe(build):
    with rasterio.open(Path(build, "mean.tif")) as raster:
        grid, land = isoscape.Grid.of(raster), np.argwhere(raster.read_masks(1))
    lon, lat = grid.to_lonlat(*np.random.default_rng(0).choice(land, 1000).T + 0.5)
    sites = pd.DataFrame({"lon": lon, "lat": lat})
    print(f"One site, which also compiles: {run(build, sites[:1])}")
    print(f"1,000 sites at 0, 10 and 50 km (target: 10 s): {run(build, sites)}")
    agreed = [*agreements(build, sites)]
    print(f"Verdicts that agree with the range, just by its ends: {sum(agreed)} of {len(agreed)}")


def agreements(build, sites):
    """`assign`'s test on the whole map, at 0.000002 inside and outside what `local` wrote."""
    with tempfile.TemporaryDirectory() as folder:
        ranges = isoscape.local(build, sites, folder, km=10).ranges
    landscape = open_landscape(build)
    for row in ranges.itertuples():
        rule = LocalRule.of_map(FindSite(landscape, (row.lon, row.lat)).near)
        for value in np.add.outer([row.lower95, row.upper95], [-2e-6, 2e-6]).ravel():
            is_local = not rule.test(Specimen("", {"sr87_sr86": value})).excluded_by
            yield is_local == (row.lower95 < value < row.upper95)


def simulate_world(folder):
    """The 1 km grid of the world, with the same simulated values on a band of 138 million cells."""
    grid = isoscape.Grid.from_bounds((-180, -90, 180, 90))
    codes = encode(0.709 + 0.002 * np.array(STORED_LEVELS), STRONTIUM)
    layout = {"tiled": True, "blockxsize": TILE, "blockysize": TILE, "sparse_ok": True}
    layout |= {"compress": "deflate", "zlevel": 1, "crs": grid.crs, "transform": grid.transform}
    for name, values in (("distribution.tif", codes), ("mean.tif", np.float32([0.71]))):
        tile = np.tile(values[:, None, None], (TILE, TILE))
        size = *grid.shape[::-1], len(values)
        with rasterio.open(
            Path(folder, name), "w", "GTiff", *size, dtype=tile.dtype, **layout
        ) as it:
            it.update_tags(**{DISTRIBUTION_TAG: DISTRIBUTION_FORMAT})
            for window in grid.windows(TILE):
                if 4096 <= window.row_off < 12288 and 8192 <= window.col_off < 25088:
                    it.write(tile, window=window)
    return grid


def world():
    with tempfile.TemporaryDirectory() as folder:
        grid = simulate_world(folder)
        read = read_landscape(
            open_isotopes(folder, None), Assumptions(), None, silent, near=([(10, 20)], 50)
        )
        site = pd.DataFrame({"lon": [10], "lat": [20]})
        run(folder, site)
        print(f"One site, once compiled: {run(folder, site)}")
        print(f"Chunks read: {len(read.windows)} of {len(grid.windows(TILE)):,}")


if __name__ == "__main__":
    {"europe": europe, "world": world}[sys.argv[1]](*sys.argv[2:])
