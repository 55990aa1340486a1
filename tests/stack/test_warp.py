import pickle
import statistics

import numpy as np
import pyproj
import pytest
import rasterio
import xarray as xr
from affine import Affine
from rasterio.enums import Resampling
from rasterio.vrt import WarpedVRT
from rasterio.windows import Window
from scipy import ndimage

from isoscape import Grid, IsoscapeError, IsoscapeWarning, Stack
from isoscape.rasters.source import RasterSource
from isoscape.recipe import CovariateSpec, Recipe
from isoscape.stack.warp.sampling import Blocks
from isoscape.stack.warp.shores import Shores

ALPS = (9, 46, 10, 47)
NO_FILL = {"fill_km": 0}


def noise(*shape):
    return np.random.default_rng(0).normal(size=shape).astype(np.float32)


def values(stack, name="a", chunk=512):
    return stack.dataset(chunk)[name].values


@pytest.mark.parametrize("method", ["nearest", "bilinear"])
@pytest.mark.parametrize(
    "place", [(8, 48, 0.05, "EPSG:4326"), (4.15e6, 2.75e6, 3000, "EPSG:3035")], ids=str
)
def test_values_equal_gdal_with_an_exact_transform(raster, stack_of, method, place):
    path = raster(noise(90, 90), *place)
    stack = stack_of(ALPS, a={"path": path, "categorical": method == "nearest"})
    grid = stack.grid
    target = {"crs": grid.crs, "transform": grid.transform, "resampling": Resampling[method]}
    target |= {"height": grid.shape[0], "width": grid.shape[1], "XSCALE": 1, "YSCALE": 1}
    with rasterio.open(path) as source, WarpedVRT(source, tolerance=1e-9, **target) as warped:
        np.testing.assert_allclose(values(stack), warped.read(1), atol=1e-5)


def test_no_layer_depends_on_the_chunks_or_on_how_a_cell_is_reached(raster, stack_of, centres):
    holed = np.where(noise(90, 90) > -0.3, np.nan, noise(90, 90)[::-1])
    coarse = raster(holed, 4.15e6, 2.75e6, 3000, "EPSG:3035", "coarse.tif")
    fine = raster(np.round(noise(500, 700)), 8.7, 47.1, 0.0025, name="fine.tif")
    stack = stack_of(
        ALPS,
        bilinear={"path": coarse, "fill_km": 2},
        nearest={"path": coarse, "categorical": True},
        average={"path": fine},
        mode={"path": fine, "categorical": True},
        around={"mean_of": "bilinear", "radius_km": 8},
        ratio={"ratio": ["around", "average"], "transform": "log"},
    )
    whole = stack.dataset(1000).compute()
    assert all(whole[name].notnull().mean() > 0.3 for name in stack.names)
    for chunk in (37, stack.grid.shape[1] - 1):
        xr.testing.assert_equal(stack.dataset(chunk).compute(), whole)
    lon, lat = (axis.ravel()[::53] for axis in centres(stack.grid))
    for name, column in stack.at(lon, lat).items():
        np.testing.assert_array_equal(column, whole[name].values.ravel()[::53])


def test_a_fine_source_is_averaged_or_voted_on(raster, stack_of):
    grid = Grid.from_bounds((0, 0, 0.2, 0.2))
    rows, columns = grid.shape
    pixels = noise(rows * 5, columns * 5)
    pixels[0, :3] = np.nan
    classes = np.full(pixels.shape, 7, np.uint8)
    classes[2::5], classes[:, 2::5] = 3, 3  # the centre's class, but 9 pixels of 25
    place = (grid.transform.c, grid.transform.f, 200, "ESRI:54012")
    stack = stack_of(
        (0, 0, 0.2, 0.2),
        a={"path": raster(pixels, *place)},
        b={"path": raster(classes, *place, name="b.tif"), "categorical": True},
    )
    expected = np.nanmean(pixels.reshape(rows, 5, columns, 5), axis=(1, 3))
    np.testing.assert_allclose(values(stack), expected, atol=1e-6)
    assert (values(stack, "b") == 7).all()


def test_the_mode_is_the_commonest_class_and_of_equals_the_first(raster, stack_of):
    grid = Grid.from_bounds((0, 0, 0.3, 0.3))
    rows, columns = grid.shape
    classes = np.random.default_rng(0).choice(4, (rows, columns, 16), p=[0.3, 0.4, 0.2, 0.1])
    classes[3, 3] = 0
    pixels = classes.reshape(rows, columns, 4, 4).swapaxes(1, 2).reshape(4 * rows, 4 * columns)
    place = (grid.transform.c, grid.transform.f, 250, "ESRI:54012")
    layer = {"path": raster(pixels.astype(np.uint8), *place, nodata=0), "categorical": True}
    expected = [statistics.mode([*it[it > 0]] or [np.nan]) for it in classes.reshape(-1, 16)]
    found = values(stack_of((0, 0, 0.3, 0.3), NO_FILL, a=layer))
    np.testing.assert_array_equal(found.ravel(), expected)


def test_a_coarse_source_s_blocks_join_up(raster):
    spec = CovariateSpec(path=raster(noise(180, 360), -180, 90, 1))
    source = RasterSource.open("a", spec)
    blocks = pickle.loads(pickle.dumps(Blocks(source)))
    for corner, size in np.random.default_rng(0).integers([[-200], [1]], 600, (30, 2, 2)):
        window = Window(*corner.tolist(), *size.tolist())
        np.testing.assert_array_equal(blocks.read(window), source.read(window))


@pytest.mark.parametrize("bounds", [(-4, 40, 4, 44), (177, -19, -178, -16), (-180, -90, 180, 90)])
@pytest.mark.parametrize("lon", [np.arange(360.0), np.arange(-180, 181.0)], ids=["0..360", "nodes"])
def test_longitudes_wrap_without_a_seam(tmp_path, stack_of, centres, bounds, lon):
    lat = np.arange(-90, 91.0)
    field = np.sin(np.radians(lon + 40)) + lat[:, None] / 90
    coordinates = {
        "lat": ("lat", lat, {"units": "degrees_north"}),
        "lon": ("lon", lon, {"units": "degrees_east"}),
    }
    layers = {"wave": (("lat", "lon"), field), "other": (("lat", "lon"), -field)}
    xr.Dataset(layers, coordinates).to_netcdf(tmp_path / "a.nc", engine="scipy")
    spec = {"path": tmp_path / "a.nc", "variable": "wave", "crs": "EPSG:4326"}
    region = {"resolution": 100_000 if bounds[0] == -180 else 10_000, **NO_FILL}
    stack = stack_of(bounds, region, a=spec)
    found, (x, y) = values(stack, chunk=200), centres(stack.grid)
    west, south, east, north = bounds
    with np.errstate(invalid="ignore"):
        inside = ((x - west) % 360 <= (east - west - 1e-9) % 360) & (y >= south) & (y <= north)
    expected = np.sin(np.radians(x[inside] + 40)) + y[inside] / 90
    np.testing.assert_allclose(found[inside], expected, atol=5e-5)
    if bounds[0] == -180:
        assert np.isfinite(found).sum() == 51_264, "land must not repeat beyond the outline"


def test_homolosine_is_right_on_both_sides_of_its_cut(raster, stack_of, centres):
    crs = "+proj=igh +datum=WGS84"
    x, y = np.meshgrid(-7e6 + 5000 * (np.arange(1200) + 0.5), 6e6 - 5000 * (np.arange(400) + 0.5))
    lon = pyproj.Transformer.from_crs(crs, "EPSG:4326", always_xy=True).transform(x, y)[0]
    path = raster(lon.astype(np.float32), -7e6, 6e6, 5000, crs)
    for resolution in (5000, 20_000):
        stack = stack_of((-42, 44, -38, 46), {"resolution": resolution}, a={"path": path})
        np.testing.assert_allclose(values(stack), centres(stack.grid)[0], atol=0.15)


def test_each_band_is_masked_and_then_scaled_once(raster, stack_of):
    stored = np.full((2, 4, 4), 100, np.int16)
    stored[:, :, :2] = -32768
    path = raster(stored, 7.5, 48, 1, nodata=-32768)
    with rasterio.open(path, "r+") as file:
        file.scales, file.offsets = (0.1, 0.01), (5, -5)
    with pytest.warns(IsoscapeWarning, match="scale 2 replaces the file's own 0.1"):
        stack = stack_of(
            ALPS,
            NO_FILL,
            a={"path": path, "band": 1},
            b={"path": path, "band": 2},
            c={"path": path, "band": 1, "scale": 2, "transform": "log"},
        )
    found = stack.at([9.3, 9.6], [46.5, 46.5])
    np.testing.assert_allclose(found, [[np.nan] * 3, [15, -4, np.log(205)]], rtol=1e-6)


def test_an_undeclared_nodata_value_is_kept_out(raster, stack_of):
    path = raster(np.float32([[-9999, 2, np.inf, 77]]), 9, 47, 0.25)
    points = ([9.1, 9.3, 9.6, 9.9], [46.9] * 4)
    with pytest.warns(IsoscapeWarning, match="-9999, which looks like a fill code"):
        found = stack_of(ALPS, NO_FILL, a={"path": path}).at(*points)
    np.testing.assert_array_equal(found["a"], [np.nan, 2, np.nan, 77])
    found = stack_of(ALPS, NO_FILL, a={"path": path, "nodata": 77, "categorical": True}).at(*points)
    np.testing.assert_array_equal(found["a"], [-9999, 2, np.nan, np.nan])


def test_only_the_needed_pixels_are_read(tmp_path, stack_of, monkeypatch):
    path, transform = tmp_path / "world.tif", Affine(0.009, 0, 0, 0, -0.009, 90)
    profile = {"tiled": True, "sparse_ok": True, "nodata": 255}
    rasterio.open(
        path, "w", "GTiff", 40_000, 20_000, 1, "EPSG:4326", transform, "uint8", **profile
    ).close()
    windows, read = [], RasterSource._read
    monkeypatch.setattr(RasterSource, "_read", lambda *it: windows.append(it[1]) or read(*it))
    stack = stack_of((-0.5, 45, 0.5, 46), NO_FILL, a={"path": path}, unused={"path": path})
    dataset = stack.dataset()
    assert not windows
    dataset["a"].compute()
    assert sum(it.height * it.width for it in windows) < 1.3 * 111 * 111
    windows.clear()
    stack.at([-120, 10, 150], [40, 50, -30])
    assert sum(it.height * it.width for it in windows) == 2 * 3 * 9


def test_the_task_count_depends_on_the_target_grid_only(raster, stack_of):
    paths = [raster(noise(n, n), 8, 48, 3 / n, name=f"{n}.tif") for n in (3, 600)]
    graphs = [stack_of(ALPS, a={"path": it}).dataset(64)["a"].data.dask for it in paths]
    assert len(graphs[0]) == len(graphs[1]) == 2 * 4 + 1


def test_a_neighbourhood_is_a_circle_on_the_ground(raster, stack_of):
    east = np.float32(np.arange(400) >= 200)[None].repeat(200, 0)
    step = {"path": raster(east, 118, 66, 0.01)}
    stack = stack_of((119, 64.5, 121, 65.5), a=step, b={"mean_of": "a", "radius_km": 25})
    km = np.array([-32, -12.5, 0, 12.5, 32])
    found = stack.at(120 + km / (111.195 * np.cos(np.radians(65))), [65] * 5)["b"]
    beyond_half_radius = 1 / 3 - np.sqrt(3) / (4 * np.pi)
    expected = [0, beyond_half_radius, 0.5, 1 - beyond_half_radius, 1]
    np.testing.assert_allclose(found, expected, atol=0.03)


@pytest.mark.parametrize(
    ("spec", "message"),
    [
        ({"crs": None}, "has no CRS; state it"),
        ({"size": 1000}, "is not in degrees"),
        ({"bands": 3}, "has 3 bands; choose one"),
        ({"keys": {"band": 2}}, "has no band 2"),
        ({"keys": {"variable": "z"}}, "has no variable 'z'"),
        ({"size": 0.0001, "keys": {"fill_km": 100}}, "set its fill_km to 27.8 or less"),
    ],
)
def test_a_raster_that_cannot_be_used_is_refused_by_name(raster, stack_of, spec, message):
    place = (9, 47, spec.get("size", 0.5), spec.get("crs", "EPSG:4326"))
    path = raster(noise(spec.get("bands", 1), 2, 2), *place)
    with pytest.raises(IsoscapeError, match=f"covariates.a: .*{message}"):
        stack_of(ALPS, a={"path": path, **spec.get("keys", {})})


@pytest.mark.parametrize(
    ("covariates", "message"),
    [
        ({"b": {"ratio": ["b", "b"]}}, "derived from itself"),
        ({"b": {"mean_of": "rain", "radius_km": 5}}, "'rain' is not a layer of amounts"),
        ({"Lat": {"ratio": ["b", "b"]}}, "uses that name itself"),
    ],
)
def test_layers_that_cannot_be_derived_are_refused(covariates, message):
    with pytest.raises(IsoscapeError, match=message):
        Stack.from_recipe(Recipe(region={"bounds": ALPS}, covariates=covariates))


def test_fine_layers_get_their_surroundings_by_default(raster, stack_of):
    fine = {"path": raster(np.ones((60, 60), np.float32), 8, 48, 0.05)}
    coarse = {"path": raster(noise(6, 6), 8, 48, 0.5, name="coarse.tif")}
    stack = stack_of(ALPS, derived=True, a=fine, b=coarse, c={**fine, "categorical": True})
    found = stack.at([9.25], [46.5]).iloc[0][list(stack.derived)]
    expected = {"a_25km": 1, "position_east": 9.25, "position_north": 46.5}
    expected |= {"position_northeast": 55.75, "position_southeast": -37.25}
    assert found.to_dict() == pytest.approx(expected, abs=0.02)


def test_a_shore_from_blocks_is_the_valid_pixels_beside_a_gap(raster):
    pixels = noise(360, 720)
    pixels[np.random.default_rng(1).random(pixels.shape) < 0.05] = np.nan
    source = RasterSource.open("a", CovariateSpec(path=raster(pixels, -180, 90, 0.5)))
    shores = pickle.loads(pickle.dumps(Shores(source)))
    slivers = [[[256, 0], [2, 9]], [[257, 0], [1, 9]], [[0, 256], [9, 1]]]
    drawn = np.random.default_rng(0).integers([[-200], [3]], 600, (30, 2, 2))
    for corner, size in np.vstack([slivers, drawn]):
        gap = np.isnan(read := source.read(window := Window(*corner.tolist(), *size.tolist())))
        touching = (ndimage.binary_dilation(gap, np.ones((3, 3))) & ~gap)[1:-1, 1:-1]
        places = np.argwhere(touching) + corner[::-1] + 1
        expected = np.column_stack([places, read[1:-1, 1:-1][touching]]).tolist()
        shore = shores.around([window])
        found = np.column_stack([*shore.pixels(), shore.values])
        inside = (found[:, :2] > corner[::-1]) & (found[:, :2] < (corner + size - 1)[::-1])
        assert sorted(found[inside.all(axis=1)].tolist()) == expected


def test_a_closed_stack_fills_from_its_file_as_that_is_now(raster, stack_of):
    pixels = np.where(np.arange(100) < 50, 1, np.nan) * np.ones((100, 1), np.float32)
    stack = stack_of((5, 47, 6, 48), a={"path": raster(pixels, 5, 48, 0.01), "transform": "log"})
    assert stack.at([5.2, 5.53], [47.5, 47.5])["a"].tolist() == [0, 0]
    stack.close()
    raster(np.e * pixels, 5, 48, 0.01)
    assert stack.at([5.2, 5.53], [47.5, 47.5])["a"].tolist() == pytest.approx([1, 1])
