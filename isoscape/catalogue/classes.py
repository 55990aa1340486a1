"""GLiM's polygons as a raster of classes, on the cells of the recipe's own grid."""

from pathlib import Path

import numpy as np
import pandas as pd

from isoscape.catalogue.windows import BLOCK, write_blocks
from isoscape.degrees import Bounds
from isoscape.grid import Grid
from isoscape.recipe.entries import Classes
from isoscape.stack.vector import read_features


def write_classes(source: Path, classes: Classes, area: Bounds, grid: Grid, target: Path) -> None:
    """Burn 100 x the first level's number + the second's. 0 is no data."""
    features = read_features(
        "covariates", source, area, layer=classes.layer, columns=[classes.column]
    )
    codes = features.attributes[classes.column].fillna("").str.lower()
    first = pd.Index(classes.first).get_indexer(codes.str[:2]) + 1
    second = pd.Index(classes.second).get_indexer(codes.str[2:4]) + 1
    polygons = features.on_grid(grid, area).burning(np.where(first, 100 * first + second, 0))
    height, width = grid.shape
    profile = {"crs": grid.crs, "transform": grid.transform, "dtype": "uint16", "nodata": 0}
    blocks = ((window, np.nan_to_num(polygons.read(window))) for window in grid.windows(BLOCK))
    write_blocks(target, {"width": width, "height": height, **profile}, blocks)
