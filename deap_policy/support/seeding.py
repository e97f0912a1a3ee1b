"""The global generators of `random`, NumPy and torch, from which DEAP-style operators draw."""

import functools
import random
import sys
import threading
from collections.abc import Iterator
from contextlib import AbstractContextManager, contextmanager, nullcontext
from types import ModuleType, SimpleNamespace

import numpy as np
import wrapt

from deap_policy.support.deap_types import Slot
from deap_policy.support.errors import check_count
from deap_policy.support.states import Part, State

MAX_SEED = 2**32 - 1
GENERATORS_LOCK = threading.RLock()
_LOOP_STRIDE = 0x9E3779B9  # Keeps a second loop's seed far from the first of any nearby seed.

# Importing torch takes longer than many runs do. Until someone does, its seed or state waits here.
_torch = SimpleNamespace(awaited=None, untouched=None)


def seed_globals(seed: int) -> None:
    """Seed all three generators."""
    random.seed(seed)
    np.random.seed(seed)
    _set_torch(seed)


def global_state() -> dict[str, State]:
    """Return the state of the generators, in a form that can be stored."""
    torch = sys.modules.get("torch")
    return {
        "random": random.getstate(),
        "numpy": np.random.get_state(),
        "torch": torch.get_rng_state().numpy() if torch else _torch.awaited,
    }


def restore_globals(state: dict[str, State]) -> None:
    """Put the generators back into a state from `global_state`."""
    random.setstate(state["random"])
    np.random.set_state(state["numpy"])
    _set_torch(state["torch"])


def drawn_since(state: dict[str, State]) -> bool:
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
    with nullcontext() if seed is None else GENERATORS_LOCK, globals_lent(seed):
        yield


@contextmanager
def globals_lent(seed: int | None) -> Iterator[None]:
    """Do what `globals_kept` does, for a block that may wait for other threads."""
    state = global_state()
    try:
        if seed is not None:
            seed_globals(seed)
        yield
    finally:
        restore_globals(state)


class _Generator(random.Random):
    """A generator of its own, but for a run whose checkpoint has only the global one."""

    is_global = False

    def getrandbits(self, bits: int) -> int:
        return random.getrandbits(bits) if self.is_global else super().getrandbits(bits)


class Streams(Part):
    """A toolbox's own randomness, which leaves the caller's generators alone.

    Attributes:
        seed: The seed of it all.
        generator: What the toolbox's own slots draw from.
    """

    STATE = ("seed", "_loops")

    def __init__(self, seed: int | None) -> None:
        self._given = seed if seed is None else check_count("seed", seed, 0, MAX_SEED)
        self.seed = random.randrange(2**31) if self._given is None else self._given
        self.generator = _Generator(f"the slots of seed {self.seed}")
        self._loops = 0

    def for_loop(self) -> AbstractContextManager[None]:
        """Seed the global generators for a loop: for the first, as `random.seed(seed)` does."""
        self._loops += 1
        return globals_lent((self.seed + (self._loops - 1) * _LOOP_STRIDE) % (MAX_SEED + 1))

    def for_call(self) -> AbstractContextManager[None]:
        """Seed the global generators for one call of a slot that may draw from them."""
        if self.generator.is_global:
            return nullcontext()
        return globals_lent(self.generator.getrandbits(32))

    def lent_to(self, operator: Slot) -> Slot:
        """Return one of DEAP's operators, drawing from here and not from the caller's `random`."""
        return functools.update_wrapper(functools.partial(self._call, operator), operator)

    def _call(self, operator: Slot, /, *arguments: object, **settings: object) -> object:
        with self.for_call():
            return operator(*arguments, **settings)

    def settings(self) -> dict[str, object]:
        """Return the seed, if one was given."""
        return {"seed": self._given}

    def state_dict(self) -> dict[str, State]:
        """Return all that changes during a run."""
        own = None if self.generator.is_global else self.generator.getstate()
        return super().state_dict() | {"generator": own}

    def load_state_dict(self, state: dict[str, State]) -> None:
        """Go back to a state from `state_dict`."""
        super().load_state_dict(state)
        self.generator.is_global = state["generator"] is None
        if not self.generator.is_global:
            self.generator.setstate(state["generator"])


def _set_torch(seed_or_state: int | np.ndarray | None) -> None:
    torch = sys.modules.get("torch")
    if torch is None:
        _torch.awaited = seed_or_state
    elif isinstance(seed_or_state, int):
        torch.default_generator.manual_seed(seed_or_state)
    else:
        state = _torch.untouched if seed_or_state is None else seed_or_state
        torch.set_rng_state(torch.tensor(state))


def _on_import(torch: ModuleType) -> None:
    _torch.untouched = torch.get_rng_state().numpy()
    _set_torch(_torch.awaited)


wrapt.register_post_import_hook(_on_import, "torch")
