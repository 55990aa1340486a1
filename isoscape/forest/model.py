"""The fitted forest: tables and rasters in, the mean and quantiles out."""

from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass, field
from typing import TYPE_CHECKING, Any, TypeAlias

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike

from isoscape.errors import IsoscapeError
from isoscape.files import PathLike
from isoscape.forest import kernel
from isoscape.forest.calibration import Calibration
from isoscape.forest.classes import ClassScores
from isoscape.forest.fitting import ForestSettings, fit_estimator, flatten, standardise

if TYPE_CHECKING:
    import xarray as xr

Columns: TypeAlias = Mapping[str, Any] | pd.DataFrame
"""Equally long one-dimensional arrays, by covariate name."""

MAPS = {
    "mean": "87Sr/86Sr, mean",
    "median": "87Sr/86Sr, median",
    "sd": "87Sr/86Sr, SD (half the central 68.3% interval)",
    "lower95": "87Sr/86Sr, lower end of the 95% interval",
    "upper95": "87Sr/86Sr, upper end of the 95% interval",
    "width95": "87Sr/86Sr, width of the 95% interval",
}
LEVELS = (0.025, 0.158655253931457, 0.5, 0.841344746068543, 0.975)
"""The quantiles behind the maps."""


@dataclass(frozen=True, eq=False)
class Forest:
    """A quantile regression forest of 87Sr/86Sr, with one training value drawn per leaf."""

    covariates: tuple[str, ...]
    trees: kernel.Trees = field(repr=False)
    classes: Mapping[str, ClassScores] = field(repr=False)
    settings: ForestSettings
    importance: tuple[float, ...] = field(repr=False)
    """Each covariate's share of the impurity that the splits remove."""
    calibration: Calibration = field(default_factory=Calibration, repr=False)

    @classmethod
    def fit(
        cls,
        table: pd.DataFrame,
        ratios: ArrayLike,
        *,
        categorical: Collection[str] = (),
        settings: ForestSettings | None = None,
        workers: int = 1,
    ) -> "Forest":
        """Fit on a table with a row per site, all of whose columns are numeric covariates."""
        settings = settings or ForestSettings()
        ratios, covariates = np.asarray(ratios, float), tuple(table.columns)
        values = _matrix(table, covariates)
        _check_training(table, values, ratios, categorical)
        classes = {
            name: ClassScores.fit(row, standardise(ratios)[0])
            for name, row in zip(covariates, values, strict=True)
            if name in categorical
        }
        _score_classes(values, covariates, classes)
        estimator = fit_estimator(values.T, ratios, settings, workers)
        importance = estimator.set_params(n_jobs=1).feature_importances_.tolist()
        return cls(covariates, flatten(estimator, ratios), classes, settings, tuple(importance))

    @classmethod
    def load(cls, path: PathLike) -> "Forest":
        """Open a `model.npz`."""
        from isoscape.forest.storage import load

        return load(path)

    def save(self, path: PathLike, *, overwrite: bool = False) -> None:
        """Store the forest as plain arrays."""
        from isoscape.forest.storage import save

        save(self, path, overwrite=overwrite)

    def predict(self, dataset: "xr.Dataset") -> "xr.Dataset":
        """The six maps, and `unseen_class`, for covariates on `y` and `x`. Lazy if they are."""
        from isoscape.forest.rasters import predict_dataset

        return predict_dataset(self, dataset)

    def predict_table(self, table: pd.DataFrame) -> pd.DataFrame:
        """What `predict` gives, for a table's rows."""
        maps = maps_of(*self.distribution(table, LEVELS))
        return pd.DataFrame({**maps, "unseen_class": self.unseen(table)}, index=table.index)

    def distribution(
        self, columns: Columns, levels: Sequence[float] | np.ndarray
    ) -> tuple[np.ndarray, np.ndarray]:
        """The mean (row) and calibrated quantiles (level, row); NaN where a covariate is missing.

        Rows that are alike are fastest side by side, as `grid.patch_order` puts a map's cells.
        """
        if not all(0 <= level <= 1 for level in levels):
            raise IsoscapeError(f"Quantile levels run from 0 to 1; got {list(levels)}.")
        values = _matrix(columns, self.covariates)
        complete = np.isfinite(values).all(axis=0)
        if not complete.all():
            values = values.compress(complete, axis=1)
        _score_classes(values, self.covariates, self.classes)
        asked = list(levels) if 0.5 in levels else [*levels, 0.5]
        results = kernel.predict(self.trees, values, self.calibration.raw_levels(asked))
        self.calibration.widen(results[1:], asked, results[1 + asked.index(0.5)])
        if not complete.all():
            results, found = np.full((len(results), len(complete)), np.nan), results
            results[:, complete] = found
        return results[0], results[1 : 1 + len(levels)]

    def features(self, columns: Columns) -> np.ndarray:
        """The (row, covariate) numbers that the trees see: float32, with classes as scores."""
        values = _matrix(columns, self.covariates)
        _score_classes(values, self.covariates, self.classes)
        return values.T

    def unseen(self, columns: Columns) -> np.ndarray:
        """Whether each row has a class that no training site had. It counts as an average class."""
        unseen = np.zeros(len(columns[self.covariates[0]]), bool)
        for name, scores in self.classes.items():
            codes = np.asarray(columns[name], np.float32)
            unseen |= scores.score(codes)[1] & np.isfinite(codes)
        return unseen

    def require(self, names: Collection[Any]) -> None:
        """Stop unless every covariate is among `names`."""
        _require(self.covariates, names)


def maps_of(mean: np.ndarray, quantiles: np.ndarray) -> dict[str, np.ndarray]:
    """The six maps' values, from the mean and the quantiles at `LEVELS`."""
    lower95, lower68, median, upper68, upper95 = quantiles
    sd, width95 = (upper68 - lower68) / 2, upper95 - lower95
    return dict(zip(MAPS, (mean, median, sd, lower95, upper95, width95), strict=True))


def _require(covariates: Sequence[str], names: Collection[Any]) -> None:
    if missing := [name for name in covariates if name not in names]:
        raise IsoscapeError(f"The model needs covariates that are missing: {', '.join(missing)}.")


def _matrix(columns: Columns, covariates: Sequence[str]) -> np.ndarray:
    _require(covariates, columns.keys())
    try:
        return np.array([columns[name] for name in covariates], np.float32)
    except (TypeError, ValueError) as error:
        raise IsoscapeError(f"Covariates must be numbers, class codes too: {error}.") from None


def _score_classes(
    values: np.ndarray, covariates: Sequence[str], classes: Mapping[str, ClassScores]
) -> None:
    for name, scores in classes.items():
        row = values[covariates.index(name)]
        row[:] = scores.score(row)[0]


def _check_training(
    table: pd.DataFrame, values: np.ndarray, ratios: np.ndarray, categorical: Collection[str]
) -> None:
    _require(list(categorical), table.columns)
    if ratios.shape != (len(table),) or table.empty:
        raise IsoscapeError(f"Give one ratio per site: {ratios.size} ratios, {len(table)} sites.")
    for name, column in zip([*table.columns, "the ratio"], [*values, ratios], strict=True):
        if (gaps := np.flatnonzero(~np.isfinite(column))).size:
            raise IsoscapeError(
                f"Row {table.index[gaps[0]]} has no value for {name}; fill it or drop the row."
            )
