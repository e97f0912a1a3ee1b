"""The engine interface: a job of weights and seeds goes in, episode records come out."""

import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, fields, replace
from typing import Any, NamedTuple, Protocol

import numpy as np

from deap_policy.engines.compiled.dynamics import Dynamics
from deap_policy.environments.making import Environment
from deap_policy.environments.probing import Habits
from deap_policy.policies.blueprint import Blueprint
from deap_policy.policies.scaling import Scaling
from deap_policy.weights import Genome


@dataclass(slots=True)
class Job:
    """Episodes to play: every genome on every seed, numbered genome by genome.

    Attributes:
        genomes: The weights.
        seeds: The seeds for `env.reset`.
        span: The numbers of the episodes that this job covers.
        scaling: What is done to observations.
        discount: The discount of `Rollout.discounted`.
        moments: Whether to record `Rollout.moments`.
        details: Whether to record `Rollout.details`.
        max_steps: Where to end episodes, if before the environment's limit.
        options: The `options` of `env.reset`, which a curriculum sets.
        overtime: Whether episodes may go on far past a limit that nobody had set.
    """

    genomes: Sequence[Genome]
    seeds: tuple[int, ...]
    span: range
    scaling: Scaling | None = None
    discount: float = 1.0
    moments: bool = False
    details: bool = False
    max_steps: float = math.inf
    options: Mapping[str, object] | None = None
    overtime: bool = False

    def part(self, start: int, stop: int) -> "Job":
        """Return the job of some of these episodes, which carries only the genomes they need."""
        span, count = self.span[start:stop], len(self.seeds)
        first, last = span[0] // count, span[-1] // count
        span = range(span.start - first * count, span.stop - first * count)
        return replace(self, genomes=self.genomes[first : last + 1], span=span)


@dataclass(slots=True)
class Rollout:
    """Records of episodes. From `toolbox.rollout`, each array starts with [individuals, seeds].

    Attributes:
        returns: The sum of the environment's rewards. It is NaN for a failed episode: one with
            weights, network outputs or rewards that are not finite.
        steps: The length of each episode.
        discounted: The discounted sum of rewards.
        last: The last observation, flattened. Of a picture, every so many values are kept.
        moments: On request, the sums of the observations acted on, and of their squares.
        details: On request, (last observation, info) as the environment gave them.
        cut: Whether the episode never ended, and was cut at a limit that nobody had set.
        seeded: False where the engine is sure that any other seed gives the same episode.
    """

    returns: np.ndarray
    steps: np.ndarray
    discounted: np.ndarray
    last: np.ndarray
    moments: np.ndarray
    details: np.ndarray
    cut: np.ndarray
    seeded: np.ndarray

    @classmethod
    def blank(cls, job: Job, inputs: int, stride: int = 1) -> "Rollout":
        """Return the records of a job before it is played, in which every episode has failed."""
        count = len(job.span)
        returns = np.empty(count)
        returns.fill(np.nan)
        return cls(
            returns,
            np.zeros(count, np.int64),
            returns.copy(),
            np.zeros((count, -(-inputs // stride)), np.float32),
            np.zeros((count, 2, inputs if job.moments else 0)),
            np.empty((count, 2 if job.details else 0), object),
            np.zeros(count, bool),
            np.ones(count, bool),
        )

    @classmethod
    def joined(cls, parts: Sequence["Rollout"]) -> "Rollout":
        """Return the records of several jobs, one after the other."""
        if len(parts) == 1:
            return parts[0]
        return cls(*(np.concatenate([getattr(part, name) for part in parts]) for name in _FIELDS))

    def take(self, indices: np.ndarray | tuple[slice, ...]) -> "Rollout":
        """Return the records at these indices."""
        return Rollout(*[getattr(self, name)[indices] for name in _FIELDS])

    def by_individual(self, individuals: int, seeds: int) -> "Rollout":
        """Return the records with their first axis split into [individuals, seeds]."""
        arrays = [getattr(self, name) for name in _FIELDS]
        return Rollout(*[array.reshape((individuals, seeds, *array.shape[1:])) for array in arrays])


_FIELDS = [field.name for field in fields(Rollout)]


class Episode(NamedTuple):
    """One episode, as fitness and behaviour functions see it.

    Attributes:
        total_reward: The return, after any `discount` and `reward_offset`.
        steps: Its length.
        last_observation: The observation of its last step.
        info: The `info` of its last step.
    """

    total_reward: float
    steps: int
    last_observation: Any
    info: dict[str, Any]


@dataclass(frozen=True)
class Task:
    """What an engine is built for.

    Attributes:
        environment: How to make the environment.
        blueprint: The policy, but for its weights.
        habits: What trial episodes showed of the environment.
        dynamics: The user's own compiled step, if there is one.
        needs_info: Whether a user's function will read the last `info` of an episode.
        threads: How many threads the engine may use.
        has_timeout: Whether the user fears that the environment's code may hang.
    """

    environment: Environment
    blueprint: Blueprint
    habits: Habits
    dynamics: Dynamics | None = None
    needs_info: bool = False
    threads: int = 1
    has_timeout: bool = False


class Unsuitable(Exception):
    """An engine cannot play a task. The message is one clause that says why."""


class Engine(Protocol):
    """Plays episodes. Its class takes a `Task`, or raises `Unsuitable`. It pickles, for workers.

    Attributes:
        name: What `engine=` calls it.
        description: What it plays, in a few words.
        step_cost: The seconds that a step takes, roughly. Defaults follow from it, so it is worked
            out from the task and never timed: the same task gives the same figure anywhere.
        uses_threads: Whether it spreads a job over `Task.threads` itself, and needs no processes.
    """

    name: str
    description: str
    step_cost: float
    uses_threads: bool

    def play(self, job: Job) -> Rollout:
        """Return one record for each episode in the job's span."""

    def audit(self, job: Job) -> str | None:
        """Follow the job's episodes in the real environment, and describe the first difference."""

    def close(self) -> None:
        """Release any environments. The engine makes new ones if it is used again."""
