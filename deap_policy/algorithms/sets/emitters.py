"""Where the children of a set come from."""

import random
from collections.abc import Sequence

import numpy as np

from deap_policy.algorithms.strategies.covariance import Gaussian
from deap_policy.support.gaussian import add_noise, draw_seed, standard_noise
from deap_policy.support.states import State
from deap_policy.weights import Individual, layout_of, vector_of

EMITTER_CHILDREN = 30

# Beyond this many weights, a full covariance is learnt too slowly to pay for its updates.
_FULL_COVARIANCE = 64
_LINE_SIGMA = 0.3
_FINEST_SHARE = 0.03


def along_lines(
    parents: Sequence[Individual], elites: Sequence[Individual], sigma: float
) -> np.ndarray:
    """Return the weights of a child of each parent, near the line from that to a random elite.

    Good policies resemble each other, so such lines point where more are to be found. Vassiliades
    and Mouret, "Discovering the Elite Hypervolume by Leveraging Interspecies Correlation". Each
    child draws how fine its noise is, so that no one sigma has to suit the whole search.
    """
    generator, layout, count = (
        np.random.default_rng(draw_seed()),
        layout_of(elites[0]),
        len(parents),
    )
    pairs = [vector_of(each, layout) for each in (*parents, *random.choices(elites, k=count))]
    starts, ends = np.array(pairs, np.float32).reshape(2, count, layout.size)
    noise = standard_noise(starts.size, draw_seed()).reshape(starts.shape)
    noise *= sigma * _FINEST_SHARE ** generator.random((count, 1), np.float32)
    strides = _LINE_SIGMA * generator.standard_normal((count, 1), np.float32)
    return starts + noise + strides * (ends - starts)


def roaming(scouts: Sequence[Individual], count: int, sigma: float) -> np.ndarray:
    """Return the weights of children of random scouts, with the whole of the noise."""
    starts = np.array([vector_of(each) for each in random.choices(scouts, k=count)], np.float32)
    return add_noise(starts.ravel(), sigma, draw_seed()).reshape(starts.shape)


class Emitter:
    """A CMA-ES that climbs towards whatever adds most to a set.

    Once none of its children adds anything, it starts again elsewhere. Fontaine and Nikolaidis,
    "Covariance Matrix Adaptation MAP-Annealing".
    """

    def __init__(self, size: int, sigma: float) -> None:
        self._sigma, self._is_spent = sigma, True
        self._gaussian = self._round(np.zeros(size))

    def ask(self, elite: Individual, count: int = EMITTER_CHILDREN) -> np.ndarray:
        """Return the weights of children: round this elite, if it is time to start again."""
        if self._is_spent:
            self._gaussian = self._round(vector_of(elite))
        return self._gaussian.sample(count)

    def tell(self, vectors: np.ndarray, gains: np.ndarray) -> None:
        """Learn from what each child has added."""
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
        return Gaussian(mean, self._sigma, is_full=len(mean) <= _FULL_COVARIANCE)
