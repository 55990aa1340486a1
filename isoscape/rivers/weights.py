"""How much water, and how much of the element, enters along each reach."""

from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from typing import Self

import numpy as np
import pandas as pd
from scipy import sparse

from isoscape.errors import IsoscapeError
from isoscape.rivers.layers import LineLayer
from isoscape.runtime.describing import counted

LENGTH = "length"
"""Among the user's weights, the lines' own length."""

_LEAST_SHARE = 0.01
"""Of what is usual for its size, every reach adds so much: even one that loses water."""
_FEWEST_LINKS = 10


@dataclass(frozen=True, eq=False)
class Weights:
    """`water` is in any unit. `roles` are those of the layer's columns that were used."""

    water: np.ndarray
    concentrations: np.ndarray | None = None
    words: str = LENGTH
    roles: list[str] = field(default_factory=list)
    notes: list[str] = field(default_factory=list)

    def among(self, owners: np.ndarray, km: np.ndarray) -> Self:
        """For parts of the lines, which share their line's water by their length."""
        water = self.water[owners] * km / np.bincount(owners, km)[owners]
        own = None if self.concentrations is None else self.concentrations[owners]
        return replace(self, water=water, concentrations=own)


def weigh(
    given: LineLayer, links: sparse.csr_array, km: np.ndarray, asked: Sequence[str]
) -> Weights:
    """The product of the columns that are `asked` for, or else of those that the layer has."""
    columns = _Columns(given, links)
    if asked:
        factors = (km if it == LENGTH else columns.asked(f"weight {it}") for it in asked)
        water = columns.filled(np.prod([*factors], axis=0), km)
        return Weights(water, None, " times ".join(asked), columns.roles, columns.notes)
    water, words, concentrations = km, LENGTH, None
    # Only the upstream area tells of streams that were left out of the layer.
    if areas := [columns.local(it) for it in ("area", "upstream area") if columns.has(it)]:
        water, words = columns.filled(np.fmax.reduce(areas), km), "local area"
    if columns.has("discharge"):
        water, words = columns.filled(columns.local("discharge"), water), "gain in discharge"
    elif columns.has("runoff"):
        water, words = water * columns.rate("runoff"), f"{words} times runoff"
    if columns.has("concentration"):
        concentrations, words = columns.rate("concentration"), f"{words} times concentration"
    return Weights(water, concentrations, words, columns.roles, columns.notes)


class _Columns:
    """Reads a layer's amounts, and keeps account of what it read."""

    def __init__(self, given: LineLayer, links: sparse.csr_array) -> None:
        self._given, self._links = given, links
        self.roles: list[str] = []
        self.notes: list[str] = []

    def has(self, role: str) -> bool:
        if role not in self._given.headings:
            return False
        if not (is_full := (self._numbers(role) > 0).mean() >= 0.5):
            heading = self._given.headings[role]
            self.notes.append(f"{heading!r} is no weight, since most lines have no number above 0.")
        return is_full

    def asked(self, role: str) -> np.ndarray:
        if not self.has(role):
            raise IsoscapeError(f"{self._given.table.name}: {self.notes[-1]} Give another column.")
        return self.local(role)

    def local(self, role: str) -> np.ndarray:
        """What each line adds by itself, even if the column sums all that lies upstream."""
        self.roles.append(role)
        values = self._numbers(role)
        if role not in ("upstream area", "discharge"):
            below, above = self._links.nonzero()
            rises = values[below] - values[above]
            if len(rises) < _FEWEST_LINKS or (rises < 0).mean() > 0.05 or (rises > 0).mean() < 0.5:
                return values
            self.notes.append(
                f"{self._given.headings[role]!r} grows downstream, so it is taken as a sum of all "
                "that lies upstream, and each reach adds the difference."
            )
        return (values - self._links @ values).clip(0)

    def rate(self, role: str) -> np.ndarray:
        self.roles.append(role)
        return self.filled(values := self._numbers(role), np.ones(len(values)))

    def filled(self, values: np.ndarray, sizes: np.ndarray) -> np.ndarray:
        """A gap takes what is usual for its size."""
        rates = (values / sizes)[values > 0]
        usual = sizes * (np.median(rates) if len(rates) else 1)
        if gaps := int(np.isnan(values).sum()):
            heading = self._given.headings[self.roles[-1]]
            self.notes.append(
                f"{heading!r} is unknown for {counted(gaps, 'line')}; a usual value serves."
            )
        return np.where(np.isnan(values), usual, np.maximum(values, _LEAST_SHARE * usual))

    def _numbers(self, role: str) -> np.ndarray:
        """Negative numbers are codes for no data."""
        cells = self._given.get(role)
        if not pd.api.types.is_numeric_dtype(cells):
            cells = pd.to_numeric(cells.astype(str).str.replace(",", "."), errors="coerce")
        values = cells.to_numpy(float, na_value=np.nan)
        return np.where(np.isfinite(values) & (values >= 0), values, np.nan)
