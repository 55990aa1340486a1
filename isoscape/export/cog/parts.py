"""A scratch file of the tiles and fragments of some arrays, each with its checksum.

It holds their bytes, then their index, then a note in JSON, and then a footer. A ZIP archive would
do, but every COG reads the index of every such file, and Python is slow to parse a ZIP's.
"""

import json
import os
import struct
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import Any, BinaryIO, Self

import numpy as np
from isal.isal_zlib import crc32
from rasterio.windows import Window

from isoscape.errors import WriteError
from isoscape.export.cog.pyramid import TILE, Block, Part

_FIELDS = ("array", "is_tile", "level", "column", "row", "width", "height", "start", "size", "crc")
_ENTRY = np.dtype([(name, "<i8") for name in _FIELDS])
_FOOTER = struct.Struct("<QQI")
"""The bytes in the index, the bytes in the note, and the checksum of the two."""


def write_parts(path: Path, parts: Iterable[tuple[int, Part]], note: object = None) -> None:
    """Store parts, each after the number of its array, as they come."""
    entries = []
    with path.open("wb") as file:
        for array, (is_tile, level, window, data) in parts:
            stored = file.tell(), len(data), crc32(data)
            entries.append((array, is_tile, level, *window.flatten(), *stored))
            file.write(data)
        index, text = np.array(entries, _ENTRY).tobytes(), json.dumps(note).encode()
        file.write(index + text + _FOOTER.pack(len(index), len(text), crc32(index + text)))


@dataclass(frozen=True, eq=False)
class PartFile:
    """What `write_parts` stored. Reading anything that is damaged raises a `WriteError`."""

    path: Path
    index: np.ndarray
    note: Any

    @classmethod
    def open(cls, path: Path) -> Self:
        """Read the index and the note."""
        with path.open("rb") as file:
            if (end := file.seek(0, os.SEEK_END) - _FOOTER.size) < 0:
                raise _damaged(path)
            file.seek(end)
            index_size, note_size, crc = _FOOTER.unpack(file.read())
            if not 0 < (size := index_size + note_size) <= end:
                raise _damaged(path)
            data = _read(file, end - size, size, crc)
        return cls(path, np.frombuffer(data[:index_size], _ENTRY), json.loads(data[index_size:]))

    @property
    def has_tiles(self) -> bool:
        """Whether a COG needs this file."""
        return bool(self.index["is_tile"].any())

    @property
    def waiting(self) -> set[Block]:
        """The blocks that it has fragments of."""
        places = self.index[self.index["is_tile"] == 0][["level", "row", "column"]].tolist()
        return {Block(level, row - row % TILE, left - left % TILE) for level, row, left in places}

    def tiles(self, array: int) -> np.ndarray:
        """The entries of an array's tiles."""
        return self.index[(self.index["array"] == array) & (self.index["is_tile"] == 1)]

    def fragments(self, array: int, block: Block) -> Iterator[Part]:
        """An array's fragments of a block."""
        index = self.index
        wanted = (index["array"] == array) & (index["is_tile"] == 0)
        wanted &= (index["level"] == block.level) & (index["row"] // TILE == block.row // TILE)
        entries = index[wanted & (index["column"] // TILE == block.column // TILE)]
        windows = entries[["column", "row", "width", "height"]].tolist()
        for window, data in zip(windows, self.read(entries), strict=True):
            yield Part(False, block.level, Window(*window), data)

    def read(self, entries: np.ndarray) -> Iterator[bytes]:
        """The bytes of some entries of the index."""
        with self.path.open("rb") as file:
            for stored in entries[["start", "size", "crc"]].tolist():
                yield _read(file, *stored)

    def check(self) -> None:
        """Stop unless all is as it was written."""
        for _ in self.read(self.index):
            pass


def _read(file: BinaryIO, start: int, size: int, crc: int) -> bytes:
    file.seek(start)
    if crc32(data := file.read(size)) != crc:
        raise _damaged(Path(file.name))
    return data


def _damaged(path: Path) -> WriteError:
    return WriteError(f"{path} changed after it was written; run the same command again.")
