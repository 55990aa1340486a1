"""From a site table to a validated, calibrated forest with its area of applicability."""

import json
from collections.abc import Collection, Sequence
from dataclasses import dataclass, fields, replace
from functools import partial
from pathlib import Path
from typing import Any, NamedTuple, Self

import joblib
import numpy as np
import pandas as pd

from isoscape.errors import IsoscapeError
from isoscape.evaluation.applicability import Applicability
from isoscape.evaluation.folds import FOLDS, SpatialFolds, random_folds, spatial_folds, splits
from isoscape.evaluation.processes import run_all
from isoscape.evaluation.scores import POOR_COVERAGE, accuracy, interval_scores
from isoscape.files import PathLike, write_text
from isoscape.forest.calibration import KNOTS, Calibration
from isoscape.forest.fitting import MOST_SITES, ForestSettings
from isoscape.forest.model import LEVELS, Forest, maps_of
from isoscape.progress import Progress, silent
from isoscape.recipe import ModelSpec

FORMAT_VERSION = 1
FEWEST_SITES = FOLDS
MOST_PROCESSES = 4
"""Each takes some 300 MB, and the 21 fits of a build gain little from more."""

# Starting the processes costs more than fitting fewer trees than this, counted once per site.
_SMALL_JOB = 50_000


@dataclass(frozen=True, eq=False)
class Trained:
    """A calibrated forest, and what cross-validation found out about it."""

    forest: Forest
    held_out: pd.DataFrame
    """For `random` and `spatial`: each site's fold, and its predictions when it was held out."""
    metrics: dict[str, Any]
    applicability: Applicability

    def save(self, folder: PathLike) -> None:
        """Write `forest.npz` and, last of all, `validation.json`."""
        folder = Path(folder)
        folder.mkdir(parents=True, exist_ok=True)
        (folder / "validation.json").unlink(missing_ok=True)
        self.forest.save(folder / "forest.npz", overwrite=True)
        content = {
            "format_version": FORMAT_VERSION,
            "index": self.held_out.index.tolist(),
            "held_out": self.held_out.to_dict("list"),
            "metrics": self.metrics,
            "applicability": self.applicability.to_lists(),
        }
        write_text(folder / "validation.json", json.dumps(content))

    @classmethod
    def load(cls, folder: PathLike) -> Self:
        """Open what `save` wrote."""
        path = Path(folder) / "validation.json"
        try:
            content = json.loads(path.read_text(encoding="utf-8"))
            if content["format_version"] <= FORMAT_VERSION:
                held_out = pd.DataFrame(content["held_out"], content["index"])
                rest = content["metrics"], Applicability.from_lists(content["applicability"])
                return cls(Forest.load(path.with_name("forest.npz")), held_out, *rest)
        except (FileNotFoundError, ValueError, TypeError, LookupError):
            raise IsoscapeError(f"{folder} holds no trained model, or a damaged one.") from None
        raise IsoscapeError(f"{path} has a newer format; upgrade isoscape to open it.")


@dataclass(frozen=True, eq=False)
class Learner:
    """The whole procedure that is validated: selection, if asked for, and the forest."""

    table: pd.DataFrame
    ratios: np.ndarray
    categorical: Collection[str]
    spec: ModelSpec

    def covariates(self, rows: np.ndarray) -> list[str]:
        """The covariates to use, judged on the sites in the mask `rows` alone."""
        if self.spec.select == "none":
            return list(self.table)
        from isoscape.evaluation.selection import select

        selection = select(self.table[rows], self.ratios[rows], self.categorical, self.spec.seed)
        return list(selection.prediction)

    def fit(self, rows: np.ndarray) -> Forest:
        """The uncalibrated forest of the sites in the mask `rows`."""
        covariates = self.covariates(rows)
        return Forest.fit(
            self.table.loc[rows, covariates],
            self.ratios[rows],
            categorical=[name for name in self.categorical if name in covariates],
            settings=forest_settings(self.spec),
        )

    def predict(self, held_out: np.ndarray) -> np.ndarray:
        """A row of means, then the quantiles at `KNOTS`, from a forest of the other sites."""
        return np.vstack(self.fit(~held_out).distribution(self.table[held_out], KNOTS))


class _Validation(NamedTuple):
    folds: np.ndarray
    mean: np.ndarray
    raw: np.ndarray
    """The forest's own (level, site) quantiles at `KNOTS`."""


def train(
    sites: pd.DataFrame,
    covariates: Sequence[str],
    categorical: Collection[str],
    mapped_points: pd.DataFrame,
    spec: ModelSpec | None = None,
    *,
    workers: int | None = 1,
    progress: Progress = silent,
) -> Trained:
    """Fit, cross-validate and calibrate. The result does not depend on `workers`.

    `sites` has `lon`, `lat`, `sr87_sr86` and the covariates. `mapped_points` has the `lon` and
    `lat` of points spread evenly over the area that is to be mapped.
    """
    spec = spec or ModelSpec()
    check_sites(sites, covariates, mapped_points)
    ratios = sites["sr87_sr86"].to_numpy(float)
    learner = Learner(sites[list(covariates)], ratios, tuple(categorical), spec)
    spatial = spatial_folds(sites, mapped_points, spec.folds, spec.seed)
    schemes = {"random": random_folds(len(sites), spec.seed), "spatial": spatial.labels}
    forest, validations = _fit_all(learner, schemes, workers or joblib.cpu_count(), progress)

    raw = np.stack([validations["random"].raw, validations["spatial"].raw])
    calibration, calibrated_on = _calibrate(raw, ratios)
    metrics: dict[str, Any] = {"sites": len(sites), "calibrated_on": calibrated_on}
    columns: dict[str, np.ndarray] = {}
    for scheme, validation in validations.items():
        quantiles = _calibrated_without_own_fold(validation, raw, ratios)
        metrics[scheme] = {
            **accuracy(ratios, validation.mean),
            **interval_scores(ratios, quantiles),
            "uncalibrated": interval_scores(ratios, validation.raw),
        }
        columns |= {f"{scheme}_{name}": it for name, it in _columns(validation, quantiles).items()}
    weights = dict(zip(forest.covariates, forest.importance, strict=True))
    applicability = Applicability.fit(learner.table, weights, spatial.labels, categorical)
    metrics["spatial"]["folds"] = _describe(spatial)
    metrics["applicability"] = {"threshold": applicability.threshold}
    metrics["importance"] = weights
    forest = replace(forest, calibration=calibration)
    return Trained(forest, pd.DataFrame(columns, sites.index), metrics, applicability)


def forest_settings(spec: ModelSpec) -> ForestSettings:
    """What a recipe sets, and the defaults for the rest."""
    keys = {field.name for field in fields(ForestSettings)}
    return ForestSettings(**spec.model_dump(include=keys, exclude_none=True))


def check_sites(
    sites: pd.DataFrame, covariates: Sequence[str], mapped_points: pd.DataFrame
) -> None:
    """Stop unless the sites can be cross-validated."""
    if not FEWEST_SITES <= len(sites) <= MOST_SITES:
        fix = "add samples or widen" if len(sites) < FEWEST_SITES else "thin them or narrow"
        raise IsoscapeError(
            f"A model needs {FEWEST_SITES} to {MOST_SITES:,} sites, and there are {len(sites):,}; "
            f"{fix} the region."
        )
    for name in ("lon", "lat", "sr87_sr86", *covariates):
        if name not in sites:
            raise IsoscapeError(f"The sites have no column {name!r}.")
        if len(gaps := sites.index[~np.isfinite(pd.to_numeric(sites[name], errors="coerce"))]):
            raise IsoscapeError(f"Site {gaps[0]} has no number for {name}; fill it or drop it.")
    if sites["sr87_sr86"].nunique() == 1:
        raise IsoscapeError("Every site has the same ratio; check the ratio's column and decimals.")
    if mapped_points.empty:
        raise IsoscapeError("No cell would be mapped; check the region's bounds and mask.")


def _fit_all(
    learner: Learner, schemes: dict[str, np.ndarray], workers: int, progress: Progress
) -> tuple[Forest, dict[str, _Validation]]:
    count = len(learner.ratios)
    # Where the sites are not clustered, the spatial folds are the random ones: fit them once.
    masks = {mask.tobytes(): mask for folds in schemes.values() for mask in splits(folds)}
    jobs: list[Any] = [partial(learner.predict, mask) for mask in masks.values()]
    small = count * learner.spec.trees < _SMALL_JOB and learner.spec.select == "none"
    results: list[Any] = run_all(
        [partial(learner.fit, np.ones(count, bool)), *jobs],
        1 if small else min(workers, MOST_PROCESSES),
        "Fitting and validating",
        progress,
    )
    by_mask, validations = dict(zip(masks, results[1:], strict=True)), {}
    for scheme, folds in schemes.items():
        rows = np.empty((1 + len(KNOTS), count))
        for mask in splits(folds):
            rows[:, mask] = by_mask[mask.tobytes()]
        validations[scheme] = _Validation(folds, rows[0], rows[1:])
    return results[0], validations


def _calibrate(raw: np.ndarray, ratios: np.ndarray) -> tuple[Calibration, list[str]]:
    """On the random folds' quantiles; on the spatial folds' too if it would not hold there."""
    calibration = Calibration.fit(raw[0], ratios)
    if interval_scores(ratios, calibration.apply(raw[1]))["coverage95"] >= POOR_COVERAGE:
        return calibration, ["random"]
    return Calibration.fit(raw, ratios), ["random", "spatial"]


def _calibrated_without_own_fold(
    validation: _Validation, raw: np.ndarray, ratios: np.ndarray
) -> np.ndarray:
    """Each fold's quantiles, calibrated as the map is but on the other folds' sites only."""
    quantiles = np.empty_like(validation.raw)
    for fold in splits(validation.folds):
        calibration, _ = _calibrate(raw[..., ~fold], ratios[~fold])
        quantiles[:, fold] = calibration.apply(validation.raw[:, fold])
    return quantiles


def _columns(validation: _Validation, quantiles: np.ndarray) -> dict[str, np.ndarray]:
    knots = [np.abs(KNOTS - level).argmin() for level in LEVELS]
    maps = maps_of(validation.mean, quantiles[knots])
    del maps["width95"]
    return {"fold": validation.folds.astype(np.int64) + 1, **maps}


def _describe(folds: SpatialFolds) -> dict[str, Any]:
    return {
        "method": folds.method,
        "sizes": np.bincount(folds.labels).tolist(),
        "w_km": folds.mismatch_km,
        "median_held_out_km": float(np.median(folds.held_out_km)),
        "median_mapped_km": float(np.median(folds.mapped_km)),
    }
