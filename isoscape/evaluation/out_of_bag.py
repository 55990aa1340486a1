"""Forests that yield only out-of-bag errors and permutation importance, by ranger's rules.

VSURF grows some 45,000 trees and keeps none, and honest validation repeats that in every fold.
"""

import numpy as np

from isoscape.forest.fitting import standardise
from isoscape.forest.growing import Rules, Sites, Tree, grow_tree, new_tree
from isoscape.forest.kernel import LEAF, LINK_BITS, LINK_MASK
from isoscape.runtime.compiling import compiled, inlined
from isoscape.runtime.lanes import choose

SMALLEST_SPLIT = 6
"""ranger's default: a node is split if it holds this many bootstrap draws, repeats included."""

_NONE = np.uint64(LEAF)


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
    sites = Sites.of(values, ratios, standardise(ratios)[0])
    rules = Rules(tried, smallest_split=SMALLEST_SPLIT)
    sums, counts, rises = _forest(sites, rules, new_tree(sites), trees, random, permute)
    seen = counts > 0
    return float(np.mean((sums[seen] / counts[seen] - ratios[seen]) ** 2)), rises / trees


@compiled
def _forest(
    sites: Sites, rules: Rules, tree: Tree, trees: int, random: np.random.Generator, permute: bool
) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    covariates, count = sites.values.shape
    sums, counts, rises = np.zeros(count), np.zeros(count), np.zeros(covariates)
    left_out, predicted = np.empty(count, np.uint64), np.empty(count)
    for _ in range(trees):
        grow_tree(sites, rules, tree, random)
        size = 0
        for site in range(count):
            left_out[size] = site
            size += tree.draws[site] == 0
        for own in left_out[:size]:
            predicted[own] = _descend(sites, tree, np.uint64(0), own, _NONE, own)
            sums[own] += predicted[own]
            counts[own] += 1
        if permute:
            _add_rises(sites, tree, left_out[:size], predicted, random, rises)
    return sums, counts, rises


@inlined
def _covariate(tree: Tree, node: np.uint64) -> np.uint64:
    return np.uint64(tree.codes[node] >> LINK_BITS)


@inlined
def _child(tree: Tree, node: np.uint64, value: np.float32) -> np.uint64:
    link = np.uint64(tree.codes[node] & LINK_MASK)
    return node + choose(value > tree.numbers[node], link, np.uint64(1))


@inlined
def _descend(
    sites: Sites, tree: Tree, node: np.uint64, site: np.uint64, swapped: np.uint64, donor: np.uint64
) -> float:
    """The leaf's mean for a site that takes the covariate `swapped` from the site `donor`."""
    while _covariate(tree, node) != _NONE:
        covariate = _covariate(tree, node)
        giver = choose(covariate == swapped, donor, site)
        node = _child(tree, node, sites.values[covariate, giver])
    return sites.ratios[tree.codes[node] & LINK_MASK] + tree.numbers[node]


@compiled
def _add_rises(
    sites: Sites,
    tree: Tree,
    unseen: np.ndarray,
    predicted: np.ndarray,
    random: np.random.Generator,
    rises: np.ndarray,
) -> None:
    """Only covariates on a site's path can change its leaf, and only from their first split on."""
    donors, shifts, met_by = unseen.copy(), np.empty(len(rises), np.intp), np.full(len(rises), -1)
    for index in range(len(donors)):
        other = int(random.random() * (index + 1))
        donors[index], donors[other] = donors[other], donors[index]
    for number in range(len(shifts)):
        shifts[number] = int(random.random() * len(unseen))
    for index, site in enumerate(unseen):
        node, ratio = np.uint64(0), sites.ratios[sites.ranks[site]]
        while _covariate(tree, node) != _NONE:
            covariate = _covariate(tree, node)
            if met_by[covariate] != index:
                met_by[covariate] = index
                donor = donors[index - shifts[covariate]]
                after = (_descend(sites, tree, node, site, covariate, donor) - ratio) ** 2
                rises[covariate] += (after - (predicted[site] - ratio) ** 2) / len(unseen)
            node = _child(tree, node, sites.values[covariate, site])
