"""What a plan needs of a build: its sites, and its maps at a few places or from afar."""

import json
from contextlib import closing, suppress
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import pandas as pd
import rasterio
from affine import Affine
from rasterio.errors import RasterioIOError
from rasterio.windows import Window

from isoscape.degrees import Bounds, Places, box_around, with_margin
from isoscape.errors import IsoscapeError
from isoscape.export.cog import GDAL_CACHE_BYTES
from isoscape.export.map_figures import Preview
from isoscape.grid import Grid
from isoscape.recipe import CovariateSpec
from isoscape.runtime.files import PathLike, local_path
from isoscape.runtime.manifest import ITEM_NAME, JSON_DAMAGE, Stamps, check_stored
from isoscape.runtime.output import make_whole
from isoscape.stack.cells import Cells, padded, pieces, window_around
from isoscape.stack.fill import DEFAULT_FILL_KM, MOST_FILL_PIXELS, fill
from isoscape.stack.raster import RasterSource
from isoscape.stack.raster_file import damaged, open_with_gdal

FILES = ("mean.tif", "width95.tif", "sites.csv")
_PREVIEW_SIDE = 1600


@dataclass(frozen=True, eq=False)
class Built:
    """A finished build. A large map is read only through its overviews, and at single tiles."""

    folder: Path
    grid: Grid
    overviews: tuple[int, ...]
    sites: pd.DataFrame
    fill_km: float
    """How far off the mapped land the build would take a site's covariates from."""
    stamps: Stamps

    @classmethod
    def open(cls, build: PathLike) -> "Built":
        """Check the files, and read the sites."""
        make_whole(folder := local_path(build))
        if missing := [name for name in FILES if not (folder / name).is_file()]:
            raise IsoscapeError(
                f"{folder} has no {missing[0]}; give a folder that `isoscape build` wrote."
            )
        stamps = Stamps.of([folder])
        for name in FILES:
            check_stored(folder / name, quickly=True)
        with open_with_gdal(path := str(folder / "mean.tif"), path) as raster:
            grid, overviews = Grid.of(raster), tuple(raster.overviews(1))
        km = min(max(_fill_km(folder), grid.cell_km), MOST_FILL_PIXELS * grid.cell_km)
        return cls(folder, grid, overviews, _sites(folder), km, stamps)

    def sites_on_map(self) -> pd.DataFrame:
        """Without those of a background that lie beyond the map's edges."""
        cells = self.grid.from_lonlat(self.sites["lon"].to_numpy(), self.sites["lat"].to_numpy())
        return self.sites[self.grid.holds(*cells)]

    def at(self, places: Places, name: str = "mean", blur_km: float = 0) -> np.ndarray:
        """A map's values; NaN off the mapped land. With `blur_km`, from an overview so coarse."""
        level = sum(factor * self.grid.cell_km <= blur_km for factor in self.overviews) - 1
        path, options = self.folder / f"{name}.tif", {"overview_level": level} if level >= 0 else {}
        values = np.full(len(places["lon"]), np.nan, np.float32)
        try:
            with (
                rasterio.Env(GDAL_CACHEMAX=GDAL_CACHE_BYTES),
                rasterio.open(path, **options) as raster,
            ):
                grid = Grid.of(raster)
                rows, columns = grid.from_lonlat(*(np.asarray(places[it]) for it in ("lon", "lat")))
                rows = np.where(grid.holds(rows, columns), rows, np.nan)
                for index, window in pieces(rows, columns, 1):
                    down = rows[index].astype(int) - window.row_off
                    across = columns[index].astype(int) - window.col_off
                    values[index] = raster.read(1, window=window)[down, across]
        except RasterioIOError as error:
            raise damaged(str(path), error.__cause__ or error) from None
        return values

    def near(self, places: Places, name: str = "mean") -> np.ndarray:
        """As `at`, but a place just off the coast takes the nearest mapped cell's value."""
        if np.isnan(values := self.at(places, name)).any():
            source = RasterSource.open(name, CovariateSpec(path=self.folder / f"{name}.tif"))
            with closing(source.file):
                cells = Cells.holding(self.grid, places["lon"], places["lat"])
                fill(source, cells, values, self.fill_km)
        return values

    def preview(self, around: Places | None = None) -> Preview:
        """The mean, small enough to draw: all of it, or the part around some places."""
        window = Window(0, 0, *self.grid.shape[::-1])
        if around is not None:
            part = window_around(*self.grid.from_lonlat(around["lon"].values, around["lat"].values))
            margin = max(part.height, part.width) / 20 + 5
            window = padded(part, margin, margin).intersection(window)
        step = max(window.height / _PREVIEW_SIDE, window.width / _PREVIEW_SIDE, 1)
        shape = max(round(window.height / step), 1), max(round(window.width / step), 1)
        try:
            with rasterio.open(self.folder / "mean.tif") as raster:
                values = raster.read(1, window=window, out_shape=shape)
        except RasterioIOError as error:
            raise damaged(str(self.folder / "mean.tif"), error.__cause__ or error) from None
        corner = self.grid.transform @ Affine.translation(window.col_off, window.row_off)
        stretch = Affine.scale(window.width / shape[1], window.height / shape[0])
        return Preview(values, Grid(self.grid.crs, corner @ stretch, shape))

    def bounds(self) -> Bounds:
        """Degrees that hold the mapped land."""
        shown = self.preview()
        lon, lat = shown.grid.to_lonlat(*(np.argwhere(~np.isnan(shown.values)).T + 0.5))
        if not (known := np.isfinite(lon)).any():
            raise IsoscapeError(f"{self.folder / 'mean.tif'} holds no value; build it again.")
        return with_margin(box_around(lon[known], lat[known]), 2 * shown.grid.cell_km)


def _fill_km(folder: Path) -> float:
    with suppress(*JSON_DAMAGE):
        recipe = json.loads((folder / ITEM_NAME).read_bytes())["properties"]["isoscape:recipe"]
        return max(recipe["region"]["fill_km"], DEFAULT_FILL_KM)
    return DEFAULT_FILL_KM


def _sites(folder: Path) -> pd.DataFrame:
    try:
        sites = pd.read_csv(folder / "sites.csv", usecols=["lon", "lat"], dtype=float).dropna()
    except ValueError:
        sites = pd.DataFrame()
    if sites.empty:
        raise IsoscapeError(f"{folder / 'sites.csv'} is damaged; restore it, or build again.")
    return sites
