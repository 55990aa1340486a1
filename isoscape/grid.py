"""Grid: an immutable CRS, transform and shape, and its chunks."""

import math
import re
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from functools import cache, lru_cache
from typing import Any

import numpy as np
import pyproj
from affine import Affine
from rasterio.windows import Window

from isoscape.degrees import (
    EARTH_RADIUS_KM,
    Bounds,
    in_bounds,
    lattice,
    split_at_antimeridian,
    with_margin,
    wrap_longitudes,
)
from isoscape.errors import IsoscapeError

LONLAT = "EPSG:4326"
MOST_CELLS = 10**10
"""The whole world at 250 m has 9.2 thousand million."""

_BARE_PROJECTION = re.compile(r"\+proj=laea \+lon_0=\S+ \+lat_0=\S+ \+ellps=WGS84")


@dataclass(frozen=True)
class Grid:
    """A raster's geometry. `crs` is any text that PROJ knows; `shape` is (rows, columns).

    Parameters
    ----------
    crs
        Any text that PROJ knows.
    transform
        From columns and rows to coordinates.
    shape
        Rows and columns.
    """

    crs: str
    transform: Affine
    shape: tuple[int, int]

    @classmethod
    def from_bounds(
        cls, bounds: Bounds, resolution: float = 1000, crs: str = "ESRI:54012"
    ) -> "Grid":
        """The smallest grid around the bounds whose edges are whole multiples of the resolution.

        Parameters
        ----------
        bounds
            West, south, east and north, in degrees.
        resolution
            A cell's side, in the CRS's units.
        crs
            Any text that PROJ knows.
        """
        left, bottom, right, top = (
            edge / resolution for edge in _projected_extent((*bounds,), crs)
        )
        # An edge that misses a multiple by rounding alone must not add a row or a column.
        left, bottom = math.floor(left + 1e-6), math.floor(bottom + 1e-6)
        right, top = math.ceil(right - 1e-6), math.ceil(top - 1e-6)
        rows, columns = max(top - bottom, 1), max(right - left, 1)
        if rows * columns > MOST_CELLS:
            raise IsoscapeError(
                f"region: a resolution of {resolution:g} needs {rows:,} x {columns:,} cells "
                f"({rows * columns * 4 / 1e9:,.0f} GB a map) and the limit is {MOST_CELLS:,}; "
                "give a larger resolution, in the CRS's units, or smaller bounds."
            )
        transform = Affine(resolution, 0, left * resolution, 0, -resolution, top * resolution)
        return cls(crs, transform, (rows, columns))

    @classmethod
    def of(cls, raster: Any) -> "Grid":
        """The grid of an open rasterio dataset.

        Parameters
        ----------
        raster
            An open rasterio dataset.
        """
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

    @property
    def middle_meridian(self) -> float:
        """The longitude halfway across the grid; NaN if its CRS is not in degrees."""
        middle = self.transform.c + self.transform.a * self.shape[1] / 2
        return middle if is_geographic(self.crs) else math.nan

    def check_degrees(self, where: str) -> None:
        """Stop if the CRS is in degrees and the coordinates cannot be.

        Parameters
        ----------
        where
            What to call the raster in the message.
        """
        if is_geographic(self.crs) and np.abs(self.y).max() > 90.001:
            raise IsoscapeError(f"{where} is not in degrees, as its CRS says; give its real crs.")

    def windows(self, chunk: int) -> list[Window]:
        """The chunks, row by row.

        Parameters
        ----------
        chunk
            A chunk's side, in cells.
        """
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

        Parameters
        ----------
        bounds
            West, south, east and north, in degrees.
        """
        lon, lat = self.to_lonlat(*lattice((0, 0, *self.shape), 101))
        lon, lat = lon[np.isfinite(lon)], lat[np.isfinite(lon)]
        if in_bounds(bounds, lon, lat).sum() <= len(lon) / 2:
            return bounds
        west, south, east, north = bounds
        east += 360 * (east < west)
        lon = np.append(wrap_longitudes(lon, centre=(west + east) / 2), [west, east])
        return with_margin((lon.min(), min(lat.min(), south), lon.max(), max(lat.max(), north)), 1)

    def holds(self, rows: np.ndarray, columns: np.ndarray) -> np.ndarray:
        """Whether positions lie within the grid's edges.

        Parameters
        ----------
        rows
            Positions down the grid, in cells.
        columns
            Positions across it.
        """
        return (rows >= 0) & (rows < self.shape[0]) & (columns >= 0) & (columns < self.shape[1])

    def to_lonlat(self, rows: np.ndarray, columns: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """Degrees at positions in cells (a centre is at 0.5); NaN outside the world's outline.

        Parameters
        ----------
        rows
            Positions down the grid, in cells.
        columns
            Positions across it.
        """
        x, y = apply_affine(self.transform, columns, rows)
        lon, lat = (x, y) if is_lonlat(self.crs) else transformer(self.crs, LONLAT).transform(x, y)
        if not (known := np.isfinite(lon) & (np.abs(lat) <= 90)).all():
            lon, lat = np.where(known, lon, np.nan), np.where(known, lat, np.nan)
        return wrap_longitudes(lon), lat

    def from_lonlat(self, lon: np.ndarray, lat: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """Rows and columns as fractions; their floors are the cells that hold the points.

        Parameters
        ----------
        lon
            Longitudes in degrees.
        lat
            Latitudes in degrees.
        """
        x, y = project(self.crs, lon, lat)
        with np.errstate(invalid="ignore"):
            if is_geographic(self.crs):
                x = wrap_longitudes(x, centre=self.middle_meridian)
            columns, rows = apply_affine(~self.transform, x, y)
        return rows, columns


def apply_affine(transform: Affine, x: np.ndarray, y: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """An affine transform of arrays, which spends nothing on a rotation that is not there."""
    a, b, c, d, e, f = transform[:6]
    return (a * x + b * y + c, d * x + e * y + f) if b or d else (a * x + c, e * y + f)


def project(crs: str, lon: np.ndarray, lat: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """WGS84 degrees as x and y in a CRS."""
    return (lon, lat) if is_lonlat(crs) else transformer(LONLAT, crs).transform(lon, lat)


@cache
def transformer(source: str, target: str) -> pyproj.Transformer:
    """A transformer in x, y order. Making one takes far longer than using it."""
    # PROJ would search its database for a way between datums, and each inset has a CRS of its own.
    if source == LONLAT and _BARE_PROJECTION.fullmatch(target):
        return pyproj.Transformer.from_pipeline(target)
    if target == LONLAT and _BARE_PROJECTION.fullmatch(source):
        return pyproj.Transformer.from_pipeline(f"{source} +inv")
    return pyproj.Transformer.from_crs(source, target, always_xy=True)


def check_on_earth(where: str, crs: str, fix: str) -> None:
    """Stop at a CRS that cannot be turned into degrees, such as an excavation's own grid."""
    try:
        known = transformer(crs, LONLAT) and (is_geographic(crs) or pyproj.CRS(crs).is_projected)
    except pyproj.exceptions.ProjError:
        known = False
    if not known:
        raise IsoscapeError(
            f"{where} has a local or unknown CRS, which does not say where on the Earth it lies; "
            f"if you know the real one, {fix}."
        )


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


@cache
def same_crs(one: str, other: str) -> bool:
    """Whether two texts name the same coordinates."""
    return pyproj.CRS(one).equals(other, ignore_axis_order=True)


@lru_cache(16)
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


def places_in(table: Any) -> tuple[Any, Any] | None:
    """The longitudes and latitudes of a GeoDataFrame's points, or of columns `lon` and `lat`."""
    if getattr(table, "active_geometry_name", None) is None:
        has_both = hasattr(table, "columns") and "lon" in table and "lat" in table
        return (table["lon"], table["lat"]) if has_both else None
    if table.crs is None:
        raise IsoscapeError("The GeoDataFrame has no CRS; give it one with set_crs.")
    if not (table.geom_type.dropna() == "Point").all():
        raise IsoscapeError(
            "The GeoDataFrame has shapes that are not points; give their centroids."
        )
    points = table.geometry.to_crs(LONLAT)
    return points.x, points.y


def table_at(lon: Any, lat: Any, values: Callable[[Any, Any], Mapping[str, np.ndarray]]) -> Any:
    """A DataFrame of `values(lon, lat)` on the points' own index.

    `lon` alone is a table of places, whose geometry or coordinates the result then has too.
    """
    import pandas as pd

    if (places := places_in(lon) if lat is None else (lon, lat)) is None:
        raise IsoscapeError("Give lon and lat, a table with those columns, or a GeoDataFrame.")
    index, *others = [it.index for it in places if isinstance(it, pd.Series)] or [None]
    if any(not it.equals(index) and {*it} == {*index} for it in others):
        raise IsoscapeError("lon and lat have their rows in different orders; give one table.")
    if (np.abs(np.asarray(places[1], float)) > 90).any():
        raise IsoscapeError("A latitude is beyond 90; give degrees, or a GeoDataFrame with a CRS.")
    found = pd.DataFrame(values(*places), index)
    if not isinstance(lon, pd.DataFrame):
        return found
    shapes = getattr(lon, "active_geometry_name", None)
    return lon[[shapes] if shapes else ["lon", "lat"]].assign(
        **{it: found[it].array for it in found}
    )
