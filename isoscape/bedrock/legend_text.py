"""The text of map legends, made regular, and the tables that ship with the model."""

import csv
import re
import tomllib
import unicodedata
from importlib.resources import files
from typing import Any

from anyascii import anyascii

LANGUAGES = ("en", "fr", "de", "es", "pt", "it")

_SOUNDS = {
    **{"ph": "f", "th": "t", "rh": "r", "ch": "c", "qu": "c", "k": "c", "y": "i", "x": "s"},
    **{"z": "c", "h": "", "aeo": "eo", "ao": "eo", "mf": "nf", "mph": "nf"},
}
_SOUND = re.compile("|".join(sorted(_SOUNDS, key=len, reverse=True)))
_DOUBLED = re.compile(r"([^aeiou])\1")


def packaged_toml(name: str) -> dict[str, Any]:
    """One of the tables beside this module."""
    return tomllib.loads((files(__package__) / name).read_text(encoding="utf-8"))


def standard_table(name: str) -> list[dict[str, str]]:
    """The rows of a table that scripts/derive_vocabularies.py wrote."""
    text = (files(__package__) / "vocabularies" / name).read_text(encoding="utf-8")
    return list(csv.DictReader(text.splitlines()))


def spaced(text: str) -> str:
    """With INSPIRE addresses and camelCase turned into words, and every dash a hyphen."""
    text = re.sub(r"https?://\S*[/#]", "", unicodedata.normalize("NFKC", text)).replace("_", " ")
    text = re.sub(r"(?<=[a-z]{2})(?=[A-Z][a-z]|[0-9])", " ", text)
    return re.sub("[\u2010-\u2015\u2212]", "-", text)


def plain(word: str) -> str:
    """In lower case and without accents. A word in another alphabet stays in it."""
    if word.isascii():
        return word.lower()
    return anyascii(word).lower() if unicodedata.name(word[0], "")[:5] == "LATIN" else word


def plain_words(label: str) -> tuple[str, ...]:
    """The words of a name in a vocabulary."""
    return tuple(plain(word) for word in re.findall(r"[^\W_]+", spaced(label)))


def sound_of(word: str) -> str:
    """A plain word without the spellings that differ by language: rhyolith and riolit are one."""
    sound = _SOUND.sub(lambda it: _SOUNDS[it[0]], word)
    return _DOUBLED.sub(r"\1", sound)
