"""NSGA-II: the trade-offs between several objectives."""

import math
from collections.abc import Iterator, Mapping, Sequence
from typing import Annotated

import numpy as np
from deap import tools
from deap.algorithms import varOr

from deap_policy.algorithms.generation import Generation, best_first
from deap_policy.algorithms.genetic.mu_plus_lambda import MuPlusLambda
from deap_policy.algorithms.hosts import LoopToolbox
from deap_policy.algorithms.interface import Profile
from deap_policy.algorithms.sets.front import Front
from deap_policy.algorithms.sets.interface import SetAlgorithm
from deap_policy.support.errors import UsageError, check_number
from deap_policy.support.settings import Setting
from deap_policy.weights import Individual, layout_of

# One sigma cannot suit a whole front: its rough parts need long steps, and its fine ones short.
_SHARES_OF_SIGMA = (1, 0.3, 0.1)
_MEMBERS_PER_OBJECTIVE = 10


class NSGA2(MuPlusLambda, SetAlgorithm):
    """Keeps the individuals that no other beats in every objective, spread out evenly.

        score the population, in which one policy has weights of zero and so does nothing
        repeat:
            offspring = children by crossover or by mutation, with long and short steps
            score them, and the population again
            population = selNSGA2(offspring + population)

    It calls the slots `clone`, `mate`, `mutate`, `from_vector`, `map` and `evaluate`. Deb et al.,
    "A Fast and Elitist Multiobjective Genetic Algorithm: NSGA-II".
    """

    SLOTS = ("clone", "mate", "mutate", "from_vector")
    SCHEDULE = "constant"

    population = 60
    members: Annotated[
        int | None,
        Setting(
            "The most policies that a run saves; by default 10 for each objective.",
            least=1,
            may_change=True,
        ),
    ] = None
    reference: Annotated[
        tuple[float, ...] | None,
        Setting("The fitness that the hypervolume starts from; by default generation 0's worst."),
    ] = None

    def __post_init__(self) -> None:
        super().__post_init__()
        for value in self.reference or ():
            check_number("Each of reference", value)

    def run_defaults(self, profile: Profile) -> Mapping[str, object]:
        """Return episodes for dozens of policies, not for one."""
        if profile.is_cheap:
            return {"episodes": 16, "validation_episodes": 300, "test_episodes": 100}
        return {"test_episodes": 30}

    def start(self, toolbox: LoopToolbox) -> None:
        """Check the reference against the objectives."""
        super().start(toolbox)
        weights = toolbox.noise.centre.fitness.weights
        if self.reference is not None and len(self.reference) != len(weights):
            raise UsageError(f"reference needs one value for each objective: give {len(weights)}.")
        self._reference = self.reference and tuple(np.multiply(self.reference, weights).tolist())

    def first_population(self, toolbox: LoopToolbox) -> list[Individual]:
        """Return random individuals, and one that does nothing, as that is often the cheapest."""
        population = super().first_population(toolbox)
        if len(population) > 1:
            population[-1] = toolbox.from_vector(np.zeros(layout_of(population[0]).size))
        return population

    def step(self, generation: Generation, population: list[Individual]) -> list[Individual]:
        """Score the offspring, and their parents again if scores vary, and select among all."""
        keeps_scores = generation.number and not self.scores_vary
        scored = super().step(generation, population)
        self.note_noise(generation)
        generation.log(failed=sum(not math.isfinite(sum(each.fitness.wvalues)) for each in scored))
        return self._select(generation, scored + population if keeps_scores else scored)

    def vary(self, generation: Generation, population: list[Individual]) -> list[Individual]:
        """Return the offspring, and then any parents to score again. So a child wins a tie."""
        toolbox, count, shares = (
            generation.toolbox,
            self.offspring or 2 * self.size,
            _SHARES_OF_SIGMA,
        )
        cxpb, offspring = self.cxpb if len(population) > 1 else 0, []
        for turn, share in enumerate(shares):
            with toolbox.noise.scaled(share):
                children = len(range(turn, count, len(shares)))
                offspring += varOr(population, toolbox, children, cxpb, self.mutpb)
        return list(map(toolbox.clone, offspring + population if self.scores_vary else offspring))

    def survivors(self, generation: Generation, scored: list[Individual]) -> list[Individual]:
        """Leave the choice to `step`."""
        return scored

    def leaders(
        self, toolbox: LoopToolbox, population: Sequence[Individual]
    ) -> Iterator[Individual]:
        """Return the population by its first objective. The mean of a front means nothing."""
        return iter(best_first(population))

    def arrangement(self) -> Front:
        """Return the front."""
        reference = self._reference or ()
        return Front(reference, self.members or _MEMBERS_PER_OBJECTIVE * len(reference))

    def _select(self, generation: Generation, scored: list[Individual]) -> list[Individual]:
        # Copies of one trade-off would crowd out the others.
        distinct = {each.fitness.wvalues: each for each in reversed(scored)}
        sound = [each for values, each in distinct.items() if math.isfinite(sum(values))]
        if not sound:
            generation.log(hypervolume=0.0)
            return scored[: self.size]
        if len(sound[0].fitness.weights) == 1:
            chosen = best_first(sound)[: self.size]
        else:
            chosen = tools.selNSGA2(sound, self.size, nd="log")
        qualities = np.array([each.fitness.wvalues for each in chosen])
        self._reference = self._reference or tuple(qualities.min(0).tolist())
        generation.log(**self.arrangement().measures(qualities, qualities))
        return chosen
