"""From a recipe with catalogue entries to one with local files."""

import os
import shutil
import warnings
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import TypeVar

from isoscape import bedrock
from isoscape.catalogue import dating, macrostrat
from isoscape.catalogue.area import area_of
from isoscape.catalogue.cache import cache_folder, download_path, prepared_path
from isoscape.catalogue.cached_files import (
    Download,
    cached_file_of,
    is_cut_to_area,
    make_once,
    unknown_download,
)
from isoscape.catalogue.downloads import by_hand, is_cached
from isoscape.catalogue.polygons import NoUnitsError
from isoscape.catalogue.sample_tables import far_sites, local_table
from isoscape.degrees import Places
from isoscape.errors import IsoscapeError, IsoscapeWarning
from isoscape.grid import Grid
from isoscape.recipe import (
    GeologySpec,
    LayerSpec,
    MapSpec,
    Recipe,
    RegionSpec,
    SourceSpec,
)
from isoscape.recipe.entries import find_entry
from isoscape.recipe.specs import SampleTables
from isoscape.runtime.files import show_bytes
from isoscape.runtime.progress import Progress
from isoscape.samples import Samples
from isoscape.samples.pooling import combined, counted_once, read_listed, read_tables, within_region
from isoscape.stack.assembly import file_layer
from isoscape.stack.raster import RasterSource
from isoscape.stack.vector import read_features

_Spec = TypeVar("_Spec", bound=LayerSpec)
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
    tables = {
        "samples": _local_tables(recipe.samples, recipe, progress),
        "background": _local_tables(recipe.background, recipe, progress),
    }
    sites = far_sites(recipe)
    return recipe.model_copy(
        update={
            **tables,
            "region": _local_region(recipe, progress),
            "geology": recipe.geology and _local_geology(recipe.geology, recipe, sites, progress),
            "covariates": {
                name: _local_layer(spec, recipe, sites, progress)
                for name, spec in recipe.covariates.items()
            },
        }
    )


def pending(recipe: Recipe) -> list[Download]:
    """What is not in the cache yet, a file that serves several entries only once."""
    layers = [spec for _, spec in _maps(recipe)] + list(recipe.covariates.values())
    specs = (_mask(recipe), *recipe.sample_tables.values(), *layers)
    files = [cached_file_of(spec, recipe) for spec in specs if spec and spec.catalogue]
    downloads = {download_path(it.entry): it.download for it in files if it.download}
    for far in _far_downloads(recipe, layers):
        near = downloads.get(path := download_path(far.entry))
        before = (near.bytes or 0) if near else 0
        downloads[path] = Download(far.entry, far.bytes and far.bytes + before)
    return list(downloads.values())


def _far_downloads(recipe: Recipe, layers: Sequence[SourceSpec]) -> Iterator[Download]:
    """The tiles and windows around the sites beyond the region."""
    named = [(spec, find_entry(spec.catalogue)) for spec in layers if spec.catalogue]
    parts = [(it, entry) for it, entry in named if entry.access in ("tiles", "window")]
    tables = [it for it in recipe.sample_tables.values() if it.catalogue]
    if any(cached_file_of(spec, recipe).download for spec in tables):
        unknown = (entry for _, entry in parts if recipe.background and not is_cached(entry))
        yield from map(unknown_download, unknown)
    elif parts and (sites := far_sites(recipe)) is not None:
        yield from filter(None, (cached_file_of(it, recipe, sites).download for it, _ in parts))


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
    for key, table in recipe.background_tables.items():
        if not table.catalogue:
            read_listed(key, table)
    specs = {key: table for key, table in recipe.own_tables.items() if not table.catalogue}
    tables = within_region(read_tables(specs), recipe.region.bounds)
    grid = Grid.from_bounds(recipe.region.bounds, recipe.region.resolution, recipe.region.crs)
    for name, spec in recipe.covariates.items():
        if spec.path and not spec.catalogue:
            file_layer(RasterSource.open(name, spec), recipe, grid)
    # A box of no size: the file's CRS and columns are checked, and next to nothing is read.
    corner = recipe.region.bounds[:2] * 2
    if recipe.region.mask:
        read_features("region.mask", recipe.region.mask, corner)
    for key, own in _maps(recipe):
        if not own.catalogue:
            read_features(key, own.path, corner, layer=own.layer, crs=own.crs, columns=own.columns)
    return combined(counted_once(tables)) if tables else None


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


def _local(spec: _Spec, recipe: Recipe, progress: Progress, sites: Places = None) -> _Spec:
    if not spec.catalogue:
        return spec
    path = cached_file_of(spec, recipe, sites).make(progress)
    return spec.model_copy(update={"catalogue": None, "path": path})


def _local_tables(
    tables: SampleTables | None, recipe: Recipe, progress: Progress
) -> SampleTables | None:
    if isinstance(tables, tuple):
        return tuple(local_table(spec, recipe, progress) for spec in tables)
    return tables and local_table(tables, recipe, progress)


def _local_layer(spec: _Spec, recipe: Recipe, sites: Places, progress: Progress) -> _Spec:
    near = _local(spec, recipe, progress)
    if sites is None or not spec.catalogue or not is_cut_to_area(find_entry(spec.catalogue)):
        return near
    return near.with_elsewhere(_local(spec, recipe, progress, sites))


def _local_region(recipe: Recipe, progress: Progress) -> RegionSpec:
    if not (spec := _mask(recipe)):
        return recipe.region
    mask = cached_file_of(spec, recipe).make(progress)
    return recipe.region.model_copy(update={"mask_catalogue": None, "mask": mask})


def _local_map(spec: _Map, recipe: Recipe, sites: Places, progress: Progress) -> _Map:
    local = _local(spec, recipe, progress, sites)
    if spec.zoom is None:
        return local
    maps = macrostrat.credit_maps(local.path, spec.zoom if sites is None else 0)
    return local.model_copy(update={"zoom": None, "credit": f"{spec.credit}, {maps}"})


def _local_geology(spec: GeologySpec, recipe: Recipe, sites: Places, progress: Progress) -> MapSpec:
    near = _geology_at(spec, recipe, None, progress)
    if sites is None or not (spec.zoom is not None or spec.dated):
        return near
    try:
        far = _geology_at(spec, recipe, sites, progress)
    except NoUnitsError:
        # A map of the region alone: the sites that it lacks are listed as dropped.
        return near
    maps = str(far.credit).removeprefix(f"{spec.credit}, ")
    credit = f"{str(near.credit).rstrip('.')}. For the background: {maps}"
    return near.model_copy(update={"credit": credit}).with_elsewhere(far)


def _geology_at(spec: GeologySpec, recipe: Recipe, sites: Places, progress: Progress) -> MapSpec:
    undated = _local_map(spec, recipe, sites, progress)
    if spec.dated is None:
        return undated
    dated = _local_map(spec.dated, recipe, sites, progress)
    area = area_of(recipe, spec.fill_km, sites)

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
