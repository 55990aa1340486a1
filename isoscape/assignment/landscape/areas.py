"""Cells' true areas, and distances, on the WGS84 ellipsoid."""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Self, TypeAlias

import numpy as np
import pyproj
from rasterio.windows import Window

from isoscape.builds.stored import StoredBuild
from isoscape.degrees import EARTH_RADIUS_KM, KM_PER_DEGREE, Bounds, in_bounds
from isoscape.grid import Grid, is_geographic

WGS84 = pyproj.Geod(ellps="WGS84")

_MOST_STEP = 32
_NODE_KM = 30
_HALF_SIDE = 0.05
_WIDEST_ARC = 2.0
"""In radians. Towards the antipodes, Vincenty's rounds converge ever more slowly."""
_HAIR = 1e-6
_BEARINGS = np.arange(2.5, 360, 5.0)

Box: TypeAlias = tuple[float, float, float, float]
"""The top, bottom, left and right of a part of a grid, in cells."""


def cell_areas(grid: Grid, window: Window, index: np.ndarray) -> np.ndarray:
    """The km² of the window's cells at flat positions `index`; NaN outside the world's outline."""
    if is_geographic(grid.crs) and grid.transform.is_rectilinear and grid.transform.a:
        return _row_areas(grid, window)[index // window.width]
    areas = _interpolated(grid, window).ravel()[index]
    # Near the outline of a world map, some nodes lie outside it.
    rows, columns = np.divmod(index[unknown := np.isnan(areas)], window.width)
    areas[unknown] = _local_areas(grid, window.row_off + rows + 0.5, window.col_off + columns + 0.5)
    return areas


def geodesics(
    lon: np.ndarray, lat: np.ndarray, end: tuple[float, float]
) -> tuple[np.ndarray, np.ndarray]:
    """The kilometres from each point to one end, and the bearing of setting out (0 to 360)."""
    km, bearings, arcs = _vincenty(lon, lat, end)
    if (hard := (arcs > _WIDEST_ARC) | (arcs < 1e-9)).any():
        end_lon, end_lat = np.tile(np.array(end, float)[:, None], hard.sum())
        bearings[hard], _, metres = WGS84.inv(lon[hard], lat[hard], end_lon, end_lat)
        km[hard] = metres / 1000
    return km, bearings % 360


def _vincenty(lon: np.ndarray, lat: np.ndarray, end: tuple[float, float]) -> tuple[np.ndarray, ...]:
    """Vincenty (1975), Survey Review 23: within 1 cm of PROJ, in a fifth of its time."""
    f, apart = WGS84.f, np.radians(end[0] - lon)
    tan1, tan2 = ((1 - f) * np.tan(np.radians(it)) for it in (lat, end[1]))
    cos1, cos2 = 1 / np.sqrt(1 + tan1**2), 1 / np.sqrt(1 + tan2**2)
    sines, cosines, turn = tan1 * cos1 * tan2 * cos2, cos1 * cos2, apart
    for _ in range(4):
        # NumPy has a vectorised tangent, but takes sines and cosines one by one.
        scale = 2 / (1 + (half := np.tan(turn / 2)) ** 2)
        east, along = cos2 * half * scale, scale - 1
        north, cosine = cosines * (tan2 - tan1 * along), sines + cosines * along
        arc = np.arctan2(sine := np.sqrt(east**2 + north**2) + 1e-300, cosine)
        tilt = 1 - (level := cos1 * east / sine) ** 2 + 1e-300
        middle = (cosine - 2 * sines / tilt).clip(-1, 1)
        c, second = f / 16 * tilt * (4 + f * (4 - 3 * tilt)), cosine * (2 * middle**2 - 1)
        turn = apart + (1 - c) * f * level * (arc + c * sine * (middle + c * second))
    root = np.sqrt(1 + tilt * WGS84.es / (1 - WGS84.es))
    k = (root - 1) / (root + 1)
    b, third = k * (1 - 3 / 8 * k**2), middle * (4 * sine**2 - 3) * (4 * middle**2 - 3)
    less = b * sine * (middle + b / 4 * (second - b / 6 * third))
    km = WGS84.b / 1000 * (1 + k**2 / 4) / (1 - k) * (arc - less)
    return km, np.degrees(np.arctan2(east, north)), arc


def in_space(lon: np.ndarray, lat: np.ndarray) -> np.ndarray:
    """The x, y and z of places on the ellipsoid, in km, along a first axis."""
    lon, lat = np.radians(lon), np.radians(lat)
    radius = WGS84.a / 1000 / np.sqrt(1 - WGS84.es * (sine := np.sin(lat)) ** 2)
    ring, height = radius * np.cos(lat), radius * (1 - WGS84.es) * sine
    return np.array([ring * np.cos(lon), ring * np.sin(lon), height])


def km_from(points: np.ndarray, site: tuple[float, float]) -> np.ndarray:
    """The distances of `in_space` points from a site: within 20 m of the geodesic to 1,000 km."""
    steps = points - in_space(*np.array(site, float)).astype(points.dtype)[:, None]
    chords = np.sqrt(np.einsum("ij,ij->j", steps, steps))
    return 2 * EARTH_RADIUS_KM * np.arcsin(np.minimum(chords / (2 * EARTH_RADIUS_KM), 1))


def rings_around(site: tuple[float, float], km: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """The (ring, bearing) longitudes and latitudes of points at some distances from a site."""
    bearings, metres = np.meshgrid(_BEARINGS, 1000 * km)
    return WGS84.fwd(0 * metres + site[0], 0 * metres + site[1], bearings, metres)[:2]


def boxes_around(grid: Grid, site: tuple[float, float], km: float) -> list[Box]:
    """Boxes that hold all within `km` of a site, and do not overlap: two across a seam."""
    ring = np.array(grid.from_lonlat(*rings_around(site, np.array([1.02 * km]))))[:, 0]
    rows, columns = ring = ring[:, np.isfinite(ring).all(axis=0)]
    if not rows.size:
        return []
    top, bottom, left, right = rows.min() - 1, rows.max(), columns.min() - 1, columns.max()
    km_to_pole = (90 - abs(site[1])) * KM_PER_DEGREE
    steps = np.hypot(*(ring - np.roll(ring, 1, axis=1)))
    if steps.max() <= np.hypot(*np.ptp(ring, axis=1)) / 4:
        return [(top, bottom, left, right)]
    if km_to_pole < 1.02 * km:
        pole = grid.from_lonlat(np.array([site[0]]), np.array([math.copysign(90, site[1])]))[0][0]
        top, bottom = np.fmin(top, pole - 1), np.fmax(bottom, pole)
    if km_to_pole < 2 * km:
        return [(top, bottom, 0, grid.shape[1])]
    ordered = np.sort(columns)
    end, start = np.floor(ordered[np.diff(ordered).argmax() + np.arange(2)])
    return [(top, bottom, 0, end), (top, bottom, max(start, end + 1), grid.shape[1])]


def meets(window: Window, box: Sequence[float]) -> bool:
    """Whether a window has any cell in such a box."""
    top, bottom, left, right = box
    row, column = window.row_off, window.col_off
    down = top < row + window.height and bottom >= row
    return down and left < column + window.width and right >= column


def _row_areas(grid: Grid, window: Window) -> np.ndarray:
    radians = pyproj.CRS(grid.crs).axis_info[0].unit_conversion_factor
    edges = grid.transform.f + grid.transform.e * (window.row_off + np.arange(window.height + 1))
    sine, eccentricity = np.sin((edges * radians).clip(-np.pi / 2, np.pi / 2)), math.sqrt(WGS84.es)
    zones = sine / (1 - WGS84.es * sine**2) + np.arctanh(eccentricity * sine) / eccentricity
    return np.abs(np.diff(zones) * grid.transform.a * radians) * WGS84.b**2 / 2e6


def _interpolated(grid: Grid, window: Window) -> np.ndarray:
    """Areas change slowly, so they are worked out at nodes some 30 km apart.

    The nodes are the grid's, not the window's, so that chunking changes nothing.
    """
    metres = pyproj.CRS(grid.crs).axis_info[0].unit_conversion_factor
    side = math.sqrt(abs(grid.transform.determinant)) * metres / 1000
    step = 1 if is_geographic(grid.crs) else int(np.clip(_NODE_KM / side, 1, _MOST_STEP))
    rows, down = np.divmod(window.row_off + np.arange(window.height), step)
    columns, across = np.divmod(window.col_off + np.arange(window.width), step)
    nodes = [np.arange(axis[0], axis[-1] + 2) * step + 0.5 for axis in (rows, columns)]
    areas = _local_areas(grid, *np.meshgrid(*nodes, indexing="ij"))
    rows, columns = rows - rows[0], columns - columns[0]
    areas = areas[:, columns] + np.diff(areas, axis=1)[:, columns] * (across / step)
    return areas[rows] + np.diff(areas, axis=0)[rows] * (down / step)[:, None]


def _local_areas(grid: Grid, rows: np.ndarray, columns: np.ndarray) -> np.ndarray:
    """The area of a cell centred on each position, from a small cross laid on the ellipsoid."""
    half = _HALF_SIDE
    down = _in_space(grid, rows + half, columns) - _in_space(grid, rows - half, columns)
    across = _in_space(grid, rows, columns + half) - _in_space(grid, rows, columns - half)
    return np.linalg.norm(np.cross(down, across), axis=-1) / (2 * half) ** 2


def _in_space(grid: Grid, rows: np.ndarray, columns: np.ndarray) -> np.ndarray:
    return np.moveaxis(in_space(*grid.to_lonlat(rows, columns)), 0, -1)


@dataclass(frozen=True)
class Extent:
    """Where maps could have had values. Beyond it, an empty cell may be land that was left out."""

    grids: tuple[Grid, ...]
    bounds: Bounds | None = None
    """Those of a build, which may have mapped only a part of a grid that is sheared or split."""

    @classmethod
    def of(cls, grids: Sequence[Grid], build: StoredBuild | None) -> Self:
        """The first grid is the build's, if there is one."""
        asked = build and build.recipe.get("region", {}).get("bounds")
        covered = grids[0].coverage(tuple(asked)) if asked else None
        return cls(
            tuple(dict.fromkeys(grids)), covered if asked and covered == tuple(asked) else None
        )

    def holds(self, lon: np.ndarray, lat: np.ndarray) -> np.ndarray:
        """Whether each place lies within all of it."""
        inside = np.all([_on_grid(grid, lon, lat) for grid in self.grids], axis=0)
        return inside & in_bounds(self.bounds, lon, lat) if self.bounds else inside


def _on_grid(grid: Grid, lon: np.ndarray, lat: np.ndarray) -> np.ndarray:
    """With the grid's outer edges, on which a pole and the antimeridian may lie."""
    rows, columns = grid.from_lonlat(lon, lat)
    down, across = (
        np.abs(at - n / 2) <= n / 2 + _HAIR
        for at, n in zip((rows, columns), grid.shape, strict=True)
    )
    return down & across
