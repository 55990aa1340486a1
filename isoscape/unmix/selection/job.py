"""`unmix select`: read, test every tracer, and write."""

from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

import pandas as pd

from isoscape.export.html import Section, write_report
from isoscape.runtime.digests import hash_of
from isoscape.runtime.files import PathLike
from isoscape.runtime.output.folder import open_output
from isoscape.tables import TableSource, write_table
from isoscape.unmix.biplots import biplot_tracers
from isoscape.unmix.data.fingerprints import Fingerprints
from isoscape.unmix.data.reading import read_without
from isoscape.unmix.selection.choices import Selection, compare_selections
from isoscape.unmix.selection.report import SELECTION_FILES, selection_sections, selection_tables
from isoscape.unmix.selection.rules import Rules

REPORT = "report.html"
SELECT_OUTPUTS = (*SELECTION_FILES, REPORT)


def select(
    table: TableSource | Fingerprints,
    output: PathLike | None = None,
    *,
    group: str | None = None,
    target: str | None = None,
    exclude: Sequence[str] = (),
    rules: Rules | None = None,
    biplots: Sequence[str] | str = (),
    seed: int = 0,
    overwrite: bool = False,
    **reading: Any,
) -> Selection:
    """Test every tracer, and list what each method of selection keeps.

    Parameters
    ----------
    table
        A file or DataFrame of sources and targets, or what `read_fingerprints` gives.
    output
        A folder for the tables and the report. Without one, nothing is written.
    group, target
        The column that names each row's source, and its label for targets.
    exclude
        Tracers to leave out of every test.
    rules
        The thresholds of the tests.
    biplots
        Tracers to draw against each other in the report, with the targets' names.
    seed
        The same seed gives the same result.
    overwrite
        Whether to replace earlier results there.
    **reading
        Further keywords of `read_fingerprints`, such as `sheet` and `where`.

    Returns
    -------
    Selection
        What every method selects.

    Examples
    --------
    >>> "Sr" in unmix.select("core/simulated_core.csv").lists["min-max"]
    True
    """
    data = read_without(table, exclude, group=group, target=target, **reading)
    drawn = biplot_tracers(data, biplots)
    if output is None:
        return compare_selections(data, rules, seed=seed)

    def write(folder: Path) -> Selection:
        result = compare_selections(data, rules, seed=seed)
        write_findings(
            folder, "Tracer selection", selection_tables(result), selection_sections(result, drawn)
        )
        return result

    made_from = hash_of((data, rules, biplots, seed))
    with open_output(
        output, "unmix select", SELECT_OUTPUTS, overwrite=overwrite, inputs=data.files
    ) as folder:
        return folder.produce(write, lambda: made_from)


def write_findings(
    folder: Path, title: str, tables: Mapping[str, pd.DataFrame], sections: Sequence[Section]
) -> None:
    for name, table in tables.items():
        write_table(table, folder / name)
    write_report(folder / REPORT, title, sections)
