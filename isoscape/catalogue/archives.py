"""A source's file, taken out of its zip archive."""

import tempfile
import zipfile
from pathlib import Path, PurePosixPath

from filelock import FileLock

from isoscape.errors import IsoscapeError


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
