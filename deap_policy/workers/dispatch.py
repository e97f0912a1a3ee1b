"""Hands tasks to workers, and survives their loss."""

import time
from collections import deque
from collections.abc import Callable, Mapping, Sequence
from concurrent.futures import FIRST_COMPLETED, BrokenExecutor, Future, wait
from functools import cached_property, partial
from typing import Generic, NamedTuple

from deap_policy.support.errors import EpisodeError
from deap_policy.support.seeding import globals_kept
from deap_policy.workers import remote
from deap_policy.workers.clusters import Cluster
from deap_policy.workers.executors import Pool
from deap_policy.workers.remote import Argument, Parcel, Result, Subject

STARTUP_ALLOWANCE = 8.0  # Seconds for a worker's imports, which a timeout does not count.

_RESTARTS = 3
_LOOKS_PER_TIMEOUT = 8


class _Ticket(NamedTuple):
    """Which argument a task is for, and whether the whole parcel travels with it."""

    number: int
    has_content: bool


class _Hung(Exception):
    def __init__(self, number: int) -> None:
        self.number = number


class Dispatcher(Generic[Subject]):
    """Calls functions on the workers' copies of a subject, such as an engine.

    Args:
        subject: It travels only to a worker that has answered that it lacks it.
        pool: Where workers come from.
        timeout: The seconds that a task may take once a worker has begun it.
    """

    def __init__(self, subject: Subject, pool: Pool, timeout: float | None) -> None:
        self._subject, self._pool, self._timeout = subject, pool, timeout

    @cached_property
    def _parcel(self) -> Parcel[Subject]:
        return Parcel.of(self._subject)

    def map(
        self,
        function: Callable[[Subject, Argument], Result],
        arguments: Sequence[Argument],
        workers: int,
        describe: Callable[[Argument], str],
        on_done: Callable[[Argument], None] = lambda _: None,
    ) -> list[Result]:
        """Return `function(subject, argument)` for each argument, in order.

        Args:
            function: What a worker calls.
            arguments: One for each task.
            workers: How many tasks run at once.
            describe: Names a task for an error message.
            on_done: Called as each task ends.
        """
        results: dict[int, Result] = {}
        deaths = 0
        while len(results) < len(arguments):
            try:
                with globals_kept():  # Dask draws from `random` to choose where to fetch from.
                    self._gather(function, arguments, workers, results, on_done)
            except _Hung as hung:
                raise EpisodeError(
                    f"No end came to {describe(arguments[hung.number])} within "
                    f"timeout={self._timeout:g} seconds: look for a hang in the environment, "
                    "or raise the timeout."
                ) from None
            except BrokenExecutor as error:
                deaths += 1
                # A cluster has tried again by itself, or cannot.
                if deaths > _RESTARTS or isinstance(self._pool, Cluster):
                    first = next(a for number, a in enumerate(arguments) if number not in results)
                    raise EpisodeError(
                        f"Workers keep dying, at or soon after {describe(first)}: "
                        "check the memory, or pass workers=1 to see the crash."
                    ) from error
        return [results[number] for number in range(len(arguments))]

    def _gather(
        self,
        function: Callable[[Subject, Argument], Result],
        arguments: Sequence[Argument],
        workers: int,
        results: dict[int, Result],
        on_done: Callable[[Argument], None],
    ) -> None:
        whole, label = self._parcel, self._parcel._replace(content=b"")
        newcomers = 0 if self._pool.is_running else workers
        missing = [number for number in range(len(arguments)) if number not in results]
        waiting = deque(_Ticket(number, place < newcomers) for place, number in enumerate(missing))
        sent: dict[Future[list[Result]], _Ticket] = {}
        try:
            while waiting or sent:
                while waiting and len(sent) < 2 * workers:
                    ticket = waiting.popleft()
                    parcel = whole if ticket.has_content else label
                    task = partial(remote.call, function, parcel, arguments[ticket.number])
                    sent[self._pool.submit(task)] = ticket
                for future in self._wait(sent):
                    number = sent.pop(future).number
                    if answer := self._pool.result(future):
                        [results[number]] = answer
                        on_done(arguments[number])
                    else:
                        waiting.appendleft(_Ticket(number, has_content=True))
        except BaseException:
            self._pool.stop(sent)
            raise

    def _wait(self, sent: Mapping[Future[Result], _Ticket]) -> set[Future[Result]]:
        """Return the first tasks to end. Time in a cluster's queue does not count as a hang."""
        if self._timeout is None:
            return wait(sent, None, FIRST_COMPLETED).done
        limit = self._timeout
        if any(ticket.has_content for ticket in sent.values()):
            limit += STARTUP_ALLOWANCE
        begun: dict[Future[Result], float] = {}
        while not (done := wait(sent, self._timeout / _LOOKS_PER_TIMEOUT, FIRST_COMPLETED).done):
            under_way, now = self._pool.under_way(sent), time.monotonic()
            begun = {future: begun.get(future, now) for future in under_way}
            if late := [sent[future] for future, start in begun.items() if now - start > limit]:
                raise _Hung(min(late).number)
        return done
