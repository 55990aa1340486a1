"""The whole job: read, choose tracers, estimate, flag, and write."""

import io
import warnings
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, fields, replace
from pathlib import Path
from typing import Any

import pandas as pd
import xarray as xr
from xarray.backends.locks import HDF5_LOCK

from isoscape.errors import IsoscapeWarning
from isoscape.export.figures.saving import FOLDER, Gallery, check_format
from isoscape.export.html import write_report
from isoscape.runtime.digests import hash_of
from isoscape.runtime.files import PathLike, write_bytes
from isoscape.runtime.output.folder import open_output
from isoscape.runtime.progress import Progress, silent
from isoscape.tables import Table, TableSource, write_table
from isoscape.unmix.biplots import biplot_tracers
from isoscape.unmix.data.fingerprints import Fingerprints
from isoscape.unmix.data.positions import Positions, target_positions
from isoscape.unmix.data.reading import read_fingerprints, read_side_table, read_without
from isoscape.unmix.inference.estimation import estimate
from isoscape.unmix.inference.models import MixingModel, find_model
from isoscape.unmix.inference.regression import columns_of
from isoscape.unmix.inference.sampling import Sampling
from isoscape.unmix.inference.unsampled import with_unsampled
from isoscape.unmix.limits import describe_outside
from isoscape.unmix.preparation import model_for, prepare
from isoscape.unmix.questions import (
    ShareQuestions,
    read_known,
    read_sums,
    read_weights,
    with_known_columns,
)
from isoscape.unmix.report import report_sections
from isoscape.unmix.result import Fit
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
    correct: Mapping[str, str] | str | None = None,
    unsampled: bool = True,
    questions: TargetQuestions | None = None,
    figures: str | None = None,
    biplots: Sequence[str] | str = (),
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
        The columns of grain "size" and of "organic" matter to correct the sources for. The default
        model finds the first by itself if the targets are sorted, unless this is "none".
    unsampled
        Whether the default model discounts a target's one tracer that does not fit, and gives a
        share "Unsampled" to a target in which several do not.
    questions
        What to ask beyond each target's own shares. Its fields may also be given as keywords.
    figures
        "pdf", "svg" or "png", to save the report's figures in a folder as well.
    biplots
        Tracers to draw against each other in the report, with the targets' names.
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
    model = model_for(data, model)
    places = target_positions(data, wanted.along)
    truths = (
        None if wanted.known is None else read_side_table(wanted.known, options.get("encoding"))
    )
    of_shares = _about_shares(wanted, data, truths)
    apart = of_shares.apart(data.targets.index)
    drawn = biplot_tracers(data, biplots)
    allows = unsampled and model.sources == "predictive"
    ready = prepare(data, model, tracers, _labels(wanted, data), correct, apart, allows, progress)
    data = ready.data if truths is None else with_known_columns(truths, ready.data)
    for message in describe_outside(ready.misfits, allows):
        warnings.warn(message, IsoscapeWarning, stacklevel=2)
    asked: dict[str, Any] = {"prior": prior, "seed": seed, "sampling": sampling, "apart": apart}
    asked |= wanted.effects | {"correction": ready.correction}

    def compute() -> Fit:
        posterior = estimate(ready.fitted, model, **asked, progress=progress)
        posterior = with_unsampled(posterior, ready.misfits) if allows else posterior
        found = ready.misfits, ready.choice, None, of_shares, ready.correction
        return Fit(
            data, posterior, sampling, *found, allows, ready.passed_over, fitted=ready.fitted
        )

    def write(folder: Path) -> Fit:
        _write(result := compute(), places, folder, progress, figures, ready.for_drawing(drawn))
        return result

    if output is None:
        result = compute()
    else:
        shown = wanted.along, figures, drawn
        made_from = data, model.model_dump_json(), tracers, asked, of_shares, allows, shown
        inputs = [*data.files, *([truths.path] if truths and truths.path else [])]
        with open_output(output, _JOB, OUTPUTS, overwrite=overwrite, inputs=inputs) as folder:
            result = folder.produce(write, lambda: hash_of(made_from))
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
    known = None if truths is None else read_known(truths, data)
    asked = ShareQuestions(read_sums(data, wanted.combine or {}), None, known)
    if wanted.weight is None:
        return asked
    weights, notes = read_weights(data, wanted.weight, asked.apart(data.targets.index))
    return replace(asked, weights=weights, notes=notes)


def _labels(wanted: TargetQuestions, data: Fingerprints) -> list[str]:
    """The columns that describe the targets, and so are no tracers."""
    plain = [name for name in (wanted.by, wanted.along, wanted.weight) if name]
    return plain + columns_of(data, wanted.random) + columns_of(data, wanted.covariate)


def _write(
    result: Fit,
    places: Positions,
    folder: Path,
    progress: Progress,
    figures: str | None = None,
    biplots: Fingerprints | None = None,
) -> None:
    progress("Writing the report", 0, 1)
    sections = report_sections(result, places, Gallery(folder / FOLDER, figures).show, biplots)
    _write_draws(result.to_dataset(), folder / "draws.nc")
    for name, table in zip(_TABLES, _tables(result), strict=True):
        if table is not None:
            write_table(table, folder / f"{name}.csv")
    title = "Sources of the dissolved load" if result.data.dissolved else "Sediment sources"
    write_report(folder / "report.html", f"{title}: {result.data.name}", sections)
    progress("Writing the report", 1, 1)


def _write_draws(draws: xr.Dataset, path: Path) -> None:
    """Through memory, because HDF5 crashes when the disk fills under it.

    `to_netcdf`, like a store without a lock, would import dask's cluster to look for one.
    """
    with xr.backends.H5NetCDFStore.open(stored := io.BytesIO(), "w", lock=HDF5_LOCK) as store:
        draws.dump_to_store(store)
    write_bytes(path, stored.getbuffer())


def _tables(result: Fit) -> list[pd.DataFrame | None]:
    slopes = None if result.correction is None else result.correction.slopes
    answers = [result.groups, result.effects, result.scores, slopes]
    return [result.shares, result.space.reset_index(), result.columns, *answers]
