"""How much water, and how much of the element, enters along each reach."""

from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from typing import Self

import numpy as np
import pandas as pd
from scipy import sparse

from isoscape.errors import IsoscapeError
from isoscape.rivers.layers import MINOR_ARM, LineLayer
from isoscape.runtime.describing import counted

LENGTH = "length"
"""Among the user's weights, the lines' own length."""

_LEAST_SHARE = 0.01
"""Of what is usual for its size, every reach adds so much: even one that loses water."""
_FEWEST_LINKS, _MANY_LINKS = 4, 10
_IMPLAUSIBLE = 0.1
"""A sum that falls to this share of what flows in is a code for no data."""
_AMOUNT = "concentration"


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
    columns = _Columns(given, links, km)
    of_water = [
        it for it in asked if given.headings.get(f"weight {it}", "") != given.headings.get(_AMOUNT)
    ]
    if of_water:
        factors = (km if it == LENGTH else columns.asked(f"weight {it}") for it in of_water)
        water, words = columns.filled(np.prod([*factors], axis=0), km), " times ".join(of_water)
    else:
        water, words = _usual_water(columns, km)
    if (len(of_water) < len(asked) or not asked) and columns.has(_AMOUNT):
        amounts = columns.rate(_AMOUNT)
        return Weights(water, amounts, f"{words} times {_AMOUNT}", columns.roles, columns.notes)
    return Weights(water, None, words, columns.roles, columns.notes)


def _usual_water(columns: "_Columns", km: np.ndarray) -> tuple[np.ndarray, str]:
    water, words = km, LENGTH
    # Only the upstream area tells of streams that were left out of the layer.
    if areas := [columns.local(it) for it in ("area", "upstream area") if columns.has(it)]:
        larger = np.fmax(areas[0], _in_units_of(areas[0], areas[-1]))
        water, words = columns.filled(larger, km), "local area"
    if columns.has("discharge"):
        return columns.filled(columns.local("discharge"), water), "gain in discharge"
    if columns.has("runoff"):
        return water * columns.rate("runoff"), f"{words} times runoff"
    return water, words


def _in_units_of(areas: np.ndarray, gains: np.ndarray) -> np.ndarray:
    """A gain in upstream area is never much less than the local area, and often equals it."""
    both = (areas > 0) & (gains > 0)
    factor = np.quantile(gains[both] / areas[both], 0.1) if both.any() else 1
    return gains if 0.5 < factor < 2 else gains / factor


class _Columns:
    """Reads a layer's amounts, and keeps account of what it read."""

    def __init__(self, given: LineLayer, links: sparse.csr_array, km: np.ndarray) -> None:
        self._given, self._links, self._km = given, links, km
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
            if not self._grows_downstream(values):
                return self._shared_among_parts(values) if role == "area" else values
            self.notes.append(
                f"{self._given.headings[role]!r} grows downstream, so it is taken as a sum of all "
                "that lies upstream, and each reach adds the difference."
            )
        return self._gains(values)

    def _grows_downstream(self, values: np.ndarray) -> bool:
        below, above = self._links.nonzero()
        rises = values[below] - values[above]
        if len(rises) < _MANY_LINKS:
            return len(rises) >= _FEWEST_LINKS and bool((values >= self._links @ values).all())
        return (rises < 0).mean() <= 0.05 and (rises > 0).mean() >= 0.5

    def _gains(self, sums: np.ndarray) -> np.ndarray:
        """A line without a sum passes on what flows in, or the next would add all of it again."""
        shares = self._links / self._links.sum(axis=0).clip(1)
        carried, before = np.nan_to_num(sums), np.empty(0)
        while not np.array_equal(carried, before):
            inflow = shares @ carried
            is_known = sums >= _IMPLAUSIBLE * inflow
            carried, before = np.where(is_known, sums, inflow), carried
        gains = np.where(is_known, (sums - self._links @ carried).clip(0), np.nan)
        # NHDPlus gives the lesser arm of a fork all the area above it too.
        arms = self._given.get("divergence")
        return gains if arms is None else np.where(arms == MINOR_ARM, 0, gains)

    def _shared_among_parts(self, areas: np.ndarray) -> np.ndarray:
        """A GIS gives each part of a line that is cut the id and the area of the whole."""
        if (ids := self._given.get("id")) is None or ids.is_unique:
            return areas
        wholes = pd.Series(self._km).groupby([ids.to_numpy(), areas]).transform("sum")
        return areas * (self._km / wholes).fillna(1).to_numpy()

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
