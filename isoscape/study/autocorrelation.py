"""Whether residuals are alike at nearby sites: Moran's I by distance."""

import numpy as np
import pandas as pd
from scipy.spatial.distance import cdist
from scipy.stats import norm

from isoscape import sphere

DISTANCE_EDGES_KM = np.array([0, 2, 5, 10, 20, 50, 100, 200, 500, 1000, 2000, 5000, 20_100])
FEWEST_PAIRS = 30
_ROWS_AT_ONCE = 256


def correlogram(places: pd.DataFrame, variables: pd.DataFrame) -> pd.DataFrame:
    """Moran's I of each column by distance class, with a two-sided test under randomisation.

    Pairs in a class weigh 1 and others 0. The sums run over blocks of rows, since a matrix of
    weights for the far classes would hold nearly every pair.
    """
    variables = variables.loc[:, variables.nunique() > 1]
    points, centred = sphere.unit_vectors(places), (variables - variables.mean()).to_numpy()
    neighbours = np.zeros((len(DISTANCE_EDGES_KM) - 1, len(points)))
    products = np.zeros((len(neighbours), centred.shape[1]))
    for start in range(0, len(points), _ROWS_AT_ONCE):
        rows = slice(start, start + _ROWS_AT_ONCE)
        classes = np.digitize(sphere.arc_km(cdist(points[rows], points)), DISTANCE_EDGES_KM) - 1
        np.fill_diagonal(classes[:, rows], -1)
        for index in range(len(neighbours)):
            weights = classes == index
            neighbours[index, rows] = weights.sum(axis=1)
            products[index] += (centred[rows] * (weights @ centred)).sum(axis=0)
    return pd.DataFrame(
        [
            (
                *(name, *DISTANCE_EDGES_KM[index : index + 2], int(counts.sum() / 2)),
                *_moran(centred[:, column], counts, products[index, column]),
            )
            for column, name in enumerate(variables)
            for index, counts in enumerate(neighbours)
            # A class that holds every pair has the same I whatever the values.
            if FEWEST_PAIRS <= counts.sum() / 2 < len(points) * (len(points) - 1) / 2
        ],
        columns=["variable", "from_km", "to_km", "pairs", "moran_i", "p"],
    )


def _moran(centred: np.ndarray, neighbours: np.ndarray, product: float) -> tuple[float, float]:
    """I and its p-value, from Cliff and Ord's moments for symmetric binary weights."""
    n, squares = len(centred), np.sum(centred**2)
    s0, s1, s2 = neighbours.sum(), 2 * neighbours.sum(), 4 * np.sum(neighbours**2)
    kurtosis = n * np.sum(centred**4) / squares**2
    second_moment = (
        n * ((n**2 - 3 * n + 3) * s1 - n * s2 + 3 * s0**2)
        - kurtosis * ((n**2 - n) * s1 - 2 * n * s2 + 6 * s0**2)
    ) / ((n - 1) * (n - 2) * (n - 3) * s0**2)
    moran, expected = n / s0 * product / squares, -1 / (n - 1)
    return moran, 2 * norm.sf(abs(moran - expected) / np.sqrt(second_moment - expected**2))
