"""DEAP's simple genetic algorithm."""

from typing import Annotated, Unpack

from deap import tools
from deap.algorithms import varAnd

from deap_policy.algorithms.generation import Generation
from deap_policy.algorithms.genetic.noisy import Cxpb, Mutpb, Noisy
from deap_policy.algorithms.hosts import LoopToolbox, function_of
from deap_policy.algorithms.loop import Controls, M, run_verbosely, size_of
from deap_policy.support.deap_types import HallOfFame, Logbook, Statistics, Toolbox
from deap_policy.support.errors import UsageError
from deap_policy.support.settings import Setting
from deap_policy.weights import Individual

# Asked for n of n, these return everyone.
_TRUNCATIONS = (tools.selBest, tools.selNSGA2, tools.selNSGA3, tools.selSPEA2)

Resample = Annotated[bool, Setting("Score everyone on new episodes in each generation.")]


class Simple(Noisy):
    """Tournaments, crossover and mutation. See `eaSimple`."""

    SLOTS = ("select", "clone", "mate", "mutate")

    cxpb: Cxpb = 0.2
    mutpb: Mutpb = 0.5
    resample: Resample = True

    def start(self, toolbox: LoopToolbox) -> None:
        """Refuse a selection that would select nothing."""
        super().start(toolbox)
        if not self.resample and _truncates(toolbox):
            raise UsageError(
                "This selection keeps the best k, so of a whole population it keeps everyone: "
                "use it with eaMuPlusLambda."
            )

    def vary(self, generation: Generation, population: list[Individual]) -> list[Individual]:
        """Return the offspring, after their parents if the two are to compete."""
        toolbox = generation.toolbox
        if _truncates(toolbox):
            offspring = varAnd(population, toolbox, self.cxpb, self.mutpb)
            return [*map(toolbox.clone, population), *offspring]
        return varAnd(toolbox.select(population, self.size), toolbox, self.cxpb, self.mutpb)

    def survivors(self, generation: Generation, scored: list[Individual]) -> list[Individual]:
        """Return everyone, or the winners among parents and offspring."""
        return generation.toolbox.select(scored, self.size) if len(scored) > self.size else scored

    def resamples(self) -> bool:
        """Say whether everyone is scored on new episodes."""
        return self.resample


def _truncates(toolbox: LoopToolbox) -> bool:
    select = function_of(getattr(toolbox, "select", None))
    return select in _TRUNCATIONS or isinstance(select, tools.selNSGA3WithMemory)


def eaSimple(
    population: list[M],
    toolbox: Toolbox,
    cxpb: float,
    mutpb: float,
    ngen: int,
    stats: Statistics | None = None,
    halloffame: HallOfFame | None = None,
    verbose: bool = True,
    *,
    resample: bool = True,
    **controls: Unpack[Controls],
) -> tuple[list[M], Logbook]:
    """Run DEAP's `eaSimple`, with stopping, callbacks and checkpoints.

        score the population
        repeat ngen times:
            population = varAnd(select(population))
            score it

    It calls the slots `select`, `clone`, `mate`, `mutate`, `map` and `evaluate`, and uses
    `next_episodes` and `noise` if they are there. The algorithm is from chapter 7 of Bäck, Fogel
    and Michalewicz, "Evolutionary Computation 1: Basic Algorithms and Operators".

    A selection that keeps the best, such as `selNSGA2` or `selBest`, would keep everyone here. So
    it chooses among parents and offspring together, after both are scored.

    Args:
        population: The first population, which is updated in place.
        toolbox: The toolbox.
        cxpb: The probability that a pair is mated.
        mutpb: The probability that an individual is mutated.
        ngen: The number of generations after the first population.
        stats: DEAP statistics, which add columns to the Logbook.
        halloffame: A DEAP hall of fame, which is updated in place.
        verbose: Whether to print the generation table.
        resample: Whether each generation scores everyone on new episodes, and adapts the noise.
            Without that, the result is exactly DEAP's.
        **controls: `stop`, `callbacks` and `checkpoint`.

    Returns:
        The last population and the Logbook.
    """
    algorithm = Simple(population=size_of(population), cxpb=cxpb, mutpb=mutpb, resample=resample)
    return run_verbosely(algorithm, population, toolbox, ngen, stats, halloffame, verbose, controls)
