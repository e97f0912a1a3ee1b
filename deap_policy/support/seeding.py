"""The global generators of `random`, NumPy and torch, from which DEAP-style operators draw."""

import random
import sys
import threading
from collections.abc import Iterator
from contextlib import contextmanager, nullcontext
from typing import Any

import numpy as np
import wrapt

MAX_SEED = 2**32 - 1
GENERATORS_LOCK = threading.RLock()

# Importing torch takes longer than many runs do. Until someone does, its seed or state waits here.
_awaiting_torch: list[Any] = [None]


def seed_globals(seed: int) -> None:
    """Seed all three generators."""
    random.seed(seed)
    np.random.seed(seed)
    _set_torch(seed)


def global_state() -> dict[str, Any]:
    """Return the state of the generators, in a form that can be stored."""
    torch = sys.modules.get("torch")
    return {
        "random": random.getstate(),
        "numpy": np.random.get_state(),
        "torch": torch.get_rng_state().numpy() if torch else _awaiting_torch[0],
    }


def restore_globals(state: dict[str, Any]) -> None:
    """Put the generators back into a state from `global_state`."""
    random.setstate(state["random"])
    np.random.set_state(state["numpy"])
    _set_torch(state["torch"])


def drawn_since(state: dict[str, Any]) -> bool:
    """Say whether anything has drawn from the generators since `state` was taken."""
    now = global_state()
    return not (
        now["random"] == state["random"]
        and now["numpy"][2:] == state["numpy"][2:]
        and np.array_equal(now["numpy"][1], state["numpy"][1])
        and np.array_equal(now["torch"], state["torch"])
    )


@contextmanager
def globals_kept(seed: int | None = None) -> Iterator[None]:
    """Undo whatever the block does to the generators, after seeding them for it if asked."""
    # A seeded block needs the generators to itself, also among an executor's threads.
    with nullcontext() if seed is None else GENERATORS_LOCK:
        state = global_state()
        try:
            if seed is not None:
                seed_globals(seed)
            yield
        finally:
            restore_globals(state)


def _set_torch(seed_or_state: Any) -> None:
    torch = sys.modules.get("torch")
    if torch is None:
        _awaiting_torch[0] = seed_or_state
    elif isinstance(seed_or_state, int):
        torch.default_generator.manual_seed(seed_or_state)
    elif seed_or_state is not None:
        torch.set_rng_state(torch.tensor(seed_or_state))


wrapt.register_post_import_hook(lambda _: _set_torch(_awaiting_torch[0]), "torch")
