"""Where the children of MAP-Elites come from."""

import random
from collections.abc import Sequence

import numpy as np

from deap_policy.algorithms.strategies.covariance import Gaussian
from deap_policy.support.gaussian import draw_seed, standard_noise
from deap_policy.support.states import State
from deap_policy.weights import Individual, layout_of, vector_of

EMITTER_CHILDREN = 30

# Beyond this many weights, a full covariance is learnt too slowly to pay for its updates.
_FULL_COVARIANCE = 64
_LINE_SIGMA = 0.5
_FINEST_SHARE = 0.03
_RESTART_SHARE = 1.0


def along_lines(elites: Sequence[Individual], count: int, sigma: float) -> np.ndarray:
    """Return the weights of children, each near the line from one random elite to another.

    Good policies resemble each other, so such lines point where more are to be found. Vassiliades
    and Mouret, "Discovering the Elite Hypervolume by Leveraging Interspecies Correlation". Each
    child draws how fine its noise is, so that no one sigma has to suit the whole search.
    """
    generator, layout = np.random.default_rng(draw_seed()), layout_of(elites[0])
    drawn = generator.integers(len(elites), size=2 * count).tolist()
    vectors = np.array([vector_of(elites[index], layout) for index in drawn], np.float32)
    parents, others = vectors.reshape(2, count, layout.size)
    noise = standard_noise(parents.size, draw_seed()).reshape(parents.shape)
    noise *= sigma * _FINEST_SHARE ** generator.random((count, 1), np.float32)
    strides = _LINE_SIGMA * generator.standard_normal((count, 1), np.float32)
    return parents + noise + strides * (others - parents)


class Emitter:
    """A CMA-ES that climbs towards whatever adds most to the archive.

    Once none of its children adds anything, it starts again from a random elite. Fontaine and
    Nikolaidis, "Covariance Matrix Adaptation MAP-Annealing".
    """

    def __init__(self, size: int, sigma: float) -> None:
        self._sigma, self._is_spent = sigma, True
        self._gaussian = self._round(np.zeros(size))

    def ask(self, elites: Sequence[Individual]) -> np.ndarray:
        """Return the weights of children."""
        if self._is_spent:
            self._gaussian = self._round(vector_of(random.choice(elites)))
        return self._gaussian.sample(EMITTER_CHILDREN)

    def tell(self, vectors: np.ndarray, gains: np.ndarray) -> None:
        """Learn from what each child added to the archive."""
        self._is_spent = not gains.max() > 0
        if not self._is_spent:
            self._gaussian.learn(vectors[np.argsort(-gains, kind="stable")])
            self._is_spent = self._gaussian.has_converged

    def state_dict(self) -> dict[str, State]:
        """Return all that changes during a run."""
        return {"is_spent": self._is_spent, "gaussian": self._gaussian.state_dict()}

    def load_state_dict(self, state: dict[str, State]) -> None:
        """Go back to a state from `state_dict`."""
        self._is_spent = state["is_spent"]
        self._gaussian.load_state_dict(state["gaussian"])

    def _round(self, mean: np.ndarray) -> Gaussian:
        return Gaussian(mean, self._sigma * _RESTART_SHARE, is_full=len(mean) <= _FULL_COVARIANCE)
