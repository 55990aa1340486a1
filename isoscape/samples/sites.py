"""A table of places alone, such as cemeteries or candidates for sampling."""

from dataclasses import dataclass
from pathlib import Path

import pandas as pd

from isoscape.runtime.describing import counted, describe
from isoscape.samples.coordinates import place_error, read_places
from isoscape.samples.labels import ID_SPELLINGS, read_ids
from isoscape.tables import Sheets, TableSource, Where, list_columns, read_table

_NAMES = ("id", "site id", "site name", "specimen id", "specimen", *ID_SPELLINGS, "site", "name")
_PLACE_NAMES = ("place", "locality", "location", "cemetery", "station")


@dataclass(frozen=True, eq=False, repr=False)
class Places:
    """`rows` has id, lon and lat, and `details` the other columns as text, on the same index.

    `columns` says what each column was taken for.
    """

    rows: pd.DataFrame
    details: pd.DataFrame
    columns: pd.DataFrame
    name: str
    path: Path | None

    def __repr__(self) -> str:
        return describe(self, counted(self.rows, "place"))


def read_sites(
    source: TableSource,
    *,
    sheet: Sheets = None,
    where: Where = None,
    encoding: str | None = None,
    id: str | None = None,
    lon: str | None = None,
    lat: str | None = None,
    crs: str | None = None,
) -> Places:
    """Read named places, in WGS84 degrees. A row without a usable place is an error."""
    expected = (lat,) if lat else ("lat", "latitude", "northing")
    table = read_table(source, sheet, expected=expected, where=where, encoding=encoding, tidy=True)
    places, roles = read_places(table, lon, lat, crs)
    for row, problem in places.loc[places["problem"] != "", "problem"].items():
        raise place_error(table, row, problem)
    ids, named = read_ids(table, id, (*_NAMES, *_PLACE_NAMES))
    roles = named | roles
    ids = ids.mask(ids == "", ids.index.to_series().map(table.place))
    rows = pd.DataFrame({"id": ids, "lon": places["lon"], "lat": places["lat"]})
    details = table.frame.drop(columns=list(roles))
    return Places(rows, details, list_columns(table, roles), table.name, table.path)
