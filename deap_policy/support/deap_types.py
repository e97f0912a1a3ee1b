"""DEAP's classes, with the types that DEAP does not ship. At run time they are DEAP's own."""

from collections.abc import Callable, Iterator, Sequence
from typing import TYPE_CHECKING, Any, Protocol, overload

# A slot is whatever function a user registers.
Slot = Callable[..., Any]

# The columns that the loops write are numbers. A user's statistics may add anything.
Row = dict[str, float]

if TYPE_CHECKING:

    class Fitness:
        """`deap.base.Fitness`."""

        weights: Sequence[float]
        values: tuple[float, ...]
        wvalues: tuple[float, ...]
        valid: bool

        def __lt__(self, other: "Fitness") -> bool: ...

        def __deepcopy__(self, memo: object) -> "Fitness": ...

    class Toolbox:
        """`deap.base.Toolbox`. What a user registers is an attribute of an unknown type."""

        def register(self, alias: str, function: Slot, *args: object, **kwargs: object) -> None:
            """Fill a slot with a function, and some of its arguments."""

        def unregister(self, alias: str) -> None:
            """Empty a slot."""

        def decorate(self, alias: str, *decorators: Callable[[Slot], Slot]) -> None:
            """Wrap the function in a slot."""

        def __getattr__(self, alias: str) -> Slot: ...

        def __setattr__(self, name: str, value: object) -> None: ...

    class Logbook(list[Row]):
        """`deap.tools.Logbook`, with the attributes that say how a loop ended."""

        header: list[str] | None
        columns_len: list[int]
        chapters: dict[str, "Logbook"]
        stream: str
        goal: float | None
        solved: bool
        interrupted: bool
        stop_reason: str | None

        @overload
        def select(self, name: str, /) -> list[float]: ...

        @overload
        def select(self, name: str, other: str, /, *more: str) -> tuple[list[float], ...]: ...

        def select(self, *names: str) -> object:
            """Return one column, or several."""

else:
    from deap.base import Fitness, Toolbox
    from deap.tools import Logbook

__all__ = ["Fitness", "HallOfFame", "Logbook", "Member", "Row", "Slot", "Statistics", "Toolbox"]


class Member(Protocol):
    """Any individual that DEAP takes: ours, or one of a `creator` class."""

    fitness: Fitness


class Statistics(Protocol):
    """`deap.tools.Statistics` or `MultiStatistics`."""

    fields: list[str]

    def compile(self, data: Sequence[Member]) -> Row:
        """Return the statistics of a population."""


class HallOfFame(Protocol):
    """`deap.tools.HallOfFame` or `ParetoFront`."""

    items: list[Member]
    keys: list[Fitness]
    similar: Callable[[Member, Member], bool]

    def update(self, population: Sequence[Member]) -> None:
        """Take in the best of a population."""

    def __iter__(self) -> Iterator[Member]: ...
