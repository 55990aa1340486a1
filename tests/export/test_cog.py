import subprocess
import sys
import zlib
from dataclasses import replace
from pathlib import Path

import numpy as np
import pytest
import rasterio
import rasterio.shutil
from affine import Affine
from PIL import Image, TiffImagePlugin
from rasterio.windows import Window
from rio_cogeo import cog_validate

from isoscape.errors import WriteError
from isoscape.export.cog import Bands, header, write_cog, writing
from isoscape.grid import Grid
from isoscape.isotopes import STRONTIUM
from isoscape.mapping.raster_sets import distribution_bands

STEP = 2.0**-18
KINDS = {
    "amounts": Bands(['Zoë\'s <&> "map"'], tags={"ID": "a & b"}),
    "three amounts": Bands(["a", "b", "c"]),
    "wide codes": Bands(["a"], "float64", overviews="nearest"),
    "classes": Bands(["a"], "uint8", 255, "nearest"),
    "whole amounts": Bands(["a"], "int16", -9999, scale=0.1, offset=3),
    "distribution": replace(distribution_bands(STRONTIUM), finest_overview=2),
}


def grid_of(shape, crs="ESRI:54012"):
    return Grid(crs, Affine(1000, 0, -5000, 0, -1000, 5_800_000), shape)


def noise(shape, bands):
    """With scattered gaps, and a tile that has no data at all."""
    random = np.random.default_rng(0)
    values = random.uniform(1, 200, (len(bands.descriptions), *shape)).astype(bands.dtype)
    values[:, random.random(shape) < 0.3] = bands.nodata
    values[:, :512, 512:1024] = bands.nodata
    return values


def write(path, values, bands, chunk=512, crs="ESRI:54012"):
    grid = grid_of(values.shape[1:], crs)
    blocks = [(it, values[:, *it.toslices()]) for it in grid.windows(chunk)]
    write_cog(path, grid, blocks[::-1], bands)
    return path


def write_with_gdal(path, values, bands, crs="ESRI:54012"):
    count, height, width = values.shape
    options = {"nodata": bands.nodata, "crs": crs, "transform": grid_of((1, 1)).transform}
    with rasterio.open("", "w+", "MEM", width, height, count, dtype=bands.dtype, **options) as it:
        it.write(values)
        it.descriptions = bands.descriptions
        it.scales, it.offsets = [bands.scale] * count, [bands.offset] * count
        it.update_tags(TIFFTAG_SOFTWARE=f"isoscape {header.__version__}", **bands.tags)
        options = {"compress": "deflate", "level": 1, "predictor": "yes"}
        rasterio.shutil.copy(it, path, "COG", overview_resampling=bands.overviews, **options)
    return path


def levels(path):
    with rasterio.open(path) as raster:
        found, count = [raster.read()], len(raster.overviews(1))
    for level in range(count):
        with rasterio.open(path, overview_level=level) as overview:
            found.append(overview.read())
    return found


def metadata(path):
    with rasterio.open(path) as it:
        about = it.descriptions, it.scales, it.offsets, it.colorinterp, it.overviews(1)
        return repr((it.profile, about, it.tags(), it.tags(ns="IMAGE_STRUCTURE")))


def check_layout(path):
    """What the header promises: coarse before fine, row by row, and each tile framed."""
    assert cog_validate(path, strict=True, quiet=True) == (True, [], [])
    content, tiles = path.read_bytes(), []
    with rasterio.open(path) as raster:
        assert raster.tags(ns="IMAGE_STRUCTURE")["LAYOUT"] == "COG"
        planes = raster.indexes if raster.profile["interleave"] == "band" else [1]
        overviews = range(len(raster.overviews(1)))
    for options in [*({"overview_level": it} for it in reversed(overviews)), {}]:
        with rasterio.open(path, **options) as raster:
            for band in planes:
                for (row, column), _ in raster.block_windows(band):
                    names = (f"BLOCK_{it}_{column}_{row}" for it in ("OFFSET", "SIZE"))
                    tiles.append([int(raster.get_tag_item(it, "TIFF", band) or 0) for it in names])
    tiles = [(start, size) for start, size in tiles if size]
    following = [*(start - 4 for start, _ in tiles[1:]), len(content)]
    for (start, size), end in zip(tiles, following, strict=True):
        data = content[start : start + size]
        assert content[start - 4 : end] == size.to_bytes(4, "little") + data + data[-4:]
        assert len(zlib.decompress(data)) % 256**2 == 0


@pytest.mark.parametrize("kind", KINDS)
def test_values_overviews_and_metadata_are_those_of_gdals_driver(tmp_path, kind):
    bands = KINDS[kind]
    values = noise((24, 2200), bands)
    ours = write(tmp_path / "ours.tif", values, bands)
    theirs = write_with_gdal(tmp_path / "theirs.tif", values, bands)
    check_layout(ours)
    assert metadata(ours) == metadata(theirs)
    np.testing.assert_array_equal(levels(ours)[0], values)
    assert len(levels(ours)) == 4
    for found, expected in zip(levels(ours), levels(theirs), strict=True):
        np.testing.assert_allclose(found, expected, rtol=1e-6)
    assert {path.name for path in tmp_path.iterdir()} == {"ours.tif", "theirs.tif"}


@pytest.mark.parametrize("crs", ["EPSG:3035", "EPSG:4326", "+proj=laea +lat_0=50 +lon_0=7"])
def test_the_crs_is_stored_as_gdal_stores_it(tmp_path, crs):
    stored = np.ones((1, 3, 4), np.float32), KINDS["amounts"]
    ours = write(tmp_path / "ours.tif", *stored, crs=crs)
    assert metadata(ours) == metadata(write_with_gdal(tmp_path / "theirs.tif", *stored, crs))


@pytest.mark.parametrize("shape", [(1, 1), (1, 513), (1025, 3), (31, 1027), (515, 517), (2051, 7)])
@pytest.mark.parametrize("kind", ["amounts", "classes"])
def test_overviews_of_odd_sides_lie_where_gdals_do(tmp_path, shape, kind):
    bands = KINDS[kind]
    values = noise(shape, bands)
    ours = levels(write(tmp_path / "ours.tif", values, bands))
    theirs = levels(write_with_gdal(tmp_path / "theirs.tif", values, bands))
    for level, (found, expected) in enumerate(zip(ours, theirs, strict=True)):
        # An average at the far edge of a block lacks its sliver of the next block.
        if level and kind == "amounts":
            side = 512 // 2**level
            for it in (found, expected):
                it[:, side - 1 :: side] = it[:, :, side - 1 :: side] = 0
                it[:, side::side] = it[:, :, side::side] = 0
        np.testing.assert_allclose(found, expected, rtol=1e-5)


def test_an_overview_of_a_slope_has_the_value_at_its_cells_centre(tmp_path):
    centres = np.tile(np.arange(4095) + 0.5, (1, 8, 1))
    for level, found in enumerate(levels(write(tmp_path / "a.tif", centres, Bands(["a"])))):
        width = found.shape[2]
        errors = np.abs(found[0, 0] - (np.arange(width) + 0.5) * 4095 / width) / 2**level
        assert np.median(errors) < 0.02
        assert errors.max() < 0.5


def test_rounded_overviews_are_the_rounded_means_of_four_cells(tmp_path):
    bands = Bands(["a"], step=STEP)
    values = 0.7 + noise((8, 2048), bands) / 10_000
    expected = np.rint(values / STEP) * STEP
    for found in levels(write(tmp_path / "a.tif", values, bands)):
        np.testing.assert_array_equal(found, expected)
        fours = np.ma.masked_invalid(found.astype(float)).reshape(1, found.shape[1] // 2, 2, -1, 2)
        expected = np.rint(fours.mean((2, 4)).filled(np.nan) / STEP) * STEP


@pytest.mark.parametrize("threshold", [0.0, 1.0])
def test_nothing_is_rounded_across_a_threshold(tmp_path, threshold):
    bands = Bands(["a"], step=2.0**-10, threshold=threshold)
    values = threshold + np.r_[np.linspace(-3, 3, 1201) * bands.step, 1e-12, -1e-12]
    stored = bands.rounded(values)
    np.testing.assert_array_equal(stored > threshold, values > threshold)
    assert np.abs(stored - values).max() < bands.step
    assert (np.diff(stored[np.argsort(values)]) >= 0).all()
    cells = np.full((1, 2, 514), threshold)
    cells[0, 0, 0] += bands.step
    overview = levels(write(tmp_path / "a.tif", cells, bands))[1]
    assert overview[0, 0, :2].tolist() == [threshold + bands.step, threshold]


def test_an_infinite_value_spoils_no_neighbour(tmp_path):
    values = np.ones((1, 4, 514))
    values[0, 2, 2] = np.inf
    overview = levels(write(tmp_path / "a.tif", values, Bands(["a"])))[1]
    assert overview[0, :, :3].tolist() == [[1, 1, 1], [1, np.inf, 1]]


@pytest.mark.parametrize("kind", ["amounts", "distribution"])
def test_the_file_does_not_depend_on_the_blocks(tmp_path, kind):
    values = noise((21, 2301), KINDS[kind])
    chunks = (16, 100, 512, 700, 4096)
    files = [write(tmp_path / f"{it}.tif", values, KINDS[kind], it) for it in chunks]
    assert len({file.read_bytes() for file in files}) == 1


def test_what_no_block_covers_has_no_data_and_takes_little_room(tmp_path):
    grid, window = grid_of((9000, 20_000)), Window(15_000, 8000, 40, 30)
    write_cog(path := tmp_path / "a.tif", grid, [(window, np.ones((30, 40)))], Bands(["a"]))
    check_layout(path)
    assert path.stat().st_size < 9000 * 20_000 * 4 / 200
    with rasterio.open(path) as raster:
        assert np.nansum(raster.read(window=Window(14_000, 7500, 1500, 1000))) == 1200
        assert np.nanmax(raster.read(out_shape=(140, 312))) == 1
    write_cog(path, grid_of((600, 600)), [], Bands(["a"]))
    assert all(np.isnan(it).all() for it in levels(path))


@pytest.mark.parametrize(("width", "factors"), [(500, []), (600, [2]), (5120, [8, 16])])
def test_the_finest_overviews_can_be_left_out(tmp_path, width, factors):
    bands = replace(KINDS["classes"], finest_overview=8)
    values = noise((16, width), bands)
    check_layout(path := write(tmp_path / "a.tif", values, bands))
    for factor, found in zip([1, *factors], levels(path), strict=True):
        np.testing.assert_array_equal(found, values[:, ::factor, ::factor])


def test_a_file_becomes_a_bigtiff_just_when_it_must(tmp_path, monkeypatch):
    bands = KINDS["three amounts"]
    values = noise((10, 1100), bands)
    classic = write(tmp_path / "classic.tif", values, bands)
    for room, signature in ((0, b"II*\0"), (-1, b"II+\0")):
        monkeypatch.setattr(header, "LARGEST_CLASSIC", classic.stat().st_size + room)
        path = write(tmp_path / "a.tif", values, bands)
        assert path.read_bytes()[:4] == signature
    check_layout(path)
    assert metadata(path) == metadata(classic)
    np.testing.assert_equal(levels(path), levels(classic))


def test_offsets_beyond_four_gigabytes_are_whole():
    sizes = {0: np.full((1, 1, 2), 2**31), 1: np.full((1, 1, 2), 2**30)}
    start = header.header(grid_of((2, 1024)), Bands(["a"]), sizes)
    with rasterio.MemoryFile(start) as file, file.open() as raster:
        offset = raster.get_tag_item("BLOCK_OFFSET_1_0", "TIFF", 1)
    assert int(offset) == len(start) + 2**32 + 3 * 8 + 4


def test_gdals_own_validator_accepts_a_build(small_build, tmp_path):
    command = ["/usr/bin/python3", "-c", "import osgeo_utils"]
    absent = sys.platform != "linux" or not Path(command[0]).exists()
    if absent or subprocess.run(command, capture_output=True).returncode:
        pytest.skip("GDAL's utilities are absent; install Debian's python3-gdal")
    script = (
        "import sys\n"
        "from osgeo_utils.samples.validate_cloud_optimized_geotiff import validate\n"
        "print([it for path in sys.argv[1:] for it in sum(validate(path, True, True)[:2], [])])"
    )
    paths = [write(tmp_path / f"{it}.tif", noise((9, 1100), KINDS[it]), KINDS[it]) for it in KINDS]
    command = [*command[:2], script, *paths, *small_build.folder.glob("*.tif")]
    assert subprocess.run(command, capture_output=True, text=True).stdout == "[]\n"


@pytest.mark.parametrize("fault", ["tile", "disk", "header"])
def test_a_damaged_file_never_takes_its_name(tmp_path, monkeypatch, fault):
    write_parts, checksum = writing.write_parts, writing.checksum

    def spoil(path):
        with path.open("rb+") as file:
            file.write(b"!")
        return path

    faults = {
        "tile": ("write_parts", lambda path, parts: (write_parts(path, parts), spoil(path))),
        "disk": ("checksum", lambda path, kind: checksum(spoil(path), kind)),
        "header": ("header", lambda *given: header.header(*given) + bytes(2)),
    }
    monkeypatch.setattr(writing, *faults[fault])
    with pytest.raises(WriteError, match="again"):
        write(tmp_path / "a.tif", np.ones((1, 9, 9)), Bands(["a"]))
    assert not list(tmp_path.iterdir())


@pytest.mark.parametrize("kind", ["amounts", "classes"])
def test_libtiff_reads_every_level_of_a_map_with_empty_tiles(tmp_path, kind):
    values = noise((1100, 1600), bands := KINDS[kind])
    path = write(tmp_path / "a.tif", values, bands)
    with Image.open(path) as image:
        np.testing.assert_array_equal(np.asarray(image), values[0])
        for number, level in enumerate(levels(path)):
            image.seek(number)
            assert min(image.tag_v2[TiffImagePlugin.TILEBYTECOUNTS]) > 0
            np.testing.assert_array_equal(np.asarray(image), level[0])
