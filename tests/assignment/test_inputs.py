import geopandas
import numpy as np
import pandas as pd
import pytest
import rasterio
import rioxarray
import shapely
from affine import Affine
from hypothesis import given
from hypothesis import strategies as st

from isoscape import IsoscapeError, IsoscapeWarning
from isoscape.assignment import Isotope, Posterior, Specimen, open_landscape, read_specimens
from isoscape.assignment.inference.summaries import odds
from isoscape.grid import Grid
from isoscape.runtime.files import file_stems

SPECIMEN = Specimen("a", {"sr87_sr86": 0.711})


@pytest.fixture
def read(tmp_path):
    def from_text(text, *isotopes, **options):
        (tmp_path / "s.csv").write_text(text, encoding="utf-8")
        return read_specimens(tmp_path / "s.csv", *isotopes, **options)

    return from_text


def test_a_table_as_a_lab_saves_it(read):
    table = read(
        "Teeth, 2024\n\nSample ID;87Sr/86Sr;2SE;δ18O;d18O SD;Latitude;Longitude\n"
        "007;0,7101;0,00002;-8,1;0,2;50,5;3,5 W\n;0,7102;;;;;\nlost;NA;;;;;\n",
        ["sr87_sr86", "d18o"],
        site=(1, 2),
        sd=0.0003,
    )
    first, second = table.used
    assert (first.id, first.values) == ("007", {"sr87_sr86": 0.7101, "d18o": -8.1})
    assert (first.sds, first.site) == ({"sr87_sr86": 0.00001, "d18o": 0.2}, (-3.5, 50.5))
    assert (second.id, second.sds, second.site) == ("row 5", {"sr87_sr86": 0.0003}, (1, 2))
    assert table.dropped.values.tolist() == [[6, "lost", "no measurement"]]


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("id,sr87_sr86\na,0.71\nb,7.09\n", "row 3.*7.09' is no value of 87Sr/86Sr"),
        ("id,sr87_sr86\na,0.71\nb,0.71x\n", "row 3.*not a number"),
        ("id,sr87_sr86,sd\na,0.71,-0.001\n", "row 2.*negative"),
        ("id,sr87_sr86,sd\na,0.71,12\n", "12 is too large"),
        ("id,sr87_sr86,sd\na,0.71,0.12\n", "row 2.*too large"),
        ("id,sr87_sr86,lon,lat\na,0.71,3,\n", "row 2.*'lat'"),
        ("id,sr87_sr86,lon,lat\na,0.71,60,-150\n", "swapped"),
        ("id,sr87_sr86\na,\n", "no row with a value"),
        ("id,weight\na,3\n", "which column"),
    ],
)
def test_bad_tables(read, text, message):
    with pytest.raises(IsoscapeError, match=message):
        read(text)


def test_an_error_column_is_not_passed_over_in_silence(read):
    with pytest.warns(IsoscapeWarning, match="'bottle error' was not used"):
        read("id,sr87_sr86,bottle error\na,0.71,0.3\n")


def test_a_first_column_of_labels_gives_the_ids_and_selenium_is_no_error(read):
    (specimen,) = read("Grave,sr87_sr86,Se\nG12,0.71,0.03\n").used
    assert (specimen.id, specimen.sds) == ("G12", {"sr87_sr86": 0})


def test_the_tusk(shared):
    tusk = read_specimens(shared / "data/isoscapes/isotope_data.csv").used
    assert (len(tusk), tusk[0].id, tusk[0].values) == (1133, "1", {"sr87_sr86": 0.7119725})


def test_plain_ids_keep_their_names():
    names = ["a/b", "a_b", "T1", "t1", "t1_2", "../x", "=1+1", "CON", "Ötzi 2.1"]
    stems = ["a_b_2", "a_b", "T1", "t1_3", "t1_2", "___x", "_1+1", "_CON", "Ötzi 2.1"]
    assert file_stems(names) == stems


@given(st.lists(st.text("aA_2./\\ é\0", max_size=4) | st.text(min_size=200, max_size=210)))
def test_file_stems_are_distinct_and_harmless(names):
    stems = file_stems(names)
    assert len({stem.casefold() for stem in stems}) == len(names)
    assert not any(set(it) & set("/\\\0") or it[0] == "." or len(it.encode()) > 120 for it in stems)


def test_a_path_two_paths_and_a_dataset_agree(raster, fields, isoscape_file, landscape):
    bands = rioxarray.open_rasterio(isoscape_file).assign_coords(band=["mean", "sd"])
    dataset = bands.to_dataset("band")
    expected = Posterior(landscape, SPECIMEN).to_xarray()
    pair = raster("mean", fields[0]), raster("sd", fields[1])
    for given_as in (pair, [dataset], [dataset.chunk(9)], [dataset["mean"], dataset["sd"]]):
        ours = Posterior(open_landscape(*given_as), SPECIMEN).to_xarray()
        np.testing.assert_array_equal(ours, expected)


def test_scaled_integers_are_masked_and_then_scaled(raster):
    path = raster("packed", [[[1000, 1100, -32768]], [[10, 20, 10]]], dtype="int16", nodata=-32768)
    with rasterio.open(path, "r+") as file:
        file.scales, file.offsets = (1e-5, 1e-4), (0.7, 0)
    (cells,) = open_landscape(path).chunks
    np.testing.assert_allclose(cells.layers[0].rows, [[0.71, 0.711], [0.001, 0.002]])


def test_undeclared_no_data_is_left_out_aloud(raster):
    with pytest.warns(IsoscapeWarning, match="cannot be 87Sr/86Sr"):
        assert open_landscape(raster("m", [[[0.71, -1]], [[0.001, -1]]])).count == 1
    with pytest.warns(IsoscapeWarning, match="-9999, which looks like a fill code"):
        assert open_landscape(raster("m", [[[0.71, -9999]], [[0.001, -9999]]])).count == 1


def test_bad_maps(raster, fields, isoscape_file, tmp_path):
    mean, sd = raster("mean", fields[0]), raster("sd", fields[1])
    (tmp_path / "text.tif").write_text("no raster")
    far = geopandas.GeoDataFrame({"name": ["x"]}, geometry=[shapely.box(90, 0, 91, 1)], crs=4326)
    for maps, options, message in [
        ([mean], {}, "1 band.*sd="),
        ([sd, mean], {}, "cannot be 87Sr/86Sr"),
        ([mean, mean], {}, "as large as a ratio"),
        ([mean, raster("small", [[0.001]])], {}, "not on the grid"),
        ([raster("bare", fields, crs=None)], {}, "no CRS"),
        ([tmp_path / "text.tif"], {}, "cannot be read"),
        ([tmp_path / "absent"], {}, "no such file"),
        ([tmp_path], {}, "no distribution.tif"),
        ([isoscape_file], {"likelihood": "forest"}, "needs a build"),
        ([isoscape_file], {"prior": raster("zero", np.zeros((30, 40)))}, "prior is zero"),
        ([isoscape_file], {"prior": raster("below", -fields[1])}, "negative"),
        ([isoscape_file], {"mask": far}, "outside the mask"),
        ([isoscape_file], {"polygons": far}, "No named polygon"),
        ([isoscape_file], {"isotopes": [Isotope(isoscape_file)]}, "name of its own"),
    ]:
        with pytest.raises(IsoscapeError, match=message):
            open_landscape(*maps, **options)


def test_other_grids_are_brought_onto_the_first(raster):
    grid = Grid.from_bounds((-5, 45, 5, 50), 50_000)
    strontium = raster(
        "sr", np.full((2, *grid.shape), [[[0.71]], [[0.001]]]), grid.transform, grid.crs
    )
    lon, lat = np.meshgrid(np.arange(1, 360, 2), np.arange(89, -90, -2))
    world = Affine(2, 0, 0, 0, -2, 90)
    oxygen = raster("o", [np.sin(np.radians(lon)) - lat / 5, np.ones(lon.shape)], world)
    prior = raster("p", lon > 180, world)
    landscape = open_landscape(
        strontium, isotopes=[Isotope(oxygen, None, "o", "as-mapped")], prior=prior
    )
    (cells,) = landscape.chunks
    lon, lat = landscape.lonlat(cells, slice(None))
    np.testing.assert_allclose(
        cells.layers[1].rows[0], np.sin(np.radians(lon)) - lat / 5, atol=1e-4
    )
    assert (np.exp(cells.log_prior) == (lon < 0)).all()


def test_polygons_in_another_crs_may_overlap_and_share_a_name(isoscape_file, landscape):
    boxes = [shapely.box(*it) for it in [(8, 50, 10, 52), (12, 50, 13, 51), (9, 46, 20, 55)]]
    frame = geopandas.GeoDataFrame({"Name": ["a", "a", "b"]}, geometry=boxes, crs=4326)
    frame = frame.set_geometry(shapely.segmentize(boxes, 0.1), crs=4326).to_crs(3035)
    values = Posterior(landscape, SPECIMEN).to_xarray()

    def within(west, south, east, north):
        return float(values.sel(x=slice(west, east), y=slice(north, south)).sum())

    a, b, c = (within(*box.bounds) for box in boxes)
    posterior = Posterior(open_landscape(isoscape_file, polygons=frame), SPECIMEN)
    np.testing.assert_allclose(np.exp(posterior.polygon_log_probabilities()), [a + b, c])
    assert open_landscape(isoscape_file, mask=frame[:2]).count == 16 + 4


def test_odds_by_hand_and_far_in_the_tail():
    (row,) = odds("ab", np.log([0.5, 0.2]), np.array([10, 2]))
    assert list(row.values()) == [
        "a",
        "b",
        pytest.approx(4),
        pytest.approx(2.5),
        pytest.approx(0.5),
    ]
    (row,) = odds("ab", np.array([-5000.0, -5001.0]), np.ones(2))
    assert row["odds_ratio"] == pytest.approx(np.e)
    many = pd.DataFrame(odds("abcdefghijkl", np.log(np.arange(1, 13) / 100), np.ones(12)))
    assert list(many["first"]) == ["l"] * 11
