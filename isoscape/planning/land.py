"""Points that stand for the land to be sampled, each for an equal area."""

from dataclasses import dataclass

import numpy as np
import pandas as pd
import shapely

from isoscape.builds.backdrop import preview_of
from isoscape.builds.cells import values_at
from isoscape.builds.stored import StoredBuild
from isoscape.degrees import (
    Bounds,
    Places,
    box_around,
    even_points,
    split_at_antimeridian,
    with_margin,
)
from isoscape.errors import IsoscapeError
from isoscape.rasters.features import Features

POINTS = 20_000
_MOST_TRIED = 2_000_000
_DECIMALS = 6


@dataclass(frozen=True, eq=False)
class Area:
    """Polygons in degrees that neither overlap nor cross the antimeridian."""

    shape: shapely.Geometry

    @classmethod
    def of(cls, bounds: Bounds, within: Features | None) -> "Area":
        """The bounds, or as much of them as lies within some polygons."""
        if within is None:
            parts = [shapely.box(*box) for box in split_at_antimeridian(bounds)]
        else:
            parts = shapely.make_valid(within.in_degrees(bounds)[0], method="structure")
        shapely.prepare(shape := shapely.union_all(parts))
        return cls(shape)

    def holds(self, places: Places) -> np.ndarray:
        """Whether each place lies in it, or on its edge."""
        return shapely.intersects_xy(self.shape, places["lon"], places["lat"])

    def points(self, count: int) -> tuple[pd.DataFrame, float]:
        """Those of about `count` points over its parts' boxes that it holds, and their spacing."""
        parts = [it for it in shapely.get_parts(self.shape) if it.area]
        km2 = np.array([even_points(part.bounds, 1)[2] for part in parts])
        found = [np.empty((2, 0))]
        for part, size in zip(parts, km2, strict=True):
            lon, lat, _ = even_points(part.bounds, int(np.ceil(count * size / km2.sum())))
            shapely.prepare(part)
            found.append(np.array([lon, lat])[:, shapely.contains_xy(part, lon, lat)])
        table = pd.DataFrame(np.hstack(found).T, columns=["lon", "lat"])
        return table.round(_DECIMALS), float(np.sqrt(km2.sum() / count))


def land_points(built: StoredBuild, area: Area) -> pd.DataFrame:
    """About `POINTS` places, or one in every cell. Overviews blur the coast, so a few are wet."""
    tried = POINTS
    while True:
        points, spacing_km = area.points(tried)
        # A coarser overview would make much land of a scatter of islets.
        points = points[~np.isnan(values_at(built, points, blur_km=spacing_km / 8))]
        points = _one_to_a_cell(built, area, points)
        saturated = spacing_km < built.grid.cell_km / 3
        if len(points) >= POINTS / 2 or saturated or tried >= _MOST_TRIED:
            return points
        tried = min(tried * min(POINTS // max(len(points), 1), 10), _MOST_TRIED)


def _one_to_a_cell(built: StoredBuild, area: Area, points: pd.DataFrame) -> pd.DataFrame:
    """At the cell's centre where the area allows, since the rest of a cell may be sea."""
    cells = np.floor(built.grid.from_lonlat(points["lon"].to_numpy(), points["lat"].to_numpy()))
    first = ~pd.DataFrame(cells.T).duplicated().to_numpy()
    lon, lat = built.grid.to_lonlat(*(cells[:, first] + 0.5))
    centres = pd.DataFrame({"lon": lon, "lat": lat}).round(_DECIMALS)
    return centres.where(
        pd.Series(area.holds(centres)), points[first].reset_index(drop=True), axis=0
    )


def land_bounds(built: StoredBuild) -> Bounds:
    """Degrees that hold the mapped land."""
    shown = preview_of(built)
    lon, lat = shown.grid.to_lonlat(*(np.argwhere(~np.isnan(shown.values)).T + 0.5))
    if not (known := np.isfinite(lon)).any():
        raise IsoscapeError(f"{built.raster('mean')} holds no value; build it again.")
    return with_margin(box_around(lon[known], lat[known]), 2 * shown.grid.cell_km)
