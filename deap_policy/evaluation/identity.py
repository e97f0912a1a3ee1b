"""What a checkpoint records of a task, to notice when it has been edited."""

from collections.abc import Iterator, Mapping
from contextlib import suppress
from numbers import Real

import gymnasium as gym
import numpy as np
from gymnasium import spaces

from deap_policy.engines.interface import Task
from deap_policy.environments.making import Env
from deap_policy.environments.state import Value, layers
from deap_policy.environments.trials import Trial
from deap_policy.policies.blueprint import Blueprint
from deap_policy.support.fingerprints import Code, is_time
from deap_policy.support.gaussian import add_noise, standard_noise
from deap_policy.support.origins import is_users
from deap_policy.support.seeding import globals_kept

# Too few for chaos to make much of another processor's rounding.
_TRACED_STEPS = 12

_DEEPEST, _MOST_ITEMS = 3, 100


def task_settings(task: Task) -> dict[str, object]:
    """Return the environment and the network, by their names, their code and what they do."""
    environment, blueprint = task.environment, task.blueprint
    with globals_kept(seed=0), environment.make() as env:
        kinds = [type(layer) for layer in layers(env) if is_users(type(layer))]
        before = _data_of(env)
        trace = Trial(environment, _TRACED_STEPS).play(env, 0).rows if task.habits.repeats else None
        data = _common(before, _data_of(env))  # What an episode changes is state.
    if data:
        with environment.make() as env:  # What another instance holds otherwise is chance.
            data = _common(data, _data_of(env))
    factory = environment.source if callable(environment.source) else None
    code = [*kinds, factory, environment.wrappers, environment.kwargs]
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
        **{f"the environment's {name}": Code(values) for name, values in data.items()},
        "what the network does": Code(_outputs(blueprint)),
    }


def _data_of(env: Env) -> dict[str, np.ndarray]:
    """Return the numbers that the user's own classes hold, which a few steps may never reach."""
    own = (layer for layer in layers(env) if is_users(type(layer)))
    return {name: values for layer in own for name, values in _numbers("", layer, _DEEPEST)}


def _numbers(name: str, value: Value, depth: int) -> Iterator[tuple[str, np.ndarray]]:
    value = value.select_dtypes("number") if hasattr(value, "select_dtypes") else value  # pandas
    if isinstance(value, Real | list | tuple) or hasattr(value, "__array__"):
        with suppress(ValueError, TypeError, RuntimeError):  # Ragged, or not numbers.
            values = np.array(value, float)
            if not (values.ndim == 0 and is_time(float(values))):
                yield name, values
            return
    if isinstance(value, Mapping):
        items = list(value.items())
    elif isinstance(value, list | tuple):
        items = list(enumerate(value))
    else:
        is_open = is_users(type(value)) and (depth == _DEEPEST or not isinstance(value, gym.Env))
        items = list(getattr(value, "__dict__", {}).items()) if is_open else []
    for key, item in items[:_MOST_ITEMS] if depth else ():
        if isinstance(key, str | int):
            yield from _numbers(f"{name}.{key}".lstrip("."), item, depth - 1)


def _common(one: dict[str, np.ndarray], other: dict[str, np.ndarray]) -> dict[str, np.ndarray]:
    return {k: v for k, v in one.items() if k in other and np.array_equal(v, other[k], True)}


def _outputs(blueprint: Blueprint) -> np.ndarray | None:
    """Return what a user's own module makes of some inputs. Others are known by their names."""
    network = blueprint.network
    if network.describe()["kind"] not in ("custom", "mlp"):
        return None
    runner, size = network.runner(1), spaces.flatdim(blueprint.observation_space)
    runner.load(0, add_noise(network.layout.initial(0), 0.1, 1))
    inputs = (standard_noise(size, seed)[None] for seed in range(2, 6))
    return np.array([runner.forward(row, np.zeros(1, np.int64)).copy() for row in inputs])
