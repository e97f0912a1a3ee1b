"""Any strategy with DEAP's `generate` and `update` as an algorithm."""

import inspect
from collections.abc import Callable, Iterator, Sequence
from dataclasses import replace
from functools import cache
from typing import Annotated, ClassVar, Protocol, SupportsFloat, Unpack, runtime_checkable

import numpy as np

from deap_policy.algorithms.generation import Generation, best_first
from deap_policy.algorithms.hosts import LoopToolbox, owner_of
from deap_policy.algorithms.interface import Algorithm
from deap_policy.algorithms.loop import Controls, run_verbosely
from deap_policy.support.deap_types import HallOfFame, Logbook, Statistics, Toolbox
from deap_policy.support.errors import UsageError
from deap_policy.support.fingerprints import Code
from deap_policy.support.origins import is_users
from deap_policy.support.settings import declared
from deap_policy.support.states import State, Stateful
from deap_policy.weights import Individual, layout_of, with_weights


@runtime_checkable
class Generating(Protocol):
    """A strategy, as DEAP has them."""

    def generate(self) -> list[Individual]:
        """Return a new population."""

    def update(self, population: list[Individual]) -> None:
        """Learn from it, once it is scored."""


class GenerateUpdate(Algorithm):
    """Runs the strategy in the toolbox's `generate` and `update` slots."""

    SLOTS = ("generate", "update")

    population = None

    def start(self, toolbox: LoopToolbox) -> None:
        """Find the strategy."""
        owners = (owner_of(getattr(toolbox, slot, None)) for slot in ("update", "generate"))
        self.strategy: object = next(
            filter(None, [getattr(toolbox, "strategy", None), *owners]), None
        )

    def first_population(self, toolbox: LoopToolbox) -> list[Individual]:
        """Return none, as generation 0 is sampled like any other."""
        return []

    def step(self, generation: Generation, population: list[Individual]) -> list[Individual]:
        """Sample, score and learn."""
        if isinstance(self.strategy, SupportsFloat):
            generation.log(sigma=float(self.strategy))
        population = list(generation.toolbox.generate())
        generation.score(population)
        generation.toolbox.update(population)
        return population

    def leaders(
        self, toolbox: LoopToolbox, population: Sequence[Individual]
    ) -> Iterator[Individual]:
        """Put the strategy's `centre` first, if it has that as an individual."""
        if isinstance(centre := getattr(self.strategy, "centre", None), type(population[0])):
            yield centre
        yield from best_first(population)

    def state_dict(self) -> dict[str, State]:
        """Return the strategy's attributes, unless it saves itself as a part of the toolbox."""
        if self.strategy is None:
            raise UsageError(
                "A checkpoint cannot find this strategy: set toolbox.strategy to the object that "
                "holds its state."
            )
        return {} if isinstance(self.strategy, Stateful) else super().state_dict()


class _Constructing(GenerateUpdate):
    """Builds its strategy from its settings. `algorithm_of` adds those."""

    MAKER: ClassVar[tuple[Callable[..., Generating]]]  # In a tuple, a function stays unbound.

    def start(self, toolbox: LoopToolbox) -> None:
        [make] = self.MAKER
        wants_toolbox = next(iter(inspect.signature(make).parameters), None) == "toolbox"
        arguments = {each.argument: getattr(self, name) for name, each in declared(make).items()}
        strategy = make(toolbox if wants_toolbox else _first_centre(toolbox), **arguments)
        self.strategy = toolbox.strategy = strategy
        toolbox.register("generate", strategy.generate)
        toolbox.register("update", strategy.update)

    def __post_init__(self) -> None:
        super().__post_init__()
        if self.population is not None and "population" not in declared(*self.MAKER):
            raise UsageError(f"{self.title()} has no argument population: drop that setting.")

    def settings(self) -> dict[str, object]:
        is_own = is_users(type(self))
        return super().settings() | ({"the algorithm": Code(self.MAKER)} if is_own else {})


@cache
def algorithm_of(make: Callable[..., Generating]) -> type[Algorithm]:
    """Return the algorithm of a strategy's class, with that class's arguments as its settings.

    The first argument gets the individual to start from, or the toolbox if it is named `toolbox`.
    """
    settings = declared(make)
    if len(inspect.signature(make).parameters) != len(settings) + 1:
        raise UsageError(
            f"{make!r} must take the individual to start from (or `toolbox`), and have a default "
            "for every other argument."
        )
    members = {name: each.default for name, each in settings.items()} | {
        "MAKER": (make,),
        "__module__": make.__module__,
        "__doc__": make.__doc__,
        "__annotations__": {
            k: Annotated[v.kind, replace(v.about, name=None, in_runs=None)]
            for k, v in settings.items()
        },
    }
    return type(getattr(make, "__name__", "Strategy"), (_Constructing,), members)


def _first_centre(toolbox: LoopToolbox) -> Individual:
    centre = toolbox.noise.centre
    layout = layout_of(centre)
    if toolbox.starting_point is None and list(layout.layers) == ["0"]:
        # A linear policy has no symmetry to break, and the publications start it at zero.
        return with_weights(centre, np.zeros(layout.size))
    return centre


def eaGenerateUpdate(
    toolbox: Toolbox,
    ngen: int,
    halloffame: HallOfFame | None = None,
    stats: Statistics | None = None,
    verbose: bool = True,
    **controls: Unpack[Controls],
) -> tuple[list[Individual], Logbook]:
    """Run DEAP's `eaGenerateUpdate`, with new episodes, stopping, callbacks and checkpoints.

        repeat ngen times:
            population = generate()
            score it
            update(population)

    It calls the slots `generate`, `update`, `map` and `evaluate`, and `next_episodes` if it is
    there. As in DEAP, the Logbook has the rows 0 to `ngen` - 1, and `halloffame` comes before
    `stats`. The arguments and the result are otherwise those of `eaSimple`.
    """
    return run_verbosely(
        GenerateUpdate(), None, toolbox, ngen, stats, halloffame, verbose, controls
    )
