"""A plan's report."""

from pathlib import Path

import pandas as pd
from matplotlib.figure import Figure
from matplotlib.ticker import MaxNLocator

from isoscape.builds.backdrop import Backdrop
from isoscape.export.figures.layout import literal, panels
from isoscape.export.figures.maps import draw_map, draw_scale_bar, draw_sites, map_panels
from isoscape.export.figures.saving import Picture
from isoscape.export.html import Block, Listing, Section, write_report
from isoscape.planning.result import SamplingPlan
from isoscape.runtime.describing import counted
from isoscape.tables import describe_columns

COLOUR = "#d7191c"
_MOST_NUMBERED = 99
_MOST_LISTED = 200

_METHOD = (
    "The new sites are placed so that the land lies as near to a site as it can, given those that "
    "the build already has (k-medoids on the globe, with the old sites as fixed centres). Each "
    "rank is the most useful after those before it, so if time runs out, leave out the last. The "
    "plan knows nothing of roads, permits or fertiliser: take the nearest undisturbed spot on the "
    "same rock. To keep to a valley or to land that you can reach, give the plan polygons or a "
    "table of candidates."
)


def summary(plan: SamplingPlan) -> list[str]:
    """What the plan gains, and what it could not use."""
    whose = "candidates'" if len(plan.columns) else "land's"
    lines = [
        f"With {counted(plan.sites, 'new site')}, the {whose} mean distance to a site falls from "
        f"{plan.km_before:,.1f} km to {plan.sites['gap_km'].iloc[-1]:,.1f} km."
    ]
    if len(plan.dropped):
        lines.append(f"{counted(plan.dropped, 'candidate')} could not be used; see dropped.csv.")
    return lines + (describe_columns(plan.columns) if len(plan.columns) else [])


def write_plan_report(
    path: Path,
    plan: SamplingPlan,
    old: pd.DataFrame,
    beneath: Backdrop,
) -> None:
    """`old` holds the build's sites."""
    where = Picture.of(
        _map(plan.sites, old, beneath),
        "The new sites by rank, on the predicted mean.",
    )
    gain = Picture.of(_gain(plan), "How the gaps close as the plan is carried out.")
    tables: list[Block] = [
        "mean and width95 are the map's prediction and the width of its 95% interval. "
        "nearest_site_km is the distance to the nearest of the build's sites. gap_km is the "
        "mean distance from the land, or the candidates, to a site once this rank is sampled.",
        Listing(plan.sites, "plan.csv", "{:.9g}", folded=len(plan.sites) > 50),
    ]
    if len(plan.dropped):
        listed = plan.dropped.head(_MOST_LISTED)
        tables.append(Listing(listed, "The start of dropped.csv", "{:.9g}", folded=True))
    sections = [
        Section("The plan", [*summary(plan), where]),
        Section("How the sites were chosen", [_METHOD, gain]),
        Section("The sites", tables),
    ]
    write_report(path, "Where to sample next", sections)


def _map(new: pd.DataFrame, old: pd.DataFrame, beneath: Backdrop) -> Figure:
    figure, (axes,) = map_panels(shown := beneath.mean, 1)
    quantity = beneath.built.quantity
    # The symbol's raised digits spare Matplotlib the start of its parser of mathematics.
    label = literal(quantity.with_units(quantity.symbol), 100)
    draw_map(axes, shown, beneath.scale, f"Predicted {label}")
    if beneath.frame:
        draw_scale_bar(axes)
    draw_sites(axes, shown, old, "Sites of the build")
    x, y = shown.project(new["lon"], new["lat"])
    numbered = len(new) <= _MOST_NUMBERED
    size = 130 if numbered else 16
    axes.scatter(x, y, size, COLOUR, edgecolors="white", linewidths=0.6, label="New", zorder=4)
    for rank, left, up in zip(new["rank"], x, y, strict=True) if numbered else ():
        axes.annotate(
            rank, (left, up), color="white", size=7, ha="center", va="center_baseline", zorder=5
        )
    axes.legend(loc="lower center", bbox_to_anchor=(0.5, 1), ncols=2, fontsize=8, frameon=False)
    return figure


def _gain(plan: SamplingPlan) -> Figure:
    figure, (axes,) = panels(1, 1, 2.2)
    axes.plot([0, *plan.sites["rank"]], [plan.km_before, *plan.sites["gap_km"]], ".-", c=COLOUR)
    axes.set(xlabel="New sites", ylabel="Mean km to a site", ylim=(0, 1.1 * plan.km_before + 0.01))
    axes.xaxis.set_major_locator(MaxNLocator(integer=True))
    return figure
