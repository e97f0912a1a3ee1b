"""How a network's named parameters lie in one flat vector."""

import math
import re
from collections.abc import Mapping
from functools import cached_property, lru_cache

import numpy as np

from deap_policy.support.errors import UsageError
from deap_policy.support.gaussian import Vector, standard_noise

Shapes = tuple[tuple[str, tuple[int, ...]], ...]

_ROLE = re.compile(r"(^|_)(weights?|bias(es)?|w|b)(?=$|\d|_)", re.IGNORECASE)


class Layout:
    """The names and shapes of a network's parameters. Get one from `layout_for`.

    Attributes:
        shapes: The shape of each parameter, in order.
        slices: The place of each parameter in the vector.
        layers: The parameters of each layer, such as `{"0": ["0.weight", "0.bias"]}`.
        size: The length of the vector.
    """

    def __init__(self, shapes: Shapes) -> None:
        self.shapes = dict(shapes)
        self.slices: dict[str, slice] = {}
        self.layers: dict[str, list[str]] = {}
        self.size = 0
        for name, shape in shapes:
            self.slices[name] = slice(self.size, self.size + math.prod(shape))
            self.size += math.prod(shape)
            # "fc.weight" and "fc.bias" share a layer, as do "fc_W" and "fc_b", or "w1" and "b1".
            layer = name.rpartition(".")[0] or _ROLE.sub("", name)
            self.layers.setdefault(layer, []).append(name)

    def __reduce__(self) -> tuple[object, ...]:
        return layout_for, (tuple(self.shapes.items()),)

    def initial(self, seed: int) -> Vector:
        """Return the first weights of a seed: N(0, 1 / fan-in), with biases 0 and gains 1."""
        spreads, gains = self._initial_rule
        vector = standard_noise(self.size, seed)
        vector *= spreads
        vector[gains] = 1
        return vector

    @cached_property
    def _initial_rule(self) -> tuple[Vector, np.ndarray]:
        spreads, gains = np.zeros(self.size, np.float32), np.zeros(self.size, bool)
        for name, shape in self.shapes.items():
            if len(shape) > 1:
                spreads[self.slices[name]] = 1 / math.sqrt(math.prod(shape[1:]))
            else:
                gains[self.slices[name]] = name.endswith("weight")
        return spreads, np.flatnonzero(gains)

    def split(self, vector: Vector) -> dict[str, Vector]:
        """Return each parameter as a view of `vector`."""
        return {name: vector[self.slices[name]].reshape(s) for name, s in self.shapes.items()}

    def join(self, parameters: Mapping[str, object]) -> Vector:
        """Copy tensors or arrays into one new vector, checking their names and shapes."""
        if not isinstance(parameters, Mapping) or parameters.keys() != self.shapes.keys():
            found = list(parameters) if isinstance(parameters, Mapping) else type(parameters)
            raise UsageError(
                f"An individual must be a dict of the trainable {list(self.shapes)}, not {found}."
            )
        vector = np.empty(self.size, np.float32)
        for name, shape in self.shapes.items():
            value = as_array(parameters[name])
            if value.shape != shape:
                raise UsageError(f"{name!r} must have the shape {shape}, not {value.shape}.")
            vector[self.slices[name]] = value.ravel()
        return vector


@lru_cache(maxsize=256)
def layout_for(shapes: Shapes) -> Layout:
    """Return the layout of (name, shape) pairs. Equal layouts are shared, to compare quickly."""
    return Layout(shapes)


def as_array(value: object) -> np.ndarray:
    """Return a tensor or array as an array, without a copy where possible."""
    return np.asarray(value.numpy(force=True) if hasattr(value, "numpy") else value)
