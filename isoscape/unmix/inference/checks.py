"""What a model cannot be fitted to, said by name before any sampling starts."""

import warnings
from collections.abc import Mapping
from dataclasses import replace

import numpy as np
import pandas as pd
from scipy.special import betaincinv

from isoscape.errors import IsoscapeError, IsoscapeWarning, option
from isoscape.tables import label_key
from isoscape.unmix.data.fingerprints import Fingerprints
from isoscape.unmix.data.headings import elements_of
from isoscape.unmix.inference.correction import Correction
from isoscape.unmix.inference.models import MixingModel
from isoscape.unmix.inference.outliers import describe_outliers
from isoscape.unmix.inference.regression import Regression, check_size
from isoscape.unmix.inference.sampler_input import (
    ASSUMED_ERROR,
    LEAST_SD,
    pooled_moments,
    stated_errors,
    without_spread,
)

LIMITS = {"sources": 20, "tracers": 100, "targets": 5000}


def check(data: Fingerprints, model: MixingModel) -> None:
    """Refuse data that the model cannot fit soundly."""
    check_table(data, LIMITS["tracers"])
    _check_spread(data, model)
    if model.method == "least-squares":
        _check_least_squares(data, model)
    if data.sources_by is not None:
        if not (model.fits_apart or model.learns_sources):
            raise IsoscapeError(
                f"{model.name} takes one set of sources; with {option('sources_by')}, use the "
                "default model or one of MixSIAR's."
            )
        for site, own in data.by_site().items():
            _check_values(replace(own, name=f"{data.name}, {data.sources_by} {site}"))


def check_table(data: Fingerprints, most_tracers: int) -> None:
    """Refuse data that no model can fit."""
    sizes = {"sources": len(data.means), "tracers": len(data.tracers), "targets": len(data.targets)}
    for kind, most in (LIMITS | {"tracers": most_tracers}).items():
        least = 2 if kind == "sources" else 1
        if not least <= sizes[kind] <= most:
            raise IsoscapeError(
                f"{data.name} has {sizes[kind]:,} {kind}; unmixing takes {least} to {most:,}."
            )
    _check_values(data)


def check_effects(model: MixingModel, regression: Regression | None) -> None:
    """Refuse effects that the model has no place for."""
    if regression is None or (
        regression.only_fixed and model.learns_sources and not model.fits_apart
    ):
        return
    suited = model.sources == "predictive" or model.proportions == "baseline"
    if not suited or model.method != "bayes":
        raise IsoscapeError(
            f"{model.name} fits no effects; with {option('by')}, {option('random')} or "
            f"{option('covariate')}, use the default model, mixsiar-process-residual, "
            "mixsiar-residual or mixsiar."
        )
    check_size(regression)


def check_correction(model: MixingModel, correction: Correction | None) -> None:
    """Refuse a correction whose uncertainty the model cannot carry."""
    if correction is not None and model.learns_sources and model.residual == "covariance":
        raise IsoscapeError(
            f"{model.name} has no place for the uncertainty of {option('correct')}; use the "
            "default model, or mixsiar-process-residual."
        )


def warn_of_few_tracers(data: Fingerprints) -> None:
    """Warn if the data alone cannot fix the shares."""
    if len(data.tracers) < len(data.sources) - 1:
        warnings.warn(
            f"{_too_few(data)}: many mixtures fit equally well, and the prior decides among them.",
            IsoscapeWarning,
            stacklevel=3,
        )


def _too_few(data: Fingerprints) -> str:
    sources = len(data.sources)
    return f"{sources} sources need at least {sources - 1} tracers, not {len(data.tracers)}"


def _check_values(data: Fingerprints) -> None:
    if data.counts.min() < 2:
        raise IsoscapeError(
            f"{data.name}: the source {data.counts.idxmin()} has one sample, so its spread is "
            "unknown; merge it with a similar source."
        )
    if not data.targets.index.is_unique:
        twice = data.targets.index[data.targets.index.duplicated()][0]
        raise IsoscapeError(f"{data.name}: two targets are called {twice}; rename one.")
    empty = data.targets.isna().all(axis="columns")
    if empty.any():
        raise IsoscapeError(
            f"{data.name}: {empty.idxmax()} has no value for {', '.join(data.tracers)}; fill one "
            "in, or leave out the sample."
        )
    for frame in (data.targets.fillna(0), data.samples, data.means, data.sds):
        if frame is not None and not np.isfinite(frame.to_numpy()).all():
            row, column = np.argwhere(~np.isfinite(frame.to_numpy()))[0]
            raise IsoscapeError(
                f"{data.name}: {frame.index[row]} has no value for {frame.columns[column]}; fill "
                "it in, or leave out the sample or the tracer."
            )


def _check_spread(data: Fingerprints, model: MixingModel) -> None:
    flat = without_spread(data)
    measured = (stated_errors(data).min(axis=0) > 0) & model.instrument_error
    for tracer, has_error in zip(data.tracers, measured, strict=True):
        if flat[tracer].all() and np.allclose(
            data.means[tracer], data.means[tracer].iloc[0], 1e-12, 0
        ):
            raise IsoscapeError(
                f"{data.name}: {tracer} is constant over the sources, so it cannot tell them "
                f"apart; leave it out of {option('tracers')}."
            )
        if flat[tracer].all() and not has_error:
            raise IsoscapeError(
                f"{data.name}: {tracer} is constant within every source, so its spread is unknown; "
                "leave it out, or use the default model and state its error with "
                f"{option('errors')}."
            )
    if model.source_covariance and model.sources == "empirical" and data.samples is not None:
        _check_covariances(data, data.samples, model)


def _check_covariances(data: Fingerprints, samples: pd.DataFrame, model: MixingModel) -> None:
    scale = pooled_moments(data)[1]
    for source, count in data.counts.items():
        if count <= len(data.tracers):
            raise IsoscapeError(
                f"{data.name}: {source} has {count} samples, too few for the covariance of "
                f"{len(data.tracers)} tracers in {model.name}; use at most {count - 1} tracers, "
                "the default model, or M6."
            )
        centred = (samples.loc[source] - data.means.loc[source]).to_numpy() / scale
        varying = ~without_spread(data).loc[source].to_numpy()
        _, values, axes = np.linalg.svd(centred[:, varying], full_matrices=False)
        if varying.any() and values[-1] < 1e-6 * values[0]:
            tied = ", ".join(np.array(data.tracers)[varying][np.abs(axes[-1]) > 0.01])
            raise IsoscapeError(
                f"{data.name}: in {source}, each of {tied} follows from the others, so "
                f"{model.name} has no covariance for them; leave one out of {option('tracers')}."
            )


def _check_least_squares(data: Fingerprints, model: MixingModel) -> None:
    if len(data.tracers) < len(data.sources) - 1:
        raise IsoscapeError(f"{data.name}: in {model.name}, {_too_few(data)}; add tracers.")
    for row, column in np.argwhere(data.targets.to_numpy() == 0):
        raise IsoscapeError(
            f"{data.name}: {data.tracers[column]} is 0 in {data.targets.index[row]}, and "
            f"{model.name} divides by it; leave the tracer out, or use another model."
        )


def prior_weights(
    data: Fingerprints, model: MixingModel, prior: Mapping[str, float] | None
) -> np.ndarray | None:
    """Give Dirichlet parameters in the sources' order. Fractions weigh as the flat prior does."""
    if not prior:
        return None
    if model.method == "least-squares":
        raise IsoscapeError(f"{model.name} is not Bayesian, so it takes no prior.")
    given = {label_key(name): weight for name, weight in prior.items()}
    if len(given) < len(prior) or set(given) != {label_key(source) for source in data.sources}:
        raise IsoscapeError(
            f"The prior names {', '.join(prior)}; it needs one weight for each of "
            f"{', '.join(data.sources)}."
        )
    weights = np.array([given[label_key(source)] for source in data.sources], dtype=float)
    for source, weight in zip(data.sources, weights, strict=True):
        if not 0 < weight < np.inf:
            raise IsoscapeError(f"The prior weight of {source} is {weight:g}; it must be above 0.")
    return weights * len(weights) if abs(weights.sum() - 1) < 0.02 else weights


def assumptions(
    data: Fingerprints, model: MixingModel, prior: np.ndarray | None
) -> tuple[str, ...]:
    """Say what the model takes for granted about these data."""
    places = [data] if data.sources_by is None else list(data.by_site().values())
    notes = [note for own in places for note in describe_outliers(own, left_out=model.robust)]
    if len(data.tracers) < len(data.sources) - 1:
        notes.append(f"The shares rest partly on the prior: {_too_few(data)}.")
    detected = True if data.target_limits is None else data.target_limits.isna().to_numpy()
    stated = ((stated_errors(data) > 0) & detected).any(axis=0)
    if model.needs_instrument and not stated.all():
        notes.append(
            f"No measurement error is stated for {', '.join(np.array(data.tracers)[~stated])}, so "
            f"{model.name} assumes {ASSUMED_ERROR:.0%} of the mean (kept within 1% to 20% of the "
            f"tracer's SD). State it with {option('errors')}."
        )
    if stated.any() and not (model.needs_instrument or model.instrument_error):
        notes.append(f"{model.name} has no place for the stated measurement errors.")
    if model.source_covariance and data.samples is None and len(data.tracers) > 1:
        notes.append("Summaries hold no correlations, so the tracers are taken as independent.")
    notes += [
        f"{tracer} looks like an isotope ratio but mixes as a plain tracer, which is right only if "
        f"all sources hold equally much of its element. Name that column with "
        f"{option('ratios', python='read_fingerprints(ratios=...)')}."
        for tracer in data.tracers
        if elements_of(tracer) and tracer not in data.ratios and not data.dissolved
    ]
    flat = without_spread(data).stack()
    notes += [
        f"{tracer} is constant within {source}, so its SD there is taken as {LEAST_SD:.0%} of that "
        "over all samples."
        for source, tracer in flat.index[flat & (model.sources != "predictive")]
    ]
    if prior is not None:
        low, high = (betaincinv(prior, prior.sum() - prior, level) for level in (0.025, 0.975))
        ranges = (
            f"{source} {mean:.0%} ({lower:.0%} to {upper:.0%})"
            for source, mean, lower, upper in zip(
                data.sources, prior / prior.sum(), low, high, strict=True
            )
        )
        notes.append(f"The prior expects, with its 95% range: {', '.join(ranges)}.")
    return tuple(notes)
