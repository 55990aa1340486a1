import json
import pickle

import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy.spatial.distance import cdist, pdist

from isoscape.evaluation.applicability import Applicability, fence


def test_index_and_threshold_equal_those_of_cast(matrix, reference):
    summary = json.loads((reference / "CAST/aoa_summary.json").read_text("utf-8"))
    training = pd.read_csv(reference / "CAST/aoa_train.csv")
    predicted = pd.read_csv(reference / "CAST/aoa_predicted.csv")
    folds = training["fold"].to_numpy()
    found = Applicability.fit(matrix[::2], dict.fromkeys(summary["variables"], 1), folds)
    assert found.threshold == pytest.approx(summary["threshold"], abs=1e-6)
    assert found.mean_distance == pytest.approx(summary["mean_training_distance"], abs=1e-6)
    np.testing.assert_allclose(found.held_out(folds), training["di"], rtol=0, atol=1e-6)
    np.testing.assert_allclose(found.dissimilarity(matrix[1::2]), predicted["di"], 0, 1e-6)
    np.testing.assert_array_equal(found.index(matrix[1::2]) <= 1, predicted["inside"])


@pytest.mark.parametrize(("values", "expected"), [([1, 2, 3, 4], 4), ([1, 2, 3, 4, 100], 7)])
def test_the_threshold_is_the_fence_but_at_most_the_largest(values, expected):
    assert fence(np.array(values)) == expected


def by_definition(sites, cells, weights, classes):
    """CAST's recipe, with real dummy columns."""

    def expanded(table):
        columns = {(name, 0): table[name] for name in weights if name not in classes}
        dummies = {(name, it): table[name] == it for name in classes for it in set(sites[name])}
        return pd.DataFrame(columns | dummies, dtype=float)

    known = expanded(sites)
    factors = [weights[name] for name, _ in known] / known.std()
    return (
        cdist(expanded(cells) * factors, known * factors).min(axis=1)
        / pdist(known * factors).mean()
    )


@given(st.integers(0, 999), st.integers(0, 19), st.integers(0, 2), st.integers(1, 1300))
def test_pruning_is_exact_whatever_a_cell_is_called_with(seed, numbers, classes, count):
    random = np.random.default_rng(seed)
    names, kinds = [f"n{it}" for it in range(numbers or not classes)], ["a", "b"][:classes]
    sites = pd.DataFrame(random.normal(size=(150, len(names))), columns=names)
    sites[kinds] = random.choice([-1, 2, 14], (150, classes), p=[0.7, 0.2, 0.1])
    # A walk, as along a map; class 7 is unseen; and some cells are sites.
    cells = pd.DataFrame(random.normal(0, 0.05, (count, len(names))).cumsum(axis=0), columns=names)
    cells[kinds] = random.choice([-1, 2, 7, 14], (count, classes)).repeat(90, axis=0)[:count]
    cells = pd.concat([cells, sites[:5]], ignore_index=True).astype(np.float32)
    sites = sites.astype(np.float32)
    weights = {name: random.random() + 0.01 for name in sites}
    found = Applicability.fit(sites, weights, np.arange(150) % 10, kinds)
    expected = by_definition(sites, cells, weights, kinds)
    np.testing.assert_allclose(found.dissimilarity(cells), expected, rtol=1e-5, atol=1e-6)
    index, order = found.index(cells), random.permutation(len(cells))
    assert np.isfinite(index).all()
    np.testing.assert_array_equal(found.index(cells.iloc[order]), index[order])


@pytest.mark.parametrize("classes", [3, 30])
def test_many_cells_with_few_or_many_mixtures_of_classes(classes):
    random, weights = np.random.default_rng(classes), {"age": 1, "rock": 0.5, "cover": 0.3}

    def table(count):
        codes = {name: random.integers(classes, size=count) for name in ("rock", "cover")}
        return pd.DataFrame({"age": random.normal(size=count), **codes}, dtype=np.float32)

    sites, cells = table(200), table(9001)
    found = Applicability.fit(sites, weights, np.arange(200) % 10, ["rock", "cover"])
    expected = by_definition(sites, cells, weights, ["rock", "cover"])
    np.testing.assert_allclose(found.dissimilarity(cells), expected, rtol=1e-5, atol=1e-6)


@pytest.mark.parametrize("weights", [{"age": 1, "rock": 2}, {"age": 1}, {"rock": 1}, {"age": 0}])
def test_it_survives_json_and_pickle(simulate, weights):
    found = Applicability.fit(simulate(40), weights, np.arange(40) % 10, ["rock"])
    cells, stored = simulate(70, seed=1), json.loads(json.dumps(found.to_lists()))
    for copy in (Applicability.from_lists(stored), pickle.loads(pickle.dumps(found))):
        np.testing.assert_array_equal(copy.index(cells), found.index(cells))
    assert found.index(cells[:0]).shape == (0,)


def test_a_constant_covariate_plays_no_part(simulate):
    sites, cells, folds = simulate(40).assign(flat=1.0), simulate(9, 1), np.arange(40) % 10
    found = Applicability.fit(sites, {"age": 1, "flat": 1}, folds).index(cells.assign(flat=5.0))
    np.testing.assert_array_equal(found, Applicability.fit(sites, {"age": 1}, folds).index(cells))
