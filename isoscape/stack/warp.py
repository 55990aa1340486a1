"""A source's values at cells. A value depends on no other cell, so chunking cannot matter."""

from functools import partial
from typing import Literal, NamedTuple, TypeAlias

import numpy as np
from numpy.typing import DTypeLike
from rasterio.windows import Window

from isoscape.grid import Grid
from isoscape.stack.cells import Cells, Source, padded, pieces
from isoscape.stack.footprints import footprints
from isoscape.stack.resampling import area_means, area_modes, bilinear, nearest, stencil

Method: TypeAlias = Literal["nearest", "bilinear", "average", "mode"]

MUCH_FINER = 2
"""A source is averaged when a cell is at least this many of its pixels wide."""

_KERNELS = {"nearest": nearest, "bilinear": bilinear, "average": area_means, "mode": area_modes}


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
