"""The table of specimens: measurements, their errors and find sites."""

import math
import warnings
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import TypeAlias

import pandas as pd

from isoscape.assignment.measurements.errors import (
    read_errors,
    stated_numbers,
)
from isoscape.errors import IsoscapeError, IsoscapeWarning, option
from isoscape.isotopes import DEFAULT, ELEMENT_NAMES, IsotopeRatio, Quantity, named_quantity
from isoscape.runtime.describing import counted, describe
from isoscape.runtime.storage.addresses import Location
from isoscape.samples.columns import (
    ID_SPELLINGS,
    isotope_columns,
    note_on_ids,
    ratio_column,
    read_ids,
    remark_on_ids,
)
from isoscape.samples.coordinates import checked_places
from isoscape.tables import (
    Roles,
    Sheets,
    Table,
    TableSource,
    Where,
    label_key,
    list_columns,
    parse_heading,
    read_table,
    stated_labels,
)
from isoscape.tables.notations import ELEMENTS
from isoscape.tables.reading import keep_rows, several
from isoscape.tables.roles import UNUSED
from isoscape.tables.table import row_place, with_row_numbers

Site: TypeAlias = tuple[float, float]
"""Longitude and latitude."""

MOST_SPECIMENS = 100_000
TABLE_KEYWORDS = ("sheet", "where", "encoding", "id", "lon", "lat", "crs", "error", "group", "site")

_ID_SPELLINGS = (
    *("id", "specimen id", "specimen", *ID_SPELLINGS, "individual", "name"),
    *("individu", "individuum", "individuo"),
)
IF_ANOTHER = (
    ". If the map is of something else, say so in the heading, as in d34S or Zn ppm. If the "
    "heading can name no isotope or element, give it the tissue as-mapped"
)
_TEETH = ("I", "C", "P")
"""An incisor, a canine and a premolar are likelier than the elements of these symbols."""
_WHAT_COLUMNS = ("isotope", "variable", "parameter")
_BURIALS = ("burial", "grave", "skeleton", "tombe", "sépulture", "grab", "tumba", "tomba")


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
    """The usable rows of a table, and the others' row, id and reason.

    `remarks` lists used rows that are suspect, in the same way. `columns` says what each column was
    taken for, `headings` which one holds each isotope, and `quantities` what that is, where the
    table says so. `details` has the unused columns as text, indexed by each specimen's `row`.
    """

    used: tuple[Specimen, ...]
    dropped: pd.DataFrame
    name: str = "the specimens"
    path: Location | None = None
    columns: pd.DataFrame = field(default_factory=pd.DataFrame)
    details: pd.DataFrame = field(default_factory=pd.DataFrame)
    remarks: pd.DataFrame = field(default_factory=pd.DataFrame)
    headings: Mapping[str, str] = field(default_factory=dict)
    sheets: tuple[str, ...] = ()
    quantities: Mapping[str, Quantity] = field(default_factory=dict)
    source: Table | None = None

    def cells(self) -> Table:
        """Give the table's text, with a row for each used specimen."""
        rows = [it.row for it in self.used]
        if self.source is None:
            return Table(self.name, pd.DataFrame(index=rows))
        return replace(self.source, frame=self.source.frame.loc[rows], geometry=None)

    def with_roles(self, roles: Roles) -> pd.DataFrame:
        """Give `columns`, with what further columns were taken for.

        Parameters
        ----------
        roles
            For each heading, its role and how it was read.
        """
        columns = self.columns.copy()
        for heading, (role, how) in roles.items():
            (at,) = columns.index[columns["column"] == heading]
            before = columns.at[at, "role"]
            columns.loc[at, ["role", "how"]] = (
                role if before == UNUSED else f"{before} and {role}",
                how or columns.at[at, "how"],
            )
        return columns

    def remarking(self, reasons: pd.Series) -> "Specimens":
        """Give the same specimens with more remarks.

        Parameters
        ----------
        reasons
            What there is to say, by each specimen's `row`.
        """
        more = _listed(self.cells(), pd.Series({it.row: it.id for it in self.used}), reasons)
        return replace(self, remarks=pd.concat([self.remarks, more]))

    def place(self, row: int) -> str:
        """Say where a specimen's row is in your table.

        Parameters
        ----------
        row
            The specimen's `row`.
        """
        return row_place(row, self.sheets)

    def __repr__(self) -> str:
        return describe(self, counted(self.used, "specimen"), f"{len(self.dropped):,} dropped")


def read_specimens(
    source: TableSource | Table,
    isotopes: Sequence[str] | Mapping[str, Quantity] = (DEFAULT.name,),
    *,
    sheet: Sheets = None,
    where: Where = None,
    encoding: str | None = None,
    id: str | None = None,
    lon: str | None = None,
    lat: str | None = None,
    crs: str | None = None,
    error: Mapping[str, str] | None = None,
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
        The names of the columns that have maps. A mapping also says what each is taken for, where
        the table does not.
    sheet
        A workbook's sheet, a list of them, or "all".
    where
        The rows to keep, as in ``{"Isotope": "87Sr/86Sr"}``.
    encoding
        For text that is not Unicode, such as "cp1250".
    id, lon, lat
        The columns of names and coordinates, if their headings are unusual.
    crs
        The coordinates' CRS, if they are not WGS84 degrees.
    error
        Columns of errors and their kinds, as in ``{"precision": "2se%"}``.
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
    table = (
        source
        if isinstance(source, Table)
        else read_table(
            source, sheet, expected=[*isotopes], where=where, encoding=encoding, tidy=True
        )
    )
    if len(table.frame) > MOST_SPECIMENS:
        raise IsoscapeError(
            f"{table.name} has {len(table.frame):,} rows; the limit is {MOST_SPECIMENS:,}."
        )
    assumed = (
        isotopes if isinstance(isotopes, Mapping) else {it: Quantity.other(it) for it in isotopes}
    )
    headings = {name: _isotope_column(table, name, assumed[name]) for name in isotopes}
    named = {name: it for name in isotopes if (it := _named(table, name, headings[name]))}
    values, sds, measured = _measurements(table, headings, {**assumed, **named}, error or {}, sd)
    ids, roles = read_ids(table, id, _ID_SPELLINGS)
    if not roles:
        ids, roles = read_ids(table, None, _BURIALS)
    table = note_on_ids(table, roles)
    places, located = checked_places(table, lon, lat, crs, optional=True)
    groups = (
        stated_labels(table.frame[table.column(group)]) if group else pd.Series("all", ids.index)
    )
    roles |= located | measured | ({groups.name: ("group", "")} if group else {})
    empty = values.isna().all(axis=1)
    if empty.all():
        raise IsoscapeError(f"{table.name} has no row with a value of {' or '.join(isotopes)}.")
    if (groups[~empty] == "").all():
        raise IsoscapeError(f"{table.name}: the column {group!r} is empty; name a group in it.")
    remarks = _remarks(table, ids[~empty], places)
    ids = ids.mask(ids == "", ids.index.to_series().map(table.place))
    sites = _sites(places, site)
    rows = zip(ids, _records(values), _records(sds), sites, groups, ids.index, strict=True)
    return Specimens(
        tuple(Specimen(*row) for row in rows if row[1]),
        _listed(table, ids, pd.Series("no measurement", ids.index[empty])),
        table.name,
        table.path,
        columns=list_columns(table, roles),
        details=table.frame[~empty].drop(
            columns=[it for it in roles if roles[it][0] not in ("group", UNUSED)]
        ),
        remarks=_listed(table, ids, remarks),
        headings=headings,
        sheets=table.sheets,
        quantities=named,
        source=table,
    )


def chosen_rows(cells: Table, rows: Where) -> Table:
    """Only some rows. Commas part the values, unless a cell holds the whole text."""
    for name, values in (rows or {}).items():
        whole, parted = {*cells.frame[cells.column(name)].map(label_key)}, list[str]()
        for text in several(values):
            parted += [text] if label_key(text) in whole else map(str.strip, text.split(","))
        cells = keep_rows(cells, {name: parted})
    return cells


def _listed(table: Table, ids: pd.Series, reasons: pd.Series) -> pd.DataFrame:
    return with_row_numbers(
        pd.DataFrame({"id": ids[reasons.index], "reason": reasons}), table.sheets
    )


def _remarks(table: Table, ids: pd.Series, places: pd.DataFrame) -> pd.Series:
    remarks = remark_on_ids(table, ids, places)
    if len(remarks):
        more = f" (and {counted(len(remarks) - 1, 'more remark')})" if len(remarks) > 1 else ""
        message = f"{table.name}, {table.place(remarks.index[0])}: {remarks.iloc[0]}{more}."
        warnings.warn(message, IsoscapeWarning, stacklevel=3)
    return remarks


def _records(frame: pd.DataFrame) -> list[dict[str, float]]:
    rows = frame.to_dict("records")
    return [{name: value for name, value in row.items() if not math.isnan(value)} for row in rows]


def likely_columns(table: Table, name: str, mapped: Quantity) -> list[str]:
    """Those whose headings suggest an isotope."""
    quantity = quantity_called(name) or Quantity.other(name)
    if name in mapped.headings and (own := table.matches(mapped.headings)):
        return own
    named = quantity.ratio and isotope_columns(table, quantity.ratio)
    return list(named or table.matches([name, *quantity.headings]))


def _isotope_column(table: Table, name: str, mapped: Quantity) -> str:
    if name == DEFAULT.name:
        return ratio_column(
            table, DEFAULT, choice=option("column", python="read_specimens(table, [HEADING])")
        )
    asked = parse_heading(name)
    if name in mapped.headings and not mapped.ratio and (own := table.matches(mapped.headings)):
        return own[0]
    if name in table.frame or not asked.isotope:
        return table.column(name)
    alike = isotope_columns(table, asked.isotope)
    found = [it for it in alike if {*asked.topic} <= {*parse_heading(it).topic}]
    if len(found) > 1:
        example = option("isotope", f'"{found[0]}=MAP"', python=f"name={found[0]!r}")
        raise IsoscapeError(
            f"{table.name}: {found[0]!r} and {found[1]!r} could both be {name}; call the isotope "
            f"by the whole heading of one, as in {example}."
        )
    return found[0] if found else table.column(name)


def _measurements(
    table: Table,
    headings: Mapping[str, str],
    quantities: Mapping[str, Quantity],
    kinds: Mapping[str, str],
    sd: float,
) -> tuple[pd.DataFrame, pd.DataFrame, Roles]:
    """The values and their SDs. `sd` is the first isotope's where the table states none."""
    values, roles = {}, Roles()
    for name, heading in headings.items():
        values[name], (low, high) = stated_numbers(table, heading), quantities[name].possible
        table.refuse(
            table.frame.loc[(values[name] < low) | (values[name] > high), heading],
            f"is no value of {quantities[name].label} ({low:g} to {high:g}); correct it, leave the "
            f"cell empty, or keep only some rows with {table.option('where')}"
            + IF_ANOTHER
            * (not parse_heading(heading).isotope),
        )
        roles[heading] = "ratio" if quantities[name].is_radiogenic else name, ""
    first = next(iter(headings))
    if not 0 <= sd < quantities[first].largest_sd:
        raise IsoscapeError(f"{sd:g} cannot be a specimen's SD; give it in the units of the value.")
    sds, errors = read_errors(table, headings, quantities, kinds)
    return pd.DataFrame(values), sds.fillna({first: sd}), roles | errors


def quantity_called(name: str) -> Quantity | None:
    """What a column's or a map's name stands for, if it names an isotope or an element."""
    heading = parse_heading(name)
    if found := named_quantity(name, heading.isotope):
        return found
    first = next(iter(heading.subject), "")
    is_element = first.casefold() in ELEMENT_NAMES or (first in ELEMENTS and first not in _TEETH)
    is_amount = heading.unit or "/" in name or {*heading.words} & {"conc", "concentration"}
    if {*heading.words} & DEFAULT.words and not is_amount:
        return DEFAULT
    return Quantity.other(name) if is_element else None


def among(name: str, names: Sequence[str]) -> str:
    """The only one of the maps' `names` that another spelling stands for, or else that spelling."""

    def ratio(text: str) -> IsotopeRatio | None:
        return quantity.ratio if (quantity := quantity_called(text)) else None

    found = [it for it in names if it.casefold() == name.casefold()]
    found = found or [it for it in names if ratio(name) and ratio(it) == ratio(name)]
    return found[0] if len(found) == 1 else name


def _named(table: Table, name: str, heading: str) -> Quantity | None:
    """By the heading or, in a long table, by the column that says what each row measured."""
    for found in map(quantity_called, (heading, name)):
        if found and found.ratio:
            return found
    labels = [*table.filters, *table.matches(_WHAT_COLUMNS)]
    cells = (cell for column in labels for cell in table.frame[column].unique()[:50])
    said = [*filter(None, map(quantity_called, cells))]
    # A filter on a place, such as "La Tene", names no element.
    is_stated = bool(table.matches(_WHAT_COLUMNS))
    return DEFAULT if DEFAULT in said else next((it for it in said if it.ratio or is_stated), None)


def _sites(places: pd.DataFrame, default: Site | None) -> list[Site | None]:
    if default and not (-180 <= default[0] <= 360 and -90 <= default[1] <= 90):
        raise IsoscapeError(f"The find site {default} is not a longitude and then a latitude.")
    pairs = zip(places["lon"], places["lat"], strict=True)
    return [(lon, lat) if math.isfinite(lon) else default for lon, lat in pairs]
