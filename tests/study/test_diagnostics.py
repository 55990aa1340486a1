import warnings
from types import SimpleNamespace

import numpy as np
import pytest
from scipy.spatial.distance import squareform

from isoscape import sphere
from isoscape.forest.fitting import ForestSettings
from isoscape.study.diagnostics import (
    by_class,
    class_names,
    correlogram,
    partial_dependence,
    permutation_importance,
)
from isoscape.study.regressors import SiteTable


@pytest.fixture(scope="module")
def problem(simulate):
    return SiteTable(simulate(500), ("age", "rock", "noise"), ("rock",), ForestSettings(15, 0, 0.7))


def test_morans_i_and_its_test_are_those_of_esda(simulate):
    import esda
    from libpysal.weights import full2W

    sites = simulate(300)
    found = correlogram(sites, sites[["lat", "noise"]].assign(flat=1))
    distances = squareform(sphere.pairwise_km(sphere.unit_vectors(sites)))
    assert set(found["variable"]) == {"lat", "noise"}
    for row in found[found["to_km"].isin([5, 20, 200])].itertuples():
        weights = (distances >= row.from_km) & (distances < row.to_km)
        with warnings.catch_warnings(action="ignore"):
            graph = full2W(weights * 1.0, silence_warnings=True)
            expected = esda.Moran(sites[row.variable], graph, "B", permutations=0)
        assert (row.moran_i, row.p) == pytest.approx((expected.I, expected.p_rand))
        assert row.pairs == weights.sum() / 2


def test_permutation_importance_is_twice_the_variance_that_a_covariate_explains(problem):
    found = permutation_importance(problem, np.arange(500) % 5)
    # The terms 0.006 x uniform and 0.003 x Bernoulli(1/3) have variances of 3 and 2 millionths.
    assert found["age"] / found["rock"] == pytest.approx(3 / 2, rel=0.2)
    assert abs(found["noise"]) < 0.15


def test_partial_dependence_recovers_the_true_effects(problem):
    curves = partial_dependence(problem.forest(), problem.table, "sr87_sr86").groupby("covariate")
    age, rock = curves.get_group("age"), curves.get_group("rock").set_index("value")["sr87_sr86"]
    assert np.polyfit(age["value"], age["sr87_sr86"], 1)[0] == pytest.approx(0.006, rel=0.1)
    assert rock[5] - rock[2] == pytest.approx(0.003, rel=0.1)


def test_errors_are_split_by_class(problem):
    problem = SiteTable(problem.sites.assign(substrate_sd=np.nan), ("age",), ("rock",), None)
    predicted = problem.ratios + 0.001 * (problem.sites["rock"] == 5).to_numpy()
    found = by_class(problem, predicted, class_names(problem, SimpleNamespace(class_names={})))
    assert found.set_index("class")["bias"].to_dict() == pytest.approx(
        {"2": 0, "5": 0.001, "11": 0}
    )
    assert found["sites"].sum() == 500
