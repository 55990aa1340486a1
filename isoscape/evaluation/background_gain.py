"""What other people's samples added: the model beside one of the user's sites alone."""

from collections.abc import Mapping
from dataclasses import replace
from typing import Any

import numpy as np

from isoscape import sphere
from isoscape.evaluation.calibrating import CALIBRATING, Calibrator
from isoscape.evaluation.design import FoldPlan, Origins
from isoscape.evaluation.learner import Learner
from isoscape.evaluation.scores import accuracy, all_scores
from isoscape.evaluation.sites import FEWEST_SITES
from isoscape.forest.calibration import KNOTS
from isoscape.forest.cross_validation import grow_and_hold_out
from isoscape.runtime.runner import Threads

Predictions = tuple[np.ndarray, np.ndarray]
"""Each site's mean, and its calibrated quantiles at `KNOTS`."""

_SCORES = ("rmse", "r2", "crps", "coverage95", "width95")


def background_metrics(
    learner: Learner, design: FoldPlan, origins: Origins, found: Mapping[str, Predictions]
) -> dict[str, Any]:
    """The `background` part of metrics.json, given the pooled model's held-out predictions."""
    own, others = ~origins.background, design.nearby & origins.background
    km = origins.km_from_map
    metrics: dict[str, Any] = {
        "sites": int(origins.background.sum()),
        "own_sites": int(own.sum()),
        "tested_sites": int((design.tested & origins.background).sum()),
        "scores_are_for": "own" if np.array_equal(design.scored, own) else "region",
        "median_km_from_map": float(np.median(km[design.scored])),
    }
    if metrics["scores_are_for"] == "region":
        return metrics
    metrics["r2_on_map"] = {
        name: accuracy(learner.ratios[km == 0], found[name][0][km == 0])["r2"]
        for name in CALIBRATING
    }
    near = design.nearby
    metrics["near_map"] = {
        name: {"sites": int(near.sum())}
        | _brief(learner.ratios[near], found[name][0][near], found[name][1][:, near])
        for name in CALIBRATING
    }
    at_own, elsewhere = _alone(learner, origins, others)
    for name, rows, alone, (mean, quantiles) in (
        ("at_own_sites", own, at_own, found["random"]),
        ("at_other_sites", others, elsewhere, found["spatial"]),
    ):
        if rows.sum() >= FEWEST_SITES:
            metrics[name] = {
                "alone": _brief(learner.ratios[rows], *alone),
                "with_background": _brief(learner.ratios[rows], mean[rows], quantiles[:, rows]),
            }
    return metrics


def _alone(
    learner: Learner, origins: Origins, others: np.ndarray
) -> tuple[Predictions, Predictions]:
    """Without the background: the own sites in random folds, and the sites in `others`."""
    own = ~origins.background
    table, ratios, places = learner.table[own], learner.ratios[own], origins.places[own]
    alone = Learner(table, ratios, learner.categorical, learner.spec, isotope=learner.isotope)
    unnamed = np.full(len(table), "")
    origins_alone = replace(origins, places=places, survey=unnamed, background=~own[own])
    design = FoldPlan.of(origins_alone, table, learner.spec)
    stand_ins = dict.fromkeys(design.schemes, alone.stand_in)
    forest, held_out = grow_and_hold_out(
        [alone.stand_in], stand_ins, table, design.schemes, Threads(1)
    )
    calibrator = Calibrator.of(design, alone, held_out)
    mean, raw = forest.distribution(learner.table[others], KNOTS)
    km = sphere.nearest_km(*map(sphere.unit_vectors, (origins.places[others], places)))
    return (
        (held_out["random"].mean, calibrator.without_own_fold("random", held_out["random"])),
        (mean, calibrator.fit(design.tested).apply(raw, km)),
    )


def _brief(observed: np.ndarray, mean: np.ndarray, quantiles: np.ndarray) -> dict[str, float]:
    scores = all_scores(observed, mean, quantiles)
    return {name: scores[name] for name in _SCORES}
