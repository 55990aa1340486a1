"""Read sources and targets from a row per sample, from summaries, or from the peers' files."""

import os
import unicodedata
from collections.abc import Mapping
from dataclasses import dataclass, replace
from pathlib import Path

import numpy as np
import pandas as pd

from isoscape.errors import IsoscapeError, option
from isoscape.tables import Table, TableSource, read_table
from isoscape.unmix.data.fingerprints import Fingerprints
from isoscape.unmix.data.headings import GROUPS, NAMES, TARGETS, element_column, sort_headings


@dataclass(frozen=True)
class _Rows:
    """Some rows of a table as numbers, indexed by row number, with a column per tracer."""

    table: Table
    headings: Mapping[str, str]
    groups: pd.Series
    names: pd.Series
    values: pd.DataFrame
    sds: pd.DataFrame
    contents: pd.DataFrame
    content_sds: pd.DataFrame
    counts: pd.Series
    ignored: Mapping[str, str]

    def take(self, kept: pd.Series) -> "_Rows":
        return replace(
            self,
            groups=self.groups[kept],
            names=self.names[kept],
            values=self.values[kept],
            sds=self.sds[kept],
            contents=self.contents[kept],
            content_sds=self.content_sds[kept],
            counts=self.counts[kept],
        )

    @property
    def are_summaries(self) -> bool:
        return self.groups.is_unique and bool(self.counts.notna().any())


def read_fingerprints(
    table: TableSource,
    *,
    group: str | None = None,
    target: str | None = None,
    sample: str | None = None,
    sheet: str | None = None,
    sources: TableSource | None = None,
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
        The sheet of a workbook.
    sources, discrimination
        MixSIAR's other two files.
    metadata
        fingR's second file, joined to `table` on the columns that they share.
    ratios
        For each isotope ratio, the column of its element's concentration, or None to mix it as a
        plain tracer. 87Sr/86Sr, 143Nd/144Nd, d13C and d15N find their element themselves.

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
    main = read_table(table, sheet=sheet)
    notes: list[str] = []
    if metadata is not None:
        main = _join(main, read_table(metadata))
    if sources is None:
        rows = _parse(main, _group_column(main, group), sample)
        is_target = _find_targets(rows, target, notes)
        source_rows, target_rows = rows.take(~is_target), rows.take(is_target)
    else:
        second = read_table(sources)
        source_rows = _parse(second, second.column(group or second.frame.columns[0]), None)
        target_rows = _parse(main, None, sample)
    data = _assemble(source_rows, target_rows)
    given = (table, sources, discrimination, metadata)
    files = tuple(Path(it).resolve() for it in given if isinstance(it, str | os.PathLike))
    data = _weigh_ratios(replace(data, notes=tuple(notes), files=files), source_rows, ratios or {})
    return data if discrimination is None else _discriminate(data, read_table(discrimination))


def _join(table: Table, metadata: Table) -> Table:
    """Bring in the labels of fingR's metadata file. Its numbers are never tracers."""
    keys = [name for name in table.frame if name in metadata.frame]
    if not keys:
        raise IsoscapeError(f"{table.name} and {metadata.name} share no column to join them on.")
    lookup = metadata.frame.set_index(keys)
    if not lookup.index.is_unique:
        row = metadata.frame.index[lookup.index.duplicated()][0]
        raise IsoscapeError(f"{metadata.name}, row {row}: the sample is listed twice; keep one.")
    absent = table.frame.index[~table.frame.set_index(keys).index.isin(lookup.index)]
    if len(absent):
        raise IsoscapeError(
            f"{table.name}, row {absent[0]}: {metadata.name} has no row with the same "
            f"{' and '.join(keys)}; add one."
        )
    numeric = [
        heading
        for heading in sort_headings(list(lookup.columns)).values.values()
        if metadata.numbers(heading, strict=False).notna().all()
    ]
    return replace(table, frame=table.frame.join(lookup.drop(columns=numeric), on=keys))


def _is_fingerpro(table: Table) -> bool:
    return len(table.frame.columns) > 2 and table.frame.columns[0].casefold() == "id"


def _group_column(table: Table, group: str | None) -> str:
    if group is not None:
        return table.column(group)
    found = next(filter(None, (table.find([spelling]) for spelling in GROUPS)), None)
    if found is None and not _is_fingerpro(table):
        raise IsoscapeError(
            f"{table.name}: no column is called Class, Group or Source; name the one that holds "
            f"each row's source with {option('group')}, or give MixSIAR's source file with "
            f"{option('sources')}."
        )
    return found or table.frame.columns[1]


def _parse(table: Table, group: str | None, sample: str | None) -> _Rows:
    frame = table.frame
    found = (table.find([spelling]) for spelling in NAMES)
    sample = table.column(sample) if sample else next((x for x in found if x and x != group), None)
    statistic = table.find(["statistic", "stat"])
    headings = sort_headings([name for name in frame if name not in (group, sample, statistic)])

    def numbers(columns: Mapping[str, str]) -> pd.DataFrame:
        parsed = {tracer: table.numbers(name, strict=False) for tracer, name in columns.items()}
        return pd.DataFrame(parsed, frame.index, dtype=float).replace([np.inf, -np.inf], np.nan)

    values = numbers(headings.values).dropna(axis="columns", how="all")
    if sample is None and frame.columns[0] not in (group, statistic, *values.columns):
        sample = frame.columns[0] if frame.iloc[:, 0].is_unique else None
    blank = pd.Series("", frame.index)
    rows = _Rows(
        table,
        headings.values,
        groups=_labels(table, group) if group else blank,
        names=frame[sample] if sample else blank,
        values=values,
        sds=numbers(headings.sds).reindex(columns=values.columns),
        contents=numbers(headings.contents),
        content_sds=numbers(headings.content_sds),
        counts=table.numbers(headings.count) if headings.count else pd.Series(np.nan, frame.index),
        ignored={
            name: why
            for name, why in headings.ignored.items()
            if table.numbers(name, strict=False).notna().all()
        },
    )
    return _fold_statistics(rows, statistic) if statistic else rows


def _labels(table: Table, group: str) -> pd.Series:
    """Read the groups, with one spelling for labels that differ only in case or spacing."""
    labels = table.frame[group]
    if (labels == "").any():
        row = labels.index[labels == ""][0]
        raise IsoscapeError(f"{table.name}, row {row}: {group} is empty; name the row's source.")
    return labels.groupby(labels.map(_fold)).transform(lambda alike: alike.mode().iloc[0])


def _fold(label: str) -> str:
    return " ".join(unicodedata.normalize("NFKC", label).casefold().split()).removesuffix(".")


def _fold_statistics(rows: _Rows, column: str) -> _Rows:
    """Turn a row of means and a row of SDs for each group into one row."""
    statistic = rows.table.frame[column].str.casefold()
    for label, found in statistic.groupby(rows.groups):
        if sorted(found) != ["mean", "sd"]:
            raise IsoscapeError(
                f"{rows.table.name}, row {found.index[0]}: {label} needs one row with {column} "
                f"'mean' and one with 'sd', not {', '.join(found)}."
            )
    means, sds = rows.take(statistic == "mean"), rows.take(statistic == "sd")
    paired = sds.values.set_axis(sds.groups).loc[means.groups]
    return replace(means, sds=paired.set_axis(means.values.index))


def _find_targets(rows: _Rows, target: str | None, notes: list[str]) -> pd.Series:
    folded = rows.groups.map(_fold)
    labels = set(folded)
    if target is None:
        wanted = labels.intersection(TARGETS)
        if not wanted and _is_fingerpro(rows.table) and labels:
            last = rows.groups.unique()[-1]
            wanted = {_fold(last)}
            notes.append(f"The last group, {last}, is taken as the target, as in FingerPro.")
    else:
        wanted = {_fold(target)} & labels or set(map(_fold, target.split(",")))
    if not wanted or not wanted <= labels:
        asked = "Target or Mixture" if target is None else repr(target)
        raise IsoscapeError(
            f"{rows.table.name}: no group is called {asked}; give {option('target')} one of "
            f"{', '.join(rows.groups.unique()[:12])}, or another column with {option('group')}."
        )
    return folded.isin(wanted)


def _assemble(sources: _Rows, targets: _Rows) -> Fingerprints:
    _check_counts(sources)
    name = targets.table.short_name
    left_out = _unusable(sources, targets)
    tracers = [tracer for tracer in sources.values if tracer not in left_out]
    if not tracers:
        reasons = "".join(f"; {tracer}: {why}" for tracer, why in list(left_out.items())[:3])
        raise IsoscapeError(f"{name}: no column has a number for every source and target{reasons}.")
    index = pd.Index(_unique_names(targets), name="sample")
    measured = targets.values[tracers].set_axis(index)
    if sources.are_summaries:
        labels = pd.Index(sources.groups, name="source")
        means, sds = (x[tracers].set_axis(labels) for x in (sources.values, sources.sds))
        counts = sources.counts.astype(int).set_axis(labels)
        data = Fingerprints(
            name, means.sort_index(), sds.sort_index(), counts.sort_index(), measured
        )
    else:
        rows = pd.MultiIndex.from_arrays(
            [sources.groups, _unique_names(sources)], names=["source", "sample"]
        )
        data = Fingerprints.from_samples(sources.values[tracers].set_axis(rows), measured, name)
        data = replace(data, sample_errors=_errors(sources, tracers, rows))
    return replace(
        data,
        target_errors=_errors(targets, tracers, index),
        details=targets.table.frame.loc[targets.values.index].set_axis(index),
        left_out=left_out,
    )


def _check_counts(sources: _Rows) -> None:
    name, sizes = sources.table.name, sources.groups.value_counts()
    if len(sizes) < 2:
        raise IsoscapeError(f"{name}: unmixing needs two sources or more, not {len(sizes)}.")
    if sources.are_summaries:
        for row, count in sources.counts.items():
            if not (count >= 2 and float(count).is_integer()):
                raise IsoscapeError(
                    f"{name}, row {row}: n of {sources.groups[row]} must be a whole number of "
                    "samples, 2 or more; merge it with a similar source, or sample it again."
                )
    elif sizes.max() == 1:
        raise IsoscapeError(
            f"{name}: every source has one row; give a row per sample, or summaries with a column "
            f"n and a mean and an SD per tracer (such as Al and Al_SD), or check {option('group')}."
        )
    elif sources.counts.notna().all() and sources.sds.notna().all(axis=None):
        raise IsoscapeError(
            f"{name}: {sizes.index[0]} has {sizes.iloc[0]} rows of means; give one row per source, "
            "and fit each site or period on its own."
        )
    elif sizes.min() == 1:
        raise IsoscapeError(
            f"{name}: the source {sizes.idxmin()} has one sample, so its spread is unknown; merge "
            f"it with a similar source, or name it with {option('target')} if it is a target."
        )


def _unusable(sources: _Rows, targets: _Rows) -> dict[str, str]:
    """Give the reason for each column of numbers that cannot be a tracer."""
    reasons = {**sources.ignored, **targets.ignored}
    if not sources.are_summaries and sources.counts.notna().all():
        reasons["n"] = "its heading names a count of samples; write nitrogen as N or TN"
    for tracer in dict.fromkeys([*sources.values, *targets.values]):
        why = _gap(sources, tracer) or _gap(targets, tracer)
        if not why and sources.are_summaries and not (sources.sds[tracer] >= 0).all():
            row = sources.sds.index[~(sources.sds[tracer] >= 0)][0]
            why = f"row {row} has no SD for it (a number, 0 or more)"
        if why:
            reasons[tracer] = why
    return reasons


def _gap(rows: _Rows, tracer: str) -> str:
    if tracer not in rows.values:
        return f"{rows.table.short_name} has no numbers for it"
    missing = rows.values.index[rows.values[tracer].isna()]
    if not len(missing):
        return ""
    cell = rows.table.frame.at[missing[0], rows.headings[tracer]]
    more = f" (and {len(missing) - 1} more)" if len(missing) > 1 else ""
    found = f"holds {cell!r}, not a number" if cell else "is empty"
    return (
        f"row {missing[0]} of {rows.table.short_name} {found}{more}; fill it in or remove the row"
    )


def _unique_names(rows: _Rows) -> pd.Series:
    # Padded, they sort as the rows do, and MixSIAR's baseline is the first that sorts.
    width = len(str(rows.names.index.max()))
    numbered = pd.Series([f"row {row:0{width}}" for row in rows.names.index], rows.names.index)
    fallback = rows.groups if rows.groups.is_unique and (rows.groups != "").all() else numbered
    names = rows.names.mask(rows.names == "", fallback)
    return names.mask(names.duplicated(keep=False), names + " (" + numbered + ")")


def _errors(rows: _Rows, tracers: list[str], index: pd.Index) -> pd.DataFrame | None:
    sds = rows.sds[tracers]
    for tracer in sds.columns[(sds < 0).any()]:
        raise IsoscapeError(
            f"{rows.table.name}, row {sds[tracer].idxmin()}: the SD of {tracer} is negative."
        )
    if not (sds > 0).any(axis=None):
        return None
    # A row that summarises n samples stands for their mean.
    return sds.div(np.sqrt(rows.counts.fillna(1).clip(lower=1)), axis="index").set_axis(index)


def _weigh_ratios(
    data: Fingerprints, sources: _Rows, ratios: Mapping[str, str | None]
) -> Fingerprints:
    """Attach each isotope ratio's concentrations: as asked, as the file says, or by its name."""
    asked = {data.tracer(ratio): element for ratio, element in ratios.items()}
    contents, notes, left_out = {}, list(data.notes), dict(data.left_out)
    sds = sources.content_sds.copy()
    for tracer in data.tracers:
        if tracer in sources.contents and tracer not in asked:
            contents[tracer] = sources.contents[tracer]
        elif element := asked.get(tracer, element_column(tracer, sources.values)):
            heading = sources.table.column(sources.headings.get(element, element))
            contents[tracer] = sources.table.numbers(heading, strict=False)[sources.groups.index]
            sds[tracer] = sources.sds.get(element, np.nan)
            notes.append(f"{tracer} is an isotope ratio, weighted by {heading}.")
    for tracer, content in contents.items():
        if not (content > 0).all():
            row = content.index[~(content > 0)][0]
            left_out[tracer] = f"row {row} needs a concentration above 0 to weight this ratio by"
    if not contents:
        return data
    if data.samples is not None:
        data = data.with_concentrations(pd.DataFrame(contents).set_axis(data.samples.index))
    else:
        means, sds = (
            frame.set_axis(sources.groups.rename("source")).sort_index()
            for frame in (pd.DataFrame(contents), sds.reindex(columns=list(contents)))
        )
        data = replace(data, concentrations=means, concentration_sds=sds)
    usable = data.with_tracers(tracer for tracer in data.tracers if tracer not in left_out)
    return replace(usable, left_out=left_out, notes=tuple(notes))


def _discriminate(data: Fingerprints, table: Table) -> Fingerprints:
    rows = _parse(table, table.frame.columns[0], None)
    labels = rows.groups.map(_fold)
    for source in data.sources:
        if (labels == _fold(source)).sum() != 1:
            raise IsoscapeError(f"{table.name} needs exactly one row for the source {source}.")
    for tracer in data.tracers:
        if _gap(rows, tracer) or not (rows.sds[tracer] >= 0).all():
            raise IsoscapeError(f"{table.name} needs Mean{tracer} and SD{tracer} in every row.")
    order = [_fold(source) for source in data.sources]
    offsets, sds = (
        frame.set_axis(labels).loc[order, data.tracers].set_axis(data.means.index)
        for frame in (rows.values, rows.sds)
    )
    return replace(data, offsets=offsets, offset_sds=sds)
