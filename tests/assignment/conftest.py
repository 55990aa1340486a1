import numpy as np
import pytest
import rasterio
from affine import Affine

from isoscape.assignment import open_landscape
from isoscape.distribution.cells import encode
from isoscape.export.cog import write_cog
from isoscape.grid import Grid
from isoscape.isotopes import STRONTIUM
from isoscape.mapping.raster_sets import distribution_bands

DEGREES = Affine(0.5, 0, 0, 0, -0.5, 60)


@pytest.fixture
def raster(tmp_path):
    """Write (row, column) or (band, row, column) values; by default half degrees from 0 E, 60 N."""

    def write(name, values, transform=DEGREES, crs="EPSG:4326", dtype="float64", **profile):
        values = np.array(values, dtype, ndmin=3)
        count, height, width = values.shape
        path = tmp_path / f"{name}.tif"
        with rasterio.open(
            path, "w", "GTiff", width, height, count, crs, transform, dtype, **profile
        ) as file:
            file.write(values)
        return path

    return write


@pytest.fixture
def fields():
    """A simulated mean that rises to the east, its SD, and a sea in the north-west."""
    random = np.random.default_rng(1)
    mean = np.linspace(0.706, 0.718, 40) + random.normal(0, 0.0005, (30, 40))
    sd = random.uniform(0.0004, 0.0015, mean.shape)
    mean[:6, :8] = np.nan
    return mean, sd


@pytest.fixture
def isoscape_file(raster, fields):
    return raster("isoscape", fields)


@pytest.fixture
def landscape(isoscape_file):
    return open_landscape(isoscape_file)


@pytest.fixture
def build(tmp_path, raster):
    """Write a build's folder from (level, row, column) quantiles."""

    def write(quantiles):
        folder = tmp_path / "build"
        folder.mkdir()
        grid = Grid("EPSG:4326", DEGREES, quantiles.shape[1:])
        codes = encode(quantiles.reshape(len(quantiles), -1), STRONTIUM)
        blocks = [(grid.windows(512)[0], codes)]
        write_cog(folder / "distribution.tif", grid, blocks, distribution_bands(STRONTIUM))
        raster("build/mean", quantiles.mean(axis=0))
        raster("build/sd", quantiles.std(axis=0))
        return folder

    return write
