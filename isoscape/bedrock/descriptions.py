"""The rocks that the free text of a legend names, and how much of the unit each is."""

import re
from dataclasses import dataclass, replace
from functools import lru_cache
from typing import NamedTuple, TypeAlias

from isoscape.bedrock.clauses import SILICA, Clause, clauses_of, doubtful_words, puts_noun_first
from isoscape.bedrock.timescale import interval_named, spans
from isoscape.bedrock.vocabulary import FAMILIES, RockEntry, entries
from isoscape.bedrock.words import Word, wording_of

MINOR_WEIGHT = 0.2
_ADJECTIVE_WEIGHT = 0.25
_GRAINS_WEIGHT = 9
_LAVAS = ("va", "vi", "vb")
_MOST_MINOR = 0.5
"""However many lesser rocks are listed, they weigh at most this much of the main ones."""
_MINOR_PERCENT = 20
_VAGUEST = ("igneous", "sm", "mt", "deposit", "flysch")
_QUATERNARY_MA = 2.58


@dataclass(frozen=True)
class RockTerm:
    """One rock of a unit. Only the `main` ones decide the unit's class."""

    entry: str
    glim: str
    weight: float = 1
    main: bool = True
    general: bool = False
    silica: frozenset[int] = frozenset()

    @classmethod
    def of(cls, entry: str, weight: float = 1, *, main: bool = True) -> "RockTerm":
        about = entries()[entry]
        return cls(entry, about.glim, weight, main, bool(about.gives_way_to))

    @property
    def about(self) -> RockEntry:
        return entries()[self.entry]

    @property
    def family(self) -> str:
        return FAMILIES[self.glim[0]]

    def as_class(self, glim: str) -> "RockTerm":
        return replace(self, glim=glim, general=False)


_Described: TypeAlias = tuple[Clause, list[RockTerm]]


class Description(NamedTuple):
    """It has `terms`, or is the `water` "wb" or "ig", or else was not understood."""

    terms: tuple[RockTerm, ...] = ()
    water: str = ""
    unread: tuple[str, ...] = ()


@lru_cache(maxsize=2**16)
def read_description(text: str) -> Description:
    """Read a text. It has no rocks if a main one may be among its unread words."""
    wording = wording_of(text)
    unread = tuple(dict.fromkeys(it.text for it in wording.words if it.kind == "unread"))
    clauses = clauses_of(wording)
    if water := _water(clauses):
        return Description(water=water, unread=unread)
    if not clauses or doubtful_words(clauses, wording):
        return Description(unread=unread)
    clauses = _joined(clauses, puts_noun_first(wording))
    terms = _weighed(clauses, [_terms(it, puts_noun_first(wording)) for it in clauses])
    terms = [refined for term in _most_particular(terms) for refined in _by_silica(term)]
    main = {term.entry for term in terms if term.main}
    # An unread word beside "deposits" is what says which rock they are.
    if not main or ("deposit" in main and any(_is_vague(clause) for clause in clauses)):
        return Description(unread=unread)
    return Description(tuple(_distinct(terms)), unread=unread)


def _is_vague(clause: Clause) -> bool:
    is_deposit = any(word.entry == "deposit" for word in clause.words)
    return is_deposit and any(not word.text.istitle() for word in clause.having("unread"))


def _water(clauses: list[Clause]) -> str:
    """The class of a text such as "open water" or "Bear Lake", which names no rock or unit."""
    words = [word for clause in clauses for word in clause.words]
    kinds = {word.kind for word in words}
    wet = [word for clause in clauses if not clause.minor for word in clause.having("water", "ice")]
    wet = wet or [word for word in words if word.kind == "water" and "body" in kinds]
    if not wet or kinds & {"rock", "adjective", "rank"}:
        return ""
    if any(it.plain in ("bed", "beds") for it in words) or words[-1].kind == "unread":
        return ""
    if not all(word.text[0].isupper() for word in words if word.kind == "unread"):
        return ""
    return "ig" if wet[0].kind == "ice" else "wb"


def _joined(clauses: list[Clause], noun_first: bool) -> list[Clause]:
    """Give stray adjectives to their rock: "andesitic to basaltic lava", "lava, basaltic"."""
    joined: list[Clause] = []
    waiting: list[Word] = []
    for clause, following in zip(clauses, [*clauses[1:], None], strict=True):
        clause.words, waiting = waiting + clause.words, []
        earlier = [it for it in joined if it.minor == clause.minor and it.having("rock", "body")]
        leads = following and following.minor == clause.minor and not noun_first
        if following and leads and _leads_into(clause, following, bool(earlier)):
            waiting = clause.words
        elif clause.having("rock", "body") or not earlier:
            joined.append(clause)
        else:
            for it in earlier if clause.having("metamorphosed") else earlier[-1:]:
                stray = clause.having("adjective", "metamorphosed", "percent", *SILICA)
                it.words = it.words + stray if noun_first else stray + it.words
    return joined


def _leads_into(clause: Clause, following: Clause, has_earlier: bool) -> bool:
    if following.link not in ("and", "comma") or clause.having("body", "percent"):
        return False
    if not (rocks := clause.having("rock")):
        return not has_earlier or following.link == "and"
    # "Sedimentary and volcanic gneiss" is one rock.
    others = [entries()[word.entry] for word in following.having("rock")]
    gneiss = len(others) > 1 and others[0].gives_way_to and others[-1].glim == "mt"
    general = all(entries()[word.entry].gives_way_to for word in rocks)
    return bool(gneiss and general and not others[-1].gives_way_to and following.link == "and")


def _terms(clause: Clause, noun_first: bool) -> list[RockTerm]:
    words = clause.words[::-1] if noun_first else clause.words
    nouns, adjectives = _nouns(words), [RockTerm.of(it.entry) for it in clause.having("adjective")]
    silica = frozenset(SILICA.index(word.kind) for word in clause.having(*SILICA))
    altered = bool(clause.having("metamorphosed"))
    if not nouns:
        terms = _without_noun(clause, adjectives, bool(silica))
    else:
        nouns, demoted = _demoted(nouns, noun_first)
        altered |= any(term.entry == "mt" for term in demoted)
        adjectives += demoted + [RockTerm.of("su") for word in words if _makes_loose(word, nouns)]
        terms = _around_head(nouns, adjectives)
    terms = [replace(term, silica=silica) for term in terms] if silica else terms
    if altered:
        return [term.as_class("mt") for term in terms if term.entry != "mt"] or [RockTerm.of("mt")]
    return terms


def _nouns(words: list[Word]) -> list[RockTerm]:
    """A rock straight after "meta" is a particular one, as in "metavolcanic gneiss"."""
    found = []
    for before, word in zip([None, *words], words, strict=False):
        if word.kind == "rock":
            altered = before and before.plain == "meta"
            found.append(
                RockTerm.of(word.entry).as_class("mt") if altered else RockTerm.of(word.entry)
            )
    return found


def _without_noun(clause: Clause, adjectives: list[RockTerm], has_silica: bool) -> list[RockTerm]:
    """Read "basaltic flows", "argillaceous rocks" and "mafic", but not a stray "sandy"."""
    if not clause.having("body", "rank") and clause.having("description", "unread"):
        return []
    if any(re.search("^ro|gestein", word.plain) for word in clause.having("body")):
        adjectives = [RockTerm.of("ss") if term.glim == "su" else term for term in adjectives]
    extrusive = any(
        re.match("flow|co[lu]|derr|esco|strom", it.plain) for it in clause.having("body")
    )
    return adjectives or [RockTerm.of("volcanic" if extrusive else "igneous")] * has_silica


def _demoted(nouns: list[RockTerm], noun_first: bool) -> tuple[list[RockTerm], list[RockTerm]]:
    """Set aside the nouns that act as adjectives: "volcanic sandstone", "grès calcaire"."""
    kept = [term for term in nouns[:-1] if not noun_first or term.about.adds != "sc"] + nouns[-1:]
    particular = [term for term in kept if not term.general]
    kept = particular or [term for term in kept if term.entry != "deposit"] or kept
    return kept, [term for term in nouns if term not in kept]


def _makes_loose(word: Word, nouns: list[RockTerm]) -> bool:
    """ "Lake deposits" and "Quaternary sediments" are unconsolidated."""
    if nouns[-1].entry != "deposit":
        return False
    interval = word.kind == "age" and interval_named(word.plain)
    return word.kind in ("water", "ice") or bool(
        interval and spans()[interval][1] <= _QUATERNARY_MA
    )


def _around_head(nouns: list[RockTerm], adjectives: list[RockTerm]) -> list[RockTerm]:
    """The last noun, and what the words before it make of it."""
    *others, head = nouns
    is_form = head.about.takes and head.glim == head.about.glim
    made_of = [term for term in others + adjectives if is_form and _composes(term, head, others)]
    others = [term for term in others if term not in made_of]
    if made_of:
        keeps = head.glim in ("py", "mt")
        return others + [term.as_class(head.glim) if keeps else term for term in made_of]
    if head.about.of_fragments:
        others = [replace(term, main=False) for term in others]
    if head.glim != "su":
        others = [term for term in others if term.glim != "su"]
    if head.glim == "su" and (lavas := [it for it in adjectives if _is_lava(it)]):
        # "Basaltic sand" has next to none of the continental crust that other sands are made of.
        others += [RockTerm.of(it.entry, _GRAINS_WEIGHT, main=False) for it in lavas]
    added = [term.about.adds for term in adjectives if term.about.adds and term.glim != head.glim]
    added = [it for it in added if entries()[it].rocks != head.about.rocks]
    added = [
        it for it in added if entries()[it].family != "igneous" or head.family == "sedimentary"
    ]
    return [*others, head, *(RockTerm.of(it, _ADJECTIVE_WEIGHT, main=False) for it in added)]


def _is_lava(term: RockTerm) -> bool:
    return term.glim in _LAVAS and not term.general


def _composes(term: RockTerm, head: RockTerm, nouns: list[RockTerm]) -> bool:
    """Whether a word says what a tuff, a gneiss or the like is made of."""
    if term.general or term.glim == "su":
        return head.entry == "deposit"
    if head.glim == "mt" and term in nouns:
        return True
    return term.about.family in head.about.takes and term.entry != head.entry


def _weighed(clauses: list[Clause], found: list[list[RockTerm]]) -> list[RockTerm]:
    """By the percentages if every clause has one, or else main rocks alike and the others less."""
    described = [(clause, terms) for clause, terms in zip(clauses, found, strict=True) if terms]
    described = _without_fragments(described)
    if described and all(clause.having("percent") for clause, _ in described):
        return [term for clause, terms in described for term in _as_percent(clause, terms)]
    main = _carrying_alteration([it for it in described if not it[0].minor])
    minor = _distinct([term for it, terms in described if it.minor for term in terms])
    room = _MOST_MINOR * sum(term.weight for term in _distinct(main))
    factor = min(MINOR_WEIGHT, room / sum(term.weight for term in minor)) if minor else 0
    return main + [replace(term, weight=term.weight * factor, main=False) for term in minor]


def _without_fragments(described: list[_Described]) -> list[_Described]:
    """In "chalk with pebbles of granite" the pebbles are granite, and no loose sediment."""
    kept = []
    for (clause, terms), following in zip(described, [*described[1:], None], strict=False):
        is_made_of = len(terms) > 1 or (following and following[0].link == "of")
        if clause.minor and is_made_of:
            terms = [term for term in terms if term.entry != "loose"]
        kept.append((clause, terms))
    return [(clause, terms) for clause, terms in kept if terms]


def _as_percent(clause: Clause, terms: list[RockTerm]) -> list[RockTerm]:
    percent = float(clause.having("percent")[-1].text.rstrip(" %").replace(",", "."))
    factor = percent / 100 / sum(term.weight for term in terms)
    return [
        replace(term, weight=term.weight * factor, main=term.main and percent >= _MINOR_PERCENT)
        for term in terms
        if percent
    ]


def _carrying_alteration(described: list[_Described]) -> list[RockTerm]:
    """In "metamorphosed basalt and gabbro" both rocks are metamorphosed."""
    found, altered = [], False
    for clause, terms in described:
        altered &= clause.link in ("and", "comma")
        found += [term.as_class("mt") for term in terms] if altered else terms
        altered |= any(word.plain == "metamorphosed" for word in clause.words)
    return found


def _distinct(terms: list[RockTerm]) -> list[RockTerm]:
    """Names that are one rock to the model, as sandstone and conglomerate are, count once."""
    found: dict[tuple, RockTerm] = {}
    for term in terms:
        rock = (
            term.glim,
            term.weight,
            term.main,
            term.general,
            term.silica,
            *term.about.rocks.items(),
        )
        found.setdefault(rock, term)
    return [*found.values()]


def _most_particular(terms: list[RockTerm]) -> list[RockTerm]:
    """Drop words such as "volcanic" where a rock of that kind is named as well."""

    def vagueness(term: RockTerm) -> int:
        return 2 * (term.entry in _VAGUEST) + (not term.silica) if term.general else 0

    def outranked(term: RockTerm) -> bool:
        return term.general and any(
            other.glim in term.about.gives_way_to
            and other.main >= term.main
            and vagueness(other) < vagueness(term)
            for other in terms
        )

    return [term for term in terms if not outranked(term)]


def _by_silica(term: RockTerm) -> list[RockTerm]:
    if not term.silica or not term.about.by_silica:
        return [replace(term, silica=frozenset())]
    choices = [term.about.by_silica[at] for at in sorted(term.silica)]
    refined = [RockTerm.of(it, term.weight / len(choices), main=term.main) for it in choices]
    return [it.as_class(term.glim) if term.glim in ("mt", "py") else it for it in refined]
