"""Figures of local ranges, for print: with specimens or real samples, and isotope by isotope."""

import math
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from functools import partial
from string import ascii_lowercase
from typing import Any

import numpy as np
import pandas as pd
from matplotlib.artist import Artist
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.lines import Line2D
from matplotlib.patches import Patch, Rectangle
from matplotlib.ticker import MaxNLocator

from isoscape.assignment.figures.captions import symbol, unit
from isoscape.assignment.inference.find_sites import CUT
from isoscape.assignment.inference.neighbourhood import (
    RANGES,
    SIGNIFICANCE,
    WEAK_TEST,
    Neighbourhood,
)
from isoscape.assignment.landscape.cells import Landscape
from isoscape.assignment.landscape.likelihood import Likelihood
from isoscape.assignment.measurements.tissues import CONVERSIONS, name_of
from isoscape.export.figures.layout import (
    COLUMN_WIDTH,
    MIDDLE_WIDTH,
    PAGE_WIDTH,
    literal,
    part_labels,
)
from isoscape.export.figures.saving import Gallery, Picture
from isoscape.runtime.files import file_stems

SITES_PER_FIGURE, PANELS_PER_FIGURE = 8, 6

_WIDE, _NARROW, _DARK, _OUT = "#d3e6f3", "#92c0e0", "#08417a", "#d94801"
_POINT: dict[str, Any] = {"ls": "", "ms": 3.8, "mew": 0.6, "zorder": 4}
_INSIDE: dict[str, Any] = _POINT | {"marker": "o", "mfc": "white", "mec": "black"}
_OUTSIDE = _POINT | {"marker": "D", "mfc": _OUT, "mec": "#5c1e00", "ms": 3.5}
_OTHERWISE = _OUTSIDE | {"mfc": "white", "mec": _OUT}
_UNDECIDED = _POINT | {"marker": "x", "mec": "0.35"}
_MOST_LABELS = 8
MOST_SHOWN = 3
"""The report holds so many figures of each kind. The files hold them all."""


@dataclass(frozen=True, eq=False)
class Cemetery:
    """A find site, its neighbourhood, and its specimens' rows of the summary."""

    name: str
    near: Neighbourhood
    rows: pd.DataFrame

    @property
    def label(self) -> str:
        """Its name over its counts."""
        count = (self.rows["local"] == "not local").sum()
        veil = "\nmarked as extrapolation" * bool(self.rows["site_veiled"].eq(True).any())
        share = self.rows["pass_share"].min()
        weak = f"\nweak test: {share:.0%} would pass" * bool(share >= WEAK_TEST)
        undecided = (self.rows["local"] == CUT).sum()
        edge = f"\nno verdict for {undecided:,}: map's edge" * bool(undecided)
        counts = f"{count:,} of {len(self.rows):,} not local"
        return f"{literal(self.name, 26)}\n{counts}{edge}{weak}{veil}"


def specimens_figure(cemeteries: Sequence[Cemetery]) -> Figure:
    """Each site's specimens against its local range, with a panel for each isotope."""
    likelihood, km = cemeteries[0].near.landscape.likelihood, cemeteries[0].near.km
    count = len(likelihood.names)
    crowded = 0.05 * max(len(it.rows) for it in cemeteries)
    height = 0.95 + np.clip(min(crowded, 2) * len(cemeteries), 0.72 * len(cemeteries), 7)
    figure = Figure((MIDDLE_WIDTH if count == 1 else PAGE_WIDTH, height), layout="constrained")
    panels = figure.subplots(1, count, sharey=True, squeeze=False, gridspec_kw={"wspace": 0.06})[0]
    for isotope, axes in enumerate(panels):
        for position, cemetery in enumerate(cemeteries):
            _draw_range(axes, position, 0.84, cemetery.near.ranges(isotope))
            _draw_specimens(axes, position, cemetery.rows, likelihood.names[isotope])
        _finish_rows(axes, [it.label for it in cemeteries], axis_label(likelihood, isotope))
        axes.set_title(_letter(isotope) * (count > 1), loc="left", size=7, weight="bold", pad=2)
    keys = [*_range_keys(), _key("Compatible", _INSIDE), _key("Not local", _OUTSIDE)]
    keys += [_key("Not local by another test", _OTHERWISE)] * (count > 1)
    keys += _undecided_key(cemeteries)
    title = f"A new sample from within {km:g} km, and the specimens"
    figure.legend(handles=keys, loc="outside upper center", ncols=len(keys), title=title)
    part_labels(figure)
    return figure


def isotopes_figure(cemeteries: Sequence[Cemetery], other: int) -> Figure:
    """The first isotope against another, with a panel for each site."""
    likelihood, km = cemeteries[0].near.landscape.likelihood, cemeteries[0].near.km
    columns = 2 if len(cemeteries) == 4 else min(len(cemeteries), 3)
    width = (COLUMN_WIDTH, MIDDLE_WIDTH, PAGE_WIDTH)[columns - 1]
    rows = math.ceil(len(cemeteries) / columns)
    figure = Figure((width, 0.55 + 0.96 * rows * width / columns), layout="constrained")
    panels = figure.subplots(rows, columns, sharex=True, sharey=True, squeeze=False).ravel()
    for at, (axes, cemetery) in enumerate(zip(panels, cemeteries, strict=False)):
        _draw_pair(axes, cemetery, other)
        title = f"{_letter(at)} " * (len(cemeteries) > 1) + cemetery.label
        axes.set_title(title, loc="left", size=7)
    for axes in panels[len(cemeteries) :]:
        axes.remove()
    for axes in panels[: len(cemeteries)][-columns:]:
        axes.set_xlabel(axis_label(likelihood, other))
        axes.tick_params(labelbottom=True)
    for axes in panels[::columns]:
        axes.set_ylabel(axis_label(likelihood, 0))
    keys = [
        Patch(facecolor=_WIDE, label=f"Local, within {km:g} km"),
        Patch(fill=False, edgecolor=_DARK, ls="--", lw=0.6, label="95% range of each"),
        _key("Compatible", _INSIDE),
        _key("Not local", _OUTSIDE),
        *_undecided_key(cemeteries),
    ]
    figure.legend(handles=keys, loc="outside upper center", ncols=2 if columns == 1 else 4)
    part_labels(figure)
    return figure


def ranges_figure(ranges: pd.DataFrame, samples: pd.DataFrame, column: str, label: str) -> Figure:
    """The rows of `local.csv`, indexed by site, each with the `samples` within its radius."""
    figure = Figure((MIDDLE_WIDTH, 0.85 + 0.2 * len(ranges) + 0.1 * ranges.index.nunique()))
    figure.set_layout_engine("constrained")
    axes, positions, labels = figure.add_subplot(), [], []
    for number, (site, row) in enumerate(ranges.iterrows()):
        positions.append(position := number + 0.5 * ranges.index[: number + 1].nunique() - 0.5)
        _draw_range(axes, position, 0.8, row[[*RANGES]].to_numpy(float))
        near = samples[(samples.index == site) & (samples["km"] <= row["km"])].get(column, [])
        axes.plot(near, np.full(len(near), position), **_INSIDE)
        veil = "*" * bool(row["extrapolating_share"] > 0.5)
        labels.append(f"{literal(row['id'], 26)}, {row['km']:g} km{veil}")
    _finish_rows(axes, labels, label, positions)
    keys = _range_keys() + [_key("Nearest real samples", _INSIDE)] * (len(samples) > 0)
    if any(it.endswith("*") for it in labels):
        axes.set_xlabel(f"{label}   (* mostly marked as extrapolation)")
    figure.legend(handles=keys, loc="outside upper center", ncols=len(keys))
    return figure


def axis_label(likelihood: Likelihood, isotope: int) -> str:
    """An isotope with its unit, and its material and standard where those are known."""
    label = literal(symbol(likelihood.names[isotope]), 60)
    if named := name_of(likelihood.tissues[isotope]):
        label += f", {CONVERSIONS[named].material.split()[-1]}"
    return f"{label} ({it})" if (it := unit(likelihood, isotope)) else label


def _draw_range(axes: Axes, position: float, height: float, quantiles: np.ndarray) -> None:
    if np.isnan(quantiles).any():
        place = axes.get_yaxis_transform()
        axes.text(0.01, position, "off the map", transform=place, va="center", color="0.4")
        return
    lowest, low, median, high, highest = quantiles
    ends = position - height / 2, position + height / 2
    axes.fill_betweenx(ends, lowest, highest, color=_WIDE, lw=0)
    axes.fill_betweenx(ends, low, high, color=_NARROW, lw=0)
    axes.plot([median] * 2, ends, color=_DARK, lw=0.9, solid_capstyle="butt")


def _draw_specimens(axes: Axes, position: int, rows: pd.DataFrame, name: str) -> None:
    """In rising order, so that neither points nor names hide one another."""
    rows = rows.dropna(subset=name).sort_values(name)
    heights = position + 0.72 * (0.5 - (np.arange(len(rows)) + 0.5) / max(len(rows), 1))
    failing = rows.get(f"{name}_local_p", rows["local_p"]) < SIGNIFICANCE
    excluded, undecided = rows["local"] == "not local", rows["local"] == CUT
    if (out := failing.to_numpy()).sum() > 1:
        heights[out] = position + np.linspace(0.33, -0.33, out.sum())
    kinds = [(~excluded & ~undecided, _INSIDE), (undecided, _UNDECIDED)]
    kinds += [(excluded & ~failing, _OTHERWISE), (failing, _OUTSIDE)]
    for chosen, style in kinds:
        axes.plot(rows[name][chosen], heights[chosen], **style)
    errors = rows.get(f"{name}_sd", rows["sd"]).fillna(0) * 2
    axes.hlines(heights, rows[name] - errors, rows[name] + errors, "0.3", lw=0.5, zorder=3)
    _name_points(axes, rows["id"][failing], rows[name][failing], heights[failing])


def _draw_pair(axes: Axes, cemetery: Cemetery, other: int) -> None:
    names, near = cemetery.near.landscape.likelihood.names, cemetery.near
    x, y = near.ranges(other), near.ranges(0)
    axes.fill(*near.outline(other, 0), color=_WIDE, lw=0)
    box = Rectangle((x[0], y[0]), np.ptp(x), np.ptp(y), fill=False, ec=_DARK, ls="--", lw=0.6)
    axes.add_patch(box)
    rows = cemetery.rows.dropna(subset=[names[0], names[other]])
    out = rows[rows["local"] == "not local"]
    for verdict, style in (("compatible", _INSIDE), ("not local", _OUTSIDE), (CUT, _UNDECIDED)):
        chosen = rows[rows["local"] == verdict]
        axes.plot(chosen[names[other]], chosen[names[0]], **style)
    _name_points(axes, out["id"], out[names[other]], out[names[0]])
    axes.spines[["top", "right"]].set_visible(False)
    axes.margins(0.14, 0.06)


def _name_points(axes: Axes, ids: pd.Series, xs: Any, ys: Any) -> None:
    for name, x, y in zip(ids, xs, ys, strict=True) if len(ids) <= _MOST_LABELS else ():
        place: dict[str, Any] = {"textcoords": "offset points", "va": "center", "zorder": 5}
        label = axes.annotate(literal(name, 16), (x, y), (4, 0), size=6, color="#5c1e00", **place)
        label.set_in_layout(False)


def _finish_rows(
    axes: Axes, labels: Sequence[str], label: str, positions: Sequence[float] | None = None
) -> None:
    positions = positions or range(len(labels))
    axes.set_yticks(positions, labels)
    axes.set(xlabel=label, ylim=(positions[-1] + 0.6, -0.6), axisbelow=True)
    most = (8, 6, 4)[min(len(axes.figure.axes), 3) - 1]
    axes.xaxis.set_major_locator(MaxNLocator(most, steps=[1, 2, 5, 10]))
    axes.margins(x=0.08)
    axes.grid(axis="x", color="0.92", lw=0.5)
    axes.tick_params(axis="y", length=0)
    axes.spines[["top", "right", "left"]].set_visible(False)


def _letter(panel: int) -> str:
    return f"({ascii_lowercase[panel % 26]})"


def _range_keys() -> list[Artist]:
    return [
        Patch(facecolor=_WIDE, label="95% range"),
        Patch(facecolor=_NARROW, label="68% range"),
        Line2D([], [], color=_DARK, ls="", marker="|", ms=7, label="Median"),
    ]


def _undecided_key(cemeteries: Sequence[Cemetery]) -> list[Artist]:
    is_needed = any(it.rows["local"].eq(CUT).any() for it in cemeteries)
    return [_key("No verdict", _UNDECIDED)] * is_needed


def _key(label: str, style: dict[str, Any]) -> Artist:
    return Line2D([], [], label=label, **style)


def draw_cemeteries(
    gallery: Gallery, landscape: Landscape, km: float, sites: pd.DataFrame, summary: pd.DataFrame
) -> list[Picture]:
    """The figures of all the sites that lie on the map."""
    if sites.empty or (sites := sites.dropna(subset="local_lower95")).empty:
        return []
    by_site, names = summary.groupby("find_site"), landscape.likelihood.names

    def draw(figure: Callable[[Sequence[Cemetery]], Figure], page: pd.DataFrame) -> Figure:
        places = zip(page["site"], zip(page["lon"], page["lat"], strict=True), strict=True)
        return figure(
            [
                Cemetery(name, Neighbourhood(landscape, site, km), by_site.get_group(name))
                for name, site in places
            ]
        )

    def pages(stem: str, figure: Callable, size: int, caption: str) -> Iterator[Picture]:
        for number, start in enumerate(range(0, len(sites), size), start=1):
            page = partial(draw, figure, sites[start : start + size])
            name = stem if len(sites) <= size else f"{stem}-{number}"
            if picture := gallery.add(name, page, caption, shown=number <= MOST_SHOWN):
                yield picture

    caption = (
        f"Each site's specimens against the range of a new sample from within "
        f"{km:g} km of it. A specimen is not local if it lies outside the 95% range, widened by "
        "its own error. A bar, where it is wider than its point, reaches two SDs of that error."
    )
    if len(names) > 1:
        caption += " An open diamond passes this isotope, but fails another or all together."
    pictures = [*pages("sites", specimens_figure, SITES_PER_FIGURE, caption)]
    for other, stem in enumerate(file_stems([f"{names[0]}-{it}" for it in names[1:]]), start=1):
        caption = (
            f"{symbol(names[0])} against {symbol(names[other])} at each site. The dashed box is "
            f"the 95% range of each, within {km:g} km; in the shaded part, the two pass together "
            "as well. Only specimens with both values are drawn."
        )
        pictures += pages(stem, partial(isotopes_figure, other=other), PANELS_PER_FIGURE, caption)
    return pictures
