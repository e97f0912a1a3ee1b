"""The forms of numbers, tuples, arrays and foreign memory in the state."""

import math
from collections.abc import Sequence

import numpy as np

from deap_policy.compiler.graph import (
    TRUE,
    ZERO,
    Node,
    as_flag,
    choose,
    constant,
    equal,
    within,
)
from deap_policy.compiler.walk.adaptors import Foreign
from deap_policy.compiler.walk.numbers import bounds_of, is_whole
from deap_policy.compiler.walk.reals import (
    NotReal,
    cells,
    constant_array,
    lift,
    mapped,
    new_array,
    table,
    to_real,
)
from deap_policy.compiler.walk.state import Place, Visit, shown
from deap_policy.compiler.walk.values import (
    FLAG_KINDS,
    Array,
    Handle,
    Holder,
    Kind,
    Leading,
    Number,
    Ragged,
    Unknown,
    Value,
    retupled,
    typed,
)
from deap_policy.compiler.walk.world import is_untouched, located, refuse

# An array that only `reset` changes is copied into a lane up to this size, and else shared.
MOST_COPIED = 64
# An array with more rows is taken for an episode's data, and not for a log that grows.
_LONG = 32


class Same:
    """Something that is always the same, and cannot change."""

    def __init__(self, value: Value) -> None:
        self.value = value

    def take(self, value: Value, path: str, visit: Visit, when: Node) -> None:
        """Do nothing, as the key of the form says all."""

    def load(self, path: str) -> Value:
        """Return the value. Of an unknown one, the reason gets the line that reads it."""
        if isinstance(self.value, Unknown) and not self.value.reason.endswith(")"):
            return Unknown(located(self.value.reason), self.value.is_entangled)
        return self.value


class Constant:
    """A large container of plain data that has always been the same."""

    def __init__(self, place: Place, real: Value) -> None:
        self.place, self.real = place, real

    def take(self, value: Value, path: str, visit: Visit, when: Node) -> None:
        """Have the place look into its containers from now on, if this one differs."""
        try:
            is_same = visit.is_quick or value is self.real or value == self.real
        except ValueError:  # It holds an array now.
            is_same = False
        if not is_same:
            self.place.widen(visit)
            self.place.is_varied = True
            self.place.start_over()

    def load(self, path: str) -> Value:
        """Return the container."""
        return lift(self.real, self.place)


class Numbers:
    """A number: a constant while only one has been seen."""

    def __init__(self, place: Place, first: Value) -> None:
        self.place, self.first, self.varies = place, first, type(first) is Number
        self.kinds: dict[Kind, int] = {}

    def take(self, value: Value, path: str, visit: Visit, when: Node) -> None:
        """Take its value, and which class it has."""
        is_real = type(value) is not Number
        if not self.varies and not (is_real and _is_same_number(value, self.first)):
            self.place.widen(visit)
            self.varies = True
        for kind in (type(value),) if is_real else value.kinds:
            if kind not in self.kinds:
                if self.kinds:
                    self.place.widen(visit)
                self.kinds[kind] = len(self.kinds)
        if self.varies:
            visit.put(path, float(value) if is_real else value.node, when)
        if len(self.kinds) > 1 and is_real:
            visit.put(f"{path}:class", self.kinds[type(value)], when)
        elif len(self.kinds) > 1:
            tags = [(flag, constant(self.kinds[kind])) for kind, flag in value.kinds.items()]
            visit.put(f"{path}:class", choose(tags), when)

    def load(self, path: str) -> Value:
        """Return the constant, or a variable."""
        if not self.varies:
            return self.first
        variable = self.place.state.variable
        node = _of_kinds(variable(path, 0), list(self.kinds))
        if len(self.kinds) == 1:
            return typed(node, *self.kinds)
        which = variable(f"{path}:class", 0)
        return Number(node, {kind: equal(which, tag) for kind, tag in self.kinds.items()})


class Tuples:
    """A tuple of one class and length."""

    def __init__(self, place: Place, model: tuple[Value, ...]) -> None:
        self.model = model
        self.parts = [place.child(f"[{index}]") for index in range(len(model))]

    def take(self, value: Value, path: str, visit: Visit, when: Node) -> None:
        """Take each item."""
        for index, part in enumerate(self.parts):
            part.take(value[index], f"{path}[{index}]", visit, when)

    def load(self, path: str) -> Value:
        """Load each item."""
        return retupled(self.model, [p.load(f"{path}[{i}]") for i, p in enumerate(self.parts)])


class Arrays:
    """An array of one shape and dtype: a constant, a table for each episode, or variables."""

    def __init__(self, place: Place, shape: tuple[int, ...], dtype: np.dtype) -> None:
        self.place, self.shape, self.dtype = place, shape, dtype
        self.first: np.ndarray | None = None
        self.varies, self.is_copied = False, math.prod(shape) <= MOST_COPIED
        self.is_locked = False
        self._table: Array | None = None

    def take(self, value: Value, path: str, visit: Visit, when: Node) -> None:
        """Take its elements, or the address of a copy."""
        is_long = visit.is_real and self.shape[:1] > (_LONG,) and self.dtype.kind in "biuf"
        if is_long and len(self.place.forms) > 1 and not self.place.is_ragged:
            lengths = [f.shape[:1] for _, f in self.place.forms.values() if isinstance(f, Arrays)]
            if len(set(lengths)) > 1:
                self.place.is_ragged = True
                self.place.start_over()
                return
        if self._table and value is self._table and is_untouched(value.buffer):
            visit.put(f"{path}@", value.buffer.address, when)
            return
        self.is_locked |= (
            isinstance(value, np.ndarray) and visit.is_real and not value.flags.writeable
        )
        if not self.varies and not (visit.is_quick or self._is_first(value)):
            self.place.widen(visit)
            self.varies = True
        if self.varies and not self.is_copied and not visit.is_real:
            self.place.widen(visit)
            self.is_copied = True
        if self.varies and self.dtype.kind not in "biuf":
            self.place.give_up(f"is an array of {self.dtype} that changes")
        elif self.varies and self.is_copied:
            visit.put(path, cells(value) if isinstance(value, Array) else value, when)
        elif self.varies and visit.is_strict and not visit.is_quick:
            visit.memory.append(copy := np.array(value, order="C"))
            visit.put(f"{path}@", copy.ctypes.data, when)

    def load(self, path: str) -> Value:
        """Return the array."""
        variable = self.place.state.variable
        if not self.varies and self.first is not None:
            array = constant_array(self.first)
        elif self.is_copied:
            indices = np.arange(math.prod(self.shape)).reshape(self.shape)
            nodes = mapped(lambda i: _of_kinds(variable(path, i), [self.dtype.type]), indices)
            array = new_array(nodes, self.dtype)
        else:
            array = self._table = table(variable(f"{path}@", 0), self.dtype, self.shape)
        placed(array.buffer, self.place).is_locked = self.is_locked
        return array

    def _is_first(self, value: Value) -> bool:
        try:
            real = to_real(value)
        except NotReal:
            return False
        if self.first is None:
            self.first = real.copy()
        if self.dtype.hasobject:
            return bool(real.tolist() == self.first.tolist())
        return bool(real.tobytes() == self.first.tobytes())


class Episodes:
    """A long array that only `reset` changes, and whose length differs by episode."""

    def __init__(self, place: Place, row: tuple[int, ...], dtype: np.dtype) -> None:
        self.place, self.row, self.dtype, self.longest = place, row, dtype, 0
        self._loaded: Ragged | None = None

    def take(self, value: Value, path: str, visit: Visit, when: Node) -> None:
        """Take its length, and the address of a copy that is as long as the longest."""
        if not visit.is_real:
            if value is not self._loaded:
                self.place.give_up("changes its length")
            return
        if len(value) > self.longest:
            self.place.widen(visit)
            self.longest = 2 * len(value)
        visit.put(f"{path}:length", len(value), when)
        if visit.is_strict and not visit.is_quick:
            visit.memory.append(copy := np.zeros((self.longest, *self.row), self.dtype))
            copy[: len(value)] = value
            visit.put(f"{path}@", copy.ctypes.data, when)

    def load(self, path: str) -> Value:
        """Return the rows that the episode has."""
        variable = self.place.state.variable
        full = table(variable(f"{path}@", 0), self.dtype, (self.longest, *self.row))
        placed(full.buffer, self.place).is_locked = True
        length = within(variable(f"{path}:length", 0), 0, self.longest)
        self._loaded = Ragged(full, Leading(length, self.longest), length, "front")
        return self._loaded


class Memories:
    """Foreign memory. A variable holds the address of a snapshot until the lane has copied that."""

    def __init__(self, place: Place, foreign: Foreign) -> None:
        self.place, self.foreign, self.is_copied = place, foreign, False

    def take(self, value: Value, path: str, visit: Visit, when: Node) -> None:
        """Take a snapshot of real memory."""
        if isinstance(value, Handle):
            if value.origin is not self.place:
                refuse(f"{shown(path)} is replaced during a step")
            if self.is_copied:
                visit.put(f"{path}@", ZERO, TRUE)
        elif visit.is_strict and not visit.is_quick:
            address, memory = value.sort.snapshot(value.owner)
            visit.memory.append(memory)
            visit.put(f"{path}@", address, when)

    def load(self, path: str) -> Value:
        """Return the lane's memory."""
        state, (sort, owner) = self.place.state, self.foreign
        handle, fill = sort.open(owner, state.variable(f"{path}@", 0))
        handle.real, self.is_copied = self.foreign, fill is not None
        state.setups += [fill] if fill else []
        return placed(handle, self.place)


def placed(holder: Holder, place: Place) -> Value:
    """Return a holder that has been loaded, marked with its place."""
    holder.origin = place
    holder.born = holder.born if place.state.since else 0
    return holder


def _of_kinds(node: Node, kinds: Sequence[Kind]) -> Node:
    if all(kind in FLAG_KINDS for kind in kinds):
        return as_flag(node)
    if not is_whole(kinds):
        return node
    return within(node, *bounds_of(kinds[0] if len(kinds) == 1 else int))


def _is_same_number(a: Value, b: Value) -> bool:
    return type(a) is type(b) and float(a).hex() == float(b).hex()
