"""Workers that belong to the user: an executor, or a Dask cluster."""

import uuid
import weakref
from collections.abc import Callable, Collection, Iterator
from concurrent.futures import BrokenExecutor, CancelledError, Executor, Future
from contextlib import contextmanager
from typing import TYPE_CHECKING, TypeVar

from deap_policy.support.errors import EpisodeError, UsageError, import_extra, one_line

if TYPE_CHECKING:
    from distributed import Client

T = TypeVar("T")

_CONNECT_SECONDS = 10


class Cluster:
    """An executor, which is never shut down from here.

    Args:
        executor: The user's executor.
        size: How many tasks it runs at once.
    """

    is_running = True

    def __init__(self, executor: Executor, size: int) -> None:
        self._executor, self._size = executor, size

    @property
    def count(self) -> int:
        """How many tasks run at once."""
        return self._size

    def submit(self, task: Callable[[], T]) -> Future[T]:
        """Queue a task."""
        try:
            return self._executor.submit(task)
        except BrokenExecutor:
            raise
        except RuntimeError as error:
            raise _gone(one_line(error)) from error

    def result(self, future: Future[T]) -> T:
        """Return what a finished task gave. Raise `BrokenExecutor` if it killed its worker."""
        try:
            return future.result()
        except CancelledError as error:
            raise _gone("their tasks were cancelled") from error

    def under_way(self, futures: Collection[Future[T]]) -> list[Future[T]]:
        """Return the tasks that have left the queue, where others' work may keep them for long."""
        return [future for future in futures if future.running()]

    def stop(self, unfinished: Collection[Future[T]] = ()) -> None:
        """Withdraw our tasks, and leave the workers to their owner."""
        for future in unfinished:
            future.cancel()

    def __str__(self) -> str:
        return f"{self.count} on {type(self._executor).__name__}"


class DaskCluster(Cluster):
    """A Dask cluster, with the client's executor or one that the user has set up."""

    def __init__(self, client: "Client", executor: Executor | None = None) -> None:
        super().__init__(executor or client.get_executor(), 1)
        self._client = client
        self._keys: weakref.WeakKeyDictionary[object, str] = weakref.WeakKeyDictionary()

    @classmethod
    def at(cls, address: str) -> "DaskCluster":
        """Connect to a scheduler, for as long as the result is kept."""
        distributed = import_extra("distributed", "dask")
        try:
            client = distributed.Client(address, timeout=_CONNECT_SECONDS, set_as_default=False)
        except (OSError, ValueError) as error:
            raise UsageError(
                f"No Dask scheduler answers at {address} ({one_line(error)[:100]}): "
                "start one with `dask scheduler`, or check the address."
            ) from error
        weakref.finalize(cluster := cls(client), client.close)
        return cluster

    @property
    def count(self) -> int:
        """How many tasks run at once. A cluster may grow while a run is under way."""
        with self._connection():
            return max(1, sum(self._client.nthreads().values()))

    def submit(self, task: Callable[[], T]) -> Future[T]:
        """Queue a task, under a key by which the scheduler can be asked about it."""
        key = f"deap_policy-{uuid.uuid4().hex}"
        submit: Callable[..., Future[T]] = self._executor.submit
        with self._connection():
            future = submit(task, key=key)
        self._keys[future] = key
        return future

    def result(self, future: Future[T]) -> T:
        """Return what a finished task gave. Raise `BrokenExecutor` if it killed its workers."""
        from distributed import KilledWorker

        try:
            return super().result(future)
        except KilledWorker as error:
            raise BrokenExecutor from error

    def under_way(self, futures: Collection[Future[T]]) -> list[Future[T]]:
        """Return the tasks that a worker is executing. Dask's futures do not know."""
        with self._connection():
            stacks = self._client.call_stack(keys=[self._keys[future] for future in futures])
        executing = {key for of_worker in stacks.values() for key in of_worker}
        return [future for future in futures if self._keys[future] in executing]

    def __str__(self) -> str:
        return f"{self.count} on Dask"

    @contextmanager
    def _connection(self) -> Iterator[None]:
        """Explain a closed client, which raises a different error from each of its methods."""
        try:
            yield
        except Exception as error:
            if self._client.status == "running" and not isinstance(error, OSError):
                raise
            raise _gone("the scheduler is out of reach") from error


def _gone(reason: str) -> EpisodeError:
    return EpisodeError(
        f"The workers were shut down or lost ({reason}): start them again, and resume the run."
    )
