"""A build's values where they are wanted: in some windows, at some places, or at its sites."""

from collections.abc import Iterable, Sequence
from contextlib import closing
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
from rasterio.windows import Window

from isoscape.builds.points import read_at
from isoscape.builds.stored import StoredBuild, opened
from isoscape.degrees import Places
from isoscape.distribution.cells import NODATA, STORED_LEVELS, Quantiles
from isoscape.errors import IsoscapeError
from isoscape.export.cog import TILE
from isoscape.formats import layout
from isoscape.formats.manifest import listed
from isoscape.grid import Grid
from isoscape.rasters.opening import open_with_gdal
from isoscape.rasters.source import RasterSource
from isoscape.rasters.wholeness import check_tiles, whole
from isoscape.runtime.storage.addresses import Location
from isoscape.sphere import arc_km, nearest_few, unit_vectors
from isoscape.stack.warp.cells import Cells
from isoscape.stack.warp.fill import DEFAULT_FILL_KM, MOST_FILL_PIXELS, fill

_ENDS = ("lower95", "upper95")


class StoredQuantiles:
    """Reads a build's distribution by window, with the ends of the 95% interval if it has them."""

    def __init__(self, build: StoredBuild) -> None:
        ends = _ENDS if all(map(build.has, _ENDS)) else ()
        self.names, self._quantity = (layout.DISTRIBUTION, *ends), build.quantity
        paths = [*map(build.raster, self.names)]
        self._rasters = [(path, open_with_gdal(path)) for path in paths]
        path, raster = self._rasters[0]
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
        codes = _read(*self._rasters[0], window)
        index = np.flatnonzero(codes[0] != NODATA)
        ends = [_read(*end, window).take(index) for end in self._rasters[1:] if len(index)]
        return index, Quantiles.of(codes.take(index, 1), self._quantity, ends)

    def close(self) -> None:
        """Let go of the files."""
        for _, raster in self._rasters:
            raster.close()


def _read(path: Location, raster: Any, window: Window) -> np.ndarray:
    with whole(path):
        return raster.read(window=window).reshape(raster.count, -1)


def check_windows(build: StoredBuild, names: Iterable[str], windows: Sequence[Window]) -> None:
    """Stop if rasters are damaged in some windows. Few tiles are quicker to test than a file."""
    are_many = 4 * len(windows) > len(build.grid.windows(TILE))
    for name in names:
        if are_many and build.identifier:
            build.raster(name, quickly=False)
            continue
        entry = isinstance(path := build.raster(name), Path) and listed(path)
        # A small file was summed as a whole just now.
        if not entry or entry.is_large:
            check_tiles(path, windows)


def values_at(
    build: StoredBuild, places: Places, name: str = "mean", blur_km: float = 0
) -> np.ndarray:
    """A map's values; NaN off the mapped land. With `blur_km`, from an overview so coarse."""
    level = -1
    if blur_km:
        with opened(build, name) as raster:
            level += sum(factor * build.grid.cell_km <= blur_km for factor in raster.overviews(1))
    with opened(build, name, **{"overview_level": level} if level >= 0 else {}) as raster:
        return read_at(raster, places)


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
    which = nearest_few(points := unit_vectors(places), others := unit_vectors(sites), count)
    chords = np.linalg.norm(others[which] - points[:, None], axis=2)
    found = sites.iloc[which.ravel()].set_axis(np.arange(len(places)).repeat(count))
    found.insert(0, "km", arc_km(chords.ravel()).round(2))
    return found
