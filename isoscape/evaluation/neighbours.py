"""Which sites are as good as one, so that no fold is tested on a twin of its training sites."""

import numpy as np
import pandas as pd
from scipy.sparse import coo_array
from scipy.sparse.csgraph import connected_components
from scipy.spatial import KDTree

from isoscape import sphere
from isoscape.degrees import EARTH_RADIUS_KM
from isoscape.forest.cross_validation import FOLDS

GPS_ERROR_KM = 0.05

_STEPS = 4
"""Points are rounded to this part of the reach, which bounds the pairs however many coincide."""


def site_groups(places: pd.DataFrame, table: pd.DataFrame, cell_km: float) -> np.ndarray:
    """A label from 0 for each set of sites that share a cell or lie within GPS error.

    Sites share a cell if they have the same covariates and lie within a cell's diagonal.
    """
    points = sphere.unit_vectors(places) * EARTH_RADIUS_KM
    # Cells are sheared far from a projection's centre, so the diagonal is taken generously.
    same_cell = np.column_stack([points / (3 * cell_km), 2 * _row_labels(table.to_numpy(float))])
    first, second = np.hstack([_links(points / GPS_ERROR_KM), _links(same_cell)])
    graph = coo_array((np.ones(len(first)), (first, second)), shape=(len(points),) * 2)
    return pd.factorize(connected_components(graph, directed=False)[1])[0]


def repeated_rows(table: pd.DataFrame, ratios: np.ndarray) -> np.ndarray:
    """The same for sites without places, where only repeated values give a twin away."""
    values = table.to_numpy(float)
    # Classes and whole numbers recur by chance, so there the ratio must be the same too.
    labels = _row_labels(values if (values % 1).any() else np.column_stack([values, ratios]))
    return labels if labels.max() + 1 >= FOLDS else np.arange(len(labels))


def _row_labels(values: np.ndarray) -> np.ndarray:
    return pd.factorize(np.unique(values, axis=0, return_inverse=True)[1])[0]


def _links(points: np.ndarray) -> np.ndarray:
    """Two rows of indices that join, directly or not, the points within about 1 of each other."""
    rounded, first, inverse = np.unique(
        np.rint(points * _STEPS), axis=0, return_index=True, return_inverse=True
    )
    pairs = KDTree(rounded).query_pairs(_STEPS, output_type="ndarray")
    return np.hstack([first[pairs].T, [np.arange(len(points)), first[inverse]]])
