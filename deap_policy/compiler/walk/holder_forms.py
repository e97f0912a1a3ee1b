"""The forms of lists, dicts and objects in the state, which hold further places."""

from collections.abc import Hashable, Sequence

import numpy as np

from deap_policy.compiler.graph import (
    ZERO,
    Node,
    within,
)
from deap_policy.compiler.walk import lists
from deap_policy.compiler.walk.adaptors import Namespace, adaptor_of, real_attribute
from deap_policy.compiler.walk.forms import Arrays, placed
from deap_policy.compiler.walk.merging import exactly, merge
from deap_policy.compiler.walk.reals import (
    cells,
    lift,
)
from deap_policy.compiler.walk.state import Place, Visit, shown
from deap_policy.compiler.walk.values import (
    ABSENT,
    Dict,
    Items,
    Kind,
    List,
    Number,
    Object,
    Value,
    cases,
    typed,
)
from deap_policy.compiler.walk.world import read, refuse

_MOST_KEYS = 256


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
        return placed(holder, self.place)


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
        return placed(holder, self.place)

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
        if visit.is_real and list(content) != [key for key in self.parts if key in content]:
            self.place.widen(visit)  # A loop over it would see another order.
            self.place.note_new_keys()
            return
        for key, part in self.parts.items():
            part.take(content.get(key, ABSENT), f"{path}[{key!r}]", visit, when)

    def load(self, path: str) -> Value:
        """Return the dict."""
        content = {key: part.load(f"{path}[{key!r}]") for key, part in self.parts.items()}
        holder = Dict(lambda: content)
        holder.type, holder.factory = self.kind, self.factory
        return placed(holder, self.place)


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
        return placed(holder, self.place)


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
        return placed(holder, self.place)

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


def own_attribute(holder: Object, name: str) -> Value:
    """Return what an object itself holds under a name, which may be `ABSENT`."""
    value, inherited = read(holder).get(name, ABSENT), holder.inherited
    if inherited is None:
        return value
    return merge([(flag, inherited(name) if c is ABSENT else c) for flag, c in cases(value)])
