"""How each survey compares with a map that was made without it."""

from typing import Any

import numpy as np
import pandas as pd
from scipy.stats import wilcoxon

NEAR_KM = 50
"""Farther from other surveys' sites, an offset says more about the map than about the survey."""
FEWEST_COMPARED = 10
LEAST_OFFSET = 0.0005
SIGNIFICANCE = 0.01
"""The chance of naming any survey wrongly, if sites were independent."""


def compare_surveys(sites: pd.DataFrame) -> list[dict[str, Any]]:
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
            "reads": _verdict(rows["offset"].dropna(), usual, len(compared)),
        }
        for name, rows in sites.groupby("survey")
    ]
    return sorted(records, key=lambda record: -record["sites"])


def _verdict(offsets: pd.Series, usual: float, tests: int) -> str | None:
    if len(offsets) < FEWEST_COMPARED:
        return None
    middle = offsets.median()
    for word, sign in (("high", 1), ("low", -1)):
        if min(sign * middle, sign * (middle - usual)) >= LEAST_OFFSET:
            return word if wilcoxon(offsets - usual).pvalue * tests < SIGNIFICANCE else None
    return None
