import numpy as np
import pandas as pd
import pytest

from isoscape.evaluation import selection
from isoscape.evaluation.selection import correlated, out_of_bag, select, vsurf


@pytest.fixture
def few_forests(monkeypatch):
    monkeypatch.setattr(selection, "RANKING_TREES", 40)
    monkeypatch.setattr(selection, "NESTED_TREES", 30)


def test_errors_and_importance_are_those_of_ranger(matrix, reference):
    table, ratios = matrix.iloc[:, 3:], matrix["sr87_sr86"].to_numpy()
    expected = pd.read_csv(reference / "VSURF/importance.csv").groupby("variable").mean()
    expected = expected.loc[table.columns]
    error, rises = out_of_bag(table.T, ratios, 500, 6, np.random.default_rng(0), permute=True)
    assert error == pytest.approx(5.862e-6, rel=0.02)
    assert (np.abs(rises - expected["importance_mean"]) < 4 * expected["importance_sd"]).all()


def test_the_noise_level_is_the_lowest_step():
    steps = np.repeat([5.0, 1.0], 10) + np.tile([0.01, -0.01], 10)
    assert selection._noise_level(steps, seed=0) == pytest.approx(1, abs=0.02)


def test_vsurf_finds_the_true_covariates_however_classes_are_numbered(simulate, few_forests):
    sites = simulate(200)
    noise = pd.DataFrame(np.random.default_rng(3).random((200, 5))).add_prefix("noise")
    table, ratios = sites[["age", "rock"]].join(noise).assign(flat=1), sites["sr87_sr86"].to_numpy()
    found = vsurf(table, ratios, ["rock"])
    assert set(found.prediction) == set(found.interpretation[:2]) == {"age", "rock"}
    assert "flat" not in found.threshold
    renumbered = table.assign(rock=table["rock"].map({2: 9, 5: 1, 11: 4}))
    pd.testing.assert_frame_equal(vsurf(renumbered, ratios, ["rock"]).ranking, found.ranking)


@pytest.mark.parametrize("names", [["age"], ["rock"], ["flat"], ["flat", "noise"]])
def test_something_is_always_kept(simulate, few_forests, names):
    sites = simulate(20).assign(flat=1)
    assert select(sites[names], sites["sr87_sr86"].to_numpy(), ["rock"]).prediction


def test_the_filter_drops_the_twin_that_is_more_like_the_rest():
    a, b = np.random.default_rng(0).normal(size=(2, 500))
    table = pd.DataFrame({"mixed": -a - 0.3 * b, "a": a, "b": b, "code": a, "flat": 1})
    assert correlated(table, categorical=["code"]) == {"mixed": "a"}
