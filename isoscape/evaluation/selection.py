"""Choosing covariates: a correlation filter, then VSURF (Genuer, Poggi and Tuleau-Malot 2015)."""

import math
from collections.abc import Collection
from dataclasses import dataclass

import numpy as np
import pandas as pd
from sklearn.model_selection import KFold
from sklearn.tree import DecisionTreeRegressor

from isoscape.evaluation.out_of_bag import out_of_bag
from isoscape.forest.classes import with_class_scores
from isoscape.forest.fitting import LIBRARY_LOCK

LARGEST_CORRELATION = 0.9
RANKING_FORESTS, RANKING_TREES = 20, 500
NESTED_FORESTS, NESTED_TREES = 10, 100


@dataclass(frozen=True, eq=False)
class CovariateSets:
    """VSURF's three nested sets of covariates, each with the most important first."""

    ranking: pd.DataFrame
    """By covariate: `importance` and `importance_sd` (the rise in squared error when it is
    shuffled) and `nested_rmse` (out of bag, with the covariates down to this one)."""
    threshold: tuple[str, ...]
    interpretation: tuple[str, ...]
    prediction: tuple[str, ...]


def select(
    table: pd.DataFrame, ratios: np.ndarray, categorical: Collection[str] = (), seed: int = 0
) -> CovariateSets:
    """VSURF on the covariates that the correlation filter leaves."""
    dropped = list(correlated(table, categorical))
    return vsurf(table.drop(columns=dropped), ratios, categorical, seed)


def correlated(table: pd.DataFrame, categorical: Collection[str] = ()) -> dict[str, str]:
    """The continuous covariates to drop, each with the one that it repeats.

    Of the most correlated pair, the one that is more like all the others goes, until no pair is
    above `LARGEST_CORRELATION`.
    """
    likeness = table[[name for name in table if name not in categorical]].corr().abs().fillna(0)
    likeness = likeness.mask(np.eye(len(likeness), dtype=bool), 0)
    dropped = {}
    while likeness.to_numpy().max(initial=0) > LARGEST_CORRELATION:
        first = likeness.max().idxmax()
        pair = [first, likeness[first].idxmax()]
        kept, name = sorted(pair, key=likeness.mean().__getitem__)
        dropped[name] = kept
        likeness = likeness.drop(index=name, columns=name)
    return dropped


def vsurf(
    table: pd.DataFrame, ratios: np.ndarray, categorical: Collection[str] = (), seed: int = 0
) -> CovariateSets:
    """Select covariates by VSURF's three steps, with the R package's default settings.

    Parameters
    ----------
    table
        A column for each covariate.
    ratios
        The sites' ratios.
    categorical
        The covariates whose numbers are codes of classes.
    seed
        The same seed gives the same result.

    Returns
    -------
    CovariateSets
        The ``threshold``, ``interpretation`` and ``prediction`` sets.

    Examples
    --------
    >>> from isoscape.evaluation.selection import vsurf
    >>> sites = isoscape.gather("demo/inputs/recipe.toml").sites[::8]
    >>> chosen = vsurf(sites[["bedrock_median", "dust"]], sites["sr87_sr86"].to_numpy())
    >>> chosen.prediction[0]
    'bedrock_median'
    """
    table, random = with_class_scores(table, ratios, categorical)[0], np.random.default_rng(seed)
    ranking = _rank(table, ratios, random)
    noise = _noise_level(ranking["importance_sd"].to_numpy(), seed)
    above = ranking["importance"] > noise
    threshold = list(ranking.index[: max(1, above.cummin().sum())])

    sets = [threshold[: size + 1] for size in range(len(threshold))]
    errors = np.array([_errors(table[names], ratios, random) for names in sets])
    curve = errors.mean(axis=1)
    size = 1 + int(np.argmax(curve <= curve.min() + errors[curve.argmin()].std(ddof=1)))
    ranking["nested_rmse"] = pd.Series(np.sqrt(curve), threshold)

    prediction = interpretation = threshold[:size]
    if size < len(threshold):
        jump = np.abs(np.diff(curve[size - 1 :])).mean()
        prediction = _add_stepwise(table[interpretation], ratios, jump, random)
    return CovariateSets(ranking, tuple(threshold), tuple(interpretation), tuple(prediction))


def _rank(table: pd.DataFrame, ratios: np.ndarray, random: np.random.Generator) -> pd.DataFrame:
    values, tried = table.to_numpy().T, max(table.shape[1] // 3, 1)
    rises = pd.DataFrame(
        out_of_bag(values, ratios, RANKING_TREES, tried, random, permute=True)[1]
        for _ in range(RANKING_FORESTS)
    ).set_axis(table.columns, axis=1)
    ranking = pd.DataFrame({"importance": rises.mean(), "importance_sd": rises.std()})
    return ranking.sort_values("importance", ascending=False, kind="stable")


def _noise_level(sds: np.ndarray, seed: int) -> float:
    """The lowest step of a pruned regression tree of the importance's SD against its rank."""
    if len(sds) < 2 or not sds.any():
        return sds.min()
    ranks, scaled = np.arange(len(sds), dtype=np.float32)[:, None], sds / sds.max()

    def fitted(penalty: float, rows: np.ndarray | slice) -> DecisionTreeRegressor:
        tree = DecisionTreeRegressor(random_state=0, ccp_alpha=penalty)
        return tree.fit(ranks[rows], scaled[rows], check_input=False)

    def error(penalty: float) -> float:
        folds = KFold(min(10, len(sds)), shuffle=True, random_state=seed).split(ranks)
        return sum(
            np.mean((fitted(penalty, known).predict(ranks[rows], False) - scaled[rows]) ** 2)
            for known, rows in folds
        )

    with LIBRARY_LOCK:
        path = DecisionTreeRegressor(random_state=0).cost_complexity_pruning_path(ranks, scaled)
    best = min(path.ccp_alphas.clip(0)[::-1], key=error)
    return fitted(best, slice(None)).predict(ranks, False).min() * sds.max()


def _errors(table: pd.DataFrame, ratios: np.ndarray, random: np.random.Generator) -> np.ndarray:
    values, tried = table.to_numpy().T, math.isqrt(table.shape[1])
    return np.array(
        [out_of_bag(values, ratios, NESTED_TREES, tried, random)[0] for _ in range(NESTED_FORESTS)]
    )


def _add_stepwise(
    table: pd.DataFrame, ratios: np.ndarray, jump: float, random: np.random.Generator
) -> list[str]:
    kept: list[str] = []
    least = math.inf
    for name in table:
        error = _errors(table[[*kept, name]], ratios, random).mean()
        if least - error > jump:
            kept, least = [*kept, name], error
    return kept
