"""`assign`: from an isoscape and a table of specimens to a folder of results."""

import os
import warnings
from collections.abc import Mapping, Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any

import joblib
import pandas as pd

from isoscape.assignment.assumptions import Assumptions
from isoscape.assignment.builds import MapRecord
from isoscape.assignment.calibrating import Known, calibrated, read_known
from isoscape.assignment.cemeteries import count_by_site
from isoscape.assignment.checks import check_requests, check_scales, unfit_to_validate
from isoscape.assignment.gallery import FOLDER, check_format
from isoscape.assignment.landscape import Landscape
from isoscape.assignment.own_columns import with_own_columns
from isoscape.assignment.rasters import Isotope, RasterLike, map_paths
from isoscape.assignment.reading import as_isotope, isotope_names, read_landscape
from isoscape.assignment.result import Assignment
from isoscape.assignment.run import Run, Wishes
from isoscape.assignment.site_names import name_sites
from isoscape.assignment.specimens import TABLE_KEYWORDS, Specimens, read_specimens
from isoscape.assignment.summaries import Questions, Summary
from isoscape.assignment.validation import Validation
from isoscape.assignment.wording import some
from isoscape.assignment.writing import (
    REGIONS,
    open_regions,
)
from isoscape.errors import IsoscapeError, IsoscapeWarning
from isoscape.export.qgis import PROJECT_NAME
from isoscape.runtime.files import PathLike
from isoscape.runtime.manifest import unchanged
from isoscape.runtime.output import open_output
from isoscape.runtime.progress import Progress, silent
from isoscape.tables import TableSource, label_key, write_table

MAPPED_CELLS = 500_000_000
FEWEST_MAPS, MOST_MAPS = 20, 2000
"""Unless asked for more, rasters stop at `MAPPED_CELLS` in all, some 2 GB, within these counts."""

_TABLES = ("summary", "sites", "columns", "dropped", "remarks", "polygons", "odds", "joint")
_OUTPUTS = [
    *(f"{name}.csv" for name in (*_TABLES, "validation", "validation_samples")),
    *("posterior", "joint", "union", FOLDER, REGIONS, "report.html", PROJECT_NAME),
]


def assign(
    isoscape: "RasterLike | Isotope",
    specimens: TableSource | Specimens,
    output: PathLike,
    *,
    sd: "RasterLike | None" = None,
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
        A build's folder; a raster or Dataset of mean and SD; a mean, with `sd`; or an `Isotope`.
    specimens
        A table, or what `read_specimens` gives.
    output
        The folder to write to.
    sd
        The SD beside a mean.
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
        How many specimens get rasters and regions. All get a row in the summary.
    workers
        How many cores to use; by default all. The result does not depend on it.
    overwrite
        Whether to replace earlier results there.
    progress
        Called with a stage's name, its steps done and its steps in all.
    **assumptions
        The fields of `Assumptions`, such as ``prior`` and ``mask``; and those keywords of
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
    reading = {key: assumptions.pop(key) for key in TABLE_KEYWORDS if key in assumptions}
    first, assumed = as_isotope(isoscape, sd), Assumptions(**assumptions)
    names, questions = isotope_names(first, assumed), questions or Questions()
    table = _read(specimens, names, reading)
    chosen = (only,) if isinstance(only, str) else tuple(only)
    chosen = _as_spelt(chosen, table)
    check_requests(table, assumed, questions, chosen, maps)
    figures, isotopes = check_format(figures), [first, *assumed.isotopes]
    known = read_known(isotopes, calibrate)
    inputs = _input_paths([table, *known.values()], isotopes, assumed)
    with open_output(output, "assign", _OUTPUTS, overwrite=overwrite, inputs=inputs) as folder:
        with unchanged(map_paths(isotopes)):
            first, *others = (calibrated(it, known.get(it.name), folder.path) for it in isotopes)
            assumed = replace(assumed, isotopes=others)
            landscape = read_landscape(first, assumed, folder.path, progress)
            records = [MapRecord.of(isotope) for isotope in isotopes]
        check_scales(landscape, table, known)
        validating = questions.known_origin
        set_aside = unfit_to_validate(landscape, table, records[0], known) if validating else ()
        sites = name_sites(table.used, _own(table), questions.local_km)
        wishes = Wishes(_default_maps(landscape) if maps is None else maps, chosen, figures, sites)
        columns = pd.concat([it.columns for it in (table, *known.values())], ignore_index=True)

        def write(results: Path) -> dict[str, Any]:
            with open_regions(results / REGIONS, landscape.grid) as regions:
                run = Run(results, regions, landscape, questions, wishes, workers, progress)
                answers = run.specimens(table.used, set_aside)
                joints = run.joints(table.used) if questions.joint else []
            unions = run.unions(table.used) if questions.union else {}
            tables = _tables(table, answers, joints, records[0]) | {"columns": columns}
            staged = Assignment(results, landscape, table.used, questions, **tables)
            tables["summary"] = with_own_columns(_by_sheet(staged.summary, table), _own(table))
            _write_tables(replace(staged, summary=tables["summary"]))
            run.finish(staged, records, [*joints, *answers], unions)
            return tables

        asked = table.used, table.dropped, table.details, columns, questions, wishes, records
        tables = folder.produce(write, lambda: joblib.hash((asked, landscape.fingerprint())))
    result = Assignment(folder.path, landscape, table.used, questions, **tables)
    _warn(result, table.name)
    return result


def _read(source: TableSource | Specimens, names: Sequence[str], how: dict[str, Any]) -> Specimens:
    if isinstance(source, Specimens) and how:
        raise IsoscapeError(f"These specimens are read already; pass {min(how)} to read_specimens.")
    table = source if isinstance(source, Specimens) else read_specimens(source, names, **how)
    if unmeasured := set(names).difference(*(specimen.values for specimen in table.used)):
        raise IsoscapeError(f"{table.name} has no value of {min(unmeasured)}, but there is a map.")
    return table


def _as_spelt(names: Sequence[str], table: Specimens) -> tuple[str, ...]:
    """Names of groups in the spelling of the results."""
    ids, groups = {it.id for it in table.used}, {label_key(it.group): it.group for it in table.used}
    return tuple(name if name in ids else groups.get(label_key(name), name) for name in names)


def _default_maps(landscape: Landscape) -> int:
    return min(max(MAPPED_CELLS // landscape.count, FEWEST_MAPS), MOST_MAPS)


def _input_paths(
    tables: Sequence[Specimens], isotopes: Sequence[Isotope], assumed: Assumptions
) -> list[Path]:
    sources = [*(table.path for table in tables), assumed.prior, assumed.mask, assumed.polygons]
    sources += [it for isotope in isotopes for it in (isotope.mean, isotope.sd)]
    return [Path(source) for source in sources if isinstance(source, str | os.PathLike)]


def _by_sheet(summary: pd.DataFrame, table: Specimens) -> pd.DataFrame:
    """Where several sheets were read, a row's number is only a key, so its place stands for it."""
    return summary.assign(row=summary["row"].map(table.place)) if table.sheets[1:] else summary


def _own(table: Specimens) -> pd.DataFrame:
    return table.details.reindex([specimen.row for specimen in table.used], fill_value="")


def _tables(
    table: Specimens, answers: list[Summary], joints: list[Summary], record: MapRecord
) -> dict[str, Any]:
    checks, summary = [answer.check for answer in answers if answer.check], _summary(answers)
    return {
        "summary": summary,
        "sites": count_by_site(summary, record),
        "dropped": table.dropped,
        "remarks": table.remarks,
        "polygons": pd.DataFrame([row for answer in answers for row in answer.polygons]),
        "odds": pd.DataFrame([row for answer in answers for row in answer.odds]),
        "joint": _summary(joints),
        "validation": Validation.of(checks) if checks else None,
    }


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


def _warn(result: Assignment, name: str) -> None:
    remarks = []
    if len(result.dropped):
        remarks.append(
            f"{name}: rows with no measurement: {len(result.dropped):,}; see dropped.csv."
        )
    if misfits := (~result.summary["fits"]).sum():
        remarks.append(
            f"No place on the map fits {misfits:,} of the specimens; see 'fits' in summary.csv."
        )
    for reason, rows in result.validation.dropped.groupby("reason") if result.validation else ():
        remarks.append(f"Set aside ({reason}): {some(rows['id'])}; see validation_samples.csv.")
    for remark in remarks:
        warnings.warn(remark, IsoscapeWarning, stacklevel=3)
