"""Which held-out predictions calibrate a map, and how to score that without flattery."""

import numpy as np

from isoscape.evaluation.scores import POOR_COVERAGE, interval_scores
from isoscape.forest.calibration import Calibration
from isoscape.forest.cross_validation import HeldOut, splits


def calibrate(raw: np.ndarray, ratios: np.ndarray) -> tuple[Calibration, list[str]]:
    """On the random folds' quantiles; on the spatial folds' too if it would not hold there."""
    calibration = Calibration.fit(raw[0], ratios)
    spatial = (interval_scores(ratios, calibration.apply(it))["coverage95"] for it in raw[1:])
    if all(coverage >= POOR_COVERAGE for coverage in spatial):
        return calibration, ["random"]
    return Calibration.fit(raw, ratios), ["random", "spatial"]


def calibrated_without_own_fold(found: HeldOut, raw: np.ndarray, ratios: np.ndarray) -> np.ndarray:
    """Each fold's quantiles, calibrated as the map is but on the other folds' sites only."""
    quantiles = np.empty_like(found.raw)
    for fold in splits(found.folds):
        calibration, _ = calibrate(raw[..., ~fold], ratios[~fold])
        quantiles[:, fold] = calibration.apply(found.raw[:, fold])
    return quantiles
