"""What part of the Earth a map shows, and in which projection it keeps its shapes."""

import math
from typing import Any, NamedTuple, Self

import numpy as np
import pyproj
from affine import Affine

from isoscape.degrees import Bounds, lattice, wrap_longitudes
from isoscape.grid import Grid, is_geographic
from isoscape.rasters.lines import Reaches
from isoscape.sphere import unit_vectors

EQUATOR_SCALE = 2 * 2 / math.sqrt(math.pi * (4 + math.pi))
"""Of Eckert IV, in which more than a hemisphere or so is drawn."""

_WIDEST_RADIANS = 1.2
_MOST_PIXELS = 1000


class Framing(NamedTuple):
    """Pixels in a projection that lets a scale bar be true: for the world, at the equator."""

    grid: Grid
    is_world: bool

    @classmethod
    def around(cls, lon: np.ndarray, lat: np.ndarray, cell_km: float) -> Self:
        """For the centres of some cells. The frame is neither very tall nor very wide."""
        points = unit_vectors({"lon": lon, "lat": lat})
        x, y, z = middle = points.mean(axis=0)
        is_world = bool((points @ middle).min() <= math.cos(_WIDEST_RADIANS) * math.hypot(x, y, z))
        centre = math.degrees(math.atan2(y, x)), math.degrees(math.atan2(z, math.hypot(x, y)))
        crs = "+proj=eck4 +ellps=WGS84" if is_world else centred_on(*centre)
        xs, ys = pyproj.Proj(crs)(lon, lat)
        cell = 1000 * cell_km
        margin = cell + 0.02 * max(np.ptp(xs), np.ptp(ys))
        width, height = np.ptp(xs) + 2 * margin, np.ptp(ys) + 2 * margin
        width, height = max(width, height / 1.3), max(height, width / 2.4)
        size = max(max(width, height) / _MOST_PIXELS, min(cell / 3, width / 100))
        left, top = (xs.min() + xs.max() - width) / 2, (ys.min() + ys.max() + height) / 2
        shape = math.ceil(height / size), math.ceil(width / size)
        return cls(Grid(crs, Affine(size, 0, left, 0, -size, top), shape), is_world)


def frame_of(reaches: Reaches) -> Grid:
    """Pixels that hold a whole river, in a projection that keeps its shape."""
    lon, lat = np.vstack([reaches.along(0), reaches.middles, reaches.along(1)]).T
    return Framing.around(lon, lat, float(np.median(reaches.km))).grid


def centred_on(lon: float, lat: float) -> str:
    """An equal-area projection that is true around a place."""
    return f"+proj=laea +lon_0={lon:.6f} +lat_0={lat:.6f} +ellps=WGS84"


def degrees_shown(grid: Grid, margin: float = 0.05, drawn_on: Grid | None = None) -> Bounds:
    """A box that holds a grid, with a share of its size more on each side.

    Longitudes may pass 180 degrees, but never the meridian along which the projection is cut:
    the grid's own, or that of the map that it is `drawn_on`.
    """
    lon, lat = grid.to_lonlat(*lattice((0, 0, *grid.shape), 101))
    middle = _central_meridian(drawn_on or grid)
    lon, lat = wrap_longitudes(lon[np.isfinite(lon)], middle), lat[np.isfinite(lon)]
    poles = np.array([-90.0, 90.0])
    lat = np.append(lat, poles[grid.holds(*grid.from_lonlat(np.full(2, middle), poles))])
    across, down = margin * np.ptp(lon), margin * np.ptp(lat)
    west, east = max(lon.min() - across, middle - 180), min(lon.max() + across, middle + 180)
    return west, max(lat.min() - down, -90), east, min(lat.max() + down, 90)


def round_degrees(low: float, high: float) -> np.ndarray:
    """Where the lines of a graticule belong. The first and the last may lie outside."""
    from matplotlib.ticker import MaxNLocator

    steps = [1, 1.5, 3, 6, 10] if high - low > 80 else [1, 2, 5, 10]
    return np.array(MaxNLocator(7, steps=steps).tick_values(low, high))


def degrees_label(value: float, sides: str) -> str:
    """Such as "30°W". `sides` are the letters for minus and for plus."""
    value = round(value, 6)
    return f"{abs(value):g}°{sides[value > 0] if value % 180 else ''}"


def round_length(most: float) -> float:
    """The longest scale bar that starts with 1, 2 or 5."""
    return max(step * 10.0 ** math.floor(math.log10(most / step)) for step in (1, 2, 5))


def _central_meridian(grid: Grid) -> float:
    if is_geographic(grid.crs):
        return grid.middle_meridian
    crs: Any = pyproj.CRS(grid.crs).to_2d()
    projection = (crs.source_crs if crs.is_bound else crs).coordinate_operation
    origins = (it for it in projection.params if it.name.startswith("Longitude of"))
    return next((math.degrees(it.value * it.unit_conversion_factor) for it in origins), 0.0)
