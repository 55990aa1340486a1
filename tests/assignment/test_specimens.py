import pytest

from isoscape import IsoscapeError, IsoscapeWarning
from isoscape.assignment import read_specimens
from isoscape.tables import describe_columns


@pytest.fixture
def read(tmp_path):
    def from_text(text, *isotopes, saved_as="utf-8", **options):
        (tmp_path / "s.csv").write_text(text, encoding=saved_as)
        return read_specimens(tmp_path / "s.csv", *isotopes, **options)

    return from_text


@pytest.mark.parametrize(
    ("headings", "cells", "error", "sd"),
    [
        ("2SE (%)", "0.0024", None, 0.70931 * 0.000012),
        ("2SE2", "9", None, 0.0000045),
        ("2SE", "0.0024%", None, 0.70931 * 0.000012),
        ("Sr (ppm),Sr_2SE", "120,0.00002", None, 0.00001),
        ("Sr (ppm),2SE", "120,3", None, 0),
        ("Standard Error (2 sigma)", "0.00002", None, 0.00001),
        ("2SE corrected", "0.00002", None, 0.00001),
        ("RSD", "0.01", None, 0.000070931),
        ("sd", "±0.0002", None, 0.0002),
        ("SD,2SD", "0.0001,0.0002", None, 0.0001),
        ("2SE,Sr,Sr SD", "0.00002,120,3", None, 0.00001),
        ("2SE,d18O,2SE", "0.00002,-6,0.2", None, 0.00001),
        ("d18O,sd", "-6,0.0002", None, 0.0002),
        ("d18O,sd", "-6,0.2", None, 0),
        ("2SE,2SD", "0.00002,0.00006", {"2SD": "2sd"}, 0.00003),
        ("spread", "20", {"spread": "2se-ppm"}, 0.70931 * 0.00001),
        ("sd", "3", {"sd": "none"}, 0),
        ("Standard deviation (2s)", "0.00002", None, 0.00001),
        ("Sr87_Sr86_Prop2SE", "0.00002", None, 0.00001),
        ("87Sr/86Sr 2SE corrected", "0.00002", None, 0.00001),
        ("SE*2", "0.00002", None, 0.00001),
        ("U (k=2)", "0.00002", None, 0.00001),
        ("SEppm", "20", None, 0.70931 * 0.00002),
        ("SE (percentage)", "0.002", None, 0.70931 * 0.00002),
        ("2SE (5th decimal)", "2", None, 0.00001),
        ("2SE,Age BP,±", "0.00002,3000,40", None, 0.00001),
        ("2SE,lat,lon,precision", "0.00002,45,3,5", None, 0.00001),
        ("SE,2SE", "0.000004,0.000009", None, 0.000004),
        ("n,2SE", "120,0.00002", None, 0.00001),
        ("2SE", "n.d.", None, 0),
        ("", "±0.00002", None, 0.00002),
    ],
)
def test_errors_become_one_sd(read, headings, cells, error, sd):
    (specimen,) = read(f"id,87Sr/86Sr,{headings}\na,0.709310,{cells}\n", error=error).used
    assert specimen.sds["sr87_sr86"] == pytest.approx(sd)


@pytest.mark.parametrize(
    ("headings", "cells", "message"),
    [
        ("2SE,2SD", "0.00002,0.00006", "'2SE' and '2SD' could both be the error.*error="),
        ("SE2", "0.00002", "a multiple or a footnote"),
        ("CI lower,CI upper", "0.7092,0.7094", "one end of an interval"),
        ("143Nd/144Nd,2SE", "0.5121,0.00001", "error of '87Sr/86Sr' or of '143Nd/144Nd'"),
        ("Sr/Ca,SD", "0.001,0.0001", "error of '87Sr/86Sr' or of 'Sr/Ca'"),
        ("lat,lon,precision", "45,3,5", "error of '87Sr/86Sr' or of 'lon'"),
        ("X2SE....", "0.002", "its heading may name a unit"),
        ("SE (ε)", "0.2", "its heading may name a unit"),
        ("relative SD", "0.00002", "unlikely to be in per cent"),
        ("87Sr/86Sr dentine", "0.7101", "could both be 87Sr/86Sr"),
    ],
)
def test_what_could_be_read_two_ways_is_refused(read, headings, cells, message):
    with pytest.raises(IsoscapeError, match=message):
        read(f"id,87Sr/86Sr,{headings}\na,0.709310,{cells}\n")


def test_the_error_of_a_date_is_not_the_ratios(read):
    with pytest.warns(IsoscapeWarning, match="'±' was not used"):
        (specimen,) = read("id,87Sr/86Sr,14C BP,±\na,0.709312,3000,40\n").used
    assert specimen.sds == {"sr87_sr86": 0}


@pytest.mark.parametrize(
    ("heading", "cell", "sd"),
    [
        ("87Sr/86Sr", "0.70912 ± 0.00003", 0.00003),
        ("87Sr/86Sr", "0.70912(3)", 0.00003),
        ("87Sr/86Sr (±2σ)", "0,709120 (±14)", 0.000007),  # noqa: RUF001
        ("87Sr/86Sr (2SE)", "0.709120 +/- 14", 0.000007),
        ("87Sr/86Sr ± 2SD", "0.70912±2E-5", 0.00001),
    ],
)
def test_an_error_in_the_cell_of_its_ratio(read, heading, cell, sd):
    table = read(f"id;{heading}\na;{cell}\nb;0.711\nc;-\n")
    assert [it.values["sr87_sr86"] for it in table.used] == [0.70912, 0.711]
    assert [it.sds["sr87_sr86"] for it in table.used] == pytest.approx([sd, 0])
    assert table.dropped["id"].tolist() == ["c"]


def test_the_kind_of_an_error_in_a_cell_can_be_given(read):
    (specimen,) = read("id,87Sr/86Sr\na,0.70912(4)\n", error={"87Sr/86Sr": "2se"}).used
    assert specimen.sds["sr87_sr86"] == pytest.approx(0.00002)
    with pytest.raises(IsoscapeError, match="holds the measurements"):
        read("id,87Sr/86Sr\na,0.70912\n", error={"87Sr/86Sr": "2se"})


@pytest.mark.parametrize("columns", ["Länge (cm),Breite (cm)\na,0.71,10,9", "Lat.\na,0.71,left"])
def test_a_bone_is_no_place(read, columns):
    assert read(f"id,87Sr/86Sr,{columns}\n").used[0].site is None


@pytest.mark.parametrize("where", [None, {"Tissue": "enamel"}])
def test_headings_in_two_rows(read, where):
    text = "id,Tissue,87Sr/86Sr,Error,Lat,Long\n,,ratio,2SE (%),°S,(°W)\n"
    text += "a,enamel,0.71,0.002,45,3.5\n"
    table = read(text + "b,enamel,0.72,0.002,46,3.5\n", where=where)
    assert table.used[0].site == (-3.5, -45)
    assert table.used[0].sds["sr87_sr86"] == pytest.approx(0.0000071)
    assert describe_columns(table.columns)[1] == "The headings go on in row 2."


def test_tiny_numbers_after_the_ratio_are_pointed_out(read):
    with pytest.warns(IsoscapeWarning, match="'u' was not used"):
        assert (
            read("id,87Sr/86Sr,u\na,0.71,0.00001\n").columns["how"][2]
            == "looks like an uncertainty"
        )


def test_each_of_two_ratios_has_its_own_error(read):
    text = "id,87Sr/86Sr enamel,2SE,87Sr/86Sr dentine,2SE\na,0.709,0.00002,0.711,0.00006\n"
    (specimen,) = read(text, ["87Sr/86Sr dentine"]).used
    assert [*specimen.values.values(), *specimen.sds.values()] == [0.711, 0.00003]


def test_a_long_table_is_checked_under_any_heading(read):
    text = "id,Isotope,Value\na,87Sr/86Sr,0.7092\nb,d18O,12.4\nc,87Sr/86Sr,7.092\n"
    with pytest.raises(IsoscapeError, match=r"row 3.*12\.4"):
        read(text, ["Value"])
    with pytest.raises(IsoscapeError, match=r"row 4.*7\.092"):
        read(text, ["Value"], where={"Isotope": "87sr/86sr"})
    assert [it.id for it in read(text, ["Value"], where={"isotope": "d18O"}).used] == ["b"]
    with pytest.raises(IsoscapeError, match="no row has 'Sr' under 'Isotope'"):
        read(text, ["Value"], where={"Isotope": "Sr"})


def test_of_two_ids_the_first_is_taken_or_the_one_named(read):
    text = "ID,Species,ID,87Sr/86Sr\nF1,hawk,101,0.70931\n"
    assert (read(text).used[0].id, read(text, id="ID (column 3)").used[0].id) == ("F1", "101")


def test_the_columns_are_accounted_for(read):
    table = read("No,Sr87_Sr86,2SE,lon_dec,lat_dec,age SD,Sex\n7,0.71,0.00002,1,2,30,F\n")
    roles = ["id", "ratio", "error", "lon", "lat", "unused", "unused"]
    assert table.columns["role"].tolist() == roles
    assert table.details.loc[table.used[0].row].to_dict() == {"age SD": "30", "Sex": "F"}
    assert describe_columns(table.columns) == [
        "Columns of s.csv: id = No; ratio = Sr87_Sr86; error = 2SE (2 SE); lon = lon_dec; "
        "lat = lat_dec.",
        "Not used: age SD (looks like an uncertainty).",
    ]


@pytest.mark.parametrize(
    ("last", "remark"),
    [
        (",0.71,,", "names no sample"),
        ("Mean,0.71,,", "names no sample"),
        ("a,0.71,5,2", "as row 2"),
    ],
)
def test_suspect_rows_get_a_remark(read, last, remark):
    with pytest.warns(IsoscapeWarning, match=f"row 4: .*{remark}"):
        table = read(f"id,sr87_sr86,lon,lat\na,0.70,1,2\nb,0.72,1,2\n{last}\n")
    assert table.remarks["row"].tolist() == [4]


def test_an_encoding_is_given_or_its_guess_is_told(read):
    text = "id;87Sr/86Sr\nŁódź 1;0,70912\n"
    assert read(text, saved_as="cp1250", encoding="cp1250").used[0].id == "Łódź 1"
    with pytest.warns(IsoscapeWarning, match="read as cp1252.*encoding="):
        assert "cp1252" in describe_columns(read(text, saved_as="cp1250").columns)[1]
    with pytest.raises(IsoscapeError, match="cannot be read as 'polish'"):
        read(text, encoding="polish")


def test_rows_without_names_are_pointed_out(read):
    assert read("Site,Tombe,87Sr/86Sr\nA,T1,0.71\nA,T2,0.72\n").used[1].id == "T2"
    table = read("Site,Dent,87Sr/86Sr\nA,M1,0.71\nA,M2,0.72\n")
    assert "the keyword id takes names" in describe_columns(table.columns)[1]
