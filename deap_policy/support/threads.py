"""One thread for numerical libraries: more would round differently, and crowd out the workers."""

import sys
import threading
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from functools import cache

from threadpoolctl import ThreadpoolController


@contextmanager
def one_thread() -> Iterator[None]:
    """Run BLAS and torch on one thread, and afterwards put their settings back."""
    with ExitStack() as stack:
        # BLAS has one setting for the whole process, which an executor's threads would race for.
        if threading.current_thread() is threading.main_thread():
            stack.enter_context(_blas("scipy.linalg" in sys.modules).limit(limits=1))
        if (torch := sys.modules.get("torch")) and (threads := torch.get_num_threads()) > 1:
            torch.set_num_threads(1)
            stack.callback(torch.set_num_threads, threads)
        yield


@cache
def _blas(has_scipy: bool) -> ThreadpoolController:
    """Find the loaded libraries. That is slow, and is done again only as SciPy brings its own."""
    return ThreadpoolController().select(user_api="blas")
