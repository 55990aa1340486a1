"""A laboratory's column: numbers, non-detects, and gaps however they are marked."""

import re
from dataclasses import dataclass, replace

import numpy as np
import pandas as pd

from isoscape.tables import Table, parse_heading
from isoscape.tables.numerals import MISSING

_LIMIT = r"(?:lod|loq|lor|lld|llod|lloq|[mri]?dl|mda|rl|ld|lq|nwg|bg)"
_BELOW = re.compile(rf"(?i)^(?:(?:<=?|≤) ?(?:{_LIMIT}\W*?)?[(=: ]*)(?=[\d.,])|\)$")
_UNDETECTED = re.compile(
    rf"(?i)(?:b|below|under)?{_LIMIT}|bd|bql|notdetected|nondetect|belowdetection(?:limit)?|tr|trace"
)
_CODE = re.compile(r"-?(?:9{3,}(?:\.9+)?|8{4,}|7{4,})")
_SMALL_CODES = (-99, -99.9, -99.99, -9, -1)


@dataclass(frozen=True)
class Cells:
    """A column's `values`, NaN in gaps and non-detects, and the `limits` of the non-detects."""

    values: pd.Series
    limits: pd.Series

    @property
    def roughly(self) -> pd.Series:
        """The values, with half its limit for each non-detect."""
        return self.values.fillna(self.limits / 2)


def read_cells(table: Table, heading: str, groups: pd.Series) -> Cells | None:
    """Read a column, or give None if it holds mostly text. `groups` is each row's source."""
    cells = table.frame[heading]
    stated = ~cells.str.lower().isin(MISSING) & cells.str.contains(r"\w")
    below = cells.str.match("[<≤]")
    bare = cells.mask(below, cells.str.replace(_BELOW, "", regex=True)) if below.any() else cells
    numbers = replace(table, frame=table.frame.assign(**{heading: bare})) if below.any() else table
    read = numbers.numbers(heading, strict=False)
    values = read.mask(below)
    if values.isna().all() and not below.any():
        return None
    is_ratio = parse_heading(heading).isotope is not None
    values = values.mask(_are_codes(values, is_ratio))
    letters = (
        cells[read.isna()]
        .str.replace(r"[\W_]+", "", regex=True)
        .reindex(cells.index, fill_value="")
    )
    undetected = below | letters.str.fullmatch(_UNDETECTED)
    # "n.d." is also "not determined", so it is a non-detect only in a source that is poor anyway.
    poorest = values.groupby(groups).transform("min").fillna(values.min()) <= values.min()
    unclear = letters.str.lower() == "nd"
    undetected |= unclear & poorest & (groups.groupby(groups).transform("size") > 1)
    if 2 * (read.notna() | undetected | unclear).sum() < stated.sum():
        return None
    limits = read.where(below & (read > 0))
    usual = limits.max() if limits.notna().any() else values[values > 0].min()
    return Cells(values, limits.fillna(usual).where(undetected & (not is_ratio)))


def _are_codes(values: pd.Series, is_ratio: bool) -> pd.Series:
    """-9999 is always a code for no value. 9999 and -99 are, where nothing else comes near."""
    codes = [
        it
        for it in values.dropna().unique()
        if _CODE.fullmatch(np.format_float_positional(it, trim="-"))
    ]
    small = values.isin(_SMALL_CODES)
    others = values[~values.isin(codes) & ~small]
    far = values.isin(codes) & (
        (values < 0) & ~(others.min() < values / 2) | (values > 10 * others.abs().max())
    )
    is_positive = not is_ratio and others.min() > 0
    return far | (small & (is_positive | (values < -3 * others.abs().max()) & (values < -50)))
