"""Plots of what runs have stored."""

from collections.abc import Mapping, Sequence
from pathlib import Path

from deap_policy.policies.members import FILE_NAME as SET_FILE
from deap_policy.reports.folders import group_seeds
from deap_policy.reports.logbooks import load_logbook
from deap_policy.reports.plots import FORMATS, new_panels, plot_logbook, plot_runs, save_plot
from deap_policy.reports.set_plots import save_set_plot
from deap_policy.runs.config import MAY_CHANGE, Config
from deap_policy.runs.directory import RunDirectory
from deap_policy.support.errors import UsageError, check_choice

_SCORES = ("avg", "min", "max", "best", "validation")

_Curves = dict[str, list[Path]]


def plot_saved(
    paths: Sequence[Path], out: Path | None, x: str, y: str | None, chapter: str | None
) -> Path:
    """Plot run directories, Logbook files or folders of runs, and return the picture's path.

    One run is drawn in full. Otherwise each run is a curve, and so is each group of runs under a
    folder that differ only in their seed. Each environment of such folders gets a panel.
    """
    if not paths:
        raise UsageError("There is nothing to plot: name a run, a folder of runs or a logbook.csv.")
    first, is_alone = paths[0], len(paths) == 1
    is_one_run = is_alone and not _holds_runs(first)
    if is_alone and (x, y, chapter) == ("gen", None, None) and (first / SET_FILE).is_file():
        out = out or RunDirectory(first).set_plot
        save_set_plot(first, _title(first), out)
        return out
    y = y or "avg"
    if out is None:
        folder = Path() if not is_alone else first if first.is_dir() else first.parent
        out = folder / ("fitness.png" if is_one_run else "runs.png")
    check_choice("The plot's file ending", out.suffix.lower(), FORMATS)
    panels = _panels(paths)
    axes = new_panels(len(panels))
    for ax, (title, curves) in zip(axes, panels.items(), strict=True):
        goal = _shared_goal(curves) if chapter is None and y in _SCORES else None
        if is_one_run and y == "avg":
            plot_logbook(load_logbook(first), ax, x=x, goal=goal, chapter=chapter)
        else:
            logbooks = {label: list(map(load_logbook, runs)) for label, runs in curves.items()}
            plot_runs(logbooks, ax, x=x, y=y if chapter is None else f"{chapter}/{y}", goal=goal)
        ax.set_title(_title(first) if is_one_run else title, parse_math=False)
    save_plot(axes[0], out)
    return out


def _holds_runs(path: Path) -> bool:
    return path.is_dir() and not RunDirectory(path).logbook.exists()


def _panels(paths: Sequence[Path]) -> dict[str, _Curves]:
    panels: dict[str, _Curves] = {}
    for folder in filter(_holds_runs, paths):
        for env, groups in group_seeds(folder, {"format", *MAY_CHANGE}).items():
            for label, runs in groups.items():
                origin = f"{folder}: " if len(paths) > 1 else ""
                seeds = "1 seed" if len(runs) == 1 else f"{len(runs)} seeds"
                panels.setdefault(env, {})[f"{origin}{label} ({seeds})"] = runs
    for run in (path for path in paths if not _holds_runs(path)):
        env = _config_of(run).env
        panels.setdefault(env if env in panels else "", {})[str(run)] = [run]
    return panels


def _config_of(run: Path) -> Config:
    return (RunDirectory(run).stored_config() if run.is_dir() else None) or Config()


def _title(run: Path) -> str:
    config = _config_of(run)
    return f"{config.env}: {config.algorithm}, seed {config.seed}" if config.env else ""


def _shared_goal(curves: Mapping[str, Sequence[Path]]) -> float | None:
    goals = {_goal_of(run) for runs in curves.values() for run in runs}
    return goals.pop() if len(goals) == 1 else None


def _goal_of(run: Path) -> float | None:
    config = _config_of(run)
    goals = [config.stop_average, config.stop_best, config.goal]
    if run.is_dir() and (directory := RunDirectory(run)).summary.exists():
        goals.append(directory.read_summary()["goal"])
    return next((goal for goal in goals if goal is not None), None)
