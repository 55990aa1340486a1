"""Where the catalogue's files are kept."""

import hashlib
import os
from pathlib import Path

import platformdirs

from isoscape.recipe.entries import Entry
from isoscape.runtime.files import local_path

# Raise this when the files that are made for a region change, so that old ones are not reused.
_PREPARED_VERSION = 1


def cache_folder() -> Path:
    """`ISOSCAPE_DATA`, or else the system's cache folder for isoscape."""
    folder = os.environ.get("ISOSCAPE_DATA") or platformdirs.user_cache_dir("isoscape", False)
    return local_path(folder).resolve()


def download_path(entry: Entry) -> Path:
    """Where the source's own file belongs."""
    return cache_folder() / entry.source / entry.file


def unpacked_path(entry: Entry) -> Path:
    """Where the file to read belongs: the download, or the member taken out of it."""
    return cache_folder() / entry.source / (entry.member or entry.file)


def prepared_path(name: str, suffix: str, *made_from: object) -> Path:
    """Where a file belongs that is fully determined by the values `made_from`."""
    key = hashlib.sha256(repr((_PREPARED_VERSION, made_from)).encode()).hexdigest()[:16]
    return cache_folder() / "prepared" / f"{name}-{key}{suffix}"
