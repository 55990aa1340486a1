"""Random folds, and what forests predict for the sites that they did not see."""

import warnings
from collections.abc import Callable, Mapping, Sequence
from dataclasses import replace
from typing import Any, NamedTuple, TypeAlias
from uuid import uuid4

import numpy as np
import pandas as pd

from isoscape.forest.calibration import KNOTS
from isoscape.forest.fitting import join_trees
from isoscape.runtime.progress import Progress, silent
from isoscape.runtime.runner import Runner

FOLDS = 10
NO_FOLD = -1
"""The label of a site that is never held out."""

Grow: TypeAlias = Callable[[np.ndarray], Any]
"""Gives the uncalibrated forest of the sites in a mask."""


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
    parts: Sequence[Grow],
    stand_ins: Mapping[str, Grow],
    table: pd.DataFrame,
    schemes: Mapping[str, np.ndarray],
    runner: Runner,
    progress: Progress = silent,
) -> tuple[Any, dict[str, HeldOut]]:
    """The forest of all sites, from its parts, and its stand-ins' predictions in each scheme."""
    # Where the sites are not clustered, the spatial folds are the random ones: fit them once.
    tasks: dict[bytes, tuple[str, np.ndarray]] = {}
    for scheme, folds in schemes.items():
        for mask in splits(folds):
            tasks.setdefault(mask.tobytes(), (scheme, mask))
    # The parts lie between the folds, since those of one process take turns.
    turns = np.r_[np.arange(len(parts)) * len(tasks) / len(parts), np.arange(len(tasks))]
    items, order = [*range(len(parts)), *tasks.values()], np.argsort(turns, kind="stable")
    job = parts, stand_ins, table
    with warnings.catch_warnings(), runner.sharing(job, f"isoscape-fit-{uuid4().hex}") as run:
        done = run(_fit, [items[it] for it in order], "Fitting and validating", progress)
    found = [done[it] for it in np.argsort(order)]
    grown, predictions = found[: len(parts)], found[len(parts) :]
    trees, importance = join_trees([(it.trees, it.importance) for it in grown])
    forest = replace(grown[0], trees=trees, importance=tuple(importance.tolist()))
    by_mask, held_out = dict(zip(tasks, predictions, strict=True)), {}
    for scheme, folds in schemes.items():
        rows = np.full((1 + len(KNOTS), len(table)), np.nan)
        for mask in splits(folds):
            rows[:, mask] = by_mask[mask.tobytes()]
        held_out[scheme] = HeldOut(folds, rows[0], rows[1:])
    return forest, held_out


def _fit(
    job: tuple[Sequence[Grow], Mapping[str, Grow], pd.DataFrame], item: int | tuple[str, np.ndarray]
) -> Any:
    """A part of the forest of all sites, by its number, or else a fold's predictions."""
    parts, stand_ins, table = job
    if isinstance(item, int):
        return parts[item](np.ones(len(table), bool))
    scheme, held_out = item
    return np.vstack(stand_ins[scheme](~held_out).distribution(table[held_out], KNOTS))
