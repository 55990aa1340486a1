"""How far each of millions of cells lies from the nearest site.

Neighbouring cells have the same few candidates, so the sites are sifted once for a stretch of
cells, and again for each patch in it. The sifting keeps every site that could be the nearest, so
no cell's result depends on its neighbours.
"""

import numpy as np
from numpy.typing import ArrayLike

from isoscape.degrees import EARTH_RADIUS_KM
from isoscape.errors import IsoscapeError
from isoscape.runtime.compiling import compiled

_STRETCH, _PATCH = 2048, 128
_ROUNDING = 1e-5
"""More than float32 can be off by on the unit sphere."""


def directions(lon: ArrayLike, lat: ArrayLike) -> np.ndarray:
    """Rows of x, y and z on the unit sphere. They are float32: quick, and good to a few metres."""
    try:
        degrees = np.array([lon, lat], np.float32)
    except (TypeError, ValueError) as error:
        raise IsoscapeError(f"lon and lat must be numbers of degrees: {error}.") from None
    if (np.abs(degrees) > [[360], [90]]).any():
        raise IsoscapeError("lon and lat must be degrees; are they swapped, or projected?")
    angles = degrees * np.float32(np.pi / 180)
    (cos_lon, cos_lat), (sin_lon, sin_lat) = np.cos(angles), np.sin(angles)
    return np.array([cos_lat * cos_lon, cos_lat * sin_lon, sin_lat])


def nearest_site_km(sites: np.ndarray, cells: np.ndarray) -> np.ndarray:
    """Great-circle distances as float32, from two sets of `directions`. NaN stays NaN."""
    known = np.isfinite(cells[0])
    if not known.all():
        km = np.full(len(known), np.nan, np.float32)
        km[known] = nearest_site_km(sites, cells.compress(known, axis=1))
        return km
    half_chords = np.minimum(np.sqrt(_nearest_squared(sites, cells)) / 2, 1)
    return np.arcsin(half_chords) * np.float32(2 * EARTH_RADIUS_KM)


@compiled
def _nearest_squared(sites: np.ndarray, cells: np.ndarray) -> np.ndarray:
    count = cells.shape[1]
    nearest = np.full(count, np.inf, np.float32)
    squares = np.empty(max(sites.shape[1], _STRETCH), np.float32)
    many, few = np.empty_like(sites), np.empty_like(sites)
    for start in range(0, count, _STRETCH):
        stop = min(start + _STRETCH, count)
        kept = _sift(sites, sites.shape[1], cells, start, stop, squares, many)
        for left in range(start, stop, _PATCH):
            right = min(left + _PATCH, stop)
            best = nearest[left:right]
            for site in range(_sift(many, kept, cells, left, right, squares, few)):
                _squares(few, site, cells, left, right, squares)
                for cell in range(len(best)):
                    best[cell] = squares[cell] if squares[cell] < best[cell] else best[cell]
    return nearest


@compiled
def _sift(
    sites: np.ndarray,
    count: int,
    cells: np.ndarray,
    start: int,
    stop: int,
    squares: np.ndarray,
    kept: np.ndarray,
) -> int:
    """Copy those of the first `count` sites that can be nearest to a cell, and count them."""
    middle = (start + stop) // 2
    # Floats that are not negative sort as their bits do, and loops over integers vectorise.
    bits, most, least = squares.view(np.int32), np.int32(0), np.int32(2**31 - 1)
    _squares(cells, middle, cells, start, stop, squares)
    for cell in range(stop - start):
        most = max(most, bits[cell])
    _squares(cells, middle, sites, 0, count, squares)
    for site in range(count):
        least = min(least, bits[site])
    radius, closest = np.int32(most).view(np.float32), np.int32(least).view(np.float32)
    limit, found = (np.sqrt(closest) + 2 * np.sqrt(radius) + _ROUNDING) ** 2, 0
    for site in range(count):
        if squares[site] <= limit:
            for axis in range(3):
                kept[axis, found] = sites[axis, site]
            found += 1
    return found


@compiled(forceinline=True)
def _squares(
    origins: np.ndarray, origin: int, points: np.ndarray, start: int, stop: int, out: np.ndarray
) -> None:
    x, y, z = origins[0, origin], origins[1, origin], origins[2, origin]
    for at in range(stop - start):
        point = np.uintp(start + at)
        east, north, up = points[0, point] - x, points[1, point] - y, points[2, point] - z
        out[at] = east * east + north * north + up * up
