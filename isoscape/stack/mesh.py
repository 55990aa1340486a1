"""A map projection at many cells, from its exact values at a few points around them.

The grid is cut into fixed tiles, and a cubic is laid through 4 x 4 points of each. So a cell's
result depends on no other cell. A tile where the cubic misses the exact values, as at the
antimeridian, a pole, the world's outline or a cut in the projection, is transformed exactly.
"""

from collections.abc import Callable
from typing import TypeAlias

import numpy as np

from isoscape.runtime.compiling import compiled

Pair: TypeAlias = tuple[np.ndarray, np.ndarray]
Transform: TypeAlias = Callable[[np.ndarray, np.ndarray], Pair]
"""From rows and columns to two coordinates."""

TILE = 32
TOLERANCE = 1e-5
"""In cells: a centimetre on a grid of 1 km."""

_NODES = np.linspace(0, TILE, 4)
# A cubic errs most in its outer thirds.
_CHECKS = np.array([4.0, TILE - 4.0])
_POINTS = np.hstack([np.reshape(np.meshgrid(it, it), (2, -1)) for it in (_NODES, _CHECKS)])
"""The rows and columns, within a tile, of its nodes and then its checks, column by column."""


def _weights(positions: np.ndarray) -> np.ndarray:
    """Lagrange's weights of the four nodes, for each position along a tile."""
    weights = np.ones((len(positions), 4))
    for node, other in np.argwhere(~np.eye(4, dtype=bool)):
        weights[:, node] *= (positions - _NODES[other]) / (_NODES[node] - _NODES[other])
    return weights


_AT_CHECKS = _weights(_CHECKS)
_AT_HALF_CELLS = _weights(np.arange(2 * TILE + 1) / 2)


class Mesh:
    """A transform at some cells, whose rows and columns are whole numbers or NaN."""

    def __init__(self, rows: np.ndarray, columns: np.ndarray, exact: Transform) -> None:
        self._rows, self._columns, self._exact = rows, columns, exact
        self._starts = np.flatnonzero(_run_starts(rows, columns))
        firsts = self._starts[:-1]
        corners = np.floor(rows[firsts] / TILE) + 1j * np.floor(columns[firsts] / TILE)
        corners, self._tiles = np.unique(corners, return_inverse=True)
        self._corners = TILE * np.column_stack([corners.real, corners.imag])
        points = self._corners[:, :, None] + _POINTS
        values = np.stack(exact(points[:, 0].ravel(), points[:, 1].ravel()))
        self._nodes = values.reshape(2, len(corners), _POINTS.shape[1])
        self._sound = _fitting(self._nodes, _AT_CHECKS)

    def at(self, down: float, across: float) -> Pair:
        """The coordinates at one place in each cell: 0, 0.5 or 1 from its top left corner."""
        x, y = np.empty(len(self._rows)), np.empty(len(self._rows))
        weights = [_AT_HALF_CELLS[round(2 * it) :: 2].copy() for it in (down, across)]
        tiles = np.where(self._sound[self._tiles], self._tiles, -1)
        runs = self._starts, tiles, self._corners, self._nodes
        _interpolate(self._rows, self._columns, *runs, *weights, x, y)
        if not self._sound.all():
            rest = np.flatnonzero(np.repeat(tiles < 0, np.diff(self._starts)))
            x[rest], y[rest] = self._exact(self._rows[rest] + down, self._columns[rest] + across)
        return x, y


@compiled
def _run_starts(rows: np.ndarray, columns: np.ndarray) -> np.ndarray:
    """Whether each cell is in another tile than the one before; and then a last True."""
    starts = np.ones(len(rows) + 1, np.bool_)
    for cell in range(len(rows) - 1):
        lower = np.floor(rows[cell] / TILE) != np.floor(rows[cell + 1] / TILE)
        aside = np.floor(columns[cell] / TILE) != np.floor(columns[cell + 1] / TILE)
        starts[cell + 1] = lower | aside
    return starts


@compiled
def _fitting(nodes: np.ndarray, weights: np.ndarray) -> np.ndarray:
    sound = np.ones(nodes.shape[1], np.bool_)
    for tile in range(len(sound)):
        for axis in range(2):
            exact = nodes[axis, tile]
            span = max(abs(exact[15] - exact[0]), abs(exact[12] - exact[3]))
            for check in range(4):
                found = _blend(weights, check % 2, _column(exact, weights, check // 2))
                error = abs(found - exact[16 + check])
                sound[tile] &= error * TILE <= TOLERANCE * span < np.inf
    return sound


@compiled
def _interpolate(
    rows: np.ndarray,
    columns: np.ndarray,
    starts: np.ndarray,
    tiles: np.ndarray,
    corners: np.ndarray,
    nodes: np.ndarray,
    down: np.ndarray,
    across: np.ndarray,
    x: np.ndarray,
    y: np.ndarray,
) -> None:
    xs = ys = (0.0, 0.0, 0.0, 0.0)
    for run in range(len(tiles)):
        tile, last = tiles[run], np.nan
        if tile < 0:
            continue
        top, left = corners[tile, 0], corners[tile, 1]
        x_nodes, y_nodes = nodes[0, tile], nodes[1, tile]
        for cell in range(np.uintp(starts[run]), np.uintp(starts[run + 1])):
            if columns[cell] != last:
                last = columns[cell]
                column = int(last - left)
                xs, ys = _column(x_nodes, across, column), _column(y_nodes, across, column)
            row = int(rows[cell] - top)
            x[cell], y[cell] = _blend(down, row, xs), _blend(down, row, ys)


@compiled
def _column(nodes: np.ndarray, weights: np.ndarray, column: int) -> tuple[float, ...]:
    """A tile's cubic down one column, as its values at the four rows of nodes."""
    return (
        _blend(weights, column, (nodes[0], nodes[4], nodes[8], nodes[12])),
        _blend(weights, column, (nodes[1], nodes[5], nodes[9], nodes[13])),
        _blend(weights, column, (nodes[2], nodes[6], nodes[10], nodes[14])),
        _blend(weights, column, (nodes[3], nodes[7], nodes[11], nodes[15])),
    )


@compiled
def _blend(weights: np.ndarray, position: int, four: tuple[float, ...]) -> float:
    at = np.uintp(position)
    first = weights[at, 0] * four[0] + weights[at, 1] * four[1]
    return first + (weights[at, 2] * four[2] + weights[at, 3] * four[3])
