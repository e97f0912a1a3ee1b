"""Observation scaling, which adds no evolved parameters."""

from typing import NamedTuple

import numpy as np
from gymnasium import spaces

from deap_policy.policies.spaces import Space, centre_and_radius
from deap_policy.support.errors import UsageError, check_choice
from deap_policy.support.gaussian import Vector

SCALINGS = ("none", "bounds", "running")

_CONSTANT_VARIANCE = 1e-12


class Scaling(NamedTuple):
    """A network sees `(observation - offset) * scale`, on the flattened observation."""

    offset: Vector
    scale: Vector


def initial_scaling(choice: object, space: Space) -> Scaling | None:
    """Return the scaling that a run starts with, or None for raw observations.

    Args:
        choice: One of `SCALINGS`, or an (offset, scale) pair of numbers or arrays.
        space: The observation space.
    """
    size = spaces.flatdim(space)
    if isinstance(choice, tuple | list):
        try:
            offset, scale = (np.full(size, np.ravel(part), np.float32) for part in choice)
        except (ValueError, TypeError):
            offset = scale = np.full(size, np.nan, np.float32)
        if not np.isfinite([offset, scale]).all():
            raise UsageError(
                f"scaling must be (offset, scale), each of 1 or {size} finite numbers."
            )
        return Scaling(offset, scale)
    check_choice("scaling", choice, SCALINGS)
    if choice == "bounds":
        _, centre, radius = centre_and_radius(spaces.flatten_space(space))  # type: ignore[arg-type]
        return Scaling(centre, np.reciprocal(np.where(radius > 0, radius, np.float32(1))))
    if choice == "running":
        return Scaling(np.zeros(size, np.float32), np.ones(size, np.float32))
    return None


def standardising(count: int, moments: np.ndarray) -> Scaling:
    """Return the scaling to mean 0 and variance 1, from the sums of observations and of squares."""
    mean, mean_square = moments / count
    variance = mean_square - mean**2
    # An input that has never varied is muted: dividing by its spread would only amplify rounding.
    varies = variance > _CONSTANT_VARIANCE * np.maximum(mean_square, 1e-6)
    scale = np.where(varies, 1 / np.sqrt(np.where(varies, variance, 1)), 0)
    return Scaling(mean.astype(np.float32), scale.astype(np.float32))
