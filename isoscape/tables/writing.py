"""The one writer of CSV files."""

from pathlib import Path
from typing import Any

import pandas as pd

from isoscape.runtime.files import PathLike, staged
from isoscape.tables.numerals import readings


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
