"""Whole files: downloaded through pooch, verified, and taken out of their archives."""

import math
import shutil
import tempfile
import zipfile
import zlib
from collections.abc import Iterator
from contextlib import contextmanager
from functools import cache, partial
from pathlib import Path, PurePosixPath

import pooch
import requests
from filelock import FileLock

from isoscape.errors import IsoscapeError
from isoscape.progress import Progress
from isoscape.stack.catalogue.cache import address, download_path, show_bytes, unpacked_path
from isoscape.stack.catalogue.entries import Entry

RETRIES = 2
TIMEOUT_SECONDS = 60
_MEGABYTE = 10**6


class _Refused(Exception):
    """An answer that asking again will not change. pooch retries any ValueError."""


def obtain(entry: Entry, progress: Progress) -> Path:
    """The entry's file in the cache, downloaded and unpacked if it is not there yet."""
    path = unpacked_path(entry)
    if entry.member and path.exists():
        return path
    if entry.access != "manual":
        _download(entry, progress)
    elif not download_path(entry).exists():
        raise IsoscapeError(by_hand(entry))
    if entry.member:
        progress(f"Unpacking {entry.member}", 0, 1)
        _unpack(download_path(entry), path)
        progress(f"Unpacking {entry.member}", 1, 1)
    return path


def by_hand(entry: Entry) -> str:
    """What to do about a source that only a person can download."""
    return (
        f"{entry.name} has to be downloaded by hand: get {entry.file} from {entry.url} "
        f"({entry.instructions}) and save it as {download_path(entry)}."
    )


def unavailable(entry: Entry, cause: str) -> IsoscapeError:
    """The error for a failed download: the file, its address and where to put it."""
    tiles = ", with the tiles that it lists" if entry.file.endswith(".vrt") else ""
    return IsoscapeError(
        f"cannot download {entry.file} from {address(entry)}: {cause}. "
        f"Try again, or get the file another way and save it as {download_path(entry)}{tiles}."
    )


def _download(entry: Entry, progress: Progress) -> None:
    path = download_path(entry)
    store = pooch.Pooch(
        path.parent,
        base_url="",
        registry={path.name: entry.sha256},
        urls={path.name: address(entry)},
        retry_if_failed=RETRIES,
    )
    try:
        with _quiet_pooch():
            store.fetch(path.name, downloader=partial(_stream, entry, progress))
    except (_Refused, requests.HTTPError) as error:
        raise unavailable(entry, str(error)) from None
    except requests.exceptions.ChunkedEncodingError:
        raise unavailable(entry, "the download broke off") from None
    except requests.RequestException as error:
        cause = f"no connection ({type(error).__name__})"
        stale = ", and the copy in the cache has the wrong checksum" if path.exists() else ""
        raise unavailable(entry, cause + stale) from None
    except ValueError:
        raise unavailable(entry, f"its SHA-256 checksum is not {entry.sha256}") from None


def _stream(entry: Entry, progress: Progress, url: str, target: str, store: pooch.Pooch) -> None:
    # pooch's temporary file is its owner's alone, which would shut others out of a shared cache.
    Path(target).unlink()
    Path(target).touch()
    with _session().get(url, stream=True, timeout=TIMEOUT_SECONDS) as response:
        if response.status_code == 404 and entry.access == "tiles" and entry.file != "0/0/0.mvt":
            # Tile servers say this of an empty tile. The world's tile shows that the server lives.
            return
        if not response.ok:
            passing = response.status_code >= 500 or response.status_code in (408, 429)
            answer = f"the server answered {response.status_code} {response.reason}"
            raise requests.HTTPError(answer) if passing else _Refused(answer)
        if response.headers.get("Content-Type", "").startswith("text/html"):
            raise _Refused("the server sent a web page, not the file")
        size = int(response.headers.get("Content-Length") or entry.bytes or 0)
        stage = f"Downloading {entry.file}" + (f" ({show_bytes(size)})" if size else "")
        steps = max(math.ceil(size / _MEGABYTE), 1)
        progress(stage, 0, steps)
        with Path(target).open("wb") as file:
            for block in response.iter_content(_MEGABYTE):
                file.write(block)
                progress(stage, min(file.tell() // _MEGABYTE, steps - 1), steps)
        progress(stage, steps, steps)


@cache
def _session() -> requests.Session:
    """One session, so that hundreds of tiles share a connection."""
    return requests.Session()


@contextmanager
def _quiet_pooch() -> Iterator[None]:
    logger = pooch.get_logger()
    disabled, logger.disabled = logger.disabled, True
    try:
        yield
    finally:
        logger.disabled = disabled


def _unpack(archive: Path, target: Path) -> None:
    """Take a file with its sidecars, or a folder, from any depth of a zip archive.

    pooch's Unzip writes in place, so an interrupted run would leave a short file that looks done.
    """
    with FileLock(f"{archive}.lock"), tempfile.TemporaryDirectory(dir=target.parent) as scratch:
        if target.exists():
            return
        try:
            with zipfile.ZipFile(archive) as zipped:
                folder, names = _members(zipped, target.name)
                zipped.extractall(scratch, names)
        except (zipfile.BadZipFile, zlib.error) as error:
            raise IsoscapeError(
                f"{archive} is damaged ({error}); delete it and try again."
            ) from None
        # The target comes last, because its presence says that all is there.
        for part in sorted(Path(scratch, folder).iterdir(), key=lambda p: p.name == target.name):
            shutil.move(part, target.with_name(part.name))


def _members(zipped: zipfile.ZipFile, wanted: str) -> tuple[PurePosixPath, list[str]]:
    """The archive's folder that holds `wanted`, and the members to take from it."""
    paths = {name: PurePosixPath(name) for name in zipped.namelist()}
    holders = [path.parts for path in paths.values() if wanted in path.parts]
    if not holders:
        raise IsoscapeError(
            f"{zipped.filename} does not hold {wanted}; the source may have changed. "
            f"Put that file beside the archive, or name your own copy as the path in the recipe."
        )
    folder = PurePosixPath(*holders[0][: holders[0].index(wanted)])
    stem = PurePosixPath(wanted).stem
    return folder, [
        name
        for name, path in paths.items()
        if path.is_relative_to(folder / wanted)
        or (path.parent == folder and path.name.startswith(f"{stem}."))
    ]
