"""Effects in the default model: each target scatters around what the effects give it.

Conjugate steps suit targets that are known better than they scatter. For the others, a coefficient
or the scatter's SD is moved with the targets carried along.
"""

from typing import NamedTuple

import numpy as np

from isoscape.unmix.inference.samplers.algebra import (
    gamma,
    inverse_root,
    normals,
    product,
    record,
    root,
)
from isoscape.unmix.inference.samplers.compiling import callable_from_python, internal
from isoscape.unmix.inference.samplers.composite import (
    Swings,
    is_due,
    keep,
    move_composites,
    shares_at,
)
from isoscape.unmix.inference.samplers.composite_likelihood import Composite, log_likelihoods
from isoscape.unmix.inference.samplers.targets import Chain, Steps

VARIANCE_SHAPE, VARIANCE_RATE = 1.0, 0.05
"""The inverse-gamma prior of the scatter and of each random factor: an SD of 0.12 to 1.4."""
_OVERSHOOT = 0.6
"""The targets hold the coefficients and the SDs back, so these are over-relaxed by so much."""


class Layout(NamedTuple):
    """A design in which each term gives each target one coefficient, times a value."""

    coefficients: np.ndarray  # (term, target)
    values: np.ndarray  # (term, target)
    gram: np.ndarray  # (coefficient, coefficient): the design times its transpose
    factors: np.ndarray  # (coefficient,): its random factor, or a negative number
    means: np.ndarray  # (coefficient, coordinate): of the prior


class Effects(NamedTuple):
    """The part of a chain's state that the targets share, and their blends."""

    coefficients: np.ndarray  # (coefficient, coordinate)
    variances: np.ndarray  # (coefficient,): of the prior
    spreads: np.ndarray  # (factor + 1,): the SDs of the random factors, and last of the scatter
    fitted: np.ndarray  # (coordinate, target)
    blends: np.ndarray  # (target,)


@internal
def _fit(layout: Layout, coefficients: np.ndarray) -> np.ndarray:
    terms, batch = layout.values.shape
    fitted = np.zeros((coefficients.shape[1], batch))
    for axis in range(len(fitted)):
        for term in range(terms):
            for i in range(batch):
                own = layout.coefficients[term, i]
                fitted[axis, i] += coefficients[own, axis] * layout.values[term, i]
    return fitted


@internal
def _draw_coefficients(
    layout: Layout, chain: Chain, effects: Effects, overshoot: float, rng: np.random.Generator
) -> None:
    (count, axes), (terms, batch) = effects.coefficients.shape, layout.values.shape
    precision, pulls = layout.gram.copy(), np.empty((axes, count))
    scatter = effects.spreads[-1] ** 2
    for row in range(count):
        for column in range(count):
            precision[row, column] /= scatter
        precision[row, row] += 1 / effects.variances[row]
        for axis in range(axes):
            pulls[axis, row] = layout.means[row, axis] / effects.variances[row]
    for axis in range(axes):
        for i in range(batch):
            chain.coordinates[axis, i] += effects.fitted[axis, i]
            for term in range(terms):
                pull = chain.coordinates[axis, i] * layout.values[term, i] / scatter
                pulls[axis, layout.coefficients[term, i]] += pull
    lower = root(precision)
    upper, scores = inverse_root(lower), normals(rng, count, axes)
    turned = product(pulls, upper)
    for row in range(count):
        for axis in range(axes):
            gap = -turned[axis, row]
            for below in range(row, count):
                gap += lower[below, row] * effects.coefficients[below, axis]
            fresh = np.sqrt(1 - overshoot**2) * scores[row, axis]
            scores[row, axis] = turned[axis, row] - overshoot * gap + fresh
    drawn = product(upper, scores)
    fitted = _fit(layout, drawn)
    for axis in range(axes):
        for row in range(count):
            effects.coefficients[row, axis] = drawn[row, axis]
        for i in range(batch):
            effects.fitted[axis, i] = fitted[axis, i]
            chain.coordinates[axis, i] -= fitted[axis, i]


@internal
def overrelaxed_gamma(
    old: float, shape: float, overshoot: float, rng: np.random.Generator
) -> float:
    """Move a gamma variable by way of its cube root, which is nearly normal."""
    if overshoot == 0:
        return gamma(rng, shape)
    level = shape - 1 / 3
    sd, before = 1 / np.sqrt(9 * level), (old / level) ** (1 / 3)
    after = 1 - overshoot * (before - 1) + np.sqrt(1 - overshoot**2) * sd * rng.standard_normal()
    gain = level * (3 * np.log(after / before) - after**3 + before**3)
    gain += ((after - 1) ** 2 - (before - 1) ** 2) / (2 * sd**2)
    return level * after**3 if gain > np.log(rng.random()) else old


@internal
def _draw_spreads(
    layout: Layout, chain: Chain, effects: Effects, overshoot: float, rng: np.random.Generator
) -> None:
    (count, axes), last = effects.coefficients.shape, len(effects.spreads) - 1
    sizes, squares = np.zeros(last + 1), np.zeros(last + 1)
    for axis in range(axes):
        for row in range(count):
            if layout.factors[row] >= 0:
                sizes[layout.factors[row]] += 1
                squares[layout.factors[row]] += effects.coefficients[row, axis] ** 2
        for i in range(chain.coordinates.shape[1]):
            sizes[last] += 1
            squares[last] += chain.coordinates[axis, i] ** 2
    for at in range(last + 1):
        shape, rate = VARIANCE_SHAPE + sizes[at] / 2, VARIANCE_RATE + squares[at] / 2
        drawn = overrelaxed_gamma(rate / effects.spreads[at] ** 2, shape, overshoot, rng)
        effects.spreads[at] = np.sqrt(rate / drawn)
    for row in range(count):
        if layout.factors[row] >= 0:
            effects.variances[row] = effects.spreads[layout.factors[row]] ** 2


@internal
def _carry_term(
    composite: Composite,
    layout: Layout,
    term: int,
    chain: Chain,
    effects: Effects,
    rng: np.random.Generator,
) -> None:
    """Step every level of a term at once. No target has two, so each is accepted on its own."""
    (count, axes), owners = effects.coefficients.shape, layout.coefficients[term]
    tried, gains, stepped = effects.coefficients.copy(), np.zeros(count), np.zeros(count)
    for row in owners:
        stepped[row] = 1.0
    for row in range(count):
        # A share near zero can take long strides, so steps have many sizes and move few sources.
        size, first = np.exp(1 - 4.5 * rng.random()), int(rng.random() * (axes + 1))
        for source in range((axes + 1) * int(stepped[row])):
            step = size * rng.standard_normal() * (source == first or rng.random() < 0.25)
            for axis in range(axes):
                tried[row, axis] += step * chain.basis[axis, source]
        for axis in range(axes):
            old, mean = effects.coefficients[row, axis], layout.means[row, axis]
            change = (old - mean) ** 2 - (tried[row, axis] - mean) ** 2
            gains[row] += change / (2 * effects.variances[row])
        gains[row] -= np.log(rng.random())
    fitted = _fit(layout, tried)
    shares, logs = shares_at(chain, fitted, chain.coordinates)
    likelihoods = log_likelihoods(composite, shares, effects.blends)
    for i in range(len(owners)):
        gains[owners[i]] += likelihoods[i] - chain.likelihoods[i]
    for i in range(len(owners)):
        if gains[owners[i]] > 0:
            keep(chain, shares, logs, likelihoods[i], i)
            for axis in range(axes):
                effects.fitted[axis, i] = fitted[axis, i]
                effects.coefficients[owners[i], axis] = tried[owners[i], axis]


@internal
def _carry_scatter(
    composite: Composite, chain: Chain, effects: Effects, rng: np.random.Generator
) -> None:
    growth, tried = np.exp(0.3 * rng.standard_normal()), chain.coordinates.copy()
    axes, batch = tried.shape
    for axis in range(axes):
        for i in range(batch):
            tried[axis, i] *= growth
    shares, logs = shares_at(chain, effects.fitted, tried)
    likelihoods = log_likelihoods(composite, shares, effects.blends)
    gain = VARIANCE_RATE / effects.spreads[-1] ** 2 * (1 - 1 / growth**2)
    for i in range(batch):
        gain += likelihoods[i] - chain.likelihoods[i]
    if gain - 2 * VARIANCE_SHAPE * np.log(growth) > np.log(rng.random()):
        effects.spreads[-1] *= growth
        for i in range(batch):
            keep(chain, shares, logs, likelihoods[i], i)
            for axis in range(axes):
                chain.coordinates[axis, i] = tried[axis, i]


@callable_from_python
def run_effects(
    composite: Composite,
    layout: Layout,
    chain: Chain,
    effects: Effects,
    steps: Steps,
    swings: Swings,
    rate: float,
    thin: int,
    draws: np.ndarray,
    coefficients: np.ndarray,
    spreads: np.ndarray,
    rng: np.random.Generator,
) -> None:
    """Fill the draws of the targets' shares, the coefficients and the SDs, along the last axis."""
    for draw in range(draws.shape[2]):
        for sweep in range(thin):
            # A second overshoot before a draw would undo the first, and a start may be too far out.
            overshoot = _OVERSHOOT * (sweep == thin - 1 and rate == 0)
            for axis in range(len(chain.spread)):
                chain.spread[axis] = effects.spreads[-1]
            blends, fitted = effects.blends, effects.fitted
            move_composites(composite, chain, blends, fitted, steps, swings, rate, thin, rng)
            _draw_coefficients(layout, chain, effects, overshoot, rng)
            _draw_spreads(layout, chain, effects, overshoot, rng)
            for term in range(len(layout.values)):
                if is_due(thin, rng):
                    _carry_term(composite, layout, term, chain, effects, rng)
            if is_due(thin, rng):
                _carry_scatter(composite, chain, effects, rng)
        record(chain.shares, draws, draw)
        record(effects.coefficients, coefficients, draw)
        for at in range(len(spreads)):
            spreads[at, draw] = effects.spreads[at]
