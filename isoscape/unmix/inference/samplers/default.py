"""The samplers of the default model: for each target on its own, and for effects."""

import math
from itertools import pairwise

import numpy as np
from scipy.special import digamma, polygamma, softmax

from isoscape.unmix.inference.posterior import diagnose
from isoscape.unmix.inference.regression import Regression
from isoscape.unmix.inference.sampler_input import SamplerInput
from isoscape.unmix.inference.samplers.algebra import scored
from isoscape.unmix.inference.samplers.composite import Swings, run_composites
from isoscape.unmix.inference.samplers.composite_effects import Effects, Layout, run_effects
from isoscape.unmix.inference.samplers.composite_likelihood import Composite
from isoscape.unmix.inference.samplers.gibbs import GibbsSampler
from isoscape.unmix.inference.samplers.targets import LEAP, ONE_SHARE, SHARE_STEP

LEVEL_SD, SLOPE_SD = 1.5, 1.0
"""The prior SDs, in log-ratios, of a fixed effect's level and of a slope per SD."""

_FEW_SOURCES = 4
_WIDE = 0.1  # the mean SD of a target's shares
_TRIAL_SWEEPS, _MOST_EFFECT_SWEEPS = 300, 5000
_WANTED = 1000  # effective draws of a chain, for whatever mixes worst in the trial
_MOST_PER_DRAW = 1.5  # effective draws between two that are kept; more would add little


class _BlendSampler(GibbsSampler):
    """Gives each chain a blend for each target, and fits the swings."""

    def __init__(self, problem: SamplerInput, chains: int, rng: np.random.Generator) -> None:
        super().__init__(problem, chains, rng)
        self._composite = Composite.of(problem)
        self._blends = self._composite.most_blend * rng.random((chains, len(problem.units)))

    def _shape_steps(self, shares: np.ndarray) -> None:
        self._swings = Swings.fit(shares)
        self._steps.sizes[:] = 2 / np.sqrt(shares.shape[1] - 1)
        moves = [SHARE_STEP, *self._between_swings(shares), SHARE_STEP]
        self._steps = self._steps._replace(moves=np.array(moves))

    def _between_swings(self, shares: np.ndarray) -> list[int]:
        return [LEAP]

    def _least_effort(self) -> int:
        return (len(self._problem.means) - 1) // 2


class CompositeSampler(_BlendSampler):
    """Sweeps over targets that have nothing unknown in common.

    The chains run side by side as copies of the targets, so that even a few fill the registers.
    """

    def __init__(self, problem: SamplerInput, chains: int, rng: np.random.Generator) -> None:
        self._shape = chains, len(problem.units), len(problem.means)
        copies = problem.only(np.tile(np.arange(len(problem.units)), chains))
        super().__init__(copies, 1, rng)
        self.cost = 4.0

    def thin(self, count: int) -> int:
        """Give the iterations between `count` draws, from a trial run.

        Wide shares, and those at zero, make rare and long excursions, which a trial can miss.
        """
        trial = self.draw(_TRIAL_SWEEPS, 1)
        at_zero = (trial.mean(axis=(0, 3)) < trial.std(axis=(0, 3))).any()
        least = max(2, self._shape[-1] // 2) if at_zero or _are_wide(trial[0]) else 1
        return int(np.clip(_needed_thin(count, trial), least, 2 * super().thin(count)))

    def _run(self, count: int, thin: int, rate: float) -> np.ndarray:
        draws = np.empty((*self._chains[0].shares.T.shape, count))
        state = self._chains[0], self._blends[0], self._steps, self._swings
        run_composites(self._composite, *state, rate, thin, draws, self._rng)
        return draws.reshape(*self._shape, count)

    def _shape_steps(self, shares: np.ndarray) -> None:
        chains, targets, _ = self._shape
        super()._shape_steps(np.tile(shares[:targets], (chains, 1, 1)))

    def _between_swings(self, shares: np.ndarray) -> list[int]:
        """A draw from the prior is hardly ever accepted among narrow shares, or many sources."""
        leaps = _are_wide(shares) and shares.shape[1] <= _FEW_SOURCES
        return [LEAP, ONE_SHARE] if leaps else [ONE_SHARE]


class EffectSampler(_BlendSampler):
    """Draws the shares of a regression's groups.

    `spreads` has the (chain, factor, draw) SDs of the last draws: the random factors', and then
    that of the targets' scatter.
    """

    def __init__(
        self, problem: SamplerInput, regression: Regression, chains: int, rng: np.random.Generator
    ) -> None:
        super().__init__(problem, chains, rng)
        self._groups, basis = regression.group_design(), problem.basis
        self._layout = _layout(regression, basis @ digamma(problem.alpha))
        variances = np.where(regression.fixed, LEVEL_SD**2, SLOPE_SD**2)
        variances[0] = polygamma(1, problem.alpha).mean()
        self._chains = [x._replace(dirichlet=False, centre=0 * x.centre) for x in self._chains]
        self._effects = [
            Effects(
                np.zeros(self._layout.means.shape),
                variances.copy(),
                np.ones(len(regression.factors) + 1),
                np.zeros(chain.coordinates.shape),
                blends,
            )
            for chain, blends in zip(self._chains, self._blends, strict=True)
        ]
        self._coefficients = self.spreads = np.empty(0)
        self.cost = 6.0 + len(regression.terms)

    def thin(self, count: int) -> int:
        """Give the iterations between `count` draws, from a trial run."""
        groups = self.draw(_TRIAL_SWEEPS, 1)
        return min(
            _needed_thin(count, groups, self.spreads), math.ceil(_MOST_EFFECT_SWEEPS / count)
        )

    def draw(self, count: int, thin: int) -> np.ndarray:
        """Give (chain, group, source, draw) shares."""
        self._run(count, thin, 0.0)
        basis = self._problem.basis
        logs = np.einsum("ak,capd,pg->cgkd", basis, self._coefficients, self._groups, optimize=True)
        return softmax(logs, axis=2)

    def extras(self) -> dict[str, np.ndarray]:
        """Give the `spreads`, and some draws of the `coefficients` with their `scatter`."""
        kept = scored(self.spreads.shape[-1])
        some = {"coefficients": self._coefficients[..., kept], "scatter": self.spreads[:, -1, kept]}
        return some | {"spreads": self.spreads}

    def _run(self, count: int, thin: int, rate: float) -> np.ndarray:
        chains = len(self._chains)
        draws = np.empty((chains, *self._chains[0].shares.T.shape, count))
        self._coefficients = np.empty((chains, *self._layout.means.T.shape, count))
        self.spreads = np.empty((chains, len(self._effects[0].spreads), count))
        for at, state in enumerate(zip(self._chains, self._effects, strict=True)):
            kept = draws[at], self._coefficients[at], self.spreads[at]
            given = self._composite, self._layout
            run_effects(*given, *state, self._steps, self._swings, rate, thin, *kept, self._rng)
        return draws


def _are_wide(shares: np.ndarray) -> bool:
    """Whether the tracers say little of any target's (target, source, draw) shares."""
    return bool(shares.std(axis=-1).mean(axis=-1).max() > _WIDE)


def _needed_thin(count: int, *trials: np.ndarray) -> int:
    """Give the sweeps between `count` draws, from (chain, ..., sweep) values of every sweep."""
    worst = min(diagnose(trial)[0].min() for trial in trials) / len(trials[0])
    return math.ceil(min(_WANTED / count, _MOST_PER_DRAW) * _TRIAL_SWEEPS / worst)


def _layout(regression: Regression, centre: np.ndarray) -> Layout:
    design, factors = regression.design(), regression.factor_numbers
    edges = np.cumsum([0, 1, *(term.size for term in regression.terms)])
    owners = np.array(
        [start + np.abs(design[start:end]).argmax(axis=0) for start, end in pairwise(edges)]
    )
    means = np.zeros((len(design), len(centre)))
    means[0] = centre
    values = np.take_along_axis(design, owners, axis=0)
    return Layout(owners, np.ascontiguousarray(values), design @ design.T, factors, means)
