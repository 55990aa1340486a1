import geopandas as gpd
import numpy as np
import pytest
import rasterio

from isoscape.bedrock import model_units
from isoscape.recipe import read_recipe
from isoscape.samples import read_samples
from isoscape.simulation import FILES, SITES, write_landscape


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    return write_landscape(tmp_path_factory.mktemp("landscape")).parent


def test_the_files_are_ordinary_inputs(folder):
    assert {path.name for path in folder.iterdir()} == set(FILES)
    assert "SIMULATED" in (folder / "recipe.toml").read_text()
    recipe = read_recipe(folder / "recipe.toml")
    samples = read_samples(recipe.samples).within(recipe.region.bounds)
    assert (len(samples.sites()), len(samples.dropped)) == (SITES, 0)
    units = model_units(gpd.read_file(recipe.geology.path), recipe.geology)
    assert set(units["problem"]) == {""}
    assert units["description"].nunique() == 9


def test_samples_scatter_around_a_truth_that_follows_the_rocks(folder):
    rows = read_samples(read_recipe(folder / "recipe.toml").samples).rows
    points = gpd.GeoDataFrame(geometry=gpd.points_from_xy(rows["lon"], rows["lat"], crs=4326))
    with rasterio.open(folder / "truth.tif") as raster:
        points = points.to_crs(raster.crs)
        points["truth"] = np.ravel(list(raster.sample(points.get_coordinates().to_numpy())))
    errors = rows["sr87_sr86"].to_numpy() - points["truth"].to_numpy()
    assert abs(errors.mean()) < 1e-4 < errors.std() < 1e-3
    means = (
        points.sjoin(gpd.read_file(folder / "geology.gpkg")).groupby("lithology")["truth"].mean()
    )
    assert means["basalt"] < 0.706 < means["chalk"] < 0.709 < 0.715 < means["granite"]


def test_the_seed_decides_the_landscape(folder, tmp_path):
    def samples(seed):
        return (write_landscape(tmp_path / str(seed), seed).parent / "samples.csv").read_bytes()

    assert samples(0) == (folder / "samples.csv").read_bytes() != samples(1)
