"""Names of geological time as ranges in Ma, alone or inside the description of a unit."""

import math
import re
from collections.abc import Iterator
from functools import lru_cache
from typing import NamedTuple

from isoscape.bedrock.legend_text import plain_words, spaced
from isoscape.bedrock.timescale import Span, interval_misspelt, interval_named, labels, spans
from isoscape.bedrock.vocabulary import entries, meanings
from isoscape.bedrock.words import Word, wording_of
from isoscape.tables.cells import readings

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
_NUMBER = r"(?:[1-9]\d{0,2}(?:[ '\u2019]\d{3})+(?!\d)|\d+)(?:[.,]\d+)*"
_UNIT = "|".join(_UNITS.values())
_STATED = re.compile(
    rf"(?<![\w.,])(?P<open>[<>] ?)?(?:(?P<first>{_NUMBER}) ?(?P<first_unit>{_UNIT})? ?"
    rf"(?P<link>-|±|\+/?-|to|bis|and|[aà]) ?)?(?P<last>{_NUMBER}) ?(?P<unit>{_UNIT}|$)(?!\w)",
    re.IGNORECASE,
)
_CLAUSE_ENDS = {"comma", "semicolon", "colon", "period"}
_LINKS = {*_CLAUSE_ENDS, "and", "hyphen", "bracket", "bracket_end"}
_MARK = "0.0%"
_LOOKS_LIKE_AN_AGE = re.compile(r"(?:i[ae]nn?[aeo]?|iense|ium|zoi\w+|cen[aeo]|zan)s?$")
_DESCRIBES_A_UNIT = {"rock", "body", "rank"}
_BEFORE_ITS_OWN_AGE = re.compile(
    "[ie][nm]|n[oa]|ne[il]|nella|from|dal?|between|entre|tra|zwischen|within|a[tumnol]|alla|around|"
    "verso?|unter"
)
_BEFORE_A_PARENT_ROCK = re.compile("from|after|issue?s?")
_ALSO_PLACES = ("jura", "devon", "perm")
"""German names of periods."""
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
    own = [it for it in found if not it["open"] and _is_the_units_own(it)]
    for match in found:
        text = text.replace(match[0], " , " if match in own else " ")
    outside = re.sub(r"\([^()]*\)", " ", text)
    has_name = any(it.kind == "interval" for it in _names(outside))
    named = _named_span(outside if has_name else text)
    if not own:
        return named
    stated = [span for it in own if (span := _stated_span(it, named))]
    span = _around(stated) if len(stated) == len(own) else None
    return span if span and (not named or _agree(span, named)) else None


def unread_names(text: str) -> list[str]:
    """The words of an age that may be names of intervals, but are not known."""
    return [
        name.interval for name in _read(_STATED.sub(" ", spaced(text))) if name.kind == "unknown"
    ]


def _is_the_units_own(match: re.Match[str]) -> bool:
    """The numbers of "basalt over 300 Ma granite" are not."""
    marked = f"{match.string[: match.start()]} {_MARK} {match.string[match.end() :]}"
    return any(word.text == _MARK for word in _own_words(marked))


def _stated_span(match: re.Match[str], named: Span | None) -> Span | None:
    """Whether "2.100 Ma" is about two or two thousand is settled by a name, or not guessed."""
    possible = {mark: span for mark in ".," if (span := _span_with(mark, match))}
    if len({*possible.values()}) < 2:
        return next(iter(possible.values()), None)
    if named:
        return next((span for span in possible.values() if _agree(span, named)), None)
    if _unit(match["unit"]) == "years":
        return max(possible.values())
    languages = wording_of(match.string).languages
    is_round = any(re.search(r"[.,]\d\d0$", match[it] or "") for it in ("first", "last"))
    as_in_english = "en" in languages and is_round == ("," in match[0])
    return possible["."] if languages == {"en"} or as_in_english else None


def _span_with(mark: str, match: re.Match[str]) -> Span | None:
    """With that decimal mark, if it suits both numbers and gives an age that a rock can have."""
    first, last = (
        round(readings(number).get(mark, math.inf) * IN_MA[_unit(unit or match["unit"])], 9)
        for number, unit in (
            (match["first"] or match["last"], match["first_unit"]),
            (match["last"], ""),
        )
    )
    if (match["link"] or "-")[0] in "±+":
        first, last = max(first - last, 0), first + last
    return (min(first, last), max(first, last)) if max(last, first) <= AGE_OF_EARTH else None


def _agree(stated: Span, named: Span) -> bool:
    return stated[0] <= named[1] * (1 + _SLACK) and stated[1] >= named[0] * (1 - _SLACK)


def _unit(written: str) -> str:
    units = (it for it, spelt in _UNITS.items() if re.fullmatch(spelt, written, re.IGNORECASE))
    return next(units, "Ma")


def _named_span(text: str) -> Span | None:
    names = _read(text)
    if any(name.kind in ("unknown", "open") for name in names):
        return None
    sides: list[list[_Name]] = [[]]
    for name in names:
        sides += [[]] if name.kind == "link" else []
        sides[-1] += [name] if name.kind in ("interval", *_PARTS) else []
    sides = [side for side in sides if side]
    if _is_cut_short(sides):
        return None
    return _around([span for at in range(len(sides)) for span in _side_spans(sides, at)])


def _is_cut_short(sides: list[list[_Name]]) -> bool:
    """As "Middle Ordovician to Late" is."""
    if len(sides) < 2 or any(name.interval for name in sides[-1]):
        return False
    return sides[-2][0].kind in _PARTS and bool(sides[-2][-1].interval)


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
    """What each word about the unit itself is to an age."""
    words, found = _own_words(text), [_Name("link")] * 2
    bare = not any(word.kind in _DESCRIBES_A_UNIT for word in words)
    is_german = "de" in wording_of(text).languages
    for at, word in enumerate(words):
        is_place = word.plain in _ALSO_PLACES and not is_german
        name = _Name("other") if is_place else _name_of(word, bare)
        # The hyphens of "mid-Cretaceous" and "pre-Devonian" link no two ages.
        is_prefix = found[-2].kind in (*_PARTS, "open") and found[-3:][0].kind != "interval"
        if name.kind == "interval" and at and words[at - 1].kind == "hyphen" and is_prefix:
            found.pop()
        found += [name] if name.kind != "filler" else []
    return found[2:]


def _own_words(text: str) -> list[Word]:
    """Without the parts that are about other rocks, nor all that follows them after an age."""
    words, kept, ends = _with_phrases(wording_of(text).words), list[Word](), set[str]()
    for at, word in enumerate(words):
        if _leaves_the_unit(words, at):
            if any(_name_of(it, bare=False).interval in spans() for it in kept):
                break
            # "Chalk with marl (Albian)" dates both rocks, and "basalt on marl (Albian)" one.
            ends = _CLAUSE_ENDS | (set() if word.kind == "aside" else {"bracket", "of"})
        elif word.kind in ends:
            ends = set()
        kept += [] if ends else [word]
    return kept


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
    """As "basalt on Jurassic limestone" and "granite; intrudes the Devonian" do."""
    word = words[at]
    if word.kind not in ("with", "minor", "aside") or len(word.text) == 1:
        return False
    before, after = ([it for it in side if it.kind == "rock"] for side in (words[:at], words[at:]))
    # A gneiss is as old as the granite that it was made from.
    if not before or (
        _BEFORE_A_PARENT_ROCK.fullmatch(word.plain) and entries()[before[-1].entry].glim == "mt"
    ):
        return False
    return bool(after) or (word.kind == "aside" and not _BEFORE_ITS_OWN_AGE.fullmatch(word.plain))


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
