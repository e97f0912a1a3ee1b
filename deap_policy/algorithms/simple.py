"""DEAP's simple genetic algorithm."""

from typing import Any, Unpack

from deap.algorithms import varAnd

from deap_policy.algorithms.generation import Generation, best_first, check_population, check_slots
from deap_policy.algorithms.loop import Controls, Population, Result, evolve
from deap_policy.support.errors import check_count, check_number


def eaSimple(
    population: Population,
    toolbox: Any,
    cxpb: float,
    mutpb: float,
    ngen: int,
    stats: Any = None,
    halloffame: Any = None,
    verbose: bool = True,
    *,
    resample: bool = True,
    **controls: Unpack[Controls],
) -> Result:
    """Run DEAP's `eaSimple`, with stopping, callbacks and checkpoints.

        score the population
        repeat ngen times:
            population = varAnd(select(population))
            score it

    It calls the slots `select`, `clone`, `mate`, `mutate`, `map` and `evaluate`, and uses
    `next_episodes` and `noise` if they are there. The algorithm is from chapter 7 of Bäck, Fogel
    and Michalewicz, "Evolutionary Computation 1: Basic Algorithms and Operators".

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
    check_population(population)
    check_slots(toolbox, "select", "clone", "mate", "mutate")
    cxpb, mutpb = check_number("cxpb", cxpb, 0, 1), check_number("mutpb", mutpb, 0, 1)

    def step(generation: Generation, current: Population) -> Population:
        if generation.number:
            current = varAnd(toolbox.select(current, len(current)), toolbox, cxpb, mutpb)
        generation.score([each for each in current if resample or not each.fitness.valid], resample)
        if resample:
            generation.adapt_noise(current, best_first(current)[: max(1, len(current) // 5)])
        return current

    rows, noise = check_count("ngen", ngen, 0) + 1, getattr(toolbox, "noise", None)
    own = {"loop": "eaSimple", "cxpb": cxpb, "mutpb": mutpb, "resample": resample, "noise": noise}
    return evolve(step, population, toolbox, rows, stats, halloffame, verbose, controls, **own)
