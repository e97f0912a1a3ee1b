"""What can be done with a saved run or policy: continue it, or score it."""

from dataclasses import replace
from pathlib import Path
from typing import Any

from deap_policy.runs.config import Config
from deap_policy.runs.directory import RunDirectory
from deap_policy.support.errors import UsageError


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
    return replace(config, workers=workers, env="" if ":" in config.env else config.env)


def evaluate_policy(policy: Any, env: Any = None, *, episodes: int = 100, **options: Any) -> Any:
    """Return a `Policy`'s `Score` on the first test episodes.

    Args:
        policy: The policy, or its path.
        env: An id, class or factory; by default the environment that it was trained in.
        episodes: How many episodes to play.
        **options: Arguments of `make_toolbox`, such as `workers`, `engine` or `max_steps`.
    """
    from deap_policy.environments.recorded import recorded_task
    from deap_policy.policies.policy import as_policy
    from deap_policy.support.seeding import globals_kept
    from deap_policy.toolbox import make_toolbox

    policy = as_policy(policy)
    env, kwargs, max_steps = recorded_task(policy.environment, env)
    options = {
        "env_kwargs": kwargs,
        "max_steps": max_steps,
        "action_noise": policy.blueprint.action_noise,
    } | options
    with globals_kept():
        toolbox = make_toolbox(env, start=policy, **options)
        try:
            return toolbox.test(toolbox.noise.centre, episodes)
        finally:
            toolbox.close()
