"""Differential evolution."""

import random
from collections.abc import Iterator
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
    at 0, so the first population gets noise there.

    The algorithm is from Storn and Price, "Differential Evolution - A Simple and Efficient
    Heuristic for Global Optimization over Continuous Spaces", where `scale` is F and `crossover`
    is CR. The other arguments and the result are those of `eaSimple`.
    """
    check_population(population, least=4)
    check_slots(toolbox, "clone")
    scale, crossover = (
        check_number("scale", scale, 0, 2),
        check_number("crossover", crossover, 0, 1),
    )
    layout = layout_of(population[0])

    def step(generation: Generation, current: Population) -> Population:
        if not generation.number:
            _spread_out(current)
            generation.score(current)
            return current
        targets, trials = (list(map(toolbox.clone, current)) for _ in range(2))
        vectors = [vector_of(each, layout) for each in current]
        for trial, vector in zip(trials, _trial_vectors(vectors, scale, crossover), strict=True):
            assign(trial, vector)
        generation.score(targets + trials)
        pairs = zip(targets, trials, strict=True)
        return [target if trial.fitness < target.fitness else trial for target, trial in pairs]

    rows = check_count("ngen", ngen, 0) + 1
    own = {"loop": "eaDifferential", "scale": scale, "crossover": crossover}
    return evolve(step, population, toolbox, rows, stats, halloffame, verbose, controls, **own)


def _trial_vectors(vectors: list[Any], scale: float, crossover: float) -> Iterator[np.ndarray]:
    count, size = len(vectors), len(vectors[0])
    # Two random bytes for each weight cost a quarter of what a random float does.
    draws = np.frombuffer(np.random.bytes(2 * count * size), np.uint16).reshape(count, size)
    from_target = draws >= crossover * 2**16
    from_target[np.arange(count), np.random.randint(size, size=count)] = False
    for index, target in enumerate(vectors):
        a, b, c = (
            vectors[other + (other >= index)] for other in random.sample(range(count - 1), 3)
        )
        donor = a + scale * (b - c)
        np.putmask(donor, from_target[index], target)
        yield donor


def _spread_out(population: Population) -> None:
    vectors = np.array([vector_of(each, layout_of(population[0])) for each in population])
    if (alike := (vectors == vectors[0]).all(0)).any():
        vectors[:, alike] += np.random.normal(0, _SPREAD, vectors[:, alike].shape)
        for individual, vector in zip(population, vectors, strict=True):
            assign(individual, vector)
