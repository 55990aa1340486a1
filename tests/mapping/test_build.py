import json
import shutil
import subprocess
import sys

import geopandas
import numpy as np
import pandas as pd
import pytest
import rasterio
import rasterio.features
from rio_cogeo import cog_validate

import isoscape
from isoscape import Forest, IsoscapeError
from isoscape.degrees import even_points
from isoscape.distribution.maps import MAPS
from isoscape.formats.layout import FILES


def read(path):
    with rasterio.open(path) as raster:
        return raster.read(1)


def sample(path, lon, lat):
    with rasterio.open(path) as raster:
        points = geopandas.points_from_xy(lon, lat, crs=4326).to_crs(raster.crs)
        return np.ravel(list(raster.sample(zip(points.x, points.y, strict=True))))


def check_maps(folder):
    for path in folder.glob("*.tif"):
        assert cog_validate(path, strict=True, quiet=True) == (True, [], [])
    maps = {name: read(folder / f"{name}.tif") for name in MAPS}
    mapped = np.isfinite(maps["mean"])
    for name, values in maps.items():
        assert values.dtype == np.float32
        assert np.array_equal(np.isfinite(values), mapped)
        assert (folder / f"{name}.qml").exists()
    lower, median, upper, sd = (maps[it][mapped] for it in ("lower95", "median", "upper95", "sd"))
    assert ((lower <= median) & (median <= upper) & (sd > 0)).all()
    np.testing.assert_array_equal(maps["width95"][mapped], upper - lower)
    return mapped


def copy_of(recipe, tmp_path, old="", new=""):
    copy = shutil.copytree(recipe.parent, tmp_path / "inputs") / "recipe.toml"
    assert old in copy.read_text()
    copy.write_text(copy.read_text().replace(old, new))
    return copy


def test_a_build_writes_sound_maps_and_all_that_goes_with_them(small_build):
    folder = small_build.folder
    mapped = check_maps(folder)
    written = {path.name for path in folder.iterdir() if path.name[0] != "."}
    assert written <= set(FILES) <= written | {"unseen_class.tif", "unseen_class.qml"}
    metrics, sites = json.loads((folder / "metrics.json").read_text("utf-8")), small_build.sites
    assert metrics["map"]["cells"] == mapped.sum()
    extrapolating = np.mean(read(folder / "applicability.tif")[mapped] > 1)
    assert metrics["map"]["extrapolating_share"] == pytest.approx(extrapolating)
    errors = sites["random_mean"] - sites["sr87_sr86"]
    assert metrics["random"]["rmse"] == pytest.approx(np.sqrt(np.mean(errors**2)))
    with rasterio.open(folder / "mean_sd.tif") as both:
        np.testing.assert_array_equal(
            both.read(), [read(folder / f"{it}.tif") for it in ("mean", "sd")]
        )


def test_sites_stack_model_and_map_agree(small_recipe, small_build, tmp_path):
    folder = small_build.folder
    stack = isoscape.write_stack(small_recipe, tmp_path, chunk=100)
    sites = pd.read_csv(folder / "sites.csv")
    for name in stack.names:
        found = sample(tmp_path / f"{name}.tif", sites["lon"], sites["lat"])
        np.testing.assert_allclose(sites[name], found, rtol=1e-7, err_msg=name)
    maps = Forest.load(folder / "model.npz").predict(stack.dataset(77)).compute()
    mapped = np.isfinite(read(folder / "mean.tif"))
    for name in MAPS:
        stored = read(folder / f"{name}.tif")[mapped]
        assert not (stored % 2**-18).any()
        # The width has the rounding of both its ends, and `maps` that of float32.
        most = 2**-18 if name == "width95" else 2**-19
        assert np.abs(maps[name].values[mapped] - stored).max() <= most + 2**-25


def test_every_row_is_used_or_listed(small_recipe, small_build, tmp_path):
    recipe = copy_of(small_recipe, tmp_path)
    table = pd.read_csv(recipe.with_name("samples.csv"))
    stack = small_build.inputs.stack
    lon, lat, _ = even_points(small_build.inputs.recipe.region.bounds, 5000)
    cells = stack.cells_at(lon, lat)
    complete = pd.DataFrame(stack.values(cells, stack.names)).notna().all(axis=1)
    coastal, at_sea = np.argmax(complete & (cells.filled_km > 2)), np.argmin(complete)
    extra = {
        "id": ["coastal", "at sea", "far", "typo"],
        "lon": [lon[coastal], lon[at_sea], 120, table["lon"][0]],
        "lat": [lat[coastal], lat[at_sea], 0, table["lat"][0]],
        "sr87_sr86": [0.709, 0.709, 0.709, 7.09],
    }
    pd.concat([table, pd.DataFrame(extra)]).to_csv(recipe.with_name("samples.csv"), index=False)
    result = isoscape.build(recipe, tmp_path / "out")
    dropped = pd.read_csv(result.folder / "dropped.csv").set_index("id")
    assert result.sites["n_samples"].sum() + len(dropped) == len(table) + 4
    assert dropped["row"].to_dict() == {
        "at sea": len(table) + 3,
        "far": len(table) + 4,
        "typo": len(table) + 5,
    }
    assert "no value within fill_km of bedrock_median" in dropped["reason"]["at sea"]
    remarks = pd.read_csv(result.folder / "remarks.csv").set_index("id")
    assert "outside the mask" in remarks["reason"]["coastal"]


def test_a_class_that_no_site_has_is_mapped_and_flagged(small_recipe, small_build, tmp_path):
    recipe, sites = copy_of(small_recipe, tmp_path), small_build.sites
    points = small_build.inputs.mapped_points
    gaps = np.hypot(*(points[it].values[:, None] - sites[it].values for it in ("lon", "lat")))
    lonely = points.iloc[[gaps.min(axis=1).argmax()]]
    with rasterio.open(recipe.with_name("landcover.tif"), "r+") as raster:
        point = geopandas.points_from_xy(lonely["lon"], lonely["lat"], crs=4326).to_crs(raster.crs)
        (row, column), classes = raster.index(point.x[0], point.y[0]), raster.read(1)
        classes[row - 2 : row + 3, column - 2 : column + 3] = 77
        raster.write(classes, 1)
    result = isoscape.build(recipe, tmp_path / "out")
    assert sample(result.folder / "unseen_class.tif", lonely["lon"], lonely["lat"]) == [1]
    assert np.isfinite(sample(result.folder / "mean.tif", lonely["lon"], lonely["lat"]))
    flagged = (read(result.folder / "unseen_class.tif") == 1).sum()
    assert 0 < result.metrics["map"]["unseen_class_cells"] == flagged < 100


@pytest.mark.parametrize(
    ("old", "new", "message"),
    [
        ('"dust.tif"', '"dusk.tif"', "dusk.tif does not exist"),
        ('"dust.tif"', '"samples.csv"', "covariates.dust: .* cannot be read as a raster"),
        ("trees =", "tress =", "unknown key 'tress'; did you mean 'trees'"),
        ("resolution = 1000", "resolution = 0.01", "the limit is 10,000,000,000"),
        (
            '[samples]\npath = "samples.csv"',
            '[covariates.spare]\npath = "dust.tif"',
            r"has no \[samples\]",
        ),
        ('"dust.tif"', '"dust.tif"\nscale = -1', "rows lack dust"),
    ],
)
def test_bad_input_is_refused_before_long_work(small_recipe, tmp_path, old, new, message):
    def no_long_work(stage, done, total):
        assert stage == "Reading the inputs"

    with pytest.raises(IsoscapeError, match=message):
        isoscape.build(
            copy_of(small_recipe, tmp_path, old, new), tmp_path / "out", progress=no_long_work
        )


def test_the_command_gives_one_line_when_no_site_is_in_the_region(
    small_recipe, tmp_path, run_isoscape
):
    recipe = copy_of(small_recipe, tmp_path)
    recipe.with_name("samples.csv").write_text("lon,lat,sr87_sr86\n120,5,0.71\n")
    run = run_isoscape("build", recipe, "-o", tmp_path / "out")
    assert (run.returncode, run.stderr.count("\n")) == (2, 1)
    assert "has no site in the region" in run.stderr


def test_no_job_replaces_its_own_inputs(small_recipe, tmp_path):
    recipe = copy_of(small_recipe, tmp_path, "samples.csv", "sites.csv")
    recipe.with_name("samples.csv").rename(recipe.with_name("sites.csv"))
    with pytest.raises(IsoscapeError, match=r"dust.tif is an input"):
        isoscape.write_stack(recipe, recipe.parent, overwrite=True)
    with pytest.raises(IsoscapeError, match=r"sites.csv is an input"):
        isoscape.build(recipe, recipe.parent, overwrite=True)


def test_the_demo_recovers_its_known_truth(tmp_path):
    result = isoscape.demo(tmp_path)
    check_maps(tmp_path)
    points = result.build.inputs.mapped_points
    truth, mean, lower, upper = (
        sample(tmp_path / f"{name}.tif", points["lon"], points["lat"])
        for name in ("inputs/truth", "mean", "lower95", "upper95")
    )
    assert 1 - np.nanmean((mean - truth) ** 2) / np.nanvar(truth) > 0.8
    assert result.rmse == pytest.approx(np.sqrt(np.nanmean((mean - truth) ** 2)), rel=0.3)
    assert np.mean((lower <= truth) & (truth <= upper)) > 0.9


def test_help_needs_none_of_the_scientific_stack():
    code = "import sys, isoscape.cli; print({'numpy', 'pandas', 'rasterio'} & set(sys.modules))"
    assert subprocess.check_output([sys.executable, "-c", code], text=True) == "set()\n"
