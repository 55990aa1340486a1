"""Metropolis moves of each target's shares. Given all else, the targets are independent.

Each sampler chooses the moves of its sweep. A draw from the prior suits weak data and escapes any
funnel, a step in log-ratios suits shares near zero, and a step in the shares follows the
likelihood's ridges. Only the default model, in `composite`, also steps one share at a time.
"""

from typing import NamedTuple

import numpy as np

from isoscape.unmix.inference.samplers.algebra import (
    log_gamma_draw,
    normals,
    product,
    record,
    to_shares,
)
from isoscape.unmix.inference.samplers.compiling import callable_from_python, internal
from isoscape.unmix.inference.samplers.likelihood import Mixing, log_likelihoods

LEAP, LOG_STEP, SHARE_STEP, ONE_SHARE = range(4)
ACCEPTANCE = 0.3


class Chain(NamedTuple):
    """The state of one chain. Moves change its arrays in place."""

    basis: np.ndarray  # (coordinate, source)
    dirichlet: bool  # whether the shares' prior is `alpha`, or `centre` and `spread`
    coordinates: np.ndarray  # (coordinate, target)
    shares: np.ndarray  # (source, target)
    logs: np.ndarray  # (source, target): of the shares
    likelihoods: np.ndarray  # (target,)
    alpha: np.ndarray  # (source,)
    centre: np.ndarray  # (coordinate,)
    spread: np.ndarray  # (coordinate,): an SD
    residual: np.ndarray  # (tracer, tracer)


class Steps(NamedTuple):
    """The tuning of the proposals, shared by the chains."""

    sizes: np.ndarray  # (move, target)
    moves: np.ndarray  # (turn,): those of a sweep


@internal
def leap(chain: Chain, rng: np.random.Generator) -> np.ndarray:
    """Draw every target's coordinates from the prior."""
    axes, batch = chain.coordinates.shape
    if chain.dirichlet:
        logs = np.empty(chain.logs.shape)
        for source in range(len(logs)):
            for i in range(batch):
                logs[source, i] = log_gamma_draw(rng, chain.alpha[source])
        return product(chain.basis, logs)
    proposed = normals(rng, axes, batch)
    for axis in range(axes):
        for i in range(batch):
            proposed[axis, i] = chain.centre[axis] + chain.spread[axis] * proposed[axis, i]
    return proposed


@internal
def _step(
    chain: Chain, steps: Steps, shapes: np.ndarray, move: int, rng: np.random.Generator
) -> np.ndarray:
    axes, batch = chain.coordinates.shape
    rows = axes if move == LOG_STEP else len(chain.shares)
    rank = axes if move == LOG_STEP else rows - 1
    noise, change = normals(rng, rank, batch), np.zeros((rows, batch))
    for row in range(rows):
        for column in range(rank):
            for i in range(batch):
                shape = shapes[move, row, column, i]
                change[row, i] += steps.sizes[move, i] * shape * noise[column, i]
    if move == SHARE_STEP:
        for source in range(rows):
            for i in range(batch):
                # A step out of the simplex gives NaN, which is rejected.
                change[source, i] = np.log(1 + change[source, i] / chain.shares[source, i])
        change = product(chain.basis, change)
    for axis in range(axes):
        for i in range(batch):
            change[axis, i] += chain.coordinates[axis, i]
    return change


@internal
def prior_gains(chain: Chain, proposed: np.ndarray, logs: np.ndarray, move: int) -> np.ndarray:
    """Give each target's log ratio of the prior densities, times that of the proposal's."""
    gains = np.zeros(logs.shape[1])
    if move == LEAP:
        return gains
    for source in range(len(logs)):
        power = chain.alpha[source] * chain.dirichlet - (move == SHARE_STEP)
        for i in range(len(gains)):
            gains[i] += power * (logs[source, i] - chain.logs[source, i])
    for axis in range(0 if chain.dirichlet else len(proposed)):
        centre, variance = chain.centre[axis], chain.spread[axis] ** 2
        for i in range(len(gains)):
            old, new = chain.coordinates[axis, i] - centre, proposed[axis, i] - centre
            gains[i] += (old**2 - new**2) / (2 * variance)
    return gains


@internal
def accept(
    chain: Chain,
    steps: Steps,
    move: int,
    proposed: np.ndarray,
    shares: np.ndarray,
    logs: np.ndarray,
    likelihoods: np.ndarray,
    gains: np.ndarray,
    rate: float,
    rng: np.random.Generator,
) -> None:
    """Take or leave each target's proposal. Step sizes adapt at `rate`, 0 after warm-up."""
    for i in range(len(gains)):
        accepted = gains[i] + likelihoods[i] - chain.likelihoods[i] > np.log(rng.random())
        steps.sizes[move, i] *= 1 + rate * (accepted - ACCEPTANCE)
        if accepted:
            chain.likelihoods[i] = likelihoods[i]
            for axis in range(len(proposed)):
                chain.coordinates[axis, i] = proposed[axis, i]
            for source in range(len(shares)):
                chain.shares[source, i] = shares[source, i]
                chain.logs[source, i] = logs[source, i]


@internal
def move_targets(
    mixing: Mixing,
    chain: Chain,
    steps: Steps,
    shapes: np.ndarray,
    rate: float,
    rng: np.random.Generator,
) -> None:
    """Try each proposal once for every target.

    `shapes` has the (move, source, source, target) roots of the proposals' covariances.
    """
    for move in steps.moves:
        proposed = leap(chain, rng) if move == LEAP else _step(chain, steps, shapes, move, rng)
        shares, logs = to_shares(proposed, chain.basis)
        likelihoods = log_likelihoods(mixing, shares, chain.residual)
        gains = prior_gains(chain, proposed, logs, move)
        accept(chain, steps, move, proposed, shares, logs, likelihoods, gains, rate, rng)


@callable_from_python
def run_separately(
    mixing: Mixing,
    chain: Chain,
    steps: Steps,
    shapes: np.ndarray,
    rate: float,
    thin: int,
    draws: np.ndarray,
    rng: np.random.Generator,
) -> None:
    """Fill (target, source, draw) `draws` for targets that have nothing unknown in common."""
    for draw in range(draws.shape[2]):
        for _ in range(thin):
            move_targets(mixing, chain, steps, shapes, rate, rng)
        record(chain.shares, draws, draw)
