"""The prediction kernel: a forest's mean and quantiles for many cells, exactly.

Neighbouring cells take nearly the same path through a tree, so each tree is walked once for a
block of cells, with a bit mask of the cells that are still on the path.

- Where the block's range of a covariate lies on one side of a split, the mask is not touched.
- Many trees advance a level at a time, through work lists that are filled without branches. The
  processor then overlaps their memory reads and has no jumps to mispredict.
- A leaf counts one vote, in its cells, for the training value that it drew. Cumulated over the
  sorted training values, the votes give every quantile, and the mean up to the leaves' `excess`.

A cell's result does not depend on which cells share its block, to the last bit.
"""

from typing import NamedTuple

import numba
import numpy as np

from isoscape.forest.lanes import LANES, add_where, at_most

WORDS = 4
BLOCK = WORDS * LANES
TREES_AT_ONCE = 64

LINK_BITS = 22
LINK_MASK = 2**LINK_BITS - 1
LEAF = 2 ** (32 - LINK_BITS) - 1
"""The covariate number that marks a leaf."""

# Work items hold a node in their low half, and the number of their mask in their high half.
_LOW_HALF = np.uint64(2**32 - 1)
_HALF = np.uint64(32)
_ONE = np.uint64(1)

_compiled = numba.njit(cache=True, nogil=True, error_model="numpy")


class Trees(NamedTuple):
    """All trees' nodes in depth-first order: a split's left child comes right after it."""

    roots: np.ndarray
    """The first node of each tree (uint32)."""
    codes: np.ndarray
    """`covariate << LINK_BITS | link` (uint32). A split links to its right child, counted from
    itself; a leaf to the index in `ratios` of the value that it drew."""
    numbers: np.ndarray
    """A split's threshold, or a leaf's excess: its mean less its draw (float32)."""
    ratios: np.ndarray
    """The distinct training values, ascending (float64)."""


@_compiled
def predict(trees: Trees, cells: np.ndarray, levels: np.ndarray) -> np.ndarray:
    """The mean, then a row per quantile level, for finite float32 `cells` (covariate, cell)."""
    covariates, count = cells.shape
    results = np.empty((1 + len(levels), count))
    block = np.empty((covariates, BLOCK), np.float32)
    ranges = np.empty((LEAF + 1, 2), np.float32)
    ranges[LEAF, 0], ranges[LEAF, 1] = -np.inf, np.inf
    lists = np.empty((3, TREES_AT_ONCE * BLOCK + 1), np.uint64)
    masks = np.empty((TREES_AT_ONCE * BLOCK + 1, WORDS), np.uint64)
    votes = np.zeros((len(trees.ratios), BLOCK), np.int16)
    voted = np.zeros(len(trees.ratios), np.bool_)
    tally = np.zeros((len(trees.ratios) + 1, BLOCK), np.int16)
    sums, excesses = np.empty(BLOCK), np.zeros(BLOCK, np.int32)
    # Excesses add up as whole numbers of this unit, so that their order cannot matter.
    unit = (trees.ratios[-1] - trees.ratios[0] or 1.0) * TREES_AT_ONCE / (2**31 - 2**10)
    for start in range(0, count, BLOCK):
        size = min(BLOCK, count - start)
        _load_block(cells, start, size, block, ranges)
        sums[:] = 0
        for first in range(0, len(trees.roots), TREES_AT_ONCE):
            roots = trees.roots[first : first + TREES_AT_ONCE]
            leaves = _walk(trees, roots, block, ranges, lists, masks)
            _vote(trees, leaves, masks, votes, voted, excesses, unit)
            for cell in range(BLOCK):
                sums[cell], excesses[cell] = sums[cell] + excesses[cell], 0
        sums *= unit
        drawn, fewest, most = _cumulate(trees.ratios, votes, voted, tally, sums)
        for cell in range(size):
            results[0, start + cell] = sums[cell] / len(trees.roots)
        for row in range(len(levels)):
            position = levels[row] * (len(trees.roots) - 1)
            _quantile(position, drawn, fewest, most, tally, results[1 + row, start : start + size])
    return results


@_compiled
def _load_block(
    cells: np.ndarray, start: int, size: int, block: np.ndarray, ranges: np.ndarray
) -> None:
    for covariate in range(len(block)):
        source, values = cells[covariate, start : start + size], block[covariate]
        low = high = source[0]
        for cell in range(size):
            values[cell] = source[cell]
            low, high = min(low, source[cell]), max(high, source[cell])
        # Repeating a cell fills the last block without adding a path.
        values[size:] = source[0]
        ranges[covariate, 0], ranges[covariate, 1] = low, high


@_compiled
def _walk(
    trees: Trees,
    roots: np.ndarray,
    block: np.ndarray,
    ranges: np.ndarray,
    lists: np.ndarray,
    masks: np.ndarray,
) -> np.ndarray:
    """The leaves that the block reaches. Counters are unsigned to spare the negative-index check."""
    codes, numbers = trees.codes, trees.numbers
    walking, splits, leaves = lists[0], lists[1], lists[2]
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
            step = np.uint64((code & LINK_MASK) - 1) * np.uint64(all_right) + _ONE
            walking[n_kept], splits[n_splits], leaves[n_leaves] = item + step, item, item
            n_kept += np.uint64(passes)
            n_leaves += np.uint64(is_leaf)
            n_splits += _ONE - np.uint64(passes | is_leaf)
        n_walking = n_kept
        for index in range(n_splits):
            item = splits[np.uint64(index)]
            node, mask = item & _LOW_HALF, item >> _HALF
            row = np.intp(codes[node] >> LINK_BITS) * BLOCK
            threshold, right = numbers[node], node + np.uint64(codes[node] & LINK_MASK)
            any_left = any_right = np.uint64(0)
            for word in range(WORDS):
                on_path = masks[mask, word]
                left = on_path & at_most(block, row + word * LANES, threshold)
                masks[n_masks, word] = left
                any_left, any_right = any_left | left, any_right | on_path ^ left
            # A new mask is kept only if the cells really part, so there is at most one per cell.
            parts = np.uint64((any_left != 0) & (any_right != 0))
            for word in range(WORDS):
                masks[mask, word] ^= masks[n_masks, word] * parts
            walking[n_walking] = node + _ONE | mask + (n_masks - mask) * parts << _HALF
            n_walking += np.uint64(any_left != 0)
            walking[n_walking] = right | mask << _HALF
            n_walking += np.uint64(any_right != 0)
            n_masks += parts
    return leaves[:n_leaves]


@_compiled
def _vote(
    trees: Trees,
    leaves: np.ndarray,
    masks: np.ndarray,
    votes: np.ndarray,
    voted: np.ndarray,
    excesses: np.ndarray,
    unit: float,
) -> None:
    codes, numbers, per_unit = trees.codes, trees.numbers, 1 / unit
    for item in leaves:
        node, mask = item & _LOW_HALF, item >> _HALF
        draw, excess = np.intp(codes[node] & LINK_MASK), np.int32(np.rint(numbers[node] * per_unit))
        voted[draw] = True
        for word in range(WORDS):
            cells = masks[mask, word]
            add_where(votes, draw * BLOCK + word * LANES, cells, np.int16(1))
            add_where(excesses, word * LANES, cells, excess)


@_compiled
def _cumulate(
    ratios: np.ndarray, votes: np.ndarray, voted: np.ndarray, tally: np.ndarray, sums: np.ndarray
) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Move the votes into running totals, a row of `tally` for each value that got any.

    Returns those values, and each row's smallest and largest total.
    """
    draws = np.flatnonzero(voted)
    fewest, most = np.empty(len(draws), np.int16), np.empty(len(draws), np.int16)
    for row, draw in enumerate(draws):
        counts, before, totals, ratio = votes[draw], tally[row], tally[row + 1], ratios[draw]
        for cell in range(BLOCK):
            sums[cell] += ratio * np.int32(counts[cell])
        low, high = np.int16(2**15 - 1), np.int16(0)
        for cell in range(BLOCK):
            total = np.int16(before[cell] + counts[cell])
            totals[cell], counts[cell] = total, 0
            low, high = min(low, total), max(high, total)
        fewest[row], most[row], voted[draw] = low, high, False
    return ratios[draws], fewest, most


@_compiled
def _quantile(
    position: float,
    drawn: np.ndarray,
    fewest: np.ndarray,
    most: np.ndarray,
    tally: np.ndarray,
    out: np.ndarray,
) -> None:
    """Interpolate, as `numpy.quantile` does, between the two draws around a sorted position."""
    below = np.int16(position)
    above = np.int16(min(below + 1, most[-1] - 1))
    # Only rows that some cells have passed, and others have not, need a look at each cell.
    first = np.searchsorted(most, below, side="right")
    lower, upper = np.zeros(BLOCK, np.uint16), np.zeros(BLOCK, np.uint16)
    for row in range(first, np.searchsorted(fewest, above, side="right")):
        totals = tally[row + 1]
        for cell in range(BLOCK):
            lower[cell] += totals[cell] <= below
            upper[cell] += totals[cell] <= above
    candidates = drawn[first:]
    for cell in range(len(out)):
        low = candidates[lower[cell]]
        out[cell] = low + (candidates[upper[cell]] - low) * (position - below)
