"""The prediction kernel: a forest's mean and quantiles for many cells, exactly.

Neighbouring cells take nearly the same path through a tree, so each tree is walked once for a
block of cells, with a bit mask of the cells that are still on the path.

- Where the block's range of a covariate lies on one side of a split, the mask is not touched.
- Many trees advance together, through work lists. A group of items is first judged and only then
  sorted into the lists, so that the processor overlaps their memory reads and seldom mispredicts.
- A leaf adds its mean to its cells, and a vote for the training value that it drew. Cumulated over
  the sorted training values, the votes give every quantile.
- A table's rows are first put in an order that brings like ones together.
- A block whose cells still have little in common is walked cell by cell.

All sums are of whole numbers, so a cell's result does not depend on its block, to the last bit.
"""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from isoscape.runtime.kernels.compiling import in_place, inlined
from isoscape.runtime.kernels.lanes import (
    BLOCK,
    LANES,
    WORDS,
    add_each_where,
    add_row,
    add_where,
    aligned_zeros,
    at_most,
    choose,
    count_at_most,
    in_order,
    lowest_bit,
    places,
    prefetch,
    value_range,
)

LINK_BITS = 22
LINK_MASK = 2**LINK_BITS - 1
LEAF = 2 ** (32 - LINK_BITS) - 1
"""The covariate number that marks a leaf."""

_TREES_AT_ONCE = 64
_TREES_ON_TRIAL = 8
_FIRST_STEPS = 6
_SAMPLE = 128
_STEPS_AT_ONCE = 4
_MOST_LEAVES_PER_TREE = 70
"""Where a block reaches more leaves than this, masks cost more than they save."""
_VOTE_PLACES, _SUM_PLACES = places(16), places(32)

# Work items hold a node in their low half, and their mask's number or cell in their high half.
_LOW_HALF = np.uint64(2**32 - 1)
_HALF, _COVARIATE_BITS = np.uint64(32), np.uint64(32 - LINK_BITS)
_ONE, _LOWEST_KEY = np.uint64(1), np.uint64(2**63)
_GROUP = np.uint64(64)
"""So many work items are judged together, with a bit each for the outcome."""


class Trees(NamedTuple):
    """All trees' nodes in depth-first order: a split's left child comes right after it."""

    roots: np.ndarray
    """The first node of each tree (uint32)."""
    codes: np.ndarray
    """`covariate << LINK_BITS | link` (uint32). A split links to its right child, counted from
    itself; a leaf to the index in `ratios` of the value that it drew."""
    numbers: np.ndarray
    """A split's threshold, or a leaf's mean less its draw (float32)."""
    ratios: np.ndarray
    """The distinct training values, ascending (float64)."""


class _Block(NamedTuple):
    """A block's covariates, and room to walk it."""

    values: np.ndarray
    lows: np.ndarray
    highs: np.ndarray
    masks: np.ndarray
    walking: np.ndarray
    splits: np.ndarray
    leaves: np.ndarray
    stepped: np.ndarray
    lefts: np.ndarray
    keys: np.ndarray
    """(cell, covariate), flat: `values` as whole numbers in the same order, in the high half."""
    nodes: np.ndarray
    """Of one tree: the threshold as such a key, then the right child, and then the covariate."""
    at: np.ndarray
    """Rows for the cells that still walk it: the node, the cell, and its start in `keys`."""


class _Tally(NamedTuple):
    """What the leaves have given a block."""

    votes: np.ndarray
    """(training value, cell)."""
    voted: np.ndarray
    means: np.ndarray
    """The sum of the latest trees' means above the lowest ratio, in steps of `unit`."""
    unit: float
    draws: np.ndarray
    """Once cumulated: the training values that got a vote, as rows of `votes` and as `ratios`."""
    ratios: np.ndarray
    fewest: np.ndarray
    """The smallest and the largest running total at each of them."""
    most: np.ndarray
    counts: np.ndarray
    sums: np.ndarray
    """Of `means`, over all trees."""
    wants_votes: bool


def predict(trees: Trees, cells: np.ndarray, levels: np.ndarray) -> np.ndarray:
    """The mean, then a row per quantile level, for finite float32 `cells` (covariate, cell)."""
    results, ends = (
        np.empty((1 + len(levels), cells.shape[1])),
        np.append(trees.roots[1:], len(trees.codes)),
    )
    block = _new_block(len(cells), np.max(ends - trees.roots))
    tally, positions = _new_tally(trees.ratios, len(levels) > 0), levels * (len(ends) - 1.0)
    predict_blocks(trees, ends, np.ascontiguousarray(cells), positions, block, tally, results)
    return results


def alike_together(cells: np.ndarray, importance: Sequence[float]) -> np.ndarray:
    """An order of (covariate, cell) values in which each block's cells have much in common."""
    spreads = cells[:, :: cells.shape[1] // _SAMPLE + 1].std(axis=1, dtype=float)
    weights = np.divide(importance, spreads**2, out=np.zeros(len(cells)), where=spreads > 0)

    def halved(chosen: np.ndarray) -> list[np.ndarray]:
        if len(chosen) <= BLOCK:
            return [chosen]
        sample = cells.take(chosen[:: len(chosen) // _SAMPLE + 1], axis=1)
        widest, half = (
            np.argmax(sample.var(axis=1, dtype=float) * weights),
            (len(chosen) // BLOCK + 1) // 2 * BLOCK,
        )
        chosen = chosen[np.argpartition(cells[widest, chosen], half)]
        return halved(chosen[:half]) + halved(chosen[half:])

    return np.concatenate(halved(np.arange(cells.shape[1])))


def _new_block(covariates: int, nodes: int) -> _Block:
    room = _TREES_AT_ONCE * BLOCK + 1
    return _Block(
        values=aligned_zeros((covariates * BLOCK,), np.float32),
        lows=np.full(LEAF + 1, -np.inf, np.float32),
        highs=np.full(LEAF + 1, np.inf, np.float32),
        masks=aligned_zeros((room, WORDS), np.uint64),
        walking=np.empty(room, np.uint64),
        splits=np.empty(room, np.uint64),
        leaves=np.empty(room, np.uint64),
        stepped=np.empty(BLOCK, np.uint64),
        lefts=aligned_zeros((LANES, WORDS), np.uint64),
        keys=np.empty(BLOCK * covariates, np.int64),
        nodes=np.empty(nodes, np.int64),
        at=np.empty((3, BLOCK), np.uint32),
    )


def _new_tally(ratios: np.ndarray, wants_votes: bool) -> _Tally:
    # As fine as 32 bits allow: a 30 millionth of the ratios' range.
    unit = (ratios[-1] - ratios[0] or 1.0) * _TREES_AT_ONCE / (2**31 - 2**10)
    count = len(ratios)
    return _Tally(
        votes=aligned_zeros((count * wants_votes, BLOCK), np.int16),
        voted=np.zeros(count, np.bool_),
        means=aligned_zeros((BLOCK,), np.int32),
        unit=unit,
        draws=np.empty(count, np.uintp),
        ratios=np.empty(count),
        fewest=np.empty(count, np.int16),
        most=np.empty(count, np.int16),
        counts=aligned_zeros((2, BLOCK), np.int16),
        sums=np.empty(BLOCK, np.int64),
        wants_votes=wants_votes,
    )


@in_place
def predict_blocks(
    trees: Trees,
    ends: np.ndarray,
    cells: np.ndarray,
    positions: np.ndarray,
    block: _Block,
    tally: _Tally,
    results: np.ndarray,
) -> None:
    """The compiled part of `predict`."""
    for start in range(0, cells.shape[1], BLOCK):
        size = min(BLOCK, cells.shape[1] - start)
        _load(block, cells, start, size)
        _visit_all(trees, ends, block, tally)
        for cell in range(size):
            steps = tally.sums[_SUM_PLACES[cell]] / len(ends)
            results[0, start + cell] = trees.ratios[0] + steps * tally.unit
        count_drawn = _cumulate(tally, trees.ratios)
        for row in range(len(positions)):
            _quantile(positions[row], tally, count_drawn, results[1 + row, start : start + size])
        _clear(tally, count_drawn)


@in_place
def _load(block: _Block, cells: np.ndarray, start: int, size: int) -> None:
    for covariate in range(len(cells)):
        row = covariate * BLOCK
        for cell in range(size):
            block.values[np.uintp(row + cell)] = cells[covariate, np.uintp(start + cell)]
        # Repeating a cell fills the last block without adding a path.
        for cell in range(size, BLOCK):
            block.values[np.uintp(row + cell)] = cells[covariate, start]
        block.lows[covariate], block.highs[covariate] = value_range(block.values, row, BLOCK)


@in_place
def _visit_all(trees: Trees, ends: np.ndarray, block: _Block, tally: _Tally) -> None:
    sums, means = tally.sums, tally.means
    first, end, by_mask = 0, _TREES_ON_TRIAL, True
    for cell in range(BLOCK):
        sums[cell] = 0
    while first < len(ends):
        roots = trees.roots[first:end]
        if by_mask:
            leaves = block.leaves[: _walk(trees, roots, block)]
            _vote(trees, leaves, block.masks, tally)
            by_mask = len(leaves) <= _MOST_LEAVES_PER_TREE * len(roots)
            if not by_mask:
                _make_keys(block)
        else:
            for tree in range(len(roots)):
                root = np.uint64(roots[tree])
                _unpack(trees, root, np.uint64(ends[first + tree]), block)
                _walk_cell_by_cell(block)
                _vote_cell_by_cell(trees, root, block.leaves, tally)
        for cell in range(BLOCK):
            sums[cell], means[cell] = sums[cell] + means[cell], 0
        first, end = end, end + _TREES_AT_ONCE


@in_place
def _walk(trees: Trees, roots: np.ndarray, block: _Block) -> np.uint64:
    """Count the leaves that the block reaches. Unsigned counters spare the negative-index check."""
    for tree in range(len(roots)):
        block.walking[tree] = np.uint64(roots[tree]) | np.uint64(tree) << _HALF
        for word in range(WORDS):
            block.masks[tree, word] = ~np.uint64(0)
    # Near the roots few splits part a block, so these steps need no lists.
    for _ in range(_FIRST_STEPS):
        for tree in range(len(roots)):
            block.walking[tree] += _step(trees, block, block.walking[tree] & _LOW_HALF)
    n_walking = n_masks = np.uint64(len(roots))
    n_leaves = np.uint64(0)
    while n_walking:
        n_kept = n_splits = np.uint64(0)
        for first in range(np.uint64(0), n_walking, _GROUP):
            moved, ended, stuck = _advance(trees, block, first, min(_GROUP, n_walking - first))
            n_kept = _append(block.stepped, moved, block.walking, n_kept)
            n_leaves = _append(block.stepped, ended, block.leaves, n_leaves)
            n_splits = _append(block.stepped, stuck, block.splits, n_splits)
        n_walking = n_kept
        for first in range(np.uint64(0), n_splits, _GROUP):
            count = min(_GROUP, n_splits - first)
            parted = _split(trees, block, first, count, n_walking)
            n_walking, n_masks = _part(block, first, parted, n_walking + count, n_masks)
    return n_leaves


@inlined
def _advance(
    trees: Trees, block: _Block, first: np.uint64, count: np.uint64
) -> tuple[np.uint64, np.uint64, np.uint64]:
    """Take a group up to two levels down. Which still move, are at a leaf, and need a split."""
    for index in range(count):
        item = block.walking[first + index]
        block.stepped[index] = item + _step(trees, block, item & _LOW_HALF)
    moved = ended = np.uint64(0)
    for index in range(count):
        node = block.stepped[index] & _LOW_HALF
        step, is_leaf = _step(trees, block, node), trees.codes[node] >> LINK_BITS == LEAF
        block.stepped[index] += step
        _fetch(trees, node + step)
        moved, ended = moved | np.uint64(step != 0) << index, ended | np.uint64(is_leaf) << index
    return moved, ended, ~(moved | ended) & ~np.uint64(0) >> _GROUP - count


@inlined
def _step(trees: Trees, block: _Block, node: np.uint64) -> np.uint64:
    """How far it is to the child that the whole block goes to, or else zero."""
    code, threshold = trees.codes[node], trees.numbers[node]
    covariate = np.uint64(code >> LINK_BITS)
    left = np.uint64(threshold >= block.highs[covariate])
    return choose(threshold < block.lows[covariate], np.uint64(code & LINK_MASK), left)


@inlined
def _fetch(trees: Trees, node: np.uint64) -> None:
    """A forest is larger than the processor's nearer caches."""
    prefetch(trees.codes, node)
    prefetch(trees.numbers, node)


@inlined
def _append(items: np.ndarray, chosen: np.uint64, to: np.ndarray, count: np.uint64) -> np.uint64:
    while chosen:
        to[count] = items[lowest_bit(chosen)]
        chosen, count = chosen & chosen - _ONE, count + _ONE
    return count


@inlined
def _split(
    trees: Trees, block: _Block, first: np.uint64, count: np.uint64, n_walking: np.uint64
) -> np.uint64:
    """Send a group on to the right, unless all its cells go left. Which have cells on each side."""
    parted = np.uint64(0)
    for index in range(count):
        item = block.splits[first + index]
        code, threshold = trees.codes[item & _LOW_HALF], trees.numbers[item & _LOW_HALF]
        row, any_left, any_right = np.intp(code >> LINK_BITS) * BLOCK, np.uint64(0), np.uint64(0)
        for word in range(WORDS):
            on_path = block.masks[item >> _HALF, word]
            left = on_path & at_most(block.values, row + word * LANES, threshold)
            block.lefts[index, word] = left
            any_left, any_right = any_left | left, any_right | on_path ^ left
        parted |= np.uint64((any_left != 0) & (any_right != 0)) << index
        step = choose(any_right != 0, np.uint64(code & LINK_MASK), _ONE)
        block.walking[n_walking + index] = item + step
        _fetch(trees, item + step & _LOW_HALF)
    return parted


@inlined
def _part(
    block: _Block, first: np.uint64, parted: np.uint64, n_walking: np.uint64, n_masks: np.uint64
) -> tuple[np.uint64, np.uint64]:
    """The cells that go left get a mask of their own, so there is at most one mask per cell."""
    while parted:
        index = lowest_bit(parted)
        item = block.splits[first + index]
        for word in range(WORDS):
            block.masks[n_masks, word] = block.lefts[index, word]
            block.masks[item >> _HALF, word] ^= block.lefts[index, word]
        block.walking[n_walking] = (item & _LOW_HALF) + _ONE | n_masks << _HALF
        parted, n_walking, n_masks = parted & parted - _ONE, n_walking + _ONE, n_masks + _ONE
    return n_walking, n_masks


@inlined
def _steps(ratios: np.ndarray, draw: np.uint64, excess: float, per_unit: float) -> np.int32:
    return np.int32((ratios[draw] - ratios[0] + excess) * per_unit + 0.5)


@in_place
def _vote(trees: Trees, leaves: np.ndarray, masks: np.ndarray, tally: _Tally) -> None:
    """In `leaves`, each node gives way to its mean."""
    ratios, per_unit = trees.ratios, 1 / tally.unit
    for index in range(len(leaves)):
        node, word = leaves[index] & _LOW_HALF, np.intp(leaves[index] >> _HALF) * WORDS
        draw = np.uint64(trees.codes[node] & LINK_MASK)
        steps = np.uint32(_steps(ratios, draw, trees.numbers[node], per_unit))
        leaves[index] ^= node ^ steps
        if tally.wants_votes:
            tally.voted[draw] = True
            add_where(tally.votes, np.intp(draw) * BLOCK, masks, word, np.int16(1))
    add_each_where(tally.means, masks, leaves)


@inlined
def _key(value: np.float32) -> np.int64:
    """Adding zero makes the two zeros one."""
    return np.int64(in_order(np.float32(value + np.float32(0)).view(np.int32))) << 32


@inlined
def _make_keys(block: _Block) -> None:
    covariates = len(block.keys) // BLOCK
    for covariate in range(covariates):
        for cell in range(BLOCK):
            block.keys[cell * covariates + covariate] = _key(block.values[covariate * BLOCK + cell])


@inlined
def _unpack(trees: Trees, root: np.uint64, end: np.uint64, block: _Block) -> None:
    """A leaf becomes a split that sends every cell to the right, and so to the leaf itself."""
    for node in range(end - root):
        code = trees.codes[root + node]
        covariate, right = np.uint64(code >> LINK_BITS), node + np.uint64(code & LINK_MASK)
        split = np.uint64(_key(trees.numbers[root + node])) | right << _COVARIATE_BITS | covariate
        block.nodes[node] = choose(covariate != LEAF, split, _LOWEST_KEY | node << _COVARIATE_BITS)


@in_place
def _walk_cell_by_cell(block: _Block) -> None:
    """Put each cell's leaf of the unpacked tree in `leaves`."""
    at, cells, rows, nodes, keys = block.at[0], block.at[1], block.at[2], block.nodes, block.keys
    count, width, steps = np.uint64(BLOCK), len(keys) // BLOCK, 2 * _STEPS_AT_ONCE
    for cell in range(BLOCK):
        at[cell], cells[cell], rows[cell] = 0, cell, cell * width
    while count:
        for _ in range(steps):
            for index in range(count):
                node = np.uint64(at[index])
                goes_right = keys[rows[index] + np.uint64(nodes[node] & LEAF)] > nodes[node]
                right = np.uint64(np.uint32(nodes[node])) >> _COVARIATE_BITS
                at[index] = choose(goes_right, right, node + _ONE)
        kept = np.uint64(0)
        for index in range(count):
            node, cell, row = at[index], cells[index], rows[index]
            goes_on = nodes[node] >> 32 != -(2**31)
            block.leaves[cell], at[kept], cells[kept], rows[kept] = node, node, cell, row
            kept += np.uint64(goes_on)
        count, steps = kept, _STEPS_AT_ONCE


@inlined
def _vote_cell_by_cell(trees: Trees, root: np.uint64, leaves: np.ndarray, tally: _Tally) -> None:
    ratios, per_unit = trees.ratios, 1 / tally.unit
    for cell in range(BLOCK):
        node = root + leaves[cell]
        draw = np.uint64(trees.codes[node] & LINK_MASK)
        tally.means[_SUM_PLACES[cell]] += _steps(ratios, draw, trees.numbers[node], per_unit)
        if tally.wants_votes:
            tally.voted[draw] = True
            tally.votes[draw, _VOTE_PLACES[cell]] += 1


@in_place
def _cumulate(tally: _Tally, ratios: np.ndarray) -> int:
    """Turn the votes into running totals, and count the training values that got any."""
    count = 0
    for rank in range(len(ratios)):
        tally.draws[count] = rank
        count += tally.voted[rank]
    previous = np.intp(-1)
    for row in range(count):
        draw = np.intp(tally.draws[row])
        tally.ratios[row] = ratios[draw]
        tally.fewest[row], tally.most[row] = add_row(tally.votes, draw, previous)
        previous = draw
    return count


@in_place
def _quantile(position: float, tally: _Tally, count: int, out: np.ndarray) -> None:
    """Interpolate, as `numpy.quantile` does, between the two draws around a sorted position."""
    below = np.int16(position)
    above = np.int16(min(below + 1, tally.most[count - 1] - 1))
    # Only values that some cells have passed, and others have not, need a look at each cell.
    first = end = np.uintp(0)
    for row in range(count):
        first += np.uintp(tally.most[row] <= below)
        end += np.uintp(tally.fewest[row] <= above)
    count_at_most(tally.votes, tally.draws[first:end], below, above, tally.counts)
    for cell in range(len(out)):
        low = tally.ratios[first + np.uint16(tally.counts[0, _VOTE_PLACES[cell]])]
        high = tally.ratios[first + np.uint16(tally.counts[1, _VOTE_PLACES[cell]])]
        out[cell] = low + (high - low) * (position - below)


@in_place
def _clear(tally: _Tally, count: int) -> None:
    for row in range(count):
        draw = tally.draws[row]
        tally.voted[draw] = False
        for cell in range(BLOCK):
            tally.votes[draw, cell] = 0
