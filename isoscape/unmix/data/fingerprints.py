"""Sources and targets in memory, whichever layout they were read from."""

import difflib
import re
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any, Generic, TypeAlias, TypeVar, cast

import numpy as np
import pandas as pd

from isoscape.errors import IsoscapeError
from isoscape.runtime.describing import counted, describe
from isoscape.tables import spelt_alike
from isoscape.unmix.data.headings import NOT_MEASURED, elements_of
from isoscape.unmix.data.parts import Reading, Sources, Targets

Value = TypeVar("Value")


class _View(Generic[Value]):
    """An attribute of `Fingerprints` that is a field of one of its parts."""

    def __init__(self, part: str, name: str) -> None:
        self.part, self.name = part, name

    def __get__(self, data: Any, owner: type) -> Value:
        return cast(Value, self if data is None else getattr(getattr(data, self.part), self.name))


_Frame: TypeAlias = _View[pd.DataFrame]
_MaybeFrame: TypeAlias = _View[pd.DataFrame | None]


@dataclass(frozen=True, eq=False, repr=False)
class Fingerprints:
    """The tracers of the sources, and of the targets that are mixed from them.

    Every frame has a column per tracer, in the same order. Sources are in alphabetical order.
    Uncertainties can be missing, and so can a target's value, where its cell is a gap.

    Attributes
    ----------
    name
        What messages call the data; usually the file's name, without its folders.
    of_sources, of_targets, reading
        Its three parts. The attributes below are views of their fields.
    means, sds
        A row per source. The SD has divisor n - 1.
    counts
        The number of samples of each source.
    targets
        A row per target, indexed by its unique name.
    samples
        A row per source sample, indexed by (source, sample). None if given as summaries. It is
        complete: a gap holds its source's mean, and a non-detect a likely value below its limit.
    sample_gaps
        True where `samples` fills a gap, or None. The means and SDs leave those cells out.
    sample_limits, target_limits
        The detection limit where a value is below it, and NaN elsewhere; or None. A target's
        non-detect holds half its limit.
    sample_rows
        Where each source sample is in the table, such as "row 5".
    sample_errors, target_errors
        Stated measurement SDs of `samples` and `targets`, or NaN.
    concentrations
        For the tracers that are isotope ratios only, the mean concentration of the element in each
        source.
    concentration_sds, sample_concentrations
        Its SD in each source and its value in each sample, where they are known.
    weighted_by
        For each ratio, the name of the column that holds that concentration, if it has one.
    offsets, offset_sds
        What each source's tracers gain on the way into a target (MixSIAR's discrimination factors),
        or None.
    details
        All the targets' columns as text, among them any depth or date.
    source_numbers, target_numbers
        Every column with numbers, tracer or not, with NaN in its gaps. See `covariate`.
    properties
        The headings of any columns of grain "size" and of "organic" matter.
    sources_by, site_sources
        The column by which the sources differ, and each site's own sources. The frames above then
        pool the sites. See `by_site`.
    columns
        What each column of the tables was taken for.
    left_out
        Columns with numbers that cannot serve as tracers, each with the reason.
    notes
        What the reader assumed.
    files
        The files that they were read from, which no job may replace.
    dissolved
        Whether the sources are the end members of a river's water, as `isoscape.river` gives them.
    """

    name: str
    of_sources: Sources
    of_targets: Targets
    reading: Reading = field(default_factory=Reading)
    sources_by: str | None = None
    site_sources: Mapping[str, "Fingerprints"] = field(default_factory=dict)

    means = _Frame("of_sources", "means")
    sds = _Frame("of_sources", "sds")
    counts = _View[pd.Series]("of_sources", "counts")
    sample_rows = _View[pd.Series | None]("of_sources", "rows")
    samples = _MaybeFrame("of_sources", "samples")
    sample_errors = _MaybeFrame("of_sources", "errors")
    sample_gaps = _MaybeFrame("of_sources", "gaps")
    sample_limits = _MaybeFrame("of_sources", "limits")
    source_numbers = _MaybeFrame("of_sources", "numbers")
    concentrations = _MaybeFrame("of_sources", "concentrations")
    concentration_sds = _MaybeFrame("of_sources", "concentration_sds")
    sample_concentrations = _MaybeFrame("of_sources", "sample_concentrations")
    offsets = _MaybeFrame("of_sources", "offsets")
    offset_sds = _MaybeFrame("of_sources", "offset_sds")
    targets = _Frame("of_targets", "values")
    target_errors = _MaybeFrame("of_targets", "errors")
    target_limits = _MaybeFrame("of_targets", "limits")
    target_numbers = _MaybeFrame("of_targets", "numbers")
    details = _MaybeFrame("of_targets", "details")
    columns = _MaybeFrame("reading", "columns")
    left_out = _View[Mapping[str, str]]("reading", "left_out")
    properties = _View[Mapping[str, tuple[str, ...]]]("reading", "properties")
    weighted_by = _View[Mapping[str, str]]("reading", "weighted_by")
    notes = _View[tuple[str, ...]]("reading", "notes")
    files = _View[tuple[Path, ...]]("reading", "files")
    dissolved = _View[bool]("reading", "dissolved")

    def __repr__(self) -> str:
        sources, tracers = (", ".join(names) for names in (self.sources, self.tracers))
        return describe(self, self.name, counted(self.targets, "target"), sources, tracers)

    @classmethod
    def from_samples(
        cls, samples: pd.DataFrame, targets: pd.DataFrame, name: str = "the data"
    ) -> "Fingerprints":
        """Make fingerprints from source samples indexed by (source, sample), and targets.

        Parameters
        ----------
        samples
            A row per source sample, indexed by source and sample. NaN is a gap.
        targets
            A row per target.
        name
            What the user calls it.
        """
        return cls(
            name, Sources.of(samples), Targets(targets[samples.columns].rename_axis("sample"))
        )

    def changed(self, **attributes: Any) -> "Fingerprints":
        """Make a copy with some attributes replaced. Nothing else is worked out anew.

        Parameters
        ----------
        **attributes
            Such as ``offsets=frame``.
        """
        own: dict[str, Any] = {}
        for key, value in attributes.items():
            if isinstance(view := vars(Fingerprints).get(key), _View):
                part = own.get(view.part, getattr(self, view.part))
                key, value = view.part, replace(part, **{view.name: value})
            own[key] = value
        return replace(self, **own)

    @property
    def sources(self) -> list[str]:
        """The sources' names."""
        return list(self.means.index)

    @property
    def tracers(self) -> list[str]:
        """The tracers' names."""
        return list(self.means.columns)

    @property
    def ratios(self) -> list[str]:
        """The tracers that mix in proportion to the concentration of their element."""
        return [] if self.concentrations is None else list(self.concentrations.columns)

    def with_tracers(self, tracers: Iterable[str]) -> "Fingerprints":
        """Keep only these tracers, in this order.

        Parameters
        ----------
        tracers
            The tracers' names. A column such as a grain size becomes a tracer if it is named.
        """
        tracers = list(tracers)
        if asked := [found for name in tracers if (found := self._in_reserve(name))]:
            return self._with_column(asked[0]).with_tracers(tracers)
        kept = list(dict.fromkeys(self.tracer(name) for name in tracers))
        sources, targets = self.of_sources.with_tracers(kept), self.of_targets.with_tracers(kept)
        sites = {site: data.with_tracers(kept) for site, data in self.site_sources.items()}
        return replace(self, of_sources=sources, of_targets=targets, site_sources=sites)

    def _in_reserve(self, name: str) -> str | None:
        """The column of that name, if only its heading keeps it from being a tracer."""
        reserve = [it for it, why in self.left_out.items() if why == NOT_MEASURED]
        is_tracer = name.strip() in self.tracers or self.samples is None
        found = (it for it in reserve if it.casefold() == name.strip().casefold())
        return None if is_tracer else next(found, None)

    def _with_column(self, column: str) -> "Fingerprints":
        sources, targets = self.covariate(column)
        left_out = {name: why for name, why in self.left_out.items() if name != column}
        return self.changed(
            of_sources=self.of_sources.with_column(sources, column),
            of_targets=self.of_targets.with_column(targets, column),
            left_out=left_out,
        ).with_role(column, "tracer")

    def with_role(self, column: str, role: str) -> "Fingerprints":
        """Record in `columns` what a job takes a column for.

        Parameters
        ----------
        column
            The column's heading.
        role
            Such as "random effect".
        """
        if self.columns is None:
            return self
        columns = self.columns.copy()
        named = columns["column"].str.casefold() == column.strip().casefold()
        exact = columns["column"] == column
        unclaimed = (exact if exact.any() else named) & (columns["role"] != "site")
        columns.loc[unclaimed, ["role", "how"]] = role, ""
        return self.changed(columns=columns)

    def with_targets(
        self, targets: pd.DataFrame, errors: pd.DataFrame | None = None
    ) -> "Fingerprints":
        """Swap in other targets. Without `errors` they get the present targets' typical ones.

        Parameters
        ----------
        targets
            A row per target.
        errors
            Measurement SDs by tracer.
        """
        targets = targets[self.tracers].rename(index=str).rename_axis("sample").astype(float)
        if errors is None and self.target_errors is not None:
            typical = np.sqrt((self.target_errors**2).mean()).to_numpy()
            errors = pd.DataFrame(np.tile(typical, (len(targets), 1)), columns=self.tracers)
        if errors is not None:
            errors = errors[self.tracers].set_axis(targets.index)
        return replace(
            self,
            of_targets=Targets(targets, errors),
            sources_by=None,
            site_sources={},
        )

    def only_targets(self, names: Iterable[str]) -> "Fingerprints":
        """Keep only these targets, in the table's order.

        Parameters
        ----------
        names
            The targets' names.
        """
        kept = self.targets.index.to_series().isin(list(names))
        return replace(self, of_targets=self.of_targets.where(kept))

    def with_samples(self, samples: pd.DataFrame) -> "Fingerprints":
        """Swap in other source samples, indexed by (source, sample), and summarise them anew.

        Parameters
        ----------
        samples
            A row per source sample, indexed by source and sample.
        """
        sites = {
            site: data.with_samples(samples[samples.index.isin(data.samples.index)])
            for site, data in self.site_sources.items()
            if data.samples is not None
        }
        return replace(self, of_sources=self.of_sources.with_samples(samples), site_sources=sites)

    def with_errors(self, errors: Mapping[str, float | str] | str) -> "Fingerprints":
        """State the targets' measurement SDs, each in its tracer's units or as in "5%".

        A percentage alone applies to every tracer but the isotope ratios.

        Parameters
        ----------
        errors
            Measurement SDs by tracer.
        """
        if isinstance(errors, str):
            if not errors.strip().endswith("%"):
                raise IsoscapeError(f"One error for all tracers is a percentage, not {errors!r}.")
            plain = [name for name in self.tracers if name not in self.ratios]
            errors = {name: errors for name in plain if not elements_of(name)}
        stated = self.targets * np.nan if self.target_errors is None else self.target_errors.copy()
        for name, error in errors.items():
            tracer, text = self.tracer(name), str(error).strip()
            size = pd.to_numeric(text.removesuffix("%"), errors="coerce")
            if not 0 <= size < np.inf:
                raise IsoscapeError(
                    f"The error of {tracer} is {text!r}; give an SD such as 0.3, or such as 5%."
                )
            stated[tracer] = self.targets[tracer].abs() * size / 100 if "%" in text else float(size)
        return self.changed(target_errors=with_limits(stated, self.target_limits))

    def with_concentrations(self, contents: pd.DataFrame) -> "Fingerprints":
        """Make tracers isotope ratios, given their element's concentration in each sample.

        Parameters
        ----------
        contents
            A column for each ratio, on the index of the samples.
        """
        return replace(self, of_sources=self.of_sources.with_concentrations(contents))

    def detail(self, column: str) -> pd.Series:
        """Give one of the targets' columns as text, in any letter case and without its unit.

        Parameters
        ----------
        column
            The column's heading.
        """
        known = [] if self.details is None else list(self.details.columns)
        found = [name for name in known if name.casefold() == column.strip().casefold()]
        bare = [x for x in known if re.split(r"\s*[(\[]", x)[0].casefold() == column.casefold()]
        found = found or (bare if len(bare) == 1 else [])
        if self.details is None or not found:
            raise IsoscapeError(
                f"{self.name} has no column {column!r}; it has {', '.join(known[:12]) or 'none'}."
            )
        return self.details[found[0]]

    def detail_numbers(self, column: str) -> pd.Series:
        """Give one of the targets' columns as numbers, with NaN in its gaps.

        Parameters
        ----------
        column
            The column's heading.
        """
        heading = self.detail(column).name
        if self.target_numbers is None or heading not in self.target_numbers:
            raise IsoscapeError(
                f"{self.name}: the targets have no numbers under {heading!r}; name a column of "
                "numbers, with any dates as years or days."
            )
        return self.target_numbers[heading]

    def covariate(self, column: str) -> tuple[pd.Series, pd.Series]:
        """Give the sources' and the targets' numbers in any column, such as a grain size.

        The first has the index of `samples`, or of `means` where the sources are summaries.

        Parameters
        ----------
        column
            The column's heading.
        """
        targets = self.detail_numbers(column)
        if self.source_numbers is None or targets.name not in self.source_numbers:
            raise IsoscapeError(f"{self.name}: the sources have no numbers under {targets.name!r}.")
        return self.source_numbers[targets.name], targets

    def measured_counts(self) -> pd.DataFrame:
        """Give the number of samples behind each source's mean of each tracer."""
        if self.sample_gaps is None:
            return pd.DataFrame(dict.fromkeys(self.tracers, self.counts))
        return (~self.sample_gaps).groupby(level="source").sum()

    def by_site(self) -> dict[str, "Fingerprints"]:
        """Give each site's own sources with its targets, where the sources differ by site."""
        if self.sources_by is None:
            return {"": self}
        sites = spelt_alike(self.detail(self.sources_by))
        shifts = {"offsets": self.offsets, "offset_sds": self.offset_sds}
        return {
            site: self.site_sources[site].changed(
                of_targets=self.of_targets.where(sites == site), **shifts
            )
            for site in sites.unique()
        }

    def tracer(self, name: str) -> str:
        """Find a tracer's real name, whatever the letter case, or say why there is none.

        Parameters
        ----------
        name
            What the user calls it.
        """
        return find_tracer(self.name, name, self.tracers, self.left_out)

    def weights(self) -> np.ndarray:
        """Give (source, tracer) concentrations: the element's for a ratio, and otherwise 1."""
        if self.concentrations is None:
            return np.ones(self.means.shape)
        return self.concentrations.reindex_like(self.means).fillna(1.0).to_numpy()

    def mix(self, shares: np.ndarray) -> np.ndarray:
        """Give the (..., tracer) values of the source means mixed in (..., source) shares.

        Parameters
        ----------
        shares
            Shares that sum to 1 along the last axis.
        """
        means = self.means if self.offsets is None else self.means + self.offsets
        weights = self.weights()
        return (shares @ (weights * means.to_numpy())) / (shares @ weights)


def find_tracer(table: str, name: str, tracers: list[str], left_out: Mapping[str, str]) -> str:
    """Find a tracer's real name, whatever the letter case, or say why there is none."""
    alike = [
        other for other in (*tracers, *left_out) if other.casefold() == name.strip().casefold()
    ]
    found = alike[0] if len(alike) == 1 else name.strip()
    if found in left_out:
        raise IsoscapeError(f"{table}: {found} cannot be a tracer: {left_out[found]}.")
    if found not in tracers:
        nearest = difflib.get_close_matches(name, tracers, n=1, cutoff=0.4)
        hint = f"did you mean {nearest[0]}?" if nearest else f"it has {', '.join(tracers)}."
        raise IsoscapeError(f"{table} has no tracer {name!r}; {hint}")
    return found


def with_limits(errors: pd.DataFrame, limits: pd.DataFrame | None) -> pd.DataFrame:
    """Raise a non-detect's SD to that of a value anywhere between zero and its limit."""
    return errors if limits is None else np.fmax(errors, limits / np.sqrt(12))


def split_names(names: Sequence[str]) -> list[str]:
    """Take names as a list, or as one string with commas between them."""
    listed = names.split(",") if isinstance(names, str) else names
    return [name.strip() for name in listed if name.strip()]
