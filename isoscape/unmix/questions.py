"""Answers that come from the draws: sums of sources, weighted means, differences and scores."""

from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass, field
from itertools import combinations

import numpy as np
import pandas as pd
import xarray as xr

from isoscape.errors import IsoscapeError, option
from isoscape.tables import Table, label_key, list_columns
from isoscape.unmix.data.fingerprints import Fingerprints
from isoscape.unmix.inference.posterior import SharePosterior, summarise
from isoscape.unmix.inference.regression import FIXED, SLOPE, with_values
from isoscape.unmix.inference.unsampled import UNSAMPLED
from isoscape.unmix.sensitivity.scores import crps, score_shares

_MOST_PAIRED_LEVELS = 6
_NAMES = ("sample", "sample name", "sample id", "id", "name", "mixture", "target")
_ROUNDING = 0.03


@dataclass(frozen=True, eq=False)
class ShareQuestions:
    """What is asked of the draws.

    Attributes
    ----------
    sums
        The sources that each combined source is the sum of.
    weights
        The weight of each target that has a part in the mean, named for its column.
    known
        The true shares of some targets, as samples by sources.
    notes
        Which targets have no weight.
    """

    sums: Mapping[str, Sequence[str]] = field(default_factory=dict)
    weights: pd.Series | None = None
    known: pd.DataFrame | None = None
    notes: tuple[str, ...] = ()

    def apart(self, targets: pd.Index) -> list[str]:
        """Give the mixtures of known shares, which are not the river's, unless all are such."""
        return [] if self.known is None or len(self.known) == len(targets) else [*self.known.index]

    def with_sums(self, shares: xr.DataArray) -> xr.DataArray:
        """Append the combined sources to draws of shares."""
        sums = [
            shares.sel(source=list(parts)).sum("source").expand_dims(source=[name], axis=-1)
            for name, parts in self.sums.items()
        ]
        return xr.concat([shares, *sums], "source")

    def unknown(self, posterior: SharePosterior) -> pd.Index:
        """Give the samples to average: not mixtures of known shares, unless there are no others."""
        samples = posterior.ess.index
        known = [] if self.known is None else posterior.members[self.known.index]
        return others if len(others := samples.difference(known, sort=False)) else samples

    def shares(self, posterior: SharePosterior) -> pd.DataFrame:
        """Give the content of shares.csv."""
        if not self.sums:
            return posterior.summary()
        sums = summarise(self.with_sums(posterior.shares).sel(source=list(self.sums)))
        table = pd.concat([posterior.summary(), sums])
        order = np.argsort(posterior.ess.index.get_indexer(table["sample"]), kind="stable")
        return table.iloc[order].reset_index(drop=True)

    def groups(self, posterior: SharePosterior) -> pd.DataFrame | None:
        """Give the content of groups.csv, if there is any."""
        tables = [] if posterior.groups is None else [summarise(self.with_sums(posterior.groups))]
        if self.weights is not None:
            tables += self._weighted(posterior, self.weights)
        return pd.concat(tables, ignore_index=True) if tables else None

    def differences(self, posterior: SharePosterior) -> xr.DataArray | None:
        """Give draws of the differences between levels, and between a covariate's two ends."""
        if posterior.regression is None or posterior.groups is None:
            return None
        pairs = {}
        for term in posterior.regression.terms:
            ends = list(zip(term.shown, term.groups, strict=True))
            ends = {FIXED: ends, SLOPE: [ends[0], ends[-1]]}.get(term.kind, [])
            every = len(ends) <= _MOST_PAIRED_LEVELS
            for first, second in (
                combinations(ends, 2) if every else ((ends[0], x) for x in ends[1:])
            ):
                pairs[f"{term.column}: {second[0]} - {first[0]}"] = first[1], second[1]
        if not pairs:
            return None
        shares = self.with_sums(posterior.groups)
        before, after = (
            shares.sel(group=list(side)).assign_coords(group=list(pairs))
            for side in zip(*pairs.values(), strict=True)
        )
        return after - before

    def effects(self, posterior: SharePosterior) -> pd.DataFrame | None:
        """Give the content of effects.csv, if there is any."""
        differences = self.differences(posterior)
        tables = [] if differences is None else [summarise(differences)]
        if posterior.spreads is not None:
            sds = summarise(posterior.spreads.expand_dims(source=["all"], axis=-1))
            tables.append(sds.assign(sample="SD between " + sds["sample"]))
        return pd.concat(tables, ignore_index=True) if tables else None

    def scores(self, posterior: SharePosterior) -> pd.DataFrame | None:
        """Give the content of scores.csv: a row per source, and one for all that were fitted."""
        if self.known is None:
            return None
        samples = list(posterior.members[self.known.index])
        sums = {name: self.known[list(parts)].sum(axis=1) for name, parts in self.sums.items()}
        fitted = posterior.shares.sel(sample=samples)
        shares = self.with_sums(fitted.reindex(source=list(self.known), fill_value=0))
        truth = pd.concat([self.known, pd.DataFrame(sums)], axis=1).to_numpy()
        errors = crps(shares.to_numpy().reshape(-1, *truth.shape), truth)
        rows = summarise(shares).assign(true=truth.ravel(), crps=errors.ravel())
        together = rows[~rows["source"].isin(self.sums)].assign(source="all")
        return pd.concat([score_shares(rows), score_shares(together)], ignore_index=True)

    def _weighted(self, posterior: SharePosterior, weights: pd.Series) -> list[pd.DataFrame]:
        sets = {f"weighted by {weights.name}": weights}
        for term in () if posterior.regression is None else posterior.regression.terms:
            for level, group in zip(term.values, term.groups, strict=True):
                own = weights[term.cells.reindex(weights.index) == level]
                if term.kind == FIXED and own.sum() > 0:
                    sets[f"{group}, weighted by {weights.name}"] = own
        shares = self.with_sums(posterior.shares)
        parts = pd.DataFrame(
            {name: own.groupby(posterior.members).sum() / own.sum() for name, own in sets.items()}
        ).reindex(posterior.ess.index)

        def mean(draws: np.ndarray) -> pd.DataFrame:
            means = (parts.fillna(0).to_numpy().T @ draws).reshape(*shares.shape[:2], len(sets), -1)
            labels = {"group": list(sets), "source": shares["source"]}
            return summarise(xr.DataArray(means, labels, ("chain", "draw", *labels)))

        table = mean(shares.to_numpy())
        if not posterior.model.fits_apart:
            return [table]
        # As in `SharePosterior.average_draws`, targets fitted apart share their errors wholly.
        ranked = np.sort(shares.to_numpy().reshape(-1, *shares.shape[2:]), axis=0)
        return [mean(ranked).assign(ess=table["ess"], rhat=table["rhat"])]


def read_sums(
    data: Fingerprints, combine: Mapping[str, Sequence[str] | str]
) -> dict[str, list[str]]:
    """Spell the sources of each sum as the table does. A text has + between them."""
    known, sums = {label_key(source): source for source in data.sources}, {}
    for name, parts in combine.items():
        names = [x.strip() for x in (parts.split("+") if isinstance(parts, str) else parts)]
        found = [known[label_key(x)] for x in names if label_key(x) in known]
        if label_key(name) in known:
            raise IsoscapeError(f"{name} is already a source; give the sum another name.")
        if len(set(found)) < max(len(names), 2):
            raise IsoscapeError(
                f"{name} is {'+'.join(names)}, but {option('combine')} takes two or more of "
                f"{', '.join(data.sources)}, each once."
            )
        sums[name] = found
    return sums


def read_weights(
    data: Fingerprints, column: str, apart: Collection[str]
) -> tuple[pd.Series, tuple[str, ...]]:
    """Give the targets' weights, such as their loads, and notes on those that have none."""
    weights = data.detail_numbers(column)
    kept, notes = with_values(data, [weights], apart, "the weighted mean")
    weights = weights[kept]
    for sample in weights.index[weights < 0]:
        raise IsoscapeError(
            f"{data.name}: {weights.name} is {data.detail(column)[sample]!r} for {sample}; every "
            "target needs a weight of 0 or more."
        )
    if weights.sum() == 0:
        raise IsoscapeError(f"{data.name}: {weights.name} is 0 throughout, so it weighs nothing.")
    return weights, notes


def read_known(table: Table, data: Fingerprints) -> pd.DataFrame:
    """Give true shares as samples by sources. They may be fractions or percentages."""
    naming, columns = _columns(table, data)
    names = table.frame[naming].astype(str).str.strip()
    shares = pd.DataFrame({source: table.numbers(column) for source, column in columns.items()})
    totals = shares.fillna(0).sum(axis="columns")
    whole = 100 if totals.median() > 10 else 1
    faults = {
        f"is no target of {data.name} ({option('target')} names the groups that are)": ~names.isin(
            data.targets.index
        ),
        "is listed twice": names.duplicated(),
        "has a share below 0": (shares < 0).any(axis="columns"),
        f"has shares that do not sum to {whole} over {', '.join(columns)} (any other source goes "
        f"in a column {UNSAMPLED})": ~np.isclose(totals / whole, 1, 0, _ROUNDING),
    }
    for fault, broken in faults.items():
        for row in names.index[broken]:
            raise IsoscapeError(
                f"{table.place(row)}: {names[row]!r} {fault}; correct the row, or remove it."
            )
    return shares.fillna(0).div(totals, axis="index").set_axis(pd.Index(names, name="sample"))


def with_known_columns(table: Table, data: Fingerprints) -> Fingerprints:
    """Add the table to the fingerprints' account of their columns."""
    naming, columns = _columns(table, data)
    roles = dict.fromkeys(columns.values(), ("known share", "")) | {naming: ("id", "")}
    listed = pd.concat([data.columns, list_columns(table, roles)], ignore_index=True)
    return data.changed(columns=listed)


def _columns(table: Table, data: Fingerprints) -> tuple[str, dict[str, str]]:
    """The column of the targets' names, and that of each source, sampled or not."""
    columns: dict[str, str] = {}
    for source in dict.fromkeys([*data.sources, UNSAMPLED]):
        column = _column_of(table, source)
        if column is None and source in data.sources:
            raise IsoscapeError(f"{table.name} has no column for the source {source}; add one.")
        if column is not None and (source in data.sources or column not in columns.values()):
            columns[source] = column
    others = [column for column in table.frame.columns if column not in columns.values()]
    usual = [found for name in _NAMES for found in table.matches([name])]
    if (naming := next(iter(usual + others), None)) is None:
        raise IsoscapeError(f"{table.name} needs a column `sample` with the targets' names.")
    return naming, columns


def _column_of(table: Table, source: str) -> str | None:
    """Find a source's column, with or without a unit as in "Bank (%)"."""
    bare = (x for x in table.frame.columns if _bare(x) == source.casefold())
    return table.find([source]) or next(bare, None)


def _bare(heading: str) -> str:
    return heading.casefold().rstrip(" _%()[]")
