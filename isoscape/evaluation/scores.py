"""How well held-out predictions and intervals did."""

from typing import Any

import numpy as np

from isoscape.forest.calibration import KNOTS, MEDIAN

POOR_COVERAGE = 0.92
"""A 95% interval that holds fewer sites than this is too narrow."""


def accuracy(observed: np.ndarray, predicted: np.ndarray) -> dict[str, float]:
    """Pooled errors. `r2` is 1 - SSE/SST, and `bias` is predicted less observed."""
    errors, variance = predicted - observed, observed.var()
    return {
        "rmse": float(np.sqrt(np.mean(errors**2))),
        "r2": float(1 - np.mean(errors**2) / variance) if np.ptp(observed) else 0.0,
        "mae": float(np.abs(errors).mean()),
        "bias": float(errors.mean()),
    }


def all_scores(observed: np.ndarray, mean: np.ndarray, quantiles: np.ndarray) -> dict[str, Any]:
    """Those of the mean, and those of the quantiles at `KNOTS`."""
    return accuracy(observed, mean) | interval_scores(observed, quantiles)


def crps(observed: np.ndarray, quantiles: np.ndarray) -> np.ndarray:
    """Each site's continuous ranked probability score: twice its pinball loss over all levels."""
    errors, levels = observed - quantiles, KNOTS[:, None]
    return 2 * np.trapezoid(np.maximum(levels * errors, (levels - 1) * errors), KNOTS, axis=0)


def interval_scores(observed: np.ndarray, quantiles: np.ndarray) -> dict[str, Any]:
    """CRPS, and the central intervals' coverage, ends included, and mean width; from `KNOTS`."""
    lower, upper = quantiles[MEDIAN - 1 : 1 : -1], quantiles[MEDIAN + 1 : -2]
    nominal = 2 * KNOTS[MEDIAN + 1 : -2] - 1
    coverage = ((lower <= observed) & (observed <= upper)).mean(axis=1)
    width = (upper - lower).mean(axis=1)
    scores: dict[str, Any] = {"crps": float(crps(observed, quantiles).mean())}
    for percent in (95, 68):
        row = np.abs(nominal - percent / 100).argmin()
        scores[f"coverage{percent}"] = float(coverage[row])
        scores[f"width{percent}"] = float(width[row])
    return {**scores, "curve": {"nominal": nominal.round(4).tolist(), "covered": coverage.tolist()}}
