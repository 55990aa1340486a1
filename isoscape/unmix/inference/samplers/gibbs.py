"""The sampler for known sources: Cooper's empirical, time-varying ones."""

import math
from typing import TYPE_CHECKING

import numpy as np
from scipy.linalg import helmert
from scipy.special import log_softmax

from isoscape.unmix.inference.samplers.algebra import covariance_roots, record, scored
from isoscape.unmix.inference.samplers.compiling import callable_from_python
from isoscape.unmix.inference.samplers.hierarchy import Hyperprior, move_dirichlet, move_normal
from isoscape.unmix.inference.samplers.likelihood import Mixing, log_likelihoods
from isoscape.unmix.inference.samplers.residual import (
    COVARIANCE,
    DIAGONAL,
    RESIDUALS,
    move_covariance,
    move_variances,
)
from isoscape.unmix.inference.samplers.targets import (
    LEAP,
    LOG_STEP,
    SHARE_STEP,
    Chain,
    Steps,
    move_targets,
    run_separately,
)

if TYPE_CHECKING:
    from isoscape.unmix.inference.sampler_input import SamplerInput

_WINDOWS = ((40, 0.3), (40, 0.2), (80, 0.1), (160, 0.05))  # sweeps, and the rate of adaptation


@callable_from_python
def _run_jointly(
    mixing: Mixing,
    chain: Chain,
    steps: Steps,
    shapes: np.ndarray,
    prior: Hyperprior,
    residual: int,
    scales: np.ndarray,
    sizes: np.ndarray,
    rate: float,
    thin: int,
    draws: np.ndarray,
    likelihoods: np.ndarray,
    rng: np.random.Generator,
) -> None:
    for draw in range(draws.shape[2]):
        for _ in range(thin):
            move_targets(mixing, chain, steps, shapes, rate, rng)
            if chain.dirichlet:
                move_dirichlet(mixing, chain, prior, sizes, rate, rng)
            else:
                move_normal(mixing, chain, prior, sizes, rate, rng)
            if residual == DIAGONAL:
                move_variances(mixing, chain, scales, sizes[2], rate, rng)
            elif residual == COVARIANCE:
                move_covariance(mixing, chain, scales, rng)
        record(chain.shares, draws, draw)
        own = log_likelihoods(mixing, chain.shares, chain.residual)
        for i in range(len(own)):
            likelihoods[i, draw] = own[i]


class GibbsSampler:
    """Sweeps over the targets, and then over whatever they have in common."""

    def __init__(self, problem: "SamplerInput", chains: int, rng: np.random.Generator) -> None:
        model, (sources, tracers) = problem.model, problem.means.shape
        self._problem, self._rng = problem, rng
        self._mixing = Mixing.of(problem)
        self._separate = model.proportions == "separate"
        rates = model.spread_rate * np.ones(sources)
        self._hyperprior = Hyperprior(
            *problem.centre_prior(),
            shape=model.spread_shape,
            rates=rates * problem.alpha if model.proportions == "dirichlet" else rates,
            common=model.common_spread,
        )
        # Cooper's inverse-gamma prior has rate 1 in the tracers' own units.
        self._scales = problem.scale**-2 if model.residual == "diagonal" else problem.instrument
        self._sizes = np.full((3, max(sources + 1, tracers)), 0.5)
        self._chains = [self._start(wide=chain % 2 == 0) for chain in range(chains)]
        batch = problem.targets.shape[1]
        self._steps = Steps(np.ones((3, batch)), np.array([LEAP, LOG_STEP, SHARE_STEP]))
        self._shape_steps(rng.dirichlet(np.ones(sources), (batch, 50)).transpose(0, 2, 1))
        self._likelihoods = np.empty(0)
        self.cost = 3.0 if self._separate else 8.0 + 2 * sources

    def thin(self, count: int) -> int:
        """Give the iterations between `count` draws that are usually enough."""
        if self._separate:
            return 1 + math.ceil(1200 * (len(self._problem.means) - 1) / count)
        return max(4, math.ceil(3000 / count))

    def warm_up(self, effort: int) -> None:
        """Learn the size and shape of each target's proposals."""
        for sweeps, rate in _WINDOWS:
            draws = self._run(sweeps, max(effort, self._least_effort()), rate)[..., sweeps // 4 :]
            self._shape_steps(np.concatenate(draws, axis=-1))
        self._run(40, effort, 0.05)

    def draw(self, count: int, thin: int) -> np.ndarray:
        """Give (chain, target, source, draw) shares."""
        return self._run(count, thin, 0.0)

    def extras(self) -> dict[str, np.ndarray]:
        """Give the targets' log `likelihoods`, if they are fitted jointly."""
        kept = scored(self._likelihoods.shape[-1])
        return {} if self._separate else {"likelihoods": self._likelihoods[..., kept]}

    def _least_effort(self) -> int:
        return len(self._problem.means) // 2

    def _start(self, *, wide: bool) -> Chain:
        problem, basis = self._problem, self._problem.basis
        batch = problem.targets.shape[1]
        centre = self._hyperprior.centre_means.copy()
        coordinates = centre[:, None] + self._rng.standard_normal((len(basis), batch))
        logs = np.ascontiguousarray(log_softmax(basis.T @ coordinates, axis=0))
        # A large residual and a small one can be two modes. R-hat sees that only if each is tried.
        residual = np.diag((wide + self._scales / 2) * (problem.model.residual != "none"))
        return Chain(
            basis,
            dirichlet=problem.model.proportions in ("dirichlet", "separate"),
            coordinates=coordinates,
            shares=np.exp(logs),
            logs=logs,
            likelihoods=np.full(batch, -np.inf),
            alpha=problem.alpha.copy(),
            centre=centre,
            spread=np.ones(len(basis)),
            residual=residual,
        )

    def _run(self, count: int, thin: int, rate: float) -> np.ndarray:
        draws = np.empty((len(self._chains), *self._chains[0].shares.T.shape, count))
        residual = RESIDUALS.index(self._problem.model.residual)
        joint = (self._hyperprior, residual, self._scales, self._sizes)
        self._likelihoods = np.empty((*draws.shape[:2], count))
        for chain, own, scores in zip(self._chains, draws, self._likelihoods, strict=True):
            state = self._mixing, chain, self._steps, self._shapes
            if self._separate:
                run_separately(*state, rate, thin, own, self._rng)
            else:
                _run_jointly(*state, *joint, rate, thin, own, scores, self._rng)
        return draws

    def _shape_steps(self, shares: np.ndarray) -> None:
        """Give the proposals the covariance of these (target, source, draw) shares."""
        basis, plane = self._problem.basis, helmert(shares.shape[1])
        logs = np.log(np.maximum(shares, 1e-300))
        (batch, sources, _), axes = shares.shape, len(basis)
        self._shapes = np.zeros((3, sources, sources, batch))
        self._shapes[LOG_STEP, :axes, :axes] = covariance_roots(basis @ logs).transpose(1, 2, 0)
        roots = covariance_roots(plane @ shares)
        self._shapes[SHARE_STEP, :, :-1] = (plane.T @ roots).transpose(1, 2, 0)
        self._steps.sizes[:] = 2 / np.sqrt(axes)
