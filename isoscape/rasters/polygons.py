"""Polygons as plain arrays in a grid's pixel coordinates, rasterised window by window.

GDAL's rasteriser wants each chunk's polygons as Python objects, and holds the GIL. This one gives
the same cells (a centre inside; the later feature wins) straight from the arrays.
"""

from collections.abc import Iterable
from dataclasses import dataclass, fields, replace
from functools import cached_property
from typing import Any

import numpy as np
import shapely
from rasterio.windows import Window

from isoscape.grid import Grid, apply_affine
from isoscape.runtime.kernels.compiling import compiled, inlined
from isoscape.runtime.kernels.lanes import LANES, lowest_bit


@dataclass(frozen=True, eq=False)
class Polygons:
    """See `cells.Source`. Beyond the grid's edges there are polygons too, if they were read."""

    grid: Grid
    vertices: np.ndarray
    """(vertex, column or row)."""
    closing: np.ndarray
    """Whether a vertex is the last of its ring."""
    starts: np.ndarray
    """Each polygon's first vertex, and then the count of them all."""
    boxes: np.ndarray
    features: np.ndarray
    """The row, in the file's table, of each polygon."""
    values: np.ndarray
    """What each polygon burns (float32)."""

    @classmethod
    def pack(cls, grid: Grid, batches: Iterable[tuple[np.ndarray, np.ndarray]]) -> "Polygons":
        """Pack batches of (single polygons in the grid's CRS, their features), in file order."""
        packed = [_pack(grid, np.empty(0, object), np.empty(0, int))]
        packed += [_pack(grid, *batch) for batch in batches]
        vertices, closing, counts, boxes, features = map(np.concatenate, zip(*packed, strict=True))
        starts = np.concatenate([[0], np.cumsum(counts)])
        return cls(grid, vertices, closing, starts, boxes, features, np.ones(len(boxes), "float32"))

    def __reduce__(self) -> tuple[Any, ...]:
        return type(self), tuple(getattr(self, it.name) for it in fields(self))

    def burning(self, by_feature: np.ndarray) -> "Polygons":
        """The same polygons, each burning its feature's value."""
        return replace(self, values=by_feature[self.features].astype(np.float32))

    def near(self, window: Window) -> np.ndarray:
        """The polygons whose boxes meet a window, in file order."""
        (top, bottom), (left, right) = window.toranges()
        return np.sort(self._index.query(shapely.box(left, top, right, bottom)))

    def read(self, window: Window) -> np.ndarray:
        """The value of the polygon at each cell's centre, NaN where there is none."""
        pixels = np.full((window.height, window.width), np.nan, np.float32)
        if len(chosen := self.near(window)):
            shapes = (self.vertices, self.closing, self.starts, self.boxes, self.values)
            _burn(*shapes, chosen, (window.row_off, window.col_off), pixels)
        return pixels

    @cached_property
    def _index(self) -> shapely.STRtree:
        # A diagonal has its polygon's box, in a fraction of the memory.
        return shapely.STRtree(shapely.linestrings(self.boxes.reshape(-1, 2, 2)))


def _pack(grid: Grid, polygons: np.ndarray, features: np.ndarray) -> tuple[np.ndarray, ...]:
    coordinates = shapely.get_coordinates(polygons)
    vertices = np.column_stack(apply_affine(~grid.transform, *coordinates.T))
    closing = np.zeros(len(vertices), bool)
    closing[np.cumsum(shapely.get_num_coordinates(shapely.get_rings(polygons))) - 1] = True
    counts = shapely.get_num_coordinates(polygons).astype(np.int64)
    firsts = np.cumsum(counts) - counts
    boxes = np.hstack([end.reduceat(vertices, firsts) for end in (np.minimum, np.maximum)])
    return vertices, closing, counts, boxes, features


@compiled(inline="always")
def _first_centre(position: float, origin: int, size: int) -> int:
    """The first cell of a window whose centre is at or past a position."""
    return int(min(max(np.ceil(position - 0.5) - origin, 0), size))


@compiled
def _burn(
    vertices: np.ndarray,
    closing: np.ndarray,
    starts: np.ndarray,
    boxes: np.ndarray,
    values: np.ndarray,
    chosen: np.ndarray,
    origin: tuple[int, int],
    pixels: np.ndarray,
) -> None:
    """Even-odd fill. Crossings are found in whole-grid coordinates, so no window shifts them."""
    height, width = pixels.shape
    crossed = np.zeros((height, width // LANES + 1), np.uint64)
    for polygon in chosen:
        left = _first_centre(boxes[polygon, 0], origin[1], width)
        right = _first_centre(boxes[polygon, 2], origin[1], width)
        for vertex in range(starts[polygon], starts[polygon + 1] - 1):
            ends = vertices[np.uintp(vertex), 1], vertices[np.uintp(vertex + 1), 1]
            if max(ends) < origin[0] or min(ends) > origin[0] + height or closing[vertex]:
                continue
            # Always downwards, so that two polygons agree on the edge that they share.
            upper = vertex + (ends[0] > ends[1])
            lower = 2 * vertex + 1 - upper
            x0, y0 = vertices[upper, 0], vertices[upper, 1]
            x1, y1 = vertices[lower, 0], vertices[lower, 1]
            first, end = _first_centre(y0, origin[0], height), _first_centre(y1, origin[0], height)
            for row in range(first, end):
                x = x0 + (x1 - x0) * (row + origin[0] + 0.5 - y0) / (y1 - y0)
                column = min(max(_first_centre(x, origin[1], width), left), right)
                crossed[row, column // LANES] ^= np.uint64(1) << np.uint64(column % LANES)
        top = _first_centre(boxes[polygon, 1], origin[0], height)
        for row in range(top, _first_centre(boxes[polygon, 3], origin[0], height)):
            _sweep(crossed, row, left, right, pixels, values[polygon])


@inlined
def _sweep(
    crossed: np.ndarray, row: int, left: int, right: int, pixels: np.ndarray, value: float
) -> None:
    """Fill a row between each pair of its crossings, which are bits, and clear those."""
    inside, start = False, np.uint64(0)
    for word in range(left // LANES, right // LANES + 1):
        bits, crossed[row, word] = crossed[row, word], 0
        while bits:
            end = np.uint64(word * LANES) + lowest_bit(bits)
            for column in range(start if inside else end, end):
                pixels[row, column] = value
            inside, start = not inside, end
            bits &= bits - np.uint64(1)
