"""Chooses the engine for an environment and a network."""

import warnings
from typing import NamedTuple

from deap_policy.evaluation.compiled.dynamics import Dynamics
from deap_policy.evaluation.compiled.engine import CompiledEngine
from deap_policy.evaluation.compiled.matching import match_dynamics
from deap_policy.evaluation.environments import Env, Environment
from deap_policy.evaluation.episodes import Engine
from deap_policy.evaluation.executors import Cluster, LocalProcesses
from deap_policy.evaluation.gymnasium_engine import GymnasiumEngine
from deap_policy.evaluation.probing import Habits
from deap_policy.evaluation.workers import Workers
from deap_policy.policies.blueprint import Blueprint
from deap_policy.policies.mlp import MLP
from deap_policy.support.errors import UsageError, check_choice
from deap_policy.support.seeding import globals_kept

ENGINES = ("auto", "compiled", "gymnasium")

# The network's instructions are written out once for each output.
_MOST_COMPILED_OUTPUTS = 64


class Choice(NamedTuple):
    """An engine, on its workers, and why it was chosen."""

    engine: Engine
    reason: str


def choose_engine(
    wanted: str,
    environment: Environment,
    instance: Env,
    blueprint: Blueprint,
    *,
    pool: LocalProcesses | Cluster,
    dynamics: Dynamics | None,
    needs_info: bool,
    timeout: float | None,
) -> Choice:
    """Return the compiled engine where it computes what Gymnasium would, and else Gymnasium's."""
    check_choice("engine", wanted, ENGINES)
    reason = "as asked"
    if wanted != "gymnasium":
        with globals_kept():
            found = _obstacle(blueprint) or match_dynamics(
                instance, dynamics, environment.max_steps, needs_info
            )
        if isinstance(found, Dynamics):
            is_local = isinstance(pool, LocalProcesses)
            compiled = CompiledEngine(environment, blueprint, found, pool.count if is_local else 1)
            reason = "an MLP on " + ("your own dynamics" if dynamics else "a stock environment")
            return Choice(compiled if is_local else Workers(compiled, pool), reason)
        if wanted == "compiled":
            raise UsageError(f'The compiled engine cannot be used, as {found}: use engine="auto".')
        reason = found
        if dynamics is not None:
            warnings.warn(f"Your dynamics are not used, as {found}.", stacklevel=3)
    engine = GymnasiumEngine(environment, blueprint, Habits())
    workers = Workers(engine, pool, timeout)
    engine.habits = engine.probe() if timeout is None else workers.call("probe", [None])[0]
    workers.resend()
    if not engine.habits.repeats:
        warnings.warn(
            f"{environment.name} does not repeat an episode from its seed, so runs cannot repeat "
            "either: call super().reset(seed=seed) in reset, and draw from self.np_random.",
            stacklevel=3,
        )
    return Choice(workers, reason)


def _obstacle(blueprint: Blueprint) -> str | None:
    if not isinstance(blueprint.network, MLP):
        return "the network is not a plain MLP on the CPU"
    if blueprint.network.layers[-1].outputs > _MOST_COMPILED_OUTPUTS:
        return f"the network has over {_MOST_COMPILED_OUTPUTS} outputs"
    return "actions are sampled" if blueprint.action_noise else None
