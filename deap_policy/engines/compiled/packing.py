"""A network as the compiled code sees it: its layers, and the order in which it reads weights."""

from collections.abc import Mapping, Sequence
from typing import NamedTuple

import numpy as np

from deap_policy.engines.compiled.encoding import Encoding
from deap_policy.engines.interface import Unsuitable
from deap_policy.policies.networks.interface import Network
from deap_policy.policies.networks.mlp import MLP
from deap_policy.policies.networks.recurrent import GATES, RNN
from deap_policy.support.machine_code import WIDTH

PADDING = -1

# More outputs than this would not stay in registers.
_FEW_OUTPUTS = 8


class Matrix(NamedTuple):
    """A row of biases and then one row for each input, across `width` padded units.

    In the first layer, `inputs` counts the plain numbers, and the one-hot inputs' rows follow.
    """

    start: int
    inputs: int
    width: int


class Layer(NamedTuple):
    """A layer whose vectors run across its units.

    Attributes:
        kind: Its activation, or its kind of recurrent cell.
        units: Its outputs.
        matrix: The weights on its inputs. A cell's gates lie side by side, each padded.
        feedback: A cell's weights on its own last outputs.
        memory: Where a cell's outputs lie in a lane's memory. An LSTM's cell state follows them.
    """

    kind: str
    units: int
    matrix: Matrix
    feedback: Matrix | None = None
    memory: int = 0


class Head(NamedTuple):
    """An output layer of a few units, whose vectors run across its inputs instead.

    It has one row for each output, and then for each output a vector that starts with its bias.
    """

    start: int
    inputs: int


class Plan(NamedTuple):
    """The form of a network.

    Attributes:
        layers: All layers, but for the head.
        head: The output layer, unless that is the last of `layers`.
        outputs: How many outputs there are.
        activation: What is applied to the outputs.
        memory: How many numbers a lane remembers from step to step.
    """

    layers: tuple[Layer, ...]
    head: Head | None
    outputs: int
    activation: str
    memory: int


def padded(width: int) -> int:
    """Round a width up to whole vectors."""
    return -(-width // WIDTH) * WIDTH


def pack(network: Network, encoding: Encoding) -> tuple[Plan, np.ndarray]:
    """Return a network's plan, and each packed weight's index in the genome, or `PADDING`."""
    if not isinstance(network, MLP | RNN):
        raise Unsuitable("the network is not an MLP, GRU or LSTM on the CPU")
    packer = _Packer(network.layout.split(np.arange(network.layout.size)), encoding)  # type: ignore[arg-type]
    if isinstance(network, MLP):
        *hidden, last = network.layers
        for layer in hidden:
            packer.add_dense(layer.name, layer.activation)
        return packer.finish(last.name, last.activation)
    for depth in range(len(network.widths) - 2):
        packer.add_cell(f"cells.{depth}", network.kind)
    return packer.finish("head", "none")


class _Packer:
    def __init__(self, indices: Mapping[str, np.ndarray], encoding: Encoding) -> None:
        self.indices, self.encoding = indices, encoding
        self.layers: list[Layer] = []
        self.blocks: list[np.ndarray] = []
        self.memory = 0

    def add_dense(self, name: str, activation: str) -> None:
        weight, bias = self._parameters(name)
        self.layers.append(Layer(activation, len(bias), self._matrix(weight, bias, gates=1)))

    def add_cell(self, name: str, kind: str) -> None:
        matrix = self._matrix(*self._parameters(name, "_ih"), GATES[kind])
        weight, bias = self._parameters(name, "_hh")
        units, feedback = weight.shape[1], self._matrix(weight, bias, GATES[kind])
        self.layers.append(Layer(kind, units, matrix, feedback, self.memory))
        self.memory += padded(units) * (2 if kind == "lstm" else 1)

    def finish(self, name: str, activation: str) -> tuple[Plan, np.ndarray]:
        weight, bias = self._parameters(name)
        head = None
        if len(bias) > _FEW_OUTPUTS or (not self.layers and len(self.encoding.choices)):
            self.add_dense(name, "none")
        else:
            start = self._append([_pad(weight), _pad(bias[:, None])])
            head = Head(start, weight.shape[1])
        plan = Plan(tuple(self.layers), head, len(bias), activation, self.memory)
        return plan, np.concatenate(self.blocks).astype(np.int32)

    def _parameters(self, name: str, suffix: str = "") -> tuple[np.ndarray, np.ndarray]:
        weight = self.indices[f"{name}.weight{suffix}"]
        return weight, self.indices.get(f"{name}.bias{suffix}", np.full(len(weight), PADDING))

    def _matrix(self, weight: np.ndarray, bias: np.ndarray, gates: int) -> Matrix:
        rows, inputs = weight.T, weight.shape[1]
        if not self.blocks:
            numbers = self.encoding.first_input[self.encoding.numbers]
            rows, inputs = rows[np.r_[numbers, self.encoding.one_hot_inputs]], len(numbers)
        by_gate = np.vstack([bias, rows]).reshape(-1, len(bias) // gates)
        # Spare units repeat the last: with zeros, an infinite input would make them NaN.
        block = by_gate[:, np.minimum(np.arange(padded(by_gate.shape[1])), by_gate.shape[1] - 1)]
        return Matrix(self._append([block]), inputs, gates * block.shape[1])

    def _append(self, blocks: Sequence[np.ndarray]) -> int:
        start = sum(map(len, self.blocks))
        self.blocks += [block.ravel() for block in blocks]
        return start


def _pad(rows: np.ndarray) -> np.ndarray:
    width = rows.shape[1]
    return np.pad(rows, ((0, 0), (0, padded(width) - width)), constant_values=PADDING)
