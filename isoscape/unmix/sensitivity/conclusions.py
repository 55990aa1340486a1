"""Which conclusions of a study hold under every choice of tracers and model, in plain words."""

from collections.abc import Iterator
from dataclasses import dataclass
from itertools import combinations

import numpy as np
import pandas as pd

from isoscape.unmix.sensitivity.trials import CHOICE, Study

LEAD = 0.2
"""How far ahead of the next a source must be to dominate."""
MARGIN = 0.05
"""How far ahead of another a source must be, under every choice, to give more than it."""
SPREAD = 0.15
"""How far apart the choices may put a source's share for it to count as settled."""
AGREEMENT = 0.7
"""The least rank correlation, between any two choices, of a pattern that counts as settled."""
BALANCED = "no source dominates"

_FEWEST_FOR_A_PATTERN = 8


@dataclass(frozen=True)
class Conclusions:
    """Statements that hold under every choice, those that do not, and limits of the study.

    The `caveats` put every statement in doubt, so they come first.
    """

    choices: int
    hold: tuple[str, ...]
    vary: tuple[str, ...]
    cautions: tuple[str, ...]
    caveats: tuple[str, ...] = ()

    def groups(self) -> list[tuple[str, tuple[str, ...]]]:
        """Give the statements under their headings."""
        first = [("Read this first", self.caveats)] if self.caveats else []
        if self.choices == 1:
            return [*first, ("Cautions", self.cautions)]
        return [
            *first,
            (f"Holds under all {self.choices} choices", self.hold or ("Nothing that we test.",)),
            ("Depends on the choice", self.vary or ("Nothing that we test.",)),
            *([("Cautions", self.cautions)] if self.cautions else []),
        ]


def average_means(study: Study) -> pd.DataFrame:
    """Average the mean shares over the targets: a row per choice, a column per source."""
    averages = study.averages().set_index([*CHOICE, "source"])["mean"]
    return averages.unstack().reindex(averages.index.droplevel("source").unique())


def outcomes(means: pd.DataFrame) -> pd.Series:
    """Name the source that dominates under each choice, if one does."""
    ranked = np.sort(means.to_numpy(), axis=1)
    dominant = means.idxmax(axis=1) + " dominates"
    return dominant.where(ranked[:, -1] - ranked[:, -2] >= LEAD, BALANCED)


def conclude(study: Study) -> Conclusions:
    """Test the usual conclusions of a study against every choice that gave a result.

    Parameters
    ----------
    study
        What `study` gives.

    Returns
    -------
    Conclusions
        The statements that hold, and those that depend on the choice.

    Examples
    --------
    >>> plan = unmix.Plan(["default"], models=["default"], influence=False, mixtures=None)
    >>> study = unmix.study("core/simulated_core.csv", plan=plan)
    >>> statements = unmix.conclude(study).hold
    """
    means = average_means(study)
    cautions, caveats = tuple(_cautions(study)), tuple(_caveats(study))
    if len(means) == 1:
        alone = "Only one choice gave a result, so there is nothing to compare."
        return Conclusions(1, (), (), (alone, *cautions), caveats)
    findings = [*_dominance(means), *_order(means), *_sizes(means), *_patterns(study)]
    hold = tuple(text for holds, text in findings if holds)
    vary = tuple(text for holds, text in findings if not holds)
    return Conclusions(len(means), hold, vary, cautions, caveats)


def _dominance(means: pd.DataFrame) -> Iterator[tuple[bool, str]]:
    verdicts = outcomes(means)
    if verdicts.nunique() == 1:
        lead = f"{100 * LEAD:.0f} points ahead of the next"
        if verdicts.iloc[0] == BALANCED:
            yield True, f"No source dominates: none is {lead}."
        else:
            yield True, f"{verdicts.iloc[0]}: it is at least {lead}."
        return
    counts = (f"{verdict} under {count}" for verdict, count in verdicts.value_counts().items())
    yield False, f"Which source dominates. Of {len(verdicts)} choices, {', '.join(counts)}."


def _order(means: pd.DataFrame) -> Iterator[tuple[bool, str]]:
    ranked = means.mean().sort_values(ascending=False).index
    exceeds: dict[str, list[str]] = {}
    for first, second in combinations(ranked, 2):
        leads, margin = means[first] - means[second], f"{100 * MARGIN:.0f} points"
        ahead, behind = int((leads >= MARGIN).sum()), int((leads <= -MARGIN).sum())
        if ahead == len(means):
            exceeds.setdefault(first, []).append(second)
        elif ahead or behind:
            more, less = (first, second) if ahead else (second, first)
            count = f"it leads by {margin} under {ahead or behind} of {len(means)} choices"
            yield False, f"Whether {more} gives more than {less}: {count}."
        else:
            yield True, f"Neither {first} nor {second} leads the other by {margin}."
    for first, others in exceeds.items():
        yield True, f"{first} gives more than {' or '.join(others)}."


def _sizes(means: pd.DataFrame) -> Iterator[tuple[bool, str]]:
    for source, shares in means.items():
        span = f"{shares.min():.0%} to {shares.max():.0%}"
        if np.ptp(shares) <= SPREAD:
            yield True, f"{source} gives {span} on average."
        else:
            yield False, f"How much {source} gives: from {span} on average."


def _patterns(study: Study) -> Iterator[tuple[bool, str]]:
    if len(study.selection.data.targets) < _FEWEST_FOR_A_PATTERN:
        return
    for source, rows in study.shares.groupby("source"):
        means = rows.pivot(index="sample", columns=CHOICE, values="mean")
        matrix = means.corr(method="spearman").fillna(0).to_numpy()
        pairs = matrix[np.triu_indices_from(matrix, 1)]
        least, median = pairs.min(), np.median(pairs)
        figures = f"rank correlation between choices: least {least:.2f}, median {median:.2f}"
        if least >= AGREEMENT:
            yield True, f"The same samples are rich and poor in {source} ({figures})."
        else:
            yield False, f"Which samples are rich in {source} ({figures})."


def _caveats(study: Study) -> Iterator[str]:
    misfits = study.selection.misfits
    if misfits is not None and (outside := misfits.table["outside"]).any():
        yield (
            f"Outside the sources' mixing space: {outside.sum()} of {len(outside)} targets. A "
            "source may be missing, or tracers may have changed on the way. No choice here allows "
            "for that, so a statement can hold under them all and still be wrong."
        )


def _cautions(study: Study) -> Iterator[str]:
    if len(study.failures):
        lost = (study.failures["fit"] == "the targets").sum()
        yield (
            f"{len(study.failures)} fit(s) gave no result, which leaves {lost} choice(s) out of "
            "these statements; failures.csv has the reasons."
        )
    if len(study.influence):
        row = study.influence.loc[study.influence["shift"].abs().idxmax()]
        yield (
            f"The most that one tracer matters: without {row['tracer']}, the average share of "
            f"{row['source']} under {row['selection']} moves by {100 * row['shift']:+.0f} points."
        )
    scores = study.scores
    outside = scores[scores["inside"] < scores["samples"]].drop_duplicates(CHOICE)
    if len(outside):
        yield (
            f"Under {len(outside)} of {len(scores.drop_duplicates(CHOICE))} scored choices, some "
            "real samples lie outside the range predicted for virtual mixtures, so the scores may "
            "not carry over to them."
        )
