"""From network outputs to actions.

Each simple space has a head that maps a batch of outputs to a batch of actions. Heads are
written once against the operations that NumPy and torch share, so training and export agree.
"""

import importlib
import math
from collections.abc import Callable, Iterator, Sequence
from typing import Any, NamedTuple

import numpy as np
from gymnasium import spaces

from deap_policy.policies.spaces import Space, centre_and_radius
from deap_policy.support.errors import UsageError

ACTION_MAPPINGS = ("tanh", "clip")


class Head(NamedTuple):
    """The part of the outputs that decides one simple space."""

    name: str
    space: Space
    outputs: slice
    decode: Callable[[Any], Any]


class ActionDecoder:
    """Maps network outputs into an action space.

    Args:
        space: The action space.
        mapping: How outputs get inside the bounds of a Box: `"tanh"` or `"clip"`.
        xp: The array library, `numpy` or `torch`.
    """

    def __init__(self, space: Space, mapping: str, xp: Any = np) -> None:
        self.space, self._mapping, self._library = space, mapping, xp.__name__
        self.heads: list[Head] = []
        self.size = 0
        for name, part in _simple_parts(space, "action"):
            size, decode = _head(part, mapping, xp)
            self.heads.append(Head(name, part, slice(self.size, self.size + size), decode))
            self.size += size
        self._is_discrete = isinstance(space, spaces.Discrete)
        self._is_simple = self._is_discrete or bool(space.shape)

    def __reduce__(self) -> tuple[Any, ...]:
        return _unpickle, (self.space, self._mapping, self._library)

    def __call__(self, outputs: np.ndarray) -> Sequence[Any]:
        """Return one action, as `env.step` takes it, for each row of outputs."""
        if self._is_simple:
            actions = self.heads[0].decode(outputs)
            return actions.tolist() if self._is_discrete else actions
        columns = [head.decode(outputs[:, head.outputs]) for head in self.heads]
        return [_assemble(self.space, iter(row)) for row in zip(*columns, strict=True)]

    def draw_noise(self, generator: np.random.Generator) -> np.ndarray:
        """Draw what turns one row of outputs into a sample: from a softmax, or from a Gaussian."""
        noise = np.empty(self.size, np.float32)
        for head in self.heads:
            draw: Any = generator.gumbel
            if isinstance(head.space, spaces.Box):
                draw = generator.normal
            elif isinstance(head.space, spaces.MultiBinary):
                draw = generator.logistic
            noise[head.outputs] = draw(size=head.outputs.stop - head.outputs.start)
        return noise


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


def _assemble(space: Space, values: Iterator[Any]) -> Any:
    match space:
        case spaces.Dict():
            return {key: _assemble(part, values) for key, part in space.items()}
        case spaces.Tuple():
            return tuple(_assemble(part, values) for part in space.spaces)
        case spaces.OneOf():
            choice = int(next(values))
            return choice, [_assemble(part, values) for part in space.spaces][choice]
        case spaces.Discrete():
            return int(next(values))
    return np.asarray(next(values))


def _head(space: Space, mapping: str, xp: Any) -> tuple[int, Callable[[Any], Any]]:
    def shaped(batch: Any) -> Any:
        batch = batch.reshape(-1, *space.shape or ())
        if xp is np:
            return batch.astype(space.dtype, copy=False)
        return batch.to(getattr(xp, str(space.dtype)))

    match space:
        case spaces.Discrete(n=n, start=start):
            first = int(start)
            return int(n), lambda outputs: outputs.argmax(1) + first if first else outputs.argmax(1)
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


def _box_mapping(box: spaces.Box, mapping: str, xp: Any) -> Callable[[Any], Any]:
    bounded, centre, radius = centre_and_radius(box)
    squashes = mapping == "tanh" and bounded.any()
    all_bounded = bounded.all()
    is_unit = (box.low == -1).all() and (box.high == 1).all()
    is_whole = box.low.dtype.kind != "f"
    low, high = (b.ravel().astype(np.float32 if is_whole else b.dtype) for b in (box.low, box.high))
    bounded, centre, radius, low, high = map(xp.asarray, (bounded, centre, radius, low, high))

    def into_bounds(outputs: Any) -> Any:
        if squashes and is_unit:
            outputs = xp.tanh(outputs)
        else:
            if squashes:
                squashed = xp.tanh(outputs) * radius + centre
                outputs = squashed if all_bounded else xp.where(bounded, squashed, outputs)
            outputs = xp.minimum(xp.maximum(outputs, low), high)
        return xp.round(outputs) if is_whole else outputs

    return into_bounds
