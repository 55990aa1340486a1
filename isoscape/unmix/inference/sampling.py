"""Pick the sampler that suits a model, and run it until it has converged or the budget is spent.

Its factors can blame either the shares or the residual for a tracer's scatter, and no chain crosses
between those modes. R-hat sees them only if the chains start in different ones.
"""

import math
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from functools import cached_property, partial
from typing import Protocol

import numpy as np
from scipy.special import softmax

from isoscape.errors import IsoscapeError
from isoscape.runtime.progress import Progress, silent
from isoscape.unmix.inference.posterior import diagnose
from isoscape.unmix.inference.sampler_input import SamplerInput
from isoscape.unmix.inference.samplers.default import CompositeSampler
from isoscape.unmix.inference.samplers.density import MEANS, RESIDUAL, SPREAD
from isoscape.unmix.inference.samplers.gibbs import GibbsSampler
from isoscape.unmix.inference.samplers.hamiltonian import HamiltonianSampler
from isoscape.unmix.inference.samplers.independence import IndependenceSampler, efficiencies
from isoscape.unmix.inference.samplers.least_squares import solutions

LARGEST_RHAT = 1.01
_BLOCK = 32  # targets whose arrays stay in the processor's cache
_LEAST_EFFICIENCY = 0.02
_TRIALS_PER_EVALUATION = 10  # most least-squares trials stop after a few tracers
_HOPELESS = 8  # budgets: a fit that is on course to need more stops at once
_WARM_UP = 400  # about the iterations in one
_PIECES = 10  # of a round, between which progress is shown
_STEPS = 1000  # of a progress bar
_SCOUTS = 12
_ITERATIONS = 60
_PLAUSIBLE = (
    3.0  # SDs of the log density within a mode, by which a scout may trail the usual starts
)


@dataclass(frozen=True)
class Sampling:
    """How long to sample.

    Parameters
    ----------
    chains
        Independent chains, each from its own random start.
    draws
        The draws kept of each chain. By default 2,500, and fewer for many targets.
    ess
        The bulk effective sample size that every share, and every SD of an effect, must reach.
    budget
        About how often a chain may evaluate a target's likelihood, after its first warm-up.
    """

    chains: int = 4
    draws: int | None = None
    ess: int = 400
    budget: int = 2_000_000

    def __post_init__(self) -> None:
        if self.chains < 2 or self.ess < 1 or self.budget < 1:
            raise IsoscapeError("Sampling needs 2 chains or more, and an ESS and a budget above 0.")
        if self.draws is not None and self.chains * self.draws < max(self.ess, 8 * self.chains):
            raise IsoscapeError(
                f"{self.chains} chains of {self.draws} draws cannot reach an ESS of {self.ess}; "
                "keep more draws."
            )


@dataclass(frozen=True)
class Draws:
    """Shares as (chain, target, source, draw), with their (target, source) diagnostics."""

    shares: np.ndarray
    ess: np.ndarray
    rhat: np.ndarray
    evaluations: float
    acceptance: np.ndarray | None = None  # (target,): of the goodness-of-fit filter
    extras: Mapping[str, np.ndarray] = field(default_factory=dict)  # see `Sampler.extras`

    @classmethod
    def join(cls, parts: Sequence["Draws"]) -> "Draws":
        """Put the targets of several side by side."""
        filtered = [part.acceptance for part in parts if part.acceptance is not None]
        return cls(
            np.concatenate([part.shares for part in parts], axis=1),
            np.concatenate([part.ess for part in parts]),
            np.concatenate([part.rhat for part in parts]),
            max(part.evaluations for part in parts),
            np.concatenate(filtered) if filtered else None,
            parts[0].extras if len(parts) == 1 else {},
        )

    def take(self, targets: np.ndarray) -> "Draws":
        """Keep the targets at these positions."""
        acceptance = None if self.acceptance is None else self.acceptance[targets]
        shares = self.shares.take(targets, axis=1)
        diagnostics = self.ess[targets], self.rhat[targets]
        return Draws(shares, *diagnostics, self.evaluations, acceptance, self.extras)

    @cached_property
    def spreads(self) -> "Draws":
        """The SDs of any effects, as (chain, factor, 1, draw), which must converge too."""
        sds = self.extras.get("spreads", self.shares[:, :0, 0])[:, :, None]
        return Draws(sds, *diagnose(sds), self.evaluations)

    def failing(self, sampling: Sampling) -> np.ndarray:
        """Tell which shares have not converged."""
        return ~((self.rhat <= LARGEST_RHAT) & (self.ess >= sampling.ess))


class Sampler(Protocol):
    """Markov chains over the shares."""

    cost: float  # the evaluations of the likelihood in an iteration

    def thin(self, count: int) -> int:
        """Give the iterations between `count` draws that are usually enough. It may run a trial."""

    def warm_up(self, effort: int) -> None:
        """Adapt, for `effort` times the usual iterations."""

    def draw(self, count: int, thin: int) -> np.ndarray:
        """Give (chain, target, source, draw) shares, `thin` iterations apart."""

    def extras(self) -> dict[str, np.ndarray]:
        """Give what else the last draws hold, with the chains first and the draws last."""


def sample(
    problem: SamplerInput, sampling: Sampling, rng: np.random.Generator, progress: Progress = silent
) -> Iterator[tuple[np.ndarray, Draws]]:
    """Yield the positions of some targets with their draws, until all have been yielded."""
    total, done = int(problem.units.max()) + 1, 0
    count = kept_draws(sampling, problem)

    def advance(targets: int, part: float) -> None:
        show_part(progress, "Sampling", (done + part * targets) / total)

    # Among many targets, the longer rounds of a few are only a step of the whole.
    of_rounds = progress if total <= _BLOCK or not problem.model.fits_apart else silent
    advance(0, 0.0)
    if problem.model.method == "least-squares":
        parts = (
            (one, _filter(problem.only(one), sampling, rng)) for one in np.arange(total)[:, None]
        )
    else:
        parts = (
            (own, converge(sampler, count, sampling, of_rounds, partial(advance, len(own))))
            for own, sampler in samplers(problem, sampling.chains, rng)
        )
    for targets, draws in parts:
        done += len(targets)
        advance(0, 0.0)
        yield targets, draws


def show_part(progress: Progress, stage: str, part: float) -> None:
    """Say what part of a stage is done."""
    progress(stage, round(_STEPS * part), _STEPS)


def kept_draws(sampling: Sampling, problem: SamplerInput) -> int:
    """Give the draws to keep of each chain: about a million numbers in all."""
    shares = (int(problem.units.max()) + 1) * len(problem.means)
    usual = int(np.clip(250_000 // shares // 100 * 100, 500, 2500))
    return sampling.draws or max(usual, math.ceil(2 * sampling.ess / sampling.chains))


def samplers(
    problem: SamplerInput, chains: int, rng: np.random.Generator
) -> Iterator[tuple[np.ndarray, Sampler]]:
    """Yield a sampler for each set of targets that can be fitted without the others."""
    model, targets = problem.model, np.arange(problem.units.max() + 1)
    if model.proportions != "separate":
        learning = ScoutedSampler if model.residual == "factor" else HamiltonianSampler
        kind = learning if model.learns_sources else GibbsSampler
        yield targets, kind(problem, chains, rng)
        return
    for site in np.unique(problem.sites):
        here = targets[problem.sites == site]
        for block, sampler in _separate_samplers(problem.only(here), chains, rng):
            yield here[block], sampler


def _separate_samplers(
    problem: SamplerInput, chains: int, rng: np.random.Generator
) -> Iterator[tuple[np.ndarray, Sampler]]:
    model, targets = problem.model, problem.units
    if not model.learns_sources:
        is_default = model.sources == "predictive"
        kind = CompositeSampler if is_default else GibbsSampler
        for block in _blocks(targets, _BLOCK // 4 if is_default else _BLOCK):
            yield block, kind(problem.only(block), chains, rng)
        return
    plain = model.sources == "mixsiar" and not model.instrument_error
    worth = efficiencies(problem, rng) if plain else np.zeros(len(targets))
    easy = (worth >= _LEAST_EFFICIENCY) & ~problem.errors.any(axis=0)
    for block in _blocks(targets[easy][np.argsort(worth[easy])], 2 * _BLOCK):
        yield block, IndependenceSampler(problem.only(block), chains, rng, worth[block].min())
    for block in _blocks(targets[~easy], 1):
        yield block, HamiltonianSampler(problem.only(block), chains, rng)


def _blocks(targets: np.ndarray, size: int) -> list[np.ndarray]:
    return [targets[start : start + size] for start in range(0, len(targets), size)]


def converge(
    sampler: Sampler,
    count: int,
    sampling: Sampling,
    progress: Progress,
    advance: Callable[[float], None],
) -> Draws:
    """Sample ever longer chains. Each failed round becomes warm-up for the next.

    `advance` is told what part of the first round is done. Each later one is a stage of `progress`.
    """
    sampler.warm_up(1)
    affordable = sampling.budget / sampler.cost
    count = int(np.clip(affordable, 8, count))
    thin, spent = int(np.clip(affordable / count, 1, sampler.thin(count))), 0.0
    while True:
        shares, extras = _draw_in_pieces(sampler, count, thin, advance)
        spent += count * thin * sampler.cost
        draws = Draws(shares, *diagnose(shares), evaluations=spent, extras=extras)
        if not (draws.failing(sampling).any() or draws.spreads.failing(sampling).any()):
            return draws
        # R-hat settles below its limit, for all of many shares, at about four times the least ESS.
        shortfall = (
            sampling.ess / np.nan_to_num(np.append(draws.ess, draws.spreads.ess), nan=1).min()
        )
        growth = np.clip(4 * shortfall, 1.5, 6)
        effort = math.ceil(thin * growth * count / 2000)
        spent += _WARM_UP * effort * sampler.cost
        hopeless = shortfall * thin * count * sampler.cost > _HOPELESS * sampling.budget
        if hopeless or spent + (thin + 1) * count * sampler.cost > sampling.budget:
            return draws
        stage = f"Not converged after {thin * count:,} iterations a chain; sampling longer"
        advance = partial(show_part, progress, stage)
        advance(0.0)
        sampler.warm_up(effort)
        affordable = (sampling.budget - spent) / sampler.cost
        thin = int(np.clip(affordable / count, 1, math.ceil(thin * growth)))


def _draw_in_pieces(
    sampler: Sampler, count: int, thin: int, advance: Callable[[float], None]
) -> tuple[np.ndarray, dict[str, np.ndarray]]:
    # The independence sampler starts afresh each time, and is quick.
    pieces = 1 if isinstance(sampler, IndependenceSampler) else min(_PIECES, count)
    shares, extras = [], []
    for number, piece in enumerate(np.array_split(np.arange(count), pieces), 1):
        shares.append(sampler.draw(len(piece), thin))
        extras.append(sampler.extras())
        advance(number / pieces)
    joined = {name: np.concatenate([own[name] for own in extras], axis=-1) for name in extras[0]}
    return np.concatenate(shares, axis=-1), joined


def _filter(problem: SamplerInput, sampling: Sampling, rng: np.random.Generator) -> Draws:
    """Solve least squares until enough solutions pass. They are independent of each other."""
    count = sampling.draws or max(250, math.ceil(2 * sampling.ess / sampling.chains))
    sources, wanted = len(problem.means), sampling.chains * count
    budget, spent = _TRIALS_PER_EVALUATION * sampling.chains * sampling.budget, 0
    while True:
        accepted, trials = solutions(problem, 0, wanted, budget - spent, rng)
        spent += trials
        acceptance = np.array([accepted.shape[1] / max(trials, 1)])
        evaluations = spent / sampling.chains / _TRIALS_PER_EVALUATION
        if accepted.shape[1] < wanted:
            shares = np.full((sampling.chains, 1, sources, count), np.nan)
            nothing = np.zeros((1, sources))
            return Draws(shares, nothing, nothing + np.nan, evaluations, acceptance)
        shares = accepted.reshape(1, sources, sampling.chains, count).transpose(2, 0, 1, 3)
        ess, rhat = diagnose(shares)
        # A source that no solution uses has no variance to compare between chains.
        rhat[np.ptp(shares, axis=(0, 3)) == 0] = 1.0
        draws = Draws(shares, ess, rhat, evaluations, acceptance)
        if not draws.failing(sampling).any():
            return draws


class ScoutedSampler(HamiltonianSampler):
    """Keeps half the usual starts, and gives the other chains to the scouts that differ most."""

    def __init__(self, problem: SamplerInput, chains: int, rng: np.random.Generator) -> None:
        super().__init__(problem, chains, rng)
        starts, basis, usual = self._density.starts, problem.basis, self._states
        scouts = usual[-1:].repeat(_SCOUTS, axis=0)
        corners = rng.dirichlet(np.ones(basis.shape[1]), _SCOUTS)
        units = starts[MEANS] // len(basis)
        scouts[:, 0, : starts[MEANS]] = (np.log(corners + 0.02) @ basis.T).repeat(units, axis=1)
        factors = scouts[:, 0, starts[RESIDUAL] : starts[SPREAD]]
        factors[:] = rng.choice([-6.0, -3.0, 0.0], factors.shape)
        self._states = np.concatenate([usual, scouts])
        self._sizes = np.full(len(self._states), self._sizes[0])
        kept = self._advance(_ITERATIONS, 1, 0.3, (4, starts[MEANS]))[:, _ITERATIONS // 2 :]
        coordinates = kept[:, :, 0].reshape(*kept.shape[:2], len(basis), units)
        shares = softmax(basis.T @ coordinates, axis=2).mean(axis=(1, 3))
        # A narrow mode can be denser than a wide one of more weight, so the best need not win.
        densities = kept[:, :, -1, 0].mean(axis=1)
        least = np.median(densities[:chains]) - _PLAUSIBLE * np.sqrt(starts[-1] / 2)
        chosen = list(range(0, chains, 2))
        while len(chosen) < chains:
            gaps = np.abs(shares[:, None] - shares[chosen]).sum(axis=2).min(axis=1)
            chosen.append(int(np.where(densities >= least, gaps, -1).argmax()))
        self._states, self._sizes = self._states[chosen], self._sizes[chosen]
