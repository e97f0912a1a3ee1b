"""Finds the environments and wrappers that names stand for."""

import copy
import importlib
import importlib.util
from collections.abc import Callable
from types import ModuleType

import gymnasium as gym
from gymnasium.envs import registration

from deap_policy.environments import atari
from deap_policy.environments.state import Env
from deap_policy.support.errors import UsageError, hint

Wrap = Callable[[Env], Env]

_MINIGRID_IDS = ("MiniGrid-", "BabyAI-")


def find_spec(env_id: str) -> registration.EnvSpec:
    """Return a private copy of the registration of an id, or of `module:Id`."""
    module, _, name = env_id.strip().rpartition(":")
    if module:
        _import(module)
    elif name.startswith(_MINIGRID_IDS):
        _import("minigrid")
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
        advice += "" if module else f" If a module of yours registers it, write module:{name}."
        raise UsageError(f"There is no environment {name!r}.{advice}")
    # Workers have not run the user's `register` calls, so the spec must stand by itself.
    spec = copy.copy(gym.registry[name])
    spec.kwargs = dict(spec.kwargs)
    if isinstance(spec.entry_point, str) and spec.entry_point.startswith("__main__:"):
        spec.entry_point = registration.load_env_creator(spec.entry_point)  # type: ignore[assignment]
    return spec


def find_wrapper(name: str) -> Wrap:
    """Return a wrapper of Gymnasium or MiniGrid by its name, or any other by `module:Name`."""
    module, _, attribute = name.strip().rpartition(":")
    if module:
        wrapper = getattr(_import(module), attribute, None)
        if not callable(wrapper):
            raise UsageError(f"{module!r} has no wrapper {attribute!r}: check the name.")
        return wrapper
    known = _wrappers_in(gym.wrappers)
    if attribute not in known and importlib.util.find_spec("minigrid"):
        known |= _wrappers_in(_import("minigrid.wrappers"))
    if attribute not in known:
        advice = hint(attribute, known) or " Name one in gymnasium.wrappers, or as module:Name."
        raise UsageError(f"There is no wrapper {attribute!r}.{advice}")
    return known[attribute]


def wrapper_name(given: Wrap | str) -> str | None:
    """Return the name that finds a wrapper again, without a module where it needs none."""
    wrapper = find_wrapper(given) if isinstance(given, str) else given
    if isinstance(wrapper, type):
        for library in ("gymnasium.wrappers", "minigrid.wrappers"):
            is_its = wrapper.__module__.startswith(library)
            if is_its and wrapper in _wrappers_in(_import(library)).values():
                return wrapper.__name__
    return given.strip() if isinstance(given, str) else None


def short_id(env_id: str) -> str:
    """Return an id without its module, where `find_spec` needs none."""
    module, _, name = env_id.rpartition(":")
    return name if module == "minigrid" and name.startswith(_MINIGRID_IDS) else env_id


def _wrappers_in(module: ModuleType) -> dict[str, Wrap]:
    classes = {name: value for name, value in vars(module).items() if isinstance(value, type)}
    return {name: kind for name, kind in classes.items() if issubclass(kind, gym.Wrapper)}


def _import(module: str) -> ModuleType:
    try:
        return importlib.import_module(module)
    except (ImportError, TypeError) as error:
        advice = "leave out .py" if module.endswith(".py") else "install it, or check PYTHONPATH"
        raise UsageError(f"Cannot import {module!r} ({error}): {advice}.") from error
