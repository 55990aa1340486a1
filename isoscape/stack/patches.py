"""The order of cells in which the kernels are fastest."""

import numpy as np

from isoscape.runtime.compiling import compiled

_PATCH_ROWS = 16


def patch_order(wanted: np.ndarray) -> np.ndarray:
    """Flat indices of a 2-D mask's true cells, ordered so that any run is a compact patch."""
    order = np.empty(np.count_nonzero(wanted) + 1, np.intp)
    _list_by_strips(np.ascontiguousarray(wanted, bool), order)
    return order[:-1]


@compiled
def _list_by_strips(wanted: np.ndarray, order: np.ndarray) -> None:
    (rows, columns), count = wanted.shape, 0
    for top in range(0, rows, _PATCH_ROWS):
        for column in range(columns):
            for row in range(top, min(top + _PATCH_ROWS, rows)):
                order[np.uintp(count)] = row * columns + column
                count += wanted[np.uintp(row), column]
