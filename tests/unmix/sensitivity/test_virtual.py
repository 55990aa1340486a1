import numpy as np
import pandas as pd
import pytest

from isoscape import IsoscapeError
from isoscape.unmix.sensitivity.virtual import Design, grid_shares, paper_shares, virtual_mixtures
from tests.unmix.catchments import hayama, reference, simulated


def test_the_papers_138_mixtures_equal_fingrs(shared):
    data = hayama(shared)
    (mixtures,) = virtual_mixtures(data)
    expected = reference(shared, "virtual_mixtures_138").set_index("mix.names")
    assert list(mixtures.shares.index) == list(expected.index)
    np.testing.assert_allclose(mixtures.shares, expected[data.sources], atol=1e-12)
    # fingR rounds the means and the mixtures, A2 to two digits.
    np.testing.assert_allclose(mixtures.data.targets, expected[data.tracers], rtol=0.06)
    np.testing.assert_allclose(mixtures.data.targets["Al_mg.kg"], expected["Al_mg.kg"], atol=1)


@pytest.mark.parametrize("design", [paper_shares, grid_shares])
@pytest.mark.parametrize("sources", range(2, 10))
def test_shares_sum_to_one_and_treat_sources_alike(design, sources):
    shares = design(sources)
    assert shares.min() == 0
    assert len(shares) < 600
    np.testing.assert_allclose(shares.sum(axis=1), 1)
    np.testing.assert_allclose(shares.mean(axis=0), 1 / sources)


def test_the_grid_is_complete():
    assert len(np.unique(grid_shares(3), axis=0)) == 231
    assert sorted(grid_shares(2, 0.25)[:, 0]) == [0, 0.25, 0.5, 0.75, 1]


def test_held_out_mixtures_are_made_of_samples_that_the_fit_lacks():
    data = simulated()
    batches = virtual_mixtures(data, Design("held-out", noise=0))
    assert sum(len(batch.shares) for batch in batches) == 138
    pure = 0
    for batch in batches:
        assert list(batch.data.counts) == [9, 9, 9]
        unseen = data.samples.drop(batch.data.samples.index)
        for name, source in batch.shares[batch.shares.max(axis=1) == 1].idxmax(axis=1).items():
            assert np.isclose(unseen.loc[source], batch.data.targets.loc[name]).all(axis=1).any()
            pure += 1
    assert pure == 6


def held_out_targets(data, **options):
    batches = virtual_mixtures(data, Design("held-out", **options))
    return pd.concat(batch.data.targets for batch in batches)


def test_enrichment_changes_only_its_tracer():
    data = simulated()
    ratio = held_out_targets(data, noise=0, enrich={"T1": 1.3}) / held_out_targets(data, noise=0)
    np.testing.assert_allclose(ratio, np.tile([1, 1.3, 1, 1, 1, 1], (138, 1)))


def test_noise_is_the_stated_uncertainty_or_a_share_of_the_sources_sd():
    data = simulated(samples=100)
    stated = data.changed(target_errors=(data.targets * np.nan).assign(t0=5.0))
    noise = held_out_targets(stated, noise=0.5) - held_out_targets(data, noise=0)
    np.testing.assert_allclose(noise.std(), [5, 1, 1, 1, 1, 1], rtol=0.2)


@pytest.mark.parametrize("kind", ["grid", "held-out"])
def test_a_ratio_follows_the_source_that_holds_its_element(kind):
    data = simulated()
    data = data.changed(concentrations=pd.DataFrame({"t0": [1e6, 1, 1]}, data.sources))
    for batch in virtual_mixtures(data, Design(kind)):
        values = batch.data.targets["t0"][batch.shares["A"] > 0]
        np.testing.assert_allclose(values, data.means.loc["A", "t0"], atol=6)


@pytest.mark.parametrize(
    ("data", "options", "message"),
    [
        (simulated(), {"kind": "real"}, "Design takes"),
        (simulated(), {"kind": "grid", "step": 0.3}, "divide 1 evenly"),
        (simulated(), {"kind": "grid", "step": 0.0}, "divide 1 evenly"),
        (simulated(8), {"kind": "grid", "step": 0.01}, "the limit is 2,000"),
        (simulated(), {"enrich": {"t0": 2}}, "need Design..held-out"),
        (simulated(), {"kind": "held-out", "enrich": {"t0": 0}}, "above 0"),
        (simulated(), {"kind": "held-out", "enrich": {"Zn": 2}}, "no tracer 'Zn'"),
        (simulated(samples=2), {"kind": "held-out"}, "A has 2 samples"),
        (simulated().changed(samples=None), {"kind": "held-out"}, "only summaries"),
    ],
)
def test_bad_designs_are_refused(data, options, message):
    with pytest.raises(IsoscapeError, match=message):
        virtual_mixtures(data, Design(**options))
