"""Each individual's samples in their order, over the local range and with its stays."""

import math
from collections.abc import Sequence
from functools import partial
from typing import Any

import numpy as np
from matplotlib.artist import Artist
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.lines import Line2D
from matplotlib.ticker import MaxNLocator

from isoscape.assignment.figures.ranges import (
    DARK,
    NARROW,
    OUT,
    PANELS_PER_FIGURE,
    WIDE,
    axis_label,
    paged,
    range_keys,
)
from isoscape.assignment.locality.individuals import Individual
from isoscape.assignment.locality.judgement import Judgement
from isoscape.assignment.locality.rule import COMPATIBLE, NOT_LOCAL
from isoscape.export.figures.layout import MIDDLE_WIDTH, PAGE_WIDTH, literal, wrapped
from isoscape.export.figures.saving import Gallery, Picture

_STAYS = {COMPATIBLE: ("Stay, compatible", DARK), NOT_LOCAL: ("Stay, not local", OUT)}
_UNJUDGED = "Stay", "#6a51a3"
_MOST_MARKED, _MOST_TICKS = 80, 6
_CAPTION = (
    "Each individual's samples in their order, over the local range where there is one. A thick "
    "line is the mean of a stay: samples in a row that differ no more than those of an individual "
    "who stayed in one place. A change of diet can look like a move."
)


def draw_profiles(gallery: Gallery, judged: Judgement) -> list[Picture]:
    """Of the individuals with several samples; those that moved come first."""
    series = [it for it in judged.stays_of if it.specimens[1:]]
    series.sort(key=lambda it: len(judged.stays_of[it]) == 1)
    return paged(
        gallery, "profiles", partial(profiles_figure, judged), series, PANELS_PER_FIGURE, _CAPTION
    )


def profiles_figure(judged: Judgement, series: Sequence[Individual]) -> Figure:
    """A panel for each individual, all on one scale."""
    columns = 2 if len(series) == 4 else min(len(series), 3)
    rows = math.ceil(len(series) / columns)
    width = (
        MIDDLE_WIDTH if columns == 1 and len(series[0].specimens) <= _MOST_MARKED else PAGE_WIDTH
    )
    figure = Figure((width, 0.45 + rows * (2.4 if columns == 1 else 1.8)), layout="constrained")
    panels = figure.subplots(rows, columns, sharey=True, squeeze=False).ravel()
    keys: dict[object, Artist] = {}
    for axes, individual in zip(panels, series, strict=False):
        keys |= {it.get_label(): it for it in _draw_profile(axes, judged, individual)}
    for axes in panels[len(series) :]:
        axes.remove()
    for axes in panels[::columns]:
        axes.set_ylabel(axis_label(judged.likelihood, 0))
    figure.legend(handles=[*keys.values()], loc="outside upper center", ncols=len(keys))
    return figure


def _draw_profile(axes: Axes, judged: Judgement, individual: Individual) -> list[Artist]:
    name, stays, site = judged.likelihood.names[0], judged.stays_of[individual], individual.site
    values = np.array([it.values.get(name, np.nan) for it in individual.specimens])
    along, keys = _lay_out(axes, individual), []
    if np.isfinite(ends := judged.judge.rules(site).ours.ranges()).all():
        axes.axhspan(ends[0], ends[-1], color=WIDE, lw=0)
        axes.axhspan(ends[1], ends[-2], color=NARROW, lw=0)
        keys += range_keys()[:2]
    marker, known = "o" * (len(values) <= _MOST_MARKED), np.isfinite(values)
    style: dict[str, Any] = {
        "color": "0.15",
        "lw": 0.5,
        "marker": marker,
        "ms": 2.8,
        "mfc": "white",
        "mew": 0.5,
    }
    keys += axes.plot(
        along[known], values[known], label="Samples", zorder=3 + 2 * bool(marker), **style
    )
    half = (along[-1] - along[0]) / len(along) / 2 or 0.5
    for stay in stays:
        label, colour = _STAYS.get(stay.verdicts.get("local", ""), _UNJUDGED)
        reach = along[stay.samples][[0, -1]] + [-half, half]
        level = [stay.mean.values.get(name, np.nan)] * 2
        axes.plot(reach, level, color=colour, lw=1.8, solid_capstyle="butt", zorder=4)
        keys.append(Line2D([], [], color=colour, lw=1.8, label=label))
    outcome = f"moved, {len(stays)} stays" if stays[1:] else "no move seen"
    axes.set_title(f"{wrapped(individual.name, 24)}: {outcome}", loc="left", size=7)
    axes.spines[["top", "right"]].set_visible(False)
    axes.ticklabel_format(axis="y", useOffset=False)
    return keys


def _lay_out(axes: Axes, individual: Individual) -> np.ndarray:
    """Label the axis of the order, and give each sample's place on it."""
    axes.set_xlabel(literal(individual.order, 40))
    if individual.positions and np.isfinite(individual.positions).all():
        axes.xaxis.set_major_locator(MaxNLocator(_MOST_TICKS, steps=[1, 2, 5, 10]))
        axes.xaxis.set_inverted(individual.positions[0] > individual.positions[-1])
        return np.array(individual.positions)
    along = np.arange(len(individual.steps), dtype=float)
    every = math.ceil(len(along) / _MOST_TICKS)
    axes.set_xticks(along[::every], [literal(it, 10) for it in individual.steps[::every]])
    return along
