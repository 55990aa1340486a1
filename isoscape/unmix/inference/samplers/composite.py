"""Moves of the default model's shares and blends."""

from typing import NamedTuple

import numpy as np

from isoscape.unmix.inference.samplers.algebra import (
    covariance_roots,
    gamma,
    product,
    record,
    to_shares,
)
from isoscape.unmix.inference.samplers.compiling import callable_from_python, internal
from isoscape.unmix.inference.samplers.composite_likelihood import (
    TAIL_FREEDOM,
    Composite,
    log_likelihoods,
)
from isoscape.unmix.inference.samplers.targets import (
    LEAP,
    ONE_SHARE,
    SHARE_STEP,
    Chain,
    Steps,
    accept,
    leap,
    prior_gains,
)

_BLEND_STEP = 2.5
_SELDOM = 0.4
_KNEE = 0.5  # in SDs of a share
_ROOT = 5  # odd, so that a point beyond zero gives a negative share


class Swings(NamedTuple):
    """The t distributions that were fitted to the shares in the warm-up.

    A chain sticks wherever the posterior is far denser than the proposal. So the tails are as heavy
    as the likelihood's. And since the prior's density is infinite at zero, a share counts in
    proportion only above its knee, and below that by its fifth root.
    """

    order: np.ndarray  # (target, source): the largest share comes last, and is what the rest leave
    knees: np.ndarray  # (target, axis)
    middles: np.ndarray  # (target, axis)
    roots: np.ndarray  # (target, axis, axis): of the scale matrices

    @classmethod
    def fit(cls, shares: np.ndarray) -> "Swings":
        """Fit (target, source, draw) shares."""
        order = np.argsort(shares.mean(axis=-1))
        free = np.take_along_axis(shares, order[:, :-1, None], axis=1)
        knees = _KNEE * free.std(axis=-1) + 1e-12
        scaled = free / knees[..., None]
        points = np.where(scaled < 1, _ROOT * (scaled ** (1 / _ROOT) - 1), scaled - 1)
        return cls(order, knees, points.mean(axis=-1), covariance_roots(points))


@internal
def keep(chain: Chain, shares: np.ndarray, logs: np.ndarray, likelihood: float, i: int) -> None:
    """Give one target these shares."""
    chain.likelihoods[i] = likelihood
    for source in range(len(shares)):
        chain.shares[source, i], chain.logs[source, i] = shares[source, i], logs[source, i]


@internal
def _move_one_share(
    composite: Composite, chain: Chain, blends: np.ndarray, rng: np.random.Generator
) -> None:
    """Step a share to the power of its weight, in which the prior is nearly flat.

    A share of one in a million is then a short step from one in a hundred.
    """
    (sources, batch), total = chain.logs.shape, chain.alpha.sum()
    tried, gains = chain.logs.copy(), np.empty(batch)
    for i in range(batch):
        source = int(rng.random() * sources)
        alpha, old = chain.alpha[source], chain.logs[source, i]
        stepped = np.exp(alpha * old) + 0.25 * rng.standard_normal()
        new = np.log(abs((stepped + 1) % 2 - 1)) / alpha
        rest = np.log(np.expm1(new) / np.expm1(old))
        tried[source, i], gains[i] = new - rest, (total - alpha - 1) * rest
    proposed = product(chain.basis, tried)
    shares, logs = to_shares(proposed, chain.basis)
    likelihoods = log_likelihoods(composite, shares, blends)
    for i in range(batch):
        if gains[i] + likelihoods[i] - chain.likelihoods[i] > np.log(rng.random()):
            keep(chain, shares, logs, likelihoods[i], i)
            for axis in range(len(proposed)):
                chain.coordinates[axis, i] = proposed[axis, i]


@internal
def _stretch(share: float) -> tuple[float, float]:
    """Give the point of a share that counts in knees, and the share's slope along the points."""
    if share >= 1:
        return share - 1, 1.0
    root = np.exp(np.log(share) / _ROOT)
    return _ROOT * (root - 1), root ** (_ROOT - 1)


@internal
def _unstretch(point: float) -> tuple[float, float]:
    root = 1 + min(point, 0.0) / _ROOT
    return root**_ROOT + max(point, 0.0), root ** (_ROOT - 1)


@internal
def _swing(
    chain: Chain,
    steps: Steps,
    swings: Swings,
    fitted: np.ndarray,
    gains: np.ndarray,
    rng: np.random.Generator,
) -> np.ndarray:
    """Propose a step in the shares that keeps the warm-up's t distribution, and add its `gains`.

    At full size it is a fresh draw from that, and at a small one a random walk.
    """
    batch, axes = swings.knees.shape
    logs, scores = np.empty((axes + 1, batch)), np.empty(axes)
    for i in range(batch):
        before, after, slopes = TAIL_FREEDOM, TAIL_FREEDOM, 1.0
        for axis in range(axes):
            point, slope = _stretch(chain.shares[swings.order[i, axis], i] / swings.knees[i, axis])
            gap = point - swings.middles[i, axis]
            for inner in range(axis):
                gap -= swings.roots[i, axis, inner] * scores[inner]
            scores[axis] = gap / swings.roots[i, axis, axis]
            before, slopes = before + scores[axis] ** 2, slopes / slope
        size, half = min(steps.sizes[SHARE_STEP, i], 1.0), (TAIL_FREEDOM + axes) / 2
        kept, fresh = np.sqrt(1 - size**2), size * np.sqrt(before / 2 / gamma(rng, half))
        rest = 1.0
        for axis in range(axes):
            scores[axis] = kept * scores[axis] + fresh * rng.standard_normal()
            after += scores[axis] ** 2
            point = swings.middles[i, axis]
            for inner in range(axis + 1):
                point += swings.roots[i, axis, inner] * scores[inner]
            share, slope = _unstretch(point)
            share *= swings.knees[i, axis]
            logs[swings.order[i, axis], i] = np.log(share)
            rest, slopes = rest - share, slopes * slope
        # A step out of the simplex gives NaN, which is rejected.
        logs[swings.order[i, axes], i] = np.log(rest)
        # From a share that has underflowed, the slopes say nothing, and other moves must serve.
        gains[i] += half * np.log(after / before) + np.log(slopes) if slopes < np.inf else -np.inf
    proposed = product(chain.basis, logs)
    for axis in range(len(proposed)):
        for i in range(batch):
            proposed[axis, i] -= fitted[axis, i]
    return proposed


@internal
def shares_at(chain: Chain, fitted: np.ndarray, rest: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Give the shares whose coordinates are the sum of two parts, and their logarithms."""
    coordinates = fitted.copy()
    for axis in range(len(rest)):
        for i in range(rest.shape[1]):
            coordinates[axis, i] += rest[axis, i]
    return to_shares(coordinates, chain.basis)


@internal
def is_due(thin: int, rng: np.random.Generator) -> bool:
    """Whether to make a move that adds little where a single sweep gives a fresh draw."""
    return thin > 1 or rng.random() < _SELDOM


@internal
def move_composites(
    composite: Composite,
    chain: Chain,
    blends: np.ndarray,
    fitted: np.ndarray,
    steps: Steps,
    swings: Swings,
    rate: float,
    thin: int,
    rng: np.random.Generator,
) -> None:
    """Move each target's shares, whose coordinates count from `fitted`, and then its blend."""
    for move in steps.moves:
        if move == LEAP and not is_due(thin, rng):
            continue
        if move == ONE_SHARE:
            _move_one_share(composite, chain, blends, rng)
            continue
        gains = np.zeros(len(blends))
        if move == SHARE_STEP:
            proposed = _swing(chain, steps, swings, fitted, gains, rng)
        else:
            proposed = leap(chain, rng)
        shares, logs = shares_at(chain, fitted, proposed)
        likelihoods = log_likelihoods(composite, shares, blends)
        gains += prior_gains(chain, proposed, logs, move)
        accept(chain, steps, move, proposed, shares, logs, likelihoods, gains, rate, rng)
    if composite.most_blend == 0 or not is_due(thin, rng):
        return
    tried, most = np.empty(len(blends)), composite.most_blend
    for i in range(len(blends)):
        # Reflected at both ends, the step stays symmetric.
        tried[i] = abs((blends[i] + _BLEND_STEP * rng.standard_normal() + most) % (2 * most) - most)
    likelihoods = log_likelihoods(composite, chain.shares, tried)
    for i in range(len(blends)):
        if likelihoods[i] - chain.likelihoods[i] > np.log(rng.random()):
            blends[i], chain.likelihoods[i] = tried[i], likelihoods[i]


@callable_from_python
def run_composites(
    composite: Composite,
    chain: Chain,
    blends: np.ndarray,
    steps: Steps,
    swings: Swings,
    rate: float,
    thin: int,
    draws: np.ndarray,
    rng: np.random.Generator,
) -> None:
    """Fill (target, source, draw) `draws` for targets that have nothing unknown in common."""
    fitted = np.zeros(chain.coordinates.shape)
    for draw in range(draws.shape[2]):
        for _ in range(thin):
            move_composites(composite, chain, blends, fitted, steps, swings, rate, thin, rng)
        record(chain.shares, draws, draw)
