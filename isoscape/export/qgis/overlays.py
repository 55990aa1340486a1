"""Layers that every project may have: the base map, and hatches where a map extrapolates."""

import geopandas
import numpy as np
import shapely
from numpy.typing import ArrayLike
from rasterio.windows import Window

from isoscape.degrees import Bounds
from isoscape.export.basemap import CREDIT, LOOKS, BaseMap
from isoscape.export.credits import Attribution
from isoscape.export.figures.maps import Preview
from isoscape.export.framing import degrees_label
from isoscape.export.outlines import outlines
from isoscape.export.qgis import symbols
from isoscape.export.qgis.layers import Shapes
from isoscape.grid import LONLAT, Grid

HATCHED_SIDE = 4096
"""A map of more cells a side is hatched from a coarser copy."""

_ZOOM = '"zoom" <= log(2, 5.6e8 / @map_scale) + {more}'
"""Natural Earth says from which zoom of a web map each of its shapes should show."""


def hatching(applicability: Preview, credit: Attribution) -> list[Shapes]:
    """The land where a map's applicability is above 1, if there is any."""
    grid = applicability.grid
    blocks = [(Window(0, 0, *grid.shape[::-1]), applicability.values > 1)]
    if not len(patches := shapely.get_parts([*outlines(grid, blocks)] or [None])):
        return []
    shapes = geopandas.GeoDataFrame(geometry=patches, crs=grid.crs)
    renderer = symbols.rule(symbols.hatches(), label="Unlike the sampled land, or far from it")
    return [Shapes(shapes, "Extrapolation", renderer, credit=credit)]


def base_layers(bounds: Bounds) -> dict[str, Shapes]:
    """By kind, from the top down. Offline there may be none."""
    base, layers = BaseMap.within(bounds), {}
    for kind, look in reversed(LOOKS.items()):
        if (rows := base.of(kind)).empty:
            continue
        shapes = geopandas.GeoDataFrame(
            rows[["name", "zoom", "shape"]], geometry="shape", crs=LONLAT
        )
        names = symbols.Lettering("name", 6.5, False, 2, 0.7) if kind == "towns" else None
        layers[kind] = Shapes(shapes, look.label, _renderer(kind), names, credit=CREDIT)
    return layers


def world_graticule(frame: Grid) -> list[Shapes]:
    """QGIS's own draws nothing on a sheet whose corners lie outside the world's outline."""
    east, meridians, parallels = 179.999, range(-150, 180, 30), range(-60, 90, 30)
    lines = [shapely.LineString([(it, -90), (it, 90)]) for it in meridians]
    lines += [shapely.LineString([(-east, it), (east, it)]) for it in parallels]
    drawn = geopandas.GeoDataFrame(geometry=shapely.segmentize(lines, 1), crs=LONLAT)
    names = {}
    lines_named: list[tuple[ArrayLike, ArrayLike, str]] = [
        (np.arange(-170.0, 180), it, degrees_label(it, "SN")) for it in parallels
    ]
    lines_named += [(it, np.arange(-60.0, 90), degrees_label(it, "WE")) for it in meridians[1::2]]
    for lon, lat, name in lines_named:
        places = np.array(np.broadcast_arrays(lon, lat), float)
        # A name stands where its line comes into the frame.
        for place in places.T[frame.holds(*frame.from_lonlat(*places))][:1]:
            names[tuple(place)] = name
    named = geopandas.GeoDataFrame(
        {"name": names.values()}, geometry=[*map(shapely.Point, names)], crs=LONLAT
    )
    lettering = symbols.Lettering("name", 6.5, False, 5, 0.5)
    return [
        Shapes(named, "Degrees", symbols.Renderer("nullSymbol", []), lettering),
        Shapes(drawn, "Graticule", symbols.single(symbols.line("#5050505a", 0.1))),
    ]


def _renderer(kind: str) -> symbols.Renderer:
    look = LOOKS[kind]
    if kind == "towns":
        dot = symbols.marker(look.colour, 1.3, shape="square")
        return symbols.rule(dot, where=_ZOOM.format(more=-0.5))
    line = symbols.line(look.colour, look.width_mm, halo=look.halo)
    symbol = line if look.width_mm else symbols.fill(look.colour)
    is_detail = kind in ("rivers", "lakes")
    return symbols.rule(symbol, where=_ZOOM.format(more=1)) if is_detail else symbols.single(symbol)
