"""What some layouts add: sources for each site, fingR's metadata and MixSIAR's discrimination."""

from dataclasses import replace

import numpy as np
import pandas as pd

from isoscape.errors import IsoscapeError
from isoscape.tables import Table, label_key, list_columns, spelt_alike
from isoscape.unmix.data.fingerprints import Fingerprints
from isoscape.unmix.data.headings import sort_headings
from isoscape.unmix.data.rows import Rows, read_rows

_EVERY_SOURCE = ("", "all", "allsources", "any", "every")


def join_metadata(table: Table, metadata: Table) -> tuple[Table, pd.DataFrame]:
    """Bring in the labels of fingR's metadata file, and list its columns. It gives no tracers."""
    keys = [name for name in table.frame if name in metadata.frame]
    if not keys:
        raise IsoscapeError(f"{table.name} and {metadata.name} share no column to join them on.")
    lookup = metadata.frame.set_index(keys)
    for row in metadata.frame.index[lookup.index.duplicated()]:
        raise IsoscapeError(f"{metadata.name}, row {row}: the sample is listed twice; keep one.")
    for row in table.frame.index[~table.frame.set_index(keys).index.isin(lookup.index)]:
        raise IsoscapeError(
            f"{table.name}, {table.place(row)}: {metadata.name} has no row with the same "
            f"{' and '.join(keys)}; add one."
        )
    numeric = [
        heading
        for heading in sort_headings(list(lookup.columns)).values.values()
        if metadata.numbers(heading, strict=False).notna().mean() > 0.5
    ]
    labels = lookup.drop(columns=numeric)
    roles = dict.fromkeys(keys, ("key", "")) | dict.fromkeys(labels, ("joined", ""))
    return replace(table, frame=table.frame.join(labels, on=keys)), list_columns(metadata, roles)


def with_discrimination(
    data: Fingerprints, table: Table, sources: Rows
) -> tuple[Fingerprints, pd.DataFrame]:
    """Add what each source's tracers gain on the way into a target, and list the file's columns.

    One row that names no source serves them all.
    """
    first = table.frame.columns[0]
    unnamed = len(table.frame) == 1 and table.numbers(first, strict=False).notna().all()
    rows = read_rows(table, None if unnamed else first).spelt_as(sources)
    labels, order = rows.groups.map(label_key), [label_key(source) for source in data.sources]
    if len(labels) == 1 and labels.iloc[0] in _EVERY_SOURCE:
        order = [labels.iloc[0]] * len(order)
    for source, label in zip(data.sources, order, strict=True):
        if (labels == label).sum() != 1:
            raise IsoscapeError(f"{table.name} needs exactly one row for the source {source}.")
    for tracer in data.tracers:
        is_there = tracer in rows.values and rows.values[tracer].notna().all()
        if not (is_there and (rows.sds[tracer] >= 0).all()):
            raise IsoscapeError(f"{table.name} needs Mean{tracer} and SD{tracer} in every row.")
    offsets, sds = (
        frame.set_axis(labels).loc[order, data.tracers].set_axis(data.means.index)
        for frame in (rows.values, rows.sds)
    )
    roles = rows.roles | {rows.headings[tracer]: ("discrimination", "") for tracer in data.tracers}
    return data.changed(offsets=offsets, offset_sds=sds), list_columns(table, roles)


def split_sites(sources: Rows, targets: Rows, column: str) -> dict[str, Rows]:
    """The sources at each target's site, which must have them all."""
    ours, theirs = (_sites(rows, column) for rows in (sources, targets))
    found = {}
    for row, site in theirs.drop_duplicates().items():
        found[site] = sources.take(ours.map(label_key) == label_key(site))
        if lacking := sorted({*sources.groups} - {*found[site].groups}):
            raise IsoscapeError(
                f"{targets.table.name}, {targets.table.place(row)}: {sources.table.short_name} "
                f"has no {lacking[0]} where {column} is {site!r}; give every source at every site."
            )
    return found


def _sites(rows: Rows, column: str) -> pd.Series:
    cells = rows.table.frame.loc[rows.groups.index, rows.table.column(column)]
    rows.table.refuse(cells[cells == ""], "is empty; name the row's site")
    return spelt_alike(cells)


def pool_sites(sources: Rows, sites: list[Rows]) -> Rows:
    """Each source over the targets' sites: its samples, or the summary that they would give."""
    used = pd.Series(
        sources.groups.index.isin(np.concatenate([it.groups.index for it in sites])),
        sources.groups.index,
    )
    sources = sources.take(used)
    if not sites[0].are_summaries:
        return sources
    counts, groups = sources.counts, sources.groups

    def total(frame: pd.DataFrame) -> pd.DataFrame:
        return (
            frame.groupby(groups)
            .transform("sum")
            .where(frame.notna().groupby(groups).transform("all"))
        )

    size = counts.groupby(groups).transform("sum")

    def mean(frame: pd.DataFrame) -> pd.DataFrame:
        return (
            total(frame.mul(counts, axis="index")).div(size, axis="index")
            if frame.shape[1]
            else frame
        )

    def spread(means: pd.DataFrame, sds: pd.DataFrame) -> pd.DataFrame:
        if not means.shape[1]:
            return means
        within = (sds.reindex_like(means) ** 2).mul(counts - 1, axis="index")
        between = ((means - mean(means)) ** 2).mul(counts, axis="index")
        return total(within + between).div(size - 1, axis="index") ** 0.5

    values = sources.values.fillna(sources.limits / 2)
    pooled = replace(
        sources,
        values=mean(values),
        limits=sources.limits * np.nan,
        sds=spread(values, sources.sds.fillna(sources.limits / np.sqrt(12))),
        contents=mean(sources.contents),
        content_sds=spread(sources.contents, sources.content_sds),
        numbers=mean(sources.numbers),
        counts=size,
    )
    return pooled.take(~groups.duplicated())
