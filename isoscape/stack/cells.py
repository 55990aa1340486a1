"""Cells: any set of a grid's cells, and what has been worked out for them so far."""

from collections.abc import Callable, Hashable, Iterator
from typing import Any, Protocol, TypeVar

import numpy as np
from rasterio.windows import Window

from isoscape.grid import Grid

_Result = TypeVar("_Result")
_LARGEST_WINDOW = 2**23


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
        self.grid, self.rows, self.columns = grid, rows, columns
        self.lon, self.lat = grid.to_lonlat(rows + 0.5, columns + 0.5)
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
        rows, columns = np.divmod(flat, window.width)
        return cls(grid, rows + window.row_off, columns + window.col_off)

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

    def positions(
        self, source: Grid, down: float = 0, across: float = 0
    ) -> tuple[np.ndarray, np.ndarray]:
        """Fractional rows and columns on another grid of the centres, or of points beside them."""
        return self.once((source, down, across), lambda: self._locate(source, down, across))

    def _locate(self, source: Grid, down: float, across: float) -> tuple[np.ndarray, np.ndarray]:
        if source == self.grid:
            return self.rows + (0.5 + down), self.columns + (0.5 + across)
        if down or across:
            beside = self.positions(self.grid, down, across)
            return source.from_lonlat(*self.grid.to_lonlat(*beside))
        return source.from_lonlat(self.lon, self.lat)


def pieces(
    rows: np.ndarray, columns: np.ndarray, pixels_per_cell: float, small: int = 2**18
) -> Iterator[tuple[np.ndarray | slice, Window]]:
    """Split positions into groups that each fill a fair share of a modest window.

    So scattered sites, a chunk across a seam and a very fine source read only what they need.
    A window of `small` pixels is never split.
    """
    finite = np.isfinite(rows) & np.isfinite(columns)
    waiting: list[np.ndarray | slice] = [slice(None) if finite.all() else np.flatnonzero(finite)]
    while waiting:
        index = waiting.pop()
        down, across = rows[index], columns[index]
        if not len(down):
            continue
        window = window_around(down, across)
        allowed = min(small + 8 * pixels_per_cell * len(down), _LARGEST_WINDOW)
        if window.height * window.width <= allowed:
            yield index, window
            continue
        if window.height > window.width:
            first = down < window.row_off + window.height // 2
        else:
            first = across < window.col_off + window.width // 2
        members = np.arange(len(down)) if isinstance(index, slice) else index
        waiting += [members[first], members[~first]]


def window_around(rows: np.ndarray, columns: np.ndarray) -> Window:
    """The smallest window that holds these positions."""
    top, left = int(np.floor(rows.min())), int(np.floor(columns.min()))
    bottom, right = int(np.floor(rows.max())), int(np.floor(columns.max()))
    return Window(left, top, right - left + 1, bottom - top + 1)


def padded(window: Window, rows: float, columns: float) -> Window:
    """The window with at least so many more rows and columns on each side."""
    down, across = int(np.ceil(rows)), int(np.ceil(columns))
    left, top = window.col_off - across, window.row_off - down
    return Window(left, top, window.width + 2 * across, window.height + 2 * down)
