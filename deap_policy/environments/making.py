"""From what a user calls an environment to a way of making it in any process."""

import copy
import importlib
import json
import warnings
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import gymnasium as gym
from gymnasium.envs import registration
from gymnasium.wrappers import OrderEnforcing, PassiveEnvChecker, TimeLimit

from deap_policy.environments import atari
from deap_policy.policies.spaces import Space
from deap_policy.support.errors import (
    UsageError,
    check_count,
    hint,
    import_extra,
    missing_extra,
    one_line,
)
from deap_policy.support.seeding import globals_kept

Env = gym.Env[Any, Any]

DEFAULT_MAX_STEPS = 1000

# What `gym.make` adds by itself. None of it changes an episode, but for the limit.
PLAIN_WRAPPERS = (TimeLimit, OrderEnforcing, PassiveEnvChecker)


@dataclass(frozen=True)
class Environment:
    """How to make an environment, and what is known of it.

    Attributes:
        name: The id, or the name of the class.
        source: An `EnvSpec`, or something to call.
        kwargs: Arguments for the source.
        wrappers: Applied in order to what the source gives.
        observation_space: What the policy sees.
        action_space: What the policy chooses from.
        max_steps: The engines end an episode here, if it has not ended by itself.
        threshold: The return at which the environment counts as solved, if it has one.
        makeup: The wrappers and arguments that an instance shows, to tell two tasks apart.
        has_default_limit: Whether neither the user nor a `TimeLimit` set `max_steps`.
    """

    name: str
    source: Any
    kwargs: Mapping[str, Any]
    wrappers: Sequence[Callable[[Env], Env]]
    observation_space: Space
    action_space: Space
    max_steps: int
    threshold: float | None = None
    makeup: Sequence[str] = ()
    has_default_limit: bool = False

    def make(self, **kwargs: Any) -> Env:
        """Return a new instance."""
        kwargs = {**self.kwargs, **kwargs}
        with globals_kept(seed=0):  # Whatever a constructor draws, all instances come out alike.
            if isinstance(self.source, registration.EnvSpec):
                if "mujoco" in str(self.source.entry_point):
                    _route_mujoco_warnings()
                elif atari.is_game(self.source):
                    atari.silence_banner()
                env = gym.make(self.source, disable_env_checker=True, **kwargs)
            else:
                env = self.source(**kwargs)
            for wrapper in self.wrappers:
                env = wrapper(env)
        return env

    def describe(self) -> dict[str, Any]:
        """Return plain data from which `resolve` can make it again; no id if that needs code."""
        try:
            kwargs = json.loads(json.dumps(dict(self.kwargs)))
        except (TypeError, ValueError):
            kwargs = None
        wrappers = [wrapper for wrapper in self.wrappers if wrapper is not atari.preprocess]
        is_plain = isinstance(self.source, registration.EnvSpec) and not wrappers
        return {
            "name": self.name,
            "id": self.name if is_plain and kwargs is not None else None,
            "kwargs": kwargs,
            "max_steps": self.max_steps,
        }


def resolve(
    env: Any,
    kwargs: Mapping[str, Any] | None = None,
    wrappers: Sequence[Callable[[Env], Env]] = (),
    max_steps: int | None = None,
) -> Environment:
    """Return the environment that an id, class or factory names."""
    if max_steps is not None:
        max_steps = check_count("max_steps", max_steps)
    if not isinstance(wrappers, list | tuple) or not all(map(callable, wrappers)):
        raise UsageError(
            "wrappers must be a list of functions or classes that take an environment."
        )
    kwargs, wrappers, default_steps = dict(kwargs or {}), tuple(wrappers), DEFAULT_MAX_STEPS
    source = env
    if isinstance(env, str):
        source = _find_spec(env)
        if "max_episode_steps" in kwargs:
            max_steps = max_steps or check_count("max_steps", kwargs["max_episode_steps"])
            del kwargs["max_episode_steps"]
        source.max_episode_steps = max_steps or source.max_episode_steps
        if atari.takes_preprocessing(source, kwargs, bool(wrappers)):
            source.kwargs.update(frameskip=1, obs_type="grayscale")  # Colour would go unused.
            wrappers, default_steps = (atari.preprocess, *wrappers), atari.MAX_STEPS
            source.max_episode_steps = None  # It would count frames, not steps.
    elif isinstance(env, gym.Env) or not callable(env):
        raise UsageError(
            "env must be an id, an Env class or a function that returns a new environment, "
            f"such as lambda: gym.make(...), not {env!r}."
        )
    unknown = Space()
    draft = Environment(str(env), source, kwargs, wrappers, unknown, unknown, default_steps)
    instance = _first_instance(draft)
    instance.close()
    limit = min(
        (w._max_episode_steps for w in chain(instance) if type(w) is TimeLimit), default=None
    )
    if not isinstance(env, str) and limit and max_steps and max_steps > limit:
        raise UsageError(
            f"max_steps={max_steps} is past the environment's own limit of {limit} steps: "
            "raise max_episode_steps where you make it."
        )
    spec, steps = instance.unwrapped.spec, max_steps or limit or default_steps
    name = env if isinstance(env, str) else spec.id if spec else type(instance.unwrapped).__name__
    threshold = _threshold(instance, max_steps or limit)
    makeup = [type(wrapper).__name__ for wrapper in chain(instance)]
    makeup += [f"{k}={v!r}" for k, v in _arguments(spec).items() if " at 0x" not in repr(v)]
    known = (threshold, makeup, not (max_steps or limit))
    spaces = (instance.observation_space, instance.action_space)
    return Environment(name, source, kwargs, wrappers, *spaces, steps, *known)


def _threshold(env: Env, max_steps: int | None) -> float | None:
    """Return the published threshold, which holds for the published task only."""
    spec = env.unwrapped.spec
    published = gym.registry.get(spec.id) if spec else None
    if published is None or not is_plain(env) or max_steps != published.max_episode_steps:
        return None
    return (
        published.reward_threshold
        if repr(_arguments(spec)) == repr(_arguments(published))
        else None
    )


def _arguments(spec: registration.EnvSpec | None) -> dict[str, Any]:
    return {k: v for k, v in sorted(spec.kwargs.items()) if k != "render_mode"} if spec else {}


def chain(env: Env) -> Iterator[Any]:
    """Yield the wrappers of an environment, from the outside in."""
    while isinstance(env, gym.Wrapper):
        yield env
        env = env.env


def is_plain(env: Env) -> bool:
    """Say whether no wrapper changes what the environment does."""
    return all(type(wrapper) in PLAIN_WRAPPERS for wrapper in chain(env))


def _find_spec(env_id: str) -> registration.EnvSpec:
    module, _, name = env_id.strip().rpartition(":")
    if module:
        try:
            importlib.import_module(module)
        except ImportError as error:
            raise UsageError(f"Cannot import {module!r} ({error}): check PYTHONPATH.") from error
    atari.register_games(name)
    try:
        namespace, base, version = registration.parse_env_id(name)
    except gym.error.Error:
        namespace, base, version = None, name, None
    if (latest := registration.find_highest_version(namespace, base)) is not None:
        newest = registration.get_env_id(namespace, base, latest)
        name = newest if version is None else name
        # Gymnasium keeps some retired ids registered, with an entry point that only raises.
        entry = getattr(gym.registry.get(name), "entry_point", None)
        if entry is None or getattr(entry, "__name__", "").startswith("_raise"):
            raise UsageError(f"{name} is retired or does not exist: use {newest}.")
    if name not in gym.registry:
        advice = hint(name, list(gym.registry)) or " gymnasium.pprint_registry() lists the ids."
        raise UsageError(f"There is no environment {name!r}.{advice}")
    # Workers have not run the user's `register` calls, so the spec must stand by itself.
    spec: Any = copy.copy(gym.registry[name])
    spec.kwargs = dict(spec.kwargs)
    if isinstance(spec.entry_point, str) and spec.entry_point.startswith("__main__:"):
        spec.entry_point = registration.load_env_creator(spec.entry_point)
    return spec


def _first_instance(environment: Environment) -> Env:
    try:
        instance = environment.make()
    except (gym.error.DependencyNotInstalled, ImportError) as error:
        for extra, mark in (("box2d", "box2d"), ("atari", "opencv")):
            if mark in str(error).lower():
                raise missing_extra(environment.name, extra) from error
        raise UsageError(f"Cannot make {environment.name}: {one_line(error)}") from error
    except (TypeError, ValueError, LookupError, AssertionError) as error:
        if not environment.kwargs and "argument" not in str(error):
            raise
        reason = f"{type(error).__name__}: {one_line(error).partition(' was raised')[0]}"
        raise UsageError(f"Cannot make the environment ({reason}): check env_kwargs.") from error
    if not isinstance(instance, gym.Env):
        raise UsageError(f"env must give a gymnasium.Env, but it gave {type(instance)}.")
    return instance


def _route_mujoco_warnings() -> None:
    """Left alone, MuJoCo prints each warning, and appends it to a file in the working directory."""
    mujoco = import_extra("mujoco", "mujoco")
    if mujoco.get_mju_user_warning() is None:
        mujoco.set_mju_user_warning(
            lambda text: warnings.warn(
                text, DeprecationWarning if "deprecated" in text else RuntimeWarning, stacklevel=1
            )
        )
