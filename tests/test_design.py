"""Rules of the design that import-linter cannot see."""

import ast
import re
from collections import Counter
from pathlib import Path

import isoscape

PACKAGE = Path(isoscape.__file__).parent
SOURCES = {
    it.relative_to(PACKAGE).as_posix(): it.read_text("utf-8") for it in PACKAGE.rglob("*.py")
}
STRONTIUM = re.compile(r"sr87_sr86|87Sr|⁸⁷|\{87\}|\b0\.7[0-2]\d+|:\+?\.5f")
# The titles of papers, and an equation for oxygen.
ELSEWHERE = ("export/citations.py", "assignment/measurements/tissues.py")


def test_strontium_is_spelt_out_only_in_its_own_modules():
    own = ("isotopes.py", "bedrock/", *ELSEWHERE)
    found = [
        (name, match[0])
        for name, text in SOURCES.items()
        if not name.startswith(own)
        for match in STRONTIUM.finditer(re.sub(r'(?s)""".*?"""|#[^\n]*', "", text))
    ]
    assert found == []


def test_no_two_classes_have_one_name():
    trees = (ast.parse(text).body for text in SOURCES.values())
    names = Counter(it.name for body in trees for it in body if isinstance(it, ast.ClassDef))
    assert [name for name, count in names.items() if count > 1] == []


def test_a_figure_is_saved_in_one_place():
    assert [name for name, text in SOURCES.items() if ".savefig(" in text] == [
        "export/figures/saving.py"
    ]
