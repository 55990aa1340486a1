"""`build`: from a recipe to an isoscape. `write_stack`: from a recipe to its covariates."""

import json
from collections.abc import Mapping
from dataclasses import dataclass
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
from isoscape.files import PathLike, write_text
from isoscape.forest import MAPS, Forest
from isoscape.inputs import Inputs, gather
from isoscape.jobs.fingerprint import fingerprint, input_checksums, input_files
from isoscape.jobs.rendering import Rendering, check_chunk
from isoscape.jobs.runner import open_runner
from isoscape.products import Covariates, Isoscape, map_metrics
from isoscape.progress import Progress, silent
from isoscape.recipe import Recipe
from isoscape.runtime.digests import digest
from isoscape.runtime.output import only_subfolder, open_output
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
        open_output(output, "build", OUTPUTS, overwrite=overwrite) as folder,
        open_runner(workers, scheduler) as runner,
    ):
        inputs = gather(recipe, progress=progress)
        stack = inputs.stack
        check_sites(inputs.sites, inputs.covariates, inputs.mapped_points)
        check_chunk(chunk, stack.grid)
        folder.require_space(Isoscape.disk_bytes(stack.grid, inputs.mapped_km2))
        folder.protect(files := input_files(inputs.recipe, stack.raster_files))
        checksums = input_checksums(files)
        made_from = fingerprint(inputs.recipe, checksums)

        def write(results: Path) -> tuple[Forest, pd.DataFrame, dict[str, Any]]:
            kept = folder.keep(made_from)
            trained = _trained(inputs, kept / "model", runner.cores, progress)
            model = (file.read_bytes() for file in sorted((kept / "model").iterdir()))
            chunks = only_subfolder(kept / "chunks", digest(str(chunk), *model))
            product = Isoscape(trained.forest, trained.applicability)
            counts = Rendering(stack, product, chunk, chunks, results).run(runner, progress)
            metrics = {**trained.metrics, "map": map_metrics(counts)}
            found = trained.forest, inputs.sites.join(trained.held_out), metrics
            _describe(Build(results, inputs, *found), checksums, progress)
            return found

        return Build(folder.path, inputs, *folder.produce(write, lambda: made_from))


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
    outputs = [*product.rasters, *(Path(name).with_suffix(".qml").name for name in product.rasters)]
    files = input_files(recipe, stack.raster_files)
    with (
        open_output(output, "stack", outputs, overwrite=overwrite, inputs=files) as folder,
        open_runner(workers, scheduler) as runner,
    ):
        folder.require_space(product.disk_bytes(stack.grid))
        made_from = fingerprint(recipe, input_checksums(files))

        def write(results: Path) -> None:
            chunks = folder.keep(digest(str(chunk), made_from))
            Rendering(stack, product, chunk, chunks, results).run(runner, progress)
            for name, file in zip(stack.names, product.rasters, strict=True):
                classes = bedrock.CLASSES if recipe.geology and name == "lithology" else None
                kind: Kind = "classes" if name in stack.categorical else "amount"
                write_style(results / file, kind, classes)

        folder.produce(write, lambda: made_from)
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
