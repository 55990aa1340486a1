"""The nearest of some points in space, for many points that lie close together.

Such points share most of the search. They are halved again and again, and each half keeps only the
candidates that could be the nearest to one of its points.
"""

import numpy as np

from isoscape.runtime.compiling import compiled

_FEW_POINTS, _FEW_CANDIDATES = 16, 8
_SLACK = 1e-6
_DEEPEST = 256
"""Three axes are each halved under 40 times from the Earth's size to the slack."""


def nearest_points(
    points: np.ndarray, candidates: np.ndarray, reach: float
) -> tuple[np.ndarray, np.ndarray]:
    """For each row of x, y and z, its nearest candidate and the distance; -1 if none is in reach.

    Of equals, the first is taken. A candidate that is NaN is never taken.
    """
    chosen, distances = np.full(len(points), -1), np.full(len(points), np.inf)
    if len(points):
        _search(_numbered(points), _numbered(candidates), float(reach), chosen, distances)
    return chosen, distances


def _numbered(points: np.ndarray) -> np.ndarray:
    return np.ascontiguousarray(np.column_stack([points, np.arange(len(points))]))


@compiled
def _search(
    points: np.ndarray,
    candidates: np.ndarray,
    reach: float,
    chosen: np.ndarray,
    distances: np.ndarray,
) -> None:
    """A group's candidates are the first so many, and its halves reorder only those."""
    # For each group that waits: where it ends, and its count of candidates.
    ends, counts = np.empty(_DEEPEST, np.intp), np.empty(_DEEPEST, np.intp)
    ends[0], counts[0], start, depth = len(points), len(candidates), np.intp(0), 0
    while depth >= 0:
        end, count = ends[depth], counts[depth]
        centre, radius, axis = _ball(points, start, end)
        kept = _narrow(candidates, count, centre, radius, reach)
        if end - start > _FEW_POINTS and kept > _FEW_CANDIDATES and radius > _SLACK:
            counts[depth], depth = kept, depth + 1
            ends[depth], counts[depth] = _halve(points, start, end, axis, centre[axis]), kept
        else:
            _try_all(points[start:end], candidates[:kept], reach, chosen, distances)
            start, depth = end, depth - 1


@compiled
def _narrow(
    candidates: np.ndarray, count: int, centre: tuple[float, ...], radius: float, reach: float
) -> int:
    """Move to the front, and count, those that could be the nearest to a point in a ball."""
    closest, kept = np.inf, np.intp(0)
    for other in range(count):
        square = _square(candidates, other, centre)
        if square < closest:
            closest = square
    farthest = min(np.sqrt(closest) + radius, reach) + radius + _SLACK
    for other in range(count):
        if _square(candidates, other, centre) <= farthest**2:
            _swap(candidates, other, kept)
            kept += 1
    return int(kept)


@compiled
def _halve(points: np.ndarray, start: int, end: int, axis: int, middle: float) -> int:
    for point in range(start, end):
        if points[point, axis] < middle:
            _swap(points, point, start)
            start += 1
    return start


@compiled
def _try_all(
    points: np.ndarray,
    candidates: np.ndarray,
    reach: float,
    chosen: np.ndarray,
    distances: np.ndarray,
) -> None:
    for point in range(len(points)):
        place, least, best = (points[point, 0], points[point, 1], points[point, 2]), reach**2, -1.0
        for other in range(len(candidates)):
            square, number = _square(candidates, other, place), candidates[other, 3]
            if (square < least) | ((square == least) & (number < best)):
                least, best = square, number
        if best >= 0:
            chosen[int(points[point, 3])], distances[int(points[point, 3])] = best, np.sqrt(least)


@compiled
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


@compiled
def _square(points: np.ndarray, point: int, place: tuple[float, ...]) -> float:
    at = np.uintp(point)
    x, y, z = points[at, 0] - place[0], points[at, 1] - place[1], points[at, 2] - place[2]
    return x * x + y * y + z * z


@compiled
def _swap(points: np.ndarray, one: int, other: int) -> None:
    first, second = np.uintp(one), np.uintp(other)
    for axis in range(4):
        points[first, axis], points[second, axis] = points[second, axis], points[first, axis]
