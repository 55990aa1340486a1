"""Correct the sources for the grain size and the organic matter of each target.

Within the sources, a tracer's logarithm is regressed on the logarithms of those properties. Each
source's slope shrinks towards that of all sources, and that towards zero, as far as the tracers
together give reason to. Sources and targets are then brought to the targets' typical properties.

Water sorts every source towards one size, but organic matter mixes as a tracer does: a blend of
forest and bank has a middling content although neither has changed. So each source is moved to the
target's size, and enriched by the ratio of the target's organic matter to that of its mixture.
"""

import re
from collections.abc import Collection, Mapping
from dataclasses import dataclass, replace
from itertools import product

import numpy as np
import pandas as pd
import xarray as xr
from scipy.special import softmax

from isoscape.errors import IsoscapeError, option
from isoscape.unmix.data.fingerprints import Fingerprints
from isoscape.unmix.data.headings import elements_of
from isoscape.unmix.inference.correction import Correction
from isoscape.unmix.inference.misfits import find_misfits
from isoscape.unmix.inference.outliers import far_cells, find_outliers, name_outlier

KINDS = {"size": "grain size", "organic": "organic matter"}
# The prior SDs that are averaged over: of a slope, in residual SDs per SD of the property, and of
# the sources' departures from it, as a share of that.
_SLOPE_SDS = (0.0, 0.03, 0.1, 0.3, 1.0, 3.0, 10.0)
_DEPARTURES = (0.0, 0.1, 0.3, 1.0)
_MOST_ZEROS = 0.2  # of a column's values; more are no slips, but another scale, such as phi
_ROUNDS = 2  # in which the shares and the enrichment are found from each other
# Measures of size, from the most telling. A sieve's mesh, or a spread of sizes, is none.
_SIZES = (
    r"50|0\W5|median",
    "ssa|bet|surface",
    r"mean|mz|\bm?gs|d\W?[xv]?\W?\d",
    "clay|fines|mud",
    "",
)
_NO_SIZE = re.compile("sorting|skew|kurt|span|gravel|sample|sieve|mesh", re.IGNORECASE)


def correct_sorting(
    data: Fingerprints, columns: Mapping[str, str], apart: Collection[str] = ()
) -> tuple[Fingerprints, Correction]:
    """Give the corrected data, in which `columns` are no tracers, and what they cannot hold."""
    columns = _checked(data, columns)
    data = data.with_tracers(name for name in data.tracers if name not in columns.values())
    properties, wanted, notes = _log_properties(data, list(columns.values()))
    if len(columns) == 2:
        properties, wanted = _organic_at_one_size(properties, wanted)
    named = " and ".join(f"{KINDS[kind]} ({column})" for kind, column in columns.items())
    notes.insert(0, f"The sources are corrected to each target's {named}.")
    slopes = _Slopes.fit(data, columns, properties, tuple(notes))
    reach = wanted - properties.groupby(level="source").mean().to_numpy()[:, None]
    if "organic" not in columns:
        return slopes.apply(reach)
    contents = np.exp(properties.iloc[:, -1]).groupby(level="source").mean().to_numpy()
    reach[..., -1] = 0
    corrected, correction = slopes.apply(reach)
    for _ in range(_ROUNDS):
        shares = find_misfits(corrected, correction, apart=apart).shares.to_numpy()
        reach[..., -1] = wanted[:, -1] - np.log(shares @ contents)
        corrected, correction = slopes.apply(reach)
        following = slopes.following(corrected, shares, contents)
        correction = replace(correction, shifts=correction.shifts + following)
    return corrected, correction


@dataclass(frozen=True)
class _Slopes:
    """How the tracers follow the properties within the sources. Organic matter comes last."""

    data: Fingerprints
    columns: Mapping[str, str]
    notes: tuple[str, ...]
    source: np.ndarray  # (sample,)
    offsets: np.ndarray  # (sample, property): from its source's mean
    logged: np.ndarray  # (tracer,)
    slopes: np.ndarray  # and the rest as `_shrunk_slopes` gives them
    variances: np.ndarray
    residuals: np.ndarray

    @classmethod
    def fit(
        cls,
        data: Fingerprints,
        columns: Mapping[str, str],
        properties: pd.DataFrame,
        notes: tuple[str, ...],
    ) -> "_Slopes":
        assert data.samples is not None
        source = pd.Index(data.sources).get_indexer(data.samples.index.get_level_values("source"))
        ratios = [name in data.ratios or bool(elements_of(name)) for name in data.tracers]
        logged = (data.samples > 0).all().to_numpy() & ~np.array(ratios)
        values = data.samples.mask(logged & (data.samples > 0), np.log(data.samples.abs() + 1e-300))
        for unusable in (data.sample_gaps, find_outliers(data)):
            values = values if unusable is None else values.mask(unusable.to_numpy())
        offsets = _within(properties)
        fitted = _shrunk_slopes(offsets, _within(values), source)
        return cls(data, columns, notes, source, offsets, logged, *fitted)

    def apply(self, reach: np.ndarray) -> tuple[Fingerprints, Correction]:
        """Move the sources by (source, target, property) steps, which differ alike by target."""
        data, slopes, typical = self.data, self.slopes, reach.mean(axis=1)
        own, usual = reach[0] - typical[0], slopes.mean(axis=0)
        moves = np.einsum("sp,spj->sj", typical[self.source] - self.offsets, slopes[self.source])
        moves += self._of_spread(typical)[self.source]
        corrected = _moved(data, moves, -own @ usual, self.logged)
        extra = np.einsum("ip,kpj->kji", own, slopes - usual)
        means = corrected.means.to_numpy()[..., None]
        axes = {"source": data.sources, "tracer": data.tracers, "sample": list(data.targets.index)}
        sds = np.sqrt(np.einsum("kpp->kp", self.variances)[..., None] * self.residuals)
        rows = [data.sources, list(self.columns.values()), data.tracers]
        index = pd.MultiIndex.from_product(rows, names=["source", "property", "tracer"])
        return corrected, Correction(
            self.columns,
            pd.DataFrame({"slope": slopes.ravel(), "sd": sds.ravel()}, index).reset_index(),
            xr.DataArray(np.where(self.logged[:, None], means * np.expm1(extra), extra), axes),
            xr.DataArray(
                np.einsum("kip,kpq,kiq->ki", reach, self.variances, reach),
                {name: axes[name] for name in ("source", "sample")},
            ),
            self.notes,
        )

    def _of_spread(self, typical: np.ndarray) -> np.ndarray:
        """Give what each source's log tracers gain from the spread of the properties among soils.

        A curved relation gives a blend of soils more than their middle soil has. Sorting narrows
        the spread of sizes, so that gain fades with the distance by which a source is moved.
        """
        kept = np.exp(-(typical**2) / self.offsets.var(axis=0) / 2)
        kept[:, [kind != "size" for kind in self.columns]] = 1
        steps = np.einsum("sp,spj->sj", self.offsets * kept[self.source], self.slopes[self.source])
        gains = pd.DataFrame(np.exp(steps * self.logged)).groupby(self.source).mean()
        return np.log(gains.to_numpy())

    def following(self, data: Fingerprints, shares: np.ndarray, contents: np.ndarray) -> np.ndarray:
        """Give the shifts by which the enrichment follows other (target, source) shares than these.

        More of a source that is rich in organic matter leaves less of it to be enrichment.
        """
        weights = data.weights()
        gains = shares @ self.slopes[:, -1] * np.where(self.logged, data.mix(shares), 1)
        lacks = 1 - contents[:, None] / (shares @ contents)
        return lacks[:, None] * (gains * (shares @ weights)).T / weights[..., None]


def _within(values: pd.DataFrame) -> np.ndarray:
    """Give the departures from each source's mean, and 0 in a gap."""
    return (values - values.groupby(level="source").transform("mean")).fillna(0).to_numpy()


def _organic_at_one_size(
    properties: pd.DataFrame, wanted: np.ndarray
) -> tuple[pd.DataFrame, np.ndarray]:
    """Take out of the organic matter what grain size explains, so that it is not counted twice."""
    size, organic = _within(properties).T
    slope, sizes = size @ organic / (size @ size), properties.iloc[:, 0]
    properties = properties.copy()
    properties.iloc[:, 1] -= slope * sizes.fillna(sizes.groupby(level="source").transform("mean"))
    return properties, wanted - np.outer(wanted[:, 0], [0, slope])


def sorted_column(data: Fingerprints) -> str | None:
    """Give the best column of grain size, if it shows the targets sorted beyond the sources."""
    usable = [name for name in data.properties.get("size", ()) if _can_correct(data, name)]
    sizes = [name for name in usable if not _NO_SIZE.search(name)]
    best = next((x for kind in _SIZES for x in sizes if re.search(kind, x, re.IGNORECASE)), None)
    return best if best and _outside(*_without_zeros(data, best), of_means=True) else None


def _without_zeros(data: Fingerprints, column: str) -> tuple[pd.Series, pd.Series]:
    """Give the sources' and the targets' values, with gaps for a few that have no logarithm."""
    own, wanted = data.covariate(column)
    if (own <= 0).sum() + (wanted <= 0).sum() > _MOST_ZEROS * (own.count() + wanted.count()):
        return own, wanted
    return own.where(own > 0), wanted.where(wanted > 0)


def _can_correct(data: Fingerprints, column: str) -> bool:
    if data.samples is None or data.sources_by is not None:
        return False
    own, wanted = _without_zeros(data, column)
    return min(own.min(), wanted.min()) > 0 and _is_measured(own, wanted)


def _is_measured(own: pd.Series, wanted: pd.Series) -> bool:
    counts = own.groupby(level="source").nunique()
    return counts.min() > 0 and counts.max() > 1 and bool(wanted.notna().any())


def describe_sorting(data: Fingerprints, columns: Mapping[str, str]) -> list[str]:
    """Say where targets lie outside the sources' range of grain size or of organic matter."""
    notes, telling = [], sorted_column(data)
    for kind, what in KINDS.items():
        for column in [columns[kind]] if kind in columns else data.properties.get(kind, ()):
            of_means = column == telling and kind not in columns
            own, wanted = _without_zeros(data, column)
            if not (outside := _outside(own, wanted, of_means=of_means)):
                continue
            flag = option("correct", f'"{kind}={column}"', python=f"correct={ {kind: column} }")
            advice = "That alone changes most tracers"
            advice += f"; correct for it with {flag}." if _can_correct(data, column) else "."
            if min(own.min(), wanted.min()) <= 0:
                advice += " It cannot be corrected for, since many of its values are 0 or less."
            if kind in columns:
                advice = "The correction has to extrapolate."
            notes.append(f"The {what} ({column}) of {outside}. {advice}")
    return notes


def _outside(sources: pd.Series, targets: pd.Series, *, of_means: bool) -> str:
    """One odd soil can stretch the range over all targets, so the typical one is tested too."""
    least, low, high, most = sources.quantile([0, 0.05, 0.95, 1])
    if count := int(((targets < least) | (targets > most)).sum()):
        return (
            f"{count} of {len(targets)} target(s) lies outside the sources' range of {least:g} to "
            f"{most:g}"
        )
    what = "nine source samples in ten"
    if of_means:
        # A mixture that nothing has sorted lies among the sources' means.
        logs = np.log(sources).groupby(level="source")
        errors = 2 * logs.sem().fillna(0)
        lowest, highest = np.exp([(logs.mean() - errors).min(), (logs.mean() + errors).max()])
        if low <= targets.median() <= high:
            low, high, what = lowest, highest, "the sources' means"
    if low <= targets.median() <= high:
        return ""
    return (
        f"the typical target, {targets.median():.4g}, lies outside the range of {what}, "
        f"{low:.4g} to {high:.4g}"
    )


def _checked(data: Fingerprints, columns: Mapping[str, str]) -> dict[str, str]:
    for kind in columns:
        if kind.casefold() not in KINDS:
            raise IsoscapeError(f"{option('correct')} takes size and organic, not {kind!r}.")
    if data.samples is None or data.sources_by is not None:
        what = "only summaries of the sources" if data.samples is None else "sources by site"
        raise IsoscapeError(
            f"{data.name} has {what}, but {option('correct')} fits its slopes to one set of "
            "source samples; give those, for one site at a time."
        )
    found = {kind.casefold(): str(data.detail(name).name) for kind, name in columns.items()}
    if len(set(found.values())) < len(columns):
        raise IsoscapeError(f"{option('correct')} needs another column for each property.")
    if set(data.tracers) <= set(found.values()):
        raise IsoscapeError(f"{data.name} has no tracer beside those in {option('correct')}.")
    return {kind: found[kind] for kind in KINDS if kind in found}


def _log_properties(
    data: Fingerprints, columns: list[str]
) -> tuple[pd.DataFrame, np.ndarray, list[str]]:
    """Give the logarithms in the samples, with gaps, and in the targets, with none."""
    sources, targets, notes = {}, [], []
    for column in columns:
        own, wanted = _without_zeros(data, column)
        for values in data.covariate(column):
            if len(zeros := values.index[values <= 0].get_level_values(-1)):
                notes.append(f"{', '.join(zeros)}: {column} is 0 or less, which counts as a gap.")
        for values in (own, wanted):
            if (values <= 0).any():
                name = np.ravel(values.idxmin())[-1]
                raise IsoscapeError(
                    f"{data.name}: {column} is {values.min():g} in {name}, but the correction "
                    "takes its logarithm; give values above 0, such as a size in µm."
                )
        if not _is_measured(own, wanted):
            raise IsoscapeError(
                f"{data.name}: to correct for {column}, it must be measured in the targets and in "
                "every source, and vary within a source."
            )
        if len(missing := wanted.index[wanted.isna()]):
            notes.append(f"{', '.join(missing)}: no {column}, so the targets' usual one is taken.")
        if len(gaps := own.index[own.isna()].get_level_values("sample")):
            notes.append(f"{', '.join(gaps)}: no {column}, so their source's usual one is taken.")
        # One mistyped value would flatten every slope.
        far = far_cells(np.log(own).to_frame())[column]
        for at in np.flatnonzero(far).tolist():
            notes.append(f"{name_outlier(data, at, [column])} That value is left out.")
        sources[column] = np.log(own).mask(far)
        targets.append(np.log(wanted).fillna(np.log(wanted).mean()))
    return pd.DataFrame(sources), np.column_stack(targets), notes


def _shrunk_slopes(
    offsets: np.ndarray, deviations: np.ndarray, source: np.ndarray
) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Give (source, property, tracer) slopes, their covariances, and the residual variances.

    The (source, property, property) covariances are in units of the residual variance.
    """
    sources, properties = source.max() + 1, offsets.shape[1]
    design = (np.eye(sources)[source, :, None] * offsets[:, None]).reshape(len(source), -1)
    gram, pulls, freedom = design.T @ design, design.T @ deviations, len(source) - sources
    priors = np.array(
        [
            np.kron(1 + departure**2 * np.eye(sources), np.diag(np.square(sds) / offsets.var(0)))
            for sds in product(_SLOPE_SDS, repeat=properties)
            for departure in _DEPARTURES
        ]
    )
    growth = np.eye(len(gram)) + gram @ priors
    covariances = priors @ np.linalg.inv(growth)
    slopes = covariances @ pulls
    squares = np.maximum((deviations**2).sum(axis=0) - (slopes * pulls).sum(axis=1), 1e-300)
    evidence = np.linalg.slogdet(growth)[1][:, None] + freedom * np.log(squares)
    weights = softmax(-evidence.sum(axis=1) / 2)
    covariance = np.tensordot(weights, covariances, 1).reshape(2 * (sources, properties))
    return (
        np.tensordot(weights, slopes, 1).reshape(sources, properties, -1),
        np.einsum("kpkq->kpq", covariance),
        weights @ squares / freedom,
    )


def _moved(
    data: Fingerprints, of_samples: np.ndarray, of_targets: np.ndarray, logged: np.ndarray
) -> Fingerprints:
    """Add to the values, or to their logarithms."""
    assert data.samples is not None
    samples = data.samples * np.exp(of_samples * logged) + of_samples * ~logged
    measured = samples if data.sample_gaps is None else samples.mask(data.sample_gaps)
    groups, factors = measured.groupby(level="source"), np.exp(of_targets * logged)
    errors, limits = data.target_errors, data.target_limits
    return data.changed(
        samples=measured.fillna(groups.transform("mean")),
        means=groups.mean(),
        sds=groups.std(),
        targets=data.targets * factors + of_targets * ~logged,
        target_errors=None if errors is None else errors * factors,
        target_limits=None if limits is None else limits * factors,
    )
