"""The catalogue's tables of samples, their surveys' publications, and where their sites lie."""

from threading import Lock

import pandas as pd
from cachetools import LRUCache, cached

from isoscape.catalogue.cache import download_path
from isoscape.catalogue.cached_files import cached_file_of
from isoscape.catalogue.network.downloads import is_cached
from isoscape.isotopes import Quantity
from isoscape.recipe import Recipe, SamplesSpec
from isoscape.recipe.entries import Entry, entries, find_entry
from isoscape.runtime.progress import Progress, silent
from isoscape.runtime.storage.addresses import Location, size_of
from isoscape.runtime.storage.memory import content_checksum
from isoscape.samples.pooling import (
    is_background,
    just_outside,
    read_listed,
    table_content,
)
from isoscape.tables import read_table

_FIRST_SHEET = "Database"
"""The sheet of the compilation that is read when none is named."""


def local_table(spec: SamplesSpec, recipe: Recipe, progress: Progress) -> SamplesSpec:
    """The table with its file on this machine."""
    if not spec.catalogue:
        return spec
    entry, path = find_entry(spec.catalogue), cached_file_of(spec, recipe).make(progress)
    local = spec.model_copy(update={"catalogue": None, "path": path})
    return _with_citations(local, entry, download_path(entry)) if is_cached(entry) else local


def recognised(spec: SamplesSpec) -> SamplesSpec:
    """A user's own copy of an entry's file, with what the catalogue knows of it."""
    for entry in entries().values():
        if (
            entry.kind == "samples"
            and entry.read.get("sheet", "") == (spec.sheet or _FIRST_SHEET)
            and isinstance(spec.path, Location)
            and entry.bytes == size_of(spec.path)
            and entry.sha256 == content_checksum(spec.path)
        ):
            known = {"exclude": entry.read.get("exclude", {}) | spec.exclude}
            known |= {"credit": spec.credit or entry.credit}
            return _with_citations(spec.model_copy(update=known), entry, spec.path)
    return spec


def far_sites(recipe: Recipe) -> pd.DataFrame | None:
    """The `lon` and `lat` of the samples that the region's own layers may not reach, if any.

    All of a background's count, so every recipe with that background shares its downloads.
    """
    places = []
    for key, spec in recipe.sample_tables.items():
        table = local_table(spec, recipe, silent)
        table = recognised(table) if is_background(key) else table
        rows = _places(key, table, recipe.quantity)
        places.append(rows if is_background(key) else just_outside(rows, recipe.region.bounds))
    return pd.concat(places) if any(map(len, places)) else None


@cached(LRUCache(8), table_content, Lock())
def _places(key: str, spec: SamplesSpec, quantity: Quantity) -> pd.DataFrame:
    return read_listed(key, spec, quantity).rows[["lon", "lat"]]


def _with_citations(spec: SamplesSpec, entry: Entry, workbook: Location) -> SamplesSpec:
    if not entry.citations_sheet or spec.survey not in (None, entry.read.get("survey")):
        return spec
    listed = read_table(workbook, entry.citations_sheet).frame
    wanted = entry.subset and {str(number) for number in entry.subset.references}
    citations = {
        survey: " ".join(text.split())
        for survey, text in listed.iloc[:, :2].itertuples(index=False)
        if survey and text and (not wanted or survey in wanted)
    }
    return spec.model_copy(update={"citations": citations | (spec.citations or {})})
