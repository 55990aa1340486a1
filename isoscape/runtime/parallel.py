"""The parallel maps, on threads and on processes, and the one count of this machine's cores."""

from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import Executor, ThreadPoolExecutor, as_completed
from contextlib import contextmanager
from functools import partial
from typing import Any, TypeAlias, TypeVar

from isoscape.errors import IsoscapeError, option_spelling, spell_options_with
from isoscape.runtime.progress import Progress, silent

DEFAULT_CHUNK = 512
"""The side, in cells, of the piece of a map that one task computes."""

# Workers end by themselves after this long without work, should their parent be killed.
_IDLE_SECONDS = 30

Item = TypeVar("Item")
Result = TypeVar("Result")

Run: TypeAlias = Callable[[Callable[..., Any], Sequence[Any], str, Progress], list[Any]]
"""`run(task, items, stage, progress)` gives `task(job, item)` for each item.

A task may run twice, so it must leave the same result however often it runs.
"""
Map: TypeAlias = Callable[[Callable[[Any], Any], Sequence[Any], str, Progress], list[Any]]
"""`each(work, items, stage, progress)` gives `work(item)` for each item."""


def count_cores(workers: int | None = None) -> int:
    """`workers` if it is given, or else the cores that this process is allowed to use."""
    if workers is None:
        from loky import cpu_count

        return cpu_count()
    if workers < 1:
        raise IsoscapeError(f"The number of workers must be 1 or more, not {workers}.")
    return workers


def parallel_map(
    work: Callable[[Item], Result],
    items: Sequence[Item],
    workers: int | None,
    stage: str = "",
    progress: Progress = silent,
) -> list[Result]:
    """The results, in the items' order. After an error or an interrupt, no more is started.

    It runs on threads, which suit compiled kernels and GDAL.
    """
    pool = ThreadPoolExecutor(min(count_cores(workers), max(len(items), 1)))
    try:
        return _on_pool(pool, work, items, stage, progress)
    finally:
        pool.shutdown(cancel_futures=True)


@contextmanager
def process_map(workers: int | None) -> Iterator[Map]:
    """As `parallel_map`, for work that holds the GIL. No process outlives the block.

    A process takes seconds to import the libraries, so one job's stages share them. Each gets one
    BLAS thread, so that a result does not depend on `workers`.
    """
    if (count := count_cores(workers)) == 1:
        yield one_by_one
        return
    pool, finished = _process_pool(count), False
    try:
        yield partial(_on_pool, pool)
        finished = True
    finally:
        pool.shutdown(kill_workers=not finished)


def one_by_one(work: Callable, items: Sequence, stage: str, progress: Progress) -> list:
    """What `process_map` gives for one worker, in this process."""
    from threadpoolctl import threadpool_limits

    results: list = []
    progress(stage, 0, len(items))
    with threadpool_limits(1):
        for item in items:
            results.append(work(item))
            progress(stage, len(results), len(items))
    return results


def _on_pool(
    pool: Executor, work: Callable, items: Sequence, stage: str, progress: Progress
) -> list:
    progress(stage, 0, len(items))
    futures = [pool.submit(work, item) for item in items]
    for done, future in enumerate(as_completed(futures), start=1):
        future.result()
        progress(stage, done, len(items))
    return [future.result() for future in futures]


def _process_pool(count: int) -> Any:
    from loky import ProcessPoolExecutor

    return ProcessPoolExecutor(
        count,
        timeout=_IDLE_SECONDS,
        initializer=spell_options_with,
        initargs=(option_spelling(),),
        env={f"{name}_NUM_THREADS": "1" for name in ("OMP", "OPENBLAS", "MKL")},
    )
