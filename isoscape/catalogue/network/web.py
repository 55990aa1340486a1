"""Asking a server: who asks, through which mirror, and how long to wait when it is busy."""

import math
import os
import re
import time
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager
from functools import cache
from typing import NamedTuple, TypeVar
from urllib.parse import quote, unquote

import requests
from requests.auth import HTTPBasicAuth
from urllib3.exceptions import InvalidHeader
from urllib3.util import Retry

from isoscape import __version__
from isoscape.errors import IsoscapeError
from isoscape.recipe.entries import Entry
from isoscape.runtime.progress import Progress

USER_AGENT = f"isoscape/{__version__}"
RETRIES = 3
TIMEOUT_SECONDS = 60
LONGEST_WAIT_SECONDS = 120

Result = TypeVar("Result")


class Fault(Exception):
    """An answer that is not the file. A `passing` one is worth asking again, after `wait` s."""

    def __init__(
        self,
        cause: str,
        *,
        passing: bool = False,
        wait: float | None = None,
        status: int = 0,
        headers: Mapping[str, str] | None = None,
    ) -> None:
        super().__init__(cause)
        self.passing, self.wait, self.status, self.headers = passing, wait, status, headers or {}


class Mirror(NamedTuple):
    """`ISOSCAPE_MIRROR`, with any user name and password taken out of the address."""

    url: str
    login: tuple[str, str] | None


def mirror() -> Mirror | None:
    """The server that stands in for every source, if one is set."""
    if not (setting := os.environ.get("ISOSCAPE_MIRROR", "").strip().rstrip("/")):
        return None
    scheme, _, rest = setting.partition("://")
    if scheme.lower() not in ("http", "https"):
        raise IsoscapeError(
            "ISOSCAPE_MIRROR must start with http:// or https://; "
            "for a folder, set ISOSCAPE_DATA instead."
        )
    # Either side of such an "@" might be a password, so the message shows neither.
    if re.search("[/?#].*@", rest):
        raise IsoscapeError(
            "ISOSCAPE_MIRROR is ambiguous; in a password write / as %2F, ? as %3F and # as %23, "
            "and in a path write @ as %40."
        )
    secret, _, place = rest.rpartition("@")
    user, _, password = secret.partition(":")
    return Mirror(f"{scheme}://{place}", (unquote(user), unquote(password)) if secret else None)


def address(entry: Entry) -> str:
    """The source's address or, with a mirror, the mirror's and no other. It holds no password."""
    server = mirror()
    return f"{server.url}/{entry.source}/{quote(entry.file)}" if server else entry.url


@contextmanager
def ask(
    entry: Entry, headers: dict[str, str], seconds: float | None = None
) -> Iterator[requests.Response]:
    """Yield an answer that may be the file or a part of it. Any other is a `Fault`."""
    login = (server := mirror()) and server.login
    try:
        with _session().get(
            address(entry),
            headers=headers,
            auth=HTTPBasicAuth(login[0].encode(), login[1].encode()) if login else None,
            stream=True,
            timeout=seconds or TIMEOUT_SECONDS,
        ) as response:
            _check_answer(response)
            yield response
    except (requests.exceptions.ChunkedEncodingError, requests.exceptions.ContentDecodingError):
        raise Fault("the download broke off", passing=True) from None
    except requests.RequestException as error:
        raise Fault(f"no connection ({type(error).__name__})", passing=True) from None


def patiently(
    attempt: Callable[[], Result],
    progress: Progress,
    gained: Callable[[], int] = int,
    retries: int = RETRIES,
) -> Result:
    """Try again after passing faults. A try that raises `gained` to a new high does not count."""
    failures, most = 0, gained()
    while True:
        try:
            return attempt()
        except Fault as fault:
            failures = 0 if gained() > most else failures + 1
            most = max(most, gained())
            wait = 2.0 ** max(failures - 1, 0) if fault.wait is None else fault.wait
            if not fault.passing or failures > retries or wait > LONGEST_WAIT_SECONDS:
                raise
            if fault.wait:
                progress(f"The server is busy; waiting {wait:.0f} s, as it asks", 1, 1)
            time.sleep(wait)


def _check_answer(response: requests.Response) -> None:
    status = response.status_code
    if status not in (200, 206):
        wait = _asked_wait(response)
        cause = f"the server answered {status} {response.reason}".strip()
        if wait is not None:
            span = f"{math.ceil(wait / 60)} minutes" if wait > 90 else f"{wait:.0f} seconds"
            cause += f", and asks you to wait {span}"
        elif status == 401 and mirror():
            cause += "; check the USER:PASSWORD@ in ISOSCAPE_MIRROR"
        elif status == 429:
            cause += "; wait up to an hour, which is how long such limits usually last"
        passing = status >= 500 or status in (202, 408, 429) or wait is not None
        raise Fault(cause, passing=passing, wait=wait, status=status, headers=response.headers)
    if response.headers.get("Content-Type", "").startswith("text/html"):
        raise Fault("the server sent a web page, not the file", status=status)


def _asked_wait(response: requests.Response) -> float | None:
    try:
        return Retry().parse_retry_after(response.headers["Retry-After"])
    except (KeyError, InvalidHeader):
        return None


@cache
def _session() -> requests.Session:
    """One session, so that hundreds of tiles share a connection."""
    session = requests.Session()
    # A range counts the bytes as they are sent, so they must be those of the file.
    session.headers.update({"User-Agent": USER_AGENT, "Accept-Encoding": "identity"})
    return session
