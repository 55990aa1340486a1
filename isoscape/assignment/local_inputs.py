"""How `local` reads its table, which holds specimens or places alone, with a map or without."""

import warnings
from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import Any

import pandas as pd

from isoscape.assignment.inputs import JobInputs, all_measured, quantities_of, read_measured
from isoscape.assignment.landscape.calibrating import Known
from isoscape.assignment.landscape.maps import IsotopeMap
from isoscape.assignment.locality.comparisons import Comparisons, PartedTables
from isoscape.assignment.locality.ranges import DistinctPlaces
from isoscape.assignment.measurements.specimens import (
    Specimen,
    Specimens,
    likely_columns,
    quantity_called,
    read_specimens,
)
from isoscape.errors import IsoscapeError, IsoscapeWarning, option
from isoscape.isotopes import DEFAULT, Quantity
from isoscape.samples import read_sites
from isoscape.samples.sites import LATITUDES, Places
from isoscape.tables import Table, TableSource
from isoscape.tables.roles import with_no_word_on_errors

MOST_SITES = 100_000

_OF_PLACES = ("id", "lon", "lat", "crs")


def read_without_a_map(
    source: TableSource, name: str, reading: dict[str, Any], asked: Comparisons, km: float
) -> JobInputs:
    """Specimens, whose column `name` is of strontium unless it says otherwise."""
    assumed = {name: quantity_called(name) or DEFAULT}
    table, parted = read_measured(source, assumed, reading, asked)
    table = replace(table, quantities={**assumed, **table.quantities})
    return JobInputs.of((), table, parted, asked, km)


def read_with_a_map(
    source: TableSource,
    maps: Sequence[IsotopeMap],
    reading: dict[str, Any],
    asked: Comparisons,
    km: float,
    calibrate: Known | Mapping[str, Known] | None,
) -> tuple[JobInputs, DistinctPlaces]:
    """Every row with a place gets its ranges, but for the baseline's rows."""
    expected = [*filter(None, [reading.get("lat")]), *LATITUDES, *quantities_of(maps)]
    parted = PartedTables.read(source, expected, reading, asked)
    table, reading = parted.main, parted.how
    if (count := len(table.frame)) > MOST_SITES:
        raise IsoscapeError(f"{table.name} has {count:,} rows; the limit is {MOST_SITES:,}.")
    measured = _specimens(table, quantities_of(maps), reading, asked)
    of_places = {key: reading[key] for key in _OF_PLACES if key in reading}
    read = read_sites(table, optional=bool(measured), **of_places)
    specimens = measured or _unmeasured(table, read)
    if not (placed := {it.row: it.site for it in specimens.used if it.site}):
        raise IsoscapeError(
            f"{table.name} has no coordinates to look up on the map. Give them in the columns lon "
            f"and lat, or with {option('site')}; or leave out the map, and give "
            f"{option('baseline')}."
        )
    inputs = JobInputs.of(maps, specimens, parted, asked, km, calibrate)
    rows = read.rows.fillna(pd.DataFrame.from_dict(placed, "index", float, ["lon", "lat"])).dropna()
    return inputs, DistinctPlaces.of(rows, read.details.loc[rows.index])


def _unmeasured(table: Table, read: Places) -> Specimens:
    used = (
        Specimen(it.id, {}, site=(it.lon, it.lat), row=it.Index) for it in read.rows.itertuples()
    )
    columns = with_no_word_on_errors(read.columns)
    return Specimens(tuple(used), pd.DataFrame(), table.name, table.path, columns, source=table)


def _specimens(
    table: Table, mapped: Mapping[str, Quantity], reading: dict[str, Any], asked: Comparisons
) -> Specimens | None:
    """None for a table of places. Its column `Sr` may hold concentrations, for one."""
    is_needed = asked.needs_measurements or len(mapped) > 1 or bool(reading.keys() - {*_OF_PLACES})
    name, quantity = next(iter(mapped.items()))
    columns = likely_columns(table, name, quantity)
    if not (is_needed or columns):
        return None
    try:
        return all_measured(read_specimens(table, mapped, **reading), mapped)
    except IsoscapeError as error:
        values = (table.as_numbers(table.frame[it]) for it in columns)
        has_values = any(it.between(*quantity.possible).any() for it in values)
        if is_needed or asked.has_baseline or has_values:
            raise
        warnings.warn(
            f"Only ranges are given, and no verdicts. {error}", IsoscapeWarning, stacklevel=4
        )
        return None
