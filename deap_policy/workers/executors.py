"""From what a user passes as `workers` to a `concurrent.futures.Executor`."""

import gc
import os
import weakref
from concurrent.futures import Executor
from typing import Any

from deap_policy.support.errors import UsageError, check_count, import_extra, one_line
from deap_policy.workers.remote import follow_parent

MAX_WORKERS = 1024

_ONE_THREAD = dict.fromkeys(("OMP_NUM_THREADS", "OPENBLAS_NUM_THREADS", "MKL_NUM_THREADS"), "1")
_CONNECT_SECONDS = 10
_IDLE_SECONDS = 300  # After this a worker leaves; loky starts another when one is needed.


class LocalProcesses:
    """Worker processes on this machine, started on first use and again after a `stop`."""

    def __init__(self, count: int) -> None:
        self.count = count
        self._executor: Any = None
        self._finalizer: Any = None

    @property
    def is_running(self) -> bool:
        """Whether the processes have been started."""
        return self._executor is not None

    def executor(self) -> Executor:
        """Return the executor of the processes."""
        if self._executor is None:
            from loky import ProcessPoolExecutor

            gc.collect()  # Ends the workers of toolboxes that were dropped without `close`.
            self._executor = ProcessPoolExecutor(
                self.count,
                timeout=_IDLE_SECONDS,
                initializer=follow_parent,
                initargs=(os.getpid(),),
                env=_ONE_THREAD,
            )
            self._finalizer = weakref.finalize(self, _kill, self._executor, os.getpid())
        return self._executor

    def stop(self) -> None:
        """End the processes at once, whatever they are doing."""
        if self._executor is not None:
            self._executor = None
            self._finalizer()

    def __str__(self) -> str:
        return str(self.count)


class Cluster:
    """An executor or a Dask cluster that belongs to the user, and is never shut down from here."""

    is_running = True

    def __init__(self, workers: Any) -> None:
        self._client = None
        if isinstance(workers, str):
            workers = _connect(workers)
            weakref.finalize(self, workers.close)
        if hasattr(workers, "get_executor"):
            self._client, workers = workers, workers.get_executor(pure=False)
        self._executor: Executor = workers

    @property
    def count(self) -> int:
        """How many tasks run at once. A cluster may grow while a run is under way."""
        if self._client is not None:
            return max(1, sum(self._client.nthreads().values()))
        return getattr(self._executor, "_max_workers", None) or usable_cpus()

    def executor(self) -> Executor:
        """Return the executor."""
        return self._executor

    def stop(self) -> None:
        """Leave the workers to their owner."""

    def __str__(self) -> str:
        return f"{self.count} on {'Dask' if self._client else type(self._executor).__name__}"


def choose_pool(workers: Any) -> LocalProcesses | Cluster:
    """Return the pool for a count, an executor, a Dask client or a scheduler's address."""
    is_address = isinstance(workers, str) and ":" in workers
    if is_address or isinstance(workers, Executor) or hasattr(workers, "get_executor"):
        return Cluster(workers)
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


def _kill(executor: Any, owner: int) -> None:
    if os.getpid() == owner:  # A forked child inherits the finalizer, but not the workers.
        executor.shutdown(wait=True, kill_workers=True)


def _connect(address: str) -> Any:
    distributed = import_extra("distributed", "dask")
    try:
        return distributed.Client(address, timeout=_CONNECT_SECONDS, set_as_default=False)
    except (OSError, ValueError) as error:
        raise UsageError(
            f"No Dask scheduler answers at {address} ({one_line(error)[:100]}): "
            "start one with `dask scheduler`, or check the address."
        ) from error
