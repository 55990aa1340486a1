"""The order of cells in which the kernels are fastest."""

import numpy as np

_PATCH_ROWS = 16


def patch_order(wanted: np.ndarray) -> np.ndarray:
    """Flat indices of a 2-D mask's true cells, ordered so that any run is a compact patch."""
    rows, columns = wanted.shape
    strips = []
    for top in range(0, rows, _PATCH_ROWS):
        column, row = np.nonzero(wanted[top : top + _PATCH_ROWS].T)
        strips.append((top + row) * columns + column)
    return np.concatenate(strips) if strips else np.empty(0, np.intp)
