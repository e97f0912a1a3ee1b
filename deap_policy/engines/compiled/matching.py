"""Decides whether compiled dynamics compute what an environment would."""

import copy
import inspect
import math
from typing import Any

import numpy as np
from gymnasium import spaces
from gymnasium.utils.env_checker import data_equivalence

from deap_policy.engines.compiled.classic_control import STOCK_DYNAMICS
from deap_policy.engines.compiled.dynamics import Dynamics
from deap_policy.engines.compiled.lanes import ENDED, LANES, OBSERVATION, RETURN, start_column
from deap_policy.engines.compiled.stepping import RAISED, compile_stepper, rows_for
from deap_policy.environments.making import PLAIN_WRAPPERS, Env, chain
from deap_policy.support.errors import UsageError, check_count

_TOLERANCE = 1e-5
_EPISODE_STEPS = 500
_SPACES = ("observation_space", "action_space")
_UNRELATED_ATTRIBUTES = {"spec", "render_mode", "metadata", "_np_random", "_np_random_seed"}


def check_dynamics(dynamics: Dynamics, steps: int = 10_000, seed: int = 0) -> None:
    """Compare compiled dynamics with their Gymnasium class, one step at a time.

    Both take the same random actions from the same states. Each action is held for a while, so
    that the episodes reach walls and goals.

    Raises:
        UsageError: With the first state and action on which the two differ.
    """
    with dynamics.env() as env:
        fault = _unsupported_spaces(env) or _first_difference(
            dynamics, env, check_count("steps", steps), seed
        )
    if fault:
        raise UsageError(f"The dynamics do not match their environment: {fault}.")


def match_dynamics(
    env: Env, own: Dynamics | None, max_steps: int, needs_info: bool
) -> Dynamics | str:
    """Return the dynamics that compute `env`, or the reason why there are none."""
    kind = type(env.unwrapped)
    dynamics = own or STOCK_DYNAMICS.get(kind)
    if dynamics is None:
        return f"{kind.__name__} has no compiled dynamics"
    for wrapper in chain(env):
        if type(wrapper) not in PLAIN_WRAPPERS or {"step", "reset"} & vars(wrapper).keys():
            return f"the environment is wrapped in {type(wrapper).__name__}"
    if any(getattr(env, s) is not getattr(env.unwrapped, s) for s in _SPACES):
        return "the environment's spaces were replaced"
    fault = _unsupported_spaces(env) or _alteration(env.unwrapped, dynamics, is_stock=own is None)
    if not fault and needs_info and own and _gives_info(env.unwrapped, max_steps):
        return "your function of the episode may read info, which compiled dynamics do not fill"
    # Stock dynamics are under test; a user's get a longer look, as a slip there is likelier.
    steps = 2000 if own else 30
    return fault or _first_difference(dynamics, env.unwrapped, steps, 0, max_steps) or dynamics


def _unsupported_spaces(env: Env) -> str | None:
    def is_flat(space: Any) -> bool:
        return (
            isinstance(space, spaces.Box) and len(space.shape) == 1 and space.low.dtype.kind == "f"
        )

    takes_actions = isinstance(env.action_space, spaces.Discrete) or is_flat(env.action_space)
    if is_flat(env.observation_space) and takes_actions:
        return None
    return "compiled dynamics need a flat float Box of observations, and one or Discrete of actions"


def _alteration(env: Env, dynamics: Dynamics, is_stock: bool) -> str | None:
    with dynamics.env() as made:
        reference = made.unwrapped
        if type(env) is not type(reference):
            return f"the dynamics are those of {type(reference).__name__}, not {type(env).__name__}"
        env.reset(seed=0)
        reference.reset(seed=0)
        for name in sorted((vars(env) | vars(reference)).keys() - _UNRELATED_ATTRIBUTES):
            if _differs(vars(env).get(name), vars(reference).get(name)):
                return f"the environment's {name} was changed"
    for name, value in dynamics.constants.items():
        if _differs(getattr(env, name, None), value):
            return f"the environment's {name} was changed"
    if is_stock:
        for name, method in vars(type(env)).items():
            if (
                inspect.isfunction(method)
                and method.__globals__["__name__"] != type(env).__module__
            ):
                return f"the environment's {name} was replaced"
    return None


def _gives_info(env: Env, max_steps: int) -> bool:
    env.reset(seed=0)
    env.action_space.seed(0)
    for _ in range(max_steps):
        *_, terminated, truncated, info = env.step(env.action_space.sample())
        if info or terminated or truncated:
            break
    return bool(info)


def _differs(value: Any, expected: Any) -> bool:
    if isinstance(value, int | float) and isinstance(expected, int | float):
        return value != expected
    if isinstance(value, list | tuple) and isinstance(expected, list | tuple):
        return len(value) != len(expected) or any(map(_differs, value, expected))
    if (
        type(value) is type(expected)
        and inspect.getattr_static(type(value), "__eq__") is object.__eq__
    ):
        # Such objects cannot be compared; only functions have something to go by.
        return getattr(value, "__code__", None) != getattr(expected, "__code__", None)
    return not data_equivalence(value, expected, exact=True)


def _first_difference(
    dynamics: Dynamics, env: Env, steps: int, seed: int, max_steps: int | None = None
) -> str | None:
    generator = np.random.default_rng(seed)
    action_space = copy.deepcopy(env.action_space)
    action_space.seed(seed)
    observation, _ = env.reset(seed=seed)
    rows = rows_for(dynamics, env)
    stepper = compile_stepper(dynamics, rows, isinstance(action_space, spaces.Discrete)).ctypes
    action, length = action_space.sample(), 0
    for _ in range(steps):
        action = action_space.sample() if generator.random() < 0.1 else action
        state = dynamics.state(env.unwrapped)
        column = start_column(rows.total, observation, state)
        column[rows.action : rows.state] = action
        table = np.repeat(column[:, None], LANES, axis=1)
        outcome = stepper(table.ctypes.data_as(stepper.argtypes[0]), 1.0, math.inf)
        observation, reward, terminated, truncated, _ = env.step(action)
        length += 1
        if truncated and not terminated and length < (max_steps or 0):
            return (
                f"the environment truncates itself at step {length}, so it needs max_steps={length}"
            )
        pairs: dict[str, Any] = {
            "observation": (table[OBSERVATION : rows.action, 0], observation),
            "state": (table[rows.state :, 0], dynamics.state(env.unwrapped)),
            "reward": (table[RETURN, 0], reward),
            "ending": (table[ENDED, 0] == 1, terminated or not math.isfinite(reward)),
        }
        for name, (found, expected) in pairs.items():
            if outcome == RAISED or not np.allclose(found, expected, _TOLERANCE, _TOLERANCE, True):
                gives = "raises" if outcome == RAISED else f"gives the {name} {found.tolist()}"
                return (
                    f"from the state {np.asarray(state).tolist()} with the action {action}, step "
                    f"{gives} where the environment gives {np.asarray(expected).tolist()}"
                )
        if terminated or truncated or length >= (max_steps or _EPISODE_STEPS):
            (observation, _), length = env.reset(seed=int(generator.integers(2**31))), 0
    return None
