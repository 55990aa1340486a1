"""What a fresh process costs, with its children."""

import os
import subprocess
import sys
import threading
import time
from contextlib import suppress
from pathlib import Path
from typing import NamedTuple

import psutil

CHECKOUT = Path(__file__).resolve().parents[1]
SHARED = CHECKOUT.parent / "shared"


class Usage(NamedTuple):
    cpu: float
    clock: float
    memory: int
    """The peak of resident bytes, summed over the process and its children."""


def measure(*command: object, **options) -> Usage:
    """Run a command, with the options of `subprocess.run`. Its failure is an error."""
    peaks, ended = [0], threading.Event()

    def watch() -> None:
        while not ended.wait(0.05):
            with suppress(psutil.Error):
                parent = psutil.Process(process.pid)
                peaks.append(sum(it.memory_info().rss for it in [parent, *parent.children(True)]))

    before, start = os.times(), time.perf_counter()
    with subprocess.Popen([*map(str, command)], **options) as process:
        threading.Thread(target=watch, daemon=True).start()
        printed = process.communicate()
    clock, after = time.perf_counter() - start, os.times()
    ended.set()
    if process.returncode:
        raise subprocess.CalledProcessError(process.returncode, command, *printed)
    return Usage(sum(after[2:4]) - sum(before[2:4]), clock, max(peaks))


def run(folder: Path, *arguments: object) -> float:
    """Show and run an isoscape command in a folder, and return its CPU seconds."""
    print("$ isoscape", *arguments, flush=True)
    return measure(sys.executable, "-m", "isoscape", *arguments, cwd=folder).cpu
