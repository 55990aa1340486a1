"""Names of geological time as ranges in Ma, alone or inside the description of a unit."""

import re
from collections.abc import Iterator
from functools import lru_cache
from typing import NamedTuple

from isoscape.bedrock.legend_text import plain_words, spaced
from isoscape.bedrock.timescale import Span, interval_misspelt, interval_named, labels, spans
from isoscape.bedrock.vocabulary import meanings
from isoscape.bedrock.words import Word, wording_of

AGE_OF_EARTH = 4600
IN_MA = {"years": 1e-6, "ka": 1e-3, "Ma": 1, "Ga": 1e3}

# Where the chart does not divide a unit: the fractions of it, counted from its top.
_PARTS = {"late": (0, 1 / 2), "middle": (1 / 3, 2 / 3), "early": (1 / 2, 1)}
_UNITS = {
    "Ga": r"ga|gyr?|billion years",
    "Ma": r"m\.? ?a\.?|m\.?y(?:rs?|a|\.)?|mio\.?(?: jahren?)?|mil+[ih]?[oõ]\w* (?:d[ei'] ?)?\w+",
    "ka": r"ka|kyr?",
    "years": r"years|yrs?",
}
_NUMBER = r"\d+(?:[.,]\d+)*"
_UNIT = "|".join(_UNITS.values())
_STATED = re.compile(
    rf"(?<![\w.,])(?P<open>[<>] ?)?(?:(?P<first>{_NUMBER}) ?(?P<first_unit>{_UNIT})? ?"
    rf"(?P<link>-|±|\+/?-|to|bis|and|[aà]) ?)?(?P<last>{_NUMBER}) ?(?P<unit>{_UNIT}|$)(?!\w)",
    re.IGNORECASE,
)
_LINKS = {"and", "hyphen", "comma", "semicolon", "colon", "period", "bracket", "bracket_end"}
_LOOKS_LIKE_AN_AGE = re.compile(r"(?:i[ae]nn?[aeo]?|iense|ium|zoi\w+|cen[aeo]|zan)s?$")
_DESCRIBES_A_UNIT = {"rock", "body", "rank"}
_SLACK = 0.1
"""Numbers and names may be from different editions of the chart."""


class _Name(NamedTuple):
    """An interval, a part such as "late", a "link", or an "unknown" or "other" word."""

    kind: str
    interval: str = ""


@lru_cache(maxsize=2**16)
def age_range(name: str) -> Span | None:
    """The ages that a name of geological time stands for.

    Parameters
    ----------
    name
        A name from the ICS chart or a range of them, in English, French, German, Spanish,
        Portuguese or Italian; ages such as "380-400 Ma"; or a description with either in it.

    Returns
    -------
    tuple of float or None
        The youngest and oldest age in Ma; None if any name in it is unknown.

    Examples
    --------
    >>> isoscape.bedrock.age_range("Upper Jurassic")
    (143.1, 161.5)
    >>> isoscape.bedrock.age_range("Hill Granite (Devonian, 380-400 Ma)")
    (380.0, 400.0)
    """
    text = spaced(name).strip()
    found = [it for it in _STATED.finditer(text) if it["unit"] or it[0] == text]
    for match in found:
        text = text.replace(match[0], " , ")
    outside = re.sub(r"\([^()]*\)", " ", text)
    has_name = any(it.kind == "interval" for it in _names(outside))
    named = _named_span(outside if has_name else text)
    stated = _around([_stated_span(it) for it in found if not it["open"]])
    if stated and named:
        agree = stated[0] <= named[1] * (1 + _SLACK) and stated[1] >= named[0] * (1 - _SLACK)
        return stated if agree else None
    span = stated or named
    return span if span and span[1] <= AGE_OF_EARTH else None


def unread_names(text: str) -> list[str]:
    """The words of an age that may be names of intervals, but are not known."""
    return [
        name.interval for name in _read(_STATED.sub(" ", spaced(text))) if name.kind == "unknown"
    ]


def _stated_span(match: re.Match[str]) -> Span:
    last = _in_ma(match["last"], match["unit"])
    first = _in_ma(match["first"], match["first_unit"] or match["unit"]) if match["first"] else last
    if (match["link"] or "-")[0] in "±+":
        first, last = max(first - last, 0), first + last
    return min(first, last), max(first, last)


def _in_ma(number: str, written: str) -> float:
    units = (it for it, spelt in _UNITS.items() if re.fullmatch(spelt, written, re.IGNORECASE))
    unit = next(units, "Ma")
    mark = "[.,]" if unit == "years" or number.count(".") > 1 else ","
    if unit != "Ga" and re.fullmatch(rf"[1-9]\d{{0,2}}(?:{mark}\d{{3}})+", number):
        thousands = float(re.sub("[.,]", "", number)) * IN_MA[unit]
        if thousands <= AGE_OF_EARTH:
            return round(thousands, 9)
    whole, _, decimals = number.replace(",", ".").rpartition(".")
    return round(
        float(f"{whole.replace('.', '')}.{decimals}" if whole else number) * IN_MA[unit], 9
    )


def _named_span(text: str) -> Span | None:
    names = _read(text)
    if any(name.kind in ("unknown", "open") for name in names):
        return None
    sides: list[list[_Name]] = [[]]
    for name in names:
        sides += [[]] if name.kind == "link" else []
        sides[-1] += [name] if name.kind in ("interval", *_PARTS) else []
    sides = [side for side in sides if side]
    return _around([span for at in range(len(sides)) for span in _side_spans(sides, at)])


def _side_spans(sides: list[list[_Name]], at: int) -> list[Span]:
    """In "early to middle Devonian" and "Dévonien inférieur à moyen" a side borrows its unit."""
    side = sides[at]
    if not any(name.interval for name in side):
        after = [it[1] for it in sides[at + 1 :] if len(it) > 1 and it[0].kind in _PARTS]
        before = [name for it in sides[:at] for name in it if name.interval]
        side = side + (after[:1] or before[-1:])
    found = set(_with_parts(side))
    # "Cretaceous Albian" means the Albian.
    return [one for one in found if not any(_holds(one, other) for other in found - {one})]


def _with_parts(side: list[_Name]) -> Iterator[Span]:
    """A part goes with the interval after it or, in a side that ends with a part, before it."""
    parts: list[str] = []
    for name in side[::-1] if side[-1].kind in _PARTS else side:
        if name.interval:
            yield _span(name.interval, parts[::-1])
        parts = [] if name.interval else [*parts, name.kind]


def _span(interval: str, parts: list[str]) -> Span:
    """The nearest part first: the late Early Cretaceous is the younger half of that epoch."""
    if parts and f"{parts[0]} {interval}" in spans():
        interval, parts = f"{parts[0]} {interval}", parts[1:]
    top, base = spans()[interval]
    for start, end in map(_PARTS.__getitem__, parts):
        top, base = top + start * (base - top), top + end * (base - top)
    return round(top, 9), round(base, 9)


def _holds(outer: Span, inner: Span) -> bool:
    return outer[0] <= inner[0] and inner[1] <= outer[1]


def _around(found: list[Span]) -> Span | None:
    return (min(top for top, _ in found), max(base for _, base in found)) if found else None


def _read(text: str) -> list[_Name]:
    """In a description, most unread words are about the rock. One that may be an age is not."""
    words, names = wording_of(text).words, _names(text)
    if not any(word.kind in _DESCRIBES_A_UNIT and not _interval(word.plain) for word in words):
        return names
    kinds = ["link", *(name.kind for name in names), "link"]
    return [
        _Name("other") if _is_about_the_rock(name, kinds, at) else name
        for at, name in enumerate(names, start=1)
    ]


def _is_about_the_rock(name: _Name, kinds: list[str], at: int) -> bool:
    """As "middle" is in "Jurassic sandstone, coarse in the middle"."""
    if name.kind == "unknown":
        ends_a_range = kinds[max(at - 2, 0) : at + 2] == ["interval", "link", "unknown", "link"]
        return not ends_a_range and not _LOOKS_LIKE_AN_AGE.search(name.interval)
    sides = kinds[at + 1 :], kinds[at - 1 :: -1]
    nearest = {next((it for it in side if it != "link"), "") for side in sides}
    return name.kind in (*_PARTS, "open") and not nearest & {"interval", *_PARTS}


def _names(text: str) -> list[_Name]:
    """What each word is to an age, up to where a description turns to other rocks."""
    words, found = _with_phrases(wording_of(text).words), [_Name("link")] * 2
    bare = not any(word.kind in _DESCRIBES_A_UNIT for word in words)
    for at, word in enumerate(words):
        if _leaves_the_unit(words, at) and any(name.kind == "interval" for name in found):
            break
        name = _name_of(word, bare)
        # The hyphens of "mid-Cretaceous" and "pre-Devonian" link no two ages.
        is_prefix = found[-2].kind in (*_PARTS, "open") and found[-3:][0].kind != "interval"
        if name.kind == "interval" and at and words[at - 1].kind == "hyphen" and is_prefix:
            found.pop()
        found += [name] if name.kind != "filler" else []
    return found[2:]


def _with_phrases(words: tuple[Word, ...]) -> list[Word]:
    """Make one word of "Stage 2" and of "Pre-Cambrian"."""
    joined: list[Word] = []
    for word in words:
        start = len(joined) - 1 - (len(joined) > 1 and joined[-1].kind == "hyphen")
        if joined and (joined[start].plain, word.plain) in labels():
            joined[start:] = [Word(f"{joined[start].text} {word.text}", "description")]
        else:
            joined.append(word)
    return joined


def _leaves_the_unit(words: list[Word], at: int) -> bool:
    """As "Miocene basalt on Jurassic limestone" does."""
    between_rocks = all(any(it.kind == "rock" for it in side) for side in (words[:at], words[at:]))
    return (
        between_rocks and words[at].kind in ("with", "minor", "aside") and len(words[at].text) > 1
    )


def _name_of(word: Word, bare: bool) -> _Name:
    known = word.kind not in ("unread", "age")
    if (
        name := _interval(word.plain)
        if known
        else interval_named(word.plain, bare=bare or word.kind == "age")
    ):
        return _Name("interval", name)
    if not known:
        slip = interval_misspelt(word.plain)
        return _Name("interval", slip) if slip else _Name("unknown", word.plain)
    if word.kind in _LINKS or (word.kind == "aside" and word.plain[0] == "a"):
        return _Name("link")
    # German "unter" is both "lower" and "under".
    kinds = [word.kind, *(it.kind for it in meanings(word.plain) if "de" in it.languages)]
    return _Name(next((kind for kind in kinds if kind in (*_PARTS, "open", "filler")), "other"))


def _interval(word: str) -> str | None:
    return labels().get(plain_words(word))
