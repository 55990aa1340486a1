"""The one reader of headings: the quantity or axis, its statistic, its unit and any qualifier."""

import re
from dataclasses import dataclass
from functools import lru_cache

from isoscape.tables.error_kinds import ErrorKind, take_error
from isoscape.tables.notations import ELEMENTS, IsotopeRatio, take_isotope
from isoscape.tables.words import Phrase, split_words, take

_AXES = {
    "lon": "longitude longtitude longitud longitudine lon long lng längengrad laengengrad länge "
    "lengtegraad",
    "lat": "latitude lattitude latitud latitudine lat breitengrad breite breedtegraad",
    "x": "easting eastings rechtswert",
    "y": "northing northings hochwert",
}
_AXIS_OF = {word: axis for axis, words in _AXES.items() for word in words.split()}
_PLANAR = {"x": "x", "east": "x", "e": "x", "y": "y", "north": "y", "n": "y"}
# An O is ouest, oeste or ovest, but also Ost or oost.
_COMPASS = {
    "N": "n north northern nord nördliche norte noord nh",
    "S": "s south southern sud süd südliche sur sul zuid sh",
    "E": "e east eastern est este leste l ost östliche oost öst øst",
    "W": "w west western westliche ouest oeste ovest väst vest",
    "O": "o",
}
COMPASS = {word: letter for letter, words in _COMPASS.items() for word in words.split()}
_PARTS = {
    "minutes": "min mins minute minutes minuten minutos minuti primi arcmin mn m mm",
    "seconds": "sec secs second seconds secondes sekunden segundos secondi arcsec ss",
    "hemisphere": "hemisphere hémisphère hemisferio hem hemi dir direction ref sign ns ew we eo",
}
PART_OF = {word: part for part, words in _PARTS.items() for word in words.split()}
_GRIDS = {
    *("utm", "coord", "coords", "coordinate", "coordinates", "gps", "wgs", "wgs84", "point"),
    *("grid", "bng", "osgb", "osgb36", "nztm", "mga", "lambert", "l93", "gk", "etrs89", "nad83"),
}
NEUTRAL = _GRIDS | {
    *("d", "dd", "dec", "decimal", "deg", "degree", "degrees", "degrés", "grad", "dms", "ddm"),
    *("84", "epsg", "4326", "in", "of", "site", "sample", "geo", "geographic"),
    *("grados", "gradi", "graus", "negative", "positive", "is"),
}
_KNOWN = "|".join(
    sorted(
        (word for word in {*_AXIS_OF, *PART_OF, *NEUTRAL} - {"in", "is"} if len(word) > 1), key=len
    )[::-1]
)
_LETTERED = re.compile(
    r"(lon|long|longitude)([ew]|\d+)|(lat|latitude)([ns]|\d+)|([ew])(lon|long)|([ns])(lat)"
)
_UNITS = {
    "‰": Phrase("‰|per ?mill?e?"),
    "%": Phrase(
        r"(?:wt |weight |mass )?(?:%|pct|prc|perc|pc(?! ?\d)|p(?:er|our|or) ?cent(?:age|aje|o)?|"
        r"pro[zc]ent)(?: wt)?|wt"
    ),
    "ppm": Phrase("ppm|parts per million|mg ?(?:per )?kg(?: ?1)?|[uμ]g ?(?:per )?g(?: ?1)?"),
    "other": Phrase(
        r"pp[bt]|(?!^|(?-i:Mg))(?:[mnuμ]?g|m?bq|[cm]?mol) ?(?:per )?(?:kg|g|l)(?: ?1)?|[uμ]m"
    ),
}
_STANDARDS = {"vpdb": Phrase("(?:vs )?(?:v ?)?pdb"), "vsmow": Phrase("(?:vs )?(?:v ?)?smow")}
_AIR = Phrase("(?:vs )?(?:air|v?cdt)")
_MEAN = Phrase("mean|average|avg")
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
    "position": Phrase(
        r"depths?(?:cm|m)?|ages?|years?|yrs?|bp|date|datum|fecha|jahr|année|time|datetime|timestamp|"
        r"month|week|day|doy|julian|hour|profondeur|profundidad|tiefe|"
        rf"^(?:{_DEPTHS})(?: cm| m)?$|^(?-i:cm|AD)$"
    ),
    "place": Phrase(
        "utm|gps|coords?|coordinates?|elevation|elev|altitude|m?asl|^(?:alt|height|höhe)(?: m)?$|"
        "^z m$"
    ),
    "label": Phrase(
        r"id|(?:sample|site|lab|object)(?:id|no|nr)|fid|replicates?|rep|number|(?:bar)?code|batch|#|"
        rf"(?:no|nr|num|ref)$|^n[or] [a-z]{{2,}}|^column \d+$|^unnamed|^level 0$|"
        rf"^(?:{_ALONE})(?: k?m[23]?| [km]?g| ha| ml| %)?$|(?<= )(?:lo[dq]|m?dl|variance)$|^lo[dq]"
    ),
    "size": Phrase(
        r"^(?:median )?d ?[xv]? ?(?:0 [159]|5|[1-9]0|16|25|32|43|63|75|8[45]|9[589]|4 3|3 2)"
        r"(?:um|μm)?|ssa|bet|surface area|sand|silt|clay(?! minerals?)|gravel|fines|"
        r"(?:grain|particle) ?(?:size|diameter)|size|korngrö(?:ß|ss)e|granulom\w+|fraction|phi|"
        r"(?:mean ?|m)?gs|dmedian|dmean|psd|sorting|skewness|kurtosis|"
        rf"^(?:% )?(?:(?:\d+ )?\d+ ?[uμm]m|{_TEXTURES}|median|mode|mz|span)(?: %| [uμ]m)?$"
    ),
}


@dataclass(frozen=True)
class AxisHeading:
    """A coordinate's heading. `name` is lon, lat, x or y, and `others` its unknown words.

    `part` is "minutes", "seconds", "hemisphere" or "". `side` is a letter, as in "Longitude (°W)".
    """

    name: str
    part: str = ""
    side: str = ""
    others: tuple[str, ...] = ()


def parse_axis(words: tuple[str, ...]) -> AxisHeading | None:
    """The axis that some lower-case words name."""
    words = tuple(part for word in words for part in _unglued(word))
    names = {_AXIS_OF[word] for word in words if word in _AXIS_OF}
    # In German and Spanish, a length has the name of a longitude.
    if "cm" in words:
        return None
    if len(names) != 1:
        return None if names else _planar(words)
    rest = [word for word in words if word not in _AXIS_OF and word not in NEUTRAL]
    others = tuple(word for word in rest if word not in PART_OF and word not in COMPASS)
    name = names.pop()
    if name in ("x", "y"):
        return AxisHeading(name, others=others)
    others = tuple(word for word in others if word not in ("x", "y"))
    parts = {PART_OF[word] for word in rest if word in PART_OF}
    if "minutes" in parts and ("seconds" in parts or {"d", "dd", "deg", "s"} & {*words}):
        return AxisHeading(name, others=others)
    letters = "EWO" if name == "lon" else "NS"
    sides = {COMPASS[word] for word in rest if word in COMPASS}
    if len(sides) > 1:
        return AxisHeading(name, "hemisphere", others=others)
    side = "" if "negative" in words else "".join(sides)
    if side and side not in letters:
        return AxisHeading(name, "seconds" if "s" in rest else "", others=others)
    return AxisHeading(name, min(parts, default=""), side, others)


def _unglued(word: str) -> list[str]:
    """Split "latdd" and "xcoord", but not "plate"."""
    found = re.fullmatch(rf"({_KNOWN}|[xy](?=coord|utm))({_KNOWN}|(?<=utm)[xyen])({_KNOWN})?", word)
    known = word in _AXIS_OF or word in PART_OF or word in NEUTRAL
    found = _LETTERED.fullmatch(word) or found
    return [part for part in found.groups() if part] if found and not known else [word]


def _planar(words: tuple[str, ...]) -> AxisHeading | None:
    named = [word for word in words if word in _PLANAR]
    on_grid = bool(_GRIDS & {*words})
    if len(named) != 1 or (named[0] in ("e", "n") and not on_grid):
        return None
    others = tuple(word for word in words if word not in {*named, *NEUTRAL, "m"})
    return AxisHeading(_PLANAR[named[0]], others=others) if on_grid or not others else None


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
    axis: AxisHeading | None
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


def _take_one(patterns: dict[str, Phrase], words: str) -> tuple[str, str]:
    for name, pattern in patterns.items():
        found, rest = take(pattern, words)
        if found:
            return found[0].casefold().replace(" ", "") if name == "other" else name, rest
    return "", words


def _kind(words: str, axis: AxisHeading | None) -> str:
    # Alone, Y may be yttrium, and a long chain is no longitude.
    if axis and words.casefold() not in ("x", "y") and not (axis.others and "chain" in axis.others):
        return "place"
    kind = next((name for name, pattern in _NOT_MEASURED.items() if pattern.search(words)), "")
    of_an_element = any(word in ELEMENTS for word in words.split())
    return "" if kind == "size" and of_an_element else kind
