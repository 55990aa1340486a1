import pickle
from contextlib import nullcontext

import numpy as np
import psutil
import pytest
import rasterio
import rasterio.shutil
import shapely
import xarray as xr
from hypothesis import given, settings
from hypothesis import strategies as st
from rasterio.windows import Window

from isoscape import IsoscapeError, IsoscapeWarning, write_stack
from isoscape.rasters.source import RasterSource
from isoscape.recipe import CovariateSpec, Recipe

pytestmark = pytest.mark.filterwarnings("error::isoscape.IsoscapeWarning")

LON, LAT = np.arange(-2.75, 3, 0.5), np.arange(40.25, 45, 0.5)
LOCAL = 'LOCAL_CS["Trench",UNIT["metre",1]]'


def plane(lon=LON, lat=LAT):
    return xr.DataArray(100 * lat[:, None] + lon, {"lat": lat, "lon": lon}, ("lat", "lon"), "v")


def opened(path, **keys):
    return RasterSource.open("a", CovariateSpec(path=path, **keys))


def whole(source):
    return source.read(Window(0, 0, *source.grid.shape[::-1]))


@settings(max_examples=15)
@given(st.permutations(["lon", "lat", "time"]), st.lists(st.booleans(), min_size=5, max_size=5))
def test_netcdf_is_placed_by_its_coordinates(tmp_path_factory, order, choices):
    from_zero, backwards, southwards, classic, renamed = choices
    layer = (plane() + xr.DataArray([0, 1e4], {"time": [0, 1]})).rename("v").transpose(*order)
    layer = layer.assign_coords(lon=layer.lon % 360).sortby("lon") if from_zero else layer
    layer = layer.isel(lon=slice(None, None, 1 - 2 * backwards))
    layer = layer.isel(lat=slice(None, None, 1 - 2 * southwards))
    if renamed:
        layer.lon.attrs["units"], layer.lat.attrs["units"] = "degrees_east", "degree_N"
        layer = layer.rename(lon="a", lat="b")
    path = tmp_path_factory.mktemp("Łąka") / "a.nc"
    packing = {} if classic else {"v": {"zlib": True, "chunksizes": (2, 2, 2)}}
    layer.to_netcdf(path, engine="scipy" if classic else "h5netcdf", encoding=packing)
    source = pickle.loads(pickle.dumps(opened(path, band=2)))
    assert source.grid.transform[:6] == pytest.approx((0.5, 0, -3, 0, -0.5, 45))
    expected = plane().values[::-1] + 1e4
    for window in (Window(3, 1, 6, 5), Window(7, 3, 1, 1), Window(0, 0, 12, 10)):
        np.testing.assert_array_equal(source.read(window), expected[window.toslices()])


@pytest.mark.parametrize("kind", ["NC", "NC4C"])
@pytest.mark.parametrize("dtype", ["uint8", "int16", "float32"])
def test_netcdf_from_gdal_equals_its_geotiff(raster, tmp_path, kind, dtype):
    stored = np.arange(200).reshape(10, 20).astype(dtype)
    tiff = raster(stored, 4.1e6, 2.7e6, 1000, "EPSG:3035", nodata=150)
    with rasterio.open(tiff, "r+") as file:
        file.scales, file.offsets = (0.5,), (3,)
    rasterio.shutil.copy(tiff, tmp_path / "a.nc", driver="netCDF", format=kind)
    one, other = opened(tiff), opened(tmp_path / "a.nc")
    np.testing.assert_array_equal(whole(other), whole(one))
    places = np.array([0.5, 9]), np.array([3, 19.5])
    np.testing.assert_allclose(other.grid.to_lonlat(*places), one.grid.to_lonlat(*places))


def test_a_variable_in_a_group_with_a_missing_value(tmp_path):
    layer = plane().where(plane().lon < 0, -5).assign_attrs(missing_value=-5.0)
    layer.to_netcdf(tmp_path / "a.nc", group="rain", engine="h5netcdf")
    found = whole(opened(tmp_path / "a.nc", variable="rain/v"))
    assert (np.isnan(found) == (LON > 0)).all()
    with pytest.raises(IsoscapeError, match="has no variable 'w'; it has rain/v"):
        opened(tmp_path / "a.nc", variable="w")


@pytest.mark.parametrize(
    ("dtype", "code", "attributes"),
    [
        ("float32", -5, {"valid_min": np.float32(0)}),
        ("float64", -77.7, {"missing_value": np.float32(-77.7)}),
        ("int16", -770, {"missing_value": -77.0, "scale_factor": 0.1}),
    ],
)
def test_other_ways_to_declare_no_data(tmp_path, dtype, code, attributes):
    layer = plane().where(plane().lon < 0, code).astype(dtype).assign_attrs(attributes)
    layer.to_netcdf(tmp_path / "a.nc", engine="scipy", encoding={"v": {"_FillValue": None}})
    assert (np.isnan(whole(opened(tmp_path / "a.nc"))) == (LON > 0)).all()


@pytest.mark.parametrize(
    "coordinates",
    [
        {"a": ("a", LON, {"long_name": "Longitude"}), "b": ("b", LAT, {"long_name": "Latitude"})},
        {"lon": ("a", LON), "lat": ("b", LAT)},
        {"a": ("a", -LON, {"units": "degrees_west"}), "lat": ("b", LAT)},
        {"lon": ("a", np.radians(LON), {"units": "radians"}), "lat": ("b", LAT)},
    ],
)
def test_axes_by_other_names_and_units(tmp_path, coordinates):
    layer = xr.DataArray(plane().values.T, coordinates, ("a", "b"), "v")
    layer.to_netcdf(tmp_path / "a.nc", engine="scipy")
    source = opened(tmp_path / "a.nc")
    assert source.grid.transform[:6] == pytest.approx((0.5, 0, -3, 0, -0.5, 45))
    np.testing.assert_array_equal(whole(source), plane()[::-1])


@pytest.mark.parametrize(
    "axes", [{"lat": 40 + np.arange(9.0) ** 2 / 9}, {"lon": LON[[0, 1, 2, 9]]}]
)
def test_uneven_axes_are_refused(tmp_path, axes):
    plane(**axes).to_netcdf(tmp_path / "a.nc", engine="scipy")
    with pytest.raises(IsoscapeError, match=f"'{next(iter(axes))}' is not evenly spaced"):
        opened(tmp_path / "a.nc")


@pytest.mark.parametrize("mosaic", [False, True])
@pytest.mark.parametrize("kind", ["NC", "NC4", "ENVI", "EHdr", "GTiff", "AAIGrid"])
@pytest.mark.parametrize("side", [20, 150])
def test_a_file_cut_short_is_refused(raster, tmp_path, kind, mosaic, side):
    path = given_path = tmp_path / ("short.nc" if kind.startswith("NC") else "short.dat")
    options = {"driver": "netCDF", "format": kind} if kind.startswith("NC") else {"driver": kind}
    rasterio.shutil.copy(raster(np.ones((side, side), "float32"), 0, 50, 0.1), path, **options)
    if mosaic:
        rasterio.shutil.copy(path, given_path := tmp_path / "mosaic.vrt", driver="VRT")
    assert (whole(opened(given_path)) == 1).all()
    path.write_bytes(path.read_bytes()[: path.stat().st_size * 3 // 4])
    with pytest.raises(IsoscapeError, match=r"covariates\.a: .*cut short"):
        whole(opened(given_path))


@pytest.mark.parametrize(
    ("dtype", "tag", "code"),
    [
        ("uint8", None, 255),
        ("uint8", 0, 255),
        ("uint16", None, 65535),
        ("uint16", None, 65534),
        ("int16", None, -32767),
        ("int16", -32768, -9999),
        ("int32", None, -(2**31)),
        ("float32", None, 2**31 - 1),
        ("float32", None, -999),
        ("float32", np.nan, -9999),
        ("float32", np.nan, 9.97e36),
        ("float64", None, 65535),
        ("float32", None, 1e20),
        ("float32", None, -99.9),
        ("int16", None, 9999),
        ("int16", None, -99),
    ],
)
def test_an_undeclared_fill_code_is_no_data(raster, dtype, tag, code):
    source = opened(raster(np.array([[3, code, 90]], dtype), 0, 50, 1, nodata=tag))
    with pytest.warns(IsoscapeWarning, match="taken as no data"):
        np.testing.assert_array_equal(whole(source), [[3, np.nan, 90]])
    assert np.isnan(whole(source)).sum() == 1, "and it is remarked on once"


@pytest.mark.parametrize(("ends", "tag"), [((-3000, 3000), None), ((-11000, 1000), -32768)])
def test_a_code_among_real_values_is_a_value_in_every_window(raster, ends, tag):
    relief = np.arange(*ends, dtype="int16").reshape(-1, 100)
    source = opened(raster(relief, 0, 50, 0.1, nodata=tag))
    row, column = np.argwhere(relief == -999)[0].tolist()
    assert source.read(Window(column, row, 1, 1)) == -999
    np.testing.assert_array_equal(whole(source), relief)


@pytest.mark.parametrize("size", [0.1, 0.01])
def test_large_class_codes_stay_distinct(raster, stack_of, size):
    codes = 20_000_001 + np.arange(6, dtype="int32")
    pixels = np.tile(codes.repeat(round(1 / size)), (round(1 / size), 1))
    layer = {"path": raster(pixels, 0, 1, size), "categorical": True}
    stack = stack_of((0, 0, 6, 1), {"resolution": 10_000}, a=layer)
    assert stack.at(np.arange(6) + 0.5, [0.5] * 6)["a"].tolist() == codes.tolist()
    assert set(codes.tolist()) <= set(stack.dataset()["a"].values.ravel().tolist())


def test_an_engineering_crs_is_refused(raster, vector, stack_of):
    with pytest.raises(IsoscapeError, match=r"covariates\.a: .*local or unknown CRS"):
        opened(raster(np.ones((2, 2)), 0, 50, 1, LOCAL))
    outline = vector([shapely.box(0, 0, 1, 1)], LOCAL)
    with pytest.raises(IsoscapeError, match=r"region\.mask: .*local or unknown CRS"):
        stack_of((0, 0, 1, 1), {"mask": outline}, a={"path": raster(np.ones((2, 2)), 0, 2, 1)})


def test_no_file_stays_open(raster, stack_of, tmp_path):
    paths = [raster(np.ones((9, 9)), -3, 45, 1), tmp_path / "classic.nc", tmp_path / "hdf5.nc"]
    plane().to_netcdf(paths[1], engine="scipy")
    plane().to_netcdf(paths[2], engine="h5netcdf")
    stack = stack_of((0, 41, 1, 42), **{path.stem: {"path": path} for path in paths})
    assert stack.at([0.5], [41.5]).notna().all(axis=None)
    assert not {it.path for it in psutil.Process().open_files()} & set(map(str, paths))


@pytest.mark.parametrize(
    ("dtype", "tag", "values", "codes"),
    [
        ("uint8", 255, np.arange(10, 30), [250, 254]),
        ("uint8", None, np.arange(0, 100, 5), [249, 253]),
        ("int16", 32767, np.arange(3000, 5000, 100), [32762, 32766]),
        ("uint16", 65535, np.arange(0, 30_000, 1500), [65529, 65533]),
        ("float32", None, np.linspace(0.705, 0.74, 20), [0]),
        ("int16", -9999, np.arange(2700, 2900, 10), [0]),
    ],
)
def test_further_fill_codes_are_no_data_with_a_remark(raster, dtype, tag, values, codes):
    path = raster(np.tile([*values, *codes], (20, 1)).astype(dtype), 0, 50, 0.1, nodata=tag)
    with pytest.warns(IsoscapeWarning, match="looks like a fill code") as caught:
        found = whole(opened(path))
    assert len(caught) == len(codes)
    np.testing.assert_allclose(found[0], [*values, *[np.nan] * len(codes)], rtol=1e-6)
    np.testing.assert_array_equal(whole(opened(path, nodata=codes)), found)


@pytest.mark.parametrize("dtype", ["i2", "u2", "i4", "u4", "i8", "u8"])
@pytest.mark.parametrize("short_of_the_end", [0, 1])
def test_the_end_of_any_whole_type_is_a_fill_code(raster, dtype, short_of_the_end):
    row = np.array([*range(100, 120), np.iinfo(dtype).max - short_of_the_end], dtype)
    with pytest.warns(IsoscapeWarning, match="looks like a fill code"):
        found = whole(opened(raster(np.tile(row, (20, 1)), 0, 50, 0.1), scale=0.5, offset=1))
    np.testing.assert_array_equal(found[0], [*np.arange(51, 61, 0.5), np.nan])


@pytest.mark.parametrize(
    "values", [np.arange(255), [0, 1], [0, 5, 6], np.linspace(0, 9, 50), np.linspace(-5, 5, 11)]
)
def test_a_zero_or_a_high_byte_among_its_like_is_a_value(raster, values):
    pixels = np.tile(values, (20, 1)).astype("uint8" if len(values) == 255 else "float32")
    assert np.isfinite(whole(opened(raster(pixels, 0, 50, 0.1, nodata=255)))).all()


def test_a_colour_table_means_classes_unless_it_is_a_ramp(raster, stack_of):
    path, bounds = raster(np.tile(np.uint8([10, 90]), (10, 5)), 2, 47, 0.1), (2.1, 46.1, 2.9, 46.9)

    def colour(table):
        with rasterio.open(path, "r+") as file:
            file.write_colormap(1, table)

    colour({10: (255, 0, 0), 90: (0, 90, 0)})
    with pytest.warns(IsoscapeWarning, match="is taken as classes"):
        stack = stack_of(bounds, a={"path": path})
    assert {*stack.at(np.linspace(2.2, 2.8, 50), [46.5] * 50)["a"]} == {10, 90}
    assert stack_of(bounds, a={"path": path, "categorical": False}).categorical == ()
    colour({value: (value, value, 255 - value) for value in range(256)})
    assert stack_of(bounds, a={"path": path}).categorical == ()


def test_a_layer_that_misses_the_region_is_refused(raster, stack_of, tmp_path):
    with pytest.raises(IsoscapeError, match=r"covariates\.a: .* covers \[46, 2, 47, 3\]"):
        stack_of((2, 46, 3, 47), a={"path": raster(np.ones((10, 10)), 46, 3, 0.1)})
    empty = {"a": {"path": raster(np.full((10, 10), np.nan), 2, 47, 0.1)}}
    with pytest.raises(IsoscapeError, match="layer a has no value anywhere"):
        write_stack(Recipe(region={"bounds": (2, 46, 3, 47)}, covariates=empty), tmp_path / "out")


@pytest.mark.parametrize(
    ("bounds", "crs", "lat"),
    [
        ((178, -18, -178, -15), "+proj=eck4 +lon_0=180", -16.87),
        ((-180, 80, 180, 90), "EPSG:3413", 85),
    ],
)
def test_the_position_has_no_seam(raster, stack_of, bounds, crs, lat):
    world = {"path": raster(np.ones((180, 360)), -180, 90, 1)}
    stack = stack_of(bounds, {"crs": crs}, derived=True, a=world)
    lon = np.arange(-180, 180.01, 0.05) if lat > 0 else np.array([179.95, 179.99, -179.99, -179.95])
    positions = stack.at(lon, 0 * lon + lat).filter(like="position")
    assert positions.shape[1] == 4
    assert 0 < positions.diff().abs().max(axis=None) < 0.06


@pytest.mark.parametrize(
    ("dtype", "nodata", "low", "high", "code", "is_kept"),
    [
        ("float32", -9999, 70, 95, 0, True),
        ("uint8", 255, 60, 100, 0, True),
        ("uint8", 0, 10, 100, 250, True),
        ("uint8", None, 0, 0, 255, True),
        ("uint8", 0, 0, 0, 255, True),
        ("float32", -9999, -11, -6, 0, False),
        ("float32", None, 600, 1500, 0, False),
        ("float32", None, 0.708, 0.718, -1, False),
    ],
)
def test_a_number_apart_from_the_rest(raster, stack_of, dtype, nodata, low, high, code, is_kept):
    values = np.random.default_rng(0).uniform(low, high, (10, 10)).astype(dtype)
    values[:, :4] = code
    path = raster(values, 2, 47, 0.1, nodata=nodata)
    fate = "is kept as a value" if is_kept else "is taken as no data"
    with nullcontext() if code > 0 else pytest.warns(IsoscapeWarning, match=fate):
        stack = stack_of((2.1, 46.1, 2.9, 46.9), a={"path": path, "fill_km": 0})
        found = stack.at([2.15], [46.5])["a"]
    np.testing.assert_allclose(found, [code if is_kept else np.nan], atol=1e-3)


def test_a_grid_of_r_with_a_space_after_its_type(stack_of, tmp_path):
    values = np.arange(12, dtype="<f4").reshape(3, 4) + 100
    values.tofile(tmp_path / "rain.gri")
    (tmp_path / "rain.grd").write_bytes(
        b"[general]\r\ncreator=R package 'raster'\r\n[georeference]\r\nnrows=3\r\nncols=4\r\n"
        b"xmin=0\r\nymin=0\r\nxmax=4\r\nymax=3\r\nprojection=+proj=longlat +datum=WGS84\r\n"
        b"[data]\r\ndatatype=FLT4S \r\nbyteorder=little\r\nnbands=1\r\nbandorder=BIL\r\n"
    )
    region = {"crs": "EPSG:4326", "resolution": 1}
    stack = stack_of((0, 0, 4, 3), region, rain={"path": tmp_path / "rain.grd"})
    np.testing.assert_array_equal(stack.dataset(2)["rain"], values)
    assert stack.raster_files == (str(tmp_path / "rain.grd"), str(tmp_path / "rain.gri"))
