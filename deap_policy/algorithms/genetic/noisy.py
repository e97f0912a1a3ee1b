"""What the algorithms that mutate with `toolbox.noise` share."""

from collections.abc import Iterator, Sequence
from typing import Annotated, Literal, Self

from deap_policy.algorithms.generation import Generation, best_first
from deap_policy.algorithms.hosts import LoopToolbox
from deap_policy.algorithms.interface import Algorithm, Profile
from deap_policy.operators.noise import mean_sigma
from deap_policy.operators.schedules import Annealed
from deap_policy.support.errors import UsageError
from deap_policy.support.settings import Setting
from deap_policy.weights import CompactIndividual, Individual

Cxpb = Annotated[float, Setting("The probability of crossover.", (0, 0.5), least=0, most=1)]
Mutpb = Annotated[float, Setting("The probability of mutation.", (0.2, 1), least=0, most=1)]
Parents = Annotated[int | None, Setting("How many of the best breed.", (2, 50), least=1)]


class Noisy(Algorithm):
    """Sets up the toolbox's noise, lets it follow the search, and logs its sigma.

    A subclass adds `vary`, and may add `survivors` and `parent_count`.
    """

    sigma: Annotated[
        float | None, Setting("The first standard deviation of the noise.", (0.01, 1), least=0)
    ] = None
    schedule: Annotated[
        Literal["settling", "adaptive", "annealed", "constant"] | None,
        Setting("How sigma changes."),
    ] = None
    anneal_rate: Annotated[
        float | None,
        Setting("The annealed schedule's factor on sigma for each generation.", least=0, most=1),
    ] = None

    def completed(self, profile: Profile) -> Self:
        """Choose the schedule, so that the run records it."""
        usual = self.SCHEDULE if self.anneal_rate is None else "annealed"
        schedule = self.schedule or usual
        rate = self.anneal_rate if schedule == "annealed" else None
        return self.changed(schedule=schedule, anneal_rate=rate)

    def start(self, toolbox: LoopToolbox) -> None:
        """Hand the settings that are given to the toolbox's noise."""
        if self.sigma is not None:
            toolbox.noise.sigma = self.sigma
        if self.anneal_rate is not None:
            toolbox.noise.schedule = Annealed(self.anneal_rate)
        elif self.schedule is not None:
            toolbox.noise.schedule = self.schedule

    def step(self, generation: Generation, population: list[Individual]) -> list[Individual]:
        """Vary and score the population, adapt the noise, and return the survivors."""
        if (noise := generation.host.noise) is None:
            return self.survivors(generation, self._scored(generation, population))
        sigma, reads = mean_sigma(noise.sigma), noise.reads
        population = self._scored(generation, population)
        if noise.reads > reads or generation.host.mutation_has_noise():
            generation.log(sigma=sigma)
        if self.resamples():
            noise.update(population, best_first(population)[: self.parent_count()])
        return self.survivors(generation, population)

    def vary(self, generation: Generation, population: list[Individual]) -> list[Individual]:
        """Return the individuals that a generation after the first scores."""
        raise UsageError(f"{type(self).__name__} needs a method vary(generation, population).")

    def survivors(self, generation: Generation, scored: list[Individual]) -> list[Individual]:
        """Return those of the scored individuals that make the next population."""
        return scored

    def parent_count(self) -> int:
        """Return how many of the best the noise takes for parents."""
        return max(1, self.size // 5)

    def resamples(self) -> bool:
        """Say whether everyone is scored on new episodes, or only the new on the old ones."""
        return True

    def leaders(
        self, toolbox: LoopToolbox, population: Sequence[Individual]
    ) -> Iterator[Individual]:
        """Put the mean of the parents after the leader, as it often beats them all."""
        first, *others = self.ranked(population)
        yield first
        if not isinstance(first, CompactIndividual):
            yield toolbox.noise.centre
        yield from others

    def ranked(self, population: Sequence[Individual]) -> list[Individual]:
        """Return a population from the most promising down."""
        return best_first(population)

    def _scored(self, generation: Generation, population: list[Individual]) -> list[Individual]:
        if generation.number:
            population = self.vary(generation, population)
        resample = self.resamples()
        generation.score([x for x in population if resample or not x.fitness.valid], resample)
        return population
