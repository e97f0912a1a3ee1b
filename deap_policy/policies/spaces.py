"""Gymnasium spaces as network inputs, and as plain data for policy files."""

from collections.abc import Callable
from typing import Any

import numpy as np
from gymnasium import spaces

from deap_policy.support.errors import UsageError

Space = spaces.Space[Any]
Observation = Any  # Only its space says what an observation or an action is.
Action = Any
Description = dict[str, Any]  # Plain data and arrays, as a file holds them.


def input_size(space: Space) -> int:
    """Return how many numbers an observation flattens to."""
    if not (isinstance(space, spaces.Space) and _has_fixed_size(space)):
        is_minigrid = "MissionSpace" in repr(space)
        wrapper = (
            "FlatObsWrapper or ImgObsWrapper" if is_minigrid else "one that gives a Box by padding"
        )
        raise UsageError(
            f"The observation space {_unsized_part(space)} has no fixed size: "
            f"name a wrapper with wrappers= or --wrappers, such as {wrapper}."
        )
    return spaces.flatdim(space)


def is_image(space: Space) -> bool:
    """Say whether observations are pictures: a 3-D Box, or a 2-D one of bytes, 8 pixels or more."""
    if not isinstance(space, spaces.Box):
        return False
    has_planes = len(space.shape) == 3 or (len(space.shape) == 2 and space.dtype == np.uint8)
    return has_planes and sorted(space.shape)[-2] >= 8


def centre_and_radius(box: spaces.Box) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Return which flattened dimensions are bounded, with their centres and half-widths.

    An unbounded dimension gets 0 and 1. The largest floats, a common stand-in, count as no bound.
    """
    low, high = box.low.astype(np.float64).ravel(), box.high.astype(np.float64).ravel()
    bounded = (low > -1e30) & (high < 1e30)
    low, high = np.where(bounded, low, -1), np.where(bounded, high, 1)
    return bounded, ((high + low) / 2).astype(np.float32), ((high - low) / 2).astype(np.float32)


def describe_space(space: Space) -> Description:
    """Return the name of the space's class and the arguments that build it."""
    match space:
        case spaces.Box():
            return {"Box": {"low": space.low, "high": space.high, "dtype": str(space.dtype)}}
        case spaces.Discrete():
            return {"Discrete": {"n": space.n, "start": space.start, "dtype": str(space.dtype)}}
        case spaces.MultiDiscrete():
            arguments = {"nvec": space.nvec, "start": space.start, "dtype": str(space.dtype)}
            return {"MultiDiscrete": arguments}
        case spaces.MultiBinary():
            return {"MultiBinary": {"n": space.n}}
        case spaces.Text():
            lengths = {"max_length": space.max_length, "min_length": space.min_length}
            return {"Text": {**lengths, "charset": "".join(space.character_list)}}
        case spaces.Dict():
            return {"Dict": [(key, describe_space(part)) for key, part in space.items()]}
        case spaces.Tuple() | spaces.OneOf():
            kind = "Tuple" if isinstance(space, spaces.Tuple) else "OneOf"
            return {kind: [describe_space(part) for part in space.spaces]}
    raise UsageError(f"Cannot save the space {space}: use Gymnasium's own space classes.")


def rebuild_space(description: Description) -> Space:
    """Build the space that `describe_space` described."""
    [(kind, arguments)] = description.items()
    if kind == "Dict":
        return spaces.Dict([(key, rebuild_space(part)) for key, part in arguments])
    if kind in _NESTED:
        return _NESTED[kind]([rebuild_space(part) for part in arguments])
    return _SIMPLE[kind](**arguments)


def _unsized_part(space: Space) -> str:
    if isinstance(space, spaces.Dict):
        key = next(key for key, part in space.items() if not _has_fixed_size(part))
        return f"part {key!r}"
    return str(space)


def _has_fixed_size(space: Space) -> bool:
    try:
        return space.is_np_flattenable
    except NotImplementedError:  # A user's own subclass of Space.
        return False


_NESTED: dict[str, Callable[[list[Space]], Space]] = {"Tuple": spaces.Tuple, "OneOf": spaces.OneOf}
_SIMPLE: dict[str, type[Space]] = {
    kind.__name__: kind
    for kind in (spaces.Box, spaces.Discrete, spaces.MultiDiscrete, spaces.MultiBinary, spaces.Text)
}
