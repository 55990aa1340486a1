"""simmr's workbook: a sheet each of targets, sources, discrimination and concentrations."""

import re
from dataclasses import dataclass, replace

from isoscape.errors import IsoscapeError
from isoscape.tables import Sheets, Table, TableSource, label_key, parse_heading, read_table
from isoscape.tables.reading import several, sheet_names
from isoscape.unmix.data.headings import are_means, sort_headings

_PARTS = {
    "targets": r"targets?|mix(?:ture)?s?|consumers?",
    "sources": r"sources?",
    "discrimination": r"t[ed]fs?|(?:discrimination|correction|fractionation)(?:factor)?s?",
    "concentrations": r"conc(?:entration)?s?(?:dep(?:endence)?)?",
}
_ASSUMED_COUNT = 30


@dataclass(frozen=True)
class Workbook:
    """Its sheets as the three tables that MixSIAR takes, and what had to be assumed."""

    targets: Table
    sources: Table
    discrimination: Table | None
    notes: list[str]


def read_simmr(source: TableSource, sheet: Sheets) -> Workbook | None:
    """Read such a workbook, or the sheets of it that are named. Give None for any other table."""
    names, asked = sheet_names(source), {name.strip().casefold() for name in several(sheet)}
    chosen = [name for name in names if asked <= {"all"} or name.strip().casefold() in asked]
    sheets = {
        part: name
        for part, pattern in _PARTS.items()
        for name in chosen
        if re.fullmatch(pattern, re.sub(r"[\W_]", "", name), re.IGNORECASE)
    }
    if not {"targets", "sources"} <= {*sheets}:
        return None
    tables = {part: replace(read_table(source, name), notes=()) for part, name in sheets.items()}
    sources = tables["sources"]
    has_means = are_means(list(sources.frame))
    if len(tables) == 2 and not has_means:
        return None
    notes = [f"The sheet {name!r} holds the {part}." for part, name in sheets.items()][2:]
    for name in (name for name in chosen if name not in sheets.values()):
        notes.append(
            f"The sheet {name!r} is not read; discrimination factors go on one called TEFs."
        )
    if "concentrations" in tables:
        contents = tables["concentrations"]
        errors = [x for own in sort_headings(list(contents.frame)).errors.values() for x in own]
        if errors:
            notes.append(f"{contents.name}: only the means are used, not {', '.join(errors)}.")
        contents = replace(contents, frame=contents.frame.drop(columns=errors))
        sources = _with_concentrations(sources, contents)
    if has_means and sort_headings(list(sources.frame)).count is None:
        sources = replace(sources, frame=sources.frame.assign(n=str(_ASSUMED_COUNT)))
        notes.append(
            f"The sources have no column n, so each is taken to rest on {_ASSUMED_COUNT} samples."
        )
    return Workbook(tables["targets"], sources, tables.get("discrimination"), notes)


def _with_concentrations(sources: Table, contents: Table) -> Table:
    """Bring in each tracer's concentration under MixSIAR's heading for it."""
    tracers = {parse_heading(it).meaning: it for it in sort_headings(list(sources.frame)).values}
    ours, theirs = (table.frame.iloc[:, 0].map(label_key) for table in (sources, contents))
    for source in sources.frame.iloc[:, 0][ours.map(theirs.value_counts()) != 1]:
        raise IsoscapeError(f"{contents.name} needs exactly one row for the source {source}.")
    frame = sources.frame.copy()
    for heading in contents.frame.columns[1:]:
        bare = re.sub(r"(?i)^(?:mean|conc(?:entration)?)[_ .]?", "", heading)
        if (tracer := tracers.get(parse_heading(bare).meaning)) is None:
            raise IsoscapeError(
                f"{contents.name}: {heading!r} names no tracer of the sources; head each column as "
                "the ratio that it weights."
            )
        frame[f"Conc{tracer}"] = ours.map(dict(zip(theirs, contents.frame[heading], strict=True)))
    return replace(sources, frame=frame)
