"""Callbacks for watching a run as it goes."""

import io
import time
from collections.abc import Sequence
from numbers import Real
from pathlib import Path
from typing import TYPE_CHECKING, TypedDict, Unpack

from deap_policy.reports.logbooks import flat_row
from deap_policy.support.deap_types import Logbook, Member
from deap_policy.support.errors import UsageError, import_extra
from deap_policy.support.progress import in_notebook
from deap_policy.support.storage import PathLike

if TYPE_CHECKING:
    from IPython.display import DisplayHandle
    from torch.utils.tensorboard.writer import SummaryWriter

_SHORTEST_PAUSE = 0.5
_PAUSE_PER_COST = 10


class _PlotOptions(TypedDict, total=False):
    x: str
    goal: float | None
    chapter: str | None
    objective: int
    smooth: bool


class LivePlot:
    """A callback that keeps a plot of the Logbook up to date in a notebook.

    It takes the keyword arguments of `plot_logbook`, and at most a tenth of the run's time.
    """

    def __init__(self, **options: Unpack[_PlotOptions]) -> None:
        if not in_notebook():
            raise UsageError("LivePlot works in Jupyter only: use TensorBoardWriter elsewhere.")
        self._options = options
        self._display: DisplayHandle | None = None
        self._due = 0.0

    def __call__(self, population: Sequence[Member], logbook: Logbook) -> None:
        """Draw the Logbook, if that is due."""
        if (started := time.perf_counter()) >= self._due:
            self._draw(logbook)
            self._due = started + max(
                _SHORTEST_PAUSE, _PAUSE_PER_COST * (time.perf_counter() - started)
            )

    def finish(self, population: Sequence[Member], logbook: Logbook) -> None:
        """Draw the last generation too."""
        self._draw(logbook)
        self._display, self._due = None, 0.0

    def _draw(self, logbook: Logbook) -> None:
        from IPython.display import Image, display

        from deap_policy.reports.plots import new_axes, plot_logbook

        ax = plot_logbook(logbook, new_axes(), **self._options)
        ax.figure.figure.savefig(picture := io.BytesIO(), format="png", dpi=90)
        if self._display is None:
            self._display = display(Image(picture.getvalue()), display_id=True)
        else:
            self._display.update(Image(picture.getvalue()))


class TensorBoardWriter:
    """A callback that writes every number of the Logbook to a TensorBoard folder."""

    def __init__(self, folder: PathLike) -> None:
        self._library = import_extra("torch.utils.tensorboard", "tensorboard")
        self._folder = Path(folder).expanduser()
        self._writer: SummaryWriter | None = None

    def __call__(self, population: Sequence[Member], logbook: Logbook) -> None:
        """Write the latest row."""
        row = flat_row(logbook, -1)
        generation = row.pop("gen")
        if self._writer is None:
            # A resumed run repeats the generations after its checkpoint; these replace them.
            self._writer = self._library.SummaryWriter(
                self._folder, purge_step=generation, flush_secs=5
            )
        for name, value in row.items():
            if isinstance(value, Real):
                self._writer.add_scalar(name, value, generation)

    def finish(self, population: Sequence[Member], logbook: Logbook) -> None:
        """Close the event file."""
        if self._writer is not None:
            self._writer.close()
            self._writer = None
