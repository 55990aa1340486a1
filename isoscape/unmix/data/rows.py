"""A sediment table's rows as numbers: tracers, their errors, and their concentrations."""

from collections.abc import Collection, Mapping
from dataclasses import dataclass, replace
from typing import Any, Self

import numpy as np
import pandas as pd
from scipy.special import ndtr, stdtrit

from isoscape.errors import IsoscapeError
from isoscape.tables import Heading, Roles, Table, label_key, parse_heading
from isoscape.tables.uncertainties import UnclearErrorKind, one_sd
from isoscape.unmix.data.cells import Readings, read_cells
from isoscape.unmix.data.groups import read_groups
from isoscape.unmix.data.headings import sort_headings

EXCLUDED = "you excluded it"

_COUNTING = "it numbers the rows"
_NAMES = ("sample name", "sample id", "sample", "name", "id", "code", "igsn")
_BY_ROW = (
    "groups",
    "names",
    "values",
    "limits",
    "sds",
    "contents",
    "content_sds",
    "numbers",
    "counts",
)


@dataclass(frozen=True)
class Rows:
    """Some rows of a table, indexed by row number, with a column per tracer.

    `headings` gives each tracer's heading. `numbers` has every column with numbers, by heading.
    """

    table: Table
    headings: Mapping[str, str]
    groups: pd.Series
    names: pd.Series
    values: pd.DataFrame
    limits: pd.DataFrame
    sds: pd.DataFrame
    contents: pd.DataFrame
    content_sds: pd.DataFrame
    numbers: pd.DataFrame
    counts: pd.Series
    ignored: Mapping[str, str]
    roles: Roles

    def take(self, kept: pd.Series) -> Self:
        """Only the rows that `kept` marks."""
        frames: dict[str, Any] = {name: getattr(self, name)[kept] for name in _BY_ROW}
        return replace(self, **frames)

    def spelt_as(self, other: "Rows") -> Self:
        """With each tracer called as in another file, where one has δ13C and the other d13C."""
        theirs = {parse_heading(it).meaning: it for it in other.values if it not in self.values}
        ours = (it for it in self.values if it not in other.values)
        names = {it: theirs.pop(key) for it in ours if (key := parse_heading(it).meaning) in theirs}
        frames: dict[str, Any] = {
            name: getattr(self, name).rename(columns=names) for name in ("values", "limits", "sds")
        }
        headings = {names.get(tracer, tracer): it for tracer, it in self.headings.items()}
        return replace(self, headings=headings, **frames)

    @property
    def known(self) -> pd.DataFrame:
        """Where a tracer is measured, or known to lie below a limit."""
        return self.values.notna() | self.limits.notna()

    @property
    def are_summaries(self) -> bool:
        """Whether each row stands for all the samples of its source."""
        return self.groups.is_unique and bool(self.counts.notna().any())


def read_rows(
    table: Table, group: str | None, sample: str | None = None, aside: Collection[str] = ()
) -> Rows:
    """Read a table whose sources are named under `group`. Nothing set `aside` is a tracer."""
    frame = table.frame
    found = (it for spelling in _NAMES for it in table.matches([spelling]) if it != group)
    sample = table.column(sample) if sample else next(found, None)
    statistic = table.find(["statistic", "stat"])
    labels = {group: "group", sample: "id", statistic: "statistic"}
    headings = sort_headings([it for it in frame if it not in labels and it not in table.filters])
    if headings.count and _holds_fractions(frame[headings.count]):
        headings = replace(headings, count=None)
    groups = read_groups(table, group)
    errors = [name for owned in headings.errors.values() for name in owned]
    cells = _read_columns(
        table, [it for it in frame if it not in (*labels, *errors)], groups, aside
    )
    tracers = {tracer: name for tracer, name in headings.values.items() if name in cells}
    if sample is None and frame.columns[0] not in (*labels, *cells) and frame.iloc[:, 0].is_unique:
        labels[sample := frame.columns[0]] = "id"
    counts = table.numbers(headings.count) if headings.count else pd.Series(np.nan, frame.index)
    roles = {
        name: (role, "") for name, role in (labels | {headings.count: "count"}).items() if name
    }
    roles |= {it: ("concentration", f"weights {ratio}") for ratio, it in headings.contents.items()}
    sds = {}
    for name in (*tracers.values(), *headings.contents.values()):
        own = {it: said for it, said in headings.errors.get(name, {}).items() if it not in aside}
        sds[name], read = _read_errors(table, name, {} if name in aside else own, counts)
        roles |= read

    def by_tracer(columns: Mapping[str, str], series: Mapping[str, pd.Series]) -> pd.DataFrame:
        chosen = {tracer: series[name] for tracer, name in columns.items() if name in series}
        return pd.DataFrame(chosen, frame.index, dtype=float)

    roughly = {name: it.roughly for name, it in cells.items()}
    rows = Rows(
        table,
        tracers,
        groups,
        names=frame[sample] if sample else pd.Series("", frame.index),
        values=by_tracer(tracers, {name: it.values for name, it in cells.items()}),
        limits=by_tracer(tracers, {name: it.limits for name, it in cells.items()}),
        sds=by_tracer(tracers, sds),
        contents=by_tracer(headings.contents, roughly),
        content_sds=by_tracer(headings.contents, sds),
        numbers=pd.DataFrame(roughly, frame.index, dtype=float),
        counts=counts,
        ignored={name: why for name, why in headings.ignored.items() if name in cells}
        | _written_as_text(
            table,
            {it: name for it, name in headings.values.items() if name not in (*cells, *labels)},
        )
        | {it: _COUNTING for it in frame.columns[:1] if it in tracers and _counts_rows(roughly[it])}
        | {tracer: EXCLUDED for tracer, name in tracers.items() if name in aside},
        roles=roles,
    )
    return _fold_statistics(rows, statistic) if statistic else rows


def _holds_fractions(cells: pd.Series) -> bool:
    """Whether a "sample size" is that of the grains, as in "< 63 µm", and no count of samples."""
    return bool(cells.str.contains(r"[<>≤≥]|\d ?[µμum]m|\d ?[-\u2013] ?\d").any())


def _counts_rows(numbers: pd.Series) -> bool:
    """Whether a column runs 1, 2, 3 and so on, as the row names that R saves do."""
    return len(numbers) > 5 and numbers.iloc[0] in (0, 1) and (np.diff(numbers) == 1).all()


def _written_as_text(table: Table, columns: Mapping[str, str]) -> dict[str, str]:
    """Columns of measurements with more in each cell, as in "5.2 ± 0.3" or "12 ppm"."""
    cells = {tracer: table.frame[name] for tracer, name in columns.items()}
    annotated = {
        it: found[found.str.match(r"-?\d[\d.,]*(?: |±|\(|%)")] for it, found in cells.items()
    }
    return {
        tracer: f"its cells hold more than a number, as in {found.iloc[0][:30]!r}; leave only that"
        for tracer, found in annotated.items()
        if 2 * len(found) > len(table.frame)
    }


def _read_columns(
    table: Table, headings: list[str], groups: pd.Series, aside: Collection[str]
) -> dict[str, Readings]:
    found = {}
    for heading in headings:
        try:
            found[heading] = read_cells(table, heading, groups)
        except IsoscapeError:
            if heading not in aside and not parse_heading(heading).kind:
                raise
    return {heading: cells for heading, cells in found.items() if cells}


def _read_errors(
    table: Table, value: str, errors: Mapping[str, Heading], counts: pd.Series
) -> tuple[pd.Series, Roles]:
    """One SD of the samples that each row stands for, from any number of columns that agree."""
    sds, roles = pd.Series(np.nan, table.frame.index), Roles()
    for column, said in errors.items():
        try:
            more, how = one_sd(table, column, value, said)
        except UnclearErrorKind as error:
            raise IsoscapeError(
                f"{error}; head it '{value} SD' or '{value} RSD (%)', or leave it out with "
                f"{table.option('exclude')}."
            ) from None
        cells = table.frame[column]
        if more.isna().any():
            unread = (
                more.isna()
                & cells.str.match(r"[.,]?\d")
                & table.numbers(value, strict=False).notna()
            )
            table.refuse(cells[unread], "is not a number; correct it or leave the cell empty")
        if (more < 0).any():
            more = more.mask(cells.str.fullmatch(r"-9{3,}([.,][09]*)?"))
        for row in more.index[more < 0]:
            raise IsoscapeError(f"{table.name}, {table.place(row)}: the SD of {value} is negative.")
        more *= _to_spread(said, counts)
        if roles and ((sds - more).abs() > 0.1 * sds).any():
            raise IsoscapeError(
                f"{table.name}: {next(iter(errors))!r} and {column!r} could both be the error of "
                f"{value}; leave one out with {table.option('exclude')}."
            )
        sds = sds.fillna(more)
        roles[column] = "error", how
    return sds, roles


def _to_spread(said: Heading, counts: pd.Series) -> pd.Series | float:
    """An SE or an interval is that of the mean of a row's samples."""
    if said.error is None or said.error.statistic not in ("SE", "CI"):
        return 1.0
    several = counts.where(counts >= 2)
    factor = np.sqrt(several)
    if said.error.statistic == "CI":
        factor *= said.error.times / stdtrit(several - 1, ndtr(said.error.times))
    return factor.fillna(1.0)


def _fold_statistics(rows: Rows, column: str) -> Rows:
    """Turn a row of means and a row of SDs for each group into one row."""
    statistic = rows.table.frame[column].map(label_key)
    for label, found in statistic.groupby(rows.groups):
        if sorted(found) != ["mean", "sd"]:
            raise IsoscapeError(
                f"{rows.table.name}, {rows.table.place(found.index[0])}: {label} needs one row "
                f"with {column} 'mean' and one with 'sd', not {', '.join(found)}."
            )
    means, sds = rows.take(statistic == "mean"), rows.take(statistic == "sd")
    paired = sds.values.set_axis(sds.groups).loc[means.groups]
    return replace(means, sds=paired.set_axis(means.values.index))
