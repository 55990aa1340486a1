"""Cells: any set of a grid's cells, and what has been worked out for them so far."""

from collections.abc import Callable, Hashable, Iterator
from functools import partial
from typing import Any, NamedTuple, Protocol, TypeVar

import numpy as np
from rasterio.windows import Window

from isoscape.grid import LONLAT, Grid, apply_affine, is_geographic, is_lonlat, project, same_crs
from isoscape.runtime.kernels.compiling import compiled, in_place, inlined
from isoscape.stack.warp.mesh import Pair, at_centres

_Result = TypeVar("_Result")
_ALL = slice(None)
_FARTHEST_PIXEL = 2.0**40
_BAND_ROWS, _STRIP_COLUMNS = 64, 8


class Layer(Protocol):
    """A covariate. A cell's value depends on that cell alone, never on the others in the set."""

    @property
    def name(self) -> str: ...

    def compute(self, cells: "Cells") -> np.ndarray:
        """A value per cell, NaN where there is none. See `layers.dtype_of`."""


class Source(Protocol):
    """Pixels that can be read by window: a raster file, or polygons as they are rasterised."""

    @property
    def grid(self) -> Grid: ...

    def read(self, window: Window) -> np.ndarray:
        """Pixels, NaN for no data. The window may reach past the grid's edges."""


class Cells:
    """A chunk's cells and a sample table's cells are both these, so their values cannot differ.

    Layers that share a source grid, or an input layer, share that work through this object.
    """

    def __init__(self, grid: Grid, rows: np.ndarray, columns: np.ndarray) -> None:
        self.grid, self.rows, self.columns = grid, _floats(rows), _floats(columns)
        self.filled_km = np.zeros(len(rows), np.float32)
        """The farthest that any layer so far has reached to fill each cell."""
        self._known: dict[Hashable, Any] = {}

    @classmethod
    def holding(cls, grid: Grid, lon: np.ndarray, lat: np.ndarray) -> "Cells":
        """The cells that hold some points, whether inside the grid's edges or not."""
        rows, columns = grid.from_lonlat(np.asarray(lon, float), np.asarray(lat, float))
        return cls(grid, np.floor(rows), np.floor(columns))

    @classmethod
    def of_window(cls, grid: Grid, window: Window, flat: np.ndarray) -> "Cells":
        """The cells at some flat indices of a window."""
        return cls(grid, *_unravel(flat, window.width, window.row_off, window.col_off))

    @property
    def lon(self) -> np.ndarray:
        """The centres' longitudes; NaN outside the world's outline."""
        return self._centres(LONLAT)[0]

    @property
    def lat(self) -> np.ndarray:
        """The centres' latitudes."""
        return self._centres(LONLAT)[1]

    def __len__(self) -> int:
        return len(self.rows)

    def __reduce__(self) -> tuple[Any, ...]:
        return type(self), (self.grid, self.rows, self.columns)

    def once(self, key: Hashable, compute: Callable[[], _Result]) -> _Result:
        """Something about these cells that several layers need."""
        if key not in self._known:
            self._known[key] = compute()
        return self._known[key]

    def values(self, layer: Layer) -> np.ndarray:
        """A layer's values here."""
        return self.once(layer.name, lambda: layer.compute(self))

    def positions(self, source: Grid, index: np.ndarray | slice = _ALL) -> Pair:
        """The fractional rows and columns, on another grid, of some or all of the centres."""
        if source == self.grid:
            return self.rows[index] + 0.5, self.columns[index] + 0.5
        x, y = self._centres(LONLAT if is_lonlat(source.crs) else source.crs)
        inverse = tuple(map(float, (~source.transform)[:6]))
        return _on_grid(x[index], y[index], inverse, source.middle_meridian)

    def _centres(self, crs: str) -> Pair:
        return self.once(("centres", crs), partial(self._projected, crs))

    def _projected(self, crs: str) -> Pair:
        if not same_crs(self.grid.crs, crs):
            return at_centres(self.rows, self.columns, partial(_exactly, self.grid, crs))
        # An interpolation's rounding would show where a centre lies on a pixel's edge.
        if is_geographic(crs):
            return _exactly(self.grid, crs, self.rows + 0.5, self.columns + 0.5)
        x, y = apply_affine(self.grid.transform, self.columns + 0.5, self.rows + 0.5)
        return np.where(np.isnan(self.lon), np.nan, x), y


def _floats(values: np.ndarray) -> np.ndarray:
    return np.ascontiguousarray(values, float)


def _exactly(grid: Grid, crs: str, rows: np.ndarray, columns: np.ndarray) -> Pair:
    return project(crs, *grid.to_lonlat(rows, columns))


@compiled
def _unravel(flat: np.ndarray, width: int, top: int, left: int) -> Pair:
    rows, columns = np.empty(len(flat)), np.empty(len(flat))
    for cell in range(len(flat)):
        row = np.floor((flat[cell] + 0.5) / width)
        rows[cell], columns[cell] = row + top, flat[cell] - row * width + left
    return rows, columns


@compiled
def _on_grid(x: np.ndarray, y: np.ndarray, inverse: tuple[float, ...], middle: float) -> Pair:
    """The last step of `Grid.from_lonlat`. Both are NaN where a point has no place."""
    a, b, c, d, e, f = inverse
    rows, columns = np.empty(len(x)), np.empty(len(x))
    for cell in range(len(x)):
        east = x[cell]
        east -= 360 * np.rint((east - middle) * (1 / 360)) if abs(east - middle) > 180 else 0.0
        row, column = d * east + e * y[cell] + f, a * east + b * y[cell] + c
        placed = abs(row) + abs(column) < _FARTHEST_PIXEL
        rows[cell], columns[cell] = row if placed else np.nan, column if placed else np.nan
    return rows, columns


def pieces(
    rows: np.ndarray,
    columns: np.ndarray,
    pixels_per_cell: float,
    small: int = 2**18,
    largest: int = 2**20,
) -> Iterator[tuple[np.ndarray | slice, Window]]:
    """Split positions into groups that each fill a fair share of a modest window.

    So scattered sites, a chunk across a seam and a very fine source read only what they need.
    A window of `small` pixels is never split.
    """
    window, count = _around(rows, columns)
    whole: np.ndarray | slice = slice(0, count)
    if count < len(rows):
        whole = np.flatnonzero(np.isfinite(rows) & np.isfinite(columns))
    waiting = [_Group(whole, count, window)] if count else []
    while waiting:
        group = waiting.pop()
        if group.pixels <= min(small + 8 * pixels_per_cell * group.size, largest):
            yield group.members, group.window
        else:
            waiting += reversed(_in_order(rows, columns, group) or _in_space(rows, columns, group))


class _Group(NamedTuple):
    members: np.ndarray | slice
    size: int
    window: Window

    @classmethod
    def of(cls, rows: np.ndarray, columns: np.ndarray, members: np.ndarray | slice) -> "_Group":
        down = rows[members]
        return cls(members, len(down), window_around(down, columns[members]))

    @property
    def pixels(self) -> int:
        return self.window.height * self.window.width


def _in_order(rows: np.ndarray, columns: np.ndarray, group: _Group) -> list[_Group]:
    """The first half and the second, which need no copy, unless they lie among each other."""
    if not isinstance(index := group.members, slice):
        return []
    middle = (index.start + index.stop) // 2
    spans = slice(index.start, middle), slice(middle, index.stop)
    halves = [_Group.of(rows, columns, span) for span in spans]
    return halves if sum(half.pixels for half in halves) < 1.15 * group.pixels else []


def _in_space(rows: np.ndarray, columns: np.ndarray, group: _Group) -> list[_Group]:
    index, window = group.members, group.window
    if window.height > window.width:
        first = rows[index] < window.row_off + window.height // 2
    else:
        first = columns[index] < window.col_off + window.width // 2
    members = np.arange(index.start, index.stop) if isinstance(index, slice) else index
    return [_Group.of(rows, columns, members[half]) for half in (first, ~first)]


def window_around(rows: np.ndarray, columns: np.ndarray) -> Window:
    """The smallest window that holds the finite ones of some positions; empty if none is."""
    return _around(rows, columns)[0]


def _around(rows: np.ndarray, columns: np.ndarray) -> tuple[Window, int]:
    top, left, bottom, right, count = _extent(_floats(rows), _floats(columns))
    return Window(left, top, max(right - left + 1, 0), max(bottom - top + 1, 0)), count


@in_place
def _extent(rows: np.ndarray, columns: np.ndarray) -> tuple[int, ...]:
    """The first and last pixels that finite positions lie in, and the count of those positions."""
    most, count = 2**60, 0
    top, left, bottom, right = most, most, -most, -most
    for cell in range(len(rows)):
        known = np.isfinite(rows[cell]) & np.isfinite(columns[cell])
        row, column = _pixel(rows[cell]), _pixel(columns[cell])
        top, left = min(top, row if known else most), min(left, column if known else most)
        bottom, right = max(bottom, row if known else -most), max(right, column if known else -most)
        count += known
    return top, left, bottom, right, count


@inlined
def _pixel(position: float) -> int:
    """Opposite its centre, a projection can give more than a whole number holds."""
    return int(np.floor(min(max(position, -_FARTHEST_PIXEL), _FARTHEST_PIXEL)))


def padded(window: Window, rows: float, columns: float) -> Window:
    """The window with at least so many more rows and columns on each side."""
    down, across = int(np.ceil(rows)), int(np.ceil(columns))
    left, top = window.col_off - across, window.row_off - down
    return Window(left, top, window.width + 2 * across, window.height + 2 * down)


def patch_order(wanted: np.ndarray) -> np.ndarray:
    """Flat indices of a 2-D mask's true cells, ordered so that any run is a compact patch."""
    order = np.empty(np.count_nonzero(wanted) + 1, np.intp)
    _list_by_strips(np.ascontiguousarray(wanted, bool), order)
    return order[:-1]


@compiled
def _list_by_strips(wanted: np.ndarray, order: np.ndarray) -> None:
    """Band by band, down one narrow strip and up the next."""
    (rows, columns), count = wanted.shape, 0
    for top in range(0, rows, _BAND_ROWS):
        height = min(_BAND_ROWS, rows - top)
        for left in range(0, columns, _STRIP_COLUMNS):
            for step in range(height):
                row = top + (height - 1 - step if left // _STRIP_COLUMNS % 2 else step)
                for column in range(left, min(left + _STRIP_COLUMNS, columns)):
                    order[np.uintp(count)] = row * columns + column
                    count += wanted[np.uintp(row), np.uintp(column)]
