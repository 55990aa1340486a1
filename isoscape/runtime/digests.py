"""Checksums of files, and short hashes of what a result depends on."""

import hashlib
from functools import cache
from pathlib import Path
from typing import Any

from isal.isal_zlib import crc32

PACKAGE_FOLDER = Path(__file__).resolve().parents[1]


def checksum(path: Any, kind: str = "sha256") -> str:
    """Of a path or an address, in hexadecimal. `kind` is "crc32" or one of hashlib's names."""
    with path.open("rb") as file:
        if kind != "crc32":
            return hashlib.file_digest(file, kind).hexdigest()
        value = 0
        while block := file.read(2**20):
            value = crc32(block, value)
        return f"{value:08x}"


def digest(*parts: str | bytes) -> str:
    """A short hash of some parts."""
    hashes = (hashlib.sha256(it.encode() if isinstance(it, str) else it).digest() for it in parts)
    return hashlib.sha256(b"".join(hashes)).hexdigest()[:16]


def hash_of(value: object) -> str:
    """Of anything that can be pickled, arrays too. Few runs need it, so joblib waits."""
    import joblib

    return joblib.hash(value)


@cache
def code_digest() -> str:
    """Of the installed code and its tables: two installs from git can share a version number."""
    files = sorted(PACKAGE_FOLDER.rglob("*"))
    kinds = (".py", ".toml", ".csv", ".jinja")
    return digest(*(file.read_bytes() for file in files if file.suffix in kinds))
