"""From a `Config` to the toolbox and the algorithm that it stands for."""

import secrets
from collections.abc import Mapping
from dataclasses import dataclass, replace
from inspect import signature
from pathlib import Path

from deap_policy.algorithms.choice import as_algorithm, settings_of
from deap_policy.algorithms.interface import Algorithm, Profile
from deap_policy.algorithms.registry import BUILT_IN
from deap_policy.evaluation.seeds import TEST_SEEDS
from deap_policy.policies.spaces import is_image
from deap_policy.runs.budget import affordable_episodes, within_budget
from deap_policy.runs.config import Config
from deap_policy.runs.defaults import as_recorded, for_task, generations_of, may_grow
from deap_policy.runs.directory import RunDirectory
from deap_policy.runs.sets import with_set_defaults
from deap_policy.support.errors import UsageError, check_count, check_positive, hint
from deap_policy.support.origins import is_users
from deap_policy.support.settings import declared
from deap_policy.toolbox import PolicyToolbox, make_toolbox

_TOOLBOX_ARGUMENTS = signature(make_toolbox).parameters.keys()
_RUN_ARGUMENTS = ("algorithm", "callbacks", "operators")

# A config's goal only decides when a run stops, so that a resumed run may change it.
_SHARED_SETTINGS = declared(Config).keys() & _TOOLBOX_ARGUMENTS - {"goal"}


@dataclass
class Plan:
    """A run that is ready to start.

    Attributes:
        toolbox: Its toolbox.
        profile: What its defaults follow from.
        own: The arguments of `train` that no file can hold.
        config: Its settings, complete, as `config.toml` records them.
        algorithm: Its algorithm.
        affordable_episodes: How many whole episodes fit into its budget of seconds, if it has one.
    """

    toolbox: PolicyToolbox
    profile: Profile
    own: Mapping[str, object]
    config: Config
    algorithm: Algorithm
    affordable_episodes: float | None

    def settle(self, config: Config, stored: Config | None) -> tuple[Config, Algorithm]:
        """Return the complete form of a config for the same task, and its algorithm."""
        return _settle(_opened(config, stored, self.own), self.toolbox, self.profile, self.own)


def make_plan(config: Config, directory: RunDirectory | None, own: Mapping[str, object]) -> Plan:
    """Build a config's toolbox, and choose all that the config leaves open."""
    config = _opened(config, directory.stored_config() if directory else None, own)
    if config.algorithm is not None:
        as_algorithm(config.algorithm).changed(**config.settings)  # Checks them before any work.
    toolbox = _toolbox_for(config, own)
    profile = replace(_profile_of(toolbox), may_grow=may_grow(config, toolbox))
    episodes = None
    if config.stop_seconds is not None:
        seconds = check_positive("stop_seconds", config.stop_seconds)
        episodes, tests = affordable_episodes(toolbox, seconds)
        config = within_budget(config, _settle(config, toolbox, profile, own)[0], episodes, tests)
    config, algorithm = _settle(config, toolbox, profile, own)
    if "episodes" not in own:
        toolbox.episodes = config.episodes or 0
    if "validation_episodes" not in own:
        toolbox.evaluator.validate_on(config.validation_episodes or 0)
    operators = own.get("operators") or {}
    if not (isinstance(operators, Mapping) and all(map(callable, operators.values()))):
        raise UsageError('operators must be a dict of slots, such as {"mutate": my_mutation}.')
    for slot, operator in operators.items():
        toolbox.register(slot, operator)
    return Plan(toolbox, profile, own, config, algorithm, episodes)


def _opened(config: Config, stored: Config | None, own: Mapping[str, object]) -> Config:
    """Return the config checked, with all that can be chosen before there is a toolbox."""
    if not isinstance(config, Config):
        raise UsageError(
            f'config must be a Config, such as Config(env="CartPole-v1"), not {config!r}.'
        )
    for name in own.keys() - _TOOLBOX_ARGUMENTS - set(_RUN_ARGUMENTS):
        advice = hint(name, [*_TOOLBOX_ARGUMENTS, *_RUN_ARGUMENTS]) or " Is it one of Config?"
        raise UsageError(f"train has no argument {name!r}.{advice}")
    if callable(config.env):
        raise UsageError("A Config holds only an id: pass a class or function as train(env=...).")
    for name in config.settings:
        if (advice := hint(name, declared(Config))) and not _is_declared(name, config, own):
            raise UsageError(f"There is no setting {name!r}.{advice}")
    config = replace(config, algorithm=own.get("algorithm", config.algorithm)).checked()  # type: ignore[arg-type]
    own_code = {name for name in own if name in _TOOLBOX_ARGUMENTS and name != "workers"}
    own_code |= {"operators"} if own.get("operators") else set()
    choice = config.algorithm
    if not (choice is None or (isinstance(choice, str) and choice in BUILT_IN)):
        is_named = isinstance(choice, str) and "algorithm" in config.own_code
        own_code |= (
            {"algorithm"} if not is_named and is_users(type(as_algorithm(choice))) else set()
        )
    if missing := [name for name in config.own_code if name not in own_code]:
        raise UsageError(
            f"This run has its own {', '.join(missing)}: run its script again instead."
        )
    if not config.env and "env" not in own:
        raise UsageError("No environment is set: name one, such as CartPole-v1.")
    if config.start is not None and Path(config.start).expanduser().is_dir():
        config = replace(config, start=str(RunDirectory(config.start).policy))
    config = as_recorded(replace(config, own_code=tuple(sorted(own_code))), stored)
    check_count("generations", generations_of(config), 0)
    return config if config.seed is not None else replace(config, seed=secrets.randbelow(1_000_000))


def _is_declared(name: str, config: Config, own: Mapping[str, object]) -> bool:
    choice = own.get("algorithm", config.algorithm)
    return name in settings_of([*([choice] if choice else []), *BUILT_IN])


def _toolbox_for(config: Config, own: Mapping[str, object]) -> PolicyToolbox:
    arguments = {k: v for k in _SHARED_SETTINGS if (v := getattr(config, k)) is not None}
    arguments |= {name: value for name, value in own.items() if name in _TOOLBOX_ARGUMENTS}
    if "start" not in arguments:
        arguments.setdefault("scaling", "auto")
    return make_toolbox(**arguments)


def _profile_of(toolbox: PolicyToolbox) -> Profile:
    environment, evaluator = toolbox.environment, toolbox.evaluator
    return Profile(
        step_cost=evaluator.engine.step_cost,
        episode_steps=evaluator.players.usual_steps,
        parameters=evaluator.layout.size,
        sees_pictures=is_image(environment.observation_space),
        has_start=toolbox.starting_point is not None,
    )


def _settle(
    config: Config, toolbox: PolicyToolbox, profile: Profile, own: Mapping[str, object]
) -> tuple[Config, Algorithm]:
    config = replace(config, env=config.env or toolbox.environment.name)
    config = for_task(with_set_defaults(config, toolbox, profile), profile)
    check_count("finalists", config.finalists)
    check_count("test_episodes", config.test_episodes, most=len(TEST_SEEDS))
    algorithm = as_algorithm(config.algorithm).changed(**config.settings).completed(profile)
    known = declared(type(algorithm))
    for name in sorted(known.keys() & declared(Config).keys()):
        raise UsageError(f"Every run has a setting {name}: rename that of {algorithm.title()}.")
    plain = {name: value for name, value in algorithm.values().items() if known[name].is_plain}
    config = replace(config, algorithm=algorithm.title(), settings=plain)
    # What a script gives to make_toolbox, such as a schedule of its own, stays as it is.
    overridden = {*own, "anneal_rate"} if "schedule" in own else set(own)
    left_open = {name: None for name in overridden & known.keys() if known[name].default is None}
    return config, algorithm.changed(**left_open)
