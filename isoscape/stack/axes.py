"""A NetCDF file's axes: which is east and which is north, and where their cells lie."""

import re
from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

import numpy as np

_MOST_DRIFT = 0.1
"""In cells. Gaussian latitudes and rounded coordinates stay within it."""

_IN_DEGREES = {
    "x": (r"degrees?[_ ]?(e|east|w|west)", r"(.*_|[gnx])?(lon|long|longitudes?)(_.*|\d+)?"),
    "y": (r"degrees?[_ ]?(n|north|s|south)", r"(.*_|[gnxy])?(lat|latitudes?)(_.*|\d+)?"),
}
_PROJECTED = {
    "x": r"(.*_)?(x|xc|rlon|east|easting)(_coordinate)?",
    "y": r"(.*_)?(y|yc|rlat|north|northing)(_coordinate)?",
}


@dataclass(frozen=True, eq=False)
class Axis:
    """Cells at even steps, in rising order. `stored` is each one's position in the file."""

    first: float
    step: float
    stored: np.ndarray

    @classmethod
    def of(cls, centres: np.ndarray, *, is_longitude: bool) -> "Axis | None":
        """None if the centres are not evenly spaced, even when longitudes go round the world."""
        if len(centres) < 2 or centres.dtype.kind not in "fiu":
            return None
        rounding = np.spacing(np.abs(centres).max()) if centres.dtype.kind == "f" else 0
        values = centres.astype(float)
        for tried in (values, _across_the_seam(values)) if is_longitude else (values,):
            order = np.argsort(tried, kind="stable")
            even, step = np.linspace(tried.min(), tried.max(), len(order), retstep=True)
            if step > 0 and np.abs(tried[order] - even).max() <= _MOST_DRIFT * step + rounding:
                return cls(even[0], step, order) if len(runs(order)) <= 2 else None
        return None


def runs(positions: np.ndarray) -> list[np.ndarray]:
    """The positions, split wherever one does not lie beside the one before."""
    return np.split(positions, np.flatnonzero(np.abs(np.diff(positions)) != 1) + 1)


def in_degrees(direction: str, name: str, attributes: Mapping[str, Any]) -> bool:
    """Whether a coordinate says that it is a longitude (for "x") or a latitude (for "y")."""
    units, names = _IN_DEGREES[direction]
    labels = name, attributes.get("standard_name"), attributes.get("long_name")
    return _matches(units, attributes.get("units")) or _matches(names, *labels)


def as_degrees(angles: np.ndarray, units: object) -> np.ndarray:
    """Coordinates in degrees east or north."""
    if _matches(r"rad(ians?)?", units):
        return np.degrees(angles)
    return -angles if _matches(r"degrees?[_ ]?(w|west|s|south)", units) else angles


def points(direction: str, name: str, attributes: Mapping[str, Any]) -> bool:
    """Whether a coordinate says that it runs along "x" or "y"."""
    labels = (attributes.get("axis"), attributes.get("standard_name"), name)
    return in_degrees(direction, name, attributes) or _matches(_PROJECTED[direction], *labels)


def _matches(pattern: str, *texts: object) -> bool:
    return any(re.fullmatch(pattern, str(text).strip(), re.IGNORECASE) for text in texts)


def _across_the_seam(longitudes: np.ndarray) -> np.ndarray:
    """A region cut from a world of 0 to 360 may be stored as 0 to 3, then 357 to 360."""
    rising = np.sort(longitudes)
    return np.where(longitudes > rising[np.diff(rising).argmax()], longitudes - 360, longitudes)
