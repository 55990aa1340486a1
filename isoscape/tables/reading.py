"""The one reader of users' tables."""

from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path

import pandas as pd
from python_calamine import CalamineError

from isoscape.errors import IsoscapeError
from isoscape.tables.frames import LAYERS, read_frame, read_layer
from isoscape.tables.table import Table, TableSource, heading_key
from isoscape.tables.text import read_text
from isoscape.tables.workbooks import WORKBOOKS, read_workbook

MOST_MEGABYTES = 200


def read_table(
    source: TableSource, sheet: str | None = None, *, expected: Sequence[str] = ()
) -> Table:
    """Read delimited text, a workbook, a GIS layer or a DataFrame.

    `sheet` names a workbook's sheet or a file's layer. `expected` lists spellings of a heading
    that the table should have, which helps to tell it from notes above it or on other sheets.
    """
    if isinstance(source, pd.DataFrame):
        table = read_frame("the table", source)
    else:
        table = _from_file(Path(source), sheet, {heading_key(name) for name in expected})
        table = replace(table, path=Path(source))
    if len(table.frame) == 0:
        raise IsoscapeError(f"{table.name} has no rows of data under a row of headings.")
    return table


def _from_file(path: Path, sheet: str | None, expected: set[str]) -> Table:
    suffix = path.suffix.lower()
    if not path.exists():
        raise IsoscapeError(f"{path}: no such file.")
    if path.is_file() and path.stat().st_size == 0:
        raise IsoscapeError(f"{path} is empty.")
    if path.stat().st_size > MOST_MEGABYTES * 1e6:
        raise IsoscapeError(f"{path} is over {MOST_MEGABYTES} MB, the limit for a table.")
    try:
        if suffix in LAYERS:
            return read_layer(path, sheet)
        if suffix in WORKBOOKS:
            return read_workbook(path, sheet, expected)
        if sheet is not None:
            raise IsoscapeError(f"{path} is not a workbook, so it has no sheet {sheet!r}.")
        return read_text(path, expected)
    except (OSError, CalamineError) as error:
        raise IsoscapeError(f"{path} cannot be read as a table: {error}") from None
