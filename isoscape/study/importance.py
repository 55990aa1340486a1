"""What a forest relies on."""

import numpy as np
import pandas as pd

from isoscape.forest.cross_validation import splits
from isoscape.forest.model import Forest
from isoscape.study.regressors import SiteTable

SHUFFLES = 5
DEPENDENCE_SITES, DEPENDENCE_STEPS = 500, 25


def permutation_importance(problem: SiteTable, folds: np.ndarray) -> pd.Series:
    """By what share the held-out squared error rises when a covariate is shuffled among sites."""
    random = np.random.default_rng(problem.settings.seed)
    donors = np.column_stack([random.permutation(len(folds)) for _ in range(SHUFFLES)])
    plain, shuffled = 0.0, pd.Series(0.0, problem.covariates)
    for fold in splits(folds):
        forest, rows = problem.on(~fold).forest(), np.flatnonzero(fold).repeat(SHUFFLES)
        table, observed = problem.table.iloc[rows], problem.ratios[rows]
        plain += np.sum((_mean(forest, table) - observed) ** 2)
        for name in problem.covariates:
            changed = table.assign(**{name: problem.sites[name].to_numpy()[donors[fold].ravel()]})
            shuffled[name] += np.sum((_mean(forest, changed) - observed) ** 2)
    return shuffled / plain - 1


def partial_dependence(forest: Forest, table: pd.DataFrame, seed: int = 0) -> pd.DataFrame:
    """The mean prediction over the sites as each covariate in turn is set to a range of values."""
    sample = table.sample(min(len(table), DEPENDENCE_SITES), random_state=seed)
    curves = []
    for name in forest.covariates:
        levels = np.linspace(0.02, 0.98, DEPENDENCE_STEPS)
        steps = np.unique(np.quantile(table[name], levels, method="nearest"))
        rows = sample.iloc[np.arange(len(sample)).repeat(len(steps))]
        predicted = _mean(forest, rows.assign(**{name: np.tile(steps, len(sample))}))
        means = predicted.reshape(len(sample), -1).mean(axis=0)
        curves.append(pd.DataFrame({"covariate": name, "value": steps, "sr87_sr86": means}))
    return pd.concat(curves, ignore_index=True)


def _mean(forest: Forest, table: pd.DataFrame) -> np.ndarray:
    return forest.distribution(table, [])[0]
