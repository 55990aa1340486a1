"""quantile-forest's estimator, with a quicker way to draw each leaf's value."""

from typing import Any

import numpy as np
from quantile_forest import RandomForestQuantileRegressor


class OneDrawForest(RandomForestQuantileRegressor):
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
