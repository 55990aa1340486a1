"""quantile-forest's estimator, with splits that resist skew and a quicker draw for each leaf."""

from typing import Any, Self

import numpy as np
from quantile_forest import RandomForestQuantileRegressor
from sklearn.ensemble._forest import ForestRegressor

from isoscape.forest.growing import damp


class _DampedSplits(ForestRegressor):
    """Splits see the ratios through `damp`. Leaves still hold the mean of the ratios themselves."""

    def fit(self, features: np.ndarray, ratios: np.ndarray, sample_weight: None = None) -> Self:
        super().fit(features, damp(ratios))
        features = np.ascontiguousarray(features, np.float32)
        for member, drawn in zip(self.estimators_, self.estimators_samples_, strict=True):
            tree = member.tree_
            leaves = tree.apply(features)[drawn]
            totals = np.bincount(leaves, ratios[drawn], tree.node_count)
            tree.value[:, 0, 0] = totals / np.bincount(leaves, None, tree.node_count).clip(1)
        return self


class OneDrawForest(RandomForestQuantileRegressor, _DampedSplits):
    """A leaf keeps the first of the bootstrap's draws that falls in it, which is a random one.

    The library shuffles each leaf in Python instead. That takes half of a fit, and reseeds the
    global generator. The hook is private, so pyproject.toml pins the library's minor version.
    """

    @staticmethod
    def _get_y_train_leaves_slice(
        drawn: np.ndarray, leaves: np.ndarray, weights: None, subsample: bool, nodes: int, *_: Any
    ) -> np.ndarray:
        kept = np.zeros((nodes, 1, 1), np.int64)
        distinct, first = np.unique(leaves, return_index=True)
        kept[distinct, :, 0] = drawn[first]
        return kept
