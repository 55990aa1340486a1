"""A folder that a job holds while it runs, and what the job keeps there for another try.

What it computed is pickled, and a pickle can run code. So it is opened only if this user's own
state folder has a receipt for its checksum, which a folder from someone else does not bring along.
"""

import errno
import io
import os
import pickle
import shutil
import warnings
from collections.abc import Callable, Collection, Iterable, Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, TypeVar

import platformdirs
from filelock import FileLock, Timeout

from isoscape.errors import IsoscapeError, IsoscapeWarning, WriteError
from isoscape.runtime.digests import code_digest, digest
from isoscape.runtime.files import PathLike, is_address, local_path, refuse_existing, show_bytes
from isoscape.runtime.output.kept import Kept
from isoscape.runtime.output.record import Record, is_within, read_record
from isoscape.runtime.output.replacement import (
    JOURNAL,
    NEW,
    UNFINISHED,
    Replacement,
    undo_unfinished,
)
from isoscape.runtime.storage.addresses import Address
from isoscape.runtime.storage.memory import InMemory

LOCK_NAME = ".isoscape.lock"

Value = TypeVar("Value")


@dataclass(frozen=True)
class OutputFolder:
    """A folder that `open_output` holds for a job. `names` are all that the job might write."""

    path: Path
    job: str
    names: Collection[str]
    crc32: dict[str, str] = field(default_factory=dict)
    """Checksums that the job took as it wrote large files, which are then not read again."""
    is_untouched: Callable[[Path], bool] = lambda _: False
    """For an earlier result of which no checksum was kept, whether nobody has changed it."""
    _inputs: set[Path] = field(default_factory=set)

    def protect(self, inputs: Iterable[Any]) -> None:
        """Stop if an input is one of the results, or lies in one. No option allows that."""
        doomed = {(self.path / name).resolve() for name in self.names}
        files = (it for it in inputs if isinstance(it, str | os.PathLike) and not is_address(it))
        for path in (local_path(it).resolve() for it in files):
            if doomed & {path, *path.parents}:
                raise IsoscapeError(
                    f"{path} is an input and might be replaced; choose another folder, or move it."
                )
            self._inputs.add(path)

    def require_space(self, needed: float) -> None:
        """Stop unless the disk can take this many bytes, counting the work that is kept."""
        files = (self.path / UNFINISHED).rglob("*")
        kept = sum(file.stat().st_size for file in files if file.is_file())
        if needed > (free := shutil.disk_usage(self.path).free + kept):
            raise WriteError(
                f"{self.path}: this needs about {show_bytes(needed)} of disk while it runs and "
                f"{show_bytes(free)} is free; free some, or give a larger resolution or smaller "
                "bounds."
            )

    def keep(self, fingerprint: str) -> Kept:
        """A folder that outlives an interrupted run. Work under another fingerprint is deleted."""
        return Kept(self.path.resolve() / UNFINISHED / "kept").only(fingerprint)

    def produce(self, write: Callable[[Path], Value], fingerprint: Callable[[], str]) -> Value:
        """Have `write` fill an empty folder, and put its files in place of the earlier results.

        If that last step fails, the files and the value that `write` returned are kept, and serve
        the next try that has the same `fingerprint`. Most runs never have to compute that.
        """
        staging, pickled = self.path.resolve() / NEW, self.path / UNFINISHED / "finished.pickle"

        def key() -> str:
            return digest(self.job, fingerprint(), code_digest())

        earlier = _take_finished(pickled, key()) if pickled.exists() else None
        if earlier and earlier[1] == Record.of(self.job, staging):
            value, record = earlier
        else:
            value, record = self._fill(staging, write)
        try:
            self._publish(staging, record)
        except BaseException:
            _keep_finished(pickled, key(), (value, record))
            raise
        return value

    def _fill(self, staging: Path, write: Callable[[Path], Value]) -> tuple[Value, Record]:
        if staging.exists():
            shutil.rmtree(staging)
        staging.mkdir(parents=True)
        try:
            return write(staging), Record.of(self.job, staging, self.crc32)
        except BaseException:
            shutil.rmtree(staging, ignore_errors=True)
            raise

    def _publish(self, staging: Path, record: Record) -> None:
        record.write(staging)
        old = read_record(self.path, self.names) or Record(self.job, {})
        old = old.adopting(self.path, self.is_untouched)
        replacement = Replacement.plan(self.path, old, record, self.names, self._inputs)
        replacement.carry_out()
        # Release 0.1.0 had the job's name in that of its folder.
        for name in (UNFINISHED, f"{UNFINISHED}-{self.job}"):
            shutil.rmtree(self.path / name, ignore_errors=True)
        self._remark("were in the way, and are kept as", [*replacement.set_aside.values()])
        self._remark(
            "are left from the earlier run, and are no part of this one:", replacement.left
        )

    def _remark(self, fate: str, names: list[str]) -> None:
        if names:
            listed = ", ".join(names[:20]) + f" and {len(names) - 20:,} more" * (len(names) > 20)
            message = f"{self.path}: files that may hold your own work {fate} {listed}."
            warnings.warn(message, IsoscapeWarning, stacklevel=1)


@contextmanager
def open_output(
    path: PathLike,
    job: str,
    names: Collection[str],
    *,
    overwrite: bool,
    inputs: Iterable[Any] = (),
    is_untouched: Callable[[Path], bool] = lambda _: False,
) -> Iterator[OutputFolder]:
    """Hold a folder for a job that may write the files or folders in `names`."""
    output = OutputFolder(folder := local_path(path), job, names, is_untouched=is_untouched)
    output.protect(inputs)
    if folder.exists() and not folder.is_dir():
        raise IsoscapeError(f"{folder} is a file; give a folder for the output.")
    for link in (folder / name for name in names if not is_within(folder, f"{name}/file")):
        if link.is_dir():
            raise IsoscapeError(f"{link} is a link out of {folder}; remove it, or link the whole.")
    with _reporting_a_full_disk(folder), _made(folder), _locked(folder):
        undo_unfinished(folder)
        earlier = read_record(folder) or Record(job, {})
        if earlier.job != job:
            raise IsoscapeError(
                f"{folder} holds the results of `isoscape {earlier.job}`; choose another "
                "folder, or a subfolder."
            )
        if not overwrite:
            refuse_existing(folder, [*names, *earlier.files])
        try:
            yield output
        except BaseException:
            _remove_if_empty(Path(it) for it, *_ in os.walk(folder / UNFINISHED, topdown=False))
            raise


def make_whole(folder: Path) -> None:
    """Before results are read: put them back, if a job was killed while it replaced them."""
    if (folder / JOURNAL).exists():
        with _locked(folder):
            undo_unfinished(folder)


@contextmanager
def _made(folder: Path) -> Iterator[None]:
    """A job that fails takes away the folders that it made, if it has left nothing in them."""
    missing = [it for it in (folder, *folder.parents) if not it.exists()]
    folder.mkdir(parents=True, exist_ok=True)
    try:
        yield
    except BaseException:
        _remove_if_empty(missing)
        raise


def _remove_if_empty(folders: Iterable[Path]) -> None:
    for folder in folders:
        with suppress(OSError):
            folder.rmdir()


@contextmanager
def _locked(folder: Path) -> Iterator[None]:
    """The operating system holds the lock, so a job that is killed leaves the folder free."""
    in_use = IsoscapeError(
        f"{folder} is in use by another isoscape job; wait for it, or choose another folder."
    )
    is_new = not (file := folder / LOCK_NAME).exists()
    try:
        lock = FileLock(file).acquire(blocking=False)
    except Timeout:
        raise in_use from None
    with lock:
        # A job that failed just now took the file away, and a lock on that would bar nobody.
        if not file.exists():
            raise in_use
        try:
            yield
        except BaseException:
            # Windows refuses this, but there the library deletes the file when it lets go.
            if is_new:
                with suppress(OSError):
                    file.unlink()
            raise


@contextmanager
def _reporting_a_full_disk(folder: Path) -> Iterator[None]:
    try:
        yield
    except OSError as error:
        if not WriteError.is_full(error):
            raise
        fix = "Lift the limit on a file's size" if error.errno == errno.EFBIG else "Free some disk"
        raise WriteError(
            f"The results could not be written to {folder} ({error.strerror}). {fix} and "
            "run the same command again; any earlier results are as they were."
        ) from None


class _WithoutKeys(pickle.Pickler):
    def persistent_id(self, part: Any) -> None:
        if isinstance(part, Address | InMemory):
            raise pickle.PicklingError("An address or a lazy array may hold keys.")


def _keep_finished(path: Path, fingerprint: str, value: Any) -> None:
    """Store the value if that can be done. If not, the next try computes it again."""
    with suppress(OSError, pickle.PicklingError):
        _WithoutKeys(buffer := io.BytesIO()).dump(value)
        path.write_bytes(content := buffer.getvalue())
        receipt = _receipt(fingerprint, content)
        receipt.parent.mkdir(parents=True, exist_ok=True)
        receipt.touch()


def _take_finished(path: Path, fingerprint: str) -> Any:
    """The value that was kept under this fingerprint, or None. It can be taken once."""
    try:
        _receipt(fingerprint, content := path.read_bytes()).unlink()
    except OSError:
        return None
    return pickle.loads(content)


def _receipt(fingerprint: str, content: bytes) -> Path:
    return platformdirs.user_state_path("isoscape", False) / digest(fingerprint, content)
