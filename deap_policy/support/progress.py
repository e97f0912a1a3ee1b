"""The progress bar of a generation. The loop opens it; whatever does the work advances it."""

import sys
from collections.abc import Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from typing import TYPE_CHECKING, NoReturn

if TYPE_CHECKING:
    from tqdm import tqdm

_QUIET_SECONDS = 1.0
_bar: ContextVar["tqdm[NoReturn] | None"] = ContextVar("bar", default=None)


def in_notebook() -> bool:
    """Say whether this process is a Jupyter kernel."""
    ipython = sys.modules.get("IPython")
    return ipython is not None and hasattr(ipython.get_ipython(), "kernel")


@contextmanager
def showing(label: str, individuals: int, wanted: bool) -> Iterator[None]:
    """Show a bar while the block runs, if it runs for long and someone is watching."""
    if not (wanted and (sys.stderr.isatty() or in_notebook())):
        yield
        return
    from tqdm import tqdm

    layout = "{l_bar}{bar}| {elapsed}<{remaining}"
    with tqdm(
        None, label, individuals, leave=False, delay=_QUIET_SECONDS, bar_format=layout
    ) as bar:
        token = _bar.set(bar)
        try:
            yield
        finally:
            _bar.reset(token)


def advance(individuals: float) -> None:
    """Report that this many more individuals have been played."""
    if (bar := _bar.get()) is not None:
        bar.update(min(individuals, (bar.total or 0) - bar.n))


def reach(individuals: int) -> None:
    """Report that at least this many individuals have been scored."""
    if (bar := _bar.get()) is not None and individuals > bar.n:
        bar.update(individuals - bar.n)
