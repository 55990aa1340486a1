"""What turns a forest's own quantiles into quantiles that hold on new sites."""

from dataclasses import dataclass

import numpy as np
from numpy.typing import ArrayLike
from scipy.special import ndtri


@dataclass(frozen=True)
class Calibration:
    """A rising map from the level that is asked for to the level at which the forest is read.

    The default changes nothing.
    """

    nominal: tuple[float, ...] = (0.0, 1.0)
    raw: tuple[float, ...] = (0.0, 1.0)
    smallest_sd: float = 0.0
    """No interval is narrower than that of a normal with this SD, even where all trees agree."""

    def raw_levels(self, levels: ArrayLike) -> np.ndarray:
        """The forest's levels that stand for these nominal ones."""
        return np.interp(np.asarray(levels, float), self.nominal, self.raw).clip(0, 1)

    def widen(self, quantiles: np.ndarray, levels: ArrayLike, median: np.ndarray) -> None:
        """Move (level, cell) quantiles away from the median, in place, as `smallest_sd` asks."""
        if not self.smallest_sd:
            return
        for row, score in zip(quantiles, ndtri(np.clip(levels, 1e-9, 1 - 1e-9)), strict=True):
            outermost = np.maximum if score > 0 else np.minimum
            outermost(row, median + score * self.smallest_sd, out=row)
