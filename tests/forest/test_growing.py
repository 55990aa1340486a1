import warnings

import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st
from sklearn.tree import DecisionTreeRegressor

from isoscape import IsoscapeError, Model
from isoscape.forest import kernel
from isoscape.forest.fitting import ForestSettings, join_trees, library_trees, stand_in_trees
from isoscape.forest.growing import (
    Sites,
    SplitRules,
    _sorted,
    grow_tree,
    new_tree,
)
from isoscape.forest.model import Forest, grow_forest


def simulated(count, seed):
    """Six covariates: two of few values, one constant, and three without ties."""
    random = np.random.default_rng(seed)
    values = random.normal(size=(6, count)).astype(np.float32)
    values[:2], values[2] = values[:2].round(), 1
    signal = values[0] + np.abs(values[3]) + random.normal(0, 0.5, count)
    return values, 0.709 + 0.001 * np.exp(signal / 2)


@given(st.integers(2, 400), st.integers(1, 6), st.integers(0, 99))
def test_from_one_bootstrap_the_tree_is_scikit_learns(count, leaf, seed):
    values, ratios = simulated(count, seed)
    targets = (ratios - 0.71) * 1000
    sites = Sites.of(values, ratios, targets, 1e-7)
    tree = new_tree(sites)
    nodes = grow_tree(sites, SplitRules(6, leaf, 2, True), tree, np.random.default_rng(seed))
    theirs = DecisionTreeRegressor(min_samples_leaf=leaf).fit(values.T, targets, tree.draws)
    assert (nodes, tree.draws.sum()) == (theirs.tree_.node_count, count)

    drawn = np.ascontiguousarray(values[:, tree.draws > 0])
    ours = kernel.Trees(np.zeros(1, np.uint32), tree.codes, tree.numbers, sites.ratios)
    mean, kept = kernel.predict(ours, drawn, np.array([0.5]))
    np.testing.assert_allclose(mean, 0.71 + theirs.predict(drawn.T) / 1000, atol=1e-8)
    leaf_of = dict(zip(ratios[tree.draws > 0], leaves := theirs.apply(drawn.T), strict=True))
    assert [leaf_of[ratio] for ratio in kept] == list(leaves)


@pytest.mark.parametrize("share", [0.01, 0.5, 0.99])
def test_the_sums_hold_the_most_sites_with_the_widest_targets(share):
    values = np.random.default_rng(0).permuted(np.tile(np.arange(2**16 - 1), (3, 1)), axis=1)
    step = int(share * 2**16)
    targets = 1.0 * (values[1] > step)
    tree = new_tree(sites := Sites.of(values, targets, targets))
    assert grow_tree(sites, SplitRules(3), tree, np.random.default_rng(0)) == 3
    drawn = values[1, tree.draws > 0]
    halfway = (drawn[drawn <= step].max() + drawn[drawn > step].min()) / 2
    assert (tree.codes[0] >> kernel.LINK_BITS, tree.numbers[0]) == (1, halfway)


def test_a_covariate_of_densely_packed_values_still_splits():
    random = np.random.default_rng(0)
    packed = random.normal(0.7092, 3e-5, 20_000)
    values = np.c_[packed, random.normal(size=20_000)].astype(np.float32)
    _, importance = stand_in_trees(values, packed, ForestSettings(1, covariate_share=1))
    assert importance[0] > 0.95


def test_more_sites_than_a_key_can_number_are_refused():
    with pytest.raises(IsoscapeError, match="65,536 sites"):
        Sites.of(np.zeros((1, 2**16)), np.zeros(2**16), np.zeros(2**16))


def test_a_leaf_keeps_each_site_equally_often():
    ratios, constant = np.array([0.708, 0.709, 0.710, 0.711]), np.zeros((4, 1), np.float32)
    trees, _ = stand_in_trees(constant, ratios, ForestSettings(4000))
    shares = np.bincount(trees.codes & kernel.LINK_MASK) / 4000
    np.testing.assert_allclose(shares, 0.25, atol=0.025)


def test_a_stand_in_differs_from_the_library_as_another_seed_does():
    (values, ratios), levels = simulated(500, 0), np.array([0.1, 0.9])
    known, unknown = values[:, :200].T, np.ascontiguousarray(values[:, 200:])

    def grown(grower, seed, held_out=None):
        trees, importance = grower(known, ratios[:200], ForestSettings(200, seed), held_out)
        return kernel.predict(trees, unknown, levels), importance, len(trees.codes)

    first, second, ours = grown(library_trees, 0), grown(library_trees, 1), grown(stand_in_trees, 0)
    noise, gap = (np.abs(it[0] - first[0]).mean(axis=1) for it in (second, ours))
    assert (gap < 1.25 * noise).all()
    np.testing.assert_allclose(ours[1], first[1], atol=0.03)
    assert ours[2] == pytest.approx(first[2], rel=0.02)

    # Grown for five sites at a time, the trees are far smaller and predict those just as well.
    folds = [grown(stand_in_trees, it, unknown[:, it : it + 5].T) for it in range(0, 300, 5)]
    found = np.hstack([it[0][:, 5 * fold : 5 * fold + 5] for fold, it in enumerate(folds)])
    assert (np.abs(found - first[0]).mean(axis=1) < 1.25 * noise).all()
    assert max(it[2] for it in folds) < first[2] / 2


@pytest.mark.parametrize("grower", [library_trees, stand_in_trees])
def test_a_covariates_unit_does_not_matter(grower):
    values, ratios = simulated(100, 1)
    usual = pd.DataFrame(values.T, columns=list("abcdef"))
    rows = np.arange(100) >= 10
    means = [
        Forest.distribution(
            grow_forest(table, ratios, (), ForestSettings(5), None, grower, rows), table[~rows], []
        )[0]
        for table in (usual, usual * 2.0**-40)
    ]
    np.testing.assert_array_equal(*means)


def test_a_forest_grown_in_parts_is_the_whole_forest():
    (values, ratios), settings = simulated(80, 2), ForestSettings(7, seed=5)
    whole, importance = library_trees(values.T, ratios, settings)
    parts = [library_trees(values.T, ratios, settings, part=it) for it in (range(3), range(3, 7))]
    joined, joined_importance = join_trees(parts)
    for ours, expected in zip(joined, whole, strict=True):
        np.testing.assert_array_equal(ours, expected)
    np.testing.assert_allclose(joined_importance, importance)


@pytest.mark.parametrize(
    "wrong", [{"smallest_leaf": 0}, {"smallest_leaf": 0.02}, {"covariate_share": 2}]
)
@pytest.mark.parametrize("grower", [library_trees, stand_in_trees])
def test_settings_out_of_range_are_refused(grower, wrong):
    values, ratios = simulated(20, 0)
    with pytest.raises(IsoscapeError, match=next(iter(wrong))):
        grower(values.T, ratios, ForestSettings(2, **wrong))


@pytest.mark.parametrize("grower", [library_trees, stand_in_trees])
def test_a_share_of_one_is_all_the_covariates(grower):
    values = simulated(60, 0)[0]
    ratios = 0.709 + 0.001 * (values[3] > 0)
    importance = grower(values.T, ratios, ForestSettings(5, covariate_share=1))[1]
    assert importance[3] == pytest.approx(1)


def test_a_fit_in_threads_leaves_the_warnings_as_they_were(monkeypatch):
    monkeypatch.setattr("isoscape.evaluation.learner._PART_SIZE", 500)
    (values, ratios), before = simulated(100, 0), list(warnings.filters)
    Model(40, workers=4).fit(values.T, ratios)
    assert warnings.filters == before


def test_more_of_few_covariates_are_tried():
    tried = {count: int(ForestSettings().share_of(count) * count) for count in range(3, 501)}
    assert tried == {it: max(int(0.15 * it), min(4, it // 3)) for it in tried}
    assert ForestSettings(covariate_share=0.15).share_of(9) == 0.15


@given(st.lists(st.floats(width=32, allow_nan=False), min_size=1, max_size=20))
def test_covariates_sort_as_numpy_sorts_them(numbers):
    values = np.float32([numbers * 2, numbers[::-1] * 2])
    order, ascending = _sorted(values)
    np.testing.assert_array_equal(ascending, np.sort(values))
    assert sorted(order.ravel()) == list(range(values.size))


@pytest.mark.parametrize("spread", [3e-6, 3e-5, 3e-3])
def test_each_site_reaches_the_leaf_that_it_was_counted_in(spread):
    random = np.random.default_rng(0)
    values, ratios = random.normal(0.7092, spread, (1, 2000)).astype("f4"), random.random(2000)
    sites = Sites.of(values, ratios, ratios, 1e-7)
    tree = new_tree(sites)
    nodes = grow_tree(sites, SplitRules(1), tree, random)
    grown = kernel.Trees(np.uint32([0]), tree.codes[:nodes], tree.numbers[:nodes], sites.ratios)
    # Grown fully, a leaf holds one level, and its mean is that of the level's draws.
    levels, drawn = sites.levels[0], tree.draws > 0
    totals, weights = (
        np.bincount(levels, it)[levels[drawn]] for it in (tree.draws * ratios, tree.draws)
    )
    means = kernel.predict(grown, values[:, drawn], np.empty(0))[0]
    np.testing.assert_allclose(means, totals / weights, atol=1e-6)
