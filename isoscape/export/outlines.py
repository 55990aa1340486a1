"""The outlines of a grid's true cells.

`rasterio.features.shapes` gives the same outlines, but as Python tuples and holding the GIL: that
took longer than all the rest of an assignment.
"""

from collections.abc import Iterable
from itertools import groupby

import numpy as np
import scipy
import shapely
from rasterio.windows import Window, union

from isoscape.grid import Grid, apply_affine
from isoscape.runtime.kernels.compiling import compiled

SHEET = 4096
"""A map of more cells a side is outlined sheet by sheet, so that memory stays bounded."""


def outlines(grid: Grid, blocks: Iterable[tuple[Window, np.ndarray]]) -> Iterable[shapely.Geometry]:
    """A multipolygon for each sheet with a true cell. The blocks come row by row."""
    for _, strip in groupby(blocks, lambda block: block[0].row_off // SHEET):
        sheets: dict[int, list[tuple[Window, np.ndarray]]] = {}
        for window, inside in strip:
            if inside.any():
                sheets.setdefault(window.col_off // SHEET, []).append((window, inside))
        yield from (_outline(grid, sheet) for sheet in sheets.values())


def _outline(grid: Grid, blocks: list[tuple[Window, np.ndarray]]) -> shapely.Geometry:
    whole = union([window for window, _ in blocks])
    top, left = whole.row_off - 1, whole.col_off - 1
    framed = np.zeros((whole.height + 2, whole.width + 2), bool)
    for window, inside in blocks:
        row, column = window.row_off - top, window.col_off - left
        framed[row : row + window.height, column : column + window.width] = inside
    cells, width = framed.ravel(), framed.shape[1]
    labels = _patches(cells, width)
    corners, rings, polygons = _trace(labels, width, _ring_starts(cells, labels, width))
    rows, columns = np.divmod(corners, width)
    points = np.column_stack(apply_affine(grid.transform, columns + float(left), rows + float(top)))
    offsets = rings, polygons, np.array([0, len(polygons) - 1])
    return shapely.from_ragged_array(shapely.GeometryType.MULTIPOLYGON, points, offsets)[0]


def _patches(cells: np.ndarray, width: int) -> np.ndarray:
    """What `scipy.ndimage.label` gives, in a third of the time: it joins runs, and not cells."""
    edges = np.flatnonzero(cells[1:] != cells[:-1]) + 1
    starts, ends = edges[::2], edges[1::2]
    first_above = np.searchsorted(ends, starts - width, "right")
    counts = np.searchsorted(starts, ends - width) - first_above
    offsets = np.append(0, counts.cumsum())
    above = np.arange(offsets[-1]) + np.repeat(first_above - offsets[:-1], counts)
    touching = scipy.sparse.csr_array((np.ones(len(above)), above, offsets), (len(starts),) * 2)
    labels = np.zeros(len(edges) + 1, np.int32)
    labels[1::2] = 1 + scipy.sparse.csgraph.connected_components(touching, directed=False)[1]
    return labels.repeat(np.diff(edges, prepend=0, append=len(cells)))


def _ring_starts(cells: np.ndarray, labels: np.ndarray, width: int) -> np.ndarray:
    """The cells with an open top edge, patch by patch. A patch's first is on its outer ring."""
    starts = np.flatnonzero(cells[width:] > cells[:-width]) + width
    return starts[labels[starts].argsort(kind="stable")]


@compiled
def _trace(
    labels: np.ndarray, width: int, starts: np.ndarray
) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Walk round each patch and each of its holes, with the patch on the right.

    Where a patch meets itself at a corner, the walk crosses over. Two rings then touch there, which
    is valid, whereas a ring that touches itself is not.
    """
    steps, ends = np.array([1, width, -1, -width]), np.array([1, width + 1, width, 0])
    walked = np.zeros(len(labels), np.bool_)
    # Each corner ends a top or a bottom edge, which are equally many. A ring repeats its first.
    corners = np.empty(5 * len(starts), np.int64)
    rings, polygons = np.zeros(len(starts) + 1, np.int64), np.empty(len(starts) + 1, np.int64)
    n_corners = n_rings = label = 0
    for start in starts:
        if walked[start]:
            continue
        if labels[start] != label:
            polygons[label], label = n_rings, label + 1
        cell, heading = start, 0
        while heading or not walked[cell]:
            walked[cell] |= heading == 0
            ahead, left = cell + steps[heading], (heading + 3) % 4
            turns_left = labels[ahead + steps[left]] == label
            if turns_left or labels[ahead] != label:
                corners[n_corners] = cell + ends[heading]
                n_corners += 1
                cell, heading = (
                    (ahead + steps[left], left) if turns_left else (cell, (left + 2) % 4)
                )
            else:
                cell = ahead
        corners[n_corners] = corners[rings[n_rings]]
        n_corners, n_rings = n_corners + 1, n_rings + 1
        rings[n_rings] = n_corners
    polygons[label] = n_rings
    return corners[:n_corners], rings[: n_rings + 1], polygons[: label + 1]
