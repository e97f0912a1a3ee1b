"""What can be done with a saved run or policy: continue it, or score it."""

import shlex
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path
from typing import TYPE_CHECKING, Any

from deap_policy.runs.config import Config
from deap_policy.runs.directory import RunDirectory
from deap_policy.support.errors import UsageError

if TYPE_CHECKING:
    from deap_policy.environments.making import EnvSource
    from deap_policy.evaluation.scoring import Score
    from deap_policy.policies.policy import Policy
    from deap_policy.support.storage import PathLike


def config_to_resume(path: Path) -> Config:
    """Return a run's settings, less those that would import code or connect to an address."""
    config = RunDirectory(path).stored_config()
    if config is None:
        raise UsageError(f"{path} has no config.toml: pass the directory of a run.")
    if config.own_code:
        raise UsageError(
            f"The run in {path} has its own {', '.join(config.own_code)}: "
            f"run its script again with --out {path}."
        )
    workers = config.workers if isinstance(config.workers, int) else None
    env, wrappers = "" if ":" in config.env else config.env, config.wrappers
    return replace(
        config, workers=workers, env=env, wrappers=() if _need_import(wrappers) else wrappers
    )


def check_named_again(config: Config, path: Path) -> None:
    """Refuse to resume until the user has named the code that `config_to_resume` left out."""
    stored = RunDirectory(path).stored_config() or config
    if not config.env or (_need_import(stored.wrappers) and not config.wrappers):
        flag = "--env module:Id" if not config.env else "--wrappers module:Name"
        raise UsageError(
            "This run's environment imports a module, which a directory may not ask for: "
            f"name it again with {flag}."
        )


def _need_import(wrappers: Sequence[str]) -> bool:
    return any(":" in name for name in wrappers)


def command_to_resume(config: Config, path: Path) -> str:
    """Return what to type to continue a run, with all that `config_to_resume` leaves out."""
    if config.own_code:
        return f"run the same script with --out {shlex.quote(str(path))}"
    words = ["deap-policy", "resume", str(path)]
    words += ["--env", config.env] * (":" in config.env)
    words += ["--wrappers", *config.wrappers] * _need_import(config.wrappers)
    words += ["--workers", str(config.workers)] * isinstance(config.workers, str)
    return shlex.join(words)


def evaluate_policy(
    policy: "Policy | PathLike",
    env: "EnvSource | None" = None,
    *,
    episodes: int = 100,
    **options: Any,
) -> "Score":
    """Return a `Policy`'s `Score` on the first test episodes of the real environment.

    Args:
        policy: The policy, or its path.
        env: An id, class or factory; by default the environment that it was trained in.
        episodes: How many episodes to play.
        **options: Arguments of `make_toolbox`, such as `workers` or `max_steps`. `env_kwargs` are
            added to the recorded ones, and `wrappers` take the place of those.
    """
    from deap_policy.environments.recorded import recorded_task
    from deap_policy.policies.policy import as_policy
    from deap_policy.toolbox import make_toolbox

    policy = as_policy(policy)
    env, kwargs, wrappers, max_steps = recorded_task(
        policy.environment, env, options.pop("env_kwargs", None), options.pop("wrappers", None)
    )
    options = {
        "env_kwargs": kwargs,
        "wrappers": wrappers,
        "max_steps": max_steps,
        "seed": 0,
        "engine": "gymnasium",
        "action_noise": policy.blueprint.action_noise,
    } | options
    toolbox = make_toolbox(env, start=policy, **options)
    try:
        return toolbox.test(toolbox.noise.centre, episodes)
    finally:
        toolbox.close()
