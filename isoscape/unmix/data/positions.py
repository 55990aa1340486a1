"""Where the targets lie along a core or in time."""

import re
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
import pandas as pd

from isoscape.tables import parse_heading
from isoscape.unmix.data.fingerprints import Fingerprints

_NUMBER = r"(\d+(?:[.,]\d+)?)"


@dataclass(frozen=True)
class Positions:
    """Where the targets lie along a core or in time, or else their order in the table."""

    values: np.ndarray
    title: str
    labels: Sequence[str] | None = None  # given when the values are only an order

    @property
    def downward(self) -> bool:
        """Whether the values are depths."""
        return "depth" in self.title.casefold()


def target_positions(data: Fingerprints, along: str | None = None) -> Positions:
    """Place the targets by the column `along`, or by one that is called depth, age or date."""
    details = pd.DataFrame() if data.details is None else data.details
    found = (
        it.text for it in map(parse_heading, details) if it.kind == "position" and not it.error
    )
    names = sorted(found, key=lambda x: "depth" not in x.casefold())
    usual = [details[name] for name in names]
    for cells in usual if along is None else [data.detail(along)]:
        values = _as_positions(cells)
        if values.notna().all() and (values.nunique() > 1 or along):
            return Positions(values.to_numpy(), str(cells.name))
    labels = data.targets.index if along is None else data.detail(along)
    return Positions(np.arange(len(labels)), along or "", list(labels))


def _as_positions(cells: pd.Series) -> pd.Series:
    """Read numbers, intervals such as 6-7, or dates in the one order that is not ambiguous."""
    if cells.str.match(r"\d{4}-\d\d-\d\d").all():
        return pd.to_datetime(cells, format="ISO8601", errors="coerce", utc=True).dt.tz_localize(
            None
        )
    cells = cells.str.replace(",", ".")
    ends = cells.str.extract(re.compile(rf"^{_NUMBER} ?[-\u2013] ?{_NUMBER}$")).astype(float)
    middles = ends.mean(axis="columns").where(ends[1] > ends[0])
    return pd.to_numeric(cells, errors="coerce").replace([np.inf, -np.inf], np.nan).fillna(middles)
