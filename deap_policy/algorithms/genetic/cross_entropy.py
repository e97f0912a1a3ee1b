"""A genetic algorithm with a cross-entropy centre."""

from typing import Annotated, Unpack

import numpy as np
from deap.algorithms import varAnd

from deap_policy.algorithms.generation import Generation, best_first
from deap_policy.algorithms.genetic.noisy import Cxpb, Mutpb, Noisy, Parents
from deap_policy.algorithms.hosts import LoopToolbox
from deap_policy.algorithms.loop import Controls, M, run_verbosely, size_of
from deap_policy.operators.mutation import mutSigmaNoise
from deap_policy.support.deap_types import HallOfFame, Logbook, Statistics, Toolbox
from deap_policy.support.errors import check_count
from deap_policy.support.settings import Setting
from deap_policy.weights import Individual, layout_of, vector_of, with_weights


class CrossEntropy(Noisy):
    """The best stay, and the rest are sampled round their mean. See `eaCrossEntropy`."""

    SLOTS = ("clone", "mate", "mutate")

    cxpb: Cxpb = 0.2
    mutpb: Mutpb = 0.5
    parents: Parents = None
    around_centre: Annotated[
        bool,
        Setting(
            "Draw the first population round a random centre, and mutate by drawing one layer "
            "anew round the centre, as Kaplesh does."
        ),
    ] = False

    def start(self, toolbox: LoopToolbox) -> None:
        """Check the sizes, and set up the mutation round the centre."""
        super().start(toolbox)
        check_count("population", self.size, 2)
        check_count("parents", self.parent_count(), most=self.size // 2)
        if self.around_centre:
            noise = toolbox.noise
            toolbox.register("mutate", mutSigmaNoise, sigma=noise, layers="one", centre=noise)

    def first_population(self, toolbox: LoopToolbox) -> list[Individual]:
        """Return new individuals, or samples round the centre."""
        population, noise = super().first_population(toolbox), toolbox.noise
        if self.around_centre:
            if toolbox.starting_point is None:
                zero = with_weights(noise.centre, np.zeros_like(vector_of(noise.centre)))
                (noise.centre,) = mutSigmaNoise(zero, noise)
            for individual in population:
                mutSigmaNoise(individual, noise, centre=noise)
        return population

    def vary(self, generation: Generation, population: list[Individual]) -> list[Individual]:
        """Return the best, varied copies of them, and samples round their mean."""
        toolbox, noise = generation.toolbox, generation.host.noise
        best = best_first(population)[: self.parent_count()]
        kept = [*map(toolbox.clone, best), *varAnd(best, toolbox, self.cxpb, self.mutpb)]
        places = range(self.size - len(kept))
        if noise is not None:
            return kept + [
                mutSigmaNoise(toolbox.clone(best[0]), noise, centre=noise)[0] for _ in places
            ]
        centre = with_weights(best[0], np.mean([vector_of(x, layout_of(best[0])) for x in best], 0))
        return kept + [toolbox.mutate(toolbox.clone(centre))[0] for _ in places]

    def parent_count(self) -> int:
        """Return how many of the best stay."""
        return self.parents or super().parent_count()


def eaCrossEntropy(
    population: list[M],
    toolbox: Toolbox,
    cxpb: float,
    mutpb: float,
    ngen: int,
    stats: Statistics | None = None,
    halloffame: HallOfFame | None = None,
    verbose: bool = True,
    *,
    parents: int | None = None,
    **controls: Unpack[Controls],
) -> tuple[list[M], Logbook]:
    """Keep the best, vary copies of them, and sample the rest round their mean.

        score the population
        repeat ngen times:
            centre = the mean weights of the best `parents`
            population = those parents + varAnd(parents) + samples of centre + sigma * N(0, 1)
            score it

    It calls the slots `clone`, `mate`, `mutate`, `map` and `evaluate`, and `next_episodes` if it
    is there. Samples come from `toolbox.noise`; without one they are mutants of the centre. The
    algorithm is from Kaplesh, "Application of Genetic Algorithm for Policy Search in Open AI
    'CartPole-v1' Environment".

    `parents` is a fifth of the population by default, and at most half. The other arguments and
    the result are those of `eaSimple`.
    """
    algorithm = CrossEntropy(
        population=size_of(population, 2), cxpb=cxpb, mutpb=mutpb, parents=parents
    )
    return run_verbosely(algorithm, population, toolbox, ngen, stats, halloffame, verbose, controls)
