"""Which held-out predictions calibrate a map, and how to score that without flattery."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Self

import numpy as np

from isoscape.evaluation.design import Design
from isoscape.evaluation.learner import Learner
from isoscape.evaluation.site_checks import FEWEST_SITES
from isoscape.forest.calibration import MEDIAN, Calibration
from isoscape.forest.cross_validation import HeldOut, splits

CALIBRATING = ("random", "spatial")
"""Folds by survey do not join them: a few large surveys would decide the result."""
ENOUGH_OWN = 100
"""With fewer places of the user's own, the intervals must hold on the region's other sites too."""


@dataclass(frozen=True, eq=False)
class Calibrator:
    """Calibrates on any part of the tested sites."""

    design: Design
    unfitted: Calibration
    misses: np.ndarray
    """By interval, kind of fold and site."""

    @classmethod
    def of(cls, design: Design, learner: Learner, held_out: Mapping[str, HeldOut]) -> Self:
        """From the predictions in the random and the spatial folds."""
        kinds = [name for name in CALIBRATING if name in held_out]
        ratios, medians = learner.ratios, held_out["random"].raw[MEDIAN]
        unfitted = Calibration.suited_to(ratios).for_few_trees(learner.spec.trees, medians, ratios)
        found = [unfitted.misses(held_out[it].raw, ratios, design.distances(it)) for it in kinds]
        return cls(design, unfitted, np.stack(found, axis=1))

    def fit(self, rows: np.ndarray) -> Calibration:
        """On the tested sites in the mask `rows`."""
        tested, scored = rows & self.design.tested, rows & self.design.scored
        if not tested.any():
            tested = self.design.tested
        if self._places(scored) < FEWEST_SITES:
            return self._on(tested)
        if self._places(scored) >= ENOUGH_OWN or np.array_equal(scored, tested):
            return self._on(scored)
        return self._on(scored).at_least(self._on(tested))

    def without_own_fold(self, scheme: str, found: HeldOut) -> np.ndarray:
        """Each fold's quantiles, calibrated as the map is but on the other folds' sites only."""
        quantiles, km = np.full_like(found.raw, np.nan), self.design.distances(scheme)
        for fold in splits(found.folds):
            quantiles[:, fold] = self.fit(~fold).apply(found.raw[:, fold], km[fold])
        return quantiles

    def _on(self, rows: np.ndarray) -> Calibration:
        pooled = self.misses[..., rows].reshape(len(self.misses), -1)
        return self.unfitted.fit(pooled, self._places(rows))

    def _places(self, rows: np.ndarray) -> int:
        return len(np.unique(self.design.groups[rows]))
