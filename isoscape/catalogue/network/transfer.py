"""One file from a server, carried on by range from where it broke off, as RFC 9110 allows."""

import json
import math
import os
import re
from collections.abc import Mapping
from contextlib import suppress
from email.utils import parsedate_to_datetime
from pathlib import Path

import requests

from isoscape.catalogue.network.web import Fault, address, ask
from isoscape.recipe.entries import Entry
from isoscape.runtime.files import show_bytes
from isoscape.runtime.progress import Progress

_MEGABYTE = 10**6
_BLOCK = 2**16


class Transfer:
    """The bytes so far are in `part`. A note beside it says which version of the file they are."""

    def __init__(self, entry: Entry, target: Path) -> None:
        self._entry = entry
        self.part = target.with_name(f"{target.name}.part")
        self._note = target.with_name(f"{target.name}.part.json")

    def size(self) -> int:
        """How many bytes have arrived."""
        return self.part.stat().st_size if self.part.exists() else 0

    def discard(self) -> None:
        """Start from nothing the next time."""
        self.part.unlink(missing_ok=True)
        self._note.unlink(missing_ok=True)

    def run(self, progress: Progress) -> None:
        """Ask once for all that is missing."""
        known = self._known_version()
        if known and known["size"] == self.size():
            return
        known = known if known and known["validator"] else None
        headers = (
            {"Range": f"bytes={self.size()}-", "If-Range": known["validator"]} if known else {}
        )
        try:
            with ask(self._entry, headers) as response:
                version = self._begin(response) if response.status_code == 200 else None
                version = version or self._carry_on(response, known)
                self._note.write_text(json.dumps(version), encoding="utf-8")
                self._receive(response, version["size"], progress)
        except Fault as fault:
            if known and fault.status == 416:
                # The same version has no byte past ours, and no answer has promised more.
                stated = fault.headers.get("Content-Range", "").rpartition("/")[2]
                is_all = stated == str(self.size()) and _is_same(fault.headers, known)
                if known["size"] is None and is_all:
                    return
                self.discard()
                fault.passing = True
            raise

    def _known_version(self) -> dict | None:
        with suppress(OSError, ValueError, LookupError, TypeError):
            known = json.loads(self._note.read_text(encoding="utf-8"))
            if known["address"] == address(self._entry) and self.size():
                return {key: known[key] for key in ("address", "validator", "size")}
        return None

    def _begin(self, response: requests.Response) -> dict:
        self.discard()
        validator = "" if _is_encoded(response) else _strong_validator(response.headers)
        return {"address": address(self._entry), "validator": validator, "size": size_of(response)}

    def _carry_on(self, response: requests.Response, known: dict | None) -> dict:
        """A part need not repeat the validator or the size, but it must not contradict them."""
        start, size = part_of(response)
        if known and start is not None and start <= self.size() and not _is_encoded(response):
            sizes = {size, known["size"]} - {None}
            if _is_same(response.headers, known) and len(sizes) < 2:
                os.truncate(self.part, start)
                return known | {"size": size or known["size"]}
        self.discard()
        raise Fault("the server sent a part that was not asked for", passing=True)

    def _receive(self, response: requests.Response, size: int | None, progress: Progress) -> None:
        expected = size or self._entry.bytes or 0
        stage = f"Downloading {self._entry.file}" + (f" ({show_bytes(expected)})" * bool(expected))
        steps, shown = max(math.ceil(expected / _MEGABYTE), 1), None
        with self.part.open("ab") as file:
            for block in response.iter_content(_BLOCK):
                if (done := min(file.tell() // _MEGABYTE, steps - 1)) != shown:
                    progress(stage, shown := done, steps)
                file.write(block)
        # Without a length or a last chunk, no content is not known to be all of it.
        ended = self.size() or response.headers.get("Transfer-Encoding") == "chunked"
        if size is None and response.status_code == 206:
            raise Fault("the server sent a part, and no size for the whole", passing=True, wait=0)
        if self.size() != size and (size is not None or not ended):
            raise Fault("the download broke off", passing=True)
        progress(stage, steps, steps)


def _is_same(headers: Mapping[str, str], known: dict) -> bool:
    name = "ETag" if known["validator"].startswith('"') else "Last-Modified"
    return headers.get(name, known["validator"]) == known["validator"]


def part_of(response: requests.Response) -> tuple[int | None, int | None]:
    """Where a partial answer starts, and the size of the whole, as far as it says."""
    span = re.fullmatch(r"(?i)bytes (\d+)-\d+/(\d+|\*)", response.headers.get("Content-Range", ""))
    return (int(span[1]), None if span[2] == "*" else int(span[2])) if span else (None, None)


def size_of(response: requests.Response) -> int | None:
    """The size of the whole file, if the answer says."""
    if _is_encoded(response):
        return None
    if response.status_code == 206:
        return part_of(response)[1]
    length = response.headers.get("Content-Length", "")
    return int(length) if length.isdigit() else None


def _is_encoded(response: requests.Response) -> bool:
    return response.headers.get("Content-Encoding", "identity") != "identity"


def _strong_validator(headers: Mapping[str, str]) -> str:
    """What changes with any byte of the file, or "". Only parts that share it may be joined.

    A date serves where there is no tag at all, and the file was at least a second old when it was
    sent (RFC 9110, sections 8.8.2.2, 13.1.5 and 15.3.7.3).
    """
    if tag := headers.get("ETag"):
        return tag if tag.startswith('"') else ""
    with suppress(KeyError, ValueError, TypeError):
        sent, changed = (parsedate_to_datetime(headers[it]) for it in ("Date", "Last-Modified"))
        return headers["Last-Modified"] if sent > changed else ""
    return ""
