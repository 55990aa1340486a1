"""Two searches for the nearest point, for many points that lie close together and share the work.

`nearest_site_km` gives millions of cells their distance from a site, in float32. The sites are
sifted once for a stretch of cells, and again for each patch in it.

`nearest_points` gives gaps the pixel that fills them, in float64 and with ties settled. The gaps
are halved again and again, and each half keeps only the candidates that could be nearest to it.

Neither drops a candidate that could be the nearest, so no result depends on its neighbours.
"""

from typing import NamedTuple

import numpy as np
from numpy.typing import ArrayLike

from isoscape.degrees import EARTH_RADIUS_KM
from isoscape.errors import IsoscapeError
from isoscape.runtime.kernels.compiling import in_place, inlined

_STRETCH, _PATCH = 2048, 128
_ROUNDING = 1e-5
"""More than float32 can be off by on the unit sphere."""
_FEW_POINTS, _FEW_CANDIDATES = 16, 8
_HAIR = 1e-6
_DEEPEST = 256
"""Three axes are each halved under 40 times from the Earth's size to a hair's."""


def directions(lon: ArrayLike, lat: ArrayLike) -> np.ndarray:
    """Rows of x, y and z on the unit sphere. They are float32: quick, and good to a few metres."""
    try:
        degrees = np.array([lon, lat], np.float32)
    except (TypeError, ValueError) as error:
        raise IsoscapeError(f"lon and lat must be numbers of degrees: {error}.") from None
    if (np.abs(degrees) > [[360], [90]]).any():
        raise IsoscapeError("lon and lat must be degrees; are they swapped, or projected?")
    angles = degrees * np.float32(np.pi / 180)
    (cos_lon, cos_lat), (sin_lon, sin_lat) = np.cos(angles), np.sin(angles)
    return np.array([cos_lat * cos_lon, cos_lat * sin_lon, sin_lat])


def nearest_site_km(sites: np.ndarray, cells: np.ndarray) -> np.ndarray:
    """Great-circle distances as float32, from two sets of `directions`. NaN stays NaN."""
    known = np.isfinite(cells[0])
    if not known.all():
        km = np.full(len(known), np.nan, np.float32)
        km[known] = nearest_site_km(sites, cells.compress(known, axis=1))
        return km
    nearest = np.full(len(known), np.inf, np.float32)
    squares = np.empty(max(sites.shape[1], _STRETCH), np.float32)
    room = squares, squares.view(np.int32), np.empty_like(sites), np.empty_like(sites)
    _nearest_squared(sites, cells, room, nearest)
    half_chords = np.minimum(np.sqrt(nearest) / 2, 1)
    return np.arcsin(half_chords) * np.float32(2 * EARTH_RADIUS_KM)


@in_place
def _nearest_squared(
    sites: np.ndarray, cells: np.ndarray, room: tuple[np.ndarray, ...], nearest: np.ndarray
) -> None:
    count, (squares, bits, many, few) = len(nearest), room
    for start in range(0, count, _STRETCH):
        stop = min(start + _STRETCH, count)
        kept = _sift(sites, sites.shape[1], cells, start, stop, squares, bits, many)
        for left in range(start, stop, _PATCH):
            right = min(left + _PATCH, stop)
            best = nearest[left:right]
            for site in range(_sift(many, kept, cells, left, right, squares, bits, few)):
                _squares(few, site, cells, left, right, squares)
                for cell in range(len(best)):
                    best[cell] = squares[cell] if squares[cell] < best[cell] else best[cell]


@in_place
def _sift(
    sites: np.ndarray,
    count: int,
    cells: np.ndarray,
    start: int,
    stop: int,
    squares: np.ndarray,
    bits: np.ndarray,
    kept: np.ndarray,
) -> int:
    """Copy those of the first `count` sites that can be nearest to a cell, and count them."""
    middle = (start + stop) // 2
    # Floats that are not negative sort as their bits do, and loops over integers vectorise.
    most, least = np.int32(0), np.int32(2**31 - 1)
    _squares(cells, middle, cells, start, stop, squares)
    for cell in range(stop - start):
        most = max(most, bits[cell])
    _squares(cells, middle, sites, 0, count, squares)
    for site in range(count):
        least = min(least, bits[site])
    radius, closest = np.int32(most).view(np.float32), np.int32(least).view(np.float32)
    limit, found = (np.sqrt(closest) + 2 * np.sqrt(radius) + _ROUNDING) ** 2, 0
    for site in range(count):
        if squares[site] <= limit:
            for axis in range(3):
                kept[axis, found] = sites[axis, site]
            found += 1
    return found


@inlined
def _squares(
    origins: np.ndarray, origin: int, points: np.ndarray, start: int, stop: int, out: np.ndarray
) -> None:
    x, y, z = origins[0, origin], origins[1, origin], origins[2, origin]
    for at in range(stop - start):
        point = np.uintp(start + at)
        east, north, up = points[0, point] - x, points[1, point] - y, points[2, point] - z
        out[at] = east * east + north * north + up * up


def nearest_points(
    points: np.ndarray, candidates: np.ndarray, reach: float
) -> tuple[np.ndarray, np.ndarray]:
    """For each row of x, y and z, its nearest candidate and the distance; -1 if none is in reach.

    Of equals, the first is taken. A candidate that is NaN is never taken.
    """
    return _searched(points, candidates, reach, 0.0)[:2]


def nearly_nearest(
    points: np.ndarray, candidates: np.ndarray, reach: float, slack: float
) -> np.ndarray:
    """Which candidates are at most `slack` farther from a point than its nearest, or its reach."""
    return _searched(points, candidates, reach, slack).close


class _Matches(NamedTuple):
    chosen: np.ndarray
    distances: np.ndarray
    close: np.ndarray
    """By candidate, where there is any slack."""


def _searched(points: np.ndarray, candidates: np.ndarray, reach: float, slack: float) -> _Matches:
    count, waiting = len(points), np.empty((2, _DEEPEST), np.intp)
    found = _Matches(np.full(count, -1), np.full(count, np.inf), np.zeros(len(candidates), bool))
    if count:
        _search(*map(_numbered, (points, candidates)), float(reach), float(slack), waiting, found)
    return found


def _numbered(points: np.ndarray) -> np.ndarray:
    return np.ascontiguousarray(np.column_stack([points, np.arange(len(points))]))


@in_place
def _search(
    points: np.ndarray,
    candidates: np.ndarray,
    reach: float,
    slack: float,
    waiting: np.ndarray,
    found: _Matches,
) -> None:
    """A group's candidates are the first so many, and its halves reorder only those."""
    # For each group that waits: where it ends, and its count of candidates.
    ends, counts = waiting[0], waiting[1]
    ends[0], counts[0], start, depth = len(points), len(candidates), np.intp(0), 0
    while depth >= 0:
        end, count = ends[depth], counts[depth]
        centre, radius, axis = _ball(points, start, end)
        kept = _narrow(candidates, count, centre, radius, reach, slack)
        if end - start > _FEW_POINTS and kept > _FEW_CANDIDATES and radius > _HAIR:
            counts[depth], depth = kept, depth + 1
            ends[depth], counts[depth] = _halve(points, start, end, axis, centre[axis]), kept
        else:
            _try_all(points[start:end], candidates[:kept], reach, slack, found)
            start, depth = end, depth - 1


@in_place
def _narrow(
    candidates: np.ndarray,
    count: int,
    centre: tuple[float, ...],
    radius: float,
    reach: float,
    slack: float,
) -> int:
    """Move to the front, and count, those that could be the nearest to a point in a ball."""
    closest, kept = np.inf, np.intp(0)
    for other in range(count):
        square = _square(candidates, other, centre)
        if square < closest:
            closest = square
    farthest = min(np.sqrt(closest) + radius, reach) + radius + slack + _HAIR
    for other in range(count):
        if _square(candidates, other, centre) <= farthest**2:
            _swap(candidates, other, kept)
            kept += 1
    return int(kept)


@in_place
def _halve(points: np.ndarray, start: int, end: int, axis: int, middle: float) -> int:
    for point in range(start, end):
        if points[point, axis] < middle:
            _swap(points, point, start)
            start += 1
    return start


@in_place
def _try_all(
    points: np.ndarray, candidates: np.ndarray, reach: float, slack: float, found: _Matches
) -> None:
    chosen, distances, close = found
    for point in range(len(points)):
        place, least, best = (points[point, 0], points[point, 1], points[point, 2]), reach**2, -1.0
        for other in range(len(candidates)):
            square, number = _square(candidates, other, place), candidates[other, 3]
            if (square < least) | ((square == least) & (number < best)):
                least, best = square, number
        if best >= 0:
            chosen[int(points[point, 3])], distances[int(points[point, 3])] = best, np.sqrt(least)
        limit = (np.sqrt(least) + slack) ** 2
        for other in range(len(candidates) if slack else 0):
            if _square(candidates, other, place) <= limit:
                close[int(candidates[other, 3])] = True


@in_place
def _ball(points: np.ndarray, start: int, end: int) -> tuple[tuple[float, ...], float, int]:
    """The centre and the radius of some points' box, and its longest axis."""
    low, high = (np.inf, np.inf, np.inf), (-np.inf, -np.inf, -np.inf)
    for point in range(start, end):
        x, y, z = points[point, 0], points[point, 1], points[point, 2]
        low = min(low[0], x), min(low[1], y), min(low[2], z)
        high = max(high[0], x), max(high[1], y), max(high[2], z)
    x, y, z = (high[0] - low[0]) / 2, (high[1] - low[1]) / 2, (high[2] - low[2]) / 2
    axis = 0 if x >= max(y, z) else 1 if y >= z else 2
    return (low[0] + x, low[1] + y, low[2] + z), np.sqrt(x * x + y * y + z * z), axis


@in_place
def _square(points: np.ndarray, point: int, place: tuple[float, ...]) -> float:
    at = np.uintp(point)
    x, y, z = points[at, 0] - place[0], points[at, 1] - place[1], points[at, 2] - place[2]
    return x * x + y * y + z * z


@in_place
def _swap(points: np.ndarray, one: int, other: int) -> None:
    first, second = np.uintp(one), np.uintp(other)
    for axis in range(4):
        points[first, axis], points[second, axis] = points[second, axis], points[first, axis]
