"""Whether one individual's samples, in their order, show a move; and the stays that they form.

A series is cut too finely at first. The two neighbouring parts that are most alike are then joined,
again and again, until all that are left differ. docs/methods/locals.md has the formulas.
"""

import math
from typing import NamedTuple

import numpy as np
import scipy
from numpy.lib.stride_tricks import sliding_window_view

from isoscape.assignment.locality.distributions import SIGNIFICANCE
from isoscape.isotopes import Priors, Quantity

MOST_TEETH = 5
"""Up to so many samples are taken as separate teeth, and more as a series along one."""
LONG = 10
"""A series of so many samples shows its own noise, and a stay in it has at least `_SHORTEST`."""
MOST_SAMPLES = 20_000

_SHORTEST, _SPIKE_SDS, _CUT_PRICE = 3, 4.0, 8.0
_MOST_ALIKE = 0.95
_SD_PER_BEND = 1 / (math.sqrt(6) * 0.6745)
"""Of independent noise, for the median size of its second differences, which a trend leaves be."""


class Stays(NamedTuple):
    """Where each stay starts, then the series' length; and the p-value of having stayed put."""

    edges: list[int]
    p: float


class _Noise(NamedTuple):
    """Variances: before the series is seen, of the laboratory, and from one sample to the next."""

    usual: float
    least: float
    jitter: float


def split(values: np.ndarray, errors: np.ndarray, quantity: Quantity) -> Stays:
    """One stay, with no p-value, for a single sample or an isotope whose scatter is unknown."""
    scale, priors, count = quantity.scale, quantity.priors, len(values)
    if count < 2 or not (scale and priors.diet_sd):
        return Stays([0, count], math.nan)
    # A few teeth differ as any samples from one place do, which is more where the ratio is high.
    width = 1 / scale.slope(np.median(values)) if count <= MOST_TEETH else scale.width
    usual, laboratory = (priors.pair_scatter * width) ** 2 / 2, np.mean(np.square(errors))
    edges, jitter = np.arange(count + 1), 0.0
    if count > MOST_TEETH:
        jitter = max(_SD_PER_BEND * np.median(np.abs(np.diff(values, 2))), quantity.last_digit)
        # Where the laboratory states its error, a swing beyond that is the animal's own.
        jitter = min(jitter, math.sqrt(usual + laboratory)) if laboratory else jitter
    if count >= LONG:
        values = _without_spikes(values, jitter)
        edges = _fine_cuts((values - values.mean()) / max(jitter, priors.diet_sd / 2))
    noise = _Noise(usual + laboratory, laboratory, jitter**2)
    while (p := _gaps_by_chance(values, edges, noise, priors)).max() >= SIGNIFICANCE:
        if len(edges := np.delete(edges, p.argmax() + 1)) == 2:
            break
    return Stays(edges.tolist(), min(float(p.min()), 1.0))


def _without_spikes(values: np.ndarray, noise: float) -> np.ndarray:
    """One or two odd readings, as a laser gives at a crack, are no stay."""
    middles = np.median(sliding_window_view(np.pad(values, 2, "reflect"), 5), axis=1)
    return values.clip(middles - _SPIKE_SDS * noise, middles + _SPIKE_SDS * noise)


def _fine_cuts(scores: np.ndarray) -> np.ndarray:
    """The edges that best trade squared errors against a price for each part; two parts or more."""
    count, sums = len(scores), np.append(0, scores.cumsum())
    best, starts = np.append(0, np.full(count, -np.inf)), np.zeros(count + 1, int)
    for end in range(_SHORTEST, count + 1):
        before = np.arange(end == count, end - _SHORTEST + 1)
        gains = best[before] + np.square(sums[end] - sums[before]) / (end - before) - _CUT_PRICE
        best[end], starts[end] = gains.max(), before[gains.argmax()]
    edges = [count]
    while edges[-1]:
        edges.append(starts[edges[-1]])
    return np.array(edges[::-1])


def _gaps_by_chance(
    values: np.ndarray, edges: np.ndarray, noise: _Noise, priors: Priors
) -> np.ndarray:
    """For each two neighbouring parts, the chance of such a gap from noise, or else from diet."""
    sizes, known = np.diff(edges), priors.pair_freedom
    means = np.add.reduceat(values, edges[:-1]) / sizes
    residuals, freedom = values - means.repeat(sizes), len(values) - len(sizes)
    alike = _likeness_of_neighbours(residuals, len(sizes))
    worth, gaps = (1 - alike) / (1 + alike), np.abs(np.diff(means))
    variance = max((known * noise.usual + residuals @ residuals) / (known + freedom), noise.least)
    # Without a limit, moves that are gradual or many would pass for noise.
    most = noise.usual + noise.jitter / sizes
    learnt = np.minimum(variance / (worth * sizes).clip(1), most)
    tail = scipy.special.stdtr(
        known + freedom * (1 - alike**2), -gaps / np.sqrt(learnt[1:] + learnt[:-1])
    )
    cuts = max(worth * (len(values) - 1), 1)
    if len(values) >= LONG and len(sizes) > 2:
        # A part in the middle of a long series could have had either of its ends elsewhere.
        tail *= cuts
    if len(values) >= LONG:
        tail = np.minimum(tail, scipy.special.ndtr(-gaps / np.sqrt(most[1:] + most[:-1])))
    return 2 * np.maximum(cuts * tail, scipy.special.ndtr(-gaps / priors.diet_sd))


def _likeness_of_neighbours(residuals: np.ndarray, parts: int) -> float:
    """Their autocorrelation, raised by about as much as taking out the parts' means lowers it."""
    if len(residuals) < LONG or not (squares := residuals @ residuals):
        return 0.0
    seen = residuals[1:] @ residuals[:-1] / squares
    return float(np.clip(seen + parts * (1 + 3 * seen) / len(residuals) / 2, 0, _MOST_ALIKE))
