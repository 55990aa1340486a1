"""The benchmarks run too long for the tests, but a move must not break their imports unseen."""

import ast
import pkgutil
import re
from pathlib import Path

import pytest
import typer

from benchmarks.speed import inputs
from benchmarks.speed.__main__ import main
from benchmarks.speed.jobs import COMMANDS, JOBS, SIZES, TARGETS, fill
from isoscape.cli import app

SCRIPTS = sorted((Path(__file__).parents[1] / "benchmarks").rglob("*.py"))


@pytest.mark.parametrize("script", SCRIPTS, ids=lambda script: script.stem)
def test_what_a_benchmark_imports_of_the_package_is_there(script):
    missing = []
    for node in ast.walk(ast.parse(script.read_text("utf-8"))):
        if isinstance(node, ast.ImportFrom) and node.module.startswith(
            ("isoscape", "tests", "benchmarks")
        ):
            for name in node.names:
                try:
                    pkgutil.resolve_name(f"{node.module}.{name.name}")
                except (ImportError, AttributeError):
                    missing.append(f"{node.module}.{name.name}")
    assert missing == []


def command_names(command, *words):
    if not hasattr(command, "list_commands"):
        return [" ".join(words)]
    below = ((command.get_command(None, it), *words, it) for it in command.list_commands(None))
    return [name for it in below for name in command_names(*it)]


def test_the_speed_benchmark_times_every_command_and_its_function():
    timed = {re.match(r"(unmix )?\S+", job.command)[0] for job in COMMANDS.values() if job.python}
    assert timed == set(command_names(typer.main.get_command(app)))


def test_every_input_of_the_speed_benchmark_can_be_made():
    rows = {
        (name, size) for name in JOBS for size in SIZES if getattr(JOBS[name], size) is not None
    }
    assert set(TARGETS) <= rows
    for name, size in rows:
        job = JOBS[name]
        text = " ".join(fill(it, job, size) for it in (job.command, job.python) if it)
        for words in re.findall(r"<(?!data/)(.+?)>", text):
            assert tuple(words.split(": ")) in rows or callable(getattr(inputs, words.split()[0]))


def test_the_speed_benchmark_times_a_job_beside_a_release_that_lacks_it(tmp_path, capsys):
    (old := tmp_path / "old/isoscape").mkdir(parents=True)
    (old / "__main__.py").write_text("raise SystemExit('No such command')")
    (old / "__init__.py").touch()
    assert main(["qgis-plugin", "--no-python", "--release", str(old.parent)]) == 0
    name, _, way, cpu, _, memory, written, *ratios = (
        capsys.readouterr().out.splitlines()[-1].split()
    )
    assert (name, way, set(ratios)) == ("qgis-plugin", "command", {"-"})
    assert min(map(float, (cpu, memory, written))) > 0
