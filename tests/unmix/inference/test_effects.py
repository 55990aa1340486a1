import itertools
from dataclasses import replace

import numpy as np
import pandas as pd
import pytest
from scipy import special, stats
from scipy.linalg import helmert

from isoscape import IsoscapeError, unmix
from isoscape.unmix.inference.posterior import diagnose
from isoscape.unmix.inference.regression import regression_of
from isoscape.unmix.inference.sampler_input import standardise
from isoscape.unmix.inference.samplers.default import EffectSampler
from isoscape.unmix.inference.samplers.density import Density, log_density
from tests.unmix.calibration_of_effects import EFFECTS, calibrate_effects, with_details
from tests.unmix.surveys import TRACERS, survey

QUICK = unmix.Sampling(draws=500)
DRY, WET = np.array([0.2, 0.5, 0.3]), np.array([0.6, 0.2, 0.2])


@pytest.mark.parametrize("name", ["mixsiar-process-residual", "mixsiar-residual"])
@pytest.mark.parametrize("effects", EFFECTS)
def test_the_gradient_holds_with_effects_sites_and_gaps(name, effects):
    data = with_details()
    shifted = data.with_samples(data.samples + 1)
    sites = {"1": data, "2": shifted, "3": data}
    data = data.changed(sources_by="Site", site_sources=sites, targets=data.targets.copy())
    data.targets.iloc[2, 1] = np.nan
    problem = standardise(data, unmix.PRESETS[name])
    density = Density.of(problem, regression_of(data, **EFFECTS[effects]))
    position = np.random.default_rng(0).normal(-0.2, 0.7, density.starts[-1])
    gradient, unused = np.empty((2, len(position)))
    log_density(density, position, gradient, False)
    slopes = [
        log_density(density, position + step, unused, True)
        - log_density(density, position - step, unused, True)
        for step in 1e-6 * np.eye(len(position))
    ]
    np.testing.assert_allclose(gradient, np.array(slopes) / 2e-6, rtol=1e-5, atol=1e-5)


def test_pooled_replicates_have_the_density_of_separate_ones():
    data, model = with_details(), unmix.PRESETS["mixsiar-process-residual"]
    problem, regression = standardise(data, model), regression_of(data, random="Site")
    apart = replace(problem, errors=problem.errors + 1e-14 * np.arange(12))
    pooled, separate = (Density.of(each, regression) for each in (problem, apart))
    assert (len(pooled.units), len(separate.units)) == (3, 12)
    position = np.random.default_rng(0).normal(0, 0.7, pooled.starts[-1])
    first, second = (log_density(x, position, position.copy(), True) for x in (pooled, separate))
    assert first == pytest.approx(second)


def weighted_lakes(data, count, rng):
    """Give the (draw, source) shares in the most turbid lake, and their importance weights."""
    problem, depths = standardise(data, unmix.PRESETS["mixsiar-residual"]), data.target_numbers
    depths = stats.zscore(depths["Secchi:Mixed"].to_numpy(), ddof=1)
    sds = np.sqrt(problem.variances / problem.counts[:, None])
    means = rng.normal(problem.means, sds, (count, 3, 2))
    slopes = rng.normal(size=(count, 2)) * rng.choice([1.5, np.sqrt(1000)], (count, 1))
    wide, narrow = (stats.norm.pdf(slopes, 0, sd).prod(axis=1) for sd in (np.sqrt(1000), 1.5))
    logs = np.log(rng.dirichlet(np.ones(3), count))[:, None]
    shares = special.softmax(logs + depths[:, None] * (slopes @ helmert(3))[:, None], axis=2)
    misfits = problem.targets.T - shares @ means
    fits = np.linalg.det(np.eye(2) + misfits.mT @ misfits) ** (-(len(depths) + 3) / 2)
    return shares[:, depths.argmin()], fits * wide / (wide + narrow)


def test_the_lake_has_a_gentle_slope_and_a_step_and_every_chain_visits_both(shared):
    files = {x: shared / f"data/sediment/lake_{x}.csv" for x in ("sources", "discrimination")}
    data = unmix.read_fingerprints(shared / "data/sediment/lake_consumer.csv", **files)
    posterior = unmix.estimate(data, "mixsiar-residual", covariate="Secchi:Mixed", sampling=QUICK)
    steps = (posterior.groups.isel(group=1).sel(source="Surface POM") > 0.999).mean("draw")
    shares, weights = weighted_lakes(data, 200_000, np.random.default_rng(0))
    np.testing.assert_allclose(steps, np.average(shares[:, 1] > 0.999, weights=weights), atol=0.07)


def test_the_default_ranks_true_effects_uniformly():
    assert calibrate_effects("default", "fixed and random", 40, thin=10).min() > 0.002


@pytest.mark.parametrize("name", ["default", "mixsiar"])
def test_a_season_and_a_covariate_are_found(name):
    rng, flow = np.random.default_rng(0), np.linspace(1, 9, 12)
    seasons = survey([DRY, WET] * 6, rng, Season=["dry", "wet"] * 6)
    result = unmix.fit(seasons, tracers=TRACERS, model=name, by="season", sampling=QUICK)
    assert list(result.groups["sample"].unique()) == ["Season=dry", "Season=wet"]
    np.testing.assert_allclose(result.groups["q50"], [*DRY, *WET], atol=0.05)
    change = result.effects.set_index("sample").loc["Season: wet - dry"]
    np.testing.assert_allclose(change["q50"], WET - DRY, atol=0.05)
    assert list(result.groups) == list(result.effects) == list(result.shares)

    shares = DRY * (WET / DRY) ** ((flow[:, None] - 1) / 8)
    floods = survey(shares / shares.sum(axis=1, keepdims=True), rng, Flow=flow)
    result = unmix.fit(floods, tracers=TRACERS, model=name, covariate="Flow", sampling=QUICK)
    change = result.effects.set_index("sample").loc["Flow: 9 - 1"]
    np.testing.assert_allclose(change["q50"], WET - DRY, atol=0.06)


def test_many_targets_leave_the_error_of_the_source_means():
    def sd(samples):
        table = survey([WET] * 40, np.random.default_rng(1), samples=samples, Site="a")
        return unmix.fit(table, tracers=TRACERS, by="Site", sampling=QUICK).groups["sd"].mean()

    assert sd(5) > 2 * sd(80)


def test_a_level_is_the_same_in_any_letter_case():
    table = survey([WET] * 5, np.random.default_rng(0), Season=["wet", "Wet", "wet", "dry", "dry"])
    regression = regression_of(unmix.read_fingerprints(table), by="Season")
    assert regression.groups == ["Season=dry", "Season=wet"]


def test_a_nested_level_lies_within_its_parent():
    regression = regression_of(with_details(), random="Site/Storm")
    design = pd.DataFrame(regression.group_design(), columns=regression.groups)
    assert list(design["Site/Storm=2/y"]) == [1, 0, 1, 0, 0, 0, 0, 1, 0, 0]
    assert list(design["Site=2"]) == [1, 0, 1, 0, 0, 0, 0, 0, 0, 0]


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"model": "M1", "random": "Site"}, "M1 fits no effects"),
        ({"by": "Site", "random": "site"}, "Site is named for two effects"),
        ({"covariate": "Season"}, "no numbers under 'Season'"),
        ({"random": "Tide"}, "no column 'Tide'"),
    ],
)
def test_bad_effects_are_named(options, message):
    with pytest.raises(IsoscapeError, match=message):
        unmix.estimate(with_details(), **options)


def sites():
    return unmix.read_fingerprints(survey([WET] * 9, np.random.default_rng(0), Site=[*"abc"] * 3))


def test_sds_on_which_the_chains_disagree_give_no_result(monkeypatch):
    extras = EffectSampler.extras

    def apart(sampler):
        found = extras(sampler)
        found["spreads"][0, 0] *= 3
        return found

    monkeypatch.setattr(EffectSampler, "extras", apart)
    with pytest.raises(unmix.NotConvergedError, match="the SD between Site has R-hat 1"):
        unmix.estimate(sites(), random="Site", sampling=replace(QUICK, budget=30_000))


def test_sds_that_fall_short_are_sampled_for_longer(monkeypatch):
    extras, pieces = EffectSampler.extras, itertools.count()

    def stuck_at_first(sampler):
        found = extras(sampler)
        if next(pieces) < 10:
            found["spreads"][0] = found["spreads"][0].max()
        return found

    monkeypatch.setattr(EffectSampler, "extras", stuck_at_first)
    spreads = unmix.estimate(sites(), random="Site", sampling=QUICK).spreads
    ess, rhat = diagnose(np.moveaxis(spreads.to_numpy(), 1, -1))
    assert (ess >= 400).all()
    assert (rhat <= 1.01).all()
