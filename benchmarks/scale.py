"""Whole builds by the command, beside release 0.1.0: CPU time, memory, size and what cannot spread.

    python -m benchmarks.scale [europe] [tenth] [world] [--alone]

`world` is the world recipe at 1 km, and `tenth` the same with a tenth of the cells. With no case,
all three run. The release comes from git, and `--alone` leaves it out. Both are warmed up first,
so that neither compiles. The floor is the driver's own work plus the longest task of each stage.
"""

import argparse
import heapq
import json
import os
import subprocess
import sys
import tempfile
import time
from contextlib import suppress
from pathlib import Path
from typing import NamedTuple

import psutil

CHECKOUT = Path(__file__).resolve().parents[1]
RECIPES = CHECKOUT.parent / "shared/recipes"
RELEASE = "ddab6d3"
CASES = {
    "europe": ("western-europe.toml", 1000),
    "tenth": ("world.toml", 3162),
    "world": ("world.toml", 1000),
}


class Cost(NamedTuple):
    cpu: float
    wall: float
    memory: float
    rasters: float
    metrics: dict

    def __str__(self) -> str:
        scores = (
            f"{kind} RMSE {it['rmse']:.6f}, {it['coverage95']:.1%} held"
            for kind in ("random", "spatial")
            for it in [self.metrics[kind]]
        )
        return (
            f"{self.cpu:.1f} CPU s, {self.wall:.0f} s, {self.memory:.2f} GiB of memory, "
            f"{self.rasters:.3f} GiB of rasters; {'; '.join(scores)}"
        )


def install_release(folder: Path) -> None:
    source = f"git+{CHECKOUT.as_uri()}@{RELEASE}"
    pip = [sys.executable, "-m", "pip", "install", "--quiet", "--no-deps"]
    subprocess.run([*pip, "--target", folder, source, "pooch"], check=True)


def write_recipe(folder: Path, file: str, resolution: int, trees: int = 500) -> Path:
    text = (RECIPES / file).read_text().replace('"../', f'"{RECIPES.parent.as_posix()}/')
    text = text.replace("resolution = 1000", f"resolution = {resolution}")
    (folder / file).write_text(text.replace("trees = 500", f"trees = {trees}"))
    return folder / file


def watch_memory(process: subprocess.Popen, peak: list[int]) -> None:
    """Resident memory, summed over the process and its children, five times a second."""
    parent = psutil.Process(process.pid)
    while process.poll() is None:
        with suppress(psutil.Error):
            family = [parent, *parent.children(recursive=True)]
            peak[0] = max(peak[0], sum(member.memory_info().rss for member in family))
        time.sleep(0.2)


def run(program: list, home: Path, recipe: Path) -> Cost:
    with tempfile.TemporaryDirectory() as scratch:
        output, before = Path(scratch, "out"), os.times()
        command = [sys.executable, "-m", *program, "build", recipe, "-o", output]
        with subprocess.Popen(command, cwd=home, stdout=subprocess.DEVNULL) as process:
            watch_memory(process, peak := [0])
        if process.returncode:
            sys.exit(process.returncode)
        after = os.times()
        size = sum(path.stat().st_size for path in output.glob("*.tif")) / 2**30
        metrics = json.loads((output / "metrics.json").read_text())
    cpu = sum(after[2:4]) - sum(before[2:4])
    return Cost(cpu, after.elapsed - before.elapsed, peak[0] / 2**30, size, metrics)


def stage_seconds(tasks: list[float], workers: int) -> float:
    """If each task in turn goes to the first worker that is free."""
    busy = [0.0] * workers
    for seconds in tasks:
        heapq.heapreplace(busy, busy[0] + seconds)
    return max(busy)


def show_spread(cpu: float, stages: dict[str, list[float]]) -> None:
    driver = cpu - sum(map(sum, stages.values()))
    print(f"  {'The driver':<30}{driver:7.1f} s")
    for stage, tasks in stages.items():
        print(f"  {stage:<30}{sum(tasks):7.1f} s, {len(tasks)} tasks, longest {max(tasks):.2f} s")
    floor = driver + sum(map(max, stages.values()))
    print(f"  floor {floor:.1f} s, {floor / cpu:.1%} of the build")
    for workers in (16, 64):
        seconds = driver + sum(stage_seconds(tasks, workers) for tasks in stages.values())
        print(f"  projected for {workers} workers: {seconds:.0f} s", flush=True)


def main(folder: Path, names: list[str], alone: bool) -> None:
    times = folder / "times.json"
    ours, release = (["benchmarks.timed_build", times], CHECKOUT), (["isoscape"], folder / "old")
    if not alone:
        install_release(folder / "old")
    for program in [ours] if alone else [ours, release]:
        run(*program, write_recipe(folder, "western-europe.toml", 4000, trees=20))
    for name in names:
        recipe = write_recipe(folder, *CASES[name])
        new = run(*ours, recipe)
        print(f"{name}, {new.metrics['map']['cells']:,} cells\n  now: {new}")
        show_spread(new.cpu, json.loads(times.read_text()))
        if not alone:
            old = run(*release, recipe)
            print(f"  0.1.0: {old}")
            size = new.rasters / old.rasters
            print(f"  {old.cpu / new.cpu:.2f} times as fast, {size:.0%} of the size", flush=True)


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("cases", nargs="*", default=list(CASES))
    parser.add_argument("--alone", action="store_true")
    options = parser.parse_args()
    with tempfile.TemporaryDirectory() as scratch:
        main(Path(scratch), options.cases, options.alone)
