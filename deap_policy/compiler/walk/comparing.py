"""Truth, identity and equality of any values, as flags."""

import dataclasses
import operator

import numpy as np

from deap_policy.compiler.graph import FALSE, TRUE, Node, all_of, any_of, as_flag, constant, equal
from deap_policy.compiler.walk import lists
from deap_policy.compiler.walk.arrays import by_value, dense, elementwise
from deap_policy.compiler.walk.attributes import attribute, method_of
from deap_policy.compiler.walk.merging import merge_contents
from deap_policy.compiler.walk.numbers import operate, real_call
from deap_policy.compiler.walk.reals import NotReal, cells, is_constant, is_plain, to_real
from deap_policy.compiler.walk.values import (
    ABSENT,
    Array,
    Dict,
    Either,
    List,
    Number,
    Object,
    Ragged,
    Span,
    Unknown,
    Value,
    as_symbol,
    cases,
    is_number,
    typed,
)
from deap_policy.compiler.walk.world import call, read, refuse, spend, spread, stand_in, throw


def as_bool(flag: Node) -> Value:
    """Return the Python bool that a flag holds."""
    return typed(flag, bool)


def plain_number(value: Value) -> Value:
    """Return a member of an IntEnum, or the like, as the number that it is."""
    if isinstance(value, int | float) and not is_number(value):
        return int(value) if isinstance(value, int) else float(value)
    return value


def truth(value: Value) -> Node:
    """Return bool(value)."""
    match value:
        case bool():
            return TRUE if value else FALSE
        case Number():
            return as_flag(value.node)
        case Either() | Ragged():
            return truth(spread(lambda case: as_bool(truth(case)), by_value(dense(value))))
        case Unknown():
            return as_flag(stand_in(value))
        case Array():
            return as_flag(cells(value).item()) if value.offsets.size == 1 else throw(ValueError)
        case List():
            return lists.length_of(value) > 0
        case Dict() if value.pairs:
            return truth(value.pairs)
        case Dict():
            return (
                constant(bool(value.real))
                if is_constant(value)
                else any_of(~is_same(item, ABSENT) for item in read(value).values())
            )
        case Object():
            method = method_of(value, "__bool__") or method_of(value, "__len__")
            return truth(call(method)) if method else TRUE
        case Span():
            refuse("the truth of a range is asked for")
    return constant(real_call(bool, value))


def is_same(a: Value, b: Value) -> Node:
    """Return whether `a is b`."""
    if type(a) is Either or type(b) is Either:
        return any_of(f & g & is_same(x, y) for f, x in cases(a) for g, y in cases(b))
    if isinstance(b, Number | Unknown) and not isinstance(a, Unknown):
        a, b = b, a
    if isinstance(a, Unknown):
        return FALSE if b is ABSENT else truth(a)
    if isinstance(a, Number) and isinstance(b, bool):
        return a.kinds.get(bool, FALSE) & equal(as_flag(a.node), constant(b))
    if a is not b and is_number(a) and is_number(b) and bool not in (type(a), type(b)):
        refuse("numbers are compared with `is`")
    return constant(a is b or (type(a) is type(b) is str and a == b))


def is_equal(a: Value, b: Value) -> Node:
    """Return whether `a == b` is true, as it is asked of the items of containers."""
    spend()
    if type(a) is Either or type(b) is Either:
        both = [case for _, case in cases(a) + cases(b)]
        if all(isinstance(case, List) and case.type is list for case in both):
            return _lists_are_equal(lists.merged(a), lists.merged(b))
        if all(isinstance(case, Dict) and not case.pairs for case in both):
            return _dicts_are_equal(a, b)
        if all(isinstance(case, Object) and case.type is both[0].type for case in both):
            method = method_of(both[0], "__eq__")
            if not method or is_generated(method.function):
                return _fields_are_equal(both[0].type, a, b) if method else is_same(a, b)
        a, b = by_value(a), by_value(b)
        if any(isinstance(case, Array | Object) for _, case in cases(a) + cases(b)):
            return truth(spread(lambda x, y: as_bool(is_equal(x, y)), a, b))
        return any_of(f & g & is_equal(x, y) for f, x in cases(a) for g, y in cases(b))
    if isinstance(a, Unknown) or isinstance(b, Unknown):
        return truth(a if isinstance(a, Unknown) else b)
    a, b = plain_number(a), plain_number(b)
    if is_number(a) and is_number(b):
        return as_symbol(operate(operator.eq, a, b)).node
    if a is b:
        return TRUE
    if is_plain(a) and is_plain(b):
        return constant(bool(a == b))
    if isinstance(a, Object) or isinstance(b, Object):
        return _objects_are_equal(*((a, b) if isinstance(a, Object) else (b, a)))
    if is_array_operation(a, b) and not any(is_plain(x) and not is_number(x) for x in (a, b)):
        return truth(elementwise(np.equal, a, b))
    if isinstance(a, tuple) and isinstance(b, tuple):
        return all_of(map(is_equal, a, b)) if len(a) == len(b) else FALSE
    if (
        isinstance(a, List)
        and isinstance(b, List)
        and {a.type, b.type}.isdisjoint((set, frozenset))
    ):
        return _lists_are_equal(a, b) if a.type is b.type else FALSE
    if isinstance(a, Dict) and isinstance(b, Dict):
        return _dicts_are_equal(a, b)
    try:
        return constant(bool(to_real(a) == to_real(b)))
    except NotReal:
        if type(a) is type(b) or isinstance(a, Span) or isinstance(b, Span):
            refuse("these values cannot be compared")
        return FALSE


def is_array_operation(a: Value, b: Value) -> bool:
    """Say whether NumPy would take over an operator between two values."""

    def takes(x: Value, y: Value) -> bool:
        is_numpy = is_number(x) and any(issubclass(k, np.generic) for k in as_symbol(x).kinds)
        return isinstance(x, Array | Ragged) or (is_numpy and isinstance(y, List | tuple))

    return takes(a, b) or takes(b, a)


def _lists_are_equal(a: List, b: List) -> Node:
    first, second = lists.kept(a), lists.kept(b)
    length = lists.complete(first)
    pairs = enumerate(zip(reversed(first.values), reversed(second.values), strict=False))
    same = all_of((length <= back) | is_equal(x, y) for back, (x, y) in pairs)
    return equal(length, lists.complete(second)) & same


def _dicts_are_equal(a: Value, b: Value) -> Node:
    first, second = (merge_contents([(f, read(case)) for f, case in cases(x)]) for x in (a, b))
    keys = {**first, **second}
    return all_of(is_equal(first.get(key, ABSENT), second.get(key, ABSENT)) for key in keys)


def _fields_are_equal(cls: Value, a: Value, b: Value) -> Node:
    names = [field.name for field in dataclasses.fields(cls) if field.compare]
    return all_of(is_equal(attribute(a, name), attribute(b, name)) for name in names)


def _objects_are_equal(a: Object, b: Value) -> Node:
    method = method_of(a, "__eq__")
    if method and is_generated(method.function):
        if not isinstance(b, Object) or b.type is not a.type:
            return FALSE
        return _fields_are_equal(a.type, a, b)
    answer = call(method, (b,)) if method else NotImplemented
    return ~is_same(answer, NotImplemented) & truth(
        spread(lambda case: case is not NotImplemented and case, answer)
    )


def is_generated(function: Value) -> bool:
    """Say whether a method is one that `dataclass` has written."""
    code = getattr(function, "__code__", None)
    return (
        code is not None and code.co_filename == "<string>" and "__create_fn__" in code.co_qualname
    )
