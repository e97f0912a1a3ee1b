"""The order in which the compiled network reads an MLP's weights."""

from typing import NamedTuple

import numpy as np

from deap_policy.engines.compiled.simd import WIDTH
from deap_policy.policies.networks.mlp import MLP


class Packing(NamedTuple):
    """A genome's weights, transposed and padded with zeros to whole vectors.

    A hidden layer is a row of biases and then one row per input, across its padded units. The
    output layer is one row per output, across its padded inputs, and then one vector per output
    that starts with its bias.

    Attributes:
        sources: For each packed weight its index in the genome, or -1 for padding.
        starts: Where each layer starts.
    """

    sources: np.ndarray
    starts: tuple[int, ...]


def padded(width: int) -> int:
    """Round a width up to whole vectors."""
    return -(-width // WIDTH) * WIDTH


def pack(mlp: MLP) -> Packing:
    """Return the packing of an MLP."""
    indices = mlp.layout.split(np.arange(mlp.layout.size))  # type: ignore[arg-type]
    blocks = []
    for layer in mlp.layers:
        weight = indices[f"{layer.name}.weight"]
        bias = indices.get(f"{layer.name}.bias", np.full(layer.outputs, -1))
        if layer is mlp.layers[-1]:
            blocks.append(np.concatenate([_pad(weight), _pad(bias[:, None])]))
        else:
            blocks.append(_pad(np.vstack([bias, weight.T])))
    starts = np.cumsum([0, *map(len, blocks[:-1])])
    return Packing(np.concatenate(blocks).astype(np.int32), tuple(starts.tolist()))


def _pad(rows: np.ndarray) -> np.ndarray:
    width = rows.shape[1]
    return np.pad(rows, ((0, 0), (0, padded(width) - width)), constant_values=-1).ravel()
