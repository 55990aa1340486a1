from itertools import combinations

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy.spatial.distance import cdist

from isoscape.planning.choosing import rank, spread
from isoscape.sphere import unit_vectors


def on_equator(lon):
    return unit_vectors({"lon": lon, "lat": np.zeros(len(lon))})


def cost(land, *sites):
    return np.sqrt(cdist(land, np.vstack(sites)).min(axis=1)).mean()


@pytest.mark.parametrize("start", [0, 176])
def test_sites_divide_a_line_evenly_beside_an_old_one(start):
    lon = np.linspace(0, 8, 1601)
    picked = spread(line := on_equator(start + lon), line, on_equator([start + 1]), 3)
    np.testing.assert_allclose(np.sort(lon[picked]), [3, 5, 7], atol=0.03)


@given(st.integers(0, 10**6))
def test_the_choice_is_near_the_best_of_all_and_each_rank_gains_most(seed):
    random = np.random.default_rng(seed)
    land, options, old = (
        unit_vectors({"lon": random.uniform(0, 9, n), "lat": random.uniform(0, 9, n)})
        for n in (200, 10, 2)
    )
    picked = spread(land, options, old, 3)
    assert len(set(picked)) == 3
    best = min(cost(land, old, options[list(it)]) for it in combinations(range(10), 3))
    assert cost(land, old, options[picked]) <= 1.07 * best
    ordered = options[rank(land, options, old)[0]]
    for done in range(len(ordered)):
        costs = [cost(land, old, ordered[:done], site) for site in ordered[done:]]
        assert costs[0] == pytest.approx(min(costs))
