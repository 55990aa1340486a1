import pandas as pd
import pytest

from isoscape import IsoscapeError
from isoscape.recipe import SamplesSpec
from isoscape.samples import read_samples, read_sites
from isoscape.tables import describe_columns


@pytest.fixture
def path(tmp_path):
    def write(text):
        (tmp_path / "s.csv").write_text(text, encoding="utf-8")
        return tmp_path / "s.csv"

    return write


@pytest.mark.parametrize(
    "text",
    [
        "Latitude,,Longitude,\n45.25,S,3.5,W\n1,N,2,E",
        ",Latitude,,Longitude\nS,45.25,W,3.5\nN,1,E,2",
        "Latitude,Longitude,Hemisphere\n45.25,-3.5,S\n1,2,N",
        "Latitude,Longitude,Site,Hemisphere\n45.25,3.5,a,SW\n1,2,b,NE",
        "lat,lat_dir,lon,lon_dir\n45.25,Sud,3.5,O\n1,N,2,E",
        "lat,N/S,lon,W/O\n45.25,S,3.5,W\n1,N,2,O",
        "lat,dir,lon,dir\n45.25,South,3.5,West\n1,North,2,East",
        "lat,lat sign,lon,lon sign\n45.25,-,3.5,-\n1,+,2,+",
        "lat,lon\n45.25 Sud,3.5 Ouest\n1 Nord,2 Est",
        "Latitude,Lat min,Longitude,Lon min\n-45,15,-3,30\n1,0,2,",
        "Latitude,min,sec,,Longitude,min,sec,\n45,14,60,S,3,30,0,W\n1,0,0,N,2,0,0,E",
        "Latitude,,,Longitude,,\n-45,15,0,-3,30,0\n1,0,0,2,0,0",
        "lat,lat_min,lat_max,lon,lon_min,lon_max\n-45.25,-46,-45,-3.5,-4,-3\n1,0,2,2,1,3",
        "Lat DMS,Lon DMS,Lat DD,Lon DD\n45 15 S,3 30 W,-45.25,-3.5\n1 0 N,2 0 E,1,2",
        "Lat deg,Lat min,Lon deg,Lon min,lat,lon\n-45,15,-3,30,-45.25,-3.5\n1,0,2,0,1,2",
        "lat,lon,,\n45.25,3.5,S,W\n1,2,N,E",
        "Lat°,Lat',Lon°,Lon'\n-45,15,-3,30\n1,0,2,0",
        "Lat,decimal minutes,Lon,decimal minutes\n-45,15,-3,30\n1,0,2,0",
        "Lat grados,Lat minutos,Lon grados,Lon minutos\n-45,15,-3,30\n1,0,2,0",
        "Latitude,,Longitude,\ndeg,min,deg,min\n-45,15,-3,30\n1,0,2,0",
        "lat,lon,Hemisphere\n45.25,-3.5,Southern Hemisphere\n1,2,Northern Hemisphere",
        "lat,lon,Tissue,Region\n-45.25,-3.5,E,South\n1,2,E,North",
        "lat,lon,Sr\n-,-,ppm\n45.25-,3.5-,80\n1,2,90",
        "lat,lon,min,max\n-45.25,-3.5,0.7,0.8\n1,2,0.7,0.8",
        "lat,lon\n45-15-00S,3°.5W\n1.00.00 N,2o00'E",
        "DEM latitude,Long bone,LATDD,LONDD\n7,7,-45.25,-3.5\n7,7,1,2",
    ],
)
def test_coordinates_over_several_columns(path, text):
    assert read_sites(path(text)).rows[["lon", "lat"]].values.tolist() == [[-3.5, -45.25], [2, 1]]


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("lat,lon,lon_dir\n45,3.5,O", "west in French but east in German"),
        ("lat,lon,Aspect\n45,3.5,W", "'Aspect' may be the hemisphere of 'lon'.*lon='lon'"),
        ("lat,lon,West\n45,3.5,TRUE", "'West' may be the hemisphere"),
        ("lat,sign,lon,sign\n45,-1,3.5,-1", "'sign .* may be the hemisphere"),
        ("lat,is_south,lon\n45,1,3.5", "'is_south' may be the hemisphere"),
        ("lat,lon,Hemisphere\n45,3.5,-", "'Hemisphere' may be the hemisphere"),
        ("lat,X,lon,X.1\n45,15,3,30", "its minutes may stand in another column"),
        ("lat,lon,min,min\n45,3,15,30", "its minutes may stand in another column"),
        ("lat (dd.mmss),lon (dd.mmss)\n45.1530,3.3", "may pack minutes into its decimals"),
        ("Site,NGR\na,SU 1540 4150", "British grid references"),
        ("X L93,Y L93\n1030000,6830000", "EPSG:2154"),
        ("lat,lon,Site\n45,3,a\n,,b", "row 3: no value"),
        ("lat,lat min,lon\n45.5,30,3", "may hold the minutes"),
        ("lat,Latitude,lon\n45,46,3", "'lat' and 'Latitude' could both be the latitude"),
        ("lat,N/S,lon\n45,N,3\n-45,N,3", "row 3: cannot read '-45 N'"),
        ("lat,N/S,lon\n45,N,3\n44,S,3\n45,Z,3", "row 4: cannot read"),
    ],
)
def test_what_might_change_a_place_is_not_ignored(path, text, message):
    with pytest.raises(IsoscapeError, match=message):
        read_sites(path(text))


def test_places_keep_their_names_and_other_columns(path):
    places = read_sites(path("Cemetery,lat,lon,Aspect\nYork,54,1,W"), lon="lon")
    assert places.rows.values.tolist() == [["York", 1, 54]]
    assert places.details.values.tolist() == [["W"]]
    with pytest.raises(IsoscapeError, match=r"row 3.*'32N' is not the zone"):
        read_sites(path("Zone,Easting,Northing\n31N,5e5,5e6\n32N,5e5,5e6"), crs="EPSG:32631")


def test_advice_names_a_key_or_a_keyword(path):
    spec = SamplesSpec(path=path("lon,lat,87Sr/86Sr carbonate,87Sr/86Sr silicate\n1,2,0.708,0.725"))
    with pytest.raises(IsoscapeError, match=r"carbonate' and .*silicate'.*ratio in \[background\]"):
        read_samples(spec, "background")
    with pytest.raises(IsoscapeError, match="the keyword ratio"):
        read_samples(spec, None)


def test_a_site_takes_its_commonest_survey(path):
    rows = "a,1,2,0.71,B,2019\nb,1,2,0.72,A,2019\nc,1,2,0.73,B,2019\n"
    rows += "a,3,4,0.71,,2019\ne,5,6,0.71,C,2020"
    table = path("id,lon,lat,87Sr/86Sr (herb),Study,Year\n" + rows)
    samples = read_samples(SamplesSpec(path=table, where={"year": 2019}))
    assert samples.sites()["survey"].tolist() == ["B", ""]
    assert samples.remarks["reason"].tolist() == ["the same id as row 2, at another place"]
    assert "filter = Year (4 of 5 rows are 2019)" in describe_columns(samples.columns)[0]


def test_no_sheet_of_samples_goes_unread_in_silence(tmp_path):
    with pd.ExcelWriter(book := tmp_path / "book.xlsx") as writer:
        pd.DataFrame({"About": ["Two surveys"]}).to_excel(writer, sheet_name="Readme", index=False)
        plants = pd.DataFrame({"lon": [1, 2], "lat": 45, "87Sr/86Sr": [0.708, 0.9]})
        plants.to_excel(writer, sheet_name="plant", index=False)
        soils = pd.DataFrame({"Latitude": 46, "Longitude": [3, 4], "Sr87/86": [0.712, 7.1]})
        soils.to_excel(writer, sheet_name="soil", index=False)
    with pytest.raises(IsoscapeError, match=r"""'plant', 'soil'.*sheet = "all" in \[samples\]"""):
        read_samples(SamplesSpec(path=book))
    one = read_samples(SamplesSpec(path=book, sheet="soil"))
    assert describe_columns(one.columns)[1] == "Sheets not read: 'Readme', 'plant'."
    for sheet in ("all", ["plant", "soil"]):
        samples = read_samples(SamplesSpec(path=book, sheet=sheet, substrate="sheet"))
        assert samples.rows[["lon", "substrate"]].values.tolist() == [
            [1, "plant"],
            [2, "plant"],
            [3, "soil"],
        ]
        fewer = samples.without(pd.Series("at sea", samples.rows.index[2:]))
        assert fewer.dropped[["sheet", "row"]].values.tolist() == [["soil", 2], ["soil", 3]]
        assert fewer.remarks[["sheet", "row"]].values.tolist() == [["plant", 3]]


def test_a_second_row_of_headings_holds_for_its_own_sheet(tmp_path):
    with pd.ExcelWriter(book := tmp_path / "book.xlsx") as writer:
        for side in "EW":
            sheet = pd.DataFrame({"lat": ["°N", 45, 46], "lon": [f"°{side}", 3, 4]})
            sheet.to_excel(writer, sheet_name=f"Trip {side}", index=False)
    assert read_sites(book, sheet="Trip W").rows["lon"].tolist() == [-3, -4]
    with pytest.raises(IsoscapeError, match="could both be the longitude"):
        read_sites(book, sheet="all")


def test_a_first_row_that_was_not_measured_is_no_heading(path):
    samples = read_samples(SamplesSpec(path=path("id,lon,lat,Sr\na,-,-,n.d.\nb,1,2,0.71")))
    assert samples.dropped["id"].tolist() == ["a"]


def test_a_footnote_is_no_place(path):
    places = read_sites(path("Nécropole,lat,lon\nObernai,48.5,7.5\n,,\nn.d. = non déterminé,,"))
    assert places.rows["id"].tolist() == ["Obernai"]
    assert describe_columns(places.columns)[1] == "The text from row 4 on is taken as a footnote."


def test_a_crs_of_another_country_is_refused(path):
    table = path("X,Y\n1030000,6830000")
    assert read_sites(table, crs="EPSG:2154").rows["lon"].item() == pytest.approx(7.5, abs=0.1)
    with pytest.raises(IsoscapeError, match="far from where that CRS is used"):
        read_sites(table, crs="EPSG:27700")
