"""From a site table to a validated, calibrated forest with its area of applicability."""

from collections.abc import Collection, Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import pandas as pd

from isoscape.evaluation.applicability import Applicability, fence
from isoscape.evaluation.background_gain import background_metrics
from isoscape.evaluation.calibrating import CALIBRATING, Calibrator
from isoscape.evaluation.design import Design, Origins
from isoscape.evaluation.folds import SpatialFolds
from isoscape.evaluation.learner import Learner
from isoscape.evaluation.reach import reach_km
from isoscape.evaluation.scores import all_scores, interval_scores
from isoscape.evaluation.site_checks import check_sites
from isoscape.evaluation.surveys import compare_surveys
from isoscape.forest.calibration import KNOTS
from isoscape.forest.cross_validation import NO_FOLD, HeldOut, grow_and_hold_out
from isoscape.forest.distances import directions
from isoscape.forest.maps import LEVELS, maps_of
from isoscape.forest.model import Forest
from isoscape.recipe import ModelSpec
from isoscape.runtime.describing import counted, describe
from isoscape.runtime.parallel import count_cores
from isoscape.runtime.progress import Progress, silent
from isoscape.runtime.runner import Runner, Threads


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
        A row per site, with ``lon``, ``lat``, ``sr87_sr86`` and the covariates. It may have
        ``survey`` and ``background``, which are as in `Model.fit`.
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
    origins = Origins.of(sites, mapped_points, sites.get("survey"), sites.get("background"))
    design = Design.of(origins, learner.table, spec)
    return validate(learner, design, Threads(count_cores(workers)), progress)


def validate(learner: Learner, design: Design, runner: Runner, progress: Progress) -> Trained:
    """Fit a learner, and score and calibrate it in the folds of a design."""
    learner = replace(learner, weights=design.weights, region=design.tested)
    ratios, origins = learner.ratios, design.origins
    forest, held_out = _grow(learner, design, runner, progress)
    calibrator = Calibrator.of(design, learner, held_out)
    quantiles = {name: calibrator.without_own_fold(name, it) for name, it in held_out.items()}
    columns = {name: _columns(it, quantiles[name]) for name, it in held_out.items()}
    metrics = _scores(design, ratios, held_out, quantiles)
    weights = dict(zip(forest.covariates, forest.importance, strict=True))
    area = _applicability(learner, design, weights)
    forest = replace(forest, calibration=calibrator.fit(design.tested))
    if origins and design.spatial:
        area = replace(area, reach_km=reach_km(design, ratios, held_out))
        forest = replace(forest, sites=directions(origins.places["lon"], origins.places["lat"]))
        metrics["spatial"]["folds"] = _describe_folds(
            design.spatial, design.km["spatial"][design.scored]
        )
    if origins and "surveys" in columns:
        about = {"survey": origins.survey, "observed": ratios, "km": design.km["surveys"]}
        sites = pd.DataFrame(about | columns["surveys"])
        metrics["surveys"]["each"] = compare_surveys(sites[_scored(design, "surveys")])
    if origins and origins.background.any():
        found = {name: (it.mean, quantiles[name]) for name, it in held_out.items()}
        metrics["background"] = background_metrics(learner, design, origins, found)
    metrics["applicability"] = {"threshold": area.threshold, "reach_km": area.reach_km}
    table = {f"{kind}_{name}": it for kind in columns for name, it in columns[kind].items()}
    table |= {} if design.weights is None else {"scored": design.scored}
    metrics["importance"] = weights
    return Trained(forest, pd.DataFrame(table, learner.table.index), metrics, area)


def scores_in_brief(metrics: dict[str, Any]) -> list[str]:
    """The RMSE and the coverage in each kind of fold."""
    return [
        f"{scheme} folds RMSE {it['rmse']:.5f}, {it['coverage95']:.0%} in the 95% interval"
        for scheme in ("random", "spatial")
        if (it := metrics.get(scheme))
    ]


def _grow(
    learner: Learner, design: Design, runner: Runner, progress: Progress
) -> tuple[Forest, dict[str, HeldOut]]:
    # Folds that calibrate have the map's own number of trees, since the tails depend on it.
    stand_ins = {
        name: (learner if name in CALIBRATING else learner.quicker()).stand_in
        for name in design.schemes
    }
    return grow_and_hold_out(
        learner.parts(), stand_ins, learner.table, design.schemes, runner, progress
    )


def _applicability(learner: Learner, design: Design, weights: dict[str, float]) -> Applicability:
    hardest = design.schemes.get("spatial", design.schemes["random"])
    area = Applicability.fit(learner.table, weights, hardest, learner.categorical)
    if design.weights is None:
        return area
    # A dense survey in the background must not set a limit that the scored sites have passed.
    passed = fence(area.held_out(hardest)[design.scored])
    return replace(area, threshold=max(area.threshold, passed))


def _scored(design: Design, scheme: str) -> np.ndarray:
    if scheme in CALIBRATING:
        return design.scored
    return design.nearby & (design.schemes[scheme] != NO_FOLD)


def _scores(
    design: Design,
    ratios: np.ndarray,
    held_out: dict[str, HeldOut],
    quantiles: dict[str, np.ndarray],
) -> dict[str, Any]:
    calibrated_on = [name for name in CALIBRATING if name in held_out]
    metrics: dict[str, Any] = {"sites": len(ratios), "calibrated_on": calibrated_on}
    for scheme, found in held_out.items():
        rows = _scored(design, scheme)
        metrics[scheme] = {
            "sites": int(rows.sum()),
            **all_scores(ratios[rows], found.mean[rows], quantiles[scheme][:, rows]),
            "uncalibrated": interval_scores(ratios[rows], found.raw[:, rows]),
        }
    return metrics


def _columns(found: HeldOut, quantiles: np.ndarray) -> dict[str, np.ndarray]:
    knots = [np.abs(KNOTS - level).argmin() for level in LEVELS]
    maps = maps_of(found.mean, quantiles[knots])
    del maps["width95"]
    return {"fold": found.folds.astype(np.int64) + 1, **maps}


def _describe_folds(folds: SpatialFolds, scored_km: np.ndarray) -> dict[str, Any]:
    return {
        "method": folds.method,
        "sizes": np.bincount(folds.labels).tolist(),
        "w_km": folds.mismatch_km,
        "median_held_out_km": float(np.median(scored_km)),
        "median_mapped_km": float(np.median(folds.mapped_km)),
    }
