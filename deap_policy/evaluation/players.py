"""The engine that trains, and the real environment that has the last word."""

import math
import warnings
from dataclasses import replace

import numpy as np
from gymnasium.spaces import flatdim

from deap_policy.engines.choice import choose_engine
from deap_policy.engines.gymnasium_engine import GymnasiumEngine
from deap_policy.engines.interface import Engine, Job, Rollout, Task
from deap_policy.engines.overtime import play_whole
from deap_policy.evaluation.deadline import Deadline
from deap_policy.workers.executors import LocalProcesses, Pool
from deap_policy.workers.spreading import Workers

# Returns that differ by more than this share send their episode to an audit, which tells a fault
# from rounding that chaos has amplified.
_SUSPICIOUS = 1e-3
_AUDITED_EPISODES = 2
_GUESSED_STEPS = 1000


class Players:
    """Plays jobs on the fastest engine, for as long as that is not caught differing.

    Attributes:
        task: What is played.
        engine: The engine of training and validation, on its workers.
        recorded_limit: Where a stored run cut the episodes that it trained and validated on.
        deadline: When to stop starting episodes, if ever.
        obstacle: What keeps a faster engine out, if anything does.
    """

    def __init__(self, task: Task, wanted: str, pool: Pool, timeout: float | None) -> None:
        is_local = isinstance(pool, LocalProcesses)
        self.task = replace(
            task, threads=pool.count if is_local else 1, has_timeout=timeout is not None
        )
        self.recorded_limit = math.inf
        self.pool, self._timeout = pool, timeout
        self.deadline = Deadline(
            pool.count, flatdim(task.blueprint.observation_space), self.usual_steps
        )
        engine, self.obstacle = choose_engine(wanted, self.task)
        self.engine = engine if engine.uses_threads and is_local else self._spread(engine)
        self._real = self.engine if self.is_real else None

    def __reduce__(self) -> tuple[object, ...]:
        wanted = self.engine.name
        return Players, (self.task, wanted, LocalProcesses(1), None)

    @property
    def usual_steps(self) -> int:
        """The limit on an episode, or a guess where the environment sets none."""
        environment = self.task.environment
        return _GUESSED_STEPS if environment.has_default_limit else environment.max_steps

    @property
    def is_real(self) -> bool:
        """Whether training itself plays the real environment."""
        return self.engine.name == GymnasiumEngine.name

    @property
    def real(self) -> Engine:
        """The engine of the real environment, on its workers."""
        self._real = self._real or self._spread(GymnasiumEngine(self.task))
        return self._real

    def play(self, job: Job, is_real: bool) -> Rollout:
        """Play a job, in the real environment if it must be, as far as there is time."""
        if not is_real and self.recorded_limit < job.max_steps:
            job = replace(job, max_steps=self.recorded_limit)
        play = self._play_really if is_real else self.engine.play
        return self.deadline.play(play, job, is_real or self.is_real)

    def _play_really(self, job: Job) -> Rollout:
        """Play the real environment, and hold the training engine against it."""
        real = play_whole(self.real.play, job)
        if not self.is_real:
            ours = self.engine.play(job)
            gaps = abs(ours.returns - real.returns) / (abs(real.returns) + 1)
            gaps[np.isnan(gaps)] = (np.isnan(ours.returns) != np.isnan(real.returns))[
                np.isnan(gaps)
            ]
            for index in np.argsort(-gaps)[:_AUDITED_EPISODES].tolist():
                if gaps[index] > _SUSPICIOUS and not self.audit(job.part(index, index + 1)):
                    break
        return real

    def audit(self, job: Job) -> bool:
        """Say whether the engine plays a job truly. If not, the real environment takes over."""
        if (difference := self.engine.audit(job)) is not None:
            reason = f"the {self.engine.name} engine differs from the environment: {difference}"
            warnings.warn(f"Going on in Gymnasium, as {reason}.", stacklevel=2)
            self.fall_back(reason)
        return difference is None

    def fall_back(self, reason: str) -> None:
        """Train in the real environment from now on."""
        if not self.is_real:
            self.engine, self.obstacle = self.real, reason

    def close(self) -> None:
        """End workers and close environments. They come back if there is more to play."""
        for engine in filter(None, (self.engine, self._real)):
            engine.close()

    def _spread(self, engine: Engine) -> Engine:
        return Workers(engine, self.pool, None if engine.uses_threads else self._timeout)
