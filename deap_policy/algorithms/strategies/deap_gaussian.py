"""The distribution of a CMA-ES run that release 0.1.0 began, which must go on as it began."""

import math

import numpy as np
from deap import cma

from deap_policy.algorithms.strategies.covariance import tamed
from deap_policy.support.states import State
from deap_policy.support.threads import one_thread

_STATE = ("centroid", "sigma", "pc", "ps", "C", "diagD", "B", "update_count")
_WORST_CONDITION = 1e14


class _Sample(np.ndarray):
    """A vector with something to sort by, which is what DEAP's strategy takes."""

    fitness: int


class DeapGaussian:
    """A `deap.cma.Strategy` in a stored state, with the methods of a `Gaussian`."""

    has_converged = False

    def __init__(self, state: dict[str, State], first_sigma: float, samples: int) -> None:
        self._deap = cma.Strategy(state["centroid"], first_sigma, lambda_=samples)
        self._deap.__dict__.update({name: state[name] for name in _STATE})
        self._first_sigma = first_sigma
        self._follow_deap()

    @one_thread()
    def sample(self, count: int) -> np.ndarray:
        """Return new samples as rows."""
        return np.array(self._deap.generate(np.asarray))

    @one_thread()
    def learn(self, ranked: np.ndarray) -> None:
        """Learn from samples, as rows from the best to the worst."""
        deap, samples = self._deap, [row.view(_Sample) for row in ranked.astype(np.float64)]
        for rank, sample in enumerate(samples):
            sample.fitness = -rank
        with np.errstate(invalid="ignore", divide="ignore"):
            deap.update(samples)
        # After long convergence, rounding makes the smallest eigenvalues zero or negative.
        deap.diagD = np.fmax(deap.diagD, np.nanmax(deap.diagD) / math.sqrt(_WORST_CONDITION))
        deap.sigma = tamed(deap.sigma, deap.diagD.max(), self._first_sigma)
        self._follow_deap()

    def state_dict(self) -> dict[str, State]:
        """Return all that changes during a run."""
        return {name: getattr(self._deap, name) for name in _STATE}

    def _follow_deap(self) -> None:
        deap = self._deap
        deap.B = np.ascontiguousarray(deap.B)  # As after a resume: memory order changes rounding.
        deap.BD = deap.B * deap.diagD
        self.mean, self.sigma = deap.centroid, float(deap.sigma)
