"""The print layout: where the map, its legend, its scale bar and its credits go on an A4 sheet."""

import math
from dataclasses import dataclass
from typing import Self

import numpy as np
from rasterio.transform import array_bounds

from isoscape.export.credits import Attribution
from isoscape.export.crs import CrsNames, crs_names
from isoscape.export.framing import (
    EQUATOR_SCALE,
    Framing,
    degrees_shown,
    round_degrees,
    round_length,
)

_MARGIN, _TOP, _FOR_DEGREES, _LEGEND, _SCALE_BAR = 10, 19, 6, 62, 18
_LEGEND_HEIGHT = 125
"""Millimetres."""
_LETTER_MM, _LINE_MM, _MOST_LINES = 1.05, 2.5, 12
"""Of the credits."""


@dataclass(frozen=True)
class PrintSheet:
    """Boxes are the left, top, width and height in millimetres."""

    size: tuple[float, float]
    boxes: dict[str, tuple[float, float, float, float]]
    crs: CrsNames
    extent: dict[str, float]
    degrees: tuple[float, float]
    """Between the graticule's meridians, and between its parallels."""
    bar_km: float
    equator_scale: float | None
    """Given for the world, whose scale bar is true only there."""
    credits: str

    @classmethod
    def of(cls, framing: Framing, credit: Attribution) -> Self:
        """The map is as large as the sheet allows. Under a wide one, the sheet is cut shorter."""
        grid, (width, height) = framing.grid, (297.0, 210.0)
        left, bottom, right, top = array_bounds(*grid.shape, grid.transform)
        credits = credit.in_short(int((width - 2 * _MARGIN) / _LETTER_MM) * _MOST_LINES)
        foot = _LINE_MM * (1 + len(credits) * _LETTER_MM // (width - 2 * _MARGIN))
        room = np.array(
            [
                width - 2 * _MARGIN - _FOR_DEGREES - _LEGEND,
                height - _TOP - _SCALE_BAR - foot - _MARGIN,
            ]
        )
        across, down = (min(room / grid.shape[::-1]) * np.array(grid.shape[::-1])).tolist()
        height = min(height, _TOP + max(down + _SCALE_BAR, _LEGEND_HEIGHT) + foot + _MARGIN)
        x = _MARGIN + _FOR_DEGREES + (room[0] - across) / 2
        boxes = {
            "title": (x, _MARGIN - 1, width - x - _MARGIN, 8),
            "map": (x, _TOP, across, down),
            "legend": (x + across + 4, _TOP, _LEGEND - 4, down),
            "scale bar": (x - 1, _TOP + down + 6, across / 3, 9),
            "credits": (_MARGIN, height - _MARGIN - foot, width - 2 * _MARGIN, foot + 5),
        }
        west, south, east, north = degrees_shown(grid, 0)
        return cls(
            (width, height),
            boxes,
            crs_names(grid.crs),
            {"xmin": left, "ymin": bottom, "xmax": right, "ymax": top},
            (_step(west, east), _step(south, north)),
            round_length((right - left) / 3500),
            EQUATOR_SCALE if framing.is_world else None,
            credits,
        )

    @property
    def degree_decimals(self) -> int:
        """Enough to tell the graticule's lines apart."""
        return max(-math.floor(math.log10(min(self.degrees)) + 1e-9), 0)


def _step(low: float, high: float) -> float:
    return round(float(np.diff(round_degrees(low, high))[0]), 9)
