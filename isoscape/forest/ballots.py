"""What a forest's leaves give a block of cells, and the means and quantiles that follow.

A leaf's entry goes to the list of each patch that it holds a part of. The patches that it holds
whole share one entry, in a list of the block's own. Cumulated over the sorted training values, a
cell's votes give every quantile.

All sums are of whole numbers, so a cell's result does not depend on its block, to the last bit.
"""

from typing import NamedTuple

import numpy as np

from isoscape.runtime.kernels.compiling import in_place, inlined
from isoscape.runtime.kernels.lanes import (
    LANES,
    add_where,
    aligned_zeros,
    carry_on,
    count_at_most,
    lowest_bit,
    places,
    sum_where,
)

_ENTRY = np.dtype([("lanes", "u8"), ("mean", "i4"), ("draw", "u4")])
_PAGE = LANES
"""So many of a list's entries lie together. A tree adds no more, and their means fit in 32 bits."""
_MOST_PAGES = 2**18
"""256 MB, which only white noise would fill. A larger forest has fewer patches in a block."""
_VOTE_PLACES, _SUM_PLACES = places(16), places(32)
_NONE, _ONE = np.uint64(0), np.uint64(1)


class Ballots(NamedTuple):
    """A list for each patch, and last the block's own."""

    entries: np.ndarray
    """(page, list, entry), flat."""
    lengths: np.ndarray
    voters: np.ndarray
    """For each training value, a bit for each patch that has a vote for it."""
    unit: float
    """An entry's mean is counted from the lowest ratio, in steps of this size."""


class _Totals(NamedTuple):
    """Of one list, by lane: a patch's cells, or the block's patches."""

    sums: np.ndarray
    votes: np.ndarray
    """(training value, lane)."""
    draws: np.ndarray
    """The training values that got any."""


class Counting(NamedTuple):
    """What is asked, and room to count."""

    ratios: np.ndarray
    trees: int
    positions: np.ndarray
    """Of the quantiles, among a cell's sorted draws."""
    block: _Totals
    patch: _Totals
    page_sums: np.ndarray
    running: np.ndarray
    """After a row of zeros, the cells' running totals at each of the patch's draws."""
    drawn: np.ndarray
    """Those draws' ratios, and the smallest and the largest running total at each."""
    fewest: np.ndarray
    most: np.ndarray
    passed: np.ndarray


def new_ballots(ratios: np.ndarray, trees: int, cells: int) -> Ballots:
    """Empty lists for a block of up to so many cells."""
    lists = min(cells // LANES + 1, LANES, _MOST_PAGES // trees) + 1
    return Ballots(
        entries=np.empty((trees + 1) * lists * _PAGE, _ENTRY),
        lengths=np.zeros(lists, np.uint64),
        voters=np.zeros(len(ratios), np.uint64),
        # As fine as 32 bits allow: a 30 millionth of the ratios' range.
        unit=(ratios[-1] - ratios[0] or 1.0) * _PAGE / (2**31 - 2**10),
    )


def new_counting(ratios: np.ndarray, trees: int, levels: np.ndarray) -> Counting:
    """Room for `count`."""
    size = len(ratios)
    block, patch = (
        _Totals(
            aligned_zeros((LANES,), np.int64),
            aligned_zeros((size, LANES), np.int16),
            np.empty(size + 1, np.uint32),
        )
        for _ in range(2)
    )
    return Counting(
        ratios=ratios,
        trees=trees,
        positions=levels * (trees - 1.0),
        block=block,
        patch=patch,
        page_sums=aligned_zeros((LANES,), np.int32),
        running=aligned_zeros((size + 1, LANES), np.int16),
        drawn=np.empty(size),
        fewest=np.empty(size, np.int16),
        most=np.empty(size, np.int16),
        passed=aligned_zeros((2, LANES), np.int16),
    )


@inlined
def cast(
    ballots: Ballots,
    draw: np.uint64,
    mean: float,
    patches: np.uint64,
    whole: np.uint64,
    masks: np.ndarray,
) -> None:
    """Give a leaf's draw and mean to some patches: to all cells of the `whole`, else by `masks`."""
    steps, last = np.int32(mean * (1 / ballots.unit) + 0.5), np.uint64(len(ballots.lengths) - 1)
    ballots.voters[draw] |= patches
    _append(ballots, last, patches & whole, steps, draw)
    ballots.lengths[last] -= np.uint64(patches & whole == 0)
    waiting = patches & ~whole
    while waiting:
        patch = lowest_bit(waiting)
        _append(ballots, patch, masks[patch], steps, draw)
        waiting &= waiting - _ONE


@inlined
def _append(
    ballots: Ballots, own: np.uint64, lanes: np.uint64, steps: np.int32, draw: np.uint64
) -> None:
    length = ballots.lengths[own]
    entry = ballots.entries[_place(ballots, own, length)]
    entry.lanes, entry.mean, entry.draw = lanes, steps, draw
    ballots.lengths[own] = length + _ONE


@inlined
def _place(ballots: Ballots, own: np.uint64, entry: np.uint64) -> np.uint64:
    page, others = np.uint64(_PAGE), np.uint64(len(ballots.lengths) - 1)
    return entry + (entry // page * others + own) * page


@in_place
def count(ballots: Ballots, counting: Counting, results: np.ndarray, start: int, stop: int) -> None:
    """Fill the block's columns of `results`, and leave the ballots empty."""
    _add_up(ballots, np.uint64(len(ballots.lengths) - 1), counting, counting.block)
    draws = counting.block.draws[: _list_draws(ballots.voters, counting.block.draws)]
    for first in range(start, stop, LANES):
        patch, end = np.uint64((first - start) // LANES), min(first + LANES, stop)
        _add_up(ballots, patch, counting, counting.patch)
        means, shared = results[0, first:end], counting.block.sums[_SUM_PLACES[patch]]
        for cell in range(len(means)):
            steps = (counting.patch.sums[_SUM_PLACES[cell]] + shared) / counting.trees
            means[cell] = counting.ratios[0] + steps * ballots.unit
        if not len(counting.positions):
            continue
        distinct = _cumulate(ballots.voters, draws, patch, counting)
        for row in range(len(counting.positions)):
            _quantile(counting.positions[row], counting, distinct, results[1 + row, first:end])
    for draw in draws:
        ballots.voters[draw] = 0
        for lane in range(LANES):
            counting.block.votes[draw, lane] = 0


@in_place
def _add_up(ballots: Ballots, own: np.uint64, counting: Counting, totals: _Totals) -> None:
    """Empty one list into `totals`, which have no votes yet, and need none for the mean alone."""
    sums, page_sums, length = totals.sums, counting.page_sums, ballots.lengths[own]
    for lane in range(LANES):
        sums[lane] = 0
    for first in range(_NONE, length, np.uint64(_PAGE)):
        start = _place(ballots, own, first)
        page = ballots.entries[start : start + min(np.uint64(_PAGE), length - first)]
        sum_where(page, page_sums)
        for lane in range(LANES):
            sums[lane] += page_sums[lane]
        for entry in range(len(page) if len(counting.positions) else 0):
            add_where(totals.votes, page[entry].draw, page[entry].lanes, np.int16(1))
    ballots.lengths[own] = 0


@inlined
def _list_draws(voters: np.ndarray, draws: np.ndarray) -> np.uint64:
    found = _NONE
    for draw in range(len(voters)):
        draws[found] = draw
        found += np.uint64(voters[draw] != 0)
    return found


@in_place
def _cumulate(voters: np.ndarray, draws: np.ndarray, patch: np.uint64, counting: Counting) -> int:
    """Turn a patch's votes into running totals, and count the training values that got any."""
    own, found, place = counting.patch.draws, _NONE, _VOTE_PLACES[patch]
    for draw in draws:
        own[found] = draw
        found += voters[draw] >> patch & _ONE
    for row in range(found):
        draw = own[row]
        shared = counting.block.votes[draw, place]
        ends = carry_on(counting.running, row, counting.patch.votes, draw, shared)
        counting.fewest[row], counting.most[row] = ends
        counting.drawn[row] = counting.ratios[draw]
    return int(np.intp(found))


@in_place
def _quantile(position: float, counting: Counting, distinct: int, out: np.ndarray) -> None:
    """Interpolate, as `numpy.quantile` does, between the two draws around a sorted position."""
    below = np.int16(position)
    above = np.int16(below + (below + 1 < counting.trees))
    # Only values that some cells have passed, and others have not, need a look at each cell.
    first = end = np.int32(0)
    for row in range(distinct):
        first = np.int32(first + (counting.most[row] <= below))
        end = np.int32(end + (counting.fewest[row] <= above))
    count_at_most(counting.running[first + 1 : end + 1], below, above, counting.passed)
    drawn = counting.drawn[first:]
    for cell in range(len(out)):
        low = drawn[np.uint16(counting.passed[0, _VOTE_PLACES[cell]])]
        high = drawn[np.uint16(counting.passed[1, _VOTE_PLACES[cell]])]
        out[cell] = low + (high - low) * (position - below)
