import numpy as np
import pytest

from isoscape import unmix
from isoscape.unmix.methods_paragraph import methods_paragraph
from tests.unmix.data.test_diets import FACTORS, SOURCES, TARGETS, workbook
from tests.unmix.surveys import TRACERS, survey

pytestmark = pytest.mark.filterwarnings("ignore:Outside the sources")
QUICK = unmix.Sampling(draws=500)


@pytest.fixture(scope="module")
def table():
    table = survey(np.tile([0.5, 0.3, 0.2], (6, 1)), np.random.default_rng(0))
    table.loc[table["Sample"] == "T1", TRACERS] *= [1, 1, 1, 5, 1, 4]
    table.loc[table["Sample"] == "T2", "Ca"] *= 4
    return table


def test_it_says_what_was_done_about_each_misfit(table):
    text = methods_paragraph(unmix.fit(table, sampling=QUICK))
    assert "In 1 target, one tracer did not fit and was left out (Ca)." in text
    assert "There we left out Zn, Mg." in text
    assert "applied without the 2 targets outside the mixing space" in text
    assert all(words in text for words in ("beta(", "log-normal prior", "dilute", "tempered"))


def test_it_says_what_the_named_tracers_hide(table):
    text = methods_paragraph(unmix.fit(table, tracers="Al,Fe,K", sampling=QUICK))
    assert "On all usable tracers, 1 of 6 targets lay outside" in text


def test_it_tells_an_assumed_count_from_a_known_one(tmp_path):
    path = workbook(tmp_path / "geese.xlsx", Targets=TARGETS, Sources=SOURCES, TEFs=FACTORS)
    text = methods_paragraph(unmix.fit(path, tracers="d13CPl", sampling=QUICK))
    assert "assumed to be 30" in text
    assert "Discrimination factors" in text
    assert "n = 30" not in text
    assert "tempered" not in text
