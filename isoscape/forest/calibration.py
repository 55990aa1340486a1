"""What turns a forest's own quantiles into quantiles that hold on a sample of another survey.

All is done on the quantity's working scale, where errors are about as large at every value.

1. A quantile's distance from the median is scaled, with a floor, and grows with the distance from
   the nearest site. Held-out sites give the factor: this is conformalised quantile regression
   (Romano, Patterson and Candes 2019) with a score that is a ratio.
2. Folds cannot show how surveys differ in substrate and method, so that is added in quadrature.

docs/methods/validation.md has the formulas, and docs/evidence/accuracy.md the tests of them.
"""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Self

import numpy as np
from numpy.typing import ArrayLike
from scipy.special import ndtri

from isoscape.isotopes import Quantity, WorkingScale
from isoscape.runtime.kernels.compiling import compiled, in_place
from isoscape.runtime.kernels.fast_math import exp, log

_TAILS = (
    *(0.5, 0.45, 0.4, 0.35, 0.3, 0.25, 0.2, 0.158655253931457, 0.125, 0.1, 0.075),
    *(0.05, 0.025, 0.01, 0.005, 0.001, 1e-9),
)
KNOTS = np.array([*_TAILS[::-1], *(1 - tail for tail in _TAILS[1:])])
"""The levels that are calibrated. Others are interpolated."""
MEDIAN = len(_TAILS) - 1
FARTHEST_KM = 500.0
"""Beyond this, the nearest site tells nothing."""

_ANCHORS = (0.158655253931457, 0.5, 0.841344746068543)
_NINETY_FIVE = _TAILS.index(0.025) - 1
_NOISY_TREES, _ENOUGH_TREES = 7, 50
_SMALLEST_TAIL = 1e-4
_CELLS_AT_ONCE = 512


@dataclass(frozen=True)
class Calibration:
    """The fitted factors, and the constants that go with them. A stored model keeps both."""

    lowest: float
    highest: float
    centre: float
    scale: float
    """With `centre`, the working scale."""
    survey_sd: float
    low_sd: float
    """These two are the quantity's `Priors`."""
    factors: tuple[float, ...] = ()
    """For each central interval of `KNOTS`, the narrowest first. They rise, so none cross."""
    floor: float = 0.25
    """The SD that is added to the forest's own, for places where all trees agree."""
    near_km: float = 20.0
    power: float = 0.125
    most_times: float = 2.0
    """Uniform ground leaves surveys little to differ by: at most this many times its own SD."""
    least_survey_sd: float = 0.05

    @classmethod
    def of(cls, quantity: Quantity, values: np.ndarray) -> Self:
        """One without factors, whose limits hold the sites' values."""
        scale, spread = quantity.scale_for(values), float(values.std()) or 1.0
        low, high = float(values.min()), float(values.max())
        least, most = quantity.possible
        limits = max(low - 10 * spread, least), min(high + 10 * spread, most)
        if quantity.scale:
            limits = min(quantity.usual[0], low - scale.width / 4), max(most, high + spread)
        return cls(*limits, *scale, quantity.priors.survey_sd, quantity.priors.low_sd)

    @property
    def working(self) -> WorkingScale:
        """The scale on which it works."""
        return WorkingScale(self.centre, self.scale)

    def for_few_trees(self, trees: int, medians: np.ndarray, observed: np.ndarray) -> Self:
        """With a floor that covers the chance in a small forest's own intervals, and a ceiling.

        A few trees often agree by luck. The factors would make up for that, and would then blow up
        the intervals where the trees differ. `medians` are held-out ones.
        """
        if trees >= _ENOUGH_TREES:
            return self
        error = np.sqrt(
            np.nanmean(np.square(self.working.forward(observed) - self.working.forward(medians)))
        )
        ceiling = self.working.back(self.working.forward(observed).max() + 1)
        floor = max(self.floor, float(error) * _NOISY_TREES / trees)
        return replace(self, floor=floor, highest=min(self.highest, float(ceiling)))

    def for_same_survey(self) -> Self:
        """Without the allowance for another survey."""
        return replace(self, survey_sd=0.0, low_sd=0.0)

    def misses(self, quantiles: np.ndarray, observed: np.ndarray, km: np.ndarray) -> np.ndarray:
        """By central interval and site, the factor that would just hold the site.

        `quantiles` are the forest's own at `KNOTS`, for sites `km` from those it was grown on.
        """
        own = self.working.forward(quantiles)
        errors = self.working.forward(observed) - own[MEDIAN]
        ends = np.where(errors > 0, own[MEDIAN + 1 :], own[MEDIAN - 1 :: -1])
        halves = np.abs(ends - own[MEDIAN]) + self.floor * _normal_scores(KNOTS[MEDIAN + 1 :, None])
        return np.abs(errors) / halves / (np.minimum(km, FARTHEST_KM) + self.near_km) ** self.power

    def fit(self, misses: np.ndarray, count: int) -> Self:
        """With the factors that hold the `misses` of `count` independent sites."""
        central = 1 - 2 * np.array(_TAILS[1:])
        shares = np.minimum(central * (1 + 1 / count), max(1 - 2 / count, 0.5))
        factors = np.array([np.quantile(*pair) for pair in zip(misses, shares, strict=True)])
        # The 95% interval keeps its own factor, and the others give way to it.
        inner, outer = factors[_NINETY_FIVE::-1], factors[_NINETY_FIVE:]
        np.minimum.accumulate(inner, out=inner)
        np.maximum.accumulate(outer, out=outer)
        return replace(self, factors=tuple(factors.tolist()))

    def at_least(self, other: "Calibration") -> Self:
        """Whichever is wider, interval by interval."""
        return replace(self, factors=tuple(map(max, self.factors, other.factors)))

    def raw_levels(self, levels: Sequence[float]) -> np.ndarray:
        """The forest's levels that `widen` needs for these nominal ones."""
        return np.array([*levels, *(level for level in _ANCHORS if level not in levels)])

    def widen(self, raw: np.ndarray, levels: Sequence[float], km: np.ndarray) -> np.ndarray:
        """The (level, cell) quantiles, in place of the forest's own at `raw_levels`.

        A cell whose `km` from the nearest site is NaN counts as far from all.
        """
        asked = self.raw_levels(levels)
        scores = _normal_scores(asked)
        factors = np.interp(np.abs(scores), _normal_scores(KNOTS[MEDIAN + 1 :]), self.factors)
        anchors = tuple(asked.tolist().index(level) for level in _ANCHORS)
        surveys = self.survey_sd, self.low_sd, self.most_times, self.least_survey_sd
        distance = np.fmin(km, FARTHEST_KM, dtype=float) + self.near_km
        constants = self.floor, self.power, self.lowest, self.highest, self.centre, self.scale
        own, room = np.empty((len(scores), _CELLS_AT_ONCE)), np.empty((3, _CELLS_AT_ONCE))
        _widen(raw, scores, factors, anchors, distance, constants, surveys, own, room)
        return raw[: len(levels)]

    def apply(self, quantiles: np.ndarray, km: np.ndarray) -> np.ndarray:
        """The quantiles at `KNOTS`, from the forest's own at `KNOTS`."""
        return self.widen(quantiles.copy(), KNOTS.tolist(), km)


def _normal_scores(levels: ArrayLike) -> np.ndarray:
    return ndtri(np.clip(np.asarray(levels, float), _SMALLEST_TAIL, 1 - _SMALLEST_TAIL))


@in_place
def _widen(
    quantiles: np.ndarray,
    scores: np.ndarray,
    factors: np.ndarray,
    anchors: tuple[int, int, int],
    distance: np.ndarray,
    constants: tuple[float, float, float, float, float, float],
    surveys: tuple[float, float, float, float],
    own: np.ndarray,
    room: np.ndarray,
) -> None:
    floor, power, lowest, highest, centre, scale = constants
    survey_sd, low_sd, most_times, least_sd = surveys
    lower, median, upper = own[anchors[0]], own[anchors[1]], own[anchors[2]]
    growth, above, below = room[0], room[1], room[2]
    for start in range(0, len(distance), _CELLS_AT_ONCE):
        km, one_sd = distance[start : start + _CELLS_AT_ONCE], factors[anchors[0]]
        for row in range(len(scores)):
            ratios, out = quantiles[row, start:], own[row]
            for cell in range(len(km)):
                out[cell] = _asinh((ratios[cell] - centre) * (1 / scale))
        for cell in range(len(km)):
            growth[cell] = 1 / exp(-power * log(km[cell]))
        for cell in range(len(km)):
            sd = one_sd * ((upper[cell] - lower[cell]) / 2 + floor) * growth[cell]
            most = max(most_times * sd, least_sd)
            above[cell] = min(survey_sd, most) ** 2
            below[cell] = above[cell] + min(low_sd * min(max(median[cell], 0.0), 1.0), most) ** 2
        for row in range(len(scores)):
            score, factor, ratios, found = (
                scores[row],
                factors[row],
                quantiles[row, start:],
                own[row],
            )
            side, variance = np.sign(score), above if score > 0 else below
            for cell in range(len(km) if score else 0):
                half = (
                    (abs(found[cell] - median[cell]) + floor * abs(score)) * factor * growth[cell]
                )
                half = np.sqrt(half * half + score * score * variance[cell])
                ratio = centre + scale * _sinh(median[cell] + side * half)
                ratios[cell] = min(max(ratio, lowest), highest)


@compiled(forceinline=True)
def _asinh(value: float) -> float:
    return np.copysign(log(abs(value) + np.sqrt(value * value + 1)), value)


@compiled(forceinline=True)
def _sinh(value: float) -> float:
    small = exp(-abs(value))
    return np.copysign(1 / small - small, value) / 2
