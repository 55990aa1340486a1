"""Whole builds by the command: time, share per stage, and the peak memory of all processes.

    python -m benchmarks.scale [europe] [world] [tenth] [one-core]

`world` is the world recipe at 1 km. Its baselines are `tenth`, the same with a tenth of the cells,
and `one-core`, the same pinned to one core (Linux only). With no argument, all four run.
"""

import json
import os
import re
import subprocess
import sys
import tempfile
import threading
import time
from contextlib import suppress
from itertools import pairwise
from pathlib import Path

import psutil

RECIPES = Path(__file__).resolve().parents[2] / "shared/recipes"
CASES = {
    "europe": ("western-europe.toml", 1000, None),
    "world": ("world.toml", 1000, None),
    "tenth": ("world.toml", 3162, None),
    "one-core": ("world.toml", 1000, 1),
}
STAGE = re.compile(r"(Reading|Fitting|Computing|Writing)[\w ]+")


def watch_memory(process: subprocess.Popen, peak: list[int]) -> None:
    """Resident memory, summed over the process and its children, five times a second."""
    parent = psutil.Process(process.pid)
    while process.poll() is None:
        with suppress(psutil.Error):
            family = [parent, *parent.children(recursive=True)]
            peak[0] = max(peak[0], sum(member.memory_info().rss for member in family))
        time.sleep(0.2)


def run(name: str, folder: Path) -> dict[str, float]:
    file, resolution, cores = CASES[name]
    text = (RECIPES / file).read_text().replace('"../', f'"{RECIPES.parent.as_posix()}/')
    recipe = folder / file
    recipe.write_text(text.replace("resolution = 1000", f"resolution = {resolution}"))
    command = [sys.executable, "-m", "isoscape", "build", recipe, "-o", folder / "out"]
    pin = (lambda: os.sched_setaffinity(0, [min(os.sched_getaffinity(0))])) if cores else None
    starts, peak = {"Starting": time.perf_counter()}, [0]
    with subprocess.Popen(command, stderr=subprocess.PIPE, text=True, preexec_fn=pin) as process:
        threading.Thread(target=watch_memory, args=(process, peak)).start()
        for line in process.stderr:
            if stage := STAGE.match(line):
                starts.setdefault(stage[0], time.perf_counter())
            else:
                print(line, end="")
    if process.returncode:
        sys.exit(process.returncode)
    starts["end"] = time.perf_counter()
    seconds = starts["end"] - starts["Starting"]
    cells = json.loads((folder / "out/metrics.json").read_text())["map"]["cells"]
    size = sum(path.stat().st_size for path in (folder / "out").iterdir()) / 2**30
    print(
        f"{name}: {cells:,} cells, {seconds:.0f} s, {peak[0] / 2**30:.2f} GiB, {size:.2f} GiB out"
    )
    for (stage, start), (_, end) in pairwise(starts.items()):
        print(f"  {stage:<24}{end - start:7.1f} s {(end - start) / seconds:4.0%}", flush=True)
    mapping = starts["Writing the report"] - starts["Computing chunks"]
    return {"cells": cells, "seconds": seconds, "mapping": mapping}


def main() -> None:
    results = {}
    for name in sys.argv[1:] or CASES:
        with tempfile.TemporaryDirectory() as folder:
            results[name] = run(name, Path(folder))
    for over, under, target in (("world", "tenth", "at most 11"), ("one-core", "world", "1.7")):
        if over in results and under in results:
            ratios = {key: results[over][key] / results[under][key] for key in results[over]}
            print(
                f"{over} over {under}: {ratios['cells']:.1f} times the cells, "
                f"{ratios['seconds']:.2f} times the time (target {target}); "
                f"chunks and COGs alone {ratios['mapping']:.2f}"
            )


if __name__ == "__main__":
    main()
