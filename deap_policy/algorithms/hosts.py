"""The toolbox as the loops see it, and the one adapter that lets any toolbox be that."""

import inspect
import operator
from collections.abc import Callable, Sequence
from contextlib import AbstractContextManager, nullcontext
from functools import partial
from numbers import Real
from typing import TYPE_CHECKING, Protocol, runtime_checkable

import numpy as np

from deap_policy.operators.noise import Noise
from deap_policy.support.deap_types import Logbook, Slot, Toolbox
from deap_policy.support.errors import UsageError
from deap_policy.support.fingerprints import Code
from deap_policy.support.seeding import Streams
from deap_policy.support.states import Part, State, restore
from deap_policy.weights import Individual, Weights

# These decide how fast a run goes, or what is made of it, but not its course.
_MAY_CHANGE = ("map", "close", "policy", "test", "rollout")


class LoopToolbox(Toolbox):
    """The slots that an algorithm may call. A plain toolbox needs only those that it does call."""

    noise: Noise
    starting_point: Individual | None
    compact: bool
    individual: Callable[[], Individual]
    clone: Callable[[Individual], Individual]
    mate: Callable[[Individual, Individual], tuple[Individual, Individual]]
    mutate: Callable[[Individual], tuple[Individual]]
    evaluate: Callable[[Weights], tuple[float, ...]]
    to_vector: Callable[[Weights], np.ndarray]
    from_vector: Callable[[Sequence[float] | np.ndarray], Individual]

    if TYPE_CHECKING:

        def population(self, n: int) -> list[Individual]:
            """Return `n` new individuals."""

        def select(self, individuals: Sequence[Individual], k: int) -> list[Individual]:
            """Return `k` of the individuals, to breed from."""


class Records(Protocol):
    """The returns and lengths of some episodes, as [individuals, episodes]."""

    returns: np.ndarray
    steps: np.ndarray


@runtime_checkable
class Evaluation(Protocol):
    """What our evaluation does for a loop, beyond the slots."""

    steps: int
    episodes: int
    episode_steps: int
    scaling: np.ndarray
    latest: Records | None

    def training_on(self, episodes: int, steps: int | None) -> AbstractContextManager[None]:
        """Within the block, train on so many episodes, and cut them at `steps` if that is given."""

    def notice(self) -> str:
        """Return what a user should know before a run starts, if anything."""

    def begin_generation(self, logbook: Logbook) -> None:
        """Set up the training episodes that follow these rows."""

    def adopt(self, individual: Individual, values: Sequence[float]) -> None:
        """Count the episodes behind a fitness, if another process played them."""

    def hold_scaling(self) -> None:
        """Stop running observation statistics from changing."""

    def scores_vary(self) -> bool:
        """Say whether the latest batch could score otherwise on the next training episodes."""

    def confirm(self, evaluate: Slot, individual: Individual) -> float:
        """Return the first objective on whole, unshaped episodes of the real environment."""


class Host:
    """Finds out once what a toolbox offers. Ours offers it all, and a plain one may borrow some.

    Attributes:
        toolbox: The toolbox itself.
        noise: Its `Noise`, if it has one.
        evaluation: Our evaluation, if that is behind its `evaluate`.
        episodes: How many episodes a fitness stands for.
    """

    def __init__(self, toolbox: LoopToolbox) -> None:
        self.toolbox = toolbox
        self._attributes: dict[str, object] = toolbox.__dict__
        self.check_slots("map", "evaluate")
        noise, streams = self._attributes.get("noise"), self._attributes.get("streams")
        self.noise = noise if isinstance(noise, Noise) else None
        self._streams = streams if isinstance(streams, Streams) else None
        owners = (self._attributes.get("evaluator"), owner_of(toolbox.evaluate))
        self.evaluation = next((each for each in owners if isinstance(each, Evaluation)), None)
        self.episodes = self.evaluation.episodes if self.evaluation else 1

    def check_slots(self, *slots: str) -> None:
        """Refuse a toolbox that lacks a slot that the loop calls."""
        for slot in slots:
            if not callable(getattr(self.toolbox, slot, None)):
                raise UsageError(f"This loop calls toolbox.{slot}: add it with toolbox.register.")

    def seeded(self) -> AbstractContextManager[None]:
        """Lend a loop the global generators, seeded. Under a plain toolbox they are the user's."""
        return self._streams.for_loop() if self._streams else nullcontext()

    def next_episodes(self) -> None:
        """Draw new episodes, if the toolbox can."""
        if callable(slot := self._attributes.get("next_episodes")):
            slot()

    def sample(self) -> Individual:
        """Return some individual of the class that the toolbox makes."""
        has_strategy = "generate" in self._attributes
        return self.toolbox.generate()[0] if has_strategy else self.toolbox.individual()

    def mutation_has_noise(self) -> bool:
        """Say whether the `mutate` slot was registered with the toolbox's noise."""
        return any(each is self.noise for each in _held_by(self._attributes.get("mutate")))

    def settings(self) -> dict[str, object]:
        """Return the slots, attributes and parts' settings, which a resumed run must not change."""
        settings: dict[str, object] = {
            name: _spelled(slot)
            for name in ("mate", "mutate", "select")
            if isinstance(slot := self._attributes.get(name), partial)
        }
        for name, value in self._attributes.items():
            if name not in _MAY_CHANGE:
                settings[f"toolbox.{name}"] = Code(value)
        for part in self.holdings().values():
            settings |= part.settings() if isinstance(part, Part) else {}
        return settings

    def holdings(self) -> dict[str, object]:
        """Return all that may hold state: attributes, and the owners and arguments of slots."""
        slots = {k: v for k, v in sorted(self._attributes.items()) if isinstance(v, partial)}
        found = {k: v for k, v in self._attributes.items() if k not in slots}
        if self.evaluation is not None:
            found["evaluator"] = self.evaluation
        for name, slot in slots.items():
            if name not in _MAY_CHANGE:
                found[f"owner of {name}"] = owner_of(slot) or slot.func
                found[f"arguments of {name}"] = slot.args, slot.keywords
        return found

    def load(self, name: str, state: State) -> None:
        """Put one of the holdings back into a captured state."""
        held = self.holdings().get(name)
        restored = restore(held, state)
        kind, _, slot = name.rpartition(" of ")
        if kind == "arguments" and isinstance(registered := self._attributes.get(slot), partial):
            if any(map(operator.is_not, restored[0], registered.args)):
                self.toolbox.register(slot, registered.func, *restored[0], **restored[1])
        elif not kind and restored is not held:
            setattr(self.toolbox, name, restored)


def function_of(slot: object) -> Slot:
    """Return the function in a slot, from under any arguments and decorators."""
    while isinstance(slot, partial):
        slot = slot.func
    return inspect.unwrap(slot) if callable(slot) else slot  # type: ignore[return-value]


def owner_of(slot: object) -> object:
    """Return the object whose method fills a slot, if it is one."""
    function = function_of(slot)
    return (
        owner_of(function) if isinstance(function, partial) else getattr(function, "__self__", None)
    )


def _held_by(slot: object) -> list[object]:
    return [*slot.args, *slot.keywords.values()] if isinstance(slot, partial) else []


def _spelled(slot: partial[object]) -> str:
    """Return a slot's name with its plain arguments, for a message that shows what changed."""
    arguments = [*enumerate(slot.args), *slot.keywords.items()]
    plain = sorted(f"{name}={value}" for name, value in arguments if isinstance(value, Real | str))
    return f"{getattr(slot.func, '__name__', type(slot.func).__name__)}({', '.join(plain)})"
