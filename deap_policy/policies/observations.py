"""From observations to network inputs, laid out as `gymnasium.spaces.flatten` does.

That function takes what it is given on trust: it reshapes a transposed picture, and encodes a
category that is out of range as another one. These readers refuse what has no single meaning.
"""

from collections.abc import Callable, Hashable, Mapping
from itertools import accumulate

import numpy as np
from gymnasium import spaces

from deap_policy.policies.spaces import Observation, Space
from deap_policy.support.errors import UsageError
from deap_policy.support.gaussian import Vector

# Writes an observation into a row of inputs.
Reader = Callable[[Observation, Vector], None]


class Misfit(Exception):
    """An observation does not fit its space. The message is a clause that says how."""

    def refusal(self, space: Space) -> UsageError:
        """Return the error for the user."""
        return UsageError(
            f"An observation does not fit the observation space {shown(space)}, as {self}: "
            "give one observation of that space, or correct the space."
        )


def reader_for(space: Space) -> Reader:
    """Return the function that checks and flattens the observations of a space."""
    match space:
        case spaces.Box():
            return _box_reader(space.shape)
        case spaces.Discrete():
            return _category_reader(int(space.start), int(space.n))
        case spaces.MultiDiscrete():
            return _categories_reader(space)
        case spaces.MultiBinary():
            return _bits_reader(space.shape)
        case spaces.Dict():
            return _parts_reader(dict(space.items()), by_name=True)
        case spaces.Tuple():
            return _parts_reader(dict(enumerate(space.spaces)), by_name=False)
        case spaces.OneOf():
            return _choice_reader(space)
    return _general_reader(space)


def shown(value: object) -> str:
    """Return a value as a short piece of one line."""
    text = " ".join(repr(value).split())
    return text if len(text) <= 60 else f"{text[:57]}..."


def _numbers(value: Observation, shape: tuple[int, ...]) -> np.ndarray:
    """Return a flat array. Axes of length 1 may be missing or spare, as they change no order."""
    try:
        array = np.asarray(value)
        if array.dtype == object and not any(v is None or isinstance(v, str) for v in array.flat):
            array = array.astype(float)  # A row of a table whose columns differ in type.
    except (ValueError, TypeError, RuntimeError):
        raise Misfit(f"{shown(value)} is not an array of numbers") from None
    if array.dtype.kind not in "fiub":
        raise Misfit(f"{shown(value)} is not an array of numbers")
    if array.shape != shape and array.squeeze().shape != tuple(n for n in shape if n != 1):
        raise Misfit(f"it has the shape {array.shape}, not {shape}")
    return array.ravel()


def _box_reader(shape: tuple[int, ...]) -> Reader:
    def read(value: Observation, row: Vector) -> None:
        row[:] = _numbers(value, shape)

    return read


def _bits_reader(shape: tuple[int, ...]) -> Reader:
    def read(value: Observation, row: Vector) -> None:
        bits = _numbers(value, shape)
        if not set(bits.tolist()) <= {0, 1}:
            raise Misfit(f"{shown(value)} has values outside 0 and 1")
        row[:] = bits

    return read


def _category_reader(start: int, count: int) -> Reader:
    def read(value: Observation, row: Vector) -> None:
        number = value if type(value) is int else _numbers(value, ()).item()
        if not start <= number < start + count or number % 1:
            raise Misfit(f"{number} is outside the whole numbers {start} to {start + count - 1}")
        row.fill(0)
        row[int(number) - start] = 1

    return read


def _categories_reader(space: spaces.MultiDiscrete) -> Reader:
    counts = space.nvec.ravel().tolist()
    ranges = list(zip(space.start.ravel().tolist(), counts, accumulate([0, *counts]), strict=False))

    def read(value: Observation, row: Vector) -> None:
        ones, numbers = [], _numbers(value, space.shape).tolist()
        for number, (start, count, offset) in zip(numbers, ranges, strict=True):
            if not start <= number < start + count or number % 1:
                last = start + count - 1
                raise Misfit(f"{number} is outside the whole numbers {start} to {last}")
            ones.append(offset + int(number) - start)
        row.fill(0)
        row[ones] = 1

    return read


def _parts_reader(parts: Mapping[Hashable, Space], by_name: bool) -> Reader:
    ends = list(accumulate(map(spaces.flatdim, parts.values())))
    places = map(slice, [0, *ends], ends)
    readers = list(zip(parts, map(reader_for, parts.values()), places, strict=True))

    def read(value: Observation, row: Vector) -> None:
        if by_name and not isinstance(value, Mapping):
            raise Misfit(f"{shown(value)} is not a dict")
        if not (by_name or _has_length(value, len(parts))):
            raise Misfit(f"{shown(value)} is not a tuple of {len(parts)}")
        for key, read_part, place in readers:
            if by_name and key not in value:
                raise Misfit(f"it lacks the key {key!r}")
            try:
                read_part(value[key], row[place])
            except Misfit as misfit:
                raise Misfit(f"in its part {key!r}, {misfit}") from None

    return read


def _choice_reader(space: "spaces.OneOf[Observation]") -> Reader:
    readers = [(reader_for(part), 1 + spaces.flatdim(part)) for part in space.spaces]

    def read(value: Observation, row: Vector) -> None:
        if not (_has_length(value, 2) and value[0] in range(len(readers))):
            raise Misfit(f"{shown(value)} is not a pair of a choice and its value")
        read_part, end = readers[int(value[0])]
        read_part(value[1], row[1:end])
        row[0], row[end:] = value[0], row[1]

    return read


def _general_reader(space: Space) -> Reader:
    def read(value: Observation, row: Vector) -> None:
        if value not in space:
            raise Misfit(f"{shown(value)} is outside it")
        row[:] = np.asarray(spaces.flatten(space, value))

    return read


def _has_length(value: Observation, length: int) -> bool:
    if isinstance(value, np.ndarray):
        return value.shape[:1] == (length,)
    return isinstance(value, tuple | list) and len(value) == length
