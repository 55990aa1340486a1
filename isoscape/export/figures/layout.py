"""What all figures share: their sizes, panels and lettering. Nothing here knows of rasters."""

import math
import re
import textwrap
import threading
import warnings
from collections.abc import Iterator
from contextlib import AbstractContextManager, ExitStack, contextmanager, suppress
from functools import cache
from itertools import chain
from typing import Any

import matplotlib
import numpy as np
from anyascii import anyascii
from matplotlib import font_manager
from matplotlib.artist import Artist
from matplotlib.axes import Axes
from matplotlib.backend_bases import RendererBase
from matplotlib.collections import LineCollection
from matplotlib.figure import Figure
from matplotlib.ft2font import FT2Font
from matplotlib.text import Annotation, Text
from matplotlib.ticker import FixedLocator, NullLocator
from matplotlib.transforms import Bbox

from isoscape.errors import IsoscapeWarning

DRAWING_LOCK = threading.RLock()
"""Matplotlib's settings, fonts and parser of mathematics are shared by all threads."""

_ADDED: list[str] = []
"""The fonts that users' names have needed so far."""
REPORT_DPI, PRINT_DPI = 110, 300
WIDTH = 8.6
"""Inches: a figure in a report."""
PAGE_WIDTH = 7.2
"""Inches: a figure for print, across two columns of a journal."""
COLUMN_WIDTH, MIDDLE_WIDTH = 90 / 25.4, 140 / 25.4
"""Inches: one column, and one and a half."""
_PLACES = [
    (side * across, up, "left" if side > 0 else "right")
    for across, up in ((4, 0), (1.5, 6), (1.5, -6), (0, 12), (0, -12))
    for side in (1, -1)
]
"""Points across and up, and the alignment, from the best to the worst."""
_MARKER_POINTS = 2.2
_MOST_LINES = 8


def print_style() -> AbstractContextManager[None]:
    """Lettering of 7 points, and thin lines."""
    settings: dict[Any, Any] = {
        "font.size": 7,
        "axes.linewidth": 0.5,
        "axes.formatter.useoffset": False,
        "xtick.major.width": 0.5,
        "ytick.major.width": 0.5,
        "hatch.linewidth": 0.3,
        "legend.frameon": False,
        "legend.handlelength": 1.4,
        "legend.handletextpad": 0.5,
        "legend.columnspacing": 1.3,
    }
    return matplotlib.rc_context(settings)


def report_figure(height: float) -> Figure:
    """An empty figure as wide as a report."""
    return Figure((WIDTH, height), layout="constrained")


def panels(count: int, columns: int, height: float, **sharing: Any) -> tuple[Figure, list[Axes]]:
    """A report's figure with `count` axes in reading order, in rows `height` inches tall."""
    columns = min(columns, count)
    rows = math.ceil(count / columns)
    figure = report_figure(height * rows + 0.7)
    grid = list(figure.subplots(rows, columns, squeeze=False, **sharing).flat)
    for axes in grid[count:]:
        axes.remove()
    for axes in grid[:count]:
        axes.spines[["top", "right"]].set_visible(False)
        axes.tick_params(labelsize=8)
    return figure, grid[:count]


def title(axes: Axes, text: str) -> None:
    """A panel's title, in which nothing is read as mathematics."""
    axes.set_title(_legible(text), loc="left", fontsize=9, parse_math=False)


def literal(text: object, most: int = 40) -> str:
    """Keep a user's text from being read as mathematics, or hidden from a legend."""
    text = _legible(str(text))
    shown = text if len(text) <= most else f"{text[: most // 2]}…{text[-most // 2 + 1 :]}"
    return shown.replace("$", r"\$").replace("_", " _", shown.startswith("_"))


def wrapped(text: object, width: int) -> str:
    """As `literal`, for a name that must stay whole: it takes as many lines as it needs."""
    lines = textwrap.wrap(str(text), width, max_lines=_MOST_LINES, placeholder=" …")
    return "\n".join(literal(line, 4 * width) for line in lines)


def _legible(text: str) -> str:
    """The text, in Latin letters if no installed font has its own."""
    if text.isascii() or all(map(_family_with, text)):
        return text
    warnings.warn(
        "No installed font has the letters of some names, so the figures spell them in Latin "
        "letters; install a font that has them, such as Noto Sans CJK.",
        IsoscapeWarning,
        stacklevel=1,
    )
    return "".join(letter if _family_with(letter) else anyascii(letter) or "?" for letter in text)


def make_ready(figure: Figure) -> None:
    """Before drawing: give each text the fonts for any letters that the usual one lacks."""
    for axis in (it for axes in figure.axes for it in (axes.xaxis, axes.yaxis)):
        if not axis.get_label_text():
            # Placing a label measures all its ticks anew, even if it is empty.
            axis.set_label_coords(0.5, 0.5)
    for label in figure.findobj(Text) if _ADDED else ():
        label.set_fontfamily([*dict.fromkeys([*label.get_fontfamily(), *_ADDED])])


@contextmanager
def laid_out(figure: Figure, renderer: RendererBase) -> Iterator[None]:
    """Lay a figure out once for a block that draws it.

    Matplotlib would measure every tick's label up to nine times. Those of a map, a colour bar or a
    list of names never change, so they are measured once, and a blank of their size stands in.
    """
    if (engine := figure.get_layout_engine()) is None:
        yield
        return
    with ExitStack() as undo:
        for axes in figure.axes:
            for axis in (axes.xaxis, axes.yaxis) if axes.axison else ():
                if isinstance(axis.get_major_locator(), FixedLocator | NullLocator):
                    if box := axis.get_tightbbox(renderer, for_layout_only=True):
                        undo.callback(axes.add_artist(_Margins(axes, box)).remove)
                    undo.callback(axis.set_visible, axis.get_visible())
                    axis.set_visible(False)
        engine.execute(figure)
    figure.set_layout_engine("none")
    try:
        yield
    finally:
        figure.set_layout_engine(engine)


class _Margins(Artist):
    """Reaches as far beyond some axes as a box does now, wherever they are moved."""

    def __init__(self, axes: Axes, box: Bbox) -> None:
        super().__init__()
        self.set_clip_on(False)
        self._inner = axes.bbox
        self._reach = Bbox.union([box, axes.bbox]).get_points() - axes.bbox.get_points()

    def get_window_extent(self, renderer: RendererBase | None = None) -> Bbox:
        return Bbox(self._inner.get_points() + self._reach)


@cache
def _family_with(letter: str) -> str | None:
    """The first font that has a letter, of the usual one and those on this machine."""
    usual = font_manager.get_font(font_manager.findfont(font_manager.FontProperties()))
    if not letter.isprintable() or usual.get_char_index(ord(letter)):
        return usual.family_name
    for path in _installed_fonts():
        # Some fonts are pictures of one size, and some files are damaged.
        with suppress(OSError, RuntimeError):
            if (font := FT2Font(path)).scalable and font.get_char_index(ord(letter)):
                if font.family_name not in _ADDED:
                    font_manager.fontManager.addfont(path)
                    _ADDED.append(font.family_name)
                return font.family_name
    return None


@cache
def _installed_fonts() -> list[str]:
    """Upright sans-serif fonts first, by their files' names."""
    paths = [it for it in font_manager.findSystemFonts() if "lastresort" not in it.lower()]
    return sorted(paths, key=lambda it: (bool(re.search("(?i)bold|ital|serif|mono", it)), it))


def part_labels(figure: Figure) -> None:
    """Lay the figure out, and put each annotation where it meets the fewest others and marks."""
    named = {axes: [it for it in axes.texts if isinstance(it, Annotation)] for axes in figure.axes}
    if any(named.values()):
        make_ready(figure)
        figure.draw_without_rendering()
    for axes, labels in named.items():
        marked = [it.get_xydata() for it in axes.lines if it.get_marker() != "None"]
        bars = [it.get_segments() for it in axes.collections if isinstance(it, LineCollection)]
        marked += [np.linspace(bar[0], bar[-1], 9) for bar in chain(*bars) if len(bar)]
        points = np.vstack([np.empty((0, 2)), *marked])
        placed: list[Bbox] = []
        for label in labels:
            placed.append(_place(label, axes, axes.transData.transform(points), placed))


def _place(label: Annotation, axes: Axes, points: np.ndarray, others: list[Bbox]) -> Bbox:
    def move(place: tuple[float, float, str]) -> Bbox:
        label.set(position=place[:2], horizontalalignment=place[2])
        return label.get_window_extent()

    def hindrance(place: tuple[float, float, str]) -> int:
        box = move(place)
        outside = len(box.corners()) - axes.bbox.count_contains(box.corners())
        covered = box.padded(_MARKER_POINTS * axes.figure.dpi / 72).count_contains(points)
        return 2 * outside + 2 * box.count_overlaps(others) + covered

    return move(min(_PLACES, key=hindrance))
