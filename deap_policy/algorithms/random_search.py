"""Random search, the baseline that any other algorithm should beat."""

from typing import Any, Unpack

from deap_policy.algorithms.generation import Generation, best_first, check_population, check_slots
from deap_policy.algorithms.loop import Controls, Population, Result, evolve
from deap_policy.support.errors import check_count


def eaRandomSearch(
    population: Population,
    toolbox: Any,
    ngen: int,
    stats: Any = None,
    halloffame: Any = None,
    verbose: bool = True,
    **controls: Unpack[Controls],
) -> Result:
    """Draw new individuals, and keep only the best.

        for each generation:
            population = the best so far + new individuals
            score it

    It calls the slots `individual`, `clone`, `map` and `evaluate`, and `next_episodes` if it is
    there. It is the baseline of Such et al., "Deep Neuroevolution: Genetic Algorithms Are a
    Competitive Alternative for Training Deep Neural Networks for Reinforcement Learning". The
    arguments and the result are those of `eaSimple`.
    """
    check_population(population, least=2)
    check_slots(toolbox, "individual", "clone")

    def step(generation: Generation, current: Population) -> Population:
        if generation.number:
            current = [toolbox.clone(best_first(current)[0])] + [
                toolbox.individual() for _ in current[1:]
            ]
        generation.score(current)
        return current

    rows, own = check_count("ngen", ngen, 0) + 1, {"loop": "eaRandomSearch"}
    return evolve(step, population, toolbox, rows, stats, halloffame, verbose, controls, **own)
