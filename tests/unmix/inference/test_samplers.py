import sys

import numpy as np
import pandas as pd
import pytest
from scipy import optimize
from scipy.special import softmax

from isoscape import unmix
from isoscape.unmix.inference.sampler_input import standardise
from isoscape.unmix.inference.samplers.compiling import callable_from_python
from isoscape.unmix.inference.samplers.composite_likelihood import Composite, score_composites
from isoscape.unmix.inference.samplers.default import CompositeSampler
from isoscape.unmix.inference.samplers.density import Density, log_density
from isoscape.unmix.inference.samplers.least_squares import closest_mixture
from tests.unmix.calibration_by_simulation import MODELS, catchment


@callable_from_python
def compiled_density(density, position, gradient, whole):
    return log_density(density, position, gradient, whole)


@callable_from_python
def compiled_mixture(gaps, room, shares):
    return closest_mixture(gaps, room, shares)


@pytest.mark.parametrize("name", [name for name, model in MODELS.items() if model.learns_sources])
def test_the_gradient_is_that_of_the_density(name):
    density = Density.of(standardise(catchment(), MODELS[name], np.array([2.0, 0.7, 1.5])))
    position = np.random.default_rng(0).normal(0, 0.5, density.starts[-1])
    gradient, unused = np.empty((2, len(position)))
    held = [sys.getrefcount(it) for it in density if isinstance(it, np.ndarray)]
    compiled_density(density, position, gradient, False)
    assert held == [sys.getrefcount(it) for it in density if isinstance(it, np.ndarray)]
    slopes = [
        compiled_density(density, position + step, unused, True)
        - compiled_density(density, position - step, unused, True)
        for step in 1e-6 * np.eye(len(position))
    ]
    np.testing.assert_allclose(gradient, np.array(slopes) / 2e-6, rtol=1e-5, atol=1e-5)


@pytest.mark.parametrize("sources", [2, 3, 8])
def test_least_squares_on_the_simplex_matches_scipy(sources):
    rng = np.random.default_rng(sources)
    for _ in range(20):
        gaps, shares = rng.normal(0.3, 1, (sources, 9)), np.empty(sources)
        assert compiled_mixture(gaps, np.empty((3, sources, sources)), shares)
        heavy = np.vstack([gaps.T, np.full(sources, 1e5)])
        expected = optimize.nnls(heavy, np.append(np.zeros(9), 1e5))[0]
        np.testing.assert_allclose(shares, expected, atol=1e-7)


def warmed_up(shares, rng):
    """Give the problem and the sampler of exact mixtures of well separated sources."""
    sources, names = [*"ABCD"[: len(shares[0])]], [f"X{it}" for it in range(12)]
    means = np.exp(rng.normal(3, 0.4, (len(sources), 12)))
    samples = means.repeat(15, axis=0) * rng.normal(1, 0.1, (15 * len(sources), 12))
    classes = [*np.repeat(sources, 15), *["Target"] * len(shares)]
    table = pd.DataFrame([*samples, *(shares @ means)], columns=names).assign(Class=classes)
    problem = standardise(unmix.read_fingerprints(table), unmix.PRESETS["default"])
    sampler = CompositeSampler(problem, 4, rng)
    sampler.warm_up(1)
    return problem, sampler


@pytest.mark.parametrize(
    ("even", "near_zero"), [((0.5, 0.5), (0.99, 0.01)), ((0.25,) * 4, (1, 0, 0, 0))]
)
def test_one_share_near_zero_keeps_the_long_chains(even, near_zero):
    assert warmed_up([even, even], np.random.default_rng(0))[1].thin(2500) == 1
    assert warmed_up([even, near_zero], np.random.default_rng(0))[1].thin(2500) > 1


@pytest.mark.parametrize(("shares", "thin"), [((0.5, 0.3, 0.2), 1), ((0.6, 0.39, 0.01), 2)])
def test_narrow_shares_are_those_of_importance_sampling_from_the_prior(shares, thin):
    problem, sampler = warmed_up([shares], rng := np.random.default_rng(0))
    assert sampler.thin(2500) == thin
    draws = np.hstack(sampler.draw(10_000, thin)[:, 0])
    composite, points = Composite.of(problem), rng.dirichlet(problem.alpha, 400_000)
    blends = composite.most_blend * rng.random((len(points), 1))
    weights = softmax(score_composites(composite, points[..., None], blends)[:, 0])
    for level in (0.025, 0.5, 0.975):
        below = weights @ (points < np.quantile(draws, level, axis=1))
        np.testing.assert_allclose(below, level, atol=0.05 * np.sqrt(level * (1 - level)))
