"""A build's values where they are wanted: in some windows, at some places, or at its sites."""

import zlib
from collections.abc import Iterable, Iterator, Sequence
from contextlib import closing, contextmanager
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
import rasterio
from rasterio.errors import RasterioIOError
from rasterio.windows import Window
from scipy.spatial import KDTree

from isoscape.builds.stored import StoredBuild
from isoscape.degrees import Places
from isoscape.distribution.cells import NODATA, STORED_LEVELS, Quantiles
from isoscape.errors import IsoscapeError
from isoscape.export.cog import GDAL_CACHE_BYTES, TILE
from isoscape.formats import layout
from isoscape.grid import Grid
from isoscape.rasters.files import damaged, open_with_gdal
from isoscape.rasters.source import RasterSource
from isoscape.sphere import arc_km, unit_vectors
from isoscape.stack.warp.cells import Cells, pieces
from isoscape.stack.warp.fill import DEFAULT_FILL_KM, MOST_FILL_PIXELS, fill

_ENDS = ("lower95", "upper95")


class StoredQuantiles:
    """Reads a build's distribution by window, with the ends of the 95% interval if it has them."""

    def __init__(self, build: StoredBuild) -> None:
        ends = _ENDS if all(map(build.has, _ENDS)) else ()
        self.names, self._quantity = (layout.DISTRIBUTION, *ends), build.quantity
        self._ends = [RasterSource.plain(build.raster(name)) for name in ends]
        path = str(build.raster(layout.DISTRIBUTION))
        self._raster = raster = open_with_gdal(path, path)
        self.grid, version = Grid.of(raster), raster.tags().get(layout.DISTRIBUTION_TAG)
        if version != layout.DISTRIBUTION_FORMAT or raster.dtypes != ("uint16",) * len(
            STORED_LEVELS
        ):
            self.close()
            raise IsoscapeError(
                f"{path} is not a distribution of format {layout.DISTRIBUTION_FORMAT} (it says "
                f"{version}); upgrade isoscape, or build it again."
            )

    def read(self, window: Window) -> tuple[np.ndarray, Quantiles]:
        """The flat positions of a window's mapped cells, and what those predict."""
        with _whole(self._raster.name):
            codes = self._raster.read(window=window).reshape(len(STORED_LEVELS), -1)
        index = np.flatnonzero(codes[0] != NODATA)
        ends = [end.read(window, float).ravel()[index] for end in self._ends if len(index)]
        return index, Quantiles.of(codes.take(index, 1), self._quantity, ends)

    def close(self) -> None:
        """Let go of the files."""
        for file in (self._raster, *(end.file for end in self._ends)):
            file.close()


@contextmanager
def opened(build: StoredBuild, name: str, **options: Any) -> Iterator[Any]:
    """One of a build's maps as a rasterio dataset, for reading at a coarser scale."""
    path = build.raster(name)
    with (
        build.stamps.reading(),
        _whole(str(path)),
        rasterio.Env(GDAL_CACHEMAX=GDAL_CACHE_BYTES),
        rasterio.open(path, **options) as raster,
    ):
        yield raster


def check_windows(build: StoredBuild, names: Iterable[str], windows: Sequence[Window]) -> None:
    """Stop if rasters are damaged in some windows. Few tiles are quicker to test than a file."""
    are_many = 4 * len(windows) > len(build.grid.windows(TILE))
    for name in names:
        if are_many and build.identifier:
            build.raster(name, quickly=False)
        else:
            _check_tiles(build.raster(name), windows)


def values_at(
    build: StoredBuild, places: Places, name: str = "mean", blur_km: float = 0
) -> np.ndarray:
    """A map's values; NaN off the mapped land. With `blur_km`, from an overview so coarse."""
    level = -1
    if blur_km:
        with opened(build, name) as raster:
            level += sum(factor * build.grid.cell_km <= blur_km for factor in raster.overviews(1))
    values = np.full(len(places["lon"]), np.nan, np.float32)
    with opened(build, name, **{"overview_level": level} if level >= 0 else {}) as raster:
        grid = Grid.of(raster)
        rows, columns = grid.from_lonlat(*(np.asarray(places[it]) for it in ("lon", "lat")))
        rows = np.where(grid.holds(rows, columns), rows, np.nan)
        for index, window in pieces(rows, columns, 1):
            down = rows[index].astype(int) - window.row_off
            across = columns[index].astype(int) - window.col_off
            values[index] = raster.read(1, window=window)[down, across]
    return values


def values_near(build: StoredBuild, places: Places, name: str = "mean") -> np.ndarray:
    """As `values_at`, but as far off the coast as the build would take a site's covariates from."""
    if np.isnan(values := values_at(build, places, name)).any():
        km, cell_km = build.recipe.get("region", {}).get("fill_km", 0), build.grid.cell_km
        km = min(max(km, DEFAULT_FILL_KM, cell_km), MOST_FILL_PIXELS * cell_km)
        source = RasterSource.plain(build.raster(name))
        with closing(source.file):
            fill(source, Cells.holding(build.grid, places["lon"], places["lat"]), values, km)
    return values


def nearest_sites(sites: pd.DataFrame, places: pd.DataFrame, count: int) -> pd.DataFrame:
    """The `count` nearest of a build's sites to each place, indexed by the place's position."""
    if not (count := min(count, len(sites))):
        return pd.DataFrame(columns=["km", *sites])
    chords, which = KDTree(unit_vectors(sites)).query(unit_vectors(places), range(1, count + 1))
    found = sites.iloc[which.ravel()].set_axis(np.arange(len(places)).repeat(count))
    found.insert(0, "km", arc_km(chords.ravel()).round(2))
    return found


@contextmanager
def _whole(name: str) -> Iterator[None]:
    try:
        yield
    except (RasterioIOError, zlib.error) as error:
        raise damaged(name, error.__cause__ or error) from None


def _check_tiles(path: Path, windows: Iterable[Window]) -> None:
    """Each compressed tile has a checksum of its own, which GDAL does not test."""
    with open_with_gdal(str(path), str(path)) as raster, path.open("rb") as file, _whole(str(path)):
        for window in windows if raster.profile.get("compress") == "deflate" else ():
            height, width = raster.block_shapes[0]
            tile = f"{window.col_off // width}_{window.row_off // height}"
            start, size = (
                int(raster.get_tag_item(f"BLOCK_{it}_{tile}", "TIFF", 1) or 0)
                for it in ("OFFSET", "SIZE")
            )
            if size and file.seek(start):
                zlib.decompress(file.read(size))
