"""How each unit of the geological maps was read: legend.csv, and the messages that quote it."""

from collections.abc import Iterable, Iterator

import numpy as np
import pandas as pd

from isoscape.bedrock.legend import GAP, Corrections, key_of
from isoscape.bedrock.units import UNRECOGNISED_AGE, MapUnit
from isoscape.errors import option
from isoscape.recipe import GeologySpec
from isoscape.runtime.describing import counted

LEGEND_COLUMNS = [
    *("map", "text", "age_text", "area_km2"),
    *("rock", "min_age", "max_age", "ratio", "unread", "problem"),
]
UNMODELLED_COLUMNS = ["problem", "description", "units", "area_km2"]
_UNIT = LEGEND_COLUMNS[:3]
_QUOTED = 5
_RATIO_DIGITS = 5
_OTHER_RATIO = 5e-5


def unit_table(
    units: list[MapUnit],
    ratios: np.ndarray,
    kinds: np.ndarray,
    areas_km2: np.ndarray,
    borrowed: np.ndarray,
) -> pd.DataFrame:
    """A row for each unit: the legend's columns, `description`, `corrected` and its `units`.

    `kinds` and `areas_km2` are by feature. An age that is `borrowed` from another map is not
    listed, since it differs from place to place.
    """
    texts = ["text", "age_text", "rock", "unread", "problem", "description"]
    table = pd.DataFrame(map(_texts, units), columns=texts, dtype=str)
    ages = np.reshape([it.ages if it.is_dated else (np.nan,) * 2 for it in units], (-1, 2))
    ages = np.where(borrowed[:, None], np.nan, ages)
    return table.assign(
        min_age=ages[:, 0],
        max_age=ages[:, 1],
        ratio=ratios,
        corrected=np.array([unit.corrected for unit in units], bool),
        area_km2=np.bincount(kinds, areas_km2, len(units)),
        units=np.bincount(kinds[areas_km2 > 0], minlength=len(units)),
    )


def _texts(unit: MapUnit) -> tuple[str, ...]:
    rock = GAP if unit.left_out else unit.lithology.wording if unit.lithology else ""
    age = f" (age {unit.age_text})" if unit.problem == UNRECOGNISED_AGE else ""
    problem = unit.problem
    return unit.text, unit.age_text, rock, ", ".join(unit.unread), problem, unit.description + age


def legend_of(units: pd.DataFrame) -> pd.DataFrame:
    """The units in the region, the largest first. One with several ages has their mean ratio."""
    inside = units[units["area_km2"] > 0].sort_values("area_km2", ascending=False, kind="stable")
    weights = inside["area_km2"].where(inside["ratio"].notna())
    inside = inside.assign(weight=weights, ratio=weights * inside["ratio"])
    groups = inside.groupby(_UNIT, sort=False)
    sums = groups[["area_km2", "ratio", "weight"]].sum(min_count=1)
    legend = groups.first().assign(
        area_km2=sums["area_km2"].map(lambda it: float(f"{it:.6g}")),
        ratio=(sums["ratio"] / sums["weight"]).round(_RATIO_DIGITS),
    )
    legend = legend.reset_index().sort_values("area_km2", ascending=False, kind="stable")
    return legend[LEGEND_COLUMNS].reset_index(drop=True)


def unmodelled_of(units: pd.DataFrame) -> pd.DataFrame:
    """The units in the region that have a problem, the largest first."""
    inside = units.loc[(units["area_km2"] > 0) & (units["problem"] != ""), UNMODELLED_COLUMNS]
    totals = inside.groupby(["problem", "description"], as_index=False).sum()
    return totals.sort_values("area_km2", ascending=False, ignore_index=True)


def refusal(lead: str, units: pd.DataFrame) -> str:
    """A message that quotes the first of these units, and says how to correct them."""
    distinct = units.drop_duplicates(["map", "description", "problem"])
    areas = units.groupby(["map", "description", "problem"])["area_km2"].sum()
    lines = [
        f"  {it.description[:70]!r}, {areas[it.map, it.description, it.problem]:,.0f} km2 of "
        f"{it.map}: {it.problem}" + (f" (unread: {it.unread[:60]})" if it.unread else "")
        for it in distinct.head(_QUOTED).itertuples()
    ]
    more = [f"  and {len(distinct) - _QUOTED:,} more"] if len(distinct) > _QUOTED else []
    advice = (
        f"Run isoscape check with {option('legend', 'legend.csv')}, fill in rock, min_age and "
        'max_age in that file, and add legend = "legend.csv" to the map in the recipe. Or list a '
        "wider map after it, as [[geology]]."
    )
    return "\n".join([f"geology: {lead}", *lines, *more, advice])


def unused_entries(specs: Iterable[GeologySpec], units: pd.DataFrame) -> Iterator[str]:
    """A sentence for each kind of entry in the users' legends that has no effect."""
    for spec in (it for it in specs if it.legend):
        keys = [*zip(units["text"].map(key_of), units["age_text"].map(key_of), strict=True)]
        rows, known = Corrections.read(spec).rows, set(keys)
        if unused := [row for key, row in rows.items() if key not in known]:
            yield (
                f"{spec.legend} has {counted(len(unused), 'row')} whose text and age_text fit no "
                f"unit in the region, such as {unused[0].place}, {unused[0].text[:60]!r}."
            )
        given = np.array([rows[key].ratio if key in rows else np.nan for key in keys])
        as_read = (units["map"] == spec.label) & ~units["corrected"] & units["min_age"].notna()
        for at in np.flatnonzero(as_read & (abs(units["ratio"] - given) > _OTHER_RATIO))[:1]:
            yield (
                f"{spec.legend}, {rows[keys[at]].place}: the ratio {given[at]:g} is not used. It "
                "is worked out from the rock and the ages, so change those."
            )
