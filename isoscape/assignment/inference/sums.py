"""Sums over a chunk's cells, and where to cut them so that those above hold a given weight."""

from collections.abc import Callable, Iterator
from typing import TypeAlias

import numpy as np

from isoscape.runtime.kernels.compiling import compiled, exact
from isoscape.runtime.kernels.fast_math import exp

_summing = compiled(fastmath={"reassoc", "nsz"})
Weighted: TypeAlias = Callable[[], Iterator[tuple[np.ndarray, np.ndarray, float]]]
"""Starts a pass over the chunks: each one's log densities, its weights and a factor on those."""

LOWEST = -np.finfo(float).max

_BINS = 2048
_STRIDE, _BATCH = 32, 1024
"""Cells that are passed over at once, and that stay in the nearest cache."""
_FIRST_DEPTH = 16.0
_NARROWEST = 1e-9
_MOST_SORTED = 2**19


@exact
def masses(logs: np.ndarray, weights: np.ndarray, peak: float) -> np.ndarray:
    """Each cell's weight times its density, as a multiple of the density `exp(peak)`."""
    out = np.empty(len(logs))
    for cell in range(len(logs)):
        out[cell] = weights[cell] * exp(logs[cell] - peak)
    return out


@_summing
def weight_up_to(values: np.ndarray, weights: np.ndarray, limit: float) -> float:
    """The weight of the cells whose value is at most `limit`."""
    total = 0.0
    for cell in range(len(values)):
        total += weights[cell] * (values[cell] <= limit)
    return total


@_summing
def weights_from(
    values: np.ndarray, limit: float, masses: np.ndarray, areas: np.ndarray, weights: np.ndarray
) -> tuple[float, float, float]:
    """Each of three sums over the cells whose value is at least `limit`."""
    mass = area = weight = 0.0
    for cell in range(len(values)):
        is_in = values[cell] >= limit
        mass += masses[cell] * is_in
        area += areas[cell] * is_in
        weight += weights[cell] * is_in
    return mass, area, weight


@_summing
def draw(weights: np.ndarray, marks: np.ndarray, drawn: np.ndarray) -> None:
    """Put in `drawn` the cell at which the running weight reaches each of some rising marks."""
    cell, last, total = 0, len(weights) - 1, weights[0]
    for mark in range(len(marks)):
        while cell + _STRIDE <= last:
            ahead, passed = weights[cell + 1 :], 0.0
            for step in range(_STRIDE):
                passed += ahead[step]
            if total + passed >= marks[mark]:
                break
            cell, total = cell + _STRIDE, total + passed
        while total < marks[mark] and cell < last:
            cell += 1
            total += weights[cell]
        drawn[mark] = cell


@exact
def histogram(
    values: np.ndarray, weights: np.ndarray, top: float, step: float, bins: int
) -> np.ndarray:
    """Weights in bins that run down from `top`. The end bins take what lies beyond them."""
    totals, per_step, last = np.zeros(bins), 1 / step, bins - 1.0
    found = np.empty(_BATCH, np.uint32)
    for start in range(0, len(values), _BATCH):
        some, their = values[start : start + _BATCH], weights[start:]
        for cell in range(len(some)):
            found[cell] = np.int32(min(max((top - some[cell]) * per_step, 0.0), last))
        for cell in range(len(some)):
            totals[found[cell]] += their[cell]
    return totals


@_summing
def between(
    values: np.ndarray, weights: np.ndarray, low: float, high: float
) -> tuple[np.ndarray, float]:
    """The positions of the values from `low` to `high`, and the weight of those above."""
    found, count, above = np.empty(len(values) + 1, np.uint32), np.uint64(0), 0.0
    for start in range(0, len(values), _STRIDE):
        some, their, within = values[start : start + _STRIDE], weights[start:], 0
        for cell in range(len(some)):
            above += their[cell] * (some[cell] > high)
            within += (some[cell] >= low) & (some[cell] <= high)
        for cell in range(len(some) if within else 0):
            found[count] = start + cell
            count += np.uint64((some[cell] >= low) & (some[cell] <= high))
    return found[:count].copy(), above


def find_cut(weighted: Weighted, target: float, peak: float) -> float:
    """Exact selection: histograms narrow the search until the cells left are few to sort."""
    low, high, step = LOWEST, peak, _FIRST_DEPTH / _BINS
    while True:
        totals = np.zeros(_BINS)
        for logs, weights, factor in weighted():
            totals += factor * histogram(logs, weights, high, step, _BINS)
        found = np.searchsorted(totals.cumsum()[:-1], target)
        # The margins keep in the values that rounding put on a bin's edge.
        low = low if found == _BINS - 1 else high - (found + 1.01) * step
        high -= (found - 0.01) * step
        if (cut := _sorted_cut(weighted, target, low, high)) is not None:
            return cut
        if low == LOWEST:
            low = min(logs.min(initial=high, where=logs > low) for logs, *_ in weighted())
        step = (high - low) / _BINS


def _sorted_cut(weighted: Weighted, target: float, low: float, high: float) -> float | None:
    candidates, count = [], 0
    for logs, weights, factor in weighted():
        positions, above = between(logs, weights, low, high)
        target -= factor * above
        values, shares = logs[positions], factor * weights[positions]
        if len(values) > _BINS:
            # A plateau of any size must shrink to one candidate.
            values, which = np.unique(values, return_inverse=True)
            shares = np.bincount(which, shares)
        candidates.append((values, shares))
        if (count := count + len(values)) > _MOST_SORTED and high - low > _NARROWEST:
            return None
    if not count:
        return low
    values, weights = np.concatenate(candidates, axis=1)
    order = np.argsort(-values)
    return float(values[order[np.searchsorted(weights[order].cumsum()[:-1], target)]])
