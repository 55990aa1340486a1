import numpy as np
import pandas as pd
import pytest

from isoscape.isotopes import STRONTIUM
from isoscape.recipe import SamplesSpec
from isoscape.samples.pooling import combined, counted_once, read_tables


@pytest.fixture
def survey():
    """Simulated: 40 samples, 3 km apart."""
    random = np.random.default_rng(0)
    places = np.c_[np.arange(40) * 0.04 + 2, np.full(40, 46)] + random.uniform(0, 0.004, (40, 2))
    table = pd.DataFrame(places.round(6), columns=["lon", "lat"])
    return table.assign(id=[f"S{n}" for n in range(40)], ratio=random.uniform(0.708, 0.72, 40))


@pytest.fixture
def pool(tmp_path):
    def run(tables, **keys):
        specs = {}
        for number, (key, table) in enumerate(tables.items()):
            (path := tmp_path / str(number) / "data.csv").parent.mkdir(exist_ok=True)
            table.to_csv(path, index=False)
            specs[key] = SamplesSpec(path=path, **(keys if number == 0 else {}))
        return combined(counted_once(read_tables(specs, STRONTIUM)))

    return run


ROUNDINGS = {
    "three decimals": lambda degrees: degrees.round(3),
    "two decimals": lambda degrees: degrees.round(2),
    "cut short": lambda degrees: np.floor(100 * degrees) / 100,
    "minutes": lambda degrees: (60 * degrees).round() / 60,
}


@pytest.mark.parametrize("rounding", ROUNDINGS)
@pytest.mark.parametrize("named", [True, False])
def test_a_sample_counts_once_though_its_place_was_rounded(pool, survey, rounding, named):
    copy = survey.assign(**{it: ROUNDINGS[rounding](survey[it]) for it in ("lon", "lat")})
    copy = copy.assign(id=copy["id"].str.lower() if named else "")
    assert len(pool({"samples[1]": survey, "samples[2]": copy}).rows) == 40


def test_a_name_vouches_for_a_coarser_rounding_and_neighbours_stay_apart(pool, survey):
    assert (
        len(pool({"samples[1]": survey, "samples[2]": survey.round({"lon": 1, "lat": 1})}).rows)
        == 40
    )
    nearby = survey.assign(lat=survey["lat"] + 0.003)
    assert len(pool({"samples[1]": survey, "samples[2]": nearby.assign(id="")}).rows) == 80


def test_a_renumbered_table_is_a_copy_and_a_value_that_recurs_by_chance_is_not(pool, survey):
    renamed = survey.round({"lon": 3, "lat": 3}).assign(id="T" + survey["id"])
    assert len(pool({"samples[1]": survey, "samples[2]": renamed}).rows) == 40
    others = renamed.assign(ratio=renamed["ratio"] + 0.001 * (renamed.index > 2))
    assert len(pool({"samples[1]": survey, "samples[2]": others}).rows) == 80


def test_a_copy_is_known_through_hyphens_plurals_and_digits_cut_short(pool, survey):
    copy = survey.assign(id=survey["id"].str.replace("S", "s-"), substrate="Plants")
    copy = copy.assign(ratio=np.floor(copy["ratio"] * 1e4) / 1e4)[:2]
    assert (
        len(pool({"samples[1]": survey.assign(substrate="plant"), "samples[2]": copy}).rows) == 40
    )


def test_whole_minutes_are_known_when_saved_with_four_decimals(pool, survey):
    minutes = {it: ((survey[it] * 60).round() / 60).round(4) for it in ("lon", "lat")}
    tables = {"samples[1]": survey.assign(id=""), "samples[2]": survey.assign(id="", **minutes)}
    assert len(pool(tables).rows) == 40


@pytest.mark.parametrize("key", ["background", "samples[2]"])
def test_an_excluded_row_stays_out_of_every_table(pool, survey, key):
    found = pool({"samples[1]": survey, key: survey.round(4)}, exclude={"contaminated": [2, 3]})
    assert found.rows["id"].tolist() == survey["id"][2:].tolist()
    assert found.dropped["reason"].str.startswith("the recipe excludes the same").sum() == 2


def test_which_surveys_of_two_files_are_one(pool, survey):
    def surveys(first, second):
        tables = {
            "samples[1]": survey[:20].assign(**first),
            "samples[2]": survey[20:].assign(**second),
        }
        return pool(tables).rows["survey"].nunique()

    assert surveys({}, {}) == 2
    assert surveys({"study": 1}, {"study": 1}) == 2
    assert surveys({"study": "Evans 2010"}, {"study": "EVANS 2010"}) == 1


def test_excluding_a_copy_keeps_the_first_with_a_remark(tmp_path, survey):
    survey.to_csv(path := tmp_path / "data.csv", index=False)
    copy = SamplesSpec(path=path, exclude={"a copy": [2]})
    found = combined(
        counted_once(
            read_tables({"samples[1]": SamplesSpec(path=path), "samples[2]": copy}, STRONTIUM)
        )
    )
    assert (len(found.rows), found.remarks["id"].tolist()) == (40, ["S0"])


def test_many_samples_at_one_place_are_no_renumbered_copy(pool):
    ratios = np.random.default_rng(0).normal(0.7092, 0.0003, 40).round(4)
    plants = pd.DataFrame(
        {"id": [f"P{it}" for it in range(40)], "lon": 2, "lat": 46, "ratio": ratios}
    )
    assert len(pool({"samples[1]": plants[:30], "samples[2]": plants[30:]}).rows) == 40
