"""A legend under the axes, where it hides nothing."""

from matplotlib.axes import Axes
from matplotlib.legend import Legend

_ROOM_FOR_LABELS = 4.2  # In lines of the legend's text: the ticks and the axis' name.


def add_legend(ax: Axes, note: str = "") -> None:
    """Put the legend under the axes, in as few rows as fit, with a note on how to read it."""
    room = _height(ax.get_legend())
    entries = len(ax.get_legend_handles_labels()[1])
    for rows in range(1, entries + 1):
        legend = ax.legend(
            loc="upper center",
            bbox_to_anchor=(0.5, 0),
            borderaxespad=_ROOM_FOR_LABELS,
            ncols=-(-entries // rows),
            title=note or None,
            fontsize="small",
            title_fontsize="small",
            columnspacing=1.4,
            frameon=False,
        )
        for text in legend.get_texts():
            text.set_parse_math(False)
        if legend.get_window_extent().width <= 1.1 * ax.bbox.width:
            break
    figure = ax.figure
    if figure.figure.get_layout_engine() is None:  # Nothing else will make room.
        box = ax.get_position()
        overhang = figure.bbox.y0 - legend.get_window_extent().y0
        lift = min(max(_height(legend) - room, overhang) / figure.bbox.height, 0.7 * box.height)
        ax.set_position((box.x0, box.y0 + lift, box.width, box.height - lift))
        ax.set_in_layout(True)


def _height(legend: Legend | None) -> float:
    return 0 if legend is None else legend.get_window_extent().height
