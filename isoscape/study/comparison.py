"""Methods tuned on one set of folds, and compared on others that all of them share."""

from collections.abc import Mapping
from dataclasses import dataclass
from functools import partial
from itertools import combinations
from operator import call
from typing import Any, TypeAlias

import numpy as np
import pandas as pd
from scipy.stats import wilcoxon

from isoscape.evaluation.scores import accuracy
from isoscape.forest.cross_validation import grouped_folds, splits
from isoscape.runtime.parallel import Map, one_by_one
from isoscape.runtime.progress import Progress, silent
from isoscape.study.regressors import Method, SiteTable

MOST_REPEATS = 100
TUNING_FOLDS = 5

Rounds: TypeAlias = Mapping[tuple[str, int], np.ndarray]
"""Fold labels, by scheme and repeat."""


@dataclass(frozen=True, eq=False)
class Comparison:
    """Tables with a `method` column. docs/how-to/evaluate.md describes them."""

    summary: pd.DataFrame
    tuning: pd.DataFrame
    folds: pd.DataFrame
    wilcoxon: pd.DataFrame
    predictions: pd.DataFrame
    """Held-out predictions on the sites' index, in columns by method, scheme and repeat."""
    settings: dict[str, dict[str, Any]]


def make_rounds(
    spatial: np.ndarray, seed: int, repeats: int, groups: np.ndarray | None = None
) -> Rounds:
    """Repeated random folds, the first of them a build's, and the spatial ones."""
    groups = np.arange(len(spatial)) if groups is None else groups
    shuffles = {("random", it + 1): grouped_folds(groups, seed, it) for it in range(repeats)}
    return {**shuffles, ("spatial", 1): spatial}


def cross_predict(
    method: Method, problem: SiteTable, folds: np.ndarray, **settings: Any
) -> np.ndarray:
    """Each site's prediction from the other folds."""
    predicted = np.empty(len(folds))
    for fold in splits(folds):
        predicted[fold] = method.predict(problem.on(~fold), problem.sites[fold], **settings)
    return predicted


def compare(
    problem: SiteTable,
    methods: Mapping[str, Method],
    rounds: Rounds,
    *,
    each: Map = one_by_one,
    progress: Progress = silent,
) -> Comparison:
    """Tune and score the methods. The summary tests the others against the first."""
    settings, tuning = _tune(problem, methods, each, progress)
    jobs = {
        (name, *key): partial(cross_predict, method, problem, folds, **settings[name])
        for name, method in methods.items()
        for key, folds in rounds.items()
    }
    results = each(call, list(jobs.values()), "Comparing methods", progress)
    predictions = pd.DataFrame(dict(zip(jobs, results, strict=True)), problem.sites.index)
    predictions = predictions.rename_axis(columns=["method", "scheme", "repeat"]).sort_index(axis=1)
    folds = pd.DataFrame(
        {"method": name, "scheme": scheme, "repeat": repeat, "fold": number, "sites": fold.sum()}
        | accuracy(problem.ratios[fold], predicted[fold])
        for (name, scheme, repeat), predicted in zip(jobs, results, strict=True)
        for number, fold in enumerate(splits(rounds[scheme, repeat]), start=1)
    )
    tests = paired_tests(folds)
    summary = pd.DataFrame(
        {"method": name, "label": method.label}
        | pooled_scores(problem.ratios, predictions[name])
        | _against(tests, next(iter(methods)), name)
        | {"settings": _in_words(settings[name])}
        for name, method in methods.items()
    )
    summary = summary.sort_values("random_rmse", ignore_index=True)
    return Comparison(summary, tuning, folds, tests, predictions, settings)


def pooled_scores(observed: np.ndarray, predictions: pd.DataFrame) -> dict[str, float]:
    """RMSE and R2 over all sites, averaged over the repeats, from columns by scheme and repeat."""
    scores = predictions.apply(lambda it: pd.Series(accuracy(observed, it.to_numpy())))
    return {
        f"{scheme}_{name}": scores.loc[name, scheme].mean()
        for scheme in ("random", "spatial")
        for name in ("rmse", "r2")
    }


def paired_tests(folds: pd.DataFrame) -> pd.DataFrame:
    """Wilcoxon's signed-rank test, two-sided, of each pair of methods' RMSE in the same folds."""
    rows = []
    for scheme, scores in folds.groupby("scheme"):
        rmse = scores.pivot(index=["repeat", "fold"], columns="method", values="rmse")
        for first, second in combinations(scores["method"].unique(), 2):
            gaps = rmse[second] - rmse[first]
            p = wilcoxon(gaps).pvalue if gaps.any() else 1.0
            rows.append((scheme, first, second, gaps.mean(), p))
    return pd.DataFrame(rows, columns=["scheme", "method", "other", "other_worse_by", "p"])


def _tune(
    problem: SiteTable, methods: Mapping[str, Method], each: Map, progress: Progress
) -> tuple[dict[str, dict[str, Any]], pd.DataFrame]:
    # No round that is reported has this shuffle.
    folds = grouped_folds(problem.groups, problem.settings.seed, MOST_REPEATS, TUNING_FOLDS)
    trials = [(name, it) for name, one in methods.items() if one.grid for it in one.candidates]
    jobs = [partial(cross_predict, methods[name], problem, folds, **it) for name, it in trials]
    results = each(call, jobs, "Tuning methods", progress)
    tuning = pd.DataFrame(
        [
            (name, _in_words(settings), accuracy(problem.ratios, predicted)["rmse"])
            for (name, settings), predicted in zip(trials, results, strict=True)
        ],
        columns=["method", "settings", "rmse"],
    )
    best = tuning.sort_values("rmse", kind="stable").drop_duplicates("method").index
    chosen = {name: dict(trials[row] for row in best).get(name, {}) for name in methods}
    return chosen, tuning.assign(chosen=tuning.index.isin(best))


def _against(tests: pd.DataFrame, first: str, other: str) -> dict[str, float]:
    p = tests[(tests["method"] == first) & (tests["other"] == other)].set_index("scheme")["p"]
    return {f"{scheme}_p": p.get(scheme, np.nan) for scheme in ("random", "spatial")}


def _in_words(settings: Mapping[str, Any]) -> str:
    return ", ".join(f"{name} = {value}" for name, value in settings.items())
