"""From what a user passes as `workers` to a pool of them."""

import gc
import os
import sys
import weakref
from collections.abc import Callable, Collection
from concurrent.futures import Executor, Future
from typing import TYPE_CHECKING, TypeAlias, TypeVar

from deap_policy.support.errors import check_count
from deap_policy.workers.clusters import Cluster, DaskCluster
from deap_policy.workers.remote import follow_parent

if TYPE_CHECKING:
    import loky
    from distributed import Client

T = TypeVar("T")

# What `workers=` takes: a count, a Dask scheduler's address, an executor or a Dask client.
WorkersChoice: TypeAlias = "int | str | Executor | Client | None"

MAX_WORKERS = 1024

_ONE_THREAD = dict.fromkeys(("OMP_NUM_THREADS", "OPENBLAS_NUM_THREADS", "MKL_NUM_THREADS"), "1")
_IDLE_SECONDS = 300  # After this a worker leaves; loky starts another when one is needed.


class LocalProcesses:
    """Worker processes on this machine, started on first use and again after a `stop`."""

    def __init__(self, count: int) -> None:
        self.count = count
        self._executor: Executor | None = None
        self._end: Callable[[], object] = lambda: None

    @property
    def is_running(self) -> bool:
        """Whether the processes have been started."""
        return self._executor is not None

    def submit(self, task: Callable[[], T]) -> Future[T]:
        """Queue a task."""
        self._executor = self._executor or self._start()
        return self._executor.submit(task)

    def result(self, future: Future[T]) -> T:
        """Return what a finished task gave. Raise `BrokenExecutor` if a worker has died."""
        return future.result()

    def under_way(self, futures: Collection[Future[T]]) -> list[Future[T]]:
        """Return all the tasks: one waits only while another of them is being played."""
        return list(futures)

    def stop(self, unfinished: Collection[Future[T]] = ()) -> None:
        """End the processes at once, and their tasks with them."""
        self._executor = None
        self._end()

    def __str__(self) -> str:
        return str(self.count)

    def _start(self) -> Executor:
        from loky import ProcessPoolExecutor

        gc.collect()  # Ends the workers of toolboxes that were dropped without `close`.
        executor = ProcessPoolExecutor(
            self.count,
            timeout=_IDLE_SECONDS,
            initializer=follow_parent,
            initargs=(os.getpid(),),
            env=_ONE_THREAD,
        )
        self._end = weakref.finalize(self, _kill, executor, os.getpid())
        return executor


Pool: TypeAlias = LocalProcesses | Cluster


def choose_pool(workers: WorkersChoice) -> Pool:
    """Return the pool for a count, an executor, a Dask client or a scheduler's address."""
    if isinstance(workers, str) and ":" in workers:
        return DaskCluster.at(workers)
    if dask := sys.modules.get("distributed"):  # Whoever has a client has imported this.
        if isinstance(workers, dask.Client):
            return DaskCluster(workers)
        if isinstance(workers, dask.cfexecutor.ClientExecutor):
            return DaskCluster(workers._client, workers)
    if isinstance(workers, Executor):
        return Cluster(workers, getattr(workers, "_max_workers", None) or usable_cpus())
    if workers is None:
        return LocalProcesses(usable_cpus())
    name = "workers, unless it is an Executor, a Dask client or an address like tcp://host:8786,"
    return LocalProcesses(check_count(name, workers, most=MAX_WORKERS))


def usable_cpus() -> int:
    """Return how many CPUs this process may use, with affinity and container limits counted."""
    import multiprocessing

    from loky import cpu_count

    # A pool's own workers may not have children.
    return 1 if multiprocessing.current_process().daemon else int(cpu_count())


def _kill(executor: "loky.ProcessPoolExecutor", owner: int) -> None:
    if os.getpid() == owner:  # A forked child inherits the finalizer, but not the workers.
        executor.shutdown(wait=True, kill_workers=True)
