"""Novelty: how far an individual's behaviour lies from those seen so far.

Lehman and Stanley, "Abandoning Objectives: Evolution Through the Search for Novelty Alone". The
blend with reward follows Conti et al., "Improving Exploration in Evolution Strategies for Deep
Reinforcement Learning via a Population of Novelty-Seeking Agents".
"""

from collections.abc import Sequence
from typing import Any

import numpy as np

from deap_policy.support.errors import UsageError, check_count, check_number

ARCHIVE_SIZE = 10_000


class Novelty:
    """Ranks individuals by novelty, for `eaDeepGA(..., novelty=Novelty())`.

        novelty = mean distance to the nearest behaviours in the population and the archive
        merit = (1 - reward_weight) * rank of novelty + reward_weight * rank of fitness

    Args:
        neighbours: How many nearest behaviours count.
        reward_weight: 0 for novelty alone, 1 for fitness alone.
        archive_rate: The chance that a behaviour enters the archive.

    Attributes:
        archive: The latest `ARCHIVE_SIZE` behaviours that entered it, one to a row.
    """

    def __init__(
        self, neighbours: int = 25, reward_weight: float = 0.0, archive_rate: float = 0.01
    ) -> None:
        self.neighbours = check_count("neighbours", neighbours)
        self.reward_weight = check_number("reward_weight", reward_weight, 0, 1)
        self.archive_rate = check_number("archive_rate", archive_rate, 0, 1)
        self.archive = np.zeros((0, 0))

    @property
    def settings(self) -> dict[str, Any]:
        """What a resumed run must not change."""
        return {name: value for name, value in vars(self).items() if name != "archive"}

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

    def rank(self, individuals: Sequence[Any]) -> list[Any]:
        """Return scored individuals from most to least merit, and archive some behaviours."""
        from scipy.stats import rankdata

        if any(getattr(each, "behaviour", None) is None for each in individuals):
            raise UsageError("Novelty needs evaluate to set individual.behaviour to some numbers.")
        fitness = np.array([each.fitness.wvalues[0] for each in individuals])
        sound = [
            index
            for index, each in enumerate(individuals)
            if np.isfinite(fitness[index]) and np.isfinite(each.behaviour).all()
        ]
        merit = np.zeros(len(individuals))
        if sound:
            behaviours = np.array([np.ravel(individuals[i].behaviour) for i in sound], float)
            ranks = rankdata([self.measure(behaviours), fitness[sound]], axis=1)
            merit[sound] = (1 - self.reward_weight) * ranks[0] + self.reward_weight * ranks[1]
            entering = behaviours[np.random.random(len(sound)) < self.archive_rate]
            kept = self.archive.reshape(-1, behaviours.shape[1])
            self.archive = np.concatenate([kept, entering])[-ARCHIVE_SIZE:]
        return [individuals[index] for index in np.argsort(-merit, kind="stable")]

    def state_dict(self) -> dict[str, Any]:
        """Return all that changes during a run."""
        return {"archive": self.archive}

    def load_state_dict(self, state: dict[str, Any]) -> None:
        """Go back to a state from `state_dict`."""
        self.archive = state["archive"]
