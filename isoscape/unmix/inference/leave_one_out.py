"""Each target's log likelihood under draws of what the targets share, for leave-one-out.

A target of the default model has shares of its own, which no other target could foretell. They are
integrated out by importance sampling, so that what is scored is how well the others predict it.
"""

from typing import NamedTuple

import numpy as np
from scipy.special import digamma, gammaln, logsumexp, polygamma, softmax

from isoscape.unmix.inference.sampler_input import GAP_VARIANCE, SamplerInput
from isoscape.unmix.inference.samplers.composite_effects import VARIANCE_RATE, VARIANCE_SHAPE
from isoscape.unmix.inference.samplers.composite_likelihood import (
    TAIL_FREEDOM,
    Composite,
    score_composites,
)

FEWEST_TARGETS = 3
_POINTS = 300  # from each of two proposals
_CHAINS, _WARM_UP, _DRAWS = 4, 25, 250
_BLOCK = 64
_FREEDOM = 4  # of the proposals


def in_own_units(problem: SamplerInput, scores: np.ndarray) -> np.ndarray:
    """Make (chain, target, draw) log densities those of the measured values, without the gaps."""
    change = np.where(problem.gaps, np.log(GAP_VARIANCE) / 2, -np.log(problem.scale)[:, None])
    return scores + change.sum(axis=0)[:, None]


def of_normal_errors(problem: SamplerInput, scores: np.ndarray) -> np.ndarray:
    """Complete the log likelihoods that the presets' samplers give."""
    return (
        in_own_units(problem, scores) - (~problem.gaps).sum(axis=0)[:, None] * np.log(2 * np.pi) / 2
    )


def of_effects(
    problem: SamplerInput,
    alone: np.ndarray,
    coefficients: np.ndarray,
    design: np.ndarray,
    spreads: np.ndarray,
    seed: int,
) -> np.ndarray:
    """Give (chain, target, draw) log likelihoods under the default model's effects.

    `alone` has (target, draw, source) shares of each target fitted on its own. The effects have
    (chain, coordinate, coefficient, draw) `coefficients`, and a scatter of (chain, draw) `spreads`.
    """
    rng = np.random.default_rng(seed)
    expected = np.tensordot(design, np.concatenate(coefficients, axis=-1).T, (0, 1))
    points, weights = _weighted_points(problem, alone, expected, np.median(spreads), rng)
    scores = [
        _integrate(points, weights, *draw)[0]
        for draw in zip(expected.swapaxes(0, 1), spreads.ravel(), strict=True)
    ]
    return in_own_units(problem, np.reshape(scores, (*spreads.shape, -1)).swapaxes(1, 2))


def of_one_mean(problem: SamplerInput, alone: np.ndarray, seed: int) -> np.ndarray:
    """Give the same without effects, where the targets scatter around one mean.

    Otherwise any effect would win, merely by learning what is usual in the catchment.
    """
    rng = np.random.default_rng(seed)
    middles = np.log(alone.mean(axis=1)) @ problem.basis.T
    expected = np.broadcast_to(middles, (len(middles), *middles.shape))
    points, weights = _weighted_points(problem, alone, expected, 0.3, rng)
    prior_mean = problem.basis @ digamma(problem.alpha)
    prior_variance, count = polygamma(1, problem.alpha).mean(), len(points)
    scores, drawn = np.empty((_CHAINS, count, _DRAWS)), middles
    for chain in scores:
        centre = drawn.mean(axis=0)
        for step in range(-_WARM_UP, _DRAWS):
            squares = ((drawn - centre) ** 2).sum()
            variance = (VARIANCE_RATE + squares / 2) / rng.gamma(VARIANCE_SHAPE + drawn.size / 2)
            precision = count / variance + 1 / prior_variance
            mean = (drawn.sum(axis=0) / variance + prior_mean / prior_variance) / precision
            centre = rng.normal(mean, precision**-0.5)
            chain[:, max(step, 0)], totals = _integrate(points, weights, centre, np.sqrt(variance))
            chosen = (totals < rng.random((count, 1)) * totals[:, -1:]).sum(axis=1)
            drawn = points[np.arange(count), :, chosen]
    return in_own_units(problem, scores)


def _integrate(
    points: np.ndarray, weights: np.ndarray, centres: np.ndarray, spread: float
) -> tuple[np.ndarray, np.ndarray]:
    """Give each target's log likelihood, and the running total of its points' parts in that."""
    gaps = points - centres[..., None]
    logs = weights - np.einsum("iap,iap->ip", gaps, gaps) / (2 * spread**2)
    largest = logs.max(axis=1)
    totals = np.exp(np.maximum(logs - largest[:, None], -50), dtype=np.float32).cumsum(axis=1)
    volume = points.shape[1] * np.log(2 * np.pi * spread**2) / 2
    return largest + np.log(totals[:, -1]) - volume, totals


def _weighted_points(
    problem: SamplerInput,
    alone: np.ndarray,
    expected: np.ndarray,
    spread: float,
    rng: np.random.Generator,
) -> tuple[np.ndarray, np.ndarray]:
    """Give (target, coordinate, point) points, and the logarithms of their weights in an integral.

    Half lie where the target's own tracers put it, and half where the other targets expect it.
    """
    basis, alpha, points, densities = problem.basis, problem.alpha, [], []
    for own, others in zip(np.log(alone + 1e-300) @ basis.T, expected, strict=True):
        proposals = _around(own, 1e-4), _around(others, spread)
        drawn = np.vstack([proposal.draw(rng) for proposal in proposals])
        points.append(drawn.T)
        densities.append([proposal.log_density(drawn) for proposal in proposals])
    shares, own_density = softmax(basis.T @ points, axis=1), np.array(densities)[:, 0, :_POINTS]
    whole, tempered = _log_likelihoods(problem, shares, rng)
    # A tempered likelihood is no density. It is scaled to give the whole one's evidence.
    prior = (alpha @ np.log(shares + 1e-300))[:, :_POINTS] - own_density
    evidence = [logsumexp(x[:, :_POINTS] + prior, axis=1) for x in (whole, tempered)]
    scaled = tempered + (evidence[0] - evidence[1])[:, None]
    return np.array(points), scaled - logsumexp(densities, axis=1) - np.log(_POINTS)


class _Proposal(NamedTuple):
    """A multivariate t. That of scipy.stats takes longer to import than these scores take."""

    centre: np.ndarray
    root: np.ndarray

    def draw(self, rng: np.random.Generator) -> np.ndarray:
        normals = rng.standard_normal((_POINTS, len(self.centre))) @ self.root.T
        return self.centre + normals * np.sqrt(_FREEDOM / rng.chisquare(_FREEDOM, (_POINTS, 1)))

    def log_density(self, points: np.ndarray) -> np.ndarray:
        squares = np.square((points - self.centre) @ np.linalg.inv(self.root).T).sum(axis=1)
        half = (_FREEDOM + len(self.centre)) / 2
        volume = np.log(self.root.diagonal() * np.sqrt(_FREEDOM * np.pi)).sum()
        return gammaln(half) - gammaln(_FREEDOM / 2) - volume - half * np.log1p(squares / _FREEDOM)


def _around(points: np.ndarray, spread: float) -> _Proposal:
    shape = np.atleast_2d(np.cov(points.T)) + spread**2 * np.eye(points.shape[1])
    return _Proposal(points.mean(axis=0), np.linalg.cholesky(shape))


def _log_likelihoods(
    problem: SamplerInput, shares: np.ndarray, rng: np.random.Generator
) -> tuple[np.ndarray, np.ndarray]:
    """Give the whole and the tempered log likelihoods of (target, source, point) shares."""
    wholes, tempered = [], []
    for start in range(0, len(shares), _BLOCK):
        block = np.arange(start, min(start + _BLOCK, len(shares)))
        composite = Composite.of(problem.only(block))
        blends = composite.most_blend * rng.random((shares.shape[2], len(block)))
        own = score_composites(composite, np.ascontiguousarray(shares[block].T), blends)
        own, half = np.nan_to_num(own, nan=-1e100), composite.measured / 2
        constant = gammaln(TAIL_FREEDOM / 2 + half) - gammaln(TAIL_FREEDOM / 2)
        wholes.append(own / composite.powers + constant - half * np.log(TAIL_FREEDOM * np.pi))
        tempered.append(own)
    return np.hstack(wholes).T, np.hstack(tempered).T
