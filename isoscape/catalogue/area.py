"""The part of the world that a recipe can read from: its grid, and a margin."""

import math
from functools import cache

from isoscape.degrees import Bounds, split_at_antimeridian, with_margin
from isoscape.grid import Grid
from isoscape.recipe import Recipe, RegionSpec
from isoscape.stack.assembly import DEFAULT_RADIUS_KM

# Covers the default fill, and the cells that a warp reads around each target.
_LEAST_MARGIN_KM = 20


def area_of(recipe: Recipe, fill_km: float | None) -> Bounds:
    """All that the grid, neighbourhood means and a layer's own `fill_km` can reach."""
    radii_km = DEFAULT_RADIUS_KM + sum(spec.radius_km or 0 for spec in recipe.covariates.values())
    return _around(recipe.region, (fill_km or recipe.region.fill_km or 0) + radii_km)


def square_degrees(area: Bounds) -> float:
    """The size of the area on a grid of longitudes and latitudes."""
    boxes = split_at_antimeridian(area)
    return sum((east - west) * (north - south) for west, south, east, north in boxes)


@cache
def _around(region: RegionSpec, km: float) -> Bounds:
    grid = Grid.from_bounds(region.bounds, region.resolution, region.crs)
    margin = km + max(_LEAST_MARGIN_KM, 3 * grid.cell_km)
    west, south, east, north = with_margin(grid.coverage(region.bounds), margin)
    if 0 < west - east < 2:
        west, east = -180, 180
    # Whole degrees, so that a small edit to a recipe reuses what is in the cache.
    return math.floor(west), math.floor(south), math.ceil(east), math.ceil(north)
