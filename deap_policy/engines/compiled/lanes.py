"""The memory in which the compiled engine plays many episodes in lock step, one in each lane."""

import math
from typing import NamedTuple

import numpy as np

from deap_policy.compiler.program import LANES, TRAPPED

# The rows that keep count of each lane's episode. The program's table follows them in memory, so
# the compiler can see that the two never overlap, and use vector instructions.
RETURN, DISCOUNTED, REWARD_WEIGHT, STEPS, FAULT, STOPPED, TABLE = range(7)

# Outcomes besides the program's: the network's outputs were not finite; a user's `Dynamics` raised.
FAILED, RAISED = TRAPPED + 1, TRAPPED + 2

# Lanes that play the same weights go through the network together, in groups of up to this many.
GROUP = 4

# The columns of the table of groups; the group's lanes follow from FIRST_LANE.
GROUP_SIZE, GROUP_WEIGHTS, FIRST_LANE = range(3)
GROUP_COLUMNS = FIRST_LANE + GROUP


class Buffers(NamedTuple):
    """The working memory of one thread.

    Attributes:
        sheet: The counting rows and then the program's table, flat.
        sums: [2, row of the observation, lane]: the sums of values and of their squares.
        weights: [slot, packed weight]: the individuals that are playing.
        scratch: For the network's values within a step.
        memory: [lane, value]: what a recurrent network remembers.
        noise: [output, lane]: what is added to the outputs in this step.
        groups: [group, column]: which lanes go through the network together.
        order: The live lanes by episode, so that neighbours share weights, and then the idle ones.
        stopped: The lanes whose episodes have just stopped.
        episode_of: Each lane's episode.
        seed_of: The index of its seed.
        slot_of: Its row of `weights`.
        slot_users: How many lanes use each row of `weights`.
        cursor: Where the kernel left off: live lanes, next episode, and that episode's slot.
    """

    sheet: np.ndarray
    sums: np.ndarray
    weights: np.ndarray
    scratch: np.ndarray
    memory: np.ndarray
    noise: np.ndarray
    groups: np.ndarray
    order: np.ndarray
    stopped: np.ndarray
    episode_of: np.ndarray
    seed_of: np.ndarray
    slot_of: np.ndarray
    slot_users: np.ndarray
    cursor: np.ndarray


class Sizes(NamedTuple):
    """How large the `Buffers` of a program and a network are."""

    lanes: int
    rows: int
    observation: int
    weights: int
    scratch: int
    memory: int
    noise: int

    def allocate(self) -> Buffers:
        """Return new buffers."""
        return Buffers(
            aligned(np.float64, (TABLE + self.rows) * LANES),
            aligned(np.float64, 2, self.observation, LANES),
            aligned(np.float32, self.lanes, self.weights),
            aligned(np.float32, self.scratch),
            aligned(np.float32, LANES, self.memory),
            aligned(np.float32, self.noise, LANES),
            np.zeros((LANES, GROUP_COLUMNS), np.int64),
            *np.zeros((7, LANES), np.int64),
        )


def aligned(dtype: type, *shape: int) -> np.ndarray:
    """Return zeros in which no vector straddles two cache lines."""
    size = math.prod(shape) * np.dtype(dtype).itemsize
    memory = np.zeros(size + 64, np.uint8)
    return memory[-memory.ctypes.data % 64 :][:size].view(dtype).reshape(shape)
