"""Random folds, and what forests predict for the sites that they did not see."""

from collections.abc import Callable, Mapping
from functools import partial
from operator import call
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from isoscape.forest.calibration import KNOTS
from isoscape.runtime.parallel import count_cores, parallel_map
from isoscape.runtime.progress import Progress, silent

FOLDS = 10
NO_FOLD = -1
"""The label of a site that is never held out."""
MOST_PROCESSES = 4
"""Each takes some 300 MB, and the 21 fits of a build gain little from more."""
SMALL_JOB = 50_000
"""Starting the processes costs more than fitting fewer trees than this, counted once per site."""


class HeldOut(NamedTuple):
    """Each site's fold, and what a forest of the other folds predicts for it, or else NaN."""

    folds: np.ndarray
    mean: np.ndarray
    raw: np.ndarray
    """The forest's own (level, site) quantiles at `KNOTS`."""


def random_folds(count: int, seed: int, repeat: int = 0, folds: int = FOLDS) -> np.ndarray:
    """Fold labels of equal frequency. Each repeat of a seed is another shuffle."""
    return np.random.default_rng([seed, repeat]).permutation(count) % folds


def grouped_folds(groups: np.ndarray, seed: int, repeat: int = 0, folds: int = FOLDS) -> np.ndarray:
    """Random folds that keep each group whole. Groups are numbered from 0."""
    return random_folds(groups.max() + 1, seed, repeat, folds)[groups]


def splits(labels: np.ndarray) -> list[np.ndarray]:
    """A mask of the held-out sites for each fold."""
    return [labels == fold for fold in np.unique(labels) if fold != NO_FOLD]


def grow_and_hold_out(
    grow: Callable[[np.ndarray], Any],
    table: pd.DataFrame,
    schemes: Mapping[str, np.ndarray],
    workers: int | None,
    progress: Progress = silent,
    stand_ins: Mapping[str, Callable[[np.ndarray], Any]] | None = None,
) -> tuple[Any, dict[str, HeldOut]]:
    """The forest of all sites, and the held-out predictions under each scheme of folds.

    `grow` gives the uncalibrated forest of the sites in a mask. `stand_ins` take its place in the
    schemes that they name.
    """
    # Where the sites are not clustered, the spatial folds are the random ones: fit them once.
    masks: dict[bytes, Callable] = {}
    for scheme, folds in schemes.items():
        for mask in splits(folds):
            grower = (stand_ins or {}).get(scheme, grow)
            masks.setdefault(mask.tobytes(), partial(_predict_held_out, grower, table, mask))
    jobs = [partial(grow, np.ones(len(table), bool)), *masks.values()]
    workers = min(count_cores(workers), MOST_PROCESSES)
    forest, *predictions = parallel_map(
        call, jobs, workers, "Fitting and validating", progress, processes=True
    )
    by_mask, held_out = dict(zip(masks, predictions, strict=True)), {}
    for scheme, folds in schemes.items():
        rows = np.full((1 + len(KNOTS), len(table)), np.nan)
        for mask in splits(folds):
            rows[:, mask] = by_mask[mask.tobytes()]
        held_out[scheme] = HeldOut(folds, rows[0], rows[1:])
    return forest, held_out


def _predict_held_out(grow: Callable, table: pd.DataFrame, held_out: np.ndarray) -> np.ndarray:
    return np.vstack(grow(~held_out).distribution(table[held_out], KNOTS))
