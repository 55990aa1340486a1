"""Tests of whether tracers tell the sources apart, alone and together."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
from scipy.special import chdtrc, fdtrc

from isoscape.unmix.ranks import doubled_ranks

# A candidate whose variance the chosen tracers explain to within this share adds only rounding.
_COLLINEAR = 1e-10


@dataclass(frozen=True)
class Step:
    """The entry of one column into a stepwise discriminant function analysis."""

    column: int
    wilks_lambda: float
    partial_f: float
    partial_p: float


def kruskal_wallis(groups: Sequence[np.ndarray]) -> tuple[float, float]:
    """Return the tie-corrected H and its p value for one tracer's values in each group."""
    ranks = doubled_ranks(np.concatenate(groups))
    ranks -= len(ranks) - 1
    if not ranks.any():
        return 0.0, 1.0
    sizes = [len(group) for group in groups]
    sums = np.bincount(np.arange(len(groups)).repeat(sizes), ranks, len(groups))
    statistic = (sums**2 / sizes).sum() / ranks.var(ddof=1)
    return float(statistic), float(chdtrc(len(groups) - 1, statistic))


def mann_whitney(first: np.ndarray, second: np.ndarray) -> float:
    """Return the two-sided p value of the rank test between two groups."""
    # A fit has no other need of this slow import.
    from scipy.stats import mannwhitneyu

    if np.ptp(np.concatenate([first, second])) == 0:
        return 1.0
    return float(mannwhitneyu(first, second).pvalue)


def analysis_of_variance(mean: np.ndarray, sd: np.ndarray, n: np.ndarray) -> tuple[float, float]:
    """Return the one-way F and its p value from summaries, which have no ranks to test."""
    between_freedom, within_freedom = len(n) - 1, n.sum() - len(n)
    if np.ptp(mean) == 0 or within_freedom == 0:
        return 0.0, 1.0
    between = n @ (mean - np.average(mean, weights=n)) ** 2 / between_freedom
    within = (n - 1) @ sd**2 / within_freedom
    statistic = between / within if within > 0 else np.inf
    return float(statistic), float(fdtrc(between_freedom, within_freedom, statistic))


def holm(p: np.ndarray) -> np.ndarray:
    """Adjust a family of p values by Holm's step-down method."""
    order = np.argsort(p)
    adjusted = np.empty(len(p))
    adjusted[order] = np.maximum.accumulate(p[order] * np.arange(len(p), 0, -1))
    return np.minimum(adjusted, 1.0)


def stepwise(groups: Sequence[np.ndarray], threshold: float = 0.1) -> list[Step]:
    """Add columns by smallest Wilks' lambda while the partial F test's p is below `threshold`.

    Each group is an array of samples by tracers. The first column always enters, and the test
    has the degrees of freedom of klaR's `greedy.wilks`, which fingR and FingerPro call.
    """
    pooled = np.concatenate(groups)
    # Residuals after regression on the chosen columns: the ratio of a column's two sums of
    # squares is the factor by which it would shrink lambda, so no determinant is needed.
    within = np.concatenate([group - group.mean(axis=0) for group in groups])
    total = pooled - pooled.mean(axis=0)
    floor = np.where(np.ptp(pooled, axis=0) > 0, _COLLINEAR * (total**2).sum(axis=0), np.inf)
    between_freedom = len(groups) - 1
    steps: list[Step] = []
    wilks_lambda = 1.0
    while (freedom := len(pooled) - len(groups) - len(steps)) > 0:
        within_squares, total_squares = (within**2).sum(axis=0), (total**2).sum(axis=0)
        candidates = np.flatnonzero(total_squares > floor)
        if not len(candidates):
            break
        column = int(candidates[np.argmin(within_squares[candidates] / total_squares[candidates])])
        if within_squares[column] <= floor[column]:
            return [*steps, Step(column, 0.0, np.inf, 0.0)]
        ratio = within_squares[column] / total_squares[column]
        statistic = (1 - ratio) / ratio * freedom / between_freedom
        p = fdtrc(between_freedom, freedom + 1 if steps else freedom, max(statistic, 0))
        if steps and p >= threshold:
            break
        wilks_lambda *= ratio
        steps.append(Step(column, float(wilks_lambda), float(statistic), float(p)))
        within, total = _regress_out(within, column), _regress_out(total, column)
    return steps


def _regress_out(residuals: np.ndarray, column: int) -> np.ndarray:
    direction = residuals[:, column] / np.linalg.norm(residuals[:, column])
    return residuals - np.outer(direction, direction @ residuals)
