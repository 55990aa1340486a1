"""The outlines of a grid's true cells.

`rasterio.features.shapes` gives the same outlines, but as Python tuples and holding the GIL: that
took longer than all the rest of an assignment.
"""

from collections.abc import Iterable
from itertools import groupby

import numpy as np
import shapely
from rasterio.windows import Window, union

from isoscape.grid import Grid, apply_affine
from isoscape.runtime.kernels.compiling import in_place

SHEET = 4096
"""A map of more cells a side is outlined sheet by sheet, so that memory stays bounded."""
_UP = 3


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
    starts, labels = _runs(cells, width)
    # Each corner is at the top or the bottom of a run's end, and a ring repeats its first.
    corners, (rings, polygons) = np.empty(5 * len(starts), int), np.zeros((2, len(starts) + 1), int)
    count = _trace(cells, labels, width, starts, np.zeros_like(cells), corners, rings, polygons)
    rings, polygons = rings[: polygons[count] + 1], polygons[: count + 1]
    rows, columns = np.divmod(corners[: rings[-1]], width)
    points = np.column_stack(apply_affine(grid.transform, columns + float(left), rows + float(top)))
    offsets = rings, polygons, np.array([0, len(polygons) - 1])
    return shapely.from_ragged_array(shapely.GeometryType.MULTIPOLYGON, points, offsets)[0]


def _runs(cells: np.ndarray, width: int) -> tuple[np.ndarray, np.ndarray]:
    """Where the runs of true cells start, patch by patch; and at their ends, the patch's number."""
    edges = np.flatnonzero(cells[1:] != cells[:-1]) + 1
    starts, ends = edges[::2], edges[1::2]
    above = np.searchsorted(ends, starts - width, "right"), np.searchsorted(starts, ends - width)
    _join(*above, np.arange(len(starts)), patches := np.empty(len(starts), np.int32))
    labels = np.empty(len(cells), np.int32)
    labels[starts] = labels[ends - 1] = patches
    return starts[patches.argsort(kind="stable")], labels


@in_place
def _join(firsts: np.ndarray, ends: np.ndarray, parents: np.ndarray, labels: np.ndarray) -> None:
    """Each run touches the runs from its first to its end. A patch's root is its earliest run."""
    for run in range(len(parents)):
        own = run
        for other in range(firsts[run], ends[run]):
            while parents[other] != other:
                parents[other] = parents[parents[other]]
                other = parents[other]
            parents[max(own, other)] = own = min(own, other)
    count = 0
    for run in range(len(parents)):
        count += parents[run] == run
        labels[run] = count if parents[run] == run else labels[parents[run]]


@in_place
def _trace(
    cells: np.ndarray,
    labels: np.ndarray,
    width: int,
    starts: np.ndarray,
    walked: np.ndarray,
    corners: np.ndarray,
    rings: np.ndarray,
    polygons: np.ndarray,
) -> int:
    """Walk round each patch and each of its holes, with the patch on the right, and count them.

    Where a patch meets itself at a corner, the walk crosses over. Two rings then touch there, which
    is valid, whereas a ring that touches itself is not.
    """
    steps, ends = (1, width, -1, -width), (1, width + 1, width, 0)
    n_corners = n_rings = label = 0
    for start in starts:
        if walked[start]:
            continue
        if labels[start] != label:
            polygons[label], label = n_rings, label + 1
        cell, heading = start, _UP
        while heading != _UP or not walked[cell]:
            walked[cell] |= heading == _UP
            ahead, left = cell + steps[heading], (heading + 3) % 4
            aslant = ahead + steps[left]
            turns_left = cells[aslant] and (cells[ahead] or labels[aslant] == label)
            if turns_left or not cells[ahead]:
                corners[n_corners] = cell + ends[heading]
                n_corners += 1
                cell, heading = (aslant, left) if turns_left else (cell, (left + 2) % 4)
            else:
                cell = ahead
        corners[n_corners] = corners[rings[n_rings]]
        n_corners, n_rings = n_corners + 1, n_rings + 1
        rings[n_rings] = n_corners
    polygons[label] = n_rings
    return label
