import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st

from isoscape.unmix.sensitivity.scores import count_inside, crps, score_shares
from tests.unmix.catchments import reference


@given(st.integers(0, 1000), st.integers(1, 30))
def test_crps_equals_the_double_sum(seed, count):
    random = np.random.default_rng(seed)
    draws, truth = random.random((count, 2, 3)), random.random((2, 3))
    spread = np.abs(draws[:, None] - draws).mean(axis=(0, 1))
    np.testing.assert_allclose(crps(draws, truth), np.abs(draws - truth).mean(axis=0) - spread / 2)


def test_scores_of_mixsiars_predictions_equal_the_reference(shared):
    predictions = reference(shared, "mixsiar_median_VM138").query("sample.str.startswith('VM')")
    expected = reference(shared, "mixsiar_median_VM138_metrics").set_index("source")
    expected = expected.drop(columns="MAE")
    ours = score_shares(predictions).set_index("source")
    np.testing.assert_allclose(ours.loc[expected.index, expected.columns], expected, rtol=1e-8)


def test_coverage_leaves_out_true_shares_of_zero_and_one():
    quantiles = {"q2.5": 0.1, "q25": 0.4, "q50": 0.5, "q75": 0.6, "q97.5": 0.9}
    truth = [0, 0.05, 0.2, 0.5, 0.8, 1]
    scores = score_shares(pd.DataFrame({"source": "A", "true": truth, "crps": 0, **quantiles}))
    assert list(scores.loc[0, ["coverage50", "coverage95", "W95"]]) == pytest.approx(
        [0.25, 0.75, 0.8]
    )
    assert np.isnan(scores.loc[0, "r2"])


def test_real_samples_are_counted_inside_each_sources_own_range():
    virtual = pd.DataFrame({"source": list("AABB"), "q50": [0.2, 0.6, 0.0, 0.1]})
    real = pd.DataFrame({"source": list("AAABBB"), "q50": [0.2, 0.5, 0.7, 0.05, 0.3, 0.4]})
    assert count_inside(real, virtual).to_numpy().tolist() == [["A", 2, 3], ["B", 1, 3]]
