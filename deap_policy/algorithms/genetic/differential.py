"""Differential evolution."""

import random
from collections.abc import Iterator
from typing import Annotated, Unpack

import numpy as np

from deap_policy.algorithms.generation import Generation
from deap_policy.algorithms.hosts import LoopToolbox
from deap_policy.algorithms.interface import Algorithm
from deap_policy.algorithms.loop import Controls, M, run_verbosely, size_of
from deap_policy.support.deap_types import HallOfFame, Logbook, Statistics, Toolbox
from deap_policy.support.errors import check_count
from deap_policy.support.settings import Setting
from deap_policy.weights import Individual, assign, layout_of, vector_of

_SPREAD = 0.5


class Differential(Algorithm):
    """DE/rand/1/bin. See `eaDifferential`."""

    SLOTS = ("clone",)

    population = 50
    difference_scale: Annotated[
        float, Setting("The factor F on the difference of two individuals.", (0.2, 1), 0, 2)
    ] = 0.5
    crossover_rate: Annotated[
        float, Setting("The share CR of weights that a trial takes from the donor.", (0.1, 1), 0, 1)
    ] = 0.9

    def start(self, toolbox: LoopToolbox) -> None:
        """Check the size."""
        check_count("population", self.size, 4)

    def step(self, generation: Generation, population: list[Individual]) -> list[Individual]:
        """Return the better of each target and its trial."""
        if not generation.number:
            _spread_out(population)
            generation.score(population)
            return population
        targets, trials = (list(map(generation.toolbox.clone, population)) for _ in range(2))
        layout = layout_of(population[0])
        vectors = [vector_of(each, layout) for each in population]
        crossed = _trial_vectors(vectors, self.difference_scale, self.crossover_rate)
        for trial, vector in zip(trials, crossed, strict=True):
            assign(trial, vector)
        generation.score(targets + trials)
        pairs = zip(targets, trials, strict=True)
        return [target if trial.fitness < target.fitness else trial for target, trial in pairs]


def eaDifferential(
    population: list[M],
    toolbox: Toolbox,
    ngen: int,
    stats: Statistics | None = None,
    halloffame: HallOfFame | None = None,
    verbose: bool = True,
    *,
    scale: float = Differential.difference_scale,
    crossover: float = Differential.crossover_rate,
    **controls: Unpack[Controls],
) -> tuple[list[M], Logbook]:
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
    algorithm = Differential(
        population=size_of(population, 4), difference_scale=scale, crossover_rate=crossover
    )
    return run_verbosely(algorithm, population, toolbox, ngen, stats, halloffame, verbose, controls)


def _trial_vectors(
    vectors: list[np.ndarray], scale: float, crossover: float
) -> Iterator[np.ndarray]:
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


def _spread_out(population: list[Individual]) -> None:
    vectors = np.array([vector_of(each, layout_of(population[0])) for each in population])
    if (alike := (vectors == vectors[0]).all(0)).any():
        vectors[:, alike] += np.random.normal(0, _SPREAD, vectors[:, alike].shape)
        for individual, vector in zip(population, vectors, strict=True):
            assign(individual, vector)
