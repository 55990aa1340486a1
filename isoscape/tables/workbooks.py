"""Tables in the sheets of a workbook."""

import warnings
from collections.abc import Callable, Iterable, Sequence
from dataclasses import replace
from pathlib import Path

from python_calamine import CalamineWorkbook, SheetTypeEnum, SheetVisibleEnum

from isoscape.errors import IsoscapeError, IsoscapeWarning
from isoscape.tables.layout import (
    cell_text,
    check_size,
    has_heading,
    numeric_columns,
    table_from_rows,
)
from isoscape.tables.sheets import SeveralSheetsError, continues, join_sheets
from isoscape.tables.table import ROWS_INSPECTED, Table
from isoscape.tables.tidying import with_subheadings

WORKBOOKS = (".xlsx", ".xlsm", ".xlsb", ".xls", ".ods")


def read_workbook(
    path: Path, sheets: Sequence[str], expected: set[str], advise: Callable[..., str], tidy: bool
) -> Table:
    """The sheets that are named, "all" those with data, or else the one with data."""
    with CalamineWorkbook.from_path(path) as workbook:
        names = workbook.sheet_names
        every = [name.casefold() for name in sheets] == ["all"]
        every &= "all" not in map(str.casefold, names)
        rivals: dict[str, Table] = {}
        if sheets and not every:
            chosen = [pick_sheet(path, name, names) for name in sheets]
        else:
            rivals = _data_sheets(path, workbook, expected)
            chosen = list(rivals) if every else [next(iter(rivals))]
        tables = {name: _from_sheet(path, workbook, name, expected) for name in chosen}
    if others := {name: rival for name, rival in rivals.items() if name not in chosen}:
        more = [
            name for name, rival in others.items() if continues(tables[chosen[0]], rival, expected)
        ]
        if more:
            error = SeveralSheetsError(
                f"{path} has data on the sheets {_listed([*chosen, *more])}; choose with "
                f"{advise('sheet')}, or read them as one table with {advise('sheet', 'all')}."
            )
            error.sheets = [*chosen, *more]
            raise error
        warnings.warn(
            f"{path}: read the sheet {chosen[0]!r} and not {_listed(others)}; "
            f"choose with {advise('sheet')}.",
            IsoscapeWarning,
            stacklevel=4,
        )
    unread = [name for name in names if name not in chosen]
    if tidy:
        tables = {name: with_subheadings(it) for name, it in tables.items()}
    notes = [*dict.fromkeys(note for it in tables.values() for note in it.notes)]
    notes += [f"Sheets not read: {_listed(unread)}."] if unread else []
    joined = join_sheets(str(path), tables)
    return replace(joined, notes=(*notes, *joined.notes))


def _listed(names: Iterable[str]) -> str:
    return ", ".join(map(repr, names))


def _data_sheets(path: Path, workbook: CalamineWorkbook, expected: set[str]) -> dict[str, Table]:
    """The first rows of the visible sheets that look most like data."""
    tables = {
        about.name: _from_sheet(path, workbook, about.name, expected, ROWS_INSPECTED)
        for about in workbook.sheets_metadata
        if about.typ == SheetTypeEnum.WorkSheet and about.visible == SheetVisibleEnum.Visible
    }
    merits = {name: _sheet_merit(table, expected) for name, table in tables.items()}
    if not merits:
        raise IsoscapeError(f"{path} has no visible worksheet.")
    return {name: tables[name] for name in merits if merits[name] == max(merits.values())}


def _sheet_merit(table: Table, expected: set[str]) -> tuple[bool, bool, bool]:
    has_numbers = bool(numeric_columns(table.frame.to_numpy().tolist()))
    return has_numbers, has_heading(table.frame.columns, expected), len(table.frame) > 0


def _from_sheet(
    path: Path, workbook: CalamineWorkbook, name: str, expected: set[str], most: int | None = None
) -> Table:
    label = f"{path}, sheet {name!r}"
    sheet = workbook.get_sheet_by_name(name, load_merged_cells=False)
    check_size(label, sheet.total_height, sheet.total_width)
    cells = sheet.to_python(skip_empty_area=False, nrows=most)
    rows = {number: [cell_text(cell) for cell in row] for number, row in enumerate(cells, start=1)}
    return replace(table_from_rows(label, rows, expected), known_marks=frozenset("."))


def pick_sheet(path: Path, name: str, names: list[str]) -> str:
    matches = [other for other in names if other.strip().casefold() == name.strip().casefold()]
    if not matches:
        raise IsoscapeError(f"{path} has no sheet {name!r}; it has {', '.join(map(repr, names))}.")
    return name if name in names else matches[0]
