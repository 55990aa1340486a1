import io
import pickle
from contextlib import suppress
from dataclasses import replace

import numpy as np
import pandas as pd
import pytest
import xarray as xr
from sklearn.base import clone
from sklearn.exceptions import NotFittedError
from sklearn.model_selection import GridSearchCV, KFold, cross_val_score
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler

import isoscape
from isoscape import Forest, IsoscapeError, IsoscapeWarning, Model

NAMES = ["age", "rock", "noise"]


@pytest.fixture(scope="module")
def sites(simulate):
    return simulate(300)


@pytest.fixture(scope="module")
def model(sites):
    return Model(30, categorical=["rock"], covariate_share=0.7).fit(
        sites[NAMES], sites["sr87_sr86"], lon=sites["lon"], lat=sites["lat"]
    )


def coverage(maps, sites):
    return sites["sr87_sr86"].between(maps["lower95"], maps["upper95"]).mean()


def test_the_intervals_hold_on_new_sites_and_strange_places_are_known(model, simulate):
    new = simulate(2000, seed=1)
    # Each of them is as if from a survey of its own.
    new["sr87_sr86"] += np.random.default_rng(0).normal(0, 0.001, len(new))
    maps = model.predict_maps(new)
    assert 0.93 < coverage(maps, new) < 0.995
    np.testing.assert_array_equal(model.predict(new), maps["mean"])
    assert (maps["applicability"] > 1).mean() < 0.1
    strange = model.predict_maps(new.head(3).assign(age=[5, 0.5, np.nan], rock=[2, 99, 2]))
    assert strange["applicability"][0] > 1
    assert strange["unseen_class"].tolist() == [False, True, False]
    assert strange.iloc[2, :7].isna().all()


def test_a_model_without_places_is_calibrated_too(sites, simulate):
    table, ratios, new = sites[NAMES], sites["sr87_sr86"], simulate(2000, seed=1)
    model = Model(10).fit(table, ratios)
    forest, raw = model.forest_, replace(model.forest_, calibration=None)
    assert coverage(raw.predict_table(new), new) < 0.9 < coverage(forest.predict_table(new), new)
    assert ("random" in model.metrics_, "spatial" in model.metrics_) == (True, False)


def test_scikit_learn_takes_it(sites):
    table, ratios, small = sites[NAMES][:80], sites["sr87_sr86"][:80], Model(4, categorical=[1])
    places = {axis: sites[axis][:80] for axis in ("lon", "lat")}
    assert clone(small).get_params() == small.get_params()
    with pytest.raises(NotFittedError):
        small.predict(table)
    scores = [cross_val_score(small, table, ratios, cv=2, params=it) for it in (None, places)]
    assert scores[0].tolist() == scores[1].tolist()
    pipeline = make_pipeline(StandardScaler(), small).fit(table, ratios)
    assert pipeline.score(table, ratios) > 0.5
    search = GridSearchCV(small, {"smallest_leaf": np.array([2, 30])}, cv=KFold(2))
    assert search.fit(table, ratios, **places).best_params_ == {"smallest_leaf": 2}


def test_a_lazy_dataset_gives_lazy_maps_with_the_tables_values(model, sites):
    planes = {name: (("y", "x"), sites[name].to_numpy(float).reshape(15, 20)) for name in sites}
    fitted = pickle.loads(pickle.dumps(model))
    maps = fitted.predict_maps(xr.Dataset(planes).chunk(8))
    assert maps["applicability"].chunks
    fitted.set_params(trees=2).fit(sites[NAMES], sites["sr87_sr86"])
    for name, values in model.predict_maps(sites).items():
        np.testing.assert_allclose(maps[name].values.ravel(), values, rtol=1e-6)


def test_without_places_it_warns_and_is_as_wide_as_far_from_any_site(model, sites):
    near, far = (model.predict_maps(sites.assign(lon=sites["lon"] + it)) for it in (0, 90))
    with pytest.warns(isoscape.IsoscapeWarning, match="lon and lat"):
        unplaced = model.predict_maps(sites[NAMES])
    assert (near["width95"] < far["width95"]).all()
    assert unplaced["width95"].equals(far["width95"])
    assert (far["applicability"] > 1).all()
    assert far["dissimilarity"].equals(near["dissimilarity"])
    with pytest.raises(IsoscapeError, match="must be degrees"):
        model.predict_maps(sites.assign(lat=5e6))


def test_what_is_saved_comes_back_whole(model, sites, tmp_path):
    model.save(path := tmp_path / "mine.npz")
    loaded = Model.load(path)
    assert (loaded.metrics_, loaded.get_params()) == (model.metrics_, model.get_params())
    pd.testing.assert_frame_equal(loaded.held_out_, model.held_out_)
    pd.testing.assert_frame_equal(loaded.predict_maps(sites), model.predict_maps(sites))
    with pytest.raises(IsoscapeError, match="overwrite=True"):
        model.save(path)
    Forest.load(path).save(path, overwrite=True)
    with pytest.raises(IsoscapeError, match=r"Forest\.load"):
        Model.load(path)


def test_text_and_categories_are_classes_and_the_fit_is_what_is_saved(sites, tmp_path):
    sites = sites[:60].set_axis([f"site {it}" for it in range(60)])
    words = sites.assign(rock=sites["rock"].map({2: "basalt", 5: "chalk", 11: "shale"}))
    expected = Model(4, categorical=[False, True, False]).fit(sites[NAMES], sites["sr87_sr86"])
    for table in (sites.astype({"rock": "category"}), words.astype({"rock": "category"}), words):
        model = Model(4, categorical=None).fit(table[NAMES], table["sr87_sr86"])
        model.set_params(trees=99).save(tmp_path / "model.npz", overwrite=True)
        loaded = Model.load(tmp_path / "model.npz")
        assert loaded.predict(table).tolist() == expected.predict(sites).tolist()
    assert (loaded.trees, list(loaded.held_out_.index)) == (4, list(sites.index))
    assert loaded.feature_importances_.tolist() == list(loaded.metrics_["importance"].values())
    new = {"age": [0.5, 0.5], "rock": ["chalk", "tuff"], "noise": [0.5, 0.5]}
    planes = xr.Dataset({name: (("y", "x"), [values]) for name, values in new.items()})
    for maps in (loaded.predict_maps(new), loaded.predict_maps(planes.chunk(1))):
        assert np.ravel(maps["unseen_class"]).tolist() == [False, True]
    with pytest.raises(IsoscapeError, match="needs numbers"):
        expected.predict_maps(planes)


def test_large_codes_stay_apart(sites):
    sites = sites[:60].assign(rock=sites["rock"].rank(method="dense"))
    large = sites.assign(rock=sites["rock"] + 20_000_002)
    one, other = (
        Model(4, categorical="rock").fit(it[NAMES], it["sr87_sr86"]).predict_maps(it)
        for it in (sites, large)
    )
    pd.testing.assert_frame_equal(one, other)


def test_repeated_rows_share_a_fold_and_other_values_than_ratios_are_calibrated(sites, simulate):
    twice, new = pd.concat([sites[:150]] * 2), simulate(1000, seed=1)
    model = Model(10, isotope=None).fit(twice[NAMES], 1000 * (twice["sr87_sr86"] - 0.712))
    assert (model.held_out_["random_fold"].groupby(level=0).nunique() == 1).all()
    maps, new = model.predict_maps(new), new.assign(sr87_sr86=1000 * (new["sr87_sr86"] - 0.712))
    assert coverage(maps, new) > 0.93
    assert maps["width95"].mean() < 4 * new["sr87_sr86"].std()


def test_a_damaged_file_is_refused_or_predicts_as_before(sites, tmp_path):
    model, path = Model(2).fit(sites[NAMES][:20], sites["sr87_sr86"][:20]), tmp_path / "model.npz"
    model.save(path)
    whole, random = path.read_bytes(), np.random.default_rng(0)
    for place in [*random.integers(len(whole), size=60), *random.integers(-600, 200, 140)]:
        damaged = bytearray(whole)
        damaged[place] ^= random.integers(1, 256)
        path.write_bytes(damaged)
        with suppress(IsoscapeError):
            assert Model.load(path).predict_maps(sites[:5]).equals(model.predict_maps(sites[:5]))
    with np.load(io.BytesIO(whole)) as arrays:
        np.savez(path, **{**arrays, "validation": arrays["validation"][:-9]})
    with pytest.raises(IsoscapeError, match="damaged"):
        Model.load(path)
    with pytest.raises(IsoscapeError, match="no folder"):
        model.save(tmp_path / "absent/model.npz")


def test_a_builds_model_predicts_its_maps(small_build):
    model, stored = Model.load(small_build.folder), isoscape.open_maps(small_build.folder)
    maps = model.predict_maps(small_build.inputs.stack.dataset()).compute()
    forest = Forest.load(small_build.folder)
    assert forest.predict(small_build.inputs.stack.dataset())["sd"].equals(maps["sd"])
    assert model.metrics_ == small_build.metrics
    # The files are rounded to these steps: ratios to the nearest, and the veil never across 1.
    for name, gap in {
        "mean": 2**-19 + 2**-24,
        "upper95": 2**-19 + 2**-24,
        "applicability": 2**-10,
    }.items():
        mapped = stored[name].notnull().values
        np.testing.assert_allclose(maps[name].values[mapped], stored[name].values[mapped], 0, gap)


@pytest.mark.parametrize(
    ("settings", "keywords", "message"),
    [
        ({"trees": 0}, {}, "trees"),
        ({"categorical": ["soil"]}, {}, "categorical names 'soil'"),
        ({"workers": 0}, {}, "1 or more"),
        ({}, {"lon": np.zeros(300), "lat": np.zeros(300), "mapped_points": {}}, "mapped_points"),
        ({}, {"survey": np.zeros(300)}, "both lon and lat"),
        ({}, {"lon": np.zeros(300), "lat": np.zeros(300)}, "only one place"),
        ({}, {"lon": np.zeros(300), "lat": np.zeros(300), "background": ["no"] * 300}, "True or"),
        ({}, {"lon": np.zeros(300)}, "both lon and lat"),
        ({}, {"lon": np.zeros(300), "lat": np.full(300, 5e6)}, "must be degrees"),
    ],
)
def test_a_bad_setting_is_named(sites, settings, keywords, message):
    with pytest.raises(IsoscapeError, match=message):
        Model(**settings).fit(sites[NAMES], sites["sr87_sr86"], **keywords)


@pytest.mark.parametrize("value", [-9999, 7.09, 0])
def test_a_value_that_is_no_ratio_is_refused(sites, value):
    ratios = sites["sr87_sr86"].mask(sites.index == 7, value)
    with pytest.raises(IsoscapeError, match=f"Site 7 has {value}, which is no 87Sr/86Sr"):
        Model(2).fit(sites[NAMES], ratios)


@pytest.mark.parametrize("trees", [1, 5, 10])
def test_a_few_trees_give_intervals_near_the_samples(sites, simulate, trees):
    names, new = ["noise", "rock"], simulate(2000, seed=1)
    ratios = sites["sr87_sr86"].mask(sites.index % 20 == 0, 0.732)
    model = Model(trees).fit(sites[names], ratios, lon=sites["lon"], lat=sites["lat"])
    maps = model.predict_maps(new.assign(lat=new["lat"] + 5))
    assert maps["upper95"].max() < 0.78
    assert coverage(maps, new) > 0.95


def test_a_datasets_no_data_and_scale_are_applied(sites):
    model = Model(5).fit(sites[["age"]], sites["sr87_sr86"])
    codes = np.int16([[10, 25], [-1, 40]])
    packed = xr.Dataset({"age": (("y", "x"), codes, {"_FillValue": -1, "scale_factor": 0.02})})
    expected = model.predict(pd.DataFrame({"age": [0.2, 0.5, np.nan, 0.8]}))
    for dataset in (packed, packed.chunk(1)):
        np.testing.assert_allclose(
            model.predict_maps(dataset)["mean"].values.ravel(), expected, 1e-6
        )


def test_spellings_of_one_class_are_one_class(sites):
    rock = sites["rock"].map(lambda it: f"Rock {it}")
    table = sites[["age"]].assign(rock=rock.mask(sites.index % 4 == 0, rock.str.upper()))
    model = Model(5).fit(table, sites["sr87_sr86"])
    assert not model.predict_maps(table.assign(rock=rock.str.lower()))["unseen_class"].any()


def test_a_fill_value_of_zero_that_outlived_arithmetic_drops_no_cell(sites):
    model = Model(5).fit(sites[["age"]], sites["sr87_sr86"])
    dataset = xr.Dataset({"age": (("y", "x"), [[0.0, 1.0]], {"_FillValue": np.uint8(0)})})
    with pytest.warns(IsoscapeWarning, match="zeros are taken as values"):
        assert model.predict_maps(dataset)["mean"].notnull().all()


def test_a_datasets_undeclared_fill_code_is_no_data(sites):
    model = Model(5).fit(sites[["age"]], sites["sr87_sr86"])
    with pytest.warns(IsoscapeWarning, match="age holds -9999"):
        maps = model.predict_maps(xr.Dataset({"age": (("y", "x"), [[-9999.0, 0.5]])}))
    assert maps["mean"].isnull().values.tolist() == [[True, False]]


def test_same_survey_intervals_contain_the_surveys_own_samples(tmp_path):
    random = np.random.default_rng(0)
    table = pd.DataFrame(random.uniform(size=(2400, 3)), columns=[*"abc"])
    ratios = 0.708 + 0.003 * table["a"] + random.normal(0, 0.0003, len(table))
    same, other = (
        Model(60, intervals=it, workers=1).fit(table[:400], ratios[:400])
        for it in ("same-survey", "other-survey")
    )
    same.save(tmp_path / "model.npz")
    narrow, wide = (
        it.predict_maps(table[400:]) for it in (Model.load(tmp_path / "model.npz"), other)
    )
    assert ratios[400:].between(narrow["lower95"], narrow["upper95"]).mean() == pytest.approx(
        0.95, abs=0.025
    )
    assert narrow["width95"].mean() < 0.75 * wide["width95"].mean()
    np.testing.assert_array_equal(narrow["median"], wide["median"])
    assert other.metrics_["random"]["same_survey"]["width95"] == same.metrics_["random"]["width95"]
    assert same.metrics_["random"]["other_survey"]["width95"] == other.metrics_["random"]["width95"]
