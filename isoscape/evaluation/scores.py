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
        "r2": float(1 - np.mean(errors**2) / variance) if np.ptp(observed) else np.nan,
        "mae": float(np.abs(errors).mean()),
        "bias": float(errors.mean()),
    }


def interval_scores(observed: np.ndarray, quantiles: np.ndarray) -> dict[str, Any]:
    """Coverage, ends included, and mean width of the central intervals of quantiles at `KNOTS`."""
    lower, upper = quantiles[MEDIAN - 1 : 1 : -1], quantiles[MEDIAN + 1 : -2]
    nominal = 2 * KNOTS[MEDIAN + 1 : -2] - 1
    coverage = ((lower <= observed) & (observed <= upper)).mean(axis=1)
    width = (upper - lower).mean(axis=1)
    scores: dict[str, Any] = {}
    for percent in (95, 68):
        row = np.abs(nominal - percent / 100).argmin()
        scores[f"coverage{percent}"] = float(coverage[row])
        scores[f"width{percent}"] = float(width[row])
    return {**scores, "curve": {"nominal": nominal.round(4).tolist(), "covered": coverage.tolist()}}
