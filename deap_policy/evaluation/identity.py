"""What a checkpoint records of a task, to notice when it has been edited."""

import numpy as np
from gymnasium import spaces

from deap_policy.engines.interface import Task
from deap_policy.environments.making import Env, chain
from deap_policy.environments.trials import Trial
from deap_policy.policies.blueprint import Blueprint
from deap_policy.support.fingerprints import Code, is_users
from deap_policy.support.gaussian import add_noise, standard_noise
from deap_policy.support.seeding import globals_kept

# Too few for chaos to make much of another processor's rounding.
_TRACED_STEPS = 12


def task_settings(task: Task) -> dict[str, object]:
    """Return the environment and the network, by their names, their code and what they do."""
    environment, blueprint = task.environment, task.blueprint
    with globals_kept(seed=0), environment.make() as env:
        layers = [*chain(env), env.unwrapped]
        own = [layer for layer in layers if is_users(type(layer))]
        tables = [_tables(layer) for layer in own]
        trace = Trial(environment, _TRACED_STEPS).play(env, 0).rows if task.habits.repeats else None
        # What an episode changes is state. The rest is data, which a few steps may never reach.
        data = [
            table
            for layer, before in zip(own, tables, strict=True)
            for name, table in _tables(layer).items()
            if name in before and np.array_equal(table, before[name], equal_nan=True)
        ]
    factory = environment.source if callable(environment.source) else None
    code = [*(type(layer) for layer in own), factory, environment.wrappers, environment.kwargs]
    return {
        "env": environment.name,
        "env_kwargs": environment.describe()["kwargs"],
        "arguments": [each for each in environment.makeup if "=" in each],
        "max_steps": environment.max_steps,
        "network": f"{blueprint.network}, {blueprint.network.layout.size:,} parameters",
        "action_mapping": blueprint.action_mapping,
        "action_noise": blueprint.action_noise,
        "action_mask": blueprint.action_mask,
        "the environment": Code(code),
        "what the environment does": Code(trace),
        "the environment's data": Code(data if task.habits.repeats else None),
        "what the network does": Code(_outputs(blueprint)),
    }


def _tables(layer: Env) -> dict[str, np.ndarray]:
    """Return copies of the attributes that are arrays, data frames or lists of numbers."""
    tables = {}
    for name, value in layer.__dict__.items():
        value = value.select_dtypes("number") if hasattr(value, "select_dtypes") else value
        is_numbers = isinstance(value, list) and all(isinstance(x, int | float) for x in value)
        if is_numbers or (hasattr(value, "__array__") and not hasattr(value, "detach")):
            table = np.array(value)
            if table.dtype.kind in "biuf" and table.size > 1 and table.any():
                tables[name] = table
    return tables


def _outputs(blueprint: Blueprint) -> np.ndarray | None:
    """Return what a user's own module makes of some inputs. Others are known by their names."""
    network = blueprint.network
    if network.describe()["kind"] not in ("custom", "mlp"):
        return None
    runner, size = network.runner(1), spaces.flatdim(blueprint.observation_space)
    runner.load(0, add_noise(network.layout.initial(0), 0.1, 1))
    inputs = (standard_noise(size, seed)[None] for seed in range(2, 6))
    return np.array([runner.forward(row, np.zeros(1, np.int64)).copy() for row in inputs])
