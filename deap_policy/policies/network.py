"""What the rest of the library asks of a network."""

from typing import Any, Protocol

import numpy as np

from deap_policy.layout import Layout
from deap_policy.support.gaussian import Vector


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

    def draw(self, sigma: float, seed: int) -> Vector:
        """Return the initial weights of a seed. A parameter with no rule gets noise of `sigma`."""

    def runner(self, most_slots: int) -> Runner:
        """Return a runner with as many slots as suit it, up to `most_slots`."""

    def module(self, weights: Vector) -> Any:
        """Return a new `nn.Module` with these weights, which takes flattened observations."""

    def describe(self) -> dict[str, Any]:
        """Return what a policy file needs to build the network again."""
