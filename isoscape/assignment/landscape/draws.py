"""Cells that stand for equal shares of a weight, such as the area or a probability."""

import math
from collections.abc import Iterable, Iterator
from functools import cache

import numpy as np
from numpy.typing import ArrayLike

from isoscape.runtime.kernels.compiling import in_place

_STRIDE = 32
"""Cells that are passed over at once."""


def draws(
    chunks: Iterable[tuple[np.ndarray, float]], shares: ArrayLike, count: int
) -> Iterator[np.ndarray]:
    """Each chunk's rising positions. Its weights times its factor add up to its share of 1."""
    marks, edges = _even_shares(count), np.append(0, np.cumsum(shares))
    ends = np.searchsorted(marks, edges)
    for at, (weights, factor) in enumerate(chunks):
        own = (marks[ends[at] : ends[at + 1]] - edges[at]) / factor
        draw(weights, own, drawn := np.empty(len(own), np.intp))
        yield drawn


@cache
def _even_shares(count: int) -> np.ndarray:
    """A point in each of `count` equal parts of the span from 0 to 1."""
    # Golden-ratio offsets keep the points from falling in step with the grid's rows.
    steps = np.arange(count)
    return (steps + (steps + 1) * (math.sqrt(5) - 1) / 2 % 1) / count


@in_place(fastmath={"reassoc", "nsz"})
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
