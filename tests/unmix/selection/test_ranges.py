import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st

from isoscape.unmix.selection.ranges import RANGE_TESTS, range_test, screen_uncertainty
from tests.unmix.catchments import hayama, one_tracer, reference, simulated

FINGR = {"min-max-10": "MMe", "min-max": "MM", "hinge": "hinge.50", "mean-sd": "mean.sd"}


def bounds(data, test):
    return tuple(range_test(data, test).loc["x", ["lower", "upper"]])


@pytest.mark.parametrize("test", RANGE_TESTS)
def test_unrounded_bounds_equal_the_reference(shared, test):
    expected = reference(shared, "range_bounds_unrounded").set_index(["criterion", "property"])
    expected = expected.loc[FINGR.get(test, test)]
    ours = range_test(hayama(shared), test).loc[expected.index]
    np.testing.assert_allclose(ours, expected[["lower", "upper", "n_outside"]], rtol=1e-10)


@pytest.mark.parametrize("test", RANGE_TESTS)
def test_rounded_bounds_fail_as_many_layers_as_fingr(shared, test):
    verdicts = reference(shared, "range_tests_per_sample")
    failed = (~verdicts[f"RT_{FINGR.get(test, test)}"]).groupby(verdicts["Property"]).sum()
    assert range_test(hayama(shared), test, rounded=True)["outside"].to_dict() == failed.to_dict()


def test_ten_percent_widens_a_negative_range():
    data = one_tracer({"C3": [-30, -28], "C4": [-14, -10]}, [-32, -9.5, -34])
    assert bounds(data, "min-max-10") == pytest.approx((-33, -9))
    assert range_test(data, "min-max-10").loc["x", "outside"] == 1


@pytest.mark.parametrize("low", [[-30, -28, -26], [-2, 0, 2], [0, 2, 4]])
def test_zero_and_negative_sources_take_no_logarithm(low):
    data = one_tracer({"A": low, "B": [value + 10 for value in low]}, [low[1] + 5])
    assert bounds(data, "mean") == pytest.approx((low[1], low[1] + 10))
    assert bounds(data, "mean-sd") == pytest.approx((low[1] - 2, low[1] + 12))


def test_a_zero_target_lies_outside_positive_sources():
    data = one_tracer({"A": [1, 4], "B": [4, 16]}, [0, 2, 8, -1])
    assert tuple(range_test(data, "mean").loc["x"]) == pytest.approx((2, 8, 2))


def test_whiskers_end_at_the_fence_not_at_the_last_point_inside_it():
    data = one_tracer({"A": [1, 2, 3, 4, 100], "B": [1, 2, 3]}, [6])
    assert bounds(data, "whiskers") == (1, 7)


@given(st.integers(0, 1000), st.sampled_from(RANGE_TESTS), st.sampled_from([1e-6, 1e4]))
def test_bounds_follow_the_unit(seed, test, unit):
    data = simulated(seed=seed)
    scaled = data.with_samples(data.samples * unit).with_targets(data.targets * unit)
    np.testing.assert_allclose(range_test(scaled, test), range_test(data, test) * [unit, unit, 1])


@pytest.mark.parametrize("test", RANGE_TESTS)
def test_summaries_give_about_the_bounds_of_normal_samples(test):
    data = simulated(samples=200)
    difference = range_test(data.changed(samples=None), test) - range_test(data, test)
    assert difference[["lower", "upper"]].abs().mean().max() < 0.8


def test_the_screen_measures_from_zero_in_both_directions():
    data = one_tracer({"A": [-28, -27], "B": [0.1, -0.2]}, [0, 5, 1])
    data = data.changed(
        sample_errors=data.samples * 0 + 0.2,
        target_errors=pd.DataFrame({"x": [0, np.nan, 1.5]}),
    )
    assert tuple(screen_uncertainty(data).loc["x", ["stated", "doubtful"]]) == (6, 3)


def test_fingrs_wider_hinge(shared):
    expected = reference(shared, "range_bounds_unrounded").query("criterion == 'hinge.70'")
    ours = range_test(hayama(shared), "hinge", hinge=0.7).loc[expected["property"]]
    np.testing.assert_allclose(ours, expected[["lower", "upper", "n_outside"]], rtol=1e-10)
