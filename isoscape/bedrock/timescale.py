"""The intervals of geological time, and the words that name them."""

import difflib
import re
from functools import cache, lru_cache
from typing import TypeAlias

from isoscape.bedrock.legend_text import (
    LANGUAGES,
    packaged_toml,
    plain_words,
    sound_of,
    standard_table,
)

Span: TypeAlias = tuple[float, float]
"""The youngest and the oldest age, in Ma."""

_ENDING = re.compile(r"(?:i?[ae]n|iens|ium|i?s?c(?:um)?|um)?(?:[aeio]s?|e[mnr]|s)?$")
_SHORTEST_STEM = 3
_SHORTEST_MISSPELT = 8
_PARTS = ("early", "middle", "late")
_OUR_WORDS = {"upper": "late", "lower": "early"}


@cache
def spans() -> dict[str, Span]:
    """By English name: "jurassic", "late jurassic" or "stage 2"."""
    chart = standard_table("ics_chart.csv")
    found = {_name(row): (float(row["top"]), float(row["base"])) for row in chart}
    for name, limits in _additions()["intervals"].items():
        ends = [found[it] if isinstance(it, str) else (it, it) for it in limits]
        found[name] = float(ends[0][0]), float(ends[-1][1])
    return found


def boundaries() -> list[float]:
    """The ages, in Ma, at which the intervals begin."""
    return sorted({base for _, base in spans().values()})


@cache
def labels() -> dict[tuple[str, ...], str]:
    """The interval that each listed word or phrase names."""
    found: dict[tuple[str, ...], str] = {
        plain_words(label): _name(row)
        for row in standard_table("ics_chart.csv")
        for language in LANGUAGES
        for label in filter(None, row[language].split("|"))
    }
    found |= {(*name.split(),): name for name in spans() if name.split()[0] not in _PARTS}
    found |= {
        (it,): name for name, words in _additions()["spellings"].items() for it in words.split()
    }
    return found | {(*it.split(),): name for it, name in _additions()["phrases"].items()}


@lru_cache(maxsize=2**16)
def interval_named(word: str, *, bare: bool = False) -> str | None:
    """The interval that a plain word names, in any language and with any ending.

    A `bare` stem counts too: German writes Alb for the Albian, but Oxford is no age in a rock's
    name.
    """
    if name := labels().get((word,)):
        return name
    for spelling in {word, re.sub("ae(?!o)", "a", word)}:
        stem = _stem(spelling)
        if (bare or len(sound_of(spelling)) > len(stem) + 1) and stem in _stems():
            return _stems()[stem]
        if name := labels().get((spelling.removesuffix("s"),)):
            return name
    return None


@lru_cache(maxsize=2**12)
def interval_misspelt(word: str) -> str | None:
    """The period or epoch that a word is a slip for. Stages' names are too like one another."""
    near = len(word) >= _SHORTEST_MISSPELT and difflib.get_close_matches(
        word, _long_units(), 1, 0.9
    )
    # "Eocambrian" and "Neocretaceous" are no slips: the prefix changes the age.
    return near[0] if near and near[0][:2] == word[:2] and len(word) - len(near[0]) < 2 else None


@cache
def _additions() -> dict[str, dict]:
    return packaged_toml("vocabularies/timescale.toml")


def _name(row: dict[str, str]) -> str:
    words = [_OUR_WORDS.get(word, word) for word in plain_words(row["concept"])]
    return " ".join(words[-2:])


def _stem(word: str) -> str:
    return _ENDING.sub("", sound_of(word), count=1)


@cache
def _stems() -> dict[str, str]:
    """Without those that two intervals share."""
    names: dict[str, set[str]] = {}
    for words, name in labels().items():
        if len(words) == 1 and len(stem := _stem(words[0])) >= _SHORTEST_STEM:
            # The second is the stem of "holocénico".
            for it in (stem, f"{stem}en")[: 1 + name.endswith("ene")]:
                names.setdefault(it, set()).add(name)
    return {stem: min(found) for stem, found in names.items() if len(found) == 1}


@cache
def _long_units() -> list[str]:
    return [_name(row) for row in standard_table("ics_chart.csv") if row["rank"] != "Age"]
