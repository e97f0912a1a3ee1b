"""NSGA-II: the trade-offs between several objectives."""

import math
from collections.abc import Iterator, Mapping, Sequence
from typing import Annotated, Self

import numpy as np
from deap import tools
from deap.algorithms import varOr

from deap_policy.algorithms.generation import Generation, best_first
from deap_policy.algorithms.genetic.mu_plus_lambda import MuPlusLambda
from deap_policy.algorithms.hosts import LoopToolbox
from deap_policy.algorithms.interface import Profile
from deap_policy.algorithms.sets.emitters import Emitter
from deap_policy.algorithms.sets.front import Front
from deap_policy.algorithms.sets.interface import SetAlgorithm
from deap_policy.operators.noise import mean_sigma
from deap_policy.support.errors import UsageError, check_number
from deap_policy.support.settings import Setting
from deap_policy.weights import Individual, layout_of, vector_of

# One sigma cannot suit a whole front: its rough parts need long steps, and its fine ones short.
_SHARES_OF_SIGMA = (1, 0.3, 0.1, 0.03)
_END = 5  # The individuals that make up an end of the front.

# Parents that never die get stuck on plateaus, which a CMA-ES, the climber, walks across.
_CLIMBED_SHARE, _LEAST_CLIMBED, _CLIMBER_SIGMA = 0.4, 8, 0.5
_REMEMBERED_EVERY, _REMEMBERED = 10, 5
_MEMBERS_PER_OBJECTIVE = 15


class NSGA2(MuPlusLambda, SetAlgorithm):
    """Keeps the individuals that no other beats in every objective, spread out evenly.

        score the population, in which one policy has weights of zero and so does nothing
        repeat:
            offspring = children by crossover or by mutation, half of them from the front's ends,
                and samples of a CMA-ES that follows the first objective
            score them, and the population again if scores depend on the episodes
            population = selNSGA2(offspring + population)

    It calls the slots `clone`, `mate`, `mutate`, `from_vector`, `map` and `evaluate`. Deb et al.,
    "A Fast and Elitist Multiobjective Genetic Algorithm: NSGA-II".
    """

    SLOTS = ("clone", "mate", "mutate", "from_vector")
    SCHEDULE = "constant"

    population = 60
    cxpb = 0.05
    mutpb = 0.95
    members: Annotated[
        int | None,
        Setting(
            "The most policies that a run saves; by default 15 for each objective.",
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

    def completed(self, profile: Profile) -> Self:
        """Choose a sigma for the longest steps, unless there are trained weights to keep near."""
        usual = None if profile.has_start else min(1.0, 12 / math.sqrt(profile.parameters))
        return super().completed(profile).filled(sigma=usual)

    def run_defaults(self, profile: Profile) -> Mapping[str, object]:
        """Return episodes for dozens of policies, not for one."""
        if profile.is_cheap:
            return {"episodes": 12, "validation_episodes": 300, "test_episodes": 40}
        return {"test_episodes": 30}

    def start(self, toolbox: LoopToolbox) -> None:
        """Check the reference against the objectives."""
        super().start(toolbox)
        weights = toolbox.noise.centre.fitness.weights
        if self.reference is not None and len(self.reference) != len(weights):
            raise UsageError(f"reference needs one value for each objective: give {len(weights)}.")
        sigma = _CLIMBER_SIGMA * mean_sigma(toolbox.noise.first)
        self._climber = Emitter(layout_of(toolbox.noise.centre).size, sigma)
        self._earlier: list[list[Individual]] = []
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
        if generation.number and self._climbed():
            qualities = np.array([each.fitness.wvalues[0] for each in scored[: self._climbed()]])
            worst = qualities[np.isfinite(qualities)].min(initial=math.inf)
            vectors = np.array([vector_of(each) for each in scored[: len(qualities)]])
            self._climber.tell(vectors, qualities - worst)
        self.after_scoring(generation)
        generation.log(failed=sum(not math.isfinite(sum(each.fitness.wvalues)) for each in scored))
        chosen = self._select(generation, scored + population if keeps_scores else scored)
        if self.scores_vary and generation.number % _REMEMBERED_EVERY == _REMEMBERED_EVERY // 2:
            self._earlier = [*self._earlier, chosen][-_REMEMBERED:]
        return chosen

    def vary(self, generation: Generation, population: list[Individual]) -> list[Individual]:
        """Return the offspring, and then any parents to score again. So a child wins a tie."""
        toolbox, shares, offspring = generation.toolbox, _SHARES_OF_SIGMA, []
        if self._climbed():
            vectors = self._climber.ask(best_first(population)[0], self._climbed())
            offspring = list(map(toolbox.from_vector, vectors))
        count = (self.offspring or 2 * self.size) - len(offspring)
        parents = population + _ends(toolbox, population)
        for turn, share in enumerate(shares):
            with toolbox.noise.scaled(share):
                children = len(range(turn, count, len(shares)))
                offspring += varOr(parents, toolbox, children, self.cxpb, self.mutpb)
        return list(map(toolbox.clone, offspring + population if self.scores_vary else offspring))

    def survivors(self, generation: Generation, scored: list[Individual]) -> list[Individual]:
        """Leave the choice to `step`."""
        return scored

    def leaders(
        self, toolbox: LoopToolbox, population: Sequence[Individual]
    ) -> Iterator[Individual]:
        """Return the population by its first objective. The mean of a front means nothing."""
        return iter(best_first(population))

    def candidates(self, population: Sequence[Individual]) -> list[Individual]:
        """Return a few earlier populations too, as bad luck may have cost a good one its place."""
        return [*population, *(each for earlier in self._earlier for each in earlier)]

    def arrangement(self) -> Front:
        """Return the front."""
        reference = self._reference or ()
        return Front(reference, self.members or _MEMBERS_PER_OBJECTIVE * len(reference))

    def _climbed(self) -> int:
        """Return how many children the climber has: none where it would get too few to learn."""
        count = int(_CLIMBED_SHARE * (self.offspring or 2 * self.size))
        return count if count >= _LEAST_CLIMBED else 0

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


def _ends(toolbox: LoopToolbox, population: list[Individual]) -> list[Individual]:
    """Return the best few in each objective and their mean, repeated to the population's size.

    Spread evenly, the search would hardly move an end, and all else can only lie between them.
    """
    ends = []
    for ranks in np.argsort([each.fitness.wvalues for each in population], 0, kind="stable").T:
        best = [population[index] for index in ranks[-_END:]]
        ends += [*best, toolbox.from_vector(np.mean([vector_of(each) for each in best], 0))]
    return ends * math.ceil(len(population) / len(ends))
