"""Each kind of entry, from the server to the stack, on a small file in its source's format."""

import struct
from datetime import UTC, datetime

import geopandas as gpd
import numpy as np
import pandas as pd
import pyproj
import pytest
import rasterio
import shapely
import xarray as xr
from rasterio.transform import from_origin

from isoscape import IsoscapeError, Stack, fetch
from isoscape.catalogue.cache import download_path
from isoscape.catalogue.recipes import find_recipe
from isoscape.recipe.entries import entries
from isoscape.samples import read_samples
from tests.mirror import running

HOMOLOSINE = "+proj=igh +datum=WGS84"
CLAY_FOLDER = "https://files.isric.org/soilgrids/latest/data/clay/"
WORLD = from_origin(-180, 90, 0.25, 0.25)
LON, LAT = np.meshgrid(np.arange(-179.875, 180, 0.25), np.arange(89.875, -90, -0.25))


def write_raster(path, values, transform=WORLD, crs="EPSG:4326", scale=1, offset=0, **profile):
    path.parent.mkdir(exist_ok=True)
    height, width = values.shape
    place = {"crs": crs, "transform": transform, "height": height, "width": width}
    with rasterio.open(path, "w", count=1, dtype=values.dtype, **place, **profile) as file:
        file.scales, file.offsets = [scale], [offset]
        file.write(values, 1)
    return path


@pytest.fixture
def read(recipe):
    """An entry's values at some places, on a grid of degrees whose cells centre on them."""

    def at(name, lon, lat, bounds=(0, 45, 4, 48)):
        region = 'crs = "EPSG:4326"\nresolution = 0.2'
        local = fetch(recipe(f'[covariates.layer]\ncatalogue = "{name}"', bounds, region))
        return Stack.from_recipe(local).at(lon, lat)["layer"].to_numpy()

    return at


def homolosine_clay():
    """Clay of 30 + lon / 4 + lat / 2 percent, in g/kg, with the interruptions left empty."""
    transform = from_origin(-8e6, 7.6e6, 10_000, 10_000)
    x, y = np.meshgrid(
        -8e6 + 10_000 * (np.arange(1000) + 0.5), 7.6e6 - 10_000 * (np.arange(300) + 0.5)
    )
    lon, lat = pyproj.Proj(HOMOLOSINE)(x, y, inverse=True)
    clay = np.where(np.isfinite(lon), 300 + 2.5 * lon + 5 * lat, -32768)
    return clay.round().astype("int16"), transform


def test_soilgrids_across_the_cut_in_its_projection(mirror, read, tmp_path):
    clay, transform = homolosine_clay()
    path = write_raster(tmp_path / "clay.tif", clay, transform, HOMOLOSINE, tiled=True)
    mirror.serve("soilgrids-clay-1km", path)
    lon, lat = np.array([-44.1, -40.5, -39.5, -36.1]), np.array([61.1, 62.1, 62.1, 63.1])
    found = read("soilgrids-clay-1km", lon, lat, bounds=(-45, 60, -35, 64))
    np.testing.assert_allclose(found, 30 + lon / 4 + lat / 2, atol=0.06)


@pytest.fixture
def mosaic(mirror, tmp_path):
    """SoilGrids at 250 m: a VRT of tiles that lie in a folder beside it."""
    clay, transform = homolosine_clay()
    sources = ""
    for left in (0, 500):
        part = clay[:, left : left + 500]
        name = f"clay_5-15cm_mean/tile_{left}.tif"
        corner = from_origin(transform.c + left * transform.a, transform.f, 10_000, 10_000)
        mirror.files[CLAY_FOLDER + name] = write_raster(tmp_path / name, part, corner, HOMOLOSINE)
        sources += f"""<SimpleSource><SourceFilename relativeToVRT="1">./{name}</SourceFilename>
            <SourceBand>1</SourceBand><SourceProperties RasterXSize="500" RasterYSize="300"
            DataType="Int16" BlockXSize="500" BlockYSize="10"/>
            <SrcRect xOff="0" yOff="0" xSize="500" ySize="300"/>
            <DstRect xOff="{left}" yOff="0" xSize="500" ySize="300"/></SimpleSource>"""
    text = f"""<VRTDataset rasterXSize="1000" rasterYSize="300">
        <GeoTransform>{", ".join(map(str, transform.to_gdal()))}</GeoTransform>
        <VRTRasterBand dataType="Int16" band="1">{sources}</VRTRasterBand></VRTDataset>"""
    mirror.serve("soilgrids-clay", text.encode())


def test_a_mosaic_is_read_only_where_the_region_is(mosaic, mirror, read):
    assert read("soilgrids-clay", 2.1, 46.1) == pytest.approx(30 + 2.1 / 4 + 46.1 / 2, abs=0.06)
    assert not any(key.endswith("tile_0.tif") for key in mirror.asked)


def test_a_missing_tile_of_a_mosaic_is_an_error_and_not_a_gap(mosaic, mirror, read, tmp_path):
    tile = mirror.files.pop(key := CLAY_FOLDER + "clay_5-15cm_mean/tile_500.tif")
    with pytest.raises(IsoscapeError, match="with the tiles that it lists"):
        read("soilgrids-clay", 2.1, 46.1)
    assert not list((tmp_path / "cache/prepared").iterdir())
    mirror.files[key] = tile
    assert read("soilgrids-clay", 2.1, 46.1) > 50


@pytest.fixture
def chelsa(mirror, tmp_path):
    kelvin = 2900 - 5 * LAT + 100 * np.sin(np.radians(LON))
    options = {
        "scale": 0.1,
        "offset": -273.15,
        "driver": "COG",
        "blocksize": 128,
        "compress": "none",
    }
    path = write_raster(tmp_path / "bio01.tif", kelvin.round().astype("uint16"), **options)
    mirror.serve("chelsa-temperature", path)
    return path


@pytest.mark.parametrize(
    ("bounds", "lon"), [((0, 45, 4, 48), [0.1, 3.9]), ((178, 45, -178, 48), [179.9, -179.9])]
)
def test_a_cloud_optimised_file_is_read_by_window_once(chelsa, mirror, read, bounds, lon):
    expected = 290 - 46.1 / 2 + 10 * np.sin(np.radians(lon)) - 273.15
    found = read("chelsa-temperature", lon, [46.1, 46.1], bounds)
    np.testing.assert_allclose(found, expected, atol=0.06)
    assert 0 < mirror.sent < chelsa.stat().st_size / 5
    mirror.asked.clear()
    read("chelsa-temperature", lon, [46.1, 46.1], bounds)
    assert mirror.asked == []


def test_for_most_of_the_world_the_whole_file_is_fetched_and_then_serves_all(chelsa, mirror, read):
    read("chelsa-temperature", 2.1, 46.1, bounds=(-180, -60, 180, 84))
    assert download_path(entries()["chelsa-temperature"]).read_bytes() == chelsa.read_bytes()
    assert np.isfinite(read("chelsa-temperature", 2.1, 46.1))
    assert len(mirror.asked) == 1


@pytest.mark.parametrize("fault", [404, "truncated"])
def test_a_failed_window_names_the_address(chelsa, mirror, read, tmp_path, fault):
    key = mirror.serve("chelsa-temperature", chelsa)
    mirror.faults[key] = [None, None] + [fault] * 50
    with pytest.raises(IsoscapeError, match=f"from {mirror.url}/chelsa/.*save it as"):
        read("chelsa-temperature", 2.1, 46.1)
    assert not list((tmp_path / "cache/prepared").iterdir())


def test_a_window_outlasts_a_busy_server_behind_a_password(chelsa, mirror, read, monkeypatch):
    monkeypatch.setenv("ISOSCAPE_MIRROR", mirror.url.replace("//", "//ann:s3cret@"))
    busy, mirror.login = (429, {"Retry-After": "9"}), "ann:s3cret"
    mirror.faults[mirror.serve("chelsa-temperature", chelsa)] = [busy, None, None, None, busy, busy]
    assert read("chelsa-temperature", 2.1, 46.1) == pytest.approx(-5.83, abs=0.06)
    assert mirror.waits[0] == 9
    assert all(it["User-Agent"].startswith("isoscape/") for it in mirror.headers)


@pytest.mark.parametrize("west", [-180, 0])
@pytest.mark.parametrize("engine", ["scipy", "h5netcdf"])
def test_wgm2012_is_a_node_registered_netcdf_called_grd(mirror, read, tmp_path, west, engine):
    x, y = np.linspace(west, west + 360, 721), np.linspace(-90, 90, 361)
    z = (100 * np.sin(np.radians(x)) + 2 * y[:, None]).astype("float32")
    # As GMT writes it: the axes have names and ranges, and nothing says that they are degrees.
    axes = {
        name: (name, values, {"long_name": name, "actual_range": values[[0, -1]]})
        for name, values in (("x", x), ("y", y))
    }
    grid = xr.Dataset({"z": (("y", "x"), z, {"long_name": "z"})}, axes, {"Conventions": "COARDS"})
    grid.to_netcdf(tmp_path / "bouguer.grd", engine=engine)
    mirror.serve("wgm2012-bouguer", tmp_path / "bouguer.grd")
    lon, lat = np.array([-3.1, -0.1, 0.1, 3.1]), np.array([45.1, 46.1, 46.1, 47.9])
    found = read("wgm2012-bouguer", lon, lat, bounds=(-4, 45, 4, 48))
    np.testing.assert_allclose(found, 100 * np.sin(np.radians(lon)) + 2 * lat, atol=0.01)


def test_aridity_tells_the_driest_desert_from_the_sea(mirror, read, zipped, change_entry, tmp_path):
    for name in ("global-aridity", "global-pet"):
        change_entry(name, md5=None)
    folder = tmp_path / "packed"
    write_raster(folder / "ai_v31_yr.tif", np.where(LON > 2, 6500, 0).astype("uint16"))
    write_raster(folder / "et0_v31_yr.tif", np.where(LON > 1, 900, 65535).astype("uint16"))
    mirror.serve("global-aridity", zipped(folder))
    lon, lat = [0.1, 1.5, 3.1], [46.1] * 3
    np.testing.assert_allclose(read("global-aridity", lon, lat), [np.nan, 0, 0.65], rtol=1e-6)
    np.testing.assert_allclose(read("global-pet", lon, lat), [np.nan, 900, 900])
    assert len(mirror.asked) == 1


def test_land_cover_keeps_its_classes(mirror, read, zipped, tmp_path):
    classes = np.select([LON < 1, LON < 2], [230, 14], 50).astype("uint8")
    write_raster(tmp_path / "packed" / entries()["globcover-2009"].member, classes)
    mirror.serve("globcover-2009", zipped(tmp_path / "packed"))
    found = read("globcover-2009", [0.1, 1.9, 2.1], [46.1] * 3)
    np.testing.assert_array_equal(found, [np.nan, 14, 50])


def write_arc_info_grid(folder, values, bounds):
    """One uncompressed tile of integers. GDAL reads this format but cannot write it."""
    folder.mkdir(parents=True)
    height, width = values.shape
    cell = (bounds[2] - bounds[0]) / width
    header = bytearray(b"GRID1.2".ljust(308, b"\0"))
    struct.pack_into(">2i", header, 16, 1, 1)
    struct.pack_into(">2d", header, 256, cell, cell)
    struct.pack_into(">5i", header, 288, 1, 1, width, 1, height)
    cells = values.astype(">i4").tobytes()

    def indexed(body):
        start = struct.pack(">2i16xi", 0x270A, -1004, (100 + len(body)) // 2)
        return start.ljust(100, b"\0") + body

    (folder / "hdr.adf").write_bytes(header)
    (folder / "dblbnd.adf").write_bytes(struct.pack(">4d", *bounds))
    (folder / "sta.adf").write_bytes(struct.pack(">4d", values.min(), values.max(), 0, 1))
    (folder / "w001001.adf").write_bytes(indexed(struct.pack(">H", len(cells) // 2) + cells))
    (folder / "w001001x.adf").write_bytes(indexed(struct.pack(">2i", 50, len(cells) // 2)))


def test_gmted_is_a_folder(mirror, read, zipped, change_entry, tmp_path):
    change_entry("gmted-elevation", sha256=None)
    metres = 100 * np.arange(20) + 1000 * np.arange(15)[:, None] - 50
    write_arc_info_grid(tmp_path / "packed/mn30_grd", metres, (0, 45, 4, 48))
    mirror.serve("gmted-elevation", zipped(tmp_path / "packed"))
    found = read("gmted-elevation", [0.1, 0.5], [47.9, 47.7])
    np.testing.assert_allclose(found, [-50, 1150], atol=0.01)


def test_a_ready_made_bedrock_raster_is_a_plain_covariate(mirror, read):
    path = download_path(entries()["bataille-bedrock-median"])
    path.parent.mkdir(parents=True)
    ratios = np.full((500, 500), 0.7123, "float32")
    write_raster(path, ratios, from_origin(-5e4, 6.1e6, 1000, 1000), "+proj=eck4 +ellps=WGS84")
    assert read("bataille-bedrock-median", 2.1, 46.1) == pytest.approx(0.7123)


def strips(crs, **columns):
    """Units side by side, each a degree wide, from Greenwich eastwards."""
    count = len(next(iter(columns.values())))
    shapes = [shapely.box(at, 45, at + 1, 48).segmentize(0.1) for at in range(count)]
    return gpd.GeoDataFrame(columns, geometry=shapes, crs="EPSG:4326").to_crs(crs)


def test_glim_is_a_file_geodatabase_that_takes_its_ages_from_igme(
    mirror, recipe, zipped, change_entry, tmp_path
):
    for name in ("glim", "igme/europe/data"):
        (tmp_path / name).mkdir(parents=True)
    glim = strips("ESRI:54012", Litho=["scpu__", "pa____", "ssshbs"], xx=["sc", "pa", "ss"])
    glim.to_file(tmp_path / "glim/LiMW_GIS 2015.gdb", layer="GLiM_export", driver="OpenFileGDB")
    igme = strips(
        "EPSG:3034",
        Portr_Petr=["limestone", None, "shale"],
        Portr_Pe_1=[None, None, "sandstone"],
        Portr_Pe_2=[""] * 3,
        Portr_Pe_3=[""] * 3,
        Portr_IGNE=[None, "granite group", None],
        Portr_META=[""] * 3,
        AgeName=["Late Jurassic", "Carboniferous", "Devonian"],
        AgeNewest=[0, 300, 360],
        AgeOldest=[0, 340, 410],
    )
    igme.to_file(tmp_path / "igme/europe/data" / change_entry("igme5000", sha256=None).member)
    mirror.serve("glim", zipped(tmp_path / "glim"))
    mirror.serve("igme5000", zipped(tmp_path / "igme"))
    places = [0.5, 1.5, 2.5], [46.5] * 3
    tables = '[geology]\ncatalogue = "glim"\ndated = "igme5000"\n'
    local = fetch(recipe(tables + '[covariates.litho]\ncatalogue = "glim-litho"'))
    found = Stack.from_recipe(local).at(*places)
    assert found["lithology"].tolist() == [6, 9, 3]
    assert found["litho"].tolist() == [611, 900, 307]
    # The Late Jurassic of the ICS chart, because that unit has no numbers.
    ages = [[143.1, 161.5], [300, 340], [360, 410]]
    np.testing.assert_allclose(found[["age_min", "age_max"]], ages, rtol=1e-6)
    assert "Hartmann" in local.geology.credit
    assert "Asch" in local.geology.credit
    alone = Stack.from_recipe(fetch(recipe('[geology]\ncatalogue = "igme5000"'))).at(*places)
    pd.testing.assert_frame_equal(alone[["lithology", "age_max"]], found[["lithology", "age_max"]])
    assert len(mirror.asked) == 2


def test_the_workbook_gives_the_western_europe_table_and_a_screened_world(shared, mirror, recipe):
    mirror.serve_shared(shared)
    clay = '[covariates.clay]\ncatalogue = "gsde-clay"\n'
    local = fetch(recipe(clay + '[samples]\ncatalogue = "bataille-western-europe"'))
    columns = ["id", "lon", "lat", "sr87_sr86", "substrate", "reference"]
    cut, expected = (
        pd.read_csv(path)[columns].sort_values(columns, ignore_index=True)
        for path in (local.samples.path, shared / "data/samples/western_europe.csv")
    )
    pd.testing.assert_frame_equal(cut, expected, check_dtype=False, rtol=0, atol=1e-9)

    workbook = {"path": download_path(entries()["bataille-world"])}
    world = read_samples(find_recipe("world").samples.model_copy(update=workbook))
    yemen = world.dropped[world.dropped["reason"].str.contains("Madagascar")]
    assert len(yemen) == 49
    assert yemen["lat"].between(12, 25).all()
    assert not (world.rows["lon"].between(43, 51) & world.rows["lat"].between(12, 25)).any()


SIGNED = "?X-Amz-Date={:%Y%m%dT%H%M%SZ}&X-Amz-Expires=3600&X-Amz-Signature=b"


@pytest.mark.parametrize("query", ["", SIGNED], ids=["plain", "signed"])
def test_a_password_does_not_follow_a_redirect(chelsa, mirror, read, monkeypatch, query):
    monkeypatch.setenv("ISOSCAPE_MIRROR", mirror.url.replace("//", "//ann:s3cret@"))
    with running() as store:
        key, mirror.login = store.serve("chelsa-temperature", chelsa), "ann:s3cret"
        other = store.url.replace("127.0.0.1", "localhost")
        mirror.faults[key] = [
            (302, {"Location": f"{other}/{key}{query.format(datetime.now(UTC))}"})
        ] * 100
        assert read("chelsa-temperature", 2.1, 46.1) == pytest.approx(-5.83, abs=0.06)
    assert len(store.headers) > 2
    assert not any("Authorization" in it for it in store.headers)


def test_a_password_does_not_go_to_a_host_that_a_mosaic_names(mosaic, mirror, read, monkeypatch):
    monkeypatch.setenv("ISOSCAPE_MIRROR", mirror.url.replace("//", "//ann:s3cret@"))
    mirror.login, url = "ann:s3cret", entries()["soilgrids-clay"].url
    assert read("soilgrids-clay", 2.1, 46.1) > 50
    with running() as store:
        tiles = f'"0">/vsicurl/{store.url}/'.encode()
        mirror.files[url] = mirror.files[url].replace(b'"1">./', tiles)
        with pytest.raises(IsoscapeError, match="lists tiles on another host"):
            read("soilgrids-clay", 12.1, 46.1, bounds=(11, 45, 14, 48))
    assert store.asked == []
