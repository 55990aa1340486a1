"""The jobs of `isoscape unmix select` and `isoscape unmix study`: read, compute, write."""

from collections.abc import Mapping, Sequence
from functools import partial
from pathlib import Path

import joblib
import pandas as pd

from isoscape.errors import IsoscapeError
from isoscape.export.html import Section, write_report
from isoscape.files import PathLike
from isoscape.progress import Progress, silent
from isoscape.runtime.output import open_output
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
    if output is None:
        return compare_selections(data, rules, seed=seed)

    def write(folder: Path) -> Selection:
        result = compare_selections(data, rules, seed=seed)
        _write(folder, "Tracer selection", selection_tables(result), selection_sections(result))
        return result

    made_from = joblib.hash((data, rules, seed))
    with open_output(
        output, "unmix select", SELECT_OUTPUTS, overwrite=overwrite, inputs=data.files
    ) as folder:
        return folder.produce(write, lambda: made_from)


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
    run = partial(run_study, data, plan, rules, seed=seed, workers=workers, progress=progress)
    if output is None:
        return run()

    def write(folder: Path) -> Study:
        result = run()
        progress("Writing the report", 0, 1)
        _write(folder, "Sensitivity study", study_tables(result), study_sections(result))
        progress("Writing the report", 1, 1)
        return result

    made_from = joblib.hash((data, plan, rules, seed))
    with open_output(
        output, "unmix study", STUDY_OUTPUTS, overwrite=overwrite, inputs=data.files
    ) as folder:
        return folder.produce(write, lambda: made_from)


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


def _write(
    folder: Path, title: str, tables: Mapping[str, pd.DataFrame], sections: Sequence[Section]
) -> None:
    for name, table in tables.items():
        write_table(table, folder / name)
    write_report(folder / REPORT, title, sections)
