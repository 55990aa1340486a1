import json

import numpy as np
import pandas as pd
import pytest

from isoscape import IsoscapeError, Model
from isoscape.evaluation import selection, training
from isoscape.recipe import ModelSpec

COVARIATES = ["age", "rock", "noise"]


@pytest.fixture(scope="module")
def run(mapped_points):
    def trained(sites, workers=1, **spec):
        model = Model(**{"trees": 8, **spec}, categorical=["rock"], workers=workers)
        places = {name: sites.get(name) for name in ("lon", "lat", "survey", "background")}
        model.fit(sites[COVARIATES], sites["sr87_sr86"], mapped_points=mapped_points, **places)
        return model._trained()

    return trained


def test_intervals_hold_on_new_sites_as_the_metrics_say(run, simulate):
    trained, new = run(simulate(800), trees=25), simulate(4000, seed=9)
    maps, scores = trained.forest.predict_table(new), trained.metrics["random"]
    errors = (new["sr87_sr86"] - maps["median"]).abs()
    assert scores["coverage68"] == pytest.approx((errors < maps["sd"]).mean(), abs=0.04)
    assert scores["width95"] == pytest.approx(maps["width95"].mean(), rel=0.1)
    # Each of them is as if from a survey of its own, and those differ more on old rock.
    other = new["sr87_sr86"] + np.random.default_rng(0).normal(0, 0.0003 + 0.0018 * new["age"])
    assert other.between(maps["lower95"], maps["upper95"]).mean() == pytest.approx(0.95, abs=0.03)
    assert scores["rmse"] == pytest.approx((maps["mean"] - new["sr87_sr86"]).std(), rel=0.15)
    assert maps["sd"][new["age"] > 0.8].mean() > 1.3 * maps["sd"][new["age"] < 0.2].mean()


def test_intervals_widen_where_random_folds_flatter_them(run, simulate):
    # Each cluster has its own offset, which `noise` gives away only for clusters already seen.
    sites, random = simulate(700), np.random.default_rng(3)
    cluster = np.arange(700) % 14
    sites["noise"] = cluster
    sites["sr87_sr86"] = 0.71 + random.normal(0, 0.003, 14)[cluster] + random.normal(0, 2e-4, 700)
    trained = run(sites, trees=25, covariate_share=1)
    assert trained.metrics["spatial"]["uncalibrated"]["coverage95"] < 0.5
    assert trained.metrics["spatial"]["coverage95"] > 0.8
    assert trained.forest.predict_table(sites)["width95"].mean() > 2 * 1.96 * 0.003


def test_the_metrics_follow_from_the_held_out_columns(run, simulate):
    sites = simulate(100).set_axis(np.arange(100) * 3)
    trained = run(sites)
    observed, held_out = sites["sr87_sr86"], trained.held_out
    for scheme in ("random", "spatial"):
        scores, errors = trained.metrics[scheme], held_out[f"{scheme}_mean"] - observed
        lower, upper = held_out[f"{scheme}_lower95"], held_out[f"{scheme}_upper95"]
        assert scores["r2"] == pytest.approx(1 - (errors**2).mean() / observed.var(ddof=0))
        assert scores["coverage95"] == observed.between(lower, upper).mean()
        assert scores["width95"] == pytest.approx((upper - lower).mean())
        assert scores["width68"] == pytest.approx(2 * held_out[f"{scheme}_sd"].mean())


def test_a_fold_has_no_part_in_its_own_prediction_or_selection(run, simulate, monkeypatch):
    for name in ("RANKING_FORESTS", "NESTED_FORESTS", "RANKING_TREES", "NESTED_TREES"):
        monkeypatch.setattr(selection, name, 2 if "FORESTS" in name else 10)
    sites = simulate(60)
    ratios, fold = sites["sr87_sr86"].to_numpy(), np.arange(60) < 25
    # The changed ratios would make `noise` the best covariate, if selection saw them.
    changed = np.where(fold, 0.7 + 0.1 * sites["noise"], ratios)
    spec = ModelSpec(trees=8, select="vsurf")
    one, other = (
        training.Learner(sites[COVARIATES], it, ["rock"], spec) for it in (ratios, changed)
    )
    first, second = (it.fit(~fold).predict_table(sites[fold]) for it in (one, other))
    pd.testing.assert_frame_equal(first, second, check_exact=True)
    assert set(run(sites, select="vsurf").forest.covariates) == {"age", "rock"}


def test_a_fold_does_not_calibrate_its_own_intervals(run, simulate):
    sites = simulate(100)
    fold = run(sites).held_out["random_fold"] == 1
    # Calibrating on these sites too would stretch the upper end to hold most of them.
    raised = sites.assign(sr87_sr86=sites["sr87_sr86"] + 0.2 * fold)
    assert (run(raised).held_out["random_upper95"] < raised["sr87_sr86"])[fold].all()


def test_workers_change_nothing(run, simulate):
    sites = simulate(60)
    one, two = run(sites), run(sites, workers=2)
    assert two.metrics == one.metrics
    pd.testing.assert_frame_equal(two.held_out, one.held_out, check_exact=True)
    assert two.forest.predict_table(sites).equals(one.forest.predict_table(sites))


@pytest.mark.parametrize(("count", "folds"), [(10, "knndm"), (11, "blocks"), (13, "knndm")])
def test_few_sites_give_finite_scores_and_a_positive_sd(run, simulate, count, folds):
    trained = run(simulate(count), trees=1 if count == 10 else 8, folds=folds)
    json.dumps(trained.metrics, allow_nan=False)
    assert (trained.forest.predict_table(simulate(50, 1))["sd"] > 1e-4).all()


def test_one_ratio_throughout_a_class_still_has_a_positive_sd(run, simulate):
    sites = simulate(200)
    sites.loc[sites["rock"] != 5, "sr87_sr86"] = 0.7075
    forest = run(sites, covariate_share=1, smallest_leaf=1).forest
    assert (forest.settings.covariate_share, forest.settings.smallest_leaf) == (1, 1)
    assert forest.predict_table(sites)["sd"].min() > 0.99e-5


@pytest.mark.parametrize(
    ("change", "message"),
    [
        (lambda it: it[:9], "10 to 60,000 sites, and there are 9"),
        (lambda it: it.assign(sr87_sr86=0.71), "same ratio"),
        (lambda it: it.drop(columns="lat"), "Give both lon and lat"),
        (lambda it: it.assign(age=it["age"].mask(it.index == 4)), "Site 4 has no number for age"),
    ],
)
def test_sites_that_cannot_be_validated_are_refused(run, simulate, change, message):
    with pytest.raises(IsoscapeError, match=message):
        run(change(simulate(30)))
