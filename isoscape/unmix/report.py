"""The report of a fit."""

import re
from collections.abc import Callable
from dataclasses import replace

import numpy as np
import pandas as pd
from matplotlib.figure import Figure

from isoscape.export.citations import references
from isoscape.export.figures.saving import Picture
from isoscape.export.html import Block, Bullets, Listing, Section
from isoscape.runtime.describing import counted
from isoscape.tables import describe_columns
from isoscape.unmix import figures
from isoscape.unmix.biplots import biplot_figure, space_figure
from isoscape.unmix.data.fingerprints import Fingerprints
from isoscape.unmix.data.positions import Positions
from isoscape.unmix.inference.misfits import SEVERAL
from isoscape.unmix.inference.regression import FIXED, SLOPE
from isoscape.unmix.inference.sampling import LARGEST_RHAT
from isoscape.unmix.limits import describe_outside
from isoscape.unmix.methods_paragraph import methods_paragraph
from isoscape.unmix.result import Fit

Show = Callable[[str, Figure, str], Picture]
"""Takes a figure's name, the figure and its caption."""

_INTERVALS = "Medians (dots), with 50% (thick) and 95% (thin) intervals."
_MOST_FINDINGS = 12


def report_sections(
    result: Fit, places: Positions, show: Show, biplots: Fingerprints | None = None
) -> list[Section]:
    """Lay out a fit, with its targets at `places`, and the tracers of `biplots` in pairs."""
    samples, members = result.posterior.ess.index, result.posterior.members
    if not members.index.equals(samples):
        places = Positions(np.arange(len(samples)), str(members.name), list(samples))
    methods = methods_paragraph(result)
    return [
        _overview(result),
        _shares(result, places, show),
        *_groups(result, show),
        *_scores(result),
        _space(result, show, biplots),
        _fit(result, show),
        _diagnostics(result, show),
        _method(result),
        Section("Methods", ["To adapt for a paper:", methods, Bullets(references(methods))]),
    ]


def average_table(result: Fit) -> pd.DataFrame:
    """Give each source's share averaged over the samples, as text."""
    samples = result.questions.unknown(result.posterior)
    shares = result.questions.with_sums(result.posterior.shares.sel(sample=list(samples)))
    shares = shares.drop_sel(
        source=[x for x in result.added_sources if not shares.sel(source=x).any()]
    )
    posterior, sums = replace(result.posterior, shares=shares), result.questions.sums
    average, chances = posterior.average(), (posterior.average_draws() > 0.5).mean(axis=0)
    ranges = zip(average["q2.5"], average["q97.5"], strict=True)
    columns = {
        "source": [f"{x} = {' + '.join(sums[x])}" if x in sums else x for x in average["source"]],
        "mean share": [f"{share:.0%}" for share in average["mean"]],
        "95% interval": [f"{lower:.0%} to {upper:.0%}" for lower, upper in ranges],
        "chance that it is over half": [f"{chance:.0%}" for chance in chances],
    }
    return pd.DataFrame(columns)


def findings(result: Fit) -> list[str]:
    """State the weighted means, and each difference between groups."""
    lines = []
    if result.groups is not None and (weights := result.questions.weights) is not None:
        rows = result.groups[result.groups["sample"] == f"weighted by {weights.name}"]
        cells = rows[["source", "mean", "q2.5", "q97.5"]].to_numpy()
        means = ", ".join("{} {:.0%} ({:.0%} to {:.0%})".format(*row) for row in cells)
        lines.append(f"Weighted by {weights.name}, the mean shares are {means}.")
    lines += _unsampled_in_groups(result)
    if result.effects is None:
        return lines
    rows = result.effects[~result.effects["sample"].str.startswith("SD between ")]
    changes = [_change(str(name), own) for name, own in rows.groupby("sample", sort=False)]
    if len(changes) > _MOST_FINDINGS:
        changes[_MOST_FINDINGS:] = ["effects.csv has more such differences."]
    return lines + changes


def _unsampled_in_groups(result: Fit) -> list[str]:
    """Count the targets that get it, because its size is too little known to have effects."""
    if not result.added_sources or (regression := result.posterior.regression) is None:
        return []
    lacking = result.space["cause"][regression.targets] == SEVERAL
    if not lacking.any():
        return []
    counts = [f"{lacking.sum()} of {len(lacking)} targets"]
    for term in (term for term in regression.terms if term.kind == FIXED):
        levels = (lacking[term.cells == level] for level in term.values)
        counts = [
            f"{x.sum()} of {len(x)} targets of {name}"
            for x, name in zip(levels, term.groups, strict=True)
        ]
    return [
        f"{result.added_sources[0]} has a share in {', '.join(counts)}. Groups and their "
        "differences leave it out, and are shares of the sampled part. Weighted means include it."
    ]


def _change(name: str, rows: pd.DataFrame) -> str:
    """Word the rows of one difference, whose name is as in "Season: wet - dry"."""
    parts = re.fullmatch(r"(.*): (.*) - (.*)", name) if name.count(" - ") == 1 else None
    opening = "From {0} = {2} to {1}".format(*parts.groups()) if parts else name
    clear = rows["q2.5"] * rows["q97.5"] > 0
    clauses = [
        f"{source} {'rises' if median > 0 else 'falls'} by {100 * abs(median):.0f} points (95% "
        f"interval {100 * min(map(abs, ends)):.0f} to {100 * max(map(abs, ends)):.0f})"
        for source, median, *ends in rows.loc[clear, ["source", "q50", "q2.5", "q97.5"]].to_numpy()
    ]
    if not clear.all():
        clauses.append(f"no change is clear in {', '.join(rows.loc[~clear, 'source'])}")
    return f"{opening}: {'; '.join(clauses)}."


def _overview(result: Fit) -> Section:
    data, posterior = result.data, result.posterior
    samples = result.questions.unknown(posterior)
    leaders = posterior.medians().loc[samples, data.sources].idxmax(axis="columns").value_counts()
    among = " among the sampled sources" * bool(result.added_sources)
    lead = ", ".join(f"{source} in {count}" for source, count in leaders.items())
    width = (result.shares["q97.5"] - result.shares["q2.5"]).mean()
    tested = counted(result.misfits.discounted.columns, "tracer")
    inside = f"Every target lies within the sources' mixing space, as far as {tested} can show."
    statements = [
        result.against_truth(),
        f"Of {len(samples)} sample(s), the largest median share{among} is that of {lead}.",
        f"A share's 95% interval is {100 * width:.0f} points wide on average.",
        *(describe_outside(result.misfits, result.allows_for_misfits) or [inside]),
        result.unexplained(),
        *findings(result),
        *result.limits,
        *result.notes,
    ]
    but = " but those of known shares" * (len(samples) < len(posterior.ess))
    caption = f"The average over all samples{but}."
    if posterior.model.fits_apart and len(posterior.ess) > 1:
        caption += " Its interval allows for errors that all samples share, so it errs wide."
    return Section(
        "Summary",
        [
            f"The {posterior.model.name} model was fitted to {data.name}, with "
            f"{len(data.sources)} sources and the tracers {', '.join(data.tracers)}.",
            Listing(average_table(result), caption),
            Bullets([statement for statement in statements if statement]),
        ],
    )


def _shares(result: Fit, places: Positions, show: Show) -> Section:
    posterior = result.posterior
    outside = result.space["outside"].groupby(posterior.members).all()[posterior.ess.index]
    caption = _INTERVALS
    caption += " A red ring marks a target outside the mixing space." * bool(outside.any())
    caption += " The dashed line is the true, simulated share." * (result.truth is not None)
    figure = figures.shares_figure(result.shares, places, outside, result.truth)
    blocks: list[Block] = [show("shares", figure, caption)]
    if len(result.data.sources) == 3:
        caption = (
            "Each sample's mean shares, over draws of all samples (grey). Lines are 20% apart."
        )
        caption += " These are shares of the sampled part." * (len(posterior.ess.columns) > 3)
        blocks.append(show("ternary", figures.ternary_figure(posterior, places), caption))
    blocks.append(_listing(result.shares, "Every share, as in shares.csv"))
    return Section("Shares", blocks)


def _listing(table: pd.DataFrame, caption: str) -> Listing:
    return Listing(table.assign(ess=table["ess"].map("{:.0f}".format)), caption, "{:.3f}", True)


def _groups(result: Fit, show: Show) -> list[Section]:
    groups, effects, regression = result.groups, result.effects, result.posterior.regression
    if groups is None:
        return []
    blocks: list[Block] = [*_unsampled_in_groups(result)]
    curves = [] if regression is None else [x for x in regression.terms if x.kind == SLOPE]
    levels = groups[~groups["sample"].isin([name for term in curves for name in term.groups])]
    if levels["sample"].nunique() > bool(curves):
        figure = figures.intervals_figure(levels)
        blocks.append(show("groups", figure, f"The shares of each group. {_INTERVALS}"))
    medians = result.shares.pivot(index="sample", columns="source", values="q50")
    medians = medians.div(1 - medians[result.added_sources].sum(axis="columns"), axis="index")
    for number, term in enumerate(curves, 1):
        dots = medians if result.posterior.model.fits_apart else None
        caption = f"The shares along {term.column}: the median, with 50% and 95% bands."
        caption += " Dots are the targets, each fitted on its own." * (dots is not None)
        figure = figures.curves_figure(groups[groups["sample"].isin(term.groups)], term, dots)
        blocks.append(show(f"covariate{number}", figure, caption))
    blocks.append(_listing(groups, "Every group, as in groups.csv"))
    if effects is not None:
        if len(differences := effects[~effects["sample"].str.startswith("SD between ")]):
            figure = figures.intervals_figure(differences, differences=True)
            blocks.append(show("effects", figure, f"Differences between groups. {_INTERVALS}"))
        blocks.append(_listing(effects, "Every effect, as in effects.csv. SDs are of log-ratios"))
    return [Section("Groups and effects", blocks)]


def _scores(result: Fit) -> list[Section]:
    if result.scores is None or result.questions.known is None:
        return []
    caption = (
        f"Scores on {len(result.questions.known)} target(s) of known shares, as in scores.csv. W50 "
        "and W95 are the intervals' widths, and ME is the mean error of the medians. NSE is 1 for "
        "perfect medians; CRPS is the error of the whole distribution. Coverage leaves out true "
        "shares of 0 and 1, which no interval reaches"
    )
    return [Section("Known mixtures", [Listing(result.scores, caption, "{:.3f}")])]


def _space(result: Fit, show: Show, biplots: Fingerprints | None) -> Section:
    outside = result.space["outside"].to_numpy()
    blocks: list[Block] = [
        "A target is outside if it lies further from every mixture of the source means than chance "
        "explains, in all tracers together or in one. The more closely the targets agree with each "
        f"other, the less that is. The test took {', '.join(result.misfits.discounted)}."
    ]
    if len(result.data.tracers) > 1:
        caption = "Sources (mean ± SD, and any samples) and targets."
        if len(result.data.tracers) > 2:
            caption += (
                " The plane is the one in which the source means lie furthest apart, so a target "
                "can look inside here and be outside in another direction."
            )
        caption += " The sources of all sites are pooled here." * bool(result.data.sources_by)
        blocks.append(show("mixing_space", space_figure(result.data, outside), caption))
    if biplots is not None:
        caption = "Sources (mean ± SD, and any samples) and targets, on each pair of the tracers."
        blocks.append(show("biplots", biplot_figure(biplots, outside), caption))
    caption = "Each target's distance from the nearest mixture, and its worst tracer, in SDs"
    blocks.append(Listing(result.space.reset_index(), caption, "{:.2f}", folded=True))
    return Section("Mixing space", blocks)


def _fit(result: Fit, show: Show) -> Section:
    caption = (
        "Each tracer as measured, and as expected of the fitted shares of the sampled sources, "
        "whose means are the coloured lines. Dots that stay to one side suggest a tracer that is "
        "not conservative."
    )
    if len(result.data.tracers) > figures.MOST_FIT_PANELS:
        caption += f" Only the {figures.MOST_FIT_PANELS} that fit worst are drawn."
    return Section("Fit", [show("fit", figures.fit_figure(result.data, result.posterior), caption)])


def _diagnostics(result: Fit, show: Show) -> Section:
    posterior, sampling = result.posterior, result.sampling
    blocks: list[Block] = [
        f"Every share converged. The largest R-hat is {posterior.rhat.max(axis=None):.3f} (at most "
        f"{LARGEST_RHAT}) and the smallest bulk effective sample size is "
        f"{posterior.ess.min(axis=None):,.0f} (at least {sampling.ess}), over {sampling.chains} "
        f"chains of {posterior.shares.sizes['draw']:,} kept draws. A chain took up to "
        f"{posterior.evaluations:,} evaluations, of a budget of {sampling.budget:,}.",
        show(
            "diagnostics",
            figures.diagnostics_figure(posterior, sampling.ess),
            "The chains of the share with the fewest effective draws, and all shares beside the "
            "limits (red).",
        ),
    ]
    if posterior.acceptance is not None:
        blocks.append(
            f"From {posterior.acceptance.min():.2%} to {posterior.acceptance.max():.2%} of a "
            f"target's solutions had a goodness of fit above {posterior.model.goodness:g}."
        )
    return Section("Diagnostics", blocks)


def _method(result: Fit) -> Section:
    data, model = result.data, result.posterior.model
    options = model.model_dump(exclude={"name", "description"}) | {"seed": result.posterior.seed}
    cells = (
        data.means.map("{:.6g}".format) + " ± " + data.sds.map(lambda sd: f"{float(f'{sd:.3g}'):g}")
    )
    what = "Mean ± SD" + ", after the correction" * (result.correction is not None)
    headings = [f"{source} (n = {count})" for source, count in data.counts.items()]
    blocks: list[Block] = [
        f"{model.name}: {model.description}",
        Listing(pd.DataFrame(options.items(), columns=["option", "value"]), "Options", folded=True),
        Listing(cells.T.set_axis(headings, axis=1).reset_index(names="tracer"), what),
    ]
    if result.choice is not None:
        blocks += [result.choice.summary, Listing(result.choice.reasons, "Why", folded=True)]
    if result.correction is not None:
        caption = "The slopes of the correction, as in slopes.csv"
        blocks.append(Listing(result.correction.slopes, caption, "{:.3f}", folded=True))
    if result.columns is not None:
        blocks += describe_columns(result.columns)
    return Section("Model and tracers", blocks)
