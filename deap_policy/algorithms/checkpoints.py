"""Checkpoints: the whole state of a run between two generations, in one file."""

import inspect
import time
from collections.abc import Callable, Mapping, Sequence
from numbers import Real
from typing import Any

from deap_policy.algorithms.records import load_logbook_state, logbook_state
from deap_policy.algorithms.stored_individuals import revive, store
from deap_policy.support.errors import UsageError
from deap_policy.support.seeding import global_state, restore_globals
from deap_policy.support.storage import PathLike, prepare_path, read_data, write_data

FORMAT_VERSION = 1

# A write is due after this long, or after this many times the cost of the last one if that is more.
SHORTEST_INTERVAL = 1.0
INTERVAL_PER_COST = 50


def owner_of(slot: Any) -> Any:
    """Return the object whose method fills a toolbox slot, if it is one."""
    return getattr(inspect.unwrap(getattr(slot, "func", slot)), "__self__", None)


def stateful_parts(attributes: Mapping[str, Any], callbacks: Sequence[Any]) -> dict[str, Any]:
    """Return whatever has a `state_dict`: attributes, owners of registered methods, callbacks."""
    found = dict(attributes)
    for name, value in sorted(attributes.items()):
        found[f"owner of {name}"] = owner_of(value)
    stateful = [callback for callback in callbacks if hasattr(callback, "state_dict")]
    found |= {f"callback {index}": callback for index, callback in enumerate(stateful)}
    parts: dict[str, Any] = {}
    for name, part in found.items():
        if hasattr(part, "state_dict") and not any(part is other for other in parts.values()):
            parts[name] = part
    return parts


def operator_settings(toolbox: Any) -> dict[str, Any]:
    """Return the name and the plain arguments of each variation and selection slot."""
    settings = {}
    for name in ("mate", "mutate", "select"):
        if (slot := getattr(toolbox, name, None)) is not None:
            function = getattr(slot, "func", slot)
            arguments = {
                **dict(enumerate(getattr(slot, "args", ()))),
                **getattr(slot, "keywords", {}),
            }
            plain = [f"{k}={v}" for k, v in arguments.items() if isinstance(v, Real | str)]
            title = getattr(function, "__name__", type(function).__name__)
            settings[name] = f"{title}({', '.join(sorted(plain))})"
    return settings


class Checkpoint:
    """Remembers the state after each generation, and writes it when that is due or asked for.

    Remembering is cheap, as individuals are not changed once their generation is over. It lets an
    interrupt in the middle of a generation save the end of the one before.

    Args:
        path: The file.
        settings: What a resumed run must not change, by name.
        parts: Whatever has `state_dict` and `load_state_dict`, by name.
        logbook: The run's Logbook.
        halloffame: The run's hall of fame, if any.
    """

    def __init__(
        self,
        path: PathLike,
        settings: Mapping[str, Any],
        parts: Mapping[str, Any],
        logbook: Any,
        halloffame: Any,
    ) -> None:
        self.path = prepare_path(path)
        self._parts, self._logbook, self._halloffame = parts, logbook, halloffame
        self._settings = dict(settings)
        for part in parts.values():
            self._settings |= getattr(part, "settings", {})
        self._settings |= {"stateful parts": sorted(parts), "halloffame": halloffame is not None}
        self._unwritten: dict[str, Any] | None = None
        self._due = time.perf_counter() + SHORTEST_INTERVAL

    def resume(self, template: Callable[[], Any]) -> list[Any] | None:
        """Restore everything from the file, if it is there, and return the population."""
        if not self.path.exists():
            return None
        data = read_data(self.path, "checkpoint", FORMAT_VERSION)
        for name, then in data["settings"].items():
            if (now := self._settings.get(name)) != then:
                raise UsageError(
                    f"{self.path} belongs to a run with {name} = {then!r}, not {now!r}: "
                    "restore that setting, or start a new run with another path."
                )
        state = revive(data["state"], template())
        for name, part in self._parts.items():
            part.load_state_dict(state["parts"][name])
        if self._halloffame is not None:
            self._halloffame.items[:] = state["halloffame"]
            self._halloffame.keys[:] = [each.fitness for each in reversed(state["halloffame"])]
        load_logbook_state(self._logbook, data["logbook"])
        restore_globals(data["generators"])
        return list(state["population"])

    def remember(self, population: Sequence[Any]) -> None:
        """Note the state at the end of a generation, and write it if that is due."""
        self._unwritten = {
            "rows": len(self._logbook),
            "generators": global_state(),
            "state": {
                "population": list(population),
                "halloffame": list(self._halloffame or ()),
                "parts": {name: part.state_dict() for name, part in self._parts.items()},
            },
        }
        if time.perf_counter() >= self._due:
            self.write()

    def write(self) -> None:
        """Write the latest remembered state, unless the file already has it."""
        if (latest := self._unwritten) is None:
            return
        started = time.perf_counter()
        data = {
            "settings": self._settings,
            "logbook": logbook_state(self._logbook, latest["rows"]),
            "generators": latest["generators"],
            "state": store(latest["state"]),
        }
        write_data(self.path, "checkpoint", FORMAT_VERSION, data)
        self._unwritten = None
        cost = time.perf_counter() - started
        self._due = started + max(SHORTEST_INTERVAL, INTERVAL_PER_COST * cost)
