"""The settings that a user left open: from the run that goes on, or else from the task."""

from collections.abc import Mapping
from dataclasses import replace

from deap_policy.algorithms.interface import Profile
from deap_policy.runs.config import MAY_CHANGE, Config
from deap_policy.support.settings import declared

_UNLIMITED = 1_000_000_000

# Tests play the real environment, where this many steps take a fraction of a second.
_CHEAP_TEST_STEPS, _LEAST_TEST_EPISODES = 20_000, 40

# Whatever else a resumed run may change, it ends as it was to, unless it is told otherwise.
_KEPT_ENDING = ("finalists", "test_episodes")


def generations_of(config: Config) -> int:
    """Return the limit on generations. It is not recorded, so a resume with a budget lifts it."""
    has_budget = config.stop_steps is not None or config.stop_seconds is not None
    return (_UNLIMITED if has_budget else 300) if config.generations is None else config.generations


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
    is_cheap, sees_pictures = profile.is_cheap, profile.sees_pictures
    cheap_tests = min(1000, max(_LEAST_TEST_EPISODES, _CHEAP_TEST_STEPS // profile.episode_steps))
    defaults = {
        "algorithm": "deep-ga" if is_cheap or sees_pictures else "sep-cma-es",
        "scaling": None if profile.has_start else "none" if sees_pictures else "running",
        "episodes": 1 if sees_pictures else 10 if is_cheap else 3,
        "validation_episodes": 100 if is_cheap else 20,
        "finalists": 10 if is_cheap else 3,
        "test_episodes": cheap_tests if is_cheap else 100,
    }
    return _filled(config, defaults)


def _filled(config: Config, values: Mapping[str, object]) -> Config:
    return replace(config, **{k: v for k, v in values.items() if getattr(config, k) is None})  # type: ignore[arg-type]
