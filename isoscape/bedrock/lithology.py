"""From GLiM codes and the free text of map legends to mixtures of the model's rocks."""

import re
from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import lru_cache

from isoscape.bedrock.legend_text import regular
from isoscape.bedrock.vocabulary import (
    FAMILIES,
    RockWord,
    entry_of,
    is_landform,
    may_be_a_place,
    phrase_entry,
    term_of,
    vocabulary,
    without_places,
)

# The values of GLiM's gridded release. Stored models hold them, so they never change.
_GLIM_CLASSES = {
    "su": (1, "unconsolidated sediments"),
    "vb": (2, "basic volcanic rocks"),
    "ss": (3, "siliciclastic sedimentary rocks"),
    "pb": (4, "basic plutonic rocks"),
    "sm": (5, "mixed sedimentary rocks"),
    "sc": (6, "carbonate sedimentary rocks"),
    "va": (7, "acid volcanic rocks"),
    "mt": (8, "metamorphic rocks"),
    "pa": (9, "acid plutonic rocks"),
    "vi": (10, "intermediate volcanic rocks"),
    "wb": (11, "water bodies"),
    "py": (12, "pyroclastics"),
    "pi": (13, "intermediate plutonic rocks"),
    "ev": (14, "evaporites"),
    "nd": (15, "no data"),
    "ig": (16, "ice and glaciers"),
}
CLASSES = dict(_GLIM_CLASSES.values())
MINOR_WEIGHT = 0.2

_MAJOR = {"major", "mainly", "mostly", "dominantly", "predominantly", ";"}
_MINOR = {"minor", "subordinate", "incidental", "rare", "some", "locally", "lesser", "with"}
_NEGATIONS = {"non", "no", "not", "without"}
_GRADE = re.compile(r"\b(?:[a-z]+(?: to |[-/]))?([a-z]+)[ -](?:grade|facies)\b")
_WATER = re.compile(
    r"\b(?:water|ice|lake|sea|ocean|glacier|snow|reservoir)s?"
    r"(?: (?:body|bodies|sheet|cap|shelf|field)s?)?\W*$"
)
_HEADS = ("gneiss", "gneisses", "schist", "schists")
_VAGUEST = ("igneous", "sm", "mt")
_LONGEST_PHRASE = 3


@dataclass(frozen=True)
class Lithology:
    """A unit's GLiM first-level class and the shares of its rocks. Water and ice have no rocks."""

    glim: str
    shares: tuple[tuple[str, float], ...] = ()
    general: bool = False

    @property
    def code(self) -> int:
        """The key of the class in CLASSES."""
        return _GLIM_CLASSES[self.glim][0]


def interpret(texts: Sequence[str]) -> Lithology | None:
    """The lithology in the first text that is recognised, or None.

    A later text replaces a general one such as "sedimentary rocks" if it is more particular
    about the same family of rocks.
    """
    levels = [text.strip().lower() or "__" for text in texts]
    if all(len(level) == 2 for level in levels) and (joined := _from_glim("".join(levels))):
        return joined
    found = _in_order_of_trust(texts)
    if not found or not found[0].general:
        return next(iter(found), None)
    family = FAMILIES[found[0].glim[0]]
    particular = (one for one in found if one.shares and not one.general)
    return next((one for one in particular if FAMILIES[one.glim[0]] == family), found[0])


def _in_order_of_trust(texts: Sequence[str]) -> list[Lithology]:
    """A text that may be nothing but a place's name counts only after the others."""
    ordered = sorted(texts, key=may_be_a_place)
    plain = [_interpret_one(text, without_places(text)) for text in ordered]
    landforms = [_interpret_one(text, text) for text in texts if is_landform(text)]
    found = [lithology for lithology in plain if lithology]
    return [*filter(None, landforms), *found] if _say_little(found) else found


def _say_little(found: list[Lithology]) -> bool:
    return all(one.general or not one.shares for one in found)


@lru_cache(maxsize=2**16)
def _interpret_one(text: str, words: str) -> Lithology | None:
    """The text as one GLiM code or a list with some, or else its `words`."""
    codes = [_from_glim(part.strip().lower()) for part in text.split(";")]
    if not any(codes):
        return _from_words(regular(words))
    listed = (
        code or _from_words(regular(it)) for code, it in zip(codes, text.split(";"), strict=True)
    )
    first, *others = filter(None, listed)
    rocks = [one for one in (first, *others) if one.shares]
    return _even_mixture(rocks) if len(rocks) > 1 else next(iter(rocks), first)


def _even_mixture(parts: list[Lithology]) -> Lithology:
    shares: dict[str, float] = defaultdict(float)
    for rock, share in (pair for part in parts for pair in part.shares):
        shares[rock] += share / len(parts)
    return Lithology(parts[0].glim, tuple((it, round(shares[it], 6)) for it in sorted(shares)))


def _from_glim(code: str) -> Lithology | None:
    """Read xx, xxyy or xxyyzz by position: the same letters mean other things at other levels."""
    levels = vocabulary()["glim"]
    first, second, third = (code.ljust(6, "_")[at : at + 2] for at in (0, 2, 4))
    if (
        len(code) not in ((2, 4, 6) if code.startswith(("s", "m")) else (2, 6))
        or first not in _GLIM_CLASSES.keys() - {"nd"}
        or second not in (*levels["second"], "__")
        or third not in (*levels["third"], "__")
    ):
        return None
    if first in ("wb", "ig"):
        return Lithology(first)
    main = levels["replaces"].get(first + second)
    minor = [None if main else levels["second"].get(second), levels["third"].get(third)]
    terms = [RockWord(entry, first, MINOR_WEIGHT) for entry in minor if entry]
    return Lithology(first, _shares([RockWord(main or first, first), *terms]))


def _from_words(text: str) -> Lithology | None:
    # In "amphibolite grade gneiss" the first word is no rock.
    text = _GRADE.sub(_grade, text).replace("glacial ice", "ice")
    terms = _terms(re.findall(r"[a-z]+|[^a-z\s-]", text))
    if not terms:
        water = _WATER.search(text)
        return Lithology("ig" if re.match("ice|gl|sn", water[0]) else "wb") if water else None
    terms = [refined for term in _most_particular(terms) for refined in _by_silica(term)]
    terms = list(dict.fromkeys(terms))
    return Lithology(_class_of(terms), _shares(terms), all(term.gives_way_to for term in terms))


def _grade(match: re.Match[str]) -> str:
    entry = entry_of(match[1])
    return "; metamorphic ;" if entry and term_of(entry).glim == "mt" else match[0]


def _terms(words: list[str]) -> list[RockWord]:
    """The rocks named, each with the weight and the silica words that come before it."""
    terms: list[RockWord] = []
    silica: frozenset[int] = frozenset()
    weight, at, after_rock = 1.0, 0, False
    while at < len(words):
        word, before = words[at], words[at - 1] if at else ""
        entry, length = phrase_entry(words[at : at + _LONGEST_PHRASE])
        altered = before in ("meta", "metamorphosed")
        if entry is None and word.startswith("meta"):
            entry, altered = entry_of(word.removeprefix("meta")), True
        if after_rock and entry is None:
            silica = frozenset()
        if word in vocabulary()["silica"] and entry is None:
            silica |= {vocabulary()["silica"][word]}
        weight = MINOR_WEIGHT if word in _MINOR else 1.0 if word in _MAJOR else weight
        if word in _HEADS and after_rock and terms[-1].weight == weight:
            terms[-1] = replace(terms[-1], glim="mt", gives_way_to=())
        elif entry and before not in _NEGATIONS:
            term = replace(term_of(entry, weight), silica=silica)
            terms.append(replace(term, glim="mt", gives_way_to=()) if altered else term)
        after_rock = bool(entry and terms)
        at += length
    return terms if after_rock or not silica else _with_trailing_silica(terms, silica, words)


def _with_trailing_silica(
    terms: list[RockWord], silica: frozenset[int], words: list[str]
) -> list[RockWord]:
    """Read "volcanic rocks, mafic", and "mafic rocks" or "mafic" alone."""
    if not terms and (len(words) == 1 or {"rock", "rocks"} & set(words)):
        terms = [term_of("igneous")]
    return [
        replace(term, silica=silica) if term.gives_way_to and not term.silica else term
        for term in terms
    ]


def _most_particular(terms: list[RockWord]) -> list[RockWord]:
    """Drop words such as "volcanic" where a rock of that kind is named as well."""

    def vagueness(term: RockWord) -> int:
        if not term.gives_way_to:
            return 0
        return 2 * (term.entry in _VAGUEST) + (not term.silica)

    def outranked(term: RockWord) -> bool:
        return any(
            other.glim in term.gives_way_to
            and other.weight >= term.weight
            and vagueness(other) < vagueness(term)
            for other in terms
        )

    terms = list(dict.fromkeys(terms))
    return [term for term in terms if not outranked(term)]


def _by_silica(term: RockWord) -> list[RockWord]:
    choices = vocabulary()["entries"][term.entry].get("by_silica")
    if not choices or not term.silica:
        return [replace(term, silica=frozenset())]
    refined = [term_of(choices[at], term.weight / len(term.silica)) for at in sorted(term.silica)]
    return [replace(one, glim=term.glim) if term.glim in ("mt", "py") else one for one in refined]


def _class_of(terms: list[RockWord]) -> str:
    """The heaviest class of the heaviest family; the first named wins a tie."""
    families: dict[str, dict[str, float]] = defaultdict(lambda: defaultdict(float))
    for term in terms:
        families[term.family][term.glim] += term.weight
    classes = max(families.values(), key=lambda weights: sum(weights.values()))
    carbonate = classes.get("sc", 0) / sum(classes.values())
    if "ss" in classes and 0.25 <= carbonate <= 0.75:
        return "sm"
    return max(classes, key=classes.__getitem__)


def _shares(terms: list[RockWord]) -> tuple[tuple[str, float], ...]:
    total = sum(term.weight for term in terms)
    shares: dict[str, float] = defaultdict(float)
    for term in terms:
        for rock, share in vocabulary()["entries"][term.entry]["rocks"].items():
            shares[rock] += share * term.weight / total
    return tuple((rock, round(shares[rock], 6)) for rock in sorted(shares))
