"""The map of one posterior, for print: with an inset, a legend, scale bars and a graticule."""

import math
import textwrap
from collections.abc import Sequence
from functools import cached_property, lru_cache
from typing import Any

import numpy as np
from matplotlib.artist import Artist
from matplotlib.axes import Axes
from matplotlib.colors import ListedColormap, NoNorm
from matplotlib.figure import Figure
from matplotlib.lines import Line2D
from matplotlib.patches import Circle, Patch, PathPatch, Polygon

from isoscape.assignment.figures.captions import facts_of, title_of
from isoscape.assignment.figures.views import View
from isoscape.assignment.inference.posterior import Posterior, Region
from isoscape.assignment.inference.summaries import Questions, Summary
from isoscape.assignment.landscape.cells import Landscape
from isoscape.assignment.locality.judge import Row
from isoscape.assignment.measurements.specimens import Site
from isoscape.export.figures.basemap import draw_base_map, halo
from isoscape.export.figures.layout import MIDDLE_WIDTH, PAGE_WIDTH, literal, wrapped
from isoscape.export.figures.maps import Preview, draw_cells, draw_graticule, draw_scale_bar
from isoscape.export.figures.scales import BLUES, HATCHING, REDS, REST, nested_levels
from isoscape.export.framing import EQUATOR_SCALE

_SITE_COLOUR = "#e7298a"
_VEIL: dict[str, Any] = {"facecolor": "none", "edgecolor": HATCHING, "hatch": "/" * 7, "lw": 0}
_EDGE: dict[str, Any] = {"color": "0.25", "lw": 0.5, "ls": (0, (2, 2))}
_SITE: dict[str, Any] = {"marker": "^", "mfc": _SITE_COLOUR, "mec": "white", "ms": 6.5, "mew": 0.7}
_LEFT, _BOTTOM, _SIDE, _GAP, _LINE = 0.42, 0.22, 1.42, 0.1, 0.135
"""Inches: the margins for the graticule's labels, the inset's side, a gap and a line of text."""


class OriginArtist:
    """Draws any posterior over one landscape."""

    def __init__(self, landscape: Landscape, questions: Questions) -> None:
        self._landscape, self._questions = landscape, questions
        cell_km = math.sqrt(landscape.area_km2 / landscape.count)
        wanted = min(max(5 * questions.local_km, 10), math.sqrt(landscape.area_km2) / 8)
        self._inset_km = min(max(wanted, 1.5 * questions.local_km, 6 * cell_km), 4000)
        self._inset = lru_cache(16)(self._around)

    @cached_property
    def _whole(self) -> View:
        return View.whole(self._landscape)

    def _around(self, site: Site) -> View:
        return View.around(self._landscape, site, self._inset_km)

    def draw(self, posterior: Posterior, answer: Summary) -> Figure:
        """Nested regions, darkest where an origin is likeliest. No single cell is singled out."""
        row, level = answer.summary, self._questions.probability
        regions = [posterior.region(it) for it in nested_levels(level)[:-1]]
        regions.append(answer.regions["probability"])
        colours = (BLUES if row["fits"] else REDS)[-len(regions) :]
        facts = facts_of(row, self._landscape)
        figure, main, side = self._layout(title_of(row), facts, "black" if row["fits"] else "#b00")
        self._draw_view(main, self._whole, posterior, regions, colours)
        draw_graticule(main, self._whole.shown, above=True)
        if self._whole.is_world:
            draw_scale_bar(main, note=" at the equator", scale=EQUATOR_SCALE)
        else:
            draw_scale_bar(main, self._whole.emptiest_corner)
        keys = _region_keys(regions, colours)
        keys += [
            Patch(facecolor=REST, label=f"Rest of the {self._landscape.words.whole}"),
            *self._land_keys(),
        ]
        if sites := _find_sites(posterior, row):
            main.plot(*self._whole.shown.project(*np.transpose(sites)), ls="", zorder=6, **_SITE)
            name = "True origin" if self._questions.known_origin else "Find site"
            keys.append(Line2D([], [], ls="", label=name, **_SITE))
        left, top = side[0], side[1] + side[3]
        if len(sites) == 1 and (view := self._inset(sites[0])).cells:
            self._draw_view(inset := figure.add_axes(side), view, posterior, regions, colours)
            keys += self._mark_site(main, inset, view, sites[0])
            top = side[1] - 0.06 / figure.get_figheight()
        figure.legend(
            handles=keys,
            title="Probability of origin\n(share of the map)",
            loc="upper left",
            bbox_to_anchor=(left, top),
            alignment="left",
            borderaxespad=0,
            borderpad=0,
            labelspacing=0.35,
        )
        return figure

    def _layout(
        self, title: str, facts: Sequence[str], colour: str
    ) -> tuple[Figure, Axes, tuple[float, float, float, float]]:
        aspect = self._whole.shown.aspect
        width = MIDDLE_WIDTH if aspect > 0.8 else PAGE_WIDTH
        lines = [line for fact in facts for line in textwrap.wrap(fact, int(16.5 * width))]
        title = wrapped(title, int(11.5 * width))
        heading = 1.15 * title.count("\n")
        across = width - _LEFT - _SIDE - 2 * _GAP
        top = _BOTTOM + max(across * aspect, 3.05)
        height = top + _GAP + _LINE * (len(lines) + heading + 1.6)
        figure, inches = Figure((width, height)), np.array([width, height] * 2)
        box = _LEFT, top - across * aspect, across, across * aspect
        x, y = _LEFT / width, 1 - 0.05 / height
        figure.text(x, y, title, va="top", size=9, weight="bold", color=colour)
        text = "\n".join(literal(line, 200) for line in lines)
        figure.text(x, y - (heading + 1.4) * _LINE / height, text, va="top", linespacing=1.3)
        side = np.array([_LEFT + across + _GAP, top - _SIDE, _SIDE, _SIDE]) / inches
        return figure, figure.add_axes(tuple(box / inches)), tuple(side)

    def _draw_view(
        self,
        axes: Axes,
        view: View,
        posterior: Posterior,
        regions: Sequence[Region],
        colours: Sequence[str],
    ) -> None:
        cuts = [region.cut for region in reversed(regions)]
        shades = np.searchsorted(cuts, posterior.log_densities_at(view.cells), side="right")
        self._paint(axes, view, shades, [REST, *reversed(colours)])

    def _paint(self, axes: Axes, view: View, shades: np.ndarray, colours: Sequence[str]) -> None:
        pixels = view.paint(shades.astype(np.int8) + 1, 0)
        palette = ListedColormap(["none", *colours])
        draw_cells(axes, Preview(pixels, view.shown.grid), palette, NoNorm(), "none")
        draw_base_map(axes, view.shown.grid)
        axes.add_artist(PathPatch(view.veil, zorder=2, **_VEIL))
        axes.add_artist(PathPatch(view.coast, fill=False, edgecolor="0.25", lw=0.35, zorder=3))
        axes.add_artist(PathPatch(view.edge, fill=False, zorder=3, **_EDGE))

    def _land_keys(self) -> list[Artist]:
        keys: list[Artist] = []
        if self._whole.veiled.any():
            keys.append(Patch(label="Extrapolation", **_VEIL))
        if len(self._whole.coast):
            keys.append(Line2D([], [], color="0.25", lw=0.5, label="Coast, or end of data"))
        if len(self._whole.edge):
            keys.append(Line2D([], [], label="Edge of the map", **_EDGE))
        return keys

    def _mark_site(self, main: Axes, inset: Axes, view: View, site: Site) -> list[Artist]:
        corners = np.array([[0, 0, 1, 1], [0, 1, 1, 0]]) * view.shown.grid.shape[0]
        frame = np.transpose(self._whole.shown.project(*view.shown.grid.to_lonlat(*corners)))
        if np.ptp(frame[:, 0]) < 4000 * self._inset_km:
            box = Polygon(frame, fill=False, ec="black", lw=0.6, zorder=5, path_effects=halo(1.4))
            main.add_artist(box)
        inset.set(xticks=[], yticks=[])
        inset.plot(0, 0, zorder=6, **_SITE)
        draw_scale_bar(inset)
        key = Patch(fill=False, edgecolor="black", lw=0.6, label="Area of the inset")
        if not (km := self._questions.local_km):
            return [key]
        ring = Circle(
            (0, 0), 1000 * km, fill=False, ec=_SITE_COLOUR, lw=0.9, path_effects=halo(1.8)
        )
        inset.add_artist(ring).set_zorder(5)
        style: dict[str, Any] = {"mfc": "none", "mec": _SITE_COLOUR, "ms": 7, "mew": 0.9}
        return [Line2D([], [], ls="", marker="o", label=f"Local: within {km:g} km", **style), key]


def _find_sites(posterior: Posterior, row: Row) -> list[Site]:
    if "lon" in row:
        return [(row["lon"], row["lat"])]
    return [*dict.fromkeys(it.site for it in posterior.specimens if it.site)]


def _region_keys(regions: Sequence[Region], colours: Sequence[str]) -> list[Artist]:
    """A region is named by what it really holds, since cells that tie are all inside."""
    distinct = {it.cut: (it, colour) for it, colour in [*zip(regions, colours, strict=True)][::-1]}
    return [
        Patch(facecolor=colour, label=f"{it.probability:.0%} region ({_share(it.map_share)})")
        for it, colour in reversed(distinct.values())
    ]


def _share(share: float) -> str:
    return f"{share:.0%}" if share >= 0.095 else f"{share:.1%}" if share >= 0.001 else "<0.1%"
