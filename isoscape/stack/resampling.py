"""The kernels that take cells' values from a window of pixels, which are NaN for no data."""

import numpy as np
from rasterio.windows import Window

from isoscape.runtime.compiling import compiled
from isoscape.stack.mesh import Pair

_MOST_POINTS_PER_SIDE = 256
_FRACTION_BITS = 32
_PIXEL = 2.0**_FRACTION_BITS


def stencil(rows: np.ndarray, columns: np.ndarray, window: Window) -> tuple[np.ndarray, ...]:
    """For each position, the first of the four pixels around it, and how far past that it lies.

    The pixel is a flat index in the window, which has a pixel to spare on each side.
    """
    corners, (down, across) = np.empty(len(rows), np.uint32), np.empty((2, len(rows)), np.float32)
    _stencil(rows, columns, window.row_off, window.col_off, window.width, corners, down, across)
    return corners, down, across


@compiled
def _stencil(
    rows: np.ndarray,
    columns: np.ndarray,
    top: int,
    left: int,
    width: int,
    corners: np.ndarray,
    down: np.ndarray,
    across: np.ndarray,
) -> None:
    for cell in range(len(rows)):
        row, column = np.floor(rows[cell] - 0.5), np.floor(columns[cell] - 0.5)
        corners[cell] = np.int32((row - top) * width + (column - left))
        down[cell] = _rounded(rows[cell] - 0.5 - row)
        across[cell] = _rounded(columns[cell] - 0.5 - column)


@compiled
def _rounded(share: float) -> float:
    """Downwards to what float32 holds, so that a position stays within its own pixel."""
    return np.floor(share * 2.0**24) * 2.0**-24


@compiled
def nearest(
    pixels: np.ndarray, corners: np.ndarray, down: np.ndarray, across: np.ndarray
) -> np.ndarray:
    """The pixel that holds each position of a `stencil`."""
    flat, width, values = pixels.ravel(), pixels.shape[1], np.empty(len(down), pixels.dtype)
    for cell in range(len(down)):
        own = corners[cell] + width * (down[cell] >= 0.5) + (across[cell] >= 0.5)
        values[cell] = flat[np.uintp(own)]
    return values


@compiled
def bilinear(
    pixels: np.ndarray, corners: np.ndarray, down: np.ndarray, across: np.ndarray
) -> np.ndarray:
    """Beside a gap the valid pixels share the weight; a cell whose own pixel is a gap has none."""
    flat, values = pixels.ravel(), np.empty(len(down), np.float32)
    one, width = np.uintp(1), np.uintp(pixels.shape[1])
    for cell in range(len(down)):
        first = np.uintp(corners[cell])
        four = flat[first], flat[first + one], flat[first + width], flat[first + width + one]
        upper = four[0] + (four[1] - four[0]) * across[cell]
        value = upper + (four[2] + (four[3] - four[2]) * across[cell] - upper) * down[cell]
        values[cell] = _beside_gap(four, down[cell], across[cell]) if np.isnan(value) else value
    return values


@compiled
def _beside_gap(four: tuple[float, ...], down: float, across: float) -> float:
    if np.isnan(four[2 * (down >= 0.5) + (across >= 0.5)]):
        return np.float32(np.nan)
    total = weights = 0.0
    for corner in range(4):
        if not np.isnan(four[corner]):
            weight = (down if corner // 2 else 1 - down) * (across if corner % 2 else 1 - across)
            total, weights = total + weight * four[corner], weights + weight
    return np.float32(total / weights)


@compiled
def sides_of(
    centres: Pair, below: Pair, beside: Pair, period: int, longest: float
) -> tuple[np.ndarray, float, float]:
    """Each cell as a parallelogram of pixels, and the greatest height and width of any.

    `below` and `beside` are the middles of two of its edges. The result is (cell, side, row or
    column).
    """
    sides, height, width = np.empty((len(centres[0]), 2, 2)), 0.0, 0.0
    for cell in range(len(sides)):
        for side in range(2):
            edge = beside if side else below
            down, across = edge[0][cell] - centres[0][cell], edge[1][cell] - centres[1][cell]
            if period and abs(across) > period / 2:
                across -= period * np.rint(across / period)
            # A side that leaves the world's outline, or leaps a cut in the projection, is dropped.
            if not (abs(down) < longest and abs(across) < longest):
                down = across = 0.0
            sides[cell, side, 0], sides[cell, side, 1] = 2 * down, 2 * across
        height = max(height, abs(sides[cell, 0, 0]) + abs(sides[cell, 1, 0]))
        width = max(width, abs(sides[cell, 0, 1]) + abs(sides[cell, 1, 1]))
    return sides, height, width


@compiled
def area_means(
    pixels: np.ndarray,
    origin: tuple[int, int],
    rows: np.ndarray,
    columns: np.ndarray,
    sides: np.ndarray,
) -> np.ndarray:
    """The mean of points spread over each cell, at most a pixel apart."""
    flat, width, values = pixels.ravel(), pixels.shape[1], np.empty(len(rows), pixels.dtype)
    for cell in range(len(rows)):
        first, down, across = _points(origin, rows[cell], columns[cell], sides, cell)
        total, count = 0.0, 0
        for line in range(down[0]):
            row, column = first[0] + line * down[1], first[1] + line * down[2]
            # A sum for each line, so that the processor can work on several lines at once.
            part = 0.0
            for _ in range(across[0]):
                value = flat[_index(row, column, width)]
                if not np.isnan(value):
                    part, count = part + value, count + 1
                row, column = row + across[1], column + across[2]
            total += part
        values[cell] = total / count
    return values


@compiled
def area_modes(
    pixels: np.ndarray,
    origin: tuple[int, int],
    rows: np.ndarray,
    columns: np.ndarray,
    sides: np.ndarray,
) -> np.ndarray:
    """The commonest class at the points of `area_means`."""
    flat, width, values = pixels.ravel(), pixels.shape[1], np.empty(len(rows), pixels.dtype)
    found = np.empty(_MOST_POINTS_PER_SIDE**2, pixels.dtype)
    for cell in range(len(rows)):
        first, down, across = _points(origin, rows[cell], columns[cell], sides, cell)
        count = 0
        for line in range(down[0]):
            row, column = first[0] + line * down[1], first[1] + line * down[2]
            for _ in range(across[0]):
                found[np.uintp(count)] = value = flat[_index(row, column, width)]
                count += not np.isnan(value)
                row, column = row + across[1], column + across[2]
        values[cell] = _commonest(found, count)
    return values


@compiled(inline="always")
def _points(
    origin: tuple[int, int], row: float, column: float, sides: np.ndarray, cell: int
) -> tuple[tuple[int, ...], ...]:
    """A cell's first point; then, along each side, the count of points and the step between them.

    They are in fixed point, where moving the window's origin rounds nothing.
    """
    down = _steps(sides[cell, 0, 0], sides[cell, 0, 1])
    across = _steps(sides[cell, 1, 0], sides[cell, 1, 1])
    top = _fixed(row, origin[0]) - ((down[0] - 1) * down[1] + (across[0] - 1) * across[1]) // 2
    left = _fixed(column, origin[1]) - ((down[0] - 1) * down[2] + (across[0] - 1) * across[2]) // 2
    return (top, left), down, across


@compiled
def _steps(rows: float, columns: float) -> tuple[int, int, int]:
    count = min(max(np.ceil(np.sqrt(rows**2 + columns**2) - 1e-3), 1.0), _MOST_POINTS_PER_SIDE)
    scale = _PIXEL / count
    return int(count), int(rows * scale), int(columns * scale)


@compiled
def _fixed(position: float, origin: int) -> int:
    whole = np.floor(position)
    return ((int(whole) - origin) << _FRACTION_BITS) + int((position - whole) * _PIXEL)


@compiled
def _index(row: int, column: int, width: int) -> np.uintp:
    return np.uintp((row >> _FRACTION_BITS) * width + (column >> _FRACTION_BITS))


@compiled(inline="always")
def _commonest(found: np.ndarray, count: int) -> float:
    """Ties go to the class that was met first, not to a code. Overwrites `found`."""
    commonest, most = np.nan, 0
    while count > most:
        code, others = found[0], 0
        for point in range(count):
            found[np.uintp(others)] = value = found[point]
            others += value != code
        if count - others > most:
            commonest, most = code, count - others
        count = others
    return commonest
