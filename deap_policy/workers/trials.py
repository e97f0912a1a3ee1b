"""Trial episodes, played where a hang in them can be stopped."""

import warnings
from typing import NamedTuple

from deap_policy.environments.making import Environment
from deap_policy.environments.probing import Habits, probe
from deap_policy.policies.blueprint import Blueprint
from deap_policy.workers.executors import Cluster, LocalProcesses
from deap_policy.workers.spreading import Workers


class _Trials(NamedTuple):
    environment: Environment
    blueprint: Blueprint
    name: str = "trials"

    def probe(self, _: None = None) -> Habits:
        return probe(self.environment, self.blueprint)


def examine(
    environment: Environment,
    blueprint: Blueprint,
    pool: LocalProcesses | Cluster,
    timeout: float | None,
) -> Habits:
    """Return the habits of an environment, or raise for its faults."""
    trials = _Trials(environment, blueprint)
    if timeout is None:
        habits = trials.probe()
    else:
        [habits] = Workers(trials, pool, timeout).call("probe", [None])  # type: ignore[arg-type]
    if not habits.repeats:
        warnings.warn(
            f"{environment.name} does not repeat an episode from its seed, so runs cannot repeat "
            "either: call super().reset(seed=seed) in reset, and draw from self.np_random.",
            stacklevel=4,
        )
    return habits
