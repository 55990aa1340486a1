import geopandas
import numpy as np
import pytest
import rasterio
from affine import Affine

from isoscape import Stack
from isoscape.recipe import Recipe


@pytest.fixture
def raster(tmp_path):
    """Write (band, row, column) or (row, column) values, given the top left corner."""

    def write(values, left, top, size, crs="EPSG:4326", name="layer.tif", **profile):
        bands = np.reshape(values, (-1, *np.shape(values)[-2:]))
        count, height, width = bands.shape
        transform = Affine(size, 0, left, 0, -size, top)
        with rasterio.open(
            tmp_path / name,
            "w",
            "GTiff",
            width,
            height,
            count,
            crs,
            transform,
            bands.dtype,
            **profile,
        ) as file:
            file.write(bands)
        return tmp_path / name

    return write


@pytest.fixture
def vector(tmp_path):
    def write(shapes, crs="EPSG:4326", name="units.gpkg", **columns):
        geopandas.GeoDataFrame(columns, geometry=list(shapes), crs=crs).to_file(tmp_path / name)
        return tmp_path / name

    return write


@pytest.fixture
def stack_of():
    def make(bounds, region=None, geology=None, derived=False, **covariates):
        tables = {"region": {"bounds": bounds, **(region or {})}, "covariates": covariates}
        tables["model"] = {"derived": derived}
        return Stack.from_recipe(Recipe.model_validate({**tables, "geology": geology}))

    return make


@pytest.fixture
def centres():
    """The longitude and latitude of every cell, straight from pyproj."""
    import pyproj

    def find(grid, crs="EPSG:4326"):
        to = pyproj.Transformer.from_crs(grid.crs, crs, always_xy=True)
        return to.transform(*np.meshgrid(grid.x, grid.y))

    return find
