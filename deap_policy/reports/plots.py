"""Plots of Logbooks and populations."""

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
from deap import tools
from matplotlib import rcParams
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.ticker import EngFormatter, MaxNLocator

from deap_policy.reports.estimates import interquartile_mean, interval
from deap_policy.support.errors import UsageError, check_choice, hint
from deap_policy.support.storage import PathLike, prepare_path

X_AXES = {"gen": "generation", "steps": "environment steps", "seconds": "seconds"}
FORMATS = (".png", ".svg", ".pdf")

_CURVE_POINTS = 200
_DASHES = ("-", ":", "-.")  # The next takes over when the colours run out.


def plot_logbook(
    logbook: Any,
    ax: Axes | None = None,
    *,
    x: str = "gen",
    goal: float | None = None,
    chapter: str | None = None,
    objective: int = 0,
) -> Axes:
    """Plot a run's average fitness with its spread, minimum, maximum and goal.

    Args:
        logbook: Ours or stock DEAP's. Whichever of `avg`, `std`, `min`, `max` and `validation` it
            has are drawn.
        ax: Where to draw; by default a new pyplot figure.
        x: `"gen"`, `"steps"` or `"seconds"`.
        goal: The height of the goal line; by default that of the run's stop condition.
        chapter: The chapter to plot, for a Logbook with `MultiStatistics`.
        objective: The index of the objective to plot, where there are several.

    Returns:
        The axes.
    """
    xs, source = _x_values(logbook, x), _source(logbook, chapter, objective)
    columns = {
        name: column
        for name in ("avg", "std", "min", "max", "validation")
        if np.isfinite(column := _column(source, name, objective)).any()
    }
    if not columns.keys() - {"std"}:
        raise UsageError(
            "The Logbook has no avg, min or max: run the loop with stats that record them."
        )
    ax, dot = _axes(ax, x), "o" if len(xs) == 1 else ""
    if (average := columns.get("avg")) is not None:
        ax.plot(xs, average, f"{dot}-", color="C0", linewidth=2, label="average", zorder=3)
        if (std := columns.get("std")) is not None:
            low = np.fmax(average - std, columns.get("min", -np.inf))
            high = np.fmin(average + std, columns.get("max", np.inf))
            ax.fill_between(xs, low, high, color="C0", alpha=0.2, linewidth=0, label="± std")
    for name, label, colour in (("max", "maximum", "C2"), ("min", "minimum", "C3")):
        if name in columns:
            ax.plot(xs, columns[name], f"{dot}-", color=colour, linewidth=1, label=label)
    if "validation" in columns:
        ax.plot(
            xs, columns["validation"], ".", color="C1", markersize=5, label="validation", zorder=4
        )
    if goal is None and source is logbook and not objective:
        goal = getattr(logbook, "goal", None)
    ax.set_ylabel(
        chapter or (f"objective {objective + 1}" if objective else "fitness"), parse_math=False
    )
    return _finish(ax, goal)


def plot_runs(
    runs: Mapping[str, Any],
    ax: Axes | None = None,
    *,
    x: str = "steps",
    y: str = "avg",
    goal: float | None = None,
) -> Axes:
    """Plot one curve for each label.

    A label with several Logbooks, such as one for each seed, gets their interquartile mean and its
    95% bootstrap band. A run holds its latest value between its rows and after its end.

    Args:
        runs: For each label a Logbook, or a list of them.
        ax: Where to draw; by default a new pyplot figure.
        x: `"gen"`, `"steps"` or `"seconds"`.
        y: The column to plot, or `chapter/column`.
        goal: The height of a goal line.

    Returns:
        The axes.
    """
    if not isinstance(runs, Mapping) or not runs:
        raise UsageError('runs must be a dict of labels and Logbooks, such as {"GA": logbook}.')
    groups = {
        label: [
            _curve(each, x, y) for each in ([group] if isinstance(group, tools.Logbook) else group)
        ]
        for label, group in runs.items()
    }
    ax = _axes(ax, x)
    for number, (label, curves) in enumerate(groups.items()):
        dash = _DASHES[number // len(rcParams["axes.prop_cycle"]) % len(_DASHES)]
        grid = np.unique(np.concatenate([xs for xs, _ in curves]))
        grid = grid[grid >= max(xs[0] for xs, _ in curves)]
        if len(curves) > 1 and len(grid) > _CURVE_POINTS:
            grid = np.linspace(grid[0], grid[-1], _CURVE_POINTS)
        values = np.array([ys[np.searchsorted(xs, grid, "right") - 1] for xs, ys in curves])
        # Matplotlib leaves labels that start with an underscore out of the legend.
        text = str(label).replace("_", "\N{ZERO WIDTH SPACE}_", str(label).startswith("_"))
        [line] = ax.plot(
            grid,
            interquartile_mean(values),
            "o" if len(grid) == 1 else dash,
            linewidth=1.8,
            label=text,
        )
        if len(curves) > 1:
            ax.fill_between(
                grid, *interval(values), color=line.get_color(), alpha=0.15, linewidth=0
            )
    ax.set_ylabel({"avg": "average fitness", "max": "maximum fitness"}.get(y, y), parse_math=False)
    return _finish(ax, goal)


def plot_pareto(
    individuals: Sequence[Any],
    ax: Axes | None = None,
    *,
    labels: Sequence[str] = ("objective 1", "objective 2"),
) -> Axes:
    """Plot the first two objectives of individuals, and join those that no other dominates."""
    scored = [each for each in individuals if np.isfinite(each.fitness.wvalues).sum() >= 2]
    if not scored:
        raise UsageError("plot_pareto needs scored individuals with at least two objectives.")
    [front] = tools.sortNondominated(scored, len(scored), first_front_only=True)
    ax = _axes(ax, None)
    ax.plot(
        *np.transpose([each.fitness.values[:2] for each in scored]), ".", color="0.6", label="all"
    )
    points = np.transpose(sorted(each.fitness.values[:2] for each in front))
    ax.plot(*points, "o-", color="C0", markersize=4, label="Pareto front")
    ax.set_xlabel(labels[0], parse_math=False)
    ax.set_ylabel(labels[1], parse_math=False)
    return _finish(ax, None)


def new_axes() -> Axes:
    """Return axes on a figure that pyplot knows nothing of, and that needs no display."""
    return Figure(layout="constrained", figsize=(7, 4.2)).add_subplot()


def save_plot(ax: Any, path: PathLike) -> None:
    """Save the figure of some axes as PNG, SVG or PDF."""
    path = prepare_path(path)
    check_choice("The plot's file ending", path.suffix.lower(), FORMATS)
    ax.figure.savefig(path, dpi=130)


def _axes(ax: Axes | None, x: str | None) -> Axes:
    if ax is None:
        from matplotlib import pyplot

        ax = pyplot.subplots(layout="constrained", figsize=(7, 4.2))[1]
    if not isinstance(ax, Axes):
        raise UsageError(f"ax must be Matplotlib axes, not {ax!r}: save with ax.figure.savefig.")
    if x is not None:
        ax.set_xlabel(X_AXES[x])
    if x == "gen":
        ax.xaxis.set_major_locator(MaxNLocator(integer=True, min_n_ticks=1))
    elif x == "steps":
        ax.xaxis.set_major_formatter(EngFormatter())
    return ax


def _finish(ax: Axes, goal: float | None) -> Axes:
    if goal is not None:
        ax.axhline(goal, color="0.25", linestyle="--", linewidth=1, label="goal")
    ax.grid(alpha=0.25)
    for text in ax.legend(fontsize="small").get_texts():
        text.set_parse_math(False)
    return ax


def _x_values(logbook: Any, x: str) -> np.ndarray:
    check_choice("x", x, X_AXES)
    if not isinstance(logbook, tools.Logbook) or not logbook:
        raise UsageError("Plots need a Logbook with at least one row, such as load_logbook(path).")
    if x == "gen" and x not in logbook[0]:
        return np.arange(len(logbook))
    if not np.isfinite(values := _column(logbook, x, 0)).all():
        raise UsageError(f'The Logbook does not have {x} in every row: plot against "gen".')
    return values


def _source(logbook: Any, chapter: str | None, objective: int) -> Any:
    chapters = logbook.chapters
    if chapter is not None:
        check_choice("chapter", chapter, list(chapters))
        return chapters[chapter]
    if (own := f"objective {objective + 1}") in chapters:
        return chapters[own]
    if chapters and not {"avg", "min", "max"} & logbook[0].keys():
        return chapters.get("fitness", next(iter(chapters.values())))
    if objective and np.size(logbook[0].get("avg")) <= objective:
        raise UsageError(f"The Logbook has no objective of index {objective}: the first is 0.")
    return logbook


def _column(logbook: Any, name: str, objective: int) -> np.ndarray:
    # DEAP's statistics give an array for each row when they are taken with axis=0.
    values = np.array(
        [np.ravel(v)[objective if np.size(v) > 1 else 0] for v in logbook.select(name)], float
    )
    return np.where(np.isfinite(values), values, np.nan)


def _curve(logbook: Any, x: str, y: str) -> tuple[np.ndarray, np.ndarray]:
    xs = _x_values(logbook, x)
    chapter, _, column = y.rpartition("/")
    ys = _column(_source(logbook, chapter or None, 0), column, 0)
    if not (known := np.isfinite(ys)).any():
        raise UsageError(f"A Logbook has no column {y!r}.{hint(y, list(logbook[0]))}")
    return xs[known], ys[known]
