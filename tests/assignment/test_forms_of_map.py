"""A map gives one answer in whatever form it comes, and is of what it is said to be."""

import shutil
import warnings

import numpy as np
import pandas as pd
import pytest
import rioxarray
import xarray as xr

import isoscape
from isoscape import IsoscapeError, IsoscapeWarning
from isoscape.assignment import Isotope, Posterior, Specimen, open_landscape, summarise

TOOTH = Specimen("a", {"sr87_sr86": 0.7105}, site=(-0.5, -31.3))


def answers(*given, **options):
    return summarise(open_landscape(*given, **options), [TOOTH])


FORMS = {
    "lazy": isoscape.open_maps,
    "loaded": lambda folder: isoscape.open_maps(folder, chunk=64).compute(),
    "two maps": lambda folder: isoscape.open_maps(folder)[["mean", "sd"]],
    "turned": lambda folder: isoscape.open_maps(folder).transpose("x", "y"),
    "stored": isoscape.open_build,
    "item": lambda folder: folder / "item.json",
}


@pytest.mark.parametrize("form", FORMS)
def test_every_form_of_a_build_assigns_as_its_folder_does(small_build, form):
    found = answers(FORMS[form](small_build.folder))
    pd.testing.assert_frame_equal(found, answers(small_build.folder))
    assert found["veiled_probability"].notna().all()


def test_a_changed_dataset_is_used_as_it_is_and_says_so(small_build):
    maps = small_build.maps
    shifted = maps.assign(mean=maps["mean"] + np.float32(2**-8))
    with pytest.warns(IsoscapeWarning, match="cut, changed or saved"):
        found = answers(shifted)
    plain = answers(small_build.folder, likelihood="normal")
    assert found["local_lower95"][0] == pytest.approx(plain["local_lower95"][0] + 2**-8, abs=1e-6)
    assert found["veiled_probability"].notna().all()
    with warnings.catch_warnings(action="error", category=IsoscapeWarning):
        answers(maps.isel(x=slice(20, None)), likelihood="normal")


def test_a_build_that_was_replaced_since_it_was_opened_is_refused(small_build, tmp_path):
    stored = isoscape.open_build(shutil.copytree(small_build.folder, tmp_path / "map"))
    (tmp_path / "map/sites.csv").write_text("lon,lat\n1,2\n")
    with pytest.raises(IsoscapeError, match="was replaced"):
        _ = stored.sites


@pytest.fixture
def packed(raster, fields):
    """Whole numbers with a scale, an offset and a code for no data."""
    codes = np.nan_to_num((np.array(fields) - [[[0.7]], [[0]]]) * 1e6, nan=-1).round()
    array = rioxarray.open_rasterio(raster("packed", codes, dtype="int16", nodata=-1)).load()
    return [
        array[at].assign_attrs(scale_factor=1e-6, add_offset=it) for at, it in enumerate((0.7, 0))
    ]


CHANGES = {
    "as it is": lambda it: it,
    "south up": lambda it: it.sortby("y"),
    "turned": lambda it: it.T,
    "lazy": lambda it: it.chunk(7),
    "lon and lat": lambda it: it.drop_vars("spatial_ref").rename(x="lon", y="lat"),
}


@pytest.mark.parametrize("change", CHANGES)
def test_an_array_is_read_as_its_file_is(packed, landscape, change):
    specimen = Specimen("a", {"sr87_sr86": 0.712})
    found = Posterior(open_landscape(*map(CHANGES[change], packed)), specimen).to_xarray()
    xr.testing.assert_allclose(found, Posterior(landscape, specimen).to_xarray(), atol=1e-5)


@pytest.mark.parametrize(
    ("change", "message"),
    [
        (lambda it: it.isel(x=[0, 1, 2, 9]), "not evenly spaced"),
        (lambda it: it.drop_vars("spatial_ref").drop_attrs(), "has no CRS"),
        (lambda it: it[1:], "is not on the grid of the array"),
        (lambda it: it[0], "a raster needs y and x"),
        (lambda it: it.copy(data=it.values * 1e-6).drop_encoding(), "may have been scaled already"),
    ],
)
def test_an_error_names_the_array(packed, change, message):
    with pytest.raises(IsoscapeError, match=f"^the array 'spread' .*{message}"):
        open_landscape(packed[0], change(packed[1].rename("spread")))


@pytest.mark.parametrize("title", ["Sr SE England", "p50", "max likelihood mean", "Var valley"])
def test_a_mean_may_have_a_name_that_hints_at_something_else(isoscape_file, title):
    bands = rioxarray.open_rasterio(isoscape_file).assign_attrs(long_name=(title, "sd"))
    assert open_landscape(bands).sample[0].medians.min() > 0.7


@pytest.mark.parametrize("name", ["upper95", "cv", "ci95", "median"])
def test_a_file_that_is_named_as_no_sd_is_refused(raster, fields, name):
    with pytest.raises(IsoscapeError, match="rename it 'sd'"):
        open_landscape(raster("mean", fields[0]), raster(name, fields[1]))


def test_what_a_map_is_of_never_follows_from_its_values(raster, fields, isoscape_file, tmp_path):
    def label(*given):
        return open_landscape(*given).likelihood.quantities[0].label

    assert label(Isotope(isoscape_file, name="enamel")) == "87Sr/86Sr"
    assert label(Isotope(isoscape_file, name="Zn")) == "Zn"
    assert label(Isotope(isoscape_file, name="enamel", tissue="as-mapped")) == "enamel"
    other = raster("other", np.array(fields) - [[[0.2]], [[0]]])
    table = pd.DataFrame({"id": ["a"], "value": [0.512]})
    with pytest.raises(IsoscapeError, match="If the map is of something else"):
        isoscape.assign(Isotope(other, name="value"), table, tmp_path / "refused")
    long = table.assign(isotope="143Nd/144Nd")
    assert isoscape.assign(Isotope(other, name="value"), long, tmp_path / "out").summary["fits"][0]


def test_a_build_is_not_taken_for_another_isotope(small_build):
    with pytest.raises(IsoscapeError, match="maps 87Sr/86Sr, and not d34S"):
        open_landscape(Isotope(small_build, name="d34S"))


def test_a_verdict_beside_an_unmapped_collar_is_qualified(isoscape_file, tmp_path):
    table = pd.DataFrame({"id": ["a"], "sr87_sr86": [0.717], "lon": [4.2], "lat": [59.0]})
    questions = isoscape.assignment.Questions(local_km=200)
    result = isoscape.assign(isoscape_file, table, tmp_path / "out", questions=questions)
    assert 0.3 < result.summary["mapped_share"][0] < 0.6


@pytest.mark.parametrize(
    ("name", "stored"),
    [
        *((it, 0.001) for it in ("sr_2sd_europe", "Sr_2SE_v2", "sr_2_sd", "sr_2s", "error (2 SD)")),
        *((it, 2.5e-7) for it in ("sr_var_2020", "error (kriging variance)")),
        ("band 2 sd", 0.0005),
    ],
)
def test_a_file_that_is_named_as_a_multiple_or_a_variance(raster, name, stored):
    cells = open_landscape(raster("mean", [[0.71]]), raster(name, [[stored]])).sample[0]
    assert cells.sds[0] == pytest.approx(0.0005)


@pytest.mark.parametrize(
    ("name", "label"),
    [
        *(
            (it, "87Sr/86Sr")
            for it in ("Sr", "strontium", "Sr_dentine", "P", "ratio os", "ratio La Tene")
        ),
        *((it, it) for it in ("Sr ppm", "Sr/Ca", "sulfur", "S")),
    ],
)
def test_what_a_name_stands_for(isoscape_file, name, label):
    assert open_landscape(Isotope(isoscape_file, name=name)).likelihood.quantities[0].label == label


def test_a_column_called_sr_has_the_checks_of_a_ratio():
    with pytest.raises(IsoscapeError, match="is no value of 87Sr/86Sr"):
        isoscape.assignment.read_specimens(pd.DataFrame({"id": ["a"], "Sr_b": [7.1]}), ["Sr_b"])


def test_a_build_whose_line_ends_were_changed_still_opens(small_build, tmp_path):
    path = shutil.copytree(small_build.folder, tmp_path / "map") / "sites.csv"
    path.write_bytes(path.read_bytes().replace(b"\r\n", b"\n"))
    assert len(isoscape.open_build(path.parent).sites) == len(small_build.sites)


def test_the_root_of_a_variance_is_an_sd_though_it_keeps_its_name(isoscape_file, landscape):
    mean, sd = rioxarray.open_rasterio(isoscape_file)
    with pytest.warns(IsoscapeWarning, match="is taken as an SD"):
        found = open_landscape(mean, np.sqrt((sd**2).rename("mean_predVar")))
    np.testing.assert_allclose(found.sample[0].sds, landscape.sample[0].sds)


def test_a_dataset_that_went_through_netcdf_keeps_its_crs(small_build, tmp_path):
    small_build.maps.to_netcdf(tmp_path / "maps.nc")
    with xr.open_dataset(tmp_path / "maps.nc") as maps:
        found = answers(maps, likelihood="normal")
    pd.testing.assert_frame_equal(found, answers(small_build, likelihood="normal"))


def test_a_band_that_names_another_isotope_is_refused(small_build):
    with pytest.raises(IsoscapeError, match="give a map of d34S"):
        open_landscape(Isotope(small_build.folder / "mean_sd.tif", name="d34S"))
