"""A small regression forest that yields only out-of-bag errors and permutation importance.

VSURF grows some 45,000 trees and keeps none, and honest validation repeats that in every fold.
These trees follow ranger's rules, but sort each covariate once per forest instead of at each node.
"""

from typing import NamedTuple

import numpy as np

from isoscape.runtime.compiling import compiled

SMALLEST_SPLIT = 6
"""ranger's default: a node is split if it holds this many bootstrap draws, repeats included."""

_ONE = np.uint32(1)


class _Tree(NamedTuple):
    covariate: np.ndarray
    """-1 at a leaf."""
    number: np.ndarray
    """A split's threshold, or a leaf's mean."""
    left: np.ndarray
    """The left child. The right one comes next."""


def out_of_bag(
    values: np.ndarray,
    ratios: np.ndarray,
    trees: int,
    tried: int,
    random: np.random.Generator,
    *,
    permute: bool = False,
) -> tuple[float, np.ndarray]:
    """The mean squared error of a forest on (covariate, site) values, with `tried` as R's mtry.

    With `permute`, also how much a tree's error rises on average when each covariate is shuffled.
    """
    values = np.ascontiguousarray(values, np.float32)
    order = np.argsort(values, axis=1, kind="stable").astype(np.uint32)
    centred = ratios - ratios.mean()
    sums, counts, rises = _forest(values, order, centred, trees, tried, random, permute)
    seen = counts > 0
    return float(np.mean((sums[seen] / counts[seen] - centred[seen]) ** 2)), rises / trees


@compiled
def _forest(
    values: np.ndarray,
    order: np.ndarray,
    ratios: np.ndarray,
    trees: int,
    tried: int,
    random: np.random.Generator,
    permute: bool,
) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    covariates, sites = values.shape
    sums, counts, rises = np.zeros(sites), np.zeros(sites), np.zeros(covariates)
    for _ in range(trees):
        draws = np.zeros(sites)
        for _ in range(sites):
            draws[int(random.random() * sites)] += 1
        tree = _grow(values, order, draws, draws * ratios, tried, random)
        unseen = np.flatnonzero(draws == 0)
        predicted = np.empty(len(unseen))
        for index, site in enumerate(unseen):
            predicted[index] = _descend(tree, 0, values, unseen[index], -1, 0)
            sums[site] += predicted[index]
            counts[site] += 1
        if permute:
            _add_rises(tree, values, ratios, unseen, predicted, random, rises)
    return sums, counts, rises


@compiled
def _grow(
    values: np.ndarray,
    order: np.ndarray,
    draws: np.ndarray,
    amounts: np.ndarray,
    tried: int,
    random: np.random.Generator,
) -> _Tree:
    """A node's sites are one stretch of `rows`, in which each covariate has them in its order."""
    covariates, sites = values.shape
    rows, size = _drawn_rows(order, draws)
    tree = _Tree(np.full(2 * size, -1), np.empty(2 * size), np.empty(2 * size, np.intp))
    edges, candidates = np.empty((2 * size, 2), np.intp), np.arange(covariates)
    goes_left, spare = np.empty(sites, np.uint32), np.empty(sites, np.uint32)
    edges[0, 0], edges[0, 1] = 0, size
    node, nodes = -1, 1
    while node + 1 < nodes:
        node += 1
        start, stop = edges[node, 0], edges[node, 1]
        weight = total = 0.0
        for index in range(start, stop):
            weight, total = weight + draws[rows[0, index]], total + amounts[rows[0, index]]
        tree.number[node] = total / weight
        if weight < SMALLEST_SPLIT:
            continue
        best, chosen, middle = 0.0, -1, 0
        for turn in range(tried):
            other = turn + int(random.random() * (covariates - turn))
            covariate = candidates[other]
            candidates[other], candidates[turn] = candidates[turn], covariate
            gain, cut = _best_cut(
                values, rows, covariate, start, stop, draws, amounts, weight, total / weight
            )
            if gain > best:
                best, chosen, middle = gain, covariate, cut
        if chosen < 0:
            continue
        below, above = rows[chosen, middle - 1], rows[chosen, middle]
        tree.covariate[node], tree.left[node] = chosen, nodes
        tree.number[node] = (np.float64(values[chosen, below]) + values[chosen, above]) / 2
        _partition(rows, chosen, start, middle, stop, goes_left, spare)
        edges[nodes, 0], edges[nodes, 1] = start, middle
        edges[nodes + 1, 0], edges[nodes + 1, 1] = middle, stop
        nodes += 2
    return tree


@compiled
def _drawn_rows(order: np.ndarray, draws: np.ndarray) -> tuple[np.ndarray, int]:
    rows, size = np.empty_like(order), 0
    for covariate in range(len(order)):
        size = 0
        for site in order[covariate]:
            rows[covariate, size] = site
            size += draws[site] > 0
    return rows, size


@compiled
def _best_cut(
    values: np.ndarray,
    rows: np.ndarray,
    covariate: int,
    start: int,
    stop: int,
    draws: np.ndarray,
    amounts: np.ndarray,
    weight: float,
    mean: float,
) -> tuple[float, int]:
    """The most squared error that a cut removes, over the node's weight, and where that cut is."""
    best, cut, left, excess = 0.0, 0, 0.0, 0.0
    row, site = np.uintp(covariate), rows[covariate, start]
    for index in range(start + 1, stop):
        left, excess = left + draws[site], excess + (amounts[site] - mean * draws[site])
        following = rows[row, np.uintp(index)]
        gain = excess * excess / (left * (weight - left))
        if gain > best and values[row, site] < values[row, following]:
            best, cut = gain, index
        site = following
    return best, cut


@compiled
def _partition(
    rows: np.ndarray,
    chosen: int,
    start: int,
    middle: int,
    stop: int,
    goes_left: np.ndarray,
    spare: np.ndarray,
) -> None:
    """Move the left child's sites to the front, in order. Unsigned indices need no sign check."""
    for index in range(start, stop):
        goes_left[rows[chosen, index]] = index < middle
    for row in range(np.uintp(len(rows))):
        left, right = np.uintp(start), np.uintp(0)
        for index in range(np.uintp(start), np.uintp(stop)):
            site = rows[row, index]
            side = goes_left[site]
            rows[row, left], spare[right] = site, site
            left, right = left + side, right + (side ^ _ONE)
        for index in range(right):
            rows[row, left + index] = spare[index]


@compiled
def _descend(
    tree: _Tree, node: int, values: np.ndarray, site: int, swapped: int, donor: int
) -> float:
    """The leaf's mean for a site that takes the covariate `swapped` from the site `donor`."""
    while tree.covariate[node] >= 0:
        covariate = tree.covariate[node]
        value = values[covariate, donor if covariate == swapped else site]
        node = tree.left[node] + (value > tree.number[node])
    return tree.number[node]


@compiled
def _add_rises(
    tree: _Tree,
    values: np.ndarray,
    ratios: np.ndarray,
    unseen: np.ndarray,
    predicted: np.ndarray,
    random: np.random.Generator,
    rises: np.ndarray,
) -> None:
    """Only covariates on a site's path can change its leaf, and only from their first split on."""
    donors = unseen[np.argsort(random.random(len(unseen)))]
    shifts = (random.random(len(values)) * len(unseen)).astype(np.intp)
    met_by = np.full(len(values), -1)
    for index, site in enumerate(unseen):
        node, before = 0, (predicted[index] - ratios[site]) ** 2
        while tree.covariate[node] >= 0:
            covariate = tree.covariate[node]
            if met_by[covariate] != site:
                met_by[covariate] = site
                donor = donors[index - shifts[covariate]]
                after = (_descend(tree, node, values, site, covariate, donor) - ratios[site]) ** 2
                rises[covariate] += (after - before) / len(unseen)
            node = tree.left[node] + (values[covariate, site] > tree.number[node])
