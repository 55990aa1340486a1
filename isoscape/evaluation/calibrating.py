"""What held-out predictions say of a map's intervals, and of how far from its sites it holds."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Self

import numpy as np

from isoscape.evaluation.applicability import fence
from isoscape.evaluation.design import FoldPlan
from isoscape.evaluation.learner import Learner
from isoscape.evaluation.sites import FEWEST_SITES, GPS_ERROR_KM
from isoscape.forest.calibration import FARTHEST_KM, MEDIAN, Calibration
from isoscape.forest.cross_validation import HeldOut, splits
from isoscape.formats.layout import SAME_SURVEY
from isoscape.isotopes import WorkingScale

CALIBRATING = ("random", "spatial")
"""Folds by survey do not join them: a few large surveys would decide the result."""
ENOUGH_OWN = 100
"""With fewer places of the user's own, the intervals must hold on the region's other sites too."""
LEAST_GAIN = 0.05
"""A map must miss by this much less than one ratio for everywhere does, to know more than it."""
USUAL_SHARE, MOST_TIMES = 0.95, 1.5
"""A site far beyond most others vouches for nothing: it is often a mistake in a coordinate."""


@dataclass(frozen=True, eq=False)
class Calibrator:
    """Calibrates on any part of the tested sites."""

    design: FoldPlan
    unfitted: Calibration
    misses: np.ndarray
    """By interval, kind of fold and site."""
    same_survey: bool

    @classmethod
    def of(cls, design: FoldPlan, learner: Learner, held_out: Mapping[str, HeldOut]) -> Self:
        """From the predictions in the random and the spatial folds."""
        kinds = [name for name in CALIBRATING if name in held_out]
        ratios, medians = learner.ratios, held_out["random"].raw[MEDIAN]
        unfitted = Calibration.of(learner.quantity, ratios)
        unfitted = unfitted.for_few_trees(learner.spec.trees, medians, ratios)
        found = [unfitted.misses(held_out[it].raw, ratios, design.distances(it)) for it in kinds]
        return cls(design, unfitted, np.stack(found, axis=1), learner.spec.intervals == SAME_SURVEY)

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
        fitted = self.unfitted.fit(pooled, self._places(rows))
        return fitted.for_same_survey() if self.same_survey else fitted

    def _places(self, rows: np.ndarray) -> int:
        return len(np.unique(self.design.groups[rows]))


def reach_km(
    design: FoldPlan, scale: WorkingScale, ratios: np.ndarray, held_out: Mapping[str, HeldOut]
) -> float:
    """The distance up to which the folds tested the map, and found that it has skill.

    It is never less than the usual gap between sites, so that well-sampled land is within it.
    """
    tested = design.tested
    km = np.concatenate([design.km[name][tested] for name in CALIBRATING])
    gains = np.concatenate([_gains(scale, ratios, held_out[name])[tested] for name in CALIBRATING])
    order = np.argsort(km, kind="stable")
    # Beyond the peak of the running total, the map has lost more than it has won.
    skilled = np.append(0, km[order])[np.append(0, np.cumsum(gains[order])).argmax()]
    farthest = MOST_TIMES * np.quantile(design.km["spatial"][tested], USUAL_SHARE)
    gap = max(*(fence(design.km["random"][it]) for it in (tested, design.scored)), GPS_ERROR_KM)
    return float(min(max(min(skilled, farthest), gap), FARTHEST_KM))


def _gains(scale: WorkingScale, ratios: np.ndarray, found: HeldOut) -> np.ndarray:
    """How much nearer each site the forest's median is than the training sites' own median."""
    observed, overall = scale.forward(ratios), np.full(len(ratios), np.nan)
    for fold in splits(found.folds):
        overall[fold] = np.median(observed[~fold])
    plain, forest = np.abs(observed - overall), np.abs(observed - scale.forward(found.raw[MEDIAN]))
    return (1 - LEAST_GAIN) * plain - forest
