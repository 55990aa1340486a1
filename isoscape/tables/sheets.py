"""Several sheets as one table, and sheets that might be more of the same."""

from collections import defaultdict
from collections.abc import Mapping, Sequence
from dataclasses import replace

import pandas as pd

from isoscape.errors import IsoscapeError
from isoscape.tables.headings import parse_heading
from isoscape.tables.layout import check_size, has_heading
from isoscape.tables.table import ROWS_PER_SHEET, Table

SHEET = "sheet"


class SeveralSheetsError(IsoscapeError):
    """A workbook whose data go on over the `sheets`, where the user has chosen none."""

    sheets: Sequence[str] = ()


def join_sheets(name: str, tables: Mapping[str, Table]) -> Table:
    """One table under the headings of them all, with each row's sheet in a last column."""
    if len(tables) == 1:
        return next(iter(tables.values()))
    tables, notes = _with_unlike_units_apart(tables)
    spellings: dict[object, str] = {}
    frames, unnamed = [], set()
    for position, table in enumerate(tables.values()):
        names = {text: spellings.setdefault(key, text) for text, key in _meanings(table).items()}
        frame = table.frame.rename(columns=names)
        frames.append(frame.set_axis(frame.index + position * ROWS_PER_SHEET))
        unnamed |= {*table.unnamed}
    check_size(name, sum(map(len, frames)), len(spellings))
    frame = pd.concat(frames).fillna("")
    label = SHEET if SHEET not in frame else f"{SHEET} (column {frame.shape[1] + 1})"
    frame[label] = [sheet for sheet, table in tables.items() for _ in range(len(table.frame))]
    table = replace(table, notes=(*table.notes, *notes), unnamed=(*sorted(unnamed),))
    return replace(table, name=name, frame=frame, sheets=(*tables,))


def _with_unlike_units_apart(tables: Mapping[str, Table]) -> tuple[dict[str, Table], list[str]]:
    """Where sheets give one quantity in unlike units, each unit keeps a column, with a note."""
    found = defaultdict[object, dict[str, list[tuple[str, str]]]](dict)
    for sheet, table in tables.items():
        for text, below in table.frame.head(1).to_dict("list").items():
            heading, stated = parse_heading(text), parse_heading("".join(f"x {it}" for it in below))
            if unit := heading.unit or (stated.unit if stated.subject == ("x",) else ""):
                quantity = replace(heading, unit="").meaning
                found[quantity].setdefault(unit, []).append((sheet, text))
    tables, notes = dict(tables), []
    for by_unit in found.values():
        sheets = [sheet for places in by_unit.values() for sheet, _ in places]
        if len(by_unit) < 2 or len(sheets) > len({*sheets}):
            continue
        for sheet, text in (place for places in by_unit.values() for place in places):
            if not parse_heading(text).unit:
                frame = tables[sheet].frame
                frame = frame.rename(columns={text: f"{text} ({frame[text].iloc[0]})"})
                tables[sheet] = replace(tables[sheet], frame=frame)
        (first, text), (second, _), *_ = (places[0] for places in by_unit.values())
        notes.append(
            f"{text!r} has unlike units on the sheets {first!r} and {second!r}, so its values are "
            "not pooled; give it in one unit."
        )
    return tables, notes


def _meanings(table: Table) -> dict[str, object]:
    """What each heading means, so that one sheet's "Lat" meets another's "Latitude"."""
    meanings = pd.Series({text: parse_heading(text).meaning for text in table.frame}, dtype=object)
    repeated = meanings.duplicated(keep=False)
    return {text: text if repeated[text] else meanings[text] for text in table.frame}


def continues(first: Table, other: Table, expected: set[str]) -> bool:
    """Whether a sheet has most of the headings of the first, over rows that the first lacks."""
    theirs = {key: text for text, key in _meanings(other).items()}
    shared = {text: theirs[key] for text, key in _meanings(first).items() if key in theirs}
    if 5 * len(shared) < 3 * first.frame.shape[1] or not shared:
        return False
    telling = [text for text in shared if has_heading([text], expected)]
    names = list(dict.fromkeys([next(iter(shared)), *telling])) if telling else list(shared)
    known = {*first.frame[names].itertuples(index=False, name=None)}
    rows = other.frame[[shared[text] for text in names]].itertuples(index=False, name=None)
    return 2 * sum(row in known for row in rows) <= len(other.frame)
