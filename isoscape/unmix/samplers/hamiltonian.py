"""The sampler for sources that the targets share: MixSIAR's models, M9 and M12.

All shares can move together if the sources move against them, along a ridge that one-at-a-time
updates crawl on. Hamiltonian Monte Carlo follows it, in a metric that is diagonal but for the
few collective directions that warm-up finds.
"""

from typing import NamedTuple

import numpy as np
from scipy.special import softmax

from isoscape.unmix.problem import Problem
from isoscape.unmix.samplers.algebra import compiled, internal
from isoscape.unmix.samplers.density import (
    MEANS,
    RESIDUAL,
    SPREAD,
    VARIANCES,
    Density,
    log_density,
)

_ACCEPTANCE = 0.8
_WINDOWS = ((30, 0.5), (30, 0.3), (50, 0.2), (100, 0.1))  # iterations, and the rate of adaptation
_MOST_STEPS = 200
_RANK = 10


class _Metric(NamedTuple):
    """Takes round coordinates z to a position: scales * (z + directions' stretches directions z)."""

    scales: np.ndarray
    directions: np.ndarray  # (direction, parameter), orthonormal
    stretches: np.ndarray  # (direction,): each one's length, less 1


@internal
def _stretch(metric: _Metric, vector: np.ndarray, result: np.ndarray) -> None:
    for at in range(len(vector)):
        result[at] = vector[at]
    for direction in range(len(metric.stretches)):
        along = 0.0
        for at in range(len(vector)):
            along += metric.directions[direction, at] * vector[at]
        along *= metric.stretches[direction]
        for at in range(len(vector)):
            result[at] += along * metric.directions[direction, at]


@internal
def _trajectory(
    density: Density,
    metric: _Metric,
    position: np.ndarray,
    gradient: np.ndarray,
    size: float,
    steps: int,
    rng: np.random.Generator,
) -> tuple[float, float]:
    """Leapfrog in place. Give the final log density, and the kinetic energy gained."""
    count = len(position)
    momentum, scaled, turned = np.empty(count), np.empty(count), np.empty(count)
    value, gained = 0.0, 0.0
    for at in range(count):
        momentum[at] = rng.standard_normal()
        gained -= momentum[at] ** 2 / 2
    for step in range(steps + 1):
        kick = size / 2 if step == 0 or step == steps else size
        for at in range(count):
            scaled[at] = kick * metric.scales[at] * gradient[at]
        _stretch(metric, scaled, turned)
        for at in range(count):
            momentum[at] += turned[at]
        if step < steps:
            _stretch(metric, momentum, turned)
            for at in range(count):
                position[at] += size * metric.scales[at] * turned[at]
            value = log_density(density, position, gradient, step == steps - 1)
    for at in range(count):
        gained += momentum[at] ** 2 / 2
    return value, gained


@compiled
def _run(
    density: Density,
    metric: _Metric,
    position: np.ndarray,
    size: float,
    length: float,
    rate: float,
    thin: int,
    positions: np.ndarray,
    gradients: np.ndarray,
    rng: np.random.Generator,
) -> tuple[float, float]:
    """Fill as much of each position and gradient as fits. Give the step size and mean density."""
    gradient = np.empty(len(position))
    value, mean = log_density(density, position, gradient, thin > 0), 0.0
    for draw in range(len(positions)):
        for _ in range(thin):
            # An occasional short step gets the chain out of a neck that the usual one cannot enter.
            own = size * (0.7 + 0.6 * rng.random()) * (0.3 if rng.random() < 0.1 else 1.0)
            steps = 1 + int(min(length / size, _MOST_STEPS) * (0.4 + 1.2 * rng.random()))
            moved, slope = position.copy(), gradient.copy()
            reached, gained = _trajectory(density, metric, moved, slope, own, steps, rng)
            gain = reached - value - gained
            chance = np.exp(min(gain, 0.0)) if np.isfinite(gain) else 0.0
            if rng.random() < chance:
                value, gradient = reached, slope
                for at in range(len(position)):
                    position[at] = moved[at]
            size *= np.exp(rate * (chance - _ACCEPTANCE))
        mean += value / len(positions)
        for at in range(positions.shape[1]):
            positions[draw, at] = position[at]
        for at in range(gradients.shape[1]):
            gradients[draw, at] = gradient[at]
    return size, mean


class HamiltonianSampler:
    """Updates the shares, the sources and their errors all at once."""

    thin = 1

    def __init__(self, problem: Problem, chains: int, rng: np.random.Generator) -> None:
        self._density, self._rng = Density.of(problem), rng
        centre, scales = _rough_posterior(self._density)
        self._positions = centre + scales * rng.standard_normal((chains, len(centre)))
        self._metric = _Metric(scales, np.empty((0, len(centre))), np.empty(0))
        self._sizes, self._length = np.full(chains, 0.05), 1.0

    @property
    def cost(self) -> float:
        """The gradients that an iteration takes."""
        return 1 + min(self._length / np.median(self._sizes), _MOST_STEPS)

    def warm_up(self, effort: int) -> None:
        """Learn the metric, the step size and the length of a trajectory."""
        count = self._positions.shape[1]
        for iterations, rate in _WINDOWS:
            positions, gradients = self._advance(iterations, effort, rate, count, count)
            kept = np.s_[:, iterations // 3 :]
            self._metric = _fit_metric(positions[kept], gradients[kept], self._rng)
            self._length = 2.0
        self._advance(25, effort, 0.3, 0, 0)
        self._advance(40, effort, 0.05, 0, 0)
        self._sizes[:] = np.median(self._sizes)

    def draw(self, count: int, thin: int) -> np.ndarray:
        """Give (chain, unit, source, draw) shares."""
        basis = self._density.basis
        positions, _ = self._advance(count, thin, 0.0, self._density.starts[MEANS], 0)
        coordinates = positions.reshape(len(positions), count, len(basis), -1)
        return softmax(basis.T @ coordinates.transpose(0, 3, 2, 1), axis=2)

    def _advance(
        self, count: int, thin: int, rate: float, kept: int, kept_slopes: int
    ) -> tuple[np.ndarray, np.ndarray]:
        chains = len(self._positions)
        positions, gradients = (np.empty((chains, count, size)) for size in (kept, kept_slopes))
        self._levels = np.empty(chains)
        for chain in range(chains):
            self._sizes[chain], self._levels[chain] = _run(
                self._density,
                self._metric,
                self._positions[chain],
                self._sizes[chain],
                self._length,
                rate,
                thin,
                positions[chain],
                gradients[chain],
                self._rng,
            )
        return positions, gradients


def _rough_posterior(density: Density) -> tuple[np.ndarray, np.ndarray]:
    """Give a centre and SDs to start from, mostly those of the prior."""
    starts = density.starts
    centre, scales = np.zeros(starts[-1]), np.full(starts[-1], 0.5)
    if starts[RESIDUAL] > starts[VARIANCES]:
        shapes, block = (
            density.variance_shapes[:, None],
            np.s_[starts[VARIANCES] : starts[RESIDUAL]],
        )
        centre[block] = np.log(density.variance_rates / shapes).ravel()
        scales[block] = np.broadcast_to(shapes**-0.5, density.means.shape).ravel()
    if density.residual == 1:
        centre[starts[RESIDUAL] : starts[SPREAD]] = np.log(1 + density.residual_scales / 2)
    return centre, scales


def _fit_metric(positions: np.ndarray, gradients: np.ndarray, rng: np.random.Generator) -> _Metric:
    """Find the metric under which positions and gradients are most alike, as both are if round.

    It is the geometric mean of the positions' covariance and the inverse of the gradients'.
    """
    points, slopes = (
        np.concatenate(draws - draws.mean(axis=1, keepdims=True))
        for draws in (positions, gradients)
    )
    scales = np.sqrt((points.std(axis=0) + 1e-10) / (slopes.std(axis=0) + 1e-10))
    points, slopes = points / scales, slopes * scales
    space = np.linalg.qr(np.hstack([_leading(points, rng), _leading(slopes, rng)]))[0]
    wide, steep = (
        (draws @ space).T @ (draws @ space) / len(draws) + 0.01 * np.eye(space.shape[1])
        for draws in (points, slopes)
    )
    half, inverse_half = _power(steep, 0.5), _power(steep, -0.5)
    values, vectors = np.linalg.eigh(inverse_half @ _power(half @ wide @ half, 0.5) @ inverse_half)
    kept = np.abs(np.log(values)) > np.log(2)
    directions = np.ascontiguousarray((space @ vectors[:, kept]).T)
    return _Metric(scales, directions, np.sqrt(values[kept]) - 1)


def _leading(draws: np.ndarray, rng: np.random.Generator) -> np.ndarray:
    """Give about the leading principal axes of centred draws, by subspace iteration."""
    axes = rng.standard_normal((draws.shape[1], _RANK))
    for _ in range(3):
        axes = np.linalg.qr(draws.T @ (draws @ axes))[0]
    return axes


def _power(matrix: np.ndarray, exponent: float) -> np.ndarray:
    values, vectors = np.linalg.eigh(matrix)
    return vectors * np.maximum(values, 1e-12) ** exponent @ vectors.T
