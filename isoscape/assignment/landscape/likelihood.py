"""How likely a specimen's measurements are at each cell, and how badly they fit there."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
import scipy

from isoscape.assignment.measurements.specimens import Specimen, among
from isoscape.assignment.measurements.tissues import Tissue
from isoscape.distribution.cells import CellDistribution, Quantiles
from isoscape.errors import IsoscapeError
from isoscape.isotopes import Quantity


class Evaluation(NamedTuple):
    """Each cell's log likelihood, and its misfit: chi-square, if the cell is the origin."""

    logs: np.ndarray
    misfits: np.ndarray


class CellFits(NamedTuple):
    """Each cell's log likelihood, whether it fits, and the p-value at the cell that fits best."""

    logs: np.ndarray
    fitting: np.ndarray
    best_p: float


@dataclass(frozen=True, eq=False)
class Likelihood:
    """A landscape's isotopes, their tissue calibrations and the correlation of their errors."""

    names: tuple[str, ...]
    tissues: tuple[Tissue, ...]
    correlation: np.ndarray
    quantities: tuple[Quantity, ...]

    def measured(self, specimen: Specimen) -> list[int]:
        """The positions of the isotopes for which the specimen has a value."""
        found = [at for at, name in enumerate(self.names) if name in specimen.values]
        if not found or len(found) < len(specimen.values):
            raise IsoscapeError(
                f"Specimen {specimen.id!r} has {', '.join(specimen.values) or 'no value'}, "
                f"but the maps are of {', '.join(self.names)}."
            )
        return found

    def fit(
        self,
        layers: Sequence[CellDistribution],
        specimens: Sequence[Specimen],
        least_p: float,
        barred: np.ndarray | None = None,
    ) -> CellFits:
        """Of specimens that are taken as independent. Cells in the mask `barred` never fit."""
        at, *others = (at for specimen in specimens for at in self.measured(specimen))
        if not others and isinstance(layer := layers[at], Quantiles):
            logs, fitting, best = layer.fit(*self._on_map(at, specimens[0]), least_p, barred)
            return CellFits(logs, fitting, float(scipy.special.chdtrc(1, best**2)))
        logs, misfits = self.evaluate(layers, specimens[0])
        for other in (self.evaluate(layers, it) for it in specimens[1:]):
            logs += other.logs
            misfits += other.misfits
        if barred is not None:
            np.putmask(misfits, barred, np.inf)
        fitting = misfits <= scipy.special.chdtri(freedom := 1 + len(others), least_p)
        return CellFits(logs, fitting, float(scipy.special.chdtrc(freedom, misfits.min())))

    def evaluate(self, layers: Sequence[CellDistribution], specimen: Specimen) -> Evaluation:
        """Join the isotopes by a Gaussian copula, which for normal ones is their joint normal."""
        used = self.measured(specimen)
        marginals = [self.marginal(layers[at], at, specimen) for at in used]
        if len(used) == 1:
            logs, scores = marginals[0]
            return Evaluation(logs, np.square(scores, out=scores))
        root = np.linalg.cholesky(self.correlation[np.ix_(used, used)])
        scores = np.array([scores for _, scores in marginals])
        misfits = _sum_of_squares(np.linalg.inv(root) @ scores)
        logs = (_sum_of_squares(scores) - misfits) / 2 - np.log(root.diagonal()).sum()
        for marginal, _ in marginals:
            logs += marginal
        return Evaluation(logs, misfits)

    def marginal(
        self, layer: CellDistribution, at: int, specimen: Specimen
    ) -> tuple[np.ndarray, np.ndarray]:
        """One isotope's log density and normal score at each cell."""
        return layer.density(*self._on_map(at, specimen))

    def _on_map(self, at: int, specimen: Specimen) -> tuple[float, float]:
        name = self.names[at]
        return self.tissues[at].on_map(specimen.values[name], specimen.sds.get(name, 0.0))


def correlation_matrix(
    names: Sequence[str], stated: float | Mapping[tuple[str, str], float]
) -> np.ndarray:
    """The matrix for one correlation between two isotopes, or for correlations by pair of names."""
    if not isinstance(stated, Mapping):
        if stated and len(names) != 2:
            raise IsoscapeError(
                f"One correlation needs two isotopes, not {len(names)}; name its pair."
            )
        stated = {(names[0], names[1]): stated} if stated else {}
    matrix = np.eye(len(names))
    for spelt, value in stated.items():
        pair = [among(it, names) for it in spelt]
        if len(set(pair) & set(names)) != 2:
            raise IsoscapeError(
                f"A correlation is between two of {', '.join(names)}, not {' and '.join(pair)}."
            )
        first, second = map(names.index, pair)
        matrix[first, second] = matrix[second, first] = value
    return check_correlation(matrix)


def check_correlation(matrix: np.ndarray) -> np.ndarray:
    """The matrix, if errors can be correlated in that way."""
    if not np.isfinite(matrix).all() or np.linalg.eigvalsh(matrix)[0] < 1e-6:
        values = ", ".join(f"{value:.6g}" for value in matrix[np.triu_indices(len(matrix), 1)])
        raise IsoscapeError(
            f"Errors cannot have the correlation {values}; each must lie strictly between -1 and "
            "1, and together they must be positive definite."
        )
    return matrix


def _sum_of_squares(rows: np.ndarray) -> np.ndarray:
    return np.einsum("ij,ij->j", rows, rows)
