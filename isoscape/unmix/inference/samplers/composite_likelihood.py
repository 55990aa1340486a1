"""The default model's likelihood, in which a target blends an unknown number of soil samples.

A target that takes the weights w of the sources, and m samples of each, follows Student's t around
sum(w mean), with the scale sum(w w' C) / m plus its measurement variance. The logarithm of m, its
"blend", is uniform and is sampled with the shares. The likelihood is raised to a power below 1,
because tracers repeat each other more than a few samples show.
"""

from typing import TYPE_CHECKING, NamedTuple

import numpy as np

from isoscape.unmix.inference.samplers.compiling import callable_from_python, internal
from isoscape.unmix.inference.samplers.vectors import (
    LANES,
    aligned_zeros,
    in_lanes,
    load,
    repeated,
    store,
)

if TYPE_CHECKING:
    from isoscape.unmix.inference.sampler_input import SamplerInput

TAIL_FREEDOM = 4.0
_TILE = 4
# Logarithms are costly, so one is taken for as many variances as cannot underflow or overflow.
_VARIANCES_AT_ONCE = 12


class Composite(NamedTuple):
    """What the likelihood needs. See `SamplerInput` for the arrays that come from it.

    The targets are taken in groups, each of which fills the lanes of a vector.
    """

    measured: np.ndarray  # (target,): how many tracers are no gap
    powers: np.ndarray  # (target,)
    targets: np.ndarray  # (group, 2, tracer, lane): the values, and their errors
    sources: np.ndarray  # (group, 3, tracer, source, lane): the means, variances and pulls
    contents: np.ndarray  # (group, row + 1, source, lane): and last the leverages
    sites: np.ndarray  # (group, site, lane): 1 at the target's site, and otherwise 0
    covariances: np.ndarray  # (tracer, site and source, tracer), padded
    rows: np.ndarray
    elements: np.ndarray
    dense: bool  # whether anything lies off the diagonal
    most_blend: float
    # These are room to work in.
    weights: np.ndarray  # (row + 1, source, lane): and last the sources' variance factors
    pairs: np.ndarray  # (row, site and source, row, lane): the weights of the covariances
    matrix: np.ndarray  # (tracer + 1, tracer, lane), padded: the covariance, and the misfits

    @classmethod
    def of(cls, problem: "SamplerInput") -> "Composite":
        """Give each target the sources of its site, as corrected for it."""

        def own(name: str) -> np.ndarray:
            return np.moveaxis(problem.by_site(name)[problem.sites], 0, -1)

        means, covariances = own("means") + problem.shifts, problem.by_site("covariances")
        # A source's concentration pulls a ratio in proportion to its distance from the target.
        distances, elements = means - problem.targets, problem.elements
        pulls, variances = own("content_slopes") * distances, own("variances")
        together = covariances[..., elements, np.arange(len(elements))][problem.sites]
        of_contents = own("content_variations") * distances**2
        of_contents += pulls * (2 * np.moveaxis(together, 0, -1) + pulls * variances[:, elements])
        variances = variances + own("offset_variances") + of_contents
        correlated = covariances[..., ~np.eye(len(elements), dtype=bool)].any()
        measured = (~problem.gaps).sum(axis=0).astype(float)
        (rows, sources), sites = problem.contents.shape, len(covariances)
        return cls(
            measured,
            effective_tracers(measured, sources, problem.model.redundancy) / measured,
            in_lanes(np.array([problem.targets, problem.errors])),
            in_lanes(np.array([means, variances, pulls]).swapaxes(1, 2)),
            in_lanes(np.array([*own("contents"), problem.leverages])),
            in_lanes(np.eye(sites)[:, problem.sites]),
            np.pad(np.concatenate(covariances), [(0, 0), *[(0, _TILE)] * 2]).swapaxes(0, 1).copy(),
            problem.rows,
            elements,
            dense=bool(correlated or pulls.any()),
            most_blend=float(np.log(problem.model.mixed_samples)),
            weights=aligned_zeros(rows + 1, sources),
            pairs=aligned_zeros(rows, sites * sources, rows),
            # Rows of an odd length do not fall on the same lines of the processor's cache.
            matrix=aligned_zeros(len(elements) + _TILE + 1, len(elements) + _TILE | 1),
        )


def effective_tracers(tracers: np.ndarray, sources: int, redundancy: float) -> np.ndarray:
    """Count the tracers beyond those that the shares need as equally correlated observations."""
    spare = np.maximum(tracers - (sources - 1), 0)
    return tracers - spare + spare / (1 + redundancy * np.maximum(spare - 1, 0))


@internal
def _weigh(contents: np.ndarray, group: int, weights: np.ndarray) -> None:
    """Turn the shares, in the first row, and 1 / m, in the last, into the `weights`."""
    last, sources, _ = weights.shape
    last, squares = last - 1, repeated(0)
    for row in range(1, last):
        total = repeated(0)
        for source in range(sources):
            total += load(weights, (0, source)) * load(contents, (group, row, source))
        for source in range(sources):
            amount = load(weights, (0, source)) * load(contents, (group, row, source))
            store(weights, (row, source), amount / total)
    for source in range(sources):
        squares += load(weights, (0, source)) * load(weights, (0, source))
    part, inverse = load(weights, (last, 0)), repeated(1) / squares
    for source in range(sources):
        # The sources' slopes share their error, so it does not average out between them.
        store(weights, (last, source), part + load(contents, (group, last, source)) * inverse)


@internal
def _mix(composite: Composite, group: int) -> None:
    """Write the misfits, and the diagonal of their covariance."""
    weights, matrix, sources = composite.weights, composite.matrix, composite.sources
    targets, rows, last = composite.targets, composite.rows, len(weights) - 1
    for tracer in range(targets.shape[2]):
        misfit, variance = load(targets, (group, 0, tracer)), load(targets, (group, 1, tracer))
        row = rows[tracer]
        for source in range(weights.shape[1]):
            weight, spread = load(weights, (row, source)), load(weights, (last, source))
            misfit -= weight * load(sources, (group, 0, tracer, source))
            variance += weight * weight * spread * load(sources, (group, 1, tracer, source))
        store(matrix, (targets.shape[2], tracer), misfit)
        store(matrix, (tracer, tracer), variance)


@internal
def _pair(weights: np.ndarray, sites: np.ndarray, group: int, pairs: np.ndarray) -> None:
    sources = weights.shape[1]
    for at in range(pairs.shape[1]):
        site, source = at // sources, at % sources
        spread = load(sites, (group, site)) * load(weights, (len(pairs), source))
        for row in range(len(pairs)):
            for column in range(len(pairs)):
                both = load(weights, (row, source)) * load(weights, (column, source))
                store(pairs, (row, at, column), spread * both)


@internal
def _add_known(totals: tuple, weight: np.ndarray, known: np.ndarray, place: tuple) -> tuple:
    row, at, left = np.uintp(place[0]), np.uintp(place[1]), place[2]
    return (
        totals[0] + weight * repeated(known[row, at, np.uintp(left)]),
        totals[1] + weight * repeated(known[row, at, np.uintp(left + 1)]),
        totals[2] + weight * repeated(known[row, at, np.uintp(left + 2)]),
        totals[3] + weight * repeated(known[row, at, np.uintp(left + 3)]),
    )


@internal
def _mix_covariances(
    pairs: np.ndarray, known: np.ndarray, rows: np.ndarray, matrix: np.ndarray
) -> None:
    """Write what lies below the diagonal: in tiles as if there were no ratios, and then theirs."""
    for top in range(0, len(rows), _TILE):
        for left in range(0, top + 1, _TILE):
            first = second = third = fourth = (repeated(0), repeated(0), repeated(0), repeated(0))
            for at in range(known.shape[1]):
                weight = load(pairs, (0, at, 0))
                first = _add_known(first, weight, known, (top, at, left))
                second = _add_known(second, weight, known, (top + 1, at, left))
                third = _add_known(third, weight, known, (top + 2, at, left))
                fourth = _add_known(fourth, weight, known, (top + 3, at, left))
            for step in range(_TILE):
                store(matrix, (top, left + step), first[step])
                store(matrix, (top + 1, left + step), second[step])
                store(matrix, (top + 2, left + step), third[step])
                store(matrix, (top + 3, left + step), fourth[step])
    for tracer in range(len(rows)):
        for other in range(len(rows) * (rows[tracer] > 0)):
            if other < tracer or rows[other] == 0:
                total = repeated(0)
                for at in range(known.shape[1]):
                    weight = load(pairs, (rows[tracer], at, rows[other]))
                    total += weight * repeated(known[tracer, at, other])
                store(matrix, (max(tracer, other), min(tracer, other)), total)


@internal
def _add_pulls(composite: Composite, group: int) -> None:
    """Add the covariance that a ratio has through its element."""
    pairs, known, matrix = composite.pairs, composite.covariances, composite.matrix
    rows, elements, sources = composite.rows, composite.elements, composite.sources
    for tracer in range(len(rows)):
        first = elements[tracer]
        for other in range(len(rows) * (first != tracer)):
            second, total = elements[other], repeated(0)
            # Half of what two ratios share comes with each.
            for at in range(known.shape[1]):
                source = at % sources.shape[3]
                through = repeated(known[first, at, second] / 2)
                through *= load(sources, (group, 2, other, source))
                through += repeated(known[first, at, other])
                weight = load(pairs, (rows[tracer], at, rows[other]))
                total += weight * load(sources, (group, 2, tracer, source)) * through
            place = max(tracer, other), min(tracer, other)
            store(matrix, place, load(matrix, place) + total)


@internal
def _add_products(totals: tuple, weight: np.ndarray, matrix: np.ndarray, place: tuple) -> tuple:
    row, left = place
    return (
        totals[0] + weight * load(matrix, (row, left)),
        totals[1] + weight * load(matrix, (row, left + 1)),
        totals[2] + weight * load(matrix, (row, left + 2)),
        totals[3] + weight * load(matrix, (row, left + 3)),
    )


@internal
def _finish(matrix: np.ndarray, row: int, left: int, explained: tuple) -> None:
    """Factor four values of a row, given the part that the columns before them explain."""
    for step in range(_TILE):
        column = left + step
        if column <= row:
            value = load(matrix, (row, column)) - explained[step]
            store(matrix, (column, row), value)
            if column == row:
                store(matrix, (len(matrix) - 1, column), repeated(1) / value)
                return
            value *= load(matrix, (len(matrix) - 1, column))
            store(matrix, (row, column), value)
            explained = _add_products(explained, value, matrix, (column, left))


@internal
def _factor(matrix: np.ndarray, size: int) -> None:
    """Factor the lower triangle as L D L'. That leaves L there, and D L' in the rest.

    The last row gets 1 / D. In a tile, each value that is read from memory serves four products.
    """
    for left in range(0, size - 1, _TILE):
        for top in range(left, size, _TILE):
            first = second = third = fourth = (repeated(0), repeated(0), repeated(0), repeated(0))
            for inner in range(left):
                above = inner, left
                first = _add_products(first, load(matrix, (top, inner)), matrix, above)
                second = _add_products(second, load(matrix, (top + 1, inner)), matrix, above)
                third = _add_products(third, load(matrix, (top + 2, inner)), matrix, above)
                fourth = _add_products(fourth, load(matrix, (top + 3, inner)), matrix, above)
            _finish(matrix, top, left, first)
            if top + 1 < size:
                _finish(matrix, top + 1, left, second)
            if top + 2 < size:
                _finish(matrix, top + 2, left, third)
            if top + 3 < size:
                _finish(matrix, top + 3, left, fourth)


@internal
def log_likelihoods(composite: Composite, shares: np.ndarray, blends: np.ndarray) -> np.ndarray:
    """Give each target's log likelihood, up to a constant."""
    (sources, batch), weights, matrix = shares.shape, composite.weights, composite.matrix
    tracers, result, sums = len(composite.elements), np.zeros(batch), composite.weights
    for group in range(len(composite.targets)):
        start = group * LANES
        lanes = min(LANES, batch - start)
        for lane in range(LANES):
            i = start + min(lane, lanes - 1)
            weights[-1, 0, lane] = np.exp(-blends[i])
            for source in range(sources):
                weights[0, source, lane] = shares[source, i]
        _weigh(composite.contents, group, weights)
        if composite.dense:
            _pair(weights, composite.sites, group, composite.pairs)
            _mix_covariances(composite.pairs, composite.covariances, composite.rows, matrix)
            _add_pulls(composite, group)
        _mix(composite, group)
        if composite.dense:
            # As one more row, the misfits end in one more column, divided by L.
            _factor(matrix, tracers + 1)
        distance = repeated(0)
        for first in range(0, tracers, _VARIANCES_AT_ONCE):
            volume = repeated(1)
            for tracer in range(first, min(first + _VARIANCES_AT_ONCE, tracers)):
                misfit = load(matrix, (tracer, tracers) if composite.dense else (tracers, tracer))
                variance = load(matrix, (tracer, tracer))
                distance, volume = distance + misfit * misfit / variance, volume * variance
            store(sums, (0, 0), volume)
            for lane in range(lanes):
                result[start + lane] += np.log(sums[0, 0, lane])
        store(sums, (0, 0), distance)
        for i in range(start, start + lanes):
            tail = np.log(1 + sums[0, 0, i - start] / TAIL_FREEDOM)
            result[i] += (TAIL_FREEDOM + composite.measured[i]) * tail
            result[i] *= -composite.powers[i] / 2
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
