"""`compare`: algorithms over seeds, on an equal budget of environment steps."""

import math
from collections.abc import Mapping, Sequence
from dataclasses import replace
from pathlib import Path
from typing import NamedTuple

from deap_policy.algorithms.choice import as_algorithm, settings_of
from deap_policy.reports.logbooks import load_logbook
from deap_policy.runs.config import AlgorithmChoice, Config
from deap_policy.runs.config_file import read_config
from deap_policy.runs.directory import RunDirectory, safe_name
from deap_policy.runs.planning import make_plan
from deap_policy.runs.training import Run
from deap_policy.studies.results import ResultRow, Runs, markdown, test_score, write_results
from deap_policy.support.errors import UsageError, check_count, check_positive
from deap_policy.support.storage import PathLike

_LEAST_GENERATIONS, _LEAST_POPULATION = 10, 10
_NO_OTHER_STOP = dict.fromkeys(
    ("generations", "stop_average", "stop_best", "stop_patience", "stop_seconds")
) | {"stop_when_solved": False}

# An algorithm, or any changes to the shared config, such as {"algorithm": "ars", "hidden": ()}.
Variant = AlgorithmChoice | Mapping[str, object]


class _Entry(NamedTuple):
    """One run of a comparison."""

    title: str
    config: Config
    directory: RunDirectory
    is_finished: bool


def compare(
    configs: Config | Sequence[Config],
    algorithms: Sequence[AlgorithmChoice] | Mapping[str, Variant],
    seeds: int | Sequence[int],
    steps: float,
    out: PathLike,
    *,
    verbose: bool = True,
    **own: object,
) -> list[ResultRow]:
    """Train every algorithm from every seed, and write a table and learning curves.

    Finished runs in `out` are skipped and broken ones continued, so the call can be repeated, also
    with more algorithms, seeds or steps. Each run stops with the generation that spends its steps.

    Args:
        configs: The shared settings, or one config for each environment. An algorithm ignores the
            settings that belong to others.
        algorithms: Their names, or your own as `Config` takes them. In a dict, each has a label,
            and may also be a dict of changes to the config.
        seeds: The training seeds, or how many of 0, 1, 2, ... to use.
        steps: The budget of each run.
        out: The folder for `results.csv`, `results.md`, `curves.png` and the run directories.
        verbose: Whether to print a line for each run, and the table.
        **own: The other keywords of `train`.

    Returns:
        The rows of the table.
    """
    out = Path(out).expanduser()
    configs = [configs] if isinstance(configs, Config) else configs
    seeds = range(check_count("seeds", seeds)) if not isinstance(seeds, Sequence) else seeds
    if isinstance(algorithms, str) or not (configs and algorithms and seeds):
        raise UsageError("A comparison needs a list each of environments, algorithms and seeds.")
    budget = _NO_OTHER_STOP | {"stop_steps": check_positive("steps", steps)}
    seeds = [check_count("Each seed", seed, 0) for seed in dict.fromkeys(seeds)]

    # Everything is checked before anything is trained.
    runs: Runs = {}
    entries = []
    for base in configs:
        groups = {}
        for label, config in _variants(replace(base, **budget), algorithms).items():  # type: ignore[arg-type]
            env, planned = _entries(config, label, seeds, out, own)
            entries += planned
            groups[label] = [entry.directory for entry in planned]
        if runs.setdefault(env, groups) is not groups:
            raise UsageError(f"{env} is listed twice: give each comparison of it its own out.")

    for number, (title, config, directory, is_finished) in enumerate(entries, 1):
        # A finished run is opened too, to be sure that its task is still this one.
        Run(config, directory.path, own).carry_out(verbose=False, concludes=not is_finished)
        if verbose:
            score, note = test_score(directory.read_summary()), " (already done)" * is_finished
            print(f"[{number}/{len(entries)}] {title}: {score:.1f}{note}", flush=True)

    rows = write_results(runs, out)
    if verbose:
        print(f"\n{markdown(rows)}\nSaved the table and the curves in {out}")
    return rows


def _variants(
    base: Config, algorithms: Sequence[AlgorithmChoice] | Mapping[str, Variant]
) -> dict[str, Config]:
    """Return the config of each label, with those of the shared settings that it can take."""
    labelled: dict[str, Variant] = dict(algorithms) if isinstance(algorithms, Mapping) else {}
    for choice in () if labelled else algorithms:
        if labelled.setdefault(title := as_algorithm(choice).title(), choice) != choice:
            raise UsageError(f"Two algorithms are called {title}: pass a dict that labels them.")
    variants, used = {}, set[str]()
    for label, variant in labelled.items():
        changes = dict(variant) if isinstance(variant, Mapping) else {"algorithm": variant}
        for name in sorted(changes.keys() & {*_NO_OTHER_STOP, "stop_steps", "seed", "env"}):
            raise UsageError(f"compare keeps {name} the same for all, so {label} cannot change it.")
        chosen, shared = changes.get("algorithm", base.algorithm), base.settings
        if chosen is not None:
            is_meant = base.algorithm is None or base.algorithm == chosen
            known = settings_of([chosen]) if is_meant else {}
            shared = {name: value for name, value in shared.items() if name in known}
        variants[label] = replace(replace(base, settings=shared), **changes)
        used |= shared.keys()
    if base.algorithm is None and (unused := sorted(base.settings.keys() - used)):
        raise UsageError(f"{' or '.join(labelled)} has no {unused[0]}: drop it.")
    if len(set(map(safe_name, variants))) < len(variants):
        raise UsageError("Two labels would share a folder: make them differ in a letter or digit.")
    return variants


def _entries(
    config: Config, label: str, seeds: list[int], out: Path, own: Mapping[str, object]
) -> tuple[str, list[_Entry]]:
    """Return the environment's name, and the checked runs of one label in it."""
    plan = make_plan(replace(config, seed=seeds[0]), None, own)
    plan.toolbox.close()
    env = plan.config.env
    folder = out / safe_name(env) / safe_name(label)
    is_open = "population" not in config.settings and isinstance(config.algorithm, str | None)
    if is_open and plan.algorithm.population:
        # A default population is cut to leave the budget several generations.
        cost = _LEAST_GENERATIONS * plan.profile.episode_steps * plan.toolbox.episodes
        affordable = max(_LEAST_POPULATION, int((config.stop_steps or 0) / cost) // 2 * 2)
        earlier = (
            read_config(path).settings["population"]
            for path in sorted(folder.glob("*/config.toml"))
        )
        population = next(earlier, min(plan.algorithm.population, affordable))
        config = replace(config, settings={**config.settings, "population": population})
    entries = []
    for seed in seeds:
        directory, seeded = RunDirectory(folder / f"seed-{seed}"), replace(config, seed=seed)
        is_finished = False
        if stored := directory.stored_config():
            settled, algorithm = plan.settle(seeded, stored)
            directory.check_claim(settled, True, algorithm.changeable())
            if (stored.stop_steps or math.inf) > (config.stop_steps or 0):
                raise UsageError(
                    f"{directory.path} had a larger budget, which is unfair: choose another out."
                )
            is_finished = _is_finished(settled, stored, directory)
        entries.append(_Entry(f"{env} {label} seed {seed}", seeded, directory, is_finished))
    return env, entries


def _is_finished(config: Config, stored: Config, directory: RunDirectory) -> bool:
    ending = ("stop_steps", "goal", "finalists", "test_episodes")
    return (
        directory.summary.exists()
        and all(getattr(config, name) == getattr(stored, name) for name in ending)
        and load_logbook(directory.logbook)[-1]["steps"] >= (config.stop_steps or 0)
    )
