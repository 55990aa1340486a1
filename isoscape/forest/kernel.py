"""The prediction kernel: a forest's mean and quantiles for many cells, exactly.

Neighbouring cells take nearly the same path through a tree, so each tree is walked once for a
block of cells, with a bit mask of the cells that are still on the path.

- Where the block's range of a covariate lies on one side of a split, the mask is not touched.
- Many trees advance a level at a time, through work lists that are filled without branches. The
  processor then overlaps their memory reads and has no jumps to mispredict.
- A leaf adds its mean to its cells, and a vote for the training value that it drew. Cumulated over
  the sorted training values, the votes give every quantile.
- A block whose cells have little in common, such as a table's rows, is walked cell by cell.

All sums are of whole numbers, so a cell's result does not depend on its block, to the last bit.
"""

from typing import NamedTuple

import numpy as np

from isoscape.runtime.compiling import compiled
from isoscape.runtime.lanes import BLOCK, LANES, WORDS, add_where, at_most, choose, places

LINK_BITS = 22
LINK_MASK = 2**LINK_BITS - 1
LEAF = 2 ** (32 - LINK_BITS) - 1
"""The covariate number that marks a leaf."""

_TREES_AT_ONCE = 64
_TREES_ON_TRIAL = 8
_MOST_LEAVES_PER_TREE = 110
"""Where a block reaches more leaves than this, masks cost more than they save."""
_VOTE_PLACES, _SUM_PLACES = places(16), places(32)

# Work items hold a node in their low half, and their mask's number or cell in their high half.
_LOW_HALF = np.uint64(2**32 - 1)
_HALF = np.uint64(32)
_ONE = np.uint64(1)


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
    ranges: np.ndarray
    lists: np.ndarray
    masks: np.ndarray


class _Tally(NamedTuple):
    """What the leaves have given a block."""

    votes: np.ndarray
    """(training value, cell)."""
    voted: np.ndarray
    means: np.ndarray
    """The sum of the latest trees' means above the lowest ratio, in steps of `unit`."""
    unit: float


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
        draws, fewest, most = _cumulate(tally)
        for row in range(len(levels)):
            position, out = levels[row] * (len(trees.roots) - 1), results[1 + row, start:]
            _quantile(position, trees.ratios, tally.votes, draws, fewest, most, out[:size])
        _clear(tally, draws)
    return results


@compiled
def _new_block(covariates: int) -> _Block:
    ranges, room = np.empty((LEAF + 1, 2), np.float32), _TREES_AT_ONCE * BLOCK + 1
    ranges[LEAF, 0], ranges[LEAF, 1] = -np.inf, np.inf
    values = np.empty((covariates, BLOCK), np.float32)
    return _Block(
        values, ranges, np.empty((3, room), np.uint64), np.empty((room, WORDS), np.uint64)
    )


@compiled
def _new_tally(ratios: np.ndarray) -> _Tally:
    # As fine as 32 bits allow: a 30 millionth of the ratios' range.
    unit = (ratios[-1] - ratios[0] or 1.0) * _TREES_AT_ONCE / (2**31 - 2**10)
    votes, voted = np.zeros((len(ratios), BLOCK), np.int16), np.zeros(len(ratios), np.bool_)
    return _Tally(votes, voted, np.zeros(BLOCK, np.int32), unit)


@compiled
def _load(block: _Block, cells: np.ndarray, start: int, size: int) -> None:
    for covariate in range(len(cells)):
        source, values = cells[covariate, start : start + size], block.values[covariate]
        for cell in range(size):
            values[cell] = source[cell]
        # Repeating a cell fills the last block without adding a path.
        values[size:] = source[0]
        block.ranges[covariate, 0], block.ranges[covariate, 1] = _range(values)


@compiled
def _range(values: np.ndarray) -> tuple[np.float32, np.float32]:
    """Compared as integers that sort like the floats, since only those loops are vectorised."""
    patterns, low, high = values.view(np.int32), np.int32(2**31 - 1), np.int32(-(2**31))
    for cell in range(BLOCK):
        key = _flip_negative(patterns[cell])
        low, high = min(low, key), max(high, key)
    low, high = _flip_negative(low), _flip_negative(high)
    return np.int32(low).view(np.float32), np.int32(high).view(np.float32)


@compiled
def _flip_negative(pattern: np.int32) -> np.int32:
    return np.int32(pattern ^ (pattern >> 31) & 0x7FFFFFFF)


@compiled
def _visit_all(trees: Trees, block: _Block, tally: _Tally) -> np.ndarray:
    """Tally every tree, and return the sums of their means."""
    sums, means = np.zeros(BLOCK, np.int64), tally.means
    first, end, by_mask = 0, _TREES_ON_TRIAL, True
    while first < len(trees.roots):
        roots = trees.roots[first:end]
        if by_mask:
            leaves = _walk(trees, roots, block)
            _vote(trees, leaves, block.masks, tally)
            by_mask = len(leaves) <= _MOST_LEAVES_PER_TREE * len(roots)
        else:
            _vote_cell_by_cell(trees, roots, block, tally)
        for cell in range(BLOCK):
            sums[cell], means[cell] = sums[cell] + means[cell], 0
        first, end = end, end + _TREES_AT_ONCE
    return sums


@compiled
def _walk(trees: Trees, roots: np.ndarray, block: _Block) -> np.ndarray:
    """The leaves that the block reaches. Unsigned counters spare the negative-index check."""
    codes, numbers, ranges, masks = trees.codes, trees.numbers, block.ranges, block.masks
    walking, splits, leaves = block.lists[0], block.lists[1], block.lists[2]
    for tree in range(len(roots)):
        walking[tree] = np.uint64(roots[tree]) | np.uint64(tree) << _HALF
    masks[: len(roots)] = ~np.uint64(0)
    n_walking = n_masks = np.uint64(len(roots))
    n_leaves = np.uint64(0)
    while n_walking:
        n_kept = n_splits = np.uint64(0)
        for index in range(n_walking):
            item = walking[np.uint64(index)]
            code, threshold = codes[item & _LOW_HALF], numbers[item & _LOW_HALF]
            covariate = np.uint64(code >> LINK_BITS)
            all_right = threshold < ranges[covariate, 0]
            passes = all_right | (threshold >= ranges[covariate, 1])
            is_leaf = covariate == np.uint64(LEAF)
            step = choose(all_right, np.uint64(code & LINK_MASK), _ONE)
            walking[n_kept], splits[n_splits], leaves[n_leaves] = item + step, item, item
            n_kept += np.uint64(passes)
            n_leaves += np.uint64(is_leaf)
            n_splits += _ONE - np.uint64(passes | is_leaf)
        n_walking, n_masks = _split(trees, block, splits[:n_splits], walking, n_kept, n_masks)
    return leaves[:n_leaves]


@compiled(inline="always")
def _split(
    trees: Trees,
    block: _Block,
    splits: np.ndarray,
    walking: np.ndarray,
    n_walking: np.uint64,
    n_masks: np.uint64,
) -> tuple[np.uint64, np.uint64]:
    """Part each item's cells between its node's children, and add those to `walking`."""
    codes, numbers, values, masks = trees.codes, trees.numbers, block.values, block.masks
    for item in splits:
        node, mask = item & _LOW_HALF, item >> _HALF
        row, threshold = np.intp(codes[node] >> LINK_BITS) * BLOCK, numbers[node]
        any_left = any_right = np.uint64(0)
        for word in range(WORDS):
            on_path = masks[mask, word]
            left = on_path & at_most(values, row + word * LANES, threshold)
            masks[n_masks, word] = left
            any_left, any_right = any_left | left, any_right | on_path ^ left
        # A new mask is kept only if the cells really part, so there is at most one per cell.
        parts = (any_left != 0) & (any_right != 0)
        taken = choose(parts, ~np.uint64(0), np.uint64(0))
        for word in range(WORDS):
            masks[mask, word] ^= masks[n_masks, word] & taken
        walking[n_walking] = node + _ONE | choose(parts, n_masks, mask) << _HALF
        n_walking += np.uint64(any_left != 0)
        walking[n_walking] = item + np.uint64(codes[node] & LINK_MASK)
        n_walking += np.uint64(any_right != 0)
        n_masks += np.uint64(parts)
    return n_walking, n_masks


@compiled(inline="always")
def _steps(ratios: np.ndarray, draw: np.uint64, excess: float, per_unit: float) -> np.int32:
    return np.int32((ratios[draw] - ratios[0] + excess) * per_unit + 0.5)


@compiled
def _vote(trees: Trees, leaves: np.ndarray, masks: np.ndarray, tally: _Tally) -> None:
    (_, codes, numbers, ratios), (votes, voted, means, unit) = trees, tally
    for item in leaves:
        node, word = item & _LOW_HALF, np.intp(item >> _HALF) * WORDS
        draw = np.uint64(codes[node] & LINK_MASK)
        voted[draw] = True
        add_where(means, 0, masks, word, _steps(ratios, draw, numbers[node], 1 / unit))
        add_where(votes, np.intp(draw) * BLOCK, masks, word, np.int16(1))


@compiled
def _vote_cell_by_cell(trees: Trees, roots: np.ndarray, block: _Block, tally: _Tally) -> None:
    (_, codes, numbers, ratios), (votes, voted, means, unit) = trees, tally
    walking, stepped, leaves = block.lists[0], block.lists[1], block.lists[2]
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


@compiled
def _cumulate(tally: _Tally) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Turn the votes into running totals.

    Returns the training values that got any, and the smallest and largest total at each.
    """
    votes, draws = tally.votes, np.flatnonzero(tally.voted).astype(np.uintp)
    fewest, most = np.empty(len(draws), np.int16), np.empty(len(draws), np.int16)
    totals = np.zeros(BLOCK, np.int16)
    for row, draw in enumerate(draws):
        low, high = np.int16(2**15 - 1), np.int16(0)
        for cell in range(BLOCK):
            total = totals[cell] = votes[draw, cell] = np.int16(totals[cell] + votes[draw, cell])
            low, high = min(low, total), max(high, total)
        fewest[row], most[row] = low, high
    return draws, fewest, most


@compiled
def _quantile(
    position: float,
    ratios: np.ndarray,
    totals: np.ndarray,
    draws: np.ndarray,
    fewest: np.ndarray,
    most: np.ndarray,
    out: np.ndarray,
) -> None:
    """Interpolate, as `numpy.quantile` does, between the two draws around a sorted position."""
    below = np.int16(position)
    above = np.int16(min(below + 1, most[-1] - 1))
    # Only values that some cells have passed, and others have not, need a look at each cell.
    first, end = np.searchsorted(most, below, "right"), np.searchsorted(fewest, above, "right")
    lower, upper = np.zeros(BLOCK, np.uint16), np.zeros(BLOCK, np.uint16)
    for draw in draws[first:end]:
        for cell in range(BLOCK):
            lower[cell] += totals[draw, cell] <= below
            upper[cell] += totals[draw, cell] <= above
    candidates = ratios[draws[first : end + 1]]
    for cell in range(len(out)):
        low, high = candidates[lower[_VOTE_PLACES[cell]]], candidates[upper[_VOTE_PLACES[cell]]]
        out[cell] = low + (high - low) * (position - below)


@compiled
def _clear(tally: _Tally, draws: np.ndarray) -> None:
    votes, voted = tally.votes, tally.voted
    for draw in draws:
        voted[draw] = False
        for cell in range(BLOCK):
            votes[draw, cell] = 0
