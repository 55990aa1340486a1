"""Which tracers to unmix with: the three-step method, the consensus method, and our default."""

import re
from collections.abc import Collection, Mapping
from dataclasses import dataclass, replace
from itertools import combinations

import numpy as np
import pandas as pd
from scipy import stats

from isoscape.errors import IsoscapeError, option
from isoscape.runtime.describing import counted, describe
from isoscape.runtime.progress import Progress, silent
from isoscape.tables import parse_heading
from isoscape.tables.notations import ELEMENTS
from isoscape.unmix.data.fingerprints import Fingerprints
from isoscape.unmix.inference.correction import Correction
from isoscape.unmix.inference.misfits import Misfits, find_misfits
from isoscape.unmix.selection import discriminant
from isoscape.unmix.selection.consistency import consistent_tracers
from isoscape.unmix.selection.ranges import RANGE_TESTS, range_test, screen_uncertainty

DEFAULT = "default"
CONSENSUS = "consensus"
CTS = "cts"
SELECTIONS = (*(f"{test}{step}" for test in RANGE_TESTS for step in ("", "+dfa")), CONSENSUS)
"""The fifteen selections of Chalaux-Clergue et al. (2024)."""

MOST_TESTED = 500
_LIMITS = {"sources": (2, 20), "tracers": (1, MOST_TESTED), "targets": (1, 5000)}
_MOST_TRACERS = 100
_TOO_FEW_TO_SELECT = 4
# The default's range tests in the order tried, with the share of targets that may lie outside.
_DEFAULT_STEPS = (
    ("mean-sd", 0.1, "mean ± SD"),
    ("min-max", 0.1, "minimum and maximum"),
    ("min-max", 0.5, "minimum and maximum"),
)


@dataclass(frozen=True)
class Rules:
    """The thresholds and options of the tests. The defaults follow the methods as described.

    Parameters
    ----------
    doubtful_share
        A tracer is removed if its uncertainty reaches zero in more than this share of the samples
        that state one.
    max_uncertainty
        It is also removed if its median relative uncertainty is above this.
    round_bounds
        Round range bounds to the decimals of the data, as fingR does.
    hinge
        The central share of each source that the hinge test spans. fingR's default is 0.7.
    alpha
        The level of the Kruskal-Wallis and pairwise tests.
    dfa_threshold
        A tracer enters the DFA while its partial p is below this.
    dfa_with_targets
        Let the targets be one more group in the DFA. That rewards tracers that change on the way,
        so use it only to reproduce published lists.
    min_index, min_score
        The least conservativeness index, and the least consensus score for every target, that the
        consensus method keeps.
    cts_error
        The largest misfit, on a tracer's scale from 0 to 1, of a consistent tracer.
    """

    doubtful_share: float = 0.5
    max_uncertainty: float = np.inf
    round_bounds: bool = False
    hinge: float = 0.5
    alpha: float = 0.05
    dfa_threshold: float = 0.1
    dfa_with_targets: bool = False
    min_index: float = 0.0
    min_score: float = 70.0
    cts_error: float = 0.05

    def __post_init__(self) -> None:
        limits = {
            "doubtful_share": (0, 1),
            "max_uncertainty": (0, np.inf),
            "hinge": (0, 0.99),
            "alpha": (0, 1),
            "dfa_threshold": (0, 1),
            "min_index": (-np.inf, 0),
            "min_score": (0, 100),
            "cts_error": (0, np.inf),
        }
        for name, (least, most) in limits.items():
            if not least <= getattr(self, name) <= most:
                raise IsoscapeError(
                    f"{_rule(name)} must be from {least} to {most}, not {getattr(self, name)}."
                )


PAPER_RULES = Rules(doubtful_share=0, max_uncertainty=0.3, round_bounds=True, dfa_with_targets=True)
"""What it takes to get the lists of Chalaux-Clergue et al. (2024). The paper states none of it."""


@dataclass(frozen=True, eq=False)
class TracerChoice:
    """The tracers kept, a `summary` that states their `rule`, and the `reasons` for each."""

    tracers: tuple[str, ...]
    summary: str
    reasons: pd.DataFrame
    rule: str = ""


@dataclass(frozen=True, eq=False, repr=False)
class Selection:
    """What every method selects, and the tests behind it.

    Attributes
    ----------
    data, rules
        What was tested, and how.
    lists
        The tracers of each selection, by name. DFA lists are in order of entry.
    default
        The default's choice, with its reasons.
    tracers
        A row per tracer: the uncertainty screen, the test between sources and the index.
    ranges
        A row per range test and tracer that passed the screen.
    pairs
        A row per tracer and pair of sources.
    steps
        A row per step of each DFA.
    ranking
        A row per target and tracer: the consensus score, and whether it is `kept`.
    consistency
        A row per target and tracer, from the consistent tracer selection: whether it is in the
        `seed`, its `error`, and whether it is `kept`.
    misfits
        The test of each target against the sources' mixing space, on all usable tracers.
    notes
        What could not be done as described, and why.
    """

    data: Fingerprints
    rules: Rules
    lists: Mapping[str, tuple[str, ...]]
    default: TracerChoice
    tracers: pd.DataFrame
    ranges: pd.DataFrame
    pairs: pd.DataFrame
    steps: pd.DataFrame
    ranking: pd.DataFrame
    consistency: pd.DataFrame
    misfits: Misfits | None
    notes: tuple[str, ...]

    def __repr__(self) -> str:
        default = f"by default {', '.join(self.default.tracers)}"
        return describe(
            self, counted(self.data.tracers, "tracer"), counted(self.lists, "list"), default
        )

    def overview(self) -> pd.DataFrame:
        """List each selection's tracers, as one text with commas."""
        rows = [(name, len(kept), ",".join(kept)) for name, kept in self.lists.items()]
        return pd.DataFrame(rows, columns=["selection", "count", "tracers"])


def default_tracers(data: Fingerprints) -> TracerChoice:
    """Keep the tracers that are measured well, differ between sources and bracket the targets.

    The bracket is the sources' mean ± SD, for nine targets in ten. It widens to their minimum
    and maximum, and then to half of the targets, while it leaves fewer tracers than sources.
    Of more than 100 tracers, those that differ most are kept. Up to four are all kept if that
    rule leaves too few, as are those of sources with too few samples for any test. The default
    model of `fit` may keep more, because it discounts the values that do not fit.

    Parameters
    ----------
    data
        The sources and targets, as `read_fingerprints` gives them.

    Returns
    -------
    TracerChoice
        The ``tracers``, with the ``reasons`` for each.

    Examples
    --------
    >>> data = unmix.read_fingerprints("core/simulated_core.csv")
    >>> "Sr" in unmix.default_tracers(data).tracers
    True
    """
    _check(data)
    return choose_tracers(data, None)


def usable_tracers(data: Fingerprints) -> list[str]:
    """Give the tracers that vary within a source, and are measured well in some target.

    A column in which the sources do not differ may be anything, unless it is an element's.
    """
    usable = (
        _screen(data, Rules())["measurable"] & (data.sds > 0).any() & data.targets.notna().any()
    )
    names, received = list(usable.index[usable]), _as_received(data)
    if not _can_pass(data):
        return names
    plain = [x for x in names if _is_element(x) or _test_sources(received, x)[1] < Rules.alpha]
    return plain or names


def _is_element(tracer: str) -> bool:
    """Tell the concentration of an element, as in Zn, Al2O3 (%) and 137Cs, by its heading."""
    heading = parse_heading(tracer)
    first = re.match(
        r"(?i)(?:total)?[\d ]*([a-z]{1,2}?)[\d ]*(?:o\d?)?\b", " ".join(heading.subject)
    )
    named = heading.subject[:1] + (first.groups() if first else ())
    return not heading.isotope and any(word.capitalize() in ELEMENTS for word in named)


def misfits_of_usable(
    data: Fingerprints,
    correction: Correction | None = None,
    progress: Progress = silent,
    apart: Collection[str] = (),
) -> Misfits | None:
    """Test the targets on all usable tracers, if there is any."""
    usable = usable_tracers(data)
    return find_misfits(data.with_tracers(usable), correction, progress, apart) if usable else None


def choose_tracers(
    data: Fingerprints, misfits: Misfits | None, apart: Collection[str] = ()
) -> TracerChoice:
    """Make the default selection, in which the targets that are set `apart` have no say.

    Give `misfits` only if the fit discounts them. Odd targets then cost the others no tracer.
    """
    choice = _choose(_as_received(data), misfits, apart)
    needed = min(len(data.sources) - 1, len(data.tracers))
    if len(choice.tracers) < needed:
        raise IsoscapeError(
            f"{data.name}: {len(data.sources)} sources need at least {needed} tracer(s) that "
            f"differ between them, but {len(choice.tracers)} do; see why "
            f"with `isoscape unmix select`, or name your own with {option('tracers')}."
        )
    return choice


def compare_selections(
    data: Fingerprints,
    rules: Rules | None = None,
    *,
    consensus: bool = True,
    cts: bool = True,
    seed: int = 0,
) -> Selection:
    """Run every test, and list what each method selects. `consensus` and `cts` take seconds."""
    _check(data)
    rules = rules or Rules()
    received = _as_received(data)
    tracers = _test_tracers(received, rules)
    if not tracers["measurable"].any():
        raise IsoscapeError(
            f"{data.name}: every tracer is too uncertain; check the columns of SDs, "
            f"or raise {_rule('doubtful_share')} or {_rule('max_uncertainty')}."
        )
    measured = received.with_tracers(tracers.index[tracers["measurable"]])
    ranges = pd.concat(
        {
            test: range_test(measured, test, rounded=rules.round_bounds, hinge=rules.hinge)
            for test in RANGE_TESTS
        },
        names=["test", "tracer"],
    ).reset_index()
    lists, steps = _three_steps(measured, ranges, tracers["discriminant"], rules)
    pairs = _test_pairs(measured)
    tracers["singles_out"] = _singled_out(pairs, data.sources, rules.alpha)
    ranking = pd.DataFrame(columns=["sample", "tracer", "attended", "score", "kept"])
    if consensus:
        tracers["conservativeness"], ranking = _consensus(measured, rules, seed)
        agreed = ranking.groupby("tracer", sort=False)["kept"].all()
        lists[CONSENSUS] = tuple(agreed.index[agreed])
    consistency = pd.DataFrame(columns=["sample", "tracer", "seed", "error", "kept"])
    if cts:
        consistency, lists[CTS] = consistent_tracers(measured, rules.cts_error, seed=seed)
    misfits = misfits_of_usable(data)
    default = _choose(received, None, ())
    lists[DEFAULT] = default.tracers
    if data.samples is not None:
        entered = _stepwise(received, list(default.tracers), Rules())
        lists[f"{DEFAULT}+dfa"] = tuple(default.tracers[step.column] for step in entered)
    notes = _notes(measured, tracers, ranking)
    tracers = tracers.rename_axis("tracer").reset_index()
    tables = tracers, ranges, pairs, steps, ranking, consistency
    return Selection(data, rules, lists, default, *tables, misfits, notes)


def _rule(name: str) -> str:
    return option(name, python=f"Rules({name}=...)")


def _check(data: Fingerprints) -> None:
    sizes = {"sources": len(data.means), "tracers": len(data.tracers), "targets": len(data.targets)}
    for kind, (least, most) in _LIMITS.items():
        if not least <= sizes[kind] <= most:
            raise IsoscapeError(
                f"{data.name} has {sizes[kind]:,} {kind}; selection takes {least} to {most:,}."
            )
    if data.counts.min() < 2:
        raise IsoscapeError(
            f"{data.name}: the source {data.counts.idxmin()} has one sample, so it has no range; "
            "merge it with a similar source."
        )


def _as_received(data: Fingerprints) -> Fingerprints:
    """Add the discrimination factors to the sources, so that they compare with the targets."""
    if data.offsets is None:
        return data
    samples = None if data.samples is None else data.samples.add(data.offsets, level="source")
    sds = data.sds if data.offset_sds is None else np.hypot(data.sds, data.offset_sds)
    means = data.means + data.offsets
    return data.changed(means=means, sds=sds, samples=samples, offsets=None, offset_sds=None)


def _groups(samples: pd.DataFrame | pd.Series) -> list[np.ndarray]:
    return [group.to_numpy(dtype=float) for _, group in samples.groupby(level="source")]


def _measured_groups(data: Fingerprints, samples: pd.DataFrame, tracer: str) -> list[np.ndarray]:
    """Give a tracer's values in each source, without the gaps. Non-detects tie."""
    values = samples[tracer]
    if data.sample_limits is not None:
        values = values.mask(values <= data.sample_limits[tracer].max(), values.min())
    return _groups(values if data.sample_gaps is None else values[~data.sample_gaps[tracer]])


def _screen(data: Fingerprints, rules: Rules) -> pd.DataFrame:
    tracers = screen_uncertainty(data)
    doubtful = tracers["doubtful"] > rules.doubtful_share * tracers["stated"]
    tracers["measurable"] = ~doubtful & ~(tracers["relative_uncertainty"] > rules.max_uncertainty)
    return tracers


def _test_tracers(data: Fingerprints, rules: Rules) -> pd.DataFrame:
    tracers = _screen(data, rules)
    tracers[["statistic", "p"]] = [_test_sources(data, tracer) for tracer in data.tracers]
    tracers["discriminant"] = tracers["p"] < rules.alpha
    return tracers


def _test_sources(data: Fingerprints, tracer: str) -> tuple[float, float]:
    if data.samples is not None:
        return discriminant.kruskal_wallis(_measured_groups(data, data.samples, tracer))
    summaries = (data.means[tracer], data.sds[tracer], data.counts)
    return discriminant.analysis_of_variance(*(part.to_numpy(dtype=float) for part in summaries))


def _choose(data: Fingerprints, misfits: Misfits | None, apart: Collection[str]) -> TracerChoice:
    tests = _test_tracers(data, Rules())
    few = len(data.tracers) <= _TOO_FEW_TO_SELECT
    only = f"the table has only {counted(data.tracers, 'tracer')}"
    if not _can_pass(data):
        why = f"no test can tell sources apart with only {data.counts.sum()} samples"
        return _keep_all(data, tests, only if few else why)
    heard = voters = data.targets.index.difference(list(apart))
    # Only the range test protects a target from a tracer that is never discounted.
    tests["discounted"] = False if misfits is None else tests.index.isin(misfits.discounted.columns)
    if misfits is not None:
        data = misfits.undilute(data)
        strays = range_test(data.only_targets(voters), "min-max")["outside"] > 0
        if few and not (strays & ~tests["discounted"]).any():
            return _keep_all(data, tests, only)
        inside = voters[~misfits.table["outside"][voters].to_numpy()]
        heard = inside if 2 * len(inside) >= len(voters) else voters
    choices = [_choose_within(data, voters, heard, tests, *step) for step in _DEFAULT_STEPS]
    choice = max(choices, key=lambda choice: min(len(choice.tracers), len(data.sources)))
    if len(choice.tracers) < len(data.sources) - 1:
        if few:
            return _keep_all(data, tests, only)
        choice = _choose_within(data, voters, heard, tests, "min-max", 1.0, "")
    if len(silent_ones := data.targets.index.difference(heard)):
        summary = f"{choice.summary} {counted(silent_ones, 'other target')} had no say in that."
        choice = replace(choice, summary=summary)
    return _at_most(choice, tests["p"])


def _can_pass(data: Fingerprints) -> bool:
    """Tell whether there are enough samples for sources without any overlap to differ."""
    if data.samples is None:
        return True
    ranks = np.split(np.arange(data.counts.sum()), data.counts.to_numpy().cumsum()[:-1])
    return data.counts.max() > 2 and discriminant.kruskal_wallis(ranks)[1] < Rules.alpha


def _keep_all(data: Fingerprints, tests: pd.DataFrame, cause: str) -> TracerChoice:
    varies = (data.means.max() > data.means.min()) & (data.sds > 0).any()
    kept = varies & tests["measurable"] & data.targets.notna().any()
    why = np.where(kept, "not tested", "constant, too uncertain, or not measured in the targets")
    reasons = pd.DataFrame({"tracer": data.tracers, "kept": kept.to_numpy(), "reason": why})
    summary = (
        f"No selection was possible, because {cause}. Kept {kept.sum()} of {len(kept)} tracers "
        f"untested: {', '.join(kept.index[kept])}."
    )
    choice = TracerChoice(tuple(kept.index[kept]), summary, reasons)
    return _at_most(choice, (data.sds**2).mean() / data.means.var())


def _at_most(choice: TracerChoice, weakness: pd.Series) -> TracerChoice:
    """Keep no more tracers than a fit takes."""
    if len(choice.tracers) <= _MOST_TRACERS:
        return choice
    spare = weakness[list(choice.tracers)].sort_index().sort_values(kind="stable")[_MOST_TRACERS:]
    reasons = choice.reasons.copy()
    why = f"{_MOST_TRACERS} other tracers differ more between sources"
    reasons.loc[reasons["tracer"].isin(spare.index), ["kept", "reason"]] = False, why
    summary = (
        f"{choice.summary} A fit takes {_MOST_TRACERS}, so the {len(spare)} weakest are left out."
    )
    return TracerChoice(tuple(reasons["tracer"][reasons["kept"]]), summary, reasons, choice.rule)


def _choose_within(
    data: Fingerprints,
    voters: pd.Index,
    heard: pd.Index,
    tests: pd.DataFrame,
    test: str,
    tolerance: float,
    bracket: str,
) -> TracerChoice:
    targets = len(heard)
    allowed = max(int(tolerance * targets), int(targets > 2 and tests["discounted"].any()))
    ranges = range_test(data.only_targets(heard), test).assign(of=targets, allowed=allowed)
    if len(strict := tests.index[~tests["discounted"]]):
        own = range_test(data.with_tracers(strict).only_targets(voters), test)
        ranges.loc[strict] = own.assign(of=len(voters), allowed=int(tolerance * len(voters)))
    between = "ANOVA" if data.samples is None else "Kruskal-Wallis"
    rows = []
    for row in tests.join(ranges).itertuples():
        outside = f"{row.outside} of {row.of} targets outside {row.lower:.5g} to {row.upper:.5g}"
        if not row.measurable:
            verdict = False, f"its uncertainty reaches zero in {row.doubtful} of {row.stated} rows"
        elif data.targets[row.Index].isna().all():
            verdict = False, "is not measured in any target"
        elif not row.discriminant:
            verdict = False, f"does not differ between sources (p = {row.p:.2g})"
        elif row.outside > row.allowed:
            verdict = False, outside
        else:
            verdict = True, f"differs between sources (p = {row.p:.2g}); {outside}"
        rows.append((row.Index, *verdict))
    reasons = pd.DataFrame(rows, columns=["tracer", "kept", "reason"])
    kept = tuple(reasons["tracer"][reasons["kept"]])
    enough = f"at least {targets - allowed} of {targets} targets" if allowed else "every target"
    rule = f"differ between sources ({between} p < {Rules.alpha})"
    rule += f" and have {enough} within the sources' {bracket}" * bool(bracket)
    named = ", ".join(kept) or "none"
    summary = f"Kept {len(kept)} of {len(reasons)} tracers, which {rule}: {named}."
    return TracerChoice(kept, summary, reasons, rule)


def _three_steps(
    data: Fingerprints, ranges: pd.DataFrame, differs: pd.Series, rules: Rules
) -> tuple[dict[str, tuple[str, ...]], pd.DataFrame]:
    lists, rows = {}, []
    for test, verdicts in ranges.groupby("test", sort=False):
        kept = [name for name in verdicts["tracer"][verdicts["outside"] == 0] if differs[name]]
        lists[test] = tuple(kept)
        if data.samples is None:
            continue
        steps = _stepwise(data, kept, rules)
        lists[f"{test}+dfa"] = tuple(kept[step.column] for step in steps)
        rows += [
            (test, number, kept[step.column], step.wilks_lambda, step.partial_f, step.partial_p)
            for number, step in enumerate(steps, 1)
        ]
    columns = ["test", "step", "tracer", "wilks_lambda", "partial_f", "partial_p"]
    return lists, pd.DataFrame(rows, columns=columns)


def _stepwise(data: Fingerprints, tracers: list[str], rules: Rules) -> list[discriminant.Step]:
    groups = _groups(data.with_tracers(tracers).samples)
    if rules.dfa_with_targets:
        targets = data.targets[tracers]
        groups.append(targets.fillna(targets.mean()).fillna(data.means.mean()).to_numpy(float))
    return discriminant.stepwise(groups, rules.dfa_threshold)


def _test_pairs(data: Fingerprints) -> pd.DataFrame:
    pairs = list(combinations(range(len(data.sources)), 2))
    rows = []
    for tracer in data.tracers:
        if data.samples is None:
            parts = np.column_stack([data.means[tracer], data.sds[tracer], data.counts])
            welch = [
                stats.ttest_ind_from_stats(*parts[first], *parts[second], equal_var=False).pvalue
                for first, second in pairs
            ]
            p = np.nan_to_num(welch, nan=1.0)
        else:
            groups = _measured_groups(data, data.samples, tracer)
            p = np.array([discriminant.mann_whitney(groups[i], groups[j]) for i, j in pairs])
        rows += [
            (tracer, data.sources[first], data.sources[second], plain, adjusted)
            for (first, second), plain, adjusted in zip(pairs, p, discriminant.holm(p), strict=True)
        ]
    return pd.DataFrame(rows, columns=["tracer", "source", "other", "p", "p_holm"])


def _singled_out(pairs: pd.DataFrame, sources: list[str], alpha: float) -> pd.Series:
    """Name, per tracer, the sources that it tells from every other source."""
    names = {}
    for tracer, tests in pairs.groupby("tracer"):
        alike = tests[tests["p_holm"] >= alpha]
        confused = {*alike["source"], *alike["other"]}
        names[tracer] = ", ".join(source for source in sources if source not in confused)
    return pd.Series(names)


def _consensus(data: Fingerprints, rules: Rules, seed: int) -> tuple[pd.Series, pd.DataFrame]:
    # Imported here so that the default selection does not wait for the compiler.
    from isoscape.unmix.selection.consensus import consensus_ranking, conservativeness_index

    index = conservativeness_index(data, seed=seed)
    ranking = consensus_ranking(data, seed=seed)
    agrees = (ranking["score"] >= rules.min_score) | (len(data.tracers) <= len(data.sources))
    agrees |= data.targets.isna().to_numpy().ravel()
    return index, ranking.assign(kept=agrees & (ranking["tracer"].map(index) >= rules.min_index))


def _notes(data: Fingerprints, tracers: pd.DataFrame, ranking: pd.DataFrame) -> tuple[str, ...]:
    notes = []
    if not tracers["stated"].any():
        notes.append("The table states no measurement uncertainties, so none was screened.")
    if data.samples is None:
        notes.append(
            "The sources are summaries: range tests take them as normal, ANOVA and Welch's test "
            "stand in for the rank tests, and there is no DFA, which needs samples."
        )
    elif plain := [name for name in data.tracers if (data.samples[name] <= 0).any()]:
        notes.append(
            f"The mean and mean-sd tests take no logarithm of {', '.join(plain)}, "
            "for its zero or negative values."
        )
    if len(ranking) and len(data.tracers) <= len(data.sources):
        notes.append(
            "A debate needs more tracers than sources, so the consensus method uses only the "
            "conservativeness index."
        )
    elif unscored := ranking["score"].isna().sum():
        notes.append(
            f"Nearly every debate was void for {unscored} of {len(ranking)} pairs of a tracer and "
            "a target. They have no consensus score, and count as failed."
        )
    return tuple(notes)
