"""SIGTERM as an exception, so that a run can save its work."""

import signal
import threading
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from typing import NoReturn


@contextmanager
def terminating_gently() -> Iterator[None]:
    """Raise `SystemExit` in the block on SIGTERM, unless the program handles that itself."""
    with ExitStack() as stack:
        is_main = threading.current_thread() is threading.main_thread()
        if is_main and signal.getsignal(signal.SIGTERM) is signal.SIG_DFL:
            stack.callback(signal.signal, signal.SIGTERM, signal.signal(signal.SIGTERM, _leave))
        yield


def _leave(number: int, _: object) -> NoReturn:
    raise SystemExit(128 + number)
