"""Read sources and targets from a row per sample, from summaries, or from the peers' files."""

import os
from collections.abc import Mapping, Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any

import pandas as pd

from isoscape.errors import IsoscapeError
from isoscape.formats.layout import MODELLED_FROM, RIVER_WATER
from isoscape.runtime.storage.addresses import location
from isoscape.tables import (
    SECOND_TABLE,
    Sheets,
    Table,
    TableSource,
    Where,
    list_columns,
    parse_heading,
    read_table,
)
from isoscape.tables.reading import keep_rows
from isoscape.tables.roles import UNUSED
from isoscape.unmix.data import screening, weighting
from isoscape.unmix.data.assembling import assemble, check_counts
from isoscape.unmix.data.fingerprints import Fingerprints, find_tracer, split_names
from isoscape.unmix.data.groups import (
    check_one_fraction,
    find_sources,
    find_targets,
    group_column,
    open_table,
    source_column,
)
from isoscape.unmix.data.headings import sort_headings
from isoscape.unmix.data.layouts import join_metadata, pool_sites, split_sites, with_discrimination
from isoscape.unmix.data.positions import target_positions
from isoscape.unmix.data.rows import Rows, read_rows
from isoscape.unmix.data.simmr import read_simmr


def read_fingerprints(
    table: TableSource,
    *,
    group: str | None = None,
    target: str | None = None,
    sample: str | None = None,
    sheet: Sheets = None,
    where: Where = None,
    encoding: str | None = None,
    exclude: Sequence[str] = (),
    sources: TableSource | None = None,
    sources_by: str | None = None,
    discrimination: TableSource | None = None,
    metadata: TableSource | None = None,
    ratios: Mapping[str, str | None] | None = None,
) -> Fingerprints:
    """Read every usable tracer of the sources and the targets.

    Parameters
    ----------
    table
        A file or DataFrame with sources and targets, or only the targets if `sources` is given.
    group
        The column that names each row's source. Found by itself when usual.
    target
        The label in that column that marks targets, or several with commas between.
    sample
        The column of sample names. Found by itself when usual.
    sheet
        A workbook's sheet, a list of them, or "all". A sheet for each source is found by itself,
        and so are simmr's.
    where
        The rows to keep, as in ``{"Fraction": "<63"}``.
    encoding
        For text that is not Unicode, such as "cp1250".
    exclude
        Columns that are not to be tracers.
    sources, discrimination
        MixSIAR's other two files.
    sources_by
        The column that names each row's site, where the sources differ by site.
    metadata
        fingR's second file, joined to `table` on the columns that they share.
    ratios
        For each isotope ratio, the column of its element's concentration, or None to mix it as a
        plain tracer. A ratio in a usual notation finds its concentration itself.

    Returns
    -------
    Fingerprints
        The sources and the targets.

    Examples
    --------
    >>> data = unmix.read_fingerprints("core/simulated_core.csv")
    >>> data.sources
    ['Cropland', 'Forest', 'Gullies']
    """
    given = (table, sources, discrimination, metadata)
    places = (location(it) for it in given if isinstance(it, str | os.PathLike))
    files = tuple(it.resolve() for it in places if isinstance(it, Path))
    listed, second, book = [], None, None if sources is not None else read_simmr(table, sheet)
    factors = None if book is None else book.discrimination
    if book is not None:
        main, second = _keep_in_both(book.targets, book.sources, where)
    elif sources is None:
        main = open_table(table, sheet, where, encoding, group)
    else:
        main = read_table(table, sheet, encoding=encoding)
        second = _named(open_table(sources, None, None, encoding, group), "the sources")
        main, second = _keep_in_both(main, second, where)
    if metadata is not None:
        main, columns = join_metadata(main, read_side_table(metadata, encoding))
        listed.append(columns)
    aside = _set_aside([main, second] if second else [main], split_names(exclude or ()), sources_by)
    if second is None:
        main, column = group_column(main, group)
        rows, notes = screening.without_stray_rows(read_rows(main, column, sample, aside))
        is_target, guessed = find_targets(main, rows.groups, target)
        is_source, neither = find_sources(main, rows.groups, is_target)
        source_rows, target_rows = rows.take(is_source), rows.take(is_target)
        notes += guessed + neither
    else:
        second, column = source_column(second, group, sources_by and second.column(sources_by))
        source_rows, notes = screening.without_stray_rows(read_rows(second, column, None, aside))
        target_rows = read_rows(main, None, sample, aside).spelt_as(source_rows)
        target_rows, more = screening.without_stray_rows(target_rows, source_rows)
        notes += more + ([] if book is None else book.notes)
    check_one_fraction(source_rows.table, source_rows.groups, aside)
    data = _combine(source_rows, target_rows, ratios or {}, sources_by)
    cells = [source_rows, target_rows] if second else [rows]
    notes += [note for it in cells for note in screening.note_cells(it, data.tracers)]
    if discrimination is not None:
        factors = _named(read_side_table(discrimination, encoding), "the discrimination factors")
    if factors is not None:
        data, columns = with_discrimination(data, factors, source_rows)
        listed.append(columns)
    columns = pd.concat([data.columns, *listed], ignore_index=True)
    columns = columns if book is None else book.as_saved(columns)
    data = data.changed(notes=(*notes, *data.notes), files=files, columns=columns)
    if book is not None and book.counts_assumed:
        data = data.changed(reading=replace(data.reading, counts_assumed=True))
    data = _as_dissolved(data) if second and _is_from_a_river(second) else data
    along = target_positions(data).title
    return data.with_role(along, "position") if along else data


def _is_from_a_river(sources: Table) -> bool:
    column = sources.find([MODELLED_FROM])
    return bool(column and (sources.frame[column] == RIVER_WATER).all())


def _as_dissolved(data: Fingerprints) -> Fingerprints:
    what = "water" if data.ratios else "dissolved strontium"
    note = (
        f"These are shares of the {what}, and not of the sediment. The sources are a river model's "
        "predictions, and their n is the number of reaches that it learnt from."
    )
    data = data.changed(dissolved=True, notes=(*data.notes, note))
    return data.with_role(MODELLED_FROM, "material")


def read_without(
    table: TableSource | Fingerprints, exclude: Sequence[str], **reading: Any
) -> Fingerprints:
    """Read a table, unless it has been read, and leave out some of its columns."""
    if not isinstance(table, Fingerprints):
        return read_fingerprints(table, exclude=exclude, **reading)
    if given := [name for name in reading if name not in ("group", "target")]:
        raise IsoscapeError(f"{table.name} has been read; give {given[0]} to read_fingerprints.")
    if not exclude:
        return table
    unwanted = {table.tracer(name) for name in split_names(exclude) if name not in table.left_out}
    data = table.with_tracers(name for name in table.tracers if name not in unwanted)
    if not data.tracers:
        raise IsoscapeError(f"{data.name} has no tracer left; exclude fewer.")
    return data


def read_side_table(source: TableSource, encoding: str | None) -> Table:
    """Read a table that goes with the fingerprints, such as that of discrimination factors."""
    return read_table(source, encoding=encoding, section=SECOND_TABLE)


def _keep_in_both(targets: Table, sources: Table, where: Where) -> tuple[Table, Table]:
    """A condition holds where its column is."""
    tables = [targets, sources]
    for column, values in (where or {}).items():
        having = [at for at, table in enumerate(tables) if table.matches([column])]
        for at in having or [0]:
            tables[at] = keep_rows(tables[at], {column: values})
    return tables[0], tables[1]


def _named(table: Table, name: str) -> Table:
    return table if table.path else replace(table, name=name)


def _set_aside(tables: Sequence[Table], exclude: Sequence[str], site: str | None) -> set[str]:
    """The headings of the columns that the user keeps from being tracers."""
    aside = {table.column(site) for table in tables if site}
    means = [sort_headings(list(table.frame)).values for table in tables] if exclude else []
    for name in exclude:
        found = {table.find([name]) for table in tables} | {it.get(name) for it in means}
        aside |= {it for it in found if it} or {tables[0].column(name)}
    return aside


def _combine(
    sources: Rows, targets: Rows, ratios: Mapping[str, str | None], sources_by: str | None
) -> Fingerprints:
    """Screen the tracers, weight the ratios, and assemble the sources, at each site and pooled."""
    sites = split_sites(sources, targets, sources_by) if sources_by else {"": sources}
    for site, rows in sites.items():
        check_counts(rows, f", where {sources_by} is {site!r}" if sources_by else "")
    left_out = screening.unusable_tracers(list(sites.values()), targets)
    if sources_by:
        left_out.pop(sources_by := targets.table.column(sources_by), None)
    tracers = [it for it in sources.values if it not in left_out and it not in sources.ignored]
    name = targets.table.short_name
    screening.check_any(name, tracers, left_out)
    asked = {find_tracer(name, it, tracers, left_out): ratios[it] for it in ratios}
    plain = {tracer for tracer, element in asked.items() if not element}
    for rows in (sources, targets):
        screening.check_ratios(rows, tracers, plain)
    chosen = weighting.choose_weights(sources, tracers, asked)
    sources = weighting.with_weights(sources, chosen, plain)
    left_out = weighting.unweighted(sources) | left_out
    tracers = [tracer for tracer in tracers if tracer not in left_out]
    screening.check_any(name, tracers, left_out)
    weighted = {ratio: heading for ratio, heading in chosen.items() if ratio in tracers}
    tracer_of = {heading: tracer for tracer, heading in sources.headings.items()}
    weighted_by = {ratio: tracer_of.get(it, it) for ratio, it in weighted.items()}

    def fingerprints(rows: Rows) -> Fingerprints:
        data = weighting.attach_weights(assemble(rows, targets, tracers), rows)
        return data.changed(left_out=left_out, weighted_by=weighted_by)

    if sources_by:
        sites = split_sites(sources, targets, sources_by)
        pooled = fingerprints(pool_sites(sources, list(sites.values())))
        own = {site: fingerprints(rows) for site, rows in sites.items()}
        data = replace(pooled, sources_by=sources_by, site_sources=own)
    else:
        data = fingerprints(sources)
    notes = (f"{ratio} is an isotope ratio, weighted by {it}." for ratio, it in weighted.items())
    tables = [targets] if sources.table is targets.table else [targets, sources]
    columns = pd.concat([_list_columns(rows, data, weighted) for rows in tables])
    return data.changed(notes=tuple(notes), columns=columns)


def _list_columns(rows: Rows, data: Fingerprints, weighted: Mapping[str, str]) -> pd.DataFrame:
    roles = {rows.headings.get(name, name): (UNUSED, why) for name, why in data.left_out.items()}
    roles |= {name: (UNUSED, why) for name, why in rows.ignored.items() if name not in roles}
    roles = {name: role for name, role in roles.items() if not _is_telling(name)}
    roles |= dict.fromkeys(data.properties.get("size", ()), ("size", ""))
    roles |= {heading: ("concentration", f"weights {ratio}") for ratio, heading in weighted.items()}
    for tracer in data.tracers:
        how = f"weighted by {weighted[tracer]}" if tracer in weighted else ""
        roles[rows.headings[tracer]] = "tracer", how
    if data.sources_by:
        roles[rows.table.column(data.sources_by)] = "site", ""
    return list_columns(rows.table, roles | rows.roles)


def _is_telling(name: str) -> bool:
    """Whether `list_columns` would itself point the column out, as an error or a coordinate."""
    heading = parse_heading(name)
    return bool(heading.error or (heading.axis and heading.kind))
