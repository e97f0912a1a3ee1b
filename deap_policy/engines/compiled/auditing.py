"""Chooses the episodes along which a program is compared with its environment."""

import copy
import threading
from collections.abc import Callable, Iterator
from functools import partial

import numpy as np

from deap_policy.compiler.program import Misfit, Program
from deap_policy.engines.compiled.comparing import Chooser, first_difference, follow
from deap_policy.engines.compiled.starts import Options, Starter
from deap_policy.engines.interface import Job, Task
from deap_policy.environments.making import Environment
from deap_policy.environments.trials import RandomActions
from deap_policy.policies.actor import Actor
from deap_policy.policies.scaling import Scaling
from deap_policy.policies.spaces import Action, Observation
from deap_policy.support.gaussian import Vector

_LONGEST_EPISODE = 10_000
_SHORT_EPISODES = 2
_STEPS_OF_A_RESET = 10
_LONGEST_HOLD = 40
_STATE_EVERY = 32
_ONLY_SLOT = np.zeros(1, np.int64)


class Auditor:
    """Plays episodes in a real environment of its own, and describes the first difference.

    Args:
        task: The task.
        heeds_truncation: Whether a program must end where the environment truncates itself.

    Attributes:
        observation: One that a real step gave, as an example of its types.
    """

    def __init__(self, task: Task, heeds_truncation: bool = True) -> None:
        self._task, self._starter, self._lock = task, Starter(task), threading.Lock()
        self._longest = min(task.environment.max_steps, _LONGEST_EPISODE)
        self._limit = task.environment.max_steps if heeds_truncation else 0
        self.observation: Observation = None

    def randomly(
        self, program: Program, steps: int, seed: int, options: Options = None
    ) -> str | None:
        """Take so many random actions: in a few short episodes, and then in whole ones."""
        left, episode = steps, 0
        while left > 0:
            length = 1 + steps // 10 if episode < _SHORT_EPISODES else left
            chooser = partial(_random_chooser, self._task.environment, seed + episode)
            taken, found = self._compare(program, seed + episode, options, chooser, length)
            if found:
                return found
            left, episode = left - max(taken, _STEPS_OF_A_RESET), episode + 1
        return None

    def along(self, program: Program, job: Job) -> str | None:
        """Take the actions of the job's policies, in its episodes."""
        actor = Actor(self._task.blueprint, 1)
        for number in job.span:
            individual, index = divmod(number, len(job.seeds))
            seed, weights = job.seeds[index], np.asarray(job.genomes[individual])
            chooser = partial(_policy_chooser, actor, weights, job.scaling, seed)
            if found := self._compare(program, seed, job.options, chooser, job.max_steps)[1]:
                return f"in the episode of seed {seed}, {found}"
        return None

    def close(self) -> None:
        """Close the environment."""
        self._starter.close()

    def _compare(
        self,
        program: Program,
        seed: int,
        options: Options,
        chooser: Callable[[], Chooser],
        steps: float,
    ) -> tuple[int, str | None]:
        """Return an episode's length and first difference.

        Reading the state takes many steps' time. So a first look reads it only now and then, and
        only if that finds something does a second tell a difference from rounding that has grown.
        """
        for state_every in (_STATE_EVERY, 1):
            with self._lock, self._starter.episode(seed, options) as begun:
                try:
                    trace = follow(
                        program,
                        *begun,
                        chooser(),
                        steps=min(steps, self._longest),
                        limit=self._limit,
                        state_every=state_every,
                    )
                except Misfit:  # Such an episode is never played by the program.
                    return 0, None
            if (last := trace.observation) is not None:
                self.observation = last[0] if self._task.environment.action_mask else last
            found = first_difference(program, trace, self._task.needs_info, state_every == 1)
            if found is None:
                break
        return len(trace.columns), found


def _policy_chooser(actor: Actor, weights: Vector, scaling: Scaling | None, seed: int) -> Chooser:
    def choose(observation: Observation) -> Action | None:
        actor.see(0, observation)
        return actor.act(_ONLY_SLOT, scaling)[0]

    actor.start(0, weights, seed)
    return choose


def _random_chooser(environment: Environment, seed: int) -> Chooser:
    """Return random actions. Some are held for long, so that episodes reach walls and goals."""
    actions, generator = RandomActions(environment, seed), np.random.default_rng(seed)
    if environment.action_mask:
        return actions.after

    def held_actions() -> Iterator[Action]:
        while True:
            action = actions.after(None)
            for _ in range(int(_LONGEST_HOLD ** generator.random() ** 2)):
                yield copy.deepcopy(action)

    stream = held_actions()
    return lambda _: next(stream)
