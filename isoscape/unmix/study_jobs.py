"""The jobs of `isoscape unmix select` and `isoscape unmix study`: read, compute, write."""

import os
from collections.abc import Mapping, Sequence
from contextlib import AbstractContextManager, nullcontext
from pathlib import Path

import pandas as pd

from isoscape.errors import IsoscapeError
from isoscape.export.html import Section, write_report
from isoscape.files import PathLike, output_folder, refuse_replacing
from isoscape.progress import Progress, silent
from isoscape.tables import TableSource, write_table
from isoscape.unmix.data import Fingerprints
from isoscape.unmix.reading import read_fingerprints
from isoscape.unmix.selection import Rules, Selection, compare_selections
from isoscape.unmix.selection_report import SELECTION_FILES, selection_sections, selection_tables
from isoscape.unmix.sensitivity import Plan, Study, run_study, split_names
from isoscape.unmix.study_report import STUDY_FILES, study_sections, study_tables

REPORT = "report.html"
SELECT_OUTPUTS = (*SELECTION_FILES, REPORT)
STUDY_OUTPUTS = (*STUDY_FILES, *SELECT_OUTPUTS)


def select(
    table: TableSource | Fingerprints,
    output: PathLike | None = None,
    *,
    group: str | None = None,
    target: str | None = None,
    exclude: Sequence[str] = (),
    rules: Rules | None = None,
    seed: int = 0,
    overwrite: bool = False,
) -> Selection:
    """Test every tracer, and list what each method of selection keeps.

    Parameters
    ----------
    table : A file or DataFrame of sources and targets. For its other options, pass the result of
        `read_fingerprints`.
    output : A folder for the tables and the report. Without one, nothing is written.
    group, target : The column that names each row's source, and its label for targets.
    exclude : Tracers to leave out of every test.
    rules : The thresholds of the tests.
    """
    data = _read(table, group, target, exclude)
    with _folder(table, output, SELECT_OUTPUTS, overwrite) as folder:
        selection = compare_selections(data, rules, seed=seed)
        if folder:
            sections = selection_sections(selection)
            _write(folder, "Tracer selection", selection_tables(selection), sections)
    return selection


def study(
    table: TableSource | Fingerprints,
    output: PathLike | None = None,
    *,
    group: str | None = None,
    target: str | None = None,
    exclude: Sequence[str] = (),
    plan: Plan | None = None,
    rules: Rules | None = None,
    seed: int = 0,
    workers: int | None = None,
    overwrite: bool = False,
    progress: Progress = silent,
) -> Study:
    """Find out which conclusions survive the choice of tracers and model.

    `plan` says what to compare, and `workers` how many fits run at once, which does not change
    the result. The other parameters are those of `select`.
    """
    data = _read(table, group, target, exclude)
    with _folder(table, output, STUDY_OUTPUTS, overwrite) as folder:
        result = run_study(data, plan, rules, seed=seed, workers=workers, progress=progress)
        if folder:
            progress("Writing the report", 0, 1)
            _write(folder, "Sensitivity study", study_tables(result), study_sections(result))
            progress("Writing the report", 1, 1)
    return result


def _read(
    table: TableSource | Fingerprints, group: str | None, target: str | None, exclude: Sequence[str]
) -> Fingerprints:
    if not isinstance(table, Fingerprints):
        table = read_fingerprints(table, group=group, target=target)
    unwanted = {table.tracer(name) for name in split_names(exclude) if name not in table.left_out}
    data = table.with_tracers(name for name in table.tracers if name not in unwanted)
    if not data.tracers:
        raise IsoscapeError(f"{data.name} has no tracer left to test; exclude fewer.")
    return data


def _folder(
    table: object, output: PathLike | None, outputs: Sequence[str], overwrite: bool
) -> AbstractContextManager[Path | None]:
    if output is None:
        return nullcontext()
    refuse_replacing([table] if isinstance(table, str | os.PathLike) else [], output, outputs)
    return output_folder(output, outputs, overwrite=overwrite)


def _write(
    folder: Path, title: str, tables: Mapping[str, pd.DataFrame], sections: Sequence[Section]
) -> None:
    for name, table in tables.items():
        write_table(table, folder / name)
    write_report(folder / REPORT, title, sections)
