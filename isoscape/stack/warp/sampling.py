"""A source's values at cells. A value depends on no other cell, so chunking cannot matter.

The cells of a small fixed tile share one, unless the projection bends or breaks within the tile.
"""

import itertools
from functools import lru_cache, partial
from typing import Any, Literal, NamedTuple, TypeAlias

import numpy as np
from numpy.typing import DTypeLike
from rasterio.windows import Window

from isoscape.grid import Grid
from isoscape.stack.warp.cells import Cells, Source, padded, pieces
from isoscape.stack.warp.mesh import Tiles
from isoscape.stack.warp.resampling import area_means, area_modes, bilinear, nearest, stencil

Method: TypeAlias = Literal["nearest", "bilinear", "average", "mode"]

MUCH_FINER = 2
"""A source is averaged when a cell is at least this many of its pixels wide."""

_KERNELS = {"nearest": nearest, "bilinear": bilinear, "average": area_means, "mode": area_modes}
_TILE = 16
_MOST_CHANGE = 0.02
"""How much a side may change across a tile, as a share of its length."""
_LONGEST = 32
"""In nominal sides. A side that is longer has leapt a cut in the projection."""

_IN_TILE = _TILE * np.array([[0.5, 0.5], [0, 0], [0, 1], [1, 0], [1, 1]])
_IN_CELL = np.array([[0.5, 0.5], [1, 0.5], [0.5, 1]])
_SIDE = 128
_BLOCKS_KEPT = 32


class _Piece(NamedTuple):
    """Some cells, the window that they need, and what a kernel needs to know of them."""

    cells: np.ndarray | slice
    window: Window
    places: tuple


def choose_method(pixels_per_side: float, *, categorical: bool) -> Method:
    """How to resample a source with so many pixels along a cell's side."""
    if pixels_per_side >= MUCH_FINER * (1 - 1e-6):
        return "mode" if categorical else "average"
    return "nearest" if categorical else "bilinear"


def warp(source: Source, cells: Cells, method: Method, dtype: DTypeLike = np.float32) -> np.ndarray:
    """A value per cell; NaN where the source has none."""
    found = _pieces(cells, source.grid, method)
    if len(found) == 1 and isinstance(found[0].cells, slice):
        return _sampled(source, found[0], method).astype(dtype, copy=False)
    values = np.full(len(cells), np.nan, dtype)
    for piece in found:
        values[piece.cells] = _sampled(source, piece, method)
    return values


def _sampled(source: Source, piece: _Piece, method: Method) -> np.ndarray:
    return _KERNELS[method](source.read(piece.window), *piece.places)


def _pieces(cells: Cells, grid: Grid, method: Method) -> list[_Piece]:
    """Where cells lie on a source's grid. All layers on that grid share the answer."""
    split = _areas if method in ("average", "mode") else _points
    return cells.once((split, grid), partial(split, cells, grid))


def _points(cells: Cells, grid: Grid) -> list[_Piece]:
    rows, columns = cells.positions(grid)
    found = []
    for index, window in pieces(rows, columns, (cells.grid.cell_km / grid.cell_km) ** 2):
        window = padded(window, 1, 1)
        found.append(_Piece(index, window, stencil(rows[index], columns[index], window)))
    return found


def _areas(cells: Cells, grid: Grid) -> list[_Piece]:
    (rows, columns), (sides, which) = cells.positions(grid), footprints(cells, grid)
    extents, found = np.abs(sides).sum(axis=1), []
    for index, window in pieces(rows, columns, (cells.grid.cell_km / grid.cell_km) ** 2):
        used = np.zeros(len(sides), bool)
        used[which[index]] = True
        window = padded(window, *(extents[used].max(axis=0) / 2 + 1))
        places = (window.row_off, window.col_off), rows[index], columns[index], which[index], sides
        found.append(_Piece(index, window, places))
    return found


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


class Blocks:
    """See `cells.Source`. Threads share the blocks, and a pickle leaves them behind."""

    def __init__(self, source: Source) -> None:
        self.source, self.grid = source, source.grid
        self._block = lru_cache(_BLOCKS_KEPT)(partial(_block, source))

    def __reduce__(self) -> tuple[Any, ...]:
        return type(self), (self.source,)

    def read(self, window: Window) -> np.ndarray:
        rows, columns = _parts(window.row_off, window.height), _parts(window.col_off, window.width)
        if len(rows) * len(columns) > _BLOCKS_KEPT / 2:
            return self.source.read(window)
        dtype = self._block(rows[0][0], columns[0][0]).dtype
        pixels = np.empty((window.height, window.width), dtype)
        for down, across in itertools.product(rows, columns):
            pixels[down[2], across[2]] = self._block(down[0], across[0])[down[1], across[1]]
        return pixels


def _block(source: Source, top: int, left: int) -> np.ndarray:
    return source.read(Window(left, top, _SIDE, _SIDE))


def _parts(start: int, length: int) -> list[tuple[int, slice, slice]]:
    """Each block that a span meets: where it starts, and their overlap in it and in the span."""
    parts = []
    for first in range(start - start % _SIDE, start + length, _SIDE):
        low, high = max(first, start), min(first + _SIDE, start + length)
        parts.append((first, slice(low - first, high - first), slice(low - start, high - start)))
    return parts
