"""Spreads an engine's jobs over workers."""

import copy
import math
import time

from deap_policy.engines.interface import Engine, Job, Rollout
from deap_policy.support import progress
from deap_policy.workers.dispatch import Dispatcher
from deap_policy.workers.executors import LocalProcesses, Pool

# Local processes start once this much work has been seen; smaller runs finish sooner without.
START_AFTER_SECONDS = 0.5

SHORTEST_TASK, _LONGEST_TASK = 0.004, 2.0


class Workers:
    """An `Engine` that plays as another would, in this process or in others, whichever is quicker.

    Args:
        engine: The engine of this process. Workers get a copy.
        pool: Where workers come from. Several engines may share it.
        timeout: Seconds after which an episode counts as hung. Only a process can be stopped, so
            with a timeout every episode is played by a worker.
    """

    def __init__(self, engine: Engine, pool: Pool, timeout: float | None = None) -> None:
        self.engine = engine
        self.name, self.description = engine.name, engine.description
        self.step_cost, self.uses_threads = engine.step_cost, engine.uses_threads
        self._pool, self._timeout = pool, timeout
        self._dispatcher = Dispatcher(engine, pool, timeout)
        self._episode_seconds: float | None = None
        self._local_seconds = 0.0

    def __reduce__(self) -> tuple[object, ...]:
        """Workers stay at home: a copy in another process is the engine alone."""
        return copy.copy, (self.engine,)

    def play(self, job: Job) -> Rollout:
        """Return one record for each episode in the job's span."""
        count = len(job.span)
        if count == 0:
            return self.engine.play(job)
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
        return self._play_there(job)

    def audit(self, job: Job) -> str | None:
        """Follow the job's episodes in the real environment, and describe the first difference."""
        return self.engine.audit(job)

    def close(self) -> None:
        """End local workers and close environments. Both come back if there is more to play."""
        self._pool.stop()
        self.engine.close()

    def _play_there(self, job: Job) -> Rollout:
        count, workers, started = len(job.span), self._pool.count, time.perf_counter()
        parts = self._dispatcher.map(
            _play,
            self._split(job, workers),
            workers,
            describe=_first_episode,
            on_done=lambda part: progress.advance(len(part.span) / len(part.seeds)),
        )
        self._episode_seconds = (time.perf_counter() - started) * min(workers, count) / count
        return Rollout.joined(parts)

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


def _play(engine: Engine, job: Job) -> Rollout:
    return engine.play(job)


def _first_episode(job: Job) -> str:
    return f"the episode of seed {job.seeds[job.span[0] % len(job.seeds)]}"
