"""Makes lists, tuples, deques, sets and dicts, and gives them their methods."""

import operator
from collections import OrderedDict, defaultdict, deque
from functools import partial

from deap_policy.compiler.graph import equal
from deap_policy.compiler.walk import dicts, lists
from deap_policy.compiler.walk.attributes import present
from deap_policy.compiler.walk.comparing import is_equal, truth
from deap_policy.compiler.walk.merging import exactly, merge
from deap_policy.compiler.walk.operators import contains, entries, operation, unpacked
from deap_policy.compiler.walk.reals import NotReal, lift, to_real
from deap_policy.compiler.walk.rules import rule
from deap_policy.compiler.walk.values import (
    ABSENT,
    Dict,
    Items,
    List,
    Unknown,
    Value,
    cases,
)
from deap_policy.compiler.walk.world import (
    branch,
    call,
    create,
    fork,
    read,
    spend,
    spread,
    where,
    write,
)


def _methods(name: str, *classes: type) -> list[Value]:
    return [getattr(cls, name) for cls in classes or (list, deque)]


def _content(iterable: Value) -> Items:
    if isinstance(iterable, List) and read(iterable).is_ordered:
        return lists.kept(iterable)
    return lists.collect(entries(iterable))


@rule(list, pure=False)
def _list(iterable: Value = ()) -> Value:
    return (
        Unknown(iterable.reason)
        if isinstance(iterable, Unknown)
        else lists.new_list(_content(iterable))
    )


@rule(deque, pure=False)
def _deque(iterable: Value = (), maxlen: Value = None) -> List:
    return lists.new_list(_content(iterable), deque, to_real(maxlen))


@rule(tuple, pure=False)
def _tuple(iterable: Value = ()) -> Value:
    if isinstance(iterable, Unknown):
        return Unknown(iterable.reason)
    content = _content(iterable)
    values, length = content.values, lists.complete(content)
    counts = range(int(length.low), len(values) + 1)
    return fork((equal(length, n), partial(tuple, values[len(values) - n :])) for n in counts)


@rule(set, frozenset, pure=False)
def _set(iterable: Value = ()) -> Value:
    if isinstance(iterable, Unknown):
        return Unknown(iterable.reason)
    if isinstance(iterable, List) and iterable.type in (set, frozenset):
        return lists.new_list(lists.kept(iterable)._replace(is_ordered=False), set)
    items = lists.new_list(_content(iterable))
    try:
        return lift(set(to_real(items)))
    except NotReal:
        _update_set(holder := lists.new_list([], set), items)
        return holder


@rule(dict, OrderedDict, pure=False)
def _dict(pairs: Value = (), /, **named: Value) -> Value:
    if isinstance(pairs, Unknown):
        return Unknown(pairs.reason)
    _update(holder := dicts.new_dict(), pairs, **named)
    return holder


@rule(dict.fromkeys, walked=True, pure=False)
def _from_keys(keys: Value, value: Value = None) -> Value:
    return {key: value for key in keys}  # noqa: C420


@rule(defaultdict, pure=False)
def _defaultdict(factory: Value) -> Dict:
    return create(Dict, {}, type=defaultdict, factory=factory)


rule(list.append, deque.append, pure=False)(lists.append)
rule(list.insert, pure=False)(lists.insert)
rule(deque.maxlen, pure=False)(lambda holder: holder.maxlen)
rule(*_methods("clear", list, deque, set), pure=False)(lambda x: lists.replace(x, exactly([])))
rule(dict.clear, pure=False)(lambda x: call(list.clear, (x.pairs,)) if x.pairs else write(x, {}))
rule(list.__add__, pure=False)(
    lambda a, b: lists.new_list(lists.collect([*entries(a), *entries(b)]))
)


@rule(*_methods("extend"), pure=False)
def _extend(holder: List, iterable: Value) -> None:
    for flag, item in list(entries(iterable)):
        branch(flag, partial(lists.append, holder, item), lambda: None)


@rule(*_methods("pop"), pure=False)
def _pop(holder: List, index: Value = -1) -> Value:
    item = lists.item_at(holder, index)
    lists.delete(holder, index)
    return item


@rule(deque.popleft, pure=False)
def _pop_left(holder: List) -> Value:
    return _pop(holder, 0)


@rule(deque.appendleft, walked=True, pure=False)
def _append_left(items: Value, item: Value) -> None:
    if len(items) == items.maxlen:
        items.pop()
    list.insert(items, 0, item)


@rule(deque.rotate, walked=True, pure=False)
def _rotate(items: Value, steps: int = 1) -> None:
    for _ in range(abs(steps) if items else 0):
        items.appendleft(items.pop()) if steps > 0 else items.append(items.popleft())


@rule(*_methods("reverse"), pure=False)
def _reverse(holder: List) -> None:
    lists.replace(holder, lists.sliced(lists.kept(holder), slice(None, None, -1)))


@rule(*_methods("count", list, deque, tuple), walked=True)
def _count(items: Value, item: Value) -> Value:
    return sum(item in (each,) for each in items)


@rule(*_methods("index", list, deque, tuple), walked=True, pure=False)
def _index(items: Value, item: Value) -> Value:
    for index, each in enumerate(items):
        if item in (each,):
            return index
    raise ValueError


@rule(*_methods("remove"), walked=True, pure=False)
def _remove(items: Value, item: Value) -> None:
    del items[items.index(item)]


@rule(sorted, pure=False)
def _sorted(iterable: Value, key: Value = None, reverse: Value = False) -> Value:
    """Sort by swapping neighbours, which is stable, as Python's sort is."""
    if isinstance(iterable, Unknown):
        return Unknown(iterable.reason)
    is_set = isinstance(iterable, List) and iterable.type in (set, frozenset) and key is None
    content = lists.kept(iterable) if is_set else _content(iterable)
    length, pairs = lists.complete(content), []
    flags = [length > back for back in reversed(range(len(content.values)))]
    for flag, item in zip(flags, content.values, strict=True):
        pairs.append((where(flag, partial(call, key, (item,)), item) if key else item, item))
    beats = operator.gt if to_real(reverse) else operator.lt
    for end in range(1, len(pairs)):
        for at in range(end, 0, -1):
            spend()
            a, b = pairs[at - 1], pairs[at]
            swaps = truth(branch(flags[at - 1], partial(operation, beats, b[0], a[0]), bool))
            pairs[at - 1], pairs[at] = merge([(swaps, (b, a)), (~swaps, (a, b))])
    return lists.new_list(Items(tuple(item for _, item in pairs), length))


@rule(list.sort, pure=False)
def _sort(holder: List, **keywords: Value) -> None:
    lists.replace(holder, read(_sorted(holder, **keywords)))


@rule(set.add, pure=False)
def _add(holder: List, item: Value) -> None:
    def add() -> None:
        lists.append(holder, item)
        write(holder, read(holder)._replace(is_ordered=False))

    branch(contains(holder, item), lambda: None, add)


@rule(set.update, pure=False)
def _update_set(holder: List, iterable: Value) -> None:
    pairs = lists.entries(iterable) if isinstance(iterable, List) else entries(iterable)
    for flag, item in list(pairs):
        branch(flag, partial(_add, holder, item), lambda: None)


@rule(set.discard, pure=False)
def _discard(holder: List, item: Value) -> None:
    lists.remove(holder, [flag & is_equal(each, item) for flag, each in lists.entries(holder)])


@rule(set.remove, walked=True, pure=False)
def _remove_member(items: Value, item: Value) -> None:
    if item not in items:
        raise KeyError
    items.discard(item)


_DICTS = (dict, OrderedDict)


@rule(dict.get, pure=False)
def _get(holder: Dict, key: Value, default: Value = None) -> Value:
    return merge([(f, default if c is ABSENT else c) for f, c in cases(dicts.get(holder, key))])


@rule(*_methods("pop", *_DICTS), pure=False)
def _pop_key(holder: Dict, key: Value, default: Value = ABSENT) -> Value:
    value = present(_get(holder, key, default), KeyError)
    branch(contains(holder, key), lambda: dicts.put(holder, key, ABSENT), lambda: None)
    return value


@rule(*_methods("setdefault", *_DICTS), walked=True, pure=False)
def _set_default(mapping: Value, key: Value, default: Value = None) -> Value:
    if key not in mapping:
        mapping[key] = default
    return mapping[key]


@rule(*_methods("update", *_DICTS), pure=False)
def _update(holder: Dict, pairs: Value = (), /, **named: Value) -> None:
    def update(other: Value) -> None:
        if isinstance(other, Dict):
            return dicts.update(holder, other)
        for flag, pair in entries(other):
            branch(flag, lambda: dicts.put(holder, *unpacked(pair, 2)), lambda: None)  # noqa: B023
        return None

    spread(update, pairs)
    if named:
        dicts.update(holder, dicts.new_dict(named))


def _view(part: Value, holder: Dict) -> List:
    return lists.new_list(lists.collect((flag, part(pair)) for flag, pair in dicts.entries(holder)))


for _name, _part in {
    "keys": operator.itemgetter(0),
    "values": operator.itemgetter(1),
    "items": tuple,
}.items():
    rule(*_methods(_name, *_DICTS), pure=False)(partial(_view, _part))
