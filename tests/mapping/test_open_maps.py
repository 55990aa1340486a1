import pickle
import shutil

import numpy as np
import pytest
import rasterio
import xarray as xr
from affine import Affine

import isoscape
from isoscape import IsoscapeError
from isoscape.export.cog import Bands, write_cog
from isoscape.grid import Grid

GRID = Grid("ESRI:54012", Affine(1000, 0, 5000, 0, -1000, 9000), (30, 40))
NAMES = ["mean", "median", "sd", "lower95", "upper95", "width95", "applicability"]


def values_of(name):
    values = np.random.default_rng(NAMES.index(name)).random(GRID.shape, "float32")
    values[0] = np.nan
    return values


def write(path, values, grid=GRID, **options):
    write_cog(path, grid, [(grid.windows(99)[0], values)], Bands([f"The {path.stem}"], **options))


@pytest.fixture
def folder(tmp_path):
    for name in NAMES:
        write(tmp_path / f"{name}.tif", values_of(name))
    return tmp_path


def test_the_maps_come_with_their_grid_and_names(folder):
    with isoscape.open_maps(str(folder), chunk=16) as maps:
        assert list(maps) == NAMES
        assert maps.rio.crs == "ESRI:54012"
        assert maps.rio.transform() == GRID.transform
        assert maps.chunks == {"y": (16, 14), "x": (16, 16, 8)}
        assert maps["sd"].attrs == {"long_name": "The sd"}
        assert maps["mean"].sel(x=7500, y=7500).compute() == values_of("mean")[1, 2]
        for name in NAMES:
            np.testing.assert_array_equal(maps[name], values_of(name), strict=True)


def test_a_world_map_opens_without_reading_it(tmp_path):
    profile = {"width": 34_000, "height": 17_000, "count": 1, "dtype": "float32", "nodata": np.nan}
    profile |= {"crs": GRID.crs, "transform": GRID.transform, "tiled": True, "sparse_ok": True}
    for name in NAMES:
        rasterio.open(tmp_path / f"{name}.tif", "w", **profile).close()
    maps = isoscape.open_maps(tmp_path)
    assert maps.nbytes > 16e9
    assert maps["mean"][:5, :5].isnull().all()


@pytest.mark.parametrize("nodata", [0, 255])
def test_unseen_class_is_a_mask_and_the_dataset_can_be_saved(folder, nodata):
    flags = np.zeros(GRID.shape, "uint8")
    flags[0], flags[3, 4] = nodata, 1
    write(folder / "unseen_class.tif", flags, dtype="uint8", nodata=nodata)
    maps = isoscape.open_maps(folder)
    np.testing.assert_array_equal(maps["unseen_class"], flags == 1, strict=True)
    maps.to_netcdf(folder / "maps.nc", engine="h5netcdf")
    with xr.open_dataset(folder / "maps.nc", decode_coords="all") as saved:
        xr.testing.assert_equal(saved, maps)
        assert saved["mean"].rio.crs == saved["unseen_class"].rio.crs == "ESRI:54012"


def test_it_can_be_computed_elsewhere(folder, monkeypatch):
    monkeypatch.chdir(folder)
    sent = pickle.dumps(isoscape.open_maps("."))
    monkeypatch.chdir(folder.parent)
    np.testing.assert_array_equal(pickle.loads(sent)["sd"], values_of("sd"))


def test_a_rebuilt_folder_gives_the_new_maps(folder):
    with isoscape.open_maps(folder) as maps:
        maps.compute()
    write(folder / "mean.tif", values_of("sd"))
    np.testing.assert_array_equal(isoscape.open_maps(folder)["mean"], values_of("sd"))


def shift(path):
    write(path, values_of("sd"), Grid(GRID.crs, Affine(1000, 0, 6000, 0, -1000, 9000), GRID.shape))


@pytest.mark.parametrize(
    ("spoil", "message"),
    [
        (lambda path: path.unlink(), "has no sd.tif; give a folder"),
        (lambda path: path.write_bytes(b"II*"), "sd.tif cannot be read as a raster"),
        (shift, "sd.tif is not on the grid of mean.tif"),
    ],
)
def test_a_spoilt_build_is_refused(folder, spoil, message):
    spoil(folder / "sd.tif")
    with pytest.raises(isoscape.IsoscapeError, match=message):
        isoscape.open_maps(folder)


def test_a_file_or_a_chunk_of_nothing_is_refused(folder):
    with pytest.raises(isoscape.IsoscapeError, match="is not a folder"):
        isoscape.open_maps(folder / "mean.tif")
    with pytest.raises(isoscape.IsoscapeError, match="1 or more; got 0"):
        isoscape.open_maps(folder, chunk=0)


def test_lazy_maps_do_not_mix_two_builds(folder):
    maps = isoscape.open_maps(folder)
    shutil.copy(folder / "median.tif", folder / "new").replace(folder / "mean.tif")
    with pytest.raises(IsoscapeError, match="was replaced while it was being read"):
        maps["mean"].compute()
