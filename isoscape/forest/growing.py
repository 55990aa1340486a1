"""Regression trees grown by compiled code, for the many forests that only serve validation.

They follow scikit-learn's rules or ranger's, and are stored as the kernel reads them. What makes
them quick is that no node sorts: each covariate's order is found once for the forest, and a node
reads its own sites' order off that, through a set of bits or by counting.
"""

from typing import NamedTuple, Self

import numpy as np

from isoscape.forest.kernel import LEAF, LINK_BITS, Trees
from isoscape.runtime.kernels.compiling import compiled, inlined
from isoscape.runtime.kernels.lanes import LANES, at_most, choose, count_bits, lowest_bit

_NO_GAIN = 1e-20
"""Rounding alone gives equal targets a gain below this."""
_ONE = np.uint64(1)


class SplitRules(NamedTuple):
    """When and how a node is split."""

    tried: int
    """How many covariates a split may choose from: R's mtry."""
    smallest_leaf: int = 1
    """The fewest distinct sites in a child."""
    smallest_split: int = 2
    """The fewest bootstrap draws in a node that is split, repeats included."""
    least_gap: float = 0.0
    """Values that differ by no more than this are equal."""
    persists: bool = False
    """Whether to try further covariates while all those tried are constant."""


class Sites(NamedTuple):
    """The training data, with all that can be worked out before a tree is grown."""

    values: np.ndarray
    """(covariate, site), as are `positions`; `order` is (covariate, position)."""
    order: np.ndarray
    positions: np.ndarray
    targets: np.ndarray
    """What the splits try to explain, on a scale of about 1."""
    ratios: np.ndarray
    """The distinct ratios, ascending, and then each site's index in them."""
    ranks: np.ndarray

    @classmethod
    def of(cls, values: np.ndarray, ratios: np.ndarray, targets: np.ndarray) -> Self:
        """From (covariate, site) values."""
        values = np.ascontiguousarray(values, np.float32)
        order = np.argsort(values, axis=1, kind="stable")
        positions = np.empty(order.shape, np.uint32)
        np.put_along_axis(positions, order, np.arange(len(ratios), dtype=np.uint32)[None], axis=1)
        distinct, ranks = np.unique(ratios, return_inverse=True)
        targets = np.ascontiguousarray(targets, float)
        unsigned = order.astype(np.uint32), ranks.astype(np.uint32)
        return cls(values, unsigned[0], positions, targets, distinct.astype(float), unsigned[1])


class Tree(NamedTuple):
    """One tree, and room to grow it."""

    codes: np.ndarray
    numbers: np.ndarray
    gains: np.ndarray
    """The squared error that each covariate's splits remove."""
    draws: np.ndarray
    """How often the bootstrap drew each site."""
    members: np.ndarray
    """The sites that were drawn. A node has one stretch of them."""
    excess: np.ndarray
    """Each site's draws times its target's distance from its node's mean."""
    ordered: np.ndarray
    """Two rows: a node's sites by the best covariate so far, and by the one on trial."""
    candidates: np.ndarray
    waiting: np.ndarray
    """Rows of a right child's stretch and its parent."""
    keys: np.ndarray
    bits: np.ndarray


def damp(ratios: np.ndarray) -> np.ndarray:
    """Targets with their tails on a log scale, so that a few radiogenic sites steer no split."""
    deviations = ratios - np.median(ratios)
    return np.arcsinh(deviations / (np.median(np.abs(deviations)) or 1.0))


def grow(sites: Sites, rules: SplitRules, count: int, seed: int) -> tuple[Trees, np.ndarray]:
    """So many trees, and each covariate's share of the squared error that they remove."""
    tree, random = new_tree(sites), np.random.default_rng(seed)
    roots, codes, numbers, shares = _grow_many(sites, rules, count, tree, random)
    return Trees(roots, codes, numbers, sites.ratios), shares / (shares.sum() or 1)


def new_tree(sites: Sites) -> Tree:
    """Room for `grow_tree`."""
    covariates, count = sites.values.shape
    return Tree(
        codes=np.empty(2 * count, np.uint32),
        numbers=np.empty(2 * count, np.float32),
        gains=np.empty(covariates),
        draws=np.empty(count),
        members=np.empty(count, np.uint32),
        excess=np.empty(count),
        ordered=np.empty((2, count), np.uint32),
        candidates=np.arange(covariates, dtype=np.uintp),
        waiting=np.empty((count, 3), np.uintp),
        keys=np.zeros(LANES, np.float32),
        bits=np.zeros(count // LANES + 1, np.uint64),
    )


@compiled
def _grow_many(
    sites: Sites, rules: SplitRules, count: int, tree: Tree, random: np.random.Generator
) -> tuple[np.ndarray, np.ndarray, np.ndarray, np.ndarray]:
    # Only the pages that are written take memory.
    room = count * (2 * len(tree.draws) // rules.smallest_leaf + 1)
    codes, numbers = np.empty(room, np.uint32), np.empty(room, np.float32)
    roots, shares, end = np.empty(count, np.uint32), np.zeros(len(tree.gains)), 0
    for number in range(count):
        roots[number] = end
        for node in range(grow_tree(sites, rules, tree, random)):
            codes[end], numbers[end] = tree.codes[node], tree.numbers[node]
            end += 1
        total = tree.gains.sum() or 1.0
        for covariate in range(len(shares)):
            shares[covariate] += tree.gains[covariate] / total
    return roots, codes[:end], numbers[:end], shares


@compiled(_nrt=False)
def grow_tree(sites: Sites, rules: SplitRules, tree: Tree, random: np.random.Generator) -> int:
    """Fill `tree` from a new bootstrap of the sites, and count its nodes."""
    start, stop = np.uintp(0), _bootstrap(tree, random)
    node = waiting = 0
    while True:
        middle = _split(sites, rules, tree, node, start, stop, random)
        if middle != start:
            tree.waiting[waiting, 0], tree.waiting[waiting, 1] = middle, stop
            tree.waiting[waiting, 2] = node
            node, waiting, stop = node + 1, waiting + 1, middle
            continue
        _make_leaf(sites, tree, node, start, stop, random)
        if not waiting:
            return node + 1
        node, waiting = node + 1, waiting - 1
        start, stop = tree.waiting[waiting, 0], tree.waiting[waiting, 1]
        parent = np.intp(tree.waiting[waiting, 2])
        tree.codes[parent] |= node - parent


@inlined
def _bootstrap(tree: Tree, random: np.random.Generator) -> np.uintp:
    """Begin a tree, and count the distinct sites in it."""
    count, size = len(tree.draws), np.uintp(0)
    for covariate in range(len(tree.gains)):
        tree.gains[covariate] = 0
    for site in range(count):
        tree.draws[site] = 0
    for _ in range(count):
        tree.draws[np.uintp(random.random() * count)] += 1
    for site in range(count):
        tree.members[size] = site
        size += np.uintp(tree.draws[site] > 0)
    return size


@inlined
def _split(
    sites: Sites,
    rules: SplitRules,
    tree: Tree,
    node: int,
    start: np.uintp,
    stop: np.uintp,
    random: np.random.Generator,
) -> np.uintp:
    """Where the node's stretch parts, once it is put in order; its start if it is a leaf."""
    size = stop - start
    if size < 2 * rules.smallest_leaf:
        return start
    weight = _centre(sites, tree, start, stop)
    if weight < rules.smallest_split:
        return start
    best, chosen, cut, trial, varies = _NO_GAIN, np.uintp(0), np.uintp(0), np.uintp(0), np.False_
    for turn in range(len(tree.candidates)):
        if turn >= rules.tried and (varies or not rules.persists):
            break
        covariate = _next_candidate(tree.candidates, turn, random)
        _put_in_order(sites, tree, covariate, start, stop, trial)
        lowest = sites.values[covariate, tree.ordered[trial, 0]]
        varies |= _differ(lowest, sites.values[covariate, tree.ordered[trial, size - _ONE]], rules)
        gain, at = _best_cut(sites, rules, tree, covariate, trial, size, weight)
        if gain > best:
            best, chosen, cut, trial = gain, covariate, at, trial ^ _ONE
    if cut:
        for index in range(size):
            tree.members[start + np.uintp(index)] = tree.ordered[trial ^ _ONE, index]
        below = sites.values[chosen, tree.members[start + cut - _ONE]]
        above = sites.values[chosen, tree.members[start + cut]]
        halfway = np.float32(np.float64(below) / 2 + np.float64(above) / 2)
        tree.codes[node] = chosen << np.uintp(LINK_BITS)
        tree.numbers[node] = halfway if halfway < above else below
        tree.gains[chosen] += best * weight
    return start + cut


@inlined
def _centre(sites: Sites, tree: Tree, start: np.uintp, stop: np.uintp) -> float:
    """Set the `excess` of a node's sites, and count its draws."""
    weight = total = 0.0
    for index in range(start, stop):
        site = tree.members[index]
        weight, total = weight + tree.draws[site], total + tree.draws[site] * sites.targets[site]
    mean = total / weight
    for index in range(start, stop):
        site = tree.members[index]
        tree.excess[site] = tree.draws[site] * (sites.targets[site] - mean)
    return weight


@inlined
def _next_candidate(candidates: np.ndarray, turn: int, random: np.random.Generator) -> np.uintp:
    other = turn + int(random.random() * (len(candidates) - turn))
    candidates[turn], candidates[other] = candidates[other], candidates[turn]
    return candidates[turn]


@inlined
def _put_in_order(
    sites: Sites, tree: Tree, covariate: np.uintp, start: np.uintp, stop: np.uintp, row: np.uintp
) -> None:
    members, keys, bits, size = tree.members, tree.keys, tree.bits, stop - start
    if size <= LANES:
        for index in range(size):
            keys[index] = sites.positions[covariate, members[start + index]]
        present = ~np.uint64(0) >> (np.uint64(LANES) - size)
        for index in range(size):
            rank = count_bits(at_most(keys, 0, keys[index]) & present) - _ONE
            tree.ordered[row, rank] = members[start + index]
        return
    for index in range(start, stop):
        position = np.uintp(sites.positions[covariate, members[index]])
        bits[position // np.uintp(LANES)] |= _ONE << position % np.uintp(LANES)
    filled = np.uintp(0)
    for number in range(len(bits)):
        word, bits[number] = bits[number], 0
        while word:
            position = np.uintp(number * LANES) + lowest_bit(word)
            tree.ordered[row, filled] = sites.order[covariate, position]
            word, filled = word & word - _ONE, filled + _ONE


@inlined
def _best_cut(
    sites: Sites,
    rules: SplitRules,
    tree: Tree,
    covariate: np.uintp,
    row: np.uintp,
    size: np.uintp,
    weight: float,
) -> tuple[float, np.uintp]:
    """The most squared error that a cut removes, over the node's weight, and where that cut is."""
    leaf, left, excess = np.uintp(rules.smallest_leaf), 0.0, 0.0
    for index in range(leaf - _ONE):
        site = tree.ordered[row, index]
        left, excess = left + tree.draws[site], excess + tree.excess[site]
    # Gains are never negative, so they compare as their bits do, and that needs no jump.
    best = cut = np.uint64(0)
    site = tree.ordered[row, leaf - _ONE]
    for index in range(leaf, size - leaf + _ONE):
        left, excess = left + tree.draws[site], excess + tree.excess[site]
        following = tree.ordered[row, index]
        gain = np.float64(excess * excess / (left * (weight - left))).view(np.uint64)
        apart = _differ(sites.values[covariate, site], sites.values[covariate, following], rules)
        gain = choose(apart, gain, np.uint64(0))
        best, cut, site = max(best, gain), choose(gain > best, index, cut), following
    return np.uint64(best).view(np.float64), cut


@inlined
def _differ(lower: np.float32, higher: np.float32, rules: SplitRules) -> np.bool_:
    return higher > lower + np.float32(rules.least_gap)


@inlined
def _make_leaf(
    sites: Sites,
    tree: Tree,
    node: int,
    start: np.uintp,
    stop: np.uintp,
    random: np.random.Generator,
) -> None:
    """Keep the mean ratio, and one of the leaf's draws at random."""
    weight = total = 0.0
    for index in range(start, stop):
        site = tree.members[index]
        weight += tree.draws[site]
        total += tree.draws[site] * sites.ratios[sites.ranks[site]]
    remaining, drawn = random.random() * weight, start
    for index in range(start, stop - _ONE):
        remaining -= tree.draws[tree.members[index]]
        drawn += np.uintp(remaining >= 0)
    rank = sites.ranks[tree.members[drawn]]
    tree.codes[node] = LEAF << LINK_BITS | rank
    tree.numbers[node] = total / weight - sites.ratios[rank]
