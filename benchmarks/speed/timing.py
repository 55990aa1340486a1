"""Timing a job by one version of isoscape."""

import compileall
import json
import os
import re
import shlex
import shutil
import subprocess
import sys
import tempfile
from collections.abc import Callable
from pathlib import Path
from typing import NamedTuple

import pandas as pd

from benchmarks.processes import CHECKOUT, SHARED, Usage, measure
from benchmarks.speed import inputs
from benchmarks.speed.jobs import JOBS, fill

LACKING = re.compile(r"No such (command|option)|No isoscape\S* attribute|unexpected keyword")
READ_BY_OTHERS = {
    it for job in JOBS.values() for it in re.findall(r"<([\w-]+):", job.command or "")
}
# The function is named before the clock starts, because that is what imports it.
PROGRAM = """import json, os, pathlib, time, isoscape
{setup}
isoscape.{function}
before, start = os.times(), time.perf_counter()
isoscape.{call}
spent = sum(os.times()[:4]) - sum(before[:4]), time.perf_counter() - start
pathlib.Path('../spent.json').write_text(json.dumps(spent))
"""


class Cost(NamedTuple):
    cpu: float
    clock: float
    memory: int
    written: int
    draws: float | None
    """The fewest effective draws of a share, if the job wrote any."""


class RunError(Exception):
    @property
    def lacking(self) -> bool:
        """Whether this version does not have the command, the function or an option."""
        return bool(LACKING.search(str(self)))


def unpack(release: str, folder: Path) -> Path:
    """A release's files: a folder as it is, or a commit from git."""
    if Path(release, "isoscape").is_dir():
        return Path(release).resolve()
    commit = _git("rev-parse", "--short", f"{release}^{{commit}}")
    if not (home := folder / "releases" / commit).exists():
        with tempfile.TemporaryDirectory(dir=folder) as scratch:
            _git("archive", "-o", archive := f"{scratch}/release.zip", commit)
            shutil.unpack_archive(archive, f"{scratch}/files")
            shutil.move(f"{scratch}/files", home)
    return home


def make_input(folder: Path, words: str) -> Path:
    """The file for such words as `specimens 20`, written unless the folder has it."""
    if words.startswith("data/"):
        return SHARED / words
    name, *numbers = words.split()
    home = folder / "inputs" / words.replace(" ", "-")
    if not (note := home / "made").exists():
        note.write_text(str(getattr(inputs, name)(_emptied(home), *map(int, numbers))))
    return Path(note.read_text())


class Version:
    """The code in `home`. It has its own downloads, and reads only results of its own."""

    def __init__(self, home: Path, folder: Path, name: str) -> None:
        self.home, self.folder, self.own = home, folder, folder / name
        compileall.compile_dir(home / "isoscape", quiet=1)

    def time(self, name: str, size: str, way: str) -> Cost:
        """Of the first run with warm caches."""
        job = JOBS[name]
        text = fill(getattr(job, way), job, size)
        arguments = self._command(text) if way == "command" else self._program(text)
        place = self.own / f"{name}-{size}-{way}"
        for _ in range(3):
            cached = self._cached()
            cost = self._run(arguments, place, job.cold)
            if was_warm := self._cached() == cached:
                break
        if way == "command" and name in READ_BY_OTHERS:
            (place / "made").touch()
        else:
            shutil.rmtree(place)
        if not was_warm:
            raise RunError("Every run compiled or downloaded something.")
        return cost

    def _command(self, text: str) -> list[str]:
        return ["-m", "isoscape", *shlex.split(self._with_files(text, shlex.quote))]

    def _program(self, text: str) -> list[str]:
        *setup, call = self._with_files(text, repr).splitlines()
        function = call.partition("(")[0]
        return ["-c", PROGRAM.format(setup="\n".join(setup), function=function, call=call)]

    def _with_files(self, text: str, quote: Callable[[str], str]) -> str:
        return re.sub(r"<(.+?)>", lambda found: quote(self.file(found[1]).as_posix()), text)

    def file(self, words: str) -> Path:
        """An input, or for such words as `build: usual`, this version's result of that job."""
        name, _, size = words.partition(": ")
        if not size:
            return make_input(self.folder, words)
        place = self.own / f"{name}-{size}-command"
        if not (place / "made").exists():
            self._run(self._command(fill(JOBS[name].command, JOBS[name], size)), place, False)
            (place / "made").touch()
        return next(place.glob("work/out*"))

    def _run(self, arguments: list[str], place: Path, cold: bool) -> Cost:
        work = _emptied(_emptied(place) / "work")
        settings = os.environ | {
            "PYTHONPATH": str(self.home),
            "ISOSCAPE_DATA": str(self.own / "downloads"),
            "NUMBA_CACHE_DIR": str(place / "compiled") if cold else "",
        }
        quiet = {"stdout": subprocess.DEVNULL, "stderr": subprocess.PIPE, "text": True}
        try:
            usage = measure(sys.executable, *arguments, cwd=work, env=settings, **quiet)
        except subprocess.CalledProcessError as error:
            raise RunError(" ".join(error.stderr.split())[-400:]) from None
        if (spent := place / "spent.json").exists():
            usage = Usage(*json.loads(spent.read_text()), usage.memory)
        written = sum(it.stat().st_size for it in work.rglob("*") if it.is_file())
        return Cost(*usage, written, _fewest_draws(work / "out"))

    def _cached(self) -> set:
        """What a run would change if it compiled or downloaded."""
        compiled = {(it, it.stat().st_mtime_ns) for it in self.home.glob("isoscape/**/*.nbi")}
        return compiled | set(self.own.glob("downloads/**/*"))


def _fewest_draws(output: Path) -> float | None:
    for name in ("groups.csv", "shares.csv"):
        if (output / name).exists() and "ess" in (table := pd.read_csv(output / name)):
            return table["ess"].min()
    return None


def _emptied(folder: Path) -> Path:
    shutil.rmtree(folder, ignore_errors=True)
    folder.mkdir(parents=True)
    return folder


def _git(*arguments: str) -> str:
    return subprocess.check_output(["git", *arguments], cwd=CHECKOUT, text=True).strip()
