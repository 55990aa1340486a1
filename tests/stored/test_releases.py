"""What each release stored opens with the same values.

Each wrote its folder beside this file, from a simulated landscape and core. Reports, figures and
regions are left out for their size. Never write these files again.
"""

import json
import shutil
from pathlib import Path

import numpy as np
import pandas as pd
import pyproj
import pytest
import rasterio
import xarray as xr

import isoscape
from isoscape.simulation import write_landscape

STORED = Path(__file__).with_name("release-0.1.0")
SECOND = STORED.with_name("release-0.2.0")
each_release = pytest.mark.parametrize("release", [STORED, SECOND], ids=lambda it: it.name)


@each_release
def test_a_build_opens_whole(release):
    stored, folder = isoscape.open_build(release / "build/item.json"), release / "build"
    assert (stored.quantity.name, stored.recipe["model"]["trees"]) == ("sr87_sr86", 8)
    assert (
        stored.metrics == stored.model.metrics_ == json.loads((folder / "metrics.json").read_text())
    )
    sites = pd.read_csv(folder / "sites.csv").select_dtypes("number").dropna(axis=1, how="all")
    pd.testing.assert_frame_equal(stored.sites[[*sites]], sites)
    for name, layer in stored.maps.items():
        with rasterio.open(folder / f"{name}.tif") as raster:
            np.testing.assert_array_equal(layer, raster.read(1))


def test_the_second_releases_model_predicts_as_it_did():
    stored = isoscape.open_build(SECOND / "build")
    predicted = pd.read_csv(SECOND / "predicted.csv")
    again = stored.model.predict_maps(stored.sites[:40])
    pd.testing.assert_frame_equal(again, predicted, check_dtype=False, rtol=1e-6)


def test_the_second_releases_ranges_are_found_again(tmp_path):
    result = isoscape.local(SECOND / "build", SECOND / "teeth.csv", tmp_path, km=[0, 30])
    for name, found in {"local": result.ranges, "nearest": result.nearest}.items():
        stored = pd.read_csv(SECOND / f"local/{name}.csv").select_dtypes("number").dropna(axis=1)
        found = found.round({"area_km2": 3})  # as that release did
        np.testing.assert_allclose(found[[*stored]].astype(float), stored, rtol=1e-6)


def test_the_second_releases_recipe_builds_over_its_folder(tmp_path):
    shutil.copy(SECOND / "recipe.toml", recipe := write_landscape(tmp_path / "inputs"))
    folder = shutil.copytree(SECOND / "build", tmp_path / "out")
    assert len(isoscape.build(recipe, folder, overwrite=True).sites) == 400
    assert not list(folder.glob("*.kept*"))


def test_the_model_predicts_its_stored_maps_and_applicability(tmp_path):
    with np.load(STORED / "covariates.npz") as layers:
        covariates = xr.Dataset({name: (("y", "x"), layers[name]) for name in layers})
    stored, model = isoscape.open_maps(STORED / "build"), isoscape.Model.load(STORED / "build")
    model.save(tmp_path / "again.npz")
    mapped = stored["mean"].notnull().values
    assert (mapped.sum() > 200, model.trees, model.metrics_["sites"]) == (
        True,
        8,
        len(model.held_out_),
    )
    for opened in (model, isoscape.Model.load(tmp_path / "again.npz")):
        maps = opened.predict_maps(covariates)
        for name in ("mean", "median", "sd", "lower95", "upper95", "width95", "applicability"):
            np.testing.assert_array_equal(maps[name].values[mapped], stored[name].values[mapped])


@each_release
def test_its_distribution_gives_the_stored_assignment(release, tmp_path):
    result = isoscape.assign(release / "build", release / "teeth.csv", tmp_path)
    stored = pd.read_csv(release / "assignment/summary.csv")
    for column in ("fit_p", "region_km2", "best_lon", "best_lat"):
        np.testing.assert_allclose(result.summary[column], stored[column], rtol=1e-9)
    with (
        xr.open_dataarray(tmp_path / "posterior/A.tif") as new,
        xr.open_dataarray(release / "assignment/posterior/A.tif") as old,
    ):
        np.testing.assert_allclose(new, old, rtol=1e-6)


@each_release
def test_its_maps_give_local_ranges(release, tmp_path):
    result = isoscape.local(release / "build", release / "teeth.csv", tmp_path, km=0)
    site = result.ranges.iloc[0]
    for name in ("lower95", "upper95"):
        with rasterio.open(release / f"build/{name}.tif") as raster:
            to_grid = pyproj.Transformer.from_crs(4326, raster.crs, always_xy=True)
            ((stored,),) = raster.sample([to_grid.transform(site["lon"], site["lat"])])
        assert site[name] == pytest.approx(stored, abs=1e-5)
    assert len(result.nearest) == 10 * len(result.ranges)


def test_the_draws_give_the_stored_shares():
    shares = pd.read_csv(STORED / "fit/shares.csv")
    with xr.open_dataset(STORED / "fit/draws.nc") as draws:
        means = draws["share"].mean(["chain", "draw"]).values.ravel()
        model = isoscape.unmix.Model.model_validate_json(draws.attrs["specification"])
    np.testing.assert_allclose(means, shares["mean"], rtol=1e-6)
    again = isoscape.unmix.fit(STORED / "core.csv", model=model)
    np.testing.assert_allclose(again.shares["mean"], shares["mean"], atol=0.01)


def test_its_recipe_builds_over_its_folder_and_no_edit_is_lost(tmp_path):
    recipe = write_landscape(tmp_path / "inputs")
    shutil.copy(STORED / "recipe.toml", recipe)
    folder = shutil.copytree(STORED / "build", tmp_path / "out")
    (folder / "sites.csv").write_text("mine")
    with pytest.raises(isoscape.IsoscapeError, match="is not as the build"):
        isoscape.Model.load(folder)
    with pytest.raises(isoscape.IsoscapeError, match="results of `isoscape build`"):
        isoscape.write_stack(recipe, folder, overwrite=True)
    with pytest.warns(isoscape.IsoscapeWarning, match=r"sites\.kept1\.csv"):
        isoscape.build(recipe, folder, overwrite=True)
    assert (folder / "sites.kept1.csv").read_text() == "mine"
    assert not list(folder.glob("*.kept1.tif"))


def test_its_untouched_styles_make_way_and_an_edited_one_is_kept(tmp_path):
    recipe = write_landscape(tmp_path / "inputs")
    shutil.copy(STORED / "recipe.toml", recipe)
    folder = shutil.copytree(STORED / "build", tmp_path / "out")
    (folder / "sd.qml").write_text(
        (folder / "sd.qml").read_text("utf-8") + "<!-- mine -->", "utf-8"
    )
    with pytest.warns(isoscape.IsoscapeWarning, match=r"kept as sd\.kept1\.qml\.$"):
        isoscape.build(recipe, folder, overwrite=True)
    assert [it.name for it in folder.glob("*.kept*")] == ["sd.kept1.qml"]
