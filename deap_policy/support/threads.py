"""One thread for numerical libraries: more would round differently, and crowd out the workers."""

import sys
from collections.abc import Iterator
from contextlib import contextmanager
from functools import cache

from threadpoolctl import ThreadpoolController


@contextmanager
def one_thread() -> Iterator[None]:
    """Run BLAS and torch on one thread, and afterwards put their settings back."""
    torch = sys.modules.get("torch")
    threads = torch.get_num_threads() if torch else 1
    with _blas().limit(limits=1):
        if torch and threads > 1:
            torch.set_num_threads(1)
        try:
            yield
        finally:
            if torch and threads > 1:
                torch.set_num_threads(threads)


@cache
def _blas() -> ThreadpoolController:
    return ThreadpoolController().select(user_api="blas")
