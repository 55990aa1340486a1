"""What a forest relies on, and where it errs: by class of ground, and at nearby sites."""

from collections.abc import Mapping

import numpy as np
import pandas as pd
from scipy.spatial.distance import cdist
from scipy.stats import norm

from isoscape import sphere
from isoscape.evaluation.scores import accuracy
from isoscape.forest.cross_validation import splits
from isoscape.forest.model import Forest
from isoscape.stack.model import Stack
from isoscape.study.regressors import SiteTable

SHUFFLES = 5
DEPENDENCE_SITES, DEPENDENCE_STEPS = 500, 25
DISTANCE_EDGES_KM = np.array([0, 2, 5, 10, 20, 50, 100, 200, 500, 1000, 2000, 5000, 20_100])
FEWEST_PAIRS = 30
_ROWS_AT_ONCE = 256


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


def partial_dependence(
    forest: Forest, table: pd.DataFrame, column: str, seed: int = 0
) -> pd.DataFrame:
    """The mean prediction over the sites as each covariate in turn is set to a range of values."""
    sample = table.sample(min(len(table), DEPENDENCE_SITES), random_state=seed)
    curves = []
    for name in forest.covariates:
        levels = np.linspace(0.02, 0.98, DEPENDENCE_STEPS)
        steps = np.unique(np.quantile(table[name], levels, method="nearest"))
        rows = sample.iloc[np.arange(len(sample)).repeat(len(steps))]
        predicted = _mean(forest, rows.assign(**{name: np.tile(steps, len(sample))}))
        means = predicted.reshape(len(sample), -1).mean(axis=0)
        curves.append(pd.DataFrame({"covariate": name, "value": steps, column: means}))
    return pd.concat(curves, ignore_index=True)


def _mean(forest: Forest, table: pd.DataFrame) -> np.ndarray:
    return forest.distribution(table, [])[0]


def by_class(
    problem: SiteTable, predicted: np.ndarray, names: Mapping[str, pd.Series]
) -> pd.DataFrame:
    """The errors, and the median spread between substrates, in each class of each covariate."""
    sites = problem.sites.assign(_predicted=predicted)
    return pd.DataFrame(
        [
            {"covariate": covariate, "class": label, "sites": len(group)}
            | accuracy(group[problem.quantity.name].to_numpy(), group["_predicted"].to_numpy())
            | {"sites_with_spread": group["substrate_sd"].count()}
            | {"substrate_sd": group["substrate_sd"].dropna().median()}
            for covariate, labels in names.items()
            for label, group in sites.groupby(labels)
        ],
        columns=[
            *("covariate", "class", "sites", "rmse", "mae", "bias"),
            *("sites_with_spread", "substrate_sd"),
        ],
    )


def class_names(problem: SiteTable, stack: Stack) -> dict[str, pd.Series]:
    """Each site's class in words or as its code, for every class covariate."""
    names = {name: problem.sites[name].map("{:.10g}".format) for name in problem.categorical}
    named = {name: codes for name, codes in stack.class_names.items() if name in names}
    return names | {name: problem.sites[name].map(codes) for name, codes in named.items()}


def correlogram(places: pd.DataFrame, variables: pd.DataFrame) -> pd.DataFrame:
    """Moran's I of each column by distance class, with a two-sided test under randomisation.

    Pairs in a class weigh 1 and others 0. The sums run over blocks of rows, since a matrix of
    weights for the far classes would hold nearly every pair.
    """
    variables = variables.loc[:, variables.nunique() > 1]
    points, centred = sphere.unit_vectors(places), (variables - variables.mean()).to_numpy()
    neighbours = np.zeros((len(DISTANCE_EDGES_KM) - 1, len(points)))
    products = np.zeros((len(neighbours), centred.shape[1]))
    for start in range(0, len(points), _ROWS_AT_ONCE):
        rows = slice(start, start + _ROWS_AT_ONCE)
        classes = np.digitize(sphere.arc_km(cdist(points[rows], points)), DISTANCE_EDGES_KM) - 1
        np.fill_diagonal(classes[:, rows], -1)
        for index in range(len(neighbours)):
            weights = classes == index
            neighbours[index, rows] = weights.sum(axis=1)
            products[index] += (centred[rows] * (weights @ centred)).sum(axis=0)
    return pd.DataFrame(
        [
            (
                *(name, *DISTANCE_EDGES_KM[index : index + 2], int(counts.sum() / 2)),
                *_moran(centred[:, column], counts, products[index, column]),
            )
            for column, name in enumerate(variables)
            for index, counts in enumerate(neighbours)
            # A class that holds every pair has the same I whatever the values.
            if FEWEST_PAIRS <= counts.sum() / 2 < len(points) * (len(points) - 1) / 2
        ],
        columns=["variable", "from_km", "to_km", "pairs", "moran_i", "p"],
    )


def _moran(centred: np.ndarray, neighbours: np.ndarray, product: float) -> tuple[float, float]:
    """I and its p-value, from Cliff and Ord's moments for symmetric binary weights."""
    n, squares = len(centred), np.sum(centred**2)
    s0, s1, s2 = neighbours.sum(), 2 * neighbours.sum(), 4 * np.sum(neighbours**2)
    kurtosis = n * np.sum(centred**4) / squares**2
    second_moment = (
        n * ((n**2 - 3 * n + 3) * s1 - n * s2 + 3 * s0**2)
        - kurtosis * ((n**2 - n) * s1 - 2 * n * s2 + 6 * s0**2)
    ) / ((n - 1) * (n - 2) * (n - 3) * s0**2)
    moran, expected = n / s0 * product / squares, -1 / (n - 1)
    return moran, 2 * norm.sf(abs(moran - expected) / np.sqrt(second_moment - expected**2))
