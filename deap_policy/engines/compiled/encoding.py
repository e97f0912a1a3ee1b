"""How observations and actions lie in the rows of a lane, and how a network reads them.

A lane holds a choice among categories as one number. The network sees it one-hot, as from
`gymnasium.spaces.flatten`, but computes it by looking up one row of weights.
"""

import math
from collections.abc import Iterator, Sequence
from typing import NamedTuple

import numpy as np
from gymnasium import spaces

from deap_policy.engines.interface import Unsuitable
from deap_policy.policies.spaces import Observation, Space


class Encoding(NamedTuple):
    """The meaning of each row of an observation.

    Attributes:
        first_input: The row's input in the flattened observation, or the first of its inputs.
        categories: How many categories the row chooses among; 0 if it is a plain number.
        lowest: The value that stands for the first category.
    """

    first_input: np.ndarray
    categories: np.ndarray
    lowest: np.ndarray

    @property
    def numbers(self) -> np.ndarray:
        """The rows that are plain numbers."""
        return np.flatnonzero(self.categories == 0)

    @property
    def choices(self) -> np.ndarray:
        """The rows that choose among categories."""
        return np.flatnonzero(self.categories)

    @property
    def one_hot_inputs(self) -> np.ndarray:
        """The inputs that stand for categories."""
        return np.flatnonzero(np.repeat(self.categories, np.maximum(self.categories, 1)))


def encoding_of(space: Space) -> Encoding:
    """Return the encoding of an observation space."""
    categories, lowest = np.array(list(_rows(space)), np.int64).T.copy()
    widths = np.maximum(categories, 1)
    return Encoding(np.cumsum(widths) - widths, categories, lowest)


def _rows(space: Space) -> Iterator[tuple[int, int]]:
    match space:
        case spaces.Box() | spaces.MultiBinary():
            yield from [(0, 0)] * math.prod(space.shape)
        case spaces.Discrete():
            yield int(space.n), int(space.start)
        case spaces.MultiDiscrete():
            yield from zip(space.nvec.ravel().tolist(), space.start.ravel().tolist(), strict=True)
        case spaces.Tuple() | spaces.Dict():
            for part in space.values() if isinstance(space, spaces.Dict) else space:
                yield from _rows(part)
        case _:
            raise Unsuitable(f"the observation has a part of the space {type(space).__name__}")


def values_in(
    space: Space, example: Observation, rows: Iterator[np.ndarray]
) -> Sequence[Observation]:
    """Return the observations in rows that run across episodes, with the types of an example."""
    match space:
        case spaces.Dict():
            parts = [values_in(part, example[key], rows) for key, part in space.items()]
            return [dict(zip(space, values, strict=True)) for values in zip(*parts, strict=True)]
        case spaces.Tuple():
            parts = [values_in(*pair, rows) for pair in zip(space, example, strict=True)]
            return list(zip(*parts, strict=True))
    like = np.asarray(example)
    values = np.stack([next(rows) for _ in range(like.size)], 1).astype(like.dtype)
    values = values.reshape(-1, *like.shape)
    return list(values) if isinstance(example, np.ndarray | np.generic) else values.tolist()
