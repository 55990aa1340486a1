"""Fitting with quantile-forest, and turning its trees into the kernel's plain arrays."""

from dataclasses import dataclass
from typing import TYPE_CHECKING, Any

import numpy as np

from isoscape.errors import IsoscapeError
from isoscape.forest.kernel import LEAF, LINK_BITS, Trees
from isoscape.recipe import MOST_TREES

if TYPE_CHECKING:
    from isoscape.forest.estimator import OneDrawForest

MOST_SITES = 60_000
MOST_COVARIATES = 500


@dataclass(frozen=True)
class ForestSettings:
    """How the trees are grown."""

    trees: int = 500
    seed: int = 0
    covariate_share: float = 0.15
    """The share of the covariates that each split may choose from (R's mtry over p)."""
    smallest_leaf: int = 2


def standardise(ratios: np.ndarray) -> tuple[np.ndarray, float, float]:
    """Centred and scaled ratios, the centre and the scale.

    Trees stop splitting early on raw ratios, whose spread is tiny beside their size.
    """
    centre, scale = float(ratios.mean()), float(ratios.std()) or 1.0
    return (ratios - centre) / scale, centre, scale


def fit_estimator(
    features: np.ndarray, ratios: np.ndarray, settings: ForestSettings, workers: int = 1
) -> "OneDrawForest":
    """The library's forest on (site, covariate) features and standardised ratios."""
    # Here, so that predicting never waits for scikit-learn's import.
    from isoscape.forest.estimator import OneDrawForest

    for count, most, what in (
        (len(features), MOST_SITES, "sites"),
        (features.shape[1], MOST_COVARIATES, "covariates"),
        (settings.trees, MOST_TREES, "trees"),
    ):
        if not 1 <= count <= most:
            raise IsoscapeError(f"A forest takes 1 to {most:,} {what}, not {count:,}.")
    estimator = OneDrawForest(
        n_estimators=settings.trees,
        max_features=settings.covariate_share,
        min_samples_leaf=settings.smallest_leaf,
        max_samples_leaf=1,
        bootstrap=True,
        random_state=settings.seed,
        n_jobs=workers,
    )
    return estimator.fit(features, standardise(ratios)[0])


def flatten(estimator: "OneDrawForest", ratios: np.ndarray) -> Trees:
    """The trees that `fit_estimator` grew on `ratios`, in the ratios' own units."""
    _, centre, scale = standardise(ratios)
    distinct, ranks = np.unique(ratios, return_inverse=True)
    sorted_ranks = ranks[estimator.sorter_[:, 0]]
    # The library counts the sorted training rows from 1.
    draws = sorted_ranks[np.asarray(estimator.forest_.y_train_leaves)[:, :, 0, 0] - 1]
    codes, numbers = [], []
    for member, drawn in zip(estimator.estimators_, draws, strict=True):
        tree = member.tree_
        drawn = drawn[: tree.node_count]
        excess = tree.value[:, 0, 0] * scale + centre - distinct[drawn]
        is_leaf = tree.children_left < 0
        codes.append(np.where(is_leaf, LEAF << LINK_BITS | drawn, _split_codes(tree)))
        numbers.append(np.where(is_leaf, excess.astype(np.float32), _round_down(tree.threshold)))
    roots = np.cumsum([0, *map(len, codes[:-1])], dtype=np.uint32)
    return Trees(roots, np.concatenate(codes).astype(np.uint32), np.concatenate(numbers), distinct)


def _split_codes(tree: Any) -> np.ndarray:
    return tree.feature << LINK_BITS | (tree.children_right - np.arange(tree.node_count))


def _round_down(thresholds: np.ndarray) -> np.ndarray:
    """scikit-learn compares float32 values with float64 thresholds; this keeps every outcome."""
    nearest = thresholds.astype(np.float32)
    return np.where(nearest > thresholds, np.nextafter(nearest, np.float32(-np.inf)), nearest)
