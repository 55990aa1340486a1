"""Choosing covariates: a correlation filter, then VSURF (Genuer, Poggi and Tuleau-Malot 2015).

VSURF grows some 45,000 trees and keeps none, and honest validation repeats that in every fold.
"""

import math
from collections.abc import Collection
from dataclasses import dataclass

import numpy as np
import pandas as pd
from sklearn.model_selection import KFold
from sklearn.tree import DecisionTreeRegressor

from isoscape.forest.classes import with_class_scores
from isoscape.forest.fitting import LIBRARY_LOCK, standardise
from isoscape.forest.growing import Sites, SplitRules, Tree, grow_tree, new_tree
from isoscape.forest.kernel import LEAF, LINK_BITS, LINK_MASK
from isoscape.runtime.kernels.compiling import compiled, inlined
from isoscape.runtime.kernels.lanes import choose

LARGEST_CORRELATION = 0.9
RANKING_FORESTS, RANKING_TREES = 20, 500
NESTED_FORESTS, NESTED_TREES = 10, 100
SMALLEST_SPLIT = 6
"""ranger's default: a node is split if it holds this many bootstrap draws, repeats included."""

_NONE = np.uint64(LEAF)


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
    names, dropped = [name for name in table if name not in categorical], {}
    likeness = np.nan_to_num(np.abs(table[names].corr().to_numpy()))
    np.fill_diagonal(likeness, 0)
    while likeness.max(initial=0) > LARGEST_CORRELATION:
        pair = divmod(likeness.argmax(), len(names))
        kept, gone = sorted(pair, key=lambda it: math.fsum(likeness[it]))
        dropped[names[gone]] = names[kept]
        likeness[gone] = likeness[:, gone] = 0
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


def out_of_bag(
    values: np.ndarray,
    ratios: np.ndarray,
    trees: int,
    tried: int,
    random: np.random.Generator,
    *,
    permute: bool = False,
) -> tuple[float, np.ndarray]:
    """The mean squared error of a forest on (covariate, site) values, with `tried` as R's mtry.

    With `permute`, also how much a tree's error rises on average when each covariate is shuffled.
    """
    sites = Sites.of(values, ratios, standardise(ratios)[0])
    rules = SplitRules(tried, smallest_split=SMALLEST_SPLIT)
    sums, counts, rises = _forest(sites, rules, new_tree(sites), trees, random, permute)
    seen = counts > 0
    return float(np.mean((sums[seen] / counts[seen] - ratios[seen]) ** 2)), rises / trees


@compiled
def _forest(
    sites: Sites,
    rules: SplitRules,
    tree: Tree,
    trees: int,
    random: np.random.Generator,
    permute: bool,
) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    covariates, count = sites.levels.shape
    sums, counts, rises = np.zeros(count), np.zeros(count), np.zeros(covariates)
    left_out, predicted = np.empty(count, np.uint64), np.empty(count)
    for _ in range(trees):
        grow_tree(sites, rules, tree, random)
        size = 0
        for site in range(count):
            left_out[size] = site
            size += tree.draws[site] == 0
        for own in left_out[:size]:
            predicted[own] = _descend(sites, tree, np.uint64(0), own, _NONE, own)
            sums[own] += predicted[own]
            counts[own] += 1
        if permute:
            _add_rises(sites, tree, left_out[:size], predicted, random, rises)
    return sums, counts, rises


@inlined
def _covariate(tree: Tree, node: np.uint64) -> np.uint64:
    return np.uint64(tree.codes[node] >> LINK_BITS)


@inlined
def _child(tree: Tree, node: np.uint64, value: np.float32) -> np.uint64:
    link = np.uint64(tree.codes[node] & LINK_MASK)
    return node + choose(value > tree.numbers[node], link, np.uint64(1))


@inlined
def _descend(
    sites: Sites, tree: Tree, node: np.uint64, site: np.uint64, swapped: np.uint64, donor: np.uint64
) -> float:
    """The leaf's mean for a site that takes the covariate `swapped` from the site `donor`."""
    while _covariate(tree, node) != _NONE:
        covariate = _covariate(tree, node)
        giver = choose(covariate == swapped, donor, site)
        node = _child(tree, node, sites.values[giver, covariate])
    return sites.ratios[tree.codes[node] & LINK_MASK] + tree.numbers[node]


@compiled
def _add_rises(
    sites: Sites,
    tree: Tree,
    unseen: np.ndarray,
    predicted: np.ndarray,
    random: np.random.Generator,
    rises: np.ndarray,
) -> None:
    """Only covariates on a site's path can change its leaf, and only from their first split on."""
    donors, shifts, met_by = unseen.copy(), np.empty(len(rises), np.intp), np.full(len(rises), -1)
    for index in range(len(donors)):
        other = int(random.random() * (index + 1))
        donors[index], donors[other] = donors[other], donors[index]
    for number in range(len(shifts)):
        shifts[number] = int(random.random() * len(unseen))
    for index, site in enumerate(unseen):
        node, ratio = np.uint64(0), sites.ratios[sites.ranks[site]]
        while _covariate(tree, node) != _NONE:
            covariate = _covariate(tree, node)
            if met_by[covariate] != index:
                met_by[covariate] = index
                donor = donors[index - shifts[covariate]]
                after = (_descend(sites, tree, node, site, covariate, donor) - ratio) ** 2
                rises[covariate] += (after - (predicted[site] - ratio) ** 2) / len(unseen)
            node = _child(tree, node, sites.values[site, covariate])
