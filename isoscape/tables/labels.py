"""The one rule for when two labels, such as those of groups, sites or levels, are the same."""

import re
from collections import Counter

import pandas as pd

from isoscape.tables.numerals import MISSING, plain

_NO_LABEL = re.compile(r"[?./_ -]*|n\.[ad]\.?|unknown")
_SPACE = re.compile(r"(?<!\d) | (?!\d)")
# The zeros of "1.05" are not leading ones.
_LEADING_ZEROS = re.compile(r"(?<!\d)(?<!\d[.,])0+(?=\d)")
_ENDING = re.compile(r"(?<=\d)[.,]0$|\.$")


def label_key(label: str) -> str:
    """A label without its letter case, spaces and leading zeros, or the .0 of a whole number."""
    text = _LEADING_ZEROS.sub("", " ".join(plain(label).casefold().split()))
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
