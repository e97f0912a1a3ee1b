"""DEAP's (mu + lambda) algorithm."""

from typing import Annotated, Unpack

from deap.algorithms import varOr

from deap_policy.algorithms.generation import Generation
from deap_policy.algorithms.genetic.noisy import Cxpb, Noisy
from deap_policy.algorithms.genetic.simple import Resample
from deap_policy.algorithms.loop import Controls, M, run_verbosely, size_of
from deap_policy.support.deap_types import HallOfFame, Logbook, Statistics, Toolbox
from deap_policy.support.errors import UsageError, check_count
from deap_policy.support.settings import Setting
from deap_policy.weights import Individual


class MuPlusLambda(Noisy):
    """Parents and their offspring compete for the places. See `eaMuPlusLambda`."""

    SLOTS = ("select", "clone", "mate", "mutate")

    population = 50
    offspring: Annotated[
        int | None,
        Setting("The children of a generation; by default twice the population.", least=1),
    ] = None
    cxpb: Cxpb = 0.2
    mutpb: Annotated[float, Setting("The probability of mutation.", least=0, most=1)] = 0.8
    resample: Resample = True

    def __post_init__(self) -> None:
        super().__post_init__()
        if self.cxpb + self.mutpb > 1:
            raise UsageError("A child is mated or mutated, never both: keep cxpb + mutpb within 1.")

    def vary(self, generation: Generation, population: list[Individual]) -> list[Individual]:
        """Return the parents, and then their offspring."""
        toolbox, count = generation.toolbox, self.offspring or 2 * self.size
        if self.cxpb and len(population) < 2:
            raise UsageError("Crossover needs two parents: raise mu, or set cxpb to 0.")
        everyone = population + varOr(population, toolbox, count, self.cxpb, self.mutpb)
        # One individual may stand here several times, and a generation must not rescore the last.
        return list(map(toolbox.clone, everyone)) if self.resample else everyone

    def survivors(self, generation: Generation, scored: list[Individual]) -> list[Individual]:
        """Return those that `select` chooses. The first population stays as it is."""
        return generation.toolbox.select(scored, self.size) if generation.number else scored

    def resamples(self) -> bool:
        """Say whether everyone is scored on new episodes."""
        return self.resample


def eaMuPlusLambda(
    population: list[M],
    toolbox: Toolbox,
    mu: int,
    lambda_: int,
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
    """Run DEAP's `eaMuPlusLambda`, with stopping, callbacks and checkpoints.

        score the population
        repeat ngen times:
            offspring = `lambda_` children, each by crossover, by mutation, or a copy
            score them, and the population again
            population = select(population + offspring, mu)

    It calls the slots that `eaSimple` does, and the other arguments and the result are the same.
    With `resample=False` only new children are scored, and the result is exactly DEAP's.
    """
    size_of(population)
    algorithm = MuPlusLambda(
        population=check_count("mu", mu),
        offspring=check_count("lambda_", lambda_),
        cxpb=cxpb,
        mutpb=mutpb,
        resample=resample,
    )
    return run_verbosely(algorithm, population, toolbox, ngen, stats, halloffame, verbose, controls)
