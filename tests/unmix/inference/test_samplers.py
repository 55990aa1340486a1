import numpy as np
import pytest
from scipy import optimize

from isoscape.unmix.inference.sampler_input import standardise
from isoscape.unmix.inference.samplers.density import Density, log_density
from isoscape.unmix.inference.samplers.least_squares import closest_mixture
from tests.unmix.calibration_by_simulation import MODELS, catchment


@pytest.mark.parametrize("name", [name for name, model in MODELS.items() if model.learns_sources])
def test_the_gradient_is_that_of_the_density(name):
    density = Density.of(standardise(catchment(), MODELS[name], np.array([2.0, 0.7, 1.5])))
    position = np.random.default_rng(0).normal(0, 0.5, density.starts[-1])
    gradient, unused = np.empty((2, len(position)))
    log_density(density, position, gradient, False)
    slopes = [
        log_density(density, position + step, unused, True)
        - log_density(density, position - step, unused, True)
        for step in 1e-6 * np.eye(len(position))
    ]
    np.testing.assert_allclose(gradient, np.array(slopes) / 2e-6, rtol=1e-5, atol=1e-5)


@pytest.mark.parametrize("sources", [2, 3, 8])
def test_least_squares_on_the_simplex_matches_scipy(sources):
    rng = np.random.default_rng(sources)
    for _ in range(20):
        gaps, shares = rng.normal(0.3, 1, (sources, 9)), np.empty(sources)
        assert closest_mixture(gaps, np.empty((3, sources, sources)), shares)
        heavy = np.vstack([gaps.T, np.full(sources, 1e5)])
        expected = optimize.nnls(heavy, np.append(np.zeros(9), 1e5))[0]
        np.testing.assert_allclose(shares, expected, atol=1e-7)
