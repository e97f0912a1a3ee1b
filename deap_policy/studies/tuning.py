"""`tune`: searches an algorithm's declared ranges for good settings, with Optuna."""

import math
import statistics
from collections.abc import Mapping
from dataclasses import replace
from pathlib import Path
from typing import TYPE_CHECKING

from deap_policy.algorithms.choice import as_algorithm
from deap_policy.algorithms.hosts import Host
from deap_policy.algorithms.identity import Identity
from deap_policy.algorithms.loop import Controls, Loop
from deap_policy.algorithms.stopping import stop_after_steps
from deap_policy.reports.logbooks import csv_bytes
from deap_policy.runs.config import MAY_CHANGE, Config
from deap_policy.runs.config_file import config_bytes
from deap_policy.runs.defaults import generations_of
from deap_policy.runs.keeper import Keeper
from deap_policy.runs.planning import Plan, make_plan
from deap_policy.support.errors import UsageError, check_count, check_positive, import_extra
from deap_policy.support.settings import Declared, declared
from deap_policy.support.storage import PathLike, exclusive, read_data, write_atomically, write_data

if TYPE_CHECKING:
    from optuna import Study, Trial
    from optuna.trial import FrozenTrial

FORMAT_VERSION = 1

# Far from the seeds that people try first, on which the result will be judged.
_FIRST_SEED = 1000
_CHEAP_STEPS, _COSTLY_STEPS = 2e7, 2e5


def tune(
    config: Config,
    out: PathLike,
    trials: int = 30,
    seeds: int = 3,
    steps: float | None = None,
    *,
    verbose: bool = True,
    **own: object,
) -> Config:
    """Search for the algorithm's best settings on a budget of steps, and write them as a config.

    A trial trains from each seed in turn, and scores the mean of the best validation scores. Test
    episodes play no part. The first trial has the defaults, and one that falls behind the median
    of the others is given up. Repeating the call continues the search.

    Args:
        config: The task and the algorithm. A setting that it gives is not searched.
        out: The folder for `best.toml`, `trials.csv` and the search's own files.
        trials: How many sets of settings to try in all.
        seeds: How many training seeds each one gets.
        steps: The budget of each run; by default 20 million cheap steps, or 200,000 others.
        verbose: Whether to print a line for each trial.
        **own: The other keywords of `train`.

    Returns:
        The best config so far.
    """
    out, trials = Path(out).expanduser(), check_count("trials", trials)
    first = _FIRST_SEED + (config.seed or 0)
    training_seeds = range(first, first + check_count("seeds", seeds))
    config = replace(config, algorithm=own.pop("algorithm", config.algorithm))  # type: ignore[arg-type]
    plan = make_plan(replace(config, seed=first), None, own)
    plan.toolbox.close()
    steps = steps or config.stop_steps or (_CHEAP_STEPS if plan.profile.is_cheap else _COSTLY_STEPS)
    config = replace(
        config,
        algorithm=config.algorithm or plan.config.algorithm,
        stop_steps=check_positive("steps", steps),
    )
    chosen = as_algorithm(config.algorithm).values()
    ranges = {
        name: setting
        for name, setting in declared(type(plan.algorithm)).items()
        if setting.about.search and name not in config.settings and chosen[name] == setting.default
    }
    if not ranges:
        raise UsageError(
            f"{plan.config.algorithm} has no setting left to search: leave one open, or declare "
            "one with Setting(search=(low, high))."
        )
    optuna = import_extra("optuna", "tune")
    out.mkdir(parents=True, exist_ok=True)
    with exclusive(out / ".lock", out):
        _claim(
            out / "task.safetensors", plan, {"steps": steps, "seeds": seeds, "ranges": list(ranges)}
        )
        study = _open_study(out / "trials.log")
        while (number := len(_ended(study))) < trials:
            # A sampler of its own for each trial, so that a broken search goes on as a whole one.
            study.sampler = optuna.samplers.TPESampler(seed=first + number, n_startup_trials=8)
            trial = study.ask()
            settings = {k: _suggest(trial, k, v) for k, v in ranges.items()} if number else {}
            trial.set_user_attr("settings", settings)
            score = _carry_out(trial, replace(config, **settings), training_seeds, own, not number)  # type: ignore[arg-type]
            study.tell(trial, score, optuna.trial.TrialState.PRUNED if score is None else None)
            if verbose:
                tried = ", ".join(f"{k} {v:.3g}" for k, v in settings.items()) or "the defaults"
                outcome = "given up" if score is None else f"{score:.5g}"
                print(f"[{number + 1}/{trials}] {tried}: {outcome}", flush=True)
        best = replace(config, **study.best_trial.user_attrs["settings"])
        _write_results(out, study, best, plan, list(ranges))
    if verbose:
        print(f"The best validation score is {study.best_value:.5g}, with {out / 'best.toml'}")
    return best


def _claim(path: Path, plan: Plan, search: Mapping[str, object]) -> None:
    """Record the task of a new search, or refuse to add to the search of another."""
    flat = {k: v for k, v in plan.config.flat().items() if k not in (*MAY_CHANGE, "env_kwargs")}
    identity = Identity(plan.algorithm, Host(plan.toolbox), {**flat, **search})
    if path.exists():
        identity.check(
            read_data(path, "tuning", FORMAT_VERSION), str(path.parent), plan.config.may_change
        )
    else:
        write_data(path, "tuning", FORMAT_VERSION, identity.record())


def _open_study(path: Path) -> "Study":
    import optuna
    from optuna.storages import JournalStorage, journal

    optuna.logging.set_verbosity(optuna.logging.WARNING)
    study = optuna.create_study(
        storage=JournalStorage(journal.JournalFileBackend(str(path))),
        study_name="tuning",
        direction="maximize",
        pruner=optuna.pruners.MedianPruner(n_startup_trials=3),
        load_if_exists=True,
    )
    for broken in study.get_trials(states=[optuna.trial.TrialState.RUNNING]):
        study.tell(broken.number, state=optuna.trial.TrialState.FAIL)
    return study


def _ended(study: "Study") -> list["FrozenTrial"]:
    return [trial for trial in study.trials if trial.state.name in ("COMPLETE", "PRUNED")]


def _suggest(trial: "Trial", name: str, setting: Declared) -> float:
    low, high = setting.about.search or (0, 0)
    is_wide = 0 < 10 * low <= high
    if not setting.is_whole:
        return trial.suggest_float(name, low, high, log=is_wide)
    value = trial.suggest_int(name, int(low), int(high), log=is_wide)
    return value + value % 2 if name == "population" else value  # Some strategies sample in pairs.


def _carry_out(
    trial: "Trial", config: Config, seeds: range, own: Mapping[str, object], is_default: bool
) -> float | None:
    """Return a trial's score, or None if it is given up."""
    scores = []
    for count, seed in enumerate(seeds, 1):
        try:
            scores.append(_validation_score(replace(config, seed=seed), own))
        except UsageError:  # Two settings that do not go together, such as more parents than all.
            if is_default:
                raise
            return None
        trial.report(statistics.fmean(scores), count)
        if count < len(seeds) and trial.should_prune():
            return None
    return statistics.fmean(scores)


def _validation_score(config: Config, own: Mapping[str, object]) -> float:
    plan = make_plan(config, None, own)
    loop, keeper = (
        Loop(plan.algorithm, Host(plan.toolbox)),
        Keeper(plan.toolbox, plan.algorithm, None),
    )
    controls = Controls(stop=stop_after_steps(config.stop_steps or 0), callbacks=[keeper])
    try:
        with loop.started():
            loop.run(generations_of(config), controls, None)
            if loop.logbook.interrupted:
                raise KeyboardInterrupt
            keeper.hold_final(loop.population, loop.logbook, 1)
    finally:
        plan.toolbox.close()
    return keeper.score.merit[0] if keeper.score else -math.inf


def _write_results(out: Path, study: "Study", best: Config, plan: Plan, names: list[str]) -> None:
    rows = [
        [
            number,
            trial.value if trial.state.name == "COMPLETE" else None,
            *map(trial.user_attrs["settings"].get, names),
        ]
        for number, trial in enumerate(_ended(study))
    ]
    write_atomically(out / "trials.csv", csv_bytes([["trial", "validation", *names], *rows]))
    named = replace(
        best, env=plan.config.env, algorithm=plan.config.algorithm, own_code=plan.config.own_code
    )
    start = best.start and str(Path(best.start).expanduser().absolute())
    write_atomically(out / "best.toml", config_bytes(replace(named, start=start)))
