"""From fingerprints to the posterior of the shares. Nothing here reads, prints or writes.

The default model takes the targets' errors as independent, so a group of many would seem to be
known ever better. Here each draw gets source means of its own, and its shares follow them to first
order.
"""

from collections.abc import Callable, Collection, Mapping, Sequence
from dataclasses import replace
from functools import partial

import numpy as np
import pandas as pd
import xarray as xr

from isoscape.errors import option
from isoscape.runtime.progress import Progress, silent
from isoscape.unmix.data.fingerprints import Fingerprints
from isoscape.unmix.inference import leave_one_out
from isoscape.unmix.inference.checks import (
    assumptions,
    check,
    check_correction,
    check_effects,
    prior_weights,
    warn_of_few_tracers,
)
from isoscape.unmix.inference.correction import Correction
from isoscape.unmix.inference.models import MixingModel, find_model
from isoscape.unmix.inference.posterior import NotConvergedError, SharePosterior
from isoscape.unmix.inference.regression import Regression, regression_of, sort_levels
from isoscape.unmix.inference.sampler_input import SamplerInput, standardise
from isoscape.unmix.inference.samplers.default import EffectSampler
from isoscape.unmix.inference.samplers.hamiltonian import MixsiarEffectSampler
from isoscape.unmix.inference.sampling import (
    LARGEST_RHAT,
    Draws,
    Sampling,
    converge,
    kept_draws,
    sample,
    show_part,
)

SCATTER = "targets"
_DRAWS_ALONE = 400  # of a target, to shape the proposals of leave-one-out
_SHARE_VARIANCE = 0.1  # about that of the prior; it bounds a move that the tracers leave free


def estimate(
    data: Fingerprints,
    model: str | MixingModel = "default",
    *,
    prior: Mapping[str, float] | None = None,
    by: str | None = None,
    random: Sequence[str] | str = (),
    covariate: Sequence[str] | str = (),
    apart: Collection[str] = (),
    correction: Correction | None = None,
    seed: int = 0,
    sampling: Sampling | None = None,
    progress: Progress = silent,
) -> SharePosterior:
    """Draw the share of each source in each target, using every tracer of `data`.

    Parameters
    ----------
    data
        The sources and targets, as `read_fingerprints` gives them.
    model
        The name of a preset, or an `isoscape.unmix.Model`.
    prior
        A Dirichlet weight for each source, by name. The flat prior has 1 for each.
    by, random, covariate
        The targets' columns with fixed, random and continuous effects, as in `fit`.
    apart
        Targets that take no part in the effects, such as laboratory mixtures.
    correction
        The `correction` of the `Fit` whose corrected `data` these are.
    seed
        The same seed gives the same result.
    sampling
        How long to sample; by default ``Sampling()``.
    progress
        Called with a stage's name, its steps done and its steps in all.

    Returns
    -------
    SharePosterior
        The draws and their diagnostics.

    Raises
    ------
    NotConvergedError
        If a share or an effect's SD misses the R-hat or the ESS when the budget is spent.

    Examples
    --------
    >>> data = unmix.read_fingerprints("core/simulated_core.csv")
    >>> unmix.estimate(data).shares.dims
    ('chain', 'draw', 'sample', 'source')
    """
    model, sampling = find_model(model), sampling or Sampling()
    check(data, model)
    warn_of_few_tracers(data)
    weights = prior_weights(data, model, prior)
    regression = regression_of(data, by, random, covariate, apart)
    check_effects(model, regression)
    check_correction(model, correction)
    run = partial(_estimate, model, weights, correction, apart, seed, progress)
    notes = assumptions(data, model, weights) + (() if regression is None else regression.notes)
    if regression is None or not model.learns_sources:
        return replace(run(data, regression, sampling), notes=notes)
    # In these models the effects are all that a target has, so one without them needs another fit.
    posterior = run(data.only_targets(regression.targets), regression, sampling)
    if len(others := data.targets.index.difference(regression.targets)):
        as_many = replace(sampling, draws=posterior.shares.sizes["draw"])
        posterior = posterior.beside(
            run(data.only_targets(others), None, as_many), data.targets.index
        )
    return replace(posterior, notes=notes)


def _estimate(
    model: MixingModel,
    weights: np.ndarray | None,
    correction: Correction | None,
    apart: Collection[str],
    seed: int,
    progress: Progress,
    data: Fingerprints,
    regression: Regression | None,
    sampling: Sampling,
) -> SharePosterior:
    members = data.targets.index.to_series()
    replicates = regression is not None and regression.only_fixed and model.learns_sources
    if regression is not None and replicates:
        members = regression.terms[0].cells
    # In a fixed order, the rows' and the tracers' order cannot even change the random numbers.
    names = sort_levels(pd.Index(members.unique(), name="sample"))
    shown = names if replicates else pd.Index(members, name="sample")
    targets = np.argsort(names.get_indexer(members), kind="stable")
    problem = standardise(data.with_tracers(sorted(data.tracers)), model, weights, correction)
    units = names.get_indexer(members)[targets].astype(np.int64)
    problem, order = replace(problem.only(targets), units=units), data.targets.index[targets]
    run = _Run(data, problem, order, sampling, seed, progress)

    if regression is None or replicates:
        draws = run.shares(names)
        effects = draws if replicates else None
    elif model.learns_sources:
        draws, effects = run.mixsiar_effects(regression)
    else:
        draws = run.shares(names)
        effects = run.default_effects(regression)
    scorer = run.scorer(draws, regression, effects, apart)
    draws = draws.take(names.get_indexer(shown))
    sources = pd.Index(data.sources, name="source")
    posterior = SharePosterior(
        model,
        _labelled(draws.shares, sample=shown, source=sources).rename("share"),
        ess=pd.DataFrame(draws.ess, shown, sources),
        rhat=pd.DataFrame(draws.rhat, shown, sources),
        evaluations=int(draws.evaluations),
        seed=seed,
        members=members,
        acceptance=None if draws.acceptance is None else pd.Series(draws.acceptance, shown),
        prior=weights,
        regression=regression,
        scorer=scorer,
    )
    if regression is None or effects is None:
        return posterior
    factors = _factors(regression, model)
    return replace(
        posterior,
        groups=_labelled(effects.shares, group=regression.groups, source=sources),
        spreads=_labelled(effects.extras["spreads"], factor=factors) if factors else None,
    )


def _factors(regression: Regression, model: MixingModel) -> list[str]:
    """Name all that has an SD."""
    return regression.factors + [SCATTER] * (not model.learns_sources)


class _Run:
    """The samplings of one problem, each refused unless it converges. `order` names its targets."""

    def __init__(
        self,
        data: Fingerprints,
        problem: SamplerInput,
        order: pd.Index,
        sampling: Sampling,
        seed: int,
        progress: Progress,
    ) -> None:
        self._data, self._problem, self._order, self._sampling = data, problem, order, sampling
        self._seed, self._rng, self._progress = seed, np.random.default_rng(seed), progress

    def shares(self, names: pd.Index) -> Draws:
        """Give the draws of every unit."""
        places, parts = [], []
        for positions, draws in sample(self._problem, self._sampling, self._rng, self._progress):
            self._require(draws, names[positions])
            places.append(positions)
            parts.append(draws)
        return Draws.join(parts).take(np.argsort(np.concatenate(places)))

    def default_effects(self, regression: Regression) -> Draws:
        """Give the draws of the groups."""
        places, regression = self._arranged(regression)
        problem = self._problem.only(places)
        sampler = EffectSampler(problem, regression, self._sampling.chains, self._rng)
        draws = self._converge(sampler, regression, pd.Index(regression.groups))
        return replace(draws, shares=add_shared_error(draws.shares, problem, self._rng))

    def mixsiar_effects(self, regression: Regression) -> tuple[Draws, Draws]:
        """Give the draws of the targets, and of the groups."""
        regression = self._arranged(regression)[1]
        sampler = MixsiarEffectSampler(self._problem, regression, self._sampling.chains, self._rng)
        first_of_unit = self._order[np.unique(sampler.units, return_index=True)[1]]
        draws = self._converge(sampler, regression, pd.Index([*regression.groups, *first_of_unit]))
        return draws.take(sampler.units), draws.take(np.arange(len(regression.groups)))

    def scorer(
        self,
        draws: Draws,
        regression: Regression | None,
        effects: Draws | None,
        apart: Collection[str],
    ) -> Callable[[], xr.DataArray] | None:
        """Give a function for the targets' log likelihoods, if others could predict a target.

        Those set `apart` take no part, or they would widen the scatter of a fit without effects.
        """
        places = np.flatnonzero(~self._order.isin(list(apart)))
        if regression is not None:
            places, regression = self._arranged(regression)
        if len(places) < leave_one_out.FEWEST_TARGETS:
            return None
        problem = self._problem.only(places)
        if "likelihoods" in draws.extras:
            likelihoods = draws.extras["likelihoods"][:, places]
            score = partial(leave_one_out.of_normal_errors, problem, likelihoods)
        elif problem.model.sources != "predictive":
            return None
        else:
            step = max(len(draws.shares) * draws.shares.shape[-1] // _DRAWS_ALONE, 1)
            alone = np.concatenate(draws.shares[..., ::step], axis=-1).swapaxes(1, 2)[places]
            score = partial(leave_one_out.of_one_mean, problem, alone, self._seed)
            if regression is not None and effects is not None:
                extras = effects.extras
                effect = extras["coefficients"], regression.design(), extras["scatter"]
                score = partial(leave_one_out.of_effects, problem, alone, *effect, self._seed)
        return partial(_scores, score, self._order[places])

    def _arranged(self, regression: Regression) -> tuple[np.ndarray, Regression]:
        """Give the places of its targets in the problem, and the regression in that order."""
        places = np.flatnonzero(self._order.isin(regression.targets))
        return places, regression.only(regression.targets.get_indexer(self._order[places]))

    def _converge(
        self, sampler: EffectSampler | MixsiarEffectSampler, regression: Regression, names: pd.Index
    ) -> Draws:
        advance = partial(show_part, self._progress, "Sampling the effects")
        advance(0.0)
        # As many draws as the targets' shares have, so that both go into one file.
        count = kept_draws(self._sampling, self._problem)
        draws = converge(sampler, count, self._sampling, self._progress, advance)
        self._require(draws, names)
        if (failing := draws.spreads.failing(self._sampling)).any():
            model, at = self._problem.model, int(failing.argmax())
            what = f"the SD between {_factors(regression, model)[at]}"
            advice = f"Raise {_budget()}, or fit fewer effects."
            raise _short_of(model, self._sampling, what, draws.spreads, (at, 0), advice)
        return draws

    def _require(self, draws: Draws, names: pd.Index) -> None:
        _require_convergence(draws, self._sampling, names, self._data, self._problem.model)


def _scores(score: Callable[[], np.ndarray], targets: pd.Index) -> xr.DataArray:
    return _labelled(score(), target=targets).rename(draw="scored_draw")


def _labelled(draws: np.ndarray, **labels: Sequence[str] | pd.Index) -> xr.DataArray:
    """Turn (chain, ..., draw) draws into an array of (chain, draw, ...)."""
    values = np.ascontiguousarray(np.moveaxis(draws, -1, 1))
    axes = {"chain": np.arange(values.shape[0]), "draw": np.arange(values.shape[1])}
    return xr.DataArray(values, axes | {name: list(each) for name, each in labels.items()})


def _require_convergence(
    draws: Draws, sampling: Sampling, names: pd.Index, data: Fingerprints, model: MixingModel
) -> None:
    failing = draws.failing(sampling)
    if not failing.any():
        return
    budget = _budget()
    if draws.acceptance is not None:
        lower = option("options", "goodness=0.8", python="Model.with_options(goodness=0.8)")
        raise NotConvergedError(
            f"{model.name} did not converge within its budget: {draws.acceptance[0]:.3%} of the "
            f"solutions for {names[0]} have a goodness of fit above {model.goodness:g}. Leave out "
            f"tracers that lie outside the sources, lower it with {lower}, or raise {budget}."
        )
    target, source = np.unravel_index(
        np.argmax(np.where(failing, np.nan_to_num(draws.rhat, nan=np.inf), 0)), failing.shape
    )
    advice = f"Raise {budget}, or leave out tracers that lie outside the sources"
    if draws.rhat[target, source] > 1.1 and model.residual != "none":
        means = draws.shares[:, target, source].mean(axis=-1)
        advice = (
            f"The chains disagree, from {means.min():.0%} to {means.max():.0%}, as they do when "
            "either the shares or the residual can explain the targets; try other tracers"
        )
    advice += "." if model.name == "default" else ". Or use the default model."
    what = f"{data.sources[source]} in {names[target]}"
    raise _short_of(model, sampling, what, draws, (target, source), advice)


def _budget() -> str:
    return option("budget", python="Sampling(budget=...)")


def _short_of(
    model: MixingModel, sampling: Sampling, what: str, draws: Draws, at: tuple, advice: str
) -> NotConvergedError:
    return NotConvergedError(
        f"{model.name} did not converge within its budget of {sampling.budget:,} evaluations a "
        f"chain: {what} has R-hat {draws.rhat[at]:.3f} (at most {LARGEST_RHAT}) and ESS "
        f"{draws.ess[at]:.0f} (at least {sampling.ess}). {advice}"
    )


def add_shared_error(
    shares: np.ndarray, problem: SamplerInput, rng: np.random.Generator
) -> np.ndarray:
    """Move (chain, group, source, draw) shares by the uncertainty of the sources' means."""
    chains, _, sources, count = shares.shape
    means, contents = problem.means, problem.contents[problem.rows].T
    covariances = problem.by_site("covariances").mean(axis=0)
    roots = np.linalg.cholesky(covariances)
    parts = 1 / problem.by_site("counts").mean(axis=0) + problem.leverages.mean(axis=1)
    noise = rng.standard_normal((chains, means.size, count))
    measuring = np.diag(np.median(problem.errors, axis=1))
    prior = _SHARE_VARIANCE * (np.eye(sources) - 1 / sources)
    moved = np.empty(shares.shape)
    for group, centre in enumerate(shares.mean(axis=(0, 3))):
        weights = centre[:, None] * contents / (centre @ contents)
        slopes = (means - (weights * means).sum(axis=0)) * contents / (centre @ contents)
        scatter = np.einsum("kj,kl,kjl,k->jl", weights, weights, covariances, parts) + measuring
        gain = np.linalg.solve(slopes.T @ prior @ slopes + scatter, slopes.T @ prior).T
        pulls = np.hstack((np.sqrt(parts)[:, None] * weights)[..., None] * roots)
        moved[:, group] = shares[:, group] - gain @ pulls @ noise
    moved = np.abs(moved)
    return moved / moved.sum(axis=2, keepdims=True)
