"""Names of geological time as ranges in Ma, through the ICS chart."""

import difflib
import re
from functools import cache

from isoscape.bedrock.wording import packaged_toml, regular

AGE_OF_EARTH = 4600

# Where the chart does not divide a unit: the fractions of it, counted from its top.
_PARTS = {"late": (0, 1 / 2), "middle": (1 / 3, 2 / 3), "early": (1 / 2, 1)}
_NUMBERS = re.compile(r"(\d+(?:\.\d+)?)(?: ?(?:-|to) ?(\d+(?:\.\d+)?))? ?(ka|ma|ga)?")
_IN_MA = {"ka": 1e-3, "ma": 1, "ga": 1e3, None: 1}


@cache
def _chart() -> tuple[dict[str, tuple[float, float]], dict[str, str]]:
    tables = packaged_toml("timescale.toml")
    spans = {}
    for sequence in tables["sequences"]:
        top = 0.0
        for name, base in re.findall(r"([a-z\s]*)([\d.]+)", sequence):
            if name.strip():
                spans[name.strip()] = (top, float(base))
            top = float(base)
    return spans, tables["spellings"]


def age_range(name: str) -> tuple[float, float] | None:
    """The youngest and oldest age in Ma of a name or a range of names; None if unknown.

    >>> age_range("Upper Jurassic")
    (143.1, 161.5)
    >>> age_range("Early to Middle Devonian")
    (382.31, 419.62)
    """
    text = regular(name)
    if numbers := _NUMBERS.fullmatch(text):
        ends = [float(end) * _IN_MA[numbers[3]] for end in (numbers[1], numbers[2] or numbers[1])]
        return (min(ends), max(ends)) if max(ends) <= AGE_OF_EARTH else None
    text = re.sub(r"\b(pre|mid)-", r"\1 ", text.replace("palaeo", "paleo"))
    for spelling, usual in _chart()[1].items():
        text = re.sub(rf"\b{spelling}\b", usual, text)
    return _span_of_range(re.sub(r"\([^()]*\)", " ", text)) or _span_of_range(text)


def _span_of_range(text: str) -> tuple[float, float] | None:
    sides = [re.findall("[a-z]+", side) for side in re.split(r"[-,;/&]|\b(?:to|and|or)\b", text)]
    ends: list[float] = []
    unit = None
    # Backwards, because in "early to middle Devonian" a side borrows the next one's unit.
    for words in filter(None, reversed(sides)):
        if {"pre", "post"} & set(words):
            return None
        if set(words) <= {"undivided", "undifferentiated"}:
            continue
        unit = unit if set(words) <= set(_PARTS) else _unit(words)
        if unit is None:
            return None
        ends += _span(unit, next((word for word in reversed(words) if word in _PARTS), None))
    return (min(ends), max(ends)) if ends else None


def _unit(words: list[str]) -> str | None:
    """The shortest unit that the words name, allowing for a slip of one letter or so."""
    spans = _chart()[0]
    pairs = [" ".join(words[at : at + 2]) for at, word in enumerate(words) if word not in _PARTS]
    names = [name for name in (*words, *pairs) if name in spans] or [
        name for word in words for name in difflib.get_close_matches(word, spans, 1, cutoff=0.89)
    ]
    return min(names, key=lambda name: spans[name][1] - spans[name][0], default=None)


def _span(unit: str, part: str | None) -> tuple[float, float]:
    spans = _chart()[0]
    if part is None or f"{part} {unit}" in spans:
        return spans[f"{part} {unit}" if part else unit]
    top, base = spans[unit]
    start, end = _PARTS[part]
    return top + start * (base - top), top + end * (base - top)
