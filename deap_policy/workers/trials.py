"""Trial episodes, played where a hang in them can be stopped."""

import warnings

from deap_policy.environments.making import Environment
from deap_policy.environments.probing import Habits, probe
from deap_policy.policies.blueprint import Blueprint
from deap_policy.workers.dispatch import Dispatcher
from deap_policy.workers.executors import Pool


def examine(
    environment: Environment, blueprint: Blueprint, pool: Pool, timeout: float | None
) -> Habits:
    """Return the habits of an environment, or raise for its faults."""
    if timeout is None:
        habits = probe(environment, blueprint)
    else:
        dispatcher = Dispatcher((environment, blueprint), pool, timeout)
        [habits] = dispatcher.map(_probe, ["the trial episodes"], 1, describe=str)
    if not habits.repeats:
        warnings.warn(
            f"{environment.name} does not repeat an episode from its seed, so runs cannot repeat "
            "either: call super().reset(seed=seed) in reset, and draw from self.np_random.",
            stacklevel=4,
        )
    return habits


def _probe(task: tuple[Environment, Blueprint], _: str) -> Habits:
    return probe(*task)
