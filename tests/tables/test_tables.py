import math

import geopandas as gpd
import numpy as np
import openpyxl
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st

from isoscape import IsoscapeError, IsoscapeWarning
from isoscape.samples import read_sites
from isoscape.tables import layout, read_table, reading, spelt_alike, table_lines, write_table


@pytest.fixture
def read(tmp_path):
    def read_text(text, encoding="utf-8", **options):
        path = tmp_path / "table.csv"
        path.write_bytes(text.encode(encoding))
        return read_table(path, **options)

    return read_text


def workbook(path, **sheets):
    book = openpyxl.Workbook()
    book.remove(book.active)
    for name, rows in sheets.items():
        sheet = book.create_sheet(name)
        for row in rows:
            sheet.append(row)
    book.save(path)
    return path


@pytest.mark.parametrize(
    ("text", "rows"),
    [
        ("id,value\na,0.5\nb,12.25\n", [2, 3]),
        ("id;value\r\na;0,5\r\nb;12,25", [2, 3]),
        ("id\tvalue\ra\t0,5\rb\t12,25\r", [2, 3]),
        ('"id", "value"\n"a", "0,5"\n"b", "12,25"\n', [2, 3]),
        ("sep=;\nid;value\na;0,5\nb;12,25\n", [3, 4]),
        ("Table 1, soils\nKent, 2020\n\nid;value\na;0,5\n;\n  \nb;12,25\n", [5, 8]),
        ("Lab:,Kent\nYear:,2020\n\nid,value\na,0.5\nb,12.25\n", [5, 6]),
        (",,\n,id,value,\n,a,0.5,\n,b,12.25,\n", [3, 4]),
        ("\ufeffid , value\na\u00a0,\u00a00.5\nb,1.225E+1\n", [2, 3]),
    ],
)
def test_forms_of_one_table(read, text, rows):
    table = read(text)
    assert list(table.frame) == ["id", "value"]
    assert table.frame["id"].tolist() == ["a", "b"]
    assert table.numbers("value").to_dict() == dict(zip(rows, [0.5, 12.25], strict=True))


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16", "cp1252"])
def test_encodings(read, encoding):
    assert read("site,lat\nCôte,45°\n", encoding).frame.loc[2].tolist() == ["Côte", "45°"]


def test_a_typographic_minus_in_a_short_file(read):
    assert read("id,lon\na,\u22123.6\n").numbers("lon").tolist() == [-3.6]


@pytest.mark.parametrize("mark", [".", ","])
def test_one_column(read, mark):
    table = read(f"Sr ratio\n0{mark}709\n0{mark}71\n")
    assert table.numbers("sr_ratio").tolist() == [0.709, 0.71]


def test_semicolons_inside_the_cells_of_a_comma_table(read):
    table = read("value,source\n0.5,Frei 2011; Evans 2010\n0.6,Frei 2011; Maurer 2012\n")
    assert table.numbers("value").tolist() == [0.5, 0.6]
    assert list(read("code,rocks\nx,chalk; marl\ny,chalk\nz,till\n").frame) == ["code", "rocks"]


def test_words_only_and_numbers_as_headings(read):
    assert read("My key\ncode,name\nx,granite\ny,chalk\n").frame.shape == (2, 2)
    assert list(read("id,400,410\na,1,2\nb,3,4\n").frame) == ["id", "400", "410"]


def test_empty_and_repeated_headings(read):
    table = read('"",Sr,sd,Ca,sd\n1,2,3,4,5\n')
    assert list(table.frame) == ["column 1", "Sr", "sd (column 3)", "Ca", "sd (column 5)"]
    assert table.unnamed == ("column 1",)
    with pytest.raises(IsoscapeError, match="could both be"):
        table.column("sd")


def test_finding_columns(read):
    table = read("Sample ID,Latitude (°N),⁸⁷Sr/⁸⁶Sr,Co,CO\na,1,2,3,4\n")
    assert table.column("sample_id") == "Sample ID"
    assert table.find(["lat", "latitude"]) == "Latitude (°N)"
    assert table.find(["87Sr/86Sr"]) == "⁸⁷Sr/⁸⁶Sr"
    assert table.column("CO") == "CO"
    assert table.find(["depth"]) is None
    with pytest.raises(IsoscapeError, match="did you mean 'Sample ID'"):
        table.column("sampel id")


@pytest.mark.parametrize(
    ("cells", "other", "expected"),
    [
        (["1,234", "0,5"], "1", [1.234, 0.5]),
        (["1,234", "2,345"], "0,5", [1.234, 2.345]),
        (["1,234", "987"], "0.5", [1234, 987]),
        (["1,234", "2,345.5"], "1", [1234, 2345.5]),
        (["1.234", "2.345,5"], "1", [1234, 2345.5]),
        (["1 234,5", "1'000"], "1", [1234.5, 1000]),
        (["1.234", "2.345"], "1", [1.234, 2.345]),
        (["0.709", "0,710"], "1", [0.709, 0.71]),
        (["1,234", "2,345"], "1", None),
        (["1,234", "2.5"], "1", None),
        (["1.234", "987"], "0,5", None),
    ],
)
def test_decimal_or_thousands_mark(read, cells, other, expected):
    table = read("a;b\n" + "".join(f"{cell};{other}\n" for cell in cells))
    if expected:
        assert table.numbers("a").tolist() == expected
    else:
        with pytest.raises(IsoscapeError, match=r"row 2.*decimal or a thousands mark"):
            table.numbers("a", strict=False)


def test_text_among_numbers(read):
    table = read("id,Pb\na,1\nb,NA\nc,<0.5\nd,inf\n")
    np.testing.assert_equal(table.numbers("Pb", strict=False).values, [1, np.nan, np.nan, np.nan])
    with pytest.raises(IsoscapeError, match=r"row 4, column 'Pb': '<0\.5' is not a number"):
        table.numbers("Pb")


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("", "is empty"),
        ("id,value\n", "no rows"),
        ("id,value\na,0.7\nb,0,709\nc,0.7\n", "row 3: 3 cells under 2 headings"),
        ('id,value\na,1\n"b,2\nc,3\n', "row 3.*quotation marks"),
        ("PK\0\0\0", "not a text table"),
    ],
)
def test_broken_text(read, text, message):
    with pytest.raises(IsoscapeError, match=message):
        read(text)


@pytest.mark.parametrize("name", ["broken.xlsx", "broken.gpkg"])
def test_broken_and_missing_files(tmp_path, name):
    with pytest.raises(IsoscapeError, match="no such file"):
        read_table(tmp_path / name)
    (tmp_path / name).write_text("nothing")
    with pytest.raises(IsoscapeError, match="cannot be read"):
        read_table(tmp_path / name)


@pytest.mark.parametrize("limit", ["MOST_CELLS", "MOST_MEGABYTES"])
def test_limits(read, monkeypatch, limit):
    monkeypatch.setattr(layout if limit == "MOST_CELLS" else reading, limit, 0)
    with pytest.raises(IsoscapeError, match="limit"):
        read("a,b\n1,2\n")


def test_workbook(tmp_path):
    data = [["Soils"], [], ["id", "value"], [7, 1.234], [], ["b", "0,709\u00a0"]]
    path = workbook(tmp_path / "book.XLSX", Readme=[["id", "a name"], ["value", "it"]], Data=data)
    table = read_table(path)
    assert table.name.endswith("sheet 'Data'")
    assert table.frame["id"].to_dict() == {4: "7", 6: "b"}
    assert table.numbers("value").tolist() == [1.234, 0.709]
    with pytest.raises(IsoscapeError, match="no sheet 'Dat'; it has 'Readme', 'Data'"):
        read_table(path, "Dat")


def test_choice_between_sheets(tmp_path):
    path = workbook(tmp_path / "book.xlsx", First=[["a"], [1]], Second=[["b"], [2]])
    with pytest.warns(IsoscapeWarning, match="read the sheet 'First' and not 'Second'"):
        assert list(read_table(path).frame) == ["a"]
    assert list(read_table(path, "second").frame) == ["b"]
    assert list(read_table(path, expected=["B"]).frame) == ["b"]


def test_data_frame_keeps_a_named_index():
    frame = pd.DataFrame({"value": [1.234, None]}, index=pd.Index(["a", "b"], name="id"))
    assert read_table(frame).frame.to_dict("index") == {
        1: {"id": "a", "value": "1.234"},
        2: {"id": "b", "value": ""},
    }


def test_several_layers_need_a_choice(tmp_path):
    path = tmp_path / "layers.gpkg"
    for value, layer in enumerate(["soil", "plant"]):
        points = gpd.points_from_xy([0], [0], crs=4326)
        gpd.GeoDataFrame({"value": [value]}, geometry=points).to_file(path, layer=layer)
    assert read_table(path, "plant").numbers("value").tolist() == [1]
    with pytest.raises(IsoscapeError, match="soil, plant"):
        read_table(path)


@given(st.lists(st.floats(allow_infinity=False), min_size=1, max_size=8))
def test_written_numbers_read_back_exactly(tmp_path_factory, values):
    path = tmp_path_factory.mktemp("round") / "trip.csv"
    write_table(pd.DataFrame({"id": "a", "value": values}), path)
    np.testing.assert_equal(read_table(path).numbers("value").to_numpy() + 0, np.add(values, 0))


def test_written_text_is_no_formula(tmp_path):
    frame = pd.DataFrame({"=a": ["=1+1", "@b", "-3.5", "c\r=d"], "n": [-1, 2, 3, math.nan]})
    write_table(frame, tmp_path / "out.csv")
    back = pd.read_csv(tmp_path / "out.csv")
    assert back["'=a"].tolist() == ["'=1+1", "'@b", "-3.5", "c\r=d"]
    assert back["n"][0] == -1
    assert frame.iloc[0, 0] == "=1+1"


def test_real_sediment_tables_agree_with_pandas(shared):
    paths = sorted((shared / "data/sediment").glob("*.csv"))
    assert paths
    for path in paths:
        table, expected = read_table(path), pd.read_csv(path)
        for heading, (_, column) in zip(table.frame, expected.items(), strict=True):
            if pd.api.types.is_numeric_dtype(column):
                np.testing.assert_allclose(table.numbers(heading), column, rtol=1e-12)


@pytest.mark.parametrize(
    "text",
    [
        '"name" "lon" "lat"\n"Mill pond" 2.5 46.5\n"L\'Anse" 2.6 46.6\n',
        '"name" "lon" "lat"\n"1" "Mill pond" 2,5 46,5\n"2" "L\'Anse" 2,6 46,6\n',
        '"name"\t"lon"\t"lat"\n"1"\t"Mill pond"\t2.5\t46.5\n"2"\t"L\'Anse"\t2.6\t46.6\n',
        "name\tlon\tlat\n1\tMill pond\t2.5\t46.5\n2\tL'Anse\t2.6\t46.6\n",
        '"name","lon","lat"\n"a","Mill pond",2.5,46.5\n"b","L\'Anse",2.6,46.6\n',
        'My sites\nname     lon  lat\n"Mill pond"  2.5  46.5 \nL\'Anse   2.6  46.6\n',
        '"","name","lon","lat"\n"1","Mill pond",2.5,46.5\n"2","L\'Anse",2.6,46.6\n',
        'X,place name,lon,lat\n1,Mill pond,"2°30\'00""E","46°30\'00""N"\n'
        '2,L\'Anse,"2°36\'00""E","46°36\'00""N"\n',
    ],
)
def test_tables_as_r_saves_them(tmp_path, text):
    (tmp_path / "a.txt").write_text(text, encoding="utf-8")
    rows = read_sites(tmp_path / "a.txt").rows
    assert rows["id"].tolist() == ["Mill pond", "L'Anse"]
    np.testing.assert_allclose(rows[["lon", "lat"]], [[2.5, 46.5], [2.6, 46.6]])


def test_a_missing_last_heading_is_not_taken_for_row_names(read):
    with pytest.raises(IsoscapeError, match="4 cells under 3 headings"):
        read("id,lon,lat\n1,2.5,46.5,120\n2,2.6,46.6,130\n")


def test_a_shapefile_without_a_code_page_is_read_as_text_is(tmp_path):
    def saved(encoding):
        layer = gpd.GeoDataFrame(
            {"name": ["北岭"]}, geometry=gpd.points_from_xy([2], [46]), crs=4326
        )
        layer.to_file(path := tmp_path / "a.shp", encoding=encoding)
        path.with_suffix(".cpg").unlink()
        return path

    assert read_table(saved("utf-8")).frame["name"].tolist() == ["北岭"]
    with pytest.warns(IsoscapeWarning, match="not Unicode"):
        assert "name its encoding" in read_table(saved("gbk")).notes[0]
    assert read_table(saved("gbk"), encoding="gbk").frame["name"].tolist() == ["北岭"]


@pytest.mark.parametrize(
    ("labels", "count"),
    [
        (["Pit 1", "pit 01", "PIT1", "Pit  1.0"], 1),
        (["1", "01", "001"], 1),
        (["0", "00", "10", "100"], 3),
        (["1.5", "1.05", "15", "1 5", "-1.5"], 5),
        (["<63", ">63"], 2),
    ],
)
def test_which_labels_are_one(labels, count):
    assert spelt_alike(pd.Series(labels)).nunique() == count


def test_shared_lines_are_those_of_the_written_table(tmp_path):
    frame = pd.DataFrame({"name": ['a "b",\r\nc', "=1+1", None, "é\n"], "km": [1.5, 2, np.nan, 0]})
    write_table(frame, tmp_path / "table.csv")
    assert len(lines := table_lines(frame)) == 5
    assert "".join(f"{it}\r\n" for it in lines).encode() == (tmp_path / "table.csv").read_bytes()


def test_a_mark_for_inches_hides_no_separator(read):
    assert read('core 5";"site, part"\ncore 6";"Alba, north"\n').frame.shape == (1, 2)
