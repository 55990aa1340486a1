"""An assignment's folder: results arrive together, and a rerun removes only its own old files."""

import itertools
import json
import shutil
import warnings
import zlib
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from pathlib import Path

from isoscape.errors import IsoscapeWarning
from isoscape.files import PathLike, output_folder, refuse_replacing, write_text

MANIFEST = ".isoscape-assign.json"
FORMAT_VERSION = 1

_STAGING = ".isoscape-assign.partial"


@contextmanager
def results_folder(
    output: PathLike, names: list[str], inputs: Iterable[Path], *, overwrite: bool
) -> Iterator[Path]:
    """Yield a folder whose files move into `output` if the block succeeds.

    `names` are the files and folders that the job may write.
    """
    refuse_replacing(inputs, output, names)
    with output_folder(output, names, overwrite=overwrite) as folder:
        staging = folder / _STAGING
        shutil.rmtree(staging, ignore_errors=True)
        staging.mkdir()
        try:
            yield staging
            _publish(staging, folder)
        finally:
            shutil.rmtree(staging, ignore_errors=True)


def _publish(staging: Path, folder: Path) -> None:
    files = sorted(path for path in staging.rglob("*") if path.is_file())
    written = {path.relative_to(staging).as_posix(): _checksum(path) for path in files}
    for path in _own_files(folder):
        path.unlink()
        if path.parent != folder and not any(path.parent.iterdir()):
            path.parent.rmdir()
    write_text(folder / MANIFEST, json.dumps({"format_version": FORMAT_VERSION, "files": written}))
    for name in written:
        (folder / name).parent.mkdir(exist_ok=True)
        if (folder / name).exists():
            _set_aside(folder / name)
        (staging / name).replace(folder / name)


def _set_aside(path: Path) -> None:
    names = (path.with_stem(f"{path.stem}.kept{number}") for number in itertools.count(1))
    kept = path.rename(next(name for name in names if not name.exists()))
    message = f"{path} was changed or put there by hand, so it is kept as {kept.name}."
    warnings.warn(message, IsoscapeWarning, stacklevel=1)


def _own_files(folder: Path) -> list[Path]:
    """What the last run wrote, unless someone has changed it since."""
    try:
        listed = json.loads((folder / MANIFEST).read_text(encoding="utf-8"))["files"]
    except (FileNotFoundError, ValueError, KeyError):
        return []
    paths = {folder / name: checksum for name, checksum in listed.items()}
    return [
        path
        for path, checksum in paths.items()
        if path.is_file()
        and path.resolve().is_relative_to(folder.resolve())
        and _checksum(path) == checksum
    ]


def _checksum(path: Path) -> int:
    checksum = 0
    with path.open("rb") as file:
        while block := file.read(2**20):
            checksum = zlib.crc32(block, checksum)
    return checksum
