"""Sources and targets in memory, whichever layout they were read from."""

import difflib
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path

import numpy as np
import pandas as pd

from isoscape.errors import IsoscapeError
from isoscape.runtime.describing import counted, describe
from isoscape.unmix.data.headings import elements_of


@dataclass(frozen=True, eq=False, repr=False)
class Fingerprints:
    """The tracers of the sources, and of the targets that are mixed from them.

    Every frame has a column per tracer, in the same order. Sources are in alphabetical order.
    Only uncertainties can be missing.

    Attributes
    ----------
    name
        What messages call the data; usually the file's name, without its folders.
    means, sds
        A row per source. The SD has divisor n - 1.
    counts
        The number of samples of each source.
    targets
        A row per target, indexed by its unique name.
    samples
        A row per source sample, indexed by (source, sample). None if given as summaries.
    sample_errors, target_errors
        Stated measurement SDs of `samples` and `targets`, or NaN.
    concentrations
        For the tracers that are isotope ratios only, the mean concentration of the element in each
        source.
    concentration_sds, sample_concentrations
        Its SD in each source and its value in each sample, where they are known.
    offsets, offset_sds
        What each source's tracers gain on the way into a target (MixSIAR's discrimination factors),
        or None.
    details
        All the targets' columns as text, among them any depth or date.
    left_out
        Columns with numbers that cannot serve as tracers, each with the reason.
    notes
        What the reader assumed.
    files
        The files that they were read from, which no job may replace.
    """

    name: str
    means: pd.DataFrame
    sds: pd.DataFrame
    counts: pd.Series
    targets: pd.DataFrame
    samples: pd.DataFrame | None = None
    sample_errors: pd.DataFrame | None = None
    target_errors: pd.DataFrame | None = None
    concentrations: pd.DataFrame | None = None
    concentration_sds: pd.DataFrame | None = None
    sample_concentrations: pd.DataFrame | None = None
    offsets: pd.DataFrame | None = None
    offset_sds: pd.DataFrame | None = None
    details: pd.DataFrame | None = None
    left_out: Mapping[str, str] = field(default_factory=dict)
    notes: tuple[str, ...] = ()
    files: tuple[Path, ...] = ()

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
            A row per source sample, indexed by source and sample.
        targets
            A row per target.
        name
            What the user calls it.
        """
        samples = samples.rename_axis(["source", "sample"])
        groups = samples.groupby(level="source")
        targets = targets[samples.columns].rename_axis("sample")
        return cls(name, groups.mean(), groups.std(), groups.size(), targets, samples)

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
            The tracers' names.
        """
        kept = list(dict.fromkeys(self.tracer(name) for name in tracers))

        def cut(frame: pd.DataFrame | None) -> pd.DataFrame | None:
            return None if frame is None else frame[[name for name in kept if name in frame]]

        return replace(
            self,
            means=self.means[kept],
            sds=self.sds[kept],
            targets=self.targets[kept],
            samples=cut(self.samples),
            sample_errors=cut(self.sample_errors),
            target_errors=cut(self.target_errors),
            concentrations=cut(self.concentrations),
            concentration_sds=cut(self.concentration_sds),
            sample_concentrations=cut(self.sample_concentrations),
            offsets=cut(self.offsets),
            offset_sds=cut(self.offset_sds),
        )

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
        return replace(self, targets=targets, target_errors=errors, details=None)

    def with_samples(self, samples: pd.DataFrame) -> "Fingerprints":
        """Swap in other source samples, indexed by (source, sample), and summarise them anew.

        Parameters
        ----------
        samples
            A row per source sample, indexed by source and sample.
        """
        fresh = Fingerprints.from_samples(samples[self.tracers], self.targets)
        errors, contents = self.sample_errors, self.sample_concentrations
        swapped = replace(
            self,
            means=fresh.means,
            sds=fresh.sds,
            counts=fresh.counts,
            samples=fresh.samples,
            sample_errors=None if errors is None else errors.reindex(samples.index),
            sample_concentrations=None,
        )
        if contents is None or not samples.index.isin(contents.index).all():
            return swapped
        return swapped.with_concentrations(contents.loc[samples.index])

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
        return replace(self, target_errors=stated)

    def with_concentrations(self, contents: pd.DataFrame) -> "Fingerprints":
        """Make tracers isotope ratios, given their element's concentration in each sample.

        Parameters
        ----------
        contents
            A column for each ratio, on the index of the samples.
        """
        groups = contents.groupby(level="source")
        return replace(
            self,
            concentrations=groups.mean(),
            concentration_sds=groups.std(),
            sample_concentrations=contents,
        )

    def detail(self, column: str) -> pd.Series:
        """Give one of the targets' columns as text, whatever the letter case.

        Parameters
        ----------
        column
            The column's heading.
        """
        known = [] if self.details is None else list(self.details.columns)
        found = [name for name in known if name.casefold() == column.strip().casefold()]
        if self.details is None or not found:
            raise IsoscapeError(
                f"{self.name} has no column {column!r}; it has {', '.join(known[:12]) or 'none'}."
            )
        return self.details[found[0]]

    def tracer(self, name: str) -> str:
        """Find a tracer's real name, whatever the letter case, or say why there is none.

        Parameters
        ----------
        name
            What the user calls it.
        """
        known = [*self.tracers, *self.left_out]
        alike = [other for other in known if other.casefold() == name.strip().casefold()]
        found = alike[0] if len(alike) == 1 else name.strip()
        if found in self.left_out:
            raise IsoscapeError(f"{self.name}: {found} cannot be a tracer: {self.left_out[found]}.")
        if found not in self.tracers:
            nearest = difflib.get_close_matches(name, self.tracers, n=1, cutoff=0.4)
            hint = (
                f"did you mean {nearest[0]}?" if nearest else f"it has {', '.join(self.tracers)}."
            )
            raise IsoscapeError(f"{self.name} has no tracer {name!r}; {hint}")
        return found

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


def split_names(names: Sequence[str]) -> list[str]:
    """Take names as a list, or as one string with commas between them."""
    listed = names.split(",") if isinstance(names, str) else names
    return [name.strip() for name in listed if name.strip()]
