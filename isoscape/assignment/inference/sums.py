"""Sums over a chunk's cells, and where to cut them so that those above hold a given weight."""

import math
from collections.abc import Callable, Iterable
from typing import NamedTuple, TypeAlias

import numpy as np

from isoscape.runtime.kernels.compiling import exact, in_place
from isoscape.runtime.kernels.fast_math import exp
from isoscape.runtime.memory import SpillingList

LOWEST = -np.finfo(float).max
MASS, AREA, WEIGHT = range(3)

_summing = in_place(fastmath={"reassoc", "nsz"})
_BINS = 2048
_FIRST_DEPTH = 16.0
_NARROWEST = 1e-9
_MOST_SORTED = 2**19


class Amounts(NamedTuple):
    """Some cells' log densities, and what they hold."""

    logs: np.ndarray
    held: tuple[np.ndarray, ...]
    """By `MASS`, `AREA` and `WEIGHT`."""
    factors: np.ndarray
    """What each of those is to be multiplied by."""

    def split(self, low: float, high: float) -> tuple[np.ndarray, "Amounts"]:
        """The three sums over the cells above `high`, and the cells from `low` to `high`."""
        above = _split(self.logs, low, high, *self.held, within := np.empty(len(self.logs), bool))
        at = np.flatnonzero(within)
        rest = Amounts(self.logs.take(at), tuple(it.take(at) for it in self.held), self.factors)
        return self.factors * above, rest


Chunks: TypeAlias = Callable[[], Iterable[Amounts]]
"""Starts a pass over some cells."""


class Search(NamedTuple):
    """The cells among which a cut lies, from `low` to `high`, and the sums over all above them."""

    chunks: Chunks
    low: float
    high: float
    above: np.ndarray = np.zeros(3)

    def narrowed(
        self, by: int, target: float, low: float, high: float, room: SpillingList[Amounts]
    ) -> "Search":
        """To a guessed span, whose cells are put in `room`. A wrong guess changes nothing."""
        above, within = self.above, 0.0
        for held, cells in (it.split(low, high) for it in self.chunks()):
            room.append(cells, 4 * cells.logs.nbytes)
            above = above + held
            within += cells.factors[by] * cells.held[by].sum(dtype=float)
        return Search(room.__iter__, low, high, above) if 0 < target - above[by] < within else self

    def cut(self, by: int, target: float) -> tuple[float, np.ndarray]:
        """The highest log density from which up the cells hold `target`, and their three sums."""
        cut = _find_cut(self.chunks, by, target - self.above[by], self.low, self.high)
        return cut, self.above + held_from(self.chunks, cut)


def masses(logs: np.ndarray, weights: np.ndarray, peak: float) -> np.ndarray:
    """Each cell's weight times its density, as a multiple of the density `exp(peak)`."""
    _masses(logs, weights, peak, out := np.empty_like(logs))
    return out


@exact
def _masses(logs: np.ndarray, weights: np.ndarray, peak: float, out: np.ndarray) -> None:
    for cell in range(len(logs)):
        out[cell] = weights[cell] * exp(logs[cell] - peak)


@_summing
def totals(
    masses: np.ndarray, veiled: np.ndarray, areas: np.ndarray, fitting: np.ndarray
) -> tuple[float, float, float]:
    """The mass of all cells, the mass of those in one mask, and the area of those in another."""
    mass = veiled_mass = area = 0.0
    for cell in range(len(masses)):
        mass += masses[cell]
        veiled_mass += masses[cell] * veiled[cell]
        area += areas[cell] * fitting[cell]
    return mass, veiled_mass, area


@_summing
def _split(
    logs: np.ndarray,
    low: float,
    high: float,
    masses: np.ndarray,
    areas: np.ndarray,
    weights: np.ndarray,
    within: np.ndarray,
) -> tuple[float, float, float]:
    mass = area = weight = 0.0
    for cell in range(len(logs)):
        is_above = logs[cell] > high
        mass += masses[cell] * is_above
        area += areas[cell] * is_above
        weight += weights[cell] * is_above
        within[cell] = (logs[cell] >= low) & ~is_above
    return mass, area, weight


@in_place
def _histogram(
    logs: np.ndarray, weights: np.ndarray, factor: float, top: float, step: float, bins: np.ndarray
) -> None:
    """Add to bins that run down from `top`. The end bins take what lies beyond them."""
    per_step, last = 1 / step, len(bins) - 1.0
    for cell in range(len(logs)):
        bins[np.uint32(min(max((top - logs[cell]) * per_step, 0.0), last))] += (
            factor * weights[cell]
        )


def held_from(chunks: Chunks, cut: float) -> np.ndarray:
    """The three sums over the cells whose log density is at least `cut`."""
    under = math.nextafter(cut, -math.inf)
    return np.sum([it.split(math.inf, under)[0] for it in chunks()], axis=0)


def _find_cut(chunks: Chunks, by: int, target: float, likely_above: float, high: float) -> float:
    """Exact selection: histograms narrow the search until the cells left are few to sort."""
    low, step = LOWEST, max(min(high - likely_above, _FIRST_DEPTH), _NARROWEST) / _BINS
    while True:
        totals = np.zeros(_BINS)
        for logs, held, factors in chunks():
            _histogram(logs, held[by], factors[by], high, step, totals)
        found = np.searchsorted(totals.cumsum()[:-1], target)
        # The margins keep in the values that rounding put on a bin's edge.
        low = low if found == _BINS - 1 else high - (found + 1.01) * step
        high -= (found - 0.01) * step
        if (cut := _sorted_cut(chunks, by, target, low, high)) is not None:
            return cut
        if low == LOWEST:
            low = min(logs.min(initial=high, where=logs > low) for logs, *_ in chunks())
        step = (high - low) / _BINS


def _sorted_cut(chunks: Chunks, by: int, target: float, low: float, high: float) -> float | None:
    candidates, count = [], 0
    for cells in chunks():
        above, (values, held, factors) = cells.split(low, high)
        target, shares = target - above[by], factors[by] * held[by]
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
