"""The tables and report sections of a tracer selection."""

import numpy as np
import pandas as pd

from isoscape.export.figures.saving import Picture
from isoscape.export.html import Block, Bullets, Listing, Section
from isoscape.tables import describe_columns
from isoscape.unmix.biplots import biplot_figure
from isoscape.unmix.data.fingerprints import Fingerprints
from isoscape.unmix.inference.sorting import sorted_column
from isoscape.unmix.limits import describe_outside
from isoscape.unmix.selection.choices import CONSENSUS, CTS, Selection
from isoscape.unmix.selection.figures import consensus_figure, signature_figure, three_step_figure

SELECTION_FILES = (
    "selections.csv",
    "tracer_tests.csv",
    "ranges.csv",
    "pairs.csv",
    "dfa.csv",
    "consensus.csv",
    "cts.csv",
    "columns.csv",
)
_SORTED = (
    "{} shows that the targets are sorted. `isoscape unmix fit` corrects for that before it "
    "selects; nothing here is corrected."
)


def selection_tables(selection: Selection) -> dict[str, pd.DataFrame]:
    """Give each table under the name of its file."""
    tables = (
        selection.overview(),
        selection.tracers,
        selection.ranges,
        selection.pairs,
        selection.steps,
        selection.ranking,
        selection.consistency,
        selection.data.columns,
    )
    named = zip(SELECTION_FILES, tables, strict=True)
    return {name: table for name, table in named if table is not None}


def selection_notes(selection: Selection) -> list[str]:
    """Say what was assumed, and which columns were left out or screened out."""
    data = selection.data
    removed = selection.tracers["tracer"][~selection.tracers["measurable"]]
    return [
        *([] if data.columns is None else describe_columns(data.columns)),
        *data.notes,
        *(f"{column} is left out: {why}." for column, why in data.left_out.items()),
        *([f"Too uncertain to use: {', '.join(removed)}."] if len(removed) else []),
        *selection.notes,
        *([] if selection.misfits is None else describe_outside(selection.misfits, False)),
        *(_SORTED.format(column) for column in [sorted_column(data)] if column),
    ]


def selection_sections(selection: Selection, biplots: Fingerprints | None = None) -> list[Section]:
    """Describe what each method selects, and why."""
    sections = [_lists(selection), _screen(selection), _three_steps(selection)]
    if CONSENSUS in selection.lists:
        sections.append(_consensus(selection))
    if CTS in selection.lists:
        sections.append(_consistency(selection))
    if biplots is not None:
        caption = "Sources (mean ± SD, and any samples) and targets, on each pair of the tracers."
        outside = np.zeros(len(biplots.targets), bool)
        if selection.misfits is not None:
            outside = selection.misfits.table["outside"].to_numpy()
        sections.append(Section("Biplots", [Picture.of(biplot_figure(biplots, outside), caption)]))
    chosen = set().union(*selection.lists.values())
    if chosen:
        shown = selection.data.with_tracers(t for t in selection.data.tracers if t in chosen)
        caption = (
            "Every selected tracer in the targets (dots, with any stated uncertainty) and in the "
            "sources (mean ± SD, of the logarithms where all samples are positive). "
            "After Figure 9 of Chalaux-Clergue et al. (2024)."
        )
        sections.append(Section("Signatures", [Picture.of(signature_figure(shown), caption)]))
    return sections


def _lists(selection: Selection) -> Section:
    data = selection.data
    counts = ", ".join(f"{source} {count}" for source, count in data.counts.items())
    lists = selection.overview().assign(tracers=[*map(", ".join, selection.lists.values())])
    return Section(
        "Selections",
        [
            f"{data.name} has {len(data.targets)} target(s) and {len(data.tracers)} tracers. "
            f"Source samples: {counts}.",
            Bullets(selection_notes(selection)),
            Listing(lists, "The tracers that each method selects."),
            "The default is what a preset uses when given no tracers; the rules below do not "
            "change it. A fit by the default model may keep more, since it discounts the values "
            f"that do not fit. {selection.default.summary}",
            Listing(selection.default.reasons, "Why the default kept each tracer", folded=True),
        ],
    )


def _screen(selection: Selection) -> Section:
    rules, tracers = selection.rules, selection.tracers
    if not tracers["stated"].any():
        return Section("Uncertainty", ["No measurement uncertainty is stated."])
    rule = (
        "A value is doubtful if its uncertainty reaches zero. A tracer is removed if more than "
        f"{rules.doubtful_share:.0%} of its values are doubtful"
    )
    if rules.max_uncertainty < float("inf"):
        rule += f", or if its median relative uncertainty is above {rules.max_uncertainty:.0%}"
    columns = ["tracer", "stated", "doubtful", "relative_uncertainty", "measurable"]
    table = Listing(tracers[columns], "The screen, per tracer", "{:.2g}", folded=True)
    return Section("Uncertainty", [f"{rule}.", table])


def _three_steps(selection: Selection) -> Section:
    rules, tracers = selection.rules, selection.tracers.query("measurable")
    bounds = "rounded as in fingR" if rules.round_bounds else "unrounded"
    groups = "sources and the targets" if rules.dfa_with_targets else "sources"
    blocks: list[Block] = [
        f"A tracer is selected if every target lies within the sources' range (bounds {bounds}) "
        f"and the sources differ (p < {rules.alpha:g}). The DFA then adds tracers while they "
        f"separate the {groups} further (p < {rules.dfa_threshold:g}).",
        Picture.of(
            three_step_figure(selection),
            "How far each tracer gets. After Figure 2 of Chalaux-Clergue et al. (2024).",
        ),
    ]
    tables = {
        "The sources that each tracer tells from all others": tracers[
            ["tracer", "statistic", "p", "singles_out"]
        ],
        "The tests between pairs of sources": selection.pairs,
        "The ranges, and the targets outside them": selection.ranges,
        "The steps of each DFA": selection.steps,
    }
    blocks += [Listing(table, name, folded=True) for name, table in tables.items() if len(table)]
    return Section("Three-step method", blocks)


def _consistency(selection: Selection) -> Section:
    counts = selection.consistency.groupby("tracer", sort=False)[["seed", "kept"]].sum()
    return Section(
        "Consistent tracer selection",
        [
            "The seed is the smallest set of tracers that gives possible shares, and gives them "
            "most steadily. A tracer is selected if it misses those shares' mixture by at most "
            f"{selection.rules.cts_error:g} of its range. The list cts is that of the mean "
            "target, and cts.csv has each target's own.",
            Listing(counts.reset_index(), "In how many targets each is in the seed, and is kept"),
        ],
    )


def _consensus(selection: Selection) -> Section:
    rules = selection.rules
    return Section(
        "Consensus method",
        [
            f"A tracer is selected if its conservativeness index is at least {rules.min_index:g} "
            f"and it scores at least {rules.min_score:g} for every target. consensus.csv has each "
            "target's own list.",
            Picture.of(
                consensus_figure(selection),
                "Selected tracers are in bold. After Figure 3 of Chalaux-Clergue et al. (2024).",
            ),
        ],
    )
