"""From fingerprints to the posterior of the shares. Nothing here reads, prints or writes."""

from collections.abc import Mapping
from dataclasses import replace

import numpy as np
import pandas as pd
import xarray as xr

from isoscape.errors import IsoscapeError, option
from isoscape.runtime.progress import Progress, silent
from isoscape.unmix.data.fingerprints import Fingerprints
from isoscape.unmix.inference.checks import assumptions, check, prior_weights, warn_of_few_tracers
from isoscape.unmix.inference.models import Model, find_model
from isoscape.unmix.inference.posterior import NotConvergedError, Posterior
from isoscape.unmix.inference.sampler_input import standardise
from isoscape.unmix.inference.sampling import LARGEST_RHAT, Draws, Sampling, sample


def estimate(
    data: Fingerprints,
    model: str | Model = "default",
    *,
    prior: Mapping[str, float] | None = None,
    by: str | None = None,
    seed: int = 0,
    sampling: Sampling | None = None,
    progress: Progress = silent,
) -> Posterior:
    """Draw the share of each source in each target, using every tracer of `data`.

    Parameters
    ----------
    data
        The sources and targets, as `read_fingerprints` gives them.
    model
        The name of a preset, or an `isoscape.unmix.Model`.
    prior
        A Dirichlet weight for each source, by name. The flat prior has 1 for each.
    by
        A column of `data.details` whose levels are replicates with one set of shares, as under a
        fixed effect in MixSIAR.
    seed
        The same seed gives the same result.
    sampling
        How long to sample; by default ``Sampling()``.
    progress
        Called with a stage's name, its steps done and its steps in all.

    Returns
    -------
    Posterior
        The draws and their diagnostics.

    Raises
    ------
    NotConvergedError
        If a share misses the R-hat or the ESS when the budget is spent.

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
    members = _members(data, model, by)
    # In a fixed order, the rows' and the tracers' order cannot even change the random numbers.
    names = _sorted(pd.Index(members.unique(), name="sample"))
    targets = np.argsort(names.get_indexer(members), kind="stable")
    problem = standardise(data.with_tracers(sorted(data.tracers)), model, weights).only(targets)
    problem = replace(problem, units=names.get_indexer(members)[targets].astype(np.int64))
    parts = []
    for positions, draws in sample(problem, sampling, np.random.default_rng(seed), progress):
        _require_convergence(draws, sampling, names[positions], data, model)
        parts.append((positions, draws))
    shown = pd.Index(members.unique(), name="sample") if by is None else names
    order = names[np.concatenate([positions for positions, _ in parts])].get_indexer(shown)
    sources = pd.Index(data.sources, name="source")

    def gather(field: str, axis: int = 0) -> np.ndarray:
        joined = np.concatenate([getattr(draws, field) for _, draws in parts], axis)
        return joined.take(order, axis)

    shares = np.ascontiguousarray(gather("shares", 1).transpose(0, 3, 1, 2))
    axes = {"chain": np.arange(shares.shape[0]), "draw": np.arange(shares.shape[1])}
    filtered = model.method == "least-squares"
    return Posterior(
        model,
        xr.DataArray(shares, axes | {"sample": list(shown), "source": list(sources)}, name="share"),
        ess=pd.DataFrame(gather("ess"), shown, sources),
        rhat=pd.DataFrame(gather("rhat"), shown, sources),
        evaluations=int(max(draws.evaluations for _, draws in parts)),
        seed=seed,
        members=members,
        acceptance=pd.Series(gather("acceptance"), shown) if filtered else None,
        notes=assumptions(data, model, weights),
    )


def _members(data: Fingerprints, model: Model, by: str | None) -> pd.Series:
    if by is None:
        return data.targets.index.to_series()
    if model.fits_apart or not model.learns_sources:
        raise IsoscapeError(
            f"{model.name} fits no replicates; with {option('by')}, use mixsiar-process-residual, "
            "mixsiar-residual or mixsiar."
        )
    levels = data.detail(by)
    if (levels == "").any():
        raise IsoscapeError(f"{data.name}: {by} is empty for {(levels == '').idxmax()}.")
    return levels


def _sorted(names: pd.Index) -> pd.Index:
    """Sort as R sorts a factor's levels: numbers by value, text whatever its case."""
    numbers = pd.to_numeric(names, errors="coerce")
    if numbers.notna().all():
        return names[np.argsort(numbers, kind="stable")]
    return pd.Index(sorted(names, key=lambda name: (str(name).casefold(), name)), name=names.name)


def _require_convergence(
    draws: Draws, sampling: Sampling, names: pd.Index, data: Fingerprints, model: Model
) -> None:
    failing = draws.failing(sampling)
    if not failing.any():
        return
    budget = option("budget", python="Sampling(budget=...)")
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
    advice = f"Raise {budget}, leave out tracers that lie outside the sources, or use the default"
    if draws.rhat[target, source] > 1.1 and model.residual != "none":
        advice = (
            "The chains disagree, as they do when either the shares or the residual can explain "
            "the targets; try other tracers, or the default"
        )
    raise NotConvergedError(
        f"{model.name} did not converge within its budget of {sampling.budget:,} evaluations a "
        f"chain: {data.sources[source]} in {names[target]} has R-hat "
        f"{draws.rhat[target, source]:.3f} (at most {LARGEST_RHAT}) and ESS "
        f"{draws.ess[target, source]:.0f} (at least {sampling.ess}). {advice} model."
    )
