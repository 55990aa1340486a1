"""A legend.csv that the user has corrected: the rock and the ages that it gives each unit."""

import re
from collections import defaultdict
from collections.abc import Hashable, Iterable
from dataclasses import dataclass
from pathlib import Path
from typing import NamedTuple, TypeVar

import numpy as np
import pandas as pd

from isoscape.bedrock.ages import AGE_OF_EARTH
from isoscape.bedrock.lithology import interpret, unread_words
from isoscape.bedrock.map_ages import ends_of
from isoscape.bedrock.timescale import Span
from isoscape.errors import IsoscapeError
from isoscape.tables import SECOND_TABLE, Table, heading_key, label_key, read_table

GAP = "gap"
"""The `rock` of a unit that the user leaves out."""
_Value = TypeVar("_Value", bound=Hashable)


class LegendRow(NamedTuple):
    """A row of the legend. What the user left empty is "", None or NaN."""

    place: str
    text: str
    rock: str
    ages: Span | None
    ratio: float


@dataclass(frozen=True)
class Corrections:
    """A legend's rows for one map, by the `key_of` their unit's text and of its age's."""

    rows: dict[tuple[str, str], LegendRow]
    rock_by_text: dict[str, str]
    """For a unit that has no rock of its own in the legend."""
    ages_by_text: dict[str, Span]
    """The same for an age that was not understood."""
    for_any_age: bool
    """The legend has no column `age_text`."""
    maps: frozenset[str]
    """All that the legend names."""

    @classmethod
    def read(cls, path: Path, map_name: str) -> "Corrections":
        table = read_table(path, expected=["text", "rock"], section=SECOND_TABLE)
        maps = _cells(table, "map")
        if not maps.isin(["", map_name]).any():
            raise IsoscapeError(
                f"{table.name} is the legend of {maps.iloc[0]!r}, and has no row for "
                f"{map_name!r}; correct its column map, or delete that column."
            )
        rows: dict[tuple[str, str], LegendRow] = {}
        for age_text, row, name in zip(
            _cells(table, "age_text"), _corrections(table), maps, strict=True
        ):
            if name in ("", map_name):
                first = rows.setdefault((key_of(row.text), key_of(age_text)), row)
                _check_agreement(table, first, row)
        rocks = _undisputed((text, row.rock) for (text, _), row in rows.items() if row.rock)
        ages = _undisputed((age, row.ages) for (_, age), row in rows.items() if row.ages and age)
        return cls(rows, rocks, ages, not table.find(["age_text"]), frozenset(maps))

    def row_of(self, text: str, age_text: str) -> LegendRow | None:
        return self.rows.get((key_of(text), "" if self.for_any_age else key_of(age_text)))


def key_of(text: str) -> str:
    """What is left of a text after a spreadsheet has saved it. The codes C and c stay apart."""
    text = text.lstrip("'").strip()
    is_code = re.fullmatch(r"\S*[^\W\d]\S*", text) and not (text.isalpha() and len(text) > 4)
    return text if is_code else label_key(text)


def _corrections(table: Table) -> list[LegendRow]:
    texts, rocks = (table.frame[table.column(name)] for name in ("text", "rock"))
    _check_rocks(table, rocks)
    ratios = table.numbers("ratio", strict=False) if table.find(["ratio"]) else rocks.map({})
    table.refuse(
        texts[ratios.notna() & (rocks == "")],
        "has a ratio but no rock; give the rock and its ages, from which the ratio is worked out",
    )
    first, second = (_ends(table, name) for name in ("min_age", "max_age"))
    spans = zip(
        np.fmin(first, second)[:, 0].tolist(), np.fmax(first, second)[:, 1].tolist(), strict=True
    )
    return [
        LegendRow(table.place(row), text, rock, None if np.isnan(span[0]) else span, ratio)
        for (row, text), rock, span, ratio in zip(texts.items(), rocks, spans, ratios, strict=True)
    ]


def _cells(table: Table, name: str) -> pd.Series:
    heading = table.find([name])
    return table.frame[heading] if heading else pd.Series("", table.frame.index, name=name)


def _check_rocks(table: Table, rocks: pd.Series) -> None:
    for rock in rocks.unique():
        if rock and rock.lower() != GAP and not interpret([rock]):
            unread = ", ".join(map(repr, unread_words([rock])))
            table.refuse(
                rocks[rocks == rock],
                f"is not understood{f' (unread: {unread})' if unread else ''}; write rocks as in "
                f'"limestone" or "sandstone, shale with minor marl", or "water", or "{GAP}"',
            )


def _ends(table: Table, name: str) -> np.ndarray:
    # Beside a column such as "age" or "top", the ages are not taken to be left out on purpose.
    is_plain = {*map(heading_key, table.frame)} <= {"map", "text", "agetext", "rock"}
    cells = _cells(table, name) if is_plain else table.frame[table.column(name)]
    numbers = table.as_numbers(cells).to_numpy()[:, None]
    ends = np.where(np.isnan(numbers), ends_of(cells), numbers)
    table.refuse(
        cells[(cells != "") & ~((ends[:, 0] >= 0) & (ends[:, 1] <= AGE_OF_EARTH))],
        f"is not an age; write 0 to {AGE_OF_EARTH} million years, or a name such as Jurassic",
    )
    return ends


def _check_agreement(table: Table, first: LegendRow, row: LegendRow) -> None:
    if (first.rock.lower(), first.ages) != (row.rock.lower(), row.ages):
        raise IsoscapeError(
            f"{table.name}: {first.place} and {row.place} are both for {row.text[:60]!r}, and "
            "differ; make them agree, or delete one."
        )


def _undisputed(pairs: Iterable[tuple[str, _Value]]) -> dict[str, _Value]:
    values = defaultdict(set)
    for key, value in pairs:
        values[key].add(value)
    return {key: found.pop() for key, found in values.items() if len(found) == 1}
