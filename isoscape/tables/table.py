"""A user's table as text, with its columns found by their headings."""

import difflib
import re
from collections import defaultdict
from collections.abc import Iterable
from dataclasses import dataclass, field
from functools import cached_property
from pathlib import Path
from typing import Any, TypeAlias

import pandas as pd

from isoscape.errors import IsoscapeError
from isoscape.runtime.files import PathLike
from isoscape.tables.numerals import MISSING, column_numbers, decimal_marks, plain

TableSource: TypeAlias = PathLike | pd.DataFrame
ROWS_INSPECTED = 200


@dataclass(frozen=True, eq=False)
class Table:
    """A user's table as text.

    `frame` holds stripped text, "" where a cell is empty, indexed by the row number that a
    spreadsheet shows. A column without a heading is called "column 3" and listed in `unnamed`; a
    repeated heading becomes "Sr (column 3)". `geometry` is the GeoSeries of a GIS layer.
    """

    name: str
    frame: pd.DataFrame
    unnamed: tuple[str, ...] = ()
    geometry: Any = None
    known_marks: frozenset[str] = field(default=frozenset(), repr=False)
    path: Path | None = None

    @property
    def short_name(self) -> str:
        """The name without the file's folders, for text that is stored."""
        return self.name.replace(str(self.path), self.path.name, 1) if self.path else self.name

    def find(self, spellings: Iterable[str]) -> str | None:
        """The heading that matches the earliest spelling, in any case, spacing and unit."""
        spellings = [spellings] if isinstance(spellings, str) else list(spellings)
        for spelling in spellings:
            if spelling in self.frame.columns:
                return spelling
            found = self._by_key.get(heading_key(spelling), [])
            if len(found) > 1:
                raise IsoscapeError(
                    f"{self.name}: {found[0]!r} and {found[1]!r} could both be the column "
                    f"{spelling!r}; rename one of them."
                )
            if found:
                return found[0]
        return None

    def column(self, name: str) -> str:
        """The heading that the user means by `name`."""
        if (heading := self.find([name])) is not None:
            return heading
        headings = {heading_key(heading): heading for heading in self.frame.columns}
        nearest = difflib.get_close_matches(heading_key(name), headings, n=1)
        hint = f"did you mean {headings[nearest[0]]!r}?" if nearest else f"it has {self.headings}."
        raise IsoscapeError(f"{self.name} has no column {name!r}; {hint}")

    @property
    def headings(self) -> str:
        """The first headings, for a message."""
        shown = ", ".join(repr(heading[:40]) for heading in self.frame.columns[:12])
        return shown + (", ..." if self.frame.shape[1] > 12 else "")

    def numbers(self, column: str, *, strict: bool = True) -> pd.Series:
        """A column as floats, NaN where empty or "NA". Other text is an error if `strict`.

        A number that could be read in two ways, such as a lone "1,234", is always an error.
        """
        cells = self.frame[self.column(column)]
        values = column_numbers(cells.unique(), self._decimal_marks)
        self._refuse(
            cells[cells.isin([cell for cell, value in values.items() if value is None])],
            "could hold a decimal or a thousands mark; use one decimal mark and no thousands marks",
        )
        numbers = cells.map(values).astype(float)
        if strict:
            text = cells[numbers.isna() & ~cells.str.lower().isin(MISSING)]
            self._refuse(text, "is not a number; correct it or leave the cell empty")
        return numbers

    @cached_property
    def _by_key(self) -> dict[str, list[str]]:
        whole, without_unit = defaultdict(list), defaultdict(list)
        for heading in self.frame.columns:
            whole[heading_key(heading)].append(heading)
            without_unit[key_without_unit(heading)].append(heading)
        return {key: headings for key, headings in (without_unit | whole).items() if key}

    @cached_property
    def _decimal_marks(self) -> frozenset[str]:
        sample = self.frame.iloc[:: len(self.frame) // ROWS_INSPECTED + 1]
        return self.known_marks | decimal_marks(set(sample.to_numpy().flat))

    def _refuse(self, cells: pd.Series, rule: str) -> None:
        if len(cells):
            place = f"row {cells.index[0]}, column {cells.name!r}"
            raise IsoscapeError(f"{self.name}, {place}: {cells.iloc[0][:60]!r} {rule}.")


def heading_key(heading: str) -> str:
    """What is left of a heading without its case, spaces and punctuation."""
    return re.sub(r"[\W_]+", "", plain(heading).casefold())


def key_without_unit(heading: str) -> str:
    return heading_key(re.sub(r"[(\[][^(\[]*$", "", plain(heading)))
