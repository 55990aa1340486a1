import math

import numpy as np
import pandas as pd
import pyogrio
import pytest
from hypothesis import given
from hypothesis import strategies as st

from isoscape import IsoscapeError
from isoscape.bedrock import LAYERS, bedrock_ratio, model_units, seawater
from isoscape.bedrock.radiogenic import read_parameters
from isoscape.recipe import GeologySpec
from tests.bedrock.georoc import calibrate, held_out, read_rocks

HEADER = "rock,origin,parent_q1,parent_median,parent_q3,rock_q1,rock_median,rock_q3,sr_ppm\n"
WORDS = [
    "granite",
    "basalt",
    "shale",
    "chalk",
    "gypsum",
    "gneiss",
    "till",
    "chert",
    "minor",
    "tuff",
]


def spec(**keys):
    return GeologySpec(
        **{"path": ".", "lithology": "lith", "min_age": "top", "max_age": "base"} | keys
    )


def by_hand(parent, own, age):
    def growth(duration):
        return math.exp(1.3972e-5 * duration) - 1

    return 0.701 + 2.89 * parent * growth(3000 - age) + 2.89 * own * growth(age)


@pytest.fixture
def parameters(tmp_path):
    def write(rows):
        (tmp_path / "rocks.csv").write_text(HEADER + rows)
        return tmp_path / "rocks.csv"

    return write


@pytest.fixture(scope="module")
def georoc(shared):
    return read_rocks(shared / "data/bedrock/georoc_whole_rocks.csv")


def test_the_equation_by_hand(parameters):
    path = parameters("Granite,crust,0.04,0.04,0.04,0.5,1,3,100")
    expected = [by_hand(0.04, own, 300) for own in (0.5, 1, 3)]
    assert bedrock_ratio("granite", 300, parameters=path) == pytest.approx(expected, abs=1e-9)
    assert bedrock_ratio("basalt", 300, parameters=path) == bedrock_ratio("basalt", 300)
    units = model_units(
        pd.DataFrame({"lith": ["granite"], "top": 300, "base": 300}), spec(parameters=path)
    )
    assert units["bedrock_median"][0] == pytest.approx(expected[1])


def test_a_mixture_agrees_with_random_draws(parameters):
    path = parameters("mudrock,crust,.1,.1,.1,.5,1,2,100\ncarbonate,seawater,,,,.01,.01,.01,600")
    random = np.random.default_rng(0)
    age, share = random.uniform(100, 400, 200_000), random.uniform(size=200_000)
    score = random.normal(size=200_000) / 0.6745
    shale = np.vectorize(by_hand)(0.1, 2**score, age)
    limestone = seawater(age) + 2.89 * 0.01 * np.expm1(1.3972e-5 * age)
    mixed = (100 * share * shale + 600 * (1 - share) * limestone) / (600 - 500 * share)
    found = bedrock_ratio("shale and limestone", (100, 400), parameters=path)
    np.testing.assert_allclose(found, np.quantile(mixed, [0.25, 0.5, 0.75]), rtol=0, atol=3e-4)


@given(st.lists(st.sampled_from(WORDS), max_size=5), st.floats(0, 4600), st.floats(0, 4600))
def test_quartiles_are_ordered(words, one_age, other_age):
    q1, median, q3 = bedrock_ratio(", ".join(["marl", *words]), (one_age, other_age))
    assert 0.701 <= q1 <= median <= q3 < 10


def test_sediment_inherits_from_older_crust():
    assert bedrock_ratio("shale", 1).median > 0.712 > bedrock_ratio("granite", 1).median


def test_seawater_and_cretaceous_limestone(shared):
    record = pd.read_csv(shared / "data/bedrock/seawater_phanerozoic.csv", index_col=0)["sr87_sr86"]
    np.testing.assert_allclose(seawater(record.index), record, rtol=0, atol=5e-5)
    for lithology in ("limestone", "sc", "scpu__"):
        whole = bedrock_ratio(lithology, "Cretaceous").median
        assert whole == pytest.approx(record.loc[66:143].median(), abs=0.0005)
        for age in range(66, 144, 7):
            assert bedrock_ratio(lithology, age).median == pytest.approx(record[age], abs=0.0005)


def test_half_of_held_out_igneous_rocks_fall_between_the_quartiles(georoc):
    rocks = held_out(georoc)
    assert len(rocks) > 4000
    assert 0.4 <= rocks["sr87_sr86"].between(rocks["q1"], rocks["q3"]).mean() <= 0.6


def test_the_shipped_parameters_are_the_calibration(georoc):
    assert read_parameters(calibrate(georoc)) == read_parameters()


def test_units_with_untidy_ages_and_problems():
    rows = [
        ("granite", "300", "330", "", ""),
        ("granite", "330,0", " 300 ", "", ""),
        ("granite", None, "315", "", ""),
        ("granite", "0", "0", "Late Cretaceous", ""),
        ("granite", "Maastrichtian", "Cenomanian", "", ""),
        ("granite", "-9999", "-9999", "", "unrecognised age"),
        ("granite", "", "", "Variscan", "unrecognised age"),
        ("granite", None, None, None, "no age"),
        ("kryptonite", "1", "2", "", "unrecognised lithology"),
        (None, "1", "2", "", "no lithology"),
        ("ice", "", "", "", "water or ice"),
        ("granite", "300", "330", "", ""),
    ]
    table = pd.DataFrame(rows, columns=["LITH", "top", "base", "age", "problem"], index=[5] * 12)
    units = model_units(table, spec(age="age"))
    assert units["problem"].tolist() == table["problem"].tolist()
    assert units.index.equals(table.index)
    assert units["description"].iloc[8] == "kryptonite"
    layers = units[list(LAYERS)].to_numpy()
    q1, median, q3 = bedrock_ratio("granite", (300, 330))
    np.testing.assert_allclose(layers[[0, 1, 11]], [[median, q1, q3, 300, 315, 330, 9]] * 3)
    np.testing.assert_allclose(layers[2:5, [3, 5]], [[315, 315], [66, 100.5], [66, 100.5]])
    assert np.isnan(layers[5:11]).all()
    assert list(model_units(table.head(0), spec(age="age"))) == list(units)


def test_the_world_map_is_recognised(shared):
    world = pyogrio.read_dataframe(shared / "data/geology/chorlton_world.gpkg", read_geometry=False)
    keys = spec(lithology=("lith", "name"), min_age="best_age_top", max_age="best_age_bottom")
    units = model_units(world, keys)
    assert (
        units["description"][units["problem"].str.contains("unrec")].str.contains("undivided").all()
    )
    modelled = units[units["problem"] == ""]
    assert len(modelled) > 0.99 * len(world)
    assert modelled.eval("bedrock_q1 <= bedrock_median <= bedrock_q3").all()
    pd.testing.assert_frame_equal(model_units(world[::-7], keys), units[::-7])


@pytest.mark.parametrize(
    ("row", "message"),
    [
        ("granit,crust,1,1,1,1,1,1,1", "'granit' is not one of"),
        ("granite,mantle,1,1,1,1,1,1,1", "origin"),
        ("granite,crust,1,1,1,3,2,1,1", "q1 <= median"),
        ("granite,crust,,,,1,1,1,1", "q1 <= median"),
        ("granite,crust,1,1,1,1,1,1,0", "sr_ppm"),
    ],
)
def test_bad_parameters(parameters, row, message):
    with pytest.raises(IsoscapeError, match=f"row 2: .*{message}"):
        read_parameters(parameters(row))


@pytest.mark.parametrize(("lithology", "age"), [("ice", 1), ("chalk", "old"), ("chalk", 7e7)])
def test_bad_unit(lithology, age):
    with pytest.raises(IsoscapeError, match="is not a"):
        bedrock_ratio(lithology, age)
