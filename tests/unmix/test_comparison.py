from dataclasses import replace

import numpy as np
import pandas as pd
import pytest
from scipy import stats
from scipy.special import logsumexp, softmax
from typer.testing import CliRunner

from isoscape import IsoscapeError, unmix
from isoscape.cli.unmix import app
from isoscape.unmix.inference import leave_one_out
from isoscape.unmix.inference.covariances import predictive_sources
from isoscape.unmix.inference.sampler_input import standardise
from isoscape.unmix.inference.samplers.density import Density, log_density, target_likelihoods
from isoscape.unmix.inference.samplers.hamiltonian import HamiltonianSampler
from tests.stored.test_releases import STORED
from tests.unmix.surveys import SOURCES, TRACERS, survey

QUICK = unmix.Sampling(draws=500)
SHARES = np.array([[0.6, 0.3, 0.1], [0.2, 0.3, 0.5]] * 5)


@pytest.fixture(scope="module")
def table():
    details = {"Season": ["wet", "dry"] * 5, "Q": [np.nan, 5, 3, 3, 1, 2, 9, 4, 6, 7]}
    return survey(SHARES, np.random.default_rng(0), **details)


def test_the_true_effect_ranks_first_among_the_targets_that_all_fits_have(tmp_path, table):
    effects = {"season": {"by": "Season"}, "none": {}, "flow": {"covariate": "Q"}}
    for name, effect in effects.items():
        result = unmix.fit(table, sampling=QUICK, **effect)
        (tmp_path / name).mkdir()
        result.to_dataset().to_netcdf(tmp_path / name / "draws.nc", engine="h5netcdf")
    assert "Left out of the effects, for want of Q: T1." in result.notes
    assert result.shares["sample"].nunique() == 10
    arguments = [
        "compare",
        *(str(tmp_path / name) for name in effects),
        "-o",
        str(tmp_path / "out"),
    ]
    with pytest.warns(UserWarning, match="left out: T1"):
        ran = CliRunner().invoke(app, arguments, catch_exceptions=False)
    assert "season ranks first, but" in ran.stdout
    ranking = pd.read_csv(tmp_path / "out/comparison.csv")
    assert list(ranking["rank"]) == [1, 2, 3]
    assert len(pd.read_csv(tmp_path / "out/pointwise.csv")) == 3 * 9


@pytest.mark.parametrize("model", ["default", "mixsiar"])
def test_known_mixtures_make_no_effect(model):
    rng = np.random.default_rng(0)
    river = softmax(np.log([0.5, 0.3, 0.2]) + rng.normal(0, 0.2, (12, 3)), axis=1)
    made = 0.05 + 0.85 * np.eye(3)
    table = survey(np.vstack([river, made]), rng, Season=["wet", "dry"] * 6 + [None] * 3)
    known = pd.DataFrame(made, columns=SOURCES).assign(sample=["T13", "T14", "T15"])
    asked = {"model": model, "tracers": TRACERS, "sampling": QUICK}
    beside, alone = (
        fit.to_dataset()["log_likelihood"].mean(["chain", "scored_draw"])
        for fit in (unmix.fit(table, known=known, **asked), unmix.fit(table[:-3], **asked))
    )
    assert list(beside["target"]) == list(alone["target"])
    assert float(beside.sum()) == pytest.approx(float(alone.sum()), abs=1.5)


def test_no_lead_is_more_than_chance_when_arviz_warns(table):
    asked = {"model": "M1", "sampling": QUICK}
    fits = {
        "all": unmix.fit(table, **asked),
        "diagonal": unmix.fit(table, **asked | {"model": "M8"}),
    }
    with pytest.warns(UserWarning, match="ArviZ says of .*Pareto"):
        ranking = unmix.compare(fits)
    assert ranking.table["warning"].any()
    clear = replace(ranking, table=ranking.table.assign(elpd_diff=[0, 50], dse=1))
    assert "ArviZ doubts the score" in clear.verdict()
    sound = replace(clear, table=clear.table.assign(warning=False))
    assert sound.verdict().endswith("by more than chance.")
    assert "only some fits learnt from T1" in replace(sound, left_out=("T1",)).verdict()


def test_the_ranking_says_that_it_cannot_see_an_unsampled_source(table):
    dusty = table.copy()
    dusty.loc[dusty["Sample"] == "T2", TRACERS] *= [1, 1, 1, 5, 1, 4]
    with pytest.warns(UserWarning, match="Outside the sources"):
        result = unmix.fit(dusty, sampling=QUICK)
    with pytest.warns(UserWarning, match="cannot see an effect that lies in Unsampled"):
        unmix.compare([result, result])


def test_what_does_not_compare_is_refused(tmp_path, table):
    one, other = (unmix.fit(table[:48], tracers=x, sampling=QUICK) for x in ("Al,Ca", "Al,Ca,K"))
    alone = unmix.fit(table[:48], tracers="Al,Ca", model="mixsiar-separate", sampling=QUICK)
    joint = unmix.fit(table[:48], tracers="Al,Ca", model="M1", sampling=QUICK)
    refusals = {
        "fit 1 and fit 2 have different kinds of score": [one, joint],
        "differ in the tracers K": [one, other],
        "say nothing of one that is left": [alone, one],
        "fit it again": [STORED / "fit", one],
        "holds no draws.nc": [tmp_path, one],
        "two different fits": [tmp_path, tmp_path],
    }
    for message, fits in refusals.items():
        with pytest.raises(IsoscapeError, match=message):
            unmix.compare(fits)


def test_the_defaults_score_is_the_integral_over_a_targets_own_shares(table):
    data = unmix.read_fingerprints(table[:48]).with_tracers(["Al", "Ca"])
    model = unmix.PRESETS["default"].with_options(mixed_samples=1)
    problem, centre = standardise(data, model), np.array([0.3, 0.4])
    alone = unmix.estimate(data, model, sampling=QUICK).pooled().swapaxes(0, 1)
    effects = np.tile(centre[:, None, None], (2, 1, 1, 2)), np.ones((1, 3)), np.full((2, 2), 0.5)
    found = leave_one_out.of_effects(problem, alone, *effects, seed=0)[0, :, 0]
    means, covariances = predictive_sources(data, correlated=True, optimism=0.2, robust=True)
    shares = softmax(
        np.random.default_rng(0).normal(centre, 0.5, (2000, 2)) @ problem.basis, axis=1
    )
    scales = np.tensordot(shares**2, covariances, 1)
    densities = [
        stats.multivariate_t.logpdf(data.targets, own @ means, scale, 4)
        for own, scale in zip(shares, scales, strict=True)
    ]
    np.testing.assert_allclose(found, logsumexp(densities, axis=0, b=1 / 2000), atol=0.3)


@pytest.mark.parametrize("name", ["mixsiar-process-residual", "mixsiar-residual"])
def test_a_presets_scores_change_as_its_density_does(table, name):
    problem = standardise(unmix.read_fingerprints(table[:49]), unmix.PRESETS[name])
    moved = problem.targets.copy()
    moved[:, 2] += 0.1
    changes = []
    for targets in (problem.targets, moved):
        sampler = HamiltonianSampler(problem, 2, np.random.default_rng(0))
        sampler.draw(1, 1)
        position, own = sampler._states[0, 0], replace(problem, targets=targets)
        density = Density.of(own)
        scores = target_likelihoods(density, own, *sampler._scored)
        changes.append([scores[0, 2, 0], log_density(density, position, 0 * position, True)])
    by_score, by_density = np.diff(changes, axis=0)[0]
    assert by_score == pytest.approx(by_density)


def test_a_gap_keeps_a_target_out_of_a_presets_effect_but_not_of_the_fit(table):
    table = table.assign(Season=table["Season"].mask(table["Sample"] == "T3"))
    result = unmix.fit(table, model="mixsiar", by="Season", weight="Q", sampling=QUICK)
    assert list(result.shares["sample"].unique()) == ["dry", "wet", "T3"]
    np.testing.assert_allclose(result.shares["mean"][-3:], SHARES[2], atol=0.12)
    assert "Left out of the weighted mean, for want of Q: T1." in result.notes
