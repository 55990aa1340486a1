"""How QGIS is to draw a vector layer, in the terms of its project files."""

from collections.abc import Mapping, Sequence
from colorsys import rgb_to_yiq
from itertools import pairwise
from typing import NamedTuple

from matplotlib.colors import to_rgb

from isoscape.export.figures.scales import Scale
from isoscape.export.templating import rgba

_SHRINKING = "{size} * clamp(0.42, (4e6 / @map_scale) ^ 0.28, 1)"
"""Thousands of sites at their full size would hide the world's map."""
_EDGE_MM = 0.16
_OPEN_END = 1e9


class Stroke(NamedTuple):
    """One of QGIS's symbol layers. `computed` has the expressions that take an option's place."""

    kind: str
    options: Mapping[str, object]
    computed: Mapping[str, str] = {}


class Symbol(NamedTuple):
    """A "marker", a "line" or a "fill", from the bottom up."""

    kind: str
    strokes: Sequence[Stroke]


class Renderer(NamedTuple):
    """`classes` has the attributes of each symbol's range, category or rule."""

    kind: str
    symbols: Sequence[Symbol]
    classes: Sequence[Mapping[str, object]] = ()
    column: str = ""
    decimals: int = 0


class Lettering(NamedTuple):
    """Labels from a column. Where they would collide, the higher `priority` wins."""

    column: str
    points: float = 8
    bold: bool = True
    priority: int = 10
    gap_mm: float = 1.8


def marker(colour: str, size_mm: float, *, named: bool = False, shape: str = "circle") -> Symbol:
    """A dot that shows on land of its own colour. One that is `named` keeps its size."""

    def edged(edge: str, width_mm: float) -> dict[str, object]:
        dot = {"name": shape, "color": rgba(colour), "size": size_mm}
        return dot | {"outline_color": rgba(edge), "outline_width": width_mm}

    if named:
        dots = edged("#ffffff", 0.9), edged("#000000", 0.25)
        return Symbol("marker", [Stroke("SimpleMarker", it) for it in dots])
    sizes = {"size": size_mm, "outlineWidth": _EDGE_MM}
    computed = {name: _SHRINKING.format(size=it) for name, it in sizes.items()}
    edge = "#ffffff" if _is_dark(colour) else "#000000"
    return Symbol("marker", [Stroke("SimpleMarker", edged(edge, _EDGE_MM), computed)])


def _is_dark(colour: str) -> bool:
    lightness = rgb_to_yiq(*to_rgb(colour))[0]
    return lightness < 0.4


def line(colour: str, width_mm: float, *, halo: bool = False) -> Symbol:
    """A line, perhaps on a wider and paler one."""
    widths = [("#ffffff80", 2.4 * width_mm)] * halo + [(colour, width_mm)]
    options = (
        {"line_color": rgba(it), "line_width": mm, "joinstyle": "round"} for it, mm in widths
    )
    return Symbol("line", [Stroke("SimpleLine", it) for it in options])


def river(colour: str, width_mm: float, shares: str) -> Symbol:
    """A line that is wider by the column of `shares`, if one is named."""
    options = {"line_color": rgba(colour), "line_width": width_mm, "capstyle": "round"}
    computed = {"outlineWidth": f'{width_mm} + 0.9 * "{shares}" ^ 0.35'} if shares else {}
    return Symbol("line", [Stroke("SimpleLine", options | {"joinstyle": "round"}, computed)])


def fill(colour: str) -> Symbol:
    """A polygon without an outline."""
    return Symbol("fill", [Stroke("SimpleFill", {"color": rgba(colour), "outline_style": "no"})])


def outline(colour: str, width_mm: float) -> Symbol:
    """A polygon's outline alone."""
    options = {"style": "no", "outline_color": rgba(colour), "outline_width": width_mm}
    return Symbol("fill", [Stroke("SimpleFill", options)])


def hatches() -> Symbol:
    """Dark lines beside white ones, which show on any colour and are no colour themselves."""
    lines = (("#ffffffe6", 0.26, 0.22), ("#333333e6", 0.18, 0))
    options = (
        {"color": rgba(colour), "line_width": mm, "offset": offset, "angle": 45, "distance": 1.5}
        for colour, mm, offset in lines
    )
    return Symbol("fill", [Stroke("LinePatternFill", it) for it in options])


def single(symbol: Symbol) -> Renderer:
    """One symbol for every feature."""
    return Renderer("singleSymbol", [symbol])


def graduated(column: str, scale: Scale, symbols: Sequence[Symbol]) -> Renderer:
    """A symbol for each of a scale's classes."""
    ends = pairwise([-_OPEN_END, *scale.breaks, _OPEN_END])
    classes = [
        {"label": label, "lower": lower, "upper": upper}
        for label, (lower, upper) in zip(scale.labels, ends, strict=True)
    ]
    return Renderer("graduatedSymbol", symbols, classes, column, scale.decimals)


def categorised(column: str, symbols: Mapping[str, Symbol]) -> Renderer:
    """A symbol for each text in a column."""
    classes = [{"label": it, "value": it} for it in symbols]
    return Renderer("categorizedSymbol", [*symbols.values()], classes, column)


def rule(symbol: Symbol, *, where: str = "", label: str = "") -> Renderer:
    """One symbol for the features of which an expression is true, or with a line of its own."""
    return Renderer("RuleRenderer", [symbol], [{"filter": where, "label": label}])
