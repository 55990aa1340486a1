"""Grid: an immutable CRS, transform and shape, and its chunks."""

import math
from dataclasses import dataclass
from functools import cache
from typing import Any, TypeAlias

import numpy as np
import pyproj
from affine import Affine
from rasterio.windows import Window

from isoscape.errors import IsoscapeError

Bounds: TypeAlias = tuple[float, float, float, float]
"""West, south, east and north in degrees. West > east crosses the antimeridian."""

LONLAT = "EPSG:4326"
MOST_CELLS = 10**10
"""The whole world at 250 m has 9.2 thousand million."""

EARTH_RADIUS_KM = 6371.0088
KM_PER_DEGREE = EARTH_RADIUS_KM * math.pi / 180

_PATCH_ROWS = 16


@dataclass(frozen=True)
class Grid:
    """A raster's geometry. `crs` is any text that PROJ knows; `shape` is (rows, columns)."""

    crs: str
    transform: Affine
    shape: tuple[int, int]

    @classmethod
    def from_bounds(
        cls, bounds: Bounds, resolution: float = 1000, crs: str = "ESRI:54012"
    ) -> "Grid":
        """The smallest grid around the bounds whose edges are whole multiples of the resolution."""
        left, bottom, right, top = (edge / resolution for edge in _projected_extent(bounds, crs))
        # An edge that misses a multiple by rounding alone must not add a row or a column.
        left, bottom = math.floor(left + 1e-6), math.floor(bottom + 1e-6)
        right, top = math.ceil(right - 1e-6), math.ceil(top - 1e-6)
        rows, columns = max(top - bottom, 1), max(right - left, 1)
        if rows * columns > MOST_CELLS:
            raise IsoscapeError(
                f"region: a resolution of {resolution:g} needs {rows:,} x {columns:,} cells "
                f"({rows * columns * 4 / 2**30:,.0f} GiB a map) and the limit is {MOST_CELLS:,}; "
                "give a larger resolution, in the CRS's units, or smaller bounds."
            )
        transform = Affine(resolution, 0, left * resolution, 0, -resolution, top * resolution)
        return cls(crs, transform, (rows, columns))

    @classmethod
    def of(cls, raster: Any) -> "Grid":
        """The grid of an open rasterio dataset."""
        return cls(raster.crs.to_wkt(), raster.transform, raster.shape)

    @property
    def x(self) -> np.ndarray:
        """The columns' centres."""
        return self.transform.c + (np.arange(self.shape[1]) + 0.5) * self.transform.a

    @property
    def y(self) -> np.ndarray:
        """The rows' centres."""
        return self.transform.f + (np.arange(self.shape[0]) + 0.5) * self.transform.e

    @property
    def cell_km(self) -> float:
        """The nominal length of a cell's longer side."""
        a, b, _, d, e, _ = self.transform[:6]
        return cell_km(self.crs, max(math.hypot(a, d), math.hypot(b, e)))

    @property
    def period(self) -> int:
        """The columns in one turn of the world if the grid goes all the way round, else 0."""
        if not is_geographic(self.crs) or self.transform.b:
            return 0
        columns = round(360 / abs(self.transform.a))
        return columns if columns <= self.shape[1] else 0

    def check_degrees(self, where: str) -> None:
        """Stop if the CRS is in degrees and the coordinates cannot be."""
        if is_geographic(self.crs) and np.abs(self.y).max() > 90.001:
            raise IsoscapeError(f"{where} is not in degrees, as its CRS says; give its real crs.")

    def windows(self, chunk: int) -> list[Window]:
        """The chunks, row by row."""
        rows, columns = self.shape
        return [
            Window(column, row, min(chunk, columns - column), min(chunk, rows - row))
            for row in range(0, rows, chunk)
            for column in range(0, columns, chunk)
        ]

    def coverage(self, bounds: Bounds) -> Bounds:
        """What to compute on the grid that was made around `bounds`: all of it, as a rule.

        Where the projection shears or splits the bounds so that they fill under half of the grid,
        it is the bounds alone. Fiji's grid in Eckert IV is as wide as the world.
        """
        lon, lat = self.to_lonlat(*lattice((0, 0, *self.shape), 101))
        lon, lat = lon[np.isfinite(lon)], lat[np.isfinite(lon)]
        if in_bounds(bounds, lon, lat).sum() <= len(lon) / 2:
            return bounds
        west, south, east, north = bounds
        east += 360 * (east < west)
        lon = np.append(wrap(lon, centre=(west + east) / 2), [west, east])
        return grown((lon.min(), min(lat.min(), south), lon.max(), max(lat.max(), north)), 1)

    def holds(self, rows: np.ndarray, columns: np.ndarray) -> np.ndarray:
        """Whether positions lie within the grid's edges."""
        return (rows >= 0) & (rows < self.shape[0]) & (columns >= 0) & (columns < self.shape[1])

    def to_lonlat(self, rows: np.ndarray, columns: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """Degrees at positions in cells (a centre is at 0.5); NaN outside the world's outline."""
        lon, lat = transformer(self.crs, LONLAT).transform(*apply(self.transform, columns, rows))
        if not (known := np.isfinite(lon) & (np.abs(lat) <= 90)).all():
            lon, lat = np.where(known, lon, np.nan), np.where(known, lat, np.nan)
        return wrap(lon), lat

    def from_lonlat(self, lon: np.ndarray, lat: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """Rows and columns as fractions; their floors are the cells that hold the points."""
        x, y = (
            (lon, lat) if is_lonlat(self.crs) else transformer(LONLAT, self.crs).transform(lon, lat)
        )
        with np.errstate(invalid="ignore"):
            if is_geographic(self.crs):
                x = wrap(x, centre=self.transform.c + self.transform.a * self.shape[1] / 2)
            columns, rows = apply(~self.transform, x, y)
        return rows, columns


def apply(transform: Affine, x: np.ndarray, y: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """An affine transform of arrays, which spends nothing on a rotation that is not there."""
    a, b, c, d, e, f = transform[:6]
    return (a * x + b * y + c, d * x + e * y + f) if b or d else (a * x + c, e * y + f)


def wrap(lon: np.ndarray, centre: float | np.ndarray = 0) -> np.ndarray:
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


def grown(bounds: Bounds, km: float) -> Bounds:
    """Bounds that also hold everything within `km`, without leaving the globe."""
    west, south, east, north = bounds
    across, down = degrees_within(km, max(abs(south), abs(north)))
    south, north = max(south - down, -90), min(north + down, 90)
    if east - west + 360 * (east < west) + 2 * across >= 360:
        return -180, south, 180, north
    west, east = wrap(np.array([west - across, east + across])).tolist()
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
    lon = wrap(west + width * (steps * (math.sqrt(5) - 1) / 2 % 1))
    lat = np.degrees(np.arcsin(low + (high - low) * steps / count))
    return lon, lat, EARTH_RADIUS_KM**2 * math.radians(width) * (high - low)


def patch_order(wanted: np.ndarray) -> np.ndarray:
    """Flat indices of a 2-D mask's true cells, ordered so that any run is a compact patch."""
    rows, columns = wanted.shape
    strips = []
    for top in range(0, rows, _PATCH_ROWS):
        column, row = np.nonzero(wanted[top : top + _PATCH_ROWS].T)
        strips.append((top + row) * columns + column)
    return np.concatenate(strips) if strips else np.empty(0, np.intp)


@cache
def transformer(source: str, target: str) -> pyproj.Transformer:
    """A transformer in x, y order. Making one takes far longer than using it."""
    return pyproj.Transformer.from_crs(source, target, always_xy=True)


@cache
def is_geographic(crs: str) -> bool:
    """Whether the coordinates are longitudes and latitudes, on any datum."""
    return pyproj.CRS(crs).is_geographic


@cache
def cell_km(crs: str, size: float) -> float:
    """A length in a CRS's units as kilometres; degrees count as along a meridian."""
    unit = pyproj.CRS(crs).axis_info[0].unit_conversion_factor
    return size * unit * (EARTH_RADIUS_KM if is_geographic(crs) else 1e-3)


@cache
def is_lonlat(crs: str) -> bool:
    """Whether the coordinates are WGS84 degrees."""
    return pyproj.CRS(crs).to_2d().equals(LONLAT, ignore_axis_order=True)


def _projected_extent(bounds: Bounds, crs: str) -> Bounds:
    west, south, east, north = bounds
    if is_geographic(crs):
        return west, south, east if east > west else east + 360, north
    xs, ys = [], []
    for box in split_at_antimeridian(bounds):
        lon, lat = lattice(box, 201)
        # World projections are widest on the equator, which the lattice may miss.
        lon, lat = np.append(lon, lon[:201]), np.append(lat, [np.clip(0, south, north)] * 201)
        x, y = transformer(LONLAT, crs).transform(lon, lat)
        xs.append(x)
        ys.append(y)
    x, y = np.concatenate(xs), np.concatenate(ys)
    if not (np.isfinite(x).all() and np.isfinite(y).all()):
        raise IsoscapeError(f"region: {crs} cannot show the bounds {list(bounds)}; choose another.")
    return x.min(), y.min(), x.max(), y.max()
