"""Whether the catalogue's addresses still lead to their files."""

import re
from collections.abc import Iterable
from typing import NamedTuple

from isoscape.catalogue.network.formats import flaw_of_start
from isoscape.catalogue.network.tiles import WORLD, tile_entry
from isoscape.catalogue.network.transfer import size_of
from isoscape.catalogue.network.web import Fault, ask, patiently
from isoscape.recipe.entries import Entry
from isoscape.runtime.progress import Progress

_FIRST_BYTES = 1024
_MOVED_FOR_GOOD = (301, 308)
_GONE = (404, 410)


class Finding(NamedTuple):
    """`status` is alive, moved, changed, gone, by hand or unreachable."""

    status: str
    detail: str = ""


def check_addresses(entries: Iterable[Entry], progress: Progress) -> dict[str, Finding]:
    """Each entry's finding, by name. An address that serves several entries is asked once."""
    entries = list(entries)
    distinct = {(entry.url, entry.file): entry for entry in entries}
    findings = {}
    for done, (key, entry) in enumerate(distinct.items()):
        progress("Asking the servers", done, len(distinct))
        findings[key] = _finding(entry, progress)
    progress("Asking the servers", len(distinct), len(distinct))
    return {entry.name: findings[entry.url, entry.file] for entry in entries}


def probe(entry: Entry) -> Finding:
    """Ask for the file's first bytes. An answer that is no file at all is a `Fault`."""
    with ask(entry, {"Range": f"bytes=0-{_FIRST_BYTES - 1}"}) as response:
        start, size = next(response.iter_content(_FIRST_BYTES), b""), size_of(response)
    if flaw := flaw_of_start(entry.file, start):
        return Finding("changed", flaw)
    if entry.bytes and not entry.rough_size and size not in (None, entry.bytes):
        return Finding("changed", f"it has {size:,} bytes, not {entry.bytes:,}")
    if response.history and (first := response.history[0]).status_code in _MOVED_FOR_GOOD:
        return Finding("moved", "to " + re.sub("//[^/]*@", "//", first.headers["Location"]))
    if entry.access == "window" and response.status_code != 206:
        return Finding("changed", "the server no longer sends a part of the file")
    return Finding("alive")


def _finding(entry: Entry, progress: Progress) -> Finding:
    asked = tile_entry(entry, WORLD) if entry.access == "tiles" else entry
    try:
        return patiently(lambda: probe(asked), progress, retries=1)
    except Fault as fault:
        if fault.status in _GONE:
            return Finding("gone", str(fault))
        if entry.access == "manual" and fault.status in (200, 206, 401, 403):
            return Finding("by hand", "the server answers; the file needs a browser")
        return Finding("changed" if fault.status in (200, 206) else "unreachable", str(fault))
