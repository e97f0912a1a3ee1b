"""Python's functions of numbers and of objects."""

import copy
import dataclasses
import math
import operator
import typing
from collections import deque
from functools import partial, reduce

import numpy as np
from gymnasium.wrappers import PassiveEnvChecker

from deap_policy.compiler.graph import any_of, as_number, rounded
from deap_policy.compiler.walk import lists
from deap_policy.compiler.walk.adaptors import adaptor_of, package_of
from deap_policy.compiler.walk.arrays import copied, element
from deap_policy.compiler.walk.attributes import Super, find, method_of, present, set_attribute
from deap_policy.compiler.walk.comparing import as_bool, is_same, plain_number, truth
from deap_policy.compiler.walk.formulas import FORMULAS, libm, round_to
from deap_policy.compiler.walk.merging import merge
from deap_policy.compiler.walk.numbers import (
    by_kind,
    cast,
    index_node,
    is_whole,
    operate,
    real_call,
)
from deap_policy.compiler.walk.operators import get_item, length, operation
from deap_policy.compiler.walk.rules import rule
from deap_policy.compiler.walk.values import (
    ABSENT,
    KINDS,
    Array,
    Closure,
    Defined,
    Dict,
    List,
    Method,
    Number,
    Object,
    Partial,
    Ragged,
    Unknown,
    Value,
    as_symbol,
    cases,
    is_number,
    retupled,
    type_of,
    typed,
)
from deap_policy.compiler.walk.world import (
    call,
    create,
    located,
    read,
    refuse,
    require,
    spread,
)


def scalar(value: Value) -> Value:
    """Return what Python takes where it wants a number: an array of one may do."""
    if isinstance(value, Array):
        real_call(float, np.empty(value.shape))
        return element(value)
    value = plain_number(value)
    return value if is_number(value) else refuse(f"a {type_of(value).__name__} is used as a number")


def _convert(kind: type, value: Value) -> Value:
    if issubclass(kind, np.generic) and isinstance(value, Array | List | tuple):
        found = call(np.array, (value, kind))
        return element(found) if isinstance(found, Array) and not found.shape else found
    if method := method_of(value, f"__{kind.__name__}__"):
        return call(method)
    return real_call(kind, value) if isinstance(value, str) else cast(scalar(value), kind)


def _apply(function: Value, *values: Value) -> Value:
    if package_of(function) == "math":
        return operate(function, *map(scalar, values))
    return operation(operator.abs if function is abs else function, *values)


for _kind in KINDS - {bool}:
    rule(_kind)(partial(_convert, _kind))
for _function in [function for function in FORMULAS if not isinstance(function, np.ufunc)]:
    rule(_function)(partial(_apply, _function))
rule(pow)(partial(operation, operator.pow))
rule(len, pure=False)(length)
rule(bool, operator.truth)(lambda value: as_bool(truth(value)))
rule(divmod)(lambda a, b: (operation(operator.floordiv, a, b), operation(operator.mod, a, b)))
rule(operator.index)(lambda value: typed(index_node(scalar(value)), int))
rule(operator.getitem, pure=False)(get_item)
rule(setattr, pure=False)(set_attribute)
rule(super, pure=False)(Super)
rule(slice, pure=False)(slice)
rule(typing.cast, pure=False)(lambda _, value: value)
rule(object.__init__, pure=False)(lambda _: None)
rule(float.is_integer)(lambda x: operation(operator.eq, x, operate(np.floor, x)))


@rule(round)
def _round(value: Value, ndigits: Value = None) -> Value:
    def one(number: Number) -> Value:
        (kind,) = number.kinds
        if ndigits is None:
            return cast(typed(rounded("rint", as_number(number.node)), float), int)
        if issubclass(kind, np.generic):
            return call(np.round, (number, ndigits))
        if not 0 <= operator.index(ndigits) <= 15:
            refuse("round is compiled for 0 to 15 digits")
        return (
            cast(number, int) if is_whole([kind]) else typed(round_to(number.node, ndigits), float)
        )

    return by_kind(as_symbol(scalar(value)), one)


@rule(math.log)
def _log(value: Value, base: Value = None) -> Value:
    require(truth(operation(operator.gt, value, 0)), ValueError)
    found = typed(libm("log")(as_number(as_symbol(scalar(value)).node)), float)
    return found if base is None else operation(operator.truediv, found, call(math.log, (base,)))


@rule(math.hypot)
def _hypot(*values: Value) -> Value:
    return cast(reduce(partial(operate, np.hypot), [cast(scalar(v), float) for v in values]), float)


@rule(math.dist, walked=True)
def _dist(a: Value, b: Value) -> Value:
    return math.hypot(*[float(x) - float(y) for x, y in zip(a, b, strict=True)])


@rule(math.isclose, walked=True)
def _isclose(a: Value, b: Value, rel_tol: float = 1e-9, abs_tol: float = 0.0) -> Value:
    a, b = float(a), float(b)
    is_near = abs(a - b) <= max(rel_tol * max(abs(a), abs(b)), abs_tol)
    return a == b or (math.isfinite(a) and math.isfinite(b) and is_near)


@rule(isinstance, pure=False)
def _isinstance(value: Value, classes: Value) -> Value:
    if isinstance(value, Unknown):
        return Unknown(value.reason)
    if isinstance(value, Number):
        return as_bool(any_of(flag for k, flag in value.kinds.items() if issubclass(k, classes)))
    is_stand_in = isinstance(value, Object) and value.type.__module__.endswith(".data_frames")
    if is_stand_in and "pandas" in repr(classes):
        refuse("the class of a part of a data frame is asked for")
    return issubclass(type_of(value), classes)


@rule(type, pure=False)
def _type(value: Value) -> Value:
    if isinstance(value, Number):
        return merge([(flag, kind) for kind, flag in value.kinds.items()])
    return value if isinstance(value, Unknown) else type_of(value)


@rule(getattr, pure=False)
def _getattr(value: Value, name: Value, default: Value = ABSENT) -> Value:
    found = spread(lambda text: find(value, text) if isinstance(text, str) else refuse(text), name)
    return present(
        merge([(f, default if c is ABSENT else c) for f, c in cases(found)]), AttributeError
    )


@rule(hasattr, pure=False)
def _hasattr(value: Value, name: str) -> Value:
    found = find(value, name)
    return Unknown(value.reason) if isinstance(value, Unknown) else as_bool(~is_same(found, ABSENT))


@rule(callable, pure=False)
def _callable(value: Value) -> Value:
    if isinstance(value, Object | Unknown):
        return value if isinstance(value, Unknown) else bool(method_of(value, "__call__"))
    return callable(value) or isinstance(value, Partial | Closure | Defined | Method)


def _copy(value: Value, copy_part: Value) -> Value:
    if isinstance(value, Array | Ragged):
        return copied(value)
    if isinstance(value, List):
        items = lists.kept(value)
        items = items._replace(values=tuple(map(copy_part, items.values)))
        return lists.new_list(items, value.type, value.maxlen)
    if isinstance(value, Dict):
        content = {key: copy_part(item) for key, item in read(value).items()}
        return create(Dict, content, type=value.type, factory=value.factory)
    if isinstance(value, Object):
        hooks = ("__copy__", "__deepcopy__", "__getstate__", "__reduce__", "__reduce_ex__")
        if adaptor_of(value.type) or any(method_of(value, hook) for hook in hooks):
            refuse(f"a {value.type.__name__} is copied")
        content = {name: copy_part(item) for name, item in read(value).items()}
        if not dataclasses.is_dataclass(value.type) and value.inherited:
            return Unknown(located(f"a {value.type.__name__} of the environment is copied"))
        for field in dataclasses.fields(value.type) if value.inherited else ():
            content[field.name] = copy_part(find(value, field.name))
        return create(Object, content, type=value.type)
    if isinstance(value, Unknown):
        return Unknown(value.reason)
    return retupled(value, list(map(copy_part, value))) if isinstance(value, tuple) else value


@rule(copy.copy, list.copy, dict.copy, set.copy, deque.copy, pure=False)
def _shallow_copy(value: Value) -> Value:
    return _copy(value, lambda part: part)


@rule(copy.deepcopy)
def _deep_copy(value: Value) -> Value:
    seen: dict[int, Value] = {}

    def deep(part: Value) -> Value:
        def one(case: Value) -> Value:
            if (
                isinstance(case, Array | List | Dict | Object)
                and seen.setdefault(id(case), part) is not part
            ):
                refuse("a deep copy meets one object twice")
            return _copy(case, deep)

        return spread(one, part)

    return deep(value)


@rule(dataclasses.replace, walked=True, pure=False)
def _replace(value: Value, **changes: Value) -> Value:
    old = {name: getattr(value, name) for name in _field_names(value)}
    return type(value)(**{**old, **changes})


@rule(dataclasses.asdict, walked=True)
def _as_dict(value: Value) -> Value:
    return {name: _flat_copy(getattr(value, name)) for name in _field_names(value)}


@rule(dataclasses.astuple, walked=True)
def _as_tuple(value: Value) -> Value:
    return tuple(_flat_copy(getattr(value, name)) for name in _field_names(value))


@rule(pure=False)
def _field_names(value: Value) -> tuple[str, ...]:
    return tuple(field.name for field in dataclasses.fields(value.type))


@rule()
def _flat_copy(value: Value) -> Value:
    return refuse("dataclasses are nested") if isinstance(value, Object) else _deep_copy(value)


@rule(PassiveEnvChecker.step, walked=True, pure=False)
def _unchecked_step(checker: Value, action: Value) -> Value:
    return checker.env.step(action)


@rule(operator.itemgetter, walked=True, pure=False)
def _item_getter(key: Value) -> Value:
    return lambda container: container[key]


@rule(operator.attrgetter, walked=True, pure=False)
def _attribute_getter(name: str) -> Value:
    return lambda holder: getattr(holder, name)
