"""How likely a specimen's measurements are at each cell, and how badly they fit there."""

import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from isoscape.assignment.kernels import exact
from isoscape.assignment.specimens import Specimen
from isoscape.assignment.tissue import Tissue
from isoscape.errors import IsoscapeError
from isoscape.export.distribution import LEVELS, OFFSET, STEP
from isoscape.runtime.fast_math import log, normal_score

_LOG_TWO_PI = math.log(2 * math.pi)
_LEAST_VARIANCE = 1e-16
_PARTS = len(LEVELS)


class Smoothing(NamedTuple):
    """The scale of the Student t kernel on each stored quantile; the terms add in quadrature.

    The defaults give the best held-out log score on Western Europe among those whose 90% regions
    keep their level, on folds that are not reported.
    """

    spacing: float = 0.35
    """The multiple of half the distance between the quantile's two neighbours."""
    ends: float = 0.45
    """For the lowest and the highest quantile, the multiple of the distance to the one."""
    spread: float = 0.18
    """The multiple of the distance from the second quantile to the last but one."""
    floor: float = 0.0002


class Evaluation(NamedTuple):
    """Each cell's log likelihood, and its misfit: chi-square, if the cell is the origin."""

    logs: np.ndarray
    misfits: np.ndarray


@dataclass(frozen=True, eq=False)
class Likelihood:
    """The isotopes of a landscape, their tissue calibrations and the correlation of their errors.

    A layer is (mean, SD) by cell in float64, or the codes of `distribution.tif` in uint16,
    which those of `tails.ENDS` may follow.
    """

    names: tuple[str, ...]
    tissues: tuple[Tissue, ...]
    correlation: np.ndarray
    smoothing: Smoothing = Smoothing()  # noqa: RUF009

    def measured(self, specimen: Specimen) -> list[int]:
        """The positions of the isotopes for which the specimen has a value."""
        found = [at for at, name in enumerate(self.names) if name in specimen.values]
        if not found or len(found) < len(specimen.values):
            raise IsoscapeError(
                f"Specimen {specimen.id!r} has {', '.join(specimen.values) or 'no value'}, "
                f"but the maps are of {', '.join(self.names)}."
            )
        return found

    def evaluate(self, layers: Sequence[np.ndarray], specimen: Specimen) -> Evaluation:
        """Join the isotopes by a Gaussian copula, which for normal ones is their joint normal."""
        used = self.measured(specimen)
        marginals = [self.marginal(layers[at], at, specimen) for at in used]
        if len(used) == 1:
            logs, scores = marginals[0]
            return Evaluation(logs, np.square(scores, out=scores))
        root = np.linalg.cholesky(self.correlation[np.ix_(used, used)])
        scores = np.array([scores for _, scores in marginals])
        misfits = _sum_of_squares(np.linalg.inv(root) @ scores)
        logs = (_sum_of_squares(scores) - misfits) / 2 - np.log(root.diagonal()).sum()
        for marginal, _ in marginals:
            logs += marginal
        return Evaluation(logs, misfits)

    def marginal(
        self, layer: np.ndarray, at: int, specimen: Specimen
    ) -> tuple[np.ndarray, np.ndarray]:
        """One isotope's log density and normal score at each cell."""
        name = self.names[at]
        value, sd = self.tissues[at].on_map(specimen.values[name], specimen.sds.get(name, 0.0))
        return self.on_layer(layer, value, sd)

    def on_layer(self, layer: np.ndarray, value: float, sd: float) -> tuple[np.ndarray, np.ndarray]:
        """The same for a value and its error in the map's units."""
        if layer.dtype == np.uint16:
            return _forest(layer, value, sd, self.smoothing)
        return _normal(layer[0], layer[1], value, sd)


def centres(layer: np.ndarray) -> np.ndarray:
    """Each cell's mean, or a forest's median."""
    return OFFSET + STEP * layer[_PARTS // 2] if layer.dtype == np.uint16 else layer[0]


def span_of(layer: np.ndarray) -> float:
    """About how far apart the values of some cells lie."""
    if layer.dtype == np.uint16:
        return STEP * (float(np.ptp(layer)) + 1)
    return float(np.ptp(layer[0]) + layer[1].max() + math.sqrt(_LEAST_VARIANCE))


def correlation_matrix(
    names: Sequence[str], stated: float | Mapping[tuple[str, str], float]
) -> np.ndarray:
    """The matrix for one correlation between two isotopes, or for correlations by pair of names."""
    if not isinstance(stated, Mapping):
        if stated and len(names) != 2:
            raise IsoscapeError(
                f"One correlation needs two isotopes, not {len(names)}; name its pair."
            )
        stated = {(names[0], names[1]): stated} if stated else {}
    matrix = np.eye(len(names))
    for pair, value in stated.items():
        if len(set(pair) & set(names)) != 2:
            raise IsoscapeError(
                f"A correlation is between two of {', '.join(names)}, not {' and '.join(pair)}."
            )
        first, second = map(names.index, pair)
        matrix[first, second] = matrix[second, first] = value
    return check_correlation(matrix)


def check_correlation(matrix: np.ndarray) -> np.ndarray:
    """The matrix, if errors can be correlated in that way."""
    if not np.isfinite(matrix).all() or np.linalg.eigvalsh(matrix)[0] < 1e-6:
        values = ", ".join(f"{value:.6g}" for value in matrix[np.triu_indices(len(matrix), 1)])
        raise IsoscapeError(
            f"Errors cannot have the correlation {values}; each must lie strictly between -1 and "
            "1, and together they must be positive definite."
        )
    return matrix


def _sum_of_squares(rows: np.ndarray) -> np.ndarray:
    return np.einsum("ij,ij->j", rows, rows)


@exact
def _normal(
    means: np.ndarray, sds: np.ndarray, value: float, own_sd: float
) -> tuple[np.ndarray, np.ndarray]:
    """Each cell's log density and normal score."""
    logs, scores = np.empty(len(means)), np.empty(len(means))
    for cell in range(len(means)):
        variance = max(sds[cell] * sds[cell] + own_sd * own_sd, _LEAST_VARIANCE)
        score = (value - means[cell]) / math.sqrt(variance)
        logs[cell], scores[cell] = -0.5 * (score * score + log(variance) + _LOG_TWO_PI), score
    return logs, scores


@exact
def _forest(
    codes: np.ndarray, value: float, own_sd: float, smoothing: Smoothing
) -> tuple[np.ndarray, np.ndarray]:
    """The same for an equal mixture of Student t kernels with four degrees of freedom.

    With r = 1 / sqrt(4 scale^2 + d^2) and u = d r at a distance d, a kernel's density is
    12 scale^4 r^5, and its lower tail is (1 + u)^2 (2 - u) / 4. Its variance is 2 scale^2.
    """
    count = codes.shape[1]
    one, two, four = np.float32(1), np.float32(2), np.float32(4)
    code = np.float32((value - OFFSET) / STEP)
    fixed = np.float32((smoothing.floor**2 + own_sd**2 / 2) / STEP**2)
    spread = np.float32(smoothing.spread)
    shared = np.empty(count, np.float32)
    low, high = codes[1], codes[_PARTS - 2]
    for cell in range(count):
        width = spread * (np.float32(high[cell]) - np.float32(low[cell]))
        shared[cell] = fixed + width * width
    densities = np.zeros(count, np.float32)
    lower, upper = np.zeros(count, np.float32), np.zeros(count, np.float32)
    for part in range(_PARTS):
        low, middle, high = codes[max(part - 1, 0)], codes[part], codes[min(part + 1, _PARTS - 1)]
        factor = np.float32(smoothing.spacing / 2 if 0 < part < _PARTS - 1 else smoothing.ends)
        for cell in range(count):
            width = factor * (np.float32(high[cell]) - np.float32(low[cell]))
            square, distance = shared[cell] + width * width, code - np.float32(middle[cell])
            r = one / np.sqrt(four * square + distance * distance)
            u, core = distance * r, square * r * r
            densities[cell] += core * core * r
            lower[cell] += (one + u) * (one + u) * (two - u)
            upper[cell] += (one - u) * (one - u) * (two + u)
    logs, scores = np.empty(count), np.empty(count)
    for cell in range(count):
        logs[cell] = log((densities[cell] + 1e-300) * (12 / _PARTS / STEP))
        score = normal_score(max(min(lower[cell], upper[cell]) * (0.25 / _PARTS), 1e-20))
        scores[cell] = score if upper[cell] < lower[cell] else -score
    return logs, scores
