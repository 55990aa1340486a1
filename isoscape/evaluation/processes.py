"""Independent fits side by side. They hold the GIL too much for threads."""

from collections.abc import Callable, Sequence
from concurrent.futures import as_completed
from typing import TypeVar

from joblib.externals.loky import ProcessPoolExecutor
from threadpoolctl import threadpool_limits

from isoscape.progress import Progress

Result = TypeVar("Result")

# Workers end by themselves after this long without work, should their parent be killed.
_IDLE_SECONDS = 30


def run_all(
    jobs: Sequence[Callable[[], Result]], workers: int, stage: str, progress: Progress
) -> list[Result]:
    """The jobs' results, in order. No process outlives the call."""
    progress(stage, 0, len(jobs))
    if workers == 1 or len(jobs) < 2:
        results = []
        with threadpool_limits(1):
            for job in jobs:
                results.append(job())
                progress(stage, len(results), len(jobs))
        return results
    one_thread = {f"{name}_NUM_THREADS": "1" for name in ("OMP", "OPENBLAS", "MKL")}
    pool = ProcessPoolExecutor(min(workers, len(jobs)), timeout=_IDLE_SECONDS, env=one_thread)
    finished = False
    try:
        futures = [pool.submit(job) for job in jobs]
        for done, future in enumerate(as_completed(futures), start=1):
            future.result()
            progress(stage, done, len(jobs))
        finished = True
    finally:
        pool.shutdown(kill_workers=not finished)
    return [future.result() for future in futures]
