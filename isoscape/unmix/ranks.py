"""Ranks with ties. Those of scipy.stats take longer to import than a usual sampling takes."""

import numpy as np


def doubled_ranks(values: np.ndarray) -> np.ndarray:
    """Give twice each value's rank from 0. Ties share their mean rank, whose double is whole."""
    order = np.argsort(values, axis=None)
    edges = np.r_[0, np.flatnonzero(np.diff(values.ravel()[order])) + 1, values.size]
    ranks = np.empty(values.size, dtype=np.intp)
    ranks[order] = np.repeat(edges[:-1] + edges[1:] - 1, np.diff(edges))
    return ranks.reshape(values.shape)
