"""Rocks that only name a place, as in "Slate Creek Formation"."""

import re
from functools import cache, lru_cache
from itertools import takewhile

from isoscape.bedrock.vocabulary import entry_of, phrase_entry, term_of, vocabulary

_LONGEST_NAME = 5
_TOWNS = 5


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
