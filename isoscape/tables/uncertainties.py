"""Columns of errors: whose they are, and their values as one SD in the measurement's own units."""

import re
from collections.abc import Sequence
from dataclasses import replace

import numpy as np
import pandas as pd

from isoscape.errors import IsoscapeError
from isoscape.isotopes import ELEMENT_NAMES, USUAL_RATIO_ERROR, IsotopeRatio
from isoscape.tables.cells import readings
from isoscape.tables.error_kinds import ErrorKind
from isoscape.tables.headings import Heading, parse_heading
from isoscape.tables.table import Table

_SHARES = {"%": 1e-2, "‰": 1e-3, "ppm": 1e-6}
_UNIT_NAMES = {"%": "per cent", "‰": "per mil", "ppm": "ppm"}
# R writes a dot for each sign, so that "SE (%)" becomes "SE....".
_LOST_SIGN = re.compile(r"^X\.|\.\.$")


class UnclearErrorKind(IsoscapeError):
    """A column of errors that could be read in two ways. Each job adds its own advice."""


def possible_owners(error: Heading, measured: Sequence[str]) -> list[str]:
    """The measurements that the heading of an error names best. A bare "SD" names them all."""
    ranks = {name: _rank(error, parse_heading(name)) for name in measured}
    best = max(ranks.values(), default=0)
    return [name for name in measured if ranks[name] == best > 0]


def _rank(error: Heading, value: Heading) -> int:
    if not error.subject and not error.isotope:
        return 1
    if error.isotope == value.isotope and error.topic == value.topic:
        return 3 + (error.subject == value.subject)
    if error.isotope == value.isotope:
        return 2 * (error.topic == value.topic[: len(error.topic)])
    if error.isotope or not value.isotope:
        return 0
    return int({*error.topic} <= _words_for(value))


def _words_for(measured: Heading) -> set[str]:
    """The words by which the heading of an error may name a ratio's own."""
    element = measured.isotope.element if measured.isotope else ""
    names = (name for name, symbol in ELEMENT_NAMES.items() if symbol == element)
    return {*measured.topic, element.casefold(), *names, "iso", "isotope"}


def left_of(table: Table, error: str) -> str | None:
    """The nearest column to the left that is not itself an error."""
    before = table.frame.columns[: table.frame.columns.get_loc(error)]
    return next((name for name in reversed(before) if not parse_heading(name).error), None)


def one_sd(
    table: Table,
    error: str,
    value: str,
    said: Heading | None = None,
    *,
    ratio: IsotopeRatio | None = None,
) -> tuple[pd.Series, str]:
    """Each row's error as one SD or SE, and how it was read.

    `said` stands in for the error's heading. `ratio` says what the values are, under any name.
    """
    heading = _with_unit(said or parse_heading(error), table.frame[error])
    measured = _with_unit(parse_heading(value), table.frame[value])
    measured = replace(measured, isotope=ratio) if ratio else measured
    kind = heading.error or ErrorKind()
    if kind.doubt:
        raise _unclear(table, error, kind.doubt)
    numbers = table.as_numbers(unsigned(table.frame[error]))
    values = table.numbers(value, strict=False)
    if why := _doubt_of_unit(heading, measured, numbers, table.frame[error]):
        raise _unclear(table, error, why)
    if kind.power:
        scale, how = 10.0**-kind.power, f", times 1e-{kind.power}"
    elif kind.digits or _look_like_digits(numbers, heading, measured):
        places = _decimal_places(table, error, values, numbers, kind.digits)
        scale, how = 10.0**-places, f", in the last of {places} decimals"
    elif unit := _relative_unit(table, heading, measured, values, error):
        scale, how = values.abs() * _SHARES[unit], f", in {_UNIT_NAMES[unit]} of the value"
    else:
        scale, how = 1.0, ""
    return numbers * scale / kind.times, f"{kind}{how}"


def _doubt_of_unit(
    heading: Heading, measured: Heading, numbers: pd.Series, cells: pd.Series
) -> str:
    """Why the numbers may not be in the unit that the heading seems to give, or ""."""
    stated, kind = numbers[numbers > 0], heading.error or ErrorKind()
    in_per_cent = cells[stated.index].str.endswith("%")
    if in_per_cent.nunique() > 1:
        return "only some of its cells are in per cent"
    if stated.empty or heading.unit or kind.power or kind.digits or kind.relative is False:
        return ""
    if kind.relative:
        low, high = (1e-4, 1) if _is_small(measured) else (0 if measured.isotope else 0.3, np.inf)
        return "" if low < stated.max() < high else "its numbers are unlikely to be in per cent"
    unknown = {*heading.topic} - _words_for(measured)
    may_hide_unit = unknown or _LOST_SIGN.search(heading.text)
    if may_hide_unit and _is_small(measured) and stated.median() > USUAL_RATIO_ERROR:
        return "its numbers are large, and its heading may name a unit"
    return ""


def _is_small(measured: Heading) -> bool:
    return measured.isotope is not None and measured.isotope.possible[1] <= 1


def _with_unit(heading: Heading, cells: pd.Series) -> Heading:
    """Take the unit from a row of units below the headings, or from cells such as "2.5%"."""
    below = parse_heading(cells.iloc[0])
    if heading.unit:
        return heading
    if cells.str.contains(r"\d ?%$").any():
        return replace(heading, unit="%")
    if below.unit and not below.subject:
        return replace(heading, unit=below.unit)
    if heading.error and len(below.words) == 1 and not readings(cells.iloc[0]):
        scaled = parse_heading(f"SD {below.text}").error
        power = (scaled.power if scaled else 0) or heading.error.power
        return replace(heading, error=replace(heading.error, power=power))
    return heading


def unsigned(cells: pd.Series) -> pd.Series:
    """Errors without their ±, brackets or %."""
    return cells.str.replace(r"^(?:±|\+/?-) ?|^\((?=.*\)$)|\)$| ?%$", "", regex=True)


def _look_like_digits(numbers: pd.Series, heading: Heading, measured: Heading) -> bool:
    """Whole numbers cannot be the absolute errors of a ratio that is itself below 1."""
    stated = numbers[numbers > 0]
    if heading.unit or (heading.error and heading.error.relative is not None):
        return False
    return _is_small(measured) and len(stated) > 0 and bool((stated % 1 == 0).all())


def _decimal_places(
    table: Table, error: str, values: pd.Series, numbers: pd.Series, is_stated: bool
) -> int:
    """The most in the column, since a spreadsheet drops the zeros at the end of a number."""
    shortest = (np.format_float_positional(value) for value in values.dropna().unique())
    places = max((len(text.partition(".")[2]) for text in shortest), default=0)
    places = max(places, table.written_decimals(str(values.name)))
    if places > 8:
        raise _unclear(
            table, error, "it seems to count last digits, but the values are not rounded"
        )
    if not (is_stated or places == 6 or (places == 5 and numbers.max() < 10)):
        raise _unclear(
            table, error, f"{numbers.max():g} is too large, unless it is last digits or ppm"
        )
    return places


def _relative_unit(
    table: Table, heading: Heading, measured: Heading, values: pd.Series, error: str
) -> str:
    """The unit in which the error is a share of the value, or "" if it is absolute."""
    relative = heading.error.relative if heading.error else None
    unit = heading.unit if heading.unit in _SHARES else ""
    if relative is not None:
        return (unit or "%") if relative else ""
    if not heading.unit or heading.unit == measured.unit:
        return ""
    if measured.isotope and not measured.isotope.relative:
        return unit
    if unit == "%":
        if not measured.isotope and (measured.unit or values.max() > 100):
            return unit
        raise _unclear(table, error, "its % may be the unit of the value, or a share of it")
    if measured.unit or (measured.isotope and unit != "‰"):
        raise _unclear(table, error, f"its unit is not that of {measured.text!r}")
    return ""


def _unclear(table: Table, error: str, why: str) -> UnclearErrorKind:
    return UnclearErrorKind(f"{table.name}: cannot tell what error {error!r} holds, as {why}")
