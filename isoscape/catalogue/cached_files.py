"""For each entry, the local file that a build reads: where it belongs and how it is made."""

from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path

import pandas as pd

from isoscape.catalogue.area import Area, Patches, area_of, bounds_of, far_region, square_degrees
from isoscape.catalogue.cache import download_path, prepared_path, unpacked_path
from isoscape.catalogue.geology import macrostrat
from isoscape.catalogue.geology.units import write_classes
from isoscape.catalogue.network import windows
from isoscape.catalogue.network.downloads import is_cached, obtain
from isoscape.catalogue.network.tiles import MOST_FAR_TILES, affordable_zoom, pyramid, tile_entry
from isoscape.catalogue.network.transfer import Transfer
from isoscape.degrees import KM_PER_DEGREE, Places, in_bounds
from isoscape.grid import Grid
from isoscape.isotopes import STRONTIUM
from isoscape.recipe import MapSpec, Recipe, RegionSpec, SourceSpec
from isoscape.recipe.entries import Entry, Subset, find_entry
from isoscape.runtime.files import staged
from isoscape.runtime.progress import Progress
from isoscape.tables import read_table, write_table

# The mean of the five tiles of zooms 0 and 1.
_BYTES_A_TILE = 440_000
_HALF_THE_WORLD = 360 * 180 / 2
# Around thousands of sites, a wide fill would copy a large part of a fine layer.
_FAR_WINDOW_FILL_KM = 5
_REFERENCE = "Source.of.data.reference.ID"


@dataclass(frozen=True)
class Download:
    """What an entry still needs from its source. `bytes` is an estimate, or None if unknown."""

    entry: Entry
    bytes: int | None

    @property
    def disk_bytes(self) -> int:
        """With room for what is unpacked, taken to be no more than twice the archive."""
        arrived = Transfer(self.entry, download_path(self.entry)).size()
        return max((self.bytes or 0) * (3 if self.entry.member else 1) - arrived, 0)


@dataclass(frozen=True)
class CachedFile:
    """A file in the cache. `write` makes it under a temporary name; None means a plain download."""

    entry: Entry
    path: Path
    download: Download | None
    write: Callable[[Path, Progress], None] | None = None

    def make(self, progress: Progress) -> Path:
        """The file, made now unless it is in the cache."""
        if self.write is None:
            return obtain(self.entry, progress)
        return make_once(self.path, self.write, progress)


def make_once(path: Path, write: Callable[[Path, Progress], None], progress: Progress) -> Path:
    """Write a file into the cache unless it is there."""
    if not path.exists():
        path.parent.mkdir(parents=True, exist_ok=True)
        with staged(path) as temporary:
            write(temporary, progress)
    return path


def cached_file_of(spec: SourceSpec, recipe: Recipe, sites: Places = None) -> CachedFile:
    """The file of the entry that one of a recipe's tables names. Nothing is fetched yet.

    It covers the recipe's region or, if they are given, the surroundings of `sites`.
    """
    entry = find_entry(str(spec.catalogue))
    if sites is not None and not is_cut_to_area(entry):
        sites = None
    fill_km = (
        recipe.geology_fill_km if isinstance(spec, MapSpec) else getattr(spec, "fill_km", None)
    )
    if sites is not None and entry.access == "window":
        fill_km = _FAR_WINDOW_FILL_KM
    area = area_of(recipe, fill_km, sites)
    if isinstance(spec, MapSpec) and spec.zoom is not None:
        zoom = affordable_zoom(area, spec.zoom) if isinstance(area, Patches) else spec.zoom
        return _stitched(entry, area, zoom)
    # A VRT only lists the source's tiles, so there is no whole file to download.
    windowed = square_degrees(area) < _HALF_THE_WORLD or entry.file.endswith(".vrt")
    if entry.access == "window" and windowed and not is_cached(entry):
        return _window(entry, area)
    region = recipe.region if sites is None else far_region(recipe.region)
    return _from_whole_file(entry, area, region)


def is_cut_to_area(entry: Entry) -> bool:
    """Whether the entry's file for one region may lack the rest of the world."""
    return entry.access in ("window", "tiles") or bool(entry.classes or entry.valid_where)


def unknown_download(entry: Entry) -> Download:
    """What an entry will need around the sites of a background that is itself still to come."""
    return Download(entry, MOST_FAR_TILES * _BYTES_A_TILE if entry.access == "tiles" else None)


def _from_whole_file(entry: Entry, area: Area, region: RegionSpec) -> CachedFile:
    download = None if is_cached(entry) else Download(entry, entry.bytes)
    if classes := entry.classes:
        grid = Grid.from_bounds(bounds_of(area), region.resolution, region.crs)
        return _prepared(
            entry,
            prepared_path(entry.name, ".tif", entry.url, classes, area, grid.crs, grid.cell_km),
            download,
            lambda target, progress: write_classes(
                obtain(entry, progress), classes, area, grid, target
            ),
        )
    if subset := entry.subset:
        return _prepared(
            entry,
            prepared_path(entry.name, ".csv", entry.sha256, subset),
            download,
            lambda target, progress: write_subset(obtain(entry, progress), subset, target),
        )
    if entry.valid_where:
        return _prepared(
            entry,
            prepared_path(entry.name, ".tif", entry.url, area),
            download,
            lambda target, progress: windows.copy_masked(entry, area, target, progress),
        )
    return CachedFile(entry, unpacked_path(entry), download)


def _stitched(entry: Entry, area: Area, zoom: int) -> CachedFile:
    path = prepared_path(entry.name, ".gpkg", entry.url, area, zoom, macrostrat.VERSION)
    tiles = [] if path.exists() else pyramid(area, zoom)
    missing = sum(not is_cached(tile_entry(entry, tile)) for tile in tiles)
    return _prepared(
        entry,
        path,
        Download(entry, missing * _BYTES_A_TILE) if missing else None,
        lambda target, progress: macrostrat.stitch(entry, area, zoom, target, progress),
    )


def _window(entry: Entry, area: Area) -> CachedFile:
    uncompressed = round(square_degrees(area) * KM_PER_DEGREE**2 * entry.bytes_per_km2)
    return _prepared(
        entry,
        prepared_path(entry.name, ".tif", entry.url, area),
        Download(entry, min(uncompressed, entry.bytes or uncompressed)),
        lambda target, progress: windows.copy_remote(entry, area, target, progress),
    )


def _prepared(
    entry: Entry, path: Path, download: Download | None, write: Callable[[Path, Progress], None]
) -> CachedFile:
    return CachedFile(entry, path, None if path.exists() else download, write)


def write_subset(workbook: Path, subset: Subset, target: Path) -> None:
    """Write the subset's rows as CSV, each with its row number in the workbook."""
    table = read_table(workbook, subset.sheet)
    rows = pd.DataFrame(
        {
            "id": table.frame["ID"],
            "lon": table.numbers("Longitude", strict=False),
            "lat": table.numbers("Latitude", strict=False),
            STRONTIUM.name: table.numbers(STRONTIUM.label, strict=False),
            "substrate": table.frame["Type 1"].str.lower().map(subset.substrates),
            "country": table.frame["Country"],
            "reference": table.frame[_REFERENCE],
            "workbook_row": table.frame.index,
        }
    )
    kept = (
        in_bounds(subset.bounds, rows["lon"].to_numpy(), rows["lat"].to_numpy())
        & rows["reference"].isin([str(number) for number in subset.references])
        & rows[[STRONTIUM.name, "substrate"]].notna().all(axis=1)
    )
    write_table(rows[kept], target)
