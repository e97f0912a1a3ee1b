"""A loop that stays a loop in the graph, as its rounds are many or differ by lane.

What it changes is found as an environment's state is: each such variable, attribute or cell is a
place, and the body is walked until none has to widen.
"""

from collections.abc import Callable, Hashable, Iterator

import numpy as np

from deap_policy.compiler import graph
from deap_policy.compiler.graph import ZERO, Node, Variable
from deap_policy.compiler.walk import lists
from deap_policy.compiler.walk.sorting import sort_of
from deap_policy.compiler.walk.state import Place, State, Visit
from deap_policy.compiler.walk.values import (
    ABSENT,
    Array,
    Buffer,
    Holder,
    Items,
    List,
    Unknown,
    Value,
    as_symbol,
    cases,
    typed,
)
from deap_policy.compiler.walk.world import located, now, read, refuse, stand_in, write

Location = tuple[Holder, Hashable]

_MOST_WALKS = 12


def repeat(body: Callable[[], Node]) -> None:
    """Run the body until the flag that it returns fails in all lanes.

    The body must change nothing in a lane whose flag has failed before.
    """
    start, count, catchers = now.path, len(graph.effects), now.catchers
    state = State(sort_of, since=next(graph.serials))
    places: dict[Location, Place] = {}
    now.catchers = []  # An exception cannot leave the loop, so it is a trap.
    try:
        for _ in range(_MOST_WALKS):
            del graph.effects[count:]
            now.path = start._replace(contents=start.contents.copy())
            if _walk_once(body, state, places):
                return
    finally:
        now.catchers = catchers
    refuse("what a loop changes has no fixed shape")


def _walk_once(body: Callable[[], Node], state: State, places: dict[Location, Place]) -> bool:
    firsts = _taken(places)
    state.begin()
    loop = graph.effect("loop")
    carried: dict[Variable, Node] = {}

    def variable(name: str, index: int) -> Node:
        if (name, index) not in carried:
            carried[name, index] = Node("carried", (loop, firsts.get((name, index), ZERO)), [])
        return carried[name, index]

    state.variable = variable
    outside = now.path.contents.copy()
    for location, place in places.items():
        _set(location, place.load(place.name))
    before = now.path.contents.copy()
    goes_on = body()
    after = now.path
    for location in list(_changes(before, state.since)):
        if location not in places:
            places[location] = place = Place(state, f"{location[1]}'{len(places)}")
            now.path = after._replace(contents=outside)
            if isinstance(location[0], List) and not read(location[0]).is_kept:
                place.capacity = 0
            _taken({location: place})
            now.path, state.has_changed = after, True
    nexts = _taken(places)
    if state.has_changed:
        return False
    for name, node in carried.items():
        node.detail.append(nexts.get(name, node))
    graph.effect("repeat", loop, now.path.guard & goes_on)
    # What follows sees the variables alone, as it must not matter in which round a lane was done.
    state.begin()
    state.variable = lambda name, index: nexts.get((name, index), ZERO)
    for location, place in places.items():
        _set(location, place.load(place.name))
    _entangle(state)
    return True


def _taken(places: dict[Location, Place]) -> dict[Variable, Node]:
    visit = Visit(is_real=False)
    for location, place in places.items():
        place.take(_get(location), place.name, visit)
    visit.finish()
    return visit.updates()


def _changes(before: dict[Holder, Value], since: int) -> Iterator[Location]:
    for holder, new in now.path.contents.items():
        if holder.born < since and new is not before.get(holder):
            old = read(holder, before)
            if isinstance(new, Items):
                yield holder, "a list"
            elif isinstance(new, np.ndarray):
                yield from ((holder, index) for index in np.flatnonzero(new != old).tolist())
            else:
                keys = {**old, **new}
                yield from (
                    (holder, k) for k in keys if new.get(k, ABSENT) is not old.get(k, ABSENT)
                )


def _get(location: Location) -> Value:
    holder, key = location
    if isinstance(holder, List):
        return lists.new_list(read(holder), holder.type, holder.maxlen)
    if isinstance(holder, Buffer):
        return typed(read(holder)[key], holder.dtype.type)
    return read(holder).get(key, ABSENT)


def _set(location: Location, value: Value) -> None:
    holder, key = location
    if isinstance(holder, List):
        if not isinstance(value, List):
            refuse("a loop changes a list in ways that are not compiled")
        write(holder, read(value)._replace(keep_more=read(holder).keep_more))
    else:
        content = read(holder).copy()
        content[key] = as_symbol(value).node if isinstance(holder, Buffer) else value
        write(holder, content)


class _Twins:
    """Stands for the origin of what a loop carries in one variable, and perhaps in others too."""

    def __init__(self, others: list[Value]) -> None:
        self.others = others

    def note_write(self) -> None:
        unknown = Unknown(located("two names for one array come out of a loop"))
        for other in self.others:
            if not isinstance(other, Array):
                refuse("two names for one object come out of a loop")
            now.path.contents[other.buffer] = np.full(other.buffer.size, stand_in(unknown))

    def note_new_keys(self) -> bool:
        return False


def _entangle(state: State) -> None:
    """Keep a later write to one of the copies that a loop carries from missing its twins."""
    held: dict[object, list[Value]] = {}
    for value in state.loaded.values():
        for _, case in cases(value):
            holder = case.buffer if isinstance(case, Array) else case
            if isinstance(holder, Holder) and holder.born > state.since:
                held.setdefault(holder.origin, []).append(case)
    for place, values in held.items():
        assert isinstance(place, Place)
        twins = _Twins([other for shared in place.shared for other in held.get(shared, ())])
        for value in values:
            (value.buffer if isinstance(value, Array) else value).origin = twins
