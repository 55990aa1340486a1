from dataclasses import replace

import numpy as np
import pandas as pd
import pytest

from isoscape import IsoscapeError
from isoscape.unmix.inference.models import COOPER
from isoscape.unmix.inference.posterior import NotConvergedError
from isoscape.unmix.sensitivity import trials as sensitivity
from isoscape.unmix.sensitivity.conclusions import average_means
from isoscape.unmix.sensitivity.trials import Plan, run_study
from isoscape.unmix.sensitivity.virtual import Design
from tests.unmix.catchments import hayama, reference, simulated

QUICK = Plan(selections="min-max", models="default", influence=False, mixtures=None)
TRUTH = [0.6, 0.3, 0.1]


def test_the_median_selection_scores_as_in_mixsiar_and_the_dominant_source_flips(shared):
    data = hayama(shared)
    plan = Plan(selections="median", models="mixsiar", influence=False)
    median = run_study(data, plan, workers=1)
    expected = reference(shared, "mixsiar_median_VM138_metrics")
    for score in ("RMSE", "W50", "ME", "CRPS"):
        np.testing.assert_allclose(median.scores[score], expected[score], atol=0.015)
    wide = run_study(data, replace(plan, selections="min-max", mixtures=None), workers=1)
    assert average_means(median).iloc[0]["Cropland"] == pytest.approx(0.69, abs=0.03)
    assert average_means(wide).iloc[0]["Forest"] == pytest.approx(0.80, abs=0.03)


def test_leaving_out_the_changed_tracer_moves_the_shares_back():
    data = simulated(tracers=4, shares=[TRUTH] * 2)
    changed = data.with_targets(data.targets.assign(t2=data.mix(np.array([0.3, 0.3, 0.4]))[2]))
    study = run_study(changed, replace(QUICK, influence=True), workers=1)
    without = study.influence.query("tracer == 't2'")["shift"].to_numpy()
    full = average_means(study).iloc[0].to_numpy()
    assert np.abs(full - TRUTH).max() > 0.06
    np.testing.assert_allclose(full + without, TRUTH, atol=0.03)


def test_held_out_mixtures_are_recovered_and_each_is_scored_once():
    study = run_study(simulated(), replace(QUICK, mixtures=Design("held-out")), workers=1)
    assert study.virtual.groupby("source")["sample"].nunique().tolist() == [138] * 3
    assert len(study.virtual) == 3 * 138
    assert study.scores["RMSE"].max() < 0.05
    assert study.scores["coverage95"].min() > 0.85
    assert study.scores["inside"].tolist() == [5] * 3


def test_workers_do_not_change_the_result():
    plan = replace(QUICK, tracers="t0,t1,t2")
    one, two = (run_study(simulated(), plan, workers=workers) for workers in (1, 2))
    assert list(one.shares["selection"].unique()) == ["min-max", "own"]
    pd.testing.assert_frame_equal(one.shares, two.shares)


@pytest.fixture
def calls(monkeypatch):
    """Record each fit. All run under the default model, and those of M9 fail."""
    made, real = [], sensitivity.estimate

    def estimate(data, model, **options):
        made.append((model, data.tracers))
        if model == "M9":
            raise NotConvergedError("M9 did not converge.")
        return real(data, "default", **options)

    monkeypatch.setattr(sensitivity, "estimate", estimate)
    return made


def test_selections_with_the_same_tracers_are_fitted_once(calls):
    study = run_study(simulated(), replace(QUICK, selections="min-max,MIN-MAX-10"), workers=1)
    assert len(calls) == 1
    assert len(average_means(study)) == 2


def test_coopers_models_share_one_selection_and_a_failure_is_reported(calls):
    plan = replace(QUICK, selections=(), tracers=["t3", "t1"], cooper=True)
    study = run_study(simulated(targets=1), plan, workers=1)
    assert calls == [(model, ["t1", "t3"]) for model in ("default", *COOPER)]
    assert study.failures.to_numpy().tolist() == [
        ["own", "M9", "the targets", "M9 did not converge."]
    ]
    assert "M9" not in set(study.shares["model"])


def test_too_few_tracers_is_a_reported_failure_unless_nothing_is_left():
    study = run_study(simulated(), replace(QUICK, tracers="t0"), workers=1)
    assert list(study.failures["reason"]) == ["1 tracer(s) selected; 3 sources need 2."]
    with pytest.raises(IsoscapeError, match="No fit gave a result"):
        run_study(simulated(), replace(QUICK, selections=(), tracers="t0"), workers=1)


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"selections": "minmax"}, "no selection 'minmax'"),
        ({"selections": ""}, "needs a selection"),
        ({"models": "M14"}, "no model 'M14'"),
        ({"models": ()}, "needs a model"),
        ({"tracers": "t0,Zn"}, "no tracer 'Zn'"),
    ],
)
def test_a_bad_plan_is_refused_before_any_fit(calls, change, message):
    with pytest.raises(IsoscapeError, match=message):
        run_study(simulated(), replace(QUICK, **change), workers=1)
    assert not calls
