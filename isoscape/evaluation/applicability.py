"""The area of applicability of Meyer and Pebesma (2021), as CAST 1.1 computes it."""

from collections.abc import Collection, Mapping
from dataclasses import dataclass, replace
from typing import Any, Self

import numpy as np
import pandas as pd

from isoscape.evaluation.nearest import SitePoints, mean_distance, nearest_squared
from isoscape.forest.classes import ClassScores, class_keys
from isoscape.forest.cross_validation import NO_FOLD, splits
from isoscape.forest.model import Columns
from isoscape.runtime.describing import describe
from isoscape.runtime.kernels.lanes import ROWS_AT_ONCE

SMALLEST_THRESHOLD = 1e-6
"""Stands in for zero, which comes about when nearly every site has a twin in another fold."""

_CELLS_AT_ONCE = 2**14


@dataclass(frozen=True, eq=False, repr=False)
class Applicability:
    """How unlike the training sites a place is, in the covariates that the model relies on."""

    centres: Mapping[str, float]
    factors: Mapping[str, float]
    """Each continuous covariate's weight over its SD."""
    classes: Mapping[str, np.ndarray]
    """For each class covariate, a row of the sites' codes and a row of their costs."""
    sites: SitePoints
    mean_distance: float = 1.0
    threshold: float = 1.0
    """The dissimilarity up to which cross-validation has tested the model."""
    reach_km: float | None = None
    """The distance from the sites up to which it has found skill, if the sites have places."""

    def __repr__(self) -> str:
        reach = [] if self.reach_km is None else [f"reach {self.reach_km:.3g} km"]
        return describe(self, f"threshold {self.threshold:.3g}", *reach)

    @classmethod
    def fit(
        cls,
        table: pd.DataFrame,
        weights: Mapping[str, float],
        folds: np.ndarray,
        categorical: Collection[str] = (),
    ) -> Self:
        """Measure the training sites. A covariate that is constant or weightless plays no part.

        Parameters
        ----------
        table
            The sites' covariates.
        weights
            Each covariate's importance.
        folds
            Each site's fold.
        categorical
            The covariates whose numbers are codes of classes.
        """
        used = [name for name in weights if weights[name] > 0 and table[name].nunique() > 1]
        used.sort(key=weights.__getitem__, reverse=True)
        numbers = table[[name for name in used if name not in categorical]].astype(float)
        space = cls(
            numbers.mean().astype(np.float32).to_dict(),
            {name: weights[name] / sd for name, sd in numbers.std().to_dict().items()},
            {name: _costs(table[name], weights[name]) for name in used if name in categorical},
            SitePoints(*np.empty((3, 0, 0), np.float32)),
        )
        sites = space._points(table, slice(0, len(table)))
        space = replace(space, sites=sites, mean_distance=mean_distance(sites) or 1.0)
        threshold = fence(space.held_out(folds)[folds != NO_FOLD])
        return replace(space, threshold=max(threshold, SMALLEST_THRESHOLD))

    def veil(self, index: np.ndarray, km: np.ndarray) -> np.ndarray:
        """What ``applicability.tif`` holds: the index, or the distance over the reach if greater.

        Parameters
        ----------
        index
            What `index` gives.
        km
            Each row's distance from the nearest site, or NaN.
        """
        return index if self.reach_km is None else np.fmax(index, km / np.float32(self.reach_km))

    def index(self, columns: Columns) -> np.ndarray:
        """The dissimilarity over its threshold, as float32. CAST's area is where it is at most 1.

        Parameters
        ----------
        columns
            A DataFrame, or equally long arrays, by covariate name.
        """
        return (self.dissimilarity(columns) / self.threshold).astype(np.float32)

    def dissimilarity(self, columns: Columns) -> np.ndarray:
        """CAST's index for rows without gaps. Rows that are alike are fastest side by side.

        Parameters
        ----------
        columns
            A DataFrame, or equally long arrays, by covariate name.
        """
        count = len(columns[next(iter(columns.keys()))])
        spans = (
            slice(it, min(it + _CELLS_AT_ONCE, count)) for it in range(0, count, _CELLS_AT_ONCE)
        )
        squares = nearest_squared(self.sites, (self._points(columns, rows) for rows in spans))
        return np.sqrt(squares, dtype=float) / self.mean_distance

    def held_out(self, folds: np.ndarray) -> np.ndarray:
        """Each training site's dissimilarity from the sites of the other folds.

        Parameters
        ----------
        folds
            Each site's fold.
        """
        squares = np.full(len(folds), np.nan)
        for fold in splits(folds):
            squares[fold] = nearest_squared(self.sites.take(~fold), [self.sites.take(fold)])
        return np.sqrt(squares) / self.mean_distance

    def to_lists(self) -> dict[str, Any]:
        """Everything, ready for JSON."""
        classes = {name: rows.tolist() for name, rows in self.classes.items()}
        return {**vars(self), "classes": classes, "sites": [it.T.tolist() for it in self.sites]}

    @classmethod
    def from_lists(cls, stored: Mapping[str, Any]) -> Self:
        """The inverse of `to_lists`.

        Parameters
        ----------
        stored
            What `to_lists` gave.
        """
        classes = {name: np.array(rows, np.float32) for name, rows in stored["classes"].items()}
        sites = SitePoints(*(np.array(it, np.float32).T.copy() for it in stored["sites"]))
        return replace(cls(**stored), classes=classes, sites=sites)

    def _points(self, columns: Columns, rows: slice) -> SitePoints:
        height = len(self.factors) + -len(self.factors) % ROWS_AT_ONCE
        values = np.zeros((height, rows.stop - rows.start), np.float32)
        for row, (name, factor) in zip(values, self.factors.items(), strict=False):
            # Subtracting comes first, in the column's own precision: a ratio's spread is tiny.
            np.subtract(np.asarray(columns[name])[rows], self.centres[name], out=row)
            row *= factor
        codes, costs = np.empty((2, len(self.classes), values.shape[1]), np.float32)
        for row, (name, (known, known_costs)) in enumerate(self.classes.items()):
            codes[row] = class_keys(np.asarray(columns[name])[rows])
            # A class that no site has is zero in every dummy.
            costs[row] = ClassScores(known, known_costs).score(codes[row])[0]
        return SitePoints(values, codes, costs)


def fence(dissimilarities: np.ndarray) -> float:
    """The upper quartile plus 1.5 interquartile ranges, but no more than the largest value."""
    lower, upper = np.quantile(dissimilarities, [0.25, 0.75])
    return float(min(upper + 1.5 * (upper - lower), dissimilarities.max()))


def _costs(codes: pd.Series, weight: float) -> np.ndarray:
    known, counts = np.unique(class_keys(codes), return_counts=True)
    variances = counts * (1 - counts / len(codes)) / (len(codes) - 1)
    return np.array([known, weight**2 / variances], np.float32)
