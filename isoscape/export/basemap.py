"""The coast, borders, rivers and towns that figures, QGIS projects and pages all show."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import NamedTuple, Self

import numpy as np
import pandas as pd
import shapely

from isoscape.degrees import Bounds
from isoscape.export.credits import Attribution

CREDIT = Attribution(("Natural Earth",), ("Natural Earth. Licence: public domain",))

_AROUND_THE_DEMO = shapely.box(-10, -36, 10, -20)
"""Open ocean. There is nothing to draw, so the demo asks no server."""
_HAIR = 1e-6


class Look(NamedTuple):
    """How a kind of shape is drawn. One without a width is filled."""

    label: str
    colour: str
    width_mm: float = 0
    halo: bool = False
    """A pale line beneath, so that it shows on dark colours too."""


LOOKS = {
    "land": Look("Land beyond the map", "#f4f3f0"),
    "lakes": Look("Lakes", "#d6eaf7"),
    "rivers": Look("Rivers", "#6db4e3", 0.16),
    "coast": Look("Coast", "#8a8f94", 0.1),
    "borders": Look("Borders", "#2b2b2b", 0.16, halo=True),
    "towns": Look("Towns", "#1d2329"),
}
"""From the bottom up. The land lies under the map, and the rest over it."""


@dataclass(frozen=True, eq=False)
class BaseMap:
    """`shapes` has a `kind`, a `name`, a web map's least `zoom`, and a `shape` of one part."""

    shapes: pd.DataFrame

    @classmethod
    def within(cls, bounds: Bounds) -> Self:
        """In degrees, which pass 180 where the bounds do. Offline it may be empty."""
        from isoscape.catalogue.natural_earth import world_shapes

        found = [pd.DataFrame({"kind": [], "name": [], "zoom": [], "shape": []}, dtype=object)]
        world = None if _AROUND_THE_DEMO.contains(shapely.box(*bounds)) else world_shapes()
        if world is not None:
            found = [_cut(world, bounds, turn) for turn in (0, -360, 360)]
        return cls(pd.concat(found).sort_index(kind="stable").reset_index(drop=True))

    def placed(self, place: Callable[[np.ndarray, np.ndarray], tuple]) -> Self:
        """With other coordinates. A shape that has none there is left out."""
        shapes = shapely.transform(self.shapes["shape"].to_numpy(), place, interleaved=False)
        points, owners = shapely.get_coordinates(shapes, return_index=True)
        lost = np.unique(owners[~np.isfinite(points).all(axis=1)])
        return type(self)(self.shapes.assign(shape=shapes).drop(self.shapes.index[lost]))

    def of(self, kind: str) -> pd.DataFrame:
        """The rows of one kind. Towns come with the most important first."""
        return self.shapes[self.shapes["kind"] == kind]


def _cut(world: pd.DataFrame, bounds: Bounds, turn: float) -> pd.DataFrame:
    """What lies in the bounds after so many degrees are added to its longitudes."""
    # The land is cut at 180 degrees and at the South Pole, and those edges are no coast.
    west, east = max(bounds[0] - turn, -180) + _HAIR, min(bounds[2] - turn, 180) - _HAIR
    if west >= east:
        return world[:0]
    south, north = max(bounds[1], -89.9), bounds[3]
    cut = shapely.clip_by_rect(world["shape"].to_numpy(), west, south, east, north)
    parts, owners = shapely.get_parts(cut, return_index=True)
    # A long straight edge must bend when it is projected.
    parts = shapely.segmentize(parts, min(max(east - west, north - south) / 50, 1))
    shift = np.array([turn, 0])
    return world.iloc[owners].assign(shape=shapely.transform(parts, lambda it: it + shift))
