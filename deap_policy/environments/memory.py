"""Tells memory that a new instance cures from memory that is meant to change the task.

An environment may leave a speed uncleared, or count its episodes for a log: a new instance for each
episode is then right. But if it moves on through a data set or raises a level, new instances would
play the first of them for ever. No seed names the later ones, so that is refused.
"""

from collections.abc import Collection, Iterable
from contextlib import suppress
from itertools import islice

import numpy as np

from deap_policy.environments.generators import seeded
from deap_policy.environments.state import (
    Env,
    Hidden,
    Items,
    Path,
    State,
    differences,
    layers,
    name_of,
    own_state,
    put,
)
from deap_policy.environments.trials import Played, Trial
from deap_policy.support.errors import EpisodeError, UsageError

# How many times further a carried number is moved, to see what many episodes would do.
_PUSHES = (1, 1236, 1_234_567)


class Remembers(UsageError):
    """An environment's episodes depend on earlier ones, in a way that seems to be meant."""


def refusal(name: str, paths: Iterable[Path]) -> Remembers:
    """Return the error for an environment whose episodes depend on earlier ones."""
    names = sorted({name_of(path[:2]) for path in paths})
    where = f" (see {', '.join(names[:3])})" if names else ""
    return Remembers(
        f"{name} remembers earlier episodes{where}, so a seed does not decide its episode: clear "
        "that in reset and choose any data by the seed, with self.np_random; for a curriculum, "
        "read reset's options and pass curriculum= to make_toolbox."
    )


def check_numbers(trial: Trial, used: State, new: State) -> None:
    """Refuse an environment if the numbers that a used instance has kept choose its episodes."""
    make = trial.environment.make
    kept = {
        path: (first, later)
        for path in differences(used, new)
        if isinstance(first := new.get(path), int | float)
        and isinstance(later := used.get(path), int | float)
    }
    if not kept:
        return
    with make() as env:
        stock = _stock_wrappers(env)
        expected = trial.play(env, 0)
        by_reset, by_step = _moved(trial, env)
    kept = {path: values for path, values in kept.items() if path[0] not in stock}
    counters = {path for path, (first, _) in kept.items() if isinstance(first, int)}
    # A fraction that every step changes is physics that was left over.
    for paths in (kept.keys() & by_reset, (kept.keys() - by_reset) - (by_step - counters)):
        for push in _PUSHES if paths else ():
            played = None
            with make() as env, suppress(EpisodeError, UsageError):
                for path in paths:
                    first, later = kept[path]
                    put(env, path, first + push * (later - first))
                played = trial.play(env, 0)
            if played is None or expected.equals(played.rows):
                continue
            sets_up_otherwise = differences(played.start, expected.start) - paths
            looks_otherwise = not np.array_equal(played.rows[0], expected.rows[0])
            if paths <= by_reset or sets_up_otherwise or (looks_otherwise and paths & counters):
                raise refusal(trial.environment.name, paths)


def check_resets(trial: Trial, expected: Played, by_seed: Collection[Path]) -> None:
    """Refuse an environment whose episode changes with a reset alone, whatever keeps the count.

    Args:
        trial: What played `expected`.
        expected: The episode of seed 0 in a new instance.
        by_seed: What the seed chooses, such as a deck that each reset shuffles further.
    """
    with trial.environment.make() as env:
        with seeded(0):
            env.reset(seed=0)
        again = trial.play(env, 0)
        moved = differences(again.start, expected.start)
        if expected.equals(again.rows) or any(path[0] in _stock_wrappers(env) for path in moved):
            return
    if moved & set(by_seed):  # That explains it, unless the data itself has moved on.
        data = {path for path in moved - set(by_seed) if isinstance(again.start.get(path), Items)}
        if not (moved := data | iterators(again.start)):
            return
    # A physics engine that has been used rounds otherwise, which is slow to show.
    has_engine = any(isinstance(v, Hidden) and not v.is_iterator for v in again.start.values())
    first, later = expected.rows[:3], again.rows[:3]
    starts_alike = first.shape == later.shape and np.allclose(first, later, 1e-2, 1e-2, True)
    if not (has_engine and starts_alike):
        raise refusal(trial.environment.name, moved)


def _stock_wrappers(env: Env) -> list[int]:
    """Return the layers that are Gymnasium's wrappers, whose memory is statistics, not levels."""
    modules = [type(layer).__module__ for layer in layers(env)]
    return [n for n, module in enumerate(modules) if module.startswith("gymnasium.wrappers")]


def iterators(state: State) -> set[Path]:
    """Return where a state holds an iterator, which moves on unseen."""
    return {path for path, v in state.items() if isinstance(v, Hidden) and v.is_iterator}


def _moved(trial: Trial, env: Env) -> tuple[set[Path], set[Path]]:
    """Return what a reset alone changes, and what the first step does."""
    states = []
    with seeded(0), suppress(EpisodeError, UsageError):
        env.reset(seed=0)
        states.append(own_state(env))
    with seeded(0), suppress(EpisodeError, UsageError):
        states += [own_state(env) for _ in islice(trial.rows(env, 0), 2)]
    if len(states) < 3:  # A used instance fails.
        return set(), set()
    return differences(*states[:2]), differences(*states[1:])
