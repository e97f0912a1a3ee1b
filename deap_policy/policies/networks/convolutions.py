"""A quick forward pass of the built-in CNN, for one picture at a time."""

import numpy as np
import torch
from numpy.lib.stride_tricks import sliding_window_view
from torch import nn

from deap_policy.layout import Layout
from deap_policy.policies.networks.modules import Convolutional
from deap_policy.support.gaussian import Vector
from deap_policy.support.jit import kernel


class ConvolutionalRunner:
    """Computes what a `Convolutional` module does, to rounding.

    On a single picture, torch rearranges each filter at every call, and reads all of a dense
    layer's weights, though ReLU has zeroed half of its inputs. This does neither.
    """

    slots = 1

    def __init__(self, module: Convolutional, layout: Layout) -> None:
        self._module, self._layout = module, layout
        self._loaded: Vector | None = None
        shape = self._picture(np.zeros(module.shape, np.float32)).shape
        features, self._convolutions = list(module.features), []
        pads = [layer for layer in features if isinstance(layer, nn.ZeroPad2d)]
        filters = [layer for layer in features if isinstance(layer, nn.Conv2d)]
        for pad, layer in zip(pads, filters, strict=True):
            self._convolutions.append(_Convolution(shape, pad, layer))
            shape = self._convolutions[-1].shape
        self._dense = [_Dense(layer) for layer in module.head if isinstance(layer, nn.Linear)]
        self._activate = np.tanh if isinstance(features[2], nn.Tanh) else _relu

    def load(self, slot: int, weights: Vector) -> None:
        """Start an episode."""
        if weights is not self._loaded:
            parts = map(torch.from_numpy, self._layout.split(weights).values())
            for layer in self._convolutions + self._dense:
                matrix, bias = next(parts), next(parts)
                layer.matrix.copy_(matrix.movedim(1, -1).flatten(1).T)
                layer.bias.copy_(bias)
            self._loaded = weights

    def forward(self, inputs: np.ndarray, live: np.ndarray) -> np.ndarray:
        """Return the outputs for the one row of inputs."""
        values = self._picture(inputs)
        for convolution in self._convolutions:
            values = self._activate(convolution(values))
        values = values.transpose(2, 0, 1).ravel()
        for layer in self._dense[:-1]:
            values = self._activate(layer(values))
        return self._dense[-1](values)[None]

    def _picture(self, inputs: np.ndarray) -> np.ndarray:
        """Return the picture as [row, column, channel]."""
        picture = inputs.reshape(self._module.shape) / np.float32(self._module.brightest)
        return picture if self._module.channels_last else picture.transpose(1, 2, 0)


class _Convolution:
    """One product of [place, patch] and [patch, filter].

    NumPy's product is quicker, but it rounds by a thread count that an executor's threads share.
    """

    def __init__(self, shape: tuple[int, ...], pad: nn.ZeroPad2d, layer: nn.Conv2d) -> None:
        (left, right, top, bottom), (rows, columns, channels) = pad.padding, shape
        padded = np.zeros((top + rows + bottom, left + columns + right, channels), np.float32)
        self._inside = padded[top : top + rows, left : left + columns]
        windows = sliding_window_view(padded, (*layer.kernel_size, channels))
        self._windows = windows[:: layer.stride[0], :: layer.stride[1], 0]
        self.shape = (*self._windows.shape[:2], layer.out_channels)
        self.matrix = layer.weight.new_empty(layer.weight.flatten(1).T.shape)
        self.bias = self.matrix.new_empty(layer.out_channels)
        self._patches = self.matrix.new_empty(self.shape[0] * self.shape[1], len(self.matrix))
        self._patch_view = self._patches.numpy().reshape(self._windows.shape)

    def __call__(self, values: np.ndarray) -> np.ndarray:
        self._inside[...] = values
        self._patch_view[...] = self._windows
        return torch.addmm(self.bias, self._patches, self.matrix).numpy().reshape(self.shape)


class _Dense:
    """A linear layer, with its weights as [input, output]."""

    def __init__(self, layer: nn.Linear) -> None:
        self.matrix = layer.weight.new_empty(layer.weight.T.shape)
        self.bias = torch.empty_like(layer.bias)
        self._arrays = (self.matrix.numpy(), self.bias.numpy())

    def __call__(self, values: np.ndarray) -> np.ndarray:
        outputs: np.ndarray = _sum_rows(*self._arrays, values, np.flatnonzero(values != 0))
        return outputs


def _relu(values: np.ndarray) -> np.ndarray:
    return np.maximum(values, 0, out=values)


@kernel(fastmath={"contract"})
def _sum_rows(matrix: np.ndarray, bias: Vector, values: Vector, rows: np.ndarray) -> Vector:
    total = bias.copy()
    for row in rows:
        for unit in range(len(total)):
            total[unit] += values[row] * matrix[row, unit]
    return total
