import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy.special import ndtri

from isoscape.forest.calibration import KNOTS, MEDIAN, Calibration

LEVELS = np.array([0.005, 0.025, 0.16, 0.33, 0.5, 0.72, 0.84, 0.975, 0.995])


def claimed(levels, sds):
    """The quantiles of a forest that believes in these SDs, and has a finite range."""
    return 0.71 + ndtri(np.clip(levels, 0.002, 0.998))[:, None] * sds


def calibrated(calibration, levels, sds):
    quantiles = claimed(calibration.raw_levels(levels), sds)
    calibration.widen(quantiles, levels, np.full(len(sds), 0.71))
    return quantiles


@pytest.mark.parametrize("truth_over_claim", [0.4, 1, 2.5])
def test_any_level_holds_on_new_sites(truth_over_claim):
    random = np.random.default_rng(0)
    sds = random.uniform(0.0005, 0.002, 20_000)
    seen, new = 0.71 + truth_over_claim * sds * random.standard_t(5, (2, len(sds)))
    calibration = Calibration.fit(claimed(KNOTS, sds), seen)
    below = (new <= calibrated(calibration, LEVELS, sds)).mean(axis=1)
    assert np.all(np.abs(below - LEVELS) < 0.03 * np.sqrt(LEVELS * (1 - LEVELS)))


def test_the_margin_is_the_conformal_one():
    # With 39 sites, the 97.5% end must reach the ceil(40 x 0.975) = 39th smallest error.
    errors = np.linspace(-0.001, 0.003, 39)
    calibration = Calibration.fit(claimed(KNOTS, np.zeros(39)), 0.71 + errors)
    ends = calibrated(calibration, np.array([0.025, 0.9, 0.975]), np.zeros(1))
    np.testing.assert_allclose(ends[:, 0], 0.71 + errors[[0, 35, 38]], rtol=0, atol=1e-12)


@given(st.integers(0, 999), st.integers(5, 200), st.sampled_from([0, 1e-4, 1e-2]))
def test_quantiles_never_cross_and_the_sd_is_positive(seed, count, noise):
    random = np.random.default_rng(seed)
    sds = random.choice([0, 0.001], count)
    calibration = Calibration.fit(claimed(KNOTS, sds), 0.71 + noise * random.normal(1, 1, count))
    quantiles = calibrated(calibration, np.linspace(0, 1, 201), sds)
    assert np.isfinite(quantiles).all()
    assert (np.diff(quantiles, axis=0) > -1e-15).all()
    at_knots = calibration.apply(claimed(KNOTS, sds))
    np.testing.assert_allclose(at_knots, calibrated(calibration, KNOTS, sds), rtol=0, atol=1e-15)
    assert (at_knots[MEDIAN] == 0.71).all()
    assert (quantiles[168] - quantiles[32] > 1.9e-5).all()
