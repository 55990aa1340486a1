"""`build`: from a recipe to an isoscape."""

import json
from collections.abc import Mapping
from contextlib import AbstractContextManager, suppress
from pathlib import Path
from typing import Any

import pandas as pd

from isoscape.catalogue.recipes import find_recipe
from isoscape.errors import IsoscapeError
from isoscape.evaluation.model import Model
from isoscape.evaluation.sites import check_sites
from isoscape.export.figures.scales import Scale
from isoscape.formats import layout
from isoscape.mapping.bucket import Bucket, open_bucket
from isoscape.mapping.chunked_writing import ChunkedWriter, check_chunk, tried
from isoscape.mapping.inputs import Inputs, gather
from isoscape.mapping.provenance import (
    Source,
    check_unchanged,
    fingerprint,
    input_checksums,
    input_files,
)
from isoscape.mapping.raster_sets import Isoscape, map_metrics
from isoscape.mapping.reporting.figures import Drawings, draw_figures
from isoscape.mapping.reporting.project import is_own_style, scales_of, write_build_project
from isoscape.mapping.reporting.report import write_build_report
from isoscape.mapping.reporting.stac import write_item
from isoscape.mapping.result import Build
from isoscape.recipe import Recipe
from isoscape.recipe.reading import with_storage_options
from isoscape.runtime.digests import checksum, digest
from isoscape.runtime.files import PathLike, write_bytes, write_text
from isoscape.runtime.output.folder import OutputFolder, open_output
from isoscape.runtime.output.kept import Kept
from isoscape.runtime.parallel import DEFAULT_CHUNK, count_cores
from isoscape.runtime.progress import Progress, silent
from isoscape.runtime.runner import Runner, Threads, open_runner
from isoscape.runtime.storage.addresses import Address, Location, StorageOptions, location
from isoscape.stack.legend import write_legend
from isoscape.tables import write_table


def build(
    recipe: Recipe | PathLike,
    output: PathLike | Address,
    *,
    workers: int | None = None,
    scheduler: str | None = None,
    chunk: int = DEFAULT_CHUNK,
    overwrite: bool = False,
    storage_options: StorageOptions = None,
    progress: Progress = silent,
) -> Build:
    """Make an isoscape in the folder `output`. Called again after a fault, it carries on.

    It runs on `workers` threads, or on the dask cluster at `scheduler`; given neither, on the
    active `distributed.Client`, or else on all cores.

    Parameters
    ----------
    recipe
        A recipe's file, the name of one in the catalogue, or a `Recipe`.
    output
        The folder to write to, on this machine or at ``s3://`` or ``gs://``.
    workers
        How many cores to use; by default all. The result does not depend on it.
    scheduler
        The address of a dask cluster to run on. By default the active ``distributed.Client``, if
        there is one.
    chunk
        The side of a chunk, in cells. It changes no value.
    overwrite
        Whether to replace earlier results there.
    storage_options
        fsspec's options, such as keys, for the output and for the inputs in that kind of store.
    progress
        Called with a stage's name, its steps done and its steps in all.

    Returns
    -------
    Build
        The model, the sites, the scores and the maps.

    Examples
    --------
    >>> build = isoscape.build("demo/inputs/recipe.toml", "map")
    >>> build.metrics["spatial"]["coverage95"] > 0.8
    True
    """
    place = location(output, storage_options)
    recipe = with_storage_options(find_recipe(recipe), place, storage_options)
    with _open(place, overwrite, progress) as folder, open_runner(workers, scheduler) as runner:
        inputs = gather(recipe, progress=progress)
        stack = inputs.stack
        check_sites(inputs.sites, inputs.quantity, inputs.covariates, inputs.mapped_points)
        check_chunk(chunk, stack.grid)
        folder.require_space(Isoscape.disk_bytes(stack.grid, inputs.mapped_km2, chunk))
        folder.protect(files := input_files(inputs.recipe, stack.raster_files))
        checksums = input_checksums(files)
        made_from = fingerprint(inputs.recipe, checksums)

        def write(results: Path) -> tuple[Model, pd.DataFrame, dict[str, Any]]:
            kept = folder.keep(made_from)
            finisher = Threads(count_cores(workers)) if kept.twin else None
            with tried(runner, stack, kept) as ready:
                model = _fitted(inputs, kept, ready, progress)
                chunks = kept.only(digest(str(chunk), checksum(kept.folder / layout.MODEL)))
                product = Isoscape(model.forest_, model.applicability_)
                writer = ChunkedWriter(stack, product, chunk, chunks, results)
                written = writer.run(ready, progress, finisher)
            check_unchanged(stack.raster_files)
            folder.crc32.update(written.crc32)
            metrics = {**model.metrics_, "map": map_metrics(written.counts)}
            write_bytes(results / layout.MODEL, (kept.folder / layout.MODEL).read_bytes())
            found = model, inputs.sites.join(model.held_out_), metrics
            result = Build(results, inputs, *found)
            scales = scales_of(results, inputs.quantity)
            drawn = draw_figures(result, scales, finisher or runner, progress)
            _describe(result, drawn, scales, checksums, written.sha256, progress)
            return found

        return Build(folder.path, inputs, *folder.produce(write, lambda: made_from))


def _open(
    place: Location, overwrite: bool, progress: Progress
) -> AbstractContextManager[OutputFolder | Bucket]:
    if isinstance(place, Address):
        return open_bucket(place, overwrite=overwrite, progress=progress)
    return open_output(place, "build", layout.FILES, overwrite=overwrite, is_untouched=is_own_style)


def _fitted(inputs: Inputs, kept: Kept, runner: Runner, progress: Progress) -> Model:
    """The model of an interrupted run if there is one, else a new one, which is kept."""
    kept.restore()
    path = kept.folder / layout.MODEL
    with suppress(IsoscapeError):
        return Model.load(path)
    sites = inputs.sites
    model = Model.from_spec(
        inputs.recipe.model, categorical=inputs.categorical, isotope=inputs.recipe.isotope
    )
    model.fit(
        sites[list(inputs.covariates)],
        inputs.values,
        lon=sites["lon"],
        lat=sites["lat"],
        mapped_points=inputs.mapped_points,
        survey=sites["survey"],
        background=sites["background"],
        cell_km=inputs.stack.grid.cell_km,
        runner=runner,
        progress=progress,
    )
    model.save(path, overwrite=True)
    kept.save(path)
    return model


def _describe(
    result: Build,
    drawn: Drawings,
    scales: dict[str, Scale],
    checksums: Mapping[Source, str | None],
    rasters: Mapping[str, str],
    progress: Progress,
) -> None:
    """Write all that goes with the maps."""
    progress("Writing the report", 0, 1)
    folder, samples = Path(result), result.inputs.samples
    write_text(folder / layout.METRICS, json.dumps(result.metrics, indent=2) + "\n")
    write_table(result.sites, folder / layout.SITES)
    write_table(samples.dropped, folder / layout.DROPPED)
    write_table(samples.remarks, folder / layout.REMARKS)
    write_table(samples.columns, folder / layout.COLUMNS)
    write_legend(result.inputs.stack.legend, folder / layout.LEGEND)
    write_table(result.unmodelled, folder / layout.UNMODELLED)
    write_bytes(folder / layout.PICTURE, drawn["print"])
    write_build_report(result, drawn)
    write_build_project(folder, result.quantity, scales, result.inputs.recipe.as_given())
    write_item(folder, result.inputs.recipe.as_given(), checksums, scales["mean"], rasters)
    progress("Writing the report", 1, 1)
