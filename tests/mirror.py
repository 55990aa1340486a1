"""A loopback HTTP server that stands in for the catalogue's sources."""

import re
import threading
from contextlib import contextmanager
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path
from urllib.parse import unquote

import pytest

from isoscape.stack.catalogue.entries import entries


class Mirror(ThreadingHTTPServer):
    """Serves `files` (bytes or a Path, by "source/file"), and notes each request in `asked`.

    `faults` lists, by the same key, what goes wrong with the next requests: a status code,
    "truncated" or "page".
    """

    def __init__(self):
        super().__init__(("127.0.0.1", 0), _Handler)
        self.url = f"http://127.0.0.1:{self.server_port}"
        self.files, self.faults, self.asked, self.sent = {}, {}, [], 0

    def serve(self, name, content):
        """Serve an entry's file."""
        entry = entries()[name]
        self.files[key := f"{entry.source}/{entry.file}"] = content
        return key

    def serve_shared(self, shared):
        """Serve every entry that the shared data has a copy of."""
        data = shared / "data"
        copies = {path.name: path for path in data.rglob("*.*")}
        copies["etopo05.cdf"] = copies["etopo5.cdf"]
        for name, entry in entries().items():
            if entry.file in copies:
                self.serve(name, copies[entry.file])
        for tile in (data / "geology").glob("macrostrat/*/*/*.mvt"):
            self.files[tile.relative_to(data / "geology").as_posix()] = tile

    def environment(self, cache):
        """Settings under which isoscape asks this server, and any other request ends here too."""
        proxies = dict.fromkeys(["http_proxy", "https_proxy", "all_proxy"], self.url)
        proxies["no_proxy"] = "127.0.0.1,localhost"
        upper = {name.upper(): value for name, value in proxies.items()}
        return {"ISOSCAPE_MIRROR": self.url, "ISOSCAPE_DATA": str(cache), **proxies, **upper}

    def handle_error(self, request, client_address):
        """Clients hang up early by design."""


class _Handler(BaseHTTPRequestHandler):
    def do_GET(self):
        key = unquote(self.path).removeprefix("/")
        self.server.asked.append(key)
        content = self.server.files.get(key)
        fault = (self.server.faults.get(key) or [None]).pop(0)
        if isinstance(fault, int) or content is None:
            return self.send_error(fault or 404)
        body = content.read_bytes() if isinstance(content, Path) else content
        kind = "text/html" if fault == "page" else "application/octet-stream"
        headers = {"Content-Type": kind, "Accept-Ranges": "bytes"}
        if span := re.fullmatch(r"bytes=(\d+)-(\d+)", self.headers.get("Range", "")):
            first, last = int(span[1]), min(int(span[2]), len(body) - 1)
            headers["Content-Range"] = f"bytes {first}-{last}/{len(body)}"
            body = body[first : last + 1]
        self.send_response(206 if span else 200)
        for name, value in (headers | {"Content-Length": len(body)}).items():
            self.send_header(name, value)
        self.end_headers()
        if self.command == "GET":
            self.server.sent += len(body)
            self.wfile.write(body[: len(body) // 2] if fault == "truncated" else body)

    do_HEAD = do_GET

    def log_message(self, *arguments):
        """`asked` is the log."""


@contextmanager
def running():
    with Mirror() as server:
        threading.Thread(target=server.serve_forever, args=[0.01], daemon=True).start()
        try:
            yield server
        finally:
            server.shutdown()


@contextmanager
def standing_in(cache):
    with running() as server, pytest.MonkeyPatch.context() as patch:
        for name, value in server.environment(cache).items():
            patch.setenv(name, value)
        yield server


@pytest.fixture(scope="session", autouse=True)
def no_real_addresses(tmp_path_factory):
    """An empty mirror for all tests, so that none can reach a source or the user's cache."""
    with standing_in(tmp_path_factory.mktemp("cache")):
        yield


@pytest.fixture
def mirror(no_real_addresses, tmp_path, monkeypatch):
    """A mirror of the test's own, with an empty cache in tmp_path / "cache"."""
    monkeypatch.setattr("pooch.core.time", type("Impatient", (), {"sleep": lambda seconds: None}))
    with standing_in(tmp_path / "cache") as server:
        yield server
