"""What a new sample from near a site would measure: by the map, by a baseline, or by both."""

import math
from abc import ABC, abstractmethod
from collections.abc import Callable
from statistics import NormalDist
from typing import NamedTuple, Self

import numpy as np
import scipy

from isoscape.assignment.measurements.tissues import Tissue
from isoscape.distribution.cells import CellDistribution
from isoscape.isotopes import Quantity, WorkingScale
from isoscape.runtime.kernels.compiling import in_place

SIGNIFICANCE = 0.05
"""A place fits a specimen whose measurements have at least this p-value there."""
EDGE = NormalDist().inv_cdf(1 - SIGNIFICANCE / 2)
RANGES = {"lower95": -EDGE, "lower68": -1.0, "median": 0.0, "upper68": 1.0, "upper95": EDGE}
"""The quantiles that describe a local distribution, with their normal scores."""
MAP_SHARE = 0.15
"""The chance that a local comes from ground that the baseline missed, and so follows the map."""

_FREEDOM, _BESIDE_A_MAP, _ALONE = 4, 0.8, 0.9
"""Of the baseline's Student t: its degrees of freedom, and the factor on its scale."""
_SD_PER_GAP = 1 / 0.954
"""Of a normal, for the median gap between two samples."""
_MOST_PAIRED = 400
_STRAIGHT = WorkingScale(0.0, 1e12)
_NORMAL = NormalDist()
_CLOSE, _NEWTON_STEPS, _MOST_STEPS = 1e-3, 12, 120


class LocalDistribution(ABC):
    """Of one isotope, on the scale of the measured tissue."""

    beyond = 0.0
    """The share of it that is unknown, since it lies past the map's edge."""

    def __init__(self, middle: float, span: float, close: float = _CLOSE) -> None:
        self._middle, self._span, self._close = middle, span, close
        self._ranges: dict[float, np.ndarray] = {}

    @abstractmethod
    def tails(self, value: float, sd: float = 0.0, count: int = 1) -> np.ndarray:
        """The chances of a lower and a higher value, and the density; for a mean of `count`."""

    def score(self, value: float, sd: float, count: int = 1) -> float:
        """A measurement's normal score."""
        below, above, _ = self.tails(value, sd, count)
        return math.copysign(scipy.special.ndtri(max(min(below, above), 1e-300)), below - above)

    def ranges(self, edge: float = EDGE) -> np.ndarray:
        """The quantiles of `RANGES` for a sample with no error, the outermost at `edge`."""
        if edge not in self._ranges:
            found = {0.0: _solve(self._newton, 0.0, self._middle, self._close)}
            # Outwards from the median, each starting from where the one before points.
            for inner, outer in ((0.0, -1.0), (-1.0, -edge), (0.0, 1.0), (1.0, edge)):
                value, scale = found[inner]
                beyond = (value, math.inf) if outer > 0 else (-math.inf, value)
                start = value + scale * (outer - inner)
                found[outer] = _solve(self._newton, outer, start, self._close, *beyond)
            self._ranges[edge] = np.array([found[it][0] for it in sorted(found)])
        return self._ranges[edge]

    def _newton(self, value: float) -> tuple[float, float]:
        """A value's normal score, and the change of value for a unit of it."""
        below, _, density = self.tails(value).tolist()
        found = _NORMAL.inv_cdf(min(max(below, 1e-6), 1 - 1e-6))
        # Between two kinds of rock the density is next to nothing, and a step would be endless.
        return found, min(_NORMAL.pdf(found) / max(density, 1e-7), 4 * self._span)


class Mixture(LocalDistribution):
    """The distributions of some cells, each with its share."""

    def __init__(
        self, layer: CellDistribution, shares: np.ndarray, tissue: Tissue, beyond: float = 0.0
    ) -> None:
        self._layer, self._shares, self._tissue, self.beyond = layer, shares, tissue, beyond
        super().__init__(
            tissue.intercept + tissue.slope * float(shares @ layer.medians),
            tissue.slope * (layer.span + tissue.on_map(tissue.intercept, 0)[1]),
            # An uncertain slope makes Newton's steps inexact, so the last one cannot be trusted.
            _CLOSE / 100 if tissue.slope_sd else _CLOSE,
        )

    def tails(self, value: float, sd: float = 0.0, count: int = 1) -> np.ndarray:
        tissue = self._tissue.of_mean(count) if count > 1 else self._tissue
        _mix(self._layer.tails(*tissue.on_map(value, sd)), self._shares, found := np.empty(3))
        found[2] /= tissue.slope
        return found


class Scatter(NamedTuple):
    """How many samples a baseline has, and their middle and SD on the working scale."""

    samples: int
    middle: float
    sd: float

    @classmethod
    def of(cls, values: np.ndarray, quantity: Quantity) -> Self:
        """Of samples that are all local."""
        scaled = _scale_of(quantity).forward(values)
        return cls(len(values), float(scaled.mean()), float(scaled.std(ddof=1)))

    @classmethod
    def of_most(cls, values: np.ndarray, quantity: Quantity) -> Self:
        """Of samples of which most are local."""
        scaled = np.sort(_scale_of(quantity).forward(values))
        some = scaled[:: len(scaled) // _MOST_PAIRED + 1]
        gaps = np.subtract.outer(some, some)[np.tri(len(some), k=-1, dtype=bool)]
        return cls(len(values), float(np.median(scaled)), _SD_PER_GAP * float(np.median(gaps)))


class Updated(LocalDistribution):
    """Student's t around a baseline. If there is a map, that keeps `MAP_SHARE` of the whole.

    Where it is unknown how an isotope scatters within a place, the baseline stands alone, and this
    is the usual prediction interval of one more sample.
    """

    def __init__(self, baseline: Scatter, quantity: Quantity, mapped: Mixture | None) -> None:
        (count, self.centre, sd), priors = baseline, quantity.priors
        self._working, self._freedom = _scale_of(quantity), _FREEDOM
        self._mapped = mapped if priors.place_sd else None
        within = (priors.place_sd**2 + (count - 1) * sd**2) / count
        of_mean = within / count + priors.baseline_sd**2
        if not priors.place_sd:
            least = quantity.last_digit * self._working.slope(
                self._working.back(np.array(self.centre))
            )
            self.scale, self._freedom = max(sd, least) * math.sqrt(1 + 1 / count), count - 1
        elif mapped is None:
            self.scale = _ALONE * math.sqrt(within + of_mean)
        else:
            _, low, median, high, _ = self._working.forward(mapped.ranges())
            weight = 1 / (1 + of_mean / ((high - low) / 2) ** 2)
            self.centre = median + weight * (self.centre - median)
            self.scale = _BESIDE_A_MAP * math.sqrt(within + weight * of_mean)
        middle, far = self._working.back(self.centre + np.array([0, 2 * self.scale])).tolist()
        super().__init__(middle, far - middle, _CLOSE / 10)

    def tails(self, value: float, sd: float = 0.0, count: int = 1) -> np.ndarray:
        stretch, freedom = self._working.slope(np.asarray(value)), self._freedom
        # The error moves the ends of the 95% range in quadrature, as it does a map's.
        scale = math.hypot(
            self.scale, sd * stretch * EDGE / scipy.special.stdtrit(freedom, SIGNIFICANCE / 2)
        )
        t = (self._working.forward(np.asarray(value)) - self.centre) / scale
        height = (1 + t * t / freedom) ** (-(freedom + 1) / 2)
        height /= scipy.special.beta(0.5, freedom / 2)
        density = height * stretch / (scale * math.sqrt(freedom))
        own = np.array([scipy.special.stdtr(freedom, t), scipy.special.stdtr(freedom, -t), density])
        if self._mapped is None:
            return own
        return (1 - MAP_SHARE) * own + MAP_SHARE * self._mapped.tails(value, sd, count)


def robust_sd(values: np.ndarray) -> float:
    """The median absolute deviation, scaled to be the SD of a normal."""
    return float(np.median(np.abs(values - np.median(values))) / scipy.special.ndtri(0.75))


def _scale_of(quantity: Quantity) -> WorkingScale:
    return quantity.scale or _STRAIGHT


@in_place(fastmath={"reassoc", "nsz"})
def _mix(rows: np.ndarray, shares: np.ndarray, totals: np.ndarray) -> None:
    """`rows @ shares` in float64, with neither a copy of the rows nor BLAS's threads."""
    for row in range(len(rows)):
        total, values = 0.0, rows[row]
        for cell in range(len(shares)):
            total += values[cell] * shares[cell]
        totals[row] = total


def _solve(
    score: Callable[[float], tuple[float, float]],
    target: float,
    value: float,
    close: float,
    low: float = -math.inf,
    high: float = math.inf,
) -> tuple[float, float]:
    """Newton's method, which falls back on halving. It gives the value, and the scale there."""
    for step in range(_MOST_STEPS):
        found, scale = score(value)
        newton = value + (target - found) * scale
        low, high = (value, high) if found < target else (low, value)
        if abs(target - found) < close and low <= newton <= high:
            return newton, scale
        stray = step > _NEWTON_STEPS or not low < newton < high
        value = (low + high) / 2 if stray and math.isfinite(low + high) else newton
    return value, scale
