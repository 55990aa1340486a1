"""Start the chains of MixSIAR's process-times-residual model in every mode that scouts can find.

Its factors can blame either the shares or the residual for a tracer's scatter, and no chain crosses
between those modes. R-hat sees them only if the chains start in different ones.
"""

import numpy as np
from scipy.special import softmax

from isoscape.unmix.inference.sampler_input import SamplerInput
from isoscape.unmix.inference.samplers.density import MEANS, RESIDUAL, SPREAD
from isoscape.unmix.inference.samplers.hamiltonian import HamiltonianSampler, evaluate

_SCOUTS = 12
_ITERATIONS = 60
_PLAUSIBLE = (
    3.0  # SDs of the log density within a mode, by which a scout may trail the usual starts
)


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
        evaluate(self._density, self._states)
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
