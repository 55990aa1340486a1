"""Tasks on a dask cluster whose workers come and go."""

from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from functools import partial
from typing import Any

import distributed

from isoscape.errors import IsoscapeError
from isoscape.runtime.digests import code_digest
from isoscape.runtime.parallel import Run
from isoscape.runtime.progress import Progress

_CONNECT_SECONDS = 10


@contextmanager
def open_client(scheduler: str | None) -> Iterator[distributed.Client | None]:
    """A client for the address; without one, the active client if there is one."""
    if scheduler is None:
        active = None
        with suppress(ValueError):
            active = distributed.get_client()
        yield active
        return
    try:
        client = distributed.Client(scheduler, timeout=_CONNECT_SECONDS, set_as_default=False)
    except (OSError, ValueError):
        raise IsoscapeError(
            f"No dask scheduler answers at {scheduler}; give its address as tcp://HOST:PORT."
        ) from None
    with client:
        yield client


@dataclass
class _Holder(distributed.WorkerPlugin):
    """Unlike scattered data, a plugin outlives lost workers and reaches those that join later."""

    job: Any
    code: str


@dataclass(frozen=True)
class Cluster:
    """See `runner.Runner`. A task carries only its item, so the graph grows with the items only."""

    client: distributed.Client

    @contextmanager
    def sharing(self, job: Any, name: str) -> Iterator[Run]:
        self.client.register_plugin(_Holder(job, code_digest()), name=name)
        try:
            yield partial(self._run, name)
        finally:
            self.client.unregister_worker_plugin(name)

    def _run(
        self, name: str, task: Callable, items: Sequence, stage: str, progress: Progress
    ) -> list:
        progress(stage, 0, len(items))
        futures = self.client.map(_on_worker, items, task=task, plugin=name, pure=False)
        positions = {future.key: position for position, future in enumerate(futures)}
        results = [None] * len(items)
        try:
            finished = distributed.as_completed(futures, loop=self.client.loop)
            for done, future in enumerate(finished, 1):
                results[positions[future.key]] = future.result()
                # Otherwise the scheduler would compute it again if its worker were lost.
                future.release()
                progress(stage, done, len(items))
        except distributed.KilledWorker:
            raise IsoscapeError(
                "One task killed several workers in turn, most likely for lack of memory; "
                "give them more and run the same command again."
            ) from None
        finally:
            self.client.cancel(futures)
        return results


def _on_worker(item: Any, task: Callable, plugin: str) -> Any:
    worker = distributed.get_worker()
    holder: Any = worker.plugins[plugin]
    if holder.code != code_digest():
        raise IsoscapeError(f"The worker {worker.address} has another version of isoscape.")
    return task(holder.job, item)
