"""Baselines, the other rules beside ours, and counts. All values are made up."""

import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy import stats

import isoscape
from isoscape import IsoscapeError, IsoscapeWarning
from isoscape.assignment import Isotope, Tissue
from isoscape.assignment.locality.distributions import LocalDistribution, Mixture, Scatter, Updated
from isoscape.distribution.cells import STORED_LEVELS, Normal, Quantiles, encode
from isoscape.isotopes import STRONTIUM

SR, HERE = "sr87_sr86", {"lon": 9.25, "lat": 52.25}
PLANTS = pd.DataFrame({"id": [*"pqrst"], SR: [0.7079, 0.7081, 0.7082, 0.7084, 0.7088]})
TEETH = pd.DataFrame({"id": [*"abcdef"], SR: [0.7082, 0.7083, 0.7081, 0.7084, 0.7091, 0.7115]})


def ratio(z):
    return 0.7085 + 0.002 * np.sinh(z)


def working(ratios):
    return np.arcsinh((np.asarray(ratios) - 0.7085) / 0.002)


@pytest.fixture
def plain(raster):
    return raster("plain", np.full((2, 30, 40), [[[0.709]], [[0.002]]]))


class NormalInZ(LocalDistribution):
    def tails(self, value, sd=0.0, count=1):
        z = stats.norm(0, 0.5)
        slope = 1 / np.hypot(value - 0.7085, 0.002)
        return np.array(
            [z.cdf(working(value)), z.sf(working(value)), z.pdf(working(value)) * slope]
        )


def test_the_update_worked_by_hand():
    updated = Updated(Scatter.of(PLANTS[SR].values, STRONTIUM), STRONTIUM, NormalInZ(0.7085, 0.002))
    assert (updated.centre, updated.scale) == pytest.approx((-0.1026, 0.1627), abs=1e-4)
    assert updated.ranges()[[0, -1]] == pytest.approx([0.70707, 0.70971], abs=6e-6)


@given(
    st.lists(st.floats(0.703, 0.76), min_size=3, max_size=12), st.floats(0.704, 0.74), st.booleans()
)
def test_the_verdict_changes_at_the_ends_of_any_updated_range(values, mapped, has_map):
    prior = Mixture(Normal.of([mapped], [0.002]), np.ones(1), Tissue()) if has_map else None
    updated = Updated(Scatter.of(np.array(values), STRONTIUM), STRONTIUM, prior)
    scores = [updated.score(it, 0) for it in updated.ranges()]
    assert scores == pytest.approx([-1.96, -1, 0, 1, 1.96], abs=2e-3)


def test_with_no_map_and_no_coordinates(run_isoscape, tmp_path):
    TEETH.assign(sex=[*"FfMM?M"]).to_csv(tmp_path / "teeth.csv", index=False)
    PLANTS.to_csv(tmp_path / "fauna.csv", index=False, sep=";", decimal=",")
    options = "--baseline fauna.csv --range 0.708,0.7083 --by sex --figures svg -o out"
    done = run_isoscape("local", "teeth.csv", *options.split(), cwd=tmp_path)
    assert done.returncode == 0, done.stderr
    verdicts, z = pd.read_csv(tmp_path / "out/verdicts.csv"), working(PLANTS[SR])
    within = (0.14**2 + 4 * z.var(ddof=1)) / 5
    t = stats.t(4, z.mean(), 0.9 * np.sqrt(within + within / 5 + 0.01))
    below = t.cdf(working(TEETH[SR]))
    np.testing.assert_allclose(verdicts["local_p"], 2 * np.minimum(below, 1 - below))
    out = {
        it: "".join(verdicts["id"][verdicts[it] == "not local"])
        for it in verdicts.filter(regex="^by_|^local$")
    }
    assert out == {
        "local": "f",
        "by_map": "",
        "by_baseline_2sd": "ef",
        "by_population": "f",
        "by_range": "def",
    }
    counts = pd.read_csv(tmp_path / "out/counts.csv", index_col="sex")
    assert counts[["tested", "not_local"]].T.to_dict("list") == {
        "F": [2, 0],
        "M": [3, 1],
        "unknown": [1, 0],
    }
    exact = stats.binomtest(1, 3).proportion_ci()
    assert counts.loc["M", ["lower95", "upper95"]].tolist() == pytest.approx(exact)
    assert "one local in six" in done.stdout
    figure = (tmp_path / "out/figures/sites.svg").read_text("utf-8")
    assert all(it in figure for it in ("5 baseline samples", "2 SD", "published range"))


def test_local_and_assign_agree_and_the_origins_do_not_change(plain, tmp_path):
    teeth, plants = TEETH.assign(**HERE), PLANTS.assign(**HERE)
    found = isoscape.local(plain, teeth, tmp_path / "a", baseline=plants, material="animal")
    ours = isoscape.assign(plain, teeth, tmp_path / "b", baseline=plants, maps=1).summary
    bare = isoscape.assign(plain, teeth, tmp_path / "c", material="animal", maps=0).summary
    shared = ["local", "local_p", "local_lower95", "by_baseline_2sd", "by_population"]
    pd.testing.assert_frame_equal(found.verdicts[shared], ours[shared])
    assert ours["local"].tolist() == ["compatible"] * 5 + ["not local"]
    assert ours["by_map"].eq("compatible").all()
    assert ours["file"].tolist() == [""] * 5 + ["posterior/f.tif"]
    np.testing.assert_array_equal(ours["region_km2"], bare["region_km2"])
    np.testing.assert_allclose(
        found.verdicts["by_map"] == "compatible", bare["local"] == "compatible"
    )
    ranges = found.ranges[:3].set_index("km")
    assert ranges["baseline_samples"].tolist() == [5, 5, 0]
    assert ranges.at[10, "lower95"] == ours["local_lower95"][0]
    assert ranges.at[50, "upper95"] == pytest.approx(0.709 + 1.96 * 0.8764 * 0.002, abs=1e-6)


def test_a_baseline_updates_the_ranges_of_places_alone(plain, tmp_path):
    sites = pd.DataFrame({"id": ["Near", "Far"], "lon": [9.25, 12], "lat": 52.25})
    for name, baseline in {"a": PLANTS.assign(**HERE), "b": PLANTS.assign(site="near")}.items():
        found = isoscape.local(plain, sites, tmp_path / name, baseline=baseline, km=10)
        assert found.ranges["baseline_samples"].tolist() == [5, 0]
        assert found.verdicts.empty


def test_a_sample_belongs_to_a_site_by_distance_and_else_by_name(tmp_path):
    teeth = TEETH.assign(site=[*"AAABBC"], lon=[0, 0, 0, 1, 1, 2], lat=0)
    rows = (
        [("B", 0.085, 0)] * 3 + [("A", 0.095, 0)] + [(" b", None, None)] * 3 + [("C", None, None)]
    )
    baseline = pd.DataFrame(rows, columns=["site", "lon", "lat"]).assign(
        id=[*"stuvwxyz"], sr87_sr86=0.708
    )
    found = isoscape.local(teeth, tmp_path, baseline=baseline)
    assert found.baseline.groupby("site")["id"].sum().to_dict() == {
        "": "v",
        "A": "stu",
        "B": "wxy",
        "C": "z",
    }
    assert found.verdicts["local"][5] == "no baseline"
    assert "which are not used: 'v'" in " ".join(found.findings)


@pytest.mark.parametrize("rows", [{"Kind": "pig, vole"}, {"kind": ["pig", "Vole"]}])
def test_rows_of_the_same_table_serve_as_another_table_does(tmp_path, rows):
    both = pd.concat([PLANTS.assign(kind=["pig"] * 3 + ["vole"] * 2), TEETH.assign(kind="human")])
    apart = isoscape.local(TEETH, tmp_path / "a", baseline=PLANTS).verdicts
    together = isoscape.local(both, tmp_path / "b", baseline_rows=rows, where={"kind": "human"})
    pd.testing.assert_frame_equal(together.verdicts[["id", "local_p"]], apart[["id", "local_p"]])


def test_the_cemetery_leaves_out_the_whole_individual_that_it_tests(tmp_path):
    teeth = pd.concat([TEETH, TEETH[-1:]]).rename(columns={"id": "individual"})
    found = isoscape.local(teeth, tmp_path, baseline="cemetery").verdicts
    z = working(TEETH[SR][:5])
    sd = np.median(np.abs(z[:, None] - z)[np.triu_indices(5, 1)]) / 0.954
    within = (0.14**2 + 4 * sd**2) / 5
    t = stats.t(4, np.median(z), 0.9 * np.sqrt(1.2 * within + 0.01))
    assert found["local_p"][5:].tolist() == pytest.approx([2 * t.sf(working(0.7115))] * 2)


def test_an_animals_series_counts_once_in_a_baseline(tmp_path):
    sheep = pd.concat([PLANTS] * 4).rename(columns={"id": "individual"})
    assert isoscape.local(TEETH, tmp_path, baseline=sheep).sites["baseline_samples"][0] == 5


def test_another_isotope_gets_the_plain_prediction_interval(tmp_path):
    fauna, teeth = pd.DataFrame({"d34S": [11, 12.5, 14, 12]}), pd.DataFrame({"d34S": [12, 2]})
    found = isoscape.local(teeth, tmp_path, baseline=fauna, column="d34S")
    ends = stats.t.interval(0.95, 3, fauna["d34S"].mean(), fauna["d34S"].std() * np.sqrt(1.25))
    assert found.ranges.loc[0, ["lower95", "upper95"]].tolist() == pytest.approx(ends, abs=1e-4)
    assert found.verdicts["local"].tolist() == ["compatible", "not local"]


@pytest.mark.parametrize(
    ("teeth", "options", "message"),
    [
        (TEETH, {}, "Give a map"),
        (TEETH, {"baseline": PLANTS[:2]}, "No site has 3"),
        (TEETH, {"baseline": TEETH}, "judged by themselves"),
        (TEETH[:5], {"baseline": "cemetery"}, "5 or more others"),
        (TEETH, {"baseline": PLANTS.assign(site=[*"AABBB"])}, "names several places"),
        (TEETH.assign(site="X"), {"baseline": PLANTS.assign(site="Y")}, "'X'.*'Y'"),
        (TEETH.assign(site=[*"XXXYYY"]), {"baseline": PLANTS}, "not named"),
        (TEETH.assign(**HERE), {"baseline": PLANTS.assign(lon=9, lat=52)}, "within 10 km"),
        (TEETH, {"baseline": PLANTS.assign(lon=range(5), lat=0)}, "over 50 km apart"),
        (TEETH, {"baseline": PLANTS.assign(sr87_sr86=7.08)}, "the baseline, row 1"),
        (TEETH.assign(site=["X", "", "", "Y", "", ""]), {"baseline": "cemetery"}, "merged cells"),
        (TEETH.assign(**HERE), {"baseline": PLANTS.assign(GPS_1=3, GPS_2=4)}, "look like coord"),
        (TEETH, {"baseline_rows": {"id": "z"}}, "no row has 'z'"),
        (TEETH, {"baseline": PLANTS, "range": (0.71, 0.708)}, "low and then the high"),
        (TEETH, {"baseline": PLANTS, "range": {"Z": (0.708, 0.71)}}, "names 'Z'"),
        (TEETH, {"baseline": PLANTS, "material": "sheep"}, "one of animal"),
        (TEETH, {"baseline": PLANTS, "tissue": "as-mapped"}, "is for a map"),
    ],
)
def test_what_is_unclear_is_refused(tmp_path, teeth, options, message):
    with pytest.raises(IsoscapeError, match=message):
        isoscape.local(teeth, tmp_path / "out", **options)


def test_places_keep_their_ranges_without_measurements(plain, tmp_path):
    sites = pd.DataFrame({"site": [*"AB"], "lon": [9, 12], "lat": 52.0})
    with pytest.warns(IsoscapeWarning, match="no verdicts"):
        assert len(isoscape.local(plain, sites.assign(Sr=250), tmp_path / "a", km=0).ranges) == 2
    with pytest.warns(IsoscapeWarning, match="no measurement"):
        found = isoscape.local(plain, sites.assign(Sr=[0.709, None]), tmp_path / "b", km=0)
    assert (found.ranges["id"].tolist(), found.verdicts["id"].tolist()) == ([*"AB"], ["A"])


@pytest.mark.parametrize("mistyped", ["7.9", "0.7o9"])
def test_one_mistyped_ratio_does_not_cost_the_others_their_verdicts(plain, tmp_path, mistyped):
    teeth = pd.DataFrame({"lon": [9, 12], "lat": 52.0, "87Sr/86Sr": ["0.709", mistyped]})
    with pytest.raises(IsoscapeError, match=f"'{mistyped}'"):
        isoscape.local(plain, teeth, tmp_path / "out")


def test_each_quantile_is_narrowed_for_animals_by_its_own_share():
    levels = np.array([*STORED_LEVELS, 0.025, 0.975])
    scores = stats.norm.ppf(levels)
    knots = ratio(0.4 + 0.6 * scores)[:, None]
    cell = Quantiles.of(encode(knots[:-2], STRONTIUM), STRONTIUM, knots[-2:]).for_animals(STRONTIUM)
    expected = ratio(0.4 + 0.6 * scores * (0.70 + 0.09 * np.abs(scores)))
    np.testing.assert_allclose(0.5 + 1e-5 * cell.rows[:, 0], expected, atol=1.5e-5, rtol=0)


def test_the_maps_own_samples_are_offered_and_not_used(small_build, tmp_path):
    site = small_build.sites.nlargest(1, "n_samples")[["lon", "lat"]]
    found = isoscape.local(small_build.folder, site.assign(sr87_sr86=0.71), tmp_path, km=30)
    assert "give their table with baseline=" in " ".join(found.findings)
    assert found.verdicts["local"].equals(found.verdicts["by_map"])


@pytest.fixture
def rain(raster):
    return raster("rain", [np.indices((30, 40))[0] / -2.0, np.full((30, 40), 0.2)])


def test_values_converted_to_water_are_judged_as_their_carbonate_is(rain, tmp_path):
    carbonate = pd.Series([-3.0, -4.0, -5.0, -6.2, -8])
    teeth = pd.DataFrame({"d18O": carbonate, **HERE})
    water = pd.DataFrame({"d18Odw": 1.59 * (1.03092 * carbonate + 30.92) - 48.634, **HERE})
    enamel = isoscape.local(rain, teeth, tmp_path / "a", tissue="enamel-carbonate-vpdb").verdicts
    converted = Isotope(rain, name="d18Odw", tissue="as-mapped")
    found = isoscape.local(converted, water, tmp_path / "b").verdicts
    np.testing.assert_allclose(found["local_p"], enamel["local_p"], rtol=0.02)
    real = isoscape.local(converted, water, tmp_path / "c", material="water").ranges
    assert real["upper95"][0] - real["median"][0] == pytest.approx(1.96 * 0.2, abs=1e-3)


def test_two_materials_are_not_compared(rain, tmp_path):
    teeth = pd.DataFrame({"d18O carbonate": [25.0], **HERE})
    known = pd.DataFrame({"δ18Op": [18, 17, 16.0], "lon": 9, "lat": [50, 53, 56]})
    with pytest.raises(IsoscapeError, match=r"of carbonate, but .* of phosphate"):
        isoscape.local(rain, teeth, tmp_path, column="d18o", calibrate=known)
    with pytest.raises(IsoscapeError, match="of carbonate, but enamel-phosphate"):
        isoscape.local(rain, teeth, tmp_path, tissue="enamel-phosphate")


def test_a_map_of_rain_is_not_taken_for_strontium_by_its_few_fitting_cells(raster, tmp_path):
    rain = raster("rain", [np.linspace(-15, 1, 1200).reshape(30, 40), np.full((30, 40), 0.2)])
    with pytest.raises(IsoscapeError, match=r"cannot be 87Sr/86Sr.*tissue"):
        isoscape.local(rain, TEETH.assign(**HERE), tmp_path)


def test_the_shared_cases(shared, tmp_path):
    cases, rain = shared / "cases/teeth", shared / "data/isoscapes/d18o_precip_growing_season.tif"
    found = isoscape.local(
        cases / "teeth.csv", tmp_path / "a", baseline=cases / "plants_spread.csv"
    )
    assert found.verdicts.query("local == 'not local'")["id"].tolist() == ["LOW", "HIGH"]
    water = isoscape.local(
        rain, cases / "water.csv", tmp_path / "b", column="d18Odw", tissue="as-mapped"
    )
    assert water.verdicts["local"].eq("compatible").all()
    people = isoscape.local(
        cases / "molars.csv", tmp_path / "c", baseline=cases / "plants_spread.csv"
    )
    assert people.individuals["moved"].tolist() == [False, True, False]


def test_the_sheets_of_one_workbook(tmp_path):
    with pd.ExcelWriter(book := tmp_path / "supplement.xlsx") as sheets:
        fauna = PLANTS.assign(**{"±": 17})
        for name, rows in {"Hill": TEETH, "Vale": TEETH, "Fauna": fauna}.items():
            rows.to_excel(sheets, sheet_name=name, index=False)
    found = isoscape.local(
        book, tmp_path / "a", sheet="Hill", baseline=book, baseline_sheet="Fauna"
    )
    apart = isoscape.local(TEETH, tmp_path / "b", baseline=PLANTS)
    assert found.verdicts["local_p"].tolist() == apart.verdicts["local_p"].tolist()
    both = {"sheet": ["Hill", "Vale"], "baseline": "cemetery"}
    with pytest.raises(IsoscapeError, match="several sheets"):
        isoscape.local(book, tmp_path / "c", **both)
    assert isoscape.local(book, tmp_path / "c", site_column="sheet", **both).sites[
        "site"
    ].tolist() == ["Hill", "Vale"]


def test_a_filter_and_a_baselines_rows_each_keep_to_their_own(tmp_path):
    pigs = pd.concat([PLANTS.assign(phase=1), PLANTS.assign(phase=2)]).assign(
        kind="pig", good=[*"yyyynyyyyy"]
    )
    table = pd.concat([pigs, TEETH.assign(kind="human", sex=[*"FFFMMM"], good="y", phase=1)])
    where, rows = {"kind": "human", "sex": "M", "good": "y"}, {"kind": "pig", "phase": 1}
    found = isoscape.local(table, tmp_path, baseline_rows=rows, where=where)
    assert ("".join(found.verdicts["id"]), "".join(found.baseline["id"])) == ("def", "pqrs")


def test_a_baseline_is_placed_by_the_columns_that_place_the_specimens(tmp_path):
    teeth = TEETH.assign(across=412_000, up=142_000)
    plants = PLANTS.assign(across=[413_000] * 3 + [612_000] * 2, up=142_000)
    found = isoscape.local(
        teeth, tmp_path, baseline=plants, lon="across", lat="up", crs="EPSG:27700"
    )
    assert found.baseline["km"][:3].tolist() == pytest.approx([1] * 3, abs=0.01)
    assert found.sites["baseline_samples"][0] == 3


def test_a_table_of_places_may_lie_in_the_output_folder(plain, tmp_path):
    pd.DataFrame([HERE]).to_csv(sites := tmp_path / "sites.csv", index=False)
    assert len(isoscape.local(plain, sites, tmp_path).ranges) == 3
    assert pd.read_csv(sites).to_dict("records") == [HERE]
