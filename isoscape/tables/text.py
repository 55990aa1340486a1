"""Tables in delimited text, read and written."""

import csv
import io
import re
import warnings
from collections import Counter
from collections.abc import Callable
from dataclasses import replace
from itertools import islice, takewhile
from pathlib import Path
from typing import Any

import pandas as pd

from isoscape.errors import IsoscapeError, IsoscapeWarning
from isoscape.runtime.files import PathLike, staged
from isoscape.tables.cells import readings
from isoscape.tables.headings import parse_heading
from isoscape.tables.layout import Rows, cell_text, table_from_rows
from isoscape.tables.table import Table

_SEPARATORS = ["\t", ";", "|", ","]
_LINES_INSPECTED = 50
_FRACTION = re.compile(r"-?\d+[.,]\d+")
# What the letters of other alphabets become when they are read as Western European.
_GARBLED = re.compile(r"[£¥¹³¼¾¯Ÿ][a-zà-ÿ]|[a-zà-ÿ][£¥¹¼¾¿¯Ÿ]|[¡-ÿ]{4}")
_QUOTED = re.compile(r'"[^"]*"')
_QUOTED_CELL = re.compile(r'(?<![^\t;|,])(?:"[^"]*")+(?![^\t;|,\n])')
_RECORD = re.compile(r'((?:"[^"]*+"|[^"\r]++)*+)\r\n')
_R_QUOTED = re.compile(r'(?<!\S)"(?:[^"\\\t]|\\.)*"(?!\S)')
"""R's `write.table` puts a backslash before a quotation mark in a text."""


def read_text(
    path: Path, expected: set[str], encoding: str | None, advise: Callable[..., str]
) -> Table:
    """The table in a file of any usual encoding and separator."""
    text, notes = _decode(path, encoding, advise)
    lines = io.StringIO(text, newline=None).readlines()
    rows: Rows = {}
    number = 0
    try:
        separator = _separator(lines)
        if separator.isspace():
            lines = [_R_QUOTED.sub(lambda it: it[0].replace('\\"', '""'), line) for line in lines]
        records = csv.reader(lines, delimiter=separator, skipinitialspace=True, strict=True)
        for number, record in enumerate(records, start=1):
            rows[number] = [cell_text(cell) for cell in record]
    except csv.Error as error:
        raise IsoscapeError(
            f"{path}, row {number + 1}: {error}; check the quotation marks."
        ) from None
    if top := _heading_over_row_names(rows, lines, separator):
        rows[top] = ["", *rows[top]]
        notes += ("The first column has no heading, and is taken as R's row names.",)
    return replace(table_from_rows(str(path), rows, expected), notes=notes)


def _decode(
    path: Path, encoding: str | None, advise: Callable[..., str]
) -> tuple[str, tuple[str, ...]]:
    """The text, and a note if its encoding had to be guessed."""
    if encoding:
        try:
            return path.read_bytes().decode(encoding).removeprefix("\ufeff"), ()
        except (LookupError, UnicodeError):
            raise IsoscapeError(
                f"{path} cannot be read as {encoding!r}; give {advise('encoding')} the name of "
                "its encoding, such as cp1250, cp1251 or shift_jis."
            ) from None
    text, _, notes = guess_encoding(path, path.read_bytes(), advise)
    return text, notes


def guess_encoding(
    path: Path, content: bytes, advise: Callable[..., str]
) -> tuple[str, str, tuple[str, ...]]:
    """Some of a file's text, the encoding that it was read in, and a note unless that is sure."""
    from bs4 import UnicodeDammit

    guess = UnicodeDammit(content, user_encodings=["utf-8", "cp1252"])
    text, taken = guess.unicode_markup, guess.original_encoding or ""
    if text is None or "\0" in text[:1000]:
        raise IsoscapeError(f"{path} is not a text table; save it as CSV UTF-8 or as .xlsx.")
    if taken.startswith("utf") or text.isascii():
        return text, taken, ()
    note = (
        f"The text is not Unicode, and was read as {taken}; if letters look wrong, name its "
        f"encoding, as in {advise('encoding', 'cp1250')}."
    )
    if _GARBLED.search(text):
        warnings.warn(f"{path}: {note}", IsoscapeWarning, stacklevel=5)
    return text, taken, (note,)


def _separator(lines: list[str]) -> str:
    # A line that is one number says nothing: its comma is a decimal mark.
    telling = (line for line in lines if line.strip() and not readings(line.strip()))
    sample = list(islice(telling, _LINES_INSPECTED))
    if _is_spaced(sample):
        return " "
    if plain := _plain_separator(sample):
        return plain
    from clevercsv import Detector

    # The detector would take apostrophes for quotation marks, which the reader never does.
    dialect = Detector().detect("".join(sample).replace("'", ""), delimiters=_SEPARATORS)
    return (dialect and dialect.delimiter) or _SEPARATORS[0]


def _plain_separator(lines: list[str]) -> str | None:
    """The separator, if no other is there and every line has equally many: the usual case."""
    bare = [_QUOTED_CELL.sub("x", line) for line in lines]
    if '"' in "".join(bare):
        return None
    found = {(it, line.count(it)) for it in _SEPARATORS if it in "".join(bare) for line in bare}
    return found.pop()[0] if len(found) == 1 else None


def _is_spaced(lines: list[str]) -> bool:
    """Whether spaces alone part the cells, as R's `write.table` saves them."""

    def is_cell(word: str) -> bool:
        is_number = readings(word) and word[-1].isdigit()
        return bool(is_number) or not {*word} & {*_SEPARATORS, "±"}

    split = ([*filter(None, _QUOTED.sub("x", line).strip().split(" "))] for line in lines)
    spaced = [words for words in split if len(words) > 1 and all(map(is_cell, words))]
    widths = Counter(len(words) for words in spaced if any(map(readings, words)))
    if not widths or 2 * len(spaced) <= len(lines):
        return False
    width = widths.most_common(1)[0][0]
    return any(width - len(words) in (0, 1) and not any(map(readings, words)) for words in spaced)


def _heading_over_row_names(rows: Rows, lines: list[str], separator: str) -> int | None:
    """The row of headings, if each is one too early: R puts no cell above its row names."""
    filled = [number for number, row in rows.items() if any(row)]
    width = len(rows[filled[-1]]) if filled else 0
    body = [*takewhile(lambda number: len(rows[number]) == width, reversed(filled))]
    if len(body) == len(filled) or len(rows[top := filled[-len(body) - 1]]) != width - 1:
        return None
    names = {rows[number][0] for number in body}
    are_quoted = lines[top - 1].startswith('"') and all(lines[it - 1][0] == '"' for it in body)
    are_counted = separator.isspace() and all(map(str.isdigit, names))
    are_names = len(names) == len(body) and (are_quoted or are_counted)
    is_heading = all(cell and not readings(cell) for cell in rows[top])
    has_last = any(rows[number][-1] for number in body)
    # Measurements under a heading such as "id" show that it is the last column that has none.
    named = (at + 1 for at, cell in enumerate(rows[top]) if _names_rows(cell))
    unquoted = (
        [rows[it][at] * (f'"{rows[it][at]}"' not in lines[it - 1]) for it in body] for at in named
    )
    would_jar = any(all(map(_FRACTION.fullmatch, cells)) for cells in unquoted)
    return top if are_names and is_heading and has_last and not would_jar else None


def _names_rows(heading: str) -> bool:
    return parse_heading(heading).kind == "label" or heading.casefold() in ("id", "name", "sample")


def write_table(frame: pd.DataFrame, path: PathLike, encoding: str = "utf-8") -> None:
    """Write the columns as UTF-8 CSV, with an apostrophe before text that Excel would run."""
    with staged(Path(path)) as temporary:
        _as_csv(frame, temporary, encoding=encoding)


def table_lines(frame: pd.DataFrame) -> list[str]:
    """The heading and the rows of `write_table`, without their ends, for many files to share."""
    return _RECORD.findall(_as_csv(frame))


def _as_csv(frame: pd.DataFrame, path: Path | None = None, **options: Any) -> Any:
    safe = frame.rename(columns=_inert)
    for position, dtype in enumerate(frame.dtypes):
        if not pd.api.types.is_numeric_dtype(dtype):
            safe.isetitem(position, frame.iloc[:, position].astype(object).map(_inert))
    return safe.to_csv(path, index=False, lineterminator="\r\n", **options)


def _inert(cell: Any) -> Any:
    runs = isinstance(cell, str) and cell.lstrip().startswith(("=", "+", "-", "@"))
    return f"'{cell}" if runs and not readings(cell) else cell
