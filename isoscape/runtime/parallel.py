"""The one parallel map, and the one count of this machine's cores."""

from collections.abc import Callable, Sequence
from concurrent.futures import ThreadPoolExecutor, as_completed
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
    *,
    processes: bool = False,
) -> list[Result]:
    """The results, in the items' order. After an error or an interrupt, no more is started.

    Threads suit compiled kernels and GDAL, and `processes` work that holds the GIL. Processes get
    one BLAS thread each, so that a result does not depend on `workers`. None outlives the call.
    """
    count = min(count_cores(workers), max(len(items), 1))
    progress(stage, 0, len(items))
    if processes and count == 1:
        return _one_by_one(work, items, stage, progress)
    pool = _process_pool(count) if processes else ThreadPoolExecutor(count)
    finished = False
    try:
        futures = [pool.submit(work, item) for item in items]
        for done, future in enumerate(as_completed(futures), start=1):
            future.result()
            progress(stage, done, len(items))
        finished = True
    finally:
        pool.shutdown(**{"kill_workers" if processes else "cancel_futures": not finished})
    return [future.result() for future in futures]


def _one_by_one(work: Callable, items: Sequence, stage: str, progress: Progress) -> list:
    from threadpoolctl import threadpool_limits

    results = []
    with threadpool_limits(1):
        for item in items:
            results.append(work(item))
            progress(stage, len(results), len(items))
    return results


def _process_pool(count: int) -> Any:
    from loky import ProcessPoolExecutor

    return ProcessPoolExecutor(
        count,
        timeout=_IDLE_SECONDS,
        initializer=spell_options_with,
        initargs=(option_spelling(),),
        env={f"{name}_NUM_THREADS": "1" for name in ("OMP", "OPENBLAS", "MKL")},
    )
