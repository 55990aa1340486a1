"""How far from the sites validation can vouch for a map."""

from collections.abc import Mapping

import numpy as np

from isoscape.evaluation.applicability import fence
from isoscape.evaluation.calibrating import CALIBRATING
from isoscape.evaluation.design import Design
from isoscape.evaluation.neighbours import GPS_ERROR_KM
from isoscape.forest.calibration import FARTHEST_KM, MEDIAN, Calibration
from isoscape.forest.cross_validation import HeldOut, splits

LEAST_GAIN = 0.05
"""A map must miss by this much less than one ratio for everywhere does, to know more than it."""
USUAL_SHARE, MOST_TIMES = 0.95, 1.5
"""A site far beyond most others vouches for nothing: it is often a mistake in a coordinate."""


def reach_km(design: Design, ratios: np.ndarray, held_out: Mapping[str, HeldOut]) -> float:
    """The distance up to which the folds tested the map, and found that it has skill.

    It is never less than the usual gap between sites, so that well-sampled land is within it.
    """
    tested = design.tested
    km = np.concatenate([design.km[name][tested] for name in CALIBRATING])
    gains = np.concatenate([_gains(ratios, held_out[name])[tested] for name in CALIBRATING])
    order = np.argsort(km, kind="stable")
    # Beyond the peak of the running total, the map has lost more than it has won.
    skilled = np.append(0, km[order])[np.append(0, np.cumsum(gains[order])).argmax()]
    farthest = MOST_TIMES * np.quantile(design.km["spatial"][tested], USUAL_SHARE)
    gap = max(*(fence(design.km["random"][it]) for it in (tested, design.scored)), GPS_ERROR_KM)
    return float(min(max(min(skilled, farthest), gap), FARTHEST_KM))


def _gains(ratios: np.ndarray, found: HeldOut) -> np.ndarray:
    """How much nearer each site the forest's median is than the training sites' own median."""
    damped = Calibration.suited_to(ratios).damped
    observed, overall = damped(ratios), np.full(len(ratios), np.nan)
    for fold in splits(found.folds):
        overall[fold] = np.median(observed[~fold])
    plain, forest = np.abs(observed - overall), np.abs(observed - damped(found.raw[MEDIAN]))
    return (1 - LEAST_GAIN) * plain - forest
