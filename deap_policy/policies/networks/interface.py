"""What the rest of the library asks of a network."""

from collections.abc import Mapping
from typing import TYPE_CHECKING, Protocol

import numpy as np
from numpy.typing import ArrayLike

from deap_policy.layout import Layout
from deap_policy.policies.spaces import Description
from deap_policy.support.errors import UsageError
from deap_policy.support.gaussian import Vector

if TYPE_CHECKING:
    from torch import nn


class Runner(Protocol):
    """Runs a network for several episodes at once, each in a slot with weights of its own.

    The outputs of a slot never depend on what the other slots hold, even in their rounding.
    """

    slots: int

    def load(self, slot: int, weights: Vector) -> None:
        """Start an episode in a slot."""

    def forward(self, inputs: np.ndarray, live: np.ndarray) -> np.ndarray:
        """Take one row of inputs per slot, and return one row of outputs per slot in `live`."""


class Network(Protocol):
    """The form of a network, without its evolved weights."""

    @property
    def layout(self) -> Layout:
        """The parameters that evolve."""

    @property
    def is_recurrent(self) -> bool:
        """Whether its module takes a state after the inputs, and returns (outputs, state)."""

    def draw(self, sigma: float, seed: int) -> Vector:
        """Return the initial weights of a seed. A parameter with no rule gets noise of `sigma`."""

    def runner(self, most_slots: int) -> Runner:
        """Return a runner with as many slots as suit it, up to `most_slots`."""

    def module(self, weights: Vector | None) -> "nn.Module":
        """Return a new module with these weights, which takes a batch of flattened observations."""

    def describe(self) -> Description:
        """Return what a policy file needs to build the network again."""

    def constants(self) -> Mapping[str, ArrayLike]:
        """Return the tensors that do not evolve: buffers and frozen parameters."""
        return {}

    def load_constants(self, state: Mapping[str, ArrayLike]) -> None:
        """Take from a `state_dict` the tensors that do not evolve."""
        if extra := state.keys() - self.layout.shapes.keys():
            raise UsageError(
                f"The weights have {sorted(extra)} too many: use the network that they came from."
            )
