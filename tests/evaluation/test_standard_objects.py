"""GeoDataFrames and xarray's objects mean to a model what they mean to their own libraries."""

import tomllib

import geopandas as gpd
import numpy as np
import pandas as pd
import pytest
import rasterio
import rioxarray
import xarray as xr
from affine import Affine

import isoscape
from isoscape import IsoscapeError, Model

NAMES = ["age", "noise"]
pytestmark = pytest.mark.filterwarnings("error::isoscape.IsoscapeWarning")


@pytest.fixture(scope="module")
def sites(simulate):
    return simulate(120).set_axis(np.arange(120)[::-1] + 1000)


@pytest.fixture(scope="module")
def points(sites):
    shapes = gpd.points_from_xy(sites["lon"], sites["lat"], crs=4326)
    return gpd.GeoDataFrame(sites[NAMES], geometry=shapes).rename_geometry("place").to_crs(3857)


@pytest.fixture(scope="module")
def model(sites):
    return Model(10).fit(sites[NAMES], sites["sr87_sr86"], lon=sites["lon"], lat=sites["lat"])


@pytest.fixture(scope="module")
def cells(sites):
    """Six cells, as a table with their places."""
    lon, lat = sites["lon"].median().round(), sites["lat"].median().round()
    rows = pd.MultiIndex.from_product([[lat + 1, lat], lon + np.arange(3)], names=["lat", "lon"])
    return sites[NAMES][:6].round(1).set_axis(rows)


def test_a_geodataframes_points_are_places_and_no_covariate(model, sites, points):
    fitted = Model(10).fit(points, sites["sr87_sr86"])
    assert fitted.feature_names_in_.tolist() == NAMES
    assert fitted.metrics_["spatial"]["rmse"] == pytest.approx(model.metrics_["spatial"]["rmse"])
    pd.testing.assert_frame_equal(model.predict_maps(points), model.predict_maps(sites), rtol=1e-6)


def test_shapes_that_give_no_place_are_refused(model, points):
    with pytest.raises(IsoscapeError, match="has no CRS"):
        model.predict_maps(points.set_crs(None, allow_override=True))
    with pytest.raises(IsoscapeError, match="not points"):
        model.predict_maps(points.set_geometry(points.buffer(10)))


@pytest.mark.parametrize("as_bands", [False, True])
@pytest.mark.parametrize("names", [("lat", "lon"), ("latitude", "longitude")])
def test_dimensions_of_latitude_and_longitude(model, cells, names, as_bands):
    layers = cells.rename_axis(names).to_xarray()
    maps = model.predict_maps(layers.to_dataarray("band") if as_bands else layers)
    assert maps["sd"].dims == names
    right = model.predict_maps(cells.reset_index())["sd"]
    np.testing.assert_allclose(maps["sd"].to_series()[cells.index], right, rtol=1e-6)


def test_a_geotiff_of_bands_with_their_scales_and_no_data(model, cells, tmp_path):
    lat, lon = cells.index[0]
    stored = np.rint(cells.to_numpy().T * [[10], [100]]).astype("int32").reshape(2, 2, 3)
    stored[0, 0, 0] = -(2**30)
    corner = Affine(1, 0, lon - 0.5, 0, -1, lat + 0.5)
    with rasterio.open(
        tmp_path / "a.tif", "w", "GTiff", 3, 2, 2, 4326, corner, "int32", -(2**30)
    ) as file:
        file.write(stored)
        file.descriptions, file.scales = NAMES, (0.1, 0.01)
    right = model.predict_maps(cells.reset_index())["upper95"].mask(np.arange(6) == 0)
    with rioxarray.open_rasterio(tmp_path / "a.tif") as bands:
        np.testing.assert_allclose(model.predict_maps(bands)["upper95"].values.flat, right, 1e-6)
    with pytest.raises(IsoscapeError, match="covariates' names"):
        model.predict_maps(xr.DataArray(stored, dims=("band", "y", "x")))


def test_a_stacks_values_join_the_rows_that_they_are_of(small_recipe):
    inputs = isoscape.gather(small_recipe)
    some = inputs.sites[::-7]
    right = some["elevation"]
    pd.testing.assert_series_equal(inputs.stack.at(some["lon"], some["lat"])["elevation"], right)
    shapes = gpd.GeoSeries.from_xy(some["lon"], some["lat"], crs=4326).to_crs(3035)
    found = inputs.stack.at(shapes.to_frame("geometry"))
    pd.testing.assert_series_equal(found["elevation"], right)
    assert found.geometry.geom_equals(shapes).all()


def test_a_recipe_may_be_a_dict_but_init_needs_a_file(small_recipe, sites, tmp_path, monkeypatch):
    monkeypatch.chdir(small_recipe.parent)
    tables = tomllib.loads(small_recipe.read_text("utf-8"))
    pd.testing.assert_frame_equal(
        isoscape.gather(tables).sites, isoscape.gather(small_recipe).sites
    )
    with pytest.raises(IsoscapeError, match="the recipe: region: is missing"):
        isoscape.build({"samples": tables["samples"]}, tmp_path / "out")
    with pytest.raises(IsoscapeError, match="save the table"):
        isoscape.init(sites, tmp_path / "recipe.toml")
