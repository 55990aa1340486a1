"""A region's geological units, written as polygons or as a raster of classes."""

from pathlib import Path

import geopandas as gpd
import numpy as np
import pandas as pd
import pyogrio
import shapely
from rasterio.windows import Window

from isoscape.catalogue.area import Area, Patches, bounds_of, patches_of
from isoscape.catalogue.network.windows import BLOCK, blocks_meeting, write_blocks
from isoscape.degrees import lattice
from isoscape.errors import IsoscapeError, WriteError
from isoscape.grid import Grid
from isoscape.rasters.features import read_features
from isoscape.recipe.entries import Classes
from isoscape.runtime.vectors import writable
from isoscape.stack.warp.cells import window_around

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


def write_classes(source: Path, classes: Classes, area: Area, grid: Grid, target: Path) -> None:
    """Burn 100 x the first level's number + the second's. 0 is no data."""
    bounds, patches = bounds_of(area), patches_of(area)
    features = read_features(
        "covariates", source, bounds, layer=classes.layer, columns=[classes.column], patches=patches
    )
    codes = features.attributes[classes.column].fillna("").str.lower()
    first = pd.Index(classes.first).get_indexer(codes.str[:2]) + 1
    second = pd.Index(classes.second).get_indexer(codes.str[2:4]) + 1
    polygons = features.on_grid(grid, bounds).burning(np.where(first, 100 * first + second, 0))
    height, width = grid.shape
    profile = {"crs": grid.crs, "transform": grid.transform, "dtype": "uint16", "nodata": 0}
    blocks = ((window, np.nan_to_num(polygons.read(window))) for window in _windows(area, grid))
    write_blocks(target, {"width": width, "height": height, **profile}, blocks)


def _windows(area: Area, grid: Grid) -> list[Window]:
    if not isinstance(area, Patches):
        return grid.windows(BLOCK)
    around = (window_around(*grid.from_lonlat(*lattice(box, 11))) for box in area.boxes)
    return blocks_meeting(around, Window(0, 0, *reversed(grid.shape)))
