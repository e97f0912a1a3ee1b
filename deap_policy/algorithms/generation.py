"""What an algorithm's step works with."""

import math
from collections.abc import Iterable, Sequence, Sized

from deap_policy.algorithms.hosts import Host
from deap_policy.support import progress
from deap_policy.support.deap_types import Row
from deap_policy.support.errors import UsageError
from deap_policy.weights import Individual


class Generation:
    """One generation of a run. It scores individuals through the toolbox, and counts them.

    Attributes:
        number: 0 for the first.
        toolbox: The toolbox.
        columns: The generation's row of the Logbook so far.
    """

    def __init__(self, host: Host, number: int, shows_progress: bool) -> None:
        self.host, self.toolbox, self.number = host, host.toolbox, number
        self.columns: Row = {"gen": number, "evals": 0}
        self._shows_progress = shows_progress

    def score(self, individuals: Sequence[Individual], resample: bool = True) -> None:
        """Set the individuals' fitness: on new episodes, or on the latest if not `resample`."""
        for individual, values in zip(
            individuals, self.measure(individuals, resample), strict=True
        ):
            if len(values) != len(individual.fitness.weights):
                raise UsageError(
                    f"evaluate returned {values}: give the fitness one weight for each."
                )
            individual.fitness.values = values
        self.columns["evals"] += len(individuals)

    def measure(
        self, individuals: Sequence[Individual], resample: bool = True
    ) -> list[tuple[float, ...]]:
        """Return the individuals' fitness values, and leave their fitness as it is."""
        toolbox, results = self.toolbox, []
        if resample:
            self.host.next_episodes()
        with progress.showing(f"generation {self.number}", len(individuals), self._shows_progress):
            scored = toolbox.map(toolbox.evaluate, individuals)
            is_lazy = not isinstance(scored, list)
            for individual, values in zip(individuals, scored, strict=True):
                if type(values) is not tuple:
                    self._accept(individual, values)
                if not math.isfinite(sum(values)):
                    # NaN compares as greater than anything, both ways round, and would win.
                    values = tuple(-math.inf * weight for weight in individual.fitness.weights)
                results.append(values)
                if is_lazy:
                    progress.reach(len(results))
        return results

    def log(self, **columns: float) -> None:
        """Add columns to the generation's row of the Logbook."""
        self.columns |= columns

    def _accept(self, individual: Individual, values: Sequence[float]) -> None:
        if not isinstance(values, Sized):
            raise UsageError(
                f"evaluate must return a tuple, such as ({values!r},), not {values!r}."
            )
        if self.host.evaluation is not None:
            self.host.evaluation.adopt(individual, values)


def best_first(individuals: Iterable[Individual]) -> list[Individual]:
    """Return scored individuals from the best to the worst, with ties in their given order."""
    return sorted(individuals, key=lambda individual: individual.fitness.wvalues, reverse=True)
