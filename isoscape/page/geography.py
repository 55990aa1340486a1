"""Where a page's cells lie, for a browser that knows nothing of the build's CRS."""

from typing import Any

import numpy as np
import shapely

from isoscape.assignment.landscape.cells import shore_km
from isoscape.export.basemap import LOOKS, BaseMap
from isoscape.export.framing import Framing, degrees_shown
from isoscape.grid import Grid
from isoscape.page.cells import PageCells

_OUTLINE_CELLS = 50_000
_LARGEST_DIFFERENCE, _MOST_NODES = 1e-3, 129
"""A cubic errs by at most 1/24 of the fourth difference, here in cells."""
_HAIR = 1e-8
_BASE_MARGIN = 0.6
_UNITS_PER_DEGREE = 2000


def geography(cells: PageCells) -> dict[str, Any]:
    """The page's `mesh`, `frame` and `base` map."""
    grid, stride = cells.grid, len(cells.index) // _OUTLINE_CELLS + 1
    rows, columns = np.divmod(cells.index[::stride], grid.shape[1])
    places = np.array(grid.to_lonlat(rows + 0.5, columns + 0.5))
    lon, lat = places[:, np.isfinite(places[0])]
    framed, is_world = Framing.around(lon, lat, grid.cell_km)
    hull = shapely.multipoints(np.transpose(framed.from_lonlat(lon, lat))).convex_hull
    frame = {
        "centre": framed.to_lonlat(*np.array(framed.shape)[:, None] / 2),
        "outline": framed.to_lonlat(*shapely.get_coordinates(hull).T),
    }
    return {
        "mesh": mesh(grid),
        "shoreKm": shore_km(grid),
        "frame": {"isWorld": is_world} | {it: np.transpose(frame[it]).tolist() for it in frame},
        "base": _base_map(BaseMap.within(degrees_shown(framed, _BASE_MARGIN))),
    }


def mesh(grid: Grid) -> dict[str, Any]:
    """Rows and columns at even steps of latitude and longitude, to interpolate with cubics."""
    west, south, east, north = degrees_shown(grid, 0.02)
    # On the meridian along which a projection is cut, a place would belong to either side.
    west, east, counts = west + _HAIR, east - _HAIR, np.array([5, 5])
    while True:
        axes = np.linspace(south, north, counts[0]), np.linspace(west, east, counts[1])
        nodes = np.array(grid.from_lonlat(*np.meshgrid(*axes, indexing="ij")[::-1]))
        nodes[~np.isfinite(nodes)] = np.nan
        rough = [(abs(np.diff(nodes, 4, axis)) > _LARGEST_DIFFERENCE).any() for axis in (1, 2)]
        if not (
            wanting := (counts < _MOST_NODES) & (np.isnan(nodes).any() | np.array(rough))
        ).any():
            break
        counts[wanting] = 2 * counts[wanting] - 1
    rows, columns = np.where(np.isnan(nodes), None, nodes.round(6)).reshape(2, -1).tolist()  # type: ignore[call-overload]
    bounds = [west, south, east, north]
    return {"bounds": bounds, "shape": counts.tolist(), "rows": rows, "columns": columns}


def _base_map(base: BaseMap) -> dict[str, Any]:
    """Each line is its least zoom, and then steps of longitude and latitude in turn."""
    layers = []
    for kind, look in LOOKS.items():
        if kind != "towns" and len(rows := base.of(kind)):
            lines, zooms = rows["shape"].to_numpy(), rows["zoom"].to_numpy(float)
            if not look.width_mm:
                lines, owners = shapely.get_rings(lines, return_index=True)
                zooms = zooms[owners]
            zooms = zooms * (kind in ("rivers", "lakes"))
            steps = [[zoom, *_steps(line)] for zoom, line in zip(zooms, lines, strict=True)]
            layers.append({"kind": kind, **look._asdict(), "lines": steps})
    towns = [[it.name, it.shape.x, it.shape.y] for it in base.of("towns").itertuples()]
    return {"unitsPerDegree": _UNITS_PER_DEGREE, "layers": layers, "towns": towns}


def _steps(line: shapely.Geometry) -> list[int]:
    points = np.rint(shapely.get_coordinates(line) * _UNITS_PER_DEGREE).astype(int)
    return np.diff(points, axis=0, prepend=0).ravel().tolist()
