"""A description as a list of clauses, each of them about a main or a lesser part of the unit."""

import re
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from functools import cache

from isoscape.bedrock.vocabulary import entries, rocks_starting
from isoscape.bedrock.words import Word, Wording

SILICA = ("mafic", "intermediate", "felsic")
_ROMANCE = frozenset({"fr", "es", "pt", "it"})
_BREAKS = {"and", "comma", "semicolon", "colon", "period", "bracket", "bracket_end", "major"}
_SHORTEST_STUMP = 4
_LONGEST_SYMBOL = 4
_FACIES = ("metabasite", "gneiss", "schist")

# The endings of words that describe a rock, and of words that name one.
_ROMANCE_ADJECTIVE = (
    r"(?:[ai]d|os|ic|ifer|at|iv|ific)(?:[aeio]|[ao]s|he)|al[ei]s?|[ae]nt[ei]s?|an[ao]s?"
)
_DESCRIBES = {
    "en": r"ed|ous|ic|ical|ly|ing|ive|ish|oidal|ular|iform|less|like|wise|ward|ian",
    "de": r"(?:ig|isch|lich|iert|end|artig|bar|stet|elt)(?:e[mnrs]?)?|weise|zeit|ung|ium",
    "fr": r"\u00e9e?s?|eu(?:x|ses?)|iques?|f[e\u00e8]res?|aires?|ment|ien(?:ne)?s?|[ae]nte?s?",
    **dict.fromkeys(("es", "pt", "it"), _ROMANCE_ADJECTIVE),
}
_NAMES_A_ROCK = re.compile(r"(?:[iy]th?[aeio]?|stone|steine?n?|rock|fels|crete)s?$")


@dataclass
class Clause:
    """The words between two commas, conjunctions or prepositions."""

    link: str
    """The kind of word that opened it."""
    minor: bool
    remark: bool
    """It is in brackets or in a later sentence."""
    words: list[Word] = field(default_factory=list)

    def having(self, *kinds: str) -> list[Word]:
        return [word for word in self.words if word.kind in kinds]

    @property
    def particular_rocks(self) -> list[Word]:
        """Without words such as "lava" and "deposits", whose rock may be still to come."""
        named = ((word, entries()[word.entry]) for word in self.having("rock"))
        return [word for word, it in named if not it.gives_way_to and not it.takes]


def puts_noun_first(wording: Wording) -> bool:
    """French has "calcaire gréseux" where English has "sandy limestone"."""
    return wording.languages <= _ROMANCE


def clauses_of(wording: Wording) -> list[Clause]:
    """Split a text where its words say that one rock ends and the next begins."""
    words = _with_stump_restored(_without_grades(_without_denied(wording.words)))
    splitter = _Splitter(puts_noun_first(wording))
    for word in (*_with_hyphens_resolved(words), Word("", "semicolon")):
        splitter.add(word)
    found = [clause for clause in splitter.clauses if clause.words]
    return _without_names(found) if puts_noun_first(wording) else _without_heading(found)


def doubtful_words(clauses: list[Clause], wording: Wording) -> list[str]:
    """The unread words that may name a main rock."""
    found, explanation = [], _start_of_explanation(clauses)
    for at, (clause, following) in enumerate(zip(clauses, [*clauses[1:], None], strict=True)):
        listed = "and" in (clause.link, following and following.link)
        is_name = clause.having("rank") and (clause.having("rock") or not listed)
        if not clause.minor and not is_name:
            doubts = _doubts(clause, wording) + _unnamed_rocks(clause, listed)
            is_heading = at < explanation and not listed
            # The "Clunch" of "Clunch (flint)" is no mere name: the brackets may hold a lesser rock.
            is_name_part = str.istitle if clause.having("rock") else _is_symbol
            found += [word for word in doubts if not (is_heading and is_name_part(word))]
    return found


def _is_symbol(word: str) -> bool:
    return len(word) <= _LONGEST_SYMBOL and word[0].isupper()


def _start_of_explanation(clauses: list[Clause]) -> int:
    """Where the rocks of "Rauch Dolomit (Dolomit, Kalk)" or of "UAA: diatexite" begin, or 0."""
    start = max((at for at, it in enumerate(clauses) if it.link in ("bracket", "colon")), default=0)
    rest = clauses[start:]
    to_the_end = rest[0].link == "colon" or all(clause.remark for clause in rest)
    return start if to_the_end and any(it.having("rock") and not it.minor for it in rest) else 0


def _unnamed_rocks(clause: Clause, listed: bool) -> list[str]:
    """A clause may be of a rock that it does not name: "Quarzfels", "Devonian rocks and basalt"."""
    if clause.having("rock", "adjective", *SILICA):
        return []
    if clause.having("body") and not clause.remark and (unread := clause.having("unread")):
        return [word.text for word in unread]
    ending = "(stein|fels|roc[kh]?[ae]?|rocc[ie]a?)e?s?$" if listed else "(?<!ge)stein|fels"
    ending += "|.stone"
    return [word.text for word in clause.having("body") if re.search(ending, word.plain)]


def _doubts(clause: Clause, wording: Wording) -> list[str]:
    """Its form, its capital or its place may show that a word only describes or names a rock."""
    words = clause.words[::-1] if puts_noun_first(wording) else clause.words
    rock = max((at for at, word in enumerate(words) if word.kind == "rock"), default=-1)
    has_order = puts_noun_first(wording) or not wording.languages & _ROMANCE
    # Beside no rock, and in no certain language, another language's ending is too little to go by.
    languages = wording.languages & {"en"} if rock < 0 else None
    doubts, modifiers = [], []
    for at, word in enumerate(words):
        if (
            word.kind != "unread"
            or _is_code(word)
            or _describes(word, languages or wording.languages)
        ):
            continue
        if not word.plain.isascii() or _NAMES_A_ROCK.search(word.plain):
            doubts.append(word.text)
        elif at < rock and word.text.istitle() and words[rock].text.istitle():
            continue
        elif at < rock and (has_order or wording.languages >= {"en"}) and len(word.text) > 3:
            modifiers.append(word.text)
        elif not clause.remark:
            doubts.append(word.text)
    # Two in a row may be a rock and a conjunction, in a language that we do not know.
    many = len(modifiers) > 1 and wording.languages != {"en"} and not clause.remark
    return doubts + modifiers * many


def _is_code(word: Word) -> bool:
    return len(word.text) == 1 and word.text.isupper()


def _describes(word: Word, languages: frozenset[str]) -> bool:
    return len(word.text) > 5 and bool(_adjectives(languages).search(word.text.lower()))


@cache
def _adjectives(languages: frozenset[str]) -> re.Pattern[str]:
    return re.compile(f"(?:{'|'.join(_DESCRIBES[it] for it in sorted(languages))})$")


class _Splitter:
    """Keeps track of how far a word such as "with" or "on" reaches."""

    def __init__(self, noun_first: bool) -> None:
        self.noun_first = noun_first
        self.clauses = [Clause("", minor=False, remark=False)]
        self.reach = ""
        """"" in a main part, "aside" up to the next comma, or "minor" to the sentence's end."""
        self.named = False
        """Whether a rock has been named within that reach."""
        self.outside: list[tuple[str, bool]] = []
        self.later_sentence = self.after_of = False

    def add(self, word: Word) -> None:
        clause = self.clauses[-1]
        if word.kind in _BREAKS:
            self._break(word.kind)
        elif word.kind == "minor" and self.noun_first and clause.having("rock"):
            clause.minor = True
        elif word.kind in ("minor", "with"):
            self._open(word.kind, "minor")
        elif word.kind == "aside" or (word.kind == "of" and clause.particular_rocks):
            of_fragments = any(entries()[it.entry].of_fragments for it in clause.having("rock"))
            self._open(word.kind, "minor" if of_fragments else "aside")
        elif word.kind == "inclusion":
            self._include(word)
        elif (
            word.kind == "unread"
            and self.after_of
            and word.text.istitle()
            and clause.having("rock")
        ):
            self._open("of", "aside")
        elif word.kind not in ("of", "filler", "number"):
            clause.words.append(word)
            self.named |= word.kind == "rock"
        self.after_of = word.kind == "of" or (self.after_of and word.kind == "filler")

    def _break(self, kind: str) -> None:
        last, before = self.clauses[-1], self.clauses[-2:][0]
        if last.link == "minor" and not last.words and before.having("rock") and kind != "and":
            # "Sandstone, shale subordinate" names its lesser rock first.
            before.minor |= before.link == "comma"
        if kind == "bracket":
            self.outside.append((self.reach, self.named))
            self.reach = self.reach if self.named else ""
        elif kind == "bracket_end" and self.outside:
            self.reach, self.named = self.outside.pop()
        elif self._ends_reach(kind):
            self.reach = self.outside[-1][0] if self.outside and self.outside[-1][1] else ""
        self.later_sentence |= kind == "period" and any(it.having("rock") for it in self.clauses)
        self._start(kind)

    def _ends_reach(self, kind: str) -> bool:
        if kind == "and":
            return self.reach == "aside" and not self.named
        if kind == "comma":
            return self.reach == "aside" or not self.named
        return kind != "colon" or self.reach == "aside"

    def _open(self, link: str, reach: str) -> None:
        if self.reach != "minor":
            self.reach, self.named = reach, False
        self._start(link)

    def _include(self, word: Word) -> None:
        """The rock before it is what is included, or else the rock after it."""
        clause = self.clauses[-1]
        if not self.noun_first and clause.words:
            included = Clause("", True, clause.remark, [clause.words.pop()])
            self.clauses.insert(-1, included)
        elif any(it.having("rock") for it in self.clauses):
            self._open(word.kind, "aside")

    def _start(self, link: str) -> None:
        remark = bool(self.outside) or self.later_sentence
        self.clauses.append(Clause(link, bool(self.reach), remark))


def _without_denied(words: Sequence[Word]) -> list[Word]:
    """Drop "non-calcareous", "without chert" and "carbonate-free"."""
    kept: list[Word] = []
    denying = False
    for word in words:
        if word.kind == "free":
            kept = kept[: -2 if kept and kept[-1].kind == "hyphen" else -1]
        elif denying and word.kind not in _BREAKS:
            denying = word.kind in ("hyphen", "filler", "of")
        elif not (denying := word.kind == "not"):
            kept.append(word)
    return kept


def _without_grades(words: list[Word]) -> list[Word]:
    """In "greenschist to amphibolite facies gneiss" only the last word is a rock."""
    for at in [at for at, word in enumerate(words) if word.kind == "grade"]:
        named = _facies(words, range(at - 1, -1, -1)) or _facies(words, range(at + 1, len(words)))
        for place in range(min([at, *named]), max([at, *named]) + 1):
            words[place] = Word(words[place].text, "description")
        if named:
            words[at] = Word(words[at].text, "metamorphosed")
    return words


def _facies(words: list[Word], places: range) -> list[int]:
    """The run of rocks that can name a grade, from the first of these places on."""
    found: list[int] = []
    for at in places:
        if words[at].entry in _FACIES and words[at].plain[:3] not in ("gne", "gna", "sch"):
            found.append(at)
        elif words[at].kind not in (
            ("hyphen", "and", "description") if found else ("hyphen", "of")
        ):
            break
    return found if places.step < 0 or (found and words[places.start - 1].plain != "grade") else []


def _with_stump_restored(words: list[Word]) -> list[Word]:
    """A shapefile cuts a long list short: "MUDSTONE, SILTSTON"."""
    if len(words) > 2 and words[-1].kind == "unread" and any(it.kind == "rock" for it in words):
        stump = words[-1].plain
        fitting = rocks_starting(stump) - {""} if len(stump) >= _SHORTEST_STUMP else set()
        if len(fitting) == 1:
            words[-1] = Word(words[-1].text, "rock", min(fitting))
    return words


def _with_hyphens_resolved(words: list[Word]) -> Iterator[Word]:
    """A hyphen lists two rocks, unless the first says what the second is made of."""
    for before, word, after in zip([None, *words], words, [*words[1:], None], strict=False):
        if word.kind != "hyphen":
            yield word
        elif before and after and before.kind == after.kind == "rock":
            first, second = entries()[before.entry], entries()[after.entry]
            if first.family not in second.takes or first.gives_way_to:
                yield Word("-", "and")


def _without_heading(clauses: list[Clause]) -> list[Clause]:
    """Drop the name in "Marble Hill Formation: sandstone"."""
    colon = next((at for at, it in enumerate(clauses) if it.link == "colon"), 0)
    named = any(it.having("rank") for it in clauses[:colon])
    described = any(it.having("rock") and not it.minor for it in clauses[colon:])
    return clauses[colon:] if named and described else clauses


def _without_names(clauses: list[Clause]) -> list[Clause]:
    """Drop the later rocks of "Calcário Areia Branca" and "Marne di Pietra Granita"."""
    named = False
    for clause in clauses:
        named &= clause.link == "of"
        for word in clause.having("rock"):
            if named and word.text.istitle():
                clause.words.remove(word)
            named |= not entries()[word.entry].gives_way_to
    return _without_heading(clauses)
