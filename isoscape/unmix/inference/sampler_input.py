"""Fingerprints as standardised arrays, which is all that the samplers see."""

from dataclasses import dataclass, replace

import numpy as np
import pandas as pd
from scipy.linalg import helmert
from scipy.special import digamma, polygamma

from isoscape.unmix.data.fingerprints import Fingerprints
from isoscape.unmix.inference.covariances import predictive_sources, sample_covariances
from isoscape.unmix.inference.models import Model

ASSUMED_ERROR = 0.02
LEAST_SD = 0.01  # for a source in which a tracer is constant, as fallout is in subsoil


@dataclass(frozen=True)
class SamplerInput:
    """A model with its data. Tracers have mean 0 and SD 1 over all sources and targets.

    Targets lie along the last axis, so that the compiled loops run over them in vector registers.
    """

    model: Model
    targets: np.ndarray  # (tracer, target)
    errors: np.ndarray  # (tracer, target): known variance that is added to the model's own
    units: np.ndarray  # (target,): which set of shares each target has
    means: np.ndarray  # (source, tracer)
    covariances: np.ndarray  # (source, tracer, tracer)
    counts: np.ndarray  # (source,)
    offset_variances: np.ndarray  # (source, tracer)
    contents: np.ndarray  # (row, source): concentrations; row 0 is all ones
    content_variations: np.ndarray  # (source, tracer): their squared coefficients of variation
    rows: np.ndarray  # (tracer,): each tracer's row of `contents`
    instrument: np.ndarray  # (tracer,): the typical measurement variance
    origin: np.ndarray  # (tracer,): the mean and ...
    scale: np.ndarray  # (tracer,): ... the SD that were taken out
    prior: np.ndarray | None  # (source,): the user's Dirichlet parameters

    @property
    def variances(self) -> np.ndarray:
        """The (source, tracer) variances."""
        return np.einsum("kjj->kj", self.covariances).copy()

    @property
    def alpha(self) -> np.ndarray:
        """The Dirichlet parameters of the shares."""
        return np.ones(len(self.means)) if self.prior is None else self.prior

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
        """Keep the targets at these positions."""
        return replace(
            self,
            targets=self.targets.take(targets, axis=1),
            errors=self.errors.take(targets, axis=1),
            units=np.arange(len(targets)),
        )


def standardise(data: Fingerprints, model: Model, prior: np.ndarray | None = None) -> SamplerInput:
    """Lay out the data for a model."""
    data = _rounded(data) if model.rounded else data
    origin, scale = pooled_moments(data)
    if model.sources == "predictive":
        means, covariances = predictive_sources(data, correlated=model.source_covariance)
    else:
        means = data.means.to_numpy()
        covariances = sample_covariances(data, correlated=model.source_covariance)
        floors = without_spread(data).to_numpy() * (LEAST_SD * scale) ** 2
        covariances = covariances + floors[:, None] * np.eye(len(scale))
    zeros = np.zeros(means.shape)
    offsets = zeros if data.offsets is None else data.offsets.to_numpy()
    offset_sds = zeros if data.offset_sds is None else data.offset_sds.to_numpy()
    stated = stated_errors(data) if model.instrument_error else np.zeros(data.targets.shape)
    is_ratio = np.isin(data.tracers, data.ratios)
    weights = data.weights()
    variations = zeros
    if data.concentration_sds is not None and model.sources == "predictive":
        sds = data.concentration_sds.reindex_like(data.means).fillna(0).to_numpy()
        variations = (sds / weights) ** 2
    return SamplerInput(
        model,
        targets=_packed(((data.targets.to_numpy() - origin) / scale).T),
        errors=_packed((stated / scale).T ** 2),
        units=np.arange(len(data.targets)),
        means=_packed((means + offsets - origin) / scale),
        covariances=_packed(covariances / np.outer(scale, scale)),
        counts=_packed(data.counts.to_numpy()),
        offset_variances=_packed((offset_sds / scale) ** 2),
        contents=_packed(np.vstack([np.ones(len(means)), weights.T[is_ratio]])),
        content_variations=_packed(variations),
        rows=np.cumsum(is_ratio) * is_ratio,
        instrument=(typical_errors(data) / scale) ** 2,
        origin=origin,
        scale=scale,
        prior=prior,
    )


def _rounded(data: Fingerprints) -> Fingerprints:
    """Round means and SDs to the most decimals that a tracer's samples have, but no SD to zero."""
    if data.samples is None:
        return data
    decimals = {
        tracer: count
        for count in range(10, -1, -1)
        for tracer in data.samples.columns[(data.samples.round(count) == data.samples).all()]
    }
    sds = data.sds.round(decimals)
    return replace(data, means=data.means.round(decimals), sds=sds.where(sds > 0, data.sds))


def pooled_moments(data: Fingerprints) -> tuple[np.ndarray, np.ndarray]:
    """Give each tracer's mean and SD over all source samples and targets, as MixSIAR does."""
    counts, means, targets = data.counts.to_numpy(), data.means.to_numpy(), data.targets.to_numpy()
    total = counts.sum() + len(targets)
    mean = (counts @ means + targets.sum(axis=0)) / total
    within = (counts - 1) @ data.sds.to_numpy() ** 2
    between = counts @ (means - mean) ** 2 + ((targets - mean) ** 2).sum(axis=0)
    return mean, np.sqrt((within + between) / (total - 1))


def without_spread(data: Fingerprints) -> pd.DataFrame:
    """Tell which tracers are constant within each source."""
    return data.sds <= 1e-12 * data.means.abs()


def stated_errors(data: Fingerprints) -> np.ndarray:
    """Give (target, tracer) measurement SDs; a gap takes the tracer's typical one, or else 0."""
    if data.target_errors is None:
        return np.zeros(data.targets.shape)
    typical = np.sqrt((data.target_errors**2).mean())
    return data.target_errors.fillna(typical).fillna(0).to_numpy()


def typical_errors(data: Fingerprints) -> np.ndarray:
    """Give each tracer's root mean square measurement SD, or an assumed one if none is stated."""
    stated = np.sqrt((stated_errors(data) ** 2).mean(axis=0))
    # A share of the mean makes no sense for a ratio near 0.71, or for values around zero.
    spread = pooled_moments(data)[1]
    level = np.abs(data.targets.to_numpy()).mean(axis=0)
    return np.where(stated > 0, stated, np.clip(ASSUMED_ERROR * level, spread / 100, spread / 5))


def _packed(array: np.ndarray) -> np.ndarray:
    """One layout and type, so that each kernel is compiled once."""
    return np.array(array, dtype=float, order="C")
