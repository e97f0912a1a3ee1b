"""Plots of Logbooks and populations."""

from collections.abc import Mapping, Sequence

import numpy as np
from deap import tools
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.ticker import EngFormatter, MaxNLocator
from matplotlib.transforms import Bbox

from deap_policy.reports.curves import X_AXES, column, curve, is_noisy, rows_of, smoothed, x_values
from deap_policy.reports.estimates import interquartile_mean, interval
from deap_policy.reports.legends import add_legend
from deap_policy.support.deap_types import Logbook, Member
from deap_policy.support.errors import UsageError, check_choice
from deap_policy.support.storage import PathLike, prepare_path

FORMATS = (".png", ".svg", ".pdf")

# Okabe and Ito, "Color Universal Design": colours that the colour-blind can tell apart.
BLUE, _ORANGE, _GREEN, GREY = "#0072B2", "#E69F00", "#009E73", "#999999"
_COLOURS = (BLUE, _ORANGE, _GREEN, "#CC79A7", "#56B4E9", "#D55E00", "#000000")
_DASHES = ("-", ":", "-.", (0, (6, 1, 1, 1, 1, 1)))  # The next takes over when the colours run out.

_WIDTH, _HEIGHT = 7, 4.4
_CURVE_POINTS = 200
_ROOM_FOR_EXTREMES = 0.25  # Of the height that the rest needs.
_NAMES = {"avg": "average", "max": "maximum", "min": "minimum", "best": "best"}
_Y_AXES = {y: f"{name} fitness" for y, name in _NAMES.items()} | {"validation": "validation score"}


def plot_logbook(
    logbook: Logbook,
    ax: Axes | None = None,
    *,
    x: str = "gen",
    goal: float | None = None,
    chapter: str | None = None,
    objective: int = 0,
    smooth: bool = True,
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
        smooth: Whether a noisy run is drawn as moving averages, over its faint true average.

    Returns:
        The axes.
    """
    xs, source = x_values(logbook, x), rows_of(logbook, chapter, objective)
    columns = {
        name: values
        for name in ("avg", "std", "min", "max", "validation")
        if np.isfinite(values := column(source, name, objective)).any()
    }
    if not columns.keys() - {"std"}:
        raise UsageError(
            "The Logbook has no avg, min or max: run the loop with stats that record them."
        )
    if goal is None and source is logbook and not objective:
        goal = getattr(logbook, "goal", None)
    is_minimised = column(source, "best", 0)[0] < column(source, "max", 0)[0]
    ax, note = axes_for(ax, x), ""
    if smooth and any(is_noisy(columns[name]) for name in columns.keys() & _NAMES.keys()):
        if "avg" in columns:
            ax.plot(xs, columns["avg"], color=BLUE, linewidth=0.6, alpha=0.3)
        columns |= {name: smoothed(columns[name]) for name in columns.keys() - {"validation"}}
        note = "lines are moving averages"
    _draw_population(ax, xs, columns, "max" if is_minimised else "min", goal)
    name = chapter or (f"objective {objective + 1}" if objective else "fitness")
    ax.set_ylabel(name, parse_math=False)
    return _finish(ax, goal, note)


def plot_runs(
    runs: Mapping[str, Logbook | Sequence[Logbook]],
    ax: Axes | None = None,
    *,
    x: str = "steps",
    y: str = "avg",
    goal: float | None = None,
    smooth: bool = True,
) -> Axes:
    """Plot one curve for each label.

    A label with several Logbooks, such as one for each seed, gets their interquartile mean and its
    95% confidence band. A run holds its latest value between its rows and after its end.

    Args:
        runs: For each label a Logbook, or a list of them.
        ax: Where to draw; by default a new pyplot figure.
        x: `"gen"`, `"steps"` or `"seconds"`.
        y: The column to plot, or `chapter/column`.
        goal: The height of a goal line.
        smooth: Whether runs are drawn as moving averages if most of them are noisy.

    Returns:
        The axes.
    """
    if not isinstance(runs, Mapping) or not runs or any(len(each) == 0 for each in runs.values()):
        raise UsageError('runs must be a dict of labels and Logbooks, such as {"GA": logbook}.')
    groups = {
        str(label): [
            curve(each, x, y) for each in ([group] if isinstance(group, Logbook) else group)
        ]
        for label, group in runs.items()
    }
    ax, notes = axes_for(ax, x), []
    if any(len(curves) > 1 for curves in groups.values()):
        notes.append("interquartile mean of seeds, with 95% band")
    if smooth and np.mean([is_noisy(ys) for curves in groups.values() for _, ys in curves]) >= 0.5:
        groups = {label: [(xs, smoothed(ys)) for xs, ys in each] for label, each in groups.items()}
        notes.append("moving averages")
    for label, curves in groups.items():
        _draw_group(ax, label, curves)
    ax.set_ylabel(_Y_AXES.get(y, y), parse_math=False)
    return _finish(ax, goal, "; ".join(notes))


def plot_pareto(
    individuals: Sequence[Member],
    ax: Axes | None = None,
    *,
    labels: Sequence[str] = ("objective 1", "objective 2"),
) -> Axes:
    """Plot the first two objectives of individuals, and join those that no other dominates."""
    scored = [each for each in individuals if np.isfinite(each.fitness.wvalues).sum() >= 2]
    if not scored:
        raise UsageError("plot_pareto needs scored individuals with at least two objectives.")
    [front] = tools.sortNondominated(scored, len(scored), first_front_only=True)
    ax = axes_for(ax, None)
    everyone = np.transpose([each.fitness.values[:2] for each in scored])
    ax.plot(*everyone, ".", color=GREY, label="all")
    points = np.transpose(sorted(each.fitness.values[:2] for each in front))
    ax.plot(*points, "o-", color=BLUE, markersize=4, label="Pareto front")
    ax.set_xlabel(labels[0], parse_math=False)
    ax.set_ylabel(labels[1], parse_math=False)
    return _finish(ax, None)


def new_panels(count: int) -> list[Axes]:
    """Return axes one above the other, on a figure that needs neither pyplot nor a display."""
    figure = Figure(layout="constrained", figsize=(_WIDTH, _HEIGHT * count))
    return list(figure.subplots(count, squeeze=False).flat)


def new_axes() -> Axes:
    """Return axes that have such a figure to themselves."""
    return new_panels(1)[0]


def save_plot(ax: Axes, path: PathLike) -> None:
    """Save the figure of some axes as PNG, SVG or PDF."""
    path = prepare_path(path)
    check_choice("The plot's file ending", path.suffix.lower(), FORMATS)
    ax.figure.figure.savefig(path, dpi=130)


def _draw_population(
    ax: Axes, xs: np.ndarray, columns: Mapping[str, np.ndarray], worst: str, goal: float | None
) -> None:
    """Draw the columns, at a scale that the worst individuals do not set."""
    dot = "o" if len(xs) == 1 else ""
    floor, ceiling, earlier = -np.inf, np.inf, ax.dataLim.frozen()
    if "avg" in columns:
        main = [columns[name] for name in columns.keys() - {"std", worst}]
        heights = np.concatenate([*main, [np.nan if goal is None else goal]])
        if room := _ROOM_FOR_EXTREMES * (np.nanmax(heights) - np.nanmin(heights)):
            floor, ceiling = np.nanmin(heights) - room, np.nanmax(heights) + room
        ax.plot(xs, columns["avg"], f"{dot}-", color=BLUE, linewidth=2, label="average", zorder=3)
    if columns.keys() >= {"avg", "std"} and not dot:
        spread = [
            np.fmax(columns["avg"] - columns["std"], columns.get("min", -np.inf)),
            np.fmin(columns["avg"] + columns["std"], columns.get("max", np.inf)),
        ]
        ax.fill_between(xs, *spread, color=BLUE, alpha=0.15, linewidth=0, label="± std")
    for name in (name for name in ("max", "min") if name in columns):
        is_hidden = not ((floor <= columns[name]) & (columns[name] <= ceiling)).any()
        label = f"{_NAMES[name]} (off scale)" if is_hidden else _NAMES[name]
        colour = GREY if name == worst else _GREEN
        ax.plot(xs, columns[name], f"{dot}-", color=colour, linewidth=1.2, label=label)
    if (scores := columns.get("validation")) is not None:
        size = 4.5 if np.isfinite(scores).sum() < 50 else 2.5
        ax.plot(xs, scores, "D", color=_ORANGE, markersize=size, label="validation", zorder=4)
    bottom, top = ax.dataLim.intervaly
    _scale_to(ax, earlier, max(bottom, floor), min(top, ceiling))


def _draw_group(ax: Axes, label: str, curves: Sequence[tuple[np.ndarray, np.ndarray]]) -> None:
    grid = np.unique(np.concatenate([xs for xs, _ in curves]))
    grid = grid[grid >= max(xs[0] for xs, _ in curves)]
    if len(curves) > 1 and len(grid) > _CURVE_POINTS:
        grid = np.linspace(grid[0], grid[-1], _CURVE_POINTS)
    values = np.array([ys[np.searchsorted(xs, grid, "right") - 1] for xs, ys in curves])
    turn, place = divmod(len(ax.lines), len(_COLOURS))
    ax.plot(
        grid,
        interquartile_mean(values),
        marker="o" if len(grid) == 1 else "",
        linestyle=_DASHES[turn % len(_DASHES)],
        color=_COLOURS[place],
        linewidth=1.8,
        # Matplotlib leaves labels that start with an underscore out of the legend.
        label=label.replace("_", "\N{ZERO WIDTH SPACE}_", label.startswith("_")),
    )
    if len(curves) > 1:
        # The band of a few seeds reaches far past any real score, and must not set the scale.
        (low, high), earlier = interval(values), ax.dataLim.frozen()
        ax.fill_between(grid, low, high, color=_COLOURS[place], alpha=0.13, linewidth=0)
        _scale_to(ax, earlier, max(low.min(), values.min()), min(high.max(), values.max()))


def _scale_to(ax: Axes, earlier: Bbox, bottom: float, top: float) -> None:
    """Make the view fit these heights and what the axes held earlier, whatever else was drawn."""
    ax.dataLim.intervaly = min(bottom, earlier.y0), max(top, earlier.y1)


def axes_for(ax: Axes | None, x: str | None) -> Axes:
    """Return the given axes or new ones, set up for any column of the Logbook along `x`."""
    if ax is None:
        from matplotlib import pyplot

        ax = pyplot.subplots(layout="constrained", figsize=(_WIDTH, _HEIGHT))[1]
    if not isinstance(ax, Axes):
        raise UsageError(f"ax must be Matplotlib axes, not {ax!r}: save with ax.figure.savefig.")
    if x is not None:
        ax.set_xlabel(X_AXES[x])
    if x == "gen":
        ax.xaxis.set_major_locator(
            MaxNLocator("auto", integer=True, min_n_ticks=1, steps=[1, 2, 5])
        )
    elif x == "steps":
        ax.xaxis.set_major_formatter(EngFormatter())
    return ax


def _finish(ax: Axes, goal: float | None, note: str = "") -> Axes:
    if goal is not None:
        ax.axhline(goal, color="0.25", linestyle="--", linewidth=1, label="goal")
    ax.autoscale_view()
    ax.grid(alpha=0.25)
    add_legend(ax, note)
    return ax
