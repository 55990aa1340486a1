"""Published maps of a mean and its SD, which a name stands for wherever a map is asked for."""

import os
from pathlib import Path

from isoscape.recipe.entries import Entry, entries
from isoscape.runtime.progress import Progress


def published(source: object) -> Entry | None:
    """The map that a name stands for. A file or a folder of that name comes first."""
    if not isinstance(source, str | os.PathLike) or os.path.exists(source):  # noqa: PTH110
        return None
    entry = entries().get(os.fspath(source).lower().replace("_", "-"))
    return entry if entry and entry.kind == "map" else None


def fetch_map(entry: Entry, progress: Progress) -> tuple[Path, Path]:
    """The files of its mean and its SD, which are downloaded unless the cache has them."""
    from isoscape.catalogue.network.downloads import obtain

    spread = entry.model_copy(update={"member": entry.sd_member})
    return obtain(entry, progress), obtain(spread, progress)
