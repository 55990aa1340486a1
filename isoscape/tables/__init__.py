"""Users' tables: one reader for all of them and for their headings, and one writer."""

from isoscape.tables.cells import label_key, spelt_alike, stated_labels
from isoscape.tables.headings import Heading, parse_heading
from isoscape.tables.reading import LAYERS, Sheets, Where, read_table
from isoscape.tables.roles import Roles, describe_columns, list_columns
from isoscape.tables.table import SECOND_TABLE, Table, TableSource, heading_key
from isoscape.tables.text import table_lines, write_table

__all__ = [
    "LAYERS",
    "SECOND_TABLE",
    "Heading",
    "Roles",
    "Sheets",
    "Table",
    "TableSource",
    "Where",
    "describe_columns",
    "heading_key",
    "label_key",
    "list_columns",
    "parse_heading",
    "read_table",
    "spelt_alike",
    "stated_labels",
    "table_lines",
    "write_table",
]
