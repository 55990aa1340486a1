"""A loopback HTTP server that stands in for the catalogue's hosts.

It knows each file by its real address alone. A request for SOURCE/FILE is answered with what the
entry's own address holds, so an entry with a wrong address fails here as it would for a user.
"""

import base64
import hashlib
import re
import threading
from contextlib import contextmanager
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path
from types import SimpleNamespace
from urllib.parse import unquote, urljoin

import pytest

from isoscape.recipe.entries import entries

FERRET = (
    "https://raw.githubusercontent.com/NOAA-PMEL/FerretDatasets/"
    "3db7976711dd528263eeb62765b973cdc42f806a/data/"
)
TILES = "https://tiles.macrostrat.org/carto/"


def real_address(key):
    """Where isoscape would ask for SOURCE/FILE if no mirror were set."""
    source, _, file = key.partition("/")
    for entry in (it for it in entries().values() if it.source == source):
        if entry.access == "tiles":
            return entry.url.replace(entry.file, file)
        if entry.file == file:
            return entry.url
        if entry.file.endswith(".vrt") and file.startswith(f"{Path(entry.file).stem}/"):
            return urljoin(entry.url, file)
    return None


class Mirror(ThreadingHTTPServer):
    """Serves `files` (bytes or a Path, by real address), and notes each request in `asked`.

    `faults` lists, by SOURCE/FILE, what goes wrong with the next requests: a status code, one with
    its headers, "truncated", "unmeasured" (truncated with no length), "cut off" (within the
    headers), "part", "whole" or "page". `validators` gives the headers that tell a file's versions
    apart. If `terse`, a part comes without its date and without the size of the whole.
    """

    def __init__(self):
        super().__init__(("127.0.0.1", 0), _Handler)
        self.url = f"http://127.0.0.1:{self.server_port}"
        self.files, self.faults, self.asked, self.headers, self.sent = {}, {}, [], [], 0
        self.login, self.waits, self.terse = None, [], False
        self.validators = lambda body: {"ETag": f'"{hashlib.sha1(body).hexdigest()}"'}

    def serve(self, name, content):
        """Serve a made-up file at an entry's address, and return its SOURCE/FILE."""
        entry = entries()[name]
        self.files[entry.url] = content
        return f"{entry.source}/{entry.file}"

    def serve_shared(self, shared):
        """Serve the shared files at the addresses that their README gives."""
        data = shared / "data"
        listed = r"^\| `([^`]+)` \|.*\| (https://\S+) sha256"
        for name, url in re.findall(listed, (data / "README.md").read_text("utf-8"), re.MULTILINE):
            self.files[url] = data / name
        self.files[f"{FERRET}etopo5.cdf"] = data / "relief/etopo5.cdf"
        # A symbolic link, of which the host serves the text.
        self.files[f"{FERRET}etopo05.cdf"] = b"etopo5.cdf"
        self.serve_tiles(data / "geology/macrostrat")

    def serve_tiles(self, folder):
        for tile in folder.glob("*/*/*.mvt"):
            self.files[TILES + tile.relative_to(folder).as_posix()] = tile

    def content(self, key):
        url = real_address(key) or ""
        # Macrostrat answers with no content where it has no map.
        content = self.files.get(url, b"" if url.startswith(TILES) else None)
        return content.read_bytes() if isinstance(content, Path) else content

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
        server, key = self.server, unquote(self.path.partition("?")[0]).removeprefix("/")
        server.asked.append(key)
        server.headers.append(self.headers)
        body, fault = server.content(key), (server.faults.get(key) or [None]).pop(0)
        login = server.login and f"Basic {base64.b64encode(server.login.encode()).decode()}"
        if login and self.headers["Authorization"] != login:
            return self.answer(401, {"WWW-Authenticate": "Basic"})
        if fault == "cut off":
            return self.wfile.write(b"HTTP/1.0 200 OK\r\nServer: x\r\n")
        if isinstance(fault, tuple):
            return self.answer(*fault)
        if isinstance(fault, int) or body is None:
            return self.answer(fault or 404, {})
        validators = server.validators(body)
        strong = [it for it in validators.values() if not it.startswith("W/")]
        kind = "text/html" if fault == "page" else "application/octet-stream"
        headers = {"Content-Type": kind, "Accept-Ranges": "bytes", **validators}
        wanted = f"bytes=0-{len(body) // 2}" if fault == "part" else self.headers.get("Range", "")
        span = re.fullmatch(r"bytes=(\d+)-(\d*)", wanted)
        if not span or fault == "whole" or self.headers["If-Range"] not in [None, *strong]:
            return self.answer(200, headers, body, fault)
        first, last = int(span[1]), min(int(span[2] or len(body)), len(body) - 1)
        if first > last:
            return self.answer(416, {"Content-Range": f"bytes */{len(body)}"})
        headers["Content-Range"] = f"bytes {first}-{last}/{'*' if server.terse else len(body)}"
        if server.terse:
            headers.pop("Last-Modified", None)
        self.answer(206, headers, body[first : last + 1], fault)

    do_HEAD = do_GET

    def answer(self, status, headers, body=b"", fault=None):
        self.send_response(status)
        length = {} if fault == "unmeasured" else {"Content-Length": len(body)}
        for name, value in (headers | length).items():
            self.send_header(name, value)
        self.end_headers()
        if self.command == "GET":
            body = body[: len(body) // 2] if fault in ("truncated", "unmeasured") else body
            self.server.sent += len(body)
            self.wfile.write(body)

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
    """An empty mirror for all tests, so that none can reach a source or the user's folders."""
    with standing_in(tmp_path_factory.mktemp("cache")), pytest.MonkeyPatch.context() as patch:
        patch.setenv("XDG_STATE_HOME", str(tmp_path_factory.mktemp("state")))
        yield


@pytest.fixture
def mirror(no_real_addresses, tmp_path, monkeypatch):
    """A mirror of the test's own, with an empty cache. Waits are noted in `waits`, not made."""
    with standing_in(tmp_path / "cache") as server:
        clock = SimpleNamespace(sleep=server.waits.append)
        monkeypatch.setattr("isoscape.catalogue.network.web.time", clock)
        yield server
