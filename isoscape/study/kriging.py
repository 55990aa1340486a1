"""Kriging with PyKrige on great-circle distances, with a variogram fitted much as automap does."""

import numpy as np
import pandas as pd
from scipy.linalg import cholesky, solve_triangular
from scipy.optimize import nnls
from scipy.spatial.distance import pdist, squareform

from isoscape import sphere

LAG_EDGES = np.array([0.5, 1, 2, 4, 6, 9, 12, 15, 25, 35, 50, 65, 80, 100]) / 100
"""Shares of the cutoff, which is 0.35 of the largest distance."""

_KM_PER_DEGREE = np.radians(sphere.EARTH_RADIUS_KM)
_PAIRS_AT_ONCE = 5_000_000


def krige(
    places: pd.DataFrame,
    values: np.ndarray,
    targets: pd.DataFrame,
    model: str = "exponential",
    drift: tuple[np.ndarray, np.ndarray] | None = None,
) -> np.ndarray:
    """Predict at the `lon` and `lat` of `targets`: ordinary kriging, or universal with `drift`.

    `drift` has the centred (place, term) trends of the places, and those of the targets.
    """
    from pykrige import OrdinaryKriging

    degrees = sphere.pairwise_km(sphere.unit_vectors(places)) / _KM_PER_DEGREE
    known, wanted = drift or (np.empty((len(places), 0)), np.empty((len(targets), 0)))
    slopes = np.linalg.lstsq(known, values - values.mean())[0]
    variogram = fit_variogram(degrees, values - known @ slopes, model)
    if drift:
        # Universal kriging is this trend plus ordinary kriging of what it leaves. PyKrige's own
        # class for it knows no sphere, and spends O(n^4) on statistics that cannot be turned off.
        slopes = _generalised_slopes(_covariances(degrees, model, variogram), known, values)
    kriging = OrdinaryKriging(
        *places[["lon", "lat"]].to_numpy(float).T,
        values - known @ slopes,
        model,
        variogram,
        coordinates_type="geographic",
        exact_values=False,
    )
    predicted, step = wanted @ slopes, max(_PAIRS_AT_ONCE // len(places), len(places))
    for start in range(0, len(targets), step):
        lon, lat = targets[["lon", "lat"]].to_numpy(float)[start : start + step].T
        predicted[start : start + step] += kriging.execute("points", lon, lat)[0]
    return predicted


def fit_variogram(distances: np.ndarray, values: np.ndarray, model: str) -> dict[str, float]:
    """PyKrige's `psill`, `range` and `nugget`, by least squares weighted by pairs over lag."""
    cutoff = 0.35 * distances.max() or 1.0
    classes = np.searchsorted(LAG_EDGES * cutoff, distances)
    pairs, lengths, squares = (
        np.bincount(classes, amounts, len(LAG_EDGES) + 1)[:-1]
        for amounts in (None, distances, pdist(values[:, None], "sqeuclidean"))
    )
    filled = lengths > 0
    if filled.sum() < 3:
        return {"psill": 0.0, "range": cutoff, "nugget": 1.0}
    lags, semivariances = lengths[filled] / pairs[filled], squares[filled] / pairs[filled] / 2
    weights, fits = np.sqrt(pairs[filled] / lags), []
    for reach in np.geomspace(0.01, 3, 60) * cutoff:
        terms = np.column_stack([_shape(model, reach, lags), np.ones(len(lags))])
        (sill, nugget), misfit = nnls(terms * weights[:, None], semivariances * weights)
        fits.append((misfit, sill, reach, nugget))
    _, sill, reach, nugget = min(fits)
    # Without a nugget, two sites at nearly one place make the system singular.
    return {"psill": sill, "range": reach, "nugget": max(nugget, 1e-4 * sill) or 1.0}


def _shape(model: str, reach: float, distances: np.ndarray) -> np.ndarray:
    from pykrige import OrdinaryKriging

    return OrdinaryKriging.variogram_dict[model]([1, reach, 0], distances)


def _covariances(distances: np.ndarray, model: str, variogram: dict[str, float]) -> np.ndarray:
    covariances = squareform(
        variogram["psill"] * (1 - _shape(model, variogram["range"], distances))
    )
    np.fill_diagonal(covariances, variogram["psill"] + variogram["nugget"])
    return covariances


def _generalised_slopes(
    covariances: np.ndarray, trends: np.ndarray, values: np.ndarray
) -> np.ndarray:
    columns = np.column_stack([np.ones(len(values)), trends, values])
    whitened = solve_triangular(cholesky(covariances, lower=True), columns, lower=True)
    return np.linalg.lstsq(whitened[:, :-1], whitened[:, -1])[0][1:]
