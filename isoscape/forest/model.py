"""The fitted forest: tables and rasters in, the mean and quantiles out."""

from collections.abc import Collection, Mapping, Sequence
from dataclasses import replace
from typing import TYPE_CHECKING, Any, TypeAlias

import numpy as np
import pandas as pd

from isoscape.distribution.maps import LEVELS, UNSEEN_CLASS, described, maps_of
from isoscape.errors import IsoscapeError
from isoscape.forest import kernel, storage
from isoscape.forest.classes import ClassScores, class_keys
from isoscape.forest.fitting import (
    ForestSettings,
    Grower,
    grow_trees,
    standardise,
)
from isoscape.forest.storage import StoredForest
from isoscape.nearest import directions, nearest_site_km
from isoscape.runtime.describing import counted, describe
from isoscape.runtime.files import PathLike, local_path
from isoscape.runtime.kernels.lanes import LANES

if TYPE_CHECKING:
    import xarray as xr

Columns: TypeAlias = Mapping[str, Any] | pd.DataFrame
"""Equally long one-dimensional arrays, by covariate name."""


class Forest(StoredForest):
    """A quantile regression forest, with one training value drawn per leaf.

    It is what a `Model` predicts with. Prefer `Model`, which also knows its scores and where it
    applies.

    Attributes
    ----------
    covariates : tuple of str
        The names of its inputs.
    importance : tuple of float
        Each covariate's share of the impurity that the splits remove.
    settings : ForestSettings
        How its trees were grown.

    Examples
    --------
    >>> forest = isoscape.Forest.load("demo/model.npz")
    >>> forest.covariates[0]
    'bedrock_median'
    """

    def __repr__(self) -> str:
        state = "calibrated" if self.calibration else "not calibrated"
        sizes = counted(self.settings.trees, "tree"), counted(self.covariates, "covariate")
        return describe(self, *sizes, state)

    @classmethod
    def load(cls, path: PathLike) -> "Forest":
        """Open a stored forest. Nothing in the file is executed.

        Parameters
        ----------
        path : str or path-like
            A build's folder or its ``model.npz``, or a file that `save` or `Model.save` wrote.

        Returns
        -------
        Forest
            The forest, calibrated as it was.
        """
        return cls(**vars(storage.read(storage.locate(path), storage.from_arrays)))

    def save(self, path: PathLike, *, overwrite: bool = False) -> None:
        """Store the forest as plain arrays.

        Parameters
        ----------
        path : str or path-like
            The file, such as ``model.npz``.
        overwrite : bool
            Whether to replace a file that is there.
        """
        storage.write(
            local_path(path), storage.to_arrays(self), storage.from_arrays, overwrite=overwrite
        )

    def predict(self, dataset: "xr.Dataset") -> "xr.Dataset":
        """The six maps and ``unseen_class``; NaN where a covariate is missing.

        Parameters
        ----------
        dataset : xarray.Dataset
            The covariates, on ``y`` and ``x``. Its CRS and coordinates tell how far each cell is
            from the sites. Without them, the intervals are those of a cell far from any site.

        Returns
        -------
        xarray.Dataset
            The maps, which are lazy if the covariates are.
        """
        from isoscape.forest.rasters import predict_dataset

        if not hasattr(dataset, "data_vars"):
            raise IsoscapeError("Forest.predict takes a Dataset; give a table to predict_table.")
        self.require(dataset.data_vars)
        maps, placed = described(self.quantity) | UNSEEN_CLASS, self.sites is not None
        return predict_dataset(self.predict_columns, dataset, self.covariates, maps, placed=placed)

    def predict_table(self, table: pd.DataFrame) -> pd.DataFrame:
        """What `predict` gives, for a table's rows.

        Parameters
        ----------
        table : pandas.DataFrame
            A column for each covariate, and ``lon`` and ``lat``. Without those two, the intervals
            are those of a place far from any site.

        Returns
        -------
        pandas.DataFrame
            A column for each map, on the table's index.
        """
        return pd.DataFrame(self.predict_columns(table), index=table.index)

    def predict_columns(
        self, columns: Columns, km: np.ndarray | None = None
    ) -> dict[str, np.ndarray]:
        """What `predict` gives, as plain arrays by name.

        Parameters
        ----------
        columns
            A DataFrame, or equally long arrays, by covariate name.
        km
            What `distances` gives for them, if that is at hand.
        """
        return {
            **maps_of(*self.distribution(columns, LEVELS, km)),
            "unseen_class": self.unseen(columns),
        }

    def distribution(
        self, columns: Columns, levels: Sequence[float] | np.ndarray, km: np.ndarray | None = None
    ) -> tuple[np.ndarray, np.ndarray]:
        """The mean (row) and calibrated quantiles (level, row); NaN where a covariate is missing.

        A DataFrame's rows may be in any order. In arrays, rows that are alike are fastest side by
        side, as `patch_order` puts a map's cells.

        Parameters
        ----------
        columns
            A DataFrame, or equally long arrays, by covariate name.
        levels
            Probabilities from 0 to 1.
        km
            What `distances` gives for the rows, if that is at hand.
        """
        if not all(0 <= level <= 1 for level in levels):
            raise IsoscapeError(f"Quantile levels run from 0 to 1; got {list(levels)}.")
        values = _matrix(columns, self.covariates, self.classes)
        complete = np.isfinite(values).all(axis=0)
        if not complete.all():
            values = values.compress(complete, axis=1)
        _score_classes(values, self.covariates, self.classes)
        is_table = isinstance(columns, pd.DataFrame)
        if self.calibration and len(levels):
            asked, km = list(levels), self.distances(columns) if km is None else km
            raw = self._raw(values, self.calibration.raw_levels(asked), is_table)
            quantiles = self.calibration.widen(raw[1:], asked, km[complete])
        else:
            raw = self._raw(values, np.array(levels, float), is_table)
            quantiles = raw[1:]
        if complete.all():
            return raw[0], quantiles
        results = np.full((1 + len(levels), len(complete)), np.nan)
        results[0, complete], results[1:, complete] = raw[0], quantiles
        return results[0], results[1:]

    def _raw(self, values: np.ndarray, levels: np.ndarray, in_no_order: bool) -> np.ndarray:
        if not in_no_order or values.shape[1] <= LANES:
            return kernel.predict(self.trees, values, levels)
        order = kernel.alike_together(values, self.importance)
        found = np.empty((1 + len(levels), len(order)))
        found[:, order] = kernel.predict(self.trees, values.take(order, axis=1), levels)
        return found

    def distances(self, columns: Columns) -> np.ndarray:
        """Each row's kilometres from the nearest site; NaN where the row's place is not known.

        They are zero for a forest that does not know the places of its own sites.

        Parameters
        ----------
        columns
            A DataFrame, or equally long arrays, with ``lon`` and ``lat``.
        """
        if self.sites is not None and "lon" in columns and "lat" in columns:
            return nearest_site_km(self.sites, directions(columns["lon"], columns["lat"]))
        count = len(columns[next(iter(columns.keys()))])
        return np.full(count, 0 if self.sites is None else np.nan, np.float32)

    def features(self, columns: Columns) -> np.ndarray:
        """The (row, covariate) numbers that the trees see: float32, with classes as scores.

        Parameters
        ----------
        columns
            A DataFrame, or equally long arrays, by covariate name.
        """
        values = _matrix(columns, self.covariates, self.classes)
        _score_classes(values, self.covariates, self.classes)
        return values.T

    def unseen(self, columns: Columns) -> np.ndarray:
        """Whether each row has a class that no training site had. It counts as an average class.

        Parameters
        ----------
        columns
            A DataFrame, or equally long arrays, by covariate name.
        """
        unseen = np.zeros(len(columns[self.covariates[0]]), bool)
        for name, scores in self.classes.items():
            codes = class_keys(columns[name])
            unseen |= scores.score(codes)[1] & np.isfinite(codes)
        return unseen

    def require(self, names: Collection[Any]) -> None:
        """Stop unless every covariate is among `names`.

        Parameters
        ----------
        names
            The names that are at hand.
        """
        _require(self.covariates, names)


def grow_forest(
    table: pd.DataFrame,
    ratios: np.ndarray,
    categorical: Collection[str],
    settings: ForestSettings,
    weights: np.ndarray | None,
    grower: Grower,
    rows: np.ndarray | slice = slice(None),
) -> Forest:
    """The uncalibrated forest of the sites in a mask, from a table that has been checked.

    If the mask leaves sites out, `stand_in_trees` grow a forest that can predict only those.
    """
    covariates, ratios = tuple(table.columns), ratios[rows]
    values = _matrix(table, covariates, categorical)
    classes = {
        name: ClassScores.fit(row[rows], standardise(ratios)[0])
        for name, row in zip(covariates, values, strict=True)
        if name in categorical
    }
    _score_classes(values, covariates, classes)
    weights = None if weights is None else weights[rows]
    settings = replace(settings, covariate_share=settings.share_of(len(covariates)))
    features, held_out = values[:, rows].T, np.delete(values, rows, axis=1).T
    trees, importance = grow_trees(features, ratios, settings, weights, grower, held_out)
    return Forest(covariates, trees, classes, settings, tuple(importance.tolist()))


def _require(covariates: Sequence[str], names: Collection[Any]) -> None:
    if missing := [name for name in covariates if name not in names]:
        raise IsoscapeError(f"The model needs covariates that are missing: {', '.join(missing)}.")


def _matrix(
    columns: Columns, covariates: Sequence[str], classes: Collection[str] = ()
) -> np.ndarray:
    _require(covariates, columns.keys())
    try:
        rows = [class_keys(columns[it]) if it in classes else columns[it] for it in covariates]
        return np.array(rows, np.float32)
    except (TypeError, ValueError) as error:
        raise IsoscapeError(f"Covariates must be numbers, class codes too: {error}.") from None


def _score_classes(
    values: np.ndarray, covariates: Sequence[str], classes: Mapping[str, ClassScores]
) -> None:
    for name, scores in classes.items():
        row = values[covariates.index(name)]
        row[:] = scores.score(row)[0]
