"""GLiM's polygons as a raster of classes, on the cells of the recipe's own grid."""

from pathlib import Path

import numpy as np
import pandas as pd
from rasterio.windows import Window

from isoscape.catalogue.area import Area, Patches, bounds_of, patches_of
from isoscape.catalogue.windows import BLOCK, blocks_meeting, write_blocks
from isoscape.degrees import lattice
from isoscape.grid import Grid
from isoscape.recipe.entries import Classes
from isoscape.stack.cells import window_around
from isoscape.stack.vector import read_features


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
