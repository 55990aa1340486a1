"""The words of map legends: the rocks that each stands for, and those that only name a place."""

import re
from dataclasses import dataclass
from functools import cache, lru_cache
from itertools import takewhile
from typing import Any

from isoscape.bedrock.legend_text import packaged_toml

FAMILIES = {
    "s": "sedimentary",
    "e": "sedimentary",
    "v": "igneous",
    "p": "igneous",
    "m": "metamorphic",
}
_PREFIXES = re.compile(
    "^(?:micro|leuco|mela|monzo|syeno|trachy|ortho|clino|gabbro|phono|tephri|quartz|sub|lith|bio)"
)
_LONGEST_NAME = 5
_TOWNS = 5


@dataclass(frozen=True)
class RockWord:
    entry: str
    glim: str
    weight: float = 1
    gives_way_to: tuple[str, ...] = ()
    silica: frozenset[int] = frozenset()

    @property
    def family(self) -> str:
        return FAMILIES[self.glim[0]]


@cache
def vocabulary() -> dict[str, Any]:
    tables = packaged_toml("lithologies.toml")
    entries = tables["entries"].items()
    words = {word: name for name, entry in entries for word in entry["words"].split()}
    return tables | {"words": words}


def rock_names() -> set[str]:
    """The rocks that a parameter table has to describe."""
    return {rock for entry in vocabulary()["entries"].values() for rock in entry["rocks"]}


def phrase_entry(words: list[str]) -> tuple[str | None, int]:
    for length in range(len(words), 0, -1):
        if entry := entry_of("_".join(words[:length])):
            return entry, length
    return None, 1


@lru_cache(maxsize=2**16)
def entry_of(word: str) -> str | None:
    """The entry for a word, its singular, its noun ("syenitic") or its stem ("leucogranite")."""
    if word in vocabulary()["silica"]:
        return None
    for stem in (word, _PREFIXES.sub("", word)):
        noun = re.sub("itic$", "ite", stem)
        for form in (stem, stem.removesuffix("s"), stem.removesuffix("es"), noun):
            if entry := vocabulary()["words"].get(form):
                return entry
    return None


def term_of(entry: str, weight: float = 1) -> RockWord:
    about = vocabulary()["entries"][entry]
    weight *= about.get("weight", 1)
    return RockWord(entry, about["class"], weight, tuple(about.get("gives_way_to", ())))


@lru_cache(maxsize=2**16)
def may_be_a_place(text: str) -> bool:
    """Such as "Flint Formation" or "Bear Lake"."""
    first, *others = text.lower().split() or [""]
    towns = vocabulary()["names"]["namesakes"].split()[:_TOWNS]
    if first in towns and others and others[0] in _name_words("ranks"):
        return True
    return bool(re.fullmatch(r"(?:[A-Z]\S+ )+(?:Lake|Sea|Glacier)s?", text))


@lru_cache(maxsize=2**16)
def is_landform(text: str) -> bool:
    words = text.lower().split()
    if len(words) < 2 or words[1] not in _name_words("landforms"):
        return False
    loose = (entry := entry_of(words[0])) and term_of(entry).glim in ("su", "ev")
    return bool(loose) and not _name_words("ranks") & set(words)


@lru_cache(maxsize=2**16)
def without_places(text: str) -> str:
    """Drop the rocks that only name a place: "Marble Falls Limestone" is no marble."""
    words = list(re.finditer(r"[^\W\d_]+|[^\s-]", text))
    for at in reversed(range(len(words) - 1)):
        rock, *after = (word[0] for word in words[at : at + _LONGEST_NAME])
        if entry_of(rock.lower()) and _names_a_place(rock, after):
            text = text[: words[at].start()] + text[words[at].end() :]
    return text


def _names_a_place(rock: str, after: list[str]) -> bool:
    """Lower-case "gravel ridge" describes a rock, unless a rank such as "formation" follows."""
    following = after[0].lower()
    if phrase_entry([rock.lower(), following])[1] > 1:
        return False
    ranked = any(word.lower() in _name_words("ranks") for word in takewhile(str.isalpha, after))
    capitals = rock[0].isupper() and after[0][0].isupper()
    if following in _name_words("places"):
        return ranked or capitals
    if entry := entry_of(following):
        # Boulders are no part of a granite or a gneiss.
        return capitals and rock.lower() == "boulder" and term_of(entry).family != "sedimentary"
    geological = {*_name_words("ranks"), *_name_words("forms"), *vocabulary()["silica"]}
    unknown = following not in geological and not following.startswith("meta")
    return ranked and capitals and unknown and rock.lower() in _name_words("namesakes")


@cache
def _name_words(kind: str) -> set[str]:
    return {form for word in vocabulary()["names"][kind].split() for form in (word, f"{word}s")}
