"""`unmix study`: read, try every choice, and write."""

from collections.abc import Sequence
from functools import partial
from pathlib import Path
from typing import Any

from isoscape.runtime.digests import hash_of
from isoscape.runtime.files import PathLike
from isoscape.runtime.output.folder import open_output
from isoscape.runtime.progress import Progress, silent
from isoscape.tables import TableSource
from isoscape.unmix.data.fingerprints import Fingerprints
from isoscape.unmix.data.reading import read_without
from isoscape.unmix.selection.job import SELECT_OUTPUTS, write_findings
from isoscape.unmix.selection.rules import Rules
from isoscape.unmix.sensitivity.report import STUDY_FILES, study_sections, study_tables
from isoscape.unmix.sensitivity.trials import Plan, Study, run_study

STUDY_OUTPUTS = (*STUDY_FILES, *SELECT_OUTPUTS)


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
    **reading: Any,
) -> Study:
    """Find out which conclusions survive the choice of tracers and model.

    Parameters
    ----------
    table
        A file or DataFrame of sources and targets, or what `read_fingerprints` gives.
    output
        A folder for the tables and the report. Without one, nothing is written.
    group
        The column that names each row's source.
    target
        The label in that column that marks targets.
    exclude
        Tracers to leave out of every test.
    plan
        What to compare; by default ``Plan()``.
    rules
        The thresholds of the tests; by default ``Rules()``.
    seed
        The same seed gives the same result.
    workers
        How many cores to use; by default all. The result does not depend on it.
    overwrite
        Whether to replace earlier results there.
    progress
        Called with a stage's name, its steps done and its steps in all.
    **reading
        Further keywords of `read_fingerprints`, such as `sheet` and `where`.

    Returns
    -------
    Study
        The shares and the scores under every choice.

    Examples
    --------
    >>> plan = unmix.Plan(["default"], models=["default"], influence=False, mixtures=None)
    >>> study = unmix.study("core/simulated_core.csv", plan=plan)
    >>> len(study.averages())
    3
    """
    data = read_without(table, exclude, group=group, target=target, **reading)
    run = partial(run_study, data, plan, rules, seed=seed, workers=workers, progress=progress)
    if output is None:
        return run()

    def write(folder: Path) -> Study:
        result = run()
        progress("Writing the report", 0, 1)
        write_findings(folder, "Sensitivity study", study_tables(result), study_sections(result))
        progress("Writing the report", 1, 1)
        return result

    made_from = hash_of((data, plan, rules, seed))
    with open_output(
        output, "unmix study", STUDY_OUTPUTS, overwrite=overwrite, inputs=data.files
    ) as folder:
        return folder.produce(write, lambda: made_from)
