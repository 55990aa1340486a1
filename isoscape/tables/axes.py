"""Headings of coordinates: which axis, which part of an angle, and which hemisphere."""

import re
from dataclasses import dataclass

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


@dataclass(frozen=True)
class Axis:
    """A coordinate's heading. `name` is lon, lat, x or y, and `others` its unknown words.

    `part` is "minutes", "seconds", "hemisphere" or "". `side` is a letter, as in "Longitude (°W)".
    """

    name: str
    part: str = ""
    side: str = ""
    others: tuple[str, ...] = ()


def parse_axis(words: tuple[str, ...]) -> Axis | None:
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
        return Axis(name, others=others)
    others = tuple(word for word in others if word not in ("x", "y"))
    parts = {PART_OF[word] for word in rest if word in PART_OF}
    if "minutes" in parts and ("seconds" in parts or {"d", "dd", "deg", "s"} & {*words}):
        return Axis(name, others=others)
    letters = "EWO" if name == "lon" else "NS"
    sides = {COMPASS[word] for word in rest if word in COMPASS}
    if len(sides) > 1:
        return Axis(name, "hemisphere", others=others)
    side = "" if "negative" in words else "".join(sides)
    if side and side not in letters:
        return Axis(name, "seconds" if "s" in rest else "", others=others)
    return Axis(name, min(parts, default=""), side, others)


def _unglued(word: str) -> list[str]:
    """Split "latdd" and "xcoord", but not "plate"."""
    found = re.fullmatch(rf"({_KNOWN}|[xy](?=coord|utm))({_KNOWN}|(?<=utm)[xyen])({_KNOWN})?", word)
    known = word in _AXIS_OF or word in PART_OF or word in NEUTRAL
    found = _LETTERED.fullmatch(word) or found
    return [part for part in found.groups() if part] if found and not known else [word]


def _planar(words: tuple[str, ...]) -> Axis | None:
    named = [word for word in words if word in _PLANAR]
    on_grid = bool(_GRIDS & {*words})
    if len(named) != 1 or (named[0] in ("e", "n") and not on_grid):
        return None
    others = tuple(word for word in words if word not in {*named, *NEUTRAL, "m"})
    return Axis(_PLANAR[named[0]], others=others) if on_grid or not others else None
