"""The kernels that take cells' values from a window of pixels, which are NaN for no data."""

import numpy as np
from rasterio.windows import Window

from isoscape.runtime.kernels.compiling import compiled, in_place, inlined

_MOST_POINTS_PER_SIDE = 256
_MOST_POINTS = _MOST_POINTS_PER_SIDE**2
_CELLS_AT_ONCE = 256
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


def bilinear(
    pixels: np.ndarray, corners: np.ndarray, down: np.ndarray, across: np.ndarray
) -> np.ndarray:
    """Beside a gap the valid pixels share the weight; a cell whose own pixel is a gap has none."""
    values, fours = np.empty(len(down), np.float32), np.empty(4 * _CELLS_AT_ONCE, pixels.dtype)
    _interpolate(pixels, corners, down, across, fours, values)
    return values


@in_place
def _interpolate(
    pixels: np.ndarray,
    corners: np.ndarray,
    down: np.ndarray,
    across: np.ndarray,
    fours: np.ndarray,
    values: np.ndarray,
) -> None:
    """The pixels are fetched in a loop of their own, so that the arithmetic is vectorised."""
    for start in range(0, len(down), _CELLS_AT_ONCE):
        _fetch(pixels, corners[start : start + _CELLS_AT_ONCE], fours)
        _blend(fours, down[start:], across[start:], values[start : start + _CELLS_AT_ONCE])


@in_place
def _fetch(pixels: np.ndarray, corners: np.ndarray, fours: np.ndarray) -> None:
    one, width = np.uintp(1), np.uintp(pixels.shape[1])
    for cell in range(len(corners)):
        first, flat = np.uintp(corners[cell]), pixels.flat
        four = flat[first], flat[first + one], flat[first + width], flat[first + width + one]
        fours[4 * cell], fours[4 * cell + 1], fours[4 * cell + 2], fours[4 * cell + 3] = four


@in_place
def _blend(fours: np.ndarray, down: np.ndarray, across: np.ndarray, values: np.ndarray) -> None:
    has_gap = False
    for cell in range(len(values)):
        four = _four(fours, cell)
        upper = four[0] + (four[1] - four[0]) * across[cell]
        value = upper + (four[2] + (four[3] - four[2]) * across[cell] - upper) * down[cell]
        values[cell], has_gap = value, has_gap | np.isnan(value)
    for cell in range(len(values) if has_gap else 0):
        if np.isnan(values[cell]):
            values[cell] = _beside_gap(_four(fours, cell), down[cell], across[cell])


@inlined
def _four(fours: np.ndarray, cell: int) -> tuple[float, ...]:
    return fours[4 * cell], fours[4 * cell + 1], fours[4 * cell + 2], fours[4 * cell + 3]


@compiled
def _beside_gap(four: tuple[float, ...], down: float, across: float) -> np.float32:
    if np.isnan(four[2 * (down >= 0.5) + (across >= 0.5)]):
        return np.float32(np.nan)
    total = weights = 0.0
    for corner in range(4):
        if not np.isnan(four[corner]):
            weight = (down if corner // 2 else 1 - down) * (across if corner % 2 else 1 - across)
            total, weights = total + weight * four[corner], weights + weight
    return np.float32(total / weights)


@compiled
def area_means(
    pixels: np.ndarray,
    origin: tuple[int, int],
    rows: np.ndarray,
    columns: np.ndarray,
    which: np.ndarray,
    sides: np.ndarray,
) -> np.ndarray:
    """The mean of points spread over each cell's footprint, at most a pixel apart."""
    flat, width, values = pixels.ravel(), pixels.shape[1], np.empty(len(rows), pixels.dtype)
    down, across = np.empty(_MOST_POINTS, np.int64), np.empty(_MOST_POINTS, np.int64)
    footprint, points = -1, 0
    for cell in range(len(rows)):
        if which[cell] != footprint:
            footprint, points = which[cell], _spread(sides, which[cell], down, across)
        row, column = _fixed(rows[cell], origin[0]), _fixed(columns[cell], origin[1])
        total, count = 0.0, points
        for point in range(points):
            total += flat[_index(row + down[point], column + across[point], width)]
        # Gaps are rare, and looking for them at every point would double the time.
        if np.isnan(total):
            total, count = 0.0, 0
            for point in range(points):
                value = flat[_index(row + down[point], column + across[point], width)]
                total += 0.0 if np.isnan(value) else value
                count += not np.isnan(value)
        values[cell] = total / count
    return values


@compiled
def area_modes(
    pixels: np.ndarray,
    origin: tuple[int, int],
    rows: np.ndarray,
    columns: np.ndarray,
    which: np.ndarray,
    sides: np.ndarray,
) -> np.ndarray:
    """The commonest class at the points of `area_means`."""
    flat, width, values = pixels.ravel(), pixels.shape[1], np.empty(len(rows), pixels.dtype)
    down, across = np.empty(_MOST_POINTS, np.int64), np.empty(_MOST_POINTS, np.int64)
    found, footprint, points = np.empty(_MOST_POINTS, pixels.dtype), -1, 0
    commonest = pixels.dtype.type(np.nan)
    for cell in range(len(rows)):
        if which[cell] != footprint:
            footprint, points = which[cell], _spread(sides, which[cell], down, across)
        row, column = _fixed(rows[cell], origin[0]), _fixed(columns[cell], origin[1])
        # Most cells have a class in most of their points, and it is the cell before's.
        votes = 0
        for point in range(points):
            found[point] = flat[_index(row + down[point], column + across[point], width)]
            votes += found[point] == commonest
        if 2 * votes <= points:
            commonest = _commonest(found, points)
        values[cell] = commonest
    return values


@compiled
def _spread(sides: np.ndarray, footprint: int, down: np.ndarray, across: np.ndarray) -> int:
    """Put the ways from a footprint's centre to its points in the arrays, and count them."""
    a, b = sides[footprint, 0, 0], sides[footprint, 0, 1]
    c, d = sides[footprint, 1, 0], sides[footprint, 1, 1]
    lines, steps = _points_along(a, b), _points_along(c, d)
    for line in range(lines):
        first = (line + 0.5) / lines - 0.5
        for step in range(steps):
            second, point = (step + 0.5) / steps - 0.5, np.uintp(line * steps + step)
            down[point] = (first * a + second * c) * _PIXEL
            across[point] = (first * b + second * d) * _PIXEL
    return lines * steps


@compiled
def _points_along(rows: float, columns: float) -> int:
    length = np.sqrt(rows * rows + columns * columns)
    return int(min(max(np.ceil(length - 1e-3), 1.0), _MOST_POINTS_PER_SIDE))


@compiled
def _fixed(position: float, origin: int) -> int:
    """In fixed point, where moving the window's origin rounds nothing."""
    whole = np.floor(position)
    return ((int(whole) - origin) << _FRACTION_BITS) + int((position - whole) * _PIXEL)


@compiled
def _index(row: int, column: int, width: int) -> np.uintp:
    return np.uintp((row >> _FRACTION_BITS) * width + (column >> _FRACTION_BITS))


@compiled
def _commonest(found: np.ndarray, count: int) -> float:
    """Ties go to the class that was met first, not to a code. Overwrites `found`."""
    gap = found.dtype.type(np.nan)
    commonest, most, left = gap, 0, count
    for first in range(count):
        code = found[first]
        if np.isnan(code):
            continue
        votes = 0
        for point in range(np.uintp(first), np.uintp(count)):
            same = found[point] == code
            found[point] = gap if same else found[point]
            votes += same
        if votes > most:
            commonest, most = code, votes
        left -= votes
        if left <= most:
            break
    return commonest
