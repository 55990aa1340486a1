"""What the commands share: their common options, progress bars and warnings."""

import errno
import io
import logging
import os
import re
import shlex
import sys
from collections.abc import Iterator
from contextlib import contextmanager
from functools import cache
from pathlib import Path
from typing import Annotated, Any

import typer

from isoscape.runtime.progress import Progress

Output = Annotated[Path, typer.Option("--output", "-o", help="The folder to write to.")]
Overwrite = Annotated[bool, typer.Option("--overwrite", help="Replace earlier results there.")]
Workers = Annotated[
    int | None, typer.Option(min=1, help="How many cores to use.", show_default="all")
]
Figures = Annotated[
    str | None, typer.Option(metavar="pdf|svg|png", help="Write the figures as files for a paper.")
]
RecipeName = Annotated[
    str, typer.Argument(metavar="RECIPE", help="A recipe file, or a name from the catalogue.")
]


@contextmanager
def progress_bars() -> Iterator[Progress]:
    """Show a bar per stage on a terminal, and a line per tenth of a stage in a log."""
    if not sys.stderr.isatty():
        yield _log_lines()
        return
    import rich.console
    import rich.progress

    tasks: dict[str, rich.progress.TaskID] = {}
    with rich.progress.Progress(
        rich.progress.TextColumn("{task.description}", markup=False),
        rich.progress.BarColumn(),
        rich.progress.TaskProgressColumn(),
        rich.progress.TimeElapsedColumn(),
        console=rich.console.Console(stderr=True),
    ) as bars:

        def advance(stage: str, done: int, total: int) -> None:
            if stage not in tasks:
                tasks[stage] = bars.add_task(stage)
            bars.update(tasks[stage], completed=done, total=total)

        yield advance


def _log_lines() -> Progress:
    shown: dict[str, int] = {}
    # The QGIS plugin draws a bar from these lines, and so wants those of short stages too.
    most_unshown = 1 if os.environ.get("ISOSCAPE_PROGRESS") == "fine" else 100

    def advance(stage: str, done: int, total: int) -> None:
        tenth = 10 * done // total if total > most_unshown else 0
        if shown.get(stage) != tenth:
            print(f"{stage}: {10 * tenth}%" if tenth else stage, file=sys.stderr, flush=True)
            shown[stage] = tenth

    return advance


def outlast_readers() -> None:
    """A reader that has seen enough, such as `head`, neither stops a job nor makes it fail."""
    for name in ("stdout", "stderr"):
        stream = getattr(sys, name)
        if stream and stream is getattr(sys, f"__{name}__") and not stream.isatty():
            pipe = io.BufferedWriter(_Pipe(stream.fileno(), "w", closefd=False))
            setattr(sys, name, io.TextIOWrapper(pipe, "utf-8", line_buffering=True))


class _Pipe(io.FileIO):
    """Any other failure is raised once, since the last flush at the exit would repeat it."""

    _has_failed = False

    def write(self, content: Any, /) -> int:
        try:
            return super().write(content)
        except OSError as error:
            # Windows calls a closed pipe an invalid argument.
            is_closed = error.errno == errno.EPIPE or (os.name, error.errno) == ("nt", errno.EINVAL)
            if not (is_closed or self._has_failed):
                self._has_failed = True
                raise
            return len(content)


def accept_any_text() -> None:
    """Write UTF-8 to files and pipes, for which Windows would choose a code page."""
    for stream in (sys.stdout, sys.stderr):
        if isinstance(stream, io.TextIOWrapper):
            stream.reconfigure(
                encoding=None if stream.isatty() else "utf-8", errors="backslashreplace"
            )


def quoted(path: Path) -> str:
    """A path as the user's shell needs it typed."""
    if os.name != "nt":
        return shlex.quote(str(path))
    return str(path) if re.fullmatch(r"[\w.:\\/-]+", str(path)) else f'"{path}"'


def show_warning(message: Warning | str, *details: object, **named: object) -> None:
    """Stand in for `warnings.showwarning`: users need the message, not our line numbers."""
    _say_once(f"warning: {message}")


def show_notices() -> None:
    """Print what the package logs, which is why a step is slow."""
    logger = logging.getLogger("isoscape")
    logger.setLevel(logging.INFO)
    logger.addHandler(_Notices())


class _Notices(logging.Handler):
    def emit(self, record: logging.LogRecord) -> None:
        _say_once(record.getMessage())


@cache
def _say_once(line: str) -> None:
    print(line, file=sys.stderr, flush=True)
