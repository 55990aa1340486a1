"""The bedrock model applied to the attribute table of a geological map, or to one unit."""

import re
from collections import defaultdict
from typing import NamedTuple

import numpy as np
import pandas as pd

from isoscape.bedrock.ages import AGE_OF_EARTH, age_range, boundaries
from isoscape.bedrock.lithology import Lithology, interpret
from isoscape.bedrock.radiogenic import Floats, quartiles, read_parameters
from isoscape.errors import IsoscapeError
from isoscape.recipe import GeologySpec, MapSpec
from isoscape.tables import Table, TableSource
from isoscape.tables.cells import MISSING, column_numbers

LAYERS = (
    "bedrock_median",
    "bedrock_q1",
    "bedrock_q3",
    "age_min",
    "age_mean",
    "age_max",
    "lithology",
)

# IGME5000 lists up to four rocks of a unit, so a recipe for one's own copy needs no `mixed`.
_IGME_ROCKS = re.compile(r"Portr_Pe(tr|_\d)", re.IGNORECASE)
_RECENT = re.compile(r"\b(recent|modern|historic(al)?|holocene|quaternary)\b", re.IGNORECASE)

UNRECOGNISED_AGE = "unrecognised age"
_NO_DATA = (9999, 99999, 999999, 32767, 65535, 2**31 - 1)
_CRYSTALLINE = {"mt", "pa"}
_CLASTIC = {"ss", "sm"}
_SEDIMENTARY = {*_CLASTIC, "sc", "ev"}
_PHANEROZOIC_GA = 0.65


class BedrockRatio(NamedTuple):
    """The quartiles of whole-rock 87Sr/86Sr in a unit."""

    q1: float
    median: float
    q3: float


def bedrock_ratio(
    lithology: str,
    age: str | float | tuple[float, float],
    *,
    parameters: TableSource | None = None,
) -> BedrockRatio:
    """Model the 87Sr/86Sr of one geological unit.

    Parameters
    ----------
    lithology
        A GLiM code or free text.
    age
        A name from the ICS chart, or an age or a range of ages in Ma.
    parameters
        A table of rocks that replace the model's own.

    Returns
    -------
    BedrockRatio
        The quartiles of whole-rock 87Sr/86Sr.

    Examples
    --------
    >>> round(isoscape.bedrock_ratio("limestone", "Late Cretaceous").median, 4)
    0.7076
    """
    found = interpret([lithology])
    if found is None or not found.shares:
        raise IsoscapeError(f"{lithology!r} is not a rock name or GLiM code that the model knows.")
    span = age_range(age) if isinstance(age, str) else age
    ages = np.sort(np.broadcast_to(np.array(span, dtype=float), (1, 2)))
    if not ((ages >= 0) & (ages <= AGE_OF_EARTH)).all():
        raise IsoscapeError(f"{age!r} is not a name on the ICS chart or 0 to {AGE_OF_EARTH} Ma.")
    return BedrockRatio(*quartiles(found.shares, ages, read_parameters(parameters))[0].tolist())


def model_units(attributes: pd.DataFrame, spec: GeologySpec) -> pd.DataFrame:
    """Model every unit of a geological map.

    Parameters
    ----------
    attributes
        A geological map's table, with a row per unit.
    spec
        Which of its columns hold the lithology and the age.

    Returns
    -------
    pandas.DataFrame
        The bedrock layers of each unit, its ``description``, and any ``problem`` that left them
        NaN.

    Examples
    --------
    >>> spec = isoscape.read_recipe("demo/inputs/recipe.toml").geology
    >>> unit = pd.DataFrame({"lithology": ["chalk"], "min_age": 66, "max_age": 100})
    >>> isoscape.bedrock.model_units(unit, spec)["age_mean"].tolist()
    [83.0]
    """
    headings = Table(str(spec.path), attributes.head(0))
    named = filter(None, (*spec.lithology, spec.min_age, spec.max_age, spec.age))
    columns = pd.DataFrame({name: attributes[headings.column(name)].array for name in named})
    # Numbered in order of first appearance, like the first rows that stand for them.
    kinds = columns.groupby(list(columns), dropna=False, sort=False, observed=True).ngroup()
    distinct = columns[~kinds.duplicated()].reset_index(drop=True)
    return _model_distinct(distinct, spec).take(kinds.to_numpy()).set_axis(attributes.index)


def _model_distinct(units: pd.DataFrame, spec: GeologySpec) -> pd.DataFrame:
    rocks = read_parameters(spec.parameters)
    texts = list(unit_texts(units, spec).itertuples(index=False, name=None))
    lithologies = {text: interpret(text) for text in set(texts)}
    ages, age_problems = unit_ages(units, spec)
    problems = [
        _lithology_problem(text, lithologies[text]) or problem
        for text, problem in zip(texts, age_problems, strict=True)
    ]
    members = defaultdict(list)
    for position, text in enumerate(texts):
        if (lithology := lithologies[text]) and not problems[position]:
            members[lithology].append(position)
    layers = np.full((len(units), len(LAYERS)), np.nan)
    for lithology, positions in members.items():
        spans, which = np.unique(ages[positions], axis=0, return_inverse=True)
        q1, median, q3 = quartiles(lithology.shares, spans, rocks).T
        youngest, oldest = spans.T
        code = np.full(len(spans), lithology.code)
        values = np.column_stack([median, q1, q3, youngest, spans.mean(axis=1), oldest, code])
        layers[positions] = values[which.ravel()]
    return pd.DataFrame(layers, columns=LAYERS).assign(
        problem=pd.Series(problems, dtype=str),
        description=pd.Series([next(filter(None, text), "") for text in texts], dtype=str),
    )


def lithology_groups(spec: MapSpec) -> list[list[str]]:
    """The lithology columns in order, with those that list the rocks of one unit together."""
    listing = [name for name in spec.lithology if _IGME_ROCKS.fullmatch(name)]
    mixed = list(spec.mixed or listing)
    places = [mixed[0] if name in mixed else name for name in spec.lithology]
    return [mixed if name in mixed else [name] for name in dict.fromkeys(places)]


def unit_texts(units: pd.DataFrame, spec: MapSpec) -> pd.DataFrame:
    """What each unit says of its rocks, with a column for each of `lithology_groups`."""
    columns = {}
    for first, *others in lithology_groups(spec):
        columns[first] = _texts(units[first])
        for name in others:
            columns[first] = (columns[first] + "; " + _texts(units[name])).str.strip("; ")
    return pd.DataFrame(columns, units.index)


def _texts(cells: pd.Series) -> pd.Series:
    texts = cells.astype(object).where(cells.notna(), "").astype(str).str.strip()
    return texts.mask(texts.str.lower().isin(MISSING), "")


def _lithology_problem(texts: tuple[str, ...], lithology: Lithology | None) -> str:
    if lithology is not None:
        return "" if lithology.shares else "water or ice"
    blank = all(text.lower().strip("_") in ("", "nd") for text in texts)
    return "no lithology" if blank else "unrecognised lithology"


def unit_ages(units: pd.DataFrame, spec: MapSpec) -> tuple[Floats, list[str]]:
    """Each unit's youngest and oldest age: from its numbers, or else from its age name."""
    ages = np.full((len(units), 2), np.nan)
    stated = np.zeros(len(units), dtype=bool)
    if spec.min_age and spec.max_age:
        first, second = _ends(units[spec.min_age]), _ends(units[spec.max_age])
        # An oldest age of 0 beside a youngest above it is unknown, unless the columns are swapped.
        if (first < second).sum() > (first > second).sum():
            second[(second == 0) & (first > 0)] = np.nan
        ages = np.column_stack([np.fmin(first, second)[:, 0], np.fmax(first, second)[:, 1]])
        ages[(ages[:, 0] < 0) | (ages[:, 1] > AGE_OF_EARTH)] = np.nan
        stated |= ((_texts(units[spec.min_age]) + _texts(units[spec.max_age])) != "").to_numpy()
    if spec.age:
        named = _ends(units[spec.age])
        # Maps that have both often write 0 for a number that they lack.
        wanted = ~(ages[:, 1] > 0) & ~np.isnan(named[:, 0])
        ages[wanted] = named[wanted]
        stated |= (_texts(units[spec.age]) != "").to_numpy()
    unknown = ages[:, 1] == 0
    unknown[unknown] = ~_are_young(units[unknown], spec)
    ages[unknown] = np.nan
    problems = np.select(
        [unknown, stated], ["age of 0, taken as unknown", UNRECOGNISED_AGE], "no age"
    )
    return ages, np.where(np.isnan(ages[:, 0]), problems, "").tolist()


def _are_young(units: pd.DataFrame, spec: MapSpec) -> np.ndarray:
    """Whether an age of 0 can be true: of a loose deposit, or of a rock that is called recent."""
    if units.empty or not spec.lithology:
        return np.zeros(len(units), bool)
    texts = list(unit_texts(units, spec).itertuples(index=False, name=None))
    loose = {text for text in set(texts) if (found := interpret(text)) and found.glim == "su"}
    return np.array([text in loose or bool(_RECENT.search(" ".join(text))) for text in texts])


def _ends(cells: pd.Series) -> Floats:
    """The youngest and oldest age that each cell allows: a number twice, or a name's range."""
    if pd.api.types.is_numeric_dtype(cells):
        return np.column_stack([cells.to_numpy(dtype=float, na_value=np.nan)] * 2)
    which, texts = pd.factorize(_texts(cells))
    numbers = column_numbers(texts, {"."})
    ends = [
        (age_range(text) or (np.nan, np.nan)) if pd.isna(numbers[text]) else (numbers[text],) * 2
        for text in texts
    ]
    return np.array(ends, dtype=float).reshape(-1, 2)[which]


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
