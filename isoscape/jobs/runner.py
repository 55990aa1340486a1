"""Where tasks run: on this machine's threads, or on a dask cluster."""

import sys
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import AbstractContextManager, contextmanager
from dataclasses import dataclass
from functools import partial
from itertools import count
from typing import Any, Protocol, TypeAlias

import dask.system
import dask.threaded

from isoscape.errors import IsoscapeError

Run: TypeAlias = Callable[[Callable[..., Any], Sequence[Any], Callable[[int], None]], list[Any]]
"""`run(task, items, advance)` gives `task(job, item)` for each item, and reports how many are done.

A task may run twice, so it must leave the same result however often it runs.
"""


class Runner(Protocol):
    """Something that runs many small tasks on one large job."""

    @property
    def cores(self) -> int:
        """How many of this machine's cores to use for what cannot be split into tasks."""

    def sharing(self, job: Any, name: str) -> AbstractContextManager[Run]:
        """Give `job` to every worker, once."""


@contextmanager
def open_runner(workers: int | None, scheduler: str | None) -> Iterator[Runner]:
    """The named scheduler, else `workers` threads, else the active client, else all cores."""
    if workers is not None and (scheduler or workers < 1):
        raise IsoscapeError("Give either a number of workers, 1 or more, or a scheduler.")
    # Importing distributed is slow, and no client can be active unless it has been imported.
    if workers is None and (scheduler or "distributed" in sys.modules):
        from isoscape.jobs.cluster import Cluster, open_client

        with open_client(scheduler) as client:
            cores = dask.system.CPU_COUNT
            yield Cluster(client, cores) if client else Threads(cores)
    else:
        yield Threads(workers or dask.system.CPU_COUNT)


@dataclass(frozen=True)
class Threads:
    """dask's threaded scheduler. The kernels and GDAL release the GIL."""

    cores: int

    @contextmanager
    def sharing(self, job: Any, name: str) -> Iterator[Run]:
        with ThreadPoolExecutor(self.cores) as pool:

            def run(task: Callable, items: Sequence, advance: Callable[[int], None]) -> list:
                # dask starts the last key first.
                graph = {(name, -at): (partial(task, job, item),) for at, item in enumerate(items)}
                done = count(1)
                after_each = (None, None, None, lambda *_: advance(next(done)), None)
                return list(dask.threaded.get(graph, [*graph], pool=pool, callbacks=[after_each]))

            yield run
