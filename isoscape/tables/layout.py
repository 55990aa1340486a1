"""From rows of cells to a table: which row holds the headings, and which the data."""

import unicodedata
from collections import Counter
from collections.abc import Iterable, Set
from itertools import islice
from typing import Any, TypeAlias

import pandas as pd

from isoscape.errors import IsoscapeError
from isoscape.tables.cells import readings
from isoscape.tables.headings import parse_heading
from isoscape.tables.table import ROWS_INSPECTED, Table, heading_key, key_without_unit

Rows: TypeAlias = dict[int, list[str]]
MOST_CELLS = 50_000_000
SUMMARY_LABEL = r"(?i)(?:mean|average|avg|median|total|sum|min|max|sd|st\.? ?dev|std(?: dev)?)\W*"


def cell_text(cell: Any) -> str:
    if isinstance(cell, float):
        return str(cell).removesuffix(".0")
    if not (text := str(cell)).isascii():
        text = unicodedata.normalize("NFC", text).replace("\u200b", "").replace("\ufeff", "")
    return " ".join(text.split())


def check_size(name: str, height: int, width: int) -> None:
    if height * width > MOST_CELLS:
        raise IsoscapeError(
            f"{name} has {height:,} rows by {width:,} columns; the limit is {MOST_CELLS:,} cells."
        )


def table_from_rows(name: str, rows: Rows, expected: set[str]) -> Table:
    rows = {number: row for number, row in rows.items() if any(row)}
    if not rows:
        return Table(name, pd.DataFrame())
    start = list(rows)[_heading_position(list(islice(rows.values(), ROWS_INSPECTED)), expected)]
    width = len(rows[start])
    check_size(name, len(rows), width)
    body = {number: row for number, row in rows.items() if number > start}
    for number, row in body.items():
        if any(row[width:]):
            raise IsoscapeError(
                f"{name}, row {number}: {len(row)} cells under {width} headings; add the missing "
                "heading, or put quotation marks around cells that hold the separator."
            )
        body[number] = row[:width] + [""] * (width - len(row))
    return assemble(name, rows[start], body)


def _heading_position(rows: list[list[str]], expected: set[str]) -> int:
    """The row with the most distinct words, of those above the first two rows of numbers."""
    numeric = numeric_columns(rows)
    counts = [sum(bool(readings(row[at])) for at in numeric if at < len(row)) for row in rows]
    is_data = [2 * count >= len(numeric) for count in counts] + [True]
    filled = [sum(map(bool, row)) for row in rows]
    usual = sorted(filled)[len(rows) // 2]

    def is_wide(at: int) -> bool:
        if 2 * filled[at] > usual:
            return True
        # Headings that each span several columns leave half their row empty.
        return filled[at] > 1 and len(rows[at]) >= usual and has_heading(rows[at], expected)

    wide = list(filter(is_wide, range(len(rows))))
    end = next((at for at in wide[1:] if is_data[at] and is_data[at + 1]), len(rows))

    def merit(position: int) -> tuple[bool, bool, int]:
        words = {cell for cell in rows[position] if cell and not readings(cell)}
        labels = sum(not word.endswith(":") for word in words)
        return has_heading(words, expected), not is_data[position], labels

    return max((position for position in wide if position < end), key=merit)


def numeric_columns(rows: list[list[str]]) -> list[int]:
    counts = Counter(at for row in rows for at, cell in enumerate(row) if readings(cell))
    return [at for at, count in counts.items() if 2 * count >= max(counts.values())]


def has_heading(cells: Iterable[str], expected: set[str]) -> bool:
    """Whether any cell has one of these keys, or names the same isotope ratio as one."""
    ratios = {parse_heading(key).isotope for key in expected} - {None}
    return any(
        {heading_key(cell), key_without_unit(cell)} & expected
        or (ratios and _names_ratio(cell, ratios))
        for cell in cells
    )


def _names_ratio(cell: str, ratios: Set[object]) -> bool:
    """A title may name the ratio too, but among more words."""
    heading = parse_heading(cell) if len(cell) < 40 else None
    return heading is not None and heading.isotope in ratios and len(heading.subject) < 2


def assemble(name: str, headings: list[str], rows: Rows) -> Table:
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
