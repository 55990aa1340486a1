"""ArviZ's rank-normalised R-hat and bulk ESS (Vehtari et al. 2021), for many shares at once.

ArviZ ranks each share three times and inverts the normal distribution at every rank, which would
take longer than the sampling. Here it gets normal scores that are looked up in one table.
"""

import numpy as np
from arviz_stats.base import array_stats
from scipy.special import ndtri


def diagnose(draws: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Give the bulk ESS and the R-hat of (chain, ..., draw) draws. R-hat is NaN for a constant."""
    chains, *shape, count = draws.shape
    half = count // 2
    size = 2 * chains * half
    scores = ndtri((np.arange(2, 2 * size + 1) / 2 - 3 / 8) / (size + 1 / 4))
    ess, rhat = np.empty(shape), np.empty(shape)
    for index in np.ndindex(*shape):
        series = draws[:, *index]
        split = np.concatenate([series[:, :half], series[:, -half:]])
        bulk, median = _normalise(split, scores)
        tails, _ = _normalise(np.abs(split - median), scores)
        with np.errstate(invalid="ignore", divide="ignore"):
            ess[index] = array_stats.ess(bulk, method="identity")
            rhat[index] = max(array_stats.rhat(np.stack([bulk, tails]), method="identity"))
    return ess, rhat


def _normalise(values: np.ndarray, scores: np.ndarray) -> tuple[np.ndarray, float]:
    """Give the normal scores of the values' average ranks, and their median."""
    order = np.argsort(values, axis=None)
    ordered = values.ravel()[order]
    edges = np.concatenate([[0], np.flatnonzero(np.diff(ordered)) + 1, [values.size]])
    result = np.empty(values.size)
    result[order] = np.repeat(scores[edges[:-1] + edges[1:] - 1], np.diff(edges))
    middle = values.size // 2
    return result.reshape(values.shape), (ordered[middle - 1] + ordered[middle]) / 2
