"""A source's values at cells. Every cell is transformed exactly, so chunking cannot matter."""

from typing import Literal, TypeAlias

import numpy as np
from numpy.typing import DTypeLike

from isoscape.runtime.compiling import compiled
from isoscape.stack.cells import Cells, Source, padded, pieces

Method: TypeAlias = Literal["nearest", "bilinear", "average", "mode"]

MUCH_FINER = 2
"""A source is averaged when a cell is at least this many of its pixels wide."""

_MOST_POINTS_PER_SIDE = 256


def choose_method(pixels_per_side: float, *, categorical: bool) -> Method:
    """How to resample a source with so many pixels along a cell's side."""
    if pixels_per_side >= MUCH_FINER * (1 - 1e-6):
        return "mode" if categorical else "average"
    return "nearest" if categorical else "bilinear"


def warp(source: Source, cells: Cells, method: Method, dtype: DTypeLike = np.float32) -> np.ndarray:
    """A value per cell; NaN where the source has none."""
    rows, columns = cells.positions(source.grid)
    per_side = cells.grid.cell_km / source.grid.cell_km
    by_area = method in ("average", "mode")
    sides = _sides(source, cells, per_side) if by_area else None
    values = np.full(len(cells), np.nan, dtype)
    for index, window in pieces(rows, columns, per_side**2):
        if sides is None:
            window = padded(window, 1, 1)
            sample, options = bilinear if method == "bilinear" else _nearest, ()
        else:
            spans = np.abs(sides[index]).sum(axis=1).max(axis=0)
            window = padded(window, *(spans / 2 + 1))
            sample, options = _over_area, (sides[index], method == "mode")  # type: ignore[assignment]
        origin = (window.row_off, window.col_off)
        values[index] = sample(source.read(window), origin, rows[index], columns[index], *options)
    return values


def _sides(source: Source, cells: Cells, per_side: float) -> np.ndarray:
    """Each cell as a parallelogram in the source's pixels: (cell, side, row or column)."""
    centres = np.stack(cells.positions(source.grid), axis=-1)
    edges = [cells.positions(source.grid, *step) for step in ((0.5, 0), (0, 0.5))]
    with np.errstate(invalid="ignore"):
        halves = np.stack([np.stack(edge, axis=-1) - centres for edge in edges], axis=1)
    if period := source.grid.period:
        halves[..., 1] -= period * np.rint(halves[..., 1] / period)
    # A side that leaves the world's outline, or leaps a cut in the projection, is not followed.
    halves[~(np.abs(halves).max(axis=2) < 16 * per_side)] = 0
    return 2 * halves


@compiled
def _nearest(
    pixels: np.ndarray, origin: tuple[int, int], rows: np.ndarray, columns: np.ndarray
) -> np.ndarray:
    values = np.empty(len(rows), pixels.dtype)
    for cell in range(len(rows)):
        values[cell] = _pixel(pixels, origin, rows[cell], columns[cell])
    return values


@compiled(inline="always")
def _pixel(pixels: np.ndarray, origin: tuple[int, int], row: float, column: float) -> float:
    down, across = int(np.floor(row)) - origin[0], int(np.floor(column)) - origin[1]
    return pixels[np.uintp(down), np.uintp(across)]


@compiled
def bilinear(
    pixels: np.ndarray, origin: tuple[int, int], rows: np.ndarray, columns: np.ndarray
) -> np.ndarray:
    """Beside a gap the valid pixels share the weight; a cell whose own pixel is a gap has none."""
    values = np.empty(len(rows), np.float32)
    for cell in range(len(rows)):
        top, left = np.floor(rows[cell] - 0.5), np.floor(columns[cell] - 0.5)
        down, across = rows[cell] - 0.5 - top, columns[cell] - 0.5 - left
        row, column = np.uintp(int(top) - origin[0]), np.uintp(int(left) - origin[1])
        below, beside = row + np.uintp(1), column + np.uintp(1)
        corners = (
            np.float64(pixels[row, column]),
            np.float64(pixels[row, beside]),
            np.float64(pixels[below, column]),
            np.float64(pixels[below, beside]),
        )
        upper = corners[0] + (corners[1] - corners[0]) * across
        value = upper + (corners[2] + (corners[3] - corners[2]) * across - upper) * down
        if np.isnan(value) and not np.isnan(_pixel(pixels, origin, rows[cell], columns[cell])):
            value = _beside_gap(corners, down, across)
        values[cell] = value
    return values


@compiled
def _beside_gap(corners: tuple[float, ...], down: float, across: float) -> float:
    total = weights = 0.0
    for corner in range(4):
        if not np.isnan(corners[corner]):
            weight = (down if corner // 2 else 1 - down) * (across if corner % 2 else 1 - across)
            total, weights = total + weight * corners[corner], weights + weight
    return total / weights


@compiled
def _over_area(
    pixels: np.ndarray,
    origin: tuple[int, int],
    rows: np.ndarray,
    columns: np.ndarray,
    sides: np.ndarray,
    by_vote: bool,
) -> np.ndarray:
    """The mean or the mode of points spread over each cell, at most a pixel apart."""
    values = np.full(len(rows), np.nan, pixels.dtype)
    found = np.empty(_MOST_POINTS_PER_SIDE**2)
    votes = np.empty(len(found), np.int32)
    for cell in range(len(rows)):
        down, across = sides[cell, 0], sides[cell, 1]
        n_down, n_across, count = _points_along(down), _points_along(across), 0
        for step_down in range(n_down):
            share = (step_down + 0.5) / n_down - 0.5
            row, column = rows[cell] + share * down[0], columns[cell] + share * down[1]
            for step_across in range(n_across):
                share = (step_across + 0.5) / n_across - 0.5
                value = _pixel(pixels, origin, row + share * across[0], column + share * across[1])
                found[count] = value
                count += not np.isnan(value)
        if count:
            values[cell] = _commonest(found[:count], votes) if by_vote else found[:count].mean()
    return values


@compiled
def _points_along(side: np.ndarray) -> int:
    return min(max(int(np.ceil(np.hypot(side[0], side[1]) - 1e-3)), 1), _MOST_POINTS_PER_SIDE)


@compiled
def _commonest(found: np.ndarray, votes: np.ndarray) -> float:
    """Ties go to the class that was met first, not to a code. Reorders `found`."""
    classes = 0
    for code in found:
        slot = 0
        while slot < classes and found[slot] != code:
            slot += 1
        if slot == classes:
            found[slot], votes[slot], classes = code, 0, classes + 1
        votes[slot] += 1
    return found[votes[:classes].argmax()]
