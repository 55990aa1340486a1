"""Small rasters and builds, and real QGIS to open them in."""

import json
import os
import subprocess
from functools import partial
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
import rasterio
from affine import Affine
from scipy.special import ndtri

from isoscape.distribution.cells import STORED_LEVELS, encode
from isoscape.export.cog import Bands, write_cog
from isoscape.formats import layout
from isoscape.grid import Grid
from isoscape.isotopes import STRONTIUM

SYSTEM_PYTHON = Path("/usr/bin/python3")


@pytest.fixture(scope="session")
def qgis_python(tmp_path_factory):
    """Run a script in real headless QGIS, and give the JSON that it prints."""
    home = str(tmp_path_factory.mktemp("qgis"))
    environment = {"PATH": os.defpath, "LANG": "C.UTF-8", "QT_QPA_PLATFORM": "offscreen"}
    environment |= {"HOME": home, "XDG_RUNTIME_DIR": home}

    def run(*arguments, **settings):
        command, options = [SYSTEM_PYTHON, *arguments], {"text": True, "timeout": 600}
        return subprocess.run(command, capture_output=True, env=environment | settings, **options)

    if os.name == "nt" or not SYSTEM_PYTHON.exists() or run("-c", "import qgis").returncode:
        pytest.skip(f"QGIS is absent from {SYSTEM_PYTHON}; install Debian's python3-qgis")

    def probe(script, *arguments, **settings):
        result = run(Path(__file__).parent / script, *arguments, **settings)
        assert result.returncode == 0, result.stderr
        return json.loads(result.stdout)

    return probe


@pytest.fixture(scope="session")
def in_qgis(qgis_python):
    """Open projects and rasters, through qgis_probe.py."""
    return partial(qgis_python, "export/qgis_probe.py")


@pytest.fixture(scope="session")
def write_raster():
    """Write an array as a COG, by default in 1 km Eckert IV cells over France."""

    def write(path, values, grid=None, **options):
        grid = grid or Grid("ESRI:54012", Affine(1000, 0, 0, 0, -1000, 5_800_000), values.shape)
        blocks = [(window, values[window.toslices()]) for window in grid.windows(1024)]
        write_cog(path, grid, blocks, Bands([path.stem], **options))
        return path

    return write


@pytest.fixture(scope="session")
def simulate_build(write_raster):
    """A build's files: ratios rise eastwards, the top rows are sea, the south is extrapolated."""

    def simulate(folder, bounds=(0, 44, 6, 48), resolution=5000, crs="ESRI:54012"):
        folder.mkdir(parents=True, exist_ok=True)
        grid = Grid.from_bounds(bounds, resolution, crs)
        south, east = np.meshgrid(*(np.linspace(0, 1, n) for n in grid.shape), indexing="ij")
        mean = np.where(south < 0.1, np.nan, 0.707 + 0.002 * east + 0.012 * east**4)
        sd = (mean - 0.705) / 8
        maps = {"mean": mean, "median": mean - sd / 4, "sd": sd, "width95": 5 * sd}
        maps |= {"lower95": mean - 2 * sd, "upper95": mean + 3 * sd}
        maps["applicability"] = np.where(np.isnan(mean), np.nan, south / 0.75)
        for name, values in maps.items():
            write_raster(folder / f"{name}.tif", values.astype("float32"), grid)
        flags = {"dtype": "uint8", "nodata": 255, "overviews": "nearest"}
        write_raster(folder / "unseen_class.tif", (east > 0.9).astype("uint8"), grid, **flags)
        rows, columns = np.array([[0.3, 0.5, 0.6], [0.2, 0.5, 0.8]]) * np.c_[list(grid.shape)]
        lon, lat = grid.to_lonlat(rows, columns)
        sites = pd.DataFrame({"lon": lon, "lat": lat, "sr87_sr86": [0.7025, 0.709, 0.79]})
        sites.to_csv(folder / "sites.csv", index=False, lineterminator="\r\n")
        return folder

    return simulate


@pytest.fixture(scope="session")
def normal_build(write_raster):
    """A build's rasters, for cells that are normal. `means` takes the longitudes and latitudes."""

    def write(folder, grid: Grid, means, sd=0.0005):
        folder.mkdir(parents=True)
        mean = means(*grid.to_lonlat(*(np.indices(grid.shape) + 0.5)))
        for name, score in {"mean": 0, "lower95": -1.96, "upper95": 1.96}.items():
            write_raster(folder / f"{name}.tif", (mean + score * sd).astype("float32"), grid)
        codes = encode(mean + sd * ndtri(STORED_LEVELS)[:, None, None], STRONTIUM)
        about = {"crs": grid.crs, "transform": grid.transform, "dtype": "uint16", "count": 7}
        with rasterio.open(
            folder / "distribution.tif", "w", "GTiff", *grid.shape[::-1], **about
        ) as it:
            it.write(codes)
            it.update_tags(**{layout.DISTRIBUTION_TAG: layout.DISTRIBUTION_FORMAT})
        return mean

    return write
