import numpy as np
import pytest
from arviz_stats.base import array_stats

from isoscape.unmix.inference.posterior import diagnose


@pytest.mark.parametrize("count", [200, 301])
def test_diagnostics_equal_arviz_with_ties_drift_and_unequal_spread(count):
    draws = np.random.default_rng(0).standard_normal((4, 2, 3, count))
    draws[:, 0, 0] = draws[:, 0, 0].cumsum(axis=-1)
    draws[:, 0, 1] = draws[:, 0, 1].round()
    draws[:, 0, 2] = draws[:, 0, 2].clip(0)
    draws[0, 1, 0] *= 3
    ess, rhat = diagnose(draws)
    np.testing.assert_allclose(ess, array_stats.ess(draws, chain_axis=0), rtol=1e-10)
    np.testing.assert_allclose(rhat, array_stats.rhat(draws, chain_axis=0), rtol=1e-10)


def test_a_chain_that_never_moves_has_no_rhat():
    assert np.isnan(diagnose(np.full((4, 1, 100), 0.5))[1]).all()
