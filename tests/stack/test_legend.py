"""legend.csv, written and read again, and several maps over one another."""

import numpy as np
import pandas as pd
import pyproj
import pytest
import shapely
import xarray as xr

import isoscape
from isoscape import IsoscapeError, IsoscapeWarning, bedrock_ratio
from isoscape.recipe import Recipe
from isoscape.stack.legend import write_legend

BOUNDS, REGION = (0, 0, 4, 1), {"resolution": 10_000, "fill_km": 60}
MIDDLES = [0.5, 1.5, 2.5, 3.5], [0.5] * 4
LIMESTONE, GRANITE, BASALT = 6, 9, 2


@pytest.fixture
def strips(vector):
    def make(rocks, ages="Jurassic", name="units.gpkg"):
        boxes = [shapely.box(at, 0, at + 1, 1) for at in range(len(rocks))]
        path = vector(boxes, name=name, rock=rocks, age=np.broadcast_to(ages, len(rocks)))
        return {"path": path, "lithology": "rock", "age": "age"}

    return make


@pytest.fixture
def corrected(stack_of, tmp_path):
    def make(geology, rows):
        (tmp_path / "legend.csv").write_text(rows, encoding="utf-8")
        return stack_of(BOUNDS, REGION, geology | {"legend": tmp_path / "legend.csv"})

    return make


def test_the_legend_has_a_row_for_each_unit_the_largest_first(strips, stack_of):
    geology = strips(["zorb, chert", "Calcaires à silex", "Calcaires à silex", "water"])
    legend = stack_of(BOUNDS, REGION, geology).legend.set_index("text")
    square_km2 = abs(pyproj.Geod(ellps="WGS84").geometry_area_perimeter(shapely.box(0, 0, 1, 1))[0])
    assert legend.index[0] == "Calcaires à silex"
    np.testing.assert_allclose(legend["area_km2"], np.array([2, 1, 1]) * square_km2 / 1e6, 1e-3)
    ratio = round(bedrock_ratio("limestone with minor chert", "Jurassic").median, 5)
    columns = ["rock", "min_age", "max_age", "ratio", "unread"]
    assert legend.iloc[0][columns].tolist() == [
        "limestone with minor chert",
        143.1,
        201.4,
        ratio,
        "",
    ]
    assert legend.loc["zorb, chert", ["rock", "unread"]].tolist() == ["", "zorb"]


@pytest.mark.parametrize("crs", ["EPSG:4326", "EPSG:3857", "EPSG:3035"])
def test_small_polygons_have_their_true_area(vector, stack_of, crs):
    disc = shapely.Point(10, 60).buffer(0.03)
    project = pyproj.Transformer.from_crs(4326, crs, always_xy=True).transform
    path = vector(
        [shapely.transform(disc, project, interleaved=False)], crs, rock=["chalk"], age=[70]
    )
    stack = stack_of((9, 59, 11, 61), geology={"path": path, "lithology": "rock", "age": "age"})
    true = abs(pyproj.Geod(ellps="WGS84").geometry_area_perimeter(disc)[0]) / 1e6
    assert stack.legend["area_km2"].item() == pytest.approx(true, rel=1e-3)


def test_only_water_and_coasts_are_filled(strips, stack_of):
    stack = stack_of(BOUNDS, REGION, strips(["zorb", "chalk", "water"]))
    found = stack.at([0.9, 2.2, 1.5], [0.5, 0.5, 1.2])["lithology"]
    np.testing.assert_array_equal(found, [np.nan, LIMESTONE, LIMESTONE])


def test_a_legend_that_is_not_edited_changes_nothing(strips, stack_of, tmp_path):
    rocks = ["calcareous sandstone", "=1+1", "Limestone 70%, shale 30%", "ssshev"]
    geology = strips(rocks, ["Early Albian", "Zorbian", "0.5 Ma", "Permo-Triassic"])
    plain = stack_of(BOUNDS, REGION, geology)
    write_legend(plain.legend, tmp_path / "legend.csv")
    again = stack_of(BOUNDS, REGION, geology | {"legend": tmp_path / "legend.csv"})
    xr.testing.assert_identical(plain.dataset().compute(), again.dataset().compute())
    pd.testing.assert_frame_equal(plain.legend, again.legend)


def test_the_legend_corrects_rocks_and_ages_as_a_spreadsheet_saves_it(strips, corrected):
    geology = strips(["007", "007", "granite", "zorb"], ["J2", "Triassic", "Permian", "Permian"])
    rows = """Text;Age_text;Rock;Min_age;Max_age
        7;J2;Chalk;174,7;161,5
        granite;Permian;basalt;Miocene;
        zorb;Permian;gap;;"""
    stack = corrected(geology, rows)
    found = stack.at(*MIDDLES)
    np.testing.assert_array_equal(found["lithology"], [LIMESTONE, LIMESTONE, BASALT, np.nan])
    np.testing.assert_allclose(found["age_max"], [174.7, 251.902, 23.04, np.nan], 1e-6)
    assert stack.geology.not_understood.empty


def test_codes_that_differ_only_in_case_are_two_units(strips, corrected):
    stack = corrected(
        strips(["C", "c", "Qal", "Qal"], ["Permian"] * 3 + ["Miocene"]),
        "text,rock\nC,granite\nc,chalk\nQal,basaltic lava",
    )
    assert stack.at(*MIDDLES)["lithology"].tolist() == [GRANITE, LIMESTONE, BASALT, BASALT]
    assert set(stack.legend["rock"]) == {"granite", "chalk", "basaltic lava"}


def test_a_row_that_is_left_empty_takes_the_rock_of_the_same_text(strips, corrected):
    geology = strips(["granite"] * 3, ["Permian", "Miocene", "Jurassic"])
    stack = corrected(geology, "text,age_text,rock\ngranite,Permian,basalt\ngranite,Miocene,")
    assert stack.at(*MIDDLES)["lithology"][:3].tolist() == [BASALT, BASALT, GRANITE]


@pytest.mark.parametrize("ages", [["01", "12", "3-4"], ["1.850", "2.100", "2.057"]])
def test_codes_and_doubtful_thousands_are_no_ages(strips, stack_of, ages):
    legend = stack_of(BOUNDS, REGION, strips(["shale"] * 4, [*ages, "Permian"])).legend
    assert set(legend.loc[legend["problem"] == "unrecognised age", "age_text"]) >= set(ages[:2])


@pytest.mark.parametrize(
    ("rows", "message"),
    [
        ("map,text,rock\nother.gpkg,zorb,chalk", "is the legend of 'other.gpkg'"),
        ("text,rock,age\nzorb,chalk,Miocene", "min_age"),
    ],
)
def test_a_legend_is_not_half_used(strips, corrected, rows, message):
    with pytest.raises(IsoscapeError, match=message):
        corrected(strips(["zorb", "chalk"]), rows)


@pytest.mark.parametrize(
    ("row", "message"),
    [
        ("zorb,Jurassic,kalksteen,,,", "row 2, column 'rock': 'kalksteen' is not understood"),
        ("zorb,Jurassic,chalk,9000,,", "row 2, column 'min_age': '9000' is not an age"),
        ("zorb,Jurassic,chalk,1,old,", "row 2, column 'max_age': 'old' is not an age"),
        ("zorb,Jurassic,,,,0.71", "row 2.* has a ratio but no rock"),
        ("zorb,Jurassic,chalk,,,\nzorb,Jurassic,granite,,,", "row 2 and row 3 are both for"),
    ],
)
def test_a_faulty_legend_is_refused(strips, corrected, row, message):
    with pytest.raises(IsoscapeError, match=f"legend.csv.*{message}"):
        corrected(strips(["zorb", "chalk"]), f"text,age_text,rock,min_age,max_age,ratio\n{row}\n")


@pytest.mark.parametrize(
    ("row", "message"),
    [
        ("2-Jan,Jurassic,chalk,,,", "1 row whose text and age_text fit no unit.*'2-Jan'"),
        ("chalk,Jurassic,limestone,143.1,201.4,0.709", "row 2: the ratio 0.709 is not used"),
    ],
)
def test_an_entry_that_has_no_effect_is_reported(strips, corrected, row, message):
    with pytest.warns(IsoscapeWarning, match=message):
        corrected(strips(["1-2", "chalk"]), f"text,age_text,rock,min_age,max_age,ratio\n{row}\n")


def test_each_map_fills_the_gaps_of_the_one_before(strips, stack_of):
    fine = strips(["chalk", "zorb", "zorb"], name="fine.gpkg")
    coarse = strips(["granite", "granite", "blorf", "basalt"], "Permian")
    stack = stack_of(BOUNDS, REGION, [fine, coarse])
    found = stack.at(*MIDDLES)
    np.testing.assert_array_equal(found["lithology"], [LIMESTONE, GRANITE, np.nan, BASALT])
    np.testing.assert_allclose(found["age_max"], [201.4, 298.9, np.nan, 298.9], 1e-6)
    assert stack.maps(*MIDDLES).all()
    assert set(stack.legend["map"]) == {"fine.gpkg", "units.gpkg"}
    xr.testing.assert_equal(stack.dataset(7).compute(), stack.dataset(512).compute())


def test_one_legend_serves_two_maps_with_the_same_codes(strips, stack_of, tmp_path):
    rows = "map,text,age_text,rock,min_age,max_age\nfine.gpkg,1,Jurassic,chalk,,\n"
    (path := tmp_path / "legend.csv").write_text(f"{rows}units.gpkg,1,Jurassic,basalt,,\n")
    maps = [strips(["1"], name="fine.gpkg"), strips(["1", "1"])]
    stack = stack_of(BOUNDS, REGION, [it | {"legend": path} for it in maps])
    assert stack.at(*MIDDLES)["lithology"][:2].tolist() == [LIMESTONE, BASALT]


def test_a_correction_to_a_map_that_does_not_name_the_legend_is_reported(
    strips, stack_of, tmp_path
):
    (path := tmp_path / "legend.csv").write_text(
        "map,text,rock\nfine.gpkg,1,chalk\nunits.gpkg,shale,basalt"
    )
    maps = [strips(["1"], name="fine.gpkg") | {"legend": path}, strips(["shale"] * 2)]
    with pytest.warns(IsoscapeWarning, match="row 3 corrects a unit of units.gpkg"):
        stack_of(BOUNDS, REGION, maps)


def test_two_maps_need_two_names(strips, stack_of):
    with pytest.raises(ValueError, match=r"two maps are called 'units\.gpkg'"):
        stack_of(BOUNDS, REGION, [strips(["chalk"])] * 2)


def test_the_legend_is_written_though_no_age_is_read(strips, tmp_path, monkeypatch):
    monkeypatch.setenv("ISOSCAPE_DATA", str(tmp_path / "cache"))
    fine = {"path": strips(["chalk"], name="fine.gpkg")["path"], "lithology": "rock"}
    recipe = {"region": {"bounds": BOUNDS, **REGION}, "geology": [fine, strips(["shale"], "kreda")]}
    with pytest.raises(IsoscapeError, match="no unit can be modelled"):
        isoscape.check(recipe, legend=tmp_path / "legend.csv")
    assert pd.read_csv(tmp_path / "legend.csv")["problem"].tolist() == [
        "no age",
        "unrecognised age",
    ]


@pytest.mark.parametrize("last", [None, "water", "chalk"])
def test_land_beyond_every_map_stops_the_check(strips, vector, last):
    mask = vector([shapely.box(*BOUNDS)], name="land.gpkg")
    geology = strips(["chalk"] * 3 + [last] * bool(last))
    recipe = {
        "region": {"bounds": BOUNDS, "resolution": 5000, "mask": mask, "fill_km": 10},
        "geology": geology,
    }
    if last:
        assert isoscape.check(recipe).cells
    else:
        with pytest.raises(IsoscapeError, match=r"about 2\d% of the mask lies beyond"):
            isoscape.check(recipe)


def test_a_map_without_ages_is_dated_by_the_next_and_keeps_its_legend(
    strips, tmp_path, monkeypatch
):
    monkeypatch.setenv("ISOSCAPE_DATA", str(tmp_path / "cache"))
    fine = {"path": strips(["k1", "k1", "k2"], name="fine.gpkg")["path"], "lithology": "rock"}
    coarse = strips(["sedimentary rocks"] * 4, ["Triassic", "Jurassic", "Jurassic", "Permian"])

    def stack_with(rows):
        (path := tmp_path / "legend.csv").write_text(f"text,rock,min_age,max_age\n{rows}\n")
        tables = {
            "region": {"bounds": BOUNDS, **REGION},
            "geology": [fine | {"legend": path}, coarse],
        }
        return isoscape.Stack.from_recipe(isoscape.fetch(Recipe.model_validate(tables)))

    stack = stack_with("k1,chalk,,\nk2,basalt,1,2")
    assert stack.at(*MIDDLES)["lithology"].tolist() == [LIMESTONE, LIMESTONE, BASALT, 5]
    np.testing.assert_allclose(stack.at(*MIDDLES)["age_max"], [251.902, 201.4, 2, 298.9], 1e-6)
    own = stack.legend.query("map == 'fine.gpkg'")
    np.testing.assert_array_equal(own["max_age"], [np.nan, 2])
    assert stack_with("k1,chalk,,\nk2,basalt,1,3").at(*MIDDLES)["age_max"][2] == 3


CASES = {
    "adjectives": [0.7044, 0.7043, 0.7065, 0.7043],
    "half_known_language": [0.7073, 0.7070, 0.7072, 0.7072],
    "half_known_ages": [("granite", (143.1, 538.8))] * 2,
    "unknown_language": [np.nan, ("granite", "Devonian"), 0.7072, ("sandstone", "Triassic")],
    "age_in_description": [
        ("basalt", "Miocene"),
        ("sandstone and shale", "Jurassic"),
        ("granite", (380, 400)),
        ("sedimentary and volcanic rocks", "Triassic"),
    ],
    "collapsed_ring": [("granite", "Devonian"), 0.7072],
}


@pytest.mark.parametrize("name", CASES)
def test_the_failing_cases(shared, name):
    stack = isoscape.Stack.from_recipe(isoscape.read_recipe(shared / f"cases/geology/{name}.toml"))
    right = [bedrock_ratio(*it).median if isinstance(it, tuple) else it for it in CASES[name]]
    lon = 2 + (np.arange(len(right)) + 0.5) / len(right)
    np.testing.assert_allclose(stack.at(lon, [46.5] * len(lon))["bedrock_median"], right, atol=6e-5)


def test_frances_map_as_saved_gives_what_its_english_column_gives(shared, tmp_path, monkeypatch):
    monkeypatch.setenv("ISOSCAPE_DATA", str(tmp_path))
    folder = shared / "data/geology"
    world = {"path": folder / "chorlton_world.gpkg", "lithology": ["lith", "name"]}
    world |= {"min_age": "best_age_top", "max_age": "best_age_bottom"}
    lon, lat = np.random.default_rng(0).uniform((2, 44), (6, 49.5), (2000, 2)).T
    found = []
    for suffix, column in (("pmtiles", "DESCR"), ("gpkg", "english")):
        france = {"path": folder / f"brgm_lithology_1m.{suffix}", "lithology": column}
        tables = {"region": {"bounds": (2, 44, 6, 49.5)}, "geology": [france, world]}
        assert isoscape.check(tables).cells
        stack = isoscape.Stack.from_recipe(isoscape.fetch(Recipe.model_validate(tables)))
        found.append(stack.at(lon, lat)["bedrock_median"])
        carbonate = stack.legend[stack.legend["rock"].str.startswith("limestone")]
        assert len(carbonate) == 2 and (carbonate["ratio"] < 0.710).all()
    assert found[0].notna().all()
    assert (found[0] == found[1]).mean() > 0.99
