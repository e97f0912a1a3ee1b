"""The noise of sampled actions. It depends on the seed and the step alone, so all share it."""

import threading

import numpy as np

from deap_policy.policies.actions import ActionDecoder
from deap_policy.policies.actor import noise_generator

_FIRST_STEPS = 128

# An episode that needs more draws than this is played in Gymnasium, which keeps none.
_MOST_DRAWS = 2**20


class NoiseTape:
    """What is added to the outputs in the episodes of some seeds, drawn as far as is needed.

    Attributes:
        values: [seed, step, output].
        most_steps: The length that it may grow to.
    """

    def __init__(self, decoder: ActionDecoder, strength: float, seeds: tuple[int, ...]) -> None:
        self._decoder, self._strength = decoder, strength
        self._generators = [noise_generator(seed) for seed in seeds]
        self._lock = threading.Lock()
        self.values = np.empty((len(seeds), 0, decoder.size), np.float32)
        self.most_steps = _MOST_DRAWS // decoder.size + 1

    def extend(self, short: np.ndarray) -> None:
        """Make `values` longer than `short`, unless another thread has."""
        with self._lock:
            if self.values is short:
                steps = max(_FIRST_STEPS, short.shape[1])
                more = [self._decoder.draw_noise(each, steps) for each in self._generators]
                self.values = np.concatenate([short, self._strength * np.array(more)], axis=1)
