"""A river's map, in memory."""

from dataclasses import dataclass
from pathlib import Path
from typing import Any

import geopandas
import pandas as pd

from isoscape.isotopes import Quantity
from isoscape.runtime.describing import counted, describe


@dataclass(frozen=True, eq=False, repr=False)
class River:
    """What `river` found. Each table is also the CSV file of its name, unless it is empty.

    Attributes
    ----------
    folder : pathlib.Path
        Where it was written. `assign` takes this, or the result itself, in place of a map.
    quantity : Quantity
        What it maps.
    reaches : geopandas.GeoDataFrame
        The content of ``reaches.gpkg``.
    metrics : dict
        The content of ``metrics.json``.
    sites : pandas.DataFrame
        Each sample, its reach, and what was predicted for it when it was left out.
    pieces : pandas.DataFrame
        The connected pieces of the network, the main river first.
    outlets, sources : pandas.DataFrame
        Where each outlet was put, and its end member for `unmix.fit`.
    dropped, remarks, columns : pandas.DataFrame
        The rows that were not used, those that deserve a look, and how each column was read.
    """

    folder: Path
    quantity: Quantity
    reaches: geopandas.GeoDataFrame
    metrics: dict[str, Any]
    sites: pd.DataFrame
    pieces: pd.DataFrame
    outlets: pd.DataFrame
    sources: pd.DataFrame
    dropped: pd.DataFrame
    remarks: pd.DataFrame
    columns: pd.DataFrame

    def __repr__(self) -> str:
        sizes = f"{len(self.reaches):,} reaches", counted(self.sites, "sample")
        return describe(self, f"in {self.folder}", *sizes)

    def __fspath__(self) -> str:
        return str(self.folder)
