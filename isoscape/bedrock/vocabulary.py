"""What each word of a map legend can mean, in six languages."""

import re
from collections import defaultdict
from collections.abc import Iterator
from dataclasses import dataclass, field
from functools import cache, lru_cache
from typing import Any, NamedTuple, TypeAlias

from isoscape.bedrock.legend_text import (
    LANGUAGES,
    packaged_toml,
    plain_words,
    sound_of,
    standard_table,
)

FAMILIES = {
    "s": "sedimentary",
    "e": "sedimentary",
    "v": "igneous",
    "p": "igneous",
    "m": "metamorphic",
}
EVERY_LANGUAGE = frozenset(LANGUAGES)

_ADJECTIVE_ENDINGS = "|s|e|es|en|er|em|a|as|o|os|i|he|hi|x|se|ses"
_PLURALS = {"en": "s", "fr": "s", "de": "e en n s es", "es": "s es", "pt": "s es", "it": ""}
_ITALIAN_PLURALS = {"o": "i", "e": "i", "a": "e"}
_INFLECTION = re.compile(r"(?<=...)(?:[aeio]s?|e[nr]|[sx])$")
# How a word ends tells its language, where only its spelling in another one is listed.
_LANGUAGES_BY_ENDING = {
    "iques?": "fr",
    "isch(?:e[mnrs]?)?|it|ith|en": "de",
    "ic|ics": "en",
    "e|es": "en fr de it",
    "[ao]": "es pt it",
    "[ao]s": "es pt",
    "i": "it",
}
_SHORTEST_COGNATE = 6
_SHORTEST_PART = 2
_LONGEST_COMPOUND = 60
_SHORTEST_UNKNOWN_PART = 4
_NOUNS = ("rock", "body", "inclusion", "rank", "description", "water", "ice")
_COGNATES = ("rock", "adjective", "description", "mafic", "felsic")
_IN_COMPOUNDS = (*_NOUNS, "adjective", "metamorphosed", "not", "free", "early", "middle", "late")


class Meaning(NamedTuple):
    """`kind` is "rock", "adjective" or a table of words.toml. The first two have an `entry`."""

    kind: str
    entry: str = ""
    languages: frozenset[str] = EVERY_LANGUAGE


Meanings: TypeAlias = tuple[Meaning, ...]


@dataclass(frozen=True)
class RockEntry:
    """A kind of rock. vocabularies/lithologies.toml describes the fields."""

    name: str
    glim: str
    rocks: dict[str, float]
    gives_way_to: list[str] = field(default_factory=list)
    by_silica: list[str] = field(default_factory=list)
    takes: list[str] = field(default_factory=list)
    of_fragments: bool = False
    adds: str = ""

    @property
    def family(self) -> str:
        return FAMILIES[self.glim[0]]


@cache
def rock_tables() -> dict[str, Any]:
    return packaged_toml("vocabularies/lithologies.toml")


@cache
def word_tables() -> dict[str, Any]:
    return packaged_toml("vocabularies/words.toml")


@cache
def entries() -> dict[str, RockEntry]:
    return {
        name: RockEntry(
            glim=table["class"],
            **{it: table[it] for it in table.keys() & RockEntry.__annotations__},
        )
        for name, table in rock_tables()["entries"].items()
    }


def rock_names() -> set[str]:
    """The rocks that a parameter table has to describe."""
    return {rock for entry in entries().values() for rock in entry.rocks}


@lru_cache(maxsize=2**16)
def meanings(word: str) -> Meanings:
    """Those of a plain word: as it is listed, or else as a long word of another language is."""
    if listed := _index().words.get(word) or _index().words.get(re.sub("([aou])e", r"\1", word)):
        return listed
    stem = _cognate_stem(word)
    if not (found := _index().cognates.get(stem)) and stem.endswith("ic"):
        noun = _index().cognates.get(stem.removesuffix("ic"))
        found = noun._replace(kind="adjective") if noun and noun.entry else noun
    if not found:
        return ()
    ends = (
        names for ending, names in _LANGUAGES_BY_ENDING.items() if re.search(f"({ending})$", word)
    )
    return (found._replace(languages=frozenset(next(ends, "").split()) or EVERY_LANGUAGE),)


def phrase_at(words: list[str], start: int) -> tuple[Meanings, int]:
    """The meanings of the longest listed phrase that starts there, and its length, or 1."""
    if uninflected(words[start]) in _index().phrase_starts:
        for length in range(min(len(words) - start, _index().longest_phrase), 1, -1):
            phrase = (*words[start : start + length],)
            own = _index().phrases.get((*map(uninflected, phrase),))
            if found := own or _index().standard_phrases.get(phrase):
                return found, length
    return (), 1


@lru_cache(maxsize=2**16)
def uninflected(word: str) -> str:
    """Roughly a word's stem: enough to match the words of a phrase."""
    return _INFLECTION.sub("", word.removesuffix("s") if word.endswith("ss") else word)


@lru_cache(maxsize=2**16)
def parts_of(word: str) -> tuple[str, ...]:
    """A compound's words, or nothing. The first may be unknown, as in "Hauptdolomit"."""
    cuts = range(_SHORTEST_PART, len(word) - 2) if len(word) <= _LONGEST_COMPOUND else ()
    heads = [at for at in cuts if _is_part(word[at:])]
    for at in heads:
        if before := _known_parts(word[:at]):
            return (*before, word[at:])
    if word.startswith("meta") and _is_part(word[3:]):
        return "meta", word[3:]
    late = (at for at in heads if at >= _SHORTEST_UNKNOWN_PART and _ends_any_word(word[at:]))
    return next(((word[:at], word[at:]) for at in late), ())


def _known_parts(word: str) -> tuple[str, ...]:
    """The start of a compound, which may end in a letter that joins it to the rest."""
    for stem in dict.fromkeys([word, re.sub("(?<=...)[sno]$", "", word)]):
        if _is_part(stem):
            return (stem,)
        if (parts := parts_of(stem)) and _is_part(parts[0]):
            return parts
    return ()


def _is_part(word: str) -> bool:
    return any(meaning.kind in _IN_COMPOUNDS for meaning in meanings(word))


def _ends_any_word(word: str) -> bool:
    """Whether it is long enough, and German enough, not to end another word by chance."""
    meaning = meanings(word)[0]
    # Before "-stein" or "-sediment", it is the unknown start that names the rock.
    if meaning.kind == "body" or (meaning.entry and entries()[meaning.entry].gives_way_to):
        return False
    german = word in _index().words and any("de" in it.languages for it in meanings(word))
    long_rock = bool(meaning.entry) and len(_cognate_stem(word)) >= _SHORTEST_COGNATE
    return long_rock or (german and len(uninflected(word)) >= _SHORTEST_UNKNOWN_PART)


def _cognate_stem(word: str) -> str:
    return re.sub("(?:(?<=ic)e[mnr]|[aeio]?s?)$", "", sound_of(word).replace("isc", "ic"), count=1)


class _Index(NamedTuple):
    words: dict[str, Meanings]
    cognates: dict[str, Meaning]
    phrases: dict[tuple[str, ...], Meanings]
    standard_phrases: dict[tuple[str, ...], Meanings]
    phrase_starts: frozenset[str]
    longest_phrase: int


@cache
def _index() -> _Index:
    """Our words come before the standard's, and a word as listed before any plural."""
    own, standard = list(_own_terms()), list(_standard_terms())
    single = [(term, meaning) for term, meaning in own + standard if "_" not in term]
    listed = _grouped((term.rstrip("-"), meaning) for term, meaning in single)
    inflected = _grouped((form, it) for term, it in single for form in _forms(term, it))
    words = {it: listed.get(it, ()) + inflected.get(it, ()) for it in listed.keys() | inflected}
    stems = [(_cognate_stem(term.rstrip("-")), it) for term, it in single if it.kind in _COGNATES]
    cognates = {
        stem: meaning
        for stem, meaning in reversed(stems)
        if len(stem) >= _SHORTEST_COGNATE - stem.endswith("it")
    }
    phrases = _grouped(((*map(uninflected, it.split("_")),), to) for it, to in own if "_" in it)
    official = _grouped(((*it.split("_"),), to) for it, to in standard if "_" in it)
    starts = frozenset(phrase[0] for phrase in phrases) | {uninflected(it[0]) for it in official}
    return _Index(words, cognates, phrases, official, starts, max(map(len, official)))


def _grouped(pairs: Iterator[tuple[Any, Meaning]]) -> dict[Any, Meanings]:
    groups = defaultdict(list)
    for key, meaning in pairs:
        groups[key].append(meaning)
    return {key: tuple(group) for key, group in groups.items()}


def _forms(term: str, meaning: Meaning) -> Iterator[str]:
    if term.endswith("-"):
        yield from (term[:-1] + ending for ending in _ADJECTIVE_ENDINGS.split("|"))
    elif meaning.kind in _NOUNS and len(term) > 2:
        yield from {
            term + it for language in meaning.languages for it in _PLURALS[language].split()
        }
        if "en" in meaning.languages and term.endswith(("s", "sh", "ch", "o")):
            yield f"{term}es"
        if "it" in meaning.languages and term[-1] in _ITALIAN_PLURALS:
            yield term[:-1] + _ITALIAN_PLURALS[term[-1]]


def _own_terms() -> Iterator[tuple[str, Meaning]]:
    for name, table in rock_tables()["entries"].items():
        yield from _listed(table, "rock", name)
    for name, table in rock_tables()["entries"].items():
        yield from _listed(table.get("adjectives", {}), "adjective", name)
    for kind, table in word_tables().items():
        yield from _listed(table, kind)


def _listed(table: dict[str, Any], kind: str, entry: str = "") -> Iterator[tuple[str, Meaning]]:
    for key in ("all", *LANGUAGES):
        meaning = Meaning(kind, entry, EVERY_LANGUAGE if key == "all" else frozenset([key]))
        yield from ((term, meaning) for term in table.get(key, "").split())


def _standard_terms() -> Iterator[tuple[str, Meaning]]:
    """The IUGS names, each with the entry of its own rock or of the nearest broader one."""
    rows = {row["concept"]: row for row in standard_table("iugs_lithology.csv")}
    misleading = rock_tables()["misleading"].split()
    for concept, row in rows.items():
        entry = _entry_above([concept], rows)
        for language in LANGUAGES if entry else ():
            names = [*row[language].split("|"), concept if language == "en" else ""]
            for term in dict.fromkeys("_".join(plain_words(name)) for name in names if name):
                if term not in misleading:
                    yield term, Meaning("rock", entry, frozenset([language]))


def _entry_above(concepts: list[str], rows: dict[str, dict[str, str]]) -> str:
    while concepts:
        if found := [_anchors()[it] for it in concepts if it in _anchors()]:
            return min(found, key=lambda entry: len(entries()[entry].gives_way_to))
        concepts = [it for concept in concepts for it in rows[concept]["broader"].split()]
    return ""


@cache
def _anchors() -> dict[str, str]:
    tables = rock_tables()["entries"].items()
    return {it: name for name, table in tables for it in table.get("concepts", "").split()}


@cache
def rocks_starting(stump: str) -> frozenset[str]:
    """The entries that have an English word which starts so."""
    fitting = (found for word, found in _index().words.items() if word.startswith(stump))
    return frozenset(it.entry for found in fitting for it in found if "en" in it.languages)
