"""The mixing model: a reach's value is the weighted mean of all that enters upstream.

What enters along a reach is `floor + exp(level)`, and the levels are a Gaussian process. So ratios
may be skewed, none falls below the floor, and they still mix as ratios do. The logarithm of a
mixture is nearly linear in the levels, and is made so around the best fit (Laplace's method).
"""

from dataclasses import dataclass
from itertools import product
from typing import NamedTuple, Self

import numpy as np
import pandas as pd
from scipy import sparse
from scipy.linalg import cho_solve, cholesky, lapack, solve_triangular
from scipy.spatial import KDTree
from scipy.spatial.distance import cdist
from scipy.special import chdtri, softmax, stdtrit
from scipy.stats import t as student

from isoscape import sphere
from isoscape.rivers.flow import Flow

KNOTS = 400
"""The smooth part of the levels is worked out at so many reaches, and interpolated between."""
RANGES = np.array([0.08, 0.25, 0.8, 2.5])
"""Of the exponential covariance, as multiples of the radius of the sampled basin."""
OWN_SHARES = np.array([0.02, 0.1, 0.3, 0.6, 0.9])
"""The share of a level's variance that is the reach's own."""
NOISES = np.logspace(-5, 0.5, 12)
"""The variance of a sampled value around its mixture, over that of a level."""
FREEDOMS = np.array([3, 4, 6, 10, 30])
"""Of Student's t, for the errors of reaches that are left out."""

_VAGUE = 100.0
"""The variance of the mean, and of its slope on a prior, over that of a level."""
_LEAST_SCATTER = 1e-12
_NEIGHBOURS, _ROUNDS, _MOST_STEPS, _SETTLED = 4, 2, 25, 0.01


class Covariance(NamedTuple):
    """Of the levels at the knots, of each reach's own part, and of a sampled value's noise."""

    knots: np.ndarray
    own: float
    noise: float


class Linearised(NamedTuple):
    """The sampled reaches' logarithms, as they depend on the levels near some given ones."""

    loads: np.ndarray
    """Each reach's weight, times the excess of its input over the floor."""
    totals: np.ndarray
    logs: np.ndarray
    routes: np.ndarray | sparse.csr_array
    """By sampled reach and part of the river, the share of the part's water that passes."""
    on_knots: sparse.csr_array
    """By part and knot, the loads that follow the knot's level."""
    overlaps: np.ndarray
    """The sum over reaches of the products of their shares in two sampled ones."""

    def mixed(self, of_knots: np.ndarray) -> np.ndarray:
        """By sampled reach, from rows by knot. The product of the two factors would be dense."""
        return self.routes @ (self.on_knots @ of_knots) / self.totals[:, None]

    def smooth(self, knots: np.ndarray) -> np.ndarray:
        """The covariances that those at the knots give to the sampled reaches."""
        return self.mixed(self.mixed(knots).T)

    def covariances(self, of: Covariance) -> np.ndarray:
        """Among the values of the sampled reaches."""
        return self.smooth(of.knots) + of.own * self.overlaps + of.noise * np.eye(len(self.totals))


class Errors(NamedTuple):
    """A new sample's further variance, and then the `factor` and `freedom` of its whole error."""

    scatter: float
    factor: float
    freedom: int

    @classmethod
    def of(cls, gaps: np.ndarray, covariances: np.ndarray, noise: float, within: pd.Series) -> Self:
        """From each reach's error when the others predict it.

        `within` has each sample's distance from its reach's value, by the position of its gap.
        """
        precisions, sizes = np.linalg.inv(covariances), np.bincount(at := within.index)
        pooled = _pooled(within.groupby(level=0).var().to_numpy()[sizes > 1], sizes[sizes > 1] - 1)
        # The noise of a reach's value holds a part of the scatter among its samples already.
        scatter = pooled - min(pooled * np.mean(1 / sizes), noise)
        variances = 1 / precisions.diagonal()
        errors = (precisions @ gaps * variances)[at] + within.to_numpy()
        scores, weights = np.abs(errors) / np.sqrt(variances[at] + scatter), 1 / sizes[at]
        # The conformal rank, below which a further reach's score falls 95% of the time.
        order = scores.argsort()
        seen = np.interp(0.95 * (len(sizes) + 1), weights[order].cumsum(), scores[order])
        factors = max(seen, stdtrit(len(sizes) - 1, 0.975)) / stdtrit(FREEDOMS, 0.975)
        best = (weights @ student.logpdf(scores[:, None], FREEDOMS, scale=factors)).argmax()
        return cls(scatter, factors[best], FREEDOMS[best])


class Forecast(NamedTuple):
    """For a new sample from each of some reaches, `log(value - floor)` follows Student's t."""

    floor: float
    centres: np.ndarray
    scales: np.ndarray
    freedom: int

    def quantiles(self, levels: tuple[float, ...], ceiling: float) -> np.ndarray:
        """By level and reach. The median is the mixture of the fitted inputs."""
        logs = self.centres + np.outer(stdtrit(self.freedom, levels), self.scales)
        return self.floor + np.exp(np.minimum(logs, np.log(ceiling - self.floor)))


class _PartSums:
    """Sums a sparse matrix's weighted rows by part. Any weights fill the same places."""

    def __init__(self, parts: np.ndarray, matrix: sparse.csr_array) -> None:
        rows, columns = (entries := matrix.tocoo()).coords
        self._shape = parts.max() + 1, matrix.shape[1]
        places, at = np.unique(parts[rows] * self._shape[1] + columns, return_inverse=True)
        self._places = np.divmod(places, self._shape[1])
        self._by_place = sparse.csr_array((entries.data, (at, rows)), (len(places), len(parts)))

    def of(self, weights: np.ndarray) -> sparse.csr_array:
        """By part and column."""
        return sparse.csr_array((self._by_place @ weights, self._places), self._shape)


class Basin:
    """All that fits have in common. It knows which reaches are `sampled`, but no sample's value.

    `places` has each reach's `lon` and `lat`, and `trend` a prior's value there on a log scale.
    """

    def __init__(
        self, flow: Flow, places: pd.DataFrame, sampled: np.ndarray, trend: np.ndarray | None = None
    ) -> None:
        self.flow, self.sampled = flow, sampled
        self.parts, self.routes = flow.catchments(sampled)
        points = sphere.unit_vectors(places)
        radius = np.sqrt(points[self.routes.max(axis=0)[self.parts] > 0].var(axis=0).sum()) or 1.0
        knots = _knots(points, points[sampled], radius)
        self.basis = _interpolation(points, knots)
        self.kernels = np.exp(-cdist(knots, knots) / (radius * RANGES[:, None, None])) + _VAGUE
        if trend is not None and np.ptp(trend):
            scores = (trend - trend.mean()) / trend.std()
            self.basis = sparse.hstack([self.basis, sparse.csr_array(scores[:, None])], "csr")
            self.kernels = np.pad(self.kernels, [(0, 0), (0, 1), (0, 1)])
            self.kernels[:, -1, -1] = _VAGUE
        # Where most samples lie along one stream, most parts pass most of them.
        is_sparse = np.count_nonzero(self.routes) < self.routes.size / 12
        self._routes = sparse.csr_array(self.routes) if is_sparse else self.routes
        self._on_knots = _PartSums(self.parts, self.basis)

    def passing(self, local: np.ndarray) -> np.ndarray:
        """What the sampled reaches carry, given what enters along every reach."""
        return self.routes @ np.bincount(self.parts, local)

    def linearised(self, weights: np.ndarray, levels: np.ndarray) -> Linearised:
        """Around some levels."""
        totals = self.passing(loads := weights * np.exp(levels))
        squares = (self.routes * np.bincount(self.parts, loads**2)).T
        overlaps = self._routes @ squares / np.outer(totals, totals)
        logs = np.log(totals / self.passing(weights))
        return Linearised(loads, totals, logs, self._routes, self._on_knots.of(loads), overlaps)

    def fit(self, samples: pd.Series, weights: np.ndarray, floor: float) -> "RiverFit":
        """Choose every constant, and find the likeliest levels.

        The index of `samples` gives each one's position among the sampled reaches.
        """
        by_reach = np.log(samples - floor).groupby(level=0)
        used, logs = (medians := by_reach.median()).index.to_numpy(), medians.to_numpy()
        levels = np.full(len(weights), middle := logs.mean())
        for _ in range(_ROUNDS):
            near = self.linearised(weights, levels)
            covariance = self._covariance(near, used, self._gaps(near, used, logs, levels - middle))
            levels = middle + self._settled(
                weights, levels - middle, covariance, used, logs - middle
            )
        near = self.linearised(weights, levels)
        within = by_reach.obj - by_reach.transform("median")
        errors = Errors.of(
            self._gaps(near, used, logs, levels - middle),
            near.covariances(covariance)[np.ix_(used, used)],
            covariance.noise,
            within.set_axis(used.searchsorted(within.index)),
        )
        return RiverFit(self, weights, floor, used, levels, covariance, errors)

    def _gaps(
        self, near: Linearised, used: np.ndarray, logs: np.ndarray, levels: np.ndarray
    ) -> np.ndarray:
        """What the levels would have to give at the `used` reaches, if mixing were linear."""
        return logs + (self.passing(near.loads * levels) / near.totals - near.logs)[used]

    def _settled(
        self,
        weights: np.ndarray,
        levels: np.ndarray,
        covariance: Covariance,
        used: np.ndarray,
        logs: np.ndarray,
    ) -> np.ndarray:
        """Gauss-Newton steps, which are damped once they stop shrinking."""
        pulls, damping, last = np.zeros(len(self.sampled)), 1.0, np.inf
        for _ in range(_MOST_STEPS):
            near = self.linearised(weights, levels)
            root = cholesky(near.covariances(covariance)[np.ix_(used, used)])
            pulls[used] = cho_solve((root, False), self._gaps(near, used, logs, levels))
            on_parts = pulls / near.totals @ self.routes
            own = covariance.own * near.loads * on_parts[self.parts]
            step = self.basis @ (covariance.knots @ (on_parts @ near.on_knots)) + own - levels
            size = np.abs(step).max()
            damping, last = damping * (1 if size < 0.8 * last else 0.7), size
            levels = levels + damping * step / max(size, 1)
            if size <= _SETTLED * levels.std():
                break
        return levels

    def _covariance(self, near: Linearised, used: np.ndarray, gaps: np.ndarray) -> Covariance:
        """The mean of all the candidates, each weighted by its likelihood."""
        overlaps = near.overlaps[among := np.ix_(used, used)]
        smooths = (near.smooth(kernel)[among] for kernel in self.kernels)
        found = [
            _evidence((1 - share) * smooth + share * overlaps, gaps)
            for smooth, share in product(smooths, OWN_SHARES)
        ]
        logs, variances = np.stack(found, axis=1).reshape(2, len(RANGES), len(OWN_SHARES), -1)
        amounts = softmax(logs) * variances
        by_share = amounts.sum(axis=2)
        return Covariance(
            np.tensordot(by_share @ (1 - OWN_SHARES), self.kernels, 1),
            (by_share @ OWN_SHARES).sum(),
            (amounts @ NOISES).sum(),
        )


@dataclass(frozen=True, eq=False)
class RiverFit:
    """The levels that suit the `used` ones of a basin's sampled reaches."""

    basin: Basin
    weights: np.ndarray
    floor: float
    used: np.ndarray
    levels: np.ndarray
    covariance: Covariance
    errors: Errors

    def at_sampled(self, positions: np.ndarray) -> Forecast:
        """For some of the sampled reaches, which need no sum along the whole river."""
        near = self.basin.linearised(self.weights, self.levels)
        covariances = near.covariances(self.covariance)
        root = cholesky(covariances[np.ix_(self.used, self.used)], lower=True)
        # A new sample has a noise of its own.
        shared = covariances - self.covariance.noise * np.eye(len(covariances))
        told = solve_triangular(root, shared[np.ix_(self.used, positions)], lower=True)
        variances = covariances.diagonal()[positions] - np.square(told).sum(axis=0)
        return self._forecast(near.logs[positions], variances)

    def everywhere(self) -> Forecast:
        """For every reach."""
        basin, used, (knots, own, noise) = self.basin, self.used, self.covariance
        near, flow = basin.linearised(self.weights, self.levels), basin.flow
        loads, totals = near.loads[:, None], flow.gathered(near.loads)
        # Exact on a tree. In one arm of a braid it errs towards a wider interval.
        variances = own * flow.gathered(near.loads**2)
        sizes, directions = np.linalg.eigh(knots)
        root = directions * np.sqrt(sizes.clip(0))
        for block in flow.blocks(len(root)):
            variances += np.square(flow.gathered(loads * (basin.basis @ root[:, block]))).sum(
                axis=1
            )
        root = cholesky(near.covariances(self.covariance)[np.ix_(used, used)], lower=True)
        shares = basin.routes[used] / near.totals[used, None]
        on_knots, on_parts = (
            solve_triangular(root, it, lower=True).T
            for it in (near.mixed(knots)[used], own * shares)
        )
        for block in flow.blocks(len(used)):
            told = basin.basis @ on_knots[:, block] + loads * on_parts[basin.parts, block]
            variances -= np.square(flow.gathered(loads * told)).sum(axis=1)
        logs = np.log(totals / flow.gathered(self.weights))
        return self._forecast(logs, variances.clip(0) / totals**2 + noise)

    def _forecast(self, logs: np.ndarray, variances: np.ndarray) -> Forecast:
        scatter, factor, freedom = self.errors
        return Forecast(self.floor, logs, factor * np.sqrt(variances + scatter), freedom)


def _pooled(variances: np.ndarray, freedoms: np.ndarray) -> float:
    """One variance from several. A stray sample, as from an unmapped brook, counts only so far."""
    if not len(variances):
        return 0.0
    usual = np.median(variances * freedoms / chdtri(freedoms, 0.5))
    return np.minimum(variances * freedoms, usual * chdtri(freedoms, 0.01)).sum() / freedoms.sum()


def _evidence(covariances: np.ndarray, gaps: np.ndarray) -> np.ndarray:
    """For each of `NOISES`, the log likelihood and the variance of a level that goes with it.

    One rotation makes the covariances tridiagonal whatever the noise, and as their border the gaps
    are turned onto its first axis. That takes under a third of the time of the eigenvectors.
    """
    bordered, freedom = np.zeros((len(gaps) + 1, len(gaps) + 1), order="F"), len(gaps) - 1
    bordered[1:, 0], bordered[1:, 1:] = gaps, covariances.T
    room = int(lapack.dsytrd_lwork(len(bordered), lower=True)[0])
    _, diagonal, beside, *_ = lapack.dsytrd(bordered, lower=True, lwork=room, overwrite_a=True)
    # From the last axis to the first, whose pivot is then its variance given all the others.
    # Covariances have no negative eigenvalue, so no pivot is below the noise and none can fail.
    pivots = np.array([lapack.dpttrf(diagonal[:0:-1] + it, beside[:0:-1])[0] for it in NOISES])
    variances = gaps @ gaps / pivots[:, -1] / freedom + _LEAST_SCATTER
    return np.array([-(np.log(pivots).sum(axis=1) + freedom * np.log(variances)) / 2, variances])


def _knots(points: np.ndarray, sampled: np.ndarray, radius: float) -> np.ndarray:
    """Each is the reach that lies farthest from those before. They lie closer near the samples."""
    spacing = np.square(KDTree(sampled).query(points)[0] + radius / 2)
    gaps, knots = np.full(len(points), np.inf), [points[spacing.argmax()]]
    for _ in range(KNOTS - 1):
        np.minimum(gaps, cdist(knots[-1:], points, "sqeuclidean")[0] / spacing, out=gaps)
        if gaps.any():
            knots.append(points[gaps.argmax()])
    return np.array(knots)


def _interpolation(points: np.ndarray, knots: np.ndarray) -> sparse.csr_array:
    """By reach and knot: weights by inverse distance, which fade to 0 at the next knot beyond."""
    distances, nearest = KDTree(knots).query(points, _NEIGHBOURS + 1)
    closeness = 1 / np.maximum(distances, 1e-12)
    weights = closeness[:, :-1] - (1 - 1e-9) * closeness[:, -1:]
    rows = np.arange(len(points)).repeat(_NEIGHBOURS)
    columns = nearest[:, :-1].clip(max=len(knots) - 1).ravel()
    weights = (weights / weights.sum(axis=1, keepdims=True)).ravel()
    return sparse.csr_array((weights, (rows, columns)), (len(points), len(knots)))
