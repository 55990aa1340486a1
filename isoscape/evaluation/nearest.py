"""Exact nearest training sites in covariate space, for millions of cells.

Neighbouring cells are alike. The distance from a site to the box that holds a patch of cells is a
lower bound for all of them, so sites are tried in the order of that bound, and most are never
reached. The patch's cells are then taken in groups of the same classes, whose much smaller boxes
rule out nearly all the other sites. Bounds are lowered by more than rounding can add, so no nearest
site is ruled out, and no cell's result depends on its neighbours.
"""

from typing import NamedTuple

import numpy as np

from isoscape.runtime.kernels.compiling import in_place, inlined
from isoscape.runtime.kernels.lanes import (
    LANES,
    ROWS_AT_ONCE,
    add_class_costs,
    add_squared_gaps,
    aligned_zeros,
    squared_gap_to_box,
    value_range,
)

PATCH = 8 * LANES

# Bounds are sorted by their exponent and two more bits: to within a quarter.
_DROPPED_BITS = 21
_MOST_GROUPS = 48
"""A patch with more mixtures of classes, such as a table's rows, is taken in its own order."""
_SHORT = np.float32(1 - 1e-4)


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


class _Neighbours(NamedTuple):
    """Up to `LANES` cells, their box, and their least squared distances so far."""

    cells: SitePoints
    box: SitePoints
    """Each array has a row of the least, and a row of the greatest."""
    best: np.ndarray
    squares: np.ndarray


class _PatchRoom(NamedTuple):
    """Room for a patch: the sites' bounds and their order, and its cells in groups."""

    bounds: np.ndarray
    order: np.ndarray
    places: np.ndarray
    members: np.ndarray
    edges: np.ndarray
    flags: np.ndarray


def nearest_squared(sites: SitePoints, cells: SitePoints) -> np.ndarray:
    """Each cell's squared distance to the nearest site."""
    nearest, by_site = np.empty(cells.values.shape[1], np.float32), sites.values.T.copy()
    patch = _PatchRoom(
        bounds=np.empty(len(by_site), np.float32),
        order=np.empty(len(by_site), np.intp),
        places=np.empty(2 ** (31 - _DROPPED_BITS) + 1, np.uintp),
        members=np.empty(PATCH + 1, np.uintp),
        edges=np.empty(_MOST_GROUPS + 1, np.intp),
        flags=np.empty((2, PATCH), bool),
    )
    _search_all(sites, by_site, cells, patch, _new_group(cells), nearest)
    return nearest


def mean_distance(sites: SitePoints) -> float:
    """The mean distance between two different sites; 0 if there is only one."""
    everyone = np.arange(count := sites.values.shape[1], dtype=np.uintp)
    total = _sum_distances(sites, sites.values.T.copy(), everyone, _new_group(sites))
    return total / max(count * (count - 1) / 2, 1)


@in_place
def _search_all(
    sites: SitePoints,
    by_site: np.ndarray,
    cells: SitePoints,
    patch: _PatchRoom,
    group: _Neighbours,
    nearest: np.ndarray,
) -> None:
    for start in range(0, len(nearest), PATCH):
        stop = min(start + PATCH, len(nearest))
        _lower_bounds(sites, cells, start, stop, patch.bounds)
        _sort_roughly(patch.bounds, patch.places, patch.order)
        for number in range(_group_by_class(cells.codes, start, stop, patch)):
            chosen = patch.members[patch.edges[number] : patch.edges[number + 1]]
            _load(cells, chosen, group)
            _search(sites, by_site, patch.order, patch.bounds, group)
            for lane in range(len(chosen)):
                nearest[chosen[lane]] = group.best[lane]


@in_place
def _sum_distances(
    sites: SitePoints, by_site: np.ndarray, everyone: np.ndarray, group: _Neighbours
) -> float:
    total = 0.0
    for start in range(0, len(everyone), LANES):
        _load(sites, everyone[start : start + LANES], group)
        for site in range(start + 1, len(everyone)):
            _measure(sites, by_site, site, group)
            for earlier in range(min(LANES, site - start)):
                total += np.sqrt(group.squares[earlier])
    return total


@in_place
def _search(
    sites: SitePoints,
    by_site: np.ndarray,
    order: np.ndarray,
    bounds: np.ndarray,
    group: _Neighbours,
) -> None:
    best, squares, reach = group.best, group.squares, np.float32(np.inf)
    for site in order:
        if bounds[site] >= reach:
            if not reach or _grade(bounds[site]) > _grade(reach):
                break
        elif _in_reach(sites, by_site, site, group.box, reach):
            if not _measure(sites, by_site, site, group):
                continue
            for lane in range(len(best)):
                best[lane] = squares[lane] if squares[lane] < best[lane] else best[lane]
            reach = value_range(best, 0, LANES)[1]


@inlined
def _in_reach(
    sites: SitePoints, by_site: np.ndarray, site: int, box: SitePoints, reach: np.float32
) -> bool:
    total = np.float32(0)
    for row in range(len(sites.codes)):
        code = sites.codes[row, site]
        outside = (code < box.codes[0, row]) | (code > box.codes[1, row])
        total += (box.costs[0, row] + sites.costs[row, site]) * np.float32(outside)
    if total * _SHORT >= reach:
        return False
    return (total + squared_gap_to_box(by_site, site, box.values)) * _SHORT < reach


@inlined
def _measure(sites: SitePoints, by_site: np.ndarray, site: int, group: _Neighbours) -> bool:
    """Put the distances to a site in `squares`, or give up once none can be a cell's best."""
    (values, codes, costs), best, squares = group.cells, group.best, group.squares
    for lane in range(LANES):
        squares[lane] = 0
    for row in range(len(codes)):
        add_class_costs(sites.codes[row, site], sites.costs[row, site], codes, costs, row, squares)
    row = 0
    while row < len(values) and add_squared_gaps(by_site, site, values, row, best, squares):
        row += ROWS_AT_ONCE
    return row >= len(values)


@inlined
def _grade(square: np.float32) -> np.int32:
    return (np.float32(square).view(np.int32) & 0x7FFFFFFF) >> _DROPPED_BITS


@in_place
def _sort_roughly(bounds: np.ndarray, places: np.ndarray, order: np.ndarray) -> None:
    """A counting sort by grade."""
    for grade in range(len(places)):
        places[grade] = 0
    for site in range(len(bounds)):
        places[np.uintp(_grade(bounds[site]) + 1)] += np.uintp(1)
    for grade in range(1, len(places)):
        places[grade] += places[grade - 1]
    for site in range(len(bounds)):
        own = np.uintp(_grade(bounds[site]))
        order[places[own]] = site
        places[own] += np.uintp(1)


@in_place
def _lower_bounds(
    sites: SitePoints, cells: SitePoints, start: int, stop: int, out: np.ndarray
) -> None:
    """Summed in the order and precision of the distances themselves, so never above them."""
    (values, codes, costs), count = sites, cells.values.shape[1]
    for site in range(len(out)):
        out[site] = 0
    for row in range(len(codes)):
        low, high = value_range(cells.codes, row * count + start, stop - start)
        cost = value_range(cells.costs, row * count + start, stop - start)[0]
        for site in range(len(out)):
            code = codes[row, site]
            out[site] += (cost + costs[row, site]) * np.float32((code < low) | (code > high))
    for row in range(len(values)):
        low, high = value_range(cells.values, row * count + start, stop - start)
        for site in range(len(out)):
            value = values[row, site]
            gap = value - (low if value < low else high if value > high else value)
            out[site] += gap * gap


@in_place
def _group_by_class(codes: np.ndarray, start: int, stop: int, patch: _PatchRoom) -> int:
    """List a patch's cells in groups, each from one edge to the next, and count the groups."""
    size, groups, filled, first = stop - start, 0, 0, 0
    members, edges, waiting, same = patch.members, patch.edges, patch.flags[0], patch.flags[1]
    for cell in range(size):
        waiting[cell] = True
    while filled < size and groups <= _MOST_GROUPS - PATCH // LANES:
        while not waiting[first]:
            first += 1
        for cell in range(size):
            same[cell] = waiting[cell]
        for row in range(len(codes)):
            own = codes[row, start:stop]
            for cell in range(size):
                same[cell] &= own[cell] == own[first]
        same[first], begun = True, filled
        for cell in range(size):
            members[filled], waiting[cell] = start + cell, waiting[cell] ^ same[cell]
            filled += same[cell]
        groups = _add_edges(edges, groups, begun, filled)
    if filled < size:
        for cell in range(size):
            members[cell] = start + cell
        groups = _add_edges(edges, 0, 0, size)
    return groups


@inlined
def _add_edges(edges: np.ndarray, groups: int, begin: int, end: int) -> int:
    for edge in range(begin, end, LANES):
        edges[groups], groups = edge, groups + 1
    edges[groups] = end
    return groups


def _new_group(like: SitePoints) -> _Neighbours:
    cells = SitePoints(*(aligned_zeros((len(it), LANES), np.float32) for it in like))
    box = SitePoints(*(aligned_zeros((2, len(it)), np.float32) for it in like))
    return _Neighbours(cells, box, *aligned_zeros((2, LANES), np.float32))


@in_place
def _load(cells: SitePoints, chosen: np.ndarray, group: _Neighbours) -> None:
    """Spare lanes repeat the first cell, which costs no search."""
    for part in range(len(cells)):
        source, target, box = cells[part], group.cells[part], group.box[part]
        for row in range(len(source)):
            first = source[row, chosen[0]]
            for lane in range(LANES):
                target[row, lane] = first
            for lane in range(len(chosen)):
                target[row, lane] = source[row, chosen[lane]]
        for row in range(len(source)):
            box[0, row], box[1, row] = value_range(target, row * LANES, LANES)
    for lane in range(LANES):
        group.best[lane] = np.inf
