"""What a cell says: a number as people write it, a label, or nothing."""

import math
import re
import unicodedata
from collections import Counter
from collections.abc import Iterable, Set

import pandas as pd

# What R, pandas, Excel and databases write in a cell that has no value.
MISSING = frozenset({"", "na", "n/a", "#n/a", "nan", "<na>", "null", "none"})
# What people write there besides.
_NOT_MEASURED = re.compile(r"(?i)\W*|n\W?[adm]\.?|no data|not (?:analy[sz]ed|determined|measured)")

_MINUS_SIGNS = str.maketrans(dict.fromkeys("\u2010\u2011\u2012\u2013\u2212", "-"))
_OTHER = {".": ",", ",": "."}
_PATTERNS = {
    mark: re.compile(
        rf"[+-]?(?:(?:\d+|[1-9]\d{{0,2}}(?:[{other} '\u2019]\d{{3}})+)(?:[{mark}]\d*)?|[{mark}]\d+)"
        r"(?:[eE][+-]?\d+)?"
    )
    for mark, other in _OTHER.items()
}
# The commonest cells, which need no search for thousands marks.
_WHOLE = re.compile(r"-?[0-9]{1,15}")
_POINTED = re.compile(r"-?(?:0\.[0-9]+|[0-9]{1,15}\.(?:[0-9]{1,2}|[0-9]{4,}))")
_NO_LABEL = re.compile(r"[?./_ -]*|n\.[ad]\.?|unknown")
_SPACE = re.compile(r"(?<!\d) | (?!\d)")
# The zeros of "1.05" are not leading ones.
_LEADING_ZEROS = re.compile(r"(?<!\d)(?<!\d[.,])0+(?=\d)")
_ENDING = re.compile(r"(?<=\d)[.,]0$|\.$")


def plain(text: str) -> str:
    """The text with ordinary digits, spaces and minus signs."""
    return text if text.isascii() else unicodedata.normalize("NFKC", text).translate(_MINUS_SIGNS)


def is_blank(cell: str) -> bool:
    """Whether a cell states no value, as "NA", a dash or "n.d." does."""
    return cell.lower() in MISSING or bool(_NOT_MEASURED.fullmatch(cell))


def readings(text: str) -> dict[str, float]:
    """The finite number that `text` spells under each decimal mark that suits it.

    "0,709" has one reading, "1,234" has two that differ, and "n.d." has none.
    """
    text = plain(text)
    if _WHOLE.fullmatch(text):
        return dict.fromkeys(_PATTERNS, float(text))
    if _POINTED.fullmatch(text):
        return {".": float(text)}
    values = {
        mark: float(re.sub(rf"[{_OTHER[mark]} '\u2019]", "", text).replace(",", "."))
        for mark, pattern in _PATTERNS.items()
        if pattern.fullmatch(text)
    }
    return {mark: value for mark, value in values.items() if math.isfinite(value)}


def decimal_marks(cells: Iterable[str]) -> set[str]:
    """The decimal marks that some of the cells leave no doubt about."""
    return {mark for found in map(readings, cells) if len(found) == 1 for mark in found}


def column_numbers(cells: Iterable[str], table_marks: Set[str]) -> dict[str, float | None]:
    """The number in each distinct cell of a column: NaN for text, None where it is ambiguous.

    Whether "1,234" is about one or about a thousand is settled by the rest of the column, or
    failing that by `table_marks`, the decimal marks of the whole table.
    """
    options = {cell: readings(cell) for cell in cells}
    certain = [(cell, mark) for cell, found in options.items() if len(found) == 1 for mark in found]
    marks = {mark for _, mark in certain}
    grouping = {_OTHER[mark] for cell, mark in certain if _OTHER[mark] in cell}

    def choose(cell: str, found: dict[str, float]) -> float | None:
        if len(set(found.values())) < 2:
            return next(iter(found.values()), math.nan)
        written = "," if "," in plain(cell) else "."
        if written in grouping:
            return None if written in marks else found[_OTHER[written]]
        if written in (marks or table_marks) and (written == "." or "." not in marks):
            return found[written]
        if written == ".":
            return None if table_marks == {","} else found["."]
        return found["."] if table_marks == {"."} and not marks else None

    return {cell: choose(cell, found) for cell, found in options.items()}


def label_key(label: str) -> str:
    """A label without its letter case, spaces and leading zeros, or the .0 of a whole number."""
    text = _LEADING_ZEROS.sub("", " ".join(plain(label).casefold().replace("\u2019", "'").split()))
    return _ENDING.sub("", _SPACE.sub("", text))


def spelt_alike(labels: pd.Series) -> pd.Series:
    """Labels with one key, all in their commonest spelling, or in the first of several."""
    spellings: dict[str, str] = {}
    counts = Counter(labels).most_common()
    return labels.map({it: spellings.setdefault(label_key(it), it) for it, _ in counts})


def stated_labels(cells: pd.Series) -> pd.Series:
    """The cells `spelt_alike`, with "" for those that name nothing, such as "?" or "NA"."""
    texts = {cell: plain(cell).casefold() for cell in cells.unique()}
    blank = [cell for cell, text in texts.items() if text in MISSING or _NO_LABEL.fullmatch(text)]
    return spelt_alike(cells.mask(cells.isin(blank), ""))
