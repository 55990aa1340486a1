"""How fast `isoscape local` answers, as a whole command.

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
from benchmarks.assignment import in_new_process, simulate_world
from isoscape.assignment import Isotope
from isoscape.assignment.reading import Assumptions, read_landscape
from isoscape.export import distribution
from isoscape.export.cog import TILE, Bands, write_cog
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


def world():
    with tempfile.TemporaryDirectory() as folder:
        in_new_process(simulate_world, folder)
        with rasterio.open(Path(folder, distribution.FILE_NAME)) as raster:
            grid = isoscape.Grid.of(raster)
        # Only the mean near the site is read, so the rest of it is left empty.
        row, column = np.ravel(grid.from_lonlat(np.array([10.0]), np.array([20.0])))
        near = [
            it
            for it in grid.windows(TILE)
            if np.hypot(it.row_off - row, it.col_off - column) < 2000
        ]
        blocks = ((it, np.full((TILE, TILE), 0.712, "float32")) for it in near)
        write_cog(Path(folder, "mean.tif"), grid, blocks, Bands(["mean"]))
        read = read_landscape(Isotope(folder), Assumptions(), None, silent, near=([(10, 20)], 50))
        print(f"One site: {run(folder, pd.DataFrame({'lon': [10], 'lat': [20]}))}")
        print(f"Chunks read: {len(read.windows)} of {len(grid.windows(TILE)):,}")


if __name__ == "__main__":
    {"europe": europe, "world": world}[sys.argv[1]](*sys.argv[2:])
