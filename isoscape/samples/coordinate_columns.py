"""Which columns of a table hold its coordinates, and which their minutes and hemispheres."""

import re
from collections.abc import Sequence
from dataclasses import dataclass

import pandas as pd

from isoscape.errors import IsoscapeError
from isoscape.samples.angles import compass_letters, meaning_of_o, parse_degrees, split_hemisphere
from isoscape.tables import Heading, Roles, Table, heading_key, parse_heading
from isoscape.tables.cells import MISSING, plain
from isoscape.tables.headings import COMPASS, NEUTRAL, PART_OF, AxisHeading

HEMISPHERES = {"lon": "EW", "lat": "NS"}

_NEAR = 2
_NEGATIVE = {"lon": "west", "lat": "south"}
_HEMISPHERE_WORDS = {"sign", "hemisphere", "hémisphère", "hemisferio", "hemi", "hem"}
_SAME_DEGREES = 1e-3
_MARKS = {"minutes": ("'", "\u2032", "\u2019"), "seconds": ('"', "''", "\u2033", "\u201d", "s")}
_PACKED = re.compile(r"(?i)(?<![a-z])d{2,3}[.,]?mm|mm[.,]?ss")
_SIGNS = {"+": 0, "1": 0, "+1": 0, "-": 1, "-1": 1}


@dataclass(frozen=True)
class Angles:
    """One coordinate of every row: as written, in degrees, and the columns that gave it."""

    heading: str
    cells: pd.Series
    degrees: pd.Series
    roles: Roles


def candidates(table: Table, name: str) -> list[str]:
    """The columns of an axis. "Latitude" goes before "DEM latitude"."""
    found = {
        heading: axis
        for heading, axis in _axes(table, name).items()
        if not _is_compass(table.frame[heading]) and axis.part != "seconds"
    }
    whole = {heading: axis for heading, axis in found.items() if axis.part in ("", "hemisphere")}
    plainly = [heading for heading, axis in whole.items() if not axis.others]
    # Of "Lon (m)" alone, the m is metres.
    metres = [
        it for it, axis in found.items() if "m" in parse_heading(it).words and not axis.others
    ]
    return plainly or list(whole) or metres


def _axes(table: Table, name: str) -> dict[str, AxisHeading]:
    parsed = map(parse_heading, table.frame)
    return {it.text: it.axis for it in parsed if it.axis and it.axis.name == name and not it.error}


def read_angles(table: Table, headings: Sequence[str], name: str, *, chosen: bool) -> Angles:
    """Read the longitudes or the latitudes. Several columns must agree, or it is an error."""
    if not chosen and any(axis.part == "minutes" for axis in _axes(table, name).values()):
        # Beside minutes, "lat_s" holds seconds and not degrees south.
        headings = [it for it in headings if parse_heading(it).words[-1] != "s"] or headings
    found = [_angles(table, heading, name, chosen) for heading in headings]
    first, *others = sorted(
        found, key=lambda it: (-it.degrees.count(), it.cells.str.contains("[ °]").any())
    )
    for other in others:
        apart = (first.degrees - other.degrees).abs() > _SAME_DEGREES
        if apart.any() or (first.degrees.isna() & other.degrees.notna()).any():
            axis = "longitude" if name == "lon" else "latitude"
            raise table.ambiguity([first.heading, other.heading], f"the {axis}", table.option(name))
    return first


def _angles(table: Table, heading: str, name: str, chosen: bool) -> Angles:
    written = table.frame[heading]
    if _PACKED.search(heading):
        table.refuse(
            written[written.str.fullmatch(r"-?\d+[.,]\d+ ?[NSEW]?")],
            "may pack minutes into its decimals; write it as in 45°15.5', or if it is in decimal "
            f"degrees, head the column '{name}'",
        )
    parts = [split_hemisphere(cell) for cell in written]
    cells, letters = (pd.Series(it, written.index, str) for it in zip(*parts, strict=True))
    roles: Roles = {heading: (name, "")}
    for part, column in _sexagesimal_parts(table, heading, name).items():
        filled = table.frame[column].mask(lambda it: it.str.lower().isin(MISSING), "")
        cells = (cells + " " + filled.replace("", "0" if part == "minutes" else "")).where(
            cells != "", ""
        )
        roles[column] = name, part
    for column in _hemisphere_columns(table, [*roles], name, chosen):
        letters += _letters(table, column, name)
        roles[column] = name, "hemisphere"
    cells = _with_letters(table, heading, cells.str.strip(), letters)
    degrees = cells.map({cell: parse_degrees(cell, HEMISPHERES[name]) for cell in cells.unique()})
    if (side := _side(table, heading, name)) == HEMISPHERES[name][1]:
        degrees = _to_negative(table, heading, cells, degrees)
        roles[heading] = name, f"degrees {'west' if side == 'W' else 'south'}"
    return Angles(heading, cells, degrees, roles)


def _sexagesimal_parts(table: Table, heading: str, name: str) -> dict[str, str]:
    """The columns of minutes and seconds that belong to a column of whole degrees."""
    axes = _axes(table, name)
    own = axes[heading].others if heading in axes else ()
    named = {
        "seconds" if parse_heading(it).words[-1] == "s" else axis.part: it
        for it, axis in axes.items()
        if it != heading and axis.others == own and not _is_compass(table.frame[it])
    }
    following = list(table.frame.columns[table.frame.columns.get_loc(heading) + 1 :])
    parts: dict[str, str] = {}
    for part in ("minutes", "seconds"):
        beside = following.pop(0) if following else None
        column = named.get(part) or (beside if beside and _is_part(table, beside, part) else None)
        if column is None:
            break
        parts[part] = column
    if not parts or any("max" in axis.others for axis in axes.values()):
        return {}
    if _is_whole(table.frame[heading]):
        return parts
    minutes = parts["minutes"]
    is_other = minutes in table.unnamed or minutes == "m" or table.matches(["max"])
    if len(candidates(table, name)) == 1 and not is_other:
        raise IsoscapeError(
            f"{table.name}: {parts['minutes']!r} may hold the minutes of {heading!r}, which is not "
            "in whole degrees; correct the degrees, or rename the other column."
        )
    return {}


def _is_whole(cells: pd.Series) -> bool:
    return bool(cells.str.fullmatch(r"\D*(\d+([.,]0*)?)?\D*").all())


def _is_part(table: Table, column: str, part: str) -> bool:
    if column in table.unnamed:
        return _is_sixtieths(table, column)
    text = re.sub(r" \(column \d+\)$|\.\d?$", "", column).casefold()
    named = {PART_OF.get(it) for it in parse_heading(text).words if it not in {*NEUTRAL, *COMPASS}}
    return (named == {part} or text in _MARKS[part]) and not _is_compass(table.frame[column])


def _is_sixtieths(table: Table, column: str) -> bool:
    numbers = table.numbers(column, strict=False).dropna()
    return len(numbers) > 0 and bool(numbers.between(0, 60).all())


def check_minutes(table: Table, roles: Roles) -> None:
    """Stop at whole degrees whose minutes seem to stand in columns that were not read."""
    headings = list(table.frame)
    degrees = [it for it, (_, how) in roles.items() if how not in (*_MARKS, "hemisphere")]
    with_minutes = {name for name, how in roles.values() if how == "minutes"}
    alone = [it for it in degrees if roles[it][0] not in with_minutes]
    whole = [it for it in alone if _is_whole(table.frame[it])]
    following = {
        before: it.text
        for before, it in zip(headings, map(parse_heading, headings[1:]), strict=False)
        if not (it.isotope or it.error or it.text in roles)
    }
    unread = [it for it in whole if it in following and _is_sixtieths(table, following[it])]
    if len(unread) == 2 or (whole and with_minutes):
        raise IsoscapeError(
            f"{table.name}: {whole[0]!r} is in whole degrees, and its minutes may stand in another "
            "column; head such columns 'lon min' and 'lat min', or if there are none, give "
            f"{table.option('lon')} and {table.option('lat')}."
        )


def _is_compass(cells: pd.Series) -> bool:
    stated = [cell for cell in cells.unique()[:200] if cell.lower() not in MISSING]
    known = sum(compass_letters(cell) is not None or cell in ("+", "-") for cell in stated)
    return 2 * known > len(stated)


def _hemisphere_columns(table: Table, own: list[str], name: str, chosen: bool) -> list[str]:
    """The columns that say so in their heading, or that stand beside the angle and hold letters."""
    positions = [table.frame.columns.get_loc(column) for column in own]
    unsigned = ~table.frame[own[0]].map(plain).str.contains("^-|[SW]")
    found = []
    for position, column in enumerate(table.frame):
        heading, cells = parse_heading(column), table.frame[column]
        if column in own or (heading.axis and heading.axis.name in {*HEMISPHERES} - {name}):
            continue
        beside = position in (min(positions) - 1, max(positions) + 1)
        is_near = -1 <= position - min(positions) <= len(own) + _NEAR
        is_suspect = is_near or _is_direction(heading) or _names_hemisphere(column, name)
        if _is_hemisphere(table, heading, name, beside=beside):
            found.append(column)
        elif is_suspect and not chosen and _may_negate(heading, cells[unsigned], name, beside):
            raise IsoscapeError(
                f"{table.name}: {column!r} may be the hemisphere of {own[0]!r}; if so, give it "
                f"letters and head it '{name} hemisphere', and if not, give "
                f"{table.option(name, own[0])}."
            )
    return found


def _is_hemisphere(table: Table, heading: Heading, name: str, *, beside: bool) -> bool:
    cells = table.frame[heading.text]
    is_ours = heading.axis is not None and heading.axis.name == name
    if _names_hemisphere(heading.text, name):
        # A plus or a minus does not say which axis it is for, so its heading must.
        has_signs = is_ours and ("sign" in heading.words or _is_compass(cells))
        if has_signs or _has_letters(cells):
            return True
    may_be = is_ours or heading.text in table.unnamed or (beside and _is_direction(heading))
    return may_be and _changes_sign(cells, name)


def _is_direction(heading: Heading) -> bool:
    return bool(heading.words) and {*heading.words} <= PART_OF.keys()


def _may_negate(heading: Heading, cells: pd.Series, name: str, beside: bool) -> bool:
    """Whether a column that is not plainly a hemisphere could put these rows south or west."""
    stated = cells[~cells.str.lower().isin(MISSING)]
    words = {*heading.words} - {"is"}
    if words == {_NEGATIVE[name]} or (words == {HEMISPHERES[name][1].lower()} and _is_tick(stated)):
        return len(stated) > 0
    if words and words <= _HEMISPHERE_WORDS and not _has_letters(stated):
        return len(stated) > 0
    letters = "".join(compass_letters(cell) or "" for cell in stated.unique())
    is_negative = bool({*letters} & {*("WO" if name == "lon" else "S")})
    return is_negative and _changes_sign(cells, name, wholly=not beside)


def _is_tick(cells: pd.Series) -> bool:
    return bool(cells.str.fullmatch("(?i)x|[01]|yes|no|true|false").all())


def _has_letters(cells: pd.Series) -> bool:
    return _is_compass(cells) and any(map(compass_letters, cells.unique()[:200]))


def _names_hemisphere(column: str, name: str) -> bool:
    heading = parse_heading(column)
    if heading.axis:
        return heading.axis.part == "hemisphere"
    both = "".join(sorted(compass_letters(" ".join(heading.words).replace(" or ", " ")) or ""))
    pairs = ("EW", "EO", "OW") if name == "lon" else ("NS",)
    key = heading_key(" ".join(heading.words))
    return both in pairs or key in ("ew", "ns") or key.startswith(("hem", "hém"))


def _changes_sign(cells: pd.Series, name: str, *, wholly: bool = False) -> bool:
    """Whether a column holds letters of this axis, or `wholly` such letters."""
    if not _is_compass(cells):
        return False
    letters = {*"".join(compass_letters(cell) or "" for cell in cells.unique())}
    own = letters & {*("EWO" if name == "lon" else "NS")}
    return bool(own) and (own == letters or not wholly)


def _letters(table: Table, column: str, name: str) -> pd.Series:
    """Each row's letter on this axis; "?" for a cell that is no hemisphere."""
    wanted = "EWO" if name == "lon" else "NS"

    def letter(cell: str) -> str:
        if plain(cell) in _SIGNS:
            return wanted[_SIGNS[plain(cell)]]
        if (letters := compass_letters(cell)) is None:
            return "" if cell.lower() in MISSING else "?"
        # Under a heading of this axis, a letter of the other one is a slip.
        return "".join(it for it in letters if it in wanted or parse_heading(column).axis)

    cells = table.frame[column]
    return cells.map({cell: letter(cell) for cell in cells.unique()})


def _with_letters(table: Table, heading: str, cells: pd.Series, letters: pd.Series) -> pd.Series:
    if letters.str.contains("O").any():
        meaning = meaning_of_o("".join([*letters, *cells]), _text(table))
        if meaning is None:
            raise _unclear_o(table, heading)
        letters = letters.str.replace("O", meaning)
    joined = [
        f"{cell} {''.join(sorted({*letter} - {*cell[:1].upper(), *cell[-1:].upper()}))}".strip()
        if cell.lower() not in MISSING
        else cell
        for cell, letter in zip(cells, letters, strict=True)
    ]
    return pd.Series(joined, cells.index, str)


def _text(table: Table) -> str:
    """The headings, and the cells of any column of compass points."""
    words = (table.frame[name].unique() for name in table.frame if _is_compass(table.frame[name]))
    return " ".join([*table.frame.columns, *(cell for cells in words for cell in cells)])


def _unclear_o(table: Table, heading: str) -> IsoscapeError:
    return IsoscapeError(
        f"{table.name}: the O of {heading!r} is west in French but east in German; write W or E."
    )


def _side(table: Table, heading: str, name: str) -> str:
    axis = parse_heading(heading).axis
    side = axis.side if axis and axis.name == name else ""
    if side == "O":
        raise _unclear_o(table, heading)
    return side


def _to_negative(table: Table, heading: str, cells: pd.Series, degrees: pd.Series) -> pd.Series:
    """Under a heading such as "Longitude (°W)", a bare 3.5 lies in the west."""
    bare = ~cells.str.contains("[NSEWnew]") & (degrees > 0)
    signed = cells[cells.map(plain).str.startswith("-") & (degrees.abs() <= 360)]
    if bare.any() and len(signed):
        raise IsoscapeError(
            f"{table.name}: {heading!r} names a hemisphere but holds both signs, as in "
            f"{table.place(signed.index[0])}; take the hemisphere out of the heading and make west "
            "and south negative."
        )
    return degrees.mask(bare, -degrees)
