"""Which of a table's specimens are one person or animal."""

import re
import warnings
from collections import defaultdict
from collections.abc import Iterable, Sequence
from dataclasses import dataclass

import numpy as np
import pandas as pd

from isoscape.assignment.locality.series import MOST_SAMPLES
from isoscape.assignment.locality.sites import NamedSite
from isoscape.assignment.locality.steps import SampleOrder, teeth_column
from isoscape.assignment.measurements.specimens import Specimen
from isoscape.errors import IsoscapeError, IsoscapeWarning, option
from isoscape.samples.columns import with_numbers
from isoscape.tables import Roles, Table, stated_labels

_INDIVIDUALS = (
    *("individual id", "skeleton id", "animal id"),
    *with_numbers(("individual", "skeleton", "individu", "individuum", "individuo")),
)


@dataclass(frozen=True, eq=False)
class Individual:
    """Its samples in their order, each with what the table calls that step."""

    name: str
    site: NamedSite
    specimens: tuple[Specimen, ...]
    steps: tuple[str, ...]
    positions: tuple[float, ...] | None = None
    """The steps as numbers, if they are."""
    order: str = ""
    """The headings of the steps."""


def read_individuals(
    table: Table,
    specimens: Sequence[Specimen],
    sites: Sequence[NamedSite],
    column: str | None,
    order: Sequence[str] = (),
) -> tuple[list[Individual], Roles]:
    """Each specimen by itself, and no roles, unless the user or the table says otherwise.

    `table` has a row for each specimen.
    """
    heading, is_asked = individual_column(table, specimens, column), bool(column or order)
    names = stated_labels(table.frame[heading]) if heading else _names(table, specimens, order)
    members, in_series = members_of(sites, names), np.zeros(len(specimens), bool)
    in_series[[at for rows in members.values() if rows[1:] for at in rows]] = True
    tissues = _two_tissues(table, in_series, order)
    if tissues and not is_asked:
        message = (
            f"{table.name}: {tissues!r} has enamel beside dentine or bone, so each row is counted "
            f"by itself. To count individuals, keep the enamel with {option('where')}."
        )
        warnings.warn(message, IsoscapeWarning, stacklevel=2)
    if not is_asked and (tissues or not in_series.any()):
        return [
            Individual(it.id, site, (it,), ("",)) for it, site in zip(specimens, sites, strict=True)
        ], {}
    _check_names(table, heading, in_series, tissues)
    steps, found = SampleOrder.read(table, [it.id for it in specimens], order, in_series), []
    for (site, name), rows in members.items():
        rows.sort(key=steps.keys.__getitem__)
        _check_series(table, name, [steps.keys[at] for at in rows], is_named=bool(heading))
        found.append(
            Individual(
                name if isinstance(name, str) else specimens[name].id,
                site,
                tuple(specimens[at] for at in rows),
                tuple(steps.names[at] for at in rows),
                None if steps.numbers is None else tuple(steps.numbers[rows]),
                ", ".join(steps.roles),
            )
        )
    return found, steps.roles | ({heading: ("individual", "")} if heading else {})


def individual_column(table: Table, specimens: Sequence[Specimen], given: str | None) -> str | None:
    """The user's; or one of a usual heading; or the ids, if they repeat only with other teeth."""
    if given:
        return table.column(given)
    if usual := table.matches(_INDIVIDUALS):
        return usual[0]
    ids, teeth = [it.id for it in specimens], teeth_column(table)
    if not teeth or len({*zip(ids, table.frame[teeth], strict=True)}) < len(ids):
        return None
    return next((it for it in table.frame if table.frame[it].tolist() == ids), None)


def members_of(
    sites: Sequence[NamedSite], names: Iterable[str]
) -> dict[tuple[NamedSite, str | int], list[int]]:
    """Each individual's rows. Namesakes at two sites are two, and a row with no name is its own."""
    members = defaultdict[tuple[NamedSite, str | int], list[int]](list)
    for at, (site, name) in enumerate(zip(sites, names, strict=True)):
        members[site, name or at].append(at)
    return members


def _two_tissues(table: Table, in_series: np.ndarray, order: Sequence[str]) -> str | None:
    """A column that tells enamel from dentine or bone, unless the user orders by it."""
    for heading, cells in table.frame[in_series].items():
        words = " ".join(cells.unique()).casefold()
        if "enamel" in words and re.search("dentin|bone", words):
            return None if any(heading in table.matches([it]) for it in order) else str(heading)
    return None


def _check_names(
    table: Table, heading: str | None, in_series: np.ndarray, tissues: str | None
) -> None:
    if tissues:
        raise IsoscapeError(
            f"{table.name}: {tissues!r} has enamel beside dentine or bone, which burial changes, "
            f"so they do not make one life's history. Keep the enamel with {option('where')}, or "
            f"make the rest a baseline with {option('baseline_rows')}. To compare them all the "
            f"same, give that column in {option('order')}."
        )
    if heading and not in_series.any():
        cells = table.frame[heading]
        table.refuse(cells[cells == ""], "names nobody; fill in every row, also under merged cells")


def _names(table: Table, specimens: Sequence[Specimen], order: Sequence[str]) -> list[str]:
    """With an order and no column of individuals, ids that repeat name them, or all is one."""
    ids = [it.id for it in specimens]
    if not order:
        return [""] * len(ids)
    return (
        stated_labels(pd.Series(ids)).tolist()
        if len(set(ids)) < len(ids)
        else [table.path.stem if table.path else "series"] * len(ids)
    )


def _check_series(table: Table, name: object, keys: list[tuple], *, is_named: bool) -> None:
    if len(keys) > MOST_SAMPLES:
        raise IsoscapeError(
            f"{table.name}: {name!r} has {len(keys):,} samples, and the limit for one individual "
            f"is {MOST_SAMPLES:,}; average neighbouring readings first."
        )
    if not is_named and len(set(keys)) <= len(keys) * 2 / 3:
        raise IsoscapeError(
            f"{table.name}: many rows have the same {option('order')}, so they may be of several "
            f"individuals; give the column that names them with {option('individual')}."
        )
