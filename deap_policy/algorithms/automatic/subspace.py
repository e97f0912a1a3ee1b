"""Which weights a search moves, and how far each goes for a step of 1."""

import math

import numpy as np

from deap_policy.layout import Layout
from deap_policy.support.states import Part

# A ReLU unit with this bias passes on any input above minus this, so it can carry a linear policy.
_LIFT = 16.0
_FIRST_UNITS = 8


class Subspace(Part):
    """Maps a point of the search to the weights `origin + spreads * point`.

    A spread is 1 / sqrt(fan-in), so that a step of 1 moves a layer's outputs by about 1. With
    `is_linear`, an MLP of one hidden ReLU layer starts as the linear policy 0, and can grow.

    Attributes:
        origin: The weights at the point 0.
        spreads: One for each weight; 0 for those that stay as they are.
        units: How many hidden units work beside the linear policy; None if all weights move.
    """

    STATE = ("origin", "spreads", "units")

    def __init__(self, layout: Layout, weights: np.ndarray, is_linear: bool) -> None:
        self._layout, self.origin = layout, np.array(weights, np.float64)
        self.spreads, self.units = np.zeros(layout.size), 0 if is_linear else None
        for names in layout.layers.values():
            fan_in = max(math.prod(layout.shapes[name][1:]) for name in names)
            for name in names:
                self.spreads[layout.slices[name]] = 1 / math.sqrt(fan_in)
        if is_linear:
            self._make_linear()

    @property
    def size(self) -> int:
        """How many weights move."""
        return int(np.count_nonzero(self.spreads))

    @property
    def can_grow(self) -> bool:
        """Whether there are idle hidden units."""
        return self.units is not None and self.units < _spare_units(self._layout)

    def weights(self, points: np.ndarray) -> np.ndarray:
        """Return the weights of a point, or of each row of points."""
        moving = np.flatnonzero(self.spreads)
        weights = np.tile(self.origin.astype(np.float32), (*points.shape[:-1], 1))
        weights[..., moving] = self.origin[moving] + self.spreads[moving] * points
        return weights

    def grow(self, point: np.ndarray, sigma: float) -> None:
        """Make a point the origin, and wake more units. The policy there acts as it did."""
        self.origin, self.spreads = self.weights(point).astype(np.float64), self.spreads.copy()
        inward, biases, outward, _ = self._tensors(self.spreads)
        earlier = self.units or 0
        self.units = min(_spare_units(self._layout), 2 * earlier or _FIRST_UNITS)
        awake = slice(len(outward) + earlier, len(outward) + self.units)
        # A unit's own weights must move by about 1, however little the actions may.
        inward[awake] = biases[awake] = 1 / (sigma * math.sqrt(inward.shape[1]))
        outward[:, awake] = 1 / math.sqrt(self.units)

    def rescaled(self, weights: np.ndarray, old: np.ndarray, new: np.ndarray) -> np.ndarray:
        """Return MLP weights that act with a new (offset, scale) as these did with the old."""
        weights, (old_offset, old_scale), (offset, scale) = weights.astype(np.float64), old, new
        inward, biases, *_ = self._tensors(weights)
        biases += inward @ (old_scale * (offset - old_offset))
        inward *= np.divide(old_scale, scale, out=np.ones(len(scale)), where=scale != 0)
        return weights

    def _tensors(self, vector: np.ndarray) -> list[np.ndarray]:
        return list(self._layout.split(vector).values())

    def _make_linear(self) -> None:
        """Give each output a hidden unit that only passes on, and let the other units idle."""
        inward, biases, outward, last_biases = self._tensors(self.origin)
        outputs = len(outward)
        inward[:outputs], biases[:outputs], last_biases[:] = 0, _LIFT, -_LIFT
        outward[:] = np.eye(*outward.shape)
        inward, biases, outward, last_biases = self._tensors(self.spreads)
        inward[outputs:] = biases[outputs:] = outward[:] = last_biases[:] = 0


def can_start_linear(layout: Layout) -> bool:
    """Say whether an MLP with one hidden layer is wide enough to start linear and then grow."""
    return _spare_units(layout) >= _FIRST_UNITS


def _spare_units(layout: Layout) -> int:
    _, _, (outputs, units), _ = layout.shapes.values()
    return units - outputs
