"""Sources that differ from site to site."""

from dataclasses import replace

import numpy as np
import pandas as pd

from isoscape.errors import IsoscapeError
from isoscape.tables import label_key, spelt_alike
from isoscape.unmix.data.rows import Rows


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
