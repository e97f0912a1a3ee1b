"""Episodes begin in the real environment's `reset`, and go on in a lane."""

from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from typing import NamedTuple

import cloudpickle
import numpy as np

from deap_policy.compiler.program import Misfit, Program, Start
from deap_policy.engines.interface import Task
from deap_policy.environments.generators import entropy_from_random, seeded
from deap_policy.environments.instances import Instances
from deap_policy.environments.making import Env, without_checks
from deap_policy.policies.spaces import Observation
from deap_policy.support.seeding import (
    GENERATORS_LOCK,
    drawn_since,
    global_state,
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


def key_of(options: Options) -> bytes:
    """Return what tells one set of options from another."""
    return cloudpickle.dumps(dict(options)) if options else b""


class Starter:
    """Starts episodes as a new instance would. Not for several threads at once."""

    def __init__(self, task: Task) -> None:
        self._environment, self._seeds_globals = task.environment, not task.habits.independent
        habits = task.habits
        # A generator that no seed reaches never moves on in an instance that is only reset.
        self._habits = habits._replace(reusable=habits.reusable and habits.repeats)
        self._pools: dict[tuple[bytes, bool], Instances] = {}

    @contextmanager
    def episode(self, seed: int, options: Options) -> Iterator[tuple[Env, Observation]]:
        """Give an instance and its first observation, with the global generators seeded."""
        pool = self._pool_for(options, seeds_globals=True)
        with seeded(seed):
            env, observation = pool.start(seed)
            try:
                yield without_checks(env), observation
            except BaseException:
                env.close()
                raise
            pool.release(env)

    def capture(self, program: Program, seeds: tuple[int, ...], options: Options) -> Starts:
        """Return each seed's lane. It is not live if the program does not fit its episode."""
        starts = Starts(np.zeros((len(seeds), program.rows.total)), [], [])
        seeds_globals = (
            self._seeds_globals or program.draws_globally
        )  # It takes as long as a reset.
        pool = self._pool_for(options, seeds_globals)
        with GENERATORS_LOCK, entropy_from_random():
            before = global_state()
            try:
                for column, seed in zip(starts.columns, seeds, strict=True):
                    if seeds_globals:
                        seed_globals(seed)
                    env, observation = pool.start(seed)
                    try:
                        starts.memory.append(program.capture(without_checks(env), observation))
                        column[:] = starts.memory[-1].column
                    except Misfit as misfit:
                        starts.misfits.append(str(misfit))
                    pool.release(env)
            finally:
                if has_drawn := seeds_globals or drawn_since(before):
                    restore_globals(before)
        if has_drawn and not seeds_globals:  # The trial episodes did not see such a draw.
            self._seeds_globals = True
            return self.capture(program, seeds, options)
        return starts

    def close(self) -> None:
        """Close the instances. Others are made if need be."""
        while self._pools:
            self._pools.popitem()[1].close()

    def _pool_for(self, options: Options, seeds_globals: bool) -> Instances:
        if (key := (key_of(options), seeds_globals)) not in self._pools:
            for earlier in [other for other in self._pools if other[0]]:
                self._pools.pop(earlier).close()
            habits = self._habits._replace(independent=not seeds_globals)
            self._pools[key] = Instances(self._environment, habits, options)
        return self._pools[key]
