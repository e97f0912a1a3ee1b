"""Python's operators, subscripts and iteration, on any values."""

import enum
import operator
from collections.abc import Iterator

import numpy as np

from deap_policy.compiler.graph import (
    TRUE,
    ZERO,
    Node,
    any_of,
    as_number,
    equal,
    most,
    rounded,
)
from deap_policy.compiler.walk import dicts, indexing, lists
from deap_policy.compiler.walk.arrays import by_value
from deap_policy.compiler.walk.attributes import may_be_absent, method_of, present
from deap_policy.compiler.walk.comparing import (
    as_bool,
    is_array_operation,
    is_equal,
    is_same,
    plain_number,
    truth,
)
from deap_policy.compiler.walk.formulas import divide
from deap_policy.compiler.walk.merging import exactly, merge
from deap_policy.compiler.walk.numbers import index_node, operate, position, real_call
from deap_policy.compiler.walk.reals import NotReal, is_plain, lift, to_real
from deap_policy.compiler.walk.rules import rule, tabulated
from deap_policy.compiler.walk.values import (
    ABSENT,
    KINDS,
    Array,
    Dict,
    Either,
    Iterated,
    List,
    Number,
    Object,
    Ragged,
    Span,
    Unknown,
    Value,
    is_number,
    type_of,
    typed,
)
from deap_policy.compiler.walk.world import (
    attempt,
    branch,
    call,
    checked,
    is_untouched,
    read,
    refuse,
    spend,
    spread,
    throw,
)

_UFUNC_NAMES = {
    "add": "add",
    "sub": "subtract",
    "mul": "multiply",
    "truediv": "divide",
    "pow": "power",
    "floordiv": "floor_divide",
    "mod": "remainder",
    "matmul": "matmul",
    "xor": "bitwise_xor",
    "and_": "bitwise_and",
    "or_": "bitwise_or",
    "lshift": "left_shift",
    "rshift": "right_shift",
    "lt": "less",
    "le": "less_equal",
    "gt": "greater",
    "ge": "greater_equal",
    "eq": "equal",
    "ne": "not_equal",
    "neg": "negative",
    "pos": "positive",
    "invert": "invert",
    "abs": "abs",
}
UFUNCS = {getattr(operator, name): getattr(np, ufunc) for name, ufunc in _UFUNC_NAMES.items()}
_ORDERINGS = (operator.lt, operator.le, operator.gt, operator.ge)

# A range of unknown length that is not itself looped over may have this many items.
_LONGEST_SPAN = 64


def operation(function: Value, *operands: Value) -> Value:
    """Return what an operator gives."""
    if all(map(is_number, operands)):
        if any(type(operand) is Number for operand in operands):
            return operate(function, *operands)
        return real_call(function, *operands)
    is_equality = function in (operator.eq, operator.ne)
    if is_equality and all(map(_is_symbol, operands)):
        return as_bool(equal(is_equal(*operands), function is operator.eq))
    return by_value(spread(lambda *each: _operation(function, *each), *map(by_value, operands)))


def in_place(function: Value, target: Value, operand: Value) -> Value:
    """Return what an augmented assignment assigns."""
    if isinstance(target, Either):
        return spread(lambda case: in_place(function, case, operand), target)
    if isinstance(target, Ragged) or (isinstance(target, Unknown) and target.is_entangled):
        refuse(target if isinstance(target, Unknown) else "a selection of an array is changed")
    if method := method_of(target, f"__i{function.__name__.strip('_')}__"):
        return call(method, (operand,))
    if isinstance(target, Array):
        call(np.copyto, (target, operation(function, target, operand)))
    elif isinstance(target, List) and function is operator.add:
        call(list.extend, (target, operand))
    elif isinstance(target, List | Dict) and function is operator.or_:
        call(target.type.update, (target, operand))  # type: ignore[attr-defined]
    elif isinstance(target, List):
        refuse("this operator is not compiled for a list or a set")
    else:
        return operation(function, target, operand)
    return target


def contains(container: Value, item: Value) -> Node:
    """Return whether `item in container`."""
    if isinstance(container, Either):
        return truth(spread(lambda case: as_bool(contains(case, item)), container))
    if isinstance(container, Dict):
        return ~is_same(dicts.get(container, item), ABSENT)
    if method := method_of(container, "__contains__"):
        return truth(call(method, (item,)))
    if isinstance(container, Array | Ragged):
        return truth(call(np.any, (operation(operator.eq, container, item),)))
    if isinstance(container, str | bytes | Unknown):
        return truth(tabulated(operator.contains, (container, item), {}))
    if isinstance(container, range | Span) and isinstance(item, Number) and container.step > 0:
        x, start = as_number(item.node), index_node(container.start)
        is_on = equal(divide(x - start, ZERO + container.step)[1], 0)
        return (x >= start) & (x < index_node(container.stop)) & is_on
    if isinstance(container, List) and container.type in (set, frozenset):
        pairs = lists.entries(container)
    else:
        pairs = entries(container)
    return any_of(flag & is_equal(each, item) for flag, each in pairs)


def length(value: Value) -> Value:
    """Return len(value)."""
    match value:
        case Either():
            return spread(length, value)
        case Unknown():
            return Unknown(value.reason)
        case Array():
            return real_call(len, value.offsets)
        case Ragged():
            return typed(value.length, int)
        case List():
            return typed(lists.length_of(value), int)
        case Dict() if value.pairs:
            return length(value.pairs)
        case Dict():
            flags = [~is_same(item, ABSENT) for item in read(value).values()]
            return typed(sum(map(as_number, flags), ZERO), int)
        case Object():
            return call(method_of(value, "__len__") or throw(TypeError))
        case Span():
            count = (index_node(value.stop) - index_node(value.start)) / value.step
            return typed(most(rounded("ceil", count), 0), int)
    return real_call(len, value)


def get_item(container: Value, index: Value) -> Value:
    """Return container[index]."""
    match container:
        case Either() if _are_records(container, index):
            return merge([(flag, get_item(case, index)) for flag, case in container.cases])
        case Either():
            return spread(lambda case: get_item(case, index), container)
        case Unknown():
            return container
        case Array() | Ragged():
            return attempt(lambda: indexing.get(container, index), is_entangled=True)
        case Object():
            return call(method_of(container, "__getitem__") or throw(TypeError), (index,))
        case Dict():
            return spread(
                lambda found: _found(container, index, found), dicts.get(container, index)
            )
        case range() if type(index) is Number:
            return get_item(Span(container.start, container.stop, container.step), index)
        case List() | tuple() | range() | str() | bytes() if not isinstance(container, Span):
            return spread(lambda each: _get_in_sequence(container, each), _tidy(index))
        case Span() if not isinstance(index, slice):
            place = position(index_node(index), index_node(length(container)))
            return typed(index_node(container.start) + place * container.step, int)
        case Number():
            throw(IndexError if np.generic in next(iter(container.kinds)).__mro__ else TypeError)
    if container is np.r_ and type(index) is tuple:
        return call(_joined, index)
    return tabulated(operator.getitem, (container, index), {})


def set_item(container: Value, index: Value, value: Value) -> None:
    """Do container[index] = value."""
    match container:
        case Either() if _are_records(container, index):
            for flag, case in container.cases:
                set_item(case, index, merge([(flag, value), (~flag, get_item(case, index))]))
        case Either():
            spread(lambda case: set_item(case, index, value), container)
        case Unknown():
            if container.is_entangled:
                refuse(container)
        case Array():
            indexing.put(container, index, value)
        case Dict():
            dicts.put(container, index, value)
        case Object():
            call(method_of(container, "__setitem__") or throw(TypeError), (index, value))
        case List() if isinstance(index, slice):
            values, part = unpacked(container), _real_slice(index)
            real_call(values.__setitem__, part, unpacked(value))
            lists.replace(container, exactly(values))
        case List():
            spread(lambda each: lists.set_item(container, each, value), index)
        case _:
            refuse(f"an item of a {type_of(container).__name__} is set")


def delete_item(container: Value, index: Value) -> None:
    """Do del container[index]."""
    if isinstance(container, Either):
        spread(lambda case: delete_item(case, index), container)
    elif isinstance(container, Dict):
        present(dicts.get(container, index), KeyError)
        dicts.put(container, index, ABSENT)
    elif not isinstance(container, List):
        refuse(f"an item of a {type_of(container).__name__} is deleted")
    elif not isinstance(index, slice):
        lists.delete(container, index)
    elif index.start in (None, 0) and index.stop is not None and index.step is None:
        lists.replace(container, lists.sliced(lists.kept(container), slice(index.stop, None)))
    else:
        values = unpacked(container)
        del values[_real_slice(index)]
        lists.replace(container, exactly(values))


def entries(value: Value) -> Iterator[tuple[Node, Value]]:
    """Yield each item that a loop over the value may get, with the flag of its existence."""
    match value:
        case Either():
            merged = spread(
                lambda case: lists.new_list(lists.collect(entries(case))), by_value(value)
            )
            yield from lists.entries(lists.merged(merged))
        case Unknown():
            refuse(value)
        case List():
            if not read(value).is_ordered:
                refuse("the order of a set is not known")
            yield from lists.entries(value)
        case Dict():
            yield from ((flag, key) for flag, (key, _) in dicts.entries(value))
        case Array():
            yield from ((TRUE, indexing.get(value, i)) for i in range(length(value)))
        case Ragged():
            yield from ((flag, indexing.get(value.full, i)) for i, flag in enumerate(value.present))
        case Iterated():
            if value.is_spent:
                refuse("an iterator is used twice")
            value.is_spent = True
            yield from value.entries()
        case Span():
            count = index_node(length(value))
            count = checked(count, count <= _LONGEST_SPAN, "a range is too long")
            for index in range(int(min(span_bound(value), _LONGEST_SPAN))):
                yield count > index, typed(index_node(value.start) + index * value.step, int)
        case Object():
            yield from entries(
                call(method_of(value, "__iter__") or refuse("an object is iterated"))
            )
        case tuple():
            yield from ((TRUE, item) for item in value)
        case range() | str() | bytes() | enum.EnumMeta():
            for item in value:
                spend()
                yield TRUE, item
        case _:
            throw(TypeError) if is_number(value) or value is None else refuse("this is not a list")


def span_bound(span: Span) -> float:
    """Return a bound on the length of a range."""
    ends = [index_node(span.stop), index_node(span.start)][:: 1 if span.step > 0 else -1]
    return max(np.ceil(lists.farthest(*ends) / abs(span.step)), 0)


def unpacked(value: Value, count: int | None = None) -> list[Value]:
    """Return the items of something whose length is known, or has to be `count`."""
    content = lists.collect(entries(value))
    if count is not None:
        if count > len(content.values):
            throw(ValueError)
        branch(equal(content.length, count), lambda: None, lambda: throw(ValueError))
        return list(content.values[len(content.values) - count :])
    if not content.length.is_constant:
        refuse("a sequence of varying length is unpacked")
    return list(content.values)


@rule(walked=True)
def _joined(*parts: Value) -> Value:
    """Do np.r_[parts], in which a Python number takes the dtype of the arrays."""
    arrays: Value = [part if np.isscalar(part) else np.atleast_1d(part) for part in parts]
    total = sum(np.zeros(1, part.dtype) if np.ndim(part) else part * 0 for part in arrays)
    return np.hstack(arrays, dtype=np.asarray(total).dtype)


def _are_records(container: Either, key: Value) -> bool:
    """Say whether all the cases are dicts or lists that surely hold a key, which spares a fork."""

    def holds(case: Value) -> bool:
        if isinstance(case, List) and type(key) is int:
            return lists.length_of(case).is_constant and 0 <= key < lists.length_of(case).low
        is_dict = isinstance(case, Dict) and not case.pairs and isinstance(key, str)
        return is_dict and not may_be_absent(read(case).get(key, ABSENT))

    return all(holds(case) for _, case in container.cases)


def _is_symbol(value: Value) -> bool:
    """Say whether all that a value can be is a text or the like, which compares without a fork."""
    options = value.cases if isinstance(value, Either) else [(TRUE, value)]
    return all(is_plain(case) and not isinstance(case, np.number) for _, case in options)


def _operation(function: Value, a: Value, b: Value = ABSENT) -> Value:
    operands = [plain_number(operand) for operand in (a, b) if operand is not ABSENT]
    is_equality = function in (operator.eq, operator.ne)
    if function in _ORDERINGS and any(type(x) is Number for x in operands):  # As with sys.maxsize.
        operands = [float(x) if type(x) is int and not is_number(x) else x for x in operands]
    if unknown := next((x for x in operands if isinstance(x, Unknown)), None):
        return Unknown(unknown.reason)
    if all(map(is_number, operands)):
        return operation(function, *operands)
    name = function.__name__.strip("_")
    if not is_equality and (method := method_of(a, f"__{name}__")):
        return call(method, operands[1:])
    if not is_equality and (method := method_of(b, f"__r{name}__")):
        return call(method, (a,))
    is_repetition = function is operator.mul and not any(
        isinstance(x, Array | Ragged) for x in operands
    )
    if is_array_operation(a, b) and not is_repetition:
        return call(UFUNCS[function], operands)
    if is_equality:
        return as_bool(equal(is_equal(a, b), function is operator.eq))
    if isinstance(a, tuple) and isinstance(b, tuple) and function is operator.add:
        return (*a, *b)
    if isinstance(a, tuple) and isinstance(b, tuple) and function in _ORDERINGS:
        if not (a and b):
            return function(len(a), len(b))
        return branch(
            is_equal(a[0], b[0]),
            lambda: _operation(function, a[1:], b[1:]),
            lambda: operation(function, a[0], b[0]),
        )
    if isinstance(a, List) and isinstance(b, List) and function is operator.add:
        return call(list.__add__, (a, b))
    if isinstance(a, Dict) and function is operator.or_:
        return in_place(function, call(dict.copy, (a,)), b)
    if function is operator.mul and any(isinstance(x, List | tuple) for x in operands):
        sequence, times = (a, b) if isinstance(a, List | tuple) else (b, a)
        return _repeated(sequence, times)
    return tabulated(function, operands, {})


def _repeated(sequence: List | tuple[Value, ...], times: Value) -> Value:
    items, count = unpacked(sequence), index_node(times)
    if count.high * len(items) > (10**5 if count.is_constant else lists.MOST_ITEMS):
        count = checked(count, count <= _LONGEST_SPAN, "a list is repeated too often")
        count = lists.clamped(most(count, 0), ZERO + _LONGEST_SPAN)
    values = tuple(items) * int(max(count.high, 0))
    repeated = lists.new_list(exactly(values)._replace(length=most(count, 0) * len(items)))
    return repeated if isinstance(sequence, List) else tuple(unpacked(repeated))


def _found(container: Dict, key: Value, found: Value) -> Value:
    if found is ABSENT:
        found = call(container.factory or throw(KeyError))
        dicts.put(container, key, found)
    return found


def _tidy(index: Value) -> Value:
    if isinstance(index, slice):
        return spread(slice, index.start, index.stop, index.step)
    return spread(lambda x: indexing.get(x, ()) if isinstance(x, Array) else x, index)


def _real_slice(part: slice) -> slice:
    try:
        return to_real(part)
    except NotReal:
        refuse("the ends of a slice of a list are not known")


def _get_in_sequence(container: Value, index: Value) -> Value:
    if isinstance(container, List):
        if not isinstance(index, slice):
            return lists.item_at(container, index)
        return lists.new_list(_slice_of(container, index))
    try:
        return real_call(container.__getitem__, to_real(index))
    except NotReal:
        if isinstance(index, slice):
            return tabulated(
                lambda *ends: container[slice(*ends)], (index.start, index.stop, index.step), {}
            )
    place = position(index_node(index), len(container))
    if all(map(is_plain, container)):
        return lists.look_up(place, list(container), None)
    return lists.select_item(place, container)


def _slice_of(container: List, part: slice) -> Value:
    numbers = container.table if is_untouched(container) else None
    if not numbers and container.real and len(container.real) > _LONGEST_SPAN:
        kind, *others = set(map(type, container.real))
        numbers = (lift(np.array(container.real)), kind) if kind in KINDS and not others else None
    if not numbers:
        return lists.sliced(lists.kept(container), part)
    window = lists.collect(entries(indexing.get(numbers[0], part)))
    return window._replace(values=tuple(call(numbers[1], (value,)) for value in window.values))
