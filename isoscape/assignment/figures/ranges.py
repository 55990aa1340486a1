"""Figures of local ranges, for print: with specimens or real samples, and isotope by isotope."""

import math
from collections.abc import Callable, Mapping, Sequence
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

from isoscape.assignment.figures.captions import RULE_NAMES, causes, symbol, unit
from isoscape.assignment.landscape.likelihood import Likelihood
from isoscape.assignment.locality.comparisons import Band
from isoscape.assignment.locality.distributions import RANGES, SIGNIFICANCE
from isoscape.assignment.locality.judgement import Judgement
from isoscape.assignment.locality.rule import (
    COMPATIBLE,
    CUT,
    DECIDED,
    NOT_LOCAL,
    WEAK_TEST,
    LocalRule,
)
from isoscape.assignment.measurements.tissues import CONVERSIONS, name_of
from isoscape.export.figures.layout import (
    COLUMN_WIDTH,
    MIDDLE_WIDTH,
    PAGE_WIDTH,
    literal,
    part_labels,
    wrapped,
)
from isoscape.export.figures.saving import Gallery, Picture
from isoscape.runtime.files import file_stems

SITES_PER_FIGURE, PANELS_PER_FIGURE = 8, 6

WIDE, NARROW, DARK = "#d3e6f3", "#92c0e0", "#08417a"
OUT = "#d94801"
_POINT: dict[str, Any] = {"ls": "", "ms": 3.8, "mew": 0.6, "zorder": 4}
INSIDE: dict[str, Any] = _POINT | {"marker": "o", "mfc": "white", "mec": "black"}
OUTSIDE = _POINT | {"marker": "D", "mfc": OUT, "mec": "#5c1e00", "ms": 3.5}
_OTHERWISE = OUTSIDE | {"mfc": "white", "mec": OUT}
_UNDECIDED = _POINT | {"marker": "x", "mec": "0.35"}
_BASELINE: dict[str, Any] = _POINT | {"marker": "^", "mfc": "#41ab5d", "mec": "#00441b", "mew": 0.3}
_MOST_LABELS = 12
_NAME_WIDTH, _LINE = 30, 0.115
"""The letters in a line of a site's name, and the inches that a line takes."""
_STRIP = 0.13
"""Inches, for a baseline's points or another rule's range."""
MOST_SHOWN = 3
"""The report holds so many figures of each kind. The files hold them all."""


@dataclass(frozen=True, eq=False)
class Cemetery:
    """A site's row of `sites.csv`, its rule, a row for each stay, and its baseline's values."""

    site: Mapping[str, Any]
    rule: LocalRule
    rows: pd.DataFrame
    baseline: np.ndarray

    @property
    def label(self) -> str:
        """Its name over its counts."""
        site = self.site
        veil = "\nmarked as extrapolation" * bool(site.get("site_veiled") is True)
        share = site.get("pass_share", 0)
        weak = f"\nweak test: {share:.0%} would pass" * bool(share >= WEAK_TEST)
        undecided = (self.rows["local"] == CUT).sum()
        edge = f"\nno verdict for {undecided:,}: map's edge" * bool(undecided)
        count = site.get("individuals_not_local", site["not_local"])
        counts = f"{count:,} of {site.get('individuals', site['specimens']):,} not local"
        return f"{wrapped(site['site'], _NAME_WIDTH)}\n{counts}{edge}{weak}{veil}"

    @property
    def bands(self) -> dict[str, Band]:
        """The other rules' ranges. Without a baseline, the map's is ours."""
        rules = [it for it in RULE_NAMES if it != "by_map" or self.site.get("baseline_samples")]
        ends = {
            it: (self.site[f"{it}_lower"], self.site[f"{it}_upper"])
            for it in rules
            if f"{it}_lower" in self.site
        }
        return {RULE_NAMES[rule]: it for rule, it in ends.items() if pd.notna(it[0])}


def specimens_figure(cemeteries: Sequence[Cemetery]) -> Figure:
    """Each site's specimens on its local range, over its baseline and the other rules' ranges."""
    count = len((likelihood := cemeteries[0].rule.likelihood).names)
    heights = np.clip(
        [0.06 * len(it.rows) for it in cemeteries], 0.6, max(5 / len(cemeteries), 0.6)
    ).clip(max=2.4)
    heights = np.maximum(heights, [_LINE * len(it.label.splitlines()) for it in cemeteries])
    blocks = (
        heights
        + 0.16
        + _STRIP * np.array([len(it.bands) + bool(len(it.baseline)) for it in cemeteries])
    )
    middles = blocks.cumsum() - blocks + heights / 2
    figure = Figure(
        (MIDDLE_WIDTH if count == 1 else PAGE_WIDTH, 0.8 + blocks.sum()), layout="constrained"
    )
    panels = figure.subplots(1, count, sharey=True, squeeze=False, gridspec_kw={"wspace": 0.06})[0]
    strips: dict[float, str] = {}
    for isotope, axes in enumerate(panels):
        for middle, height, cemetery in zip(middles, heights, cemeteries, strict=True):
            _draw_range(axes, middle, height, cemetery.rule.ranges(isotope))
            _draw_specimens(axes, middle, height, cemetery.rows, likelihood.names[isotope])
            strips |= {} if isotope else _draw_strips(axes, middle + height / 2, cemetery)
        _finish_rows(
            axes, [it.label for it in cemeteries], axis_label(likelihood, isotope), middles
        )
        axes.set_title(_letter(isotope) * (count > 1), loc="left", size=7, weight="bold", pad=2)
    panels[0].set_ylim(blocks.sum() - 0.06, -0.05)
    panels[0].set_yticks([*strips], [*strips.values()], minor=True, size=6, color="0.3")
    keys = [*range_keys(), _key("Compatible", INSIDE), _key("Not local", OUTSIDE)]
    keys += [_key("Not local by another isotope", _OTHERWISE)] * (count > 1)
    keys += _undecided_key(cemeteries)
    figure.legend(handles=keys, loc="outside upper center", ncols=len(keys))
    part_labels(figure)
    return figure


def _draw_strips(axes: Axes, top: float, cemetery: Cemetery) -> dict[float, str]:
    """Under a site's specimens. It gives the strips' names by their heights."""
    names = [f"{len(cemetery.baseline):,} baseline samples"] * bool(len(cemetery.baseline))
    names += cemetery.bands
    heights = top + _STRIP * (0.7 + np.arange(len(names)))
    axes.plot(cemetery.baseline, heights[:1].repeat(len(cemetery.baseline)), **_BASELINE)
    for height, ends in zip(heights[::-1], [*cemetery.bands.values()][::-1], strict=False):
        axes.plot(ends, [height] * 2, color="0.35", lw=1.1, marker="|", ms=4, mew=0.8)
    return dict(zip(heights, names, strict=True))


def isotopes_figure(cemeteries: Sequence[Cemetery], other: int) -> Figure:
    """The first isotope against another, with a panel for each site."""
    likelihood = cemeteries[0].rule.likelihood
    columns = 2 if len(cemeteries) == 4 else min(len(cemeteries), 3)
    width = (COLUMN_WIDTH, MIDDLE_WIDTH, PAGE_WIDTH)[columns - 1]
    rows = math.ceil(len(cemeteries) / columns)
    heading = _LINE * max(len(it.label.splitlines()) - 2 for it in cemeteries)
    figure = Figure((width, 0.55 + rows * (heading + 0.96 * width / columns)), layout="constrained")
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
        Patch(facecolor=WIDE, label="Passes on both"),
        Patch(fill=False, edgecolor=DARK, ls="--", lw=0.6, label="95% range of each"),
        _key("Compatible", INSIDE),
        _key("Not local", OUTSIDE),
        *[_key("Not local by another isotope", _OTHERWISE)] * (len(likelihood.names) > 2),
        *_undecided_key(cemeteries),
    ]
    figure.legend(handles=keys, loc="outside upper center", ncols=2 if columns == 1 else 4)
    part_labels(figure)
    return figure


def ranges_figure(ranges: pd.DataFrame, samples: pd.DataFrame, column: str, label: str) -> Figure:
    """The rows of `local.csv`, indexed by site, each with the `samples` within its radius."""
    names = ranges["id"].map(partial(wrapped, width=70)).where(~ranges.index.duplicated(), "")
    headings = np.array([0.3 + 0.6 * len(it.splitlines()) if it else 0 for it in names])
    positions = np.arange(len(ranges)) + headings.cumsum()
    figure = Figure((MIDDLE_WIDTH, 1 + 0.2 * positions[-1]), layout="constrained")
    axes, labels = figure.add_subplot(), []
    by_row = axes.get_yaxis_transform()
    for position, name, (site, row) in zip(positions, names, ranges.iterrows(), strict=True):
        axes.text(0.01, position - 0.55, name, weight="bold", va="bottom", transform=by_row)
        _draw_range(axes, position, 0.8, row[[*RANGES]].to_numpy(float))
        near = samples[(samples.index == site) & (samples["km"] <= row["km"])].get(column, [])
        axes.plot(near, np.full(len(near), position), **INSIDE)
        updated = " +" * bool(row.get("baseline_samples"))
        veil = "*" * bool(row["extrapolating_share"] > 0.5)
        labels.append(f"{row['km']:g} km{updated}{veil}")
    _finish_rows(axes, labels, label, positions)
    keys = range_keys() + [_key("Nearest real samples", INSIDE)] * (len(samples) > 0)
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
        axes.text(0.01, position, "no range", transform=place, va="center", color="0.4")
        return
    lowest, low, median, high, highest = quantiles
    ends = position - height / 2, position + height / 2
    for left, right, colour in ((lowest, highest, WIDE), (low, high, NARROW)):
        axes.add_patch(Rectangle((left, ends[0]), right - left, height, fc=colour, lw=0))
    axes.plot([median] * 2, ends, color=DARK, lw=0.9, solid_capstyle="butt")


def _draw_specimens(
    axes: Axes, middle: float, height: float, rows: pd.DataFrame, name: str
) -> None:
    """In rising order, so that neither points nor names hide one another."""
    rows = rows.dropna(subset=name).sort_values(name)
    heights = middle + 0.86 * height * (0.5 - (np.arange(len(rows)) + 0.5) / max(len(rows), 1))
    excluded, undecided = rows["local"] == NOT_LOCAL, ~rows["local"].isin(DECIDED)
    failing = excluded & (rows.get(f"{name}_local_p", rows["local_p"]) < SIGNIFICANCE)
    if (out := failing.to_numpy()).sum() > 1:
        heights[out] = middle + height * np.linspace(0.4, -0.4, out.sum())
    kinds = [(~excluded & ~undecided, INSIDE), (undecided, _UNDECIDED)]
    kinds += [(excluded & ~failing, _OTHERWISE), (failing, OUTSIDE)]
    for chosen, style in (it for it in kinds if it[0].any()):
        axes.plot(rows[name][chosen], heights[chosen], **style)
    errors = rows.get(f"{name}_sd", rows["sd"]).fillna(0) * 2
    axes.hlines(heights, rows[name] - errors, rows[name] + errors, "0.3", lw=0.5, zorder=3)
    if out.sum() <= height / 0.08:
        _name_points(axes, rows["id"][failing], rows[name][failing], heights[failing])


def _draw_pair(axes: Axes, cemetery: Cemetery, other: int) -> None:
    names, rule = cemetery.rule.likelihood.names, cemetery.rule
    x, y = rule.ranges(other), rule.ranges(0)
    axes.fill(*rule.outline(other, 0), color=WIDE, lw=0)
    box = Rectangle((x[0], y[0]), np.ptp(x), np.ptp(y), fill=False, ec=DARK, ls="--", lw=0.6)
    axes.add_patch(box)
    rows = cemetery.rows.dropna(subset=[names[0], names[other]])
    out = rows[rows["local"] == NOT_LOCAL]
    pair = {names[0], names[other]}
    elsewhere = np.array([pair.isdisjoint(causes(it)) for it in out["excluded_by"]], bool)
    kinds = [(rows[rows["local"] == COMPATIBLE], INSIDE), (out[~elsewhere], OUTSIDE)]
    kinds += [(out[elsewhere], _OTHERWISE), (rows[rows["local"] == CUT], _UNDECIDED)]
    for chosen, style in kinds:
        axes.plot(chosen[names[other]], chosen[names[0]], **style)
    _name_points(axes, out["id"], out[names[other]], out[names[0]])
    axes.spines[["top", "right"]].set_visible(False)
    axes.margins(0.14, 0.06)


def _name_points(axes: Axes, ids: pd.Series, xs: Any, ys: Any) -> None:
    for name, x, y in zip(ids, xs, ys, strict=True) if len(ids) <= _MOST_LABELS else ():
        place: dict[str, Any] = {"textcoords": "offset points", "va": "center", "zorder": 5}
        label = axes.annotate(literal(name), (x, y), (4, 0), size=6, color="#5c1e00", **place)
        label.set_in_layout(False)


def _finish_rows(axes: Axes, labels: Sequence[str], label: str, positions: Any) -> None:
    axes.set_yticks(positions, labels)
    axes.set(xlabel=label, ylim=(positions[-1] + 0.6, -0.6), axisbelow=True)
    most = (8, 6, 4)[min(len(axes.figure.axes), 3) - 1]
    axes.xaxis.set_major_locator(MaxNLocator(most, steps=[1, 2, 5, 10], min_n_ticks=3))
    axes.margins(x=0.08)
    axes.grid(axis="x", color="0.92", lw=0.5)
    axes.tick_params(axis="y", which="both", length=0)
    axes.spines[["top", "right", "left"]].set_visible(False)


def _letter(panel: int) -> str:
    return f"({ascii_lowercase[panel % 26]})"


def range_keys() -> list[Artist]:
    return [
        Patch(facecolor=WIDE, label="95% range"),
        Patch(facecolor=NARROW, label="68% range"),
        Line2D([], [], color=DARK, ls="", marker="|", ms=7, label="Median"),
    ]


def _undecided_key(cemeteries: Sequence[Cemetery]) -> list[Artist]:
    is_needed = any(not it.rows["local"].isin(DECIDED).all() for it in cemeteries)
    return [_key("No verdict", _UNDECIDED)] * is_needed


def _key(label: str, style: dict[str, Any]) -> Artist:
    return Line2D([], [], label=label, **style)


def draw_cemeteries(gallery: Gallery, judged: Judgement) -> list[Picture]:
    """The figures of all the sites that have a range."""
    if (sites := judged.sites).empty or (sites := sites.dropna(subset="local_lower95")).empty:
        return []
    by_site, names, finds = judged.points.groupby("site"), judged.likelihood.names, judged.finds
    baselines = finds.baseline.by_site()

    def cemetery(row: Mapping[str, Any]) -> Cemetery:
        site = finds.site_named[row["site"]]
        rule = judged.judge.rules(site).ours
        return Cemetery(
            row, rule, by_site.get_group(site.name), baselines.get(site.name, np.empty(0))
        )

    def pages(
        stem: str, figure: Callable, rows: pd.DataFrame, size: int, caption: str
    ) -> list[Picture]:
        records = rows.to_dict("records")
        return paged(gallery, stem, lambda it: figure([*map(cemetery, it)]), records, size, caption)

    size = SITES_PER_FIGURE // (2 if finds.asked.has_baseline else 1)
    pictures = pages("sites", specimens_figure, sites, size, _caption(judged))
    for other, stem in enumerate(file_stems([f"{names[0]}-{it}" for it in names[1:]]), start=1):
        caption = (
            f"{symbol(names[0])} against {symbol(names[other])} at each site. The dashed box is "
            "the 95% range of each. The shaded part passes on both, and is wider so that it too "
            "contains 95% of locals. Only specimens with both values are drawn."
        )
        both = sites.dropna(subset=f"{names[other]}_local_lower95")
        pictures += pages(
            stem, partial(isotopes_figure, other=other), both, PANELS_PER_FIGURE, caption
        )
    return pictures


def paged(
    gallery: Gallery,
    stem: str,
    figure: Callable[[Any], Figure],
    items: Any,
    size: int,
    caption: str,
    shown: int = MOST_SHOWN,
) -> list[Picture]:
    """A figure for each so many items. It gives those that the report shows."""
    pictures = []
    for number, start in enumerate(range(0, len(items), size), start=1):
        name = stem if len(items) <= size else f"{stem}-{number}"
        page = partial(figure, items[start : start + size])
        pictures.append(gallery.add(name, page, caption, shown=number <= shown))
    return [*filter(None, pictures)]


def _caption(judged: Judgement) -> str:
    finds = judged.finds
    sources = [f"the map within {finds.km:g} km"] * bool(judged.judge.landscape)
    sources += [
        "the site's other specimens" if finds.asked.of_cemetery else "the baseline"
    ] * finds.asked.has_baseline
    sentences = [
        f"Each site's specimens on its local range, which comes from {' and '.join(sources)}.",
        "A specimen is not local if it lies outside the 95% range, widened by its own error.",
        "Each is left out of the range that it is tested against." * finds.asked.of_cemetery,
        "Each point is the mean of one stay of an individual, or the one tooth that makes it not "
        "local." * finds.has_individuals,
        "A bar, where it is wider than its point, reaches two SDs of that error.",
        "Any grey lines below are the ranges of other rules.",
        "Each lettered panel shows one isotope. With several, a specimen must lie a little further "
        "out. An open diamond fails on "
        "another isotope." * (len(judged.likelihood.names) > 1),
    ]
    return " ".join(filter(None, sentences))
