"""Finds out what an environment's state is, and keeps it in variables.

A `Place` is somewhere that the step reads, such as `env.position`. It takes the values that real
instances hold there, and those that walks leave there. What is always the same stays a constant,
and the rest becomes variables. A walk is right once no place had to widen to take its results.
"""

import re
from collections.abc import Callable, Hashable
from typing import NamedTuple, Protocol

import numpy as np

from deap_policy.compiler import graph
from deap_policy.compiler.graph import TRUE, Node, Variable, as_node, as_number, choose, equal
from deap_policy.compiler.program import Misfit
from deap_policy.compiler.walk.merging import merge
from deap_policy.compiler.walk.reals import is_plain
from deap_policy.compiler.walk.values import Array, Holder, Unknown, Value, cases
from deap_policy.compiler.walk.world import located, refuse

# Past these, a place is taken to hold something without bounds, such as a growing text.
_MOST_FORMS, _MOST_WIDENINGS, _DEEPEST = 64, 12, 16


_UNKNOWN_KEYS = ((Unknown, False), (Unknown, True))
_NOTHING = object()


class Form(Protocol):
    """One sort of value at a place, such as numbers, or float32 arrays of one shape."""

    def take(self, value: Value, path: str, visit: "Visit", when: Node) -> None:
        """Widen to fit the value, and give the visit its numbers. `when` says in which lanes."""

    def load(self, path: str) -> Value:
        """Return the value at the start of a step."""


class Sort(NamedTuple):
    """Which form takes a value, and what it is given. `memory` is what others may share of it."""

    key: Hashable
    make: Callable[[], Form]
    content: Value
    memory: object = None


class ReadOnly(NamedTuple):
    """The key of a form that only holds for what the step does not change."""

    what: Hashable


Classifier = Callable[["Place", Value, bool], Sort]


class _Meeting(NamedTuple):
    place: "Place"
    when: Node
    value: Value
    memory: object


class Visit:
    """One pass over the places, with a real instance or with what a walk has left.

    Attributes:
        is_real: Whether the values are real ones.
        is_strict: Whether a value that does not fit raises `Misfit`, and widens nothing.
        is_quick: Whether to skip large constants and foreign memory.
        numbers: For a real instance, the value of each variable or array of them, by path.
        memory: What the addresses among them point to.
    """

    def __init__(self, is_real: bool, is_strict: bool = False, is_quick: bool = False) -> None:
        self.is_real, self.is_strict, self.is_quick = is_real, is_strict, is_quick
        self.numbers: dict[str, Value] = {}
        self.memory: list[object] = []
        self.found: dict[Place, Value] = {}
        self.met: dict[int, dict[str, _Meeting]] = {}
        self.aliases: list[tuple[Place, Value]] = []
        self._nodes: dict[Variable, list[tuple[Node, Node]]] = {}

    def put(self, path: str, value: Value, when: Node) -> None:
        """Note the value of a variable, or of an array of them."""
        if self.is_real:
            self.numbers[path] = value
            return
        for index, node in enumerate(np.ravel(value).tolist()):
            self._nodes.setdefault((path, index), []).append((when, as_number(as_node(node))))

    def updates(self) -> dict[Variable, Node]:
        """Return the node that a walk has left for each variable."""
        return {variable: choose(options) for variable, options in self._nodes.items()}

    def finish(self) -> None:
        """Check that the places that hold the very object of another place still do."""
        while self.aliases:
            place, value = self.aliases.pop()
            if place.alias and self.found.get(place.alias) is not value:
                place.widen(self)
                place.may_alias = False
                place.start_over()


class State:
    """The places of one environment, or of one loop.

    Attributes:
        classify: Returns the key of a value's form, a way to make that form, and what it takes.
        variable: Returns the node that reads a variable.
        has_changed: Whether a place has widened since the walk began.
        is_over: Whether the walk has ended, so that a place added now would miss its results.
        is_shaken: Whether a new place has shown something about an older one.
        loaded: What this walk has loaded, by path.
        setups: Each makes the effects that give a new lane its foreign memory.
        since: For a loop, when it began. Older holders stand for themselves.
    """

    def __init__(self, classify: Classifier, since: int = 0) -> None:
        self.classify, self.since = classify, since
        self.variable: Callable[[str, int], Node] = graph.variable
        self.has_changed = self.is_over = self.is_shaken = False
        self.loaded: dict[str, Value] = {}
        self.setups: list[Callable[[], None]] = []
        self._roots: dict[Hashable, tuple[Place, Callable[[Value], Value]]] = {}
        self._samples: list[tuple[Value, Visit]] = []

    def begin(self) -> None:
        """Begin a new walk."""
        self.has_changed, self.is_over, self.loaded, self.setups = False, False, {}, []

    def root(self, key: Hashable, name: str, find: Callable[[Value], Value]) -> Value:
        """Load what `find` gives for an instance: the instance itself, or something global."""
        if key not in self._roots:
            is_taken = any(place.name == name for place, _ in self._roots.values())
            place = Place(self, f"{name}'{len(self._roots)}" if is_taken else name)
            self._roots[key] = place, find
            self.introduce(place, [(find(env), place.name, visit) for env, visit in self._samples])
        place = self._roots[key][0]
        return place.load(place.name)

    def introduce(self, place: "Place", samples: list[tuple[Value, str, Visit]]) -> None:
        """Give a new place its real samples. As nothing has read it yet, the walk can go on."""
        has_changed, self.is_shaken = self.has_changed or self.is_over, False
        for value, path, visit in samples:
            place.take(value, path, visit)
            visit.finish()
        self.has_changed = has_changed or self.is_shaken

    def take_real(self, env: Value, visit: Visit) -> None:
        """Visit a real instance."""
        if not visit.is_strict:
            self._samples.append((env, visit))
        for place, find in self._roots.values():
            place.take(find(env), place.name, visit)
        visit.finish()

    def take_walked(self) -> dict[Variable, Node]:
        """Visit what the walk has left, and return the next value of each variable."""
        visit, self.is_over = Visit(is_real=False), True
        for place, _ in list(self._roots.values()):
            place.take(place.load(place.name), place.name, visit)
        visit.finish()
        return visit.updates()


class Place:
    """Somewhere in the state, and all that has been seen there.

    Attributes:
        is_repeated: Whether it stands for all the items of a list, each with its own path.
        alias: The place whose very object this one has always held, if there is one.
        shared: The places that have sometimes held the same memory.
        is_written: Whether the step changes what lies here, in place.
        is_varied: Whether it has held containers that differ.
        has_new_keys: Whether it holds a dict whose keys are not known beforehand.
        is_ragged: Whether it has held long arrays of different lengths.
        capacity: For a list of varying length, how many items are kept. Otherwise None.
        obstacle: Why nothing is known of what lies here, if so.
    """

    def __init__(self, state: State, name: str, parent: "Place | None" = None) -> None:
        self.state, self.name, self._parent = state, name, parent
        self._children: list[Place] = []
        self.depth: int = parent.depth + 1 if parent else 0
        self.is_repeated: bool = bool(parent and parent.is_repeated)
        self.forms: dict[Hashable, tuple[int, Form]] = {}
        self.alias: Place | None = None
        self.shared: set[Place] = set()
        self.may_alias, self.is_written, self.is_varied = True, False, False
        self.has_new_keys = self.is_ragged = False
        self.capacity: int | None = None
        self.obstacle = "is nested too deeply" if self.depth > _DEEPEST else ""
        self._widenings = 0
        self._samples: list[tuple[Value, str, Visit]] = []
        self._path = name
        self._only: Value = _NOTHING  # A value that is known to fit, and to give a visit nothing.

    @property
    def is_read_only(self) -> bool:
        """Whether a form here counts on not being written to."""
        return any(isinstance(key, ReadOnly) for key in self.forms)

    @property
    def is_retired(self) -> bool:
        """Whether a place around it has started over since it was made."""
        parent = self._parent
        return bool(parent and (self not in parent._children or parent.is_retired))

    def child(self, suffix: str) -> "Place":
        """Return a new place inside this one."""
        self._children.append(Place(self.state, self.name + suffix, self))
        return self._children[-1]

    def take(self, value: Value, path: str, visit: Visit, when: Node = TRUE) -> None:
        """Widen to fit the value, and give the visit its numbers."""
        if self.obstacle or (value is self._only and visit.is_strict):
            return
        if visit.is_real and not visit.is_strict:
            self._samples.append((value, path, visit))
        if self.alias:
            visit.aliases.append((self, value))
            return
        if not visit.is_strict:
            self._path = path
        if when is TRUE:
            visit.found[self] = value
        count = len(visit.numbers)
        for flag, case in cases(value):
            key, make, content, memory = self.state.classify(self, case, visit.is_real)
            meeting = _Meeting(self, when & flag, case, memory)
            if memory is not None and self._meets(meeting, path, visit):
                return
            if key not in self.forms and visit.is_strict:  # What is unknown can be anything.
                key = next((k for k in _UNKNOWN_KEYS if k in self.forms), key)
            if key not in self.forms:
                self.widen(visit)
                self._widenings += not visit.is_real
                if len(self.forms) >= _MOST_FORMS or self._widenings > _MOST_WIDENINGS:
                    self.give_up("takes too many shapes or values")
                    return
                self.forms[key] = len(self.forms), make()
            tag, form = self.forms[key]
            if len(self.forms) > 1:
                visit.put(f"{path}:form", tag, when & flag)
            form.take(content, f"{path}#{tag}" if tag else path, visit, when & flag)
        if visit.is_strict and count == len(visit.numbers) and is_plain(value):
            self._only = value

    def load(self, path: str) -> Value:
        """Return what lies here at the start of a step."""
        if self.alias:
            return self.alias.load(self.alias._path)
        if path not in self.state.loaded:
            self.state.loaded[path] = self._load(path)
        return self.state.loaded[path]

    def widen(self, visit: Visit | None = None) -> None:
        """Note that this place is about to hold more than it did, which a strict visit forbids."""
        if visit and visit.is_strict:
            raise Misfit(f"{shown(self.name)} holds something new")
        self.state.has_changed, self._only = True, _NOTHING

    def start_over(self) -> None:
        """Take the real samples again, now that more is known about this place."""
        self.widen()
        samples, self._samples, self.forms, self.alias = self._samples, [], {}, None
        self._children.clear()
        for value, path, visit in samples:
            self.take(value, path, visit)

    def give_up(self, obstacle: str) -> None:
        """Treat what lies here as unknown."""
        self.widen()
        self.obstacle = obstacle

    def note_write(self) -> None:
        """Learn that the step changes what lies here."""
        if not self.is_written:
            self.is_written = True
            if self.is_read_only:
                self.start_over()
            elif self.shared:
                self.widen()

    def note_new_keys(self) -> bool:
        """Learn that a dict gets keys that are not known beforehand. Say if a new walk can help."""
        self.has_new_keys = self.is_written = True
        self.start_over()
        return not self.state.since

    def share(self, other: "Place", visit: Visit) -> None:
        """Learn that another place can hold the same memory."""
        if other not in self.shared:
            if self.is_written or other.is_written:
                self.widen(visit)
                self.state.is_shaken = True
            if not visit.is_strict:
                self.shared.add(other)
                other.shared.add(self)

    def _load(self, path: str) -> Value:
        if self.obstacle:
            return Unknown(located(f"{shown(self.name)} {self.obstacle}"), bool(self.shared))
        if writer := next(
            (place for place in self.shared if place.is_written and not place.is_retired), None
        ):
            clause = f"{shown(self.name)} sometimes shares memory with {shown(writer.name)}"
            return Unknown(located(clause), is_entangled=True)
        if not self.forms:
            refuse(f"{shown(self.name)} has never been set")
        which = self.state.variable(f"{path}:form", 0) if len(self.forms) > 1 else graph.ZERO
        return merge(
            [
                (equal(which, tag), form.load(f"{path}#{tag}" if tag else path))
                for tag, form in self.forms.values()
            ]
        )

    def _meets(self, ours: _Meeting, path: str, visit: Visit) -> bool:
        """Note memory that another place holds too, and say whether this has become its alias."""
        origin = ours.memory.origin if isinstance(ours.memory, Holder) else None
        if isinstance(origin, Place) and origin is not self and origin.is_read_only:
            self.share(origin, visit)
        meetings = visit.met.setdefault(id(ours.memory), {})
        for its_path, (other, when, value, _) in meetings.items():
            # An item of a list that may have moved up seems to be in two positions, but is in one.
            has_moved = other is self and not (when is TRUE and ours.when is TRUE)
            if its_path == path or has_moved or other.is_retired or not _overlap(value, ours.value):
                continue
            is_new = self.may_alias and not self.forms and not visit.is_strict
            if is_new and not other.is_repeated and visit.found.get(other) is ours.value:
                self.alias = other
                self.state.has_changed |= not visit.is_real
                return True
            self.share(other, visit)
        meetings[path] = ours
        return False


def shown(path: str) -> str:
    """Return a path as the user's code would spell it."""
    return re.sub(r"^self(\.env)+\b", "self", re.sub(r"[#']\d+", "", path))


def _overlap(a: Value, b: Value) -> bool:
    """Say whether two values in the same memory can have a cell in common."""
    if isinstance(a, np.ndarray):
        return np.shares_memory(a, b)
    if isinstance(a, Array) and a.shift is b.shift and a is not b:
        return bool(np.isin(a.offsets, b.offsets).any())
    return True
