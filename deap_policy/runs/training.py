"""`train`: a configured run, from its opening lines to its directory of results."""

import platform
from collections.abc import Mapping
from dataclasses import asdict, replace
from importlib import metadata
from pathlib import Path
from typing import Any

import numpy as np

from deap_policy.environments.making import Environment, resolve
from deap_policy.evaluation.evaluator import TEST_SEEDS
from deap_policy.policies.spaces import is_image
from deap_policy.reports.logbooks import LogbookWriter, save_logbook
from deap_policy.reports.watching import TensorBoardWriter
from deap_policy.runs.config import Config
from deap_policy.runs.config_file import checked
from deap_policy.runs.defaults import complete, generations_of
from deap_policy.runs.directory import RunDirectory
from deap_policy.runs.keeper import Keeper
from deap_policy.runs.recipes import loop_for, stops_for, toolbox_for
from deap_policy.support.errors import UsageError, check_count, check_number
from deap_policy.support.storage import PathLike

_LIBRARIES = ("deap_policy", "deap", "gymnasium", "numba", "numpy", "torch")


def train(
    config: Config,
    out: PathLike | None = None,
    *,
    resume: bool = True,
    verbose: bool = True,
    **own: Any,
) -> dict[str, Any]:
    """Run a config, and write its run directory.

    Args:
        config: The settings.
        out: The directory; by default a new one under `runs`.
        resume: Whether a run of the same settings that is already in `out` is continued. Any other
            run there is refused.
        verbose: Whether to print the opening lines, the generation table and the result.
        **own: Arguments of `make_toolbox` that no file can hold, such as `env=MyEnv` or
            `network=MyModule()`. Such a run is resumed by making this call again.

    Returns:
        The contents of `summary.json`, and the run's `directory`.
    """
    directory = None if out is None else RunDirectory(out)
    config = settle(config, directory, own)
    if directory is not None:
        directory.check_claim(config, resume)
    stops = stops_for(config)
    toolbox = toolbox_for(config, own)
    try:
        start = None
        if config.start or "start" in own:
            start = toolbox.clone(toolbox.noise.centre)
            start.scaling = toolbox.evaluator.scaling and np.array(toolbox.evaluator.scaling)
        loop = loop_for(config, toolbox)
        goal = toolbox.environment.threshold if config.goal is None else config.goal
        keeper = Keeper(toolbox, elite_is_first=config.elite_episodes is not None, start=start)
        if goal is not None and config.stop_when_solved:
            stops.append(keeper.stop_at(goal))
        directory = directory or RunDirectory.new(config)
        callbacks: list[Any] = [keeper, _Progress(directory)]
        if config.tensorboard:
            callbacks.append(TensorBoardWriter(directory.path / "tensorboard"))
        with directory.claimed(config, resume):
            if verbose:
                _print_opening(config, toolbox, directory)
            toolbox.notice = None
            try:
                controls = {
                    "stop": stops,
                    "callbacks": callbacks,
                    "checkpoint": directory.checkpoint,
                }
                population, logbook = loop(ngen=generations_of(config), verbose=verbose, **controls)
                if logbook.interrupted:  # In a notebook, the loop returns instead of raising.
                    raise KeyboardInterrupt
            except (KeyboardInterrupt, SystemExit):
                if keeper.best is not None:
                    toolbox.policy(keeper.best).save(directory.policy)
                again = (
                    "run the same script with --out" if config.own_code else "deap-policy resume"
                )
                print(f"Interrupted. To continue: {again} {directory.path}")
                raise
            summary = _conclude(config, toolbox, keeper, population, logbook, goal, directory)
    finally:
        toolbox.close()
    if verbose:
        test = summary["test"]
        print(
            f"Test score: {test['mean']:.2f} ± {test['std']:.2f} over {test['episodes']} episodes."
        )
        print(f"Saved the policy, Logbook, plot and summary in {directory.path}")
    return summary | {"directory": directory.path}


def settle(config: Config, directory: RunDirectory | None, own: Mapping[str, Any]) -> Config:
    """Return the config checked and complete, with the seed of any run that it continues."""
    if not isinstance(config, Config):
        raise UsageError(
            f'config must be a Config, such as Config(env="CartPole-v1"), not {config!r}.'
        )
    config = checked(vars(config))
    if config.start is not None and Path(config.start).expanduser().is_dir():
        config = replace(config, start=str(RunDirectory(config.start).policy))
    own_code = tuple(sorted(own.keys() - {"workers"}))
    if missing := [name for name in config.own_code if name not in own_code]:
        raise UsageError(
            f"This run has its own {', '.join(missing)}: run its script again instead."
        )
    if not config.env and "env" not in own:
        raise UsageError("No environment is set: name one, such as CartPole-v1.")
    environment = environment_of(config, own)
    sees_pictures = is_image(environment.observation_space)
    config = replace(config, env=config.env or environment.name, own_code=own_code)
    if config.seed is None and directory is not None and (stored := directory.stored_config()):
        config = replace(config, seed=stored.seed)
    config = complete(config, sees_pictures)
    check_count("generations", generations_of(config), 0)
    check_count("population", config.population, 2)
    check_count("finalists", config.finalists)
    check_count("test_episodes", config.test_episodes, most=len(TEST_SEEDS))
    check_number("goal", config.goal or 0)
    return config


def environment_of(config: Config, own: Mapping[str, Any]) -> Environment:
    """Return a run's environment."""
    given: dict[str, Any] = vars(config) | {"wrappers": ()} | dict(own)
    return resolve(given["env"], given["env_kwargs"], given["wrappers"], given["max_steps"])


class _Progress(LogbookWriter):
    """Writes `logbook.csv`, and withdraws the summary of a finished run that goes on."""

    def __init__(self, directory: RunDirectory) -> None:
        super().__init__(directory.logbook)
        self._summary = directory.summary

    def __call__(self, population: Any, logbook: Any) -> None:
        self._summary.unlink(missing_ok=True)
        super().__call__(population, logbook)


def _print_opening(config: Config, toolbox: Any, directory: RunDirectory) -> None:
    algorithm = f"{config.algorithm}, population {config.population}, episodes {config.episodes}"
    for name, text in {
        **toolbox.description,
        "algorithm": algorithm,
        "directory": directory.path,
    }.items():
        print(f"{name:<12} {text}")
    print(flush=True)


def _conclude(
    config: Config,
    toolbox: Any,
    keeper: Keeper,
    population: list[Any],
    logbook: Any,
    goal: float | None,
    directory: RunDirectory,
) -> dict[str, Any]:
    from deap_policy.reports.plots import new_axes, plot_logbook, save_plot

    save_logbook(logbook, directory.logbook)
    keeper.hold_final(population, logbook, config.finalists or 1)
    if keeper.score is None:
        raise UsageError(
            "Every policy failed its episodes: look for NaN in rewards and observations."
        )
    toolbox.policy(keeper.best).save(directory.policy)
    test = toolbox.test(keeper.best, config.test_episodes)
    ax = plot_logbook(logbook, new_axes(), goal=goal if logbook.goal is None else logbook.goal)
    ax.set_title(f"{config.env}: {config.algorithm}, seed {config.seed}", parse_math=False)
    save_plot(ax, directory.plot)
    steps_to_goal, seconds_to_goal = keeper.first_reached(goal)
    summary = {
        "env": config.env,
        "algorithm": config.algorithm,
        "seed": config.seed,
        "parameters": toolbox.evaluator.layout.size,
        "engine": toolbox.engine,
        "test": {name: value for name, value in asdict(test).items() if name != "merit"},
        "validation": keeper.score.mean,
        "goal": goal,
        "solved": None if goal is None else test.mean >= goal,
        "stop_reason": logbook.stop_reason,
        "generation": logbook[-1]["gen"],
        "steps": toolbox.evaluator.steps,
        "seconds": logbook[-1]["seconds"],
        "steps_to_goal": steps_to_goal,
        "seconds_to_goal": seconds_to_goal,
        "versions": {"python": platform.python_version()}
        | {n: metadata.version(n) for n in _LIBRARIES},
    }
    directory.write_summary(summary)
    return summary
