"""The built-in GRU and LSTM, which run without torch."""

import math
from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property
from itertools import pairwise
from typing import TYPE_CHECKING

import numpy as np

from deap_policy.layout import Layout, layout_for
from deap_policy.policies.networks.interface import Network
from deap_policy.policies.spaces import Description
from deap_policy.support.gaussian import Vector
from deap_policy.support.jit import kernel

if TYPE_CHECKING:
    from torch import nn

GATES = {"gru": 3, "lstm": 4}


@dataclass(frozen=True)
class RNN(Network):
    """One of torch's `GRUCell`s or `LSTMCell`s for each hidden width, and a linear head.

    Attributes:
        kind: `"gru"` or `"lstm"`.
        widths: The inputs, each cell's width, and the outputs.
    """

    kind: str
    widths: tuple[int, ...]
    is_recurrent = True

    @cached_property
    def layout(self) -> Layout:
        """The parameters that evolve, named and ordered as torch has them."""
        return layout_for(tuple((name, shape) for name, shape, _ in self._parameters()))

    def connects(self, inputs: int, outputs: int) -> bool:
        """Say whether the layers lead from this many inputs to this many outputs."""
        return len(self.widths) > 2 and (self.widths[0], self.widths[-1]) == (inputs, outputs)

    def draw(self, sigma: float, seed: int) -> Vector:
        """Draw initial weights by torch's rule: uniform within 1 / sqrt(hidden width)."""
        bounds = [np.full(math.prod(shape), width**-0.5) for _, shape, width in self._parameters()]
        draws = np.random.default_rng(seed).uniform(-1, 1, self.layout.size)
        return (draws * np.concatenate(bounds)).astype(np.float32)

    def runner(self, most_slots: int) -> "RNNRunner":
        """Return a runner with a few slots: its calls are so cheap that more would gain nothing."""
        return RNNRunner(self, min(most_slots, 8))

    def module(self, weights: Vector | None) -> "nn.Module":
        """Return the equivalent torch module."""
        from deap_policy.policies.networks.modules import Recurrent, built

        return built(Recurrent, self.kind, self.widths, layout=self.layout, weights=weights)

    def describe(self) -> Description:
        """Return the kind and the widths."""
        return {"kind": self.kind, "widths": list(self.widths)}

    def __str__(self) -> str:
        return self.kind.upper()

    def _parameters(self) -> Iterator[tuple[str, tuple[int, ...], int]]:
        """Yield each parameter's name and shape, and the hidden width that it belongs to."""
        for index, (inputs, width) in enumerate(pairwise(self.widths[:-1])):
            rows = GATES[self.kind] * width
            yield f"cells.{index}.weight_ih", (rows, inputs), width
            yield f"cells.{index}.weight_hh", (rows, width), width
            yield f"cells.{index}.bias_ih", (rows,), width
            yield f"cells.{index}.bias_hh", (rows,), width
        width, outputs = self.widths[-2:]
        yield "head.weight", (outputs, width), width
        yield "head.bias", (outputs,), width


class RNNRunner:
    """Runs every slot's cells in one compiled call."""

    def __init__(self, rnn: RNN, slots: int) -> None:
        self.slots = slots
        self._gates, self._widths = GATES[rnn.kind], np.array(rnn.widths)
        hidden = rnn.widths[1:-1]
        self._weights = np.empty((slots, rnn.layout.size), np.float32)
        # [slot, cell, the hidden state or an LSTM's memory, unit]
        self._states = np.zeros((slots, len(hidden), 2, max(hidden)), np.float32)
        self._outputs = np.empty((slots, rnn.widths[-1]), np.float32)

    def load(self, slot: int, weights: Vector) -> None:
        """Start an episode in a slot."""
        self._weights[slot], self._states[slot] = weights, 0

    def forward(self, inputs: np.ndarray, live: np.ndarray) -> np.ndarray:
        """Return the outputs of the live slots, valid until the next call."""
        outputs = self._outputs
        _forward(self._weights, self._widths, self._gates, self._states, inputs, live, outputs)
        return outputs[: len(live)]


@kernel(fastmath={"reassoc", "contract"})
def _affine(matrix: Vector, bias: Vector, values: Vector, results: Vector) -> None:
    for unit in range(len(results)):
        total = bias[unit]
        for k in range(len(values)):
            total += matrix[np.uint64(unit * len(values) + k)] * values[k]
        results[unit] = total


@kernel()
def _sigmoid(value: float) -> float:
    return 1 / (1 + math.exp(-max(value, -80)))


@kernel()
def _forward(
    weights: np.ndarray,
    widths: np.ndarray,
    gates: int,
    states: np.ndarray,
    inputs: np.ndarray,
    live: np.ndarray,
    outputs: np.ndarray,
) -> None:
    from_inputs = np.empty(gates * states.shape[3], np.float32)
    from_state = np.empty_like(from_inputs)
    for row, slot in enumerate(live):
        values, rest = inputs[slot], weights[slot]
        for cell in range(len(widths) - 2):
            width = widths[cell + 1]
            hidden, memory = states[slot, cell, 0, :width], states[slot, cell, 1, :width]
            rows = gates * width
            biases = rest[rows * (len(values) + width) :]
            x, h = from_inputs[:rows], from_state[:rows]
            _affine(rest, biases, values, x)
            _affine(rest[rows * len(values) :], biases[rows:], hidden, h)
            for unit in range(width):
                second, third = width + unit, 2 * width + unit
                first_gate = _sigmoid(x[unit] + h[unit])
                second_gate = _sigmoid(x[second] + h[second])
                if gates == 3:  # The GRU's gates reset and update.
                    new = math.tanh(x[third] + first_gate * h[third])
                    hidden[unit] = new + second_gate * (hidden[unit] - new)
                else:  # The LSTM's let in, forget and let out.
                    new, fourth = math.tanh(x[third] + h[third]), 3 * width + unit
                    memory[unit] = second_gate * memory[unit] + first_gate * new
                    hidden[unit] = _sigmoid(x[fourth] + h[fourth]) * math.tanh(memory[unit])
            values, rest = hidden, biases[2 * rows :]
        _affine(rest, rest[len(values) * widths[-1] :], values, outputs[row])
