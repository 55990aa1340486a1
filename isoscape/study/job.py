"""`evaluate`: from a recipe to a folder with the study's tables, figures and report."""

import uuid
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

import numpy as np
from rasterio.windows import Window

from isoscape.export.cog import Bands, write_cog
from isoscape.mapping.inputs import gather
from isoscape.mapping.provenance import fingerprint, input_checksums, input_files
from isoscape.recipe import Recipe
from isoscape.runtime.digests import digest
from isoscape.runtime.files import PathLike
from isoscape.runtime.output.folder import open_output
from isoscape.runtime.parallel import process_map
from isoscape.runtime.progress import Progress, silent
from isoscape.study.analysis import ModelStudy, run_study
from isoscape.study.figures import FIGURES
from isoscape.study.report import write_study_report
from isoscape.tables import write_table

_COMPARISON_TABLES = {
    "comparison.csv": "summary",
    **{f"{name}.csv": name for name in ("folds", "tuning", "wilcoxon")},
}
_TABLES = (
    *("selection", "importance", "partial_dependence", "left_out"),
    *("substrates", "classes", "moran", "residuals"),
)
OUTPUTS = (
    *_COMPARISON_TABLES,
    *(f"{name}.csv" for name in _TABLES),
    *(f"{name}.png" for name in FIGURES),
    *("columns.csv", "dropped.csv", "maps.tif", "report.html"),
)


def evaluate(
    recipe: Recipe | PathLike,
    output: PathLike,
    *,
    methods: Sequence[str] | None = None,
    regressors: Mapping[str, Any] | None = None,
    repeats: int = 5,
    leave_out: Sequence[str] | None = None,
    workers: int | None = None,
    overwrite: bool = False,
    progress: Progress = silent,
) -> ModelStudy:
    """Run the study of Bataille et al. (2018) on a recipe.

    Parameters
    ----------
    recipe
        A recipe's file, the name of one in the catalogue, or a `Recipe`.
    output
        The folder to write to.
    methods
        The methods to compare with the forest; by default all.
    regressors
        Your own scikit-learn regressors, by name. Each is fitted afresh in the same folds.
    repeats
        How many sets of ten random folds.
    leave_out
        Covariates to try the forest without; by default those with "dust" or "salt" in their name.
    workers
        How many cores to use; by default all. The result does not depend on it.
    overwrite
        Whether to replace earlier results there.
    progress
        Called with a stage's name, its steps done and its steps in all.

    Returns
    -------
    ModelStudy
        The tables that were written.

    Examples
    --------
    >>> recipe = "demo/inputs/recipe.toml"
    >>> study = isoscape.evaluate(recipe, "study", methods=["glm"], repeats=1, leave_out=[])
    >>> len(study.comparison.summary)
    2
    """
    with open_output(output, "evaluate", OUTPUTS, overwrite=overwrite) as folder:
        inputs = gather(recipe, progress=progress)
        folder.protect(files := input_files(inputs.recipe, inputs.stack.raster_files))
        # Nothing proves that a user's regressor is the one of an earlier try.
        asked = repr((methods, repeats, leave_out, regressors and uuid.uuid4()))
        made_from = digest(fingerprint(inputs.recipe, input_checksums(files)), asked)

        def write(results: Path) -> ModelStudy:
            with process_map(workers) as each:
                study = run_study(
                    inputs,
                    methods=methods,
                    regressors=regressors,
                    repeats=repeats,
                    leave_out=leave_out,
                    each=each,
                    progress=progress,
                )
            progress("Writing the report", 0, 1)
            _write(study, results)
            progress("Writing the report", 1, 1)
            return study

        return folder.produce(write, lambda: made_from)


def _write(study: ModelStudy, folder: Path) -> None:
    for file, name in _COMPARISON_TABLES.items():
        write_table(getattr(study.comparison, name), folder / file)
    for name in _TABLES:
        write_table(getattr(study, name), folder / f"{name}.csv")
    write_table(study.inputs.samples.dropped, folder / "dropped.csv")
    write_table(study.inputs.columns, folder / "columns.csv")
    whole = Window(0, 0, *study.grid.shape[::-1]), np.stack(list(study.maps.values()))
    write_cog(folder / "maps.tif", study.grid, [whole], Bands(list(study.maps)))
    write_study_report(study, folder)
