"""Isotope ratios of any element, in the notations that headings use."""

import re
from dataclasses import dataclass

from isoscape.tables.words import phrase, without

ELEMENTS = (  # noqa: SIM905
    "H He Li Be B C N O F Ne Na Mg Al Si P S Cl Ar K Ca Sc Ti V Cr Mn Fe Co Ni Cu Zn Ga Ge As Se "
    "Br Kr Rb Sr Y Zr Nb Mo Tc Ru Rh Pd Ag Cd In Sn Sb Te I Xe Cs Ba La Ce Pr Nd Pm Sm Eu Gd Tb Dy "
    "Ho Er Tm Yb Lu Hf Ta W Re Os Ir Pt Au Hg Tl Pb Bi Po At Rn Fr Ra Ac Th Pa U Np Pu"
).split()
ELEMENT_NAMES = {
    **{"hydrogen": "H", "carbon": "C", "nitrogen": "N", "oxygen": "O", "sulfur": "S"},
    **{"sulphur": "S", "strontium": "Sr", "neodymium": "Nd", "lead": "Pb"},
}


@dataclass(frozen=True)
class IsotopeRatio:
    """A ratio, by the isotope above the line. `below` is the element that weights it in a mixture.

    `relative` marks a delta or an epsilon, which is measured against a standard.
    """

    element: str
    mass: int
    below: str
    mass_below: int = 0
    relative: bool = False

    @property
    def possible(self) -> tuple[float, float]:
        """The least and the greatest value that can be meant."""
        if self.relative:
            return -998, 5000
        return _POSSIBLE.get((self.element, self.mass, self.mass_below), (0, 1e6))


STRONTIUM_RATIO = IsotopeRatio("Sr", 87, "Sr", 86)
# No rock on Earth is below 0.700, and above 1 a slip is likelier than an Archean mica.
_POSSIBLE = {("Sr", 87, 86): (0.7, 1.0), ("Nd", 143, 144): (0.5, 0.53)}
_USUAL_MASS = {"H": 2, "C": 13, "N": 15, "O": 18, "S": 34, "Sr": 87, "Nd": 143, "Hf": 176}
_LIGHT = ("H", "C", "N", "O", "S")
_BY_MASS_ALONE = {87: "Sr", 143: "Nd", 206: "Pb", 207: "Pb", 208: "Pb"}

_SYMBOL = "|".join(sorted(ELEMENTS, key=len, reverse=True))
_E, _F = f"(?P<element>{_SYMBOL})", f"(?P<below>{_SYMBOL})"
_M, _N = r"(?P<mass>[12]\d\d|\d\d?)", r"(?P<under>[12]\d\d|\d\d?)"
_DELTA = "(?P<delta>d|δ|∆|delta|del) ?"
_NOTATIONS = [
    phrase(pattern)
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
        r"(?P<named>sr|strontium|nd) ?ratios?",
        r"^x?(?P<short>13 ?c|15 ?n|18 ?o|34 ?s|c ?13|n ?15|o ?18|s ?34)",
        r"(?P<short>13c|15n|18o|34s)$",
    )
]


def take_isotope(words: str) -> tuple[IsotopeRatio | None, str]:
    """The ratio that some words name, and the other words."""
    for notation in _NOTATIONS:
        start = 0
        while found := notation.search(words, start):
            if ratio := _ratio(found.groupdict(), words[: found.start()].split()[-1:]):
                return ratio, without(words, found)
            start = found.start() + 1
    return None, words


def _ratio(parts: dict[str, str | None], before: list[str]) -> IsotopeRatio | None:
    if short := parts.get("short"):
        return _usual(re.sub(r"[\d ]", "", short).upper())
    if parts.get("deuterium"):
        return _usual("H")
    if named := parts.get("named"):
        # In "Rb/Sr ratio", the ratio is of two elements.
        alone = not any(word.capitalize() in {*ELEMENTS} - {"Se", "S", "In"} for word in before)
        return _usual(ELEMENT_NAMES.get(named.lower(), named.capitalize())) if alone else None
    mass, under = int(parts.get("mass") or 0), int(parts.get("under") or 0)
    element = (parts.get("element") or _BY_MASS_ALONE.get(mass, "")).capitalize()
    below = (parts.get("below") or element).capitalize()
    if "mass" not in parts:
        return IsotopeRatio(element, _USUAL_MASS[element], element, relative=True)
    if not element or not _exists(element, mass):
        return None
    if "under" in parts and (not _exists(below, under) or (element, mass) == (below, under)):
        return None
    if parts.get("delta"):
        return IsotopeRatio(element, mass, element, relative=True)
    # 13C/12C is nearly always reported as a delta.
    is_delta = element in _LIGHT and _USUAL_MASS[element] == mass
    return _usual(element) if is_delta else IsotopeRatio(element, mass, below, under)


def _usual(element: str) -> IsotopeRatio:
    if element == "Sr":
        return STRONTIUM_RATIO
    return IsotopeRatio(element, _USUAL_MASS.get(element, 0), element, relative=True)


def _exists(element: str, mass: int) -> bool:
    """Whether the mass lies near the valley of stable nuclei. C16 and C18 are fatty acids."""
    protons = ELEMENTS.index(element) + 1
    middle = 2 * protons + 0.006 * protons**2
    return abs(mass - middle) <= (2 if protons < 10 else 4 + protons / 10)
