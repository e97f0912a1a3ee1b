"""Noise schedules: functions from a run's trend to the share of the first sigma to use next."""

import math
from collections.abc import Callable
from dataclasses import dataclass
from typing import NamedTuple

from deap_policy.support.errors import check_number, check_positive

_SETTLED_SHARE = 0.1


class Trend(NamedTuple):
    """What a schedule knows. Scores are weighted as DEAP weights them, so higher is better.

    Attributes:
        generation: How many generations the schedule has seen before this one.
        share: The share of the first sigma that made this generation.
        start: The average score of the first generation.
        average: The average score of this one.
        parents: The average score of its best few.
        previous_parents: The same a generation earlier.
        goal: The score that solves the task, if it is known.
        best: The best score of this generation.
        record: The best score of those before it.
    """

    generation: int
    share: float
    start: float
    average: float
    parents: float
    previous_parents: float
    goal: float | None
    best: float = -math.inf
    record: float = -math.inf


Schedule = Callable[[Trend], float]


@dataclass(frozen=True)
class Constant:
    """Sigma never changes."""

    def __call__(self, trend: Trend) -> float:
        """Return the share of the first sigma to use next."""
        return 1.0


@dataclass(frozen=True)
class Annealed:
    """Sigma is multiplied by `rate` for each generation, down to `floor` times its first value."""

    rate: float = 0.9
    floor: float = 0.01

    def __post_init__(self) -> None:
        check_number("rate", self.rate, 0, 1)
        check_positive("floor", self.floor)

    def __call__(self, trend: Trend) -> float:
        """Return the share of the first sigma to use next."""
        return max(self.rate**trend.generation, self.floor)


@dataclass(frozen=True)
class Adaptive:
    """Sigma follows the search, between `floor` times its first value and twice that value.

    On the way to a known goal, it is the share of the way that the parents have left to go.
    Otherwise it grows by a quarter when the population scores almost as its parents do, and shrinks
    by a fifth when the population falls short of parents that have stopped improving.
    """

    floor: float = 0.02

    def __post_init__(self) -> None:
        check_number("floor", check_positive("floor", self.floor), 0, 1)

    def __call__(self, trend: Trend) -> float:
        """Return the share of the first sigma to use next."""
        progress, shortfall = trend.parents - trend.start, trend.parents - trend.average
        share = trend.share
        if trend.goal is not None and progress > 0 and max(trend.start, trend.average) < trend.goal:
            share = 1 - progress / (trend.goal - trend.start)
        elif shortfall <= max(progress / 20, 1e-9 * abs(trend.parents)):
            share *= 1.25
        elif trend.generation and trend.parents - trend.previous_parents < shortfall / 10:
            share *= 0.8
        return min(max(share, self.floor), 2.0)


@dataclass(frozen=True)
class Settling:
    """Sigma keeps its first value, and shrinks only while the best score all that there is.

    That shows as a best score that exactly equals the record, on new episodes. Less noise then
    lets the population catch up with the best, and costs them nothing.
    """

    def __call__(self, trend: Trend) -> float:
        """Return the share of the first sigma to use next."""
        if trend.best == trend.record and trend.parents > trend.average > trend.start:
            return max(0.7 * trend.share, _SETTLED_SHARE)
        return min(1.1 * trend.share, 1.0)


SCHEDULES: dict[str, Callable[[], Schedule]] = {
    "constant": Constant,
    "annealed": Annealed,
    "adaptive": Adaptive,
    "settling": Settling,
}
