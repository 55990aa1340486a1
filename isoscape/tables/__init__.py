"""Users' tables: one reader for all of them, and one writer."""

from isoscape.tables.frames import LAYERS
from isoscape.tables.reading import read_table
from isoscape.tables.table import Table, TableSource, heading_key
from isoscape.tables.writing import write_table

__all__ = ["LAYERS", "Table", "TableSource", "heading_key", "read_table", "write_table"]
