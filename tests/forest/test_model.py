import json
import pickle
import random as global_random
from dataclasses import asdict, replace
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
import xarray as xr

from isoscape import Forest, IsoscapeError, Model
from isoscape.distribution.maps import MAPS
from isoscape.forest.classes import ClassScores
from isoscape.forest.fitting import ForestSettings
from isoscape.forest.storage import to_arrays

SETTINGS = ForestSettings(trees=30)


@pytest.fixture(scope="module")
def sites():
    random = np.random.default_rng(1)
    table = pd.DataFrame({"rock": random.choice([1, 2, 14], 200), "rain": random.random(200)})
    by_rock = table["rock"].map({1: 0.709, 2: 0.720, 14: 0.704})
    return table, by_rock + 0.001 * table["rain"] + random.normal(0, 1e-4, 200)


def fit(table, ratios, workers=1):
    return (
        Model(**asdict(SETTINGS), categorical=["rock"], workers=workers).fit(table, ratios).forest_
    )


@pytest.fixture(scope="module")
def forest(sites):
    return fit(*sites)


@pytest.fixture(scope="module")
def dataset():
    random = np.random.default_rng(2)
    rain = random.random((45, 70))
    rain[:20, :20] = np.nan
    layers = {"rock": random.choice([1, 2, 7, 14], rain.shape), "rain": rain}
    coordinates = {"y": -np.arange(45), "x": np.arange(70)}
    return xr.Dataset({name: (("y", "x"), it) for name, it in layers.items()}, coordinates)


def test_an_unseen_class_is_predicted_and_flagged(forest):
    found = forest.predict_table(pd.DataFrame({"rock": [1, 2, 7, 14], "rain": 0.5}))
    assert found["unseen_class"].tolist() == [False, False, True, False]
    assert found["median"][[0, 1, 3]].tolist() == pytest.approx([0.7095, 0.7205, 0.7045], abs=4e-4)
    assert 0.704 < found["mean"][2] < 0.721


def test_renumbering_classes_changes_nothing(sites, forest):
    def renumbered(table):
        return table.assign(rock=table["rock"].map({1: 90, 2: 3, 14: 40, 7: 1}))

    other = fit(renumbered(sites[0]), sites[1])
    table = pd.DataFrame({"rock": [1, 2, 7, 14] * 5, "rain": np.linspace(0, 1, 20)})
    pd.testing.assert_frame_equal(
        other.predict_table(renumbered(table)), forest.predict_table(table)
    )


def test_lazy_eager_and_table_predictions_agree(forest, dataset):
    eager = forest.predict(dataset)
    mixed = dataset.assign(rain=dataset["rain"].chunk(20).T)
    lazy = forest.predict(mixed)
    assert lazy["mean"].chunks
    xr.testing.assert_identical(lazy.compute(), eager)
    table = forest.predict_table(dataset.to_dataframe(["y", "x"]))
    for name in MAPS:
        np.testing.assert_array_equal(eager[name].values.ravel(), table[name].astype(np.float32))
    assert (eager["mean"].isnull() == dataset["rain"].isnull()).all()
    assert (eager["unseen_class"] == (dataset["rock"] == 7) & dataset["rain"].notnull()).all()


def test_the_graph_holds_the_forest_once(forest, dataset):
    graph = forest.predict(dataset.chunk(5))["mean"].data.dask
    copies = sum(forest.trees.numbers.tobytes() in pickle.dumps(it) for it in dict(graph).values())
    assert copies == 1


def test_fitting_repeats_and_leaves_the_global_generator_alone(sites, forest):
    state = global_random.getstate()
    again = fit(*sites, workers=2)
    assert global_random.getstate() == state
    assert all(map(np.array_equal, again.trees, forest.trees))


def test_bad_tables_are_refused_by_name(sites, forest, dataset):
    table, ratios = sites
    with pytest.raises(IsoscapeError, match="Site 3 has no number for rain"):
        fit(table.assign(rain=table["rain"].mask(table.index == 3)), ratios)
    with pytest.raises(IsoscapeError, match="missing: rain"):
        forest.predict(dataset[["rock"]])
    with pytest.raises(IsoscapeError, match="rain has the dimensions"):
        forest.predict(dataset.assign(rain=dataset["rain"].expand_dims("band")))
    with pytest.raises(IsoscapeError, match="levels run from 0 to 1"):
        forest.distribution(table, [97.5])


def test_a_saved_forest_predicts_the_same_and_is_not_overwritten(forest, dataset, tmp_path):
    forest.save(tmp_path / "model.npz")
    loaded = Forest.load(tmp_path / "model.npz")
    used = replace(SETTINGS, covariate_share=0.15)
    assert (loaded.covariates, loaded.settings) == (("rock", "rain"), used)
    xr.testing.assert_identical(loaded.predict(dataset), forest.predict(dataset))
    with pytest.raises(IsoscapeError, match="exists; choose another name"):
        forest.save(tmp_path / "model.npz")


@pytest.mark.parametrize("count", [0, 1, 64, 1000])
def test_each_code_gets_its_own_class_s_score(count):
    known = {-3.0: 0.5, 0.0: -1.0, 2.5: 2.0, 40.0: 0.25}
    codes = np.random.default_rng(count).choice([*known, -9, -0.0, 1, 99, np.nan], count)
    scores, unseen = ClassScores(np.float32([*known]), np.float32([*known.values()])).score(codes)
    assert scores.tolist() == [known.get(it, 0) for it in codes.tolist()]
    assert unseen.tolist() == [it not in known for it in codes.tolist()]


def test_a_model_of_format_1_still_gives_its_numbers():
    folder = Path(__file__).parent / "data"
    expected = pd.DataFrame(json.loads((folder / "format-1.json").read_text("utf-8")))
    found = Forest.load(folder / "format-1.npz").predict_table(expected)
    np.testing.assert_allclose(found[list(MAPS)], expected[list(MAPS)], rtol=0, atol=1e-9)


@pytest.mark.parametrize(
    ("name", "change", "message"),
    [
        ("format_version", lambda it: it + 1, "upgrade isoscape"),
        ("link", lambda it: it + 10**6, "damaged"),
        ("link", lambda it: np.r_[2, it[1:]].astype(it.dtype), "damaged"),
        ("roots", lambda it: it + (it > 0) * np.uint32(2), "damaged"),
        ("covariate", lambda it: np.where(it >= 0, it + 2, it), "damaged"),
        ("number", lambda it: it[:-1], "damaged"),
        ("ratios", lambda it: it.astype(object), "damaged"),
    ],
)
def test_a_damaged_or_newer_model_is_refused(forest, tmp_path, name, change, message):
    arrays = to_arrays(forest)
    np.savez(tmp_path / "model.npz", **{**arrays, name: change(arrays[name])})
    with pytest.raises(IsoscapeError, match=message):
        Forest.load(tmp_path / "model.npz")
