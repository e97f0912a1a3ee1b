"""`compare`: algorithms over seeds, on an equal budget of environment steps."""

import math
import re
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np
from matplotlib.figure import Figure

from deap_policy.reports.estimates import interquartile_mean, interval
from deap_policy.reports.logbooks import csv_bytes, load_logbook
from deap_policy.reports.plots import plot_runs, save_plot
from deap_policy.runs.config import Algorithm, Config
from deap_policy.runs.config_file import read_config
from deap_policy.runs.defaults import ALGORITHMS, check_settings_apply, for_algorithm
from deap_policy.runs.directory import RunDirectory, safe_name
from deap_policy.runs.training import environment_of, settle, train
from deap_policy.support.errors import UsageError, check_choice, check_count, check_positive
from deap_policy.support.storage import PathLike, write_atomically

_LEAST_GENERATIONS, _LEAST_POPULATION = 10, 10

Runs = dict[str, dict[str, list[RunDirectory]]]  # By environment, then algorithm.


def compare(
    configs: Config | Sequence[Config],
    algorithms: Sequence[Algorithm],
    seeds: int | Sequence[int],
    steps: float,
    out: PathLike,
    *,
    verbose: bool = True,
    **own: Any,
) -> list[dict[str, Any]]:
    """Train every algorithm from every seed, and write a table and learning curves.

    Finished runs in `out` are skipped and broken ones continued, so the call can be repeated, also
    with more algorithms, seeds or steps. Each run stops with the generation that spends its steps.

    Args:
        configs: The shared settings, or one config for each environment. An algorithm ignores the
            settings that belong to others.
        algorithms: Their names.
        seeds: The training seeds, or how many of 0, 1, 2, ... to use.
        steps: The budget of each run.
        out: The folder for `results.csv`, `results.md`, `curves.png` and the run directories.
        verbose: Whether to print a line for each run, and the table.
        **own: Arguments of `make_toolbox`, as for `train`.

    Returns:
        The rows of the table.
    """
    out = Path(out).expanduser()
    configs = [configs] if isinstance(configs, Config) else configs
    seeds = range(check_count("seeds", seeds)) if not isinstance(seeds, Sequence) else seeds
    if isinstance(algorithms, str) or not (configs and algorithms and seeds):
        raise UsageError("A comparison needs a list each of environments, algorithms and seeds.")
    budget: dict[str, Any] = {
        "stop_steps": check_positive("steps", steps),
        "stop_when_solved": False,
    }
    budget |= dict.fromkeys(
        ("generations", "stop_average", "stop_best", "stop_patience", "stop_seconds")
    )

    # Everything is checked before anything is trained.
    runs: Runs = {}
    plan = []
    for base in configs:
        groups: dict[str, list[RunDirectory]] = {}
        for algorithm in algorithms:
            check_choice("Each algorithm", algorithm, list(ALGORITHMS))
        if base.algorithm is None:
            check_settings_apply(base, algorithms)
        for algorithm in dict.fromkeys(algorithms):
            config = _within_budget(replace(for_algorithm(base, algorithm), **budget), out, own)
            for seed in dict.fromkeys(seeds):
                directory = RunDirectory(out / safe_name(config.env) / algorithm / f"seed-{seed}")
                plan.append((replace(config, seed=check_count("Each seed", seed, 0)), directory))
                _check_budget(*plan[-1])
                groups.setdefault(algorithm, []).append(directory)
        if runs.setdefault(config.env, groups) is not groups:
            raise UsageError(
                f"{config.env} is listed twice: give each comparison of it its own out."
            )

    for number, (config, directory) in enumerate(plan, 1):
        is_finished = _is_finished(config, directory)
        if not is_finished:
            train(config, directory.path, verbose=False, **own)
        if verbose:
            score, note = _test_score(directory.read_summary()), " (already done)" * is_finished
            title = f"{config.env} {config.algorithm} seed {config.seed}"
            print(f"[{number}/{len(plan)}] {title}: {score:.1f}{note}", flush=True)

    rows = [
        _row(env, name, group) for env, groups in runs.items() for name, group in groups.items()
    ]
    write_atomically(out / "results.csv", csv_bytes([rows[0], *(row.values() for row in rows)]))
    write_atomically(out / "results.md", _markdown(rows).encode())
    _plot_curves(runs, out / "curves.png")
    if verbose:
        print(f"\n{_markdown(rows)}\nSaved the table and the curves in {out}")
    return rows


def _within_budget(config: Config, out: Path, own: dict[str, Any]) -> Config:
    """Settle a config, with a default population small enough to leave several generations."""
    settled = settle(config, None, own)
    if config.population is not None:
        return settled
    for earlier in sorted(
        (out / safe_name(settled.env) / str(config.algorithm)).glob("*/config.toml")
    ):
        return settle(replace(config, population=read_config(earlier).population), None, own)
    environment = environment_of(config, own)
    affordable = (config.stop_steps or 0) / (
        _LEAST_GENERATIONS * environment.max_steps * (settled.episodes or 1)
    )
    population = min(settled.population or 0, max(_LEAST_POPULATION, int(affordable) // 2 * 2))
    return settle(replace(config, population=population), None, own)


def _check_budget(config: Config, directory: RunDirectory) -> None:
    directory.check_claim(config, resume=True)
    stored = directory.stored_config()
    if stored and (stored.stop_steps or math.inf) > (config.stop_steps or 0):
        raise UsageError(
            f"{directory.path} had a larger budget, which is unfair: choose another out."
        )


def _is_finished(config: Config, directory: RunDirectory) -> bool:
    stored = directory.stored_config()
    if stored is None or not directory.summary.exists():
        return False
    is_same = (
        replace(stored, workers=config.workers, start=config.start, env_kwargs=config.env_kwargs)
        == config
    )
    return is_same and load_logbook(directory.logbook)[-1]["steps"] >= config.stop_steps


def _test_score(summary: dict[str, Any]) -> float:
    return -math.inf if summary["test"]["mean"] is None else summary["test"]["mean"]


def _row(env: str, algorithm: str, directories: list[RunDirectory]) -> dict[str, Any]:
    summaries = [directory.read_summary() for directory in directories]
    scores = np.array(list(map(_test_score, summaries)))
    low, high = interval(scores).tolist()
    has_goal = summaries[0]["goal"] is not None

    def median_cost(name: str) -> float | None:
        # A run that never solved the task counts as taking for ever, and is not just left out.
        costs = [s[name] if s["solved"] and s[name] is not None else math.inf for s in summaries]
        return median if math.isfinite(median := float(np.median(costs))) else None

    return {
        "env": env,
        "algorithm": algorithm,
        "seeds": len(summaries),
        "iqm": float(interquartile_mean(scores)),
        "iqm_low": low,
        "iqm_high": high,
        "solved": float(np.mean([s["solved"] for s in summaries])) if has_goal else None,
        "steps_to_solve": median_cost("steps_to_goal"),
        "seconds_to_solve": median_cost("seconds_to_goal"),
        "steps_used": max(summary["steps"] for summary in summaries),
    }


def _markdown(rows: list[dict[str, Any]]) -> str:
    lines = [
        "| environment | algorithm | test score (IQM) | 95% interval | solved | steps to solve "
        "| seconds to solve | most steps used |",
        "|---|---|---:|---:|---:|---:|---:|---:|",
    ]
    for row in rows:
        cells = [
            re.sub(r"([\\`*_\[\]<>|&$~])", r"\\\1", " ".join(row["env"].split())),
            row["algorithm"],
            f"{row['iqm']:.1f}",
            f"{row['iqm_low']:.1f} to {row['iqm_high']:.1f}" if row["seeds"] > 1 else "-",
        ]
        for name, form in (
            ("solved", ".0%"),
            ("steps_to_solve", ",.0f"),
            ("seconds_to_solve", ".2f"),
        ):
            cells.append("-" if row[name] is None else format(row[name], form))
        lines.append(f"| {' | '.join(cells)} | {row['steps_used']:,} |")
    return "\n".join(lines) + "\n"


def _plot_curves(runs: Runs, path: Path) -> None:
    figure = Figure(layout="constrained", figsize=(7.5, 3.8 * len(runs)))
    for ax, (env, groups) in zip(
        figure.subplots(len(runs), squeeze=False).flat, runs.items(), strict=True
    ):
        logbooks = {
            name: [load_logbook(run.logbook) for run in group] for name, group in groups.items()
        }
        goal = next(iter(groups.values()))[0].read_summary()["goal"]
        plot_runs(logbooks, ax, x="steps", y="validation", goal=goal)
        ax.set_title(env, parse_math=False)
        ax.set(xlim=(0, None), ylabel="validation score")
        ax.legend(fontsize="small", loc="center left", bbox_to_anchor=(1, 0.5))
    save_plot(ax, path)
