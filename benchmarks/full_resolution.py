"""Western Europe on simulated sources as fine as those of the `western-europe-1km` recipe.

    python -m benchmarks.full_resolution [--keep FOLDER] [PART ...]

`build` gives the stages and the memory of `isoscape build`, and `check`'s estimate. `six-maps` is
six_maps.py beside plain_script.py, and `kernel` is forest.py, both on these sources. `coarse` and
`world` are `build` on the real coarse sources, for Western Europe and for the world at 8 km. With
no argument, all run. Times are CPU seconds, after the demo has compiled the kernels. The sources
take 0.7 GB; `--keep` keeps them for the next run. Not for Windows.
"""

import argparse
import re
import resource
import subprocess
import sys
import tempfile
import threading
import time
from itertools import pairwise
from pathlib import Path

import numpy as np
import psutil
import rasterio

import isoscape
from benchmarks import forest
from benchmarks.fine_europe import COARSE, write_recipe
from benchmarks.scale import watch_memory

STAGE = re.compile(r"(Reading|Fitting|Computing|Drawing|Writing)[\w ]+")


def run(name: str, *arguments) -> float:
    """Print a Python command's costs, by stage if it names any, and return its CPU time."""
    command, peak, starts = [sys.executable, "-m", *arguments], [0], {"Starting": 0.0}
    before, start = sum(resource.getrusage(resource.RUSAGE_CHILDREN)[:2]), time.perf_counter()
    with subprocess.Popen(command, stderr=subprocess.PIPE, text=True) as process:
        threading.Thread(target=watch_memory, args=(process, peak)).start()
        watched = psutil.Process(process.pid)
        for line in process.stderr:
            if stage := STAGE.match(line):
                starts.setdefault(stage[0], sum(watched.cpu_times()[:2]))
            else:
                print(line, end="")
    if process.returncode:
        sys.exit(process.returncode)
    seconds = sum(resource.getrusage(resource.RUSAGE_CHILDREN)[:2]) - before
    wall = time.perf_counter() - start
    print(f"{name}: {seconds:.1f} CPU s, {wall:.0f} s on the clock, {peak[0] / 2**30:.2f} GiB")
    if len(starts) > 1:
        for (stage, first), (_, last) in pairwise([*starts.items(), ("end", seconds)]):
            print(f"  {stage:<24}{last - first:7.1f} s {(last - first) / seconds:4.0%}")
    return seconds


def build(recipe: Path, output: Path) -> None:
    checked = isoscape.check(recipe)
    print(f"{len(checked.inputs.covariates)} covariates, about {checked.cells:,} cells")
    run("isoscape build", "isoscape", "build", recipe, "-o", output / recipe.stem)
    print(f"check's estimate: {checked.cpu_seconds:.1f} CPU s")


def six_maps(recipe: Path, output: Path) -> None:
    seconds, means = [], []
    for name in ("six_maps", "plain_script"):
        seconds.append(run(name, f"benchmarks.{name}", recipe, output / name))
        with rasterio.open(output / name / "mean.tif") as raster:
            means.append(raster.read(1))
    both = np.isfinite(means[0] + means[1])
    correlation = np.corrcoef(means[0][both], means[1][both])[0, 1]
    print(f"{seconds[1] / seconds[0]:.1f} times faster; the means correlate at {correlation:.3f}")


def kernel(recipe: Path, output: Path) -> None:
    row = forest.compare(forest.real(recipe), 500)
    print({key: row[key] for key in ("libraries", "isoscape", "times faster")}, "us a cell")


def coarse(recipe: Path, output: Path) -> None:
    build(COARSE, output)


def world(recipe: Path, output: Path) -> None:
    text = COARSE.with_stem("world").read_text().replace('"../', f'"{COARSE.parents[1]}/')
    recipe = output / "world.toml"
    recipe.write_text(text.replace("resolution = 1000", "resolution = 8000"))
    build(recipe, output)


PARTS = {"build": build, "six-maps": six_maps, "kernel": kernel, "coarse": coarse, "world": world}

if __name__ == "__main__":
    parser = argparse.ArgumentParser()
    parser.add_argument("--keep", type=Path)
    parser.add_argument("parts", nargs="*")
    options = parser.parse_args()
    with tempfile.TemporaryDirectory() as temporary:
        sources = (options.keep or Path(temporary, "sources")).resolve()
        sources.mkdir(parents=True, exist_ok=True)
        recipe = write_recipe(sources)
        isoscape.demo(Path(temporary, "demo"))
        for part in options.parts or PARTS:
            PARTS[part](recipe, Path(temporary))
