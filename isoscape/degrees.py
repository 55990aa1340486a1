"""Longitudes, latitudes and boxes of them, on a round Earth."""

import math
from typing import Any, TypeAlias

import numpy as np

Bounds: TypeAlias = tuple[float, float, float, float]
"""West, south, east and north in degrees. West > east crosses the antimeridian."""
Places: TypeAlias = Any
"""A DataFrame or a mapping with `lon` and `lat`."""

EARTH_RADIUS_KM = 6371.0088
KM_PER_DEGREE = EARTH_RADIUS_KM * math.pi / 180


def wrap_longitudes(lon: np.ndarray, centre: float | np.ndarray = 0) -> np.ndarray:
    """Longitudes within 180 degrees of `centre`. Those that already are stay exactly the same."""
    if np.size(lon) and np.max(centre) - 180 <= np.min(lon) <= np.max(lon) <= np.min(centre) + 180:
        return lon
    return lon - 360 * np.rint((lon - centre) / 360)


def in_bounds(bounds: Bounds, lon: np.ndarray, lat: np.ndarray) -> np.ndarray:
    """Whether each point lies in the bounds."""
    west, south, east, north = bounds
    between = (lon >= west) & (lon <= east) if west < east else (lon >= west) | (lon <= east)
    return between & (lat >= south) & (lat <= north)


def split_at_antimeridian(bounds: Bounds) -> list[Bounds]:
    """One box, or two, that each have west < east."""
    west, south, east, north = bounds
    return [bounds] if west <= east else [(west, south, 180, north), (-180, south, east, north)]


def degrees_within(km: float, lat: float) -> tuple[float, float]:
    """How far, in longitude and in latitude, a circle around a point at `lat` can reach."""
    down = km / KM_PER_DEGREE
    if abs(lat) + down >= 90:
        return 180, down
    return min(down / math.cos(math.radians(abs(lat) + down)), 180), down


def with_margin(bounds: Bounds, km: float) -> Bounds:
    """Bounds that also hold everything within `km`, without leaving the globe."""
    west, south, east, north = bounds
    across, down = degrees_within(km, max(abs(south), abs(north)))
    south, north = max(south - down, -90), min(north + down, 90)
    if east - west + 360 * (east < west) + 2 * across >= 360:
        return -180, south, 180, north
    west, east = wrap_longitudes(np.array([west - across, east + across])).tolist()
    return west, south, east, north


def lattice(bounds: Bounds, points: int) -> tuple[np.ndarray, np.ndarray]:
    """Longitudes and latitudes of `points` x `points` over a box with west < east."""
    west, south, east, north = bounds
    lon, lat = np.meshgrid(np.linspace(west, east, points), np.linspace(south, north, points))
    return lon.ravel(), lat.ravel()


def even_points(bounds: Bounds, count: int) -> tuple[np.ndarray, np.ndarray, float]:
    """A Fibonacci lattice over the bounds, even by area, and the bounds' area in km2."""
    west, south, east, north = bounds
    width = east - west + 360 * (east < west)
    low, high = np.sin(np.radians([south, north]))
    steps = np.arange(count) + 0.5
    lon = wrap_longitudes(west + width * (steps * (math.sqrt(5) - 1) / 2 % 1))
    lat = np.degrees(np.arcsin(low + (high - low) * steps / count))
    return lon, lat, EARTH_RADIUS_KM**2 * math.radians(width) * (high - low)


def unbroken_longitudes(lon: np.ndarray) -> np.ndarray:
    """Longitudes without a jump at 180 degrees: the circle is cut in its widest empty stretch."""
    ordered = np.sort(lon)
    last = ordered[np.argmax(np.diff(ordered, append=ordered[0] + 360))]
    return lon if last == ordered[-1] else np.where(lon <= last, lon + 360, lon)


def box_around(lon: np.ndarray, lat: np.ndarray) -> Bounds:
    """The smallest bounds that hold some points."""
    lon = unbroken_longitudes(lon)
    west, east = wrap_longitudes(np.array([lon.min(), lon.max()])).tolist()
    return west, lat.min(), east, lat.max()


def points_around(places: Places, count: int = 1000) -> dict[str, np.ndarray]:
    """The `lon` and `lat` of points spread evenly over the smallest box that holds some places."""
    lon, lat = unbroken_longitudes(np.asarray(places["lon"])), np.asarray(places["lat"])
    lon, lat, _ = even_points((lon.min(), lat.min(), lon.max(), lat.max()), count)
    return {"lon": lon, "lat": lat}
