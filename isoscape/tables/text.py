"""Tables in delimited text."""

import csv
import io
import re
import warnings
from collections.abc import Callable
from dataclasses import replace
from itertools import islice
from pathlib import Path

from bs4 import UnicodeDammit
from clevercsv import Detector

from isoscape.errors import IsoscapeError, IsoscapeWarning
from isoscape.tables.layout import Rows, cell_text, table_from_rows
from isoscape.tables.numerals import readings
from isoscape.tables.table import Table

_SEPARATORS = ["\t", ";", "|", ","]
_LINES_INSPECTED = 50
# What the letters of other alphabets become when they are read as Western European.
_GARBLED = re.compile(r"[£¥¹³¼¾¯Ÿ][a-zà-ÿ]|[a-zà-ÿ][£¥¹¼¾¿¯Ÿ]|[À-ÿ]{4}")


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
        records = csv.reader(lines, delimiter=separator, skipinitialspace=True, strict=True)
        for number, record in enumerate(records, start=1):
            rows[number] = [cell_text(cell) for cell in record]
    except csv.Error as error:
        raise IsoscapeError(
            f"{path}, row {number + 1}: {error}; check the quotation marks."
        ) from None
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
    guess = UnicodeDammit(path.read_bytes(), user_encodings=["utf-8", "cp1252"])
    text, taken = guess.unicode_markup, guess.original_encoding or ""
    if text is None or "\0" in text[:1000]:
        raise IsoscapeError(f"{path} is not a text table; save it as CSV UTF-8 or as .xlsx.")
    if taken.startswith("utf") or text.isascii():
        return text, ()
    note = (
        f"The text is not Unicode, and was read as {taken}; if letters look wrong, name its "
        f"encoding, as in {advise('encoding', 'cp1250')}."
    )
    if _GARBLED.search(text):
        warnings.warn(f"{path}: {note}", IsoscapeWarning, stacklevel=5)
    return text, (note,)


def _separator(lines: list[str]) -> str:
    # A line that is one number says nothing: its comma is a decimal mark.
    telling = (line for line in lines if line.strip() and not readings(line.strip()))
    sample = "".join(islice(telling, _LINES_INSPECTED))
    dialect = Detector().detect(sample, delimiters=_SEPARATORS)
    return (dialect and dialect.delimiter) or _SEPARATORS[0]
