"""The whole job: read, choose tracers, estimate, flag, and write."""

import io
import warnings
from collections.abc import Mapping, Sequence
from dataclasses import replace
from pathlib import Path

import joblib

from isoscape.errors import IsoscapeError, IsoscapeWarning, option
from isoscape.export.html import write_report
from isoscape.runtime.files import PathLike, write_bytes
from isoscape.runtime.output import open_output
from isoscape.runtime.progress import Progress, silent
from isoscape.tables import TableSource, write_table
from isoscape.unmix.data.fingerprints import Fingerprints
from isoscape.unmix.data.positions import Positions, target_positions
from isoscape.unmix.data.reading import read_fingerprints
from isoscape.unmix.inference.checks import check
from isoscape.unmix.inference.estimation import estimate
from isoscape.unmix.inference.models import Model, find_model
from isoscape.unmix.inference.sampling import Sampling
from isoscape.unmix.inference.space import locate_targets
from isoscape.unmix.report import report_sections
from isoscape.unmix.result import Fit, describe_outside
from isoscape.unmix.selection.choices import TracerChoice, default_tracers
from isoscape.unmix.simulation import simulate_core

_JOB = "unmix fit"
OUTPUTS = ("shares.csv", "mixing_space.csv", "draws.nc", "report.html")
_DEMO_INPUTS = ("simulated_core.csv", "simulated_truth.csv")


def fit(
    table: TableSource | Fingerprints,
    output: PathLike | None = None,
    *,
    group: str | None = None,
    target: str | None = None,
    tracers: Sequence[str] | str | None = None,
    model: str | Model = "default",
    errors: Mapping[str, float | str] | str | None = None,
    prior: Mapping[str, float] | None = None,
    by: str | None = None,
    along: str | None = None,
    seed: int = 0,
    sampling: Sampling | None = None,
    overwrite: bool = False,
    progress: Progress = silent,
) -> Fit:
    """Estimate the share of each source in each target.

    Parameters
    ----------
    table
        A file or DataFrame of sources and targets, or what `read_fingerprints` gives.
    output
        The folder for shares.csv, mixing_space.csv, draws.nc and report.html, if wanted.
    group, target
        The column that names each row's source, and its label for the targets.
    tracers
        The columns to use. By default they are selected, and `Fit.choice` says why.
    model
        The name of a preset, or an `isoscape.unmix.Model`.
    errors
        Measurement SDs by tracer, in its units or as in "5%", or one percentage for all.
    prior
        A Dirichlet weight for each source, by name.
    by
        A column whose levels are replicates with one set of shares, in MixSIAR's joint models.
    along
        The column of depth or time that the report draws the shares against.
    seed
        The same seed gives the same result.
    sampling
        How long to sample; by default ``Sampling()``.
    overwrite
        Whether to replace earlier results there.
    progress
        Called with a stage's name, its steps done and its steps in all.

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
    if not isinstance(table, Fingerprints):
        table = read_fingerprints(table, group=group, target=target)
    data = table if errors is None else table.with_errors(errors)
    places = target_positions(data, along)
    data, choice = _choose_tracers(data, tracers, [name for name in (by, along) if name])
    check(data, model)
    space = locate_targets(data)
    if outside := describe_outside(space):
        warnings.warn(outside, IsoscapeWarning, stacklevel=2)

    def compute() -> Fit:
        posterior = estimate(
            data, model, prior=prior, by=by, seed=seed, sampling=sampling, progress=progress
        )
        return Fit(data, posterior, sampling, space, choice)

    def write(folder: Path) -> Fit:
        _write(result := compute(), places, folder, progress)
        return result

    if output is None:
        result = compute()
    else:
        asked = data, model.model_dump_json(), tracers, prior, by, along, seed, sampling
        made_from = joblib.hash(asked)
        with open_output(output, _JOB, OUTPUTS, overwrite=overwrite, inputs=data.files) as folder:
            result = folder.produce(write, lambda: made_from)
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
    table, truth = simulate_core(seed)
    data = replace(read_fingerprints(table), name=_DEMO_INPUTS[0])

    def write(folder: Path) -> Fit:
        result = replace(fit(data, tracers=data.tracers, seed=seed, progress=progress), truth=truth)
        for frame, name in zip((table, truth.reset_index()), _DEMO_INPUTS, strict=True):
            write_table(frame, folder / name)
        _write(result, target_positions(data), folder, progress)
        return result

    with open_output(output, _JOB, OUTPUTS + _DEMO_INPUTS, overwrite=overwrite) as folder:
        return folder.produce(write, lambda: f"demo {seed}")


def _choose_tracers(
    data: Fingerprints, tracers: Sequence[str] | str | None, labels: Sequence[str]
) -> tuple[Fingerprints, TracerChoice | None]:
    if tracers is not None:
        names = tracers.split(",") if isinstance(tracers, str) else tracers
        if not (names := [name for name in names if name.strip()]):
            raise IsoscapeError(
                f"{option('tracers')} names no tracer; leave it out to have them selected."
            )
        return data.with_tracers(names), None
    taken = {data.detail(name).name for name in labels}
    choice = default_tracers(data.with_tracers(x for x in data.tracers if x not in taken))
    left_out = {name: why for name, why in data.left_out.items() if name not in taken}
    return replace(data.with_tracers(choice.tracers), left_out=left_out), choice


def _write(result: Fit, places: Positions, folder: Path, progress: Progress) -> None:
    progress("Writing the report", 0, 1)
    sections = report_sections(result, places)
    draws = result.posterior.to_dataset().assign_attrs(tracers=", ".join(result.data.tracers))
    # Through memory, because HDF5 crashes when the disk fills under it.
    draws.to_netcdf(stored := io.BytesIO(), engine="h5netcdf")  # type: ignore[call-overload]
    write_bytes(folder / "draws.nc", stored.getbuffer())
    write_table(result.space.reset_index(), folder / "mixing_space.csv")
    write_table(result.shares, folder / "shares.csv")
    write_report(folder / "report.html", f"Sediment sources: {result.data.name}", sections)
    progress("Writing the report", 1, 1)
