"""From the rows of sources and targets to their fingerprints."""

import numpy as np
import pandas as pd

from isoscape.errors import IsoscapeError
from isoscape.tables import parse_heading
from isoscape.unmix.data.cells import fill_non_detects
from isoscape.unmix.data.concentrations import is_organic
from isoscape.unmix.data.fingerprints import Fingerprints, with_limits
from isoscape.unmix.data.parts import Sources, Targets
from isoscape.unmix.data.rows import Rows


def assemble(sources: Rows, targets: Rows, tracers: list[str]) -> Fingerprints:
    """Summarise the sources, and name each sample."""
    index = pd.Index(_unique_names(targets), name="sample")
    limits = targets.limits[tracers].set_axis(index)
    measured = targets.values[tracers].set_axis(index).fillna(limits / 2)
    read = _from_summaries if sources.are_summaries else _from_samples
    data = read(sources, measured, targets.table.short_name)
    errors = _errors(targets, tracers, index)
    if (limits := _if_any(limits)) is not None:
        errors = with_limits(measured * np.nan if errors is None else errors, limits)
    shared = [name for name in sources.numbers if name in targets.numbers]
    numeric = [it for it in shared if min(rows.numbers[it].count() for rows in (sources, targets))]
    properties = {
        "size": tuple(it for it in numeric if _is_size(it) and it not in sources.table.filters),
        "organic": tuple(it for it in numeric if is_organic(it) and not parse_heading(it).error),
    }
    return data.changed(
        target_errors=errors,
        target_limits=limits,
        details=targets.table.frame.loc[targets.values.index].set_axis(index),
        source_numbers=by_source(sources, sources.numbers).dropna(axis="columns", how="all"),
        target_numbers=targets.numbers.set_axis(index).dropna(axis="columns", how="all"),
        properties={kind: names for kind, names in properties.items() if names},
    )


def by_source(sources: Rows, frame: pd.DataFrame) -> pd.DataFrame:
    """A frame of the sources' rows, indexed as their samples or their means are."""
    if sources.are_summaries:
        return frame.set_axis(pd.Index(sources.groups, name="source")).sort_index()
    names = [sources.groups, _unique_names(sources)]
    return frame.set_axis(pd.MultiIndex.from_arrays(names, names=["source", "sample"]))


def _is_size(name: str) -> bool:
    heading = parse_heading(name)
    return heading.kind == "size" and not heading.error


def _from_summaries(sources: Rows, targets: pd.DataFrame, name: str) -> Fingerprints:
    limits = sources.limits[targets.columns]
    means = sources.values[targets.columns].fillna(limits / 2)
    sds = with_limits(sources.sds[targets.columns], limits)
    counts = by_source(sources, sources.counts.astype(int).to_frame("n"))["n"].rename(None)
    summaries = Sources(by_source(sources, means), by_source(sources, sds), counts)
    return Fingerprints(name, summaries, Targets(targets))


def _from_samples(sources: Rows, targets: pd.DataFrame, name: str) -> Fingerprints:
    tracers = list(targets.columns)
    values, limits = (by_source(sources, it[tracers]) for it in (sources.values, sources.limits))
    data = Fingerprints.from_samples(fill_non_detects(values, limits), targets, name)
    return data.changed(
        sample_errors=_errors(sources, tracers, values.index),
        sample_limits=_if_any(limits),
        sample_rows=pd.Series([*map(sources.table.place, sources.groups.index)], values.index),
    )


def _if_any(limits: pd.DataFrame) -> pd.DataFrame | None:
    return limits if limits.notna().any(axis=None) else None


def check_counts(sources: Rows, where: str = "") -> None:
    """Refuse sources whose spread cannot be known. `where` names their site."""
    table, sizes = sources.table, sources.groups.value_counts()
    name = table.name + where
    if len(sizes) < 2:
        raise IsoscapeError(f"{name}: unmixing needs two sources or more, not {len(sizes)}.")
    if sources.are_summaries:
        for row, count in sources.counts.items():
            if not (count >= 2 and float(count).is_integer()):
                raise IsoscapeError(
                    f"{name}, {table.place(row)}: n of {sources.groups[row]} must be a whole "
                    "number of samples, 2 or more; merge it with a similar source, or sample it "
                    "again."
                )
    elif sizes.max() == 1:
        raise IsoscapeError(
            f"{name}: every source has one row; give a row per sample, or summaries with a column "
            "n and a mean and an SD per tracer (such as Al and Al_SD), or check "
            f"{table.option('group')}."
        )
    elif sources.counts.notna().all() and sources.sds.notna().all().any():
        raise IsoscapeError(
            f"{name}: {sizes.index[0]} has {sizes.iloc[0]} rows of means; give one row per source, "
            f"or if they differ by site, give {table.option('sources_by', _site_column(sources))}."
        )
    elif sizes.min() == 1:
        raise IsoscapeError(
            f"{name}: the source {sizes.idxmin()} has one sample, so its spread is unknown; merge "
            f"it with a similar source, or name it with {table.option('target')} if it is a target."
        )


def _site_column(sources: Rows) -> str | None:
    """The column with the fewest values that tells each source's rows apart."""
    frame = sources.table.frame.loc[sources.groups.index]
    apart = [
        name
        for name in frame
        if name not in sources.roles
        and frame[name].groupby(sources.groups).nunique().sum() == len(frame)
    ]
    return min(apart, key=lambda name: frame[name].nunique(), default=None)


def _unique_names(rows: Rows) -> pd.Series:
    # Padded, they sort as the rows do, and MixSIAR's baseline is the first that sorts.
    places = [rows.table.place(row).rpartition(" ") for row in rows.names.index]
    width = max(len(number) for *_, number in places)
    padded = [f"{words} {number.zfill(width)}" for words, _, number in places]
    numbered = pd.Series(padded, rows.names.index)
    fallback = rows.groups if rows.groups.is_unique and (rows.groups != "").all() else numbered
    names = rows.names.mask(rows.names == "", fallback)
    return names.mask(names.duplicated(keep=False), names + " (" + numbered + ")")


def _errors(rows: Rows, tracers: list[str], index: pd.Index) -> pd.DataFrame | None:
    sds = rows.sds[tracers]
    for tracer in sds.columns[(sds < 0).any()]:
        place = rows.table.place(sds[tracer].idxmin())
        raise IsoscapeError(f"{rows.table.name}, {place}: the SD of {tracer} is negative.")
    if not (sds > 0).any(axis=None):
        return None
    # A row that summarises n samples stands for their mean.
    return sds.div(np.sqrt(rows.counts.fillna(1).clip(lower=1)), axis="index").set_axis(index)
