from dataclasses import replace

import numpy as np
import pandas as pd
import pytest
import xarray as xr
from hypothesis import given
from hypothesis import strategies as st
from sklearn.ensemble import RandomForestRegressor

from isoscape.distribution.maps import LEVELS
from isoscape.forest import kernel
from isoscape.forest.fitting import (
    ForestSettings,
    fit_estimator,
    flatten,
    library_trees,
    stand_in_trees,
    standardise,
)
from isoscape.forest.model import grow_forest


def training(random, sites, covariates):
    table = pd.DataFrame(random.normal(size=(sites, covariates)) * 10.0 ** random.integers(-3, 4))
    table = table.rename(columns="c{}".format)
    table["c0"] = random.integers(0, 4, sites)
    ratios = 0.708 + 0.002 * table["c0"] + 0.001 * random.lognormal(size=sites)
    return table, ratios.round(4).to_numpy()


def on_and_beside_thresholds(random, estimator, covariate, shape):
    trees = [member.tree_ for member in estimator.estimators_]
    thresholds = np.concatenate([[0], *(it.threshold[it.feature == covariate] for it in trees)])
    exact = thresholds.astype(np.float32)
    choices = [exact, np.nextafter(exact, np.float32(9e9)), np.nextafter(exact, np.float32(-9e9))]
    values = random.choice(np.concatenate(choices), shape)
    # Sorted layers are smooth, so whole blocks pass a split; the others part at every one.
    return np.sort(values, axis=0) if random.random() < 0.5 else values


@given(
    seed=st.integers(0, 10**6),
    trees=st.sampled_from([1, 2, 7, 70]),
    smallest_leaf=st.sampled_from([1, 4]),
    shape=st.tuples(st.integers(1, 50), st.integers(1, 50)),
)
def test_maps_equal_the_libraries(seed, trees, smallest_leaf, shape):
    random = np.random.default_rng(seed)
    table, ratios = training(random, random.integers(2, 120), random.integers(1, 6))
    settings = ForestSettings(trees, seed, smallest_leaf=smallest_leaf)
    library = fit_estimator(table.to_numpy(np.float32), ratios, settings)
    layers = np.array(
        [on_and_beside_thresholds(random, library, it, shape) for it in range(table.shape[1])]
    )
    rows = layers.reshape(len(layers), -1).T.copy()
    _, centre, scale = standardise(ratios)
    mean = RandomForestRegressor.predict(library, rows) * scale + centre
    low, low68, median, high68, high = library.predict(rows, list(LEVELS)).T * scale + centre
    gaps = random.random(shape) < 0.1
    layers[-1, gaps] = random.choice([np.nan, np.inf], gaps.sum())

    dataset = xr.Dataset({name: (("y", "x"), it) for name, it in zip(table, layers, strict=True)})
    maps = grow_forest(table, np.asarray(ratios), (), settings, None, library_trees).predict(
        dataset
    )

    expected = {"mean": mean, "median": median, "lower95": low, "upper95": high}
    expected |= {"sd": (high68 - low68) / 2, "width95": high - low}
    for name, values in expected.items():
        wanted = np.where(gaps, np.nan, values.reshape(shape))
        np.testing.assert_allclose(maps[name], wanted, rtol=2**-23, atol=1e-14, err_msg=name)


def test_quantiles_worked_by_hand():
    leaf = kernel.LEAF << kernel.LINK_BITS
    # Three stumps on one covariate, at 1, 2 and 3; each goes from one value to the next.
    codes = [2, leaf | 0, leaf | 1, 2, leaf | 1, leaf | 2, 2, leaf | 2, leaf | 3]
    numbers = [1, 0, 0, 2, 0, 0, 3, 0.375, 0]
    trees = kernel.Trees(
        np.uint32([0, 3, 6]), np.uint32(codes), np.float32(numbers), np.array([10.0, 20, 40, 80])
    )
    results = kernel.predict(trees, np.float32([[1, 2.5]]), np.array([0, 0.25, 0.5, 1]))
    # At 1 the draws are 10, 20, 40; at 2.5 they are 20, 40, 40.
    assert results[1:].T.tolist() == [[10, 15, 20, 40], [20, 30, 40, 40]]
    assert results[0] == pytest.approx([70.375 / 3, 100.375 / 3], rel=2**-24)


def walked_one_by_one(trees, cells, levels):
    nodes = np.repeat(trees.roots.astype(int)[:, None], cells.shape[1], axis=1)
    covariates, links = trees.codes >> kernel.LINK_BITS, trees.codes & kernel.LINK_MASK
    while (inner := covariates[nodes] != kernel.LEAF).any():
        at = nodes[inner]
        goes_left = cells[covariates[at], inner.nonzero()[1]] <= trees.numbers[at]
        nodes[inner] += np.where(goes_left, 1, links[at])
    draws = trees.ratios[links[nodes]]
    return np.vstack([(draws + trees.numbers[nodes]).mean(axis=0), np.quantile(draws, levels, 0)])


@pytest.mark.parametrize(
    ("sites", "trees", "cells"),
    [(400, 150, 9000), (400, 9, 4096), (400, 1, 4097), (12, 20_000, 900), (30, 3, 0)],
)
def test_smooth_and_rough_cells_get_what_a_plain_walk_gives(sites, trees, cells):
    random, levels = np.random.default_rng(trees), np.array([1, 0.5, 0, 0.025])
    features, ratios = random.normal(size=(sites, 4)), 0.71 + 0.002 * random.random(sites)
    grown, _ = stand_in_trees(features, ratios, ForestSettings(trees, smallest_leaf=1))
    # Stretches in which no patch is parted, some are, and each cell takes its own way.
    steps = random.choice([0, 0.01, 1], cells // 300 + 1).repeat(300)[:cells]
    values = np.sin((random.normal(size=(4, cells)) * steps).cumsum(axis=1), dtype=np.float32)
    found, expected = (it(grown, values, levels) for it in (kernel.predict, walked_one_by_one))
    np.testing.assert_allclose(found, expected, rtol=0, atol=1e-10)


def test_a_cell_does_not_depend_on_its_block():
    random = np.random.default_rng(0)
    table, ratios = training(random, 1200, 5)
    features = table.to_numpy(np.float32)
    trees = flatten(fit_estimator(features, ratios, ForestSettings(80, smallest_leaf=2)), ratios)
    # No split parts a patch of equal cells, and most part one of the shuffled.
    cells = np.ascontiguousarray(features[:600].repeat(64, axis=0).T)
    order, levels = random.permutation(cells.shape[1]), np.array(LEVELS)
    shuffled = kernel.predict(trees, np.ascontiguousarray(cells[:, order]), levels)
    assert np.array_equal(kernel.predict(trees, cells, levels)[:, order], shuffled)


def test_a_table_keeps_its_order_and_both_zeros_are_one():
    random = np.random.default_rng(0)
    table = pd.DataFrame(random.choice([-1.0, 1.0], (900, 12))).rename(columns="c{}".format)
    ratios = 0.709 + 0.001 * random.random(900)
    forest = grow_forest(table, ratios, (), ForestSettings(20), None, library_trees)
    # Every threshold is zero, and a value on it goes left.
    zeros = table.where(table > 0, random.choice([-0.0, 0.0], table.shape))
    expected = kernel.predict(forest.trees, forest.features(table).T, np.array(LEVELS))
    trees = forest.trees._replace(
        numbers=np.where(forest.trees.numbers, forest.trees.numbers, -0.0)
    )
    for own in (forest, replace(forest, trees=trees)):
        assert np.array_equal(np.vstack(own.distribution(zeros, LEVELS)), expected)


@pytest.mark.parametrize("spread", [1e-5, 1e-3])
def test_trees_grow_fully_however_small_the_spread(spread):
    random = np.random.default_rng(0)
    table = pd.DataFrame({"a": random.random(400)})
    ratios = 0.709 + spread * random.normal(size=400)
    forest = grow_forest(
        table, np.asarray(ratios), (), ForestSettings(10, smallest_leaf=1), None, library_trees
    )
    leaves = np.sum(forest.trees.codes >> kernel.LINK_BITS == kernel.LEAF) / 10
    assert leaves == pytest.approx(400 * (1 - np.exp(-1)), rel=0.04)


def test_each_leaf_draws_one_of_its_own_sites_evenly():
    # Two leaves that cannot be split further: sites 0 to 3, and sites 4 to 43.
    table = pd.DataFrame({"a": np.arange(44) >= 4})
    ratios = 0.705 + 0.0001 * np.arange(44) + 0.01 * table["a"]
    forest = grow_forest(
        table, np.asarray(ratios), (), ForestSettings(400, smallest_leaf=1), None, library_trees
    )
    _, quantiles = forest.distribution(table.iloc[[0, -1]], [0.125, 0.375, 0.625, 0.875])
    np.testing.assert_allclose(quantiles[:, 0], ratios[:4])
    np.testing.assert_allclose(quantiles[:, 1], ratios[[9, 19, 29, 39]], atol=3e-4)
