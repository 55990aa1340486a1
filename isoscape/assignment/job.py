"""`assign`: from an isoscape and a table of specimens to a folder of results."""

import os
import warnings
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import joblib
import pandas as pd

from isoscape.assignment.figures import Sketch, Sketcher
from isoscape.assignment.landscape import Landscape
from isoscape.assignment.posterior import Posterior, union
from isoscape.assignment.rasters import Isotope, RasterLike
from isoscape.assignment.reading import Assumptions, as_isotope, isotope_names, read_landscape
from isoscape.assignment.report import MOST_PICTURES, write_assignment_report
from isoscape.assignment.result import Assignment
from isoscape.assignment.specimens import Specimen, Specimens, read_specimens
from isoscape.assignment.summaries import Questions, Summariser, Summary, count_threads
from isoscape.assignment.validation import Validation
from isoscape.assignment.writing import (
    REGIONS,
    RegionFile,
    open_regions,
    write_posterior,
    write_probabilities,
    write_qgis_project,
)
from isoscape.errors import IsoscapeError, IsoscapeWarning
from isoscape.export.cog import Bands
from isoscape.export.qgis import PROJECT_NAME
from isoscape.runtime.files import PathLike
from isoscape.runtime.names import file_stems
from isoscape.runtime.output import open_output
from isoscape.runtime.parallel import parallel_map
from isoscape.runtime.progress import Progress, silent
from isoscape.tables import TableSource, write_table

MAPPED_CELLS = 500_000_000
FEWEST_MAPS, MOST_MAPS = 20, 2000
"""Unless asked for more, rasters stop at `MAPPED_CELLS` in all, some 2 GB, within these counts."""

_TABLES = ("summary", "dropped", "polygons", "odds", "joint", "validation", "validation_samples")
_OUTPUTS = [
    *(f"{name}.csv" for name in _TABLES),
    *("posterior", "joint", "union", REGIONS, "report.html", PROJECT_NAME),
]


def assign(
    isoscape: "RasterLike | Isotope",
    specimens: TableSource | Specimens,
    output: PathLike,
    *,
    sd: "RasterLike | None" = None,
    questions: Questions | None = None,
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
    maps
        How many specimens get rasters and regions. All get a row in the summary.
    workers
        How many cores to use; by default all. The result does not depend on it.
    overwrite
        Whether to replace earlier results there.
    progress
        Called with a stage's name, its steps done and its steps in all.
    **assumptions
        The fields of `Assumptions`, such as ``prior`` and ``mask``.

    Returns
    -------
    Assignment
        The tables that were written, and the landscape.

    Examples
    --------
    >>> isoscape.assign("demo", "teeth.csv", "origins").summary["fits"].tolist()
    [True, True, False]
    """
    first, assumed = as_isotope(isoscape, sd), Assumptions(**assumptions)
    names, questions = isotope_names(first, assumed), questions or Questions()
    table = specimens if isinstance(specimens, Specimens) else read_specimens(specimens, names)
    if maps is not None and maps < 0:
        raise IsoscapeError(f"The number of maps is 0 or more, not {maps}.")
    if unmeasured := set(names).difference(*(specimen.values for specimen in table.used)):
        raise IsoscapeError(f"{table.name} has no value of {min(unmeasured)}, but there is a map.")
    inputs = _input_paths(table, first, assumed)
    with open_output(output, "assign", _OUTPUTS, overwrite=overwrite, inputs=inputs) as folder:
        landscape = read_landscape(first, assumed, folder.path, progress)
        if questions.known_origin:
            _check_origins(landscape, table)
        mapped = _default_maps(landscape) if maps is None else maps

        def write(results: Path) -> dict[str, Any]:
            with open_regions(results / REGIONS, landscape.grid) as regions:
                run = _Run(results, regions, landscape, questions, workers, progress)
                answers = run.specimens(table.used, mapped)
                joints = run.joints(table.used) if questions.joint else []
            unions = run.unions(table.used) if questions.union else {}
            tables = _tables(table, answers, joints)
            staged = Assignment(results, landscape, table.used, questions, **tables)
            _write_tables(staged)
            run.finish(staged, [*joints, *answers], unions)
            return tables

        asked = table.used, table.dropped, questions, mapped
        tables = folder.produce(write, lambda: joblib.hash((asked, landscape.fingerprint())))
    result = Assignment(folder.path, landscape, table.used, questions, **tables)
    _warn(result, table.name)
    return result


class _Run:
    """Works through the posteriors, and writes what is each one's own while it is at hand."""

    def __init__(
        self,
        folder: Path,
        regions: RegionFile,
        landscape: Landscape,
        questions: Questions,
        workers: int | None,
        progress: Progress,
    ) -> None:
        self.folder, self.landscape, self.questions = folder, landscape, questions
        self._workers, self._progress = workers, progress
        self._summariser, self._sketcher = Summariser(landscape, questions), Sketcher(landscape)
        self._regions = regions
        self._sketches: list[Sketch] = []

    def specimens(self, specimens: Sequence[Specimen], maps: int) -> list[Summary]:
        stems = file_stems([specimen.id for specimen in specimens])

        def one(at: int) -> tuple[Summary, Sketch | None]:
            posterior = Posterior(self.landscape, specimens[at])
            file = f"posterior/{stems[at]}.tif" if at < maps else ""
            return self._keep(posterior, self._summariser.specimen(posterior), file, at)

        return self._answers("Assigning", one, len(specimens))

    def joints(self, specimens: Sequence[Specimen]) -> list[Summary]:
        groups = _groups(specimens)

        def one(at: int) -> tuple[Summary, Sketch | None]:
            name, stem, members = groups[at]
            posterior = Posterior(self.landscape, members)
            answer = self._summariser.group(posterior, name)
            return self._keep(posterior, answer, f"joint/{stem}.tif", at)

        return self._answers("Joint origins", one, len(groups))

    def unions(self, specimens: Sequence[Specimen]) -> dict[str, str]:
        groups = _groups(specimens)

        def one(at: int) -> tuple[str, str]:
            name, stem, members = groups[at]
            file = f"union/{stem}.tif"
            bands = Bands(["Probability that any specimen comes from here"], tags={"ID": name})
            blocks = union(self.landscape, members)
            write_probabilities(self.folder / file, self.landscape, blocks, bands)
            return name, file

        return dict(self._each("Unions", one, len(groups)))

    def finish(self, result: Assignment, answers: list[Summary], unions: dict[str, str]) -> None:
        self._progress("Writing the report", 0, 1)
        mapped = [answer.summary for answer in answers if answer.summary["file"]]
        if mapped or unions:
            has_sites = "lon" in result.summary
            write_qgis_project(self.folder, mapped, unions, self.questions, has_sites=has_sites)
        write_assignment_report(self.folder / "report.html", result, self._sketches)
        self._progress("Writing the report", 1, 1)

    def _keep(
        self, posterior: Posterior, answer: Summary, file: str, position: int
    ) -> tuple[Summary, Sketch | None]:
        answer.summary["file"] = file
        if file:
            write_posterior(self.folder / file, posterior, answer)
            self._regions.add(posterior, answer, file)
        return answer, self._sketcher.sketch(
            posterior, answer
        ) if position < MOST_PICTURES else None

    def _answers(self, stage: str, work: Any, count: int) -> list[Summary]:
        answers, sketches = zip(*self._each(stage, work, count), strict=True)
        self._sketches += filter(None, sketches)
        return list(answers)

    def _each(self, stage: str, work: Any, count: int) -> list[Any]:
        return parallel_map(work, range(count), count_threads(self._workers), stage, self._progress)


def _default_maps(landscape: Landscape) -> int:
    return min(max(MAPPED_CELLS // landscape.count, FEWEST_MAPS), MOST_MAPS)


def _groups(specimens: Sequence[Specimen]) -> list[tuple[str, str, list[Specimen]]]:
    """Each group's name, file stem and members. A specimen with an empty group is in none."""
    groups: dict[str, list[Specimen]] = {}
    for specimen in specimens:
        if specimen.group:
            groups.setdefault(specimen.group, []).append(specimen)
    return list(zip(groups, file_stems([*groups]), groups.values(), strict=True))


def _input_paths(table: Specimens, first: Isotope, assumed: Assumptions) -> list[Path]:
    sources = [table.path, assumed.prior, assumed.mask, assumed.polygons]
    sources += [it for isotope in (first, *assumed.isotopes) for it in (isotope.mean, isotope.sd)]
    return [Path(source) for source in sources if isinstance(source, str | os.PathLike)]


def _check_origins(landscape: Landscape, table: Specimens) -> None:
    if not any(specimen.site and landscape.cell_at(specimen.site) for specimen in table.used):
        raise IsoscapeError(
            f"{table.name} has no known origin on the map; give them in the columns lon and lat."
        )


def _tables(table: Specimens, answers: list[Summary], joints: list[Summary]) -> dict[str, Any]:
    checks = [answer.check for answer in answers if answer.check]
    return {
        "summary": _summary(answers),
        "dropped": table.dropped,
        "polygons": pd.DataFrame([row for answer in answers for row in answer.polygons]),
        "odds": pd.DataFrame([row for answer in answers for row in answer.odds]),
        "joint": _summary(joints),
        "validation": Validation.of(checks) if checks else None,
    }


def _summary(answers: list[Summary]) -> pd.DataFrame:
    frame = pd.DataFrame([answer.summary for answer in answers])
    return frame[sorted(frame, key=lambda column: column == "file")]


def _write_tables(result: Assignment) -> None:
    tables = {name: getattr(result, name) for name in _TABLES[:5]}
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
    if result.validation and len(lost := result.validation.dropped):
        remarks.append(
            f"Samples with no origin on the map: {len(lost):,}; see validation_samples.csv."
        )
    for remark in remarks:
        warnings.warn(remark, IsoscapeWarning, stacklevel=3)
