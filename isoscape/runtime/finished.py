"""What a job computed, kept for the next try when its files could not take their names.

It is pickled, and a pickle can run code. So it is opened only if this user's own state folder has
a receipt for its checksum, which a folder from someone else does not bring along.
"""

import pickle
from contextlib import suppress
from pathlib import Path
from typing import Any

import platformdirs

from isoscape.runtime.digests import digest


def keep(path: Path, fingerprint: str, value: Any) -> None:
    """Store the value if that can be done. If not, the next try computes it again."""
    with suppress(OSError):
        path.write_bytes(content := pickle.dumps(value))
        receipt = _receipt(fingerprint, content)
        receipt.parent.mkdir(parents=True, exist_ok=True)
        receipt.touch()


def take(path: Path, fingerprint: str) -> Any:
    """The value that was kept under this fingerprint, or None. It can be taken once."""
    try:
        _receipt(fingerprint, content := path.read_bytes()).unlink()
    except OSError:
        return None
    return pickle.loads(content)


def _receipt(fingerprint: str, content: bytes) -> Path:
    return platformdirs.user_state_path("isoscape", False) / digest(fingerprint, content)
