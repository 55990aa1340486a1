"""Which rows and tracers can be used, and a note on every cell that is no plain number."""

from collections.abc import Collection, Sequence

import pandas as pd

from isoscape.errors import IsoscapeError
from isoscape.tables.layout import SUMMARY_LABEL
from isoscape.unmix.data.headings import isotope_of
from isoscape.unmix.data.rows import Rows

_MOST_NAMED = 8


def without_stray_rows(rows: Rows, sources: Rows | None = None) -> tuple[Rows, list[str]]:
    """Leave out rows with no measurement, and a sheet's own means and SDs below its samples.

    What only one group has, such as the targets' load, or what the `sources` lack, is none.
    """
    measured = [tracer for tracer in rows.values if tracer not in rows.ignored]
    if sources is not None:
        measured = [tracer for tracer in measured if tracer in sources.values]
    else:
        groups = rows.known.groupby(rows.groups).any().sum()
        measured = [tracer for tracer in measured if groups[tracer] > 1]
    among_samples = rows.groups.groupby(rows.groups).transform("size") > 2
    strays = {
        "with no measurement": ~rows.known[measured].any(axis="columns"),
        "that sum up others": rows.names.str.fullmatch(SUMMARY_LABEL)
        & among_samples
        & rows.counts.isna(),
    }
    if strays["with no measurement"].all():
        return rows, []
    notes = [
        f"Rows of {rows.table.short_name} {why} are left out: "
        f"{_some([*map(rows.table.place, found.index[found])])}."
        for why, found in strays.items()
        if found.any()
    ]
    return rows.take(~pd.DataFrame(strays).any(axis="columns")), notes


def unusable_tracers(sites: Sequence[Rows], targets: Rows) -> dict[str, str]:
    """Give the reason for each column of numbers that cannot be a tracer, at any of the sites."""
    reasons = {
        name: why for name, why in targets.ignored.items() if _in_both(name, sites[0], targets)
    }
    for sources in sites:
        if not sources.are_summaries and sources.counts.notna().all():
            reasons["n"] = "its heading names a count of samples; write nitrogen as N or TN"
        for tracer in dict.fromkeys([*sources.values, *targets.values]):
            why = sources.ignored.get(tracer) or targets.ignored.get(tracer)
            if (
                why := why
                or _lack(sources, tracer, "sources")
                or _lack(targets, tracer, "targets")
                or _thin(sources, tracer)
            ):
                reasons.setdefault(tracer, why)
    return reasons


def _in_both(name: str, sources: Rows, targets: Rows) -> bool:
    """A depth that only the targets have could never be a tracer, so it needs no mention."""
    return (
        all(name not in it.numbers or it.numbers[name].notna().any() for it in (sources, targets))
        and name in sources.ignored
    )


def _lack(rows: Rows, tracer: str, who: str) -> str:
    if tracer in rows.values and (rows.values[tracer].count() or rows.limits[tracer].count()):
        return ""
    return f"the {who} in {rows.table.short_name} have no numbers for it"


def _thin(sources: Rows, tracer: str) -> str:
    """Why some source's spread of a tracer cannot be known."""
    known = sources.values[tracer].notna() | sources.limits[tracer].notna()
    if sources.values[tracer].isna().all():
        return "no source sample reaches its detection limit"
    if sources.are_summaries:
        spread = (sources.sds[tracer] >= 0) | sources.limits[tracer].notna()
        for row in known.index[~(known & spread)]:
            lacking = "SD for it (a number, 0 or more)" if known[row] else "mean for it"
            return f"{sources.table.place(row)} has no {lacking}"
    elif not known.all() and (counts := known.groupby(sources.groups).sum()).min() < 2:
        return f"{counts.idxmin()} has fewer than two values of it; fill some in"
    return ""


def check_ratios(rows: Rows, tracers: Sequence[str], plain: Collection[str]) -> None:
    """Refuse, by row, a value that its isotope ratio cannot take, unless it mixes as `plain`."""
    for tracer in tracers:
        if tracer not in plain and (isotope := isotope_of(tracer, tracers)):
            low, high = isotope.possible
            wrong = rows.values.index[(rows.values[tracer] < low) | (rows.values[tracer] > high)]
            rows.table.refuse(
                rows.table.frame.loc[wrong, rows.headings[tracer]],
                f"cannot be this isotope ratio ({low:g} to {high:g}); correct it or leave the "
                "cell empty",
            )


def check_any(name: str, tracers: Sequence[str], left_out: dict[str, str]) -> None:
    """Refuse a table with no tracer, and say why."""
    if not tracers:
        reasons = "".join(f"; {tracer}: {why}" for tracer, why in list(left_out.items())[:3])
        raise IsoscapeError(
            f"{name}: no column has numbers for every source and a target{reasons}."
        )


def note_cells(rows: Rows, tracers: Sequence[str]) -> list[str]:
    """Say where the non-detects and the gaps are, and what each cell holds."""
    kinds = {
        "Non-detects in {} are used as values below their limit": rows.limits[tracers].notna(),
        "Gaps in {} cost only their own cell": ~rows.known[tracers],
    }
    notes = []
    for opening, marked in kinds.items():
        found = marked.columns[marked.any()]
        if listed := [_cells(rows, tracer, marked.index[marked[tracer]]) for tracer in found]:
            notes.append(f"{opening.format(rows.table.short_name)}: {'; '.join(listed)}.")
    return notes


def _cells(rows: Rows, tracer: str, numbers: pd.Index) -> str:
    cells = rows.table.frame.loc[numbers, rows.headings[tracer]]
    named = [
        rows.table.place(row) + (f" ({cell[:20]})" if cell else "") for row, cell in cells.items()
    ]
    return f"{tracer} in {_some(named)}"


def _some(items: list[str]) -> str:
    more = len(items) - _MOST_NAMED
    return ", ".join(items[:_MOST_NAMED]) + (f" and {more} more" if more > 0 else "")
