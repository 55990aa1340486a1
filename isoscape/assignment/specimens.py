"""The table of specimens: measurements, their errors and find sites."""

import math
import re
import warnings
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import TypeAlias

import numpy as np
import pandas as pd

from isoscape.errors import IsoscapeError, IsoscapeWarning
from isoscape.recipe import SamplesSpec
from isoscape.runtime.describing import counted, describe
from isoscape.samples import ID_SPELLINGS
from isoscape.samples.coordinates import read_places
from isoscape.samples.ratios import PLAUSIBLE_RATIOS, RATIO_SPELLINGS, ratio_column
from isoscape.tables import Table, TableSource, heading_key, read_table
from isoscape.tables.numerals import MISSING, plain

Site: TypeAlias = tuple[float, float]
"""Longitude and latitude."""

STRONTIUM = "sr87_sr86"
MOST_SPECIMENS = 100_000

_ID_SPELLINGS = ("id", "specimen id", "specimen", *ID_SPELLINGS, "individual", "name")
_ERRORS = ("sd", "stdev", "std", "standard deviation", "sigma", "σ", "se", "standard error")  # noqa: RUF001
_SELENIUM = "Se"
_LARGEST_STRONTIUM_SD = 0.05
_COORDINATE = re.compile("(?<![a-z])(lon|long|lng|lat)(?![a-z])|longitud|latitud", re.IGNORECASE)


@dataclass(frozen=True, eq=False)
class Specimen:
    """Measurements by isotope name, their own errors as one SD, and where it was found.

    Parameters
    ----------
    id
        Its name.
    values
        Measurements, by isotope name.
    sds
        Their own errors, each as one SD.
    site
        The longitude and latitude where it was found.
    group
        The group that it belongs to.
    row
        Its row in your table.
    """

    id: str
    values: Mapping[str, float]
    sds: Mapping[str, float] = field(default_factory=dict)
    site: Site | None = None
    group: str = "all"
    row: int = 0

    def __post_init__(self) -> None:
        if not all(abs(number) < 1e9 for number in (*self.values.values(), *self.sds.values())):
            raise IsoscapeError(f"Specimen {self.id!r} has a value that is missing or over 1e9.")


@dataclass(frozen=True, eq=False, repr=False)
class Specimens:
    """The usable rows of a table, and the others' row, id and reason."""

    used: tuple[Specimen, ...]
    dropped: pd.DataFrame
    name: str = "the specimens"
    path: Path | None = None

    def __repr__(self) -> str:
        return describe(self, counted(self.used, "specimen"), f"{len(self.dropped):,} dropped")


def read_specimens(
    source: TableSource,
    isotopes: Sequence[str] = (STRONTIUM,),
    *,
    sheet: str | None = None,
    group: str | None = None,
    site: Site | None = None,
    sd: float = 0.0,
) -> Specimens:
    """Read a table of specimens.

    Parameters
    ----------
    source
        A file or a DataFrame.
    isotopes
        The names of the columns that have maps.
    sheet
        A workbook's sheet.
    group
        The column that groups specimens.
    site
        The find site, as longitude and latitude, of specimens that state none.
    sd
        The first isotope's SD, for specimens that state none.

    Returns
    -------
    Specimens
        The ``used`` specimens, and the ``dropped`` rows.

    Examples
    --------
    >>> teeth = assignment.read_specimens("teeth.csv").used
    >>> teeth[0].id
    'Burial 1'
    """
    expected = RATIO_SPELLINGS if isotopes[0] == STRONTIUM else isotopes
    table = read_table(source, sheet, expected=expected)
    if len(table.frame) > MOST_SPECIMENS:
        raise IsoscapeError(
            f"{table.name} has {len(table.frame):,} rows; the limit is {MOST_SPECIMENS:,}."
        )
    if not 0 <= sd < (_LARGEST_STRONTIUM_SD if isotopes[0] == STRONTIUM else math.inf):
        raise IsoscapeError(f"{sd:g} cannot be a specimen's SD; give it in the units of the value.")
    values, sds = _measurements(table, isotopes)
    sds[isotopes[0]] = sds[isotopes[0]].fillna(sd)
    ids, sites = _ids(table), _sites(table, site)
    groups = table.frame[table.column(group)] if group else pd.Series("all", ids.index)
    empty = values.isna().all(axis=1)
    if empty.all():
        raise IsoscapeError(f"{table.name} has no row with a value of {' or '.join(isotopes)}.")
    if (groups[~empty] == "").all():
        raise IsoscapeError(f"{table.name}: the column {group!r} is empty; name a group in it.")
    rows = zip(ids, _records(values), _records(sds), sites, groups, ids.index, strict=True)
    used = tuple(Specimen(*row) for row in rows if row[1])
    dropped = ids[empty].to_frame("id").assign(reason="no measurement").reset_index(names="row")
    path = None if isinstance(source, pd.DataFrame) else Path(source)
    return Specimens(used, dropped, table.name, path)


def _records(frame: pd.DataFrame) -> list[dict[str, float]]:
    rows = frame.to_dict("records")
    return [{name: value for name, value in row.items() if not math.isnan(value)} for row in rows]


def _ids(table: Table) -> pd.Series:
    """A column of a usual name, or else a first column of labels or of R's row names."""
    first = table.frame.iloc[:, 0]
    labels = (
        first.str.match(r"[^\W\d]").all() and first.is_unique and not _COORDINATE.search(first.name)
    )
    heading = table.find(_ID_SPELLINGS) or (
        first.name if labels or first.name in table.unnamed else None
    )
    by_row = "row " + table.frame.index.to_series().astype(str)
    return table.frame[heading].mask(lambda ids: ids == "", by_row) if heading else by_row


def _measurements(table: Table, isotopes: Sequence[str]) -> tuple[pd.DataFrame, pd.DataFrame]:
    values, sds, read = {}, {}, set()
    for name in isotopes:
        heading = ratio_column(table) if name == STRONTIUM else _isotope_column(table, name)
        values[name] = table.numbers(heading)
        prefixes = [name, heading, *(["Sr"] if name == STRONTIUM else [])]
        error = _error_column(table, [*prefixes, ""] if name == isotopes[0] else prefixes)
        sds[name] = _one_sd(table, error)
        read |= {heading, error}
        if name == STRONTIUM:
            low, high = PLAUSIBLE_RATIOS
            wrong = (values[name] < low) | (values[name] > high)
            _refuse(table, heading, wrong, f"is not an 87Sr/86Sr ratio ({low} to {high})")
            _refuse(
                table, error, sds[name] > _LARGEST_STRONTIUM_SD, "is too large for a ratio's SD"
            )
    _warn_of_unread_errors(table, read, isotopes[0] if sds[isotopes[0]].isna().all() else None)
    return pd.DataFrame(values), pd.DataFrame(sds)


def _isotope_column(table: Table, name: str) -> str:
    return table.find([name, re.sub("^d(?=[0-9])", "δ", name)]) or table.column(name)


def _error_column(table: Table, prefixes: Sequence[str]) -> str | None:
    words = [f"{times}{word}" for times in ("", "1", "2") for word in _ERRORS] + ["1s", "2s"]
    pairs = [(prefix, word) for prefix in prefixes for word in words]
    heading = table.find(" ".join(order) for pair in pairs for order in (pair, pair[::-1]))
    return None if heading == _SELENIUM else heading


def _one_sd(table: Table, heading: str | None) -> pd.Series:
    if heading is None:
        return pd.Series(np.nan, table.frame.index)
    numbers = table.numbers(heading)
    _refuse(table, heading, numbers < 0, "is negative, which no SD is")
    doubled = re.search(r"(?<![a-z\d])2[ _*×-]?[sσ]", plain(heading).lower())  # noqa: RUF001
    return numbers / 2 if doubled else numbers


def _warn_of_unread_errors(table: Table, read: set[str | None], without: str | None) -> None:
    for heading in table.frame if without else ():
        if heading not in read and re.search("^err|error|uncert|sd$|[12]se$", heading_key(heading)):
            warnings.warn(
                f"{table.name}: {heading!r} was not used; if it is the error of {without}, "
                "head it 'sd' (or '2sd').",
                IsoscapeWarning,
                stacklevel=4,
            )


def _sites(table: Table, default: Site | None) -> list[Site | None]:
    if default and not (-180 <= default[0] <= 360 and -90 <= default[1] <= 90):
        raise IsoscapeError(f"The find site {default} is not a longitude and then a latitude.")
    headings = [heading for heading in table.frame if _COORDINATE.search(heading)]
    if (
        len(headings) < 2
        and not table.find(("lon", "longitude", "lat", "latitude"))
        and table.geometry is None
    ):
        return [default] * len(table.frame)
    places = read_places(table, SamplesSpec.model_construct(path=table.name))
    if table.geometry is None:
        blank = table.frame[headings].map(str.lower).isin(MISSING).all(axis=1)
    else:
        blank = table.geometry.isna()
    if len(problems := places["problem"][(places["problem"] != "") & ~blank]):
        raise IsoscapeError(f"{table.name}, row {problems.index[0]}: {problems.iloc[0]}.")
    rows = zip(places["lon"], places["lat"], blank, strict=True)
    return [default if empty else (lon, lat) for lon, lat, empty in rows]


def _refuse(table: Table, heading: str | None, wrong: pd.Series, rule: str) -> None:
    if wrong.any():
        row = wrong.idxmax()
        raise IsoscapeError(
            f"{table.name}, row {row}, column {heading!r}: {table.frame.at[row, heading]} {rule}; "
            "correct it or leave the cell empty."
        )
