"""CMA-ES with a diagonal covariance."""

import math
from collections.abc import Sequence

import numpy as np

from deap_policy.algorithms.generation import best_first
from deap_policy.algorithms.strategies.cma import Samples, population_size
from deap_policy.algorithms.strategies.covariance import tamed
from deap_policy.algorithms.strategies.strategy import (
    Sigma,
    Strategy,
)
from deap_policy.support.errors import check_positive
from deap_policy.support.threads import one_thread
from deap_policy.weights import Individual, layout_of


class SeparableCMAES(Strategy):
    """CMA-ES that learns one variance for each weight, in linear time and memory.

        sample centre + sigma * sqrt(variances) * N(0, I)
        update as CMA-ES does, on the diagonal alone and (n + 2) / 3 times as fast

    Ros and Hansen, "A Simple Modification in CMA-ES Achieving Linear Time and Space Complexity".
    The arguments are those of `CMAES`.
    """

    STATE = (*Strategy.STATE, "variances", "sigma_path", "variance_path", "updates")

    def __init__(self, centre: Individual, sigma: Sigma = 0.5, lambda_: Samples = None) -> None:
        n = layout_of(centre).size
        super().__init__(centre, check_positive("sigma", sigma), population_size(lambda_, n))
        self.variances = np.ones(n)
        self.sigma_path = self.variance_path = np.zeros(n)
        self.updates = 0

        parents = self.lambda_ // 2
        weights = math.log(parents + 1) - np.log(np.arange(1, parents + 1))
        self._weights = weights / weights.sum()
        self._mu = mu = 1 / float(np.sum(self._weights**2))
        self._c_sigma = (mu + 2) / (n + mu + 3)
        self._damping = 1 + 2 * max(0, math.sqrt((mu - 1) / (n + 1)) - 1) + self._c_sigma
        self._c_path = 4 / (n + 4)
        rank_one, rank_mu = 2 / (n + math.sqrt(2)) ** 2, min(1, (2 * mu - 1) / ((n + 2) ** 2 + mu))
        self._c_variance = min(1, (n + 2) / 3 * (rank_one / mu + (1 - 1 / mu) * rank_mu))
        self._expected_length = math.sqrt(n) * (1 - 1 / (4 * n) + 1 / (21 * n**2))

    def generate(self) -> list[Individual]:
        """Return a new population."""
        spread = self.sigma * np.sqrt(self.variances)
        return self._individuals(self.mean + spread * self._normals(self.lambda_))

    @one_thread()
    def update(self, population: Sequence[Individual]) -> None:
        """Learn from a scored population."""
        mu, c_sigma, c_path = self._mu, self._c_sigma, self._c_path
        steps = (
            self._vectors(best_first(population)[: len(self._weights)]) - self.mean
        ) / self.sigma
        step = self._weights @ steps
        self.mean = self.mean + self.sigma * step
        self.updates += 1

        pull = math.sqrt(c_sigma * (2 - c_sigma) * mu) * step / np.sqrt(self.variances)
        self.sigma_path = (1 - c_sigma) * self.sigma_path + pull
        length = float(np.linalg.norm(self.sigma_path)) / self._expected_length
        settled = math.sqrt(1 - (1 - c_sigma) ** (2 * self.updates))
        is_steady = length / settled < 1.4 + 2 / (len(step) + 1)
        pull = is_steady * math.sqrt(c_path * (2 - c_path) * mu) * step
        self.variance_path = (1 - c_path) * self.variance_path + pull

        seen = self.variance_path**2 / mu + (1 - 1 / mu) * (self._weights @ steps**2)
        self.variances = (1 - self._c_variance) * self.variances + self._c_variance * seen
        sigma = self.sigma * math.exp(min(1, c_sigma / self._damping * (length - 1)))
        self.sigma = tamed(sigma, math.sqrt(self.variances.max()), self._first_sigma)
