"""The part of the world that a recipe reads: its grid, or the surroundings of far sites."""

import math
from dataclasses import dataclass
from functools import cache
from typing import TypeAlias

import numpy as np

from isoscape.degrees import Bounds, Places, degrees_within, split_at_antimeridian, with_margin
from isoscape.grid import Grid
from isoscape.recipe import Recipe, RegionSpec
from isoscape.stack.assembly import DEFAULT_RADIUS_KM

WHOLE_WORLD: Bounds = (-180, -90, 180, 90)

# Covers the default fill, and the cells that a warp reads around each target.
_LEAST_MARGIN_KM = 20
_STEPS_A_DEGREE = 4
# Other people's coordinates are seldom better than this.
_FINEST_FAR_KM = 1


@dataclass(frozen=True)
class Patches:
    """Boxes around scattered sites. They do not overlap, nor cross the antimeridian."""

    boxes: tuple[Bounds, ...]


Area: TypeAlias = Bounds | Patches


def area_of(recipe: Recipe, fill_km: float | None, sites: Places = None) -> Area:
    """All that the grid, neighbourhood means and a layer's own `fill_km` can reach.

    Given `sites`, it is all that they can reach from those in place of the grid.
    """
    radii_km = DEFAULT_RADIUS_KM + sum(spec.radius_km or 0 for spec in recipe.covariates.values())
    km = (fill_km or recipe.region.fill_km or 0) + radii_km
    if sites is None:
        return _around(recipe.region, km)
    return patches_around(sites, km + max(10, 3 * far_region(recipe.region).resolution / 1000))


def far_region(region: RegionSpec) -> RegionSpec:
    """The world on cells of the region's size: the region's own CRS may not reach far sites."""
    cell_km = Grid.from_bounds(region.bounds, region.resolution, region.crs).cell_km
    resolution = 1000 * max(cell_km, _FINEST_FAR_KM)
    return RegionSpec(bounds=WHOLE_WORLD, resolution=resolution, fill_km=region.fill_km)


def patches_around(sites: Places, km: float) -> Patches:
    """The quarter degrees within `km` of any site, joined into strips from west to east."""
    steps = _STEPS_A_DEGREE
    near = np.zeros((180 * steps, 360 * steps), bool)
    for lon, lat in set(zip(sites["lon"], sites["lat"], strict=True)):
        across, down = degrees_within(km, lat)
        south, north = (math.floor((lat + 90 + it) * steps) for it in (-down, down))
        west, east = (math.floor((lon + 180 + it) * steps) for it in (-across, across))
        near[max(south, 0) : north + 1, np.arange(west, east + 1) % near.shape[1]] = True
    rows, edges = np.nonzero(np.diff(near, prepend=False, append=False))
    corners = np.column_stack([edges[::2], rows[::2], edges[1::2], rows[::2] + 1])
    return Patches(tuple(map(tuple, (corners / steps - (180, 90, 180, 90)).tolist())))


def boxes_of(area: Area) -> list[Bounds]:
    """The area as boxes that each have west < east."""
    return list(area.boxes) if isinstance(area, Patches) else split_at_antimeridian(area)


def bounds_of(area: Area) -> Bounds:
    """Bounds that hold the area."""
    return WHOLE_WORLD if isinstance(area, Patches) else area


def patches_of(area: Area) -> tuple[Bounds, ...]:
    """The boxes to which reading within `bounds_of` can be narrowed, if there are any."""
    return area.boxes if isinstance(area, Patches) else ()


def square_degrees(area: Area) -> float:
    """The size of the area on a grid of longitudes and latitudes."""
    return sum((east - west) * (north - south) for west, south, east, north in boxes_of(area))


@cache
def _around(region: RegionSpec, km: float) -> Bounds:
    grid = Grid.from_bounds(region.bounds, region.resolution, region.crs)
    margin = km + max(_LEAST_MARGIN_KM, 3 * grid.cell_km)
    west, south, east, north = with_margin(grid.coverage(region.bounds), margin)
    if 0 < west - east < 2:
        west, east = -180, 180
    # Whole degrees, so that a small edit to a recipe reuses what is in the cache.
    return math.floor(west), math.floor(south), math.ceil(east), math.ceil(north)
