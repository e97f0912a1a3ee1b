"""Multi-layer perceptrons, which run without torch."""

from collections.abc import Sequence
from dataclasses import asdict, astuple, dataclass
from functools import cached_property
from typing import TYPE_CHECKING

import numpy as np

from deap_policy.layout import Layout, layout_for
from deap_policy.policies.networks.interface import Network
from deap_policy.policies.spaces import Description
from deap_policy.support.gaussian import Vector
from deap_policy.support.jit import kernel

if TYPE_CHECKING:
    from torch import nn

ACTIVATIONS = ("none", "relu", "tanh")
_RELU, _TANH = 1, 2


@dataclass(frozen=True)
class Dense:
    """A linear layer and the activation after it."""

    name: str
    inputs: int
    outputs: int
    activation: str
    bias: bool = True


@dataclass(frozen=True)
class MLP(Network):
    """A chain of dense layers, with parameters named as in the equivalent `nn.Sequential`."""

    layers: tuple[Dense, ...]
    is_recurrent = False

    @classmethod
    def of(cls, widths: Sequence[int], activation: str) -> "MLP":
        """Return the MLP with these widths, from inputs to outputs."""
        last = len(widths) - 2
        return cls(
            tuple(
                Dense(str(2 * i), widths[i], widths[i + 1], "none" if i == last else activation)
                for i in range(last + 1)
            )
        )

    @cached_property
    def layout(self) -> Layout:
        """The parameters that evolve."""
        shapes: list[tuple[str, tuple[int, ...]]] = []
        for layer in self.layers:
            shapes.append((f"{layer.name}.weight", (layer.outputs, layer.inputs)))
            if layer.bias:
                shapes.append((f"{layer.name}.bias", (layer.outputs,)))
        return layout_for(tuple(shapes))

    def connects(self, inputs: int, outputs: int) -> bool:
        """Say whether the layers lead from this many inputs to this many outputs."""
        given = [inputs, *(layer.outputs for layer in self.layers)]
        return given == [*(layer.inputs for layer in self.layers), outputs]

    def draw(self, sigma: float, seed: int) -> Vector:
        """Draw initial weights from N(0, 1 / fan-in), with biases of 0."""
        return self.layout.initial(seed)

    def runner(self, most_slots: int) -> "MLPRunner":
        """Return a runner with a few slots: its calls are so cheap that more would gain nothing."""
        return MLPRunner(self, min(most_slots, 8))

    def module(self, weights: Vector | None) -> "nn.Module":
        """Return the equivalent `nn.Sequential`."""
        from deap_policy.policies.networks.modules import built, dense_layers

        layers = [astuple(layer) for layer in self.layers]
        return built(dense_layers, layers, layout=self.layout, weights=weights)

    def describe(self) -> Description:
        """Return the layers as plain data."""
        return {"kind": "mlp", "layers": [asdict(layer) for layer in self.layers]}

    def __str__(self) -> str:
        widths = [self.layers[0].inputs, *(layer.outputs for layer in self.layers)]
        activations = sorted({layer.activation for layer in self.layers} - {"none"})
        return " ".join(["MLP", "-".join(map(str, widths)), *activations])


class MLPRunner:
    """Runs every slot's MLP in one compiled call."""

    def __init__(self, mlp: MLP, slots: int) -> None:
        self.slots = slots
        self._weights = np.empty((slots, mlp.layout.size), np.float32)
        self._layers = np.array(
            [(x.inputs, x.outputs, x.bias, ACTIVATIONS.index(x.activation)) for x in mlp.layers]
        )
        self._scratch = np.empty((2, self._layers[:, :2].max()), np.float32)
        self._outputs = np.empty((slots, mlp.layers[-1].outputs), np.float32)

    def load(self, slot: int, weights: Vector) -> None:
        """Start an episode in a slot."""
        self._weights[slot] = weights

    def forward(self, inputs: np.ndarray, live: np.ndarray) -> np.ndarray:
        """Return the outputs of the live slots, valid until the next call."""
        _forward(self._weights, self._layers, inputs, live, self._scratch, self._outputs)
        return self._outputs[: len(live)]


@kernel(fastmath={"reassoc", "contract"})
def _forward(
    weights: np.ndarray,
    layers: np.ndarray,
    inputs: np.ndarray,
    live: np.ndarray,
    scratch: np.ndarray,
    outputs: np.ndarray,
) -> None:
    for row, slot in enumerate(live):
        values, start = inputs[slot], 0
        for index in range(len(layers)):
            fan_in, width, has_bias, activation = layers[index]
            result = outputs[row] if index == len(layers) - 1 else scratch[index % 2]
            matrix = weights[slot, start:]
            for unit in range(width):
                total = matrix[width * fan_in + unit] if has_bias else np.float32(0)
                for k in range(fan_in):
                    # An unsigned index spares the test for wrap-around, which blocks vector code.
                    total += matrix[np.uint64(unit * fan_in + k)] * values[k]
                if activation == _RELU:
                    total = np.float32(0) if total < 0 else total
                elif activation == _TANH:
                    total = np.tanh(total)
                result[unit] = total
            values, start = result, start + width * (fan_in + has_bias)
