"""Weights stored as the seeds that made them.

The encoding is from Such et al., "Deep Neuroevolution: Genetic Algorithms Are a Competitive
Alternative for Training Deep Neural Networks for Reinforcement Learning".
"""

import struct
import threading
from dataclasses import dataclass

from cachetools import LRUCache

from deap_policy.layout import Layout
from deap_policy.support.gaussian import Vector, add_noise

STEP = struct.Struct("<qf")

# Room for two generations of 20 parents with 4 million parameters each.
CACHE_BYTES = 700 * 2**20
_CACHE_ENTRIES = 2048

_ancestors: LRUCache[tuple[Layout, bytes], Vector] = LRUCache(
    CACHE_BYTES, getsizeof=lambda vector: max(vector.nbytes, CACHE_BYTES // _CACHE_ENTRIES)
)
_lock = threading.Lock()


@dataclass(frozen=True, slots=True)
class Lineage:
    """An initial seed and the mutations since. `np.asarray(lineage)` decodes the weights.

    Attributes:
        layout: The parameters that it decodes to.
        history: Packed (seed, sigma) steps, of which the first draws the initial weights.
    """

    layout: Layout
    history: bytes = b""

    def then(self, seed: int, sigma: float) -> "Lineage":
        """Return the lineage with one more step."""
        return Lineage(self.layout, self.history + STEP.pack(seed, sigma))

    def __array__(self, dtype: object = None, copy: bool | None = None) -> Vector:
        vector = self._decode()
        return vector.copy() if copy else vector

    def _decode(self) -> Vector:
        end = len(self.history)
        with _lock:
            for done in range(end, 0, -STEP.size):
                if (vector := _ancestors.get((self.layout, self.history[:done]))) is not None:
                    break
        if vector is None:
            done, vector = STEP.size, self.layout.initial(STEP.unpack_from(self.history)[0])
        for start in range(done, end, STEP.size):
            # Most children die, so only those that turn out to be parents are worth keeping.
            if start == end - STEP.size and vector.nbytes <= CACHE_BYTES:
                with _lock:
                    _ancestors[self.layout, self.history[:start]] = vector
            seed, sigma = STEP.unpack_from(self.history, start)
            vector = add_noise(vector, sigma, seed)
        return vector
