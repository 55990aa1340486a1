"""The one reader of users' tables, and the one writer of CSV files."""

import csv
import difflib
import io
import re
import warnings
from collections import Counter, defaultdict
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from itertools import islice
from pathlib import Path
from typing import Any, TypeAlias

import pandas as pd
from bs4 import UnicodeDammit
from python_calamine import CalamineError, CalamineWorkbook, SheetTypeEnum, SheetVisibleEnum

from isoscape.errors import IsoscapeError, IsoscapeWarning
from isoscape.files import PathLike, staged
from isoscape.numerals import MISSING, column_numbers, decimal_marks, plain, readings

TableSource: TypeAlias = PathLike | pd.DataFrame
Rows: TypeAlias = dict[int, list[str]]

WORKBOOKS = (".xlsx", ".xlsm", ".xlsb", ".xls", ".ods")
LAYERS = (".gpkg", ".shp", ".geojson", ".json", ".fgb", ".gdb", ".kml", ".gml", ".zip")
MOST_MEGABYTES = 200
MOST_CELLS = 50_000_000

# A comma comes last because it may also be the decimal mark.
_SEPARATORS = "\t;|,"
_ROWS_INSPECTED = 200


@dataclass(frozen=True, eq=False)
class Table:
    """A user's table as text.

    `frame` holds stripped text, "" where a cell is empty, indexed by the row number that a
    spreadsheet shows. A column without a heading is called "column 3" and listed in `unnamed`; a
    repeated heading becomes "Sr (column 3)". `geometry` is the GeoSeries of a GIS layer.
    """

    name: str
    frame: pd.DataFrame
    unnamed: tuple[str, ...] = ()
    geometry: Any = None
    known_marks: frozenset[str] = field(default=frozenset(), repr=False)
    path: Path | None = None

    @property
    def short_name(self) -> str:
        """The name without the file's folders, for text that is stored."""
        return self.name.replace(str(self.path), self.path.name, 1) if self.path else self.name

    def find(self, spellings: Iterable[str]) -> str | None:
        """The heading that matches the earliest spelling, in any case, spacing and unit."""
        spellings = [spellings] if isinstance(spellings, str) else list(spellings)
        for spelling in spellings:
            if spelling in self.frame.columns:
                return spelling
            found = self._by_key.get(heading_key(spelling), [])
            if len(found) > 1:
                raise IsoscapeError(
                    f"{self.name}: {found[0]!r} and {found[1]!r} could both be the column "
                    f"{spelling!r}; rename one of them."
                )
            if found:
                return found[0]
        return None

    def column(self, name: str) -> str:
        """The heading that the user means by `name`."""
        if (heading := self.find([name])) is not None:
            return heading
        headings = {heading_key(heading): heading for heading in self.frame.columns}
        nearest = difflib.get_close_matches(heading_key(name), headings, n=1)
        hint = f"did you mean {headings[nearest[0]]!r}?" if nearest else f"it has {self.headings}."
        raise IsoscapeError(f"{self.name} has no column {name!r}; {hint}")

    @property
    def headings(self) -> str:
        """The first headings, for a message."""
        shown = ", ".join(repr(heading[:40]) for heading in self.frame.columns[:12])
        return shown + (", ..." if self.frame.shape[1] > 12 else "")

    def numbers(self, column: str, *, strict: bool = True) -> pd.Series:
        """A column as floats, NaN where empty or "NA". Other text is an error if `strict`.

        A number that could be read in two ways, such as a lone "1,234", is always an error.
        """
        cells = self.frame[self.column(column)]
        values = column_numbers(cells.unique(), self._decimal_marks)
        self._refuse(
            cells[cells.isin([cell for cell, value in values.items() if value is None])],
            "could hold a decimal or a thousands mark; use one decimal mark and no thousands marks",
        )
        numbers = cells.map(values).astype(float)
        if strict:
            text = cells[numbers.isna() & ~cells.str.lower().isin(MISSING)]
            self._refuse(text, "is not a number; correct it or leave the cell empty")
        return numbers

    @cached_property
    def _by_key(self) -> dict[str, list[str]]:
        whole, without_unit = defaultdict(list), defaultdict(list)
        for heading in self.frame.columns:
            whole[heading_key(heading)].append(heading)
            without_unit[_key_without_unit(heading)].append(heading)
        return {key: headings for key, headings in (without_unit | whole).items() if key}

    @cached_property
    def _decimal_marks(self) -> frozenset[str]:
        sample = self.frame.iloc[:: len(self.frame) // _ROWS_INSPECTED + 1]
        return self.known_marks | decimal_marks(set(sample.to_numpy().flat))

    def _refuse(self, cells: pd.Series, rule: str) -> None:
        if len(cells):
            place = f"row {cells.index[0]}, column {cells.name!r}"
            raise IsoscapeError(f"{self.name}, {place}: {cells.iloc[0][:60]!r} {rule}.")


def heading_key(heading: str) -> str:
    """What is left of a heading without its case, spaces and punctuation."""
    return re.sub(r"[\W_]+", "", plain(heading).casefold())


def _key_without_unit(heading: str) -> str:
    return heading_key(re.sub(r"[(\[][^(\[]*$", "", plain(heading)))


def read_table(
    source: TableSource, sheet: str | None = None, *, expected: Sequence[str] = ()
) -> Table:
    """Read delimited text, a workbook, a GIS layer or a DataFrame.

    `sheet` names a workbook's sheet or a file's layer. `expected` lists spellings of a heading
    that the table should have, which helps to tell it from notes above it or on other sheets.
    """
    if isinstance(source, pd.DataFrame):
        table = _from_frame("the table", source)
    else:
        table = _from_file(Path(source), sheet, {heading_key(name) for name in expected})
        table = replace(table, path=Path(source))
    if len(table.frame) == 0:
        raise IsoscapeError(f"{table.name} has no rows of data under a row of headings.")
    return table


def write_table(frame: pd.DataFrame, path: PathLike) -> None:
    """Write the columns as UTF-8 CSV, with an apostrophe before text that Excel would run."""
    safe = frame.rename(columns=_inert)
    for position, dtype in enumerate(frame.dtypes):
        if not pd.api.types.is_numeric_dtype(dtype):
            safe.isetitem(position, frame.iloc[:, position].astype(object).map(_inert))
    with staged(Path(path)) as temporary:
        safe.to_csv(temporary, index=False, encoding="utf-8", lineterminator="\r\n")


def _inert(cell: Any) -> Any:
    runs = isinstance(cell, str) and cell.lstrip().startswith(("=", "+", "-", "@"))
    return f"'{cell}" if runs and not readings(cell) else cell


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
            return _from_layer(path, sheet)
        if suffix in WORKBOOKS:
            return _from_workbook(path, sheet, expected)
        if sheet is not None:
            raise IsoscapeError(f"{path} is not a workbook, so it has no sheet {sheet!r}.")
        return _from_text(path, expected)
    except (OSError, CalamineError) as error:
        raise IsoscapeError(f"{path} cannot be read as a table: {error}") from None


def _from_text(path: Path, expected: set[str]) -> Table:
    text = UnicodeDammit(path.read_bytes(), user_encodings=["utf-8", "cp1252"]).unicode_markup
    if text is None or "\0" in text[:1000]:
        raise IsoscapeError(f"{path} is not a text table; save it as CSV UTF-8 or as .xlsx.")
    lines = io.StringIO(text, newline=None).readlines()
    rows: Rows = {}
    number = 0
    try:
        separator = max(_SEPARATORS, key=lambda mark: _separator_merit(lines, mark))
        records = csv.reader(lines, delimiter=separator, skipinitialspace=True, strict=True)
        for number, record in enumerate(records, start=1):
            rows[number] = [_text(cell) for cell in record]
    except csv.Error as error:
        raise IsoscapeError(
            f"{path}, row {number + 1}: {error}; check the quotation marks."
        ) from None
    return _from_rows(str(path), rows, expected)


def _separator_merit(lines: list[str], separator: str) -> tuple[bool, int]:
    """Whether most rows split; then the numbers set free, less cells left with a likelier mark."""
    rows = list(csv.reader(lines[:_ROWS_INSPECTED], delimiter=separator, skipinitialspace=True))
    split = [row for row in rows if len(row) > 1]
    if split and all(readings(cell.strip()) for row in split for cell in row):
        # No heading is split: these are the decimal commas of a single column.
        return False, -len(lines)
    cells = [cell.strip() for row in rows for cell in row]
    likelier = set(_SEPARATORS.partition(separator)[0])
    merit = sum(2 * bool(readings(cell)) - bool(likelier.intersection(cell)) for cell in cells)
    return 2 * len(split) > sum(map(any, rows)), merit


def _from_workbook(path: Path, sheet: str | None, expected: set[str]) -> Table:
    with CalamineWorkbook.from_path(path) as workbook:
        if sheet is not None:
            return _from_sheet(path, workbook, _pick(path, sheet, workbook.sheet_names), expected)
        tables = {
            about.name: _from_sheet(path, workbook, about.name, expected, _ROWS_INSPECTED)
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
    has_numbers = bool(_numeric_columns(table.frame.to_numpy().tolist()))
    return has_numbers, _has_heading(table.frame.columns, expected), len(table.frame) > 0


def _from_sheet(
    path: Path, workbook: CalamineWorkbook, name: str, expected: set[str], most: int | None = None
) -> Table:
    label = f"{path}, sheet {name!r}"
    sheet = workbook.get_sheet_by_name(name, load_merged_cells=False)
    _check_size(label, sheet.total_height, sheet.total_width)
    cells = sheet.to_python(skip_empty_area=False, nrows=most)
    rows = {number: [_text(cell) for cell in row] for number, row in enumerate(cells, start=1)}
    return replace(_from_rows(label, rows, expected), known_marks=frozenset("."))


def _from_layer(path: Path, layer: str | None) -> Table:
    import pyogrio  # here, so that plain tables load without GDAL

    from isoscape.runtime.vectors import readable

    try:
        names = [name for name, _ in pyogrio.list_layers(readable(path))]
        if layer is None and len(names) > 1:
            raise IsoscapeError(f"{path} has the layers {', '.join(names)}; name one as the sheet.")
        features = pyogrio.read_dataframe(readable(path), layer=layer and _pick(path, layer, names))
    except (pyogrio.errors.DataSourceError, pyogrio.errors.DataLayerError) as error:
        raise IsoscapeError(f"{path} cannot be read as a GIS layer: {error}") from None
    return _from_frame(str(path), features)


def _pick(path: Path, name: str, names: list[str]) -> str:
    matches = [other for other in names if other.strip().casefold() == name.strip().casefold()]
    if not matches:
        raise IsoscapeError(f"{path} has no sheet {name!r}; it has {', '.join(map(repr, names))}.")
    return name if name in names else matches[0]


def _from_frame(name: str, frame: pd.DataFrame) -> Table:
    if any(frame.index.names) and not set(frame.index.names) & set(frame.columns):
        frame = frame.reset_index()
    frame = frame.set_axis(pd.RangeIndex(1, len(frame) + 1))
    geometry = None
    if column := getattr(frame, "active_geometry_name", None):
        geometry, frame = frame[column], frame.drop(columns=column)
    values = frame.astype(object).where(frame.notna(), "").to_numpy()
    rows = {number: [_text(cell) for cell in row] for number, row in enumerate(values, start=1)}
    if geometry is None:
        rows = {number: row for number, row in rows.items() if any(row)}
    table = _assemble(name, [_text(heading) for heading in frame.columns], rows)
    return replace(table, geometry=geometry, known_marks=frozenset("."))


def _text(cell: Any) -> str:
    if isinstance(cell, float):
        return str(cell).removesuffix(".0")
    return " ".join(str(cell).replace("\u200b", "").replace("\ufeff", "").split())


def _check_size(name: str, height: int, width: int) -> None:
    if height * width > MOST_CELLS:
        raise IsoscapeError(
            f"{name} has {height:,} rows by {width:,} columns; the limit is {MOST_CELLS:,} cells."
        )


def _from_rows(name: str, rows: Rows, expected: set[str]) -> Table:
    rows = {number: row for number, row in rows.items() if any(row)}
    if not rows:
        return Table(name, pd.DataFrame())
    start = list(rows)[_heading_position(list(islice(rows.values(), _ROWS_INSPECTED)), expected)]
    width = len(rows[start])
    _check_size(name, len(rows), width)
    body = {number: row for number, row in rows.items() if number > start}
    for number, row in body.items():
        if any(row[width:]):
            raise IsoscapeError(
                f"{name}, row {number}: {len(row)} cells under {width} headings; add the missing "
                "heading, or put quotation marks around cells that hold the separator."
            )
        body[number] = row[:width] + [""] * (width - len(row))
    return _assemble(name, rows[start], body)


def _heading_position(rows: list[list[str]], expected: set[str]) -> int:
    """The row with the most distinct words, of those above the first two rows of numbers."""
    numeric = _numeric_columns(rows)
    counts = [sum(bool(readings(row[at])) for at in numeric if at < len(row)) for row in rows]
    is_data = [2 * count >= len(numeric) for count in counts] + [True]
    filled = [sum(map(bool, row)) for row in rows]
    usual = sorted(filled)[len(rows) // 2]
    wide = [position for position, count in enumerate(filled) if 2 * count > usual]
    end = next((at for at in wide[1:] if is_data[at] and is_data[at + 1]), len(rows))

    def merit(position: int) -> tuple[bool, bool, int]:
        words = {cell for cell in rows[position] if cell and not readings(cell)}
        labels = sum(not word.endswith(":") for word in words)
        return _has_heading(words, expected), not is_data[position], labels

    return max((position for position in wide if position < end), key=merit)


def _numeric_columns(rows: list[list[str]]) -> list[int]:
    counts = Counter(at for row in rows for at, cell in enumerate(row) if readings(cell))
    return [at for at, count in counts.items() if 2 * count >= max(counts.values())]


def _has_heading(cells: Iterable[str], expected: set[str]) -> bool:
    return any({heading_key(cell), _key_without_unit(cell)} & expected for cell in cells)


def _assemble(name: str, headings: list[str], rows: Rows) -> Table:
    counts = Counter(headings)
    labels = [
        heading if heading and counts[heading] == 1 else _numbered(heading, position)
        for position, heading in enumerate(headings, start=1)
    ]
    index = pd.Index(list(rows), dtype="int64", name="row")
    frame = pd.DataFrame(list(rows.values()), index=index, columns=labels, dtype=str)
    unnamed = [label for label, heading in zip(labels, headings, strict=True) if not heading]
    empty = [label for label in unnamed if (frame[label] == "").all()]
    return Table(name, frame.drop(columns=empty), tuple(sorted({*unnamed} - {*empty})))


def _numbered(heading: str, position: int) -> str:
    return f"{heading} (column {position})" if heading else f"column {position}"
