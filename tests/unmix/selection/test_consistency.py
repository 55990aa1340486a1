from itertools import combinations

import numpy as np
import pytest

from isoscape.unmix.selection.consistency import consistent_tracers
from tests.unmix.catchments import simulated


@pytest.mark.parametrize("sources", [2, 3, 5])
def test_a_tracer_is_kept_if_it_agrees_with_the_seed(sources):
    data = simulated(sources, tracers=9, targets=2)
    targets = data.targets.copy()
    targets[:] = data.mix(np.full((2, sources), 1 / sources))
    span = (data.means + data.sds).max() - (data.means - data.sds).min()
    data = data.changed(sds=data.sds.assign(t0=9.0), targets=targets.assign(t1=np.nan))
    span["t0"] += 18 - (span["t0"] - np.ptp(data.means["t0"]))
    data.targets["t0"] += 0.2 * span["t0"]
    rows, kept = consistent_tracers(data, 0.05)
    assert kept == tuple(data.tracers[2:])
    assert list(rows.query("tracer == 't0'")["error"]) == pytest.approx([0.2, 0.2])
    assert rows["seed"].sum() == 2 * (sources - 1)


def test_the_seed_is_the_pair_whose_shares_scatter_least():
    data, rng = simulated(targets=1), np.random.default_rng(1)
    errors = data.sds.to_numpy() / 12**0.5 * rng.standard_t(12, (4000, 3, 6))
    drawn, target = data.means.to_numpy() + errors, data.targets.to_numpy()[0]

    def scatter(pair):
        equations = np.concatenate([drawn[..., pair].mT, np.ones((4000, 1, 3))], axis=1)
        shares = np.linalg.solve(equations, [*target[pair], 1])
        return np.ptp(np.quantile(shares, [0.16, 0.84], axis=0), axis=0).max()

    rows = consistent_tracers(data, 0.05)[0]
    least = min(scatter(list(pair)) for pair in combinations(range(6), 2))
    assert scatter(np.flatnonzero(rows["seed"])) < 1.05 * least
