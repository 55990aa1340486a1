"""From GLiM codes and the free text of map legends to mixtures of the model's rocks."""

import re
from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cache, lru_cache
from itertools import takewhile
from typing import Any

from isoscape.bedrock.wording import packaged_toml, regular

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

_FAMILIES = {
    "s": "sedimentary",
    "e": "sedimentary",
    "v": "igneous",
    "p": "igneous",
    "m": "metamorphic",
}
_MAJOR = {"major", "mainly", "mostly", "dominantly", "predominantly", ";"}
_MINOR = {"minor", "subordinate", "incidental", "rare", "some", "locally", "lesser", "with"}
_NEGATIONS = {"non", "no", "not", "without"}
_PREFIXES = re.compile(
    "^(?:micro|leuco|mela|monzo|syeno|trachy|ortho|clino|gabbro|phono|tephri|quartz|sub|lith|bio)"
)
_GRADE = re.compile(r"\b(?:[a-z]+(?: to |[-/]))?([a-z]+)[ -](?:grade|facies)\b")
_WATER = re.compile(
    r"\b(?:water|ice|lake|sea|ocean|glacier|snow|reservoir)s?"
    r"(?: (?:body|bodies|sheet|cap|shelf|field)s?)?\W*$"
)
_HEADS = ("gneiss", "gneisses", "schist", "schists")
_VAGUEST = ("igneous", "sm", "mt")
_LONGEST_PHRASE = 3
_LONGEST_NAME = 5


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


@dataclass(frozen=True)
class _Term:
    entry: str
    glim: str
    weight: float = 1
    gives_way_to: tuple[str, ...] = ()
    silica: frozenset[int] = frozenset()

    @property
    def family(self) -> str:
        return _FAMILIES[self.glim[0]]


@cache
def _vocabulary() -> dict[str, Any]:
    tables = packaged_toml("lithologies.toml")
    entries = tables["entries"].items()
    words = {word: name for name, entry in entries for word in entry["words"].split()}
    return tables | {"words": words}


def rock_names() -> set[str]:
    """The rocks that a parameter table has to describe."""
    return {rock for entry in _vocabulary()["entries"].values() for rock in entry["rocks"]}


def interpret(texts: Sequence[str]) -> Lithology | None:
    """The lithology in the first text that is recognised, or None.

    A later text replaces a general one such as "sedimentary rocks" if it is more particular
    about the same family of rocks.
    """
    levels = [text.strip().lower() or "__" for text in texts]
    if all(len(level) == 2 for level in levels) and (joined := _from_glim("".join(levels))):
        return joined
    found = [lithology for lithology in map(_interpret_one, texts) if lithology]
    if any(one.shares for one in found):
        # "Bear Lake" beside "limestone" is the unit's name.
        found = [one for text in texts if (one := _interpret_one(text)) and not _is_lake(text, one)]
    if not found or not found[0].general:
        return next(iter(found), None)
    family = _FAMILIES[found[0].glim[0]]
    particular = (one for one in found if one.shares and not one.general)
    return next((one for one in particular if _FAMILIES[one.glim[0]] == family), found[0])


def _is_lake(text: str, found: Lithology) -> bool:
    return not found.shares and bool(re.fullmatch(r"(?:[A-Z]\S+ )+(?:Lake|Sea|Glacier)s?", text))


@lru_cache(maxsize=2**16)
def _interpret_one(text: str) -> Lithology | None:
    return _from_glim(text.strip().lower()) or _from_words(regular(_without_places(text)))


def _without_places(text: str) -> str:
    """Drop the rocks that only name a place: "Marble Falls Limestone" is no marble."""
    words = list(re.finditer(r"[^\W\d_]+|[^\s-]", text))
    for at in reversed(range(len(words) - 1)):
        rock, *after = (word[0] for word in words[at : at + _LONGEST_NAME])
        if _entry(rock.lower()) and _names_a_place(rock, after):
            text = text[: words[at].start()] + text[words[at].end() :]
    return text


def _names_a_place(rock: str, after: list[str]) -> bool:
    """Lower-case "gravel ridge" describes a rock, unless a rank such as "formation" follows."""
    places, ranks, forms = _name_words()
    following = after[0].lower()
    if _phrase([rock.lower(), following])[1] > 1:
        return False
    name = list(takewhile(str.isalpha, after))
    ranked = any(word.lower() in ranks for word in name[1:])
    capitals = rock[0].isupper() and after[0][0].isupper()
    if following in places:
        return ranked or (capitals and not rock.isupper())
    geological = _entry(following) or following.startswith("meta")
    geological = geological or following in {*ranks, *forms, *_vocabulary()["silica"]}
    adjective = rock.lower().endswith(("ic", "ary", "ous", "ive", "ine", "al"))
    return ranked and capitals and not (geological or adjective)


@cache
def _name_words() -> tuple[set[str], ...]:
    lists = (_vocabulary()["names"][kind].split() for kind in ("places", "ranks", "forms"))
    return tuple({form for word in words for form in (word, f"{word}s")} for words in lists)


def _from_glim(code: str) -> Lithology | None:
    """Read xx, xxyy or xxyyzz by position: the same letters mean other things at other levels."""
    levels = _vocabulary()["glim"]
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
    terms = [_Term(entry, first, MINOR_WEIGHT) for entry in minor if entry]
    return Lithology(first, _shares([_Term(main or first, first), *terms]))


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
    entry = _entry(match[1])
    return "; metamorphic ;" if entry and _term(entry).glim == "mt" else match[0]


def _terms(words: list[str]) -> list[_Term]:
    """The rocks named, each with the weight and the silica words that come before it."""
    terms: list[_Term] = []
    silica: frozenset[int] = frozenset()
    weight, at, after_rock = 1.0, 0, False
    while at < len(words):
        word, before = words[at], words[at - 1] if at else ""
        entry, length = _phrase(words[at : at + _LONGEST_PHRASE])
        altered = before in ("meta", "metamorphosed")
        if entry is None and word.startswith("meta"):
            entry, altered = _entry(word.removeprefix("meta")), True
        if after_rock and entry is None:
            silica = frozenset()
        if word in _vocabulary()["silica"] and entry is None:
            silica |= {_vocabulary()["silica"][word]}
        weight = MINOR_WEIGHT if word in _MINOR else 1.0 if word in _MAJOR else weight
        if word in _HEADS and after_rock and terms[-1].weight == weight:
            terms[-1] = replace(terms[-1], glim="mt", gives_way_to=())
        elif entry and before not in _NEGATIONS:
            term = replace(_term(entry, weight), silica=silica)
            terms.append(replace(term, glim="mt", gives_way_to=()) if altered else term)
        after_rock = bool(entry and terms)
        at += length
    return terms if after_rock or not silica else _with_trailing_silica(terms, silica, words)


def _with_trailing_silica(
    terms: list[_Term], silica: frozenset[int], words: list[str]
) -> list[_Term]:
    """Read "volcanic rocks, mafic", and "mafic rocks" or "mafic" alone."""
    if not terms and (len(words) == 1 or {"rock", "rocks"} & set(words)):
        terms = [_term("igneous")]
    return [
        replace(term, silica=silica) if term.gives_way_to and not term.silica else term
        for term in terms
    ]


def _phrase(words: list[str]) -> tuple[str | None, int]:
    for length in range(len(words), 0, -1):
        if entry := _entry("_".join(words[:length])):
            return entry, length
    return None, 1


@lru_cache(maxsize=2**16)
def _entry(word: str) -> str | None:
    """The entry for a word, its singular, its noun ("syenitic") or its stem ("leucogranite")."""
    if word in _vocabulary()["silica"]:
        return None
    for stem in (word, _PREFIXES.sub("", word)):
        noun = re.sub("itic$", "ite", stem)
        for form in (stem, stem.removesuffix("s"), stem.removesuffix("es"), noun):
            if entry := _vocabulary()["words"].get(form):
                return entry
    return None


def _term(entry: str, weight: float = 1) -> _Term:
    about = _vocabulary()["entries"][entry]
    weight *= about.get("weight", 1)
    return _Term(entry, about["class"], weight, tuple(about.get("gives_way_to", ())))


def _most_particular(terms: list[_Term]) -> list[_Term]:
    """Drop words such as "volcanic" where a rock of that kind is named as well."""

    def vagueness(term: _Term) -> int:
        if not term.gives_way_to:
            return 0
        return 2 * (term.entry in _VAGUEST) + (not term.silica)

    def outranked(term: _Term) -> bool:
        return any(
            other.glim in term.gives_way_to
            and other.weight >= term.weight
            and vagueness(other) < vagueness(term)
            for other in terms
        )

    terms = list(dict.fromkeys(terms))
    return [term for term in terms if not outranked(term)]


def _by_silica(term: _Term) -> list[_Term]:
    choices = _vocabulary()["entries"][term.entry].get("by_silica")
    if not choices or not term.silica:
        return [replace(term, silica=frozenset())]
    refined = [_term(choices[at], term.weight / len(term.silica)) for at in sorted(term.silica)]
    return [replace(one, glim=term.glim) if term.glim in ("mt", "py") else one for one in refined]


def _class_of(terms: list[_Term]) -> str:
    """The heaviest class of the heaviest family; the first named wins a tie."""
    families: dict[str, dict[str, float]] = defaultdict(lambda: defaultdict(float))
    for term in terms:
        families[term.family][term.glim] += term.weight
    classes = max(families.values(), key=lambda weights: sum(weights.values()))
    carbonate = classes.get("sc", 0) / sum(classes.values())
    if "ss" in classes and 0.25 <= carbonate <= 0.75:
        return "sm"
    return max(classes, key=classes.__getitem__)


def _shares(terms: list[_Term]) -> tuple[tuple[str, float], ...]:
    total = sum(term.weight for term in terms)
    shares: dict[str, float] = defaultdict(float)
    for term in terms:
        for rock, share in _vocabulary()["entries"][term.entry]["rocks"].items():
            shares[rock] += share * term.weight / total
    return tuple((rock, round(shares[rock], 6)) for rock in sorted(shares))
