"""Macrostrat's vector tiles as one geological map, with gaps filled from lower zooms."""

import warnings
from collections.abc import Callable, Iterator
from functools import lru_cache, partial
from pathlib import Path

import geopandas as gpd
import numpy as np
import pandas as pd
import pyogrio
import shapely
from morecantile import Tile

from isoscape.bedrock.units import read_units
from isoscape.catalogue.area import Area, boxes_of
from isoscape.catalogue.cache import cache_folder, download_path
from isoscape.catalogue.geology.units import NoUnitsError, polygonal, write_units
from isoscape.catalogue.network.downloads import obtain
from isoscape.catalogue.network.tiles import (
    MERCATOR,
    TILING,
    covering,
    lineage,
    mercator_bounds,
    pyramid,
    tile_entry,
)
from isoscape.errors import IsoscapeError, IsoscapeWarning
from isoscape.grid import LONLAT
from isoscape.recipe import MapSpec
from isoscape.recipe.entries import Entry
from isoscape.runtime.progress import Progress, silent
from isoscape.runtime.vectors import readable

_TEXTS = ["name", "lith", "descrip", "age", "ref_name", "ref_authors", "ref_year"]
_NUMBERS = ["map_id", "source_id", "best_age_top", "best_age_bottom"]

VERSION = 3
"""Raise this when the same tiles give another map, so that the cached one is not reused."""

# The server snaps vertices to 1/2048 of a tile and simplifies each outline by up to 1.5 such steps,
# which opens cracks between units. The nearest unit is a better guess there than a coarser map.
_CRACK = 4 / 2048
_STRAIGHT_METRES = 20_000


def stitch(entry: Entry, area: Area, zoom: int, target: Path, progress: Progress) -> None:
    """Write the area's units, in degrees, with the `zoom` that each was taken from."""
    for tile in _counted(pyramid(area, zoom), "Downloading Macrostrat's tiles", progress):
        obtain(tile_entry(entry, tile), silent)
    boxes = map(mercator_bounds, boxes_of(area))
    outline = shapely.union_all([shapely.box(*box) for box in boxes])
    read = lru_cache(maxsize=4 * (zoom + 1))(partial(_read, entry))
    tiles = _counted(covering(area, zoom), "Stitching the geology", progress)
    pieces = [piece for tile in tiles for piece in _fill(tile, outline, read)]
    if not pieces:
        raise NoUnitsError(
            "Macrostrat has no geology in the region; are its bounds on land? If they are, delete "
            f"{cache_folder() / entry.source} to ask for the tiles again."
        )
    units = _join(pd.concat(pieces, ignore_index=True))
    # A line that is straight in Mercator is curved in degrees.
    write_units(units.set_geometry(units.segmentize(_STRAIGHT_METRES)).to_crs(LONLAT), target)


def credit_maps(stitched: Path, zoom: int = 0) -> str:
    """Name the maps behind a stitched file, as their licences ask. Warn if none is at `zoom`."""
    columns = ["ref_authors", "ref_year", "ref_name"]
    units = pyogrio.read_dataframe(
        readable(stitched), columns=[*columns, "zoom"], read_geometry=False
    )
    if (finest := units["zoom"].max()) < zoom:
        warnings.warn(
            f"Macrostrat gave no geology at zoom {zoom} here, so zoom {finest} is used.",
            IsoscapeWarning,
            stacklevel=2,
        )
    maps = {", ".join(filter(None, row)) for row in units[columns].drop_duplicates().to_numpy()}
    return f"at zoom {finest} and below, with the maps of: {'; '.join(sorted(maps - {''}))}"


def _counted(tiles: list[Tile], stage: str, progress: Progress) -> Iterator[Tile]:
    for done, tile in enumerate(tiles):
        progress(stage, done, len(tiles))
        yield tile
    progress(stage, len(tiles), len(tiles))


def _read(entry: Entry, tile: Tile) -> gpd.GeoDataFrame | None:
    """A tile's units, which overhang its edges; None if it has none."""
    path = download_path(tile_entry(entry, tile))
    if path.stat().st_size == 0:
        return None
    try:
        if "units" not in pyogrio.list_layers(name := readable(path))[:, 0]:
            return None
        units = pyogrio.read_dataframe(name, layer="units", on_invalid="fix", CLIP="NO")
    except (pyogrio.errors.DataSourceError, pyogrio.errors.DataLayerError):
        raise IsoscapeError(f"{path} is not a vector tile; delete it and try again.") from None
    # A tile has no column for an attribute that all its units lack.
    texts = units.reindex(columns=_TEXTS).astype(object).fillna("").astype(str)
    numbers = units.reindex(columns=_NUMBERS).apply(pd.to_numeric).astype(float)
    shapes = polygonal(units.geometry.to_numpy())
    units = gpd.GeoDataFrame(numbers.join(texts).assign(zoom=tile.z), geometry=shapes, crs=MERCATOR)
    return units[_usable(units, entry)] if tile.z else units


def _usable(units: pd.DataFrame, entry: Entry) -> np.ndarray:
    """A unit with no rock or no age that the model knows is a gap, which a lower zoom may fill."""
    spec = MapSpec(catalogue=entry.name)  # type: ignore[call-arg]
    kinds, found = read_units(units, spec)
    return np.array([bool(it.lithology) and it.is_dated for it in found], bool)[kinds]


def _fill(
    tile: Tile, outline: shapely.Geometry, read: Callable[[Tile], gpd.GeoDataFrame | None]
) -> Iterator[gpd.GeoDataFrame]:
    """The tile's own units, then those of each lower zoom in what is still blank."""
    blank = shapely.box(*TILING.xy_bounds(tile)) & outline
    for source in lineage(tile):
        units = read(source)
        if units is None:
            continue
        units = units.iloc[np.sort(units.sindex.query(blank, predicate="intersects"))]
        if units.empty:
            continue
        # Most units lie wholly in the blank, or else cross only a small part of it.
        shapes = units.geometry.to_numpy().copy()
        shapely.prepare(blank)
        crossing = ~shapely.contains(blank, shapes)
        shapes[crossing] = polygonal(shapely.intersection(shapes[crossing], blank))
        yield units.set_geometry(shapes, crs=MERCATOR)[~shapely.is_empty(shapes)]
        if source.z > 0:
            blank = polygonal(np.array([blank - _without_cracks(shapes, source)]))[0]


def _without_cracks(shapes: np.ndarray, tile: Tile) -> shapely.Geometry:
    left, _, right, _ = TILING.xy_bounds(tile)
    covered, reach = shapely.union_all(shapes), _CRACK * (right - left) / 2
    return covered | covered.buffer(reach, quad_segs=2).buffer(-reach, quad_segs=2)


def _join(pieces: gpd.GeoDataFrame) -> gpd.GeoDataFrame:
    """Put the units that tile edges have cut together again."""
    cut = pieces.duplicated(["map_id", "zoom"], keep=False) & pieces["map_id"].notna()
    joined = pieces[cut].dissolve(["map_id", "zoom"], as_index=False)
    return pd.concat([pieces[~cut], joined]).sort_values(["zoom", "map_id"], kind="stable")
