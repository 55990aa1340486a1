"""Isotope ratios of any element, in the notations that headings use."""

import re

from isoscape.isotopes import BY_MASS_ALONE, ELEMENT_NAMES, RADIOGENIC, USUAL_MASS, IsotopeRatio
from isoscape.tables.words import Phrase, without

ELEMENTS = (  # noqa: SIM905
    "H He Li Be B C N O F Ne Na Mg Al Si P S Cl Ar K Ca Sc Ti V Cr Mn Fe Co Ni Cu Zn Ga Ge As Se "
    "Br Kr Rb Sr Y Zr Nb Mo Tc Ru Rh Pd Ag Cd In Sn Sb Te I Xe Cs Ba La Ce Pr Nd Pm Sm Eu Gd Tb Dy "
    "Ho Er Tm Yb Lu Hf Ta W Re Os Ir Pt Au Hg Tl Pb Bi Po At Rn Fr Ra Ac Th Pa U Np Pu"
).split()


_LIGHT = ("H", "C", "N", "O", "S")

_SYMBOL = "|".join(sorted(ELEMENTS, key=len, reverse=True))
_E, _F = f"(?P<element>{_SYMBOL})", f"(?P<below>{_SYMBOL})"
_M, _N = r"(?P<mass>[12]\d\d|\d\d?)", r"(?P<under>[12]\d\d|\d\d?)"
_DELTA = "(?P<delta>d|δ|∆|delta|del) ?"
_NOTATIONS = [
    Phrase(pattern)
    for pattern in (
        rf"x?(?:{_DELTA})?{_M} ?{_E} ?{_N} ?{_F}",
        rf"(?:{_DELTA})?{_E} ?{_M} ?{_F} ?{_N}",
        rf"x?(?:{_DELTA})?{_M} ?{_N} ?{_E}",
        rf"(?:{_DELTA})?{_E} ?{_M} ?{_N}(?: ?(?P=element))?",
        rf"x?{_M} ?{_E} ?{_N}",
        rf"{_DELTA}{_M} ?{_E}",
        rf"{_DELTA}{_E} ?{_M}",
        r"(?P<delta>(?-i:e(?=Nd|Hf|Sr)|E(?=Nd))|(?:e |ε|eps|epsilon) ?)(?P<element>nd|hf|sr)0?",
        r"(?P<delta>δ ?|delta ?|(?-i:d(?=D)))(?P<deuterium>d)",
        rf"x?{_M} ?{_N}",
        rf"(?P<named>{_SYMBOL}|{'|'.join(ELEMENT_NAMES)}) ?iso(?:top\w*)?(?: ?ratios?)?",
        rf"(?P<named>{RADIOGENIC}) ?ratios?",
        r"^x?(?P<short>13 ?c|15 ?n|18 ?o|34 ?s|c ?13|n ?15|o ?18|s ?34)",
        r"(?P<short>13c|15n|18o|34s)$",
    )
]


def take_isotope(words: str) -> tuple[IsotopeRatio | None, str]:
    """The ratio that some words name, and the other words."""
    has_digit = any(map(str.isdigit, words))
    for notation in (it for it in _NOTATIONS if has_digit or _M not in it.pattern):
        start = 0
        while found := notation.search(words, start):
            if ratio := _ratio(found.groupdict(), words[: found.start()].split()[-1:]):
                return ratio, without(words, found)
            start = found.start() + 1
    return None, words


def _ratio(parts: dict[str, str | None], before: list[str]) -> IsotopeRatio | None:
    if short := parts.get("short"):
        return IsotopeRatio.usual_for(re.sub(r"[\d ]", "", short).upper())
    if parts.get("deuterium"):
        return IsotopeRatio.usual_for("H")
    if named := parts.get("named"):
        # In "Rb/Sr ratio", the ratio is of two elements.
        alone = not any(word.capitalize() in {*ELEMENTS} - {"Se", "S", "In"} for word in before)
        return (
            IsotopeRatio.usual_for(ELEMENT_NAMES.get(named.lower(), named.capitalize()))
            if alone
            else None
        )
    mass, under = int(parts.get("mass") or 0), int(parts.get("under") or 0)
    element = (parts.get("element") or BY_MASS_ALONE.get(mass, "")).capitalize()
    below = (parts.get("below") or element).capitalize()
    if "mass" not in parts:
        return IsotopeRatio(element, USUAL_MASS[element], element, relative=True)
    if not element or not _exists(element, mass):
        return None
    if "under" in parts and (not _exists(below, under) or (element, mass) == (below, under)):
        return None
    if parts.get("delta"):
        return IsotopeRatio(element, mass, element, relative=True)
    # 13C/12C is nearly always reported as a delta.
    is_delta = element in _LIGHT and USUAL_MASS[element] == mass
    return (
        IsotopeRatio.usual_for(element) if is_delta else IsotopeRatio(element, mass, below, under)
    )


def _exists(element: str, mass: int) -> bool:
    """Whether the mass lies near the valley of stable nuclei. C16 and C18 are fatty acids."""
    protons = ELEMENTS.index(element) + 1
    middle = 2 * protons + 0.006 * protons**2
    return abs(mass - middle) <= (2 if protons < 10 else 4 + protons / 10)
