"""The default model's likelihood, in which a target blends an unknown number of soil samples.

A target that takes the weights w of the sources, and m samples of each, follows Student's t around
sum(w mean), with the scale sum(w w' C) / m plus its measurement variance. The logarithm of m, its
"blend", is uniform and is sampled with the shares. The likelihood is raised to a power below 1,
because tracers repeat each other more than a few samples show.
"""

from typing import TYPE_CHECKING, NamedTuple

import numpy as np

from isoscape.unmix.inference.samplers.algebra import (
    callable_from_python,
    factor,
    internal,
    product,
    record,
    solve_lower,
    to_shares,
)
from isoscape.unmix.inference.samplers.likelihood import distances_and_volumes
from isoscape.unmix.inference.samplers.targets import LEAP, Chain, Steps, accept, propose

if TYPE_CHECKING:
    from isoscape.unmix.inference.sampler_input import SamplerInput

TAIL_FREEDOM = 4.0
_BLEND_STEP = 2.5
_MOST_SOURCES_TO_LEAP = 4  # with more, a draw from the prior is hardly ever accepted


class Composite(NamedTuple):
    """What the likelihood needs. See `SamplerInput` for the arrays that come from it."""

    targets: np.ndarray
    errors: np.ndarray
    measured: np.ndarray  # (target,): how many tracers are no gap
    powers: np.ndarray  # (target,)
    means: np.ndarray  # (source, tracer, target), as are the variances
    variances: np.ndarray
    covariances: np.ndarray  # (site, source, tracer, tracer)
    elements: np.ndarray
    pulls: np.ndarray  # (source, tracer, target): how far a ratio follows its element
    sites: np.ndarray  # (site, target): 1 at the target's site, and otherwise 0
    contents: np.ndarray  # (row, source, target)
    rows: np.ndarray
    leverages: np.ndarray  # (source, target)
    dense: bool  # whether anything lies off the diagonal
    most_blend: float

    @classmethod
    def of(cls, problem: "SamplerInput") -> "Composite":
        """Give each target the sources of its site, as corrected for it."""

        def own(name: str) -> np.ndarray:
            return np.ascontiguousarray(np.moveaxis(problem.by_site(name)[problem.sites], 0, -1))

        means, covariances = own("means") + problem.shifts, problem.by_site("covariances")
        # A source's concentration moves a ratio in proportion to its distance from the target.
        distances, elements = means - problem.targets, problem.elements
        pulls, variances = own("content_slopes") * distances, own("variances")
        together = covariances[..., elements, np.arange(len(elements))][problem.sites]
        of_contents = own("content_variations") * distances**2
        of_contents += pulls * (2 * np.moveaxis(together, 0, -1) + pulls * variances[:, elements])
        correlated = covariances[..., ~np.eye(len(elements), dtype=bool)].any()
        measured = (~problem.gaps).sum(axis=0).astype(float)
        return cls(
            problem.targets,
            problem.errors,
            measured,
            effective_tracers(measured, len(means), problem.model.redundancy) / measured,
            means,
            variances + own("offset_variances") + of_contents,
            covariances,
            elements,
            pulls,
            np.ascontiguousarray(np.eye(len(covariances))[:, problem.sites]),
            own("contents"),
            problem.rows,
            problem.leverages,
            dense=bool(correlated or pulls.any()),
            most_blend=float(np.log(problem.model.mixed_samples)),
        )


def effective_tracers(tracers: np.ndarray, sources: int, redundancy: float) -> np.ndarray:
    """Count the tracers beyond those that the shares need as equally correlated observations."""
    spare = np.maximum(tracers - (sources - 1), 0)
    return tracers - spare + spare / (1 + redundancy * np.maximum(spare - 1, 0))


@internal
def _weigh(
    composite: Composite, shares: np.ndarray, blends: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    """Give the (row, source, target) weights, and each source's variance factor in each target."""
    (rows, sources, batch), contents = composite.contents.shape, composite.contents
    weights, totals = np.empty((rows, sources, batch)), np.zeros((rows + 1, batch))
    for row in range(rows):
        for source in range(sources):
            for i in range(batch):
                totals[row, i] += shares[source, i] * contents[row, source, i]
        for source in range(sources):
            for i in range(batch):
                weight = shares[source, i] * contents[row, source, i]
                weights[row, source, i] = weight / totals[row, i]
    spreads = np.empty((sources, batch))
    for i in range(batch):
        part, squares = np.exp(-blends[i]), 0.0
        for source in range(sources):
            squares += shares[source, i] ** 2
        for source in range(sources):
            # The sources' slopes share their error, so it does not average out between them.
            spreads[source, i] = part + composite.leverages[source, i] / squares
    return weights, spreads


@internal
def _add_covariances(
    composite: Composite, weights: np.ndarray, spreads: np.ndarray, factors: np.ndarray
) -> None:
    (tracers, batch), rows = composite.targets.shape, composite.rows
    here, elements = np.empty(batch), composite.elements
    for site in range(len(composite.sites)):
        for source in range(len(spreads)):
            known, pulls = composite.covariances[site, source], composite.pulls[source]
            for tracer in range(1, tracers):
                row = rows[tracer]
                for i in range(batch):
                    here[i] = (
                        composite.sites[site, i] * spreads[source, i] * weights[row, source, i]
                    )
                for other in range(tracer):
                    covariance, row = known[tracer, other], rows[other]
                    for i in range(batch):
                        factors[tracer, other, i] += here[i] * weights[row, source, i] * covariance
                    first, second = elements[tracer], elements[other]
                    for i in range(batch * (first != tracer or second != other)):
                        through = known[first, other] + pulls[other, i] * known[first, second]
                        gain = pulls[tracer, i] * through + pulls[other, i] * known[tracer, second]
                        factors[tracer, other, i] += here[i] * weights[row, source, i] * gain


@internal
def log_likelihoods(composite: Composite, shares: np.ndarray, blends: np.ndarray) -> np.ndarray:
    """Give each target's log likelihood, up to a constant."""
    (tracers, batch), dense = composite.targets.shape, composite.dense
    weights, spreads = _weigh(composite, shares, blends)
    misfits, factors = composite.targets.copy(), np.zeros((tracers, tracers if dense else 1, batch))
    for tracer in range(tracers):
        row, diagonal = composite.rows[tracer], tracer if dense else 0
        for i in range(batch):
            factors[tracer, diagonal, i] = composite.errors[tracer, i]
        for source in range(len(shares)):
            for i in range(batch):
                weight, variance = weights[row, source, i], composite.variances[source, tracer, i]
                misfits[tracer, i] -= weight * composite.means[source, tracer, i]
                factors[tracer, diagonal, i] += weight**2 * variance * spreads[source, i]
        for i in range(0 if dense else batch):
            factors[tracer, 0, i] = np.sqrt(factors[tracer, 0, i])
            misfits[tracer, i] /= factors[tracer, 0, i]
    if dense:
        _add_covariances(composite, weights, spreads, factors)
        factor(factors)
        solve_lower(factors, misfits)
    distances, result = distances_and_volumes(misfits, factors)
    for i in range(batch):
        tail = (TAIL_FREEDOM + composite.measured[i]) / 2 * np.log(1 + distances[i] / TAIL_FREEDOM)
        result[i] = -composite.powers[i] * (result[i] + tail)
    return result


@callable_from_python
def score_composites(composite: Composite, shares: np.ndarray, blends: np.ndarray) -> np.ndarray:
    """Give the (point, target) log likelihoods of (point, source, target) shares."""
    scores = np.empty(blends.shape)
    for point in range(len(scores)):
        own = log_likelihoods(composite, shares[point], blends[point])
        for i in range(len(own)):
            scores[point, i] = own[i]
    return scores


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
def shares_at(chain: Chain, fitted: np.ndarray, rest: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Give the shares whose coordinates are the sum of two parts, and their logarithms."""
    coordinates = fitted.copy()
    for axis in range(len(rest)):
        for i in range(rest.shape[1]):
            coordinates[axis, i] += rest[axis, i]
    return to_shares(coordinates, chain.basis)


@internal
def move_composites(
    composite: Composite,
    chain: Chain,
    blends: np.ndarray,
    fitted: np.ndarray,
    steps: Steps,
    rate: float,
    rng: np.random.Generator,
) -> None:
    """Move each target's shares, whose coordinates count from `fitted`, and then its blend."""
    for move in range(3):
        if move == LEAP and chain.dirichlet and len(chain.alpha) > _MOST_SOURCES_TO_LEAP:
            _move_one_share(composite, chain, blends, rng)
            continue
        proposed = propose(chain, steps, move, rng)
        shares, logs = shares_at(chain, fitted, proposed)
        likelihoods = log_likelihoods(composite, shares, blends)
        accept(chain, steps, move, proposed, shares, logs, likelihoods, rate, rng)
    if composite.most_blend == 0:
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
    rate: float,
    thin: int,
    draws: np.ndarray,
    rng: np.random.Generator,
) -> None:
    """Fill (target, source, draw) `draws` for targets that have nothing unknown in common."""
    fitted = np.zeros(chain.coordinates.shape)
    for draw in range(draws.shape[2]):
        for _ in range(thin):
            move_composites(composite, chain, blends, fitted, steps, rate, rng)
        record(chain.shares, draws, draw)
