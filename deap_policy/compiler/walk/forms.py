"""The forms that a place in the state can take: one class for each sort of value."""

import math
from collections.abc import Hashable, Sequence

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
from deap_policy.compiler.walk import lists
from deap_policy.compiler.walk.adaptors import Foreign, Namespace, adaptor_of, real_attribute
from deap_policy.compiler.walk.merging import exactly, merge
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
    ABSENT,
    FLAG_KINDS,
    Array,
    Dict,
    Handle,
    Holder,
    Items,
    Kind,
    Leading,
    List,
    Number,
    Object,
    Ragged,
    Unknown,
    Value,
    cases,
    retupled,
    typed,
)
from deap_policy.compiler.walk.world import is_untouched, located, read, refuse

# An array that only `reset` changes is copied into a lane up to this size, and else shared.
MOST_COPIED = 64
_MOST_KEYS = 256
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
        _placed(array.buffer, self.place).is_locked = self.is_locked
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
        _placed(full.buffer, self.place).is_locked = True
        length = within(variable(f"{path}:length", 0), 0, self.longest)
        self._loaded = Ragged(full, Leading(length, self.longest), length, "front")
        return self._loaded


class Table:
    """A long list of numbers of one class that only `reset` changes."""

    def __init__(self, place: Place, length: int, kind: Kind) -> None:
        self.place, self.kind = place, kind
        self.numbers = Arrays(place, (length,), np.dtype(kind))

    def take(self, value: Value, path: str, visit: Visit, when: Node) -> None:
        """Take it as an array."""
        numbers = value.table[0] if isinstance(value, List) and value.table else np.array(value)
        self.numbers.take(numbers, path, visit, when)

    def load(self, path: str) -> Value:
        """Return a list that can be read through the array."""
        array = self.numbers.load(path)
        holder = List(lambda: exactly([typed(node, self.kind) for node in cells(array)]))
        holder.table = array, self.kind
        return _placed(holder, self.place)


class Lists:
    """A list, deque or set. While its length is fixed, each position is a place of its own."""

    def __init__(self, place: Place, kind: type, maxlen: int | None) -> None:
        self.place, self.kind, self.maxlen = place, kind, maxlen
        self.parts: list[Place] | None = None
        self.item = place.child("[...]")
        self.item.is_repeated = True
        self.longest, self.is_ordered = 0, True
        # Paths with braces are not compared by an audit, as a set has no order.
        self.brackets = "{}" if kind in (set, frozenset) else "[]"

    def take(self, value: Value, path: str, visit: Visit, when: Node) -> None:
        """Take its length, and as many of its last items as are kept."""
        content = read(value) if isinstance(value, List) else None
        values = content.values if content else list(value)
        length = content.length if content else len(values)
        if content and self.is_ordered and not content.is_ordered:
            self.place.widen(visit)
            self.is_ordered = False
        if self.place.capacity is None:
            self._take_fixed(values, length, path, visit, when)
            return
        self.longest = max(self.longest, len(values) if visit.is_real else 0)
        count = self.place.capacity
        if count and content and len(values) < count:
            length = lists.complete(lists.kept(value))
        visit.put(f"{path}:length", length, when)
        for back in range(1, min(count, len(values)) + 1):
            exists = when & (length >= back) if isinstance(length, Node) else when
            self.item.take(values[-back], self._path(path, -back), visit, exists)

    def load(self, path: str) -> Value:
        """Return the list."""
        count = self.place.capacity
        if count is None:
            parts = enumerate(self.parts or ())
            content = exactly([part.load(self._path(path, i)) for i, part in parts])
        else:
            has_items = bool(self.item.forms or self.item.alias or self.item.obstacle)
            backs = range(count if has_items else 0, 0, -1)
            values = tuple(self.item.load(self._path(path, -back)) for back in backs)
            length = self.place.state.variable(f"{path}:length", 0)
            length = within(length, 0, self.maxlen or 2**40) if values or not count else ZERO
            content = Items(values, length, self._keep_more, is_kept=count > 0)
        holder = List(lambda: content._replace(is_ordered=self.is_ordered))
        holder.type, holder.maxlen = self.kind, self.maxlen
        return _placed(holder, self.place)

    def _take_fixed(
        self, values: Sequence[Value], length: Node | int, path: str, visit: Visit, when: Node
    ) -> None:
        count = length if isinstance(length, int) else length.detail if length.is_constant else -1
        if self.parts is None and 0 <= count <= lists.MOST_ITEMS:
            self.parts = [self.place.child(f"[{index}]") for index in range(int(count))]
            for part in self.parts:
                part.is_varied = self.place.is_varied or self.place.is_written
        if self.parts is None or count != len(self.parts):
            self.place.widen(visit)
            self.place.capacity = len(values) + 16 if self.place.state.since else 0
            self.place.start_over()
            return
        had_changed = self.place.state.has_changed
        for index, part in enumerate(self.parts):
            part.take(values[index], self._path(path, index), visit, when)
        if self.place.state.has_changed > had_changed and not visit.is_real and len(values) > 4:
            # Items may move up by one position a step. Spare the walks that would follow them.
            for number in (value for value in values if type(value) is Number):
                for part in self.parts:
                    if Number in part.forms:
                        part.forms[Number][1].take(number, "", visit, when)

    def _keep_more(self) -> bool:
        before = self.place.capacity or 0
        growth = 4 if Number in self.item.forms else 2
        wanted = self.maxlen or max(growth * before, self.longest + 4, 8)
        if min(wanted, lists.MOST_ITEMS) <= before or self.place.state.since:
            return False
        self.place.capacity = min(wanted, lists.MOST_ITEMS)
        self.place.start_over()
        return True

    def _path(self, path: str, index: int) -> str:
        return f"{path}{self.brackets[0]}{index}{self.brackets[1]}"


class Dicts:
    """A dict, with a place for each key that it has had."""

    def __init__(self, place: Place, kind: type, factory: Value) -> None:
        self.place, self.kind, self.factory = place, kind, factory
        self.parts: dict[Hashable, Place] = {}
        self.is_new = True

    def take(self, value: Value, path: str, visit: Visit, when: Node) -> None:
        """Take what each key holds, if anything."""
        content = read(value) if isinstance(value, Dict) else value
        for key in [key for key in content if key not in self.parts]:
            self.place.widen(visit)
            self.parts[key] = self.place.child(f"[{key!r}]")
            if not self.is_new:
                self.parts[key].take(ABSENT, f"{path}[{key!r}]", visit, when)
            if not self.is_new and (len(self.parts) > _MOST_KEYS or not isinstance(key, str)):
                self.place.note_new_keys()
                return
        self.is_new = False
        for key, part in self.parts.items():
            part.take(content.get(key, ABSENT), f"{path}[{key!r}]", visit, when)

    def load(self, path: str) -> Value:
        """Return the dict."""
        content = {key: part.load(f"{path}[{key!r}]") for key, part in self.parts.items()}
        holder = Dict(lambda: content)
        holder.type, holder.factory = self.kind, self.factory
        return _placed(holder, self.place)


class Pairs:
    """A dict whose keys change, as a list of pairs."""

    def __init__(self, place: Place, kind: type, factory: Value) -> None:
        self.place, self.kind, self.factory = place, kind, factory
        self.pairs = place.child(".items()")
        self.pairs.is_written, self.pairs.capacity = True, 0

    def take(self, value: Value, path: str, visit: Visit, when: Node) -> None:
        """Take its items."""
        pairs: Value
        if isinstance(value, Dict):
            pairs = value.pairs or lists.new_list([(lift(k), v) for k, v in read(value).items()])
        else:
            pairs = list(value.items())
        self.pairs.take(pairs, f"{path}.items()", visit, when)

    def load(self, path: str) -> Value:
        """Return the dict."""
        holder = Dict(lambda: refuse(f"{shown(path)} gets new keys, and is used as a whole"))
        holder.type, holder.factory = self.kind, self.factory
        holder.pairs = self.pairs.load(f"{path}.items()")
        return _placed(holder, self.place)


class Objects:
    """An instance of one class, with a place for each attribute that the step reads."""

    def __init__(self, place: Place, kind: type) -> None:
        self.place, self.kind = place, kind
        self.parts: dict[str, Place] = {}
        self.wanted: dict[str, None] = {}
        has_slots = any(vars(base).get("__slots__") for base in kind.__mro__)
        self.is_simple = kind.__dictoffset__ and not (
            has_slots or adaptor_of(kind) or kind is Namespace
        )
        place.is_written |= (adaptor := adaptor_of(kind)) is not None and adaptor.changes
        self._samples: list[tuple[Value, str, Visit]] = []

    def take(self, value: Value, path: str, visit: Visit, when: Node) -> None:
        """Take the attributes that are read. Of a new object, which of them those are is open."""
        if visit.is_real and not visit.is_strict:
            self._samples.append((value, path, visit))
        if not visit.is_real:
            for name in self.wanted | ({} if value.origin else read(value)):
                self._part(name).take(own_attribute(value, name), f"{path}.{name}", visit, when)
            return
        for name in self.wanted:
            held = vars(value).get(name, ABSENT) if self.is_simple else real_attribute(value, name)
            self.parts[name].take(held, f"{path}.{name}", visit, when)

    def load(self, path: str) -> Value:
        """Return an object that loads each attribute when it is first read."""
        holder = Object(dict)
        holder.type, holder.inherited = self.kind, lambda name: self._inherited(name, path)
        if self.place.state.since:  # A loop must know all its variables before it begins.
            content = {name: self._inherited(name, path) for name in self.parts}
            holder.initial, holder.inherited = content, None
        return _placed(holder, self.place)

    def _inherited(self, name: str, path: str) -> Value:
        part = self._part(name)
        if name not in self.wanted:
            self.wanted[name] = None
            samples = [(real_attribute(r, name), f"{p}.{name}", v) for r, p, v in self._samples]
            if not (samples or part.forms or part.alias):
                samples = [(ABSENT, f"{path}.{name}", Visit(is_real=False))]
            self.place.state.introduce(part, samples)
        return part.load(f"{path}.{name}")

    def _part(self, name: str) -> Place:
        if name not in self.parts:
            self.parts[name] = self.place.child(f".{name}")
        return self.parts[name]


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
        return _placed(handle, self.place)


def own_attribute(holder: Object, name: str) -> Value:
    """Return what an object itself holds under a name, which may be `ABSENT`."""
    value, inherited = read(holder).get(name, ABSENT), holder.inherited
    if inherited is None:
        return value
    return merge([(flag, inherited(name) if c is ABSENT else c) for flag, c in cases(value)])


def _placed(holder: Holder, place: Place) -> Value:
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
