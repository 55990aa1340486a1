"""Tables in delimited text."""

import csv
import io
from itertools import islice
from pathlib import Path

from bs4 import UnicodeDammit
from clevercsv import Detector

from isoscape.errors import IsoscapeError
from isoscape.tables.layout import Rows, cell_text, table_from_rows
from isoscape.tables.numerals import readings
from isoscape.tables.table import Table

_SEPARATORS = ["\t", ";", "|", ","]
_LINES_INSPECTED = 50


def read_text(path: Path, expected: set[str]) -> Table:
    """The table in a file of any usual encoding and separator."""
    text = UnicodeDammit(path.read_bytes(), user_encodings=["utf-8", "cp1252"]).unicode_markup
    if text is None or "\0" in text[:1000]:
        raise IsoscapeError(f"{path} is not a text table; save it as CSV UTF-8 or as .xlsx.")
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
    return table_from_rows(str(path), rows, expected)


def _separator(lines: list[str]) -> str:
    # A line that is one number says nothing: its comma is a decimal mark.
    telling = (line for line in lines if line.strip() and not readings(line.strip()))
    sample = "".join(islice(telling, _LINES_INSPECTED))
    dialect = Detector().detect(sample, delimiters=_SEPARATORS)
    return (dialect and dialect.delimiter) or _SEPARATORS[0]
