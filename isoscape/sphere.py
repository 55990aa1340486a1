"""Great-circle distances. A map projection would stretch them."""

import numpy as np
import scipy

from isoscape.degrees import EARTH_RADIUS_KM, Places

_FEW_PAIRS = 2**19
"""Trying so many is quicker than importing a tree."""
_ROUNDING = 1e-12


def unit_vectors(places: Places) -> np.ndarray:
    """A row of x, y and z on the unit sphere for each `lon` and `lat`."""
    lon, lat = (np.radians(np.asarray(places[axis], float)) for axis in ("lon", "lat"))
    ring = np.cos(lat)
    return np.column_stack([ring * np.cos(lon), ring * np.sin(lon), np.sin(lat)])


def arc_km(chords: np.ndarray) -> np.ndarray:
    """The distances along the surface between unit vectors that lie `chords` apart."""
    return 2 * EARTH_RADIUS_KM * np.arcsin(np.minimum(chords / 2, 1))


def pairwise_km(points: np.ndarray) -> np.ndarray:
    """The distances between all pairs of unit vectors, in SciPy's condensed form."""
    return arc_km(scipy.spatial.distance.pdist(points))


def nearest_few(points: np.ndarray, others: np.ndarray, count: int) -> np.ndarray:
    """For each unit vector, the positions of the `count` nearest `others`.

    The nearest comes first and, of equals, the earliest.
    """
    if len(points) * len(others) <= _FEW_PAIRS:
        return _tried(points, others, count)
    chords, near = (tree := scipy.spatial.KDTree(others)).query(points, count + 1)
    for row in np.flatnonzero((np.diff(chords) <= _ROUNDING).any(axis=1)):
        held = np.sort(tree.query_ball_point(points[row], chords[row, -2] + _ROUNDING))
        near[row, :count] = held[_tried(points[[row]], others[held], count)[0]]
    return near[:, :count]


def _tried(points: np.ndarray, others: np.ndarray, count: int) -> np.ndarray:
    squares = sum(np.square(points[:, [axis]] - others[:, axis]) for axis in range(3))
    farthest = np.partition(squares, count - 1)[:, [count - 1]]
    # Equal numbers take no time to sort.
    return np.where(squares > farthest, np.inf, squares).argsort(kind="stable")[:, :count]


def nearest_km(points: np.ndarray, others: np.ndarray) -> np.ndarray:
    """Each unit vector's distance to the nearest of `others`."""
    return arc_km(scipy.spatial.KDTree(others, leafsize=32, balanced_tree=False).query(points)[0])


def neighbour_km(points: np.ndarray) -> np.ndarray:
    """Each unit vector's distance to the nearest other one."""
    return arc_km(scipy.spatial.KDTree(points).query(points, k=2)[0][:, 1])
