"""Episodes begin in the real environment's `reset`, and go on in a lane."""

from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from typing import NamedTuple

import numpy as np

from deap_policy.compiler.program import Misfit, Program, Start
from deap_policy.engines.compiled.encoding import Value
from deap_policy.engines.interface import Task
from deap_policy.environments.making import PLAIN_WRAPPERS, Env, Environment
from deap_policy.environments.trials import blamed_on
from deap_policy.support.seeding import (
    GENERATORS_LOCK,
    drawn_since,
    global_state,
    globals_kept,
    restore_globals,
    seed_globals,
)

Options = Mapping[str, object] | None


class Starts(NamedTuple):
    """The lanes that some seeds start.

    Attributes:
        columns: `Episodes.starts`.
        memory: What they point to.
        misfits: Why the program does not fit the seeds whose lanes are not live.
    """

    columns: np.ndarray
    memory: list[Start]
    misfits: list[str]


def make_bare(environment: Environment) -> Env:
    """Return a new instance without the wrappers that only count steps: the engine does that."""
    env = environment.make()
    while type(env) in PLAIN_WRAPPERS:
        env = env.env  # type: ignore[attr-defined]
    return env


class Starter:
    """Starts episodes as a new instance would. Not for several threads at once."""

    def __init__(self, task: Task) -> None:
        self._environment, habits = task.environment, task.habits
        self._reuses = habits.reusable and habits.repeats
        self._seeds_globals = not habits.independent
        self._env: Env | None = None

    @contextmanager
    def episode(self, seed: int, options: Options) -> Iterator[tuple[Env, Value]]:
        """Give an instance and its first observation, with the global generators seeded."""
        with globals_kept(seed), self._reset(seed, options) as begun:
            yield begun

    def capture(self, program: Program, seeds: tuple[int, ...], options: Options) -> Starts:
        """Return each seed's lane. It is not live if the program does not fit its episode."""
        starts = Starts(np.zeros((len(seeds), program.rows.total)), [], [])
        seeds_globals = self._seeds_globals or program.draws
        with GENERATORS_LOCK:
            before = global_state()
            try:
                for column, seed in zip(starts.columns, seeds, strict=True):
                    if seeds_globals:
                        seed_globals(seed)
                    with self._reset(seed, options) as begun:
                        try:
                            starts.memory.append(program.capture(*begun))
                        except Misfit as misfit:
                            starts.misfits.append(str(misfit))
                            continue
                    column[:] = starts.memory[-1].column
            finally:
                if has_drawn := drawn_since(before):
                    restore_globals(before)
        if has_drawn and not seeds_globals:  # The trial episodes did not see such a draw.
            self._seeds_globals = True
            return self.capture(program, seeds, options)
        return starts

    def close(self) -> None:
        """Close the instance. Another is made if need be."""
        if self._env is not None:
            self._env.close()
            self._env = None

    @contextmanager
    def _reset(self, seed: int, options: Options) -> Iterator[tuple[Env, Value]]:
        with blamed_on(seed):
            env, self._env = self._env or make_bare(self._environment), None
            arguments = {"options": dict(options)} if options else {}
            observation, _ = env.reset(seed=seed, **arguments)
        yield env, observation
        self._env = env
        if not self._reuses:
            self.close()
