"""One file from a server, carried on by range from where it broke off."""

import json
import math
import re
from contextlib import suppress
from pathlib import Path

import requests

from isoscape.catalogue.web import Fault, address, ask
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
        headers = {"Range": f"bytes={self.size()}-"} if known else {}
        if known and known["validator"]:
            headers["If-Range"] = known["validator"]
        try:
            with ask(self._entry, headers) as response:
                version = self._version(response)
                if response.status_code == 200:
                    self.discard()
                    self._note.write_text(json.dumps(version), encoding="utf-8")
                elif version != known or part_of(response)[0] != self.size():
                    self.discard()
                    raise Fault("the server sent a part that was not asked for", passing=True)
                self._receive(response, version["size"], progress)
        except Fault as fault:
            if known and fault.status == 416:
                self.discard()
                fault.passing = True
            raise

    def _known_version(self) -> dict | None:
        with suppress(OSError, ValueError, LookupError, TypeError):
            known = json.loads(self._note.read_text(encoding="utf-8"))
            identified = known["validator"] or known["size"]
            if identified and known["address"] == address(self._entry) and self.size():
                return known
        return None

    def _version(self, response: requests.Response) -> dict:
        tag, date = (response.headers.get(name, "") for name in ("ETag", "Last-Modified"))
        validator = date if not tag or tag.startswith("W/") else tag
        if response.headers.get("Content-Encoding", "identity") != "identity":
            validator = ""
        return {"address": address(self._entry), "validator": validator, "size": size_of(response)}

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
        if self.size() != size and (size is not None or not ended):
            raise Fault("the download broke off", passing=True)
        progress(stage, steps, steps)


def part_of(response: requests.Response) -> tuple[int | None, int | None]:
    """Where a partial answer starts, and the size of the whole, as far as it says."""
    span = re.fullmatch(r"bytes (\d+)-\d+/(\d+|\*)", response.headers.get("Content-Range", ""))
    return (int(span[1]), None if span[2] == "*" else int(span[2])) if span else (None, None)


def size_of(response: requests.Response) -> int | None:
    """The size of the whole file, if the answer says."""
    if response.headers.get("Content-Encoding", "identity") != "identity":
        return None
    if response.status_code == 206:
        return part_of(response)[1]
    length = response.headers.get("Content-Length", "")
    return int(length) if length.isdigit() else None
