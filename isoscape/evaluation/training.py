"""From a site table to a validated, calibrated forest with its area of applicability."""

from collections.abc import Collection, Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import pandas as pd

from isoscape.evaluation.applicability import Applicability
from isoscape.evaluation.calibrating import calibrate, calibrated_without_own_fold
from isoscape.evaluation.folds import SpatialFolds, spatial_folds
from isoscape.evaluation.learner import Learner
from isoscape.evaluation.scores import accuracy, interval_scores
from isoscape.evaluation.site_checks import check_sites
from isoscape.forest.calibration import KNOTS, Calibration
from isoscape.forest.cross_validation import SMALL_JOB, HeldOut, grow_and_hold_out, random_folds
from isoscape.forest.maps import LEVELS, maps_of
from isoscape.forest.model import Forest
from isoscape.recipe import ModelSpec
from isoscape.runtime.describing import counted, describe
from isoscape.runtime.progress import Progress, silent


@dataclass(frozen=True, eq=False, repr=False)
class Trained:
    """A calibrated forest, and what cross-validation found out about it.

    Attributes
    ----------
    forest : Forest
        The forest of all sites.
    held_out : pandas.DataFrame
        For each kind of fold: each site's fold, and its predictions when it was held out.
    metrics : dict
        The scores, as in ``metrics.json``.
    applicability : Applicability
        Tells how unlike the sites a place is.
    """

    forest: Forest
    held_out: pd.DataFrame
    metrics: dict[str, Any]
    applicability: Applicability

    def __repr__(self) -> str:
        return describe(self, counted(self.held_out, "site"), *scores_in_brief(self.metrics))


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
    """Fit, cross-validate and calibrate, as `Model.fit` does, from one table.

    Parameters
    ----------
    sites : pandas.DataFrame
        A row per site, with ``lon``, ``lat``, ``sr87_sr86`` and the covariates.
    covariates : sequence of str
        The columns to predict from.
    categorical : collection of str
        Those of them that are classes.
    mapped_points : pandas.DataFrame
        The ``lon`` and ``lat`` of points spread evenly over the area that is to be mapped.
    spec : ModelSpec, optional
        The settings of a recipe's ``[model]``.
    workers : int or None
        How many cores to use; None means all. The result does not depend on it.
    progress : callable, optional
        Called with a stage's name, its steps done and its steps in all.

    Returns
    -------
    Trained
        The forest, its held-out predictions, its scores and its applicability.

    Examples
    --------
    >>> from isoscape.evaluation.training import train
    >>> from isoscape.recipe import ModelSpec
    >>> inputs = isoscape.gather("demo/inputs/recipe.toml")
    >>> trained = train(inputs.sites, ["elevation"], [], inputs.mapped_points, ModelSpec(trees=5))
    >>> trained.forest.covariates
    ('elevation',)
    """
    spec = spec or ModelSpec()
    check_sites(sites, covariates, mapped_points)
    ratios = sites["sr87_sr86"].to_numpy(float)
    learner = Learner(sites[list(covariates)], ratios, tuple(categorical), spec)
    spatial = spatial_folds(sites, mapped_points, spec.folds, spec.seed)
    return validate(learner, spatial, workers, progress)


def validate(
    learner: Learner, spatial: SpatialFolds | None, workers: int | None, progress: Progress
) -> Trained:
    """Fit and score a learner on random folds, and on spatial ones if the sites have places."""
    ratios, spec = learner.ratios, learner.spec
    schemes = {"random": random_folds(len(ratios), spec.seed)}
    schemes |= {"spatial": spatial.labels} if spatial else {}
    small = len(ratios) * spec.trees < SMALL_JOB and spec.select == "none"
    forest, held_out = grow_and_hold_out(
        learner.fit, learner.table, schemes, 1 if small else workers, progress
    )
    calibration, metrics, columns = _calibrate_and_score(held_out, ratios)
    weights = dict(zip(forest.covariates, forest.importance, strict=True))
    hardest = schemes.get("spatial", schemes["random"])
    applicability = Applicability.fit(learner.table, weights, hardest, learner.categorical)
    if spatial:
        metrics["spatial"]["folds"] = _describe_folds(spatial)
    metrics |= {"applicability": {"threshold": applicability.threshold}, "importance": weights}
    forest = replace(forest, calibration=calibration)
    return Trained(forest, pd.DataFrame(columns, learner.table.index), metrics, applicability)


def scores_in_brief(metrics: dict[str, Any]) -> list[str]:
    """The RMSE and the coverage in each kind of fold."""
    return [
        f"{scheme} folds RMSE {it['rmse']:.5f}, {it['coverage95']:.0%} in the 95% interval"
        for scheme in ("random", "spatial")
        if (it := metrics.get(scheme))
    ]


def _calibrate_and_score(
    held_out: dict[str, HeldOut], ratios: np.ndarray
) -> tuple[Calibration, dict[str, Any], dict[str, np.ndarray]]:
    raw = np.stack([it.raw for it in held_out.values()])
    calibration, calibrated_on = calibrate(raw, ratios)
    metrics: dict[str, Any] = {"sites": len(ratios), "calibrated_on": calibrated_on}
    columns: dict[str, np.ndarray] = {}
    for scheme, found in held_out.items():
        quantiles = calibrated_without_own_fold(found, raw, ratios)
        metrics[scheme] = {
            **accuracy(ratios, found.mean),
            **interval_scores(ratios, quantiles),
            "uncalibrated": interval_scores(ratios, found.raw),
        }
        columns |= {f"{scheme}_{name}": it for name, it in _columns(found, quantiles).items()}
    return calibration, metrics, columns


def _columns(found: HeldOut, quantiles: np.ndarray) -> dict[str, np.ndarray]:
    knots = [np.abs(KNOTS - level).argmin() for level in LEVELS]
    maps = maps_of(found.mean, quantiles[knots])
    del maps["width95"]
    return {"fold": found.folds.astype(np.int64) + 1, **maps}


def _describe_folds(folds: SpatialFolds) -> dict[str, Any]:
    return {
        "method": folds.method,
        "sizes": np.bincount(folds.labels).tolist(),
        "w_km": folds.mismatch_km,
        "median_held_out_km": float(np.median(folds.held_out_km)),
        "median_mapped_km": float(np.median(folds.mapped_km)),
    }
