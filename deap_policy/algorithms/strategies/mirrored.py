"""What OpenAI-ES, PGPE and ARS share: pairs of opposite samples, and a step along their slope."""

import math
from abc import ABC, abstractmethod
from collections.abc import Sequence

import numpy as np

from deap_policy.algorithms.strategies.strategy import (
    Strategy,
)
from deap_policy.support.errors import UsageError, check_count
from deap_policy.support.threads import one_thread
from deap_policy.weights import Individual


class Mirrored(Strategy, ABC):
    """Samples centre + offset and centre - offset side by side. A subclass adds `_learn`."""

    def __init__(self, centre: Individual, sigma: float, lambda_: int, **settings: float) -> None:
        if check_count("lambda_", lambda_, 2) % 2:
            raise UsageError(f"Samples come in pairs: make the population even, not {lambda_}.")
        super().__init__(centre, sigma, int(lambda_), **settings)

    def generate(self) -> list[Individual]:
        """Return a new population."""
        offsets = self._normals(self.lambda_ // 2) * np.asarray(self.sigma, np.float32)
        mean = self.mean.astype(np.float32)
        return self._individuals(mean + signed for each in offsets for signed in (each, -each))

    def update(self, population: Sequence[Individual]) -> None:
        """Learn from a scored population, in the order in which it was generated."""
        vectors = self._vectors(population)
        ahead, behind = vectors[0::2], vectors[1::2]
        # A few weights of every pair are enough to show whether the two are opposite.
        few = np.s_[..., :: math.ceil(len(self.mean) / 16)]
        if len(vectors) % 2 or not np.allclose(
            (ahead[few] + behind[few]) / 2, self.mean[few], 0, 1e-5 * np.abs(vectors[few]).max()
        ):
            raise UsageError(
                "update needs the individuals of generate, unchanged and in their order."
            )
        scores = np.array([each.fitness.wvalues[0] for each in population])
        if (is_sound := np.isfinite(scores)).any():
            # A failed sample counts as worse than the worst of the others, by their range.
            low, high = scores[is_sound].min(), scores[is_sound].max()
            scores[~is_sound] = low - (high - low or 1)
            with one_thread():
                offsets = np.subtract(ahead, behind, dtype=np.float64)
                offsets *= 0.5
                self._learn(offsets, scores.reshape(-1, 2))

    @abstractmethod
    def _learn(self, offsets: np.ndarray, scores: np.ndarray) -> None:
        """Update from each pair's offset, and its scores [at +offset, at -offset]."""


def centred_ranks(scores: np.ndarray) -> np.ndarray:
    """Replace scores by their ranks, spread from -0.5 to 0.5. Ties share their mean rank."""
    ordered = np.sort(scores, axis=None)
    ranks = (np.searchsorted(ordered, scores) + np.searchsorted(ordered, scores, "right") - 1) / 2
    return ranks / (scores.size - 1) - 0.5
