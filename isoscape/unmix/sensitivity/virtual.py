"""Virtual mixtures: targets of known shares, on which a model and its tracers are scored."""

import math
from collections.abc import Mapping
from dataclasses import dataclass, field
from itertools import combinations, permutations

import numpy as np
import pandas as pd

from isoscape.errors import IsoscapeError, option
from isoscape.unmix.data.fingerprints import Fingerprints

KINDS = ("paper", "grid", "held-out")
MOST_MIXTURES = 2000

_FOLDS = 4
_GRID_MIXTURES = 400


@dataclass(frozen=True)
class Design:
    """How virtual mixtures are made.

    Parameters
    ----------
    kind
        "paper" and "grid" mix the source means, in the shares of Chalaux-Clergue et al. (2024) or
        in every multiple of `step`. "held-out" mixes samples that the fit does not see.
    step
        The grid's spacing, from 0 to 1. By default 0.05, and coarser for over three sources.
    noise
        For "held-out", the measurement SD of tracers whose targets state none, as a share of the SD
        within sources.
    enrich
        For "held-out", factors by which tracers change on the way: 1.2 enriches by a fifth.
    """

    kind: str = "paper"
    step: float | None = None
    noise: float = 0.1
    enrich: Mapping[str, float] = field(default_factory=dict)

    def __post_init__(self) -> None:
        if self.kind not in KINDS:
            raise IsoscapeError(
                f"{option('mixtures', python='Design')} takes {', '.join(KINDS)} or none, not "
                f"{self.kind!r}."
            )
        if self.step is not None and self.kind != "grid":
            raise IsoscapeError(
                f"{_design_option('step')} spaces a grid; add {mixtures_option('grid')}."
            )
        if (self.enrich or self.noise != Design.noise) and self.kind != "held-out":
            raise IsoscapeError(
                f"{_design_option('enrich')} and {_design_option('noise')} need "
                f"{mixtures_option('held-out')}."
            )
        if not 0 <= self.noise < math.inf:
            raise IsoscapeError(f"{_design_option('noise')} must be 0 or more, not {self.noise}.")
        for tracer, factor in self.enrich.items():
            if not 0 < factor < math.inf:
                raise IsoscapeError(
                    f"{_design_option('enrich')} takes factors above 0, such as 1.2 or 0.8; "
                    f"{tracer} has {factor}."
                )


@dataclass(frozen=True, eq=False)
class Mixtures:
    """Sources to fit, with virtual mixtures as their targets, and the mixtures' true shares."""

    data: Fingerprints
    shares: pd.DataFrame


def virtual_mixtures(
    data: Fingerprints, design: Design | None = None, *, seed: int = 0
) -> list[Mixtures]:
    """Make mixtures of known shares: one batch, or for "held-out" one per fold of the samples.

    Parameters
    ----------
    data
        The sources and targets, as `read_fingerprints` gives them.
    design
        How to make them; by default ``Design()``.
    seed
        The same seed gives the same result.

    Returns
    -------
    list of Mixtures
        Each has the ``data`` to fit and the true ``shares``.

    Examples
    --------
    >>> data = unmix.read_fingerprints("core/simulated_core.csv")
    >>> len(unmix.virtual_mixtures(data, unmix.Design("paper"))[0].shares)
    138
    """
    design = design or Design()
    count = len(data.sources)
    values = grid_shares(count, design.step) if design.kind == "grid" else paper_shares(count)
    # The padding keeps alphabetical order, which decides the baseline of MixSIAR's joint model.
    names = [f"VM-{number + 1:0{len(str(len(values)))}}" for number in range(len(values))]
    shares = pd.DataFrame(values, names, data.sources)
    if design.kind == "held-out":
        return _held_out(data, shares, design, np.random.default_rng(seed))
    targets = pd.DataFrame(data.mix(values), names, data.tracers)
    return [Mixtures(data.with_targets(targets), shares)]


def paper_shares(sources: int) -> np.ndarray:
    """Give one source 0, 1, 5, 10, ..., 95, 99 or 100%, and split the rest unevenly.

    The split is 3:1 for three sources, which makes the paper's 138 mixtures, and 3:2:1 and so on
    for more. Above four sources, rotations and their mirror images stand in for all orders.
    """
    first = np.array([0, 1, *range(5, 100, 5), 99, 100]) / 100
    split = np.array([3, 1]) if sources == 3 else np.arange(sources - 1, 0, -1)
    shares = np.column_stack([first, np.outer(1 - first, split / split.sum())])
    if sources == 2:
        return shares
    if sources <= 4:
        orders = np.array(list(permutations(range(sources))))
    else:
        rotations = (np.arange(sources) - np.arange(sources)[:, None]) % sources
        orders = np.concatenate([rotations, rotations[:, ::-1]])
    return np.concatenate([shares[:, order] for order in orders])


def grid_shares(sources: int, step: float | None = None) -> np.ndarray:
    """Give every set of shares that are multiples of `step` and sum to one."""

    def size(parts: int) -> int:
        return math.comb(parts + sources - 1, sources - 1)

    if step is None:
        parts = next((parts for parts in (20, 10, 5, 4) if size(parts) <= _GRID_MIXTURES), 2)
    elif 1 / MOST_MIXTURES <= step <= 1 and math.isclose(1 / step, round(1 / step), rel_tol=1e-3):
        parts = round(1 / step)
    else:
        raise IsoscapeError(
            f"{_design_option('step')} must divide 1 evenly, as 0.05 or 0.1 does; {step} does not."
        )
    if size(parts) > MOST_MIXTURES:
        raise IsoscapeError(
            f"A step of {step} makes {size(parts):,} mixtures of {sources} sources, and the limit "
            f"is {MOST_MIXTURES:,}; give a larger {_design_option('step')}."
        )
    places = parts + sources - 1
    dividers = np.array(list(combinations(range(places), sources - 1)))
    return (np.diff(dividers, axis=1, prepend=-1, append=places) - 1) / parts


def _held_out(
    data: Fingerprints, shares: pd.DataFrame, design: Design, random: np.random.Generator
) -> list[Mixtures]:
    if data.samples is None:
        raise IsoscapeError(
            f"{data.name} has only summaries of the sources, and held-out mixtures need samples; "
            f"use {mixtures_option('paper')} or grid."
        )
    if data.counts.min() < 3:
        raise IsoscapeError(
            f"{data.name}: {data.counts.idxmin()} has {data.counts.min()} samples, and held-out "
            f"mixtures need 3 of each source; use {mixtures_option('paper')} or grid."
        )
    factors = pd.Series(1.0, data.tracers)
    for name, factor in design.enrich.items():
        factors[data.tracer(name)] = factor
    errors = _measurement_sds(data, design.noise)
    folds = min(_FOLDS, data.counts.min())
    fold_of = np.empty(len(data.samples), dtype=int)
    for rows in data.samples.groupby(level="source").indices.values():
        fold_of[rows] = random.permutation(len(rows)) % folds
    batches = []
    for fold in range(folds):
        known = shares.iloc[fold::folds]
        exact = _mix_samples(data, data.samples[fold_of == fold], known, random) * factors
        measured = exact + random.normal(0, errors, exact.shape)
        fitted = data.with_samples(data.samples[fold_of != fold])
        batches.append(Mixtures(fitted.with_targets(measured), known))
    return batches


def _measurement_sds(data: Fingerprints, noise: float) -> pd.Series:
    assumed = noise * np.sqrt((data.sds**2).mean())
    if data.target_errors is None:
        return assumed
    return np.sqrt((data.target_errors**2).mean()).fillna(assumed)


def _mix_samples(
    data: Fingerprints, samples: pd.DataFrame, shares: pd.DataFrame, random: np.random.Generator
) -> pd.DataFrame:
    """Mix one whole sample of each source, so that its tracers vary together as they really do."""
    groups = [samples.loc[source].to_numpy() for source in data.sources]
    picked = np.stack([random.choice(group, len(shares)) for group in groups], axis=1)
    if data.offsets is not None:
        spread = 0 if data.offset_sds is None else data.offset_sds
        picked = picked + random.normal(data.offsets, spread, picked.shape)
    weights = shares.to_numpy()[:, :, None] * data.weights()
    return pd.DataFrame(np.average(picked, axis=1, weights=weights), shares.index, data.tracers)


def mixtures_option(kind: str) -> str:
    """How the user asks for virtual mixtures of a kind."""
    return option("mixtures", kind, python=f"Design({kind!r})")


def _design_option(name: str) -> str:
    return option(name, python=f"Design({name}=...)")
