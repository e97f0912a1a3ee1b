"""What an algorithm's step works with."""

import math
from collections.abc import Sequence
from typing import Any

from deap_policy.support import progress
from deap_policy.support.errors import UsageError


class Generation:
    """One generation of a run. It scores individuals through the toolbox, and counts them.

    Attributes:
        number: 0 for the first population.
        evals: How many individuals have been scored.
    """

    def __init__(self, toolbox: Any, number: int, verbose: bool) -> None:
        self.number, self.evals = number, 0
        self._toolbox, self._verbose = toolbox, verbose

    def score(self, individuals: Sequence[Any], resample: bool = True) -> None:
        """Set the individuals' fitness, by default on new episodes."""
        for individual, values in zip(
            individuals, self.measure(individuals, resample), strict=True
        ):
            if len(values) != len(individual.fitness.weights):
                raise UsageError(
                    f"evaluate returned {values}: give the fitness one weight for each."
                )
            individual.fitness.values = values
        self.evals += len(individuals)

    def measure(self, individuals: Sequence[Any], resample: bool = True) -> list[Sequence[float]]:
        """Return the individuals' fitness values, and leave their fitness as it is."""
        toolbox, results = self._toolbox, []
        if resample and hasattr(toolbox, "next_episodes"):
            toolbox.next_episodes()
        with progress.showing(f"generation {self.number}", len(individuals), self._verbose):
            scored = toolbox.map(toolbox.evaluate, individuals)
            is_lazy = not isinstance(scored, list)
            for individual, values in zip(individuals, scored, strict=True):
                if type(values) is not tuple:
                    self._accept(individual, values)
                if not math.isfinite(sum(values)):
                    # NaN compares as greater than anything, both ways round, and would win.
                    values = [-math.inf * weight for weight in individual.fitness.weights]
                results.append(values)
                if is_lazy:
                    progress.reach(len(results))
        return results

    def adapt_noise(self, population: Sequence[Any], parents: Sequence[Any]) -> None:
        """Let the toolbox's noise, if it has one, follow a scored population."""
        if hasattr(self._toolbox, "noise"):
            self._toolbox.noise.update(population, parents)

    def _accept(self, individual: Any, values: Any) -> None:
        if not hasattr(values, "__len__"):
            raise UsageError(
                f"evaluate must return a tuple, such as ({values!r},), not {values!r}."
            )
        if hasattr(self._toolbox, "evaluator"):
            self._toolbox.evaluator.adopt(individual, values)


def best_first(individuals: Sequence[Any]) -> list[Any]:
    """Return scored individuals from the best to the worst, with ties in their given order."""
    return sorted(individuals, key=lambda individual: individual.fitness.wvalues, reverse=True)


def check_population(population: Any, least: int = 1) -> None:
    """Refuse anything but a list of enough individuals."""
    is_list = isinstance(population, list) and all(hasattr(each, "fitness") for each in population)
    if not is_list or len(population) < least:
        raise UsageError(
            f"population must be a list of at least {least} individuals, "
            "such as toolbox.population(n=50)."
        )


def check_slots(toolbox: Any, *slots: str) -> None:
    """Refuse a toolbox that lacks a slot that the loop calls."""
    for slot in ("map", "evaluate", *slots):
        if not hasattr(toolbox, slot):
            raise UsageError(f"This loop calls toolbox.{slot}: add it with toolbox.register.")
