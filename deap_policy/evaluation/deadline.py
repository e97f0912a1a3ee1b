"""Keeps episodes from starting once a run's time is up."""

import math
import time
from collections.abc import Callable

import numpy as np

from deap_policy.engines.interface import Job, Rollout
from deap_policy.support.errors import OutOfTime

# A job is started whole only if there is time for this many times the longest episodes.
_CAUTION = 1.5


class Deadline:
    """Plays jobs in pieces as a moment draws near. Without one, it only plays them.

    Attributes:
        step_seconds: What a step took lately, workers counted: for the training engine under
            False, and for the real environment under True.
        episode_steps: The mean length of the latest whole episodes.
        unplayed: How many episodes at the end of the latest job were left out.
    """

    def __init__(self, workers: int, inputs: int, longest: int) -> None:
        self._workers, self._inputs, self._longest = workers, inputs, longest
        self._last_width = 0
        self.step_seconds: dict[bool, float] = {}
        self.episode_steps = float(longest)
        self.unplayed = 0
        self.set(math.inf)

    def set(self, moment: float, abandons: bool = True, at_least: int = 0) -> None:
        """Start no episode after a moment of `time.perf_counter`.

        Args:
            moment: The moment.
            abandons: Whether a job that is cut short raises `OutOfTime`, or has its rest fail.
            at_least: How many episodes are played however late it is.
        """
        self._moment, self._abandons, self._owed = moment, abandons, at_least

    def play(self, play: Callable[[Job], Rollout], job: Job, is_real: bool) -> Rollout:
        """Return a job's records, as far as there is time for it."""
        self.unplayed, count = 0, len(job.span)
        if self._moment == math.inf:
            return play(job)
        parts, done = [], 0
        while done < count and (size := self._affordable(is_real)):
            parts.append(self.timed(play, job.part(done, done + size), is_real))
            done = min(count, done + size)
        self.unplayed = count - done
        if self.unplayed and self._abandons:
            raise OutOfTime
        if self.unplayed:
            failed = Rollout.blank(job.part(done, count), self._inputs)
            failed.last = np.zeros((self.unplayed, self._last_width), np.float32)
            parts.append(failed)
        return Rollout.joined(parts)

    def timed(self, play: Callable[[Job], Rollout], job: Job, is_real: bool) -> Rollout:
        """Play a job, and learn from the time that it takes."""
        started = time.perf_counter()
        rollout = play(job)
        steps = max(1, int(rollout.steps.sum()))
        self.step_seconds[is_real] = (time.perf_counter() - started) / steps
        self._last_width = rollout.last.shape[1]
        if job.max_steps == math.inf:
            self.episode_steps = steps / len(job.span)
        return rollout

    def _affordable(self, is_real: bool) -> int:
        left, owed, self._owed = self._moment - time.perf_counter(), self._owed, 0
        if left <= 0:
            return owed
        episode = self.step_seconds.get(is_real, math.inf) * max(self.episode_steps, self._longest)
        return max(owed, self._workers, int(left / (_CAUTION * episode)))
