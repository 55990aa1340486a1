"""The names beside a figure's points, moved to where they hide nothing."""

from itertools import chain

import numpy as np
from matplotlib.axes import Axes
from matplotlib.collections import LineCollection
from matplotlib.figure import Figure
from matplotlib.text import Annotation
from matplotlib.transforms import Bbox

from isoscape.export.figures import add_fonts

_PLACES = [
    (side * across, up, "left" if side > 0 else "right")
    for across, up in ((4, 0), (1.5, 6), (1.5, -6), (0, 12), (0, -12))
    for side in (1, -1)
]
"""Points across and up, and the alignment, from the best to the worst."""
_MARKER_POINTS = 2.2


def part_labels(figure: Figure) -> None:
    """Lay the figure out, and put each annotation where it meets the fewest others and marks."""
    named = {axes: [it for it in axes.texts if isinstance(it, Annotation)] for axes in figure.axes}
    if any(named.values()):
        add_fonts(figure)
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
