"""How well held-out predictions and intervals did, over all and for each survey."""

from typing import Any

import numpy as np
import pandas as pd
from scipy.stats import wilcoxon

from isoscape.forest.calibration import KNOTS, MEDIAN
from isoscape.isotopes import Quantity

POOR_COVERAGE = 0.92
"""A 95% interval that holds fewer sites than this is too narrow."""
NEAR_KM = 50
"""Farther from other surveys' sites, an offset says more about the map than about the survey."""
FEWEST_COMPARED = 10
SIGNIFICANCE = 0.01
"""The chance of naming any survey wrongly, if sites were independent."""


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


def compare_surveys(sites: pd.DataFrame, quantity: Quantity) -> list[dict[str, Any]]:
    """A record for each survey, the largest first.

    `sites` has `survey`, `observed`, `km` to another survey, and the held-out `mean`, `median`,
    `lower95` and `upper95`.
    """
    sites = sites.assign(
        inside=sites["observed"].between(sites["lower95"], sites["upper95"]),
        offset=(sites["observed"] - sites["median"]).where(sites["km"] <= NEAR_KM),
    )
    offsets = sites.groupby("survey")["offset"].agg(["median", "count"])
    compared = offsets.loc[offsets["count"] >= FEWEST_COMPARED, "median"]
    # One survey that reads high lifts the map, and would make all the others seem to read low.
    usual = compared.median() if len(compared) > 2 else 0.0
    records = [
        {
            "survey": name,
            "sites": len(rows),
            "rmse": float(np.sqrt(np.mean((rows["observed"] - rows["mean"]) ** 2))),
            "coverage95": float(rows["inside"].mean()),
            "offset": float(compared[name]) if name in compared else None,
            "reads": _verdict(
                rows["offset"].dropna(), usual, len(compared), quantity.priors.least_offset
            ),
        }
        for name, rows in sites.groupby("survey")
    ]
    return sorted(records, key=lambda record: -record["sites"])


def _verdict(offsets: pd.Series, usual: float, tests: int, least: float) -> str | None:
    if len(offsets) < FEWEST_COMPARED:
        return None
    middle = offsets.median()
    for word, sign in (("high", 1), ("low", -1)):
        if min(sign * middle, sign * (middle - usual)) >= least:
            return word if wilcoxon(offsets - usual).pvalue * tests < SIGNIFICANCE else None
    return None
