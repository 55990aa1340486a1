"""Which of a table's specimens are one person or animal, and in what order they formed."""

import re
from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
import pandas as pd

from isoscape.assignment.locality.series import MOST_SAMPLES
from isoscape.assignment.locality.sites import NamedSite
from isoscape.assignment.measurements.specimens import Specimen
from isoscape.errors import IsoscapeError, option
from isoscape.samples.columns import with_numbers
from isoscape.tables import Roles, Table, stated_labels

_INDIVIDUALS = (
    *("individual id", "skeleton id", "animal id", "person id"),
    *with_numbers(("individual", "skeleton", "person", "individu", "individuum", "individuo")),
)
_TEETH = ("tooth", "tooth type", "molar")
_STEPS = ("order", "sequence", "increment")
_CROWNS = ("D", "M1", "I1", "I2", "C", "C1", "P1", "P3", "P2", "P4", "M2", "M3")
"""People's teeth, in the order in which their crowns are finished. D is any milk tooth."""
_TOOTH = re.compile(r"(?:UPPER|LOWER|LEFT|RIGHT|[ULR])*(?:(D)[ULR]*[IMCP]\d?|([IMCP]\d?))[ULR]*")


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
    """Each specimen by itself, and no roles, unless the user or a heading says otherwise.

    `table` has a row for each specimen. Namesakes at two sites are two individuals.
    """
    heading = table.column(column) if column else next(iter(table.matches(_INDIVIDUALS)), None)
    names = (
        stated_labels(table.frame[heading]).tolist() if heading else _names(table, specimens, order)
    )
    members = defaultdict[tuple[NamedSite, str | int], list[int]](list)
    for at, (site, name) in enumerate(zip(sites, names, strict=True)):
        members[site, name or at].append(at)
    if len(members) == len(specimens) and not (column or order):
        return [
            Individual(it.id, site, (it,), ("",)) for it, site in zip(specimens, sites, strict=True)
        ], {}
    in_series = np.zeros(len(specimens), bool)
    in_series[[at for rows in members.values() if rows[1:] for at in rows]] = True
    keys, roles = _order_keys(table, order, in_series)
    steps = (
        table.frame[[*roles]].agg(" ".join, axis=1).tolist()
        if roles
        else _own_steps(table, specimens)
    )
    numbers, found = _numbers(table, [*roles]), []
    for (site, name), rows in members.items():
        rows.sort(key=keys.__getitem__)
        _check_series(table, name, [keys[at] for at in rows], is_named=bool(heading))
        found.append(
            Individual(
                name if isinstance(name, str) else specimens[name].id,
                site,
                tuple(specimens[at] for at in rows),
                tuple(steps[at] for at in rows),
                None if numbers is None else tuple(numbers[rows]),
                ", ".join(roles),
            )
        )
    return found, roles | ({heading: ("individual", "")} if heading else {})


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


def _own_steps(table: Table, specimens: Sequence[Specimen]) -> list[str]:
    ids = [it.id for it in specimens]
    return ids if len(set(ids)) == len(ids) else [table.place(it.row) for it in specimens]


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


def _order_keys(
    table: Table, order: Sequence[str], needed: np.ndarray
) -> tuple[list[tuple], Roles]:
    """Two teeth of one animal are not interleaved, so a column of teeth comes first unasked."""
    asked = [table.column(it) for it in order]
    for heading in asked:
        cells = table.frame[heading]
        table.refuse(cells[needed & (stated_labels(cells) == "")], "gives no order; fill it in")
    usual = [*table.matches(_TEETH)[:1], *([] if asked else table.matches(_STEPS)[:1])]
    whole = [
        it
        for it in usual
        if it not in asked and stated_labels(table.frame[it])[needed].ne("").all()
    ]
    ranks = {it: _ranks(table, it, needed) for it in [*whole, *asked]}
    keys = zip(*(rank for rank, _ in ranks.values()), strict=True) if ranks else [()] * len(needed)
    return [*keys], {heading: ("order", how) for heading, (_, how) in ranks.items()}


def _ranks(table: Table, heading: str, needed: np.ndarray) -> tuple[pd.Series, str]:
    cells, numbers = stated_labels(table.frame[heading]), table.numbers(heading, strict=False)
    if (are_numbers := numbers[needed].notna()).all():
        return numbers.fillna(0), "rising"
    if are_numbers.mean() > 0.5:
        table.refuse(cells[needed & numbers.isna()], "is no number, as the others are; correct it")
    if (crowns := cells.map(_crown))[needed].notna().all():
        return crowns.fillna(0), "teeth, as their crowns form"
    if cells[needed].str.fullmatch(r"\d{4}-\d\d(-\d\d.*)?").all():
        return cells, "by date"
    parts = cells.str.extract(r"^(\D*)(\d+)$")
    if parts[1][needed].notna().all() and parts[0][needed].str.casefold().nunique() == 1:
        return parts[1].astype(float).fillna(0), "by the numbers in its names"
    return pd.Series(pd.factorize(cells)[0]), "as its names first appear"


def _crown(label: str) -> float:
    found = _TOOTH.fullmatch(re.sub(r"[\W_]", "", label.upper()).replace("PM", "P"))
    tooth = found and (found[1] or found[2])
    return _CROWNS.index(tooth) if tooth in _CROWNS else np.nan


def _numbers(table: Table, order: Sequence[str]) -> np.ndarray | None:
    return table.numbers(order[0], strict=False).to_numpy() if len(order) == 1 else None
