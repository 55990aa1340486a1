"""The Web Mercator tiles that an area needs."""

from functools import lru_cache
from itertools import islice, product

import morecantile
import numpy as np
from morecantile import Tile

from isoscape.catalogue.area import Area, Patches, boxes_of
from isoscape.degrees import Bounds
from isoscape.errors import IsoscapeError
from isoscape.recipe.entries import Entry

MERCATOR = "EPSG:3857"
TILING = morecantile.tms.get("WebMercatorQuad")
WORLD = Tile(0, 0, 0)
MOST_TILES = 5000
MOST_FAR_TILES = 120
"""For the sites of a background, at all zooms together."""
_INWARDS = np.array([1, 1, -1, -1]) * 1e-11
"""A box that ends on a tile's edge does not touch the next."""


def tile_entry(entry: Entry, tile: Tile) -> Entry:
    """One tile of a tiled source, as a file to download."""
    place = tile._asdict()
    return entry.model_copy(
        update={"url": entry.url.format(**place), "file": entry.file.format(**place)}
    )


def lineage(tile: Tile) -> list[Tile]:
    """The tile, then the one that holds it at each lower zoom."""
    return [Tile(tile.x >> up, tile.y >> up, tile.z - up) for up in range(tile.z + 1)]


def mercator_bounds(box: Bounds) -> Bounds:
    """A box in degrees as Mercator metres, cut off where the tiles end."""
    return *TILING.xy(*box[:2], truncate=True), *TILING.xy(*box[2:], truncate=True)


def covering(area: Area, zoom: int) -> list[Tile]:
    """The tiles of one zoom that the area touches."""
    # morecantile's own `tiles` takes a second for the boxes around a background's sites.
    boxes = np.add(boxes_of(area), _INWARDS)
    # Mercator's coordinates, from -1 to 1.
    across, down = boxes[:, ::2] / 180, -np.arcsinh(np.tan(np.radians(boxes[:, 1::2]))) / np.pi
    ends = np.floor(np.sort([across, down]) * 2 ** (zoom - 1) + 2 ** (zoom - 1))
    spans = {*map(tuple, np.hstack(ends).clip(0, 2**zoom - 1).astype(int).tolist())}
    each = (product(range(x, last_x + 1), range(y, last_y + 1)) for x, last_x, y, last_y in spans)
    tiles = {Tile(*it, zoom) for touched in each for it in islice(touched, MOST_TILES + 1)}
    if len(tiles) > MOST_TILES:
        raise IsoscapeError(
            f"geology: zoom {zoom} needs more than {MOST_TILES:,} tiles for this region, which is "
            "the limit; each zoom lower needs a quarter as many."
        )
    return sorted(tiles)


def pyramid(area: Area, zoom: int) -> list[Tile]:
    """The tiles of that zoom and of every lower one, the world's tile first."""
    tiles = {above for tile in covering(area, zoom) for above in lineage(tile)}
    return sorted(tiles, key=lambda tile: (tile.z, tile))


@lru_cache(maxsize=8)
def affordable_zoom(patches: Patches, wanted: int) -> int:
    """The highest zoom, up to the one wanted, at which scattered sites need few tiles."""
    zoom = 0
    while zoom < wanted and len(pyramid(patches, zoom + 1)) <= MOST_FAR_TILES:
        zoom += 1
    return zoom
