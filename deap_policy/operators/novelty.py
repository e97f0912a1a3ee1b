"""Novelty: how far an individual's behaviour lies from those seen so far.

Lehman and Stanley, "Abandoning Objectives: Evolution Through the Search for Novelty Alone". The
blend with reward follows Conti et al., "Improving Exploration in Evolution Strategies for Deep
Reinforcement Learning via a Population of Novelty-Seeking Agents".
"""

from collections.abc import Sequence
from typing import Annotated

import numpy as np

from deap_policy.support.errors import UsageError, check_count, check_number
from deap_policy.support.settings import Setting, declared
from deap_policy.support.states import Part
from deap_policy.weights import Individual

ARCHIVE_SIZE = 10_000

Neighbours = Annotated[int, Setting("How many nearest behaviours count.", (5, 50))]
RewardWeight = Annotated[float, Setting("From 0 for novelty alone to 1 for reward alone.", (0, 1))]
ArchiveRate = Annotated[float, Setting("The chance that a behaviour enters the archive.")]


class Novelty(Part):
    """Ranks individuals by novelty, for `eaDeepGA(..., novelty=Novelty())`.

        novelty = mean distance to the nearest behaviours in the population and the archive
        merit = (1 - reward_weight) * rank of novelty + reward_weight * rank of fitness

    Attributes:
        archive: The latest `ARCHIVE_SIZE` behaviours that entered it, one to a row.
    """

    STATE = ("archive",)

    def __init__(
        self,
        neighbours: Neighbours = 25,
        reward_weight: RewardWeight = 0.0,
        archive_rate: ArchiveRate = 0.01,
    ) -> None:
        self.neighbours = check_count("neighbours", neighbours)
        self.reward_weight = check_number("reward_weight", reward_weight, 0, 1)
        self.archive_rate = check_number("archive_rate", archive_rate, 0, 1)
        self.archive = np.zeros((0, 0))

    def settings(self) -> dict[str, object]:
        """Return what a resumed run must not change."""
        return {name: getattr(self, name) for name in declared(Novelty)}

    def measure(self, behaviours: np.ndarray) -> np.ndarray:
        """Return the novelty of each row, among the other rows and the archive."""
        from scipy.spatial import KDTree

        known = np.concatenate([behaviours, self.archive.reshape(-1, behaviours.shape[1])])
        count = min(self.neighbours, len(known) - 1)
        if not count:
            return np.zeros(1)
        # The nearest of all is the behaviour itself.
        distances, _ = KDTree(known).query(behaviours, k=range(2, count + 2))
        return np.asarray(distances.mean(1))

    def rank(self, individuals: Sequence[Individual]) -> list[Individual]:
        """Return scored individuals from most to least merit, and archive some behaviours."""
        from scipy.stats import rankdata

        fitness = np.array([each.fitness.wvalues[0] for each in individuals])
        # One that a penalty kept from playing has no behaviour, and ranks with those that failed.
        seen = {
            i: b
            for i, each in enumerate(individuals)
            if (b := getattr(each, "behaviour", None)) is not None
        }
        if not seen and (fitness != fitness[0]).any():
            raise UsageError("Novelty needs evaluate to set individual.behaviour to some numbers.")
        sound = [i for i, b in seen.items() if np.isfinite(fitness[i]) and np.isfinite(b).all()]
        merit = np.zeros(len(individuals))
        if sound:
            behaviours = np.array([np.ravel(seen[i]) for i in sound], float)
            ranks = rankdata([self.measure(behaviours), fitness[sound]], axis=1)
            merit[sound] = (1 - self.reward_weight) * ranks[0] + self.reward_weight * ranks[1]
            entering = behaviours[np.random.random(len(sound)) < self.archive_rate]
            kept = self.archive.reshape(-1, behaviours.shape[1])
            self.archive = np.concatenate([kept, entering])[-ARCHIVE_SIZE:]
        return [individuals[index] for index in np.argsort(-merit, kind="stable")]
