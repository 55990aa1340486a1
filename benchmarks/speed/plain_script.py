"""The baseline of six_maps.py: an isoscape from rioxarray, scikit-learn and quantile-forest.

    python -m benchmarks.speed.plain_script RECIPE OUTPUT

It is what a careful user would write: it reads only the window that it needs, fits one forest,
predicts land cells only, in batches, and uses every core. Only the bedrock model's table and the
forest's default settings are isoscape's.
"""

import sys
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import geopandas
import joblib
import numpy as np
import pandas as pd
import quantile_forest
import rasterio.features
import rasterio.transform
import rasterio.warp
import rioxarray
import shapely
import xarray as xr
from rasterio.enums import Resampling
from scipy.ndimage import distance_transform_edt
from sklearn.ensemble import RandomForestRegressor

from isoscape.bedrock import LAYERS, model_units
from isoscape.forest.fitting import ForestSettings
from isoscape.recipe import read_recipe

CORES = joblib.cpu_count()
recipe, output = read_recipe(sys.argv[1]), Path(sys.argv[2])
region, crs, size = recipe.region, recipe.region.crs, recipe.region.resolution
edges = np.array(rasterio.warp.transform_bounds(4326, crs, *region.bounds)) / size
(left, bottom), (right, top) = np.floor(edges[:2]), np.ceil(edges[2:])
shape = (int(top - bottom), int(right - left))
transform = rasterio.transform.from_origin(left * size, top * size, size, size)
around = tuple(np.add(region.bounds, [-8, -4, 8, 4]))


def filled(values, km):
    if not np.isnan(values).any():
        return values
    cells, nearest = distance_transform_edt(np.isnan(values), return_indices=True)
    return np.where(cells * size <= km * 1000, values[tuple(nearest)], np.nan)


def burnt(frame):
    shapes = (frame if frame.crs == crs else frame.clip(around).sort_index().to_crs(crs)).geometry
    pairs = zip(shapes, shapes.index, strict=True)
    return rasterio.features.rasterize(pairs, shape, np.nan, transform=transform, dtype="float32")


def warped(spec):
    layer = rioxarray.open_rasterio(
        spec.path, masked=True, variable=spec.variable, decode_times=False
    )
    layer = (layer[spec.variable] if isinstance(layer, xr.Dataset) else layer)[(spec.band or 1) - 1]
    layer = layer.rio.write_crs(spec.crs or layer.rio.crs)
    if layer.rio.crs.is_geographic and layer.x.max() > 181:
        layer = layer.assign_coords(x=(layer.x + 180) % 360 - 180).sortby("x")
    box = rasterio.warp.transform_bounds(4326, layer.rio.crs, *around)
    layer = layer.sel(x=slice(box[0], box[2]), y=slice(box[3], box[1])).load()
    layer = layer.rio.write_transform(layer.rio.transform(recalc=True))
    method = Resampling.nearest if spec.categorical else Resampling.bilinear
    if abs(layer.rio.resolution()[1]) * (111_195 if layer.rio.crs.is_geographic else 1) <= size / 2:
        method = Resampling.mode if spec.categorical else Resampling.average
    values = layer.rio.reproject(crs, shape=shape, transform=transform, resampling=method).values
    values = filled(values * (spec.scale or 1), spec.fill_km or region.fill_km)
    return (np.log(values) if spec.transform else values).astype("float32")


files = {name: spec for name, spec in recipe.covariates.items() if spec.path}
with ThreadPoolExecutor(CORES) as pool:
    layers = dict(zip(files, pool.map(warped, files.values()), strict=True))
for name, spec in recipe.covariates.items():
    if spec.ratio:
        layers[name] = layers[spec.ratio[0]] / layers[spec.ratio[1]]
box = geopandas.GeoSeries([shapely.box(*around).segmentize(1)], crs=4326)
geology = geopandas.read_file(recipe.geology.path, bbox=box)
units = model_units(geology, recipe.geology)
unit = filled(burnt(geology[units["problem"] == ""]), region.fill_km)
for name in LAYERS:
    layers[name] = np.float32([*units[name], np.nan])[np.nan_to_num(unit, nan=-1).astype(int)]
stack = np.stack(list(layers.values()), axis=-1)

sites = pd.read_csv(recipe.samples.path).groupby(["lon", "lat"])["sr87_sr86"].median().reset_index()
x, y = rasterio.warp.transform(4326, crs, sites["lon"], sites["lat"])
features = stack[rasterio.transform.rowcol(transform, x, y)]
usable = np.isfinite(features).all(axis=1)
ratios, settings = sites["sr87_sr86"][usable], ForestSettings(recipe.model.trees)
forest = quantile_forest.RandomForestQuantileRegressor(
    settings.trees,
    max_features=settings.share_of(features.shape[1]),
    min_samples_leaf=settings.smallest_leaf,
    n_jobs=CORES,
).fit(features[usable], (ratios - ratios.mean()) / ratios.std())
forest.set_params(n_jobs=1)


def predict(cells):
    quantiles = forest.predict(cells, [0.025, 0.1587, 0.5, 0.8413, 0.975])
    return np.column_stack([RandomForestRegressor.predict(forest, cells), quantiles])


land = np.isfinite(burnt(geopandas.read_file(region.mask))) & np.isfinite(stack).all(axis=-1)
with ThreadPoolExecutor(CORES) as pool:
    results = np.vstack(list(pool.map(predict, np.array_split(stack[land], land.sum() // 20_000))))
mean, lower, lower68, median, upper68, upper = results.T * ratios.std() + ratios.mean()
maps = {"mean": mean, "median": median, "sd": (upper68 - lower68) / 2}
maps |= {"lower95": lower, "upper95": upper, "width95": upper - lower}
output.mkdir(exist_ok=True)
for name, values in maps.items():
    plane = np.full(shape, np.nan, "float32")
    plane[land] = values
    array = xr.DataArray(plane, dims=("y", "x")).rio.write_crs(crs).rio.write_transform(transform)
    array.rio.write_nodata(np.nan).rio.to_raster(
        output / f"{name}.tif", driver="COG", compress="deflate", predictor="yes", num_threads=CORES
    )
