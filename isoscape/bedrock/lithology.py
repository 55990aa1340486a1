"""From GLiM codes and the free text of map legends to mixtures of the model's rocks."""

from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from functools import lru_cache

from isoscape.bedrock.descriptions import MINOR_WEIGHT, RockTerm, read_description
from isoscape.bedrock.place_names import is_landform, may_be_a_place, without_places
from isoscape.bedrock.vocabulary import FAMILIES, entries, rock_tables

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
_CARBONATE_IN_CLASS = {"sc": 1, "sm": 0.5, "ss": 0, "su": 0}


@dataclass(frozen=True)
class Lithology:
    """A unit's GLiM first-level class and the shares of its rocks. Water and ice have no rocks."""

    glim: str
    shares: tuple[tuple[str, float], ...] = ()
    general: bool = False
    terms: tuple[RockTerm, ...] = field(default=(), compare=False, repr=False)

    @classmethod
    def of(cls, terms: Sequence[RockTerm], glim: str = "") -> "Lithology":
        """The mixture of these rocks, in the class of the main ones unless another is given."""
        main = [term for term in terms if term.main]
        general = not glim and all(term.general for term in main)
        return cls(glim or _class_of(main), _shares(terms), general, tuple(terms))

    @property
    def code(self) -> int:
        """The key of the class in CLASSES."""
        return _GLIM_CLASSES[self.glim][0]

    @property
    def wording(self) -> str:
        """Its rocks in plain English, which `interpret` can read again."""
        if not self.terms:
            return "ice" if self.glim == "ig" else "water"
        main, minor = (
            dict.fromkeys(_name(term) for term in self.terms if term.main is wanted)
            for wanted in (True, False)
        )
        lesser = ", ".join(name for name in minor if name not in main)
        return ", ".join(main) + (f" with minor {lesser}" if lesser else "")


def interpret(texts: Sequence[str]) -> Lithology | None:
    """The lithology in the first text that is understood, or None.

    A later text replaces a general one such as "sedimentary rocks" if it is more particular
    about the same family of rocks.
    """
    if coded := _from_levels(texts):
        return coded
    found = _in_order_of_trust(texts)
    if not found or not found[0].general:
        return next(iter(found), None)
    family = FAMILIES[found[0].glim[0]]
    particular = (one for one in found if one.shares and not one.general)
    return next((one for one in particular if FAMILIES[one.glim[0]] == family), found[0])


def unread_words(texts: Sequence[str]) -> list[str]:
    """The words of these texts that the vocabulary lacks."""
    parts = [] if _from_levels(texts) else [it for text in texts for it in _without_codes(text)]
    return [*dict.fromkeys(word for it in parts for word in read_description(it).unread)]


def _without_codes(text: str) -> list[str]:
    parts = [part for part in text.split(";") if not _from_glim(part.strip().lower())]
    return parts if len(parts) <= text.count(";") else [without_places(text)]


def _from_levels(texts: Sequence[str]) -> Lithology | None:
    """A GLiM code that has a column for each level."""
    levels = [text.strip().lower() or "__" for text in texts]
    return _from_glim("".join(levels)) if all(len(level) == 2 for level in levels) else None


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
    parts = [part.strip() for part in text.split(";") if part.strip()]
    if not any(codes := [_from_glim(part.lower()) for part in parts]):
        return _from_words(words)
    listed = [code or _from_words(part) for code, part in zip(codes, parts, strict=True)]
    if any(not one and read_description(it).unread for one, it in zip(listed, parts, strict=True)):
        return None
    first, *others = filter(None, listed)
    rocks = [one for one in (first, *others) if one.shares]
    return _even_mixture(rocks) if len(rocks) > 1 else next(iter(rocks), first)


def _even_mixture(parts: list[Lithology]) -> Lithology:
    terms = [
        replace(term, weight=term.weight / sum(it.weight for it in part.terms))
        for part in parts
        for term in part.terms
    ]
    return Lithology.of(terms, parts[0].glim)


def _from_glim(code: str) -> Lithology | None:
    """Read xx, xxyy or xxyyzz by position: the same letters mean other things at other levels."""
    levels = rock_tables()["glim"]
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
    terms = [RockTerm.of(entry, MINOR_WEIGHT, main=False) for entry in minor if entry]
    return Lithology.of([RockTerm.of(main or first), *terms], first)


def _from_words(text: str) -> Lithology | None:
    description = read_description(text)
    if description.water:
        return Lithology(description.water)
    return Lithology.of(description.terms) if description.terms else None


def _class_of(terms: list[RockTerm]) -> str:
    """The heaviest class of the heaviest family; the first named wins a tie."""
    families: dict[str, dict[str, float]] = defaultdict(lambda: defaultdict(float))
    for term in terms:
        families[term.family][term.glim] += term.weight
    classes = max(families.values(), key=lambda weights: sum(weights.values()))
    weights = {glim: classes[glim] for glim in classes.keys() & _CARBONATE_IN_CLASS}
    carbonate = sum(_CARBONATE_IN_CLASS[glim] * weight for glim, weight in weights.items())
    if len(weights) > 1 and 0.25 <= carbonate / sum(classes.values()) <= 0.75:
        return "sm"
    return max(classes, key=classes.__getitem__)


def _shares(terms: Sequence[RockTerm]) -> tuple[tuple[str, float], ...]:
    total = sum(term.weight for term in terms)
    shares: dict[str, float] = defaultdict(float)
    for term in terms:
        for rock, share in term.about.rocks.items():
            shares[rock] += share * term.weight / total
    return tuple((rock, round(shares[rock], 6)) for rock in sorted(shares))


def _name(term: RockTerm) -> str:
    name = entries()[term.entry].name
    if term.glim == term.about.glim:
        return name
    return f"{name} tuff" if term.glim == "py" else f"meta-{name}"
