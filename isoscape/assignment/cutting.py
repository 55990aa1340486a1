"""Where to cut a posterior so that the cells above hold a given weight, without sorting all."""

from collections.abc import Callable, Iterator
from typing import TypeAlias

import numpy as np

from isoscape.assignment import kernels

Weighted: TypeAlias = Callable[[], Iterator[tuple[np.ndarray, np.ndarray, float]]]
"""Starts a pass over the chunks: each one's log densities, its weights and a factor on those."""

LOWEST = -np.finfo(float).max

_BINS = 2048
_FIRST_DEPTH = 16.0
_NARROWEST = 1e-9
_MOST_SORTED = 2**19


def find_cut(weighted: Weighted, target: float, peak: float) -> float:
    """Exact selection: histograms narrow the search until the cells left are few to sort."""
    low, high, step = LOWEST, peak, _FIRST_DEPTH / _BINS
    while True:
        totals = np.zeros(_BINS)
        for logs, weights, factor in weighted():
            totals += factor * kernels.histogram(logs, weights, high, step, _BINS)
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
        target -= factor * kernels.weight_from(logs, weights, np.nextafter(high, np.inf))
        positions = kernels.between(logs, low, high)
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
