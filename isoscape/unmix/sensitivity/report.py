"""The tables and report sections of a sensitivity study."""

import pandas as pd

from isoscape.export.figures.saving import Picture
from isoscape.export.html import Block, Bullets, Listing, Section
from isoscape.unmix.inference.models import COOPER, PRESETS
from isoscape.unmix.selection.figures import sample_labels
from isoscape.unmix.selection.report import selection_sections, selection_tables
from isoscape.unmix.sensitivity import figures
from isoscape.unmix.sensitivity.conclusions import (
    AGREEMENT,
    LEAD,
    MARGIN,
    SPREAD,
    average_means,
    conclude,
    outcomes,
)
from isoscape.unmix.sensitivity.trials import Study
from isoscape.unmix.sensitivity.virtual import Design, mixtures_option

STUDY_FILES = ("shares.csv", "virtual.csv", "scores.csv", "influence.csv", "failures.csv")

_HAYAMA = "of Chalaux-Clergue et al. (2024)"


def study_tables(study: Study) -> dict[str, pd.DataFrame]:
    """Give each table, those of the selection too, under the name of its file."""
    tables = (study.shares, study.virtual, study.scores, study.influence, study.failures)
    return dict(zip(STUDY_FILES, tables, strict=True)) | selection_tables(study.selection)


def outcome_table(study: Study) -> pd.DataFrame:
    """Give a row per selection and model: its tracers' count, average shares and outcome."""
    means = average_means(study)
    table = (100 * means).rename(columns="{} %".format).rename_axis(columns=None)
    table.insert(0, "tracers", [len(study.selection.lists[name]) for name, _ in table.index])
    return table.assign(outcome=outcomes(means)).reset_index()


def study_sections(study: Study) -> list[Section]:
    """Open with the conclusions, then show the results and the selections behind them."""
    sections = [_conclusions(study), _shares(study), _cooper(study), _influence(study)]
    sections.append(_virtual(study))
    return [section for section in sections if section.blocks] + selection_sections(study.selection)


def _crossed(study: Study, table: pd.DataFrame) -> dict[str, pd.DataFrame]:
    """Split a table by the plan's models, without the rows that only compare Cooper's."""
    planned = table[table["selection"].isin(study.plan.selections)]
    parts = {model: planned[planned["model"] == model] for model in study.plan.models}
    return {model: rows for model, rows in parts.items() if len(rows)}


def _conclusions(study: Study) -> Section:
    blocks: list[Block] = []
    for heading, statements in conclude(study).groups():
        blocks += [f"{heading}:", Bullets(statements)]
    blocks += [
        "A choice is one selection of tracers with one model. A share is the mean of each "
        f"target, averaged over the targets. A source dominates if it leads by {100 * LEAD:.0f} "
        f"points, and gives more than another if it leads that by {100 * MARGIN:.0f}. "
        f"A share holds if all choices agree within {100 * SPREAD:.0f} points, and a "
        f"pattern holds if any two choices correlate by {AGREEMENT} or more. The uncertainty "
        "within one choice comes on top: see the intervals under Shares.",
        Listing(outcome_table(study), "The outcome of each choice.", "{:.0f}"),
    ]
    if len(study.failures):
        blocks.append(Listing(study.failures, "Fits that gave no result."))
    return Section("Conclusions", blocks)


def _shares(study: Study) -> Section:
    blocks: list[Block] = []
    averages = _crossed(study, study.averages())
    for model, shares in _crossed(study, study.shares).items():
        scores = study.scores[study.scores["model"] == model]
        ribbons = ", ± the RMSE on virtual mixtures" if len(scores) else ""
        blocks += [
            f"Model {model}: {PRESETS[model].description}",
            Picture.of(
                figures.interval_figure(averages[model], "selection", "mean"),
                f"Model {model}: the mean and the 50% and 95% intervals, averaged over targets.",
            ),
        ]
        if shares["sample"].nunique() > 1:
            caption = f"Model {model}: each target's mean share (%){ribbons}."
            figure = figures.core_figure(shares, scores, sample_labels(study.selection.data))
            blocks.append(Picture.of(figure, f"{caption} After Figure 8 {_HAYAMA}."))
    return Section("Shares", blocks)


def _cooper(study: Study) -> Section:
    averages = study.averages()
    compared = averages[(averages["selection"] == study.reference) & averages["model"].isin(COOPER)]
    if not study.plan.cooper or compared.empty:
        return Section("Cooper's models", [])
    compared = compared.sort_values(
        "model", key=lambda names: names.map(COOPER.index), kind="stable"
    )
    medians = 100 * compared.pivot(index="model", columns="source", values="q50").reindex(COOPER)
    changes = (medians - medians.loc["M1"]).rename(columns="{} (points)".format)
    changes.insert(0, "description", [PRESETS[model].description for model in COOPER])
    return Section(
        "Cooper's models",
        [
            "Each model changes one assumption, and all use the tracers of "
            f"{study.reference}: {', '.join(study.selection.lists[study.reference])}.",
            Picture.of(
                figures.interval_figure(compared, "model", "q50", benchmark="M1"),
                "The median and the 50% and 95% intervals, averaged over targets; the dashed line "
                "is M1. After Figure 5 of Cooper et al. (2014).",
            ),
            Listing(
                changes.rename_axis(columns=None).reset_index(),
                "How far each median lies from M1's. A row without figures gave no result.",
                "{:+.1f}",
            ),
        ],
    )


def _influence(study: Study) -> Section:
    influence = study.influence
    if influence.empty:
        return Section("Influence of each tracer", [])
    strongest = influence.sort_values("shift", key=abs, ascending=False).drop_duplicates("tracer")
    strongest = strongest.assign(shift=100 * strongest["shift"], change=100 * strongest["change"])
    return Section(
        "Influence of each tracer",
        [
            f"Each selection was fitted again under {study.plan.models[0]} without each of its "
            "tracers, where enough would remain. Shifts of about a point are sampling noise.",
            Picture.of(
                figures.influence_figure(influence),
                "Red: the source's average share rises without the tracer. Grey: not tested.",
            ),
            Listing(
                strongest.drop(columns="model"),
                "Each tracer's largest shift, and the mean absolute change per target (points)",
                "{:.1f}",
                folded=True,
            ),
        ],
    )


def _virtual(study: Study) -> Section:
    if study.plan.mixtures is None or study.scores.empty:
        return Section("Virtual mixtures", [])
    blocks: list[Block] = [_describe(study.plan.mixtures, study.virtual["sample"].nunique())]
    shown = {
        "W50": f"the width of the 50% interval. After Figure 5 {_HAYAMA}.",
        "q50": f"the predicted share. After Figure 6 {_HAYAMA}.",
        "crps": f"the continuous ranked probability score. After Figure 7 {_HAYAMA}.",
    }
    virtual = _crossed(study, study.virtual)
    for model, scores in _crossed(study, study.scores).items():
        caption = (
            f"Model {model}: the scores. Coverage leaves out true shares of exactly 0 and 100%. "
            f"After Figure 4 {_HAYAMA}."
        )
        blocks.append(Picture.of(figures.score_figure(scores), caption))
        blocks += [
            Picture.of(figures.virtual_figure(virtual[model], quantity), f"Model {model}: {text}")
            for quantity, text in shown.items()
        ]
    inside = study.scores.pivot_table("inside", ["model", "selection"], "source", sort=False)
    caption = (
        f"How many of the {len(study.selection.data.targets)} real samples have a median within "
        f"the range predicted for the virtual mixtures. After Table A6 {_HAYAMA}."
    )
    return Section(
        "Virtual mixtures",
        [
            *blocks,
            Listing(inside.rename_axis(columns=None).reset_index(), caption, "{:.0f}"),
            Listing(study.scores, "Every score, with shares from 0 to 1", "{:.3f}", folded=True),
        ],
    )


def _describe(design: Design, count: int) -> str:
    if design.kind != "held-out":
        return (
            f"{count} simulated mixtures of the sources' means, without noise. They can flatter a "
            "model, because real sediment is not made of means; "
            f"{mixtures_option('held-out')} is harder."
        )
    changes = "".join(f" {name} is multiplied by {by:g}." for name, by in design.enrich.items())
    return (
        f"{count} simulated mixtures, each of one sample per source that was held out of the fit, "
        f"with measurement noise.{changes}"
    )
