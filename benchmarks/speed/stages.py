"""A build's CPU time by stage, its projected time on a cluster, and `check`'s estimate of it.

    python -m benchmarks.speed.stages [europe] [fine] [tenth] [world] [--keep FOLDER]

`world` is the world at 1 km, and `tenth` the same with a tenth of the cells. The floor is the
driver's own work plus the longest task of each stage. `--keep` is that of `benchmarks.speed`,
whose run also leaves the kernels compiled.
"""

import argparse
import heapq
import multiprocessing
import tempfile
import time
from concurrent.futures import ProcessPoolExecutor
from pathlib import Path
from unittest.mock import patch

import isoscape
from benchmarks.speed.timing import make_input
from isoscape.runtime.parallel import parallel_map
from tests.mirror import standing_in

CASES = {"europe": "europe 1000", "fine": "fine", "tenth": "world 3162", "world": "world 1000"}


def timed_build(recipe: Path, output: Path) -> tuple[float, dict[str, list[float]]]:
    """The CPU seconds of this process after a build, and those of each task, by stage."""
    stages = {}

    def timing_map(work, items, workers, stage, progress):
        def timed(item):
            start = time.thread_time()
            return work(item), time.thread_time() - start

        results = parallel_map(timed, items, workers, stage, progress)
        stages.setdefault(stage, []).extend(seconds for _, seconds in results)
        return [result for result, _ in results]

    with patch("isoscape.runtime.runner.parallel_map", timing_map):
        isoscape.build(recipe, output)
    return time.process_time(), {stage: tasks for stage, tasks in stages.items() if tasks}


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


def show_case(name: str, folder: Path) -> None:
    recipe, fresh = make_input(folder, CASES[name]), multiprocessing.get_context("spawn")
    with tempfile.TemporaryDirectory() as output, ProcessPoolExecutor(1, fresh) as pool:
        cpu, stages = pool.submit(timed_build, recipe, Path(output)).result()
    checked = isoscape.check(recipe)
    print(f"{name}: {cpu:.1f} CPU s; check said {checked.cpu_seconds:.1f}")
    show_spread(cpu, stages)


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("cases", nargs="*", default=list(CASES))
    parser.add_argument("--keep", type=Path)
    options = parser.parse_args()
    with tempfile.TemporaryDirectory() as scratch, standing_in(scratch):
        for case in options.cases:
            show_case(case, (options.keep or Path(scratch)).resolve())
