"""`assign`: from an isoscape and a table of specimens to a folder of results."""

import warnings
from collections.abc import Mapping, Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any

import pandas as pd

from isoscape.assignment.inference.posterior import check_placed
from isoscape.assignment.inference.result import Assignment
from isoscape.assignment.inference.summaries import Questions, Summary
from isoscape.assignment.inference.validation import Validation
from isoscape.assignment.inputs import (
    JobInputs,
    how_to_read,
    on_dropped,
    quantities_of,
    read_measured,
)
from isoscape.assignment.landscape.assumptions import Assumptions
from isoscape.assignment.landscape.calibrating import Known
from isoscape.assignment.landscape.cells import Landscape
from isoscape.assignment.landscape.maps import (
    Isotope,
    IsotopeMap,
    RasterLike,
    open_isotopes,
)
from isoscape.assignment.landscape.rivers import RiverLandscape
from isoscape.assignment.locality.comparisons import Comparisons
from isoscape.assignment.locality.finds import Finds
from isoscape.assignment.locality.judge import Judge
from isoscape.assignment.locality.judgement import TABLES, Judgement
from isoscape.assignment.measurements.specimens import (
    Specimen,
    Specimens,
)
from isoscape.assignment.reporting.gis import (
    REGIONS,
    open_regions,
)
from isoscape.assignment.run import Run, Wishes
from isoscape.errors import IsoscapeError, IsoscapeWarning, option
from isoscape.export.figures.saving import FOLDER, check_format
from isoscape.formats.layout import PROJECT
from isoscape.runtime.describing import some
from isoscape.runtime.digests import hash_of
from isoscape.runtime.files import PathLike
from isoscape.runtime.output.folder import open_output
from isoscape.runtime.progress import Progress, silent
from isoscape.tables import TableSource, label_key, write_table

MAPPED_CELLS = 500_000_000
FEWEST_MAPS, MOST_MAPS = 20, 2000
"""Unless asked for more, rasters stop at `MAPPED_CELLS` in all, some 1 GB, within these counts."""

_CELLS_TO_A_REACH = 250
"""A reach's row and its line take about as much disk as so many cells."""
_TABLES = ("summary", "columns", "dropped", "remarks", "polygons", "odds", "joint", *TABLES)
_SIZED = ("summary", "stays", "joint", "polygons")
_OF_STAYS = ["fits", "fit_p", "fit_km2", "region_km2", "region_map_share", "file"]
_OUTPUTS = [
    *(f"{name}.csv" for name in (*_TABLES, "validation", "validation_samples")),
    *("posterior", "stays", "joint", "union", FOLDER, REGIONS, "report.html", PROJECT),
]


def assign(
    isoscape: "RasterLike | Isotope",
    specimens: TableSource | Specimens,
    output: PathLike,
    *,
    sd: "RasterLike | float | None" = None,
    specimen_sd: float = 0.0,
    questions: Questions | None = None,
    calibrate: Known | Mapping[str, Known] | None = None,
    figures: str | None = None,
    only: str | Sequence[str] = (),
    maps: int | None = None,
    workers: int | None = None,
    overwrite: bool = False,
    progress: Progress = silent,
    **assumptions: Any,
) -> Assignment:
    """Map where each specimen comes from, and write the maps, tables and report.

    Parameters
    ----------
    isoscape
        A build or a river; a raster or Dataset of mean and SD; a mean, with `sd`; or an `Isotope`.
    specimens
        A table, or what `read_specimens` gives.
    output
        The folder to write to.
    sd
        The SD beside a mean: a raster, or one number for all cells.
    specimen_sd
        The first isotope's SD, for specimens that state none.
    questions
        What to work out; by default ``Questions()``.
    calibrate
        Samples of known origin, to fit the tissue of each light isotope that has none; or such
        tables by the isotope's name.
    figures
        "pdf", "svg" or "png", to write the figures as files too.
    only
        The specimens and groups that get a map. All get a row in the summary.
    maps
        How many specimens or stays get rasters and regions, those that are not local first.
    workers
        How many cores to use; by default all. The result does not depend on it.
    overwrite
        Whether to replace earlier results there.
    progress
        Called with a stage's name, its steps done and its steps in all.
    **assumptions
        The fields of `Assumptions`, such as ``prior`` and ``mask``; those of `Comparisons`, such as
        ``baseline`` and ``individual``; and those keywords of
        `read_specimens` that say how to read a table, such as ``sheet`` and ``error``.

    Returns
    -------
    Assignment
        The tables that were written, and the landscape.

    Examples
    --------
    >>> isoscape.assign("demo", "teeth.csv", "origins").summary["fits"].tolist()
    [True, True, False]
    """
    compared = Comparisons.taken_from(assumptions)
    reading = how_to_read(assumptions, specimen_sd)
    assumed, questions = Assumptions(**assumptions), questions or Questions()
    isotopes = open_isotopes(
        isoscape, sd, assumed.isotopes, calibrated=calibrate is not None, progress=progress
    )
    read = read_measured(specimens, quantities_of(isotopes), reading, compared)
    inputs = JobInputs.of(isotopes, *read, compared, questions.local_km, calibrate)
    finds, table, figures = inputs.finds, inputs.finds.table, check_format(figures)
    check_requests(finds, assumed, questions, chosen := _as_spelt(only, finds), maps)
    paths = [*inputs.paths, assumed.prior, assumed.mask, assumed.polygons]
    with open_output(output, "assign", _OUTPUTS, overwrite=overwrite, inputs=paths) as folder:
        records, landscape = inputs.landscape(assumed, folder.path, progress)
        validating = questions.known_origin
        set_aside = (
            unfit_to_validate(landscape, table, records[0], inputs.known) if validating else ()
        )
        judged = Judgement(Judge(finds, landscape, whole_map=True), records[0])
        wishes = Wishes(_default_maps(landscape) if maps is None else maps, chosen, figures)
        about = landscape, table.used, questions, judged

        def write(results: Path) -> dict[str, Any]:
            with open_regions(results / REGIONS, landscape) as regions:
                run = Run(results, regions, landscape, judged, questions, wishes, workers, progress)
                answers, stays = run.specimens(set_aside), run.stays()
                joints = run.joints() if questions.joint else []
                unions = run.unions() if questions.union else {}
                run.backdrop()
            tables = _tables(landscape, judged, answers, stays, joints) | {
                "columns": inputs.columns
            }
            staged = Assignment(results, *about, **tables)
            tables["summary"] = judged.with_own(staged.summary)
            _write_tables(replace(staged, summary=tables["summary"]))
            run.finish(staged, records, [*joints, *stays.values(), *answers], unions)
            return tables

        asked = (
            finds.content(),
            inputs.columns,
            questions,
            wishes,
            [it.identity() for it in records],
        )
        tables = folder.produce(write, lambda: hash_of((asked, landscape.fingerprint())))
    result = Assignment(folder.path, *about, **tables)
    _warn(result, table)
    return result


def _as_spelt(only: str | Sequence[str], finds: Finds) -> tuple[str, ...]:
    """Names in the spelling of the results. Commas part names, unless the whole is one."""
    ids = {it.id for it in finds.table.used}
    groups = {label_key(it.name): it.name for it in finds.individuals if finds.has_individuals}
    groups |= {label_key(it.group): it.group for it in finds.table.used}
    names: list[str] = []
    for text in [only] if isinstance(only, str) else only:
        is_whole = text in ids or label_key(text) in groups
        names += [text] if is_whole else map(str.strip, text.split(","))
    return tuple(name if name in ids else groups.get(label_key(name), name) for name in names)


def _default_maps(landscape: Landscape) -> int:
    cells = landscape.count * (_CELLS_TO_A_REACH if isinstance(landscape, RiverLandscape) else 1)
    return min(max(MAPPED_CELLS // cells, FEWEST_MAPS), MOST_MAPS)


def _tables(
    landscape: Landscape,
    judged: Judgement,
    answers: list[Summary],
    stays: dict[Specimen, Summary],
    joints: list[Summary],
) -> dict[str, Any]:
    checks, table, tables = (
        [it.check for it in answers if it.check],
        judged.finds.table,
        judged.tables(),
    )
    if judged.finds.has_individuals:
        alone = dict(zip(table.used, answers, strict=True))
        origins = _summary([stays.get(it.mean) or alone[it.members[0]] for it in judged.all_stays])
        tables["stays"] = tables["stays"].join(origins[_OF_STAYS])
    tables |= {
        "summary": _summary(answers),
        "dropped": table.dropped,
        "remarks": table.remarks,
        "polygons": pd.DataFrame(
            [row for it in (*answers, *stays.values()) for row in it.polygons]
        ),
        "odds": pd.DataFrame([row for it in (*answers, *stays.values()) for row in it.odds]),
        "joint": _summary(joints),
    }
    tables |= {name: landscape.in_own_units(tables[name]) for name in _SIZED}
    return tables | {"validation": Validation.of(checks) if checks else None}


def _summary(answers: list[Summary]) -> pd.DataFrame:
    frame = pd.DataFrame([answer.summary for answer in answers])
    return frame[sorted(frame, key=lambda column: column == "file")]


def _write_tables(result: Assignment) -> None:
    tables = {name: getattr(result, name) for name in _TABLES}
    if result.validation:
        samples = pd.concat([result.validation.samples, result.validation.dropped])
        tables["validation"] = result.validation.curve
        tables["validation_samples"] = samples.sort_values("row", kind="stable")
    for name, frame in tables.items():
        if not frame.empty:
            write_table(frame, result.folder / f"{name}.csv")


def _warn(result: Assignment, table: Specimens) -> None:
    remarks = on_dropped(table)
    if misfits := (~result.summary["fits"]).sum():
        remarks.append(
            f"No place on the map fits {misfits:,} of the specimens; see 'fits' in summary.csv."
        )
    for reason, rows in result.validation.dropped.groupby("reason") if result.validation else ():
        remarks.append(f"Set aside ({reason}): {some(rows['id'])}; see validation_samples.csv.")
    for remark in remarks:
        warnings.warn(remark, IsoscapeWarning, stacklevel=3)


def check_requests(
    finds: Finds,
    assumed: Assumptions,
    questions: Questions,
    only: Sequence[str],
    maps: int | None,
) -> None:
    """Stop if the options contradict one another or the table."""
    if maps is not None and maps < 0:
        raise IsoscapeError(f"{option('maps')} is 0 or more, not {maps}.")
    table = finds.table
    names = [
        *dict.fromkeys([*(it.id for it in table.used), *(it.name for it in finds.individuals)])
    ]
    groups = {specimen.group for specimen in table.used if questions.joint or questions.union}
    if unknown := sorted(set(only) - {*names, *groups}):
        raise IsoscapeError(
            f"{option('only')} names {some(unknown)}, but {table.name} has {some(names)}."
        )
    if assumed.distance_prior:
        check_placed(table.used)
    if assumed.distance_prior and questions.known_origin:
        raise IsoscapeError(
            f"{option('distance_prior')} would tell each map its true origin; leave it out when "
            "you validate."
        )


def unfit_to_validate(
    landscape: Landscape, table: Specimens, record: IsotopeMap, known: Mapping[str, Specimens]
) -> set[Specimen]:
    """The samples of known origin that helped to make the map or its tissue, and cannot test it."""
    fitted = {(name, it.site, it.values.get(name)) for name in known for it in known[name].used}

    def helped(specimen: Specimen) -> bool:
        own = ((name, specimen.site, value) for name, value in specimen.values.items())
        return record.trained_on(specimen) or not fitted.isdisjoint(own)

    placed = [it for it in table.used if it.site and landscape.cell_at(it.site)]
    if not placed:
        raise IsoscapeError(
            f"{table.name} has no known origin on the map; give them in the columns lon and lat."
        )
    if len(trained := [*filter(helped, placed)]) == len(placed):
        raise IsoscapeError(
            f"Every sample of {table.name} helped to make the map or to fit its tissue "
            f"({some(it.id for it in trained)}), so none can test it; use other samples, or read "
            "a build's own validation."
        )
    return set(trained)
