"""Spreads an engine's jobs over workers, and survives their loss."""

import math
import time
from collections import deque
from collections.abc import Sequence
from concurrent.futures import FIRST_COMPLETED, BrokenExecutor, Future, wait
from typing import Any

from deap_policy.engines.interface import Engine, Job, Rollout
from deap_policy.support import progress
from deap_policy.support.errors import EpisodeError
from deap_policy.support.seeding import globals_kept
from deap_policy.workers import remote
from deap_policy.workers.executors import Cluster, LocalProcesses

# Local processes start once this much work has been seen; smaller runs finish sooner without.
START_AFTER_SECONDS = 0.5

SHORTEST_TASK, _LONGEST_TASK = 0.004, 2.0
_STARTUP_ALLOWANCE = 8.0
_RESTARTS = 3


class Workers:
    """Plays jobs as the engine would, in this process or in others, whichever is quicker.

    Args:
        engine: The engine of this process. Workers get a copy.
        pool: Where workers come from.
        timeout: Seconds after which an episode counts as hung. Only a process can be stopped, so
            with a timeout every episode is played by a worker.
    """

    def __init__(
        self, engine: Engine, pool: LocalProcesses | Cluster, timeout: float | None = None
    ) -> None:
        self.engine, self.name = engine, engine.name
        self._pool, self._timeout = pool, timeout
        self._parcel: remote.Parcel | None = None
        self._episode_seconds: float | None = None
        self._local_seconds = 0.0

    def play(self, job: Job) -> Rollout:
        """Return one record for each episode in the job's span."""
        count = len(job.span)
        if self._timeout is None and isinstance(self._pool, LocalProcesses):
            if self._pool.count == 1 or count == 1:
                return self.engine.play(job)
            if self._episode_seconds is None:
                pilot = self._play_here(job.part(0, 1))
                return Rollout.joined([pilot, self.play(job.part(1, count))])
            expected = count * self._episode_seconds
            is_early = not self._pool.is_running and self._local_seconds < START_AFTER_SECONDS
            if expected < SHORTEST_TASK or (is_early and expected < START_AFTER_SECONDS):
                return self._play_here(job)
        workers, started = self._pool.count, time.perf_counter()
        rollout = Rollout.joined(self.call("play", self._split(job, workers), workers))
        self._episode_seconds = (time.perf_counter() - started) * min(workers, count) / count
        return rollout

    def call(self, method: str, arguments: Sequence[Any], workers: int = 1) -> list[Any]:
        """Call a method of the workers' engines on each argument; return the results in order."""
        results: dict[int, Any] = {}
        restarts = 0
        while True:
            try:
                with globals_kept():  # Dask draws from `random` to choose where to fetch from.
                    self._gather(method, arguments, results, workers)
                return [results[index] for index in range(len(arguments))]
            except BrokenExecutor as error:
                self._pool.stop()
                restarts += 1
                if restarts > _RESTARTS or isinstance(self._pool, Cluster):
                    first = next(a for index, a in enumerate(arguments) if index not in results)
                    raise EpisodeError(
                        f"Workers keep dying, at or soon after {_describe(first)}: "
                        "check the memory, or pass workers=1 to see the crash."
                    ) from error

    def close(self) -> None:
        """End local workers and close environments. Both come back if there is more to play."""
        self._pool.stop()
        self.engine.close()

    def _play_here(self, job: Job) -> Rollout:
        started = time.perf_counter()
        rollout = self.engine.play(job)
        seconds = time.perf_counter() - started
        self._local_seconds += seconds
        self._episode_seconds = seconds / len(job.span)
        return rollout

    def _split(self, job: Job, workers: int) -> list[Job]:
        """Cut a job into parts that shrink, so that the workers finish together."""
        count, seconds = len(job.span), self._episode_seconds
        least = (
            min(math.ceil(SHORTEST_TASK / seconds), math.ceil(count / workers)) if seconds else 1
        )
        most = 1 if self._timeout else math.ceil(_LONGEST_TASK / seconds) if seconds else count
        parts, start = [], 0
        while start < count:
            size = min(most, max(least, (count - start) // (2 * workers)))
            parts.append(job.part(start, start + size))
            start += size
        return parts

    def _gather(
        self, method: str, arguments: Sequence[Any], results: dict[int, Any], workers: int
    ) -> None:
        parcel = self._parcel = self._parcel or remote.Parcel.of(self.engine)
        # The engine travels only to a worker that has answered that it lacks it.
        is_new = not self._pool.is_running
        waiting = deque(
            (i, is_new and i < workers) for i in range(len(arguments)) if i not in results
        )
        running: dict[Future[Any], tuple[int, bool]] = {}
        try:
            while waiting or running:
                while waiting and len(running) < 2 * workers:
                    index, with_engine = task = waiting.popleft()
                    call = (parcel.key, method, arguments[index], parcel if with_engine else None)
                    running[self._pool.executor().submit(remote.call, *call)] = task
                for future in self._wait(running, arguments):
                    index, _ = running.pop(future)
                    if (result := future.result()) is None:
                        waiting.appendleft((index, True))
                        continue
                    results[index] = result
                    if isinstance(job := arguments[index], Job):
                        progress.advance(len(job.span) / len(job.seeds))
        except BaseException:
            if isinstance(self._pool, Cluster):
                for future in running:
                    future.cancel()
            self._pool.stop()
            raise

    def _wait(self, running: dict[Future[Any], tuple[int, bool]], arguments: Sequence[Any]) -> Any:
        limit = self._timeout
        if limit is not None and any(with_engine for _, with_engine in running.values()):
            limit += _STARTUP_ALLOWANCE
        done, _ = wait(running, limit, FIRST_COMPLETED)
        if not done:
            oldest = arguments[min(running.values())[0]]
            raise EpisodeError(
                f"No end came to {_describe(oldest)} within timeout={self._timeout:g} seconds: "
                "look for a hang in the environment, or raise the timeout."
            )
        return done


def _describe(argument: Any) -> str:
    if isinstance(argument, Job):
        return f"the episode of seed {argument.seeds[argument.span[0] % len(argument.seeds)]}"
    return "the trial episodes of seeds 0 and 1"
