"""The Deep GA: truncation, Gaussian mutation and one carefully chosen elite."""

import math
import random
from typing import Any, Unpack

import numpy as np

from deap_policy.algorithms.generation import Generation, best_first, check_population, check_slots
from deap_policy.algorithms.loop import Controls, Population, Result, evolve
from deap_policy.operators.novelty import Novelty
from deap_policy.support.errors import UsageError, check_count


def eaDeepGA(
    population: Population,
    toolbox: Any,
    parents: int,
    ngen: int,
    stats: Any = None,
    halloffame: Any = None,
    verbose: bool = True,
    *,
    candidates: int = 10,
    elite_episodes: int = 30,
    novelty: Novelty | None = None,
    **controls: Unpack[Controls],
) -> Result:
    """Breed from the best few by mutation alone, and carry over one elite.

        for each generation:
            population = the elite + mutants of parents drawn from the first `parents`
            score it, and sort it from best to worst
            score the best few and the old elite again; the winner is the elite, and goes first

    It calls the slots `clone`, `mutate`, `map` and `evaluate`, and uses `next_episodes` and `noise`
    if they are there. The algorithm is from Such et al., "Deep Neuroevolution: Genetic Algorithms
    Are a Competitive Alternative for Training Deep Neural Networks for Reinforcement Learning",
    as used in Nadeem, "Using Deep Neuroevolution to train Deep Reinforcement Learning Agents".

    `candidates` is how many compete to be the elite, and `elite_episodes` how many more episodes
    each of them plays, rounded up to whole evaluations; with 0 the generation's best is the elite.
    With a `novelty`, parents are ranked by it; the elite and the Logbook still go by fitness. The
    other arguments are those of `eaSimple`. The elite is first in the returned population.
    """
    check_population(population, least=2)
    check_slots(toolbox, "clone", "mutate")
    parents = check_count("parents", parents, most=len(population))
    candidates = check_count("candidates", candidates)
    elite_episodes = check_count("elite_episodes", elite_episodes, 0)
    rounds = math.ceil(elite_episodes / getattr(toolbox, "episodes", 1))
    if novelty is not None and not hasattr(novelty, "rank"):
        raise UsageError(f"novelty must be a Novelty(), not {novelty!r}.")

    def choose_elite(generation: Generation, contenders: Population) -> Any:
        contenders = best_first(contenders)
        if not rounds or len(contenders) == 1:
            return contenders[0]
        totals = np.sum([generation.measure(contenders) for _ in range(rounds)], axis=0)
        merits = (totals * contenders[0].fitness.weights).tolist()
        return contenders[merits.index(max(merits))]

    def step(generation: Generation, current: Population) -> Population:
        old_elite = []
        if generation.number:
            old_elite = [toolbox.clone(current[0])]
            chosen = random.choices(current[:parents], k=len(current) - 1)
            current = old_elite + [toolbox.mutate(toolbox.clone(parent))[0] for parent in chosen]
        generation.score(current)
        ranked = best_first(current)
        generation.adapt_noise(current, ranked[:parents])
        newcomers = [
            each for each in ranked[:candidates] if not (old_elite and each is old_elite[0])
        ]
        contenders = old_elite + newcomers[: max(1, candidates - len(old_elite))]
        if novelty is not None:
            ranked = novelty.rank(current)
        elite = choose_elite(generation, contenders)
        place = next(index for index, each in enumerate(ranked) if each is elite)
        return [ranked.pop(place), *ranked]

    rows = check_count("ngen", ngen, 0) + 1
    own = {"loop": "eaDeepGA", "parents": parents, "candidates": candidates, "novelty": novelty}
    own |= {"elite_episodes": elite_episodes, "noise": getattr(toolbox, "noise", None)}
    return evolve(step, population, toolbox, rows, stats, halloffame, verbose, controls, **own)
