"""A river's lines: how long each is, where it lies, and which are near a place."""

from dataclasses import dataclass
from functools import cached_property
from pathlib import Path

import geopandas
import numpy as np
import pandas as pd
import pyogrio
import pyproj
import shapely

from isoscape.degrees import Places
from isoscape.errors import WriteError
from isoscape.grid import LONLAT, project, transformer
from isoscape.runtime.vectors import writable
from isoscape.sphere import unit_vectors


@dataclass(frozen=True, eq=False)
class Reaches:
    """Lines in their file's CRS."""

    shapes: np.ndarray
    crs: str

    def __len__(self) -> int:
        return len(self.shapes)

    @cached_property
    def middles(self) -> pd.DataFrame:
        """The `lon` and `lat` of the point halfway along each."""
        return self.along(0.5)

    def along(self, share: float) -> pd.DataFrame:
        """The same for any share of the way."""
        points = shapely.line_interpolate_point(self.shapes, share, normalized=True)
        lon, lat = transformer(self.crs, LONLAT).transform(*shapely.get_coordinates(points).T)
        return pd.DataFrame({"lon": lon, "lat": lat})

    @cached_property
    def km(self) -> np.ndarray:
        """Each one's length on the ellipsoid."""
        parts, owners = shapely.get_parts(self.shapes, return_index=True)
        vertices, part = shapely.get_coordinates(parts, return_index=True)
        degrees = transformer(self.crs, LONLAT).transform(*vertices.T)
        metres = pyproj.Geod(ellps="WGS84").line_lengths(*degrees) * (np.diff(part) == 0)
        return np.bincount(owners[part[1:]], metres, len(self)) / 1000

    @cached_property
    def plane(self) -> str:
        """A CRS in metres that is true around the lines."""
        x, y, z = unit_vectors(self.middles).mean(axis=0)
        lon, lat = np.degrees([np.arctan2(y, x), np.arctan2(z, np.hypot(x, y))])
        return f"+proj=laea +lon_0={lon:.2f} +lat_0={lat:.2f} +ellps=WGS84"

    @cached_property
    def flat(self) -> np.ndarray:
        """The lines on that plane."""
        to_plane = transformer(self.crs, self.plane).transform
        return shapely.transform(self.shapes, to_plane, interleaved=False)

    @cached_property
    def index(self) -> shapely.STRtree:
        """For searches among the `flat` lines."""
        return shapely.STRtree(self.flat)

    def points(self, places: Places) -> np.ndarray:
        """Some `lon` and `lat` on that plane."""
        degrees = (np.asarray(places[axis], float) for axis in ("lon", "lat"))
        return shapely.points(*np.nan_to_num(project(self.plane, *degrees), posinf=1e8))

    def nearest(self, points: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """The line that is nearest to each of some `points`, and its distance in metres."""
        (_, found), metres = self.index.query_nearest(
            points, return_distance=True, all_matches=False
        )
        return found, metres

    def within(self, point: shapely.Point, metres: float) -> np.ndarray:
        """The lines that come so near to one of the `points`, in their order."""
        return np.sort(self.index.query(point, "dwithin", metres))


def write_lines(path: Path, lines: geopandas.GeoDataFrame, layer: str) -> None:
    """Write a layer of a GeoPackage, and check it, since GDAL hides some failures to write."""
    with writable(path) as name:
        # QGIS with a GDAL before 3.7 warns of later versions.
        pyogrio.write_dataframe(lines, name, layer, "GPKG", dataset_options={"VERSION": "1.2"})
        if len(pyogrio.read_bounds(name, layer)[0]) != len(lines):
            raise WriteError.of(path.name)
