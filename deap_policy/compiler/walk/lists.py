"""Lists, deques and sets, whose length may differ by lane.

Their items are lined up at the back. So appending, dropping the oldest and reading the latest,
which is what histories do, move no item and cost nothing.
"""

from collections.abc import Iterable, Iterator, Sequence

import numpy as np

from deap_policy.compiler.graph import (
    FALSE,
    TRUE,
    ZERO,
    Node,
    as_number,
    constant,
    equal,
    least,
    most,
    pick,
    select,
    within,
)
from deap_policy.compiler.walk.merging import exactly, merge, merge_contents
from deap_policy.compiler.walk.numbers import index_node, position
from deap_policy.compiler.walk.reals import cells, constant_array, is_constant, lift
from deap_policy.compiler.walk.values import (
    KINDS,
    Array,
    Dict,
    Items,
    List,
    Origin,
    Unknown,
    Value,
    as_symbol,
    cases,
    is_number,
    retupled,
    typed,
)
from deap_policy.compiler.walk.world import (
    Trap,
    WalkAgain,
    checked,
    create,
    decide,
    is_untouched,
    located,
    read,
    refuse,
    spend,
    trap,
    write,
)

Entries = Iterable[tuple[Node, Value]]

# The most items that a slice of unknown length can have.
MOST_ITEMS = 512


def new_list(
    content: Items | Sequence[Value], kind: type = list, maxlen: int | None = None
) -> List:
    """Return a new list, deque or set."""
    content = content if isinstance(content, Items) else exactly(content)
    return create(List, _trimmed(content, maxlen), type=kind, maxlen=maxlen)


def replace(holder: List, content: Items) -> None:
    """Give a list new content."""
    write(holder, _trimmed(content, holder.maxlen))


def length_of(holder: List) -> Node:
    """Return the length of a list, without reading its items."""
    if holder.table and is_untouched(holder):
        return constant(holder.table[0].shape[0])
    return constant(len(holder.real)) if is_constant(holder) else read(holder).length


def kept(holder: List) -> Items:
    """Return the content of a list whose items are about to be read."""
    content: Items = read(holder)
    if not content.is_kept:
        if content.keep_more and content.keep_more():
            raise WalkAgain
        refuse("a list is too long")
    return content


def complete(content: Items, length: Node | None = None) -> Node:
    """Return the length, or that of a part at the back, for a reader that needs all its items."""
    length, count = content.length if length is None else length, len(content.values)
    return within(checked(length, length <= count, _too_long(content)), 0, count)


def entries(holder: List) -> Iterator[tuple[Node, Value]]:
    """Yield each item with the flag of its existence. It is read when its turn comes."""
    content = kept(holder)
    length, count = complete(content), len(content.values)
    for index in range(count):
        if read(holder).length is not content.length:
            yield from _by_position(holder, most(length - (count - index), 0))
            return
        yield length > count - 1 - index, read(holder).values[index]
    if read(holder).length is not content.length:
        yield from _by_position(holder, length)


def _by_position(holder: List, first: Node) -> Iterator[tuple[Node, Value]]:
    """Go on as Python does in a list that the loop itself changes: by counting positions."""
    if holder.type is not list:
        refuse(f"a {holder.type.__name__} changes in a loop over it")
    rounds = max(len(read(holder).values) - int(first.low), 0)
    for at in (first + done for done in range(rounds)):
        values, length = read(holder).values, complete(read(holder))
        if values:
            yield at < length, select_item(at + (constant(len(values)) - length), values)
    trap(first + rounds < read(holder).length, Trap(located("a list grows in a loop over it")))


def collect(pairs: Entries) -> Items:
    """Return the content of a list of those items whose flags hold."""
    values: list[Value] = []
    length, before = ZERO, FALSE  # `before` holds if any earlier item exists.
    for flag, item in pairs:
        if flag is FALSE:
            continue
        if flag is TRUE or _implies(before, flag):
            values, before = [*values, item], flag
        else:
            spend(len(values))
            shifted = zip([*values[1:], item], values, strict=True)
            values = [values[0], *(merge([(flag, new), (~flag, old)]) for new, old in shifted)]
            before |= flag
        length += as_number(flag)
    return Items(tuple(values), length)


def merged(holder: Value) -> List:
    """Return one list with the items of whichever of several a lane holds, for reading."""
    options = [(flag, kept(case)) for flag, case in cases(holder)]
    return new_list(merge_contents(options)) if len(options) > 1 else holder


def append(holder: List, item: Value) -> None:
    """Add an item at the back."""
    content: Items = read(holder)
    replace(holder, content._replace(values=(*content.values, item), length=content.length + 1))


def item_at(holder: List, index: Value) -> Value:
    """Return holder[index]."""
    node = index_node(index)
    if holder.table and is_untouched(holder):
        numbers, kind = holder.table
        return typed(_cell(numbers, position(node, numbers.shape[0])), kind)
    if is_constant(holder) and not node.is_constant:
        return look_up(position(node, len(holder.real)), list(holder.real), holder.origin)
    content = kept(holder)
    return select_item(_slot(content, node), content.values)


def set_item(holder: List, index: Value, item: Value) -> None:
    """Do holder[index] = item."""
    content = kept(holder)
    place = _slot(content, index_node(index))
    values = [_if(equal(place, i), item, old) for i, old in enumerate(content.values)]
    replace(holder, content._replace(values=tuple(values)))


def insert(holder: List, index: Value, item: Value) -> None:
    """Do holder.insert(index, item)."""
    content = kept(holder)
    old, length = content.values, complete(content)
    place = constant(len(old)) - length + clamped(index_node(index), length)
    values = [
        _if(equal(place, i), item, _if(place > i, old[min(i, len(old) - 1)], old[max(i - 1, 0)]))
        for i in range(len(old) + 1 if old else 0)
    ]
    replace(holder, content._replace(values=tuple(values or [item]), length=length + 1))


def delete(holder: List, index: Value) -> None:
    """Do del holder[index]."""
    node = index_node(index)
    content: Items = read(holder) if node is ZERO else kept(holder)
    values = content.values
    if node is ZERO:
        position(node, content.length)
    else:
        if node.high >= 0:  # All its items are needed, which tells later merges so.
            content = content._replace(length=complete(content))
        place = _slot(content, node)
        values = tuple(_if(place > i, values[i], values[i + 1]) for i in range(len(values) - 1))
    length = within(content.length - 1, 0, np.inf)
    replace(holder, content._replace(values=values, length=length))


def remove(holder: List, flags: Sequence[Node]) -> None:
    """Remove the value whose flag holds, if one does. All before it move up."""
    content, found = kept(holder), FALSE
    values = list(content.values)
    for index in reversed(range(len(values))):
        found |= flags[index]
        values[index] = _if(found, values[max(index - 1, 0)], values[index])
    length = within(complete(content) - as_number(found), 0, len(values))
    replace(holder, content._replace(values=tuple(values), length=length))


def sliced(content: Items, part: slice) -> Items:
    """Return the content of a slice of a list."""
    ends = [None if end is None else index_node(end) for end in (part.start, part.stop, part.step)]
    values, length = content.values, content.length
    if length.is_constant and all(end is None or end.is_constant for end in ends):
        return exactly(values[slice(*[int(end.detail) if end else None for end in ends])])
    if part == slice(None, None, -1):
        length = complete(content)
        places = [constant(len(values)) - length + i for i in reversed(range(len(values)))]
        return Items(tuple(select_item(place, values) for place in places), length)
    if part.step not in (None, 1):
        refuse("a slice has a step, and ends that are not known")
    _, stop, count = slice_ends(ends[0], ends[1], length)
    if ends[1] is None or (ends[1].is_constant and ends[1].detail < 0):
        values = values[: int(ends[1].detail) if ends[1] else None]
        return _trimmed(content._replace(values=values, length=count), None)
    longest = int(min(count.high, len(values)))
    end = constant(len(values)) - complete(content) + stop
    return Items(tuple(select_item(end - back, values) for back in range(longest, 0, -1)), count)


def clamped(index: Node, length: Node) -> Node:
    """Return an end of a slice as a position from 0 to the length."""
    from_end = most(index + length, 0)
    return within(select(decide(index < 0), from_end, least(index, length)), 0, length.high)


def slice_ends(start: Node | None, stop: Node | None, length: Node) -> tuple[Node, Node, Node]:
    """Return where a slice begins and ends, and how many items it has."""
    first = ZERO if start is None else clamped(start, length)
    last = length if stop is None else clamped(stop, length)
    count = most(last - first, 0)
    if start is not None and stop is None and start.high < 0:
        count = least(length, -start)
    elif start is not None and stop is not None and (reach := farthest(stop, start)) < count.high:
        # Only a stop that counts from the end, after a start that does not, could give more.
        trap((stop < 0) & (start >= 0), Trap(located("a slice ends at a negative index")))
        count = within(count, 0, max(reach, 0))
    return first, last, count


def farthest(stop: Node, start: Node) -> float:
    """Return a bound on stop - start, seeing through sums, `min` and `max`."""
    bound = (stop - start).high
    if (difference := distance(stop, start)) is not None:
        return difference
    if stop.op == "add" and stop.args[0] is start:
        return stop.args[1].high
    for node, is_stop in ((stop, True), (start, False)):
        while node.op in ("within", "checked"):
            node = node.args[0]
        if node.op == "select":
            flag, *sides = node.args
            each = [farthest(side, start) if is_stop else farthest(stop, side) for side in sides]
            is_inner = flag.op in ("lt", "le") and list(flag.args) == sides[:: 1 if is_stop else -1]
            return min(bound, min(each) if is_inner else max(each))
    return bound


def distance(a: Node, b: Node) -> float | None:
    """Return a - b for whole numbers, if that is the same in all lanes."""
    terms: dict[Node, float] = {}
    total, waiting = 0.0, [(a, 1.0), (b, -1.0)]
    while waiting:
        spend()
        node, factor = waiting.pop()
        if node.is_constant:
            total += factor * node.detail
        elif node.op in ("within", "checked"):
            waiting.append((node.args[0], factor))
        elif node.op in ("add", "sub"):
            waiting += [(node.args[0], factor), (node.args[1], factor * (1, -1)[node.op == "sub"])]
        elif node.op == "mul" and any(arg.is_constant for arg in node.args):
            scale, rest = node.args if node.args[0].is_constant else node.args[::-1]
            waiting.append((rest, factor * scale.detail))
        else:
            terms[node] = terms.get(node, 0) + factor
    return None if any(terms.values()) else total


def select_item(index: Node, values: Sequence[Value]) -> Value:
    """Return values[index]. An index out of range gives any of them."""
    if not values:
        refuse("an empty list is indexed")
    first, last = int(max(index.low, 0)), int(min(index.high, len(values) - 1))
    reach = values[first : last + 1] or values[:1]
    spend(len(reach))
    if len(reach) == 1:
        return reach[0]
    if all(map(is_number, values)):
        numbers = [as_symbol(value) for value in values]
        if len(kinds := {kind for number in numbers for kind in number.kinds}) == 1:
            return typed(pick(index, [number.node for number in numbers]), *kinds)
    model = values[0]
    if type(model) is tuple and all(type(v) is tuple and len(v) == len(model) for v in values):
        return tuple(select_item(index, column) for column in zip(*values, strict=True))
    return merge([(equal(index, first + i), value) for i, value in enumerate(reach)])


def look_up(index: Node, reals: Sequence[Value], origin: Origin | None) -> Value:
    """Return reals[index], by making one table of each number that such items hold."""
    kind, model = type(reals[0]), reals[0]
    is_uniform = len(reals) > 8 and all(type(real) is kind for real in reals)
    result: List | Dict
    if is_uniform and kind in KINDS and all(map(is_number, reals)):
        return typed(_cell(constant_array(np.array(reals, kind)), index), kind)
    if is_uniform and isinstance(model, tuple) and len(set(map(len, reals))) == 1:
        parts = zip(*reals, strict=True)
        return retupled(model, [look_up(index, part, origin) for part in parts])
    if is_uniform and origin and kind is dict and len({tuple(real) for real in reals}) == 1:
        result = Dict(lambda: {k: look_up(index, [r[k] for r in reals], origin) for k in model})
    elif is_uniform and origin and kind is list and (longest := max(reals, key=len)):
        padded = zip(*[[*longest[: len(longest) - len(r)], *r] for r in reals], strict=True)
        values = tuple(look_up(index, part, origin) for part in padded)
        length = as_symbol(look_up(index, [len(real) for real in reals], origin)).node
        result = List(
            lambda: Items(values, constant(length.low) if length.low == length.high else length)
        )
    else:
        return _look_up_apart(index, reals, origin)
    result.origin, result.born = origin, 0
    return result


def _look_up_apart(index: Node, reals: Sequence[Value], origin: Origin | None) -> Value:
    """Look up items of all sorts: first the sort, then the item among those of that sort."""
    sorts = [
        type(real) if is_number(real) else real if isinstance(real, str | bytes) else id(real)
        for real in reals
    ]
    distinct = dict(zip(sorts, reals, strict=True))
    if len(reals) <= 8:
        return select_item(index, [lift(real, origin) for real in reals])
    if len(distinct) > MOST_ITEMS:
        return Unknown(located("a table holds too many things that are not numbers"), True)
    numbers = {sort: number for number, sort in enumerate(distinct)}
    tag = as_symbol(look_up(index, [numbers[sort] for sort in sorts], origin)).node
    spend(len(distinct))
    options = [
        look_up(
            index, [r if s is sort else real for r, s in zip(reals, sorts, strict=True)], origin
        )
        if is_number(real)
        else lift(real, origin)
        for sort, real in distinct.items()
    ]
    return merge([(equal(tag, number), option) for number, option in enumerate(options)])


def _cell(numbers: Array, index: Node) -> Node:
    return cells(Array(numbers.buffer, numbers.offsets[0, ...], index, 1)).item()


def _slot(content: Items, index: Node) -> Node:
    """Return which of the values an index means."""
    count, at = len(content.values), position(index, content.length)
    place = index + count if index.high < 0 else at + (constant(count) - content.length)
    trap(place < 0, _too_long(content))
    return within(place, 0, count - 1)


def _too_long(content: Items) -> Trap:
    return Trap(located(f"a list grows past {len(content.values)} items"), content.keep_more, True)


def _if(flag: Node, a: Value, b: Value) -> Value:
    return a if flag is TRUE else b if flag is FALSE else merge([(flag, a), (~flag, b)])


def _implies(a: Node, b: Node) -> bool:
    """Recognise the flags of the items of one list, each of which implies the next."""
    is_alike = a.op == b.op == "lt" and a.args[1] is b.args[1]
    return a is FALSE or a is b or (is_alike and a.args[0].low >= b.args[0].high)


def _trimmed(content: Items, maxlen: int | None) -> Items:
    length = content.length if maxlen is None else least(content.length, maxlen)
    spare = int(max(len(content.values) - length.high, 0))
    return content._replace(values=content.values[spare:], length=length)
