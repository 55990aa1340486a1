"""A laboratory's column: numbers, non-detects, and gaps however they are marked."""

import re
from dataclasses import dataclass

import numpy as np
import pandas as pd
from scipy.special import log_ndtr, ndtr, ndtri

from isoscape.tables import Table, parse_heading
from isoscape.tables.cells import MISSING

_LIMIT = r"(?:lod|loq|lor|lld|llod|lloq|[mri]?dl|mda|rl|ld|lq|nwg|bg)"
_BELOW = re.compile(rf"(?i)^(?:(?:<=?|≤) ?(?:{_LIMIT}\W*?)?[(=: ]*)(?=[\d.,])|\)$")
_UNDETECTED = re.compile(
    rf"(?i)(?:b|below|under)?{_LIMIT}|bd|bql|notdetected|nondetect|belowdetection(?:limit)?|tr|trace"
)
_CODES = (999, 999.9, 999.99, 9999, 9999.9, 9999.99, 99999, 999999, 9999999, 8888, 7777)
_SMALL_CODES = (-99, -99.9, -99.99, -9, -1)
_ROUNDS = 200


@dataclass(frozen=True)
class Readings:
    """A column's `values`, NaN in gaps and non-detects, and the `limits` of the non-detects."""

    values: pd.Series
    limits: pd.Series

    @property
    def roughly(self) -> pd.Series:
        """The values, with half its limit for each non-detect."""
        return self.values.fillna(self.limits / 2)


def read_cells(table: Table, heading: str, groups: pd.Series) -> Readings | None:
    """Read a column, or give None if it holds mostly text. `groups` is each row's source."""
    cells, is_ratio = table.frame[heading], parse_heading(heading).isotope is not None
    texts = cells.tolist()
    below = np.array([text.startswith(("<", "≤")) for text in texts])
    read = table.as_numbers(cells.str.replace(_BELOW, "", regex=True) if below.any() else cells)
    numbers = np.where(below, np.nan, read)
    if np.isnan(numbers).all() and not below.any():
        return None
    values = pd.Series(np.where(_are_codes(numbers, is_ratio), np.nan, numbers), cells.index)
    if not np.isnan(numbers).any():
        return Readings(values, values * np.nan)
    letters = cells.str.replace(r"[\W_]+", "", regex=True).where(read.isna(), "0").str.lower()
    undetected, unclear = below | letters.str.fullmatch(_UNDETECTED), letters == "nd"
    stated = ~cells.str.lower().isin(MISSING) & (letters != "")
    if 2 * (read.notna() | undetected | unclear).sum() < stated.sum():
        return None
    if unclear.any():
        undetected |= unclear & _in_poorest_source(values, groups)
    limits = read.where(below & (read > 0))
    usual = limits.max() if limits.notna().any() else values[values > 0].min()
    return Readings(values, limits.fillna(usual).where(undetected & (not is_ratio)))


def _in_poorest_source(values: pd.Series, groups: pd.Series) -> pd.Series:
    """Where an "n.d." is likelier to mean not detected than not determined."""
    by_source = values.groupby(groups)
    least = by_source.transform("min").fillna(values.min())
    return (least <= values.min()) & (by_source.transform("size") > 1)


def _are_codes(values: np.ndarray, is_ratio: bool) -> np.ndarray:
    """Codes for no value, such as -9999, 9999 and -99, where no measurement comes near them."""
    large, small = np.isin(np.abs(values), _CODES), np.isin(values, _SMALL_CODES)
    others = values[~(large | small | np.isnan(values))]
    least, greatest = others.min(initial=np.inf), np.abs(others).max(initial=0)
    far = np.where(values < 0, least > values / 2, values > 10 * greatest)
    impossible = (least > 0 and not is_ratio) | (values < min(-50, -3 * greatest))
    return (large & far) | (small & impossible)


def fill_non_detects(values: pd.DataFrame, limits: pd.DataFrame) -> pd.DataFrame:
    """Give each non-detect its own quantile below its limit, so the source keeps its spread.

    Both frames are indexed by (source, sample). The order of the rows does not matter.
    """
    filled = values.copy()
    for tracer in limits.columns[limits.notna().any()]:
        for source, below in limits[tracer].dropna().sort_index().groupby(level="source"):
            detected = values.loc[source, tracer].dropna().to_numpy()
            filled.loc[below.index, tracer] = _likely_values(detected, below.to_numpy())
    return filled


def _likely_values(detected: np.ndarray, limits: np.ndarray) -> np.ndarray:
    levels = (np.arange(len(limits)) + 0.5) / len(limits)
    if len(np.unique(detected)) < 2 or detected.min() <= 0:
        return levels * limits
    mean, sd = censored_normal(np.log(detected), np.log(limits))
    below = np.maximum(ndtr((np.log(limits) - mean) / sd), 1e-300)
    return np.minimum(np.exp(mean + sd * ndtri(levels * below)), limits)


def censored_normal(values: np.ndarray, limits: np.ndarray) -> tuple[float, float]:
    """The most likely mean and SD, where further values lie below `limits`, by EM."""
    both = np.concatenate([values, limits])
    mean, sd = both.mean(), both.std()
    for _ in range(_ROUNDS):
        z = (limits - mean) / sd
        hazard = np.exp(-(z**2) / 2 - log_ndtr(z)) / np.sqrt(2 * np.pi)
        both = np.concatenate([values, mean - sd * hazard])
        hidden = sd**2 * np.maximum(1 - z * hazard - hazard**2, 0).sum()
        mean, sd = both.mean(), np.sqrt(both.var() + hidden / len(both))
    return float(mean), float(sd)
