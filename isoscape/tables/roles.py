"""An account of what each column of a table was taken for, and the user's own beside results."""

from collections.abc import Mapping
from typing import TypeAlias

import pandas as pd

from isoscape.tables.headings import parse_heading
from isoscape.tables.table import Table

Roles: TypeAlias = dict[str, tuple[str, str]]
"""For each column that is used, its role and how it was read."""

UNUSED = "unused"
_NOTE = "note"
_SUSPECT = "looks like"
LIKE_AN_ERROR = f"{_SUSPECT} an uncertainty"
LIKE_A_COORDINATE = f"{_SUSPECT} a coordinate"
_PLACE_WORDS = {"hemisphere", "coordinates", "coords", "gps", "utm", "lat", "latitude", "wkt"}
_MOST_NAMED = 6


def list_columns(table: Table, roles: Mapping[str, tuple[str, str]]) -> pd.DataFrame:
    """A row for each column, with its `role` and `how` it was read; then any notes on the file."""
    known = {name: ("filter", how) for name, how in table.filters.items()}
    for name, (role, how) in roles.items():
        if name not in known:
            known[name] = role, how
        elif role != UNUSED:
            known[name] = role, "; ".join(filter(None, (how, table.filters[name])))
    is_planar = all(table.matches([letter]) for letter in "xy")
    known = {name: (UNUSED, _resemblance(name, is_planar)) for name in table.frame} | known
    rows = [(name, *known[name]) for name in table.frame]
    rows += [("", _NOTE, note) for note in table.notes]
    return pd.DataFrame(rows, columns=["column", "role", "how"]).assign(table=table.short_name)


def _resemblance(name: str, is_planar: bool) -> str:
    heading = parse_heading(name)
    if heading.error:
        return LIKE_AN_ERROR
    is_axis = heading.axis and (heading.kind == "place" or is_planar)
    return LIKE_A_COORDINATE if is_axis or _PLACE_WORDS & {*heading.words} else ""


def with_no_word_on_errors(columns: pd.DataFrame) -> pd.DataFrame:
    """For a table whose errors are not wanted, so that an unread column of them needs no remark."""
    return columns.replace({"how": {LIKE_AN_ERROR: ""}})


def describe_columns(columns: pd.DataFrame | None) -> list[str]:
    """For each table, a line on the roles of its columns, and one on anything that went unread."""
    lines = []
    for name, rows in (
        [] if columns is None or columns.empty else columns.groupby("table", sort=False)
    ):
        used = rows[~rows["role"].isin([UNUSED, _NOTE])]
        roles = (f"{role} = {_named(found)}" for role, found in used.groupby("role", sort=False))
        lines.append(f"Columns of {name}: {'; '.join(roles)}.")
        suspects = rows[(rows["role"] == UNUSED) & rows["how"].str.startswith(_SUSPECT)]
        remarks = [f"Not used: {_named(suspects)}."] if len(suspects) else []
        if remarks := [*remarks, *rows.loc[rows["role"] == _NOTE, "how"]]:
            lines.append(" ".join(remarks))
    return lines


def _named(rows: pd.DataFrame) -> str:
    names = [
        f"{name} ({how})" if how and len(rows) <= _MOST_NAMED else name
        for name, how in zip(rows["column"], rows["how"], strict=True)
    ]
    more = len(names) - _MOST_NAMED
    return ", ".join(names[:_MOST_NAMED]) + (f" and {more} more" if more > 0 else "")


def with_own_columns(results: pd.DataFrame, own: pd.DataFrame) -> pd.DataFrame:
    """Both tables side by side, row for row. A heading that is taken gets `_input` after it."""
    joined, taken = results.copy(), {name.casefold() for name in results}
    for heading, cells in own.items():
        name = str(heading)
        while name.casefold() in taken:
            name += "_input"
        taken.add(name.casefold())
        joined[name] = cells.to_numpy()
    return joined


def merge_rows(own: pd.DataFrame, keys: pd.Series) -> pd.DataFrame:
    """The first row of each key, in which a cell is emptied unless the key's rows agree on it."""
    agreed = own.eq(own.groupby(keys).transform("first")).groupby(keys).transform("all")
    return own.where(agreed, "")[~keys.duplicated()]
