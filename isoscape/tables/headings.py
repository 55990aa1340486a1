"""The one reader of headings: the quantity, its statistic, its unit and any qualifier."""

import re
from dataclasses import dataclass
from functools import lru_cache

from isoscape.tables.axes import Axis, parse_axis
from isoscape.tables.error_kinds import ErrorKind, take_error
from isoscape.tables.isotopes import ELEMENTS, IsotopeRatio, take_isotope
from isoscape.tables.words import phrase, split_words, take

_UNITS = {
    "‰": phrase("‰|per ?mill?e?"),
    "%": phrase(
        r"(?:wt |weight |mass )?(?:%|pct|prc|perc|pc(?! ?\d)|p(?:er|our|or) ?cent(?:age|aje|o)?|"
        r"pro[zc]ent)(?: wt)?|wt"
    ),
    "ppm": phrase("ppm|parts per million|mg ?(?:per )?kg(?: ?1)?|[uμ]g ?(?:per )?g(?: ?1)?"),
    "other": phrase(
        r"pp[bt]|(?!^|(?-i:Mg))(?:[mnuμ]?g|m?bq|[cm]?mol) ?(?:per )?(?:kg|g|l)(?: ?1)?|[uμ]m"
    ),
}
_STANDARDS = {"vpdb": phrase("(?:vs )?(?:v ?)?pdb"), "vsmow": phrase("(?:vs )?(?:v ?)?smow")}
_AIR = phrase("(?:vs )?(?:air|v?cdt)")
_MEAN = phrase("mean|average|avg")
_NUMERO = re.compile("[Nn] ?[°º]")
_ALONE = (
    "site|station|plot|core|zone|region|season|event|index|row|run|sample|layer|point|campaign|"
    "bottle|horizon|location|transect|order|ref|serial|seq|dup|duplicate|subsample|field|farm|"
    "(?:sub ?)?catchment|reach|storm|flood|trap|section|slice|level|unit|profile|pit|block|"
    "treatment|cluster|key|dist|distance|river km|slope|aspect|area|discharge|flow|rainfall|"
    "turbidity|ssc|(?:sediment )?(?:load|yield)|(?:sample |dry |wet )?(?:weight|mass)|volume|"
    "dilution(?: factor)?|total|sum"
)
_DEPTHS = "top|bottom|upper|lower|from|to|mid|midpoint|middle|interval|thickness|prof"
_TEXTURES = "mud|ton|schluff|argile|limons?|sables?|arcilla|limo|arena|argila|areia"
_NOT_MEASURED = {
    "position": phrase(
        r"depths?(?:cm|m)?|ages?|years?|yrs?|bp|date|datum|fecha|jahr|année|time|datetime|timestamp|"
        r"month|week|day|doy|julian|hour|profondeur|profundidad|tiefe|"
        rf"^(?:{_DEPTHS})(?: cm| m)?$|^(?-i:cm|AD)$"
    ),
    "place": phrase(
        "utm|gps|coords?|coordinates?|elevation|elev|altitude|m?asl|^(?:alt|height|höhe)(?: m)?$|"
        "^z m$"
    ),
    "label": phrase(
        r"id|(?:sample|site|lab|object)(?:id|no|nr)|fid|replicates?|rep|number|(?:bar)?code|batch|#|"
        rf"(?:no|nr|num|ref)$|^n[or] [a-z]{{2,}}|^column \d+$|^unnamed|^level 0$|"
        rf"^(?:{_ALONE})(?: k?m[23]?| [km]?g| ha| ml| %)?$|(?<= )(?:lo[dq]|m?dl|variance)$|^lo[dq]"
    ),
    "size": phrase(
        r"^(?:median )?d ?[xv]? ?(?:0 [159]|5|[1-9]0|16|25|32|43|63|75|8[45]|9[589]|4 3|3 2)"
        r"(?:um|μm)?|ssa|bet|surface area|sand|silt|clay(?! minerals?)|gravel|fines|"
        r"(?:grain|particle) ?(?:size|diameter)|size|korngrö(?:ß|ss)e|granulom\w+|fraction|phi|"
        r"(?:mean ?|m)?gs|dmedian|dmean|psd|sorting|skewness|kurtosis|"
        rf"^(?:% )?(?:(?:\d+ )?\d+ ?[uμm]m|{_TEXTURES}|median|mode|mz|span)(?: %| [uμ]m)?$"
    ),
}


@dataclass(frozen=True)
class Heading:
    """What a heading says. `words` are all of them, in lower case.

    `subject` is what is left beside the isotope ratio, the statistic and the unit: the Al of
    "Al 2SD (ppm)", or the C24 of "d13C_C24". `kind` is "" for a measurement, and otherwise
    "place", "position" (a depth or a date), "label" or "size" (of the grains).
    """

    text: str
    words: tuple[str, ...]
    subject: tuple[str, ...]
    isotope: IsotopeRatio | None
    error: ErrorKind | None
    is_mean: bool
    unit: str
    standard: str
    axis: Axis | None
    kind: str

    @property
    def topic(self) -> tuple[str, ...]:
        """The subject in lower case."""
        return tuple(word.casefold() for word in self.subject)

    @property
    def meaning(self) -> tuple[object, ...]:
        """What two spellings of one heading have in common."""
        about = self.axis or "".join(self.topic)
        return about, self.isotope, self.error, self.unit, self.standard


@lru_cache(maxsize=4096)
def parse_heading(text: str) -> Heading:
    """Read a heading by its whole words, so that "carbonate" holds no Rb."""
    spaced = split_words(text)
    words = tuple(spaced.casefold().split())
    isotope, rest = take_isotope(spaced)
    axis = None if isotope else parse_axis(words)
    error, rest = take_error(rest)
    if axis and axis.part == "seconds":
        error = None
    # In "± (Bq/kg)" the unit is all that is left, and "other" units never begin a heading.
    unit, rest = _take_one(_UNITS, f" {rest}" if error and "(" in text else rest)
    standard, rest = _take_one(_STANDARDS, rest)
    mean, rest = take(_MEAN, rest)
    if isotope:
        rest = " ".join(re.sub(r"(?i)\b(ratios?|values?)\b", "", take(_AIR, rest)[1]).split())
    kind = "" if isotope else "label" if _NUMERO.match(text) else _kind(spaced, axis)
    subject = tuple(rest.split())
    return Heading(text, words, subject, isotope, error, bool(mean), unit, standard, axis, kind)


def _take_one(patterns: dict[str, re.Pattern[str]], words: str) -> tuple[str, str]:
    for name, pattern in patterns.items():
        found, rest = take(pattern, words)
        if found:
            return found[0].casefold().replace(" ", "") if name == "other" else name, rest
    return "", words


def _kind(words: str, axis: Axis | None) -> str:
    # Alone, Y may be yttrium, and a long chain is no longitude.
    if axis and words.casefold() not in ("x", "y") and not (axis.others and "chain" in axis.others):
        return "place"
    kind = next((name for name, pattern in _NOT_MEASURED.items() if pattern.search(words)), "")
    of_an_element = any(word in ELEMENTS for word in words.split())
    return "" if kind == "size" and of_an_element else kind
