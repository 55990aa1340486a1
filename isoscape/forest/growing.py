"""Regression trees grown by compiled code, for the many forests that only serve validation.

They follow scikit-learn's rules or ranger's, and are stored as the kernel reads them. What makes
them quick is that no node sorts: each covariate's values are ranked once for the forest, as
levels. A large node sums its sites level by level. A small one compares all pairs of sites.
A fold's forest grows only the branches that its held-out sites take.
"""

from typing import NamedTuple, Self

import numpy as np

from isoscape.errors import IsoscapeError
from isoscape.forest.kernel import LEAF, LINK_BITS, Trees
from isoscape.runtime.kernels.compiling import in_place, inlined
from isoscape.runtime.kernels.lanes import (
    CUTS_AT_ONCE,
    LANES,
    best_cut,
    choose,
    count_bits,
    prefetch,
    sum_up_to,
)

_SMALL_NODE = 48
_SPARSE = 3
"""With more levels than this for each of its sites, a node first drops those that it lacks."""
_VALUES_IN_LINE = 16
_RUN_GAPS = 8
"""No run of values that count as equal is longer than so many least gaps."""
_ONE = np.uint64(1)
_SITE_BITS, _SITE = np.uint64(16), np.uint64(2**16 - 1)


class SplitRules(NamedTuple):
    """When and how a node is split."""

    tried: int
    """How many covariates a split may choose from: R's mtry."""
    smallest_leaf: int = 1
    """The fewest distinct sites in a child."""
    smallest_split: int = 2
    """The fewest bootstrap draws in a node that is split, repeats included."""
    persists: bool = False
    """Whether to try further covariates while all those tried are constant."""


class Sites(NamedTuple):
    """The training data, with all that can be worked out before a tree is grown."""

    values: np.ndarray
    """(site, covariate)."""
    levels: np.ndarray
    """(covariate, site): the value's rank among the distinct ones."""
    level_counts: np.ndarray
    level_width: float
    """No two values of one level lie so far apart, unless this is zero."""
    targets: np.ndarray
    """What the splits try to explain, with a range of 1."""
    ratios: np.ndarray
    """The distinct ratios, ascending, and then each site's index in them."""
    ranks: np.ndarray

    @classmethod
    def of(
        cls, values: np.ndarray, ratios: np.ndarray, targets: np.ndarray, least_gap: float = 0.0
    ) -> Self:
        """From (covariate, site) values. Those within `least_gap` of the next are mostly equal.

        scikit-learn measures that gap within a node, so it can cut a dense run once few are left.
        """
        if len(ratios) > _SITE:
            raise IsoscapeError(f"A forest cannot take {len(ratios):,} sites; thin them out.")
        order, ascending = _sorted(np.ascontiguousarray(values, np.float32))
        steps, levels = np.zeros(values.shape, bool), np.empty(values.shape, np.uint16)
        steps[:, 1:] = ascending[:, 1:] > ascending[:, :-1] + np.float32(least_gap)
        if least_gap:
            runs = np.floor(np.divide(ascending, _RUN_GAPS * least_gap, dtype=float))
            steps[:, 1:] |= runs[:, 1:] > runs[:, :-1]
        levels.ravel()[order] = steps.cumsum(axis=1, dtype=np.uint16)
        distinct, ranks = np.unique(ratios, return_inverse=True)
        return cls(
            np.ascontiguousarray(values.T, np.float32),
            levels,
            levels.max(axis=1).astype(np.uintp) + 1,
            _RUN_GAPS * least_gap,
            np.divide(targets, np.ptp(targets) or 1, dtype=float),
            distinct.astype(float),
            ranks.astype(np.uint32),
        )


def _sorted(values: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Each row's flat indices and values, ascending. Unlike `argsort`, ties do not slow it."""
    bits = values.view(np.int32)
    # With a negative float's other bits flipped, floats sort as these whole numbers do.
    both = (bits ^ ((bits >> 31) & 0x7FFFFFFF)).astype(np.int64) << 32
    order = np.sort(both | np.arange(values.size).reshape(values.shape)) & 2**32 - 1
    return order, values.take(order)


class Node(NamedTuple):
    """Room to split one node. Most arrays have a value for each of its sites."""

    amounts: np.ndarray
    """Three numbers in one, so that one addition sums them all; see `_centre`."""
    levels: np.ndarray
    """Of the covariate on trial."""
    cuts: np.ndarray
    """For each cut, the highest level that it sends to the left."""
    lefts: np.ndarray
    """The sum of `amounts` to the left of each cut."""
    bits: np.ndarray
    bits_before: np.ndarray


class Tree(NamedTuple):
    """One tree, and room to grow it."""

    codes: np.ndarray
    numbers: np.ndarray
    gains: np.ndarray
    """In proportion to the squared error that each covariate's splits remove."""
    draws: np.ndarray
    """How often the bootstrap drew each site."""
    members: np.ndarray
    """The sites that were drawn. A node has one stretch of them."""
    candidates: np.ndarray
    waiting: np.ndarray
    """For each node to come: where its `members` and `visitors` end, and a left child's parent."""
    asked: np.ndarray
    """(row, covariate): all that the tree will predict. With no rows, that may be anything."""
    visitors: np.ndarray
    """Rows of `asked`. A node has one stretch of them."""
    node: Node


def damp(ratios: np.ndarray) -> np.ndarray:
    """Targets with their tails on a log scale, so that a few radiogenic sites steer no split."""
    deviations = ratios - np.median(ratios)
    return np.arcsinh(deviations / (np.median(np.abs(deviations)) or 1.0))


def grow(
    sites: Sites, rules: SplitRules, count: int, seed: int, asked: np.ndarray | None = None
) -> tuple[Trees, np.ndarray]:
    """So many trees, and each covariate's share of the squared error that they remove."""
    # Only the pages that are written take memory.
    room = count * (2 * len(sites.targets) // rules.smallest_leaf + 1)
    roots, codes = np.empty(count, np.uint32), np.empty(room, np.uint32)
    trees = Trees(roots, codes, np.empty(room, np.float32), sites.ratios)
    gains, random = np.empty((count, len(sites.levels))), np.random.default_rng(seed)
    end = _grow_many(sites, rules, new_tree(sites, asked), random, trees, gains)
    totals = gains.sum(axis=1, keepdims=True)
    shares = np.sum(gains / np.where(totals > 0, totals, 1), axis=0)
    trees = trees._replace(codes=codes[:end], numbers=trees.numbers[:end])
    return trees, shares / (shares.sum() or 1)


def new_tree(sites: Sites, asked: np.ndarray | None = None) -> Tree:
    """Room for `grow_tree`."""
    covariates, count = sites.levels.shape
    asked = np.array(() if asked is None else asked, np.float32, order="C").reshape(-1, covariates)
    width, words = count + CUTS_AT_ONCE, count // LANES + 1
    node = Node(
        amounts=np.zeros(width, np.int64),
        levels=np.zeros(width, np.uint32),
        cuts=np.zeros(width, np.uint32),
        lefts=np.zeros(width, np.int64),
        bits=np.zeros(words, np.uint64),
        bits_before=np.zeros(words, np.uint64),
    )
    return Tree(
        codes=np.empty(2 * count, np.uint32),
        numbers=np.empty(2 * count, np.float32),
        gains=np.empty(covariates),
        draws=np.empty(count),
        members=np.empty(count, np.uint32),
        candidates=np.arange(covariates, dtype=np.uintp),
        waiting=np.empty((count, 3), np.uintp),
        asked=asked,
        visitors=np.arange(len(asked), dtype=np.uint32),
        node=node,
    )


@in_place
def _grow_many(
    sites: Sites,
    rules: SplitRules,
    tree: Tree,
    random: np.random.Generator,
    trees: Trees,
    gains: np.ndarray,
) -> int:
    end = 0
    for number in range(len(gains)):
        trees.roots[number] = end
        for node in range(grow_tree(sites, rules, tree, random)):
            trees.codes[end], trees.numbers[end] = tree.codes[node], tree.numbers[node]
            end += 1
        for covariate in range(len(tree.gains)):
            gains[number, covariate] = tree.gains[covariate]
    return end


@in_place
def grow_tree(sites: Sites, rules: SplitRules, tree: Tree, random: np.random.Generator) -> int:
    """Fill `tree` from a new bootstrap of the sites, and count its nodes."""
    waiting, start, first, node, depth = tree.waiting, np.uintp(0), np.uintp(0), 0, 0
    waiting[0, 0], waiting[0, 1] = _bootstrap(tree, random), len(tree.asked)
    while depth >= 0:
        stop, end = waiting[depth, 0], waiting[depth, 1]
        is_needed = (first < end) | (len(tree.asked) == 0)
        middle = _split(sites, rules, tree, node, start, stop, random) if is_needed else start
        if middle != start:
            depth += 1
            waiting[depth, 0], waiting[depth, 1] = middle, _send_left(tree, node, first, end)
            waiting[depth, 2] = node
        else:
            _make_leaf(sites, tree, node, start, stop if is_needed else start + _ONE, random)
            if depth:
                parent = np.intp(waiting[depth, 2])
                tree.codes[parent] |= node + 1 - parent
            start, first, depth = stop, end, depth - 1
        node += 1
    return node


@inlined
def _send_left(tree: Tree, node: int, first: np.uintp, end: np.uintp) -> np.uintp:
    """Move a split's visitors that go left to the front, and tell where they end."""
    visitors, covariate, threshold = (
        tree.visitors,
        tree.codes[node] >> LINK_BITS,
        tree.numbers[node],
    )
    for index in range(first, end):
        visitor = visitors[index]
        visitors[index], visitors[first] = visitors[first], visitor
        first += np.uintp(tree.asked[visitor, np.uintp(covariate)] <= threshold)
    return first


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
    """Where the node's stretch parts, once it is divided; its start if it is a leaf."""
    size = stop - start
    if size < 2 * rules.smallest_leaf:
        return start
    weight = _centre(sites, tree, start, size)
    if weight < rules.smallest_split:
        return start
    if size <= _SMALL_NODE // 2:
        _prefetch_values(sites, tree.members, start, stop)
    room, fewest = tree.node, rules.smallest_leaf
    best, chosen, cut, varies = np.uint64(0), np.uintp(0), np.uintp(0), False
    for turn in range(len(tree.candidates)):
        if turn >= rules.tried and (varies or not rules.persists):
            break
        covariate = _next_candidate(tree.candidates, turn, random)
        if not _load(sites.levels[covariate], tree.members, start, size, room.levels):
            continue
        if size <= _SMALL_NODE:
            sum_up_to(room.levels, room.amounts, size, room.lefts)
            cuts, count = room.levels, size
        else:
            cuts, count = room.cuts, _sum_in_order(room, size, sites.level_counts[covariate])
        gain, level = best_cut(cuts, room.lefts, count, weight, fewest, np.intp(size) - fewest)
        # Gains compare as their bits do.
        better, varies = gain > best, True
        best, chosen = choose(better, gain, best), choose(better, covariate, chosen)
        cut = choose(better, level, cut)
    if not best:
        return start
    tree.gains[chosen] += np.uint32(best).view(np.float32) * weight**3
    return _divide(sites, tree, node, start, stop, chosen, cut)


@inlined
def _centre(sites: Sites, tree: Tree, start: np.uintp, size: np.uintp) -> float:
    """Set the `amounts` of a node's sites, and count its draws.

    The top 32 bits have a site's draws times its target's distance from the node's mean, in steps
    as fine as their sums allow. The next 16 have the draws, and the last 16 count the site.
    """
    members, draws, targets, amounts = tree.members, tree.draws, sites.targets, tree.node.amounts
    weight = total = 0.0
    for index in range(size):
        site = members[start + index]
        weight, total = weight + draws[site], total + draws[site] * targets[site]
    mean, scale = total / weight, 2**32 / weight
    for index in range(size):
        site = members[start + index]
        excess = np.int64(np.rint(draws[site] * (targets[site] - mean) * scale))
        amounts[index] = excess << 32 | np.int64(draws[site]) << 16 | 1
    return weight


@inlined
def _prefetch_values(sites: Sites, members: np.ndarray, start: np.uintp, stop: np.uintp) -> None:
    """With many sites, `_divide` would otherwise wait a sixth of the time for its two values."""
    for index in range(start, stop):
        for covariate in range(0, len(sites.levels) + _VALUES_IN_LINE - 1, _VALUES_IN_LINE):
            prefetch(sites.values[members[index]], covariate)


@inlined
def _next_candidate(candidates: np.ndarray, turn: int, random: np.random.Generator) -> np.uintp:
    other = turn + np.intp(random.random() * (len(candidates) - turn))
    candidates[turn], candidates[other] = candidates[other], candidates[turn]
    return candidates[turn]


@inlined
def _load(
    levels: np.ndarray, members: np.ndarray, start: np.uintp, size: np.uintp, out: np.ndarray
) -> np.bool_:
    """Copy the levels of a node's sites, and tell whether they differ."""
    for index in range(size):
        out[index] = levels[members[start + index]]
    other = _ONE
    while other < size and out[other] == out[0]:
        other += _ONE
    return other < size


@inlined
def _sum_in_order(room: Node, size: np.uintp, count: np.uintp) -> np.uintp:
    """Fill `cuts` and `lefts`, ascending, from a covariate of `count` levels. Count the cuts."""
    if count > _SPARSE * size:
        count = _renumber(room, size)
    else:
        for place in range(count):
            room.cuts[place] = place
    for place in range(count):
        room.lefts[place] = 0
    for index in range(size):
        room.lefts[room.levels[index]] += room.amounts[index]
    total = 0
    for place in range(count):
        total = room.lefts[place] = total + room.lefts[place]
    return count


@inlined
def _renumber(room: Node, size: np.uintp) -> np.uintp:
    """List the node's distinct levels in `cuts`, put their places in `levels`, and count them."""
    _, levels, cuts, _, bits, bits_before = room
    for index in range(size):
        bits[levels[index] // np.uint64(LANES)] |= _ONE << levels[index] % np.uint64(LANES)
    count = np.uint64(0)
    for word in range(len(bits)):
        bits_before[word], count = count, count + count_bits(bits[word])
    for index in range(size):
        level = levels[index]
        word, lower = level // np.uint64(LANES), (_ONE << level % np.uint64(LANES)) - _ONE
        place = levels[index] = bits_before[word] + count_bits(bits[word] & lower)
        cuts[place] = level
    for word in range(len(bits)):
        bits[word] = 0
    return count


@inlined
def _divide(
    sites: Sites,
    tree: Tree,
    node: int,
    start: np.uintp,
    stop: np.uintp,
    covariate: np.uintp,
    cut: np.uint64,
) -> np.uintp:
    """Move the sites whose levels are at most `cut` to the front, and write the split."""
    members, others, middle, count = tree.members, tree.node.cuts, start, np.uintp(0)
    # A key is a level and its site. Differences without a sign are huge beyond the cut.
    under = over = ~np.uint64(0)
    cut = cut << _SITE_BITS | _SITE
    for index in range(start, stop):
        site = members[middle] = others[count] = members[index]
        key = sites.levels[covariate, site] << _SITE_BITS | site
        middle, count = middle + np.uintp(key <= cut), count + np.uintp(key > cut)
        under, over = min(under, cut - key), min(over, key - cut - _ONE)
    for index in range(count):
        members[middle + index] = others[index]
    below = sites.values[cut - under & _SITE, covariate]
    above = sites.values[over & _SITE, covariate]
    if above - below < 4 * sites.level_width:
        # Halfway between any two of their sites could lie within one of the levels.
        for index in range(start, middle):
            below = max(below, sites.values[members[index], covariate])
        for index in range(middle, stop):
            above = min(above, sites.values[members[index], covariate])
    halfway = np.float32(np.float64(below) / 2 + np.float64(above) / 2)
    tree.codes[node] = covariate << np.uintp(LINK_BITS)
    tree.numbers[node] = halfway if halfway < above else below
    return middle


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
