"""The settings that a user left open: from the run that goes on, or else from the task."""

from collections.abc import Mapping
from dataclasses import replace

from deap_policy.algorithms.automatic.search import AutoSearch
from deap_policy.algorithms.automatic.subspace import can_start_linear
from deap_policy.algorithms.interface import Profile
from deap_policy.policies.spaces import is_image
from deap_policy.runs.config import MAY_CHANGE, Config
from deap_policy.support.settings import declared
from deap_policy.toolbox import PolicyToolbox

_UNLIMITED = 1_000_000_000

# Tests play the real environment, where this many steps take a fraction of a second.
_CHEAP_TEST_STEPS, _LEAST_TEST_EPISODES = 20_000, 40
_VALIDATION_STEPS = 10_000

_NETWORK = ("network", "hidden", "activation", "start")
_NOT_FOR_AUTO = frozenset({"operators", "fitness", "sigma", "schedule", "compact"})

# Whatever else a resumed run may change, it ends as it was to, unless it is told otherwise.
_KEPT_ENDING = ("finalists", "test_episodes")


def generations_of(config: Config) -> int:
    """Return the limit on generations. It is not recorded, so a resume with a budget lifts it."""
    has_budget = config.stop_steps is not None or config.stop_seconds is not None
    usual = _UNLIMITED if has_budget else 500 if config.algorithm == "auto" else 300
    return usual if config.generations is None else config.generations


def as_recorded(config: Config, stored: Config | None) -> Config:
    """Fill in what a stored run recorded, so that it goes on as it began whatever the defaults."""
    if stored is None:
        return config
    fixed = [*declared(Config).keys() - MAY_CHANGE - {"start"}, *_KEPT_ENDING]
    config = _filled(config, {name: getattr(stored, name) for name in fixed})
    if config.algorithm != stored.algorithm:
        return config
    return replace(config, settings={**stored.settings, **config.settings})


def for_task(config: Config, profile: Profile) -> Config:
    """Fill in what follows from the cost of an episode and from the spaces."""
    is_cheap, sees_pictures, steps = profile.is_cheap, profile.sees_pictures, profile.episode_steps
    config = _filled(config, {"algorithm": _algorithm_for(config, profile)})
    if config.algorithm == "auto":  # It raises the episodes itself, and ends in finer differences.
        thrifty_validation = min(200, max(16, _VALIDATION_STEPS // steps))
        counts = (8, 500) if is_cheap else (1, thrifty_validation)
        config = _filled(config, {"episodes": counts[0], "validation_episodes": counts[1]})
    cheap_tests = min(1000, max(_LEAST_TEST_EPISODES, _CHEAP_TEST_STEPS // steps))
    defaults = {
        "scaling": None if profile.has_start else "none" if sees_pictures else "running",
        "episodes": 1 if sees_pictures else 10 if is_cheap else 3,
        "validation_episodes": 100 if is_cheap else 20,
        "finalists": 10 if is_cheap else 3,
        "test_episodes": cheap_tests if is_cheap else 100,
    }
    return _filled(config, defaults)


def may_grow(config: Config, toolbox: PolicyToolbox) -> bool:
    """Say whether the network is the default MLP, with room for a linear policy and more."""
    is_chosen = any(
        name in config.own_code or getattr(config, name) is not None for name in _NETWORK
    )
    if is_chosen or is_image(toolbox.environment.observation_space):
        return False
    return can_start_linear(toolbox.evaluator.layout)


def _algorithm_for(config: Config, profile: Profile) -> str:
    """Return `auto`, unless the user has set something that only another algorithm would heed."""
    has_other_settings = not config.settings.keys() <= declared(AutoSearch).keys()
    has_other_code = _NOT_FOR_AUTO.intersection(config.own_code)
    if not (profile.sees_pictures or has_other_settings or has_other_code):
        return "auto"
    return "deep-ga" if profile.is_cheap or profile.sees_pictures else "sep-cma-es"


def _filled(config: Config, values: Mapping[str, object]) -> Config:
    return replace(config, **{k: v for k, v in values.items() if getattr(config, k) is None})  # type: ignore[arg-type]
