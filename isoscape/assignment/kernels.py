"""The loops over a chunk's cells that turn log densities into probabilities and regions."""

import numpy as np

from isoscape.runtime.compiling import compiled
from isoscape.runtime.fast_math import exp

exact = compiled(fastmath={"contract"})
"""For values of single cells: equal cells must give equal bits, or ties would break."""
_summing = compiled(fastmath={"reassoc", "nsz"})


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
def weight_from(values: np.ndarray, weights: np.ndarray, limit: float) -> float:
    """The weight of the cells whose value is at least `limit`."""
    total = 0.0
    for cell in range(len(values)):
        total += weights[cell] * (values[cell] >= limit)
    return total


@_summing
def mix(rows: np.ndarray, shares: np.ndarray) -> np.ndarray:
    """`rows @ shares` in float64, with neither a copy of the rows nor BLAS's threads."""
    totals = np.empty(len(rows))
    for row in range(len(rows)):
        total, values = 0.0, rows[row]
        for cell in range(len(shares)):
            total += values[cell] * shares[cell]
        totals[row] = total
    return totals


@exact
def histogram(
    values: np.ndarray, weights: np.ndarray, top: float, step: float, bins: int
) -> np.ndarray:
    """Weights in bins that run down from `top`. The end bins take what lies beyond them."""
    totals, per_step, last = np.zeros(bins), 1 / step, bins - 1.0
    for cell in range(len(values)):
        totals[np.uint32(min(max((top - values[cell]) * per_step, 0.0), last))] += weights[cell]
    return totals


@exact
def between(values: np.ndarray, low: float, high: float) -> np.ndarray:
    """The positions of the values from `low` to `high`."""
    found, count = np.empty(len(values) + 1, np.uint32), np.uint64(0)
    for cell in range(len(values)):
        found[count] = cell
        count += np.uint64((values[cell] >= low) & (values[cell] <= high))
    return found[:count].copy()
