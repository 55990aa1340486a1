"""Angles as people write them: decimal or sexagesimal, with a sign or a hemisphere."""

import math
import re
from collections.abc import Iterable

from isoscape.tables.cells import plain
from isoscape.tables.headings import COMPASS

_DECIMAL = re.compile(r"-?[0-9]+(\.[0-9]*)?")
_PART = r"(\d+(?:\.\d*)?|\.\d+)"
_ANGLE = re.compile(
    rf"([nsew])? ?([+-])? ?{_PART}"
    rf"(?:(?: ?(?:[°:]|d|deg) ?| ){_PART}"
    rf"(?:(?: ?(?:[':]|m|min) ?| ){_PART} ?(?:\"|''|')?| ?(?:'|m|min))?| ?(?:°|d|deg))?"
    r" ?([nsew])?"
)
_ANGLE_MARKS = str.maketrans(
    dict.fromkeys("\u00ba\u02da", "°")
    | dict.fromkeys("\u2018\u2019\u2032\u00b4`", "'")
    | dict.fromkeys("\u201c\u201d\u2033", '"')
    | {",": "."}
)
_SPELLINGS = {
    # Astronomers and navigators put the mark over the point, as in 45°.25.
    re.compile(r"(?<=\d)([°'\"])(\.\d+)"): r"\2\1",
    re.compile(r"(\d+)([-_.])(\d\d)\2(\d\d(?:\.\d+)?)(?= ?[NSEW]$)"): r"\1 \3 \4",
    re.compile(r"(?<=\d)[o*](?= ?\d+[.\d]* ?')"): "°",
    re.compile(r"^([\d.]+)-$"): r"-\1",
    re.compile(r"^'(?=-)|(?<=[NSEW])\.$"): "",
}


def parse_degrees(text: str, hemispheres: str) -> float:
    """Decimal degrees from "-3.5", "3,5 W", "W 3°30'" or "3 30 00 W"; NaN if it is no such angle.

    `hemispheres` is "EW" or "NS".
    """
    if _DECIMAL.fullmatch(text):
        return float(text)
    text = plain(text.translate(_ANGLE_MARKS))
    for pattern, spelling in _SPELLINGS.items():
        text = pattern.sub(spelling, text)
    if re.fullmatch(r"[+-]?\d+(\.\d*)?[eE](\+?\d{1,2}|-\d{1,3})", text):
        return float(text)
    # In "3d30m15s" the last letter means seconds, not south.
    match = _ANGLE.fullmatch(re.sub(r"(m ?[\d.]+ ?)s", r'\1"', text).lower())
    if not match:
        return math.nan
    before, sign, *written, after = match.groups("")
    parts = [float(part) for part in written if part]
    letter = (before + after).upper()
    if (
        letter not in ("", *hemispheres)
        or (sign, letter) in (("-", hemispheres[0]), ("+", hemispheres[1]))
        or any(part > 60 for part in parts[1:])
        or not all(part.is_integer() for part in parts[:-1])
    ):
        return math.nan
    angle = sum(part / 60**position for position, part in enumerate(parts))
    return -angle if sign == "-" or letter == hemispheres[1] else angle


def compass_letters(cell: str) -> str | None:
    """ "W" from "Ouest", and "SW" from "S/W"; None if the cell holds anything else."""
    text = re.sub(" hemisphere$", "", cell.casefold())
    words = [*text] if re.fullmatch("[ns][ewo]", text) else re.findall(r"[^\W_]+", text)
    known = words and all(word in COMPASS for word in words)
    return "".join(COMPASS[word] for word in words) if known else None


def split_hemisphere(cell: str) -> tuple[str, str]:
    """A cell without a hemisphere that is written as a word or an O, and that one's letter."""
    if _DECIMAL.fullmatch(cell):
        return cell, ""
    for found in re.finditer(r"^[^\W\d_º]+|[^\W\d_º]+$", cell):
        if (word := found[0].casefold()) in COMPASS and word not in ("n", "s", "e", "w"):
            return (cell[: found.start()] + cell[found.end() :]).strip(), COMPASS[word]
    return cell, ""


def meaning_of_o(letters: Iterable[str], words: str) -> str | None:
    """An O is west beside an E, as in French, and east beside a W, as in German."""
    romance = re.search(r"(?i)\b(ouest|oeste|ovest|e/o|o/e)\b", words)
    if bool(romance) != bool(re.search(r"(?i)\b(oo?st|o/w|w/o)\b", words)):
        return "W" if romance else "E"
    others = {"E", "W"} & set(letters)
    return ({"E", "W"} - others).pop() if len(others) == 1 else None
