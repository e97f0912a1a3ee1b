"""CMA-ES with a full covariance."""

import math
from collections.abc import Sequence
from dataclasses import replace
from typing import Annotated

from deap_policy.algorithms.generation import best_first
from deap_policy.algorithms.strategies.covariance import Gaussian
from deap_policy.algorithms.strategies.deap_gaussian import DeapGaussian
from deap_policy.algorithms.strategies.strategy import POPULATION, Sigma, Strategy
from deap_policy.support.errors import UsageError, check_count, check_memory, check_positive
from deap_policy.support.states import State
from deap_policy.weights import Individual, layout_of

# The covariance, its factor, a checkpoint's copies, and the temporaries of an update.
_MATRICES = 6
_LEAST_SAMPLES, _MOST_DOUBLINGS = 4, 4

Samples = Annotated[int | None, replace(POPULATION, in_runs=64)]


class CMAES(Strategy):
    """Learns the covariance of good steps, and starts again when it has converged.

        sample mean + sigma * N(0, C)
        mean = a weighted mean of the better half
        C widens along those steps and the mean's path, and narrows along the worse half's steps
        sigma follows the length of the mean's path
        once the samples are all alike, start again with twice as many, up to 16 times the first

    A generation takes time in the square of the parameter count: beyond a few thousand, prefer
    `SeparableCMAES`. Hansen, "The CMA Evolution Strategy: A Tutorial"; Auger and Hansen, "A Restart
    CMA Evolution Strategy With Increasing Population Size". `lambda_` is 4 + 3 ln(parameters) by
    default. After a restart, `centre` stays the best point converged to until samples beat it.

    Attributes:
        gaussian: The distribution that is sampled.
        restarts: How often it has started again.
    """

    STATE = (*Strategy.STATE, "lambda_", "restarts", "_record")

    def __init__(self, centre: Individual, sigma: Sigma = 0.5, lambda_: Samples = None) -> None:
        size = layout_of(centre).size
        check_memory(
            f"The covariance of {size:,} parameters",
            8 * _MATRICES * size**2,
            "use the separable form (SeparableCMAES, sep-cma-es) or a smaller network",
        )
        super().__init__(centre, check_positive("sigma", sigma), population_size(lambda_, size))
        self.gaussian: Gaussian | DeapGaussian = Gaussian(self.mean, self.sigma)
        self._first_mean, self.restarts = self.mean, 0
        self._record: tuple[float, ...] = ()

    def generate(self) -> list[Individual]:
        """Return a new population."""
        return self._individuals(self.gaussian.sample(self.lambda_))

    def update(self, population: Sequence[Individual]) -> None:
        """Learn from a scored population."""
        if len(population) < _LEAST_SAMPLES:
            raise UsageError(f"update needs at least {_LEAST_SAMPLES} individuals of generate.")
        ranked = best_first(population)
        self.gaussian.learn(self._vectors(ranked))
        typical = ranked[len(ranked) // 2].fitness.wvalues
        if typical >= self._record:
            self.mean = self.gaussian.mean
            self._record = typical if self.gaussian.has_converged else ()
        if self.gaussian.has_converged:
            self.restarts += 1
            self.lambda_ *= 2 if self.restarts <= _MOST_DOUBLINGS else 1
            self.gaussian = Gaussian(self._first_mean, self._first_sigma)
        self.sigma = self.gaussian.sigma

    def state_dict(self) -> dict[str, State]:
        """Return all that changes during a run."""
        if isinstance(self.gaussian, DeapGaussian):
            return self.gaussian.state_dict()
        own = {"gaussian": self.gaussian.state_dict(), "first mean": self._first_mean}
        return super().state_dict() | own

    def load_state_dict(self, state: dict[str, State]) -> None:
        """Go back to a state from `state_dict`."""
        if "centroid" in state:
            self.gaussian = DeapGaussian(state, self._first_sigma, self.lambda_)
            self.mean, self.sigma = self.gaussian.mean, self.gaussian.sigma
            return
        super().load_state_dict(state)
        self._first_mean = state["first mean"]
        self.gaussian = Gaussian(self._first_mean, self._first_sigma)
        self.gaussian.load_state_dict(state["gaussian"])


def population_size(lambda_: int | None, parameters: int) -> int:
    """Return the given size, or Hansen's default."""
    if lambda_ is None:
        return int(4 + 3 * math.log(parameters))
    return check_count("lambda_", lambda_, _LEAST_SAMPLES)
