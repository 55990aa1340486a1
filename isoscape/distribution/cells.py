"""The distribution of a new sample at each of some cells, as a normal or as stored quantiles."""

import math
from abc import ABC, abstractmethod
from collections.abc import Sequence
from dataclasses import dataclass, replace
from statistics import NormalDist
from typing import ClassVar, NamedTuple, Self

import numpy as np
import scipy

from isoscape.isotopes import Code, Quantity
from isoscape.runtime.kernels.compiling import exact, in_place
from isoscape.runtime.kernels.fast_math import log, normal_score

STORED_LEVELS: tuple[float, ...] = tuple((2 * part + 1) / 14 for part in range(7))
"""The middles of seven equally probable parts. More parts predict held-out sites no better."""
NODATA = 0

_PARTS = len(STORED_LEVELS)
_LOG_TWO_PI = math.log(2 * math.pi)
_LEAST_VARIANCE = 1e-16
_WHOLE_TAIL = 4 * _PARTS
"""What `_smoothed` gives for a tail of 1."""
_TAIL = 0.025
_LEVELS = np.array([_TAIL, *STORED_LEVELS, 1 - _TAIL], np.float32)
_SCORES = np.array([*map(NormalDist().inv_cdf, _LEVELS.tolist())], np.float32)
_ROWS = np.array([_PARTS, *range(_PARTS), _PARTS + 1])
_TAIL_WIDTHS = 3.5
"""A tail falls as the fourth power, and starts as steeply as a normal's with this scale."""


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
    floor: float = 0.0
    """In the quantity's own units."""


@dataclass(frozen=True, eq=False)
class CellDistribution(ABC):
    """What each of some cells predicts. A `value` and its own `sd` are in the map's units."""

    rows: np.ndarray
    """By parameter and cell. What they mean is each form's own affair."""
    form: ClassVar[str]
    """In words, for a methods paragraph."""

    def __len__(self) -> int:
        return self.rows.shape[1]

    def take(self, cells: np.ndarray | Sequence[int]) -> Self:
        """The cells at some positions."""
        return replace(self, rows=self.rows.take(cells, 1))

    def where(self, kept: np.ndarray) -> Self:
        """The cells in a mask."""
        return replace(self, rows=self.rows.compress(kept, 1))

    @staticmethod
    def join(parts: Sequence["CellDistribution"]) -> "CellDistribution":
        """Parts of one map, end to end."""
        return replace(parts[0], rows=np.hstack([part.rows for part in parts]))

    @property
    def medians(self) -> np.ndarray:
        """Each cell's median."""
        return self.quantile(0.5)

    @property
    def span(self) -> float:
        """About how far apart the likely values of all the cells lie."""
        return float(self.quantile(STORED_LEVELS[-1]).max() - self.quantile(STORED_LEVELS[0]).min())

    @property
    @abstractmethod
    def moments(self) -> np.ndarray:
        """Rows of the mean and the SD that each cell's `density` has."""

    @abstractmethod
    def quantile(self, level: float) -> np.ndarray:
        """Each cell's quantile, for a level from the first to the last of `STORED_LEVELS`."""

    @abstractmethod
    def for_animals(self, quantity: Quantity) -> Self:
        """Narrowed towards each cell's median, since an animal averages what it feeds on."""

    @abstractmethod
    def density(self, value: float, sd: float) -> tuple[np.ndarray, np.ndarray]:
        """Each cell's log density at a value, and the value's normal score there."""

    def tails(self, value: float, sd: float) -> np.ndarray:
        """Rows of each cell's chance of a lower value, its chance of a higher, and its density."""
        logs, scores = self.density(value, sd)
        return np.array([*scipy.special.ndtr([scores, -scores]), np.exp(logs)])


@dataclass(frozen=True, eq=False)
class Normal(CellDistribution):
    """A mean and an SD for each cell."""

    form = "a normal error"

    @classmethod
    def of(cls, means: np.ndarray, sds: np.ndarray) -> Self:
        """From two equally long arrays."""
        return cls(np.array([means, sds], float))

    @property
    def means(self) -> np.ndarray:
        """Each cell's mean."""
        return self.rows[0]

    @property
    def sds(self) -> np.ndarray:
        """Each cell's SD."""
        return self.rows[1]

    @property
    def medians(self) -> np.ndarray:
        return self.means

    @property
    def moments(self) -> np.ndarray:
        return self.rows

    def quantile(self, level: float) -> np.ndarray:
        return self.means + NormalDist().inv_cdf(level) * self.sds

    def for_animals(self, quantity: Quantity) -> Self:
        least, rise = quantity.priors.animal_share
        return self.of(self.means, (least + rise * _SCORES[-1]) * self.sds)

    def density(self, value: float, sd: float) -> tuple[np.ndarray, np.ndarray]:
        found = np.empty(len(self)), np.empty(len(self))
        _normal(self.means, self.sds, value, sd, *found)
        return found


@dataclass(frozen=True, eq=False)
class Quantiles(CellDistribution):
    """The 16-bit codes of each cell's quantiles at `STORED_LEVELS`, and perhaps of its 95% ends.

    A density needs the quantiles smoothed. Tails do not, so where the ends are known they pass
    through the calibrated quantiles themselves, and a range agrees with a build's maps.
    """

    coding: Code
    smoothing: Smoothing
    has_ends: bool = False
    form = "its calibrated distribution"

    @classmethod
    def of(cls, codes: np.ndarray, quantity: Quantity, ends: Sequence[np.ndarray] = ()) -> Self:
        """From what `encode` gave, and the values of the 95% interval's two `ends` if known."""
        rows = np.vstack([codes, *(encode(end, quantity) for end in ends)])
        smoothing = Smoothing(floor=quantity.priors.least_smoothing)
        return cls(rows, coding_of(quantity), smoothing, bool(len(ends)))

    @property
    def moments(self) -> np.ndarray:
        values, smoothing = (
            self.coding.offset + self.coding.step * self.rows[:_PARTS],
            self.smoothing,
        )
        factors = np.array([smoothing.ends, *[smoothing.spacing] * (_PARTS - 2), smoothing.ends])
        own = np.square(factors[:, None] * np.gradient(values, axis=0)).mean(axis=0)
        shared = smoothing.floor**2 + np.square(smoothing.spread * (values[-2] - values[1]))
        return np.array([values.mean(axis=0), np.sqrt(values.var(axis=0) + 2 * (own + shared))])

    def quantile(self, level: float) -> np.ndarray:
        weights = (np.interp(level, STORED_LEVELS, row) for row in np.eye(_PARTS))
        codes = sum(weight * row for weight, row in zip(weights, self.rows, strict=False) if weight)
        return self.coding.offset + self.coding.step * np.asarray(codes)

    def for_animals(self, quantity: Quantity) -> Self:
        (least, rise), scale = quantity.priors.animal_share, quantity.scale_for(self.medians)
        shares = least + rise * np.abs(_SCORES[_ROWS.argsort()][: len(self.rows), None])
        scaled = scale.forward(self.coding.offset + self.coding.step * self.rows)
        narrowed = scaled[_PARTS // 2] + shares * (scaled - scaled[_PARTS // 2])
        return replace(self, rows=encode(scale.back(narrowed), quantity))

    def density(self, value: float, sd: float) -> tuple[np.ndarray, np.ndarray]:
        logs, tails = self._smoothed(value, sd)
        _scores(tails, scores := np.empty(len(self)))
        return logs.astype(float), scores

    def fit(
        self, value: float, sd: float, least_p: float, barred: np.ndarray | None
    ) -> tuple[np.ndarray, np.ndarray, float]:
        """Log densities in float32, the cells that fit, and the score of the one that fits best.

        A cell fits if its two-sided p-value is `least_p` or more, and it is not `barred`. Unlike
        `density`, it works out no other cell's score.
        """
        logs, tails = self._smoothed(value, sd)
        np.abs(tails, out=tails)
        if barred is not None:
            np.putmask(tails, barred, 0)
        _scores(tails.max(keepdims=True), best := np.empty(1))
        return logs, tails >= least_p / 2 * _WHOLE_TAIL, float(best[0])

    def _smoothed(self, value: float, sd: float) -> tuple[np.ndarray, np.ndarray]:
        found = np.empty(len(self), np.float32), np.empty(len(self), np.float32)
        _smoothed(self.rows, value, sd, self.smoothing, self.coding, *found)
        return found

    def tails(self, value: float, sd: float) -> np.ndarray:
        if not self.has_ends:
            return super().tails(value, sd)
        knots = np.empty((len(_ROWS), len(self)), np.float32)
        found = np.zeros((3, len(self)), np.float32)
        _through_quantiles(self.rows, value, sd, self.coding, knots, found)
        return found


def coding_of(quantity: Quantity) -> Code:
    """How a quantity's quantiles are stored."""
    if quantity.code is None:
        raise ValueError(f"{quantity.label} has no 16-bit code")
    return quantity.code


def encode(quantiles: np.ndarray, quantity: Quantity) -> np.ndarray:
    """The codes of some values. NaN becomes `NODATA`."""
    codes = np.empty(quantiles.shape, np.uint16)
    _encode(np.asarray(quantiles, float).ravel(), coding_of(quantity), codes.ravel())
    return codes


@in_place
def _encode(values: np.ndarray, coding: Code, codes: np.ndarray) -> None:
    for cell in range(len(values)):
        code = min(
            max(np.rint((values[cell] - coding.offset) / coding.step), NODATA + 1.0), 2.0**16 - 1
        )
        codes[cell] = np.int32(NODATA if np.isnan(values[cell]) else code)


@exact
def _normal(
    means: np.ndarray,
    sds: np.ndarray,
    value: float,
    own_sd: float,
    logs: np.ndarray,
    scores: np.ndarray,
) -> None:
    """Each cell's log density and normal score."""
    for cell in range(len(means)):
        variance = max(sds[cell] * sds[cell] + own_sd * own_sd, _LEAST_VARIANCE)
        score = (value - means[cell]) / math.sqrt(variance)
        logs[cell], scores[cell] = -0.5 * (score * score + log(variance) + _LOG_TWO_PI), score


@exact
def _smoothed(
    codes: np.ndarray,
    value: float,
    own_sd: float,
    smoothing: Smoothing,
    coding: Code,
    logs: np.ndarray,
    tails: np.ndarray,
) -> None:
    """Each cell's log density, and its smaller tail, which is negative if it is the lower.

    The cell is an equal mixture of Student t kernels with four degrees of freedom.
    With r = 1 / sqrt(4 scale^2 + d^2) and u = d r at a distance d, a kernel's density is
    12 scale^4 r^5, and its lower tail is (1 + u)^2 (2 - u) / 4. Its variance is 2 scale^2.
    """
    zero, one, two, four = np.float32(0), np.float32(1), np.float32(2), np.float32(4)
    code = np.float32((value - coding.offset) / coding.step)
    fixed = np.float32((smoothing.floor**2 + own_sd**2 / 2) / coding.step**2)
    spread, ends = np.float32(smoothing.spread), np.float32(smoothing.ends)
    spacing, per_unit = np.float32(smoothing.spacing / 2), 12 / _PARTS / coding.step
    for cell in range(len(logs)):
        width = spread * (np.float32(codes[_PARTS - 2, cell]) - np.float32(codes[1, cell]))
        shared, density, lower, upper = fixed + width * width, zero, zero, zero
        for part in range(_PARTS):
            low, high = codes[max(part - 1, 0), cell], codes[min(part + 1, _PARTS - 1), cell]
            width = (spacing if 0 < part < _PARTS - 1 else ends) * (
                np.float32(high) - np.float32(low)
            )
            square, distance = shared + width * width, code - np.float32(codes[part, cell])
            r = one / np.sqrt(four * square + distance * distance)
            u, core = distance * r, square * r * r
            density += core * core * r
            lower += (one + u) * (one + u) * (two - u)
            upper += (one - u) * (one - u) * (two + u)
        logs[cell], tails[cell] = density, upper if upper < lower else -lower
    # In one loop with the above, this would halve its width and leave the processor waiting.
    for cell in range(len(logs)):
        logs[cell] = log((logs[cell] + 1e-300) * per_unit)


@exact
def _scores(tails: np.ndarray, scores: np.ndarray) -> None:
    for cell in range(len(tails)):
        score = normal_score(max(abs(tails[cell]) * (1 / _WHOLE_TAIL), 1e-20))
        scores[cell] = math.copysign(1, tails[cell]) * score


@exact
def _through_quantiles(
    codes: np.ndarray,
    value: float,
    own_sd: float,
    coding: Code,
    knots: np.ndarray,
    found: np.ndarray,
) -> None:
    """Straight between the quantiles, which the specimen's error moves apart in quadrature."""
    count, last = codes.shape[1], len(_ROWS) - 1
    zero, one, four = np.float32(0), np.float32(1), np.float32(4)
    code, sd = (
        np.float32((value - coding.offset) / coding.step),
        np.float32(max(own_sd / coding.step, 1.0)),
    )
    medians = codes[_ROWS[last // 2]]
    for knot in range(last + 1):
        row, out, error = codes[_ROWS[knot]], knots[knot], _SCORES[knot] * sd
        sign = np.float32(np.sign(knot - last // 2))
        for cell in range(count):
            half = np.float32(row[cell]) - np.float32(medians[cell])
            out[cell] = (
                np.float32(medians[cell]) - code + sign * np.sqrt(half * half + error * error)
            )
    lower, upper, density = found[0], found[1], found[2]
    least, per_unit = np.float32(0.01), np.float32(1 / coding.step)
    for knot in range(last):
        low, high, share = knots[knot], knots[knot + 1], _LEVELS[knot + 1] - _LEVELS[knot]
        for cell in range(count):
            steep = one / max(high[cell] - low[cell], least)
            passed = min(max(-low[cell] * steep, zero), one)
            lower[cell] += share * passed
            upper[cell] += share * (one - passed)
            density[cell] += share * steep * per_unit * ((low[cell] <= 0) & (high[cell] > 0))
    tail, widths = np.float32(_TAIL), np.float32(_TAIL_WIDTHS)
    for end, inner, sign, outside, inside in (
        (knots[0], knots[1], one, lower, upper),
        (knots[last], knots[last - 1], -one, upper, lower),
    ):
        for cell in range(count):
            width, beyond = widths * max(abs(end[cell] - inner[cell]), least), sign * end[cell]
            reach = one / (width + max(beyond, zero))
            fall = width * reach * width * reach
            outside[cell] += tail * fall * fall
            inside[cell] += tail * (one - fall * fall)
            density[cell] += four * tail * fall * fall * reach * per_unit if beyond >= 0 else zero
