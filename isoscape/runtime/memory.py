"""Keeping a job's memory bounded."""

import ctypes
import os
import pickle
import sys
import tempfile
import threading
import weakref
from collections.abc import Iterator
from itertools import chain
from pathlib import Path
from typing import IO, Generic, TypeVar

Item = TypeVar("Item")
_M_TRIM_THRESHOLD, _M_MMAP_THRESHOLD, _M_ARENA_MAX = -1, -3, -8
_FEW_CORES = 8


class SpillingList(Generic[Item]):
    """Holds `budget` bytes in memory. The file, in `folder`, goes when the list does."""

    def __init__(self, budget: int, folder: Path | None = None) -> None:
        self._room, self._folder = budget, folder
        self._held: list[Item] = []
        self._offsets: list[int] = []
        self._file: IO[bytes]
        self._lock = threading.Lock()

    def append(self, item: Item, size: int) -> None:
        """Add an item of `size` bytes."""
        self._room -= size
        if self._room >= 0:
            self._held.append(item)
            return
        if not self._offsets:
            self._file = tempfile.TemporaryFile(dir=self._folder)  # noqa: SIM115
            weakref.finalize(self, self._file.close)
        self._offsets.append(self._file.seek(0, 2))
        pickle.dump(item, self._file, protocol=5)

    def __len__(self) -> int:
        return len(self._held) + len(self._offsets)

    def __getitem__(self, position: int) -> Item:
        if position < len(self._held):
            return self._held[position]
        with self._lock:
            self._file.seek(self._offsets[position - len(self._held)])
            return pickle.load(self._file)

    def __iter__(self) -> Iterator[Item]:
        return chain(self._held, map(self.__getitem__, range(len(self._held), len(self))))


def hand_back_memory() -> None:
    """glibc would keep what this thread has freed, while other threads allocate more."""
    _ask_glibc("malloc_trim", 0)


def keep_freed_memory() -> None:
    """Each chunk's arrays would go back to the system, which would clear them for the next."""
    _ask_glibc("mallopt", _M_MMAP_THRESHOLD, 32 * 2**20)
    _ask_glibc("mallopt", _M_TRIM_THRESHOLD, 512 * 2**20)
    # Only the first arena keeps a chunk's 130 MB, but many threads would wait for its lock.
    if sys.platform == "linux" and len(os.sched_getaffinity(0)) <= _FEW_CORES:
        _ask_glibc("mallopt", _M_ARENA_MAX, 1)


def _ask_glibc(name: str, *numbers: int) -> None:
    if sys.platform == "linux" and (function := getattr(ctypes.CDLL(None), name, None)):
        function(*numbers)
