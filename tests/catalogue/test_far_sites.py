"""What is fetched around a background's sites, and what is not."""

import numpy as np
import pandas as pd
import pyproj
import pytest
from hypothesis import given
from hypothesis import strategies as st

import isoscape
from isoscape import IsoscapeWarning
from isoscape.catalogue.area import Patches, patches_around, square_degrees
from isoscape.catalogue.network.tiles import (
    MOST_FAR_TILES,
    TILING,
    affordable_zoom,
    covering,
    lineage,
    pyramid,
)
from isoscape.catalogue.sample_tables import recognised
from isoscape.degrees import even_points, in_bounds
from isoscape.isotopes import STRONTIUM
from isoscape.recipe import SamplesSpec
from isoscape.samples.pooling import read_listed
from tests.catalogue.test_formats import LON, chelsa, write_raster  # noqa: F401
from tests.catalogue.test_maps import MACROSTRAT, serve_tiles, units  # noqa: F401

BACKGROUND = '[background]\npath = "others.csv"\n'


def write_others(folder, lon, lat):
    rows = {"lon": lon, "lat": lat, "sr87_sr86": np.linspace(0.708, 0.712, len(lon))}
    pd.DataFrame(rows).to_csv(folder / "others.csv", index=False)


@given(st.floats(-180, 180), st.floats(-90, 90), st.floats(1, 300))
def test_the_patches_hold_all_that_is_within_reach(lon, lat, km):
    patches = patches_around({"lon": [lon], "lat": [lat]}, km)
    bearings = np.arange(5, 360, 10)
    ring = pyproj.Geod(a=6371008.8).fwd([lon] * 36, [lat] * 36, bearings, [999 * km] * 36)
    assert np.any([in_bounds(box, *np.array(ring[:2])) for box in patches.boxes], axis=0).all()
    assert abs(lat) > 60 or square_degrees(patches) < 2.5 * (2 * km / 111 + 0.5) ** 2


def test_scattered_sites_take_a_lower_zoom_and_close_ones_keep_theirs():
    for bounds, zoom in [((-180, -60, 180, 70), 3), ((0, 45, 4, 48), 7)]:
        lon, lat, _ = even_points(bounds, 100)
        patches = patches_around({"lon": lon, "lat": lat}, 30)
        assert affordable_zoom(patches, 7) == zoom
        assert len(pyramid(patches, zoom)) <= MOST_FAR_TILES


def test_a_window_is_copied_around_each_site_once(chelsa, mirror, recipe, tmp_path):  # noqa: F811
    write_others(tmp_path, lon := [-179.9, -70.1, 2.1, 140.1], lat := [60.1, -30.1, 46.1, 10.1])
    tables = BACKGROUND + '[covariates.warmth]\ncatalogue = "chelsa-temperature"\n'
    estimate = isoscape.check(recipe(tables)).download_bytes
    expected = 290 - np.array(lat) / 2 + 10 * np.sin(np.radians(lon)) - 273.15
    np.testing.assert_allclose(isoscape.gather(recipe(tables)).sites["warmth"], expected, atol=0.1)
    assert 0 < mirror.sent < chelsa.stat().st_size / 2
    assert estimate > isoscape.check(recipe(tables.removeprefix(BACKGROUND))).download_bytes == 0
    mirror.asked.clear()
    isoscape.gather(recipe(tables))
    assert mirror.asked == []


@pytest.mark.parametrize("dated", [False, True])
def test_only_the_tiles_at_the_sites_are_asked_for(mirror, serve_tiles, recipe, tmp_path, dated):  # noqa: F811
    rocks = units((-20, 20, "sandstone", 10, 20), (90, 110, "granite", 300, 320))
    for zoom in (0, 5):
        serve_tiles(zoom, rocks)
    rocks[["lith", "geometry"]].to_file(tmp_path / "rocks.gpkg")
    write_others(tmp_path, [2, 96], [46, 45])
    own = '[geology]\npath = "rocks.gpkg"\nlithology = "lith"\ndated = "macrostrat"\n'
    sites = isoscape.gather(recipe(BACKGROUND + (own if dated else MACROSTRAT))).sites
    assert sites["age_max"].tolist() == sites["age_max_25km"].round().tolist() == [20, 320]
    columns = {int(key.split("/")[2]) for key in mirror.asked if key.startswith("macrostrat/5/")}
    assert columns == {15, 16, 24}


def test_a_dated_map_of_the_region_alone_costs_the_far_sites(serve_tiles, recipe, tmp_path):  # noqa: F811
    rocks = units((-20, 20, "sandstone", 10, 20), (90, 110, "granite", 300, 320))
    serve_tiles(0, rocks)
    rocks[:1][["lith", "geometry"]].to_file(tmp_path / "rocks.gpkg")
    write_others(tmp_path, [96, 97], [45, 45])
    (tmp_path / "own.csv").write_text("lon,lat,sr87_sr86\n2,46,0.7091\n")
    tables = '[samples]\npath = "own.csv"\n[geology]\npath = "rocks.gpkg"\nlithology = "lith"\n'
    tables += 'dated = { catalogue = "macrostrat", zoom = 0 }\n'
    with pytest.warns(IsoscapeWarning, match="the layer geology has no value at 2"):
        assert len(isoscape.gather(recipe(BACKGROUND + tables)).sites) == 1


def test_classes_and_masked_layers_reach_the_far_sites(
    mirror, recipe, zipped, change_entry, tmp_path
):
    for name in ("global-aridity", "global-pet"):
        change_entry(name, md5=None)
    write_raster(tmp_path / "dry/ai_v31_yr.tif", np.where(LON > 50, 6500, 100).astype("uint16"))
    write_raster(tmp_path / "dry/et0_v31_yr.tif", np.full(LON.shape, 900, "uint16"))
    mirror.serve("global-aridity", zipped(tmp_path / "dry"))
    (tmp_path / "glim").mkdir()
    glim = units((-20, 20, "scpu__", 0, 0), (90, 110, "pa____", 0, 0)).rename(
        columns={"lith": "Litho"}
    )
    glim = glim[["Litho", "geometry"]]
    glim.to_file(tmp_path / "glim/LiMW_GIS 2015.gdb", layer="GLiM_export", driver="OpenFileGDB")
    mirror.serve("glim", zipped(tmp_path / "glim"))
    write_others(tmp_path, [2, 96], [46, 45])
    tables = '[covariates.litho]\ncatalogue = "glim-litho"\n'
    tables += '[covariates.aridity]\ncatalogue = "global-aridity"\n'
    sites = isoscape.gather(recipe(BACKGROUND + tables)).sites
    np.testing.assert_allclose(sites[["litho", "aridity"]], [[611, 0.01], [900, 0.65]], rtol=1e-6)


@pytest.mark.parametrize("sheet", ["plantsoilmammal", "Database"])
def test_a_copy_of_the_compilation_is_cleaned_and_credited(shared, sheet):
    path = shared / "data/samples/bataille_2020.xlsx"
    spec = recognised(SamplesSpec(path=path, sheet=sheet))
    rows = read_listed("background", spec, STRONTIUM).rows
    assert rows.loc[rows["survey"].isin(["767", "768"]), "lat"].lt(0).all()
    assert (rows["lon"].between(43, 51) & rows["lat"].between(-26, -12)).sum() > 300
    assert not ((rows["survey"] == "729") & (rows["lon"] < 15)).any()
    (credit,) = set(rows.loc[rows["survey"] == "699", "credit"])
    assert "Willmes" in credit


def test_an_entrys_wrong_rows_stay_out_beside_the_users_own():
    spec = SamplesSpec(catalogue="bataille-world", exclude={"mine": [5]})
    assert {"mine", "Iceland, but placed in Scotland"} <= set(spec.exclude)
    assert SamplesSpec(catalogue="bataille-world", sheet="water").exclude == {}


@pytest.mark.parametrize("zoom", [0, 1, 3, 6])
def test_the_tiles_of_a_box_are_those_that_morecantile_finds(zoom):
    corners = np.random.default_rng(zoom).uniform((-180, -90), (180, 90), (40, 2, 2))
    boxes = [*np.sort(corners, axis=1).reshape(-1, 4).tolist(), (-180, -90, 180, 90)]
    for box in [*boxes, (0, 0, 45, 20), (-90, -30, 0, 0), (170, 86, 180, 90)]:
        expected = sorted(TILING.tiles(*box, [zoom], truncate=True))
        assert covering(Patches((tuple(box),)), zoom) == expected
        above = [TILING.parent(expected[0], zoom=it)[0] for it in reversed(range(zoom))]
        assert lineage(expected[0]) == [expected[0], *above]
