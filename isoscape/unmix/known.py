"""The table of targets whose shares are known, such as mixtures made in the laboratory."""

from dataclasses import replace

import numpy as np
import pandas as pd

from isoscape.errors import IsoscapeError, option
from isoscape.tables import Table, list_columns
from isoscape.unmix.data.fingerprints import Fingerprints

_NAMES = ("sample", "sample name", "sample id", "id", "name", "mixture", "target")
_ROUNDING = 0.03


def read_known(table: Table, data: Fingerprints) -> pd.DataFrame:
    """Give true shares as samples by sources. They may be fractions or percentages."""
    naming, columns = _columns(table, data)
    names = table.frame[naming].astype(str).str.strip()
    shares = pd.concat([table.numbers(column) for column in columns], axis=1, keys=data.sources)
    totals = shares.fillna(0).sum(axis="columns")
    whole = 100 if totals.median() > 10 else 1
    faults = {
        f"is no target of {data.name} ({option('target')} names the groups that are)": ~names.isin(
            data.targets.index
        ),
        "is listed twice": names.duplicated(),
        "has a share below 0": (shares < 0).any(axis="columns"),
        f"has shares that do not sum to {whole}": ~np.isclose(totals / whole, 1, 0, _ROUNDING),
    }
    for fault, broken in faults.items():
        for row in names.index[broken]:
            raise IsoscapeError(
                f"{table.place(row)}: {names[row]!r} {fault}; correct the row, or remove it."
            )
    return shares.fillna(0).div(totals, axis="index").set_axis(pd.Index(names, name="sample"))


def with_known_columns(table: Table, data: Fingerprints) -> Fingerprints:
    """Add the table to the fingerprints' account of their columns."""
    naming, columns = _columns(table, data)
    roles = dict.fromkeys(columns, ("known share", "")) | {naming: ("id", "")}
    listed = pd.concat([data.columns, list_columns(table, roles)], ignore_index=True)
    return replace(data, columns=listed)


def _columns(table: Table, data: Fingerprints) -> tuple[str, list[str]]:
    """The column of the targets' names, and that of each source."""
    columns = [_column_of(table, source) for source in data.sources]
    others = [column for column in table.frame.columns if column not in columns]
    usual = [found for name in _NAMES for found in table.matches([name])]
    if (naming := next(iter(usual + others), None)) is None:
        raise IsoscapeError(f"{table.name} needs a column `sample` with the targets' names.")
    return naming, columns


def _column_of(table: Table, source: str) -> str:
    """Find a source's column, with or without a unit as in "Bank (%)"."""
    bare = (x for x in table.frame.columns if _bare(x) == source.casefold())
    found = table.find([source]) or next(bare, None)
    if found is None:
        raise IsoscapeError(f"{table.name} has no column for the source {source}; add one.")
    return found


def _bare(heading: str) -> str:
    return heading.casefold().rstrip(" _%()[]")
