"""Which source each row of a sediment table belongs to, and which rows are targets."""

import re
from dataclasses import replace

import pandas as pd

from isoscape.errors import IsoscapeError
from isoscape.tables import (
    Sheets,
    Table,
    TableSource,
    Where,
    label_key,
    parse_heading,
    read_table,
    spelt_alike,
)
from isoscape.tables.cells import plain, readings
from isoscape.tables.reading import keep_rows
from isoscape.tables.workbooks import SeveralSheetsError
from isoscape.unmix.data.headings import are_means

_GROUPS = ("class", "group", "source", "sources", "samples", "source group", "land use", "type")
_TARGETS = ("target", "targets", "mixture", "mixtures", "mix", "sediment", "sediments", "spm")
_NUMBER = r"(?:[ _#.-]*\d+[a-z]?|[ _-][a-z])"
_NUMBERED = rf"(?:target|mixture|mix)s?{_NUMBER}"
_ALSO_TARGETS = (
    rf"(?:(?:target|suspended) sediments?|(?:target|sediment) samples?|sediment|spm){_NUMBER}?"
)
_MADE = rf"(?:lab|laboratory|artificial|known|test|virtual)[ _.-]*mix(?:ture|e)?s?{_NUMBER}?"
_CONTROLS = (
    r"(?:qa[ /_-]?qc|qc|quality control|[cs]rm|blank|standard|(?:certified )?reference material)"
    rf"s?(?: samples?)?{_NUMBER}?"
)
_MOST_FRACTIONS = 6


def _words(label: str) -> str:
    """A label as the patterns of usual names expect it."""
    return re.sub(r"(?<=\d)[.,]0$|\.$", "", plain(label).casefold())


def open_table(
    source: TableSource, sheet: Sheets, where: Where, encoding: str | None, group: str | None
) -> Table:
    """Read a table, joining sheets that hold a source each, or the sources and the targets."""
    try:
        table, is_asked = read_table(source, sheet, encoding=encoding), True
    except SeveralSheetsError as error:
        table, is_asked = read_table(source, error.sheets), False
    # Sheets that each name the same source are whole tables, as of two size fractions.
    if table.sheets and (not is_asked or are_means(list(table.frame))):
        column = _usual_group(table) if group is None else table.column(group)
        named = table.frame[table.frame[column] != ""] if column else table.frame[:0]
        if column and (named.groupby(column)[named.columns[-1]].nunique() > 1).any():
            raise IsoscapeError(
                f"{table.name} has data on the sheets "
                f"{', '.join(map(repr, table.sheets))}, which name the same sources; choose with "
                f"{table.option('sheet')}, or if they are simmr's, call them Targets, Sources and "
                "TEFs."
            )
    return keep_rows(table, where)


def _usual_group(table: Table) -> str | None:
    return table.find(_GROUPS, "group")


def group_column(table: Table, group: str | None) -> tuple[Table, str]:
    """The column that names the sources, with the sheet's name where a sheet leaves it empty."""
    found = _usual_group(table) if group is None else table.column(group)
    if table.sheets:
        sheets = table.frame.iloc[:, -1]
        if found is None:
            return table, str(sheets.name)
        labels = table.frame[found]
        unlabelled = (labels == "").groupby(sheets).transform("all")
        filled = table.frame.assign(**{found: labels.mask(unlabelled, sheets)})
        return replace(table, frame=filled), found
    if found is None and not _is_fingerpro(table):
        raise IsoscapeError(
            f"{table.name}: no column is called Class, Group or Source; name the one that holds "
            f"each row's source with {table.option('group')}, or give MixSIAR's source file with "
            f"{table.option('sources')}."
        )
    return table, found or table.frame.columns[0 if _ids_are_groups(table) else 1]


def source_column(table: Table, group: str | None, site: str | None) -> tuple[Table, str]:
    """The same for a file of sources alone, where it is the first column unless headed as usual."""
    if group or table.sheets or _usual_group(table):
        return group_column(table, group)
    return table, next(name for name in table.frame if name != site)


def _is_fingerpro(table: Table) -> bool:
    return len(table.frame.columns) > 2 and table.frame.columns[0].casefold() == "id"


def _ids_are_groups(table: Table) -> bool:
    """FingerPro's table of means has the sources under `id`, and a tracer next."""
    ids, second = (table.numbers(name, strict=False) for name in table.frame.columns[:2])
    return f"D{second.name}" in table.frame or (second.notna().all() and ids.isna().any())


def read_groups(table: Table, group: str | None) -> pd.Series:
    """Read the groups, each in one spelling."""
    if group is None:
        return pd.Series("", table.frame.index)
    labels = table.frame[group]
    for row in labels.index[labels == ""]:
        # A row of units, or a note, is left out later for having no measurement.
        if any(map(readings, table.frame.loc[row])):
            raise IsoscapeError(
                f"{table.name}, {table.place(row)}: {group} is empty; name the row's source, or "
                "remove the row."
            )
    return spelt_alike(labels)


def find_targets(
    table: Table, groups: pd.Series, target: str | None
) -> tuple[pd.Series, list[str]]:
    """Which rows are targets, and a note if that is a guess."""
    notes, labels = [], set(groups)

    def matching(pattern: str) -> set[str]:
        return {label for label in labels if re.fullmatch(pattern, _words(label))}

    def called(name: str) -> set[str]:
        return {label for label in labels if label_key(label) == label_key(name)}

    if target is None:
        wanted = matching("|".join([*_TARGETS, _NUMBERED])) or matching(_ALSO_TARGETS)
        wanted = wanted or matching(_MADE)
        if not wanted and _is_fingerpro(table) and not table.sheets:
            last = groups.unique()[-1]
            wanted = {last}
            notes.append(f"The last group, {last}, is taken as the target, as in FingerPro.")
    else:
        names = [target] if called(target) else [it.strip() for it in target.split(",")]
        found = [called(it) or matching(re.escape(_words(it)) + _NUMBER) for it in names]
        wanted = set().union(*found) if all(found) else set()
    if not wanted:
        asked = "Target or Mixture" if target is None else repr(target)
        raise IsoscapeError(
            f"{table.name}: no group is called {asked}; give {table.option('target')} one of "
            f"{', '.join(groups.unique()[:12])}, or another column with {table.option('group')}."
        )
    return groups.isin(wanted), notes


def find_sources(
    table: Table, groups: pd.Series, is_target: pd.Series
) -> tuple[pd.Series, list[str]]:
    """Which other rows are sources, with a note on the laboratory's own mixtures and controls."""
    folded, patterns = groups.map(_words), [_MADE, _CONTROLS, _NUMBERED, "targets?"]
    if folded[is_target].str.fullmatch(_MADE).all():
        patterns += [*_TARGETS, _ALSO_TARGETS]
    neither = folded.str.fullmatch(f"(?:{'|'.join(patterns)})") & ~is_target
    if not neither.any():
        return ~is_target, []
    note = (
        f"By their names, these groups are no sources, so their {neither.sum()} rows are left out: "
        f"{', '.join(groups[neither].unique())}. To unmix one, give it to {table.option('target')}."
    )
    return ~is_target & ~neither, [note]


def check_one_fraction(table: Table, groups: pd.Series, aside: set[str]) -> None:
    """Refuse a table in which the same sources were measured in several size fractions."""
    for heading in map(parse_heading, table.frame):
        is_named = heading.kind == "size" and {"fraction", "size"} & {*heading.words}
        if not is_named or heading.text in aside or heading.text in table.filters:
            continue
        cells = table.frame.loc[groups.index, heading.text]
        shared = groups[cells != ""].groupby(cells).nunique() > 1
        if 2 <= shared.sum() == len(shared) <= _MOST_FRACTIONS:
            raise IsoscapeError(
                f"{table.name}: {heading.text!r} holds the fractions {', '.join(shared.index)}; "
                f"choose one with {table.option('where')}."
            )
