"""CMA-ES with a full covariance, on DEAP's implementation."""

import math
from collections.abc import Sequence
from dataclasses import replace
from typing import Annotated

import numpy as np
from deap import cma

from deap_policy.algorithms.strategies.strategy import (
    POPULATION,
    Sigma,
    Strategy,
)
from deap_policy.support.deap_types import Fitness
from deap_policy.support.errors import check_count, check_memory, check_positive
from deap_policy.support.states import State
from deap_policy.support.threads import one_thread
from deap_policy.weights import Individual, layout_of

_DEAP_STATE = ("centroid", "sigma", "pc", "ps", "C", "diagD", "B", "update_count")

# The covariance, its factors, and the temporaries of an update and a decomposition.
_MATRICES = 10
_WORST_CONDITION = 1e14

# Where only the signs of a policy's outputs matter, larger weights never do worse, and sigma would
# grow until it overflows. Past this spread, any usual activation is saturated anyway.
_WIDEST_SPREAD, _MOST_GROWTH = 10.0, 20.0
_NARROWEST_SPREAD = 1e-12

Samples = Annotated[int | None, replace(POPULATION, in_runs=64)]


class _Sample(np.ndarray):
    """A vector with a fitness, which is what DEAP's strategy takes."""

    fitness: Fitness


class CMAES(Strategy):
    """Learns the covariance of good steps, with `deap.cma.Strategy`.

        sample centre + sigma * N(0, C)
        centre = a weighted mean of the better half
        C learns from those steps and from the centre's path; sigma from the length of that path

    An update takes time in the cube of the parameter count: beyond some hundreds, prefer
    `SeparableCMAES`. Hansen and Ostermeier, "Completely Derandomized Self-Adaptation in Evolution
    Strategies". `lambda_` is 4 + 3 ln(parameters) by default.

    Attributes:
        deap: The `deap.cma.Strategy` inside.
    """

    def __init__(self, centre: Individual, sigma: Sigma = 0.5, lambda_: Samples = None) -> None:
        size = layout_of(centre).size
        check_memory(
            f"The covariance of {size:,} parameters",
            8 * _MATRICES * size**2,
            "use the separable form (SeparableCMAES, sep-cma-es) or a smaller network",
        )
        super().__init__(centre, check_positive("sigma", sigma), population_size(lambda_, size))
        with one_thread():
            self.deap = cma.Strategy(self.mean, self.sigma, lambda_=self.lambda_)

    def generate(self) -> list[Individual]:
        """Return a new population."""
        with one_thread():
            return self._individuals(self.deap.generate(np.asarray))

    def update(self, population: Sequence[Individual]) -> None:
        """Learn from a scored population."""
        samples = [vector.view(_Sample) for vector in self._vectors(population).astype(np.float64)]
        for sample, individual in zip(samples, population, strict=True):
            sample.fitness = individual.fitness
        deap = self.deap
        with one_thread(), np.errstate(invalid="ignore", divide="ignore"):
            deap.update(samples)
        # After long convergence, rounding makes the smallest eigenvalues zero or negative.
        deap.diagD = np.fmax(deap.diagD, np.nanmax(deap.diagD) / math.sqrt(_WORST_CONDITION))
        deap.sigma = tamed(deap.sigma, deap.diagD.max(), self._first_sigma)
        self._follow_deap()

    def state_dict(self) -> dict[str, State]:
        """Return all that changes during a run."""
        return {name: getattr(self.deap, name) for name in _DEAP_STATE}

    def load_state_dict(self, state: dict[str, State]) -> None:
        """Go back to a state from `state_dict`."""
        vars(self.deap).update({name: state[name] for name in _DEAP_STATE})
        self._follow_deap()

    def _follow_deap(self) -> None:
        deap = self.deap
        deap.B = np.ascontiguousarray(deap.B)  # As after a resume: memory order changes rounding.
        deap.BD = deap.B * deap.diagD
        self.mean, self.sigma = deap.centroid, float(deap.sigma)


def tamed(sigma: float, longest_axis: float, first_sigma: float) -> float:
    """Return the nearest sigma that keeps the widest spread of the samples within bounds."""
    widest = max(_WIDEST_SPREAD, _MOST_GROWTH * first_sigma)
    return min(max(sigma, _NARROWEST_SPREAD / longest_axis), widest / longest_axis)


def population_size(lambda_: int | None, parameters: int) -> int:
    """Return the given size, or Hansen's default."""
    return (
        int(4 + 3 * math.log(parameters)) if lambda_ is None else check_count("lambda_", lambda_, 4)
    )
