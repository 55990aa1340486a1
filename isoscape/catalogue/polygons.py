"""What the makers of regional geological maps share."""

from pathlib import Path

import geopandas as gpd
import numpy as np
import pyogrio
import shapely

from isoscape.errors import IsoscapeError, WriteError
from isoscape.runtime.vectors import writable

_CENTIMETRE = 1e-7


class NoUnitsError(IsoscapeError):
    """A geological map that has nothing in the area asked for."""


def polygonal(shapes: np.ndarray) -> np.ndarray:
    """Valid shapes, without the lines and points that cutting leaves where polygons only touch."""
    shapes = np.where(shapely.get_dimensions(shapes) == 2, shapes, shapely.Polygon())
    invalid = ~shapely.is_valid(shapes)
    shapes[invalid] = shapely.make_valid(shapes[invalid], method="structure", keep_collapsed=False)
    mixed = shapely.get_type_id(shapes) == shapely.GeometryType.GEOMETRYCOLLECTION
    shapes[mixed] = shapely.buffer(shapes[mixed], 0)
    return shapes


def write_units(units: gpd.GeoDataFrame, target: Path) -> None:
    """Write units in degrees as a GeoPackage, without the hairline slivers that cutting leaves."""
    shapes = shapely.set_precision(polygonal(units.geometry.to_numpy()), _CENTIMETRE)
    units = units.set_geometry(shapes, crs=units.crs)[~shapely.is_empty(shapes)]
    units = units.reset_index(drop=True)
    with writable(target, "The geology in the cache") as name:
        pyogrio.write_dataframe(units, name, layer="units", driver="GPKG", promote_to_multi=True)
        if len(pyogrio.read_bounds(name)[0]) != len(units):
            raise WriteError.of("The geology in the cache")
