"""Whole files in the cache. None takes its name, or is used, until it is known to be sound."""

import os
import tempfile
import zipfile
import zlib
from functools import lru_cache
from pathlib import Path, PurePosixPath

from filelock import FileLock

from isoscape.catalogue.cache import download_path, unpacked_path
from isoscape.catalogue.network.formats import flaw_of_file
from isoscape.catalogue.network.transfer import Transfer
from isoscape.catalogue.network.web import Fault, address, patiently
from isoscape.errors import IsoscapeError, WriteError
from isoscape.recipe.entries import Entry
from isoscape.runtime.digests import checksum
from isoscape.runtime.progress import Progress

_WORTH_ANOTHER_TRY_BYTES = 10**8


def obtain(entry: Entry, progress: Progress) -> Path:
    """The entry's file in the cache, downloaded and unpacked if it is not there yet."""
    path = unpacked_path(entry)
    if entry.member and path.exists():
        return path
    if not is_cached(entry):
        if entry.access == "manual":
            raise IsoscapeError(by_hand(entry))
        _download(entry, progress)
    if entry.member:
        _unpack(entry, progress)
    return path


def is_cached(entry: Entry) -> bool:
    """Whether the cache has all that the entry needs, in a sound copy."""
    if entry.member and unpacked_path(entry).exists():
        return True
    return download_path(entry).exists() and not _cached_flaw(entry)


def by_hand(entry: Entry) -> str:
    """What to do about a source that only a person can download."""
    return (
        f"{entry.name} has to be downloaded by hand: get {entry.file} from {entry.url} "
        f"({entry.instructions}) and save it as {download_path(entry)}.{_about_copy(entry)}"
    )


def unavailable(entry: Entry, cause: str) -> IsoscapeError:
    """The error for a failed download: the file, its address and where to put it."""
    tiles = ", with the tiles that it lists" if entry.file.endswith(".vrt") else ""
    return IsoscapeError(
        f"cannot download {entry.file} from {address(entry)}: {cause}. Try again, or get the file "
        f"another way and save it as {download_path(entry)}{tiles}.{_about_copy(entry)}"
    )


def _about_copy(entry: Entry) -> str:
    flaw = download_path(entry).exists() and _cached_flaw(entry)
    return f" The copy that is there cannot be used: {flaw}." if flaw else ""


def _download(entry: Entry, progress: Progress) -> None:
    path = download_path(entry)
    path.parent.mkdir(parents=True, exist_ok=True)
    transfer = Transfer(entry, path)

    def attempt() -> None:
        transfer.run(progress)
        if _may_be_empty(entry) and not transfer.size():
            _empty_mark(path).touch()
        elif flaw := _flaw(transfer.part, entry.file, entry.sha256, entry.md5):
            cheap = transfer.size() < _WORTH_ANOTHER_TRY_BYTES
            transfer.discard()
            raise Fault(flaw, passing=cheap)

    with FileLock(path.parent / ".lock"):
        if is_cached(entry):
            return
        try:
            patiently(attempt, progress, transfer.size)
        except Fault as fault:
            if not transfer.size():
                transfer.discard()
            raise unavailable(entry, str(fault)) from None
        except OSError as error:
            raise WriteError.of(str(path), error.strerror) from None
        with transfer.part.open("rb+") as written:
            os.fsync(written.fileno())
        transfer.part.replace(path)
        transfer.discard()


def _unpack(entry: Entry, progress: Progress) -> None:
    progress(f"Unpacking {entry.member}", 0, 1)
    try:
        unpack(archive := download_path(entry), unpacked_path(entry))
    except (zipfile.BadZipFile, zlib.error, EOFError) as error:
        archive.replace(archive.with_suffix(".damaged"))
        raise IsoscapeError(
            f"{archive} is damaged ({error}), and is set aside; run this again to fetch it anew."
        ) from None
    except OSError as error:
        raise WriteError.of(str(unpacked_path(entry)), error.strerror) from None
    progress(f"Unpacking {entry.member}", 1, 1)


def _cached_flaw(entry: Entry) -> str | None:
    status = (path := download_path(entry)).stat()
    if _may_be_empty(entry) and not status.st_size:
        return None if _empty_mark(path).exists() else "it is empty, perhaps through a fault"
    stamp = status.st_size, status.st_mtime_ns, status.st_ino
    return _remembered_flaw(stamp, path, entry.file, entry.sha256, entry.md5)


def _may_be_empty(entry: Entry) -> bool:
    """The tile of the whole world never is, so a server that sends nothing at all is at fault."""
    return entry.access == "tiles" and not entry.file.startswith("0/")


def _empty_mark(tile: Path) -> Path:
    """Says that the server called the tile empty. Release 0.1.0 stored faults as empty too."""
    return tile.with_suffix(".empty")


@lru_cache(maxsize=8192)
def _remembered_flaw(stamp: tuple[int, ...], path: Path, name: str, *sums: str) -> str | None:
    return _flaw(path, name, *sums)


def _flaw(path: Path, name: str, sha256: str | None, md5: str | None) -> str | None:
    kind, expected = ("sha256", sha256) if sha256 else ("md5", md5)
    if expected and checksum(path, kind) == expected:
        return None
    wrong_sum = expected and f"its {kind.upper()} checksum is not {expected}"
    return flaw_of_file(name, path) or wrong_sum


def unpack(archive: Path, target: Path) -> None:
    """Take a file with its sidecars, or a folder, from any depth of a zip archive."""
    with FileLock(f"{archive}.lock"), tempfile.TemporaryDirectory(dir=target.parent) as scratch:
        if target.exists():
            return
        with zipfile.ZipFile(archive) as zipped:
            folder, names = _members(zipped, target.name)
            zipped.extractall(scratch, names)
        # The target comes last, because its presence says that all is there.
        for part in sorted(Path(scratch, folder).iterdir(), key=lambda p: p.name == target.name):
            part.replace(target.with_name(part.name))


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
