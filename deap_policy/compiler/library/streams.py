"""Each lane's own bit generator, which begins an episode as a copy of the environment's."""

import ctypes
import random
from collections.abc import Callable
from functools import partial
from typing import NamedTuple

import numpy as np

from deap_policy.compiler.graph import Node, slot, within
from deap_policy.compiler.walk.adaptors import Foreign
from deap_policy.compiler.walk.arrays import by_value, converted, dense, to_array
from deap_policy.compiler.walk.foreign import COPY, CFunction, address_of, call_c, library
from deap_policy.compiler.walk.numbers import index_node, real_call
from deap_policy.compiler.walk.reals import to_real
from deap_policy.compiler.walk.rules import rule, with_each
from deap_policy.compiler.walk.values import Handle, Unknown, Value, as_symbol, typed
from deap_policy.compiler.walk.world import call, refuse, spread

# Python's generator is the same twister as NumPy's, with its state in the same order.
_TWISTER_BYTES = 4 * 625


class Stream(NamedTuple):
    """The state of one class of bit generator, as foreign memory."""

    kind: type

    def spans(self, bits: Value) -> list[tuple[int, int]]:
        """Return where the parts of a bit generator's state lie, and their sizes."""
        start = bits.ctypes.state_address
        if self.kind is np.random.MT19937:
            return [(start, _TWISTER_BYTES)]
        # A pointer to the state and the increment, then 32 spare bits and whether they are there.
        return [(ctypes.c_void_p.from_address(start).value or 0, 32), (start + 8, 8)]

    def snapshot(self, owner: Value) -> tuple[int, object]:
        """Return a copy of a real generator's state."""
        if isinstance(owner, random.Random):
            copy = np.array(owner.getstate()[1], np.uint32)
        else:
            copy = np.frombuffer(
                b"".join(ctypes.string_at(*span) for span in self.spans(owner)), "B"
            )
        return copy.ctypes.data, copy

    def open(self, owner: Value, source: Node) -> tuple[Handle, Callable[[], None]]:
        """Return a lane's bit generator."""
        handle = Handle(dict)

        def bits(kept: dict[object, Value]) -> Value:
            return kept[handle] if handle in kept else kept.setdefault(handle, self.kind(0))

        def start_of(part: int, kept: dict[object, Value]) -> int:
            return self.spans(bits(kept))[part][0]

        def fill() -> None:
            offset = 0
            for part, (_, size) in enumerate(self.spans(self.kind(0))):
                target = slot(partial(start_of, part))
                call_c(COPY, target, source + offset, size, when=source > 0)
                offset += size

        handle.address = slot(lambda kept: bits(kept).ctypes.bit_generator.value)
        return handle, fill


def stream_of(bits: Value) -> Value:
    """Return a real bit generator as foreign memory, if it is of a known class."""
    if type(bits) in (np.random.PCG64, np.random.PCG64DXSM, np.random.MT19937):
        return Foreign(Stream(type(bits)), bits)
    return bits


@rule(pure=False)
def draw(bits: Handle, name: str, signature: str, *args: Value) -> Value:
    """Call one of NumPy's distributions. A "p" after the first stands for scratch memory."""
    if not isinstance(bits, Handle):
        refuse(bits)
    address = address_of(getattr(library(np.random._generator.__file__), f"random_{name}"))
    nodes = [as_symbol(arg).node for arg in args]
    if signature.endswith("p") and len(signature) > 2:
        nodes.append(slot(_scratch))
    node = call_c(CFunction.at(address, signature), bits.address, *nodes)
    return typed(within(node, 0, 2**53), int) if signature[0] == "l" else typed(node, float)


def _scratch(kept: dict[object, Value]) -> int:
    return kept.setdefault(_scratch, np.zeros(64)).ctypes.data


@rule(pure=False)
def below(value: Value, limit: Value) -> Value:
    """Note that a drawn whole number lies below a limit."""
    return typed(within(index_node(value), 0, index_node(limit).high - 1), int)


@rule(pure=False)
def each_drawn(function: Value, size: Value, dtype: Value, *parameters: Value) -> Value:
    """Draw for each element of the parameters. One number is of Python's class, as NumPy's is."""

    def run(size: Value, *given: Value) -> Value:
        nodes = [converted(array, np.float64) for array in given]
        shapes = [each.shape for each in nodes]
        shape = (
            real_call(np.broadcast_shapes, *shapes)
            if size is None
            else np.empty(to_real(size)).shape
        )
        nodes = [real_call(np.broadcast_to, each, shape) for each in nodes]
        drawn = [
            call(function, [typed(each.item(at), float) for each in nodes])
            for at in np.ndindex(shape)
        ]
        if size is None and not shape:
            return drawn[0]
        return call(np.reshape, (to_array(tuple(drawn), dtype), shape))

    if unknown := next((each for each in parameters if isinstance(each, Unknown)), None):
        refuse(unknown)
    given = [by_value(dense(to_array(parameter, float))) for parameter in parameters]
    return with_each(size, lambda each: spread(partial(run, each), *given))
