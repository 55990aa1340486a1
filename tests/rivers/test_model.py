"""The model against a dense calculation, and against simulated basins with a known truth."""

import numpy as np
import pandas as pd
import pytest

from isoscape.isotopes import DEFAULT
from isoscape.rivers import model
from isoscape.rivers.fitting import Survey
from isoscape.rivers.network import read_network
from isoscape.rivers.simulation import SimulatedBasin
from isoscape.rivers.water import read_water

RATIO = DEFAULT.name


def survey_of(basin, water, prior=None):
    network = read_network(basin.lines)
    samples = read_water(water, network, DEFAULT, {}, concentration=None, reach=None, snap_km=1)
    return Survey.of(network, samples, prior)


def test_every_reach_is_the_mixture_and_has_the_variance_of_a_dense_calculation():
    basin = SimulatedBasin.of(80, 1, skewed=True)
    fit = (survey := survey_of(basin, basin.water(15))).fit(survey.rows)[0]
    upstream = np.linalg.inv(np.eye(80) - basin.flow.shares.toarray())
    loads, (knots, own, noise) = fit.weights * np.exp(fit.levels), fit.covariance
    shares, basis = upstream * loads / (upstream @ loads)[:, None], fit.basin.basis.toarray()
    prior, seen = (
        shares @ (basis @ knots @ basis.T + own * np.eye(80)) @ shares.T,
        fit.basin.sampled,
    )
    told = np.linalg.solve(prior[np.ix_(seen, seen)] + noise * np.eye(len(seen)), prior[seen])
    variances = (prior - prior[:, seen] @ told).diagonal() + noise + fit.errors.scatter
    found = fit.everywhere()
    assert np.exp(found.centres) == pytest.approx(upstream @ loads / (upstream @ fit.weights))
    assert found.scales == pytest.approx(fit.errors.factor * np.sqrt(variances), 1e-4)
    assert fit.at_sampled(np.arange(len(seen))).scales == pytest.approx(found.scales[seen], 1e-4)


@pytest.mark.parametrize("skewed", [False, True])
def test_the_intervals_contain_new_samples_of_simulated_basins(skewed):
    inside = []
    for seed in range(8):
        basin = SimulatedBasin.of(300, seed, skewed=skewed)
        maps, new = survey_of(basin, basin.water(40)).everywhere(), basin.measured(np.arange(300))
        inside.append(new[RATIO].between(maps["lower95"], maps["upper95"]).mean())
        assert 0.7 < maps["lower95"].min() < maps["upper95"].max() <= 1
    assert 0.92 <= np.mean(inside) <= 0.98


def test_a_fold_knows_nothing_of_its_own_samples():
    basin = SimulatedBasin.of(80, 2)
    water, found = basin.water(15), []
    for change in (0, 0.02):
        water.loc[0, [RATIO, "Sr (mg/L)"]] += change
        survey = survey_of(basin, water)
        folds = np.arange(len(survey.basin.sampled)) % 3
        found.append(survey.held_out(folds, 1, "", lambda *_: None).reset_index(drop=True))
    own = found[0]["fold"] == found[0].loc[0, "fold"]
    pd.testing.assert_frame_equal(found[0][own], found[1][own])
    assert (found[0]["mean"] != found[1]["mean"])[~own].all()


def test_concentrations_weight_the_mixture():
    basin = SimulatedBasin.of(300, 3)
    below, (first, second, *_) = basin.fork()
    is_rich = basin.flow.arriving(np.array([first]))[:, 0] > 0
    water = basin.lines["area_km2"].to_numpy()
    amounts, ratios = np.where(is_rich, 1, 0.05), np.where(is_rich, 0.708, 0.716)
    ratio, amount, volume = basin.flow.gathered(
        np.c_[ratios * amounts, amounts, 0 * water + 1] * water[:, None]
    ).T
    above = np.flatnonzero(basin.flow.arriving(np.array([first, second])).any(axis=1))
    at = np.append(basin.random.choice(above, 25), [first, second])
    table = basin.places(at).assign(
        **{RATIO: (ratio / amount)[at], "Sr ppm": (amount / volume)[at]}
    )
    true = (ratio / amount)[below]
    assert survey_of(basin, table).everywhere()["median"][below] == pytest.approx(true, abs=3e-4)
    assert (
        survey_of(basin, table.drop(columns="Sr ppm")).everywhere()["median"][below] > true + 1e-3
    )


def test_a_stray_sample_does_not_widen_every_interval():
    basin = SimulatedBasin.of(300, 4)
    once = np.arange(30) * 9
    at = np.concatenate([once, once[:12], once[:4]])
    water = basin.places(at).join(basin.measured(at)[RATIO])
    clean = survey_of(basin, water).everywhere()["width95"]
    water.loc[len(water) - 1, RATIO] += 0.01
    assert (survey_of(basin, water).everywhere()["width95"] / clean).max() < 1.5


@pytest.mark.parametrize(("count", "rank"), [(2, 2), (3, 1), (60, 60), (60, 5)])
def test_the_evidence_is_that_of_a_dense_normal(count, rank):
    random = np.random.default_rng(0)
    root, gaps = random.normal(size=(count, rank)), random.normal(size=count)
    logs, variances = model._evidence(covariances := root @ root.T + 100, gaps)
    noisy = covariances + model.NOISES[:, None, None] * np.eye(count)
    expected = np.linalg.solve(noisy, gaps) @ gaps / (count - 1)
    np.testing.assert_allclose(variances, expected, rtol=1e-6)
    volumes = np.linalg.slogdet(noisy)[1]
    np.testing.assert_allclose(logs, -(volumes + (count - 1) * np.log(expected)) / 2, atol=1e-5)
