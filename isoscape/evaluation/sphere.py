"""Great-circle distances. A map projection would stretch them."""

import numpy as np
import pandas as pd
from scipy.spatial import KDTree
from scipy.spatial.distance import pdist

EARTH_RADIUS_KM = 6371.01


def unit_vectors(places: pd.DataFrame) -> np.ndarray:
    """A row of x, y and z on the unit sphere for each `lon` and `lat`."""
    lon, lat = np.radians(places[["lon", "lat"]].to_numpy(float).T)
    return np.column_stack([np.cos(lat) * np.cos(lon), np.cos(lat) * np.sin(lon), np.sin(lat)])


def arc_km(chords: np.ndarray) -> np.ndarray:
    """The distances along the surface between unit vectors that lie `chords` apart."""
    return 2 * EARTH_RADIUS_KM * np.arcsin(np.minimum(chords / 2, 1))


def pairwise_km(points: np.ndarray) -> np.ndarray:
    """The distances between all pairs of unit vectors, in SciPy's condensed form."""
    return arc_km(pdist(points))


def nearest_km(points: np.ndarray, others: np.ndarray) -> np.ndarray:
    """Each unit vector's distance to the nearest of `others`."""
    return arc_km(KDTree(others, leafsize=32, balanced_tree=False).query(points)[0])


def neighbour_km(points: np.ndarray) -> np.ndarray:
    """Each unit vector's distance to the nearest other one."""
    return arc_km(KDTree(points).query(points, k=2)[0][:, 1])


def unbroken_longitudes(lon: np.ndarray) -> np.ndarray:
    """Longitudes without a jump at 180 degrees: the circle is cut in its widest empty stretch."""
    ordered = np.sort(lon)
    last = ordered[np.argmax(np.diff(ordered, append=ordered[0] + 360))]
    return lon if last == ordered[-1] else np.where(lon <= last, lon + 360, lon)
