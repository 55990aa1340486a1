"""Exact nearest training sites in covariate space, for millions of cells.

Neighbouring cells are alike. The distance from a site to the box that holds a patch of cells is a
lower bound for all of them, so sites are tried in the order of that bound, and most are never
reached. Bounds and distances are summed in the same order and precision, so rounding cannot rule
out a nearest site, and no cell's result depends on its neighbours.
"""

from typing import NamedTuple

import numpy as np

from isoscape.runtime.compiling import compiled
from isoscape.runtime.lanes import LANES, ROWS_AT_ONCE, add_class_costs, add_squared_gaps

PATCH = 8 * LANES

# Bounds are sorted by their exponent and two more bits: to within a quarter.
_DROPPED_BITS = 21


class SitePoints(NamedTuple):
    """Places in covariate space, as float32 arrays with a row per covariate."""

    values: np.ndarray
    """The continuous covariates, scaled, weightiest first; then zeros, to fill `ROWS_AT_ONCE`."""
    codes: np.ndarray
    """The class covariates."""
    costs: np.ndarray
    """The square of each class's scaled dummy. Two different classes are their costs apart."""

    def take(self, chosen: np.ndarray) -> "SitePoints":
        """The points that a mask chooses."""
        return SitePoints(*(rows.compress(chosen, axis=1) for rows in self))


@compiled
def nearest_squared(sites: SitePoints, cells: SitePoints) -> np.ndarray:
    """Each cell's squared distance to the nearest site."""
    count, by_site = cells.values.shape[1], sites.values.T.copy()
    nearest, bounds = np.empty(count, np.float32), np.empty(len(by_site), np.float32)
    lanes, best = _blank(cells), np.empty(LANES, np.float32)
    for start in range(0, count, PATCH):
        stop = min(start + PATCH, count)
        _lower_bounds(sites, cells, start, stop, bounds)
        order = _roughly_sorted(bounds)
        for left in range(start, stop, LANES):
            _load(cells, left, stop, lanes)
            _search(sites, by_site, order, bounds, lanes, best)
            nearest[left : left + LANES] = best[: stop - left]
    return nearest


@compiled
def mean_distance(sites: SitePoints) -> float:
    """The mean distance between two different sites."""
    count, by_site, total = sites.values.shape[1], sites.values.T.copy(), 0.0
    lanes, squares = _blank(sites), np.empty(LANES, np.float32)
    order, bounds = np.arange(count), np.zeros(count, np.float32)
    for start in range(0, count, LANES):
        _load(sites, start, count, lanes)
        for site in range(start + 1, count):
            _search(sites, by_site, order[site : site + 1], bounds, lanes, squares)
            for earlier in range(min(LANES, site - start)):
                total += np.sqrt(squares[earlier])
    return total / (count * (count - 1) / 2)


@compiled
def _search(
    sites: SitePoints,
    by_site: np.ndarray,
    order: np.ndarray,
    bounds: np.ndarray,
    lanes: SitePoints,
    best: np.ndarray,
) -> None:
    """Put each lane's least squared distance to the sites in `order` into `best`."""
    (_, codes, costs), (cell_values, cell_codes, cell_costs) = sites, lanes
    squares, reach = np.empty(LANES, np.float32), np.float32(np.inf)
    best[:] = reach
    for site in order:
        if bounds[site] >= reach:
            if not reach or _grade(bounds[site]) > _grade(reach):
                break
            continue
        for cell in range(LANES):
            squares[cell] = 0
        for row in range(len(codes)):
            add_class_costs(
                codes[row, site], costs[row, site], cell_codes, cell_costs, row, squares
            )
        for row in range(0, len(cell_values), ROWS_AT_ONCE):
            if not add_squared_gaps(by_site, site, cell_values, row, best, squares):
                break
        else:
            for cell in range(len(squares)):
                best[cell] = squares[cell] if squares[cell] < best[cell] else best[cell]
            reach = _range(best)[1]


@compiled
def _grade(square: np.float32) -> np.int32:
    return (np.float32(square).view(np.int32) & 0x7FFFFFFF) >> _DROPPED_BITS


@compiled
def _roughly_sorted(bounds: np.ndarray) -> np.ndarray:
    """A counting sort by grade."""
    places, order = np.zeros(2 ** (31 - _DROPPED_BITS) + 1, np.intp), np.empty(len(bounds), np.intp)
    for bound in bounds:
        places[_grade(bound) + 1] += 1
    places = np.cumsum(places)
    for site, bound in enumerate(bounds):
        order[places[_grade(bound)]] = site
        places[_grade(bound)] += 1
    return order


@compiled
def _lower_bounds(
    sites: SitePoints, cells: SitePoints, start: int, stop: int, out: np.ndarray
) -> None:
    values, codes, costs = sites
    out[:] = 0
    for row in range(len(codes)):
        low, high = _range(cells.codes[row, start:stop])
        cost = _range(cells.costs[row, start:stop])[0]
        for site in range(len(out)):
            code = codes[row, site]
            out[site] += (cost + costs[row, site]) * np.float32((code < low) | (code > high))
    for row in range(len(values)):
        low, high = _range(cells.values[row, start:stop])
        for site in range(len(out)):
            value = values[row, site]
            gap = value - (low if value < low else high if value > high else value)
            out[site] += gap * gap


@compiled
def _range(values: np.ndarray) -> tuple[np.float32, np.float32]:
    """The least and the greatest. They are sought as integers, because those loops vectorise."""
    low, high = np.int32(2**31 - 1), np.int32(-(2**31))
    for index in range(len(values)):
        key = _in_order(np.float32(values[index]).view(np.int32))
        low, high = min(low, key), max(high, key)
    return np.int32(_in_order(low)).view(np.float32), np.int32(_in_order(high)).view(np.float32)


@compiled
def _in_order(bits: np.int32) -> np.int32:
    """Turns a float's bits into an integer that sorts as the float does, and back."""
    return np.int32(bits ^ (bits >> 31) & 0x7FFFFFFF)


@compiled
def _blank(like: SitePoints) -> SitePoints:
    codes = np.empty((len(like.codes), LANES), np.float32)
    return SitePoints(np.empty((len(like.values), LANES), np.float32), codes, np.empty_like(codes))


@compiled
def _load(cells: SitePoints, start: int, stop: int, lanes: SitePoints) -> None:
    """Copy the cells from `start` on. Spare lanes repeat the first, which costs no search."""
    size = min(LANES, stop - start)
    for part in range(len(cells)):
        source, target = cells[part], lanes[part]
        for row in range(len(source)):
            for cell in range(size):
                target[row, cell] = source[row, np.uintp(start + cell)]
            for cell in range(size, LANES):
                target[row, cell] = source[row, start]
