"""The one rule for "local": the distribution of a new sample from near a site, and its tests."""

import math
from collections.abc import Callable, Mapping
from dataclasses import dataclass, replace
from statistics import NormalDist

import numpy as np
from scipy.special import chdtrc, chdtri, ndtr, ndtri

from isoscape.assignment.inference.groups import pooled_likelihood
from isoscape.assignment.inference.sums import mix
from isoscape.assignment.landscape.cells import Landscape
from isoscape.assignment.measurements.specimens import Site, Specimen
from isoscape.distribution.cells import CellDistribution

SIGNIFICANCE = 0.05
"""A place fits a specimen whose measurements have at least this p-value there."""
WEAK_TEST = 0.85
"""Where this share of the map's people would pass, passing says next to nothing."""
EDGE = float(ndtri(1 - SIGNIFICANCE / 2))
RANGES = {"lower95": -EDGE, "lower68": -1.0, "median": 0.0, "upper68": 1.0, "upper95": EDGE}
"""The quantiles that describe a neighbourhood, with their normal scores."""

_SCORES = np.array([*RANGES.values()])
_FEWEST_CELLS = 3
_NORMAL = NormalDist()
_CLOSE, _NEWTON_STEPS, _MOST_STEPS = 1e-3, 12, 120


@dataclass(frozen=True)
class LocalTest:
    """The least p-value of all the tests, each isotope's own, and the isotopes that fail."""

    p: float
    isotope_p: Mapping[str, float]
    excluded_by: str
    is_sure: bool = True
    """Whether the outcome would be the same whatever lies beyond the map's edge."""


class Neighbourhood:
    """The mixture, by area, of the distributions of the cells within `km` of a site."""

    def __init__(self, landscape: Landscape, site: Site, km: float) -> None:
        self.landscape, self.site, self.km = landscape, site, km
        self.cells = landscape.around(site, km)
        self._ranges: dict[int, np.ndarray] = {}
        self._pass_shares: dict[tuple[str, ...], float] = {}
        self.area_km2, self.veiled_share, self.beyond_share = 0.0, math.nan, math.nan
        if not self.cells:
            return
        self.beyond_share = landscape.share_beyond_edge(site, km)
        parts = [(landscape.chunks[chunk], at) for chunk, at in self.cells]
        areas = np.hstack([cells.areas[at] for cells, at in parts])
        self.area_km2, self.shares = float(areas.sum()), areas / areas.sum()
        layers = ([layer.take(at) for layer in cells.layers] for cells, at in parts)
        self.layers = [CellDistribution.join(each) for each in zip(*layers, strict=True)]
        if veils := [cells.veiled[at] for cells, at in parts if cells.veiled is not None]:
            self.veiled_share = float(areas[np.hstack(veils)].sum() / self.area_km2)

    @property
    def mapped_share(self) -> float:
        """How much of the circle is mapped; NaN where cells are too coarse to tell."""
        is_fine = self.km >= _FEWEST_CELLS * self.landscape.grid.cell_km
        return min(self.area_km2 / (math.pi * self.km**2), 1.0) if is_fine else math.nan

    def mean(self) -> float:
        """The first isotope's mean, on the tissue's scale."""
        tissue, chunks = self.landscape.likelihood.tissues[0], self.landscape.chunks
        means = np.hstack([chunks[chunk].mapped_means[at] for chunk, at in self.cells])
        return float(tissue.intercept + tissue.slope * (self.shares @ means))

    def ranges(self, isotope: int = 0) -> np.ndarray:
        """The quantiles of `RANGES`, on the tissue's scale, for a sample with no error."""
        if not self.cells:
            return np.full(len(RANGES), np.nan)
        if isotope not in self._ranges:
            self._ranges[isotope] = self._quantiles(isotope)
        return self._ranges[isotope]

    def test(self, specimen: Specimen, counts: Mapping[str, int] | None = None) -> LocalTest:
        """Test each isotope alone, then all together. `counts` are the sizes of a group's means."""
        likelihood = pooled_likelihood(self.landscape.likelihood, counts or {})
        used, scores = likelihood.measured(specimen), []
        for at in used:
            name = likelihood.names[at]
            mapped = likelihood.tissues[at].on_map(specimen.values[name], specimen.sds.get(name, 0))
            below, above, _ = mix(self.layers[at].tails(*mapped), self.shares)
            scores.append(math.copysign(ndtri(max(min(below, above), 1e-300)), below - above))
        found = self._judged(used, np.array(scores))
        if not (beyond := self.beyond_share):
            return found
        # The land past the edge may lie wholly on either side of the specimen.
        least = (1 - beyond) * ndtr(-np.abs(scores))
        tail = np.minimum(least + beyond, 0.5) if found.excluded_by else least
        other = self._judged(used, np.copysign(ndtri(tail.clip(1e-300)), scores))
        return replace(found, is_sure=bool(other.excluded_by) == bool(found.excluded_by))

    def _judged(self, used: list[int], scores: np.ndarray) -> LocalTest:
        names = [self.landscape.likelihood.names[at] for at in used]
        alone = dict(zip(names, (2 * ndtr(-np.abs(scores))).tolist(), strict=True))
        together = float(chdtrc(len(used), self._misfits(used, np.c_[scores])[0]))
        failed = " and ".join(name for name, p in alone.items() if p < SIGNIFICANCE)
        if not failed and len(used) > 1 and together < SIGNIFICANCE:
            failed = f"{' and '.join(names)} together"
        return LocalTest(min(together, *alone.values()), alone, failed)

    def pass_share(self, names: tuple[str, ...]) -> float:
        """The share of people, spread evenly over the map, who pass the test on these isotopes."""
        if names not in self._pass_shares:
            used = [self.landscape.likelihood.names.index(name) for name in names]
            levels = [self._levels_of_ranges(at) for at in used]
            passing = levels[0][-1] - levels[0][0] if len(used) == 1 else self._pass(used, levels)
            self._pass_shares[names] = float(passing.mean())
        return self._pass_shares[names]

    def outline(self, first: int, second: int) -> tuple[np.ndarray, np.ndarray]:
        """The edge of the values that pass on two isotopes: an ellipse of scores, cut by a box."""
        turn, pair = np.linspace(0, 2 * np.pi, 361), (first, second)
        root = np.linalg.cholesky(self.landscape.likelihood.correlation[np.ix_(pair, pair)])
        x, y = math.sqrt(chdtri(2, SIGNIFICANCE)) * root @ [np.cos(turn), np.sin(turn)]
        return np.interp(x, _SCORES, self.ranges(first)), np.interp(y, _SCORES, self.ranges(second))

    def _tails(self, isotope: int, layer: CellDistribution, value: float) -> np.ndarray:
        return layer.tails(*self.landscape.likelihood.tissues[isotope].on_map(value, 0.0))

    def _quantiles(self, isotope: int) -> np.ndarray:
        """Outwards from the median, each starting from where the one before points."""
        tissue, score = self.landscape.likelihood.tissues[isotope], self._scorer(isotope)
        start = tissue.intercept + tissue.slope * float(self.shares @ self.layers[isotope].medians)
        # An uncertain slope makes Newton's steps inexact, so the last one cannot be trusted.
        close = _CLOSE / 100 if tissue.slope_sd else _CLOSE
        found = {0.0: _solve(score, 0.0, start, close)}
        for inner, outer in ((0.0, -1.0), (-1.0, -EDGE), (0.0, 1.0), (1.0, EDGE)):
            value, scale = found[inner]
            beyond = (value, math.inf) if outer > 0 else (-math.inf, value)
            found[outer] = _solve(score, outer, value + scale * (outer - inner), close, *beyond)
        return np.array([found[target][0] for target in RANGES.values()])

    def _scorer(self, isotope: int) -> Callable[[float], tuple[float, float]]:
        """Gives a value's normal score in the mixture, and the change of value for a unit of it."""
        tissue, layer = self.landscape.likelihood.tissues[isotope], self.layers[isotope]
        # Between two kinds of rock the density is next to nothing, and a step would be endless.
        longest = 4 * tissue.slope * (layer.span + tissue.on_map(tissue.intercept, 0)[1])

        def score(value: float) -> tuple[float, float]:
            below, _, density = mix(self._tails(isotope, layer, value), self.shares).tolist()
            found = _NORMAL.inv_cdf(min(max(below, 1e-6), 1 - 1e-6))
            return found, min(tissue.slope * _NORMAL.pdf(found) / max(density, 1e-7), longest)

        return score

    def _levels_of_ranges(self, isotope: int) -> np.ndarray:
        """For each of the quantiles, the level at which it stands in each sampled cell."""
        layer = self.landscape.sample[isotope]
        return np.array([self._tails(isotope, layer, it)[0] for it in self.ranges(isotope)], float)

    def _pass(self, used: list[int], levels: list[np.ndarray]) -> np.ndarray:
        """Whether a person simulated at each sampled cell passes."""
        root = np.linalg.cholesky(self.landscape.likelihood.correlation[np.ix_(used, used)])
        people = root @ np.random.default_rng(0).standard_normal((len(used), levels[0].shape[1]))
        inside, scores = np.True_, []
        for drawn, knots in zip(people, ndtri(np.clip(levels, 1e-9, 1 - 1e-6)), strict=True):
            inside = inside & (knots[0] <= drawn) & (drawn <= knots[-1])
            passed = ((drawn - knots[:-1]) / np.diff(knots, axis=0).clip(min=1e-9)).clip(0, 1)
            scores.append(_SCORES[0] + np.diff(_SCORES) @ passed)
        return inside & (self._misfits(used, np.array(scores)) <= chdtri(len(used), SIGNIFICANCE))

    def _misfits(self, used: list[int], scores: np.ndarray) -> np.ndarray:
        correlation = self.landscape.likelihood.correlation[np.ix_(used, used)]
        return np.sum(scores * np.linalg.solve(correlation, scores), axis=0)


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
