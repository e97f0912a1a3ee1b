"""Plots of what runs have stored."""

from collections.abc import Sequence
from pathlib import Path

from deap_policy.runs.config import Config
from deap_policy.runs.directory import RunDirectory
from deap_policy.support.errors import UsageError, check_choice


def plot_saved(
    paths: Sequence[Path], out: Path | None, x: str, y: str, chapter: str | None
) -> Path:
    """Plot run directories or Logbook files, and return the path of the picture."""
    from deap_policy.reports.logbooks import load_logbook
    from deap_policy.reports.plots import FORMATS, new_axes, plot_logbook, plot_runs, save_plot

    if not paths:
        raise UsageError("There is nothing to plot: name a run directory or a logbook.csv.")
    folder = paths[0] if paths[0].is_dir() else paths[0].parent
    out = out or (folder / "fitness.png" if len(paths) == 1 else Path("runs.png"))
    check_choice("The plot's file ending", out.suffix.lower(), FORMATS)
    logbooks = {str(path): load_logbook(path) for path in paths}
    if len(paths) == 1 and y == "avg":
        run = RunDirectory(folder)
        goal = _goal_of(run) if paths[0].is_dir() and chapter is None else None
        ax = plot_logbook(logbooks[str(paths[0])], new_axes(), x=x, goal=goal, chapter=chapter)
    else:
        ax = plot_runs(logbooks, new_axes(), x=x, y=y if chapter is None else f"{chapter}/{y}")
    save_plot(ax, out)
    return out


def _goal_of(run: RunDirectory) -> float | None:
    config = run.stored_config() or Config()
    solved_at = run.read_summary()["goal"] if run.summary.exists() else config.goal
    return next(
        (g for g in (config.stop_average, config.stop_best, solved_at) if g is not None), None
    )
