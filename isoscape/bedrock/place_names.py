"""English names of places that have a rock in them, such as Slate Creek."""

import re
from functools import cache, lru_cache
from itertools import takewhile

from isoscape.bedrock.legend_text import plain
from isoscape.bedrock.vocabulary import RockEntry, entries, meanings, phrase_at, word_tables

_LONGEST_NAME = 5


@lru_cache(maxsize=2**16)
def may_be_a_place(text: str) -> bool:
    """Such as "Flint Formation" or "Bear Lake"."""
    first, *others = text.lower().split() or [""]
    if first in _listed("towns") and others and _is_rank(others[0]):
        return True
    return bool(re.fullmatch(r"(?:[A-Z]\S+ )+(?:Lake|Sea|Glacier)s?", text))


@lru_cache(maxsize=2**16)
def is_landform(text: str) -> bool:
    """Such as "Sand Bar", which is sand if nothing else is known of it."""
    words = text.lower().split()
    if len(words) < 2 or words[1] not in _listed("landforms"):
        return False
    rock = _rock(words[0])
    return bool(rock and rock.glim in ("su", "ev")) and not any(map(_is_rank, words))


@lru_cache(maxsize=2**16)
def without_places(text: str) -> str:
    """Drop the rocks that only name a place: "Marble Falls Limestone" is no marble."""
    words = list(re.finditer(r"[^\W\d_]+|[^\s-]", text))
    for at in reversed(range(len(words) - 1)):
        rock, *after = (word[0] for word in words[at : at + _LONGEST_NAME])
        if _rock(rock) and _names_a_place(rock, after):
            text = text[: words[at].start()] + text[words[at].end() :]
    return text


def _names_a_place(rock: str, after: list[str]) -> bool:
    """Lower-case "gravel ridge" describes a rock, unless a rank such as "formation" follows."""
    following = plain(after[0])
    if phrase_at([plain(rock), following], 0)[0]:
        return False
    ranked = any(map(_is_rank, takewhile(str.isalpha, after)))
    capitals = rock[0].isupper() and after[0][0].isupper()
    if following in _listed("places"):
        return ranked or capitals
    if other := _rock(following):
        # Boulders are no part of a granite or a gneiss.
        return capitals and rock.lower() == "boulder" and other.family != "sedimentary"
    unknown = not meanings(following) and not following.startswith("meta")
    return ranked and capitals and unknown and rock.lower() in _listed("namesakes")


@lru_cache(maxsize=2**16)
def _rock(word: str) -> RockEntry | None:
    english = (it for it in meanings(plain(word)) if it.kind == "rock" and "en" in it.languages)
    return next((entries()[it.entry] for it in english), None)


def _is_rank(word: str) -> bool:
    return word.lower() == "beds" or any(it.kind == "rank" for it in meanings(plain(word)))


@cache
def _listed(kind: str) -> set[str]:
    return {form for word in word_tables()["names"][kind].split() for form in (word, f"{word}s")}
