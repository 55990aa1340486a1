"""Users' tables: one reader for all of them and for their headings, and one writer."""

from isoscape.tables.frames import LAYERS
from isoscape.tables.headings import Heading, parse_heading
from isoscape.tables.labels import label_key, spelt_alike, stated_labels
from isoscape.tables.reading import Sheets, Where, read_table
from isoscape.tables.roles import Roles, describe_columns, list_columns
from isoscape.tables.table import Table, TableSource, beside_the_main_table, heading_key
from isoscape.tables.writing import write_table

__all__ = [
    "LAYERS",
    "Heading",
    "Roles",
    "Sheets",
    "Table",
    "TableSource",
    "Where",
    "beside_the_main_table",
    "describe_columns",
    "heading_key",
    "label_key",
    "list_columns",
    "parse_heading",
    "read_table",
    "spelt_alike",
    "stated_labels",
    "write_table",
]
