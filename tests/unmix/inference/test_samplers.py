import sys

import numpy as np
import pandas as pd
import pytest
from arviz_stats.base import array_stats
from scipy import optimize, signal, stats
from scipy.special import softmax

from isoscape import unmix
from isoscape.unmix.inference.sampler_input import standardise
from isoscape.unmix.inference.samplers.compiling import callable_from_python
from isoscape.unmix.inference.samplers.composite_effects import overrelaxed_gamma
from isoscape.unmix.inference.samplers.composite_likelihood import Composite, score_composites
from isoscape.unmix.inference.samplers.default import CompositeSampler, _needed_thin
from isoscape.unmix.inference.samplers.density import Density, log_density
from isoscape.unmix.inference.samplers.least_squares import closest_mixture
from tests.unmix.calibration_by_simulation import MODELS, catchment


@callable_from_python
def compiled_density(density, position, gradient, whole):
    return log_density(density, position, gradient, whole)


@callable_from_python
def compiled_gamma(old, shape, rng):
    return overrelaxed_gamma(old, shape, 0.6, rng)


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


def mixtures(shares, rng, tracers):
    """Give exact mixtures of well separated sources."""
    sources, names = [*"ABCD"[: len(shares[0])]], [f"X{it}" for it in range(tracers)]
    means = np.exp(rng.normal(3, 0.4, (len(sources), tracers)))
    samples = means.repeat(15, axis=0) * rng.normal(1, 0.1, (15 * len(sources), tracers))
    classes = [*np.repeat(sources, 15), *["Target"] * len(shares)]
    table = pd.DataFrame([*samples, *(shares @ means)], columns=names).assign(Class=classes)
    return unmix.read_fingerprints(table)


def warmed_up(shares, rng, tracers=12):
    problem = standardise(mixtures(shares, rng, tracers), unmix.PRESETS["default"])
    sampler = CompositeSampler(problem, 4, rng)
    sampler.warm_up(1)
    return problem, sampler


@pytest.mark.parametrize("tracers", [4, 12])
@pytest.mark.parametrize("seed", range(3))
def test_no_chain_sticks_in_the_tail_of_a_share_near_zero(tracers, seed):
    rng = np.random.default_rng(seed)
    sampler = warmed_up(rng.dirichlet([0.2] * 4, 8), rng, tracers)[1]
    shares = sampler.draw(2500, sampler.thin(2500))
    assert array_stats.ess(shares, 0, -1, method="tail", prob=(0.05, 0.95)).min() > 2000


def test_a_source_that_the_prior_rules_out_keeps_the_priors_share_of_zeros():
    data = mixtures([(0.6, 0.39, 0.01, 0)], np.random.default_rng(0), 7)
    posterior = unmix.estimate(data, prior={"A": 1, "B": 1, "C": 1, "D": 0.001})
    # Below the least float, the data cannot tell shares apart and P(share < x) goes as x ** weight.
    shares = posterior.shares.to_numpy()[..., -1]
    assert (shares == 0).sum() / (shares < 1e-10).sum() == pytest.approx(10**-0.3136, abs=0.08)


def test_thinning_follows_the_autocorrelation():
    noise = np.random.default_rng(0).standard_normal((4, 1, 1, 300))
    thins = [_needed_thin(2500, signal.lfilter([1], [1, -it], noise)) for it in (0, 0.6, 0.9)]
    assert thins[0] == 1 < thins[1] < thins[2]


def test_chains_are_as_long_as_their_mixing_needs():
    narrow, wide = (warmed_up([(0.25,) * 4], np.random.default_rng(0), it)[1] for it in (12, 2))
    assert narrow.thin(2500) == 1 < wide.thin(2500)


@pytest.mark.parametrize("shape", [1.5, 37.0])
def test_an_overrelaxed_gamma_keeps_its_distribution(shape):
    rng = np.random.default_rng(0)
    before = rng.gamma(shape, size=20_000)
    after = [compiled_gamma(old, shape, rng) for old in before]
    assert stats.kstest(after, stats.gamma(shape).cdf).pvalue > 0.001
    assert np.corrcoef(np.cbrt([before, after]))[0, 1] < -0.4


@pytest.mark.parametrize("shares", [(0.5, 0.3, 0.2), (0.6, 0.39, 0.01), (1, 0, 0)])
def test_narrow_shares_are_those_of_importance_sampling_from_the_prior(shares):
    problem, sampler = warmed_up([shares], rng := np.random.default_rng(0))
    draws = np.hstack(sampler.draw(10_000, sampler.thin(2500))[:, 0])
    composite, points = Composite.of(problem), rng.dirichlet(problem.alpha, 400_000)
    blends = composite.most_blend * rng.random((len(points), 1))
    weights = softmax(score_composites(composite, points[..., None], blends)[:, 0])
    for level in (0.025, 0.5, 0.975):
        below = weights @ (points < np.quantile(draws, level, axis=1))
        np.testing.assert_allclose(below, level, atol=0.05 * np.sqrt(level * (1 - level)))
