import numpy as np
import pytest
import rasterio
import rasterio.shutil
import xarray as xr
from affine import Affine

from isoscape import IsoscapeError, IsoscapeWarning
from isoscape.assignment import open_landscape


@pytest.fixture
def flat(raster):
    """Two by four cells of half a degree, from 0 E, 60 N."""
    return raster("flat", [np.full((2, 4), 0.71), np.full((2, 4), 0.001)])


def prior_of(landscape):
    return np.exp(next(iter(landscape.chunks)).log_prior)


@pytest.mark.parametrize("nodata", [None, 0])
def test_a_fine_prior_counts_by_the_share_of_a_cell_that_it_covers(raster, flat, nodata):
    shares = np.array([1, 0.5, 0.2, 0.1])
    pixels = np.tile((np.arange(10) < 10 * shares[:, None]).ravel(), (20, 1))
    fine = Affine(0.05, 0, 0, 0, -0.05, 60)
    prior = raster("p", pixels, fine, dtype="uint8", nodata=nodata)
    found = prior_of(open_landscape(flat, prior=prior))
    np.testing.assert_allclose(found / found[0], np.tile(shares, 2), rtol=1e-6)


@pytest.mark.parametrize("role", ["prior", "mask"])
@pytest.mark.parametrize(("dtype", "code"), [("uint8", 255), ("uint16", 65535)])
def test_a_fill_code_is_no_weight(raster, flat, role, dtype, code):
    weights = raster("w", [[1, 1, 1, code]] * 2, dtype=dtype)
    with pytest.warns(IsoscapeWarning):
        landscape = open_landscape(flat, **{role: weights})
    assert landscape.count == 6
    assert f"{code}, which looks like a fill code" in landscape.remarks[0]


def test_a_mask_in_black_and_white_keeps_its_white(raster, flat):
    assert open_landscape(flat, mask=raster("m", [[0, 0, 0, 255]] * 2, dtype="uint8")).count == 2


def test_a_prior_in_netcdf(flat, tmp_path):
    axes = {"lon": np.arange(0.25, 2, 0.5), "lat": [59.25, 59.75]}
    prior = xr.DataArray(np.arange(1.0, 9).reshape(4, 2), axes, name="p")
    prior.to_netcdf(tmp_path / "p.nc", engine="h5netcdf")
    found = prior_of(open_landscape(flat, prior=tmp_path / "p.nc"))
    np.testing.assert_allclose(2 * found / found[0], [2, 4, 6, 8, 1, 3, 5, 7])


def test_a_prior_on_a_local_grid_is_refused(raster, flat):
    prior = raster("p", np.ones((2, 4)), crs='LOCAL_CS["Trench",UNIT["metre",1]]')
    with pytest.raises(IsoscapeError, match=r"p\.tif has a local or unknown CRS"):
        open_landscape(flat, prior=prior)


def named(path, *names):
    with rasterio.open(path, "r+") as file:
        file.descriptions = names
    return path


@pytest.mark.parametrize(
    ("name", "stored"),
    [("mean_predVar", 0.0005**2), ("var1.var", 0.0005**2), ("2SD", 0.001), ("Band 2", 0.0005)],
)
def test_a_spread_is_read_as_its_name_says(raster, name, stored):
    mean, spread = np.full((4, 4), 0.71), np.full((4, 4), stored)
    maps = [
        [named(raster("both", [mean, spread]), "mean", name)],
        [raster("mean", mean), named(raster("spread", spread), name)],
    ]
    if name != "Band 2":
        maps.append([named(raster("turned", [spread, mean]), name, "mean")])
    for given in maps:
        assert open_landscape(*given).sample[0].rows[:, 0] == pytest.approx([0.71, 0.0005])


@pytest.mark.parametrize("names", [("mean", "upper95"), ("lower", "upper"), ("mean", "CV")])
def test_a_second_band_that_is_no_spread_is_refused(raster, names):
    with pytest.raises(IsoscapeError, match=repr(names[1])):
        open_landscape(named(raster("map", np.full((2, 4, 4), [[[0.71]], [[0.01]]])), *names))


def test_a_mask_of_64_bit_integers_may_have_their_largest_for_no_data(
    raster, isoscape_file, fields
):
    values = np.ones(fields[0].shape, "int64")
    values[-1] = largest = np.iinfo("int64").max
    plain = raster("plain", values, dtype="int64")
    # rasterio can neither write this number for no data nor report it.
    rasterio.shutil.copy(plain, mask := plain.with_suffix(".vrt"), driver="VRT")
    declared = f"<NoDataValue>{largest}</NoDataValue><SimpleSource>"
    mask.write_text(mask.read_text().replace("<SimpleSource>", declared))
    assert open_landscape(isoscape_file, mask=mask).count == np.isfinite(fields[0][:-1]).sum()
