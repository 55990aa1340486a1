"""How each unit of the geological maps was read: legend.csv, and the messages that quote it."""

from collections.abc import Collection, Iterator
from itertools import compress, islice
from pathlib import Path

import numpy as np
import pandas as pd

from isoscape.bedrock.legend import GAP, Corrections, LegendRow
from isoscape.bedrock.units import UNRECOGNISED_AGE, MapUnit
from isoscape.errors import option
from isoscape.recipe import GeologySpec
from isoscape.recipe.specs import DatedSpec
from isoscape.runtime.describing import counted
from isoscape.tables import write_table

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
    read = unit.lithology.wording if unit.lithology else ""
    rock = GAP if unit.left_out else unit.given_rock or read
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
    problems = groups["problem"].max()
    legend["problem"] = problems.mask(
        legend["ratio"].notna() & (problems != ""), "in part " + problems
    )
    legend = legend.reset_index().sort_values("area_km2", ascending=False, kind="stable")
    return legend[LEGEND_COLUMNS].reset_index(drop=True)


def write_legend(legend: pd.DataFrame, path: Path) -> None:
    """Excel garbles accents unless the file says that it is UTF-8."""
    write_table(legend, path, "utf-8-sig")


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


def unused_entries(specs: Collection[GeologySpec], units: pd.DataFrame) -> Iterator[str]:
    """A sentence for each kind of entry in the users' legends that has no effect."""
    own = {spec.label: units[units["map"] == spec.label] for spec in specs}
    for spec in specs:
        if (path := spec.legend) is None:
            continue
        corrections = Corrections.read(path, spec.label)
        yield from _without_effect(spec, corrections, own[spec.label])
        for name in (it.label for it in specs if it.label in corrections.maps and not it.legend):
            for row in islice(_edited(Corrections.read(path, name), own[name]), 1):
                yield (
                    f"{path}, {row.place} corrects a unit of {name}, but is not used. Name the "
                    "legend under that map too."
                )


def _without_effect(
    spec: GeologySpec, corrections: Corrections, units: pd.DataFrame
) -> Iterator[str]:
    rows = [*map(corrections.row_of, units["text"], units["age_text"])]
    used = {row.place for row in rows if row}
    if unused := [row for row in corrections.rows.values() if row.place not in used]:
        yield (
            f"{spec.legend} has {counted(len(unused), 'row')} whose text and age_text fit no "
            f"unit in the region, such as {unused[0].place}, {unused[0].text[:60]!r}."
        )
    # A dated map has the legend's ages in its file, so its units do not know that they changed.
    as_read = ~units["corrected"] & (not isinstance(spec, DatedSpec))
    differs = abs(units["ratio"] - [row.ratio if row else np.nan for row in rows]) > _OTHER_RATIO
    for row in islice(filter(None, compress(rows, as_read & differs)), 1):
        yield (
            f"{spec.legend}, {row.place}: the ratio {row.ratio:g} is not used. It is worked out "
            "from the rock and the ages, so change those."
        )


def _edited(corrections: Corrections, units: pd.DataFrame) -> Iterator[LegendRow]:
    for unit in units.itertuples():
        if row := corrections.row_of(unit.text, unit.age_text):
            same_ages = not row.ages or np.allclose(row.ages, (unit.min_age, unit.max_age))
            if not same_ages or row.rock not in ("", unit.rock):
                yield row
