"""Exact nearest training sites in covariate space, for millions of cells.

Neighbouring cells are alike. The distance from a site to the box that holds a patch of cells is a
lower bound for all of them, so most sites are ruled out once for a large patch, and most of the
rest once for a small one. Bounds and distances are summed in the same order and precision, so
rounding cannot rule out a nearest site, and no cell's result depends on its neighbours.
"""

from typing import NamedTuple

import numba
import numpy as np

SMALL_PATCH = 64
LARGE_PATCH = 512

_ZERO = np.float32(0)
_compiled = numba.njit(cache=True, nogil=True, error_model="numpy")


class Points(NamedTuple):
    """Places in covariate space, as float32 arrays with a row per covariate."""

    values: np.ndarray
    """The continuous covariates, scaled and weighted."""
    codes: np.ndarray
    """The class covariates."""
    costs: np.ndarray
    """The square of each class's scaled dummy. Two different classes are their costs apart."""

    def take(self, chosen: np.ndarray) -> "Points":
        """The points that a mask chooses."""
        return Points(*(rows.compress(chosen, axis=1) for rows in self))


@_compiled
def nearest_squared(sites: Points, cells: Points) -> np.ndarray:
    """Each cell's squared distance to the nearest site."""
    count = cells.values.shape[1]
    nearest = np.empty(count, np.float32)
    patch, near = _blank(cells, SMALL_PATCH), _blank(sites, sites.values.shape[1])
    bounds = np.empty(sites.values.shape[1], np.float32)
    best = np.empty((LARGE_PATCH // SMALL_PATCH, SMALL_PATCH), np.float32)
    squares = np.empty(SMALL_PATCH, np.float32)
    for start in range(0, count, LARGE_PATCH):
        stop = min(start + LARGE_PATCH, count)
        _lower_bounds(sites, cells, start, stop, bounds)
        first, reach = np.argmin(bounds), _ZERO
        for row, left in enumerate(range(start, stop, SMALL_PATCH)):
            _load(cells, left, stop, patch)
            _squared_distances(sites, first, patch, best[row])
            reach = max(reach, best[row].max())
        chosen = np.flatnonzero(bounds < reach)
        _gather(sites, chosen, near)
        for row, left in enumerate(range(start, stop, SMALL_PATCH)):
            _load(cells, left, stop, patch)
            _search(near, patch, bounds[: len(chosen)], best[row], squares)
            nearest[left : left + SMALL_PATCH] = best[row, : stop - left]
    return nearest


@_compiled
def mean_distance(sites: Points) -> float:
    """The mean distance between two different sites."""
    count, total = sites.values.shape[1], 0.0
    patch, squares = _blank(sites, SMALL_PATCH), np.empty(SMALL_PATCH, np.float32)
    for start in range(0, count, SMALL_PATCH):
        _load(sites, start, count, patch)
        for site in range(start + 1, count):
            _squared_distances(sites, site, patch, squares)
            for earlier in range(min(SMALL_PATCH, site - start)):
                total += np.sqrt(squares[earlier])
    return total / (count * (count - 1) / 2)


@_compiled
def _search(
    sites: Points, patch: Points, bounds: np.ndarray, best: np.ndarray, squares: np.ndarray
) -> None:
    """Lower `best` with each of the first `len(bounds)` sites that could be nearer."""
    if not len(bounds):
        return
    _lower_bounds(sites, patch, 0, SMALL_PATCH, bounds)
    reach = _try_site(sites, np.argmin(bounds), patch, best, squares)
    for site in range(len(bounds)):
        if bounds[site] < reach:
            reach = _try_site(sites, site, patch, best, squares)


@_compiled
def _try_site(
    sites: Points, site: int, patch: Points, best: np.ndarray, squares: np.ndarray
) -> np.float32:
    """Lower `best` where the site is nearer, and return the largest that is left."""
    _squared_distances(sites, site, patch, squares)
    # The bits of floats that are not negative sort as integers do, and those loops vectorise.
    lowest, new, reach = best.view(np.int32), squares.view(np.int32), np.int32(0)
    for cell in range(len(lowest)):
        lowest[cell] = min(lowest[cell], new[cell])
        reach = max(reach, lowest[cell])
    return np.int32(reach).view(np.float32)


@_compiled
def _squared_distances(sites: Points, site: int, patch: Points, out: np.ndarray) -> None:
    out[:] = 0
    for row in range(len(sites.values)):
        value = sites.values[row, site]
        for cell in range(len(out)):
            gap = patch.values[row, cell] - value
            out[cell] += gap * gap
    for row in range(len(sites.codes)):
        code, cost = sites.codes[row, site], sites.costs[row, site]
        for cell in range(len(out)):
            out[cell] += (patch.costs[row, cell] + cost) * (patch.codes[row, cell] != code)


@_compiled
def _lower_bounds(sites: Points, cells: Points, start: int, stop: int, out: np.ndarray) -> None:
    out[:] = 0
    for row in range(len(sites.values)):
        low, high = _range(cells.values[row, start:stop])
        for site in range(len(out)):
            value = sites.values[row, site]
            gap = value - min(max(value, low), high)
            out[site] += gap * gap
    for row in range(len(sites.codes)):
        low, high = _range(cells.codes[row, start:stop])
        cost = _range(cells.costs[row, start:stop])[0]
        for site in range(len(out)):
            code = sites.codes[row, site]
            out[site] += (cost + sites.costs[row, site]) * ((code < low) | (code > high))


@_compiled
def _range(values: np.ndarray) -> tuple[np.float32, np.float32]:
    low = high = values[0]
    for index in range(len(values)):
        low, high = min(low, values[index]), max(high, values[index])
    return low, high


@_compiled
def _blank(like: Points, count: int) -> Points:
    values = np.empty((len(like.values), count), np.float32)
    codes = np.empty((len(like.codes), count), np.float32)
    return Points(values, codes, np.empty_like(codes))


@_compiled
def _load(cells: Points, start: int, stop: int, patch: Points) -> None:
    """Copy a small patch. Repeating a cell fills the last one without widening its box."""
    size = min(SMALL_PATCH, stop - start)
    for part in range(len(cells)):
        source, target = cells[part], patch[part]
        for row in range(len(source)):
            values = source[row, start : start + size]
            for cell in range(size):
                target[row, cell] = values[cell]
            target[row, size:] = values[0]


@_compiled
def _gather(sites: Points, chosen: np.ndarray, out: Points) -> None:
    for part in range(len(sites)):
        source, target = sites[part], out[part]
        for row in range(len(source)):
            for index in range(len(chosen)):
                target[row, index] = source[row, chosen[index]]
