"""The prediction kernel: a forest's mean and quantiles for many cells, exactly.

Neighbouring cells take nearly the same path through a tree, so each tree is walked once for a
block of 64 patches of 64 cells, with a bit for each patch that is still on the path.

- The patches' ranges of a covariate tell at once which of them go wholly to one side of a split.
  Only in the others are the cells looked at, and a mask then says which of them take each path.
- Several trees share one queue, so that the processor overlaps their memory reads.
- A leaf gives its cells its mean, and a vote for the training value that it drew. `ballots` turns
  those into the results.
- A table's rows are first put in an order that brings like ones together.
"""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from isoscape.forest.ballots import Ballots, Counting, cast, count, new_ballots, new_counting
from isoscape.runtime.kernels.compiling import in_place, inlined
from isoscape.runtime.kernels.lanes import (
    LANES,
    aligned_empty,
    aligned_zeros,
    at_most,
    choose,
    copy_row,
    lowest_bit,
    prefetch,
    value_range,
)

LINK_BITS = 22
LINK_MASK = 2**LINK_BITS - 1
LEAF = 2 ** (32 - LINK_BITS) - 1
"""The covariate number that marks a leaf."""

_TREES_AT_ONCE = 8
_SAMPLE = 128
_ROW = LANES * LANES + 16
"""A block's values of one covariate, and a cache line more, lest the rows evict each other."""
# Unsigned indices spare the check for negative ones.
_NONE, _ONE, _ALL, _LANES = np.uint64(0), np.uint64(1), np.uint64(2**64 - 1), np.uint64(LANES)
_VISIT = np.dtype([("node", "u4"), ("masks", "u4"), ("patches", "u8"), ("whole", "u8")])
"""A node, the patches that reach it, their row of masks, and those that no split has parted."""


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
    """A block's covariates, and room to walk it. The arrays are flat, which is quicker to index."""

    values: np.ndarray
    ranges: np.ndarray
    """(covariate, least or greatest, patch)."""
    queue: np.ndarray
    masks: np.ndarray
    """(row, patch). Two paths that share a row have no patch in common."""


def predict(trees: Trees, cells: np.ndarray, levels: np.ndarray) -> np.ndarray:
    """The mean, then a row per quantile level, for finite float32 `cells` (covariate, cell)."""
    results, block = np.empty((1 + len(levels), cells.shape[1])), _new_block(trees, len(cells))
    ballots = new_ballots(trees.ratios, len(trees.roots), cells.shape[1])
    counting = new_counting(trees.ratios, len(trees.roots), levels)
    predict_blocks(trees, np.ascontiguousarray(cells), block, ballots, counting, results)
    return results


def alike_together(cells: np.ndarray, importance: Sequence[float]) -> np.ndarray:
    """An order of (covariate, cell) values in which each patch's cells have much in common."""
    spreads = cells[:, :: cells.shape[1] // _SAMPLE + 1].std(axis=1, dtype=float)
    weights = np.divide(importance, spreads**2, out=np.zeros(len(cells)), where=spreads > 0)

    def halved(chosen: np.ndarray) -> list[np.ndarray]:
        # The last halving would cost more than it saves.
        if len(chosen) <= 2 * LANES:
            return [chosen]
        sample = cells.take(chosen[:: len(chosen) // _SAMPLE + 1], axis=1)
        widest, half = (
            np.argmax(sample.var(axis=1, dtype=float) * weights),
            (len(chosen) // LANES + 1) // 2 * LANES,
        )
        chosen = chosen[np.argpartition(cells[widest, chosen], half)]
        return halved(chosen[:half]) + halved(chosen[half:])

    return np.concatenate(halved(np.arange(cells.shape[1])))


def _new_block(trees: Trees, covariates: int) -> _Block:
    nodes = int(np.diff(trees.roots[::_TREES_AT_ONCE], append=len(trees.codes)).max())
    return _Block(
        values=aligned_empty((covariates * _ROW,), np.float32),
        ranges=aligned_zeros((covariates * 2 * LANES,), np.float32),
        queue=np.empty(nodes + 1, _VISIT),
        masks=aligned_empty(((nodes // 2 + _TREES_AT_ONCE) * LANES,), np.uint64),
    )


@in_place
def predict_blocks(
    trees: Trees,
    cells: np.ndarray,
    block: _Block,
    ballots: Ballots,
    counting: Counting,
    results: np.ndarray,
) -> None:
    """The compiled part of `predict`."""
    size = (len(ballots.lengths) - 1) * LANES
    for start in range(0, cells.shape[1], size):
        stop = min(start + size, cells.shape[1])
        patches = _load(block, cells, start, stop)
        for first in range(0, len(trees.roots), _TREES_AT_ONCE):
            roots = trees.roots[first : first + _TREES_AT_ONCE]
            _vote(trees, block.queue[: _walk(trees, roots, patches, block)], block.masks, ballots)
        count(ballots, counting, results, start, stop)


@in_place
def _load(block: _Block, cells: np.ndarray, start: int, stop: int) -> np.uint64:
    """Gives a bit for each patch."""
    patches = (stop - start + LANES - 1) // LANES
    for covariate in range(len(cells)):
        source, row = cells[covariate, start:stop], block.values[covariate * _ROW :]
        for cell in range(len(source)):
            row[cell] = source[cell]
        # Repeating a cell fills the last patch without adding a path.
        for cell in range(len(source), patches * LANES):
            row[cell] = source[-1]
        ranges = block.ranges[covariate * 2 * LANES :]
        for patch in range(patches):
            ranges[patch], ranges[LANES + patch] = value_range(row, patch * LANES, LANES)
    return _ALL >> np.uint64(LANES - patches)


@in_place
def _walk(trees: Trees, roots: np.ndarray, patches: np.uint64, block: _Block) -> np.uint64:
    """Put the visits to leaves at the start of the queue, and count them."""
    queue, head, tail, leaves = block.queue, _NONE, _NONE, _NONE
    for root in roots:
        for patch in range(_LANES):
            block.masks[tail * _LANES + patch] = _ALL
        tail = _push(queue, tail, np.uint64(root), tail, patches, patches)
    free_row = tail
    while head < tail:
        visit, head = queue[head], head + _ONE
        node, row, whole = np.uint64(visit.node), np.uint64(visit.masks), visit.whole
        code, threshold = trees.codes[node], trees.numbers[node]
        covariate, other = np.intp(code >> LINK_BITS), node + np.uint64(code & LINK_MASK)
        if covariate == LEAF:
            leaves = _push(queue, leaves, node, row, visit.patches, whole)
            continue
        prefetch(trees.codes, other)
        prefetch(trees.numbers, other)
        left = visit.patches & at_most(block.ranges, 2 * covariate * LANES, threshold)
        right = visit.patches & ~at_most(block.ranges, (2 * covariate + 1) * LANES, threshold)
        left_row = row
        if left & right:
            left_row, free_row, whole = free_row, free_row + _ONE, whole & ~(left & right)
            left, right = _part(block, covariate, threshold, (left_row, row), left, right)
        tail = _push(queue, tail, node + _ONE, left_row, left, whole)
        tail = _push(queue, tail, other, row, right, whole)
    return leaves


@inlined
def _push(
    queue: np.ndarray,
    tail: np.uint64,
    node: np.uint64,
    row: np.uint64,
    patches: np.uint64,
    whole: np.uint64,
) -> np.uint64:
    """Gives the new tail. A visit without patches is written over."""
    visit = queue[tail]
    visit.node, visit.masks, visit.patches, visit.whole = node, row, patches, whole
    return tail + np.uint64(patches != 0)


@inlined
def _part(
    block: _Block,
    covariate: int,
    threshold: np.float32,
    rows: tuple[np.uint64, np.uint64],
    left: np.uint64,
    right: np.uint64,
) -> tuple[np.uint64, np.uint64]:
    """Move the cells that go left to the first row. Gives the patches that each side still has."""
    masks, waiting = block.masks, left & right
    copy_row(masks, rows[1], rows[0])
    while waiting:
        patch, bit = lowest_bit(waiting), waiting & -waiting
        cells = masks[rows[1] * _LANES + patch]
        lower = cells & at_most(block.values, covariate * _ROW + np.intp(patch) * LANES, threshold)
        masks[rows[0] * _LANES + patch], masks[rows[1] * _LANES + patch] = lower, cells ^ lower
        left = choose(lower == 0, left ^ bit, left)
        right = choose(lower == cells, right ^ bit, right)
        waiting ^= bit
    return left, right


@in_place
def _vote(trees: Trees, leaves: np.ndarray, masks: np.ndarray, ballots: Ballots) -> None:
    for index in range(len(leaves)):
        leaf = leaves[index]
        draw, excess = np.uint64(trees.codes[leaf.node] & LINK_MASK), trees.numbers[leaf.node]
        above_lowest = trees.ratios[draw] - trees.ratios[0] + excess
        own = masks[np.uint64(leaf.masks) * _LANES :]
        cast(ballots, draw, above_lowest, leaf.patches, leaf.whole, own)
