"""The Web Mercator tiles that an area needs."""

from functools import lru_cache
from itertools import islice

import morecantile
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


def tile_entry(entry: Entry, tile: Tile) -> Entry:
    """One tile of a tiled source, as a file to download."""
    place = tile._asdict()
    return entry.model_copy(
        update={"url": entry.url.format(**place), "file": entry.file.format(**place)}
    )


def lineage(tile: Tile) -> list[Tile]:
    """The tile, then the one that holds it at each lower zoom."""
    return [tile, *(TILING.parent(tile, zoom=zoom)[0] for zoom in reversed(range(tile.z)))]


def mercator_bounds(box: Bounds) -> Bounds:
    """A box in degrees as Mercator metres, cut off where the tiles end."""
    return *TILING.xy(*box[:2], truncate=True), *TILING.xy(*box[2:], truncate=True)


def covering(area: Area, zoom: int) -> list[Tile]:
    """The tiles of one zoom that the area touches."""
    each = (TILING.tiles(*box, [zoom], truncate=True) for box in boxes_of(area))
    tiles = {tile for touched in each for tile in islice(touched, MOST_TILES + 1)}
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
