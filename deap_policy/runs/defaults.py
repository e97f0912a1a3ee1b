"""Fills in the settings that a user left open."""

import secrets
from collections.abc import Sequence
from dataclasses import replace
from typing import Any

from deap_policy.runs.config import Algorithm, Config
from deap_policy.support.errors import UsageError

_UNLIMITED = 1_000_000_000

_NOISE: dict[str, Any] = {"sigma": None, "schedule": "adaptive", "anneal_rate": None}
_ELITE: dict[str, Any] = {"parents": None, "candidates": 10, "elite_episodes": 30, "compact": False}
_ELITE["schedule"] = "constant"  # Among a thousand, the parents are lucky, and mislead "adaptive".
_MATING: dict[str, Any] = {"cxpb": 0.2, "mutpb": 0.5}

# The settings that each algorithm reads. None leaves the choice to the library function.
ALGORITHMS: dict[Algorithm, dict[str, Any]] = {
    "deep-ga": {"population": 1000, **_NOISE, **_ELITE},
    "simple": {"population": 100, **_NOISE, **_MATING},
    "cross-entropy": {
        "population": 100,
        **_NOISE,
        **_MATING,
        "parents": None,
        "around_centre": False,
    },
    "novelty": {"population": 1000, **_NOISE, **_ELITE, "neighbours": 25, "reward_weight": 0.0},
    "differential": {"population": 50, "difference_scale": 0.5, "crossover_rate": 0.9},
    "cma-es": {"population": 64, "sigma": 0.5},
    "sep-cma-es": {"population": 64, "sigma": 0.5},
    "openai-es": {"population": 64, "sigma": 0.1, "learning_rate": 0.03},
    "pgpe": {"population": 64, "sigma": None, "learning_rate": None},
    "ars": {"population": 32, "sigma": 0.03, "learning_rate": 0.02, "parents": None},
    "random": {"population": 100, "compact": False},
}

_ALGORITHM_SETTINGS = {name for settings in ALGORITHMS.values() for name in settings}

# Their steps cost next to nothing on the compiled engine.
_CHEAP = ("CartPole", "MountainCar", "MountainCarContinuous", "Pendulum", "Acrobot")


def for_algorithm(config: Config, algorithm: Algorithm) -> Config:
    """Return the config for an algorithm, without settings that were meant for another."""
    kept = ALGORITHMS[algorithm].keys() if config.algorithm in (None, algorithm) else set()
    dropped: dict[str, Any] = dict.fromkeys(_ALGORITHM_SETTINGS - kept)
    return replace(config, algorithm=algorithm, **dropped)


def check_settings_apply(config: Config, algorithms: Sequence[Algorithm]) -> None:
    """Refuse a setting that none of the algorithms reads."""
    known = dict.fromkeys(name for algorithm in algorithms for name in ALGORITHMS[algorithm])
    for name in sorted(_ALGORITHM_SETTINGS - known.keys()):
        if getattr(config, name) is not None:
            raise UsageError(
                f"{' or '.join(algorithms)} has no {name}: drop it, or use {', '.join(known)}."
            )


def generations_of(config: Config) -> int:
    """Return the limit on generations. It is not recorded, so a resume with a budget lifts it."""
    has_budget = config.stop_steps is not None or config.stop_seconds is not None
    return (_UNLIMITED if has_budget else 300) if config.generations is None else config.generations


def complete(config: Config, sees_pictures: bool) -> Config:
    """Return the config with a default for every setting that needs one."""
    is_cheap = config.env.partition("-")[0] in _CHEAP and config.engine != "gymnasium"
    is_cheap &= config.network in (None, "mlp") and not (config.env_kwargs or config.own_code)
    algorithm = config.algorithm or ("deep-ga" if is_cheap or sees_pictures else "sep-cma-es")
    own = ALGORITHMS[algorithm]
    check_settings_apply(config, [algorithm])
    if config.anneal_rate is not None and config.schedule not in (None, "annealed"):
        config = replace(config, anneal_rate=None)
    defaults: dict[str, Any] = own | {
        "algorithm": algorithm,
        "seed": secrets.randbelow(1_000_000),
        "scaling": None if config.start else "none" if sees_pictures else "running",
        "episodes": 1 if sees_pictures else 10 if is_cheap else 3,
        "validation_episodes": 100 if is_cheap else 20,
        "finalists": 10 if is_cheap else 3,
        "test_episodes": 1000 if is_cheap else 100,
    }
    if config.anneal_rate is not None:
        defaults["schedule"] = "annealed"
    if "compact" in own:
        defaults["compact"] = sees_pictures and config.start is None
    if "elite_episodes" in own:
        population = config.population or own["population"]
        defaults["sigma"] = 0.1 if is_cheap else None
        defaults["parents"] = min(20, max(1, population // 5))
        defaults["elite_episodes"] = min(30 if is_cheap else 3, max(1, population // 10))
    return replace(config, **{k: v for k, v in defaults.items() if getattr(config, k) is None})
