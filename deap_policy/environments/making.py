"""From what a user calls an environment to a way of making it in any process."""

import json
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from functools import partial

import gymnasium as gym
from gymnasium.envs import registration
from gymnasium.wrappers import OrderEnforcing, PassiveEnvChecker, TimeLimit

from deap_policy.environments import atari, physics
from deap_policy.environments.generators import Reseeding, seeded
from deap_policy.environments.masks import WithMask
from deap_policy.environments.names import Wrap, find_spec, find_wrapper, short_id, wrapper_name
from deap_policy.environments.state import Env as Env
from deap_policy.environments.totals import Accumulate, SummedRewards, only_watches, reward_parts
from deap_policy.policies.actions import mask_size
from deap_policy.policies.spaces import Description, Space
from deap_policy.support.errors import (
    UsageError,
    check_count,
    import_extra,
    missing_extra,
    one_line,
)

# An id such as "CartPole-v1" or "module:Id", an `Env` class, or a function that makes one.
EnvSource = str | Callable[..., Env]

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
        has_default_limit: Whether neither the user nor a `TimeLimit` set `max_steps`. Trial
            episodes then settle it: see `Habits.applied_to`.
        wrapper_names: The names of the user's wrappers, if each of them has one.
        action_mask: Whether instances give (observation, mask) in place of each observation.
        reseeds: Whether instances are wrapped in `Reseeding`.
        reward_parts: The values in a reward. With several, instances pay their sum.
    """

    name: str
    source: registration.EnvSpec | Callable[..., Env]
    kwargs: Mapping[str, object]
    wrappers: Sequence[Wrap]
    observation_space: Space
    action_space: Space
    max_steps: int
    threshold: float | None = None
    makeup: Sequence[str] = ()
    has_default_limit: bool = False
    wrapper_names: Sequence[str] | None = ()
    action_mask: bool = False
    reseeds: bool = False
    reward_parts: int = 1

    def make(self, **kwargs: object) -> Env:
        """Return a new instance."""
        env = _build(self.source, {**self.kwargs, **kwargs}, self.wrappers)
        env = SummedRewards(env, self.reward_parts) if self.reward_parts > 1 else env
        env = Reseeding(env) if self.reseeds else env
        return WithMask(env) if self.action_mask else env

    def describe(self) -> Description:
        """Return plain data from which `resolve` can make it again; no id if that needs code."""
        try:
            kwargs = json.loads(json.dumps(dict(self.kwargs)))
        except (TypeError, ValueError):
            kwargs = None
        has_id = isinstance(self.source, registration.EnvSpec) and kwargs is not None
        return {
            "name": self.name,
            "id": short_id(self.name) if has_id else None,
            "kwargs": kwargs,
            **({"kwarg_names": list(self.kwargs)} if kwargs is None else {}),
            "wrappers": None if self.wrapper_names is None else list(self.wrapper_names),
            "max_steps": self.max_steps,
            "has_default_limit": self.has_default_limit,
        }


def resolve(
    env: EnvSource,
    kwargs: Mapping[str, object] | None = None,
    wrappers: Sequence[Wrap | str] = (),
    max_steps: int | None = None,
    action_mask: bool = False,
) -> Environment:
    """Return the environment that an id, class or factory names. See `make_toolbox`."""
    if max_steps is not None:
        max_steps = check_count("max_steps", max_steps)
    if not isinstance(wrappers, list | tuple) or not all(
        callable(wrapper) or isinstance(wrapper, str) for wrapper in wrappers
    ):
        raise UsageError(
            "wrappers must be a list of names, or of functions or classes that take an environment."
        )
    wraps = [find_wrapper(each) if isinstance(each, str) else each for each in wrappers]
    changing = [each for each in wrappers if not only_watches(each)]
    names = list(filter(None, map(wrapper_name, changing)))
    kwargs, default_steps = dict(kwargs or {}), DEFAULT_MAX_STEPS
    source: registration.EnvSpec | Callable[..., Env]
    if isinstance(env, str):
        source = find_spec(env)
        if "max_episode_steps" in kwargs:
            own_limit = kwargs.pop("max_episode_steps")
            max_steps = max_steps or check_count("max_steps", own_limit)
        source.max_episode_steps = max_steps or source.max_episode_steps
        if atari.is_game(source):
            default_steps = atari.MAX_STEPS
        if atari.takes_preprocessing(source, kwargs, bool(wraps)):
            source.kwargs.update(frameskip=1, obs_type="grayscale")  # Colour would go unused.
            wraps.insert(0, atari.preprocess)
            source.max_episode_steps = None  # It would count frames, not steps.
    elif isinstance(env, gym.Env) or not callable(env):
        _check_single(env)
        raise UsageError(
            "env must be an id, an Env class or a function that returns a new environment, "
            f"such as lambda: gym.make(...), not {env!r}."
        )
    else:
        source = env
    with _first_instance(str(env), source, kwargs, wraps) as instance:
        spec, limit = instance.unwrapped.spec, _time_limit(instance)
        own_name = str(spec.id) if spec else type(instance.unwrapped).__name__
        name = env if isinstance(env, str) else own_name
        observation_space, action_space = _spaces(instance, name)
        parts = reward_parts(instance)
    if not isinstance(env, str) and limit and max_steps and max_steps > limit:
        raise UsageError(
            f"max_steps={max_steps} is past the environment's own limit of {limit} steps: "
            "raise max_episode_steps where you make it."
        )
    if action_mask:
        mask_size(action_space)
    makeup = [type(wrapper).__name__ for wrapper in chain(instance)]
    makeup += [f"{k}={v!r}" for k, v in _arguments(spec).items() if " at 0x" not in repr(v)]
    return Environment(
        name,
        source,
        kwargs,
        tuple(wraps),
        observation_space,
        action_space,
        max_steps=max_steps or limit or default_steps,
        threshold=_threshold(instance, max_steps or limit),
        makeup=makeup,
        has_default_limit=not (max_steps or limit),
        wrapper_names=tuple(names) if len(names) == len(changing) else None,
        action_mask=action_mask,
        reward_parts=parts,
    )


def _build(
    source: registration.EnvSpec | Callable[..., Env], kwargs: Description, wrappers: Sequence[Wrap]
) -> Env:
    with seeded(0):  # Whatever a constructor draws, all instances come out alike.
        if isinstance(source, registration.EnvSpec):
            if "mujoco" in str(source.entry_point):
                import_extra("mujoco", "mujoco")
            elif atari.is_game(source):
                atari.silence_banner()
            make: Callable[..., Env] = partial(gym.make, source, disable_env_checker=True)
        else:
            make = source
        physics.route_warnings()
        env = make(**kwargs)
        physics.route_warnings()  # Only making it may have imported MuJoCo.
        for wrapper in wrappers:
            env = wrapper(env)
    return env


def _time_limit(env: Env) -> int | None:
    """Return the lowest limit. A subclass with a `step` of its own may mean anything by it."""
    limits = (w for w in chain(env) if isinstance(w, TimeLimit) and type(w).step is TimeLimit.step)
    return min((int(wrapper._max_episode_steps) for wrapper in limits), default=None)


def _spaces(env: Env, name: str) -> tuple[Space, Space]:
    for attribute in ("observation_space", "action_space"):
        if not isinstance(found := getattr(env, attribute, None), gym.Space):
            raise UsageError(
                f"The {attribute} of {name} is {'missing' if found is None else type(found)}: set "
                f"self.{attribute} to one of gymnasium.spaces in its constructor."
            )
    return env.observation_space, env.action_space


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


def _arguments(spec: registration.EnvSpec | None) -> Description:
    return {k: v for k, v in sorted(spec.kwargs.items()) if k != "render_mode"} if spec else {}


def chain(env: Env) -> Iterator[Env]:
    """Yield the wrappers of an environment, from the outside in."""
    while isinstance(env, gym.Wrapper):
        yield env
        env = env.env


def without_checks(env: Env) -> Env:
    """Return what is inside any plain wrappers, which only cost time if the caller keeps count."""
    while isinstance(env, gym.Wrapper) and type(env) in PLAIN_WRAPPERS:
        env = env.env
    return env


def is_plain(env: Env) -> bool:
    """Say whether no wrapper changes what the environment does."""
    return all(type(wrapper) in (*PLAIN_WRAPPERS, Accumulate) for wrapper in chain(env))


def _first_instance(
    name: str,
    source: registration.EnvSpec | Callable[..., Env],
    kwargs: Description,
    wrappers: Sequence[Wrap],
) -> Env:
    try:
        env = _build(source, kwargs, [_checked, *map(_explaining, wrappers)])
    except UsageError:
        raise
    except (gym.error.DependencyNotInstalled, ImportError) as error:
        for extra, mark in (("box2d", "box2d"), ("atari", "opencv")):
            if mark in str(error).lower():
                raise missing_extra(name, extra) from error
        raise UsageError(f"Cannot make {name}: {one_line(error)}") from error
    except (TypeError, ValueError, LookupError, AssertionError) as error:
        if not kwargs and "argument" not in str(error):
            raise
        reason = f"{type(error).__name__}: {one_line(error).partition(' was raised')[0]}"
        raise UsageError(f"Cannot make the environment ({reason}): check env_kwargs.") from error
    return env


def _explaining(wrapper: Wrap) -> Wrap:
    def wrap(env: Env) -> Env:
        try:
            return _checked(wrapper(env))
        except UsageError:
            raise
        except (TypeError, ValueError, LookupError, AssertionError, AttributeError) as error:
            raise UsageError(
                f"Cannot apply the wrapper {getattr(wrapper, '__name__', wrapper)} "
                f"({one_line(error)[:160]}): if it needs arguments, write a function that takes "
                "the environment and wraps it, and pass that or name it as module:function."
            ) from error

    return wrap


def _checked(env: object) -> Env:
    _check_single(env)
    if not isinstance(env, gym.Env):
        raise UsageError(
            f"The environment must be a gymnasium.Env, not {type(env)}: derive it from that class, "
            "or wrap one for the old Gym in shimmy.GymV21CompatibilityV0."
        )
    return env


def _check_single(env: object) -> None:
    """Refuse several environments in one, or one for several agents, known by their interfaces."""
    kinds = {kind.__name__ for kind in type(env).__mro__}
    if kinds & {"VectorEnv", "VecEnv"}:
        raise UsageError(
            "This is a vector environment, and episodes are batched for you: pass the id or class "
            "of a single one, and set workers= for more processes."
        )
    if kinds & {"AECEnv", "ParallelEnv", "MultiAgentEnv"} or (
        not isinstance(env, gym.Env) and "possible_agents" in dir(env)
    ):
        raise UsageError(
            "This is a multi-agent environment, and a policy is one agent: write a gymnasium.Env "
            "round it that shows one agent's observations and rewards, and plays the others itself."
        )
