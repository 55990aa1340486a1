"""From a legend's text to its words, each with the meaning that it has in the text's language."""

import re
from collections import Counter
from collections.abc import Iterator
from functools import lru_cache
from typing import NamedTuple

from isoscape.bedrock.legend_text import LANGUAGES, plain, spaced
from isoscape.bedrock.timescale import interval_named
from isoscape.bedrock.vocabulary import (
    EVERY_LANGUAGE,
    Meaning,
    Meanings,
    meanings,
    parts_of,
    phrase_at,
)

# The point of a short abbreviation ends no sentence.
_TOKEN = re.compile(
    r"\d+(?:[.,]\d+)?(?: ?%)?|[^\W\d_]+|(?<!\b\w)(?<!\b\w\w)\.(?=\s+[^\sa-z])|[^\w\s.]"
)
_SIGNS = {
    **dict.fromkeys("/&+", "and"),
    **dict.fromkeys(";}|", "semicolon"),
    **{",": "comma", ":": "colon", ".": "period", "(": "bracket", ")": "bracket_end"},
    "-": "hyphen",
    "\N{PLUS-MINUS SIGN}": "minor",
}
# "Ton- und Schluffstein" names two stones.
_ELLIPSIS = re.compile(
    r"(\w+)-(?=(?:,| und | bis | oder | u\. )[^.;()]*?\w(stein|marmor|gneis|schiefer|tuff))",
    re.IGNORECASE,
)
_PART_OF_AN_AGE = re.compile("(ober|mittel|unter|jung|alt|spat|fruh)(.{3,})")
_SHORT = 3
"""Words of so few letters mean too many things to tell a language, or to cross into another."""


class Word(NamedTuple):
    """`kind` is that of a `Meaning`, of a sign, or "age", "number", "percent" or "unread"."""

    text: str
    kind: str
    entry: str = ""

    @property
    def plain(self) -> str:
        return plain(self.text)


class Wording(NamedTuple):
    """A text's words, and the languages that fit it best."""

    words: tuple[Word, ...]
    languages: frozenset[str]


@lru_cache(maxsize=2**16)
def wording_of(text: str) -> Wording:
    """Split a text into words, phrases and the parts of compounds."""
    found = list(_terms(_TOKEN.findall(_ELLIPSIS.sub(_completed, spaced(text)))))
    languages = _languages(found)
    return Wording(tuple(_word(*term, languages) for term in found), languages)


def _completed(match: re.Match[str]) -> str:
    whole = match[1] + match[2]
    is_rock = any(it.kind == "rock" for it in meanings(plain(match[1])))
    return (
        whole if meanings(plain(whole)) or (is_rock and match[2].lower() != "stein") else match[1]
    )


def _terms(tokens: list[str]) -> Iterator[tuple[str, Meanings]]:
    """A phrase may have hyphens in it, as "calc-silicate" has."""
    places = [at for at, token in enumerate(tokens) if token != "-"]
    words = [plain(tokens[at]) for at in places]
    at = 0
    while at < len(words):
        if at and places[at] - places[at - 1] > 1:
            yield "-", (Meaning("hyphen"),)
        found, length = phrase_at(words, at)
        if found:
            yield " ".join(tokens[it] for it in places[at : at + length]), found
        else:
            yield from _single(tokens[places[at]])
        at += length


@lru_cache(maxsize=2**16)
def _single(token: str) -> tuple[tuple[str, Meanings], ...]:
    if token[0].isdigit():
        return ((token, (Meaning("percent" if token.endswith("%") else "number"),)),)
    if not token.isalpha():
        return ((token, (Meaning(_SIGNS.get(token, "filler")),)),)
    if found := meanings(word := plain(token)):
        foreign = (*(it for it in found if it.languages != {"en"}),) if not token.isascii() else ()
        return ((token, foreign or found),)
    if interval_named(word):
        return ((token, (Meaning("age"),)),)
    if (match := _PART_OF_AN_AGE.fullmatch(word)) and interval_named(match[2], bare=True):
        return (match[1], (Meaning("description"),)), (match[2], (Meaning("age"),))
    *starts, head = parts_of(word) or [""]
    if not head:
        return ((token, ()),)
    return (*((part, _as_prefix(part)) for part in starts), (token, meanings(head)))


def _as_prefix(part: str) -> Meanings:
    """A Kalksandstein is a sandstone, and the start of a compound only describes it."""
    meaning = next(iter(meanings(part)), Meaning("description"))
    kinds = {"rock": "adjective", "body": "description", "inclusion": "description"}
    return (Meaning(kinds.get(meaning.kind, meaning.kind), meaning.entry),)


def _languages(terms: list[tuple[str, Meanings]]) -> frozenset[str]:
    votes: Counter[str] = Counter(dict.fromkeys(LANGUAGES, 0))
    for text, found in terms:
        if (fitting := _fitting(found)) != EVERY_LANGUAGE:
            weight = 1 if len(text) <= _SHORT and not found[0].entry else 100
            votes.update(dict.fromkeys(fitting, weight))
    most = max(votes.values())
    return frozenset(language for language, count in votes.items() if count == most)


@lru_cache(maxsize=2**12)
def _fitting(found: Meanings) -> frozenset[str]:
    return frozenset().union(*(meaning.languages for meaning in found)) or EVERY_LANGUAGE


@lru_cache(maxsize=2**16)
def _word(text: str, found: Meanings, languages: frozenset[str]) -> Word:
    native = [meaning for meaning in found if meaning.languages & languages]
    # To take a foreign word for "and" hides nothing, but Dutch "en" is no French preposition.
    foreign = [it for it in found if len(text) > _SHORT or it.kind == "and"]
    english = [it for it in native if "en" in it.languages & languages]
    meaning = next(iter(english or native or foreign), Meaning("unread"))
    return Word(text, meaning.kind, meaning.entry)
