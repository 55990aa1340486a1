"""The quantiles of blocks of cells, whose distributions are mixed in equal parts.

Between its quantiles a cell's distribution is uniform, so a block's is a sum of uniform pieces.
"""

import numpy as np

from isoscape.distribution.cells import STORED_LEVELS, Quantiles, coding_of
from isoscape.distribution.maps import LEVELS
from isoscape.isotopes import Quantity
from isoscape.runtime.kernels.compiling import compiled

KNOT_LEVELS = (LEVELS[0], *STORED_LEVELS, LEVELS[-1])
"""The levels of the quantiles that a page holds for each cell."""

_RISING = [len(STORED_LEVELS), *range(len(STORED_LEVELS)), len(STORED_LEVELS) + 1]
_TAIL_STEPS = np.array([0.35, 0.8, 1.4, 2.3, 3.8, 7, 20], np.float32)
"""Where a tail's pieces end, as multiples of the gap between the two outermost quantiles."""
_LEAST_WIDTH, _CLOSE, _NEWTON_STEPS = 0.5, 0.25, 5
"""The first two are in steps of the 16-bit code."""


def knots_of(cells: Quantiles) -> np.ndarray:
    """The codes at `KNOT_LEVELS`, by level and cell."""
    return cells.rows[_RISING]


def mixed(knots: np.ndarray, blocks: np.ndarray, quantity: Quantity) -> np.ndarray:
    """The knots of each distinct number in `blocks`, which has one for each cell, in order."""
    order, counts = blocks.argsort(kind="stable"), np.bincount(blocks)
    starts = np.append(0, counts[counts > 0].cumsum())
    levels = np.array(KNOT_LEVELS, np.float32)
    return _mix(knots, order, starts, levels, _piece_shares(quantity))


def _piece_shares(quantity: Quantity) -> np.ndarray:
    """The tails are read off a model cell, so that they are those of every other job."""
    coding, gap = coding_of(quantity), 500
    codes = (30_000 + gap * np.argsort(_RISING)).astype(np.uint16)[:, None]
    model = Quantiles(codes, coding, Quantiles.of(codes, quantity).smoothing, has_ends=True)
    values = coding.offset + coding.step * (30_000.0 - gap * _TAIL_STEPS[:-1])
    tail = np.array([0, *(model.tails(float(it), 0.0)[0, 0] for it in values[::-1])])
    return np.diff([*tail, *KNOT_LEVELS, *(1 - tail[::-1])]).astype(np.float32)


@compiled
def _mix(
    knots: np.ndarray, order: np.ndarray, starts: np.ndarray, levels: np.ndarray, shares: np.ndarray
) -> np.ndarray:
    found = np.empty((len(levels), len(starts) - 1), np.uint16)
    most, first = np.diff(starts).max(), len(_TAIL_STEPS)
    ends = np.empty((len(shares) + 1) * most, np.float32)
    slopes, weights = np.empty_like(ends), np.empty_like(ends)
    for block in range(len(starts) - 1):
        cells = order[starts[block] : starts[block + 1]]
        count, size = len(cells), len(cells) * len(shares)
        table = ends[: size + count].reshape(-1, count)
        _fill_ends(table, knots, cells)
        for piece, share in enumerate(shares):
            weights[piece * count : (piece + 1) * count] = share / count
        above = ends[count:]
        for at in range(size):
            slopes[at] = np.float32(1) / max(above[at] - ends[at], np.float32(_LEAST_WIDTH))
        for knot, level in enumerate(levels):
            own = table[first + knot]
            found[knot, block] = round(_solve(ends[:size], slopes, weights, level, own))
    return found


@compiled
def _fill_ends(table: np.ndarray, knots: np.ndarray, cells: np.ndarray) -> None:
    """Where each piece starts, by piece and cell; and in a last row, where the last one ends."""
    first, last = len(_TAIL_STEPS), len(_TAIL_STEPS) + len(knots) - 1
    for knot in range(len(knots)):
        for at, cell in enumerate(cells):
            table[first + knot, at] = knots[knot, cell]
    for end, side in ((first, -1), (last, 1)):
        outer, inner = table[end], table[end - side]
        for piece, step in enumerate(_TAIL_STEPS):
            row = table[end + side * (piece + 1)]
            for at in range(len(cells)):
                row[at] = outer[at] + step * (outer[at] - inner[at])


@compiled(fastmath=True)
def _solve(
    lows: np.ndarray, slopes: np.ndarray, weights: np.ndarray, level: float, own: np.ndarray
) -> np.float32:
    """A mixture's quantile lies among its cells' `own`. Newton's method falls back on halving."""
    zero, one = np.float32(0), np.float32(1)
    low, high, value = own[0], own[0], zero
    for at in range(len(own)):
        low, high, value = min(low, own[at]), max(high, own[at]), value + own[at]
    value, steps = value / np.float32(len(own)), 0
    while high - low > _CLOSE:
        below, density = zero, np.float32(1e-12)
        for at in range(len(lows)):
            passed = (value - lows[at]) * slopes[at]
            below += weights[at] * min(max(passed, zero), one)
            density += weights[at] * slopes[at] * np.float32((passed >= zero) & (passed < one))
        low, high = (value, high) if below < level else (low, value)
        newton, steps = np.float32(value + (level - below) / density), steps + 1
        is_inside = low <= newton <= high
        if is_inside and abs(newton - value) < _CLOSE:
            return newton
        value = newton if is_inside and steps <= _NEWTON_STEPS else np.float32((low + high) / 2)
    return value
