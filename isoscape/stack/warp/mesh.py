"""A map projection at many cells, from its exact values at a few points around them.

The grid is cut into fixed tiles, and a cubic is laid through 4 x 4 points of each. So a cell's
result depends on no other cell. A tile where the cubic misses the exact values, as at the
antimeridian, a pole, the world's outline or a cut in the projection, is transformed exactly.
"""

from collections.abc import Callable
from typing import NamedTuple, TypeAlias

import numpy as np

from isoscape.runtime.kernels.compiling import in_place

Pair: TypeAlias = tuple[np.ndarray, np.ndarray]
Transform: TypeAlias = Callable[[np.ndarray, np.ndarray], Pair]
"""From rows and columns to two coordinates."""

TILE = 32
TOLERANCE = 1e-5
"""In cells: a centimetre on a grid of 1 km."""

_NODES = np.linspace(0, TILE, 4)
# A cubic errs most in its outer thirds.
_CHECKS = np.array([4.0, TILE - 4.0])
_POINTS = np.hstack([np.reshape(np.meshgrid(it, it)[::-1], (2, -1)) for it in (_NODES, _CHECKS)])
"""The rows and columns, within a tile, of its nodes and then its checks, row by row."""


def _weights(positions: np.ndarray) -> np.ndarray:
    """Lagrange's weights of the four nodes, for each position along a tile."""
    weights = np.ones((len(positions), 4))
    for node, other in np.argwhere(~np.eye(4, dtype=bool)):
        weights[:, node] *= (positions - _NODES[other]) / (_NODES[node] - _NODES[other])
    return weights


_AT_CHECKS, _AT_CENTRES = _weights(_CHECKS), _weights(np.arange(TILE) + 0.5)


class Tiles(NamedTuple):
    """The fixed squares of a grid that hold some cells. A run is successive cells in one."""

    corners: np.ndarray
    """(tile, top or left)."""
    starts: np.ndarray
    """Each run's first cell, and then the count of them all."""
    of_runs: np.ndarray

    @classmethod
    def of(cls, rows: np.ndarray, columns: np.ndarray, side: int) -> "Tiles":
        """The side is a power of two. Rows and columns are whole numbers, or not finite."""
        _mark_starts(rows, columns, 1 / side, is_start := np.ones(len(rows) + 1, bool))
        starts = np.flatnonzero(is_start)
        corners = np.floor(np.column_stack([rows[starts[:-1]], columns[starts[:-1]]]) / side) * side
        corners[np.isinf(corners)] = np.nan
        distinct, of_runs = np.unique(corners.view(complex).ravel(), return_inverse=True)
        return cls(distinct.view(float).reshape(-1, 2), starts, of_runs)

    def for_cells(self, by_tile: np.ndarray) -> np.ndarray:
        """Each cell's tile's entry."""
        return np.repeat(by_tile[self.of_runs], np.diff(self.starts))


def at_centres(rows: np.ndarray, columns: np.ndarray, exact: Transform) -> Pair:
    """A transform at the centres of some cells."""
    tiles = Tiles.of(rows, columns, TILE)
    points = tiles.corners[:, :, None] + _POINTS
    nodes = np.stack(exact(points[:, 0].ravel(), points[:, 1].ravel()))
    nodes = nodes.reshape(2, len(points), _POINTS.shape[1])
    x, y, sound = np.empty(len(rows)), np.empty(len(rows)), np.ones(len(points), bool)
    _check(nodes, _AT_CHECKS, sound)
    _interpolate(rows, columns, *tiles, sound, nodes, _AT_CENTRES, x, y)
    if not sound.all():
        rest = np.flatnonzero(tiles.for_cells(~sound))
        x[rest], y[rest] = exact(rows[rest] + 0.5, columns[rest] + 0.5)
    return x, y


@in_place
def _mark_starts(rows: np.ndarray, columns: np.ndarray, scale: float, starts: np.ndarray) -> None:
    for cell in range(len(rows) - 1):
        lower = np.floor(rows[cell] * scale) != np.floor(rows[cell + 1] * scale)
        aside = np.floor(columns[cell] * scale) != np.floor(columns[cell + 1] * scale)
        starts[cell + 1] = lower | aside


@in_place
def _check(nodes: np.ndarray, weights: np.ndarray, sound: np.ndarray) -> None:
    for tile in range(len(sound)):
        for axis in range(2):
            exact = nodes[axis, tile]
            span = max(abs(exact[15] - exact[0]), abs(exact[12] - exact[3]))
            for check in range(4):
                found = _blend(weights, check % 2, _row(exact, weights, check // 2))
                error = abs(found - exact[16 + check])
                sound[tile] &= error * TILE <= TOLERANCE * span < np.inf


@in_place
def _interpolate(
    rows: np.ndarray,
    columns: np.ndarray,
    corners: np.ndarray,
    starts: np.ndarray,
    tiles: np.ndarray,
    sound: np.ndarray,
    nodes: np.ndarray,
    weights: np.ndarray,
    x: np.ndarray,
    y: np.ndarray,
) -> None:
    xs = ys = (0.0, 0.0, 0.0, 0.0)
    for run in range(len(tiles)):
        tile, last = tiles[run], np.nan
        if not sound[tile]:
            continue
        top, left = corners[tile, 0], corners[tile, 1]
        x_nodes, y_nodes = nodes[0, tile], nodes[1, tile]
        for cell in range(np.uintp(starts[run]), np.uintp(starts[run + 1])):
            if rows[cell] != last:
                last = rows[cell]
                row = int(last - top)
                xs, ys = _row(x_nodes, weights, row), _row(y_nodes, weights, row)
            column = int(columns[cell] - left)
            x[cell], y[cell] = _blend(weights, column, xs), _blend(weights, column, ys)


@in_place
def _row(nodes: np.ndarray, weights: np.ndarray, row: int) -> tuple[float, ...]:
    """A tile's cubic along one row, as its values at the four columns of nodes."""
    return (
        _blend(weights, row, (nodes[0], nodes[4], nodes[8], nodes[12])),
        _blend(weights, row, (nodes[1], nodes[5], nodes[9], nodes[13])),
        _blend(weights, row, (nodes[2], nodes[6], nodes[10], nodes[14])),
        _blend(weights, row, (nodes[3], nodes[7], nodes[11], nodes[15])),
    )


@in_place
def _blend(weights: np.ndarray, position: int, four: tuple[float, ...]) -> float:
    at = np.uintp(position)
    first = weights[at, 0] * four[0] + weights[at, 1] * four[1]
    return first + (weights[at, 2] * four[2] + weights[at, 3] * four[3])
