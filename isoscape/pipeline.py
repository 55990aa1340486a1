"""`build`: from a recipe to an isoscape. `write_stack`: from a recipe to its covariates."""

import json
from collections.abc import Mapping
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

import pandas as pd

from isoscape import bedrock
from isoscape.errors import IsoscapeError
from isoscape.evaluation.training import Trained, check_sites, train
from isoscape.export.figures import map_figure, write_figure
from isoscape.export.qgis import write_build_project
from isoscape.export.report import write_build_report
from isoscape.export.scales import Kind
from isoscape.export.stac import write_item
from isoscape.export.style import write_style
from isoscape.files import PathLike, refuse_replacing, write_text
from isoscape.forest import MAPS, Forest
from isoscape.inputs import Inputs, gather
from isoscape.jobs.fingerprint import digest, fingerprint, input_checksums, input_files
from isoscape.jobs.rendering import Rendering, check_chunk
from isoscape.jobs.runner import open_runner
from isoscape.jobs.workspace import only_subfolder, open_workspace
from isoscape.products import Covariates, Isoscape, map_metrics
from isoscape.progress import Progress, silent
from isoscape.recipe import Recipe
from isoscape.stack.catalogue import resolve
from isoscape.stack.model import DEFAULT_CHUNK, Stack
from isoscape.tables import write_table

_STYLED = (*MAPS, "applicability", "unseen_class")
OUTPUTS = (
    *(f"{name}.{suffix}" for name in _STYLED for suffix in ("tif", "qml")),
    *("mean_sd.tif", "distribution.tif", "model.npz", "metrics.json"),
    *("sites.csv", "dropped.csv", "remarks.csv", "unmodelled_geology.csv"),
    *("map.png", "report.html", "isoscape.qgz", "item.json"),
)


@dataclass(frozen=True, eq=False)
class Build:
    """A finished build. `isoscape.open_maps(build.folder)` opens its maps."""

    folder: Path
    inputs: Inputs
    forest: Forest
    sites: pd.DataFrame
    metrics: dict[str, Any]

    @property
    def unmodelled(self) -> pd.DataFrame:
        """The geological units that the bedrock model could not use, with their area."""
        return self.inputs.stack.unmodelled


def build(
    recipe: Recipe | PathLike,
    output: PathLike,
    *,
    workers: int | None = None,
    scheduler: str | None = None,
    chunk: int = DEFAULT_CHUNK,
    overwrite: bool = False,
    progress: Progress = silent,
) -> Build:
    """Make an isoscape in the folder `output`. Called again after a fault, it carries on.

    It runs on `workers` threads, or on the dask cluster at `scheduler`; given neither, on the
    active `distributed.Client`, or else on all cores.
    """
    with (
        open_workspace(output, "build", OUTPUTS, overwrite=overwrite) as workspace,
        open_runner(workers, scheduler) as runner,
    ):
        inputs = gather(recipe, progress=progress)
        stack = inputs.stack
        check_sites(inputs.sites, inputs.covariates, inputs.mapped_points)
        check_chunk(chunk, stack.grid)
        workspace.require_space(Isoscape.disk_bytes(stack.grid, inputs.mapped_km2))
        refuse_replacing(files := input_files(inputs.recipe, stack.raster_files), output, OUTPUTS)
        checksums = input_checksums(files)
        kept = workspace.keep(fingerprint(inputs.recipe, checksums))

        trained = _trained(inputs, kept / "model", runner.cores, progress)
        model = (file.read_bytes() for file in sorted((kept / "model").iterdir()))
        chunks = only_subfolder(kept / "chunks", digest(str(chunk), *model))
        product = Isoscape(trained.forest, trained.applicability)
        counts = Rendering(stack, product, chunk, chunks, workspace.results).run(runner, progress)

        sites = inputs.sites.join(trained.held_out)
        metrics = {**trained.metrics, "map": map_metrics(counts)}
        result = Build(workspace.results, inputs, trained.forest, sites, metrics)
        _describe(result, checksums, progress)
        workspace.publish()
    return replace(result, folder=workspace.output)


def write_stack(
    recipe: Recipe | PathLike,
    output: PathLike,
    *,
    workers: int | None = None,
    scheduler: str | None = None,
    chunk: int = DEFAULT_CHUNK,
    overwrite: bool = False,
    progress: Progress = silent,
) -> Stack:
    """Write each covariate as `<name>.tif` in the folder `output`, the way `build` runs."""
    recipe = resolve(recipe, progress=progress)
    stack = Stack.from_recipe(recipe)
    check_chunk(chunk, stack.grid)
    product = Covariates(stack.names, stack.categorical)
    outputs = [f"{name}.{suffix}" for name in stack.names for suffix in ("tif", "qml")]
    refuse_replacing(files := input_files(recipe, stack.raster_files), output, outputs)
    with (
        open_workspace(output, "stack", outputs, overwrite=overwrite) as workspace,
        open_runner(workers, scheduler) as runner,
    ):
        workspace.require_space(product.disk_bytes(stack.grid))
        checksums = input_checksums(files)
        chunks = workspace.keep(digest(str(chunk), fingerprint(recipe, checksums)))
        Rendering(stack, product, chunk, chunks, workspace.results).run(runner, progress)
        for name in stack.names:
            classes = bedrock.CLASSES if recipe.geology and name == "lithology" else None
            kind: Kind = "classes" if name in stack.categorical else "amount"
            write_style(workspace.results / f"{name}.tif", kind, classes)
        workspace.publish()
    return stack


def _trained(inputs: Inputs, folder: Path, cores: int, progress: Progress) -> Trained:
    """The model of an interrupted run if there is one, else a new one, which is kept."""
    try:
        return Trained.load(folder)
    except IsoscapeError:
        site_table = inputs.sites, inputs.covariates, inputs.categorical, inputs.mapped_points
        trained = train(*site_table, inputs.recipe.model, workers=cores, progress=progress)
        trained.save(folder)
        return trained


def _describe(result: Build, checksums: Mapping[str, str | None], progress: Progress) -> None:
    """Write all that goes with the maps."""
    progress("Writing the report", 0, 1)
    folder, samples = result.folder, result.inputs.samples
    result.forest.save(folder / "model.npz")
    write_text(folder / "metrics.json", json.dumps(result.metrics, indent=2) + "\n")
    write_table(result.sites, folder / "sites.csv")
    write_table(samples.dropped, folder / "dropped.csv")
    write_table(samples.remarks, folder / "remarks.csv")
    write_table(result.unmodelled, folder / "unmodelled_geology.csv")
    write_figure(folder / "map.png", map_figure(folder, result.sites))
    write_build_report(result)
    write_build_project(folder)
    write_item(folder, result.inputs.recipe, checksums)
    progress("Writing the report", 1, 1)
