"""The built-in torch modules, and conversion between `nn.Sequential` and `MLP`."""

import math
from collections import OrderedDict
from collections.abc import Sequence
from dataclasses import replace
from typing import Any

import torch
from torch import Tensor, nn

from deap_policy.policies.mlp import MLP, Dense
from deap_policy.support.gaussian import Vector

_ACTIVATIONS: dict[str, type[nn.Module]] = {"relu": nn.ReLU, "tanh": nn.Tanh}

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

    def forward(self, values: Tensor, state: Any = None) -> tuple[Tensor, Any]:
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
            layers += [nn.ZeroPad2d(padding), convolution, _ACTIVATIONS[activation]()]
            channels, sides = filters, [math.ceil(side / stride) for side in sides]
        self.features = nn.Sequential(*layers, nn.Flatten())
        self.head = sequential_from(MLP.of([channels * math.prod(sides), *widths], activation))

    def forward(self, pictures: Tensor) -> Tensor:
        """Return the outputs for a batch of pictures."""
        pictures = pictures.reshape(-1, *self.shape) / self.brightest
        outputs: Tensor = self.head(
            self.features(pictures.permute(0, 3, 1, 2) if self.channels_last else pictures)
        )
        return outputs


def built_in_module(kind: str, **arguments: Any) -> nn.Module:
    """Build a built-in module, leaving torch's generator as it was."""
    with torch.random.fork_rng(devices=[]):
        return (Recurrent if kind in ("gru", "lstm") else Convolutional)(kind, **arguments)


def sequential_from(mlp: MLP, weights: Vector | None = None) -> nn.Sequential:
    """Return the `nn.Sequential` that computes `mlp`."""
    modules: OrderedDict[str, nn.Module] = OrderedDict()
    with torch.random.fork_rng(devices=[]):
        for layer in mlp.layers:
            modules[layer.name] = nn.Linear(layer.inputs, layer.outputs, layer.bias)
            if layer.activation != "none":
                name = f"{layer.name}_{layer.activation}"
                modules[name] = _ACTIVATIONS[layer.activation]()
    module = nn.Sequential(modules)
    if weights is not None:
        module.load_state_dict({k: torch.tensor(v) for k, v in mlp.layout.split(weights).items()})
    return module


def as_mlp(module: nn.Module, chooses_one: bool) -> MLP | None:
    """Return the MLP that acts exactly as `module` does, if there is one.

    Args:
        module: The user's module.
        chooses_one: Whether the action is one choice among all outputs. Only then can a closing
            Softmax be left out.
    """
    if type(module) is not nn.Sequential or any(map(_is_altered, module.modules())):
        return None
    parts = [pair for pair in module.named_modules(remove_duplicate=False) if pair[0]]
    if chooses_one and parts and type(last := parts[-1][1]) is nn.Softmax and last.dim != 0:
        parts.pop()
    names = {kind: name for name, kind in _ACTIVATIONS.items()}
    layers: list[Dense] = []
    for name, part in parts:
        if type(part) is nn.Linear:
            fan_out, fan_in = part.weight.shape
            layers.append(Dense(name, fan_in, fan_out, "none", part.bias is not None))
        elif type(part) in names and layers and layers[-1].activation == "none":
            layers[-1] = replace(layers[-1], activation=names[type(part)])
        else:
            return None
    mlp = MLP(tuple(layers))
    # Frozen or shared parameters make the two lists differ.
    trainable = [name for name, value in module.named_parameters() if value.requires_grad]
    return mlp if layers and trainable == list(mlp.layout.shapes) else None


def _is_altered(module: nn.Module) -> bool:
    return bool(module._forward_hooks or module._forward_pre_hooks or "forward" in vars(module))
