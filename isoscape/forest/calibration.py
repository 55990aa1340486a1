"""What turns a forest's own quantiles into quantiles that hold on new sites.

This is conformalised quantile regression (Romano, Patterson and Candes 2019), for each tail and
level by itself. A quantile that too many held-out sites pass gets a margin; one that too few pass
is read at a level nearer the median. Levels alone cannot widen enough: some 3% of real sites lie
beyond what any tree predicts.
"""

import math
from dataclasses import dataclass
from typing import Self

import numpy as np
from numpy.typing import ArrayLike
from scipy.special import ndtri

_TINY = 1e-9
_TAILS = (
    *(0.5, 0.45, 0.4, 0.35, 0.3, 0.25, 0.2, 0.158655253931457, 0.125, 0.1, 0.075),
    *(0.05, 0.025, 0.01, 0.005, 0.001, _TINY),
)
KNOTS = np.array([*_TAILS[::-1], *(1 - tail for tail in _TAILS[1:])])
"""The levels that are calibrated. Others are interpolated."""
MEDIAN = len(_TAILS) - 1

MEASUREMENT_SD = 1e-5
"""No map is surer of a ratio than a mass spectrometer is."""


@dataclass(frozen=True)
class Calibration:
    """For each nominal level, the level at which the forest is read and a margin that is added.

    Both rise with the level, so quantiles never cross. The default changes nothing.
    """

    nominal: tuple[float, ...] = (0.0, 1.0)
    raw: tuple[float, ...] = (0.0, 1.0)
    smallest_sd: float = 0.0
    """No interval is narrower than that of a normal with this SD, even where all trees agree."""
    margins: tuple[float, ...] = ()

    @classmethod
    def fit(cls, quantiles: np.ndarray, observed: np.ndarray) -> Self:
        """Calibrate on held-out sites: the forest's own (level, site) quantiles at `KNOTS`.

        Given (set, level, site) quantiles, the calibration holds on each set of predictions.
        """
        errors = observed - quantiles.reshape(-1, len(KNOTS), len(observed))
        below, lower_margins = _fit_tail(-errors[:, MEDIAN::-1])
        above, upper_margins = _fit_tail(errors[:, MEDIAN:])
        raw = KNOTS[np.concatenate([MEDIAN - below[:0:-1], MEDIAN + above])]
        margins = np.concatenate([-lower_margins[:0:-1], upper_margins])
        smallest_sd = max(MEASUREMENT_SD, float(np.median(np.abs(errors[0, MEDIAN]))) / 10)
        return cls(tuple(KNOTS.tolist()), tuple(raw.tolist()), smallest_sd, tuple(margins.tolist()))

    def raw_levels(self, levels: ArrayLike) -> np.ndarray:
        """The forest's levels that stand for these nominal ones."""
        return np.interp(np.asarray(levels, float), self.nominal, self.raw).clip(0, 1)

    def widen(self, quantiles: np.ndarray, levels: ArrayLike, median: np.ndarray) -> None:
        """Move (level, cell) quantiles, read at `raw_levels`, away from the median, in place."""
        scores = _normal_scores(levels)
        if self.margins:
            quantiles += np.interp(scores, _normal_scores(self.nominal), self.margins)[:, None]
        if self.smallest_sd:
            for row, score in zip(quantiles, scores, strict=True):
                outermost = np.maximum if score > 0 else np.minimum
                outermost(row, median + score * self.smallest_sd, out=row)

    def apply(self, quantiles: np.ndarray) -> np.ndarray:
        """A fitted calibration's quantiles at `KNOTS`, from the forest's own at `KNOTS`."""
        calibrated = quantiles[np.searchsorted(KNOTS, self.raw)]
        self.widen(calibrated, KNOTS, quantiles[MEDIAN])
        return calibrated


def _fit_tail(excesses: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Each knot's raw knot and margin, from how far sites pass each knot, the median's first."""
    ordered, count = np.sort(excesses), excesses.shape[-1]
    knots, margins = [0], [0.0]
    for knot, tail in enumerate(_TAILS[1:], start=1):
        rank = min(math.ceil((count + 1) * (1 - tail) - _TINY), count)
        # Beyond the level that the most extreme site vouches for, the tail is taken as normal.
        beyond = max(ndtri(1 / (count + 1)) - ndtri(tail), 0) * excesses[:, 0].std()
        needed = ordered[:, : knot + 1, rank - 1].max(axis=0) + beyond
        chosen = max(knots[-1], int(np.sum(needed >= margins[-1])) - 1)
        knots.append(chosen)
        margins.append(max(needed[chosen], margins[-1]))
    return np.array(knots), np.array(margins)


def _normal_scores(levels: ArrayLike) -> np.ndarray:
    return ndtri(np.clip(np.asarray(levels, float), _TINY, 1 - _TINY))
