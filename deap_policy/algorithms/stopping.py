"""Conditions that end a run. They keep no state, so a resumed run may swap them freely."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import NamedTuple, TypeAlias

from deap_policy.algorithms.records import summarise
from deap_policy.support.deap_types import Logbook
from deap_policy.support.errors import UsageError, check_count, check_number, check_positive
from deap_policy.weights import Individual

# If every episode fails before its first step, a budget of steps is never spent.
_IDLE_GENERATIONS = 10


class Verdict(NamedTuple):
    """Why a run stops, and the goal that it has reached, if that is why."""

    reason: str
    goal: float | None = None


@dataclass(frozen=True)
class Stop:
    """A stop condition. `a | b` holds when either does, and `a & b` when both do.

    Attributes:
        check: A function of (population, logbook) that returns a `Verdict`, or None to go on.
        goal: The fitness that it waits for, if any. Plots draw it.
    """

    check: Callable[[list[Individual], Logbook], Verdict | None]
    goal: float | None = None

    def __or__(self, other: "StopLike") -> "Stop":
        return self._combined(as_stop(other), needed=1)

    def __and__(self, other: "StopLike") -> "Stop":
        return self._combined(as_stop(other), needed=2)

    def __bool__(self) -> bool:
        raise UsageError("Combine stop conditions with | and &, not with `or` and `and`.")

    def _combined(self, other: "Stop", needed: int) -> "Stop":
        def check(population: list[Individual], logbook: Logbook) -> Verdict | None:
            held = [v for stop in (self, other) if (v := stop.check(population, logbook))]
            if len(held) < needed:
                return None
            goal = next((v.goal for v in held if v.goal is not None), None)
            return Verdict(" and ".join(v.reason for v in held), goal)

        return Stop(check, other.goal if self.goal is None else self.goal)


StopLike: TypeAlias = (
    "Stop | Callable[[list[Individual], Logbook], object] | Sequence[StopLike] | None"
)


def as_stop(stop: StopLike) -> Stop:
    """Accept a `Stop`, a function of (population, logbook), a list of either, or None."""
    if isinstance(stop, Stop):
        return stop
    if callable(stop):
        if getattr(stop, "__module__", None) == __name__:
            raise UsageError(f"Call the stop condition with its value: {stop.__name__}(...).")
        reason = f"{getattr(stop, '__name__', 'the stop condition')} held"
        return Stop(
            lambda population, logbook: Verdict(reason) if stop(population, logbook) else None
        )
    if stop is None or isinstance(stop, list | tuple):
        return as_stop(stop[0]) | stop[1:] if stop else Stop(lambda *_: None)
    raise UsageError(f"stop must be a condition such as stop_at_average(400), not {stop!r}.")


def stop_at_average(value: float) -> Stop:
    """Stop once the average fitness reaches `value`, in a generation where none has failed."""
    check_number("The average to stop at", value)

    def check(population: list[Individual], logbook: Logbook) -> Verdict | None:
        summary = summarise(population)
        return None if summary["failed"] else _reached("average", summary["avg"], value, population)

    return Stop(check, value)


def stop_at_best(value: float) -> Stop:
    """Stop once one individual's fitness reaches `value`. On few episodes, that may be luck."""
    check_number("The fitness to stop at", value)
    return Stop(
        lambda population, log: _reached("best fitness", log[-1]["best"], value, population), value
    )


def stop_without_improvement(generations: int, tolerance: float = 0.0) -> Stop:
    """Stop once the best fitness so far has gained at most `tolerance` in so many generations."""
    check_count("generations", generations)
    check_number("tolerance", tolerance, 0)

    def check(_: list[Individual], log: Logbook) -> Verdict | None:
        if (
            len(log) > generations
            and abs(log[-1]["best"] - log[-1 - generations]["best"]) <= tolerance
        ):
            return Verdict(f"no improvement in {generations} generations")
        return None

    return Stop(check)


def stop_after_steps(steps: float) -> Stop:
    """Stop with the generation that brings the environment steps to `steps`."""
    return _budget("steps", check_positive("steps", steps))


def stop_after_seconds(seconds: float) -> Stop:
    """Stop with the generation that brings the run's time to `seconds`."""
    return _budget("seconds", check_positive("seconds", seconds))


def _budget(column: str, limit: float) -> Stop:
    def check(_: list[Individual], logbook: Logbook) -> Verdict | None:
        if column not in logbook[-1]:
            raise UsageError(f"This toolbox does not count {column}: build it with make_toolbox.")
        if (
            len(logbook) > _IDLE_GENERATIONS
            and logbook[-1][column] == logbook[-1 - _IDLE_GENERATIONS][column]
        ):
            return Verdict(f"no more {column} are being used")
        return (
            Verdict(f"{limit:,.10g} {column} were used") if logbook[-1][column] >= limit else None
        )

    return Stop(check)


def _reached(what: str, found: float, goal: float, population: list[Individual]) -> Verdict | None:
    if (found - goal) * population[0].fitness.weights[0] >= 0:
        return Verdict(f"the {what} of {found:g} reached {goal:g}", goal)
    return None
