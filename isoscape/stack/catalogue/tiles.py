"""Web Mercator tiles: which ones an area needs, and where each lies."""

import math
from typing import NamedTuple

from isoscape.errors import IsoscapeError
from isoscape.grid import Bounds, split_at_antimeridian
from isoscape.stack.catalogue.entries import Entry

MERCATOR = "EPSG:3857"
HALF_WORLD = math.pi * 6_378_137
MOST_TILES = 5000
_TOP_LATITUDE = 85.0511


class Tile(NamedTuple):
    """A tile's zoom, its column from the west and its row from the north."""

    z: int
    x: int
    y: int

    @property
    def width(self) -> float:
        """In Mercator metres."""
        return 2 * HALF_WORLD / 2**self.z

    @property
    def bounds(self) -> Bounds:
        """In Mercator metres. Neighbours agree exactly on the edge that they share."""
        left, right = ((self.x + side) * self.width - HALF_WORLD for side in (0, 1))
        top, bottom = (HALF_WORLD - (self.y + side) * self.width for side in (0, 1))
        return left, bottom, right, top

    def lineage(self) -> list["Tile"]:
        """This tile, then the one that holds it at each lower zoom."""
        return [Tile(self.z - up, self.x >> up, self.y >> up) for up in range(self.z + 1)]

    def of(self, entry: Entry) -> Entry:
        """This one tile of a tiled source, as a file to download."""
        place = self._asdict()
        return entry.model_copy(
            update={"url": entry.url.format(**place), "file": entry.file.format(**place)}
        )


def mercator_bounds(box: Bounds) -> Bounds:
    """A box in degrees as Mercator metres, cut off where the tiles end."""
    west, south, east, north = box
    bottom, top = (
        math.asinh(math.tan(math.radians(min(max(lat, -_TOP_LATITUDE), _TOP_LATITUDE)))) / math.pi
        for lat in (south, north)
    )
    return west / 180 * HALF_WORLD, bottom * HALF_WORLD, east / 180 * HALF_WORLD, top * HALF_WORLD


def covering(area: Bounds, zoom: int) -> list[Tile]:
    """The tiles of one zoom that the area touches."""

    def span(start: float, end: float) -> range:
        first, last = ((edge / HALF_WORLD + 1) / 2 * 2**zoom for edge in (start, end))
        return range(max(math.floor(first), 0), min(math.ceil(last), 2**zoom))

    boxes = map(mercator_bounds, split_at_antimeridian(area))
    spans = [(span(left, right), span(-top, -bottom)) for left, bottom, right, top in boxes]
    count = sum(len(columns) * len(rows) for columns, rows in spans)
    if count > MOST_TILES:
        raise IsoscapeError(
            f"geology: zoom {zoom} needs {count:,} tiles for this region and the limit is "
            f"{MOST_TILES:,}; each zoom lower needs a quarter as many."
        )
    return sorted({Tile(zoom, x, y) for columns, rows in spans for x in columns for y in rows})


def pyramid(area: Bounds, zoom: int) -> list[Tile]:
    """The tiles of that zoom and of every lower one, the world's tile first."""
    return sorted({above for tile in covering(area, zoom) for above in tile.lineage()})
