"""Checkpoints: the whole state of a run between two generations, in one file."""

import time
import warnings
from collections.abc import Collection, Iterator, Sequence
from contextlib import contextmanager

from deap_policy.algorithms.hosts import Host
from deap_policy.algorithms.identity import Identity
from deap_policy.algorithms.interface import Algorithm
from deap_policy.algorithms.migrations import migrated
from deap_policy.algorithms.records import load_logbook_state, logbook_state
from deap_policy.algorithms.stored_individuals import revive, store
from deap_policy.support.deap_types import HallOfFame, Logbook
from deap_policy.support.seeding import global_state, restore_globals
from deap_policy.support.signals import terminating_gently
from deap_policy.support.states import State, Stateful, Unsavable, capture, restore
from deap_policy.support.storage import PathLike, exclusive, prepare_path, read_data, write_data
from deap_policy.weights import Individual, clone

FORMAT_VERSION = 2
_FAULT = "why the algorithm is missing"

# A write is due after this long, or after this many times the cost of the last one if that is more.
SHORTEST_INTERVAL = 1.0
INTERVAL_PER_COST = 50


def read_checkpoint(path: PathLike) -> dict[str, State]:
    """Return the contents of a checkpoint of any released version, in today's form."""
    return migrated(read_data(path, "checkpoint", FORMAT_VERSION))


class Checkpoint:
    """Remembers the state after each generation, and writes it when that is due or asked for.

    Remembering is cheap, as clones share their weights. It lets an interrupt in the middle of a
    generation save the end of the one before.

    An algorithm whose state cannot be saved is refused if the checkpoint `is_required`. If not,
    all else is saved, and the run cannot go on from there.

    Attributes:
        fault: Why the run that has been resumed cannot go on, if it cannot.
    """

    def __init__(
        self,
        path: PathLike,
        algorithm: Algorithm,
        host: Host,
        callbacks: Sequence[object],
        halloffame: HallOfFame | None,
        logbook: Logbook,
        is_required: bool,
    ) -> None:
        self.path = prepare_path(path)
        self._algorithm, self._host = algorithm, host
        self._logbook, self._halloffame = logbook, halloffame
        stateful = [callback for callback in callbacks if isinstance(callback, Stateful)]
        self._callbacks = {f"callback {index}": each for index, each in enumerate(stateful)}
        presence = {"halloffame": halloffame is not None, "callbacks with state": len(stateful)}
        self._identity = Identity(algorithm, host, presence)
        self._is_required = is_required
        self.fault: str | None = None
        self._unwritten: dict[str, State] | None = None
        self._due = 0.0  # With a file from the first generation on, no kill loses a whole run.

    @contextmanager
    def held(self) -> Iterator[None]:
        """Keep other runs out, and write the file however the block ends, SIGTERM included."""
        with (
            exclusive(self.path.with_name(f".{self.path.name}.lock"), self.path),
            terminating_gently(),
        ):
            try:
                yield
            finally:
                self.write()

    def resume(self, population: list[Individual], may_change: Collection[str]) -> None:
        """Restore everything from the file, if it is there, and the population in place."""
        if not self.path.exists():
            if fault := self._parts().get(_FAULT):  # Known before work starts.
                warnings.warn(f"This run cannot be resumed. {fault}", stacklevel=2)
            return
        data = read_checkpoint(self.path)
        self._identity.check(data, str(self.path), may_change)
        template = population[0] if population else self._host.sample()
        state, others = revive(data["state"], template), self._others()
        self.fault = state["parts"].pop(_FAULT, None)
        for name, part in state["parts"].items():
            if name == "algorithm":
                restore(self._algorithm, part)
            elif name in others:
                restore(others[name], part)
            elif " in " not in name:  # That would be a generator which no code reads any more.
                self._host.load(name, part)
        if self._halloffame is not None:
            self._halloffame.items[:] = state["halloffame"]
            self._halloffame.keys[:] = [each.fitness for each in reversed(state["halloffame"])]
        load_logbook_state(self._logbook, data["logbook"])
        restore_globals(data["generators"])
        population[:] = state["population"]

    def remember(self, population: Sequence[Individual]) -> None:
        """Note the state at the end of a generation, and write it if that is due."""
        self._unwritten = {
            "rows": len(self._logbook),
            "generators": global_state(),
            "state": {
                "population": list(map(clone, population)),
                "halloffame": list(self._halloffame or ()),
                "parts": self._parts(),
            },
        }
        if time.perf_counter() >= self._due:
            self.write()

    def write(self) -> None:
        """Write the latest remembered state, unless the file already has it."""
        if (latest := self._unwritten) is None:
            return
        started = time.perf_counter()
        data = self._identity.record() | {
            "logbook": logbook_state(self._logbook, latest["rows"]),
            "generators": latest["generators"],
            "state": store(latest["state"]),
        }
        write_data(self.path, "checkpoint", FORMAT_VERSION, data)
        self._unwritten = None
        cost = time.perf_counter() - started
        self._due = started + max(SHORTEST_INTERVAL, INTERVAL_PER_COST * cost)

    def _others(self) -> dict[str, object]:
        return {**self._callbacks, **self._identity.generators}

    def _parts(self) -> dict[str, State]:
        parts = capture(self._host.holdings() | self._others(), set())
        try:
            return parts | {"algorithm": capture(self._algorithm, set())}
        except Unsavable as error:
            if self._is_required:
                raise
            return parts | {_FAULT: str(error)}
