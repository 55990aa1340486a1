"""Tables in the sheets of a workbook, and several sheets as one table."""

import warnings
from collections import defaultdict
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import replace
from pathlib import Path

import pandas as pd
from python_calamine import CalamineWorkbook, SheetTypeEnum, SheetVisibleEnum

from isoscape.errors import IsoscapeError, IsoscapeWarning
from isoscape.tables.headings import parse_heading
from isoscape.tables.layout import (
    cell_text,
    check_size,
    has_heading,
    numeric_columns,
    table_from_rows,
)
from isoscape.tables.table import ROWS_INSPECTED, ROWS_PER_SHEET, Table
from isoscape.tables.tidying import with_subheadings

WORKBOOKS = (".xlsx", ".xlsm", ".xlsb", ".xls", ".ods")
SHEET = "sheet"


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


class SeveralSheetsError(IsoscapeError):
    """A workbook whose data go on over the `sheets`, where the user has chosen none."""

    sheets: Sequence[str] = ()


def join_sheets(name: str, tables: Mapping[str, Table]) -> Table:
    """One table under the headings of them all, with each row's sheet in a last column."""
    if len(tables) == 1:
        return next(iter(tables.values()))
    tables, notes = _with_unlike_units_apart(tables)
    spellings: dict[object, str] = {}
    frames, unnamed = [], set()
    for position, table in enumerate(tables.values()):
        names = {text: spellings.setdefault(key, text) for text, key in _meanings(table).items()}
        frame = table.frame.rename(columns=names)
        frames.append(frame.set_axis(frame.index + position * ROWS_PER_SHEET))
        unnamed |= {*table.unnamed}
    check_size(name, sum(map(len, frames)), len(spellings))
    frame = pd.concat(frames).fillna("")
    label = SHEET if SHEET not in frame else f"{SHEET} (column {frame.shape[1] + 1})"
    frame[label] = [sheet for sheet, table in tables.items() for _ in range(len(table.frame))]
    table = replace(table, notes=(*table.notes, *notes), unnamed=(*sorted(unnamed),))
    return replace(table, name=name, frame=frame, sheets=(*tables,))


def _with_unlike_units_apart(tables: Mapping[str, Table]) -> tuple[dict[str, Table], list[str]]:
    """Where sheets give one quantity in unlike units, each unit keeps a column, with a note."""
    found = defaultdict[object, dict[str, list[tuple[str, str]]]](dict)
    for sheet, table in tables.items():
        for text, below in table.frame.head(1).to_dict("list").items():
            heading, stated = parse_heading(text), parse_heading("".join(f"x {it}" for it in below))
            if unit := heading.unit or (stated.unit if stated.subject == ("x",) else ""):
                quantity = replace(heading, unit="").meaning
                found[quantity].setdefault(unit, []).append((sheet, text))
    tables, notes = dict(tables), []
    for by_unit in found.values():
        sheets = [sheet for places in by_unit.values() for sheet, _ in places]
        if len(by_unit) < 2 or len(sheets) > len({*sheets}):
            continue
        for sheet, text in (place for places in by_unit.values() for place in places):
            if not parse_heading(text).unit:
                frame = tables[sheet].frame
                frame = frame.rename(columns={text: f"{text} ({frame[text].iloc[0]})"})
                tables[sheet] = replace(tables[sheet], frame=frame)
        (first, text), (second, _), *_ = (places[0] for places in by_unit.values())
        notes.append(
            f"{text!r} has unlike units on the sheets {first!r} and {second!r}, so its values are "
            "not pooled; give it in one unit."
        )
    return tables, notes


def _meanings(table: Table) -> dict[str, object]:
    """What each heading means, so that one sheet's "Lat" meets another's "Latitude"."""
    meanings = pd.Series({text: parse_heading(text).meaning for text in table.frame}, dtype=object)
    repeated = meanings.duplicated(keep=False)
    return {text: text if repeated[text] else meanings[text] for text in table.frame}


def continues(first: Table, other: Table, expected: set[str]) -> bool:
    """Whether a sheet has most of the headings of the first, over rows that the first lacks."""
    theirs = {key: text for text, key in _meanings(other).items()}
    shared = {text: theirs[key] for text, key in _meanings(first).items() if key in theirs}
    if 5 * len(shared) < 3 * first.frame.shape[1] or not shared:
        return False
    telling = [text for text in shared if has_heading([text], expected)]
    names = list(dict.fromkeys([next(iter(shared)), *telling])) if telling else list(shared)
    known = {*first.frame[names].itertuples(index=False, name=None)}
    rows = other.frame[[shared[text] for text in names]].itertuples(index=False, name=None)
    return 2 * sum(row in known for row in rows) <= len(other.frame)
