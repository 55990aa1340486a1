"""From a recipe with catalogue entries to one with local files."""

import os
import shutil
import warnings
from collections.abc import Iterator
from pathlib import Path
from typing import TypeVar

from isoscape import bedrock
from isoscape.catalogue import dating, macrostrat
from isoscape.catalogue.area import area_of
from isoscape.catalogue.cache import cache_folder, download_path, prepared_path
from isoscape.catalogue.cached_files import Download, cached_file_of, make_once
from isoscape.catalogue.downloads import by_hand
from isoscape.errors import IsoscapeError, IsoscapeWarning
from isoscape.recipe import (
    GeologySpec,
    MapSpec,
    Recipe,
    RegionSpec,
    SourceSpec,
)
from isoscape.runtime.files import show_bytes
from isoscape.runtime.progress import Progress
from isoscape.samples import Samples, read_samples
from isoscape.stack.raster import RasterSource
from isoscape.stack.vector import read_features

_Spec = TypeVar("_Spec", bound=SourceSpec)
_Map = TypeVar("_Map", bound=MapSpec)


def localise(recipe: Recipe, progress: Progress) -> Recipe:
    """Fetch and prepare all that the recipe names."""
    if downloads := pending(recipe):
        check_own_files(recipe)
        if found := obstacles(downloads):
            raise IsoscapeError(" ".join(found))
        for notice in restrictions(downloads):
            warnings.warn(notice, IsoscapeWarning, stacklevel=1)
        progress(f"To download into {cache_folder()}: {summary(downloads)}", 1, 1)
    return recipe.model_copy(
        update={
            "region": _local_region(recipe, progress),
            "samples": recipe.samples and _local(recipe.samples, recipe, progress),
            "geology": recipe.geology and _local_geology(recipe.geology, recipe, progress),
            "covariates": {
                name: _local(spec, recipe, progress) for name, spec in recipe.covariates.items()
            },
        }
    )


def pending(recipe: Recipe) -> list[Download]:
    """What is not in the cache yet, a file that serves several entries only once."""
    maps = (spec for _, spec in _maps(recipe))
    specs = (_mask(recipe), recipe.samples, *maps, *recipe.covariates.values())
    files = [cached_file_of(spec, recipe) for spec in specs if spec and spec.catalogue]
    downloads = [file.download for file in files if file.download]
    return list({download_path(download.entry): download for download in downloads}.values())


def summary(downloads: list[Download]) -> str:
    """The downloads' size, in words."""
    unknown = sum(download.bytes is None for download in downloads)
    size = f"about {show_bytes(sum(download.bytes or 0 for download in downloads))}"
    count = f"{len(downloads)} source file{'s' * (len(downloads) > 1)}"
    if unknown == len(downloads):
        return f"{count} of unknown size"
    return f"{count}, {size}" + (f" and {unknown} of unknown size" if unknown else "")


def restrictions(downloads: list[Download]) -> list[str]:
    """For each limit that a licence sets, a sentence that names the downloads under it."""
    names: dict[str, list[str]] = {}
    for entry in (download.entry for download in downloads if download.entry.restriction):
        names.setdefault(entry.restriction, []).append(entry.name)
    return [f"Licence of {', '.join(under)}: {limit}." for limit, under in names.items()]


def obstacles(downloads: list[Download]) -> list[str]:
    """What the user has to do before the downloads can succeed."""
    found = [by_hand(it.entry) for it in downloads if it.entry.access == "manual"]
    cache, needed = cache_folder(), sum(download.disk_bytes for download in downloads)
    existing = next(folder for folder in (cache, *cache.parents) if folder.exists())
    if not existing.is_dir() or not os.access(existing, os.W_OK):
        found.append(f"The cache {cache} cannot be written; set ISOSCAPE_DATA to another folder.")
    elif needed > (free := shutil.disk_usage(existing).free):
        found.append(
            f"The downloads need about {show_bytes(needed)} in {cache}, which has "
            f"{show_bytes(free)} free; set ISOSCAPE_DATA to a folder with more room."
        )
    return found


def check_own_files(recipe: Recipe) -> Samples | None:
    """Stop at a fault in the user's own files, before a long download. Returns their samples."""
    _check_derived(recipe)
    samples = None
    if recipe.samples and not recipe.samples.catalogue:
        samples = read_samples(recipe.samples).within(recipe.region.bounds)
    for name, spec in recipe.covariates.items():
        if spec.path and not spec.catalogue:
            RasterSource.open(name, spec)
    # A box of no size: the file's CRS and columns are checked, and next to nothing is read.
    corner = recipe.region.bounds[:2] * 2
    if recipe.region.mask:
        read_features("region.mask", recipe.region.mask, corner)
    for key, own in _maps(recipe):
        if not own.catalogue:
            read_features(key, own.path, corner, layer=own.layer, crs=own.crs, columns=own.columns)
    return samples


def _check_derived(recipe: Recipe) -> None:
    layers = [*(bedrock.LAYERS if recipe.geology else ()), *recipe.covariates]
    for name, spec in recipe.covariates.items():
        if unknown := [needed for needed in spec.inputs if needed not in layers]:
            raise IsoscapeError(
                f"covariates.{name}: {unknown[0]!r} is not a layer; those are {', '.join(layers)}."
            )


def _maps(recipe: Recipe) -> Iterator[tuple[str, MapSpec]]:
    if recipe.geology:
        yield "geology", recipe.geology
        if recipe.geology.dated:
            yield "geology.dated", recipe.geology.dated


def _mask(recipe: Recipe) -> SourceSpec | None:
    name = recipe.region.mask_catalogue
    return SourceSpec.model_construct(catalogue=name) if name else None


def _local(spec: _Spec, recipe: Recipe, progress: Progress) -> _Spec:
    if not spec.catalogue:
        return spec
    path = cached_file_of(spec, recipe).make(progress)
    return spec.model_copy(update={"catalogue": None, "path": path})


def _local_region(recipe: Recipe, progress: Progress) -> RegionSpec:
    if not (spec := _mask(recipe)):
        return recipe.region
    mask = cached_file_of(spec, recipe).make(progress)
    return recipe.region.model_copy(update={"mask_catalogue": None, "mask": mask})


def _local_map(spec: _Map, recipe: Recipe, progress: Progress) -> _Map:
    local = _local(spec, recipe, progress)
    if spec.zoom is None:
        return local
    credit = f"{spec.credit}, {macrostrat.credit_maps(local.path, spec.zoom)}"
    return local.model_copy(update={"zoom": None, "credit": credit})


def _local_geology(spec: GeologySpec, recipe: Recipe, progress: Progress) -> MapSpec:
    undated = _local_map(spec, recipe, progress)
    if spec.dated is None:
        return undated
    dated, area = _local_map(spec.dated, recipe, progress), area_of(recipe, spec.fill_km)

    def write(target: Path, progress: Progress) -> None:
        progress("Dating the geology", 0, 1)
        dating.combine(undated, dated, area, target)
        progress("Dating the geology", 1, 1)

    path = prepared_path(
        "dated", ".gpkg", _identity(undated), _identity(dated), area, dating.VERSION
    )
    make_once(path, write, progress)
    credits = [it.credit or it.path.name for it in (undated, dated)]
    return undated.model_copy(update={"dated": dated}).combined(
        path=path,
        lithology=tuple(dating.lithology_columns(spec)),
        min_age=dating.AGES[0],
        max_age=dating.AGES[1],
        credit=f"{credits[0]}. Dated by: {credits[1]}. {dating.credit_ages(path)}.",
    )


def _identity(spec: MapSpec) -> tuple[object, ...]:
    """All that changes when a map does. A shapefile or a geodatabase is many files."""
    path = spec.path
    siblings = (file for file in path.parent.iterdir() if file.stem == path.stem)
    files = sorted(path.rglob("*") if path.is_dir() else siblings)
    stamps = [(file.name, file.stat().st_size, file.stat().st_mtime_ns) for file in files]
    columns = spec.lithology, spec.mixed, spec.min_age, spec.max_age, spec.age
    return str(path), stamps, spec.layer, spec.crs, columns
