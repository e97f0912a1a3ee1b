"""The built-in networks as torch modules."""

import math
from collections import OrderedDict
from collections.abc import Callable, Iterable, Sequence
from itertools import pairwise

import torch
from torch import Tensor, nn

from deap_policy.layout import Layout
from deap_policy.support.gaussian import Vector

States = tuple[Tensor | tuple[Tensor, Tensor], ...]

ACTIVATIONS: dict[str, type[nn.Module]] = {"relu": nn.ReLU, "tanh": nn.Tanh}

# Filters, kernel size and stride of each convolution.
_SUCH = ((32, 8, 4), (64, 4, 2), (64, 3, 1))
_SMALL = ((8, 4, 2), (16, 4, 2))
_LARGE_PICTURE = ((16, 8, 4), (32, 4, 2))


class Recurrent(nn.Module):
    """GRU or LSTM cells, one for each hidden width, and a linear head."""

    def __init__(self, kind: str, widths: Sequence[int]) -> None:
        super().__init__()
        cell = {"gru": nn.GRUCell, "lstm": nn.LSTMCell}[kind]
        self.cells = nn.ModuleList(map(cell, widths[:-2], widths[1:-1]))
        self.head = nn.Linear(widths[-2], widths[-1])

    def forward(self, values: Tensor, state: States | None = None) -> tuple[Tensor, States]:
        """Return the outputs and the state for the next step."""
        states = []
        for cell, before in zip(self.cells, state or [None] * len(self.cells), strict=True):
            states.append(after := cell(values, before))
            values = after[0] if isinstance(after, tuple) else after
        return self.head(values), tuple(states)


class Convolutional(nn.Module):
    """Convolutions with "same" padding, then dense layers.

    Args:
        kind: `"cnn"`, sized to the picture, or `"cnn-such"`.
        shape: The shape of a picture. Channels are the first or last axis, whichever is shorter.
        widths: The widths of the dense layers, outputs included.
        activation: `"relu"` or `"tanh"`.
        brightest: The pixel value that the first convolution sees as 1.
    """

    def __init__(
        self,
        kind: str,
        shape: Sequence[int],
        widths: Sequence[int],
        activation: str,
        brightest: int,
    ) -> None:
        super().__init__()
        self.brightest = brightest
        self.channels_last = len(shape) == 3 and shape[2] < shape[0]
        self.shape = tuple(shape) if len(shape) == 3 else (1, *shape)
        channels, *sides = (shape[2], *shape[:2]) if self.channels_last else self.shape
        plan = _SUCH if kind == "cnn-such" else _LARGE_PICTURE if min(sides) > 40 else _SMALL
        layers: list[nn.Module] = []
        for filters, size, stride in plan:
            rows, columns = (max(size - (side % stride or stride), 0) for side in sides)
            padding = (columns // 2, columns - columns // 2, rows // 2, rows - rows // 2)
            convolution = nn.Conv2d(channels, filters, size, stride)
            layers += [nn.ZeroPad2d(padding), convolution, ACTIVATIONS[activation]()]
            channels, sides = filters, [math.ceil(side / stride) for side in sides]
        self.features = nn.Sequential(*layers, nn.Flatten())
        self.head = dense_layers(
            (str(2 * i), inputs, outputs, activation if i < len(widths) - 1 else "none", True)
            for i, (inputs, outputs) in enumerate(pairwise([channels * math.prod(sides), *widths]))
        )

    def forward(self, pictures: Tensor) -> Tensor:
        """Return the outputs for a batch of pictures."""
        pictures = pictures.reshape(-1, *self.shape) / self.brightest
        outputs: Tensor = self.head(
            self.features(pictures.permute(0, 3, 1, 2) if self.channels_last else pictures)
        )
        return outputs


def dense_layers(layers: Iterable[tuple[str, int, int, str, bool]]) -> nn.Sequential:
    """Return a chain of (name, inputs, outputs, activation, has a bias) layers."""
    modules: OrderedDict[str, nn.Module] = OrderedDict()
    for name, inputs, outputs, activation, bias in layers:
        modules[name] = nn.Linear(inputs, outputs, bias)
        if activation != "none":
            modules[f"{name}_{activation}"] = ACTIVATIONS[activation]()
    return nn.Sequential(modules)


def built(
    make: Callable[..., nn.Module],
    *arguments: object,
    layout: Layout | None = None,
    weights: Vector | None = None,
) -> nn.Module:
    """Return `make(*arguments)` with any weights given, leaving torch's generator as it was."""
    with torch.random.fork_rng(devices=[]):
        module = make(*arguments)
    if layout is not None and weights is not None:
        module.load_state_dict({k: torch.tensor(v) for k, v in layout.split(weights).items()})
    return module
