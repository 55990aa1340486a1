"""Safe writing: no half-written file under a final name, and no overwriting unless asked."""

import hashlib
import os
import uuid
from collections.abc import Collection, Iterable, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import TypeAlias

from filelock import FileLock, Timeout

from isoscape.errors import IsoscapeError

PathLike: TypeAlias = str | os.PathLike[str]

LOCK_NAME = ".isoscape.lock"

_MARKS_OF_JOBS = {"model.npz": "a build", "draws.nc": "a fit"}


@contextmanager
def staged(path: Path) -> Iterator[Path]:
    """Yield a temporary path beside `path`, which takes its name if the block succeeds."""
    temporary = path.with_name(f".{uuid.uuid4().hex}.partial{path.suffix}")
    try:
        yield temporary
        with temporary.open("rb+") as written:
            os.fsync(written.fileno())
        temporary.replace(path)
    finally:
        temporary.unlink(missing_ok=True)


def write_text(path: Path, text: str) -> None:
    """Write UTF-8 text through a temporary name."""
    with staged(path) as temporary:
        temporary.write_text(text, encoding="utf-8")


def sha256(path: Path) -> str:
    """A file's checksum, in hexadecimal."""
    with path.open("rb") as file:
        return hashlib.file_digest(file, "sha256").hexdigest()


@contextmanager
def output_folder(path: PathLike, outputs: Collection[str], *, overwrite: bool) -> Iterator[Path]:
    """Hold a folder for one job that will write the files or folders named in `outputs`.

    The operating system holds the lock, so a job that is killed leaves the folder free.
    """
    folder = Path(path)
    if folder.exists() and not folder.is_dir():
        raise IsoscapeError(f"{folder} is a file; give a folder for the output.")
    for mark, job in _MARKS_OF_JOBS.items():
        if "report.html" in outputs and mark not in outputs and (folder / mark).exists():
            raise IsoscapeError(f"{folder} holds {job}, with a report of its own; use a subfolder.")
    folder.mkdir(parents=True, exist_ok=True)
    try:
        lock = FileLock(folder / LOCK_NAME).acquire(blocking=False)
    except Timeout:
        raise IsoscapeError(
            f"{folder} is in use by another isoscape job; wait for it, or choose another folder."
        ) from None
    with lock:
        if not overwrite:
            refuse_existing(folder, outputs)
        yield folder


def refuse_existing(folder: Path, outputs: Iterable[str]) -> None:
    """Stop if writing `outputs` into `folder` would replace something."""
    for name in outputs:
        if (folder / name).exists():
            raise IsoscapeError(
                f"{folder} already holds {name}; choose another folder, or pass --overwrite."
            )


def refuse_replacing(inputs: Iterable[PathLike], folder: PathLike, outputs: Iterable[str]) -> None:
    """Stop if an input is one of the `outputs` in `folder`, or lies in one: no flag allows that."""
    doomed = {Path(folder, name).resolve() for name in outputs}
    for path in (Path(it).resolve() for it in inputs):
        if doomed & {path, *path.parents}:
            raise IsoscapeError(f"{path} is an input and might be replaced; choose another folder.")
