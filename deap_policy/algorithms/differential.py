"""Differential evolution."""

import random
from typing import Any, Unpack

import numpy as np

from deap_policy.algorithms.generation import Generation, check_population, check_slots
from deap_policy.algorithms.loop import Controls, Population, Result, evolve
from deap_policy.support.errors import check_count, check_number
from deap_policy.weights import assign, layout_of, vector_of

_SPREAD = 0.5


def eaDifferential(
    population: Population,
    toolbox: Any,
    ngen: int,
    stats: Any = None,
    halloffame: Any = None,
    verbose: bool = True,
    *,
    scale: float = 0.5,
    crossover: float = 0.9,
    **controls: Unpack[Controls],
) -> Result:
    """Run DE/rand/1/bin.

        for each generation and each target x:
            donor = a + scale * (b - c), for three other individuals drawn at random
            trial = the donor's weight with probability `crossover`, and in one place at least;
                    elsewhere x's
            the trial replaces x unless it scores worse on the same new episodes

    It calls the slots `clone`, `map` and `evaluate`, and `next_episodes` if it is there. Targets
    are scored again beside their trials, so a generation takes twice the population in
    evaluations. Differences cannot move a weight on which all agree, such as a bias that starts
    at 0, so the first population gets noise there. The algorithm is from Storn and Price, "Differential Evolution - A Simple and
    Efficient Heuristic for Global Optimization over Continuous Spaces", where `scale` is F and
    `crossover` is CR. The other arguments and the result are those of `eaSimple`.
    """
    check_population(population, least=4)
    check_slots(toolbox, "clone")
    scale, crossover = (
        check_number("scale", scale, 0, 2),
        check_number("crossover", crossover, 0, 1),
    )
    layout = layout_of(population[0])

    def trial_for(index: int, current: Population, vectors: list[Any]) -> Any:
        others = random.sample(range(len(current) - 1), 3)
        a, b, c = (vectors[other + (other >= index)] for other in others)
        from_donor = np.random.random(layout.size) < crossover
        from_donor[random.randrange(layout.size)] = True
        trial = toolbox.clone(current[index])
        assign(trial, np.where(from_donor, a + scale * (b - c), vectors[index]))
        return trial

    def step(generation: Generation, current: Population) -> Population:
        if not generation.number:
            _spread_out(current)
            generation.score(current)
            return current
        vectors = [vector_of(each, layout) for each in current]
        trials = [trial_for(index, current, vectors) for index in range(len(current))]
        targets = list(map(toolbox.clone, current))
        generation.score(targets + trials)
        pairs = zip(targets, trials, strict=True)
        return [target if trial.fitness < target.fitness else trial for target, trial in pairs]

    rows = check_count("ngen", ngen, 0) + 1
    own = {"loop": "eaDifferential", "scale": scale, "crossover": crossover}
    return evolve(step, population, toolbox, rows, stats, halloffame, verbose, controls, **own)


def _spread_out(population: Population) -> None:
    vectors = np.array([vector_of(each, layout_of(population[0])) for each in population])
    if (alike := (vectors == vectors[0]).all(0)).any():
        vectors[:, alike] += np.random.normal(0, _SPREAD, vectors[:, alike].shape)
        for individual, vector in zip(population, vectors, strict=True):
            assign(individual, vector)
