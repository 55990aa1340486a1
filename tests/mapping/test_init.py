import numpy as np
import pandas as pd
import pyproj
import pytest
import rasterio
from hypothesis import given
from hypothesis import strategies as st

import isoscape
from isoscape import IsoscapeError, IsoscapeWarning
from isoscape.degrees import in_bounds


def write_samples(path, lon, lat):
    rows = {"lon": lon, "lat": lat, "sr87_sr86": np.linspace(0.708, 0.712, len(lon))}
    pd.DataFrame(rows).to_csv(path, index=False)
    return path


def test_init_then_build_needs_no_edit_and_downloads_once(shared, mirror, run_isoscape, tmp_path):
    mirror.serve_shared(shared)
    table = shared / "data/samples/western_europe.csv"
    started = run_isoscape("init", table, "--resolution", 20_000, cwd=tmp_path)
    assert "1,454 from 2,480 samples" in started.stdout
    assert mirror.asked == []
    recipe = isoscape.read_recipe(tmp_path / "recipe.toml")
    # Few trees only to be quick: benchmarks/tutorials/newcomer.py builds the recipe unchanged.
    quick = recipe.model_copy(update={"model": recipe.model.model_copy(update={"trees": 10})})
    with pytest.warns(IsoscapeWarning, match="zoom 1 is used"):
        built = isoscape.build(quick, tmp_path / "out", workers=1)
    assert len(built.sites) >= 1440
    assert built.metrics["map"]["cells"] > 0.99 * built.metrics["map"]["mask_cells"]
    with rasterio.open(tmp_path / "out/mean.tif") as mean:
        places = pyproj.Proj(mean.crs)([-3.0, 4.2], [48.2, 48.9])
        brittany, champagne = (value for (value,) in mean.sample(zip(*places, strict=True)))
    assert brittany > 0.711 > 0.7095 > champagne
    assert "Licence of precipitation, temperature:" in (tmp_path / "out/report.html").read_text(
        "utf-8"
    )
    assert "Chorlton" in (tmp_path / "out/item.json").read_text("utf-8")

    mirror.asked.clear()
    assert run_isoscape("fetch", "recipe.toml", cwd=tmp_path).returncode == 0
    assert mirror.asked == []


@given(st.integers(-180, 180), st.integers(-85, 85), st.floats(0, 170), st.integers(0, 99))
def test_the_bounds_hold_every_site_closely(tmp_path_factory, lon, lat, spread, seed):
    folder, random = tmp_path_factory.mktemp("init"), np.random.default_rng(seed)
    lons = (lon + (spread + 0.01) * random.uniform(-1, 1, 30) + 180) % 360 - 180
    lats = np.clip(lat + spread / 4 * random.uniform(-1, 1, 30), -90, 90)
    started = isoscape.init(write_samples(folder / "sr.csv", lons, lats), folder / "recipe.toml")
    west, _, east, _ = isoscape.read_recipe(started.path).region.bounds
    assert len(started.samples.rows) == 30
    assert (east - west) % 360 <= 2.2 * spread + 2


def test_a_region_across_the_antimeridian_gets_a_small_grid(tmp_path):
    table = write_samples(
        tmp_path / "fiji.csv", [*range(177, 181), -179] * 2, [-17] * 5 + [-18] * 5
    )
    recipe = isoscape.init(table, tmp_path / "recipe.toml").path
    assert isoscape.read_recipe(recipe).region.bounds == (176.8, -18.05, -178.8, -16.95)
    assert isoscape.check(recipe).grid.shape[1] < 600


def test_mistyped_coordinates_do_not_stretch_the_map_but_a_far_site_does(tmp_path):
    lon, lat = [*np.linspace(-100, -96, 20)], [*np.linspace(17, 20, 20)]
    table = write_samples(tmp_path / "sr.csv", [*lon, 98, -98, 0], [*lat, 18, -18, 0])
    started = isoscape.init(table, tmp_path / "a.toml")
    assert started.bounds == (-100.2, 16.8, -95.8, 20.2)
    assert started.samples.dropped["row"].tolist() == [22, 23, 24]
    assert "sign of the longitude" in started.samples.dropped["reason"][0]
    assert "leave out 3 rows" in started.path.read_text()
    table = write_samples(tmp_path / "sr.csv", [*lon, -70], [*lat, 44])
    assert isoscape.init(table, tmp_path / "b.toml").samples.dropped.empty


def test_odd_names_and_projected_coordinates_reach_the_recipe(tmp_path):
    table = tmp_path / "Sörens 'Sr' #1 {{x}}.csv"
    rows = "".join(f"{400_000 + 1000 * at};300000;0,71{at}\n" for at in range(10))
    table.write_text(f'E;N;my "\\ratio\n{rows}')
    recipe = tmp_path / "new folder/recipe.toml"
    keys = {"lon": "E", "lat": "N", "ratio": 'my "\\ratio'}
    with pytest.raises(IsoscapeError, match=r"not degrees.*crs="):
        isoscape.init(table, recipe, **keys)
    bounds = isoscape.init(table, recipe, crs="EPSG:27700", **keys).bounds
    assert bounds == (-2.08, 52.55, -1.79, 52.65)
    spec = isoscape.read_recipe(recipe).samples
    assert (spec.path, spec.ratio, spec.crs) == (table, keys["ratio"], "EPSG:27700")
    assert str(tmp_path) not in recipe.read_text(encoding="utf-8")


def test_nothing_is_replaced_unless_asked(tmp_path):
    table = write_samples(tmp_path / "sr.csv", [1, 2], [46, 47])
    (recipe := tmp_path / "recipe.toml").write_text("# mine")
    for options, message in [
        ({"output": recipe}, "overwrite=True"),
        ({"output": table, "overwrite": True}, r"ends in \.toml"),
        ({"output": recipe, "overwrite": True, "resolution": -1}, "resolution"),
        ({"output": recipe, "overwrite": True, "crs": "UTM"}, "not a known CRS"),
    ]:
        with pytest.raises(IsoscapeError, match=message):
            isoscape.init(table, **options)
    assert recipe.read_text() == "# mine"
    with pytest.warns(IsoscapeWarning, match="needs 10 sites"):
        isoscape.init(table, recipe, overwrite=True, background=False)
    assert isoscape.read_recipe(recipe).samples.path == table
    with pytest.raises(IsoscapeError, match="there are 2"):
        isoscape.check(recipe)


def test_a_small_survey_gets_the_background_and_a_large_one_does_not(tmp_path):
    for sites, asked, expected in [(3, None, 1), (30, False, 0), (300, None, 0), (300, True, 1)]:
        table = write_samples(tmp_path / "sr.csv", np.linspace(1, 2, sites), [46] * sites)
        started = isoscape.init(table, tmp_path / "recipe.toml", background=asked, overwrite=True)
        assert len(isoscape.read_recipe(started.path).background_tables) == expected
        assert isoscape.check(started.path).download_bytes < 200e6


@given(st.floats(-180, 180), st.floats(-70, 70), st.floats(1, 300))
def test_a_map_around_a_place_just_holds_the_circle(tmp_path_factory, lon, lat, km):
    path = tmp_path_factory.mktemp("init") / "recipe.toml"
    recipe = isoscape.read_recipe(isoscape.init(output=path, around=(lon, lat), km=km).path)
    assert (recipe.samples, recipe.background.catalogue) == (None, "bataille-world")
    for metres, inside in ((990 * km, True), (1200 * km + 1200, False)):
        ends = pyproj.Geod(ellps="WGS84").fwd([lon] * 4, [lat] * 4, [0, 90, 180, 270], [metres] * 4)
        assert (in_bounds(recipe.region.bounds, *np.array(ends[:2])) == inside).all()


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({}, "if you have none"),
        ({"km": 5}, "needs around"),
        ({"around": (51, 120)}, "a longitude within"),
        ({"around": (1, 2), "km": 0}, "above 0"),
        ({"around": (1, 2), "bounds": (0, 0, 3, 3)}, "not both"),
        ({"bounds": (0, 5, 3, 3)}, "south below north"),
        ({"around": (1, 2), "background": False}, "needs the background"),
        ({"around": (1, 2), "lon": "X"}, "none is given"),
    ],
)
def test_an_unclear_area_is_refused(tmp_path, options, message):
    with pytest.raises(IsoscapeError, match=message):
        isoscape.init(output=tmp_path / "recipe.toml", **options)


def test_the_command_takes_negative_degrees(run_isoscape, tmp_path):
    assert run_isoscape("init", "--bounds", "-5,-42.5,8,-31", cwd=tmp_path).returncode == 0
    assert isoscape.read_recipe(tmp_path / "recipe.toml").region.bounds == (-5, -42.5, 8, -31)
    assert "LON,LAT" in run_isoscape("init", "--around", "1,5,51,2", cwd=tmp_path).stderr


def test_the_bounds_hold_every_table(tmp_path):
    for name, lat in (("a", 45), ("b", 46)):
        rows = "".join(f"{2 + at / 10},{lat},0.71\n" for at in range(6))
        (tmp_path / f"{name}.csv").write_text(f"lon,lat,sr87_sr86\n{rows}")
    started = isoscape.init([tmp_path / "a.csv", tmp_path / "b.csv"], tmp_path / "recipe.toml")
    assert started.bounds[1] < 45 < 46 < started.bounds[3]
    assert len(started.samples.rows) == 12
    assert [it.path.name for it in isoscape.read_recipe(started.path).samples] == ["a.csv", "b.csv"]
