"""What the compiler hands to an engine: a function that steps a table of episodes.

The table is a C-ordered float64 array of `Rows.total` rows and `LANES` columns. Each column, or
lane, holds one episode. To play one, copy `Start.column` into a lane, and then write an action and
call `Program.address` until `OUTCOME` is no longer `RUNNING`.
"""

from typing import NamedTuple, Protocol

import numpy as np

from deap_policy.environments.making import Env

LANES = 32

# The first rows. A lane whose `LIVE` is 0 is idle: its state stays, and its outcome is `RUNNING`.
LIVE, REWARD, OUTCOME, OBSERVATION = range(4)

# A trapped lane met something that only Python can do. Its episode is to be played in Gymnasium.
RUNNING, ENDED, TRAPPED = range(3)


class Unsupported(Exception):
    """A step cannot be compiled. The message is one clause, with the file and line."""


class Misfit(Exception):
    """An instance is in a state that the program was not derived for. The message says where."""


class Rows(NamedTuple):
    """Where the rows that depend on the environment start, and how many there are in all.

    The observation and the action have one row for each number in each simple part of their
    space, in the order of `gymnasium.spaces.flatten`. A Discrete is its value, never one-hot. An
    observation of float32 is yet to be rounded.
    """

    action: int
    state: int
    total: int


class Start(NamedTuple):
    """A live lane's column, and the memory that it points to, which must outlive the episode."""

    column: np.ndarray
    memory: tuple[object, ...] = ()


class Workspace(NamedTuple):
    """What the lanes of one table keep outside it, such as generators. One for each thread."""

    address: int
    memory: tuple[object, ...] = ()


class Program(Protocol):
    """One environment's step, compiled.

    Attributes:
        rows: The layout of the table.
        address: Of the C function `int64 step(double *table, void *workspace)`, which steps each
            live lane once, needs no GIL, and returns 0 if every outcome is `RUNNING`.
        lanes: How many lanes, from the first, may be live. Fewer than `LANES` for a simulator.
        cost: The seconds that one lane's step takes, roughly. It is worked out, never timed.
        draws: Whether the step draws random numbers.
        draws_globally: Whether it draws any from `random` or `np.random`.
        names: What each row of the state holds, for messages.
    """

    rows: Rows
    address: int
    lanes: int
    cost: float
    draws: bool
    draws_globally: bool
    names: dict[int, str]

    def workspace(self) -> Workspace:
        """Return new memory for the lanes of one table."""

    def capture(self, env: Env, observation: object) -> Start:
        """Return a lane that goes on as the instance would, or raise `Misfit`.

        The global generators are read as they are now. Nothing is changed or kept of `env`.
        """

    def state(self, env: Env) -> np.ndarray:
        """Return what a lane that had followed the instance would hold, or raise `Misfit`.

        The column is NaN in all rows but the numbers of the state. An audit compares those and
        then copies them into its lane, whose generators run on, so that a missed draw shows.
        """

    def info(self, column: np.ndarray) -> dict[str, object]:
        """Return the `info` of a lane's last step, if the program was derived to keep it."""

    def explain(self, column: np.ndarray) -> str:
        """Say in one clause, with file and line, why a lane is trapped."""
