"""The Deep GA: truncation, Gaussian mutation and one carefully chosen elite."""

import math
import random
from collections.abc import Sequence
from typing import Annotated, Self, Unpack

import numpy as np

from deap_policy.algorithms.generation import Generation, best_first
from deap_policy.algorithms.genetic.compactness import Compactable
from deap_policy.algorithms.genetic.noisy import Noisy, Parents
from deap_policy.algorithms.hosts import LoopToolbox
from deap_policy.algorithms.interface import Profile
from deap_policy.algorithms.loop import Controls, M, run_verbosely, size_of
from deap_policy.operators.novelty import ArchiveRate, Neighbours, Novelty, RewardWeight
from deap_policy.support.deap_types import HallOfFame, Logbook, Statistics, Toolbox
from deap_policy.support.errors import UsageError, check_count
from deap_policy.support.settings import Setting
from deap_policy.weights import Individual

_USUAL_ELITE_EPISODES = 30


class DeepGA(Compactable, Noisy):
    """Truncation, mutation and one carefully chosen elite. See `eaDeepGA`."""

    SLOTS = ("clone", "mutate")
    SCHEDULE = "constant"  # Among a thousand, the parents are lucky, and mislead any other.

    population = 1000
    parents: Parents = None
    candidates: Annotated[int, Setting("How many compete to be the elite.", least=1)] = 10
    elite_episodes: Annotated[
        int | None, Setting("The extra episodes that each of them plays.", least=0)
    ] = None

    def completed(self, profile: Profile) -> Self:
        """Choose the elite with more care where episodes are cheap."""
        most = _USUAL_ELITE_EPISODES if profile.is_cheap else 3
        return (
            super()
            .completed(profile)
            .filled(
                sigma=0.1 if profile.is_cheap else None,
                parents=self.parent_count(),
                elite_episodes=min(most, max(1, self.size // 10)),
            )
        )

    def start(self, toolbox: LoopToolbox) -> None:
        """Check the sizes."""
        super().start(toolbox)
        check_count("population", self.size, 2)
        check_count("parents", self.parent_count(), most=self.size)

    def vary(self, generation: Generation, population: list[Individual]) -> list[Individual]:
        """Return the elite, and then mutants of the parents."""
        clone, mutate = generation.toolbox.clone, generation.toolbox.mutate
        chosen = random.choices(population[: self.parent_count()], k=len(population) - 1)
        return [clone(population[0]), *(mutate(clone(parent))[0] for parent in chosen)]

    def survivors(self, generation: Generation, scored: list[Individual]) -> list[Individual]:
        """Return the new elite, and then all others in the order in which they breed."""
        old_elite = scored[:1] if generation.number else []
        places = max(1, self.candidates - len(old_elite))
        best = best_first(scored)[: self.candidates]
        newcomers = [each for each in best if not (old_elite and each is old_elite[0])]
        order = self.breeding_order(scored)
        elite = self._winner(generation, best_first(old_elite + newcomers[:places]))
        place = next(index for index, each in enumerate(order) if each is elite)
        return [order.pop(place), *order]

    def breeding_order(self, scored: list[Individual]) -> list[Individual]:
        """Return individuals from the most worthy parent down."""
        return best_first(scored)

    def parent_count(self) -> int:
        """Return how many of the first breed."""
        return self.parents or min(20, super().parent_count())

    def ranked(self, population: Sequence[Individual]) -> list[Individual]:
        """Return the elite, and then the others by fitness."""
        return [population[0], *best_first(population[1:])]

    def _winner(self, generation: Generation, contenders: list[Individual]) -> Individual:
        extra = _USUAL_ELITE_EPISODES if self.elite_episodes is None else self.elite_episodes
        rounds = math.ceil(extra / generation.host.episodes)
        if not rounds or len(contenders) == 1:
            return contenders[0]
        totals = np.sum([generation.measure(contenders) for _ in range(rounds)], axis=0)
        merits = (totals * contenders[0].fitness.weights).tolist()
        return contenders[merits.index(max(merits))]


class NoveltySearch(DeepGA):
    """The Deep GA, with parents ranked by the novelty of their behaviour. See `Novelty`."""

    neighbours: Neighbours = 25
    reward_weight: RewardWeight = 0.0
    archive_rate: ArchiveRate = 0.01

    novelty = None  # type: Novelty | None

    def start(self, toolbox: LoopToolbox) -> None:
        """Begin an archive, unless the caller has brought one."""
        super().start(toolbox)
        self.novelty = self.novelty or Novelty(
            self.neighbours, self.reward_weight, self.archive_rate
        )

    def vary(self, generation: Generation, population: list[Individual]) -> list[Individual]:
        """Return what the Deep GA does, without the parents' behaviours."""
        children = super().vary(generation, population)
        for child in children:  # A penalty may keep a child from playing, and so from replacing it.
            child.behaviour = None
        return children

    def breeding_order(self, scored: list[Individual]) -> list[Individual]:
        """Return individuals from the most novel down."""
        assert self.novelty is not None
        return self.novelty.rank(scored)


def eaDeepGA(
    population: list[M],
    toolbox: Toolbox,
    parents: int,
    ngen: int,
    stats: Statistics | None = None,
    halloffame: HallOfFame | None = None,
    verbose: bool = True,
    *,
    candidates: int = DeepGA.candidates,
    elite_episodes: int = _USUAL_ELITE_EPISODES,
    novelty: Novelty | None = None,
    **controls: Unpack[Controls],
) -> tuple[list[M], Logbook]:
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
    algorithm = DeepGA(
        population=size_of(population, 2),
        parents=check_count("parents", parents),
        candidates=candidates,
        elite_episodes=elite_episodes,
    )
    if novelty is not None:
        if not isinstance(novelty, Novelty):
            raise UsageError(f"novelty must be a Novelty(), not {novelty!r}.")
        algorithm = NoveltySearch().changed(**algorithm.values(), **novelty.settings())
        algorithm.novelty = novelty
    return run_verbosely(algorithm, population, toolbox, ngen, stats, halloffame, verbose, controls)
