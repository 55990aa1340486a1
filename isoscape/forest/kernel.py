"""The prediction kernel: a forest's mean and quantiles for many cells, exactly.

Neighbouring cells take nearly the same path through a tree, so each tree is walked once for a
block of cells, with a bit mask of the cells that are still on the path.

- Where the block's range of a covariate lies on one side of a split, the mask is not touched.
- Many trees advance together, through work lists. A group of items is first judged and only then
  sorted into the lists, so that the processor overlaps their memory reads and seldom mispredicts.
- A leaf adds its mean to its cells, and a vote for the training value that it drew. Cumulated over
  the sorted training values, the votes give every quantile.
- A block whose cells have little in common, such as a table's rows, is walked cell by cell.

All sums are of whole numbers, so a cell's result does not depend on its block, to the last bit.
"""

from typing import NamedTuple

import numpy as np

from isoscape.runtime.kernels.compiling import compiled, inlined
from isoscape.runtime.kernels.lanes import (
    BLOCK,
    LANES,
    WORDS,
    add_row,
    add_where,
    aligned_zeros,
    at_most,
    choose,
    count_at_most,
    lowest_bit,
    places,
    value_range,
)

LINK_BITS = 22
LINK_MASK = 2**LINK_BITS - 1
LEAF = 2 ** (32 - LINK_BITS) - 1
"""The covariate number that marks a leaf."""

_TREES_AT_ONCE = 64
_TREES_ON_TRIAL = 8
_FIRST_STEPS = 6
_MOST_LEAVES_PER_TREE = 110
"""Where a block reaches more leaves than this, masks cost more than they save."""
_VOTE_PLACES, _SUM_PLACES = places(16), places(32)

# Work items hold a node in their low half, and their mask's number or cell in their high half.
_LOW_HALF = np.uint64(2**32 - 1)
_HALF = np.uint64(32)
_ONE = np.uint64(1)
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


@compiled
def predict(trees: Trees, cells: np.ndarray, levels: np.ndarray) -> np.ndarray:
    """The mean, then a row per quantile level, for finite float32 `cells` (covariate, cell)."""
    covariates, count = cells.shape
    results = np.empty((1 + len(levels), count))
    block, tally = _new_block(covariates), _new_tally(trees.ratios)
    for start in range(0, count, BLOCK):
        size = min(BLOCK, count - start)
        _load(block, cells, start, size)
        sums = _visit_all(trees, block, tally)
        for cell in range(size):
            steps = sums[_SUM_PLACES[cell]] / len(trees.roots)
            results[0, start + cell] = trees.ratios[0] + steps * tally.unit
        count_drawn = _cumulate(tally, trees.ratios)
        for row in range(len(levels)):
            position, out = levels[row] * (len(trees.roots) - 1), results[1 + row, start:]
            _quantile(position, tally, count_drawn, out[:size])
        _clear(tally, count_drawn)
    return results


@compiled
def _new_block(covariates: int) -> _Block:
    lows, highs = np.empty(LEAF + 1, np.float32), np.empty(LEAF + 1, np.float32)
    lows[LEAF], highs[LEAF], room = -np.inf, np.inf, _TREES_AT_ONCE * BLOCK + 1
    return _Block(
        values=aligned_zeros(covariates, BLOCK, np.float32),
        lows=lows,
        highs=highs,
        masks=np.empty((room, WORDS), np.uint64),
        walking=np.empty(room, np.uint64),
        splits=np.empty(room, np.uint64),
        leaves=np.empty(room, np.uint64),
        stepped=np.empty(BLOCK, np.uint64),
        lefts=np.empty((LANES, WORDS), np.uint64),
    )


@compiled
def _new_tally(ratios: np.ndarray) -> _Tally:
    # As fine as 32 bits allow: a 30 millionth of the ratios' range.
    unit = (ratios[-1] - ratios[0] or 1.0) * _TREES_AT_ONCE / (2**31 - 2**10)
    count = len(ratios)
    return _Tally(
        votes=aligned_zeros(count, BLOCK, np.int16),
        voted=np.zeros(count, np.bool_),
        means=aligned_zeros(1, BLOCK, np.int32)[0],
        unit=unit,
        draws=np.empty(count, np.uintp),
        ratios=np.empty(count),
        fewest=np.empty(count, np.int16),
        most=np.empty(count, np.int16),
        counts=aligned_zeros(2, BLOCK, np.int16),
    )


@compiled
def _load(block: _Block, cells: np.ndarray, start: int, size: int) -> None:
    for covariate in range(len(cells)):
        source, values = cells[covariate, start : start + size], block.values[covariate]
        for cell in range(size):
            values[cell] = source[cell]
        # Repeating a cell fills the last block without adding a path.
        values[size:] = source[0]
        block.lows[covariate], block.highs[covariate] = value_range(values, 0, BLOCK)


@compiled
def _visit_all(trees: Trees, block: _Block, tally: _Tally) -> np.ndarray:
    """Tally every tree, and return the sums of their means."""
    sums, means = np.zeros(BLOCK, np.int64), tally.means
    first, end, by_mask = 0, _TREES_ON_TRIAL, True
    while first < len(trees.roots):
        roots = trees.roots[first:end]
        if by_mask:
            leaves = block.leaves[: _walk(trees, roots, block)]
            _vote(trees, leaves, block.masks, tally)
            by_mask = len(leaves) <= _MOST_LEAVES_PER_TREE * len(roots)
        else:
            _vote_cell_by_cell(trees, roots, block, tally)
        for cell in range(BLOCK):
            sums[cell], means[cell] = sums[cell] + means[cell], 0
        first, end = end, end + _TREES_AT_ONCE
    return sums


@compiled(_nrt=False)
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


@compiled(inline="always")
def _steps(ratios: np.ndarray, draw: np.uint64, excess: float, per_unit: float) -> np.int32:
    return np.int32((ratios[draw] - ratios[0] + excess) * per_unit + 0.5)


@compiled(_nrt=False)
def _vote(trees: Trees, leaves: np.ndarray, masks: np.ndarray, tally: _Tally) -> None:
    (_, codes, numbers, ratios), (votes, voted, means, unit) = trees, tally[:4]
    for item in leaves:
        node, word = item & _LOW_HALF, np.intp(item >> _HALF) * WORDS
        draw = np.uint64(codes[node] & LINK_MASK)
        voted[draw] = True
        add_where(means, 0, masks, word, _steps(ratios, draw, numbers[node], 1 / unit))
        add_where(votes, np.intp(draw) * BLOCK, masks, word, np.int16(1))


@compiled
def _vote_cell_by_cell(trees: Trees, roots: np.ndarray, block: _Block, tally: _Tally) -> None:
    (_, codes, numbers, ratios), (votes, voted, means, unit) = trees, tally[:4]
    walking, stepped, leaves = block.walking, block.stepped, block.leaves
    values = block.values.ravel()
    for root in roots:
        for cell in range(BLOCK):
            walking[cell] = leaves[cell] = np.uint64(root) | np.uint64(cell) << _HALF
        n_walking = np.uint64(0 if codes[root] >> LINK_BITS == LEAF else BLOCK)
        while n_walking:
            for index in range(n_walking):
                item = walking[np.uint64(index)]
                code, cell = codes[item & _LOW_HALF], item >> _HALF
                value = values[np.uint64((code >> LINK_BITS) * BLOCK) + cell]
                step = choose(value > numbers[item & _LOW_HALF], np.uint64(code & LINK_MASK), _ONE)
                stepped[np.uint64(index)] = item + step
            n_kept = np.uint64(0)
            for index in range(n_walking):
                item = stepped[np.uint64(index)]
                walking[n_kept] = leaves[item >> _HALF] = item
                n_kept += np.uint64(codes[item & _LOW_HALF] >> LINK_BITS != LEAF)
            n_walking = n_kept
        for cell in range(BLOCK):
            node = leaves[cell] & _LOW_HALF
            draw = np.uint64(codes[node] & LINK_MASK)
            voted[draw] = True
            votes[draw, _VOTE_PLACES[cell]] += 1
            means[_SUM_PLACES[cell]] += _steps(ratios, draw, numbers[node], 1 / unit)


@compiled(_nrt=False)
def _cumulate(tally: _Tally, ratios: np.ndarray) -> int:
    """Turn the votes into running totals, and count the training values that got any."""
    count = 0
    for draw in range(len(ratios)):
        tally.draws[count] = draw
        count += tally.voted[draw]
    previous = -1
    for row in range(count):
        draw = int(np.intp(tally.draws[row]))
        tally.ratios[row] = ratios[draw]
        tally.fewest[row], tally.most[row] = add_row(tally.votes, draw, previous)
        previous = draw
    return count


@compiled(_nrt=False)
def _quantile(position: float, tally: _Tally, count: int, out: np.ndarray) -> None:
    """Interpolate, as `numpy.quantile` does, between the two draws around a sorted position."""
    below = np.int16(position)
    above = np.int16(min(below + 1, tally.most[count - 1] - 1))
    # Only values that some cells have passed, and others have not, need a look at each cell.
    first = np.uintp(np.searchsorted(tally.most[:count], below, "right"))
    end = np.uintp(np.searchsorted(tally.fewest[:count], above, "right"))
    count_at_most(tally.votes, tally.draws[first:end], below, above, tally.counts)
    for cell in range(len(out)):
        low = tally.ratios[first + np.uint16(tally.counts[0, _VOTE_PLACES[cell]])]
        high = tally.ratios[first + np.uint16(tally.counts[1, _VOTE_PLACES[cell]])]
        out[cell] = low + (high - low) * (position - below)


@compiled(_nrt=False)
def _clear(tally: _Tally, count: int) -> None:
    for draw in tally.draws[:count]:
        tally.voted[draw] = False
        for cell in range(BLOCK):
            tally.votes[draw, cell] = 0
