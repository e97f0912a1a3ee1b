"""Between the real objects of Python and the values of a walk."""

import enum
import math
from collections import OrderedDict, defaultdict, deque
from collections.abc import Callable, Iterator
from types import FunctionType

import numpy as np

from deap_policy.compiler.graph import (
    TRUE,
    UNBOUNDED,
    ZERO,
    Node,
    apply,
    as_flag,
    as_number,
    constant,
    pick,
    slot,
)
from deap_policy.compiler.walk.merging import exactly
from deap_policy.compiler.walk.values import (
    ABSENT,
    FLAG_KINDS,
    KINDS,
    WHOLE_KINDS,
    Array,
    Buffer,
    Closure,
    Defined,
    Dict,
    Either,
    Holder,
    Iterated,
    List,
    Method,
    Number,
    Origin,
    Partial,
    Ragged,
    Span,
    Unknown,
    Value,
    retupled,
)
from deap_policy.compiler.walk.world import is_untouched, read, refuse, spend

LISTS = (list, deque, set, frozenset)
DICTS = (dict, defaultdict, OrderedDict)

# An iterator that a real function returns is run to its end, or this far.
_MOST_ITEMS = 100_000


class NotReal(Exception):
    """A value is not known."""


def lift(real: Value, origin: Origin | None = None) -> Value:
    """Return the value that stands for a real object, which nothing may change from now on."""
    holder: List | Dict
    if isinstance(real, tuple):
        return retupled(real, [lift(item, origin) for item in real])
    if type(real) is np.ndarray:
        return constant_array(real, origin)
    if type(real) in LISTS:
        holder = List(lambda: exactly([lift(item, origin) for item in real]))
        holder.maxlen = real.maxlen if type(real) is deque else None
    elif type(real) in DICTS:
        holder = Dict(lambda: {key: lift(item, origin) for key, item in real.items()})
        holder.factory = real.default_factory if type(real) is defaultdict else None
    elif isinstance(real, Iterator):
        items = [item for item, _ in zip(real, range(_MOST_ITEMS + 1), strict=False)]
        if len(items) > _MOST_ITEMS:
            refuse("an iterator has no end")
        return Iterated(lambda: ((TRUE, lift(item)) for item in items))
    else:
        return real
    holder.type, holder.real, holder.origin = type(real), real, origin
    holder.born = 0 if origin else holder.born
    return holder


def known(node: Node) -> float:
    """Return the value of a constant node."""
    if not node.is_constant:
        raise NotReal
    return node.detail


def to_real(value: Value, find: Callable[[Node], float] = known) -> Value:
    """Return the real object that a value stands for, given the values of nodes."""
    match value:
        case Number():
            return next(kind for kind, flag in value.kinds.items() if find(flag))(find(value.node))
        case Either():
            return to_real(next(case for flag, case in value.cases if find(flag)), find)
        case List() | Dict() if is_constant(value):
            return value.real
        case List():
            items = read(value)
            count = int(find(items.length))
            if count > len(items.values) or not items.is_ordered:
                raise NotReal
            real = [to_real(item, find) for item in items.values[len(items.values) - count :]]
            return deque(real, value.maxlen) if value.type is deque else value.type(real)
        case Dict() if not value.pairs:
            pairs = [(key, to_real(item, find)) for key, item in read(value).items()]
            return {key: item for key, item in pairs if item is not ABSENT}
        case Array() if is_constant(value.buffer):
            return np.asarray(value.buffer.real[value.offsets + int(find(value.shift))])
        case Array() if not value.buffer.store:
            numbers = [find(node) for node in cells(value).flat]
            return np.array(numbers, value.kind).reshape(value.shape)
        case (
            Array() | Holder() | Unknown() | Ragged() | Iterated() | Span() | Partial() | Closure()
        ):
            raise NotReal
        case (
            FunctionType() | Defined() | Method()
        ):  # Run for real, it could change the user's objects.
            raise NotReal
        case tuple():
            return retupled(value, [to_real(item, find) for item in value])
        case slice():
            return slice(*to_real((value.start, value.stop, value.step), find))
    return value


def is_constant(holder: Holder) -> bool:
    """Say whether a holder and all that is in it are as its `real` is."""
    if holder.real is None or not is_untouched(holder):
        return False
    # What lies in a constant of the environment cannot be written to without a new walk.
    return bool(holder.origin) or isinstance(holder, Buffer) or "initial" not in vars(holder)


def is_plain(real: Value) -> bool:
    """Say whether a real object is a number, a text or the like, which cannot change."""
    return real is None or isinstance(real, int | float | str | bytes | np.generic | enum.Enum)


def mapped(function: Callable[..., Value], *arrays: Value) -> np.ndarray:
    """Return the array of what a function gives for the elements of others, broadcast together."""
    results = np.asarray(np.frompyfunc(function, len(arrays), 1)(*arrays), object)
    spend(results.size)
    return results


def new_buffer(first: Callable[[], np.ndarray], dtype: Value, size: int) -> Buffer:
    """Return a buffer whose first content is worked out when it is needed."""
    buffer = Buffer(first)
    buffer.dtype, buffer.size = np.dtype(dtype), size
    return buffer


def whole(buffer: Buffer, shape: tuple[int, ...]) -> Array:
    """Return the array of all the cells of a buffer."""
    return Array(buffer, np.arange(buffer.size).reshape(shape))


def new_array(nodes: np.ndarray, dtype: Value) -> Array:
    """Return a new array of these nodes."""
    flat = nodes.flatten()
    return whole(new_buffer(lambda: flat, dtype, flat.size), nodes.shape)


def constant_array(real: np.ndarray, origin: Origin | None = None) -> Array:
    """Return a new array with known elements."""
    flat = real.ravel()
    buffer = new_buffer(lambda: _constants(flat), flat.dtype, flat.size)
    buffer.real, buffer.origin = flat, origin
    if flat.dtype.type in KINDS:
        buffer.address = slot(lambda _: flat.ctypes.data)
    return whole(buffer, real.shape)


def table(address: Node, dtype: Value, shape: tuple[int, ...]) -> Array:
    """Return the array that lies at an address."""
    size = math.prod(shape)
    buffer = new_buffer(lambda: _loaded(buffer, np.arange(size), ZERO), dtype, size)
    buffer.address = address
    return whole(buffer, shape)


def cells(array: Array) -> np.ndarray:
    """Return the nodes that an array holds now."""
    buffer, offsets, shift = array.buffer, array.offsets, array.shift
    if array.kind not in KINDS:
        refuse(f"arrays of {buffer.dtype} are not supported")
    if shift.is_constant:
        offsets, shift = np.asarray(offsets + int(shift.detail)), ZERO
    if buffer.address and is_untouched(buffer):
        if buffer.real is not None and shift is ZERO:
            return _constants(np.asarray(buffer.real[offsets]))
        if buffer.real is None or buffer.size > 8:
            return _loaded(buffer, offsets, shift)
    content = read(buffer)
    if shift is ZERO:
        return np.asarray(content[offsets], object)
    options = content.tolist()
    return mapped(lambda offset: pick(shift + offset if offset else shift, options), offsets)


def _constants(real: np.ndarray) -> np.ndarray:
    if real.dtype.type not in KINDS or (real.dtype.kind in "iu" and _is_huge(real)):
        refuse(f"these {real.dtype} values are not supported")
    return mapped(constant, real)


def _is_huge(real: np.ndarray) -> bool:
    return bool(real.size and np.abs(real.astype(float)).max() >= 2**53)


def _loaded(buffer: Buffer, offsets: np.ndarray, shift: Node) -> np.ndarray:
    kind, bounds, address = buffer.dtype.type, UNBOUNDED, buffer.address
    assert address is not None
    if kind in WHOLE_KINDS or kind in FLAG_KINDS:
        bounds = (-(2.0**53), 2.0**53)
        if buffer.real is not None:
            if _is_huge(buffer.real):
                refuse("a table holds huge whole numbers")
            bounds = (float(buffer.real.min()), float(buffer.real.max()))
    detail = (buffer.dtype, buffer.size)

    def load(offset: int) -> Node:
        index = shift + offset if offset else shift
        if buffer.store:  # Two readings of such memory are never the same node.
            node = Node("load", (address, index), detail, bounds=bounds)
        else:
            node = apply("load", address, index, detail=detail, bounds=bounds)
        return as_flag(node) if kind in FLAG_KINDS else as_number(node)

    return mapped(load, offsets)
