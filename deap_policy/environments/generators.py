"""Makes the episode's seed decide every random number that an environment draws."""

import random
import sys
import threading
import zlib
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

import gymnasium as gym
import numpy as np
from gymnasium.utils import seeding
from numpy.random import bit_generator

from deap_policy.environments.state import (
    Draws,
    Env,
    Generator,
    Path,
    State,
    Value,
    draws_of,
    generators,
    is_bookkeeping,
    is_stock,
    layers,
)
from deap_policy.policies.spaces import Action, Observation
from deap_policy.support.seeding import global_state, globals_kept

Info = dict[str, Any]

_NUMPY: Value = bit_generator
_SYSTEM_ENTROPY = _NUMPY.randbits
_LOCK = threading.Lock()
_borrowers: list[int] = []  # The threads that are inside `entropy_from_random`.


@contextmanager
def seeded(seed: int) -> Iterator[None]:
    """Seed the global generators for a block, and with them any new generator that has no seed."""
    with globals_kept(seed), entropy_from_random():
        yield


@contextmanager
def entropy_from_random() -> Iterator[None]:
    """Let `default_rng()` and its like draw their seeds from `random`, not from the system."""
    with _LOCK:
        _borrowers.append(threading.get_ident())
        _NUMPY.randbits = _entropy
    try:
        yield
    finally:
        with _LOCK:
            _borrowers.remove(threading.get_ident())
            if not _borrowers:
                _NUMPY.randbits = _SYSTEM_ENTROPY


def _entropy(bits: int) -> int:
    # The copy of a generator is first given a seed, which it never uses.
    is_copy = sys._getframe(1).f_globals.get("__name__") == "numpy.random._pickle"
    if is_copy or threading.get_ident() not in _borrowers:
        return _SYSTEM_ENTROPY(bits)
    return random.getrandbits(bits)


class Reseeding(gym.Wrapper[Observation, Action, Observation, Action]):
    """Seeds the generators that an environment holds and its own `reset` forgets."""

    def reset(
        self, *, seed: int | None = None, options: Info | None = None
    ) -> tuple[Observation, Info]:
        """Seed each generator with a stream of its own, and reset."""
        if seed is not None:
            for path, generator in generators(self.env).items():
                new: Value = _like(generator, _stream(path, seed))
                if isinstance(generator, random.Random):
                    generator.setstate(new.getstate())
                elif isinstance(generator, np.random.RandomState):
                    generator.set_state(new.get_state())
                else:
                    generator.bit_generator.state = new.bit_generator.state
            self.unwrapped.np_random = seeding.np_random(seed)[0]
        return reset(self.env, seed, options)


def reset(env: Env, seed: int | None, options: Info | None) -> tuple[Observation, Info]:
    """Reset an environment, whose `reset` need not take options if there are none."""
    return env.reset(seed=seed, options=options) if options else env.reset(seed=seed)


def _stream(path: Path, seed: int) -> int:
    return zlib.crc32(repr(path).encode()) << 64 | seed


def _like(generator: Generator, stream: int) -> Generator:
    """Return a new generator of the same kind."""
    if isinstance(generator, random.Random):
        return random.Random(stream)
    if isinstance(generator, np.random.RandomState):
        return np.random.RandomState(np.random.MT19937(stream))
    return np.random.Generator(type(generator.bit_generator)(stream))


def global_draws() -> State:
    """Return the global generators as part of a state."""
    state = global_state()
    parts = {"random": state["random"][1], "numpy": state["numpy"][1:3], "torch": [state["torch"]]}
    return {("global", name): Draws.of(values) for name, values in parts.items()}


def drawn_from(env: Env, seed: int) -> set[Path]:
    """Return which of its generators may have shaped an episode since its reset with a seed."""
    if _has_one_outcome(env):
        return set()
    unused = draws_of(seeding.np_random(seed)[0])
    return {
        path
        for path, generator in generators(env).items()
        if (draws := draws_of(generator)) != unused
        and draws != draws_of(_like(generator, _stream(path, seed)))
    }


def _has_one_outcome(env: Env) -> bool:
    """Gymnasium's grid worlds draw each move from a table, also where it has a single entry."""
    grid: Value = env.unwrapped
    is_grid = is_stock(grid) and type(grid).__name__ in ("FrozenLakeEnv", "CliffWalkingEnv")
    if not (is_grid and all(map(is_bookkeeping, layers(env)[1:]))):
        return False
    outcomes = (len(entry) for moves in grid.P.values() for entry in moves.values())
    return np.count_nonzero(grid.initial_state_distrib) == 1 and max(outcomes) == 1
