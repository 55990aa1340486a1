"""The further files of other tools: fingR's metadata, and MixSIAR's discrimination factors."""

from dataclasses import replace

import pandas as pd

from isoscape.errors import IsoscapeError
from isoscape.tables import Table, label_key, list_columns
from isoscape.unmix.data.fingerprints import Fingerprints
from isoscape.unmix.data.headings import sort_headings
from isoscape.unmix.data.rows import Rows, read_rows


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
    """Add what each source's tracers gain on the way into a target, and list the file's columns."""
    rows = read_rows(table, table.frame.columns[0]).spelt_as(sources)
    labels = rows.groups.map(label_key)
    for source in data.sources:
        if (labels == label_key(source)).sum() != 1:
            raise IsoscapeError(f"{table.name} needs exactly one row for the source {source}.")
    for tracer in data.tracers:
        is_there = tracer in rows.values and rows.values[tracer].notna().all()
        if not (is_there and (rows.sds[tracer] >= 0).all()):
            raise IsoscapeError(f"{table.name} needs Mean{tracer} and SD{tracer} in every row.")
    order = [label_key(source) for source in data.sources]
    offsets, sds = (
        frame.set_axis(labels).loc[order, data.tracers].set_axis(data.means.index)
        for frame in (rows.values, rows.sds)
    )
    roles = rows.roles | {rows.headings[tracer]: ("discrimination", "") for tracer in data.tracers}
    return replace(data, offsets=offsets, offset_sds=sds), list_columns(table, roles)
