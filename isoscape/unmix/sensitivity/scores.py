"""How well shares of known mixtures were predicted: Table 2 of Chalaux-Clergue et al. (2024)."""

from collections.abc import Sequence

import numpy as np
import pandas as pd

SCORES = ("W50", "W95", "ME", "RMSE", "r2", "NSE", "CRPS", "coverage50", "coverage95")


def crps(draws: np.ndarray, truth: np.ndarray) -> np.ndarray:
    """Return the continuous ranked probability score of draws along the first axis."""
    count = len(draws)
    # Over sorted draws, the sum of all pairwise distances is a weighted sum of the draws.
    weights = (2 * np.arange(count) - count + 1) / count**2
    return np.abs(draws - truth).mean(axis=0) - np.tensordot(weights, np.sort(draws, axis=0), 1)


def score_shares(predictions: pd.DataFrame, by: Sequence[str] = ("source",)) -> pd.DataFrame:
    """Score predictions with the columns `true`, `crps` and the quantiles, in groups of `by`.

    Coverage counts only true shares strictly between 0 and 1, because no interval of a
    continuous posterior reaches the ends. A score that is undefined is NaN.

    Parameters
    ----------
    predictions
        A row per mixture and source.
    by
        The columns to group by.

    Returns
    -------
    pandas.DataFrame
        A row of scores per group.

    Examples
    --------
    >>> quantiles = {"q2.5": 0.1, "q25": 0.3, "q50": 0.4, "q75": 0.5, "q97.5": 0.7}
    >>> rows = pd.DataFrame({"source": "Bank", "true": [0.4, 0.8], "crps": 0.1, **quantiles})
    >>> unmix.score_shares(rows, ["source"])["coverage95"].tolist()
    [0.5]
    """
    rows = [
        {**dict(zip(by, key, strict=True)), **_scores(group)}
        for key, group in predictions.groupby(list(by), sort=False)
    ]
    return pd.DataFrame(rows, columns=[*by, *SCORES])


def _scores(predictions: pd.DataFrame) -> dict[str, float]:
    truth, median = predictions["true"], predictions["q50"]
    error = median - truth
    varies = truth.nunique() > 1
    inner = predictions[truth.between(0, 1, inclusive="neither")]
    return {
        "W50": (predictions["q75"] - predictions["q25"]).mean(),
        "W95": (predictions["q97.5"] - predictions["q2.5"]).mean(),
        "ME": error.mean(),
        "RMSE": np.sqrt((error**2).mean()),
        "r2": truth.corr(median) ** 2 if varies and median.nunique() > 1 else np.nan,
        "NSE": 1 - (error**2).mean() / truth.var(ddof=0) if varies else np.nan,
        "CRPS": predictions["crps"].mean(),
        "coverage50": inner["true"].between(inner["q25"], inner["q75"]).mean(),
        "coverage95": inner["true"].between(inner["q2.5"], inner["q97.5"]).mean(),
    }


def count_inside(
    real: pd.DataFrame, virtual: pd.DataFrame, by: Sequence[str] = ("source",)
) -> pd.DataFrame:
    """Count the real samples whose median lies within the virtual mixtures' medians.

    Scores from virtual mixtures say little about samples outside that range.
    """
    keys = list(by)
    ranges = virtual.groupby(keys, sort=False)["q50"].agg(lowest="min", highest="max")
    joined = real.join(ranges, on=keys, how="inner")
    joined["inside"] = joined["q50"].between(joined["lowest"], joined["highest"])
    counts = joined.groupby(keys, sort=False)["inside"].agg(inside="sum", samples="size")
    return counts.reset_index()
