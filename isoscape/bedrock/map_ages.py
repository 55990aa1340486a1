"""The ages in a geological map's table: its numbers, in their unit, or else its names."""

import math
import re

import numpy as np
import pandas as pd

from isoscape.bedrock.ages import AGE_OF_EARTH, IN_MA, age_range, unread_names
from isoscape.bedrock.lithology import Lithology
from isoscape.bedrock.radiogenic import Floats
from isoscape.bedrock.timescale import boundaries
from isoscape.errors import IsoscapeError
from isoscape.recipe import MapSpec
from isoscape.tables.cells import MISSING, column_numbers

_NO_DATA = (9999, 99999, 999999, 32767, 65535, 2**31 - 1)
_CRYSTALLINE = {"mt", "pa"}
_CLASTIC = {"ss", "sm"}
_SEDIMENTARY = {*_CLASTIC, "sc", "ev"}
_PHANEROZOIC_GA = 0.65


def cell_texts(cells: pd.Series) -> pd.Series:
    """A column as text on one line, with "" for what is missing and no ".0" on a whole number."""
    which, distinct = pd.factorize(cells)
    written = (f"{it:.10g}" if isinstance(it, float) else str(it) for it in distinct.tolist())
    texts = ["" if it.strip().lower() in MISSING else " ".join(it.split()) for it in written]
    return pd.Series(np.array([*texts, ""], object)[which], cells.index, object)


def stated_ages(units: pd.DataFrame, spec: MapSpec) -> Floats:
    """Each unit's youngest and oldest age in Ma, or NaN."""
    ages = np.full((len(units), 2), np.nan)
    if spec.min_age and spec.max_age:
        first, second = (ends_of(units[it], spec.age_unit) for it in (spec.min_age, spec.max_age))
        # An oldest age of 0 beside a youngest above it is unknown, unless the columns are swapped.
        if (first < second).sum() > (first > second).sum():
            second[(second == 0) & (first > 0)] = np.nan
        ages = np.column_stack([np.fmin(first, second)[:, 0], np.fmax(first, second)[:, 1]])
        for name, ends in ((spec.min_age, first), (spec.max_age, second)):
            ages[np.isnan(ends[:, 0]) & _have_unread_names(units[name])] = np.nan
        ages[(ages[:, 0] < 0) | (ages[:, 1] > AGE_OF_EARTH)] = np.nan
    if spec.age:
        named = ends_of(units[spec.age], spec.age_unit)
        texts = cell_texts(units[spec.age])
        # A column that counts 01, 02, 03 holds codes.
        if not spec.age_unit and texts.str.fullmatch(r"0\d+").any():
            named[texts.str.fullmatch(r"[\d\W]+").to_numpy(bool)] = np.nan
        # Maps that have both often write 0 for a number that they lack.
        wanted = ~(ages[:, 1] > 0) & (named[:, 0] >= 0) & (named[:, 1] <= AGE_OF_EARTH)
        ages[wanted] = named[wanted]
    return ages


def ends_of(cells: pd.Series, unit: str | None = None) -> Floats:
    """The youngest and oldest age that each cell allows: a number twice, or a name's range."""
    numbers = _numbers(cells)
    if unit not in (None, "Ma"):
        numbers = np.where(np.isin(numbers, _NO_DATA), -1, numbers * IN_MA[str(unit)]).round(9)
    ends = np.column_stack([numbers] * 2)
    if not pd.api.types.is_numeric_dtype(cells):
        which, texts = pd.factorize(cell_texts(cells[np.isnan(numbers)]))
        spans = [
            age_range(re.sub(r"^[\d.,]+(?:\W+[\d.,]+)?$", rf"\g<0> {unit or ''}", it))
            for it in texts
        ]
        ends[np.isnan(numbers)] = np.reshape([it or (np.nan,) * 2 for it in spans], (-1, 2))[which]
    return ends


def _have_unread_names(cells: pd.Series) -> np.ndarray:
    """One end's name does not stand for the other's, if that is there but not known."""
    texts = cell_texts(cells)
    return texts.map({it: bool(unread_names(it)) for it in texts.unique()}).to_numpy(bool)


def _numbers(cells: pd.Series) -> np.ndarray:
    if pd.api.types.is_numeric_dtype(cells):
        return cells.to_numpy(dtype=float, na_value=np.nan)
    which, texts = pd.factorize(cell_texts(cells))
    numbers = column_numbers(texts, {"."})
    # With nothing but "1.850" and "2.100" to go by, a point may part thousands.
    pointed = [text for text in texts if "." in text and (numbers[text] or math.inf) < 1000]
    if all(re.fullmatch(r"[1-4]\.\d{3}", it) for it in pointed):
        numbers |= dict.fromkeys(pointed if any(it.endswith("0") for it in pointed) else ())
    return np.array([numbers[text] for text in texts], float)[which]


def check_age_unit(
    where: str, units: pd.DataFrame, rocks: list[tuple[str, Lithology | None]], spec: MapSpec
) -> None:
    """Stop at ages that look like years, ka or Ga. `rocks` has each unit's text and its reading."""
    if not spec.age_columns or spec.catalogue or spec.age_unit:
        return
    numbers = np.column_stack([_numbers(units[name]) for name in spec.age_columns])
    numbers[np.isin(numbers, _NO_DATA) | ~(numbers > 0)] = np.nan
    ages = np.unique(numbers[np.isfinite(numbers)])
    if not len(ages):
        return
    oldest, names = f"{ages[-1]:,.10g}", " and ".join(spec.age_columns)
    columns = f"{where}: ages in {names} are taken to be in Ma (millions of years), but"
    if (ages > AGE_OF_EARTH).sum() > max(len(ages) / 4, len(ages) > 1):
        raise IsoscapeError(
            f"{columns} they reach {oldest}, and the Earth is {AGE_OF_EARTH:,} Ma old; add "
            'age_unit = "years" or "ka".'
        )
    dated = dict(rocks[at] for at in np.flatnonzero(np.isfinite(numbers).any(axis=1)))
    if _may_be_ga(ages) and (rock := _old_rock(dated, ages)):
        raise IsoscapeError(
            f"{columns} none is over {oldest}, which is too young for {rock!r}. If they are in Ga, "
            'add age_unit = "Ga"; if they are right, add age_unit = "Ma".'
        )


def _may_be_ga(ages: np.ndarray) -> bool:
    """Ages that all lie on the chart's boundaries, as 0.0117 and 2.58 do, are in Ma."""
    on_chart = np.isclose(ages[:, None], boundaries(), rtol=0.025, atol=0).any(axis=1)
    return bool(ages[-1] <= AGE_OF_EARTH / 1000 and (ages % 1 > 0).sum() > 1 and not on_chart.all())


def _old_rock(found: dict[str, Lithology | None], ages: np.ndarray) -> str | None:
    """A rock that a map so young would not have. Volcanic islands and reefs can be that young."""
    rocks = {text: it.glim for text, it in found.items() if it and it.shares and it.glim != "su"}
    is_basin = 2 * sum(kind in _SEDIMENTARY for kind in rocks.values()) > len(rocks)
    old = _CRYSTALLINE | (_CLASTIC if is_basin and ages[-1] <= _PHANEROZOIC_GA else set())
    return next((name for name, kind in rocks.items() if kind in old), None)
