"""Decides whether a user's `Dynamics` are meant for an environment."""

import inspect

from gymnasium import spaces
from gymnasium.utils.env_checker import data_equivalence

from deap_policy.engines.compiled.dynamics import Dynamics
from deap_policy.environments.making import PLAIN_WRAPPERS, Env, chain
from deap_policy.policies.spaces import Space

_SPACES = ("observation_space", "action_space")
_UNRELATED_ATTRIBUTES = {"spec", "render_mode", "metadata", "_np_random", "_np_random_seed"}


def mismatch(env: Env, dynamics: Dynamics, max_steps: int, needs_info: bool) -> str | None:
    """Say why the dynamics cannot stand for an instance, if they cannot. This resets it."""
    for wrapper in chain(env):
        if type(wrapper) not in PLAIN_WRAPPERS or {"step", "reset"} & vars(wrapper).keys():
            return f"the environment is wrapped in {type(wrapper).__name__}"
    if any(getattr(env, s) is not getattr(env.unwrapped, s) for s in _SPACES):
        return "the environment's spaces were replaced"
    fault = _unsupported_spaces(env) or _alteration(env.unwrapped, dynamics)
    if not fault and needs_info and _gives_info(env.unwrapped, max_steps):
        return "your function of the episode may read info, which compiled dynamics do not fill"
    return fault


def _unsupported_spaces(env: Env) -> str | None:
    def is_flat(space: Space) -> bool:
        return (
            isinstance(space, spaces.Box) and len(space.shape) == 1 and space.low.dtype.kind == "f"
        )

    takes_actions = isinstance(env.action_space, spaces.Discrete) or is_flat(env.action_space)
    if is_flat(env.observation_space) and takes_actions:
        return None
    return "compiled dynamics need a flat float Box of observations, and one or Discrete of actions"


def _alteration(env: Env, dynamics: Dynamics) -> str | None:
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
    return None


def _gives_info(env: Env, max_steps: int) -> bool:
    env.reset(seed=0)
    env.action_space.seed(0)
    for _ in range(max_steps):
        *_, terminated, truncated, info = env.step(env.action_space.sample())
        if info or terminated or truncated:
            break
    return bool(info)


def _differs(value: object, expected: object) -> bool:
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
