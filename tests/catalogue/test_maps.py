"""Macrostrat's tiles stitched, and one map dated by another."""

import json

import geopandas as gpd
import numpy as np
import pytest
import shapely
from hypothesis import given
from hypothesis import strategies as st

from isoscape import IsoscapeError, IsoscapeWarning, Stack, fetch
from isoscape.catalogue.network.tiles import covering
from isoscape.degrees import even_points
from isoscape.export.figures.scales import scale_of
from isoscape.mapping.provenance import input_checksums, input_files
from isoscape.mapping.reporting.stac import write_item

MACROSTRAT = '[geology]\ncatalogue = "macrostrat"\n'


def units(*rows):
    """A map from (west, east, lithology, youngest, oldest), between 40 and 50 N."""
    west, east, lith, top, bottom = zip(*rows, strict=True)
    columns = {"lith": lith, "best_age_top": top, "best_age_bottom": bottom}
    shapes = shapely.box(np.array(west, float), 40, np.array(east, float), 50)
    return gpd.GeoDataFrame(columns, geometry=shapes, crs="EPSG:4326")


@pytest.fixture
def serve_tiles(mirror, tmp_path):
    def serve(zoom, frame):
        folder = tmp_path / f"tiles-{zoom}"
        frame = frame.assign(map_id=100 * zoom + frame.index, ref_name=f"Map of zoom {zoom}")
        options = {"MINZOOM": zoom, "MAXZOOM": zoom, "TILE_EXTENSION": "mvt"}
        frame.to_crs(3857).to_file(folder, driver="MVT", layer="units", dataset_options=options)
        mirror.serve_tiles(folder)

    return serve


def column_at(path, column, lon, lat):
    found = gpd.GeoDataFrame(geometry=shapely.points(lon, lat), crs=4326).sjoin(
        gpd.read_file(path), how="left"
    )
    assert found.index.is_unique
    return found[column].tolist()


def test_tiles_are_stitched_and_their_gaps_filled_from_lower_zooms(mirror, serve_tiles, recipe):
    serve_tiles(0, units((-20, 20, "sandstone", 10, 20)))
    serve_tiles(3, units((2, 3, "basalt", 1, 2), (3, 4, "", None, None)))
    # The crack between these two is narrower than four steps of zoom 5, 0.022 degrees.
    serve_tiles(5, units((-2, 1, "granite", 300, 320), (1.01, 2, "limestone", 70, 90)))
    serve_tiles(4, units((2, 2.7, "Dinantian", 330, 359), (-3, -2, "gabbro", 0, 5998)))
    local = fetch(recipe(MACROSTRAT, bounds=(-3, 45, 4, 48)))
    lon, lat = [-2.5, -0.001, 0.001, 1.5, 2.5, 3.5], [46.5] * 6
    rocks = ["sandstone", "granite", "granite", "limestone", "basalt", "sandstone"]
    assert column_at(local.geology.path, "lith", lon, lat) == rocks
    assert np.isnan(column_at(local.geology.path, "zoom", [1.005], [46.5]))
    stitched = gpd.read_file(local.geology.path)
    (granite,) = stitched[stitched["lith"] == "granite"].geometry
    assert len(granite.geoms) == 1
    assert Stack.from_recipe(local).at(lon, lat)["age_max"].tolist() == [20, 320, 320, 90, 2, 20]
    assert all(f"Map of zoom {zoom}" in local.geology.credit for zoom in (0, 3, 5))
    mirror.asked.clear()
    assert fetch(recipe(MACROSTRAT, bounds=(-3, 45, 4, 48))) == local
    fetch(recipe(MACROSTRAT, bounds=(-1, 45, 2, 47)))
    assert mirror.asked == []


def test_tiles_across_the_antimeridian(serve_tiles, recipe):
    both = units((170, 180, "granite", 300, 320), (-180, -170, "basalt", 1, 2))
    for zoom in (0, 2):
        serve_tiles(zoom, both)
    region = 'resolution = 5000\ncrs = "+proj=eck4 +lon_0=180 +datum=WGS84"'
    local = fetch(recipe(MACROSTRAT + "zoom = 2", (177, 45, -177, 48), region))
    assert Stack.from_recipe(local).at([179.8, -179.8], [46, 46])["age_max"].tolist() == [320, 2]


def test_the_real_tiles_give_the_published_map(shared, mirror, recipe):
    mirror.serve_shared(shared)
    with pytest.warns(IsoscapeWarning, match="no geology at zoom 5 here, so zoom 1 is used"):
        local = fetch(recipe(MACROSTRAT, bounds=(-11, 41, 16, 61)))
    lon, lat, _ = even_points((-11, 41, 16, 61), 3000)
    points = gpd.GeoDataFrame(geometry=shapely.points(lon, lat), crs=4326)
    ours, theirs = (
        points.sjoin(gpd.read_file(path))["map_id"].groupby(level=0).last()
        for path in (local.geology.path, shared / "data/geology/chorlton_world.gpkg")
    )
    assert (ours.reindex(theirs.index) == theirs).mean() > 0.98
    assert column_at(local.geology.path, "lith", [1.0], [52.5]) == ["sedimentary rocks"]
    assert "Chorlton" in local.geology.credit


def test_a_dead_tile_server_is_an_error_and_not_a_blank_map(mirror, serve_tiles, recipe):
    with pytest.raises(IsoscapeError, match=r"0/0/0\.mvt.*it is empty"):
        fetch(recipe(MACROSTRAT))
    serve_tiles(0, units((-20, 20, "sandstone", 10, 20)))
    for status, tries in ((404, 1), (204, 1), (202, 4), (500, 4)):
        mirror.faults["macrostrat/5/16/11.mvt"] = [status] * tries
        with pytest.raises(IsoscapeError, match=rf"5/16/11\.mvt.*{status}"):
            fetch(recipe(MACROSTRAT))
    mirror.faults["macrostrat/5/16/11.mvt"] = ["cut off"] * 4
    with pytest.raises(IsoscapeError, match="broke off"):
        fetch(recipe(MACROSTRAT))
    with pytest.raises(IsoscapeError, match="no geology in the region"):
        fetch(recipe(MACROSTRAT, bounds=(-40, 0, -38, 2)))


def test_a_fault_that_was_cached_as_an_empty_tile_is_asked_for_again(serve_tiles, recipe, tmp_path):
    serve_tiles(0, units((-20, 20, "sandstone", 10, 20)))
    serve_tiles(5, units((-5, 10, "granite", 300, 320)))
    (tmp_path / "cache/macrostrat/5/16").mkdir(parents=True)
    (tmp_path / "cache/macrostrat/5/16/11.mvt").touch()
    assert column_at(fetch(recipe(MACROSTRAT)).geology.path, "lith", [2], [46]) == ["granite"]


def test_too_many_tiles_are_refused_at_once(mirror, recipe):
    with pytest.raises(IsoscapeError, match=r"zoom 14 needs more than 5,000 tiles"):
        fetch(recipe(MACROSTRAT + "zoom = 14"))
    assert mirror.asked == []


@given(st.integers(-179, 179), st.integers(-84, 84), st.integers(0, 8))
def test_an_area_has_the_tile_of_its_middle(lon, lat, zoom):
    # The formula of OpenStreetMap's tile names.
    phi = np.radians(lat)
    x, y = (lon + 180) / 360, (1 - np.log(np.tan(phi) + 1 / np.cos(phi)) / np.pi) / 2
    tiles = covering((lon - 0.1, lat - 0.1, lon + 0.1, lat + 0.1), zoom)
    assert (int(x * 2**zoom), int(y * 2**zoom), zoom) in tiles
    assert len(tiles) <= 4


DATED = """
[geology]
path = "own.gpkg"
lithology = "lith"
min_age = "best_age_top"
max_age = "best_age_bottom"
[geology.dated]
path = "dated.gpkg"
lithology = "lith"
min_age = "best_age_top"
max_age = "best_age_bottom"
"""


def test_ages_follow_the_family_of_rock_where_two_maps_disagree(
    mirror, recipe, simulate_build, tmp_path
):
    blank = (np.nan, np.nan)
    own = units(
        (0, 1.2, "granite", *blank),
        (1.2, 3, "limestone", *blank),
        (3, 3.2, "basalt", *blank),
        (3.2, 3.4, "rhyolite", 5, 6),
        (3.4, 3.8, "shale", *blank),
        (4.2, 5, "shale", *blank),
    )
    dated = units((0, 1, "gneiss", 300, 400), (1, 2, "marl", 150, 160), (2, 3.6, "flysch", 70, 90))
    own.to_crs(2154).to_file(tmp_path / "own.gpkg")
    dated.to_file(tmp_path / "dated.gpkg")
    path = fetch(recipe(DATED, bounds=(0, 45, 5, 48))).geology.path
    expected = {
        0.5: (400, "overlap"),
        1.1: (400, "nearby"),
        1.5: (160, "overlap"),
        2.5: (90, "overlap"),
        3.1: (90, "other family"),
        3.3: (6, "own"),
        3.7: (90, "nearby"),
        4.6: (np.nan, "none"),
    }
    ages, origins = zip(*expected.values(), strict=True)
    places = list(expected), [46.5] * len(expected)
    np.testing.assert_array_equal(column_at(path, "max_age", *places), ages)
    assert column_at(path, "age_from", *places) == list(origins)

    local = fetch(recipe(DATED, bounds=(0, 45, 5, 48)))
    folder, checksums = simulate_build(tmp_path / "out"), input_checksums(input_files(local, ()))
    item = write_item(folder, local.as_given(), checksums, scale_of(folder / "mean.tif", "ratio"))
    listed = json.loads(item.read_text())["properties"]["isoscape:inputs"]
    assert {it["name"]: (it["used_by"], len(it["sha256"])) for it in listed} == {
        "own.gpkg": (["geology.path"], 64),
        "dated.gpkg": (["geology.dated.path"], 64),
    }

    dated.assign(best_age_bottom=500).to_file(tmp_path / "dated.gpkg")
    changed = fetch(recipe(DATED, bounds=(0, 45, 5, 48))).geology.path
    assert column_at(changed, "max_age", [0.5], [46.5]) == [500]


def test_a_map_with_no_age_column_is_dated_by_macrostrat(serve_tiles, recipe, tmp_path):
    for zoom in (0, 5):
        serve_tiles(zoom, units((-5, 10, "sedimentary rocks", 66, 100)))
    units((0, 4, "chalk", 0, 0))[["lith", "geometry"]].to_file(tmp_path / "own.shp")
    local = fetch(recipe('[geology]\npath = "own.shp"\nlithology = "LITH"\ndated = "macrostrat"'))
    (cell,) = Stack.from_recipe(local).at(2, 46).itertuples()
    assert (cell.lithology, cell.age_min, cell.age_max) == (6, 66, 100)
    assert cell.bedrock_median == pytest.approx(0.7076, abs=5e-4)
