"""Whether the numbers in a map's columns of ages can be millions of years."""

import numpy as np
import pandas as pd

from isoscape.bedrock.ages import AGE_OF_EARTH, boundaries
from isoscape.bedrock.lithology import interpret
from isoscape.bedrock.units import unit_texts
from isoscape.errors import IsoscapeError
from isoscape.recipe import MapSpec
from isoscape.tables.numerals import column_numbers

_NO_DATA = (9999, 99999, 999999, 32767, 65535, 2**31 - 1)
_CRYSTALLINE = {"mt", "pa"}
_CLASTIC = {"ss", "sm"}
_SEDIMENTARY = {*_CLASTIC, "sc", "ev"}
_PHANEROZOIC_GA = 0.65


def check_age_unit(where: str, units: pd.DataFrame, spec: MapSpec) -> None:
    """Stop at ages that look like years, ka or Ga. A number with its unit beside it is believed."""
    names = list(dict.fromkeys(filter(None, (spec.min_age, spec.max_age, spec.age))))
    if not names:
        return
    units = units[list(dict.fromkeys([*spec.lithology, *names]))].drop_duplicates()
    numbers = np.column_stack([_numbers(units[name]) for name in names])
    numbers[np.isin(numbers, _NO_DATA) | ~(numbers > 0)] = np.nan
    ages = np.unique(numbers[np.isfinite(numbers)])
    if not len(ages):
        return
    oldest = f"{ages[-1]:,.10g}"
    columns = f"{where}: ages in {' and '.join(names)} must be in Ma (millions of years), but"
    if (ages > AGE_OF_EARTH).sum() > max(len(ages) / 4, len(ages) > 1):
        raise IsoscapeError(
            f"{columns} they reach {oldest}, and the Earth is {AGE_OF_EARTH:,} Ma old; divide "
            "years by 1,000,000, or ka by 1,000."
        )
    if _may_be_ga(ages) and (
        rock := _old_rock(units[np.isfinite(numbers).any(axis=1)], spec, ages)
    ):
        raise IsoscapeError(
            f"{columns} none is over {oldest}, which is too young for {rock!r}. If they are in Ga, "
            f"multiply them by 1,000; if they are right, write them as text, as in '{oldest} Ma'."
        )


def _numbers(cells: pd.Series) -> np.ndarray:
    if pd.api.types.is_numeric_dtype(cells):
        return cells.to_numpy(dtype=float, na_value=np.nan)
    texts = cells.astype(object).where(cells.notna(), "").astype(str).str.strip()
    numbers = column_numbers(pd.Index(texts.unique()), {"."})
    return np.array([numbers[text] for text in texts], float)


def _may_be_ga(ages: np.ndarray) -> bool:
    """Ages that all lie on the chart's boundaries, as 0.0117 and 2.58 do, are in Ma."""
    on_chart = np.isclose(ages[:, None], boundaries(), rtol=0.025, atol=0).any(axis=1)
    return bool(ages[-1] <= AGE_OF_EARTH / 1000 and (ages % 1 > 0).sum() > 1 and not on_chart.all())


def _old_rock(units: pd.DataFrame, spec: MapSpec, ages: np.ndarray) -> str | None:
    """A rock that a map so young would not have. Volcanic islands and reefs can be that young."""
    texts = dict.fromkeys(unit_texts(units, spec).itertuples(index=False, name=None))
    rocks = {
        next(filter(None, text)): found.glim
        for text in texts
        if text and (found := interpret(text)) and found.shares and found.glim != "su"
    }
    is_basin = 2 * sum(kind in _SEDIMENTARY for kind in rocks.values()) > len(rocks)
    old = _CRYSTALLINE | (_CLASTIC if is_basin and ages[-1] <= _PHANEROZOIC_GA else set())
    return next((name for name, kind in rocks.items() if kind in old), None)
