"""A set of samples cut from the workbook of Bataille et al. (2020)."""

from pathlib import Path

import pandas as pd

from isoscape.degrees import in_bounds
from isoscape.recipe.entries import Subset
from isoscape.tables import read_table, write_table

_REFERENCE = "Source.of.data.reference.ID"


def write_subset(workbook: Path, subset: Subset, target: Path) -> None:
    """Write the subset's rows as CSV, each with its row number in the workbook."""
    table = read_table(workbook, subset.sheet)
    rows = pd.DataFrame(
        {
            "id": table.frame["ID"],
            "lon": table.numbers("Longitude", strict=False),
            "lat": table.numbers("Latitude", strict=False),
            "sr87_sr86": table.numbers("87Sr/86Sr", strict=False),
            "substrate": table.frame["Type 1"].str.lower().map(subset.substrates),
            "country": table.frame["Country"],
            "reference": table.frame[_REFERENCE],
            "workbook_row": table.frame.index,
        }
    )
    kept = (
        in_bounds(subset.bounds, rows["lon"].to_numpy(), rows["lat"].to_numpy())
        & rows["reference"].isin([str(number) for number in subset.references])
        & rows[["sr87_sr86", "substrate"]].notna().all(axis=1)
    )
    write_table(rows[kept], target)
