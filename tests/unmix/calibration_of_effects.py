"""Simulation-based calibration of fixed, nested random and continuous effects."""

from dataclasses import replace

import numpy as np
import pandas as pd
from scipy import special, stats
from scipy.linalg import helmert

from isoscape.unmix.inference.models import PRESETS
from isoscape.unmix.inference.regression import regression_of
from isoscape.unmix.inference.sampler_input import standardise
from isoscape.unmix.inference.samplers.default import EffectSampler
from isoscape.unmix.inference.samplers.hamiltonian import MixsiarEffectSampler
from tests.unmix.calibration_by_simulation import BINS, DRAWS, ERROR, catchment, draw_targets

DETAILS = {"Season": list("ab" * 6), "Site": list("111122223333"), "Storm": list("xxyy" * 3)}
FLOW = np.array([3.0, 1, 4, 1.5, 5, 9, 2, 6, 5.5, 3.5, 8, 7])
EFFECTS = {
    "fixed and random": {"by": "Season", "random": "Storm"},
    "nested": {"random": "Site/Storm"},
    "continuous": {"covariate": "Flow"},
}


def with_details():
    data = catchment()
    data = data.with_targets(data.samples.iloc[::2].reset_index(drop=True))
    details = pd.DataFrame(DETAILS | {"Flow": FLOW.astype(str)}, data.targets.index)
    numbers = pd.DataFrame({"Flow": FLOW}, data.targets.index)
    data = data.changed(details=details, target_numbers=numbers)
    return data.with_errors(dict.fromkeys("xyz", ERROR))


def draw_effects(model, regression, rng):
    """Give (coefficient, coordinate) coefficients, and the SDs, from the documented priors."""
    factors, fixed, numbers = len(regression.factors), regression.fixed, regression.factor_numbers
    if model.learns_sources:
        sds, scales = rng.uniform(0, 20, factors), np.where(fixed, 1, np.sqrt(1000))
        scales[np.flatnonzero(fixed)[:1]] = 0
        intercept = helmert(3) @ np.log(rng.dirichlet(np.ones(3)))
    else:
        sds, scales = np.sqrt(0.05 / rng.gamma(1, size=factors + 1)), np.where(fixed, 1.5, 1)
        intercept = rng.normal(0, np.sqrt(special.polygamma(1, model.concentration)), 2)
    scales[numbers >= 0] = sds[numbers[numbers >= 0]]
    coefficients = scales[:, None] * rng.standard_normal((len(scales), 2))
    coefficients[0] = intercept
    return coefficients, sds


def statistics(groups, sds):
    """Functions of (group, source, ...) shares and (factor, ...) SDs, safe from rounding to 1."""
    logs = np.log(groups + 1e-300)
    ratios = logs[:, 0] - logs[:, 1]
    return np.array([ratios[0], ratios[-1] - ratios[1], logs[2, 2] - logs[2, 0], *sds])


def rank_of_truth(model, data, regression, rng, thin):
    problem = standardise(data, model)
    coefficients, sds = draw_effects(model, regression, rng)
    coordinates = regression.design().T @ coefficients
    if not model.learns_sources:
        coordinates += rng.normal(0, sds[-1], coordinates.shape)
    shares = special.softmax(coordinates @ helmert(3), axis=1)
    targets = draw_targets(data, model, shares, problem.scale, rng)
    problem = replace(problem, targets=((targets - problem.origin) / problem.scale).T.copy())
    sampler = (MixsiarEffectSampler if model.learns_sources else EffectSampler)(
        problem, regression, 2, rng
    )
    sampler.warm_up(1)
    groups = sampler.draw(DRAWS // 2 + 1, thin)[:, : len(regression.groups)]
    drawn = statistics(
        *(np.concatenate(x, axis=-1)[..., :DRAWS] for x in (groups, sampler.spreads))
    )
    truth = special.softmax(regression.group_design().T @ coefficients @ helmert(3), axis=1)
    return (drawn < statistics(truth, sds)[:, None]).sum(axis=1)


def calibrate_effects(name, effects, replicates, *, thin):
    """Give the chi-square p-value of each statistic's ranks."""
    data, rng = with_details(), np.random.default_rng([*name.encode(), *effects.encode()])
    model = PRESETS[name].with_options(rounded=False)
    regression = regression_of(data, **EFFECTS[effects])
    ranks = np.array([rank_of_truth(model, data, regression, rng, thin) for _ in range(replicates)])
    counts = [np.bincount(own * BINS // (DRAWS + 1), minlength=BINS) for own in ranks.T]
    return stats.chisquare(counts, axis=1).pvalue
