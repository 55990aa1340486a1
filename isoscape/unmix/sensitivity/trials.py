"""The sensitivity study: the same targets unmixed under every selection of tracers and model."""

from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import partial
from typing import NamedTuple

import pandas as pd

from isoscape.errors import IsoscapeError, option
from isoscape.runtime.describing import counted, describe
from isoscape.runtime.parallel import count_cores, process_map
from isoscape.runtime.progress import Progress, silent
from isoscape.unmix.data.fingerprints import Fingerprints, split_names
from isoscape.unmix.inference.estimation import estimate
from isoscape.unmix.inference.models import COOPER, find_model
from isoscape.unmix.inference.sampling import Sampling
from isoscape.unmix.selection.choices import (
    CONSENSUS,
    CTS,
    DEFAULT,
    SELECTIONS,
    Selection,
    compare_selections,
)
from isoscape.unmix.selection.rules import Rules
from isoscape.unmix.sensitivity.scores import count_inside, crps, score_shares
from isoscape.unmix.sensitivity.virtual import Design, Mixtures, virtual_mixtures

OWN = "own"
CHOICE = ["selection", "model"]
QUANTILES = ["q2.5", "q25", "q50", "q75", "q97.5"]


@dataclass(frozen=True)
class Plan:
    """What a study compares. Names may also come as one string with commas between them.

    Parameters
    ----------
    selections
        Names of selections; by default the fifteen of Chalaux-Clergue et al. (2024), and
        FingerPro's consistent tracer selection.
    tracers
        Your own list, which joins the selections as "own".
    models
        Names of models. Each is crossed with every selection.
    cooper
        Also fit Cooper's thirteen models, to your own tracers or else to those of "default+dfa",
        which are few enough for the models' covariances.
    influence
        Also refit each selection without each of its tracers, under the first model.
    mixtures
        The virtual mixtures to score every selection and model on, or None.
    sampling
        How long each fit may sample.
    """

    selections: Sequence[str] = (*SELECTIONS, CTS)
    tracers: Sequence[str] = ()
    models: Sequence[str] = ("mixsiar", "default")
    cooper: bool = False
    influence: bool = True
    mixtures: Design | None = field(default_factory=Design)
    sampling: Sampling = field(default_factory=Sampling)


@dataclass(frozen=True, eq=False, repr=False)
class Study:
    """The results of a study. Every table starts with the columns `selection` and `model`.

    Attributes
    ----------
    selection, plan
        The tests of the tracers, and what was compared.
    shares
        A row per target and source, with the columns of a single fit.
    virtual
        The same for virtual mixtures, with the `true` share and its `crps`.
    scores
        A row per source: the scores, and how many real `samples` are `inside` the range of the
        virtual mixtures' medians.
    influence
        A row per `tracer` left out and source: the `shift` of the average share, and the mean
        absolute `change` of a target's.
    failures
        A row per fit that gave no result, with the `reason`.
    """

    selection: Selection
    plan: Plan
    shares: pd.DataFrame
    virtual: pd.DataFrame
    scores: pd.DataFrame
    influence: pd.DataFrame
    failures: pd.DataFrame

    def __repr__(self) -> str:
        choices = counted(self.shares[CHOICE].drop_duplicates(), "choice")
        return describe(self, f"{choices} of tracers and model", counted(self.failures, "failure"))

    @property
    def reference(self) -> str:
        """The selection on which Cooper's models are compared."""
        return _reference(self.selection)

    def averages(self) -> pd.DataFrame:
        """Average the mean and each quantile over the targets, per selection, model and source."""
        groups = self.shares.groupby([*CHOICE, "source"], sort=False)
        return groups[["mean", *QUANTILES]].mean().reset_index()


class _Trial(NamedTuple):
    """One run of a sampler. Selections that hold the same tracers share it."""

    model: str
    tracers: frozenset[str]
    batch: int | None = None


_Results = Mapping[_Trial, pd.DataFrame | str]


def run_study(
    data: Fingerprints,
    plan: Plan | None = None,
    rules: Rules | None = None,
    *,
    seed: int = 0,
    workers: int | None = None,
    progress: Progress = silent,
) -> Study:
    """Select tracers in every way, unmix under each, and score each on virtual mixtures."""
    workers = count_cores(workers)
    plan = _checked(plan or Plan(), data)
    batches = virtual_mixtures(data, plan.mixtures, seed=seed) if plan.mixtures else []
    progress("Selecting tracers", 0, 1)
    slow = {"consensus": CONSENSUS in plan.selections, "cts": CTS in plan.selections}
    selection = compare_selections(data, rules, **slow, seed=seed)
    progress("Selecting tracers", 1, 1)
    if plan.tracers:
        selection = replace(selection, lists={**selection.lists, OWN: tuple(plan.tracers)})
    real, virtual, reduced = _list_fits(selection, plan, len(batches))
    fits = [*virtual.values(), *real.values(), *reduced.values()]
    run = partial(_run, data=data, batches=batches, sampling=plan.sampling, seed=seed)
    results = _run_all(fits, run, workers, progress)
    failures = _failures(real, virtual, reduced, results)
    shares = _gather(real, results, CHOICE)
    if shares.empty:
        raise IsoscapeError(f"No fit gave a result. The first failed so: {failures['reason'][0]}")
    predictions = _gather(_complete(virtual, results), results, [*CHOICE, "batch"])
    predictions = predictions.drop(columns="batch")
    influence = _influence(shares, _gather(reduced, results, [*CHOICE, "tracer"]))
    scores = _scores(shares, predictions)
    return Study(selection, plan, shares, predictions, scores, influence, failures)


def _checked(plan: Plan, data: Fingerprints) -> Plan:
    """Spell the plan's names as we do, or refuse it before any long work."""
    names = list(dict.fromkeys(map(_selection_name, split_names(plan.selections))))
    if data.samples is None:
        names = [name for name in names if not name.endswith("+dfa")]
    tracers = data.with_tracers(split_names(plan.tracers)).tracers
    models = list(dict.fromkeys(find_model(name).name for name in split_names(plan.models)))
    if not models:
        raise IsoscapeError(
            f"A study needs a model; name one with {option('models', python='Plan(models=...)')}."
        )
    if not (names or tracers):
        raise IsoscapeError(
            f"A study needs a selection; name one with "
            f"{option('selections', python='Plan(selections=...)')} (a DFA needs source samples)."
        )
    return replace(plan, selections=names + [OWN] * bool(tracers), tracers=tracers, models=models)


def _selection_name(typed: str) -> str:
    known = [*SELECTIONS, CTS, DEFAULT, f"{DEFAULT}+dfa"]
    if typed.casefold() not in known:
        raise IsoscapeError(f"There is no selection {typed!r}; choose from {', '.join(known)}.")
    return typed.casefold()


def _reference(selection: Selection) -> str:
    return next(name for name in (OWN, f"{DEFAULT}+dfa", DEFAULT) if name in selection.lists)


def _list_fits(selection: Selection, plan: Plan, batches: int) -> tuple[dict[tuple, _Trial], ...]:
    """List the fits of the targets, of the virtual mixtures, and with one tracer left out."""

    def fit(name: str, model: str) -> _Trial:
        return _Trial(model, frozenset(selection.lists[name]))

    crossed = [(name, model) for model in plan.models for name in plan.selections]
    compared = [(_reference(selection), model) for model in COOPER if plan.cooper]
    real = {choice: fit(*choice) for choice in crossed + compared}
    fewest = len(selection.data.sources) - 1
    virtual = {
        (*choice, batch): real[choice]._replace(batch=batch)
        for choice in crossed
        for batch in range(batches)
        if len(real[choice].tracers) >= fewest
    }
    reduced = {
        (name, model, tracer): _Trial(model, real[name, model].tracers - {tracer})
        for name, model in crossed
        for tracer in selection.lists[name]
        if plan.influence and model == plan.models[0] and len(selection.lists[name]) > fewest
    }
    return real, virtual, reduced


def _run_all(
    fits: Iterable[_Trial],
    run: Callable[[_Trial], pd.DataFrame | str],
    workers: int | None,
    progress: Progress,
) -> _Results:
    # The longest fits go first, so that no core waits at the end for one of them.
    ordered = sorted(dict.fromkeys(fits), key=lambda fit: (fit.batch is None, -len(fit.tracers)))
    # Processes, not threads: much of a short fit is its diagnostics, which hold Python's lock.
    with process_map(min(count_cores(workers), max(len(ordered), 1))) as each:
        results = each(run, ordered, "Unmixing", progress)
    return dict(zip(ordered, results, strict=True))


def _run(
    fit: _Trial, data: Fingerprints, batches: Sequence[Mixtures], sampling: Sampling, seed: int
) -> pd.DataFrame | str:
    """Summarise one fit, or say why it has no result."""
    sources = len(data.sources)
    if len(fit.tracers) < sources - 1:
        return f"{len(fit.tracers)} tracer(s) selected; {sources} sources need {sources - 1}."
    data = data if fit.batch is None else batches[fit.batch].data
    chosen = data.with_tracers(name for name in data.tracers if name in fit.tracers)
    try:
        posterior = estimate(chosen, fit.model, seed=seed, sampling=sampling)
    except IsoscapeError as error:
        return str(error)
    summary = posterior.summary()
    if fit.batch is None:
        return summary
    truth = batches[fit.batch].shares
    known = pd.DataFrame(
        {
            "true": truth.to_numpy().ravel(),
            "crps": crps(posterior.pooled(), truth.to_numpy()).ravel(),
        },
        pd.MultiIndex.from_product([truth.index, truth.columns]),
    )
    return summary.join(known, on=["sample", "source"])


def _complete(virtual: Mapping[tuple, _Trial], results: _Results) -> dict[tuple, _Trial]:
    """Drop every batch of a choice if one failed: scores on the rest would not compare."""
    broken = {key[:2] for key, fit in virtual.items() if isinstance(results[fit], str)}
    return {key: fit for key, fit in virtual.items() if key[:2] not in broken}


def _gather(fits: Mapping[tuple, _Trial], results: _Results, names: list[str]) -> pd.DataFrame:
    tables = {key: results[fit] for key, fit in fits.items() if not isinstance(results[fit], str)}
    if not tables:
        return pd.DataFrame(columns=[*names, "sample", "source", "mean", *QUANTILES])
    return pd.concat(tables, names=names).reset_index(names).reset_index(drop=True)


def _failures(
    real: Mapping[tuple, _Trial],
    virtual: Mapping[tuple, _Trial],
    reduced: Mapping[tuple, _Trial],
    results: _Results,
) -> pd.DataFrame:
    tasks = [
        *((key, "the targets", fit) for key, fit in real.items()),
        *((key[:2], "virtual mixtures", fit) for key, fit in virtual.items()),
        *((key[:2], f"without {key[2]}", fit) for key, fit in reduced.items()),
    ]
    rows = [(*key, task, results[fit]) for key, task, fit in tasks if isinstance(results[fit], str)]
    return pd.DataFrame(rows, columns=[*CHOICE, "fit", "reason"])


def _scores(shares: pd.DataFrame, virtual: pd.DataFrame) -> pd.DataFrame:
    keys = [*CHOICE, "source"]
    return score_shares(virtual, keys).merge(count_inside(shares, virtual, keys), "left", on=keys)


def _influence(shares: pd.DataFrame, reduced: pd.DataFrame) -> pd.DataFrame:
    both = reduced.merge(shares, on=[*CHOICE, "sample", "source"], suffixes=("", "_full"))
    moved = (both["mean"] - both["mean_full"]).astype(float)
    groups = both.assign(shift=moved, change=moved.abs()).groupby(
        [*CHOICE, "tracer", "source"], sort=False
    )
    return groups[["shift", "change"]].mean().reset_index()
