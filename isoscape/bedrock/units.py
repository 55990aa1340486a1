"""The bedrock model applied to the attribute table of a geological map, or to one unit."""

import re
from collections import defaultdict
from typing import NamedTuple

import numpy as np
import pandas as pd

from isoscape.bedrock.ages import AGE_OF_EARTH, age_range, unread_names
from isoscape.bedrock.legend import GAP, Corrections, key_of
from isoscape.bedrock.lithology import Lithology, interpret, unread_words
from isoscape.bedrock.map_ages import cell_texts, check_age_unit, stated_ages
from isoscape.bedrock.radiogenic import quartiles, read_parameters
from isoscape.bedrock.timescale import Span
from isoscape.errors import IsoscapeError
from isoscape.recipe import GeologySpec, MapSpec
from isoscape.recipe.specs import DatedSpec
from isoscape.tables import Table, TableSource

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
WATER, LEFT_OUT = "water or ice", "left out by the legend"
_BETWEEN_COLUMNS = " | "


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
    kinds, units = read_units(attributes, spec)
    found = pd.DataFrame(model_layers(units, spec), columns=LAYERS).assign(
        problem=pd.Series([unit.problem for unit in units], dtype=str),
        description=pd.Series([unit.description for unit in units], dtype=str),
    )
    return found.take(kinds).set_axis(attributes.index)


class MapUnit(NamedTuple):
    """One kind of unit of a geological map: what the map says of it, and how that was read."""

    texts: tuple[str, ...]
    """One for each of `lithology_groups`."""
    age_text: str
    lithology: Lithology | None
    ages: Span | None
    left_out: bool = False
    corrected: bool = False
    given_rock: str = ""
    """As the user's legend words it."""

    @property
    def text(self) -> str:
        return _joined(self.texts)

    @property
    def description(self) -> str:
        return next(filter(None, self.texts), "")

    @property
    def problem(self) -> str:
        """Why it cannot be modelled, or ""."""
        if self.left_out:
            return LEFT_OUT
        if self.lithology is None:
            blank = all(text.lower().strip("_") in ("", "nd") for text in self.texts)
            return "no lithology" if blank else "unrecognised lithology"
        if not self.lithology.shares:
            return WATER
        if self.ages is None:
            return UNRECOGNISED_AGE if self.age_text else "no age"
        return "" if self.is_dated else "age of 0, taken as unknown"

    @property
    def is_dated(self) -> bool:
        """An age of 0 can be true of a loose deposit, or of a rock that is called recent."""
        if self.ages is None or self.ages[1] or self.corrected:
            return self.ages is not None
        return bool((self.lithology and self.lithology.glim == "su") or _RECENT.search(self.text))

    @property
    def unread(self) -> list[str]:
        """The words that the vocabulary lacks."""
        of_age = unread_names(self.age_text) if self.ages is None else []
        words = {word.casefold(): word for word in [*of_age, *unread_words(self.texts)]}
        return [*words.values()]


def read_units(
    attributes: pd.DataFrame, spec: MapSpec, where: str | None = None
) -> tuple[np.ndarray, list[MapUnit]]:
    """The position of each row's kind of unit, and the kinds, with the `legend` applied.

    Given `where`, the map's name in messages, it stops at ages that seem not to be in Ma.
    """
    headings = Table(str(spec.path), attributes.head(0))
    columns = pd.DataFrame({it: attributes[headings.column(it)].array for it in spec.columns})
    # Numbered in order of first appearance, like the first rows that stand for them.
    kinds = columns.groupby(list(columns), dropna=False, sort=False, observed=True).ngroup()
    distinct = columns[~kinds.duplicated()].reset_index(drop=True)
    units = _as_written(distinct, spec)
    if where:
        check_age_unit(where, distinct, [(it.description, it.lithology) for it in units], spec)
    if spec.legend:
        corrections = Corrections.read(spec.legend, spec.label)
        units = [_corrected(unit, corrections) for unit in units]
    return kinds.to_numpy(), units


def _as_written(distinct: pd.DataFrame, spec: MapSpec) -> list[MapUnit]:
    texts = _unit_texts(distinct, spec)
    lithologies = {text: interpret(text) if text else None for text in set(texts)}
    stated = ["age_text"] if isinstance(spec, DatedSpec) else spec.age_columns
    age_texts = map(_joined, _rows([cell_texts(distinct[name]) for name in stated], len(texts)))
    spans = stated_ages(distinct, spec).tolist()
    return [
        MapUnit(text, age_text, lithologies[text], (top, base) if top <= base else None)
        for text, age_text, (top, base) in zip(texts, age_texts, spans, strict=True)
    ]


def _corrected(unit: MapUnit, corrections: Corrections) -> MapUnit:
    """Its own row counts first. Other rows with the same words fill in what is empty or unread."""
    row = corrections.row_of(unit.text, unit.age_text)
    inherited = (row or not unit.lithology) and corrections.rock_by_text.get(key_of(unit.text))
    rock = (row and row.rock) or inherited
    ages = (row and row.ages) or unit.ages or corrections.ages_by_text.get(key_of(unit.age_text))
    if rock and rock.lower() == GAP:
        return unit._replace(left_out=True)
    # A rock that the user did not touch keeps its exact shares, which its wording rounds off.
    if rock and not (unit.lithology and unit.lithology.wording == rock):
        unit = unit._replace(lithology=interpret([rock]), corrected=True, given_rock=rock)
    return unit if ages == unit.ages else unit._replace(ages=ages, corrected=True)


def model_layers(units: list[MapUnit], spec: GeologySpec) -> np.ndarray:
    """A row of LAYERS for each unit, which is NaN if it has a problem."""
    rocks = read_parameters(spec.parameters)
    members = defaultdict(list)
    for position, unit in enumerate(units):
        if unit.lithology and not unit.problem:
            members[unit.lithology].append(position)
    layers = np.full((len(units), len(LAYERS)), np.nan)
    for lithology, positions in members.items():
        spans, which = np.unique([units[at].ages for at in positions], axis=0, return_inverse=True)
        q1, median, q3 = quartiles(lithology.shares, spans, rocks).T
        youngest, oldest = spans.T
        code = np.full(len(spans), lithology.code)
        values = np.column_stack([median, q1, q3, youngest, spans.mean(axis=1), oldest, code])
        layers[positions] = values[which.ravel()]
    return layers


def lithology_groups(spec: MapSpec) -> list[list[str]]:
    """The lithology columns in order, with those that list the rocks of one unit together."""
    listing = [name for name in spec.lithology if _IGME_ROCKS.fullmatch(name)]
    mixed = list(spec.mixed or listing)
    places = [mixed[0] if name in mixed else name for name in spec.lithology]
    return [mixed if name in mixed else [name] for name in dict.fromkeys(places)]


def _unit_texts(units: pd.DataFrame, spec: MapSpec) -> list[tuple[str, ...]]:
    groups = [
        [_joined(row, "; ") for row in _rows([cell_texts(units[it]) for it in names], len(units))]
        for names in lithology_groups(spec)
    ]
    return _rows(groups, len(units))


def _rows(columns: list, count: int) -> list[tuple[str, ...]]:
    return [*zip(*columns, strict=True)] if columns else [()] * count


def _joined(texts: tuple[str, ...], between: str = _BETWEEN_COLUMNS) -> str:
    return between.join(filter(None, texts))
