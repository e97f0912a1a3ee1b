"""Random search, the baseline that any other algorithm should beat."""

from typing import Unpack

from deap_policy.algorithms.generation import Generation, best_first
from deap_policy.algorithms.genetic.compactness import Compactable
from deap_policy.algorithms.loop import Controls, M, run_verbosely, size_of
from deap_policy.support.deap_types import HallOfFame, Logbook, Statistics, Toolbox
from deap_policy.weights import Individual


class RandomSearch(Compactable):
    """The best so far, and new individuals. See `eaRandomSearch`."""

    SLOTS = ("individual", "clone")

    def step(self, generation: Generation, population: list[Individual]) -> list[Individual]:
        """Return the best of the population, and new individuals in all other places."""
        if generation.number:
            toolbox = generation.toolbox
            best = toolbox.clone(best_first(population)[0])
            population = [best, *(toolbox.individual() for _ in population[1:])]
        generation.score(population)
        return population


def eaRandomSearch(
    population: list[M],
    toolbox: Toolbox,
    ngen: int,
    stats: Statistics | None = None,
    halloffame: HallOfFame | None = None,
    verbose: bool = True,
    **controls: Unpack[Controls],
) -> tuple[list[M], Logbook]:
    """Draw new individuals, and keep only the best.

        for each generation:
            population = the best so far + new individuals
            score it

    It calls the slots `individual`, `clone`, `map` and `evaluate`, and `next_episodes` if it is
    there. It is the baseline of Such et al., "Deep Neuroevolution: Genetic Algorithms Are a
    Competitive Alternative for Training Deep Neural Networks for Reinforcement Learning". The
    arguments and the result are those of `eaSimple`.
    """
    algorithm = RandomSearch(population=size_of(population, 2))
    return run_verbosely(algorithm, population, toolbox, ngen, stats, halloffame, verbose, controls)
