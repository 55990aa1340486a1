"""The reading of free text, in six languages. phrases.csv is model-labelled."""

import importlib.util
from pathlib import Path

import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st

from isoscape.bedrock import age_range, bedrock_ratio
from isoscape.bedrock.legend_text import LANGUAGES, standard_table
from isoscape.bedrock.lithology import interpret, unread_words
from isoscape.bedrock.vocabulary import entries, rock_tables

ROOT = Path(__file__).parents[2]
PHRASES = pd.read_csv(Path(__file__).with_name("phrases.csv"), keep_default_na=False)


@pytest.mark.parametrize("withheld", [False, True])
def test_few_phrases_are_read_as_the_wrong_class(withheld):
    phrases = PHRASES[PHRASES["withheld"] == withheld]
    found = [interpret([text]) for text in phrases["text"]]
    wrong = [
        it and it.glim not in right.split()
        for it, right in zip(found, phrases["classes"], strict=True)
    ]
    assert sum(map(bool, wrong)) < 0.02 * len(phrases)
    readable = (phrases["classes"] != "none") & phrases["language"].isin(LANGUAGES)
    assert pd.Series([it is not None for it in found], phrases.index)[readable].mean() > 0.9


@pytest.mark.parametrize(
    ("text", "english"),
    [
        ("Thick basaltic flows; minor chert", "basalt with minor chert"),
        ("Basaltic breccia", "basalt"),
        ("Andesitic flows", "andesite"),
        ("Calcaires crayeux à galets de granite", "limestone with minor granite"),
        ("Kalkstein, selten Basalt", "limestone with minor basalt"),
        ("Calcário com nódulos de chert", "limestone with minor chert"),
        ("Calizas con areniscas subordinadas", "limestone with minor sandstone"),
        ("Kalksteine, z.T. Mergel", "limestone with minor marl"),
        ("Limestone, shale subordinate", "limestone with minor shale"),
        ("chert-bearing limestone", "limestone with minor chert"),
        ("sedimentary and volcanic gneiss", "gneiss"),
        ("rhyolite tuff", "rhyolitic tuff"),
        ("Tobas riolíticas", "rhyolitic tuff"),
        ("basalt agglomerate", "basaltic agglomerate"),
        ("coarse clastic sediments and alkaline volcanic rocks", "clastic rocks and andesite"),
        ("Ton- und Schluffsteine", "mudstone"),
        ("Dolomit- und Kalkmarmore", "marble"),
        ("Kalksandstein", "calcareous sandstone"),
        ("GRES CALCAIRES", "calcareous sandstone"),
        ("Schistes et grès", "slate and sandstone"),
        ("Granatglimmerschiefer", "mica schist"),
        ("Laves andésitiques et dacitiques", "andesite and dacite"),
        ("Marne di Pietra Granita", "marl"),
        ("Marble Hill Formation: sandstone", "sandstone"),
        ("carbonate-free sandstone", "sandstone"),
        ("METAVOLCANICLASTIC IGNEOUS-ROCK", "metavolcaniclastic rock"),
        ("MUDSTONE, SANDSTONE AND CONGLO", "mudstone and sandstone"),
        ("Limestone 50%, sandstone 50%", "limestone and sandstone"),
        ("Quaternary deposits", "alluvium"),
        ("Shale overlain by basalt", "shale with minor basalt"),
        ("Cliff-forming high-Mg basalt", "basalt"),
        ("Sand, may be locally calcreted", "sand"),
        ("Coral sand", "limestone"),
        ("UAA: diatexite", "gneiss"),
    ],
)
def test_a_text_means_what_its_plain_english_does(text, english):
    found, wanted = interpret([text]), interpret([english])
    assert (found.glim, found.shares) == (wanted.glim, wanted.shares)


def test_minor_rocks_never_make_the_class_nor_outweigh_the_main_one():
    found = interpret(["Major:{limestone}, Minor{claystone,sandstone,chert,granite,basalt}"])
    assert found.glim == "sc"
    assert dict(found.shares)["carbonate"] == pytest.approx(1 / 1.5, abs=1e-5)


@pytest.mark.parametrize(
    ("text", "unread"),
    [
        ("minor chert", []),
        ("zorblite; minor chert", ["zorblite"]),
        ("zorbic flows; chert", ["zorbic"]),
        ("zorbic deposits", ["zorbic"]),
        ("zorb and granite", ["zorb"]),
        ("granite zorb", ["zorb"]),
        ("Zorbstein, Granit", ["Zorbstein"]),
        ("Quarzfels, Granit", []),
        ("Devonian rocks and basalt", []),
        ("Basalt en kalksteen", ["en", "kalksteen"]),
        ("kalksten och granit", ["kalksten", "och"]),
        ("известняк, granite", ["известняк"]),
        ("sc; zorb", ["zorb"]),
        ("Whinstone", ["Whinstone"]),
        ("Cementstone, granite", []),
        ("Clunch (flint)", ["Clunch"]),
        ("Kreda: chert", ["Kreda"]),
        ("Vápenec nebo granit", ["Vápenec", "nebo"]),
        ("ton" * 2000, ["ton" * 2000]),
    ],
)
def test_half_understood_is_not_understood(text, unread):
    assert (interpret([text]), unread_words([text])) == (None, unread)


def test_basaltic_sand_is_loose_and_has_nearly_the_ratio_of_basalt():
    assert interpret(["basaltic sand"]).glim == "su"
    sand, basalt = (bedrock_ratio(it, "Holocene").median for it in ("basaltic sand", "basalt"))
    assert sand == pytest.approx(basalt, abs=0.001)


def test_an_unread_minor_rock_is_listed_and_the_unit_is_read():
    assert interpret(["limestone with minor zorblite"]) == interpret(["limestone"])
    assert unread_words(["limestone with minor zorblite"]) == ["zorblite"]


@pytest.mark.parametrize("entry", entries())
def test_the_legends_name_for_a_rock_is_read_as_that_rock(entry):
    about = entries()[entry]
    found = interpret([about.name])
    assert (found.glim, dict(found.shares), found.wording) == (about.glim, about.rocks, about.name)


def test_the_legends_wording_is_read_as_the_same_rocks():
    for found in filter(None, (interpret([text]) for text in PHRASES["text"])):
        again = interpret([found.wording])
        assert dict(again.shares).keys() == dict(found.shares).keys(), found.wording


WORDS = sorted({word for text in PHRASES["text"][::4] for word in text.split()})
SIGNS = [*"(),;:-/%.", "minor", "with", "and", "non", "free", "facies", "Ma", "0%", "1.2.3", "pre"]


@given(st.lists(st.sampled_from(WORDS) | st.sampled_from(SIGNS) | st.text(max_size=4), max_size=9))
def test_any_text_is_read_or_refused(words):
    text = " ".join(words)
    if (found := interpret([text])) and found.shares:
        assert sum(dict(found.shares).values()) == pytest.approx(1, abs=1e-4)
    if span := age_range(text):
        assert 0 <= span[0] <= span[1] <= 4600


def test_every_rock_of_the_british_legend_is_read(shared):
    texts = pd.read_csv(shared / "data/geology/bgs_625k_legend.csv")["RCS_D"].dropna().unique()
    # The file cuts one row down to two letters.
    assert [text for text in texts if not interpret([text])] == ["MU"]
    classes = [interpret([text]).glim for text in ("MAFITE", "ULTRAMAFITITE", "PELITE")]
    assert classes == ["pb", "pb", "mt"]
    mixture = "SANDSTONE, LIMESTONE AND ARGILLACEOUS ROCKS"
    assert bedrock_ratio(mixture, 300) == bedrock_ratio("sandstone, limestone and shale", 300)


def test_every_iugs_rock_that_an_entry_stands_for_exists():
    concepts = {row["concept"] for row in standard_table("iugs_lithology.csv")}
    tables = rock_tables()["entries"].values()
    assert {it for table in tables for it in table.get("concepts", "").split()} <= concepts


@pytest.mark.parametrize(
    ("concept", "glim"),
    [("foidBearingMonzogabbro", "pb"), ("tephriticPhonolite", "vi"), ("syenogranite", "pa")],
)
def test_a_narrow_iugs_rock_has_the_class_of_its_broader_one(concept, glim):
    assert interpret([concept]).glim == glim


def test_the_shipped_tables_are_what_the_script_derives(shared):
    spec = importlib.util.spec_from_file_location("script", ROOT / "scripts/derive_vocabularies.py")
    spec.loader.exec_module(script := importlib.util.module_from_spec(spec))
    for name, derive in script.TABLES.items():
        derived = derive(shared / "data/vocabularies").astype(str).to_dict("records")
        assert derived == standard_table(name)
