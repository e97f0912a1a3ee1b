"""Chooses the episodes along which a program is compared with its environment."""

import copy
import threading
from collections.abc import Iterator

import numpy as np

from deap_policy.compiler.program import Misfit, Program
from deap_policy.engines.compiled.comparing import Chooser, Trace, first_difference, follow
from deap_policy.engines.compiled.starts import Options, Starter
from deap_policy.engines.interface import Job, Task
from deap_policy.environments.making import Environment
from deap_policy.environments.trials import RandomActions
from deap_policy.policies.actor import Actor
from deap_policy.policies.spaces import Action, Observation

_LONGEST_EPISODE = 10_000
_SHORT_EPISODES = 2
_STEPS_OF_A_RESET = 10
_LONGEST_HOLD = 40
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

    def randomly(self, program: Program, steps: int, seed: int) -> str | None:
        """Take so many random actions: in a few short episodes, and then in whole ones."""
        choose = _random_chooser(self._task.environment, seed)
        left, episode = steps, 0
        while left > 0:
            length = 1 + steps // 10 if episode < _SHORT_EPISODES else left
            trace = self._follow(program, seed + episode, None, choose, length)
            if trace and (found := first_difference(program, trace, self._task.needs_info)):
                return found
            if trace and trace.observation is not None:
                has_mask = self._task.environment.action_mask
                self.observation = trace.observation[0] if has_mask else trace.observation
            left -= max(len(trace.columns) if trace else 0, _STEPS_OF_A_RESET)
            episode += 1
        return None

    def along(self, program: Program, job: Job) -> str | None:
        """Take the actions of the job's policies, in its episodes."""
        actor = Actor(self._task.blueprint, 1)

        def choose(observation: Observation) -> Action | None:
            actor.see(0, observation)
            return actor.act(_ONLY_SLOT, job.scaling)[0]

        for number in job.span:
            individual, index = divmod(number, len(job.seeds))
            seed = job.seeds[index]
            actor.start(0, np.asarray(job.genomes[individual]), seed)
            trace = self._follow(program, seed, job.options, choose, job.max_steps)
            if trace and (found := first_difference(program, trace, self._task.needs_info)):
                return f"in the episode of seed {seed}, {found}"
        return None

    def close(self) -> None:
        """Close the environment."""
        self._starter.close()

    def _follow(
        self, program: Program, seed: int, options: Options, choose: Chooser, steps: float
    ) -> Trace | None:
        with self._lock, self._starter.episode(seed, options) as begun:
            try:
                return follow(program, *begun, choose, min(steps, self._longest), self._limit)
            except Misfit:  # Such an episode is never played by the program.
                return None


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
