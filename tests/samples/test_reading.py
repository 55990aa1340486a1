import geopandas as gpd
import numpy as np
import pandas as pd
import pytest
import shapely

from isoscape import IsoscapeError, IsoscapeWarning
from isoscape.recipe import SamplesSpec
from isoscape.samples import read_samples

EUROPE = (-11, 41, 16, 61)
HEADER = "id,lon,lat,sr87_sr86,substrate\n"


@pytest.fixture
def read(tmp_path):
    def read_text(text, **keys):
        (tmp_path / "samples.csv").write_text(text, encoding="utf-8")
        return read_samples(SamplesSpec(path=tmp_path / "samples.csv", **keys))

    return read_text


def reasons(listing):
    return listing.set_index("row")["reason"].to_dict()


def test_a_fill_code_under_a_hemisphere_costs_its_row_alone(read):
    samples = read("lon,lat (S),ratio\n20,30,0.71\n21,-9999,0.72\n22,31,0.73")
    assert samples.rows["lat"].tolist() == [-30, -31]
    assert samples.dropped["row"].tolist() == [3]


def test_sites_by_hand(read):
    rows = "a,2,45,0.708,Plant\nb,2,45,0.710,plant\nc,2,45,0.715,soil\nd,-1,50,0.707,\n"
    sites = read(HEADER + rows).sites()
    assert list(sites) == [
        "lon",
        "lat",
        "sr87_sr86",
        "n_samples",
        "n_substrates",
        "substrate_sd",
        "survey",
    ]
    expected = [[-1, 50, 0.707, 1, 0, np.nan], [2, 45, 0.710, 3, 2, 0.006 / 2**0.5]]
    np.testing.assert_allclose(sites.iloc[:, :6], expected)


@pytest.mark.parametrize(
    "text",
    [
        "Longitude,Latitude,87Sr/86Sr\n-3.5,45.25,0.71",
        "X,LAT_DD,LONG_DD,X87Sr.86Sr\n1,45.25,-3.5,0.71",
        "x,y,Sr\n-3.5,45.25,0.71",
        "decimalLongitude,decimalLatitude,Sr,⁸⁷Sr/⁸⁶Sr (corrected)\n-3.5,45.25,320,0.71",
        "lon,lat,87Rb/86Sr,87Sr/86Sr (2SE),87Sr/86Sr_plant\n-3.5,45.25,0.8,0.00001,0.71",
        "Longitude (°W),Latitude (°N),Sr87/86\n3.5,45.25,0.71",
        "Lon (d m s),Lat (d m s),ratio\n-3 30 0,45 15 0,0.71",
        "lon,E/W,lat,N/S,ratio\n3.5,W,45.25,N,0.71",
        "lon_d,lon_m,lon_s,lon_dir,lat_d,lat_m,lat_s,ratio\n3,30,0,West,45,14,60,0.71",
        "Lon (deg),Lon (min),Lat (deg),Lat (min),ratio\n-3,30,45,15,0.71",
        "lon,lat,ratio\n356.5,45.25,0.71",
    ],
)
def test_usual_headings(read, text):
    np.testing.assert_allclose(read(text).sites().iloc[0, :3].tolist(), [-3.5, 45.25, 0.71])


def test_named_columns(read):
    samples = read("a,b,c,d\n1,2,0.71,Soil", lon="A", lat="b", ratio="c", substrate="d")
    assert samples.rows.loc[2].tolist() == ["", 1, 2, 0.71, "soil", ""]


def test_every_row_is_accounted_for(read):
    rows = {
        "a,2,45,0.709,soil": None,
        "b,2,45,7.09,soil": "7.09 is outside",
        "c,2,45,709,soil": "709 is outside",
        "d,2,45,,soil": "no ratio",
        "e,2,45,n.d.,soil": "'n.d.' is not a number",
        "f,,45,0.709,soil": "no value for 'lon'",
        "g,45,120,0.709,soil": "swapped",
        "h,45N,2E,0.709,soil": "swapped",
        "i,2,near Lyon,0.709,soil": "cannot read 'near Lyon'",
        "a,2.0,45,0.709,Soil": "repeats row 2",
        "j,2,45,0.709,soil": None,
        "k,2,45,0.85,soil": None,
    }
    rows |= {f"sound {number},3,{number},0.709,soil": None for number in range(5)}
    samples = read(HEADER + "\n".join(rows))
    dropped = reasons(samples.dropped)
    for number, expected in enumerate(rows.values(), start=2):
        assert (number in samples.rows.index) != (number in dropped)
        assert expected in dropped[number] if expected else number not in dropped
    assert reasons(samples.remarks) == {
        12: "the same place, ratio and substrate as row 2",
        13: "the ratio is outside the usual 0.702 to 0.8",
    }
    fewer = samples.without(pd.Series({13: "a reason"}))
    assert reasons(fewer.dropped)[13] == "a reason"
    assert fewer.remarks["row"].tolist() == [12]
    assert list(fewer.dropped) == ["row", "id", "lon", "lat", "sr87_sr86", "reason"]


def test_substrate_filter(read):
    text = HEADER + "a,2,45,0.709,Soil\nb,3,45,0.709,water\n"
    assert reasons(read(text, substrates="SOIL").dropped) == {
        3: "the substrate 'water' is not among those asked for"
    }
    with pytest.raises(IsoscapeError, match="no substrate 'soils'; it has soil, water"):
        read(text, substrates="soils")


def test_slips_are_named_and_not_mended(read):
    rows = (
        "a,2,45,0.71,\nb,45,2,0.71,\nc,2,-45,0.71,\nd,-14,45,0.71,\ne,100,10,0.71,\nf,-5,46,0.71,"
    )
    samples = read(HEADER + rows).within(EUROPE).at_sea([7], "at sea", lambda lon, lat: lon > 0)
    assert samples.rows.index.tolist() == [2]
    assert reasons(samples.dropped) == {
        3: "outside the region; it lies in the region if longitude and latitude are swapped",
        4: "outside the region; it lies in the region if the sign of the latitude is flipped",
        5: "outside the region; it lies in the region if the sign of the longitude is flipped",
        6: "outside the region",
        7: "at sea; it lies on land in the region if the sign of the longitude is flipped",
    }
    with pytest.raises(IsoscapeError, match=r"no site in the region.*swapped"):
        read(HEADER + "b,45,2,0.71,").within(EUROPE)


def test_region_across_the_antimeridian(read):
    samples = read(HEADER + "a,179,-17,0.71,\nb,-179,-17,0.71,\nc,0,-17,0.71,")
    assert samples.within((176, -20, -178, -15)).rows["id"].tolist() == ["a", "b"]


@pytest.mark.parametrize(
    ("text", "keys", "message"),
    [
        ("x,y,ratio\n530000,180000,0.71", {}, "not degrees.*crs"),
        ("lon,lat,ratio\n2,45,0.71", {"crs": "EPSG:27700"}, "look like degrees"),
        ("lon,lat,Sr\n2,45,320", {}, "no usable sample; row 2: the ratio 320"),
        ("lon,lat,87Sr/86Sr soil,87Sr/86Sr plant\n2,45,0.71,0.72", {}, "could both be"),
        ("site,ratio\nLyon,0.71", {}, "cannot find two coordinates"),
        ("lon (W),lat,ratio\n2,45,0.71\n-2,45,0.71", {}, "both signs"),
    ],
)
def test_unusable_tables(read, text, keys, message):
    with pytest.raises(IsoscapeError, match=message):
        read(text, **keys)


def test_layer_with_other_geometries(tmp_path):
    shapes = [shapely.Point(2, 45), shapely.MultiPoint([(3, 46)]), shapely.box(0, 0, 1, 1), None]
    gpd.GeoDataFrame({"ratio": [0.71] * 4}, geometry=shapes, crs=4326).to_file(tmp_path / "a.gpkg")
    samples = read_samples(SamplesSpec(path=tmp_path / "a.gpkg"))
    assert samples.rows["lon"].tolist() == [2, 3]
    assert samples.dropped["row"].tolist() == [3, 4]


def sexagesimal(angle, letters):
    minutes, seconds = divmod(round(abs(angle) * 3600, 6), 60)
    return f"{minutes // 60:.0f}°{minutes % 60:.0f}'{seconds:.6f}\"{letters[angle < 0]}"


def save_as(form, frame, path):
    """Save the table in one of the ways that people do, and return the recipe's keys for it."""
    points = gpd.GeoSeries.from_xy(frame["lon"], frame["lat"], crs=4326).to_crs(3035)
    placeless = frame.drop(columns=["lon", "lat"])
    match form:
        case "semicolons.csv":
            frame.to_csv(path, sep=";", decimal=",", index=False, encoding="cp1252")
        case "tabs.txt":
            frame.to_csv(path, sep="\t", index=False, encoding="utf-16")
        case "titled.csv":
            path.write_text("Samples, 2020\n\n" + frame.to_csv().replace("\n", "\n\n"), "utf-8")
        case "shuffled.csv":
            frame.sample(frac=1, random_state=0).to_csv(path)
        case "text.xlsx":
            frame.map(lambda cell: f"{cell}\u00a0").to_excel(path, startrow=2, startcol=1)
        case "sexagesimal.csv":
            placeless.assign(
                Longitude=[sexagesimal(angle, "EW") for angle in frame["lon"]],
                Latitude=[sexagesimal(angle, "NS") for angle in frame["lat"]],
            ).to_csv(path)
        case "projected.csv":
            placeless.assign(Easting=points.x, Northing=points.y).to_csv(path)
            return {"crs": "EPSG:3035"}
        case _:
            gpd.GeoDataFrame(placeless, geometry=points).to_file(path)
    return {}


@pytest.mark.parametrize(
    "form",
    [
        *("semicolons.csv", "tabs.txt", "titled.csv", "shuffled.csv", "text.xlsx"),
        *("sexagesimal.csv", "projected.csv", "points.gpkg", "points.shp"),
    ],
)
def test_western_europe_in_every_form(shared, tmp_path, form):
    frame = pd.read_csv(shared / "data/samples/western_europe.csv")
    keys = save_as(form, frame, tmp_path / form)
    samples = read_samples(SamplesSpec(path=tmp_path / form, **keys))
    found = samples.sites()
    expected = pd.read_csv(shared / "data/samples/western_europe_matrix.csv")
    assert (len(found), found["n_samples"].sum(), len(samples.dropped)) == (1454, 2480, 0)
    columns = ["lon", "lat", "sr87_sr86"]
    # Through a projection and back, sites on one meridian may change their order.
    apart = np.abs(found[columns].to_numpy()[:, None] - expected[columns].to_numpy()).max(axis=2)
    assert max(apart.min(axis=0).max(), apart.min(axis=1).max()) < 1e-6


def test_the_global_workbook_loads_as_it_is(shared):
    with pytest.warns(IsoscapeWarning, match="read the sheet 'Database'"):
        samples = read_samples(SamplesSpec(path=shared / "data/samples/bataille_2020.xlsx"))
    assert len(samples.rows) + len(samples.dropped) == 16_383
    assert (samples.dropped["reason"] == "no ratio").sum() == 25
    assert not samples.dropped["reason"].str.contains("not a number|cannot read").any()


@pytest.mark.parametrize("wrong", ["2,45,6.7", "2,45,-9999", "2,45,high", "45,120,0.71"])
def test_a_table_of_mostly_impossible_rows_is_refused(read, wrong):
    sound = "lon,lat,value\n3,46,0.8\n" + "4,47,\n" * 9
    assert len(read(sound + wrong, ratio="value").rows) == 1
    with pytest.raises(IsoscapeError, match="2 of its 3 samples are impossible, as in row 12"):
        read(f"{sound}{wrong}\n{wrong}", ratio="value")
    assert len(read(f"{sound}{wrong}\n{wrong}", ratio="value", exclude={"x": [12]}).rows) == 1


def test_another_isotope_is_not_taken_for_strontium_whatever_its_values(read):
    with pytest.raises(IsoscapeError, match="'d34S' is another isotope"):
        read("lon,lat,d34S\n3,46,0.8", ratio="d34S")
