"""The table on which the compiled engine steps many episodes in lock step.

Each column, or lane, holds one episode in float64. The fixed rows below are followed by those of
the observation, the action and the state.
"""

from typing import Any, NamedTuple

import numpy as np

LANES = 32

LIVE, ENDED, RETURN, DISCOUNTED, REWARD_WEIGHT, STEPS, OBSERVATION = range(7)

# Lanes that play the same weights go through the network together, in groups of up to this many.
GROUP = 4

# The columns of the table of groups; the group's lanes follow from FIRST_LANE.
GROUP_SIZE, GROUP_WEIGHTS, FIRST_LANE = range(3)
GROUP_COLUMNS = FIRST_LANE + GROUP


class Rows(NamedTuple):
    """Where the rows that depend on the environment start, and how many there are in all."""

    action: int
    state: int
    total: int

    @classmethod
    def of(cls, observations: int, actions: int, states: int) -> "Rows":
        """Return the rows for these numbers of observation, action and state values."""
        action = OBSERVATION + observations
        return cls(action, action + actions, action + actions + states)


def start_column(rows: int, observation: Any, state: Any) -> np.ndarray:
    """Return a lane's column at the start of an episode."""
    column = np.zeros(rows)
    column[LIVE] = column[REWARD_WEIGHT] = 1
    column[OBSERVATION : OBSERVATION + len(observation)] = observation
    column[rows - len(state) :] = state
    return column
