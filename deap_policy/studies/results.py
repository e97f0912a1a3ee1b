"""The table and the curves of a comparison."""

import math
import re
from pathlib import Path
from typing import Literal, TypedDict

import numpy as np

from deap_policy.reports.estimates import interquartile_mean, interval
from deap_policy.reports.logbooks import csv_bytes, load_logbook
from deap_policy.reports.plots import new_panels, plot_runs, save_plot
from deap_policy.runs.directory import RunDirectory
from deap_policy.runs.summary import Summary
from deap_policy.support.storage import write_atomically

Runs = dict[str, dict[str, list[RunDirectory]]]  # By environment, then by label.


class ResultRow(TypedDict):
    """One algorithm in one environment, over its seeds. The runs page explains the columns."""

    env: str
    algorithm: str
    seeds: int
    iqm: float
    iqm_low: float
    iqm_high: float
    solved: float | None
    steps_to_solve: float | None
    seconds_to_solve: float | None
    steps_used: int


def write_results(runs: Runs, out: Path) -> list[ResultRow]:
    """Write `results.csv`, `results.md` and `curves.png`, and return the rows."""
    rows = [
        _row(env, name, group) for env, groups in runs.items() for name, group in groups.items()
    ]
    write_atomically(out / "results.csv", csv_bytes([rows[0], *(row.values() for row in rows)]))
    write_atomically(out / "results.md", markdown(rows).encode())
    _plot_curves(runs, out / "curves.png")
    return rows


def test_score(summary: Summary) -> float:
    """Return a run's test score, or the worst possible if its episodes failed."""
    return -math.inf if summary["test"]["mean"] is None else summary["test"]["mean"]


def _row(env: str, algorithm: str, directories: list[RunDirectory]) -> ResultRow:
    summaries = [directory.read_summary() for directory in directories]
    scores = np.array(list(map(test_score, summaries)))
    low, high = interval(scores).tolist()
    has_goal = summaries[0]["goal"] is not None

    def median_cost(name: Literal["steps_to_goal", "seconds_to_goal"]) -> float | None:
        # A run that never solved the task counts as taking for ever, and is not just left out.
        costs = [
            cost if s["solved"] and (cost := s[name]) is not None else math.inf for s in summaries
        ]
        return median if math.isfinite(median := float(np.median(costs))) else None

    return {
        "env": env,
        "algorithm": algorithm,
        "seeds": len(summaries),
        "iqm": float(interquartile_mean(scores)),
        "iqm_low": low,
        "iqm_high": high,
        "solved": float(np.mean([bool(s["solved"]) for s in summaries])) if has_goal else None,
        "steps_to_solve": median_cost("steps_to_goal"),
        "seconds_to_solve": median_cost("seconds_to_goal"),
        "steps_used": max(summary["steps"] for summary in summaries),
    }


def markdown(rows: list[ResultRow]) -> str:
    """Return the rows as a table."""
    lines = [
        "| environment | algorithm | test score (IQM) | 95% interval | solved | steps to solve "
        "| seconds to solve | most steps used |",
        "|---|---|---:|---:|---:|---:|---:|---:|",
    ]
    for row in rows:
        cells = [
            _as_text(row["env"]),
            _as_text(row["algorithm"]),
            f"{row['iqm']:.1f}",
            f"{row['iqm_low']:.1f} to {row['iqm_high']:.1f}" if row["seeds"] > 1 else "-",
        ]
        for value, form in (
            (row["solved"], ".0%"),
            (row["steps_to_solve"], ",.0f"),
            (row["seconds_to_solve"], ".2f"),
        ):
            cells.append("-" if value is None else format(value, form))
        lines.append(f"| {' | '.join(cells)} | {row['steps_used']:,} |")
    return "\n".join(lines) + "\n"


def _plot_curves(runs: Runs, path: Path) -> None:
    for ax, (env, groups) in zip(new_panels(len(runs)), runs.items(), strict=True):
        logbooks = {
            name: [load_logbook(run.logbook) for run in group] for name, group in groups.items()
        }
        goal = next(iter(groups.values()))[0].read_summary()["goal"]
        plot_runs(logbooks, ax, x="steps", y="validation", goal=goal)
        ax.set_title(env, parse_math=False)
        ax.set_xlim(0, None)
    save_plot(ax, path)


def _as_text(text: str) -> str:
    return re.sub(r"([\\`*_\[\]<>|&$~])", r"\\\1", " ".join(text.split()))
