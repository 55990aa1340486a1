"""Likely values for a source's non-detects, from a lognormal fitted with them as censored."""

import numpy as np
import pandas as pd
from scipy.special import log_ndtr, ndtr, ndtri

_ROUNDS = 200


def fill_non_detects(values: pd.DataFrame, limits: pd.DataFrame) -> pd.DataFrame:
    """Give each non-detect its own quantile below its limit, so the source keeps its spread.

    Both frames are indexed by (source, sample). The order of the rows does not matter.
    """
    filled = values.copy()
    for tracer in limits.columns[limits.notna().any()]:
        for source, below in limits[tracer].dropna().sort_index().groupby(level="source"):
            detected = values.loc[source, tracer].dropna().to_numpy()
            filled.loc[below.index, tracer] = _likely_values(detected, below.to_numpy())
    return filled


def _likely_values(detected: np.ndarray, limits: np.ndarray) -> np.ndarray:
    levels = (np.arange(len(limits)) + 0.5) / len(limits)
    if len(np.unique(detected)) < 2 or detected.min() <= 0:
        return levels * limits
    mean, sd = censored_normal(np.log(detected), np.log(limits))
    below = np.maximum(ndtr((np.log(limits) - mean) / sd), 1e-300)
    return np.minimum(np.exp(mean + sd * ndtri(levels * below)), limits)


def censored_normal(values: np.ndarray, limits: np.ndarray) -> tuple[float, float]:
    """The most likely mean and SD, where further values lie below `limits`, by EM."""
    both = np.concatenate([values, limits])
    mean, sd = both.mean(), both.std()
    for _ in range(_ROUNDS):
        z = (limits - mean) / sd
        hazard = np.exp(-(z**2) / 2 - log_ndtr(z)) / np.sqrt(2 * np.pi)
        both = np.concatenate([values, mean - sd * hazard])
        hidden = sd**2 * np.maximum(1 - z * hazard - hazard**2, 0).sum()
        mean, sd = both.mean(), np.sqrt(both.var() + hidden / len(both))
    return float(mean), float(sd)
