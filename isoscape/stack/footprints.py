"""The parallelograms that cells cover in a finer source's pixels.

The cells of a small fixed tile share one, unless the projection bends or breaks within the tile.
"""

import numpy as np

from isoscape.grid import Grid
from isoscape.stack.cells import Cells
from isoscape.stack.mesh import Tiles

_TILE = 16
_MOST_CHANGE = 0.02
"""How much a side may change across a tile, as a share of its length."""
_LONGEST = 32
"""In nominal sides. A side that is longer has leapt a cut in the projection."""

_IN_TILE = _TILE * np.array([[0.5, 0.5], [0, 0], [0, 1], [1, 0], [1, 1]])
_IN_CELL = np.array([[0.5, 0.5], [1, 0.5], [0.5, 1]])


def footprints(cells: Cells, source: Grid) -> tuple[np.ndarray, np.ndarray]:
    """Parallelograms as (which, side, row or column), and which is each cell's."""
    tiles = Tiles.of(cells.rows, cells.columns, _TILE)
    first, right, below, last = _from_first(cells.grid, source, tiles.corners, _IN_TILE)
    sides = np.stack([below - first + last - right, right - first + last - below], 1) / (2 * _TILE)
    twist, bend = (first + last - right - below) / _TILE, (first + last + right + below) / 8
    change = np.maximum(np.hypot(*twist.T), np.hypot(*bend.T))
    shared = change <= _MOST_CHANGE * np.linalg.norm(sides, axis=2).min(axis=1)
    which = tiles.for_cells(np.arange(len(sides)))
    if not shared.all():
        alone = np.flatnonzero(tiles.for_cells(~shared))
        corners = np.column_stack([cells.rows[alone], cells.columns[alone]])
        halves = _from_first(cells.grid, source, corners, _IN_CELL)
        which[alone] = len(sides) + np.arange(len(alone))
        sides = np.concatenate([sides, 2 * halves.swapaxes(0, 1)])
    # A side that leaves the world's outline is NaN, and is not followed either.
    sides[~(np.abs(sides).max(axis=2) < _LONGEST * cells.grid.cell_km / source.cell_km)] = 0
    return sides, which


def _from_first(grid: Grid, source: Grid, corners: np.ndarray, places: np.ndarray) -> np.ndarray:
    """The way, in pixels, from the first place to each other: (place, corner, row or column)."""
    points = corners + places[:, None]
    found = source.from_lonlat(*grid.to_lonlat(*points.reshape(-1, 2).T))
    pixels = np.column_stack(found).reshape(points.shape)
    pixels[np.isinf(pixels)] = np.nan
    ways = pixels[1:] - pixels[0]
    if period := source.period:
        ways[..., 1] -= period * np.rint(ways[..., 1] / period)
    return ways
