"""The one rule for "local": one local in twenty fails it, with any number of isotopes."""

import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from functools import cache
from typing import Self

import numpy as np
import scipy

from isoscape.assignment.landscape.likelihood import Likelihood
from isoscape.assignment.locality.distributions import RANGES, SIGNIFICANCE, LocalDistribution
from isoscape.assignment.locality.neighbourhood import Neighbourhood
from isoscape.assignment.measurements.specimens import Specimen
from isoscape.distribution.cells import CellDistribution

COMPATIBLE: str = "compatible"
NOT_LOCAL: str = "not local"
DECIDED = COMPATIBLE, NOT_LOCAL
OFF_THE_MAP, NO_BASELINE = "off the map", "no baseline"
CUT = "cut by the edge"
"""No verdict, since land within the radius but beyond the map could turn it."""
WEAK_TEST = 0.85
"""Where this share of specimens from all over the map would pass, passing says next to nothing."""

_DIRECTIONS, _HALVINGS = 4096, 30


@dataclass(frozen=True)
class LocalTest:
    """The verdict, its p-value, each isotope's own, and the isotopes that fail."""

    verdict: str
    p: float = math.nan
    isotope_p: Mapping[str, float] = field(default_factory=dict)
    excluded_by: str = ""


class Allowance:
    """How far out the worst of some isotopes may lie.

    Each is tested by itself, so that ordinary ones cannot make up for it. Correlated ones are also
    tested together, since they can be odd as a pair. The p-value allows for all these tests.
    """

    def __init__(self, correlation: np.ndarray) -> None:
        self._count, self.root = len(correlation), np.linalg.cholesky(correlation)
        self.together = bool(np.triu(correlation, 1).any())
        low, high = SIGNIFICANCE / (self._count + 1), SIGNIFICANCE
        for _ in range(_HALVINGS * (self._count > 1)):
            middle = (low + high) / 2
            low, high = (middle, high) if self.overall(middle) < SIGNIFICANCE else (low, middle)
        self.edge = float(-scipy.special.ndtri(high / 2))
        """The normal score at which one isotope fails."""
        self.most_misfit = scipy.special.chdtri(self._count, high) if self.together else math.inf

    @classmethod
    def of(cls, likelihood: Likelihood, used: Sequence[int]) -> "Allowance":
        """For the isotopes at some positions."""
        return _allowance(tuple(map(tuple, likelihood.correlation[np.ix_(used, used)])))

    def misfits(self, scores: np.ndarray) -> np.ndarray:
        """Chi-square for each column of normal scores."""
        return np.square(np.linalg.solve(self.root, scores)).sum(axis=0)

    def p(self, scores: np.ndarray) -> float:
        """How often a local is as far out as these normal scores."""
        together = scipy.special.chdtrc(self._count, self.misfits(scores)) if self.together else 1.0
        return self.overall(min(2 * scipy.special.ndtr(-np.abs(scores).max()), together))

    def overall(self, least: float) -> float:
        """The chance that the least p-value of a local is this low."""
        if not self.together:
            return -math.expm1(self._count * math.log1p(-least)) if least < 1 else 1.0
        # In each direction, a local fails beyond the nearer of the box and the ellipse.
        to_box = np.square(
            scipy.special.ndtri(least / 2) / np.abs(self.root @ _directions(self._count)).max(0)
        )
        to_ellipse = scipy.special.chdtri(self._count, least)
        return float(scipy.special.chdtrc(self._count, np.minimum(to_box, to_ellipse)).mean())


@cache
def _allowance(correlation: tuple[tuple[float, ...], ...]) -> Allowance:
    return Allowance(np.array(correlation))


@cache
def _directions(count: int) -> np.ndarray:
    draws = np.random.default_rng(0).standard_normal((count, _DIRECTIONS))
    return draws / np.linalg.norm(draws, axis=0)


@dataclass(frozen=True, eq=False)
class LocalRule:
    """Each isotope's local distribution at one site, or None where nothing gives one."""

    likelihood: Likelihood
    distributions: Sequence[LocalDistribution | None]
    _pass_shares: dict[tuple[str, ...], float] = field(default_factory=dict, init=False)

    @classmethod
    def of_map(cls, near: Neighbourhood, *, of_animals: bool = False) -> Self:
        """By the map alone."""
        likelihood = near.landscape.likelihood
        isotopes = range(len(likelihood.names))
        return cls(likelihood, [near.mixture(at, of_animals=of_animals) for at in isotopes])

    def ranges(self, isotope: int = 0) -> np.ndarray:
        """The quantiles of `RANGES`, for a sample with no error."""
        found = self.distributions[isotope]
        return found.ranges() if found else np.full(len(RANGES), np.nan)

    def test(self, specimen: Specimen, counts: Mapping[str, int] | None = None) -> LocalTest:
        """`counts` are the sizes of a group's means."""
        names, sds, counts = self.likelihood.names, specimen.sds, counts or {}
        used = self._distributions(self.likelihood.measured(specimen))
        if not used:
            return LocalTest(OFF_THE_MAP)
        named = {names[at]: it for at, it in used.items()}
        scores = np.array(
            [
                it.score(specimen.values[name], sds.get(name, 0), counts.get(name, 1))
                for name, it in named.items()
            ]
        )
        allowance = Allowance.of(self.likelihood, [*used])
        tails = scipy.special.ndtr(-np.abs(scores))
        is_out = (p := allowance.p(scores)) < SIGNIFICANCE
        if (beyond := np.array([it.beyond for it in used.values()])).any():
            # The land past the edge may lie wholly on either side of the specimen.
            other = ((1 - beyond) * tails + beyond * is_out).clip(1e-300, 0.5)
            if (
                allowance.p(np.copysign(scipy.special.ndtri(other), scores)) < SIGNIFICANCE
            ) != is_out:
                return LocalTest(CUT)
        alone = dict(zip(named, (2 * tails).tolist(), strict=True))
        if not is_out:
            return LocalTest(COMPATIBLE, p, alone)
        failed = [name for name, it in alone.items() if allowance.overall(it) < SIGNIFICANCE]
        return LocalTest(
            NOT_LOCAL, p, alone, " and ".join(failed) or f"{' and '.join(named)} together"
        )

    def pass_share(self, names: tuple[str, ...], sample: Sequence[CellDistribution]) -> float:
        """The share of specimens, one from each cell of a `sample`, that pass on these isotopes."""
        if names not in self._pass_shares:
            used = self._distributions([*map(self.likelihood.names.index, names)])
            allowance, tissues = Allowance.of(self.likelihood, [*used]), self.likelihood.tissues
            levels = np.array(
                [
                    [
                        sample[at].tails(*tissues[at].on_map(end, 0))[0]
                        for end in it.ranges(allowance.edge)
                    ]
                    for at, it in used.items()
                ],
                float,
            )
            passing = _pass(levels, allowance) if names[1:] else levels[0, -1] - levels[0, 0]
            self._pass_shares[names] = float(passing.mean())
        return self._pass_shares[names]

    def outline(self, first: int, second: int) -> list[np.ndarray]:
        """The edge of the values that pass on two isotopes: a box of scores, cut by an ellipse."""
        allowance, turn = (
            Allowance.of(self.likelihood, [first, second]),
            np.linspace(0, 2 * np.pi, 361),
        )
        ring = (
            math.sqrt(min(allowance.most_misfit, 1e3))
            * allowance.root
            @ [np.cos(turn), np.sin(turn)]
        )
        pairs = zip(ring, self._distributions([first, second]).values(), strict=True)
        return [np.interp(axis, _knots(allowance), it.ranges(allowance.edge)) for axis, it in pairs]

    def _distributions(self, isotopes: Sequence[int]) -> dict[int, LocalDistribution]:
        return {at: it for at in isotopes if (it := self.distributions[at])}


def _knots(allowance: Allowance) -> np.ndarray:
    return np.array([-allowance.edge, -1, 0, 1, allowance.edge])


def _pass(levels: np.ndarray, allowance: Allowance) -> np.ndarray:
    """Whether a specimen simulated at each cell passes, given the levels of the `_knots` there."""
    specimens = allowance.root @ np.random.default_rng(0).standard_normal(levels[:, 0].shape)
    inside, scores, ends = np.True_, [], _knots(allowance)
    for drawn, knots in zip(
        specimens, scipy.special.ndtri(levels.clip(1e-9, 1 - 1e-6)), strict=True
    ):
        inside = inside & (knots[0] <= drawn) & (drawn <= knots[-1])
        passed = ((drawn - knots[:-1]) / np.diff(knots, axis=0).clip(min=1e-9)).clip(0, 1)
        scores.append(ends[0] + np.diff(ends) @ passed)
    return inside & (allowance.misfits(np.array(scores)) <= allowance.most_misfit)
