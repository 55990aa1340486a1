"""Exact nearest training sites in covariate space, for millions of cells.

Neighbouring cells are alike. The distance from a site to the box that holds a patch of cells is a
lower bound for all of them, so sites are tried in the order of that bound, and most are never
reached. The patch's cells are then taken in groups of the same classes, whose much smaller boxes
rule out nearly all the other sites. Bounds are summed in the order and precision of the distances
themselves, so no nearest site is ruled out, and no cell's result depends on its neighbours.
"""

from collections.abc import Iterable
from typing import NamedTuple

import numpy as np

from isoscape.runtime.kernels.compiling import in_place, inlined
from isoscape.runtime.kernels.lanes import (
    LANES,
    ROWS_AT_ONCE,
    add_class_costs,
    add_gaps_to_box,
    add_squared_gaps,
    aligned_zeros,
    at_most,
    equal_to,
    lowest_bit,
    value_range,
)

PATCH = 64 * LANES

# Bounds are sorted by their exponent and two more bits: to within a quarter.
_DROPPED_BITS = 21
_MOST_MIXTURES = 128
"""Of classes in a patch. A table's rows may have more, and the rest are then taken as they come."""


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
    bounds: np.ndarray
    """Of a sheet's sites."""


class _PatchRoom(NamedTuple):
    """Room for a patch: its box, the sites' bounds and their order, and its cells in groups."""

    box: SitePoints
    bounds: np.ndarray
    order: np.ndarray
    ordered: SitePoints
    """In `_sheets`, the first sites in that order, as far as any group has needed them."""
    places: np.ndarray
    members: np.ndarray
    edges: np.ndarray
    codes: np.ndarray
    waiting: np.ndarray
    """A bit for each cell that is in no group yet."""


def nearest_squared(sites: SitePoints, batches: Iterable[SitePoints]) -> np.ndarray:
    """Each cell's squared distance to the nearest site."""
    count = sites.values.shape[1]
    # Repeating sites fills the last sheet, and changes no distance.
    filled = np.arange(count + -count % LANES) % count
    sites = SitePoints(*(rows.take(filled, axis=1) for rows in sites))
    by_site, sheets, group = sites.values.T.copy(), _sheets(sites), _new_group(sites)
    patch = _PatchRoom(
        box=_new_group(sites).box,
        bounds=np.empty(len(filled), np.float32),
        order=np.empty(len(filled), np.intp),
        ordered=SitePoints(*(aligned_zeros(it.shape, np.float32) for it in sheets)),
        places=np.empty(2 ** (31 - _DROPPED_BITS) + 1, np.uintp),
        members=np.empty(PATCH + 1, np.uintp),
        edges=np.empty(_MOST_MIXTURES + PATCH // LANES + 2, np.intp),
        codes=aligned_zeros((len(sites.codes), PATCH), np.float32),
        waiting=np.empty(PATCH // LANES, np.uint64),
    )
    found = [np.empty(0, np.float32)]
    for cells in batches:
        found.append(np.empty(cells.values.shape[1], np.float32))
        _search_all(sites, by_site, sheets, cells, patch, group, found[-1])
    return np.concatenate(found)


def _sheets(sites: SitePoints) -> SitePoints:
    """Each array as (sheet, covariate, site), with `LANES` sites in a sheet."""
    shape = sites.values.shape[1] // LANES, LANES
    return SitePoints(*(it.reshape(len(it), *shape).swapaxes(0, 1).copy() for it in sites))


def mean_distance(sites: SitePoints) -> float:
    """The mean distance between two different sites; 0 if there is only one."""
    everyone = np.arange(count := sites.values.shape[1], dtype=np.uintp)
    total = _sum_distances(sites, sites.values.T.copy(), everyone, _new_group(sites))
    return total / max(count * (count - 1) / 2, 1)


@in_place
def _search_all(
    sites: SitePoints,
    by_site: np.ndarray,
    sheets: SitePoints,
    cells: SitePoints,
    patch: _PatchRoom,
    group: _Neighbours,
    nearest: np.ndarray,
) -> None:
    for start in range(0, len(nearest), PATCH):
        stop, copied = min(start + PATCH, len(nearest)), 0
        _enclose(cells, start, stop, patch.box)
        for sheet in range(len(sheets.values)):
            _lower_bounds(sheets, sheet, patch.box, patch.bounds[sheet * LANES :])
        _sort_roughly(patch.bounds, patch.places, patch.order)
        for number in range(_group_by_class(cells.codes, start, stop, patch)):
            chosen = patch.members[patch.edges[number] : patch.edges[number + 1]]
            _load(cells, chosen, group)
            copied = _search(sites, by_site, patch, copied, group)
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
    sites: SitePoints, by_site: np.ndarray, patch: _PatchRoom, copied: int, group: _Neighbours
) -> int:
    """So many sheets of `ordered` are `copied` already. Gives that count afterwards."""
    best, squares, bounds, reach = group.best, group.squares, group.bounds, np.float32(np.inf)
    for sheet in range(len(patch.ordered.values)):
        order = patch.order[sheet * LANES :]
        if not reach or _grade(patch.bounds[order[0]]) > _grade(reach):
            break
        if sheet == copied:
            _copy_sheet(sites, by_site, order, patch.ordered, sheet)
            copied += 1
        _lower_bounds(patch.ordered, sheet, group.box, bounds)
        waiting = at_most(bounds, 0, reach)
        while waiting:
            lane, waiting = lowest_bit(waiting), waiting & waiting - np.uint64(1)
            if bounds[lane] < reach and _measure(sites, by_site, order[lane], group):
                for cell in range(LANES):
                    best[cell] = squares[cell] if squares[cell] < best[cell] else best[cell]
                reach = value_range(best, 0, LANES)[1]
    return copied


@inlined
def _copy_sheet(
    sites: SitePoints, by_site: np.ndarray, order: np.ndarray, to: SitePoints, sheet: int
) -> None:
    values, codes, costs = to.values[sheet], to.codes[sheet], to.costs[sheet]
    for lane in range(LANES):
        site = np.uintp(order[lane])
        for row in range(len(values)):
            values[row, lane] = by_site[site, row]
        for row in range(len(codes)):
            codes[row, lane], costs[row, lane] = sites.codes[row, site], sites.costs[row, site]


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


@inlined
def _lower_bounds(sheets: SitePoints, sheet: int, box: SitePoints, out: np.ndarray) -> None:
    codes, costs = sheets.codes[sheet], sheets.costs[sheet]
    for lane in range(LANES):
        out[lane] = 0
    for row in range(len(codes)):
        low, high, cost = box.codes[0, row], box.codes[1, row], box.costs[0, row]
        for lane in range(LANES):
            code = codes[row, lane]
            out[lane] += (cost + costs[row, lane]) * np.float32((code < low) | (code > high))
    add_gaps_to_box(sheets.values[sheet], box.values, out)


@in_place
def _enclose(cells: SitePoints, start: int, stop: int, box: SitePoints) -> None:
    for part in range(len(cells)):
        rows, ends = cells[part], box[part]
        for row in range(len(rows)):
            first = row * rows.shape[1] + start
            ends[0, row], ends[1, row] = value_range(rows, first, stop - start)


@in_place
def _group_by_class(codes: np.ndarray, start: int, stop: int, patch: _PatchRoom) -> int:
    """List a patch's cells in groups of the same classes, each from one edge to the next.

    Gives the count of the groups.
    """
    waiting, words = patch.waiting, (stop - start + LANES - 1) // LANES
    for row in range(len(codes)):
        own = codes[row, start:stop]
        for cell in range(len(own)):
            patch.codes[row, cell] = own[cell]
    for word in range(words):
        waiting[word] = ~np.uint64(0) >> np.uint64(max(start + (word + 1) * LANES - stop, 0))
    groups = filled = turns = 0
    for word in range(words):
        while waiting[word]:
            first, begun = word * LANES + int(np.intp(lowest_bit(waiting[word]))), filled
            rows = len(codes) if turns < _MOST_MIXTURES else 0
            turns += 1
            filled = _list_alike(patch, first, rows, words, start, filled)
            for edge in range(begun, filled, LANES):
                patch.edges[groups], groups = edge, groups + 1
    patch.edges[groups] = filled
    return groups


@inlined
def _list_alike(
    patch: _PatchRoom, first: int, rows: int, words: int, start: int, filled: int
) -> int:
    """Add to `members` the waiting cells that match the `first` in so many rows of classes.

    Gives the new count of the members.
    """
    for word in range(first // LANES, words):
        same, at = patch.waiting[word], word * LANES
        for row in range(rows):
            same &= equal_to(patch.codes, row * PATCH + at, patch.codes[row, first])
        patch.waiting[word] ^= same
        while same:
            patch.members[filled] = start + at + np.intp(lowest_bit(same))
            filled += 1
            same &= same - np.uint64(1)
    return filled


def _new_group(like: SitePoints) -> _Neighbours:
    cells = SitePoints(*(aligned_zeros((len(it), LANES), np.float32) for it in like))
    box = SitePoints(*(aligned_zeros((2, len(it)), np.float32) for it in like))
    return _Neighbours(cells, box, *aligned_zeros((3, LANES), np.float32))


@in_place
def _load(cells: SitePoints, chosen: np.ndarray, group: _Neighbours) -> None:
    """Spare lanes repeat the last cell, which costs no search."""
    (values, codes, costs), last = group.cells, len(chosen) - 1
    for first in range(0, len(values), ROWS_AT_ONCE):
        source, target = cells.values[first:], values[first:]
        for lane in range(LANES):
            cell = chosen[np.uintp(min(lane, last))]
            for row in range(ROWS_AT_ONCE):
                target.flat[row * LANES + lane] = source[row, cell]
    for row in range(len(codes)):
        for lane in range(LANES):
            cell = chosen[np.uintp(min(lane, last))]
            codes[row, lane], costs[row, lane] = cells.codes[row, cell], cells.costs[row, cell]
    _enclose(group.cells, 0, LANES, group.box)
    for lane in range(LANES):
        group.best[lane] = np.inf
