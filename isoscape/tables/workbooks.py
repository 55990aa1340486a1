"""Tables in the sheets of a workbook."""

import warnings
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
from isoscape.tables.table import ROWS_INSPECTED, Table

WORKBOOKS = (".xlsx", ".xlsm", ".xlsb", ".xls", ".ods")


def read_workbook(path: Path, sheet: str | None, expected: set[str]) -> Table:
    with CalamineWorkbook.from_path(path) as workbook:
        if sheet is not None:
            return _from_sheet(
                path, workbook, pick_sheet(path, sheet, workbook.sheet_names), expected
            )
        tables = {
            about.name: _from_sheet(path, workbook, about.name, expected, ROWS_INSPECTED)
            for about in workbook.sheets_metadata
            if about.typ == SheetTypeEnum.WorkSheet and about.visible == SheetVisibleEnum.Visible
        }
        merits = {name: _sheet_merit(table, expected) for name, table in tables.items()}
        if not merits:
            raise IsoscapeError(f"{path} has no visible worksheet.")
        first, *others = [name for name in merits if merits[name] == max(merits.values())]
        if others:
            warnings.warn(
                f"{path}: read the sheet {first!r} and not {', '.join(map(repr, others))}; "
                "name a sheet to choose.",
                IsoscapeWarning,
                stacklevel=4,
            )
        return _from_sheet(path, workbook, first, expected)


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
