"""Natural Earth's land, borders, rivers, lakes and towns, which no job needs and all can show."""

import logging
import time
from contextlib import suppress
from functools import lru_cache
from pathlib import Path

import geopandas
import numpy as np
import pandas as pd
from pyogrio.errors import DataLayerError, DataSourceError

from isoscape.catalogue.cache import cache_folder, prepared_path
from isoscape.errors import IsoscapeError
from isoscape.recipe.entries import Entry, find_entry
from isoscape.runtime.files import show_bytes
from isoscape.runtime.progress import Progress, silent
from isoscape.runtime.vectors import readable, writable

KINDS = ("land", "lakes", "rivers", "borders", "towns")
ABSENT = "Maps have no borders, rivers or towns, since Natural Earth could not be downloaded."

_PATIENCE_SECONDS, _REST_SECONDS = 3, 3600
"""A figure waits so long for an answer. After a failure, no job asks again for so long."""
_LOG = logging.getLogger(__name__)


def fetch_base_map(*, insist: bool = False) -> bool:
    """Whether the cache has the layers now. To `insist` is to ask even soon after a failure."""
    if _prepared().exists():
        return True
    # These take a second to import, and most jobs find the file.
    from isoscape.catalogue.cached_files import make_once
    from isoscape.catalogue.network.downloads import is_cached
    from isoscape.catalogue.network.web import Fault, ask

    failed = cache_folder() / "prepared" / "natural-earth.failed"
    try:
        if missing := [it for it in _entries().values() if not is_cached(it)]:
            is_resting = failed.exists() and time.time() - failed.stat().st_mtime < _REST_SECONDS
            if is_resting and not insist:
                return False
            with ask(missing[0], {"Range": "bytes=0-0"}, _PATIENCE_SECONDS):
                size = show_bytes(sum(it.bytes or 0 for it in missing))
                _LOG.info(f"Downloading borders, rivers and towns ({size}), once.")
        make_once(_prepared(), _write, silent)
    except (Fault, IsoscapeError, OSError):
        with suppress(OSError):
            failed.parent.mkdir(parents=True, exist_ok=True)
            failed.touch()
        return False
    return True


def world_shapes() -> pd.DataFrame | None:
    """Each `shape` with its `kind`, `name` and least `zoom`; None if they cannot be had at once.

    The land's edge is there too, as "coast". A damaged file in the cache is made again.
    """
    for _ in range(2):
        try:
            if not fetch_base_map():
                break
            return _opened(_prepared())
        except (DataLayerError, DataSourceError):
            with suppress(OSError):
                _prepared().unlink()
    _LOG.info(ABSENT)
    return None


def _write(target: Path, progress: Progress) -> None:
    from isoscape.catalogue.network.downloads import obtain

    layers = (_read(kind, obtain(it, progress)) for kind, it in _entries().items())
    with writable(target) as name:
        pd.concat(layers).to_file(name, layer="shapes", SPATIAL_INDEX="NO")


def _entries() -> dict[str, Entry]:
    return {kind: find_entry(f"natural-earth-{kind}") for kind in KINDS}


def _prepared() -> Path:
    return prepared_path("natural-earth", ".gpkg", [it.sha256 for it in _entries().values()])


def _read(kind: str, path: Path) -> geopandas.GeoDataFrame:
    """Towns come with the most important first."""
    shapes = geopandas.read_file(readable(path)).dropna(subset="geometry")
    if kind == "towns":
        shapes = shapes.sort_values(["min_zoom", "pop_max"], ascending=[True, False])
    names = shapes["name"].str.split().str.join(" ") if kind == "towns" else ""
    about = {"kind": kind, "name": names, "zoom": shapes["min_zoom"].fillna(0)}
    return shapes[["geometry"]].assign(**about).explode()


@lru_cache(1)
def _opened(path: Path) -> pd.DataFrame:
    world = geopandas.read_file(readable(path))
    coast = world[world["kind"] == "land"].assign(kind="coast", geometry=lambda it: it.boundary)
    world = pd.concat([world, coast], ignore_index=True)
    return pd.DataFrame(world.drop(columns="geometry")).assign(shape=np.array(world.geometry))
