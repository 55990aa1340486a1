"""Correct the sources for the grain size and the organic matter of each target.

Within the sources, a tracer's logarithm is regressed on the logarithms of those properties. Each
source's slope shrinks towards that of all sources, and that towards zero, as far as the tracers
together give reason to. Sources and targets are then brought to the targets' typical properties.
"""

from collections.abc import Mapping
from dataclasses import dataclass
from itertools import product

import numpy as np
import pandas as pd
import xarray as xr
from scipy.special import softmax

from isoscape.errors import IsoscapeError, option
from isoscape.unmix.data.fingerprints import Fingerprints
from isoscape.unmix.data.headings import elements_of
from isoscape.unmix.inference.outliers import far_cells, find_outliers, name_outlier

KINDS = {"size": "grain size", "organic": "organic matter"}
# The prior SDs that are averaged over: of a slope, in residual SDs per SD of the property, and of
# the sources' departures from it, as a share of that.
_SLOPE_SDS = (0.0, 0.03, 0.1, 0.3, 1.0, 3.0, 10.0)
_DEPARTURES = (0.0, 0.1, 0.3, 1.0)


@dataclass(frozen=True, eq=False)
class Correction:
    """What the corrected table cannot hold, because it differs from one target to the next.

    Attributes
    ----------
    columns
        The column of each kind of property.
    slopes
        A row per source, tracer and property, with the `slope` on its logarithm and the `sd`.
    shifts
        What each (source, tracer, sample) mean gains where the source's slope is not the usual one.
    leverages
        The variance that the slopes' error gives to each (source, sample), in the source's own.
    notes
        What was done.
    """

    columns: Mapping[str, str]
    slopes: pd.DataFrame
    shifts: xr.DataArray
    leverages: xr.DataArray
    notes: tuple[str, ...]


def correct_sorting(
    data: Fingerprints, columns: Mapping[str, str]
) -> tuple[Fingerprints, Correction]:
    """Give the corrected data, in which `columns` are no tracers, and what they cannot hold."""
    columns = _checked(data, columns)
    data = data.with_tracers(name for name in data.tracers if name not in columns.values())
    assert data.samples is not None
    properties, wanted, notes = _log_properties(data, list(columns.values()))
    source = pd.Index(data.sources).get_indexer(data.samples.index.get_level_values("source"))
    centres = properties.groupby(level="source").mean().to_numpy()
    offsets = properties.fillna(0).to_numpy() - centres[source] * properties.notna().to_numpy()

    ratios = [name in data.ratios or bool(elements_of(name)) for name in data.tracers]
    logged = (data.samples > 0).all().to_numpy() & ~np.array(ratios)
    values = data.samples.mask(logged & (data.samples > 0), np.log(data.samples.abs() + 1e-300))
    gaps = np.zeros(values.shape, bool) if data.sample_gaps is None else data.sample_gaps.to_numpy()
    far = find_outliers(data)
    usable = values.mask(gaps if far is None else gaps | far.to_numpy())
    deviations = (usable - usable.groupby(level="source").transform("mean")).fillna(0).to_numpy()
    slopes, variances, residuals = _shrunk_slopes(offsets, deviations, source)

    typical, usual = wanted.mean(axis=0), slopes.mean(axis=0)
    moves = ((typical - centres)[:, None] @ slopes)[source, 0]
    moves -= np.einsum("sp,spj->sj", offsets, slopes[source]) * ~gaps
    corrected = _moved(data, moves, (typical - wanted) @ usual, logged)
    extra = np.einsum("ip,kpj->kji", wanted - typical, slopes - usual)
    means = corrected.means.to_numpy()[..., None]
    reach = wanted - centres[:, None]
    axes = {"source": data.sources, "tracer": data.tracers, "sample": list(data.targets.index)}
    sds = np.sqrt(np.einsum("kpp->kp", variances)[..., None] * residuals)
    index = pd.MultiIndex.from_product(
        [data.sources, list(columns.values()), data.tracers], names=["source", "property", "tracer"]
    )
    named = " and ".join(f"{KINDS[kind]} ({column})" for kind, column in columns.items())
    return corrected, Correction(
        columns,
        pd.DataFrame({"slope": slopes.ravel(), "sd": sds.ravel()}, index).reset_index(),
        xr.DataArray(np.where(logged[:, None], means * np.expm1(extra), extra), axes),
        xr.DataArray(
            np.einsum("kip,kpq,kiq->ki", reach, variances, reach),
            {name: axes[name] for name in ("source", "sample")},
        ),
        (f"The sources are corrected to each target's {named}.", *notes),
    )


def describe_sorting(data: Fingerprints, columns: Mapping[str, str]) -> list[str]:
    """Say where targets lie outside the sources' range of grain size or of organic matter."""
    notes = []
    for kind, what in KINDS.items():
        for column in [columns[kind]] if kind in columns else data.properties.get(kind, ()):
            if outside := _outside(*data.covariate(column)):
                flag = option("correct", f'"{kind}={column}"', python=f"correct={ {kind: column} }")
                advice = f"That alone changes most tracers; correct for it with {flag}."
                notes.append(
                    f"The {what} ({column}) of {outside}. "
                    + ("The correction has to extrapolate." if kind in columns else advice)
                )
    return notes


def _outside(sources: pd.Series, targets: pd.Series) -> str:
    """One odd soil can stretch the range over all targets, so the typical one is tested too."""
    least, low, high, most = sources.quantile([0, 0.05, 0.95, 1])
    if count := int(((targets < least) | (targets > most)).sum()):
        return (
            f"{count} of {len(targets)} target(s) lies outside the sources' range of {least:g} to "
            f"{most:g}"
        )
    if low <= targets.median() <= high:
        return ""
    return (
        f"the typical target, {targets.median():.4g}, lies outside the range of nine source "
        f"samples in ten, {low:.4g} to {high:.4g}"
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
    return found


def _log_properties(
    data: Fingerprints, columns: list[str]
) -> tuple[pd.DataFrame, np.ndarray, list[str]]:
    """Give the logarithms in the samples, with gaps, and in the targets, with none."""
    sources, targets, notes = {}, [], []
    for column in columns:
        own, wanted = data.covariate(column)
        for values in (own, wanted):
            if (values <= 0).any():
                name = np.ravel(values.idxmin())[-1]
                raise IsoscapeError(
                    f"{data.name}: {column} is {values.min():g} in {name}, but the correction "
                    "takes its logarithm; give values above 0, such as a size in µm."
                )
        counts = own.groupby(level="source").nunique()
        if counts.min() == 0 or counts.max() == 1 or wanted.isna().all():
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
