"""Class covariates, whose codes carry no order."""

from collections.abc import Collection
from typing import NamedTuple

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike

from isoscape.forest.fitting import standardise
from isoscape.runtime.kernels.compiling import compiled
from isoscape.runtime.kernels.lanes import LANES, equal_to, lowest_bit

PRIOR_SITES = 5
"""A class's score is drawn towards the overall mean as if by this many average sites."""


class ClassScores(NamedTuple):
    """The trees see a class as its training sites' mean ratio, so renumbering changes nothing.

    Scores are standardised: a class that no site has scores 0, the overall mean.
    """

    codes: np.ndarray
    scores: np.ndarray

    @classmethod
    def fit(cls, codes: np.ndarray, standardised_ratios: np.ndarray) -> "ClassScores":
        """Score each class that the sites have."""
        distinct, index, counts = np.unique(
            class_keys(codes), return_inverse=True, return_counts=True
        )
        scores = np.bincount(index, standardised_ratios) / (counts + PRIOR_SITES)
        return cls(distinct, scores.astype(np.float32))

    def score(self, codes: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """Each code's score, and whether its class was unseen in training."""
        count = len(keys := class_keys(codes))
        keys = np.append(keys, keys[-1:].repeat(-count % LANES)) if count % LANES else keys
        found, unseen = np.empty(len(keys), np.float32), np.empty(len(keys), bool)
        _look_up(self.codes, self.scores, np.ascontiguousarray(keys), found, unseen)
        return found[:count], unseen[:count]


def class_keys(codes: ArrayLike) -> np.ndarray:
    """Codes as float32. A large one that float32 would round gets a stand-in of its own."""
    exact = np.asarray(codes)
    keys = exact.astype(np.float32, copy=False)
    if exact.dtype != np.float32 and (large := np.abs(keys) >= 2**24).any():
        rounded = large & (keys.astype(float) != exact.astype(float))
        # One of a prime number of floats, from 1.5e20 upwards.
        bits = 0x61000000 + exact[rounded].astype(float) % 251_658_227
        keys[rounded] = bits.astype(np.uint32).view(np.float32)
    return keys


def with_class_scores(
    training: pd.DataFrame, ratios: np.ndarray, categorical: Collection[str], *others: pd.DataFrame
) -> list[pd.DataFrame]:
    """The training table and the others, with the training sites' scores in place of codes."""
    standardised = standardise(ratios)[0]
    classes = {
        name: ClassScores.fit(training[name].to_numpy(), standardised)
        for name in training
        if name in categorical
    }
    return [
        table.assign(**{name: it.score(table[name].to_numpy())[0] for name, it in classes.items()})
        for table in (training, *others)
    ]


@compiled
def _look_up(
    known: np.ndarray, scores: np.ndarray, codes: np.ndarray, found: np.ndarray, unseen: np.ndarray
) -> None:
    """On a map, 64 cells have few classes, and each of those is looked up once."""
    for start in range(0, len(codes), LANES):
        waiting = ~np.uint64(0)
        for cell in range(np.uintp(start), np.uintp(start + LANES)):
            found[cell], unseen[cell] = 0, True
        while waiting:
            code, index, count = codes[start + np.intp(lowest_bit(waiting))], 0, len(known)
            while count > 1:
                index += count // 2 * (known[index + count // 2] <= code)
                count -= count // 2
            nearest, score = known[index], scores[index]
            for cell in range(np.uintp(start), np.uintp(start + LANES)):
                found[cell] = score if codes[cell] == nearest else found[cell]
                unseen[cell] &= codes[cell] != nearest
            waiting &= ~equal_to(codes, start, code) & waiting - np.uint64(1)
