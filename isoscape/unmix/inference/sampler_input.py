"""Fingerprints as standardised arrays, which is all that the samplers see."""

from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import pandas as pd
from scipy.linalg import helmert
from scipy.special import digamma, polygamma

from isoscape.unmix.data.fingerprints import Fingerprints
from isoscape.unmix.inference.correction import Correction
from isoscape.unmix.inference.covariances import predictive_sources, sample_covariances
from isoscape.unmix.inference.models import MixingModel
from isoscape.unmix.inference.outliers import without_outliers

ASSUMED_ERROR = 0.02
LEAST_SD = 0.01  # for a source in which a tracer is constant, as fallout is in subsoil
GAP_VARIANCE = 1e8  # an error so large that the cell says nothing


@dataclass(frozen=True)
class SourceArrays:
    """One set of sources, as standardised arrays."""

    means: np.ndarray  # (source, tracer)
    covariances: np.ndarray  # (source, tracer, tracer)
    counts: np.ndarray  # (source,)
    offset_variances: np.ndarray  # (source, tracer)
    contents: np.ndarray  # (row, source): concentrations; row 0 is all ones
    content_variations: np.ndarray  # (source, tracer): their squared coefficients of variation
    content_slopes: np.ndarray  # (source, tracer): instead, their relative change with `elements`

    @property
    def variances(self) -> np.ndarray:
        """The (source, tracer) variances."""
        return np.einsum("kjj->kj", self.covariances).copy()


@dataclass(frozen=True)
class SamplerInput(SourceArrays):
    """A model with its data. Tracers have mean 0 and SD 1 over all sources and targets.

    Targets lie along the last axis, so that the compiled loops run over them in vector registers.
    Where sources differ by site, its own are those of all sites pooled.
    """

    model: MixingModel
    targets: np.ndarray  # (tracer, target)
    errors: np.ndarray  # (tracer, target): known variance that is added to the model's own
    gaps: np.ndarray  # (tracer, target): where a target holds 0, with `GAP_VARIANCE`
    units: np.ndarray  # (target,): which set of shares each target has
    local: tuple[SourceArrays, ...]  # the sources of each site, if they differ
    sites: np.ndarray  # (target,): each one's site
    shifts: np.ndarray  # (source, tracer, target), or zeros that broadcast to it: see `Correction`
    leverages: np.ndarray  # (source, target)
    rows: np.ndarray  # (tracer,): each tracer's row of `contents`
    elements: np.ndarray  # (tracer,): the tracer that is a ratio's concentration, or else itself
    instrument: np.ndarray  # (tracer,): the typical measurement variance
    origin: np.ndarray  # (tracer,): the mean and ...
    scale: np.ndarray  # (tracer,): ... the SD that were taken out
    prior: np.ndarray | None  # (source,): the user's Dirichlet parameters

    def by_site(self, name: str) -> np.ndarray:
        """Stack an attribute of the sources along a first axis of sites."""
        return np.array([getattr(sources, name) for sources in self.local or (self,)])

    @property
    def alpha(self) -> np.ndarray:
        """The Dirichlet parameters of the shares."""
        usual = np.full(len(self.means), self.model.concentration)
        return usual if self.prior is None else self.prior

    @property
    def residual_freedom(self) -> float:
        """The degrees of freedom of the residual covariance's prior."""
        least = len(self.targets) + (self.model.sources == "mixsiar")
        return float(max(least, self.model.residual_freedom))

    @property
    def basis(self) -> np.ndarray:
        """The (coordinate, source) matrix that takes log shares to log-ratio coordinates."""
        sources = len(self.means)
        return np.eye(sources) if self.model.proportions == "clr" else helmert(sources).copy()

    def centre_prior(self) -> tuple[np.ndarray, np.ndarray]:
        """Give the prior mean and variance of the targets' mean coordinates.

        A user's Dirichlet prior becomes the normal one with the same mean and variances.
        """
        basis = self.basis
        if self.prior is None:
            return np.zeros(len(basis)), np.full(len(basis), self.model.centre_variance)
        variance = basis**2 @ polygamma(1, self.prior) * (self.model.centre_variance > 0)
        return basis @ digamma(self.prior), variance

    def only(self, targets: np.ndarray) -> "SamplerInput":
        """Keep the targets at these positions. If they are of one site, so are the sources."""
        arrays = ("targets", "errors", "gaps", "sites", "shifts", "leverages")
        kept: dict[str, Any] = {x: getattr(self, x).take(targets, axis=-1) for x in arrays}
        if self.local and np.ptp(sites := kept["sites"]) == 0:
            kept |= vars(self.local[sites[0]]) | {"local": (), "sites": 0 * sites}
        return replace(self, units=np.arange(len(targets)), **kept)


def standardise(
    data: Fingerprints,
    model: MixingModel,
    prior: np.ndarray | None = None,
    correction: Correction | None = None,
) -> SamplerInput:
    """Lay out the data for a model."""
    places = {} if data.sources_by is None else data.by_site()
    data, count = _prepared(data, model), len(data.targets)
    origin, scale = pooled_moments(data)
    sources, sites = _sources(data, model, origin, scale), np.zeros(count, dtype=np.int64)
    for number, place in enumerate(places.values()):
        sites[data.targets.index.get_indexer(place.targets.index)] = number
    gaps = np.ascontiguousarray(data.targets.isna().to_numpy().T)
    errors = (_known_errors(data, model) / scale).T ** 2
    shifts, leverages = np.zeros((1, 1, count)), np.zeros((len(data.sources), count))
    if correction is not None:
        samples = list(data.targets.index)
        shifts = correction.shifts.sel(tracer=data.tracers, sample=samples).to_numpy()
        shifts, leverages = shifts / scale[:, None], correction.leverages.sel(sample=samples).values
        if model.sources != "predictive":
            errors = errors + sources.variances.T @ leverages / len(leverages)
    is_ratio = np.isin(data.tracers, data.ratios)
    return SamplerInput(
        **vars(sources),
        model=model,
        targets=_packed(np.where(gaps, 0, ((data.targets.to_numpy() - origin) / scale).T)),
        errors=_packed(np.where(gaps, GAP_VARIANCE, errors)),
        gaps=gaps,
        units=np.arange(count),
        local=tuple(_sources(_prepared(x, model), model, origin, scale) for x in places.values()),
        sites=sites,
        shifts=shifts,
        leverages=_packed(leverages),
        rows=np.cumsum(is_ratio) * is_ratio,
        elements=_elements(data, model),
        instrument=(typical_errors(data) / scale) ** 2,
        origin=origin,
        scale=scale,
        prior=prior,
    )


def _prepared(data: Fingerprints, model: MixingModel) -> Fingerprints:
    data = without_outliers(data) if model.robust else data
    return _rounded(data) if model.rounded else data


def _sources(
    data: Fingerprints, model: MixingModel, origin: np.ndarray, scale: np.ndarray
) -> SourceArrays:
    if model.sources == "predictive":
        means, covariances = predictive_sources(
            data, correlated=model.source_covariance, optimism=model.optimism, robust=model.robust
        )
    else:
        means = data.means.to_numpy()
        covariances = sample_covariances(data, correlated=model.source_covariance)
        floors = without_spread(data).to_numpy() * (LEAST_SD * scale) ** 2
        covariances = covariances + floors[:, None] * np.eye(len(scale))
    zeros = np.zeros(means.shape)
    offsets = zeros if data.offsets is None else data.offsets.to_numpy()
    offset_sds = zeros if data.offset_sds is None else data.offset_sds.to_numpy()
    weights, variations = data.weights(), zeros
    if data.concentration_sds is not None and model.sources == "predictive":
        sds = data.concentration_sds.reindex_like(data.means).fillna(0).to_numpy()
        variations = (sds / weights) ** 2
    is_ratio, elements = np.isin(data.tracers, data.ratios), _elements(data, model)
    linked = elements != np.arange(len(elements))
    return SourceArrays(
        means=_packed((means + offsets - origin) / scale),
        covariances=_packed(covariances / np.outer(scale, scale)),
        counts=_packed(data.counts.to_numpy()),
        offset_variances=_packed((offset_sds / scale) ** 2),
        contents=_packed(np.vstack([np.ones(len(means)), weights.T[is_ratio]])),
        content_variations=_packed(variations * ~linked),
        content_slopes=_packed(scale[elements] / weights * linked),
    )


def _elements(data: Fingerprints, model: MixingModel) -> np.ndarray:
    links = data.weighted_by if model.source_covariance else {}
    names = [links[name] if links.get(name) in data.tracers else name for name in data.tracers]
    return pd.Index(data.tracers).get_indexer(pd.Index(names)).astype(np.int64)


def _known_errors(data: Fingerprints, model: MixingModel) -> np.ndarray:
    """A non-detect lies anywhere below its limit, even in a model without measurement error."""
    stated = stated_errors(data) if model.instrument_error else np.zeros(data.targets.shape)
    if data.target_limits is None:
        return stated
    return np.fmax(stated, data.target_limits.to_numpy() / np.sqrt(12))


def _rounded(data: Fingerprints) -> Fingerprints:
    """Round means and SDs to the most decimals that a tracer's samples have, but no SD to zero."""
    if data.samples is None:
        return data
    samples = data.samples if data.sample_gaps is None else data.samples.mask(data.sample_gaps, 0)
    decimals = {
        tracer: count
        for count in range(10, -1, -1)
        for tracer in samples.columns[(samples.round(count) == samples).all()]
    }
    sds = data.sds.round(decimals)
    return data.changed(means=data.means.round(decimals), sds=sds.where(sds > 0, data.sds))


def pooled_moments(data: Fingerprints) -> tuple[np.ndarray, np.ndarray]:
    """Give each tracer's mean and SD over all source samples and targets, as MixSIAR does."""
    counts, means, targets = data.counts.to_numpy(), data.means.to_numpy(), data.targets.to_numpy()
    total = counts.sum() + np.isfinite(targets).sum(axis=0)
    mean = (counts @ means + np.nansum(targets, axis=0)) / total
    within = (counts - 1) @ data.sds.to_numpy() ** 2
    between = counts @ (means - mean) ** 2 + np.nansum((targets - mean) ** 2, axis=0)
    return mean, np.sqrt((within + between) / (total - 1))


def without_spread(data: Fingerprints) -> pd.DataFrame:
    """Tell which tracers are constant within each source."""
    return data.sds <= 1e-12 * data.means.abs()


def stated_errors(data: Fingerprints) -> np.ndarray:
    """Give (target, tracer) measurement SDs; a gap takes the tracer's typical one, or else 0."""
    if data.target_errors is None:
        return np.zeros(data.targets.shape)
    detected = data.target_errors
    if data.target_limits is not None:
        detected = detected.where(data.target_limits.isna())
    typical = np.sqrt((detected**2).mean())
    return data.target_errors.fillna(typical).fillna(0).to_numpy()


def typical_errors(data: Fingerprints) -> np.ndarray:
    """Give each tracer's root mean square measurement SD, or an assumed one if none is stated."""
    stated = np.sqrt((stated_errors(data) ** 2).mean(axis=0))
    # A share of the mean makes no sense for a ratio near 0.71, or for values around zero.
    spread = pooled_moments(data)[1]
    level = data.targets.abs().mean().fillna(0).to_numpy()
    return np.where(stated > 0, stated, np.clip(ASSUMED_ERROR * level, spread / 100, spread / 5))


def _packed(array: np.ndarray) -> np.ndarray:
    """One layout and type, so that each kernel is compiled once."""
    return np.array(array, dtype=float, order="C")
