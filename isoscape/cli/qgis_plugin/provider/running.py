"""The isoscape command as a process, whose lines go to QGIS's log and progress bar."""

from __future__ import annotations

import os
import re
import shlex
import shutil
import signal
import subprocess
import sys
import threading
from pathlib import Path
from typing import Any

from processing.core.ProcessingConfig import ProcessingConfig
from qgis.core import QgsProcessingException

from .settings import PROGRAM, WRITTEN

_STAGE = re.compile(r"(?P<stage>.+?)(?:: (?P<percent>\d+)%)?")
_WATCH_SECONDS, _LINES_OF_A_FAULT = 0.1, 12


def run(words: list[str], feedback: Any) -> bool:
    """Whether it finished, and was not cancelled. A refusal is raised, with isoscape's message."""
    program, environment = _program()
    feedback.pushCommandInfo(" ".join(map(shlex.quote, ["isoscape", *words])))
    process = subprocess.Popen(
        [*program, *words],
        env=environment,
        stdin=subprocess.DEVNULL,
        stdout=subprocess.PIPE,
        stderr=subprocess.PIPE,
        encoding="utf-8",
        errors="replace",
        start_new_session=True,
        creationflags=getattr(subprocess, "CREATE_NO_WINDOW", 0),
    )
    answer: list[str] = []
    helpers = [
        threading.Thread(target=answer.extend, args=[process.stdout]),
        threading.Thread(target=_watch, args=[process, feedback]),
    ]
    with process:
        for helper in helpers:
            helper.start()
        said = [_show(line.rstrip(), feedback) for line in process.stderr or ()]
        for helper in helpers:
            helper.join()
    for line in answer:
        feedback.pushInfo(line.rstrip())
    if process.returncode and not feedback.isCanceled():
        raise QgsProcessingException(_fault(said, process.returncode))
    return not process.returncode


def _program() -> tuple[list[str], dict[str, str]]:
    """The one in the settings, or the one that wrote the plugin, or the one on the PATH."""
    clean = {name: it for name, it in os.environ.items() if name not in WRITTEN["set_by_qgis"]}
    clean["ISOSCAPE_PROGRESS"] = "fine"
    chosen = ProcessingConfig.getSetting(PROGRAM)
    if not chosen and Path(WRITTEN["program"][0]).exists():
        return WRITTEN["program"], {**clean, **WRITTEN["environment"]}
    found = shutil.which(chosen or "isoscape")
    if not found:
        raise QgsProcessingException(
            f"There is no program {chosen or WRITTEN['program'][0]}. Install isoscape on this "
            "computer, run `isoscape qgis-plugin` and install that ZIP; or choose the isoscape "
            "program under Settings, Options, Processing, Providers, isoscape."
        )
    return [found], clean


def _show(line: str, feedback: Any) -> str:
    found = _STAGE.fullmatch(line)
    if line.startswith("warning: "):
        feedback.pushWarning(line)
    elif found and found["percent"]:
        feedback.setProgress(int(found["percent"]))
    elif found and not line.startswith("error: "):
        feedback.setProgress(0)
        feedback.setProgressText(line)
    return line


def _watch(process: subprocess.Popen, feedback: Any) -> None:
    """On Cancel, end the command and its workers. Its folder is safe at any moment."""
    while not feedback.isCanceled():
        try:
            process.wait(_WATCH_SECONDS)
            return
        except subprocess.TimeoutExpired:
            continue
    if process.poll() is not None:
        return
    if sys.platform == "win32":
        end = ["taskkill", "/T", "/F", "/PID", str(process.pid)]
        subprocess.run(end, capture_output=True, creationflags=subprocess.CREATE_NO_WINDOW)
    else:
        os.killpg(process.pid, signal.SIGKILL)


def _fault(said: list[str], status: int) -> str:
    refusals = [it.partition(" ")[2] for it in said if it.startswith("error: ")]
    # Typer draws a box around what it refuses.
    boxed = " ".join(it.strip("│| ") for it in said if it.startswith(("│", "|")))
    last = "\n".join([f"isoscape stopped with the status {status}.", *said[-_LINES_OF_A_FAULT:]])
    return refusals[-1] if refusals else boxed or last
