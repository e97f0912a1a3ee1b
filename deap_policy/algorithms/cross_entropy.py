"""A genetic algorithm with a cross-entropy centre."""

from typing import Any, Unpack

from deap.algorithms import varAnd

from deap_policy.algorithms.generation import Generation, best_first, check_population, check_slots
from deap_policy.algorithms.loop import Controls, Population, Result, evolve
from deap_policy.operators.mutation import mutSigmaNoise
from deap_policy.operators.noise import Noise
from deap_policy.support.errors import check_count, check_number
from deap_policy.weights import vector_of, with_weights


def eaCrossEntropy(
    population: Population,
    toolbox: Any,
    cxpb: float,
    mutpb: float,
    ngen: int,
    stats: Any = None,
    halloffame: Any = None,
    verbose: bool = True,
    *,
    parents: int | None = None,
    **controls: Unpack[Controls],
) -> Result:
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
    check_population(population, least=2)
    check_slots(toolbox, "clone", "mate", "mutate")
    cxpb, mutpb = check_number("cxpb", cxpb, 0, 1), check_number("mutpb", mutpb, 0, 1)
    size, noise = len(population), getattr(toolbox, "noise", None)
    kept = max(1, size // 5) if parents is None else check_count("parents", parents, most=size // 2)

    def samples(best: Population) -> Population:
        count = size - 2 * kept
        if noise is not None:
            return [
                mutSigmaNoise(toolbox.clone(best[0]), noise, centre=noise)[0] for _ in range(count)
            ]
        mean = Noise(0, "constant", centre=best[0])
        mean.update(best, best)
        centre = with_weights(best[0], vector_of(mean.centre))
        return [toolbox.mutate(toolbox.clone(centre))[0] for _ in range(count)]

    def step(generation: Generation, current: Population) -> Population:
        if generation.number:
            best = best_first(current)[:kept]
            current = [
                *map(toolbox.clone, best),
                *varAnd(best, toolbox, cxpb, mutpb),
                *samples(best),
            ]
        generation.score(current)
        generation.adapt_noise(current, best_first(current)[:kept])
        return current

    rows = check_count("ngen", ngen, 0) + 1
    own = {"loop": "eaCrossEntropy", "cxpb": cxpb, "mutpb": mutpb, "parents": kept, "noise": noise}
    return evolve(step, population, toolbox, rows, stats, halloffame, verbose, controls, **own)
