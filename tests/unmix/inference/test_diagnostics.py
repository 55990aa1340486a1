import numpy as np
import pytest
from arviz_stats.base import array_stats
from scipy import stats

from isoscape.unmix.inference.leave_one_out import _around
from isoscape.unmix.inference.posterior import diagnose


@pytest.mark.parametrize("count", [8, 11, 14, 200, 301])
def test_diagnostics_equal_arviz_with_ties_drift_and_unequal_spread(count):
    draws = np.random.default_rng(0).standard_normal((4, 2, 3, count))
    draws[:, 0, 0] = draws[:, 0, 0].cumsum(axis=-1)
    draws[:, 0, 1] = draws[:, 0, 1].round()
    draws[:, 0, 2] = draws[:, 0, 2].clip(0)
    draws[0, 1, 0] *= 3
    draws[:, 1, 1] -= 0.9 * np.roll(draws[:, 1, 1], 1, axis=-1)
    draws[1, 1, 2] += 2
    ess, rhat = diagnose(draws)
    np.testing.assert_allclose(ess, array_stats.ess(draws, chain_axis=0), rtol=1e-10)
    np.testing.assert_allclose(rhat, array_stats.rhat(draws, chain_axis=0), rtol=1e-10)


def test_a_chain_that_never_moves_has_no_rhat():
    assert np.isnan(diagnose(np.full((4, 1, 100), 0.5))[1]).all()


@pytest.mark.parametrize("axes", [1, 3])
def test_the_proposal_of_leave_one_out_is_a_multivariate_t(axes):
    rng = np.random.default_rng(0)
    proposal = _around(rng.normal(size=(50, axes)).cumsum(axis=1), 0.3)
    expected = stats.multivariate_t(proposal.centre, proposal.root @ proposal.root.T, df=4)
    drawn = np.vstack([proposal.draw(rng) for _ in range(20)])
    densities = proposal.log_density(drawn)
    np.testing.assert_allclose(densities, expected.logpdf(drawn))
    assert stats.ks_2samp(densities, expected.logpdf(expected.rvs(6000, rng))).pvalue > 0.001
