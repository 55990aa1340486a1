"""Simulated sources for the `western-europe-1km` recipe, and a recipe that reads them.

Each has its real counterpart's projection, resolution, type and no-data value, and covers the
region, as in the cache. A layer is a real coarse one, plus simulated detail down to the pixel. The
samples and the land are real.
"""

import json
from pathlib import Path
from typing import NamedTuple

import geopandas
import numpy as np
import shapely
import xarray as xr
from affine import Affine
from rasterio.windows import Window

from benchmarks.processes import SHARED
from benchmarks.speed.fine_sources import HOMOLOSINE, detail, land_cover, towns_and_lakes, write
from isoscape import Grid, Stack
from isoscape.degrees import with_margin
from isoscape.rasters.features import read_features
from isoscape.recipe import read_recipe

COARSE = SHARED / "recipes/western-europe.toml"
ECKERT, DEGREES = "ESRI:54012", "EPSG:4326"
MARGIN_KM, STEP = 150, 32
UNITS = 60_000
"""GLiM has 1.2 million polygons; the region is taken to hold a twentieth of them."""


class Layer(NamedTuple):
    like: str
    """The coarse layer that gives its broad pattern."""
    crs: str
    size: float
    dtype: str
    nodata: float
    mean: float
    sd: float
    """The mean and the standard deviation are of the stored values."""
    scale: float = 1
    exponent: float = 3
    """The detail's power falls as frequency ** -exponent."""
    share: float = 0.3
    """The detail's standard deviation, beside the broad pattern's."""
    gaps: str = "sea"
    tiled: bool = True


def soil(like, mean, sd, scale, crs=HOMOLOSINE, size=250, dtype="int16", nodata=-32768) -> Layer:
    return Layer(like, crs, size, dtype, nodata, mean, sd, scale, 2.2, 0.5, "sea and towns")


LAYERS = {
    "terrane_age": Layer("basement_age", ECKERT, 1000, "float32", -9999, 800, 400, share=0),
    "elevation": Layer("elevation", DEGREES, 1 / 120, "int16", -32768, 500, 400, gaps=""),
    "cec": soil("organic_carbon", 220, 50, 0.1),
    "ph": soil("ph", 60, 8, 0.1),
    "ph_kcl": soil("ph", 52, 8, 0.1, DEGREES, 1 / 480, "uint8", 255),
    "clay": soil("clay", 240, 60, 0.1),
    "silt": soil("bulk_density", 380, 80, 0.1),
    "sand": soil("clay", 380, -110, 0.1),
    "organic_carbon": soil("organic_carbon", 600, 150, 0.01),
    "bulk_density": soil("bulk_density", 120, 15, 10),
    "soil_thickness": soil("elevation", 2000, -500, 0.01, DEGREES, 1 / 480, "int32"),
    "precipitation": Layer("precipitation", DEGREES, 1 / 120, "uint16", 65535, 1000, 250, gaps=""),
    "pet": Layer("pet", DEGREES, 1 / 120, "uint16", 65535, 1000, 200, tiled=False),
    "aridity": Layer("aridity", DEGREES, 1 / 120, "uint16", 65535, 10_000, 3000, 1e-4, tiled=False),
}


def write_recipe(folder: Path) -> Path:
    """Write whatever sources the folder lacks."""
    if (path := folder / "recipe.toml").exists():
        return path
    coarse = read_recipe(COARSE)
    world = Simulation(folder, coarse)
    covariates = {
        name: {"path": world.layer(name, seed), "scale": LAYERS[name].scale}
        for seed, name in enumerate(LAYERS)
    }
    covariates["precipitation"]["transform"] = "log"
    geology, classes = world.geology()
    covariates["litho"] = {"path": classes, "categorical": True}
    covariates["land_cover"] = {"path": world.land_cover(), "categorical": True}
    covariates["bouguer"] = {"path": world.bouguer(), "variable": "z", "crs": DEGREES}
    for name in ("dust", "salt"):
        covariates[name] = coarse.covariates[name].model_dump(exclude_defaults=True)
    tables = {
        "region": {"bounds": coarse.region.bounds, "mask": coarse.region.mask, "fill_km": 25},
        "samples": {"path": coarse.samples.path},
        "geology": coarse.geology.model_dump(exclude_defaults=True) | {"path": geology},
        **{f"covariates.{name}": keys for name, keys in covariates.items()},
    }
    with path.open("w") as file:
        for name, keys in tables.items():
            lines = (f"{key} = {json.dumps(value, default=str)}" for key, value in keys.items())
            print(f"[{name}]", *lines, "", sep="\n", file=file)
    return path


class Simulation:
    def __init__(self, folder: Path, coarse) -> None:
        self.folder, self.coarse, region = folder, coarse, coarse.region
        covered = Grid.from_bounds(region.bounds).coverage(region.bounds)
        self.bounds = with_margin(covered, MARGIN_KM)
        wider = region.model_copy(update={"bounds": self.bounds, "fill_km": 400})
        self.stack = Stack.from_recipe(coarse.model_copy(update={"region": wider}))
        self.land = read_features("land", region.mask, self.bounds)

    def broad(self, name: str, grid: Grid):
        """A coarse layer, standardised, as a function of a window of the grid."""
        shape = tuple(size // STEP + 2 for size in grid.shape)
        knots = Grid(grid.crs, grid.transform * Affine.scale(STEP), shape)
        cells = self.stack.cells_at(*knots.to_lonlat(*np.indices(shape).reshape(2, -1)))
        values = self.stack.values(cells, [name])[name].reshape(shape)
        values = np.nan_to_num((values - np.nanmean(values)) / np.nanstd(values)).clip(-2.5, 4)
        values = _between(values, np.arange(grid.shape[1]) / STEP, axis=1)
        return lambda window: _between(values, np.arange(*window.toranges()[0]) / STEP, axis=0)

    def layer(self, name: str, seed: int) -> Path:
        layer = LAYERS[name]
        grid = Grid.from_bounds(self.bounds, layer.size, layer.crs)
        broad, land = self.broad(layer.like, grid), self.land.on_grid(grid, self.bounds)

        def pixels(window):
            field = broad(window) + layer.share * detail(window, layer.exponent, seed)
            values = np.maximum(layer.mean + layer.sd * field, 1)
            if "sea" in layer.gaps:
                values[np.isnan(land.read(window))] = layer.nodata
            if "towns" in layer.gaps:
                values[towns_and_lakes(window)] = layer.nodata
            return values

        path = self.folder / f"{name}.tif"
        return write(path, grid, pixels, layer.dtype, layer.nodata, layer.tiled)

    def land_cover(self) -> Path:
        grid = Grid.from_bounds(self.bounds, 1 / 360, DEGREES)
        land = self.land.on_grid(grid, self.bounds)

        def pixels(window):
            return np.where(np.isnan(land.read(window)), 210, land_cover(window))

        return write(self.folder / "land_cover.tif", grid, pixels, "uint8", 230, tiled=False)

    def bouguer(self) -> Path:
        grid = Grid.from_bounds(self.bounds, 1 / 30, DEGREES)
        whole = Window(0, 0, *reversed(grid.shape))
        z = 80 * (self.broad("bouguer", grid)(whole) + 0.2 * detail(whole, 3.5, seed=50))
        layer = xr.Dataset({"z": (("y", "x"), z[::-1])}, {"y": grid.y[::-1], "x": grid.x})
        layer.x.attrs["units"], layer.y.attrs["units"] = "degrees_east", "degrees_north"
        layer.to_netcdf(path := self.folder / "bouguer.grd", engine="scipy")
        return path

    def geology(self) -> tuple[Path, Path]:
        """Small ragged units with the rock and age of a real one nearby, and their classes."""
        random, grid = np.random.default_rng(0), Grid.from_bounds(self.bounds)
        real = geopandas.read_file(self.coarse.geology.path, bbox=self.bounds)
        real = real.clip(self.bounds).to_crs(ECKERT)
        land = ~np.isnan(self.land.on_grid(grid, self.bounds).read(Window(0, 0, *grid.shape[::-1])))
        rows, columns = random.choice(np.argwhere(land), UNITS, replace=False).T
        places = np.column_stack([grid.x[columns], grid.y[rows]]) + random.random((UNITS, 2))
        shapes = shapely.voronoi_polygons(shapely.multipoints(places), ordered=True).geoms
        around = shapely.buffer(shapely.points(places), 15_000, quad_segs=2)
        shapes = shapely.segmentize(shapely.intersection(list(shapes), around), 400)
        shapes = shapely.transform(shapes, lambda xy: xy + 150 * np.sin(xy[:, ::-1] / 300))
        nearby = shapely.points(places + random.normal(0, 15_000, places.shape))
        owners = real.sindex.nearest(nearby, return_all=False)[1]
        units = real.iloc[owners].reset_index(drop=True).set_geometry(list(shapes), crs=ECKERT)
        units.to_file(path := self.folder / "geology.gpkg")
        codes = units["lith"].factorize()[0] % 40 + 1
        burnt = (
            read_features("geology", path, self.bounds).on_grid(grid, self.bounds).burning(codes)
        )
        classes = self.folder / "litho.tif"
        return path, write(classes, grid, lambda it: np.nan_to_num(burnt.read(it)), "uint16", 0)


def _between(values: np.ndarray, positions: np.ndarray, axis: int) -> np.ndarray:
    first = positions.astype(int)
    share = np.expand_dims(np.float32(positions - first), 1 - axis)
    return values.take(first, axis) * (1 - share) + values.take(first + 1, axis) * share
