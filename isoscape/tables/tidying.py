"""Tables laid out for print: headings in two rows, and errors in the cells of their values."""

import re
from dataclasses import replace

import pandas as pd

from isoscape.tables.cells import is_blank, plain, readings
from isoscape.tables.headings import COMPASS, NEUTRAL, PART_OF, parse_heading
from isoscape.tables.table import ROWS_INSPECTED, Table

_QUALIFIERS = {*COMPASS, *NEUTRAL, *PART_OF, "ratio", "value", "measured", "corrected"}
_MARKS = {"°", "'", '"', "%", "(%)", "[%]", "‰", "(‰)", "±"}
_KIND_OF_ERROR = re.compile(r" ?(?:[(\[] ?)?(?:±|\+/?-).*| ?[(\[][^(\[]*$")
_WITH_ERROR = re.compile(
    r"(?P<value>-?\d+[.,](?P<decimals>\d+)) ?(?:\(? ?(?:±|\+/?-)|\() ?(?P<error>\d[\d.,e-]*) ?\)?",
    re.IGNORECASE,
)


def subheadings(table: Table) -> dict[str, str]:
    """What a first row of units and statistics says of each column of numbers, if there is one."""
    if len(table.frame) < 2:
        return {}
    first, below = table.frame.iloc[0], table.frame.iloc[1:ROWS_INSPECTED]
    if any(map(readings, first)):
        return {}
    found = {
        name: cell
        for name, cell in first.items()
        if (cell in _MARKS or not is_blank(cell))
        and any(re.match(r"\W*\d", it) for it in below[name])
    }
    telling = {name: cell for name, cell in found.items() if _qualifies(cell)}
    return telling if 2 * len(telling) > len(found) else {}


def _qualifies(cell: str) -> bool:
    return {*parse_heading(cell).topic} <= _QUALIFIERS


def with_subheadings(table: Table) -> Table:
    """The table with such a row joined to its headings, as in "Latitude (°S)"."""
    if not (found := subheadings(table)):
        return table
    names = {
        name: f"{cell} ({name})" if name in table.unnamed else f"{name} ({cell.strip('()[]')})"
        for name, cell in found.items()
    }
    return replace(
        table,
        frame=table.frame.iloc[1:].rename(columns=names),
        unnamed=tuple(name for name in table.unnamed if name not in names),
        geometry=None if table.geometry is None else table.geometry.iloc[1:],
        notes=(*table.notes, f"The headings go on in {table.place(table.frame.index[0])}."),
    )


def with_errors_apart(table: Table) -> Table:
    """The table with a column of errors after each ratio like "0.7091 ± 0.0002" or "0.70912(3)"."""
    columns: dict[str, pd.Series] = {}
    for name, cells in table.frame.items():
        if name in table.unnamed and cells.str.match(r"± ?\d").any():
            columns[f"± ({name})"] = cells
        elif (split := _split(name, cells)) and {*split} & {*table.frame} <= {name}:
            columns |= split
        else:
            columns[name] = cells
    if list(columns) == list(table.frame):
        return table
    unnamed = tuple(name for name in table.unnamed if name in columns)
    return replace(table, frame=pd.DataFrame(columns), unnamed=unnamed)


def error_column(name: str) -> str:
    """The heading that is given to the errors from the cells of a column."""
    return f"error of {name}"


def _split(name: str, cells: pd.Series) -> dict[str, pd.Series]:
    heading = parse_heading(name)
    # Under "mean (n)", the brackets hold a count.
    if not heading.isotope or "n" in heading.topic or not cells.str.contains(r"\d ?[±+(]").any():
        return {}
    ratio = _KIND_OF_ERROR.sub("", name) if heading.error else name
    found = [_WITH_ERROR.fullmatch(plain(cell)) for cell in cells]
    if not any(found) or parse_heading(ratio).error or not parse_heading(ratio).isotope:
        return {}
    values = [it["value"] if it else cell for it, cell in zip(found, cells, strict=True)]
    errors = [_absolute(it, heading.isotope.relative) if it else "" for it in found]
    return {
        ratio: pd.Series(values, cells.index, str),
        error_column(name): pd.Series(errors, cells.index, str),
    }


def _absolute(cell: re.Match[str], is_delta: bool) -> str:
    """A whole number counts the value's last digits, except in a delta such as "-6.5 ± 1"."""
    counts_digits = cell["error"].isdigit() and not (is_delta and re.search("[±+]", cell[0]))
    return f"{cell['error']}e-{len(cell['decimals'])}" if counts_digits else cell["error"]
