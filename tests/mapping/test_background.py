"""Several tables, and other people's samples beyond the region, on the simulated island."""

import json
import re
import shutil

import geopandas as gpd
import numpy as np
import pandas as pd
import pytest
import rasterio

import isoscape
from isoscape import IsoscapeError, IsoscapeWarning

OWN = '[samples]\npath = "own.csv"\n'
OTHERS = '[background]\npath = "others.csv"\ncredit = "Others (2001)"\n'


@pytest.fixture(scope="module")
def whole(small_recipe):
    return isoscape.gather(small_recipe)


@pytest.fixture
def island(small_recipe, whole, tmp_path):
    """Writes recipes for the island's west. `own.csv` has 30 sites there; `others.csv` the rest."""
    folder = shutil.copytree(small_recipe.parent, tmp_path / "inputs")
    rows = whole.samples.rows[["id", "lon", "lat", "sr87_sr86", "substrate"]]
    own = rows["lon"].isin(whole.sites["lon"].nsmallest(30))
    rows[own].to_csv(folder / "own.csv", index=False)
    others = rows[~own].assign(study=np.where(rows["lon"][~own] > 0.3, "east", "middle"))
    others.to_csv(folder / "others.csv", index=False)
    _, south, _, north = whole.recipe.region.bounds

    def write(tables, region=""):
        text = re.sub(r"\[samples\]\n(.+\n)+", tables, small_recipe.read_text())
        bounds = [whole.recipe.region.bounds[0], south, -0.3, north]
        text = re.sub(r"bounds = .*", f"bounds = {bounds}\n{region}", text)
        (folder / "recipe.toml").write_text(text)
        return folder / "recipe.toml"

    write.folder = folder
    return write


def test_far_sites_get_the_covariates_that_a_map_of_their_land_would_give(island, whole):
    inputs = isoscape.gather(island(OWN + OTHERS))
    assert inputs.covariates == whole.covariates
    assert inputs.stack.grid.shape[1] < 0.5 * whole.stack.grid.shape[1]
    assert inputs.sites["background"].tolist() == [False] * 30 + [True] * 370
    columns = ["lon", "lat", "sr87_sr86", *whole.covariates]
    found = inputs.sites.sort_values(["lon", "lat"], ignore_index=True)
    pd.testing.assert_frame_equal(found[columns], whole.sites[columns])
    described = inputs.sites[["survey", "credit"]].drop_duplicates().to_numpy().tolist()
    assert described == [["own.csv", ""], ["middle", "Others (2001)"], ["east", "Others (2001)"]]


def test_a_build_keeps_its_extent_and_names_each_table(island, tmp_path):
    with (island.folder / "others.csv").open("a") as table:
        table.write("far,100,10,0.71,plant,east\nblank,0.5,-31,,plant,east\n")
    built = isoscape.build(island(OWN + OTHERS), tmp_path / "out", workers=1)
    with rasterio.open(built.folder / "mean.tif") as mean:
        assert mean.shape == isoscape.check(island(OWN)).grid.shape
    assert pd.read_csv(built.folder / "sites.csv")["background"].sum() == 370
    dropped = pd.read_csv(built.folder / "dropped.csv")
    assert dropped[["id", "table"]].to_numpy().tolist() == [
        ["far", "others.csv"],
        ["blank", "others.csv"],
    ]
    item = json.loads((built.folder / "item.json").read_text())["properties"]
    used = {it["name"]: it["used_by"] for it in item["isoscape:inputs"]}
    assert used["others.csv"] == ["background.path"]
    page = (built.folder / "report.html").read_text("utf-8")
    assert "Others (2001)" in page
    assert re.search(r">30 sites from \d+ samples; 0 rows were not used", page)
    assert re.search(r"In the background: 370 sites from \d+ samples; 2 rows were not used", page)


def test_a_sample_in_both_counts_once_though_it_was_rounded_and_renamed(island):
    own = pd.read_csv(island.folder / "own.csv")
    copies = own.round({"lon": 2, "lat": 2, "sr87_sr86": 4}).assign(id="", substrate="x")
    neighbour = own[:1].assign(id="new", sr87_sr86=0.7301)
    pd.concat([copies, neighbour]).to_csv(island.folder / "others.csv", index=False)
    inputs = isoscape.gather(island(OWN + OTHERS))
    assert inputs.samples.rows.query("background")["id"].tolist() == ["new"]
    assert set(inputs.samples.dropped["reason"]) == {"the same sample is in own.csv"}
    alone = isoscape.gather(island(OWN)).sites
    assert inputs.sites["sr87_sr86"].tolist() == [*alone["sr87_sr86"], 0.7301]


def test_a_background_that_only_repeats_the_samples_adds_nothing(island):
    inputs = isoscape.gather(island(OWN + '[background]\npath = "own.csv"\n'))
    assert inputs.sites["background"].tolist() == [False] * 30
    assert set(inputs.samples.dropped["table"]) == {"own.csv (background)"}


def test_several_tables_give_the_sites_of_one(island):
    own = pd.read_csv(island.folder / "own.csv")
    own[:25].to_csv(island.folder / "a.csv", index=False)
    own[20:].rename(columns={"lon": "A", "lat": "B"}).to_csv(island.folder / "b.csv", index=False)
    own[:2].assign(lon=40).to_csv(island.folder / "c.csv", index=False)
    tables = ['path = "a.csv"', 'path = "b.csv"\nlon = "A"\nlat = "B"', 'path = "c.csv"']
    split = isoscape.gather(island("".join(f"[[samples]]\n{it}\n" for it in tables)))
    one = isoscape.gather(island(OWN))
    pd.testing.assert_frame_equal(*(it.sites.drop(columns="survey") for it in (split, one)))
    assert set(split.sites["survey"]) == {"a.csv", "b.csv"}
    assert split.samples.dropped["table"].tolist() == ["b.csv"] * 5 + ["c.csv"] * 2


def test_a_map_in_a_local_crs_takes_sites_from_anywhere(island):
    recipe = island(OTHERS, 'crs = "EPSG:32730"')
    assert len(isoscape.check(recipe).inputs.sites) == 370


@pytest.mark.parametrize("layer", ["elevation", "geology"])
def test_a_layer_of_the_region_alone_is_named_with_the_sites_that_it_costs(island, layer):
    if layer == "geology":
        units = gpd.read_file(path := island.folder / "geology.gpkg")
        path.unlink()
        units.to_crs(4326).clip((-5, -40, -0.3, -20)).to_file(path)
    else:
        with rasterio.open(path := island.folder / "elevation.tif") as raster:
            west = raster.read()[:, :, : raster.width // 2]
            profile = raster.profile | {"width": west.shape[2]}
        with rasterio.open(path, "w", **profile) as raster:
            raster.write(west)
    others = pd.read_csv(island.folder / "others.csv").query("lon > 0.7")
    others.to_csv(island.folder / "others.csv", index=False)
    with pytest.warns(IsoscapeWarning, match=f"Only 0 of .* the layer {layer} has no value"):
        inputs = isoscape.gather(island(OWN + OTHERS))
    assert (len(inputs.sites), len(inputs.notes)) == (30, 1)
    assert len(inputs.samples.dropped) == len(others)
    with pytest.raises(IsoscapeError, match=r"others\.csv: no site has every covariate"):
        isoscape.gather(island(OTHERS))


@pytest.mark.parametrize(
    ("tables", "message"),
    [
        ('[[samples]]\npath = "own.csv"\n[[samples]]\npath = "no.csv"\n', r"samples\[2\]\.path: "),
        (OWN + OWN, r"head each with \[\[samples\]\]"),
        (OWN + OTHERS + 'survy = "study"\n', "background: unknown key 'survy'"),
        (OWN + OTHERS + 'survey = "paper"\n', r"others\.csv.*'paper'"),
        ("", r"no \[samples\].*\[background\]"),
    ],
)
def test_a_fault_names_its_table(island, tables, message):
    with pytest.raises(IsoscapeError, match=message):
        isoscape.gather(island(tables))


def test_own_samples_just_outside_the_bounds_train_the_model(island, whole):
    rows = whole.samples.rows[["id", "lon", "lat", "sr87_sr86"]]
    rows.to_csv(island.folder / "own.csv", index=False)
    inputs = isoscape.gather(island(OWN))
    km = (whole.sites["lon"] + 0.3) * 111.2 * np.cos(np.radians(whole.sites["lat"]))
    assert (km < 97).sum() <= len(inputs.sites) <= (km <= 100).sum() < 400
    columns = ["lon", "lat", "sr87_sr86", *whole.covariates]
    pd.testing.assert_frame_equal(inputs.sites[columns], whole.sites[columns][: len(inputs.sites)])
    assert inputs.samples.dropped["reason"].str.startswith("over 100 km outside the region").all()
    assert inputs.samples.remarks["reason"].str.startswith("outside the region").any()
