"""Where the catalogue's files are kept, and where they come from."""

import hashlib
import os
from pathlib import Path
from urllib.parse import quote

import platformdirs

from isoscape.errors import IsoscapeError
from isoscape.stack.catalogue.entries import Entry

# Raise this when the files that are made for a region change, so that old ones are not reused.
_PREPARED_VERSION = 1


def cache_folder() -> Path:
    """`ISOSCAPE_DATA`, or else the system's cache folder for isoscape."""
    folder = os.environ.get("ISOSCAPE_DATA") or platformdirs.user_cache_dir("isoscape", False)
    return Path(folder).expanduser().resolve()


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


def address(entry: Entry) -> str:
    """The source's address or, with `ISOSCAPE_MIRROR` set, the mirror's and no other."""
    mirror = os.environ.get("ISOSCAPE_MIRROR", "").rstrip("/")
    if not mirror:
        return entry.url
    if not mirror.startswith(("http://", "https://")):
        raise IsoscapeError(
            f"ISOSCAPE_MIRROR is {mirror!r}, but must start with http:// or https://; "
            "for a folder, set ISOSCAPE_DATA instead."
        )
    return f"{mirror}/{entry.source}/{quote(entry.file)}"


def show_bytes(count: float) -> str:
    """A size such as "0.8 MB" or "1.1 GB"."""
    return f"{count / 1e9:,.1f} GB" if count >= 1e9 else f"{count / 1e6:.{int(count < 1e7)}f} MB"
