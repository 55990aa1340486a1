import numpy as np
import pandas as pd
import pytest
from scipy import stats

from isoscape import IsoscapeError, unmix
from isoscape.unmix.inference.outliers import find_outliers
from isoscape.unmix.inference.sampler_input import standardise
from isoscape.unmix.inference.sampling import samplers
from isoscape.unmix.inference.sorting import correct_sorting
from isoscape.unmix.simulation import simulate_core
from tests.unmix.surveys import SLOPES, TRACERS, sorted_survey, survey

QUICK = unmix.Sampling(draws=500)
SHARES = np.array([[0.6, 0.3, 0.1], [0.2, 0.2, 0.6]])


def read(seed=0, **options):
    return unmix.read_fingerprints(survey(SHARES, np.random.default_rng(seed), **options))


def widths(posterior):
    table = posterior.summary()
    return (table["q97.5"] - table["q2.5"]).to_numpy()


@pytest.mark.parametrize("name", ["default", "mixsiar-separate", "M13"])
def test_a_gap_is_that_tracer_left_out_for_that_target(name):
    data = read()
    targets = data.targets.copy()
    targets.loc["T1", "Ca"] = np.nan
    gapped = unmix.estimate(data.changed(targets=targets), name).medians()
    without = unmix.estimate(data.with_tracers(set(TRACERS) - {"Ca"}), name).medians()
    np.testing.assert_allclose(gapped.loc["T1"], without.loc["T1"], atol=0.01)
    whole = unmix.estimate(data, name).medians()
    np.testing.assert_allclose(gapped.loc["T2"], whole.loc["T2"], atol=0.01)


@pytest.mark.parametrize("name", ["mixsiar", "M1"])
def test_joint_models_take_a_gap(name):
    data = read()
    gapped = data.changed(targets=data.targets.assign(Zn=[np.nan, data.targets["Zn"].iloc[1]]))
    assert (
        np.abs(unmix.estimate(gapped, name, sampling=QUICK).medians() - SHARES).max(axis=None) < 0.1
    )


@pytest.mark.parametrize("factor", [10, 0.1, 1.5])
def test_an_outlier_is_named_and_does_not_widen_the_intervals(factor):
    data = read()
    samples = data.samples.copy()
    samples.iloc[3] *= factor
    spoilt = unmix.estimate(data.with_samples(samples), sampling=QUICK)
    assert "Bank4" in spoilt.notes[0]
    assert (widths(spoilt) < 1.4 * widths(unmix.estimate(data, sampling=QUICK))).all()


@pytest.mark.parametrize("tracers", [["Al", "Sr", "87Sr/86Sr"], ["Al", "87Sr/86Sr"]])
def test_an_outlying_concentration_does_not_weight_its_ratio(tracers):
    table = simulate_core(layers=2)[0]
    spoilt = table.assign(Sr=table["Sr"].mask(table["Sample"] == "Cropland 03", 15000))
    clean, found = (
        unmix.estimate(unmix.read_fingerprints(x).with_tracers(tracers), sampling=QUICK)
        for x in (table, spoilt)
    )
    assert "Cropland 03" in found.notes[0]
    np.testing.assert_allclose(found.medians(), clean.medians(), atol=0.04)


@pytest.mark.parametrize(("cell", "kept"), [("<14", True), ("<100", True), ("<5", False)])
def test_a_non_detect_fails_the_range_test_only_if_its_limit_does(cell, kept):
    table = survey(SHARES, np.random.default_rng(0)).astype({"Ca": object})
    table.loc[table["Sample"] == "T2", "Ca"] = cell
    assert ("Ca" in unmix.default_tracers(unmix.read_fingerprints(table)).tracers) == kept


def test_the_tail_of_a_skewed_tracer_is_kept():
    data = read(samples=20)
    skewed = data.samples.copy()
    skewed.loc["Bank", "Ca"] = 30 * np.exp(0.6 * stats.norm.ppf(np.arange(1, 21) / 21))
    skewed.iloc[15:20, 1] = [80, 95, 110, 130, 150]
    assert find_outliers(data.with_samples(skewed)) is None


def test_ordinary_samples_are_no_outliers():
    found = [find_outliers(read(seed, samples=3 + seed)) for seed in range(10)]
    assert all(far is None for far in found)


def test_two_samples_a_source_are_fitted_without_a_selection():
    result = unmix.fit(read(samples=2), sampling=QUICK)
    assert "No selection was possible" in result.choice.summary
    assert np.abs(result.posterior.medians() - SHARES).max(axis=None) < 0.15


def test_the_limit_on_tracers_applies_after_selection():
    data = read(samples=8)
    copies = [
        pd.concat(dict.fromkeys(range(23), frame), axis=1) for frame in (data.samples, data.targets)
    ]
    wide = [frame.set_axis([f"t{x}" for x in range(138)], axis=1) for frame in copies]
    choice = unmix.default_tracers(unmix.Fingerprints.from_samples(*wide))
    assert len(choice.tracers) == choice.reasons["kept"].sum() == 100


def test_each_target_takes_the_sources_of_its_site():
    near, far = read(), read(1)
    far = far.with_samples(far.samples * 1.5).changed(targets=far.targets * 1.5)
    data = near.changed(
        targets=pd.concat([near.targets.iloc[:1], far.targets.iloc[1:]]),
        details=pd.DataFrame({"Site": ["near", "far"]}, near.targets.index),
        sources_by="Site",
        site_sources={"near": near, "far": far},
    )
    for name in ("default", "mixsiar", "mixsiar-separate"):
        medians = unmix.estimate(data, name, sampling=QUICK).medians()
        np.testing.assert_allclose(medians, SHARES, atol=0.08)
    assert not unmix.locate_targets(data)["outside"].any()


@pytest.mark.filterwarnings("ignore::isoscape.IsoscapeWarning")
def test_the_correction_finds_the_slopes_and_removes_the_bias():
    shares = np.tile(SHARES, (3, 1))
    table = sorted_survey(shares, np.random.default_rng(0), samples=25)
    # Fine grains pass for cropland in these. Among all six, the covariance absorbs the sorting.
    asked = {"tracers": ["Al", "Ca"], "sampling": QUICK}
    plain = unmix.fit(table, correct="none", **asked)
    corrected = unmix.fit(table, **asked)
    assert corrected.shares.equals(unmix.fit(table, correct={"size": "d50"}, **asked).shares)
    before, after = (
        np.abs(x.posterior.medians() - shares).mean(axis=None) for x in (plain, corrected)
    )
    assert after < before / 3
    _, correction = correct_sorting(unmix.read_fingerprints(table), {"size": "D50"})
    slopes = correction.slopes.groupby("tracer")["slope"].mean()
    np.testing.assert_allclose(slopes[TRACERS], SLOPES, atol=0.15)
    assert any("grain size (D50)" in note and "outside" in note for note in plain.notes)
    with pytest.raises(IsoscapeError, match="takes size and organic, not 'colour'"):
        unmix.fit(table, correct={"colour": "D50"})


def test_a_mistyped_grain_size_is_named_and_leaves_the_slopes():
    table = sorted_survey(SHARES, np.random.default_rng(0), samples=25)
    table.loc[3, "D50"] *= 100
    _, correction = correct_sorting(unmix.read_fingerprints(table), {"size": "D50"})
    slopes = correction.slopes.groupby("tracer")["slope"].mean()
    np.testing.assert_allclose(slopes[TRACERS], SLOPES, atol=0.15)
    assert "Bank4 (row 4) is an outlier of Bank in D50" in correction.notes[1]


def test_a_target_with_a_load_but_no_tracer_is_reported_and_left_out():
    table = survey(SHARES, np.random.default_rng(0), Load=[1, 2])
    table.loc[table["Sample"] == "T1", TRACERS] = np.nan
    data = unmix.read_fingerprints(table)
    assert list(data.targets.index) == ["T2"]
    assert "no measurement are left out: row 46" in data.notes[0]


def test_a_dominant_source_is_not_pulled_towards_equal_shares(shared):
    bank = (
        unmix.fit(shared / "cases/unmix/dominant_source.csv").shares.set_index("source").loc["Bank"]
    )
    assert min(bank["q50"], bank["mean"]) >= 0.8
    assert bank["q2.5"] < 0.91 < bank["q97.5"]


def test_chains_start_in_both_modes_of_the_process_residual_model(shared):
    tracers = ["TOC_PrC", "TN_PrC", "Q7.4", "Goethite_525nm_FstD"]
    data = unmix.read_fingerprints(shared / "data/sediment/hayama.csv").with_tracers(tracers)
    problem = standardise(data, unmix.PRESETS["mixsiar-process-residual"])
    ((_, sampler),) = samplers(problem, 4, np.random.default_rng(0))
    sampler.warm_up(1)
    cropland = sampler.draw(100, 1)[:, :, 0].mean(axis=(1, 2))
    assert cropland.min() < 0.35 < 0.6 < cropland.max()
