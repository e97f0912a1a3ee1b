"""From network outputs to actions.

Each simple space has a head that maps a batch of outputs to a batch of actions. Heads are
written once against the operations that NumPy and torch share, so training and export agree.
"""

import importlib
import math
from collections.abc import Callable, Iterator, Sequence
from itertools import accumulate
from types import ModuleType
from typing import Any, NamedTuple

import numpy as np
from gymnasium import spaces
from numpy.typing import ArrayLike

from deap_policy.policies.observations import shown
from deap_policy.policies.spaces import Action, Space, centre_and_radius
from deap_policy.support.errors import UsageError

ACTION_MAPPINGS = ("tanh", "clip")

Batch = Any  # A NumPy array or a torch tensor, with one row for each episode.
Decode = Callable[[Batch], Batch]


class Head(NamedTuple):
    """The part of the outputs that decides one simple space."""

    name: str
    space: Space
    outputs: slice
    decode: Decode


class ActionDecoder:
    """Maps network outputs into an action space.

    Args:
        space: The action space.
        mapping: How outputs get inside the bounds of a Box: `"tanh"` or `"clip"`.
        xp: The array library, `numpy` or `torch`.
    """

    def __init__(self, space: Space, mapping: str, xp: ModuleType = np) -> None:
        self.space, self._mapping, self._library = space, mapping, xp.__name__
        self.heads: list[Head] = []
        self.size = 0
        for name, part in _simple_parts(space, "action"):
            size, decode = _head(part, mapping, xp)
            self.heads.append(Head(name, part, slice(self.size, self.size + size), decode))
            self.size += size
        self._is_simple = isinstance(space, spaces.Discrete) or bool(space.shape)
        self._choices = [choice for head in self.heads for choice in _choices(head)]
        self._distributions = [_distribution(head.space) for head in self.heads]

    def __reduce__(self) -> tuple[Callable[..., "ActionDecoder"], tuple[Space, str, str]]:
        return _unpickle, (self.space, self._mapping, self._library)

    def __call__(self, outputs: np.ndarray) -> Sequence[Action]:
        """Return one action, as `env.step` takes it, for each row of outputs."""
        if self._is_simple:
            return self.heads[0].decode(outputs)
        columns = [head.decode(outputs[:, head.outputs]) for head in self.heads]
        return [_assemble(self.space, iter(row)) for row in zip(*columns, strict=True)]

    def are_sound(self, outputs: np.ndarray) -> np.ndarray:
        """Say for each row whether it decides an action. In a choice, -inf rules an option out."""
        sound = np.isfinite(outputs)
        for choice in self._choices:
            sound[:, choice] = np.isfinite(outputs[:, choice].max(1, keepdims=True))
        for head in self.heads:
            if isinstance(head.space, spaces.MultiBinary):
                sound[:, head.outputs] = outputs[:, head.outputs] < np.inf
        return np.asarray(sound.all(1))

    def allowed_by(self, mask: ArrayLike) -> list[bool]:
        """Return for each output whether an action mask allows it."""
        flags = np.ravel(joined_mask(mask)).tolist()
        if len(flags) != self.size or not set(flags) <= {0, 1}:
            raise UsageError(
                f"An action mask must be {self.size} values, 1 or True for each allowed action "
                f"and 0 for the rest, not {shown(mask)}."
            )
        if not all(1 in flags[choice] for choice in self._choices):
            raise UsageError("An action mask allows no action: end the episode there instead.")
        return flags

    def draw_noise(self, generator: np.random.Generator, steps: int | None = None) -> np.ndarray:
        """Draw what turns a row of outputs into a sample: from a softmax, or from a Gaussian.

        With `steps`, return the rows that so many calls would.
        """
        if len(set(self._distributions)) == 1:
            shape = self.size if steps is None else (steps, self.size)
            return self._distributions[0](generator, size=shape).astype(np.float32)
        if steps is not None:
            return np.array([self.draw_noise(generator) for _ in range(steps)])
        noise = np.empty(self.size, np.float32)
        for head, draw in zip(self.heads, self._distributions, strict=True):
            noise[head.outputs] = draw(generator, size=head.outputs.stop - head.outputs.start)
        return noise


def mask_size(space: Space) -> int:
    """Return the length of an action mask for a space, if it can have one."""
    if not isinstance(space, spaces.Discrete | spaces.MultiDiscrete):
        raise UsageError(
            f"Only Discrete and MultiDiscrete actions have masks, not {space}: drop action_mask."
        )
    return spaces.flatdim(space)


def joined_mask(mask: ArrayLike) -> ArrayLike:
    """Return a mask in one piece, though Gymnasium gives a MultiDiscrete's as a tuple of parts."""
    if isinstance(mask, tuple) or (isinstance(mask, list) and mask and np.ndim(mask[0])):
        return np.concatenate([np.ravel(joined_mask(part)) for part in mask])
    return mask


def _distribution(space: Space) -> Callable[..., np.ndarray]:
    if isinstance(space, spaces.Box):
        return np.random.Generator.normal
    is_binary = isinstance(space, spaces.MultiBinary)
    return np.random.Generator.logistic if is_binary else np.random.Generator.gumbel


def _choices(head: Head) -> Iterator[slice]:
    """Yield the runs of outputs of which the largest one is chosen."""
    if isinstance(head.space, spaces.Discrete):
        yield head.outputs
    elif isinstance(head.space, spaces.MultiDiscrete):
        ends = list(accumulate(head.space.nvec.ravel().tolist(), initial=head.outputs.start))
        yield from map(slice, ends, ends[1:])


def _unpickle(space: Space, mapping: str, library: str) -> ActionDecoder:
    return ActionDecoder(space, mapping, importlib.import_module(library))


def _simple_parts(space: Space, name: str) -> Iterator[tuple[str, Space]]:
    if isinstance(space, spaces.OneOf):
        yield f"{name}_choice", spaces.Discrete(len(space))
    if isinstance(space, spaces.Dict | spaces.Tuple | spaces.OneOf):
        parts = space.items() if isinstance(space, spaces.Dict) else enumerate(space.spaces)
        for key, part in parts:
            yield from _simple_parts(part, f"{name}_{key}")
    else:
        yield name, space


def _assemble(space: Space, values: Iterator[Batch]) -> Action:
    match space:
        case spaces.Dict():
            return {key: _assemble(part, values) for key, part in space.items()}
        case spaces.Tuple():
            return tuple(_assemble(part, values) for part in space.spaces)
        case spaces.OneOf():
            choice = int(next(values))
            return choice, [_assemble(part, values) for part in space.spaces][choice]
        case spaces.Discrete():
            return next(values)
    return np.asarray(next(values))


def _head(space: Space, mapping: str, xp: ModuleType) -> tuple[int, Decode]:
    def shaped(batch: Batch) -> Batch:
        batch = batch.reshape(-1, *space.shape or ())
        if xp is np:
            return batch.astype(space.dtype, copy=False)
        return batch.to(getattr(xp, str(space.dtype)))

    match space:
        case spaces.Discrete(n=n, start=start):
            first = int(start)
            if first or space.dtype != np.int64:
                return int(n), lambda outputs: shaped(outputs.argmax(1) + first)
            return int(n), lambda outputs: outputs.argmax(1)
        case spaces.MultiDiscrete():
            ends = np.cumsum(space.nvec, dtype=int).tolist()
            parts = list(zip([0, *ends], ends, space.start.ravel().tolist(), strict=False))
            return ends[-1], lambda outputs: shaped(
                xp.stack([outputs[:, a:b].argmax(1) + start for a, b, start in parts], 1)
            )
        case spaces.MultiBinary():
            return math.prod(space.shape), lambda outputs: shaped(outputs > 0)
        case spaces.Box():
            into_bounds = _box_mapping(space, mapping, xp)
            return math.prod(space.shape), lambda outputs: shaped(into_bounds(outputs))
    raise UsageError(
        f"A network cannot output the action space {space}: wrap the environment so that it "
        "takes Box, Discrete, MultiDiscrete or MultiBinary actions, or nestings of those."
    )


def _box_mapping(box: spaces.Box, mapping: str, xp: ModuleType) -> Decode:
    bounded, centre, radius = centre_and_radius(box)
    squashes = mapping == "tanh" and bounded.any()
    all_bounded = bounded.all()
    is_unit = (box.low == -1).all() and (box.high == 1).all()
    is_whole = box.low.dtype.kind != "f"
    low, high = (b.ravel().astype(np.float32 if is_whole else b.dtype) for b in (box.low, box.high))
    bounded, centre, radius, low, high = map(xp.asarray, (bounded, centre, radius, low, high))

    def into_bounds(outputs: Batch) -> Batch:
        if squashes and is_unit:
            outputs = xp.tanh(outputs)
        else:
            if squashes:
                squashed = xp.tanh(outputs) * radius + centre
                outputs = squashed if all_bounded else xp.where(bounded, squashed, outputs)
            outputs = xp.minimum(xp.maximum(outputs, low), high)
        return xp.round(outputs) if is_whole else outputs

    return into_bounds
