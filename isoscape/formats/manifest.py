"""Whether a build's files are those that its `item.json` lists, and stay so while read."""

import hashlib
import json
import threading
from collections.abc import Iterable, Iterator, Mapping
from contextlib import AbstractContextManager, contextmanager, suppress
from dataclasses import dataclass
from functools import lru_cache
from pathlib import Path
from typing import Any, Self

from isoscape.errors import IsoscapeError
from isoscape.formats.layout import ASSETS, ITEM
from isoscape.runtime.digests import checksum
from isoscape.runtime.files import JSON_DAMAGE

QUICK_BYTES = 2**24
"""A file of this size is summed in a few hundredths of a second."""


_SHA256 = "1220"
_summing = threading.Lock()


@dataclass(frozen=True)
class Listed:
    """A file, with the size and the SHA-256 that its build recorded."""

    path: Path
    size: int
    sha256: str

    @property
    def is_large(self) -> bool:
        """Whether summing it would keep the user waiting."""
        return self.size > QUICK_BYTES

    def check(self, *, quickly: bool = False) -> None:
        """Stop if the file differs. `quickly` judges a large one by its size alone."""
        try:
            same = self._is_same(quickly)
        except OSError as error:
            raise IsoscapeError(f"{self.path} cannot be read ({error.strerror}).") from None
        if not same:
            raise _foreign(self.path)

    def _is_same(self, quickly: bool) -> bool:
        status = self.path.stat()
        if self.path.suffix in (".csv", ".json") and status.st_size <= 2 * self.size:
            # git and some editors change the ends of lines.
            plain = (stored := self.path.read_bytes()).replace(b"\r\n", b"\n")
            forms = stored, plain, plain.replace(b"\n", b"\r\n")
            return any(hashlib.sha256(it).hexdigest() == self.sha256 for it in forms)
        if status.st_size != self.size:
            return False
        if not self.is_large:
            return checksum(self.path) == self.sha256
        if quickly:
            return True
        with _summing:
            state = status.st_ino, status.st_mtime_ns, status.st_ctime_ns
            return _remembered_checksum(self.path.resolve(), state) == self.sha256


def listed(path: Path) -> Listed | None:
    """What the `item.json` beside a file says of it; None if there is none, or it says nothing."""
    return (_listing(path.parent) or {}).get(path.name)


def check_stored(path: Path, *, quickly: bool = False) -> Listed | None:
    """Stop unless a file of a build is as that build wrote it. Without `item.json`, it passes."""
    if (listing := _listing(path.parent)) is None or not path.exists():
        return None
    if path.name not in listing:
        raise _foreign(path)
    listing[path.name].check(quickly=quickly)
    return listing[path.name]


@dataclass(frozen=True)
class Stamps:
    """What some files were like at one moment, to tell later that nothing has replaced them."""

    states: Mapping[Path, tuple[int, ...] | None]

    @classmethod
    def of(cls, paths: Iterable[Path]) -> Self:
        """A folder stands for the files in it that a build writes."""
        names = [ITEM, *(name for name, asset in ASSETS.items() if asset.role != "style")]
        found = ([it / name for name in names] if it.is_dir() else [it] for it in paths)
        return cls({file: _state(file) for files in found for file in files})

    def __or__(self, other: Self) -> Self:
        return type(self)({**self.states, **other.states})

    def only(self, path: Path) -> Self:
        """Those of one file."""
        return type(self)({path: self.states[path]})

    @contextmanager
    def reading(self) -> Iterator[None]:
        """Around any reading. A fault that a replacement caused is reported as that."""
        try:
            yield
        finally:
            self.check()

    def check(self) -> None:
        """Stop if any of the files has changed since."""
        for file, state in self.states.items():
            if _state(file) != state:
                raise IsoscapeError(
                    f"{file} was replaced while it was being read; wait until the job that writes "
                    "it has finished, and open it again."
                )


def unchanged(paths: Iterable[Path]) -> AbstractContextManager[None]:
    """Around the reading of a map, so that all of it comes from one build."""
    return Stamps.of(paths).reading()


def _state(path: Path) -> tuple[int, ...] | None:
    with suppress(OSError):
        status = path.stat()
        return status.st_ino, status.st_size, status.st_mtime_ns
    return None


def _listing(folder: Path) -> dict[str, Listed] | None:
    if not (item := folder / ITEM).is_file():
        return None
    try:
        content = json.loads(item.read_bytes())
        if "isoscape:format" not in content.get("properties", {}):
            return None
        assets = {Path(it["href"]).name: it for it in content["assets"].values()}
        return {
            name: Listed(folder / name, it["file:size"], it["file:checksum"].removeprefix(_SHA256))
            for name, it in assets.items()
            if "file:checksum" in it
        }
    except JSON_DAMAGE:
        raise damaged_item(item) from None


def damaged_item(item: Path) -> IsoscapeError:
    """The error for an `item.json` that cannot be read."""
    return IsoscapeError(
        f"{item} is damaged, so the files beside it cannot be checked; restore it, build again, or "
        "delete it to use them unchecked."
    )


@lru_cache(maxsize=256)
def _remembered_checksum(path: Path, state: tuple[int, ...]) -> str:
    return checksum(path)


def _foreign(path: Path) -> IsoscapeError:
    return IsoscapeError(
        f"{path} is not the file that {ITEM} lists: it is damaged, changed or from another "
        f"build. Copy or build it again; if you changed it on purpose, delete {ITEM}."
    )


def read_json(path: Path) -> Any:
    """The content of one of a build's JSON files."""
    try:
        return json.loads(path.read_bytes())
    except JSON_DAMAGE:
        raise IsoscapeError(f"{path} is missing or damaged; restore it, or build again.") from None
