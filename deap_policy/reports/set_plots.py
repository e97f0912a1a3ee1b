"""Pictures of a run's set of policies: its front, or its grid as a heat map."""

from collections.abc import Mapping, Sequence

import numpy as np
from matplotlib.axes import Axes

from deap_policy.algorithms.sets.grid import Grid
from deap_policy.policies.members import read_members
from deap_policy.reports.legends import add_legend
from deap_policy.reports.plots import BLUE, GREY, axes_for, new_axes, save_plot
from deap_policy.support.storage import PathLike

_MOST_NUMBERED = 30
_MOST_DRAWN_CELLS = 500  # Along an axis. A picture has no pixels for more.
_COLOURED_SHARE = 0.98  # The few worst would take up most of the colours.

_Columns = Mapping[str, np.ndarray]


def plot_set(run: PathLike, ax: Axes | None = None, *, labels: Sequence[str] = ()) -> Axes:
    """Plot a run's set as it did on test episodes.

    A front shows its first two objectives, with a third as colour, and each member's number. A grid
    shows the first two values of the behaviour, with the best fitness there as colour.

    Args:
        run: The directory of a run of `nsga2` or `map-elites`.
        ax: Where to draw; by default a new pyplot figure.
        labels: Names for the horizontal axis, the vertical axis and the colours, in that order.

    Returns:
        The axes.
    """
    members, ax = read_members(run), axes_for(ax, None)
    columns, grid = members["columns"], members["grid"] and Grid(**members["grid"])
    if grid is None:
        across = "objective_1" if "objective_2" in columns else "member"
        names = (
            across,
            "objective_2" if "objective_2" in columns else "objective_1",
            "objective_3",
        )
    else:
        names = (
            "behaviour_1",
            "behaviour_2" if "behaviour_2" in columns else "objective_1",
            "objective_1",
        )
    usual = ["fitness" if grid and n == "objective_1" else n.replace("_", " ") for n in names]
    x_label, y_label, colour_label = [*labels, *usual[len(labels) :]][:3]
    if grid is None:
        _draw_front(ax, columns, names, colour_label)
    elif len(grid.cells) == 1:
        _draw_points(ax, columns, names, "best of its cell", "shares a cell")
    else:
        _draw_grid(ax, columns, grid, members["objectives"][0], colour_label)
    ax.set_xlabel(x_label, parse_math=False)
    ax.set_ylabel(y_label, parse_math=False)
    return ax


def save_set_plot(run: PathLike, title: str, path: PathLike) -> None:
    """Write the picture of a run's set to a file."""
    ax = plot_set(run, new_axes())
    ax.set_title(title, parse_math=False)
    save_plot(ax, path)


def _draw_points(ax: Axes, columns: _Columns, names: Sequence[str], elite: str, other: str) -> None:
    is_elite, xs, ys = columns["elite"] == 1, columns[names[0]], columns[names[1]]
    ax.plot(xs[is_elite], ys[is_elite], "o", color=BLUE, markersize=5, label=elite)
    if not is_elite.all():
        ax.plot(xs[~is_elite], ys[~is_elite], "x", color=GREY, label=f"{other} on test episodes")
        add_legend(ax, "")
    ax.grid(alpha=0.25)


def _draw_front(ax: Axes, columns: _Columns, names: Sequence[str], colour_label: str) -> None:
    _draw_points(ax, columns, names, "on the front", "beaten by another")
    xs, ys = columns[names[0]], columns[names[1]]
    if (third := columns.get(names[2])) is not None:
        dots = ax.scatter(xs, ys, 45, np.where(columns["elite"], third, np.nan), zorder=3)
        ax.figure.colorbar(dots, ax=ax).set_label(colour_label, parse_math=False)
    if len(xs) <= _MOST_NUMBERED:
        ax.margins(0.08)
        for member in np.flatnonzero(np.isfinite(xs + ys)):
            point = xs[member], ys[member]
            ax.annotate(
                str(member), point, (-4, 5), textcoords="offset points", fontsize=7, ha="right"
            )


def _draw_grid(ax: Axes, columns: _Columns, grid: Grid, weight: float, colour_label: str) -> None:
    shape = np.minimum(grid.cells[:2], _MOST_DRAWN_CELLS)
    is_elite, best = columns["elite"] == 1, np.full(shape, np.nan)
    places = [columns[f"cell_{n + 1}"][is_elite] * shape[n] // grid.cells[n] for n in range(2)]
    np.fmax.at(best, tuple(places), columns["objective_1"][is_elite] * weight)
    ends = np.nanquantile(best, [1 - _COLOURED_SHARE, 1]) if is_elite.any() else np.zeros(2)
    edges = [
        np.linspace(low, high if high > low else low + 1, count + 1)
        for low, high, count in zip(grid.low, grid.high, shape, strict=False)
    ]
    lowest, highest = sorted(ends / weight)
    colours, tail = ("viridis", "min") if weight > 0 else ("viridis_r", "max")
    mesh = ax.pcolormesh(*edges, best.T / weight, cmap=colours, vmin=lowest, vmax=highest)
    ax.figure.colorbar(mesh, ax=ax, extend=tail).set_label(colour_label, parse_math=False)
