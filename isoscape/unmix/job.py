"""The whole job: read, choose tracers, estimate, flag, and write."""

import io
import warnings
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, fields, replace
from pathlib import Path
from typing import Any

import joblib
import pandas as pd

from isoscape.errors import IsoscapeError, IsoscapeWarning, option
from isoscape.export.figures.saving import FOLDER, Gallery, check_format
from isoscape.export.html import write_report
from isoscape.runtime.files import PathLike, write_bytes
from isoscape.runtime.output.folder import open_output
from isoscape.runtime.progress import Progress, silent
from isoscape.tables import Table, TableSource, write_table
from isoscape.unmix.data.fingerprints import Fingerprints, split_names
from isoscape.unmix.data.positions import Positions, target_positions
from isoscape.unmix.data.reading import read_fingerprints, read_side_table
from isoscape.unmix.inference.checks import check
from isoscape.unmix.inference.estimation import estimate
from isoscape.unmix.inference.models import MixingModel, find_model
from isoscape.unmix.inference.outliers import without_outliers
from isoscape.unmix.inference.regression import columns_of
from isoscape.unmix.inference.sampling import Sampling
from isoscape.unmix.inference.sorting import Correction, correct_sorting, describe_sorting
from isoscape.unmix.inference.space import locate_targets
from isoscape.unmix.questions import (
    ShareQuestions,
    read_known,
    read_sums,
    read_weights,
    with_known_columns,
)
from isoscape.unmix.report import report_sections
from isoscape.unmix.result import Fit, describe_outside
from isoscape.unmix.selection.choices import TracerChoice, default_tracers
from isoscape.unmix.selection.job import read_without
from isoscape.unmix.simulation import simulate_core

_JOB = "unmix fit"
_TABLES = ("shares", "mixing_space", "columns", "groups", "effects", "scores", "slopes")
OUTPUTS = (*(f"{name}.csv" for name in _TABLES), "draws.nc", "report.html", FOLDER)
_DEMO_INPUTS = ("simulated_core.csv", "simulated_truth.csv")
_DEMO_PATCHES = 5  # a river mixes soil from several places in each source


@dataclass(frozen=True, eq=False)
class TargetQuestions:
    """What `fit` is asked beyond each target's own shares.

    Parameters
    ----------
    by
        A column of the targets with a fixed effect, such as the season.
    random
        Columns with random effects. "Site/Storm" nests storms in sites.
    covariate
        Columns of numbers with continuous effects, such as the discharge.
    weight
        A column, such as the load, that weights the mean of the targets in `Fit.groups`.
    combine
        Sums of sources, as in ``{"Surface": ["Crop", "Pasture"]}``.
    known
        A table of true shares to score the fit against, with `sample` and a column per source.
    along
        The column of depth or time that the report draws the shares against.
    """

    by: str | None = None
    random: Sequence[str] | str = ()
    covariate: Sequence[str] | str = ()
    weight: str | None = None
    combine: Mapping[str, Sequence[str] | str] | None = None
    known: TableSource | None = None
    along: str | None = None

    @property
    def effects(self) -> dict[str, Any]:
        """The keywords of `estimate` among them."""
        return {"by": self.by, "random": self.random, "covariate": self.covariate}


def fit(
    table: TableSource | Fingerprints,
    output: PathLike | None = None,
    *,
    tracers: Sequence[str] | str | None = None,
    exclude: Sequence[str] | str = (),
    model: str | MixingModel = "default",
    errors: Mapping[str, float | str] | str | None = None,
    prior: Mapping[str, float] | None = None,
    correct: Mapping[str, str] | None = None,
    questions: TargetQuestions | None = None,
    figures: str | None = None,
    seed: int = 0,
    sampling: Sampling | None = None,
    overwrite: bool = False,
    progress: Progress = silent,
    **options: Any,
) -> Fit:
    """Estimate the share of each source in each target.

    Parameters
    ----------
    table
        A file or DataFrame of sources and targets, or what `read_fingerprints` gives.
    output
        The folder for shares.csv, draws.nc, report.html and the other results, if wanted.
    tracers
        The columns to use. By default they are selected, and `Fit.choice` says why.
    exclude
        Columns that are no tracers.
    model
        The name of a preset, or an `isoscape.unmix.Model`.
    errors
        Measurement SDs by tracer, in its units or as in "5%", or one percentage for all.
    prior
        A Dirichlet weight for each source, by name.
    correct
        The columns of grain "size" and of "organic" matter to correct the sources for.
    questions
        What to ask beyond each target's own shares. Its fields may also be given as keywords.
    figures
        "pdf", "svg" or "png", to save the report's figures in a folder as well.
    seed
        The same seed gives the same result.
    sampling
        How long to sample; by default ``Sampling()``.
    overwrite
        Whether to replace earlier results there.
    progress
        Called with a stage's name, its steps done and its steps in all.
    **options
        The fields of `TargetQuestions`, such as ``by`` and ``combine``; and the keywords of
        `read_fingerprints`, such as ``group``, ``target`` and ``sheet``.

    Returns
    -------
    Fit
        The shares, the draws and what was assumed.

    Raises
    ------
    NotConvergedError
        If the budget of `sampling` runs out. Nothing is written.

    Examples
    --------
    >>> fit = unmix.fit("core/simulated_core.csv")
    >>> list(fit.shares)[:3]
    ['sample', 'source', 'mean']
    """
    model, sampling = find_model(model), sampling or Sampling()
    figures = check_format(figures)
    wanted = replace(
        questions or TargetQuestions(),
        **{it.name: options.pop(it.name) for it in fields(TargetQuestions) if it.name in options},
    )
    data = read_without(table, exclude, **options)
    data = data if errors is None else data.with_errors(errors)
    places = target_positions(data, wanted.along)
    truths = (
        None if wanted.known is None else read_side_table(wanted.known, options.get("encoding"))
    )
    of_shares = _about_shares(wanted, data, truths)
    data, choice, correction = _prepare(data, tracers, _labels(wanted, data), correct or {})
    data = data if truths is None else with_known_columns(truths, data)
    check(data, model)
    space = locate_targets(without_outliers(data) if model.robust else data)
    if outside := describe_outside(space):
        warnings.warn(outside, IsoscapeWarning, stacklevel=2)
    asked: dict[str, Any] = {
        "prior": prior,
        "correction": correction,
        "seed": seed,
        "sampling": sampling,
    }
    asked |= wanted.effects

    def compute() -> Fit:
        posterior = estimate(data, model, **asked, progress=progress)
        return Fit(data, posterior, sampling, space, choice, None, of_shares, correction)

    def write(folder: Path) -> Fit:
        _write(result := compute(), places, folder, progress, figures)
        return result

    if output is None:
        result = compute()
    else:
        made_from = data, model.model_dump_json(), tracers, asked, of_shares, wanted.along, figures
        inputs = [*data.files, *([truths.path] if truths and truths.path else [])]
        with open_output(output, _JOB, OUTPUTS, overwrite=overwrite, inputs=inputs) as folder:
            result = folder.produce(write, lambda: joblib.hash(made_from))
    if unexplained := result.unexplained():
        warnings.warn(unexplained, IsoscapeWarning, stacklevel=2)
    return result


def demo(
    output: PathLike, *, seed: int = 0, overwrite: bool = False, progress: Progress = silent
) -> Fit:
    """Unmix a simulated lake core, and write it with its true shares beside the results.

    Parameters
    ----------
    output
        The folder to write to.
    seed
        The same seed gives the same result.
    overwrite
        Whether to replace earlier results there.
    progress
        Called with a stage's name, its steps done and its steps in all.

    Returns
    -------
    Fit
        The fit, with the true shares.

    Examples
    --------
    >>> unmix.demo("simulated-core").truth.shape[1]
    3
    """
    table, truth = simulate_core(seed, patches=_DEMO_PATCHES)
    data = replace(read_fingerprints(table), name=_DEMO_INPUTS[0])

    def write(folder: Path) -> Fit:
        result = replace(fit(data, tracers=data.tracers, seed=seed, progress=progress), truth=truth)
        for frame, name in zip((table, truth.reset_index()), _DEMO_INPUTS, strict=True):
            write_table(frame, folder / name)
        _write(result, target_positions(data), folder, progress)
        return result

    with open_output(output, _JOB, OUTPUTS + _DEMO_INPUTS, overwrite=overwrite) as folder:
        return folder.produce(write, lambda: f"demo {seed}")


def _about_shares(
    wanted: TargetQuestions, data: Fingerprints, truths: Table | None
) -> ShareQuestions:
    return ShareQuestions(
        read_sums(data, wanted.combine or {}),
        None if wanted.weight is None else read_weights(data, wanted.weight),
        None if truths is None else read_known(truths, data),
    )


def _labels(wanted: TargetQuestions, data: Fingerprints) -> list[str]:
    """The columns that describe the targets, and so are no tracers."""
    plain = [name for name in (wanted.by, wanted.along, wanted.weight) if name]
    return plain + columns_of(data, wanted.random) + columns_of(data, wanted.covariate)


def _prepare(
    data: Fingerprints,
    tracers: Sequence[str] | str | None,
    labels: Sequence[str],
    correct: Mapping[str, str],
) -> tuple[Fingerprints, TracerChoice | None, Correction | None]:
    """Correct the sources and choose the tracers. Columns that label the targets are none."""
    taken = {str(data.detail(name).name) for name in [*labels, *correct.values()]}
    if tracers is None:
        left_out = {name: why for name, why in data.left_out.items() if name not in taken}
        candidates = data.with_tracers(name for name in data.tracers if name not in taken)
        data = candidates.changed(left_out=left_out)
    elif names := split_names(tracers):
        data = data.with_tracers(names)
    else:
        raise IsoscapeError(
            f"No tracer is named; leave out {option('tracers')} to have them selected."
        )
    correction = None
    if correct:
        data, correction = correct_sorting(data, correct)
    notes = [] if correction is None else list(correction.notes)
    notes += describe_sorting(data, {} if correction is None else correction.columns)
    data = data.changed(notes=(*data.notes, *notes))
    choice = default_tracers(data) if tracers is None else None
    data = data if choice is None else data.with_tracers(choice.tracers)
    return data, choice, correction


def _write(
    result: Fit, places: Positions, folder: Path, progress: Progress, figures: str | None = None
) -> None:
    progress("Writing the report", 0, 1)
    sections = report_sections(result, places, Gallery(folder / FOLDER, figures).show)
    draws = result.posterior.to_dataset().assign_attrs(tracers=", ".join(result.data.tracers))
    # Through memory, because HDF5 crashes when the disk fills under it.
    draws.to_netcdf(stored := io.BytesIO(), engine="h5netcdf")  # type: ignore[call-overload]
    write_bytes(folder / "draws.nc", stored.getbuffer())
    for name, table in zip(_TABLES, _tables(result), strict=True):
        if table is not None:
            write_table(table, folder / f"{name}.csv")
    write_report(folder / "report.html", f"Sediment sources: {result.data.name}", sections)
    progress("Writing the report", 1, 1)


def _tables(result: Fit) -> list[pd.DataFrame | None]:
    slopes = None if result.correction is None else result.correction.slopes
    answers = [result.groups, result.effects, result.scores, slopes]
    return [result.shares, result.space.reset_index(), result.columns, *answers]
