"""Cross-validation folds: random, spatial blocks, and kNNDM (Linnenbrink et al. 2024)."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass, replace

import numpy as np
import pandas as pd
from scipy.cluster.hierarchy import fcluster, linkage
from scipy.spatial import KDTree
from scipy.stats import ks_2samp, wasserstein_distance
from threadpoolctl import threadpool_limits

from isoscape import sphere
from isoscape.degrees import unbroken_longitudes
from isoscape.forest.cross_validation import FOLDS, random_folds, splits
from isoscape.nearest import nearest_points

LARGEST_FOLD_SHARE = 0.5
CLUSTER_COUNTS = 100
MOST_CLUSTERED = 5000
"""Ward's method needs all pairs. Beyond this many sites, the rest join the nearest of a sample."""
_NEIGHBOURS = 16


@dataclass(frozen=True, eq=False)
class SpatialFolds:
    """Each site's fold, from 0, and how well the folds imitate the making of the map."""

    labels: np.ndarray
    method: str
    """`knndm`, `blocks`, or `random` where kNNDM finds that the sites are not clustered."""
    held_out_km: np.ndarray
    """From each site to the nearest site of another fold."""
    mapped_km: np.ndarray
    """From each point of the map to the nearest site."""

    @property
    def mismatch_km(self) -> float:
        """kNNDM's W: the area between the cumulative distributions of those two distances."""
        return float(wasserstein_distance(self.held_out_km, self.mapped_km))


def spatial_folds(
    sites: pd.DataFrame, mapped_points: pd.DataFrame, method: str = "knndm", seed: int = 0
) -> SpatialFolds:
    """Folds for sites that are to predict some points.

    Parameters
    ----------
    sites
        The sites' ``lon`` and ``lat``.
    mapped_points
        The ``lon`` and ``lat`` of points spread evenly over the area to map.
    method
        "knndm" or "blocks".
    seed
        The same seed gives the same result.

    Returns
    -------
    SpatialFolds
        Each site's fold, in ``labels``.

    Examples
    --------
    >>> from isoscape.evaluation.folds import spatial_folds
    >>> inputs = isoscape.gather("demo/inputs/recipe.toml")
    >>> len(set(spatial_folds(inputs.sites, inputs.mapped_points, "blocks").labels))
    10
    """
    points = sphere.unit_vectors(sites)
    mapped_km = sphere.nearest_km(sphere.unit_vectors(mapped_points), points)
    labels = _blocks(points, seed) if method == "blocks" else _knndm(sites, mapped_km, seed)
    if labels is None:
        labels, method = random_folds(len(sites), seed), "random"
    return SpatialFolds(labels, method, distances_to_training(points, labels), mapped_km)


def grouped_spatial_folds(
    sites: pd.DataFrame, groups: np.ndarray, mapped_points: pd.DataFrame, method: str, seed: int
) -> SpatialFolds:
    """`spatial_folds` that keep each group whole. Groups are numbered from 0."""
    leaders = sites.iloc[np.unique(groups, return_index=True)[1]]
    folds = spatial_folds(leaders, mapped_points, method, seed)
    return replace(folds, labels=folds.labels[groups], held_out_km=folds.held_out_km[groups])


def distances_to_training(points: np.ndarray, labels: np.ndarray) -> np.ndarray:
    """Kilometres from each of the unit vectors to the nearest of another fold."""
    distances = np.full(len(labels), np.nan)
    for held_out in splits(labels):
        distances[held_out] = sphere.nearest_km(points[held_out], points[~held_out])
    return distances


def _measurer(points: np.ndarray, rows: np.ndarray) -> Callable[[np.ndarray], np.ndarray]:
    """`distances_to_training` at some rows, for many ways to label the same points."""
    chords, neighbours = KDTree(points).query(points[rows], min(_NEIGHBOURS, len(points)))

    def measure(labels: np.ndarray) -> np.ndarray:
        own = labels[rows]
        found = np.where(labels[neighbours] != own[:, None], chords, np.inf).min(axis=1)
        # The others lie deep within their folds, and so close together.
        for fold in np.unique(own[deep := np.isinf(found)]):
            asked = deep & (own == fold)
            found[asked] = nearest_points(points[rows[asked]], points[labels != fold], np.inf)[1]
        return sphere.arc_km(found)

    return measure


def _blocks(points: np.ndarray, seed: int) -> np.ndarray | None:
    from sklearn.cluster import KMeans

    if len(np.unique(points, axis=0)) < FOLDS:
        return None
    # Threads would sum in an order of their own, and the blocks would depend on the machine.
    with threadpool_limits(1):
        return KMeans(FOLDS, n_init=10, random_state=seed).fit_predict(points)


def _knndm(sites: pd.DataFrame, mapped_km: np.ndarray, seed: int) -> np.ndarray | None:
    """The grouping of Ward clusters whose held-out distances are most like the map's."""
    points = sphere.unit_vectors(sites)
    test = ks_2samp(sphere.neighbour_km(points), mapped_km, alternative="greater", method="asymp")
    if test.pvalue >= 0.05:
        return None
    sample = np.sort(np.random.default_rng(seed).permutation(len(points))[:MOST_CLUSTERED])
    positions, measure = _along_first_axis(sites), _measurer(points, sample)
    candidates = (_deal(clusters, positions) for clusters in _clusterings(points, sample))
    return min(
        (it for it in candidates if np.bincount(it).max() <= LARGEST_FOLD_SHARE * len(it)),
        key=lambda it: wasserstein_distance(measure(it), mapped_km),
        default=None,
    )


def _clusterings(points: np.ndarray, sample: np.ndarray) -> Iterator[np.ndarray]:
    if len(sample) - 2 < FOLDS:
        return
    tree = linkage(sphere.pairwise_km(points[sample]), "ward")
    nearest = KDTree(points[sample]).query(points)[1]
    for count in np.unique(np.geomspace(FOLDS, len(sample) - 2, CLUSTER_COUNTS).round()):
        yield np.unique(fcluster(tree, count, "maxclust")[nearest], return_inverse=True)[1]


def _along_first_axis(sites: pd.DataFrame) -> np.ndarray:
    degrees = np.column_stack([unbroken_longitudes(sites["lon"].to_numpy()), sites["lat"]])
    axis = np.linalg.eigh(np.cov(degrees.T)).eigenvectors[:, -1]
    return degrees @ (axis if axis[0] >= 0 else -axis)


def _deal(clusters: np.ndarray, positions: np.ndarray) -> np.ndarray:
    """A large cluster is a fold by itself; the others are dealt to the remaining folds in turn."""
    sizes = np.bincount(clusters)
    order = np.argsort(np.bincount(clusters, positions) / sizes, kind="stable")
    is_large = sizes[order] * FOLDS >= len(clusters)
    large, small = order[is_large], order[~is_large]
    folds = np.empty(len(sizes), int)
    folds[large] = np.arange(len(large))
    folds[small] = np.resize(np.arange(len(large), FOLDS), len(small))
    return folds[clusters]
