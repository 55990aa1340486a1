import pandas as pd
import pytest

from isoscape.bedrock import CLASSES, bedrock_ratio, model_units
from isoscape.bedrock.lithology import interpret
from isoscape.bedrock.radiogenic import read_parameters
from isoscape.bedrock.vocabulary import rock_names
from isoscape.recipe import GeologySpec

INSPIRE = "http://inspire.ec.europa.eu/codelist/LithologyValue/"


@pytest.mark.parametrize(
    ("text", "glim", "rocks"),
    [
        ("GRANITES", "pa", "granite"),
        ("leucogranite dykes", "pa", "granite"),
        ("mafic volcanic rocks; basalt", "vb", "basic_volcanic"),
        ("intermediate-felsic volcanic rocks", "vi", "intermediate_volcanic acid_volcanic"),
        ("felsic igneous intrusive rocks", "pa", "acid_plutonic"),
        ("plutonic ultramafic group", "pb", "basic_plutonic"),
        ("ultramafic rocks", "pb", "basic_plutonic"),
        ("meta-basalt group", "mt", "basic_volcanic"),
        ("metagabbro", "mt", "basic_plutonic"),
        ("mafic gneiss", "mt", "metabasite"),
        ("granitoid gneiss", "mt", "acid_plutonic"),
        ("gneiss with mafic dykes", "mt", "gneiss basic_plutonic"),
        ("gneiss, marble", "mt", "gneiss carbonate"),
        ("amphibolite grade gneiss", "mt", "gneiss"),
        ("greenschist to amphibolite facies metapelite", "mt", "mudrock"),
        ("calcareous schist", "mt", "carbonate metasediment metabasite"),
        ("siliciclastic and carbonate rocks", "sm", "carbonate mudrock sandstone"),
        ("siliclastics, consolidated", "ss", "mudrock sandstone"),
        ("fluvial sandstone", "ss", "sandstone"),
        ("non-calcareous mudstone", "ss", "mudrock"),
        ("lime mudstone", "sc", "carbonate"),
        ("rock salt", "ev", "evaporite"),
        ("glacial deposits", "su", "unconsolidated carbonate"),
        (INSPIRE + "impureCarbonateSedimentaryRock", "sc", "carbonate mudrock"),
        (INSPIRE + "clasticSediment", "su", "unconsolidated carbonate"),
        (INSPIRE + "acidicIgneousRock", "pa", "acid_plutonic"),
        ("Phanerozoic ice", "ig", ""),
        ("water", "wb", ""),
        ("PA", "pa", "acid_plutonic"),
        ("scpu__", "sc", "carbonate"),
        ("ssss__", "ss", "sandstone"),
        ("ssshev", "ss", "mudrock evaporite"),
        ("mtam", "mt", "gneiss metasediment metabasite"),
        ("Marble Falls Limestone", "sc", "carbonate"),
        ("Marble Bar Chert Member", "ss", "chert"),
        ("Mercia Mudstone Group", "ss", "mudrock"),
        ("Coal Measures Group", "ss", "mudrock"),
        ("Granite Wash Formation", "ss", "sandstone"),
        ("Volcanic Arc Complex", "vi", "basic_volcanic intermediate_volcanic acid_volcanic"),
        ("Boulder Granite", "pa", "granite"),
        ("Clay County Limestone", "sc", "carbonate"),
        ("Gneiss Dome Complex", "mt", "gneiss"),
        ("Sand Bar", "su", "unconsolidated carbonate"),
        ("Clay Lake Deposits", "su", "unconsolidated carbonate"),
        ("pa; limestone", "pa", "acid_plutonic carbonate"),
        ("sc; pa", "sc", "acid_plutonic carbonate"),
        ("gravel ridge", "su", "unconsolidated carbonate"),
        ("wb____", "wb", ""),
    ],
)
def test_wording(text, glim, rocks):
    found = interpret([text])
    assert (found.glim, set(dict(found.shares))) == (glim, set(rocks.split()))
    assert sum(dict(found.shares).values()) == pytest.approx(1 if rocks else 0, abs=1e-5)


def test_minor_rocks_weigh_a_fifth():
    shares = dict(interpret(["Major:{sandstone}, Minor:{limestone,shale}"]).shares)
    expected = {"sandstone": 5 / 7, "carbonate": 1 / 7, "mudrock": 1 / 7}
    assert shares == pytest.approx(expected, abs=1e-6)


@pytest.mark.parametrize(
    "text", ["", "nd", "undivided rocks", "Kalksteen", "Water Canyon Formation", "pass", "vague"]
)
def test_nothing_is_guessed(text):
    assert interpret([text]) is None


def test_several_columns():
    assert interpret(["", "Cenozoic volcanic rocks"]) == interpret(["volcanic"])
    assert interpret(["limestone", "Granite Peak Formation"]) == interpret(["limestone"])
    assert interpret(["sedimentary rocks", "Granite Peak", "chalk"]) == interpret(["chalk"])
    assert interpret(["ss", "", "ev"]) == interpret(["ss__ev"])


@pytest.mark.parametrize(
    "name",
    [
        *("Slate Creek Formation", "SLATE CREEK FM", "slate creek formation", "Granite Mountains"),
        *(
            "Salt Lake Group",
            "Flint Knoll Member",
            "Slate Lake",
            "Bear Lake",
            "Flint Formation",
            "Boulder Formation",
            "SLATE CREEK",
            "Sand Ridge",
        ),
    ],
)
def test_a_place_name_is_not_a_rock(name):
    assert interpret(["", name, "limestone"]) == interpret(["limestone"])


@pytest.mark.parametrize(
    ("code", "ratio"), [("mtam__", 0.716), ("mtgr__", 0.716), ("mtpu__", 0.714)]
)
def test_glim_flags_a_minor_rock(code, ratio):
    assert bedrock_ratio(code, 1000).median == pytest.approx(ratio, abs=5e-4)


@pytest.mark.parametrize(
    ("columns", "keys"),
    [
        (["Portr_Petr", "Portr_Pe_1", "Portr_Pe_2"], {}),
        (["a", "b", "c"], {"mixed": ("a", "b", "c")}),
    ],
)
def test_columns_that_list_one_units_rocks_are_mixed(columns, keys, tmp_path):
    rows = [
        ("sandstone", "limestone", ""),
        ("limestone", None, "sandstone"),
        ("undifferentiated", "sandstone", "limestone"),
    ]
    spec = GeologySpec(path=tmp_path, lithology=columns, age="age", **keys)
    units = model_units(pd.DataFrame(rows, columns=columns).assign(age="Triassic"), spec)
    mixture = bedrock_ratio("sandstone and limestone", "Triassic").median
    assert units["bedrock_median"].tolist() == [mixture] * 3
    assert mixture == pytest.approx(0.7099, abs=2e-4)


def test_every_rock_has_parameters():
    assert rock_names() == set(read_parameters())


def test_class_codes_are_those_of_the_glim_grid(shared):
    legend = pd.read_csv(shared / "data/geology/glim_0p5deg_classes.csv")
    assert set(legend["value"]) == set(CLASSES)
    for value, code in legend[legend["xx"] != "nd"].itertuples(index=False):
        assert interpret([code]).code == value
