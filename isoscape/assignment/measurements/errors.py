"""Which column holds the error of each of a specimen's measurements, and its value as one SD."""

import warnings
from collections.abc import Mapping

import numpy as np
import pandas as pd

from isoscape.errors import IsoscapeError, IsoscapeWarning, option
from isoscape.isotopes import LARGE_RATIO_ERROR, Quantity
from isoscape.tables import Heading, Roles, Table, parse_heading
from isoscape.tables.cells import is_blank
from isoscape.tables.error_kinds import ErrorKind
from isoscape.tables.notations import ELEMENTS
from isoscape.tables.roles import LIKE_AN_ERROR, UNUSED
from isoscape.tables.table import NO_NUMBER
from isoscape.tables.tidying import error_column
from isoscape.tables.uncertainties import (
    UnclearErrorKind,
    left_of,
    one_sd,
    possible_owners,
    unsigned,
)

_ROUNDING = 1e-6
_DATED = {"age", "date", "bp", "yr", "years"}


def stated_numbers(table: Table, column: str) -> pd.Series:
    """A column of measurements, NaN for a dash or an "n.d.". Other text is an error."""
    cells, numbers = table.frame[column], table.numbers(column, strict=False)
    table.refuse(cells[numbers.isna() & _stated(cells)], NO_NUMBER)
    return numbers


def read_errors(
    table: Table,
    headings: Mapping[str, str],
    quantities: Mapping[str, Quantity],
    kinds: Mapping[str, str],
) -> tuple[pd.DataFrame, Roles]:
    """Each isotope's SDs, NaN where none is stated. `kinds` is what the user says of columns."""
    said = {_meant(table, column, headings): _said(column, kind) for column, kind in kinds.items()}
    radiogenic = {headings[name]: it for name, it in quantities.items() if it.is_radiogenic}
    owners = _owners(table, list(headings.values()), radiogenic, said)
    sds, roles = {}, Roles()
    for name, heading in headings.items():
        columns = [column for column, owner in owners.items() if owner == heading]
        columns = [column for column in columns if column in said] or columns
        read = {it: _read(table, it, heading, said.get(it), quantities[name]) for it in columns}
        sds[name] = _agreed(table, heading, {column: found for column, (found, _) in read.items()})
        of = f" of {heading}" if len(headings) > 1 else ""
        roles |= {column: (f"error{of}", how) for column, (_, how) in read.items()}
    errors = pd.DataFrame(sds, dtype=float)
    if errors.iloc[:, 0].isna().all():
        settled = {*roles, *said, *(it for it in owners if owners[it])}
        for column in _unread(table, settled, radiogenic):
            roles[column] = UNUSED, LIKE_AN_ERROR
            warnings.warn(
                f"{table.name}: {column!r} was not used; if it is the specimens' error, say which "
                f"kind, as in {_advice(column, '2se')}.",
                IsoscapeWarning,
                stacklevel=4,
            )
    return errors, roles


def _meant(table: Table, name: str, headings: Mapping[str, str]) -> str:
    """The column of errors that the user means, which may have been in the cells of a ratio."""
    if within := table.matches([error_column(name)]):
        return within[0]
    if (column := table.column(name)) in headings.values():
        raise IsoscapeError(
            f"{table.name}: {column!r} holds the measurements; give {option('error')} the column "
            "of their errors."
        )
    return column


def _said(column: str, kind: str) -> Heading | None:
    if kind.strip().casefold() == "none":
        return None
    heading = parse_heading(kind.lower())
    if not heading.error or heading.subject:
        raise IsoscapeError(
            f"{kind!r} is no kind of error; give {column!r} one such as sd, se, 2sd, 2se%, "
            "2se-ppm, 2se-digits or 95ci, or none to leave it out."
        )
    return heading


def _advice(column: str, kind: str) -> str:
    quoted = f'"{column}={kind}"' if not column.isalnum() else f"{column}={kind}"
    return option("error", quoted, python=f"error={{{column!r}: {kind!r}}}")


def _owners(
    table: Table,
    ours: list[str],
    radiogenic: Mapping[str, Quantity],
    said: Mapping[str, Heading | None],
) -> dict[str, str | None]:
    """For each column of errors, the measurement that it belongs to."""
    parsed = [parse_heading(name) for name in table.frame]
    errors = [
        it
        for it in parsed
        if it.text not in ours
        and (said.get(it.text) or (it.error and it.text not in said))
        and _stated(table.frame[it.text]).any()
    ]
    others = [it.text for it in parsed if not (it.error or it.kind or it.axis or it.text in said)]
    measured = [*dict.fromkeys([*ours, *(it for it in others if _has_numbers(table, it))])]
    owners: dict[str, str | None] = {}
    for error in errors:
        found, left = possible_owners(error, measured), left_of(table, error.text)
        if (
            radiogenic
            and len(error.topic) == 1
            and any(error.topic[0] in it.words for it in radiogenic.values())
            and (not found or left in radiogenic or _is_small(table, error.text))
        ):
            found = sorted(radiogenic)
        if not found and error.text in said:
            found = [left if left in ours else ours[0]]
        if left in found or error.subject or error.isotope:
            owners[error.text] = left if left in found else next(iter(found), None)
        elif error.text in said or not _is_of_a_date_or_place(table, error, left, ours[0]):
            owners[error.text] = ours[0]
    _claim_strays(table, owners, ours, radiogenic, said)
    return owners


def _is_of_a_date_or_place(table: Table, error: Heading, left: str | None, first: str) -> bool:
    """Whether a bare error follows what has errors of its own, and is too large for a ratio's."""
    kind = error.error or ErrorKind()
    if left is None or error.unit or kind.power or kind.digits or kind.relative:
        return False
    if not _has_numbers(table, left) or _is_small(table, error.text):
        return False
    heading = parse_heading(left)
    if heading.kind != "place" or kind.statistic:
        return heading.kind == "position" and bool(_DATED & {*heading.words})
    if not any(parse_heading(it).error and left_of(table, it) == first for it in table.frame):
        raise _two_owners(table, error.text, first, left)
    return True


def _claim_strays(
    table: Table,
    owners: dict[str, str | None],
    ours: list[str],
    radiogenic: Mapping[str, Quantity],
    said: Mapping[str, Heading | None],
) -> None:
    """Give a first isotope that has no error one whose heading or position leaves that open."""
    for error in map(parse_heading, owners):
        owner = owners[error.text]
        is_free = owner not in (None, ours[0]) and not error.subject and not error.isotope
        if is_free and ours[0] not in owners.values():
            owners[error.text] = _nearer(table, error.text, str(owner), ours, radiogenic, said)
        elif owner is None and error.isotope in (None, *(it.ratio for it in radiogenic.values())):
            left = left_of(table, error.text)
            is_anothers = error.kind or {*error.subject} & {*ELEMENTS} or "conc" in error.topic
            is_statistic = error.error is not None and error.error.statistic and not is_anothers
            is_likely = is_statistic or _is_small(table, error.text)
            if left in radiogenic.keys() - {*owners.values()} and is_likely:
                owners[error.text] = left


def _is_small(table: Table, error: str) -> bool:
    return bool(0 < table.as_numbers(unsigned(table.frame[error])).median() < LARGE_RATIO_ERROR)


def _stated(cells: pd.Series) -> pd.Series:
    return ~cells.map(is_blank).astype(bool)


def _has_numbers(table: Table, column: str) -> bool:
    return bool(table.frame[column].str.match(r"[-+\u2212]?[.,]?\d").any())


def _nearer(
    table: Table,
    error: str,
    neighbour: str,
    ours: list[str],
    radiogenic: Mapping[str, Quantity],
    said: Mapping[str, Heading | None],
) -> str:
    """Whose is a bare "SD" that follows another measurement, when the first isotope has none."""
    isotope = parse_heading(neighbour).isotope
    if error in said:
        return neighbour if neighbour in ours else ours[0]
    if ours[0] in radiogenic and (not isotope or isotope.relative):
        heading = parse_heading(neighbour)
        is_measured = isotope or neighbour in ours or heading.unit or neighbour in ELEMENTS
        if is_measured:
            return ours[0] if _is_small(table, error) else neighbour
        # A count or a voltage has no error of its own, but a ratio such as Sr/Ca may have.
        if table.numbers(neighbour, strict=False).abs().median() >= 1:
            return ours[0]
    elif not isotope and neighbour not in ours:
        return ours[0]
    raise _two_owners(table, error, ours[0], neighbour)


def _two_owners(table: Table, error: str, first: str, neighbour: str) -> IsoscapeError:
    return IsoscapeError(
        f"{table.name}: {error!r} could be the error of {first!r} or of {neighbour!r}; put the "
        f"name in its heading, as in '{first} {error}', or give {_advice(error, 'none')}."
    )


def _read(
    table: Table, column: str, heading: str, said: Heading | None, quantity: Quantity
) -> tuple[pd.Series, str]:
    fix = f"say which kind, as in {_advice(column, '2se-digits')}, or give it the kind none"
    ratio = quantity.ratio if quantity.is_radiogenic else None
    try:
        sds, how = one_sd(table, column, heading, said, ratio=ratio)
    except UnclearErrorKind as error:
        raise IsoscapeError(f"{error}; {fix}.") from None
    cells = table.frame[column]
    text = sds.isna() & _stated(cells) & table.numbers(heading, strict=False).notna()
    table.refuse(cells[text], NO_NUMBER)
    table.refuse(cells[sds < 0], "is negative, which no SD is; correct it or leave the cell empty")
    table.refuse(cells[sds > quantity.largest_sd], f"is too large for a ratio's SD; {fix}")
    return sds, how


def _agreed(table: Table, heading: str, found: Mapping[str, pd.Series]) -> pd.Series:
    """Several columns may state one error, as "SD" and "2SD" do. If they differ, it is an error."""
    sds = pd.Series(np.nan, table.frame.index)
    for column, more in found.items():
        if ((sds - more).abs() > 0.01 * sds + _ROUNDING).any():
            first = next(iter(found))
            raise IsoscapeError(
                f"{table.name}: {first!r} and {column!r} could both be the error of {heading!r}; "
                f"choose one with its kind, as in {_advice(first, '2se')}."
            )
        sds = sds.fillna(more)
    return sds


def _unread(table: Table, settled: set[str], radiogenic: Mapping[str, Quantity]) -> list[str]:
    """Columns headed as errors, and any of tiny numbers that follows a radiogenic ratio."""
    found = []
    for heading in map(parse_heading, table.frame):
        column = heading.text
        if column in settled or heading.axis or not _has_numbers(table, column):
            continue
        follows = not heading.isotope and left_of(table, column) in radiogenic
        if (heading.error and not heading.kind) or (follows and _is_small(table, column)):
            found.append(column)
    return found
