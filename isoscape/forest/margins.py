"""The calibration in format 1 of `model.npz`, which is kept so that such a model still predicts."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
from numpy.typing import ArrayLike
from scipy.special import ndtri

_TINY = 1e-9


@dataclass(frozen=True)
class Margins:
    """For each nominal level, the level at which the forest is read and a margin that is added."""

    nominal: tuple[float, ...]
    raw: tuple[float, ...]
    smallest_sd: float
    """No interval is narrower than that of a normal with this SD, even where all trees agree."""
    margins: tuple[float, ...] = ()

    def raw_levels(self, levels: Sequence[float]) -> np.ndarray:
        """The forest's levels that `widen` needs for these nominal ones."""
        return np.interp([*levels, 0.5], self.nominal, self.raw).clip(0, 1)

    def widen(self, raw: np.ndarray, levels: Sequence[float], km: np.ndarray) -> np.ndarray:
        """The (level, cell) quantiles, from the forest's at `raw_levels`, whatever the distance."""
        quantiles, median, scores = raw[:-1], raw[-1], _normal_scores(levels)
        if self.margins:
            quantiles += np.interp(scores, _normal_scores(self.nominal), self.margins)[:, None]
        if self.smallest_sd:
            for row, score in zip(quantiles, scores, strict=True):
                outermost = np.maximum if score > 0 else np.minimum
                outermost(row, median + score * self.smallest_sd, out=row)
        return quantiles


def _normal_scores(levels: ArrayLike) -> np.ndarray:
    return ndtri(np.clip(np.asarray(levels, float), _TINY, 1 - _TINY))
