"""The report of a fit."""

import numpy as np
import pandas as pd

from isoscape.export.html import Block, Bullets, Listing, Picture, Section
from isoscape.unmix import figures
from isoscape.unmix.data.positions import Positions
from isoscape.unmix.inference.sampling import LARGEST_RHAT
from isoscape.unmix.inference.space import LEVEL, REACH
from isoscape.unmix.result import Fit, describe_outside


def report_sections(result: Fit, places: Positions) -> list[Section]:
    """Lay out a fit, with its targets at `places`."""
    samples, members = result.posterior.ess.index, result.posterior.members
    if not members.index.equals(samples):
        places = Positions(np.arange(len(samples)), str(members.name), list(samples))
    return [
        _overview(result),
        _shares(result, places),
        _space(result),
        _fit(result),
        _diagnostics(result),
        _method(result),
    ]


def average_table(result: Fit) -> pd.DataFrame:
    """Give each source's share averaged over the samples, as text."""
    average = result.posterior.average()
    ranges = zip(average["q2.5"], average["q97.5"], strict=True)
    columns = {
        "source": average["source"],
        "mean share": [f"{share:.0%}" for share in average["mean"]],
        "95% interval": [f"{lower:.0%} to {upper:.0%}" for lower, upper in ranges],
    }
    return pd.DataFrame(columns)


def _overview(result: Fit) -> Section:
    data, posterior = result.data, result.posterior
    leaders = posterior.medians().idxmax(axis="columns").value_counts()
    lead = ", ".join(f"{source} in {count}" for source, count in leaders.items())
    width = (result.shares["q97.5"] - result.shares["q2.5"]).mean()
    statements = [
        result.against_truth(),
        f"Of {len(posterior.ess)} sample(s), the largest median share is that of {lead}.",
        f"A share's 95% interval is {100 * width:.0f} points wide on average.",
        describe_outside(result.space) or "Every target lies within the sources' mixing space.",
        result.unexplained(),
        *result.notes,
    ]
    caption = "The average over all samples."
    if posterior.model.fits_apart and len(posterior.ess) > 1:
        caption += " Its interval allows for errors that all samples share, so it errs wide."
    return Section(
        "Summary",
        [
            f"The {posterior.model.name} model was fitted to {data.name}, with "
            f"{len(data.sources)} sources and the tracers {', '.join(data.tracers)}.",
            Bullets([statement for statement in statements if statement]),
            Listing(average_table(result), caption),
        ],
    )


def _shares(result: Fit, places: Positions) -> Section:
    posterior = result.posterior
    outside = result.space["outside"].groupby(posterior.members).all()[posterior.ess.index]
    caption = "Medians (dots), with 50% (thick) and 95% (thin) intervals."
    caption += " A red ring marks a target outside the mixing space." * bool(outside.any())
    caption += " The dashed line is the true, simulated share." * (result.truth is not None)
    figure = figures.shares_figure(result.shares, places, outside.to_numpy(), result.truth)
    blocks: list[Block] = [Picture.of(figure, caption)]
    if len(result.data.sources) == 3:
        caption = (
            "Each sample's mean shares, over draws of all samples (grey). Lines are 20% apart."
        )
        blocks.append(Picture.of(figures.ternary_figure(posterior, places), caption))
    table = result.shares.round({"ess": 0}).astype({"ess": int})
    blocks.append(Listing(table, "Every share, as in shares.csv", "{:.3f}", folded=True))
    return Section("Shares", blocks)


def _space(result: Fit) -> Section:
    blocks: list[Block] = [
        "A target is outside if it lies further from every mixture of the source means than "
        f"{LEVEL:.0%} of such mixtures' samples would, or if one of its tracers lies more than "
        f"{REACH:g} SDs beyond every source."
    ]
    if len(result.data.tracers) > 1:
        caption = "Sources (mean ± SD, and any samples) and targets."
        if len(result.data.tracers) > 2:
            caption += (
                " The plane is the one in which the source means lie furthest apart, so a target "
                "can look inside here and be outside in another direction."
            )
        figure = figures.space_figure(result.data, result.space["outside"].to_numpy())
        blocks.append(Picture.of(figure, caption))
    caption = "Each target's distance from the nearest mixture, and its worst tracer, in SDs"
    blocks.append(Listing(result.space.reset_index(), caption, "{:.2f}", folded=True))
    return Section("Mixing space", blocks)


def _fit(result: Fit) -> Section:
    caption = (
        "Each tracer as measured, and as expected of the fitted shares of the sampled sources, "
        "whose means are the coloured lines. Dots that stay to one side suggest a tracer that is "
        "not conservative."
    )
    return Section("Fit", [Picture.of(figures.fit_figure(result.data, result.posterior), caption)])


def _diagnostics(result: Fit) -> Section:
    posterior, sampling = result.posterior, result.sampling
    blocks: list[Block] = [
        f"Every share converged. The largest R-hat is {posterior.rhat.max(axis=None):.3f} (at most "
        f"{LARGEST_RHAT}) and the smallest bulk effective sample size is "
        f"{posterior.ess.min(axis=None):,.0f} (at least {sampling.ess}), over {sampling.chains} "
        f"chains of {posterior.shares.sizes['draw']:,} kept draws. A chain took up to "
        f"{posterior.evaluations:,} evaluations, of a budget of {sampling.budget:,}.",
        Picture.of(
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
    cells = data.means.map("{:.6g}".format) + " ± " + data.sds.map("{:.3g}".format)
    headings = [f"{source} (n = {count})" for source, count in data.counts.items()]
    blocks: list[Block] = [
        f"{model.name}: {model.description}",
        Listing(pd.DataFrame(options.items(), columns=["option", "value"]), "Options", folded=True),
        Listing(cells.T.set_axis(headings, axis=1).reset_index(names="tracer"), "Mean ± SD"),
    ]
    if result.choice is not None:
        blocks += [result.choice.summary, Listing(result.choice.reasons, "Why", folded=True)]
    return Section("Model and tracers", blocks)
