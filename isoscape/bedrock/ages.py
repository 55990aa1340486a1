"""Names of geological time as ranges in Ma, through the ICS chart."""

import difflib
import re
from functools import cache, lru_cache
from itertools import pairwise

from isoscape.bedrock.legend_text import packaged_toml, regular

AGE_OF_EARTH = 4600

# Where the chart does not divide a unit: the fractions of it, counted from its top.
_PARTS = {"late": (0, 1 / 2), "middle": (1 / 3, 2 / 3), "early": (1 / 2, 1)}
_NUMBERS = re.compile(r"(\d+(?:\.\d+)?)(?: ?(?:-|to) ?(\d+(?:\.\d+)?))? ?(ka|ma|ga)?")
_BETWEEN_SIDES = re.compile(r"[-,;/&]|\b(?:to|through|and|or)\b")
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


def boundaries() -> list[float]:
    """The ages, in Ma, at which the chart's units begin."""
    return sorted({base for _, base in _chart()[0].values()})


@lru_cache(maxsize=4096)
def age_range(name: str) -> tuple[float, float] | None:
    """The ages that a name of geological time stands for.

    Parameters
    ----------
    name
        A name from the ICS chart, or a range of them.

    Returns
    -------
    tuple of float or None
        The youngest and oldest age in Ma; None if the name is unknown.

    Examples
    --------
    >>> isoscape.bedrock.age_range("Upper Jurassic")
    (143.1, 161.5)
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
    spans: list[tuple[float, float]] = []
    unit = None
    # Backwards, because in "early to middle Devonian" a side borrows the next one's unit.
    for side in reversed(_BETWEEN_SIDES.split(text)):
        words = [word for word in re.findall("[a-z]+", side) if not word.startswith("undi")]
        if not words:
            continue
        named = [(unit, words[-1])] if unit and set(words) <= set(_PARTS) else _units(words)
        if not named or {"pre", "post"} & set(words):
            return None
        unit = named[0][0]
        found = {_span(name, part) for name, part in named}
        # "Cretaceous Albian" means the Albian.
        spans += [one for one in found if not any(_holds(one, other) for other in found - {one})]
    return (min(top for top, _ in spans), max(base for _, base in spans)) if spans else None


def _units(words: list[str]) -> list[tuple[str, str]]:
    """The units that the words name, each with the word before it, allowing for a small slip."""
    spans = _chart()[0]
    units = []
    for before, word in pairwise(["", *words]):
        if word in spans:
            units.append((word, before))
        elif f"{before} {word}" in spans:
            units.append((f"{before} {word}", ""))
        else:
            units += [(name, before) for name in difflib.get_close_matches(word, spans, 1, 0.89)]
    return units


def _holds(outer: tuple[float, float], inner: tuple[float, float]) -> bool:
    return outer[0] <= inner[0] and inner[1] <= outer[1]


def _span(unit: str, part: str) -> tuple[float, float]:
    spans = _chart()[0]
    if part not in _PARTS:
        return spans[unit]
    if f"{part} {unit}" in spans:
        return spans[f"{part} {unit}"]
    top, base = spans[unit]
    start, end = _PARTS[part]
    return top + start * (base - top), top + end * (base - top)
