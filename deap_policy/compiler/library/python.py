"""Python's built-in functions, and those of its standard library that steps use."""

import bisect
import copy
import dataclasses
import itertools
import math
import operator
import typing
from collections import deque
from collections.abc import Iterator
from functools import partial, reduce

import numpy as np
from gymnasium.wrappers import PassiveEnvChecker

from deap_policy.compiler.graph import FALSE, TRUE, ZERO, Node, all_of, any_of, as_number, rounded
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
from deap_policy.compiler.walk.operators import entries, get_item, length, operation
from deap_policy.compiler.walk.reals import is_constant, is_plain
from deap_policy.compiler.walk.rules import rule
from deap_policy.compiler.walk.values import (
    ABSENT,
    KINDS,
    Array,
    Dict,
    Iterated,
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
    retupled,
    type_of,
    typed,
)
from deap_policy.compiler.walk.world import (
    branch,
    call,
    create,
    located,
    read,
    refuse,
    require,
    spread,
    where,
)

Entries = Iterator[tuple[Node, Value]]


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


def _extreme(beats: Value, *args: Value, key: Value = None, default: Value = ABSENT) -> Value:
    best = best_key = default
    has_begun = FALSE
    for flag, item in entries(args[0] if len(args) == 1 else args):
        its_key = where(flag, partial(call, key, (item,)), ABSENT) if key else item
        if its_key is ABSENT:
            continue
        compare = partial(operation, beats, its_key, best_key)
        is_better = flag & truth(branch(flag & has_begun, compare, lambda: True))
        old = (item, its_key) if has_begun is FALSE else (best, best_key)
        best, best_key = merge([(is_better, (item, its_key)), (~is_better, old)])
        has_begun |= flag
    if has_begun is not TRUE:
        best = merge([(has_begun, best), (~has_begun, default)])
    return present(best, ValueError)


def _fold(function: Value, iterable: Value, start: Value) -> Value:
    for flag, item in entries(iterable):
        start = branch(flag, partial(call, function, (start, item)), lambda: start)  # noqa: B023
    return start


def _over_numbers(function: Value, body: Value) -> None:
    """Register a rule that runs for real on a constant table, and else goes item by item."""

    def run(*args: Value, **keywords: Value) -> Value:
        real = args[0].real if isinstance(args[0], List) and is_constant(args[0]) else None
        if real and len(args) == 1 and not keywords and all(map(is_plain, real)):
            return real_call(function, real)
        return args[0] if isinstance(args[0], Unknown) else body(*args, **keywords)

    rule(function, pure=False)(run)


_over_numbers(min, partial(_extreme, operator.lt))
_over_numbers(max, partial(_extreme, operator.gt))
rule(sum)(lambda iterable, start=0: _fold(operator.add, iterable, start))
rule(math.prod)(lambda iterable, start=1: _fold(operator.mul, iterable, start))
rule(reduce, pure=False)(_fold)


def _lazily(iterable: Value) -> Entries:
    """Return the entries of something of which a user may not take all."""
    if isinstance(iterable, Iterated) and iterable.has_effects:
        refuse("a generator with effects is not run to its end")
    return entries(iterable)


rule(any)(lambda items: as_bool(any_of(flag & truth(item) for flag, item in _lazily(items))))
rule(all)(lambda items: as_bool(all_of(~flag | truth(item) for flag, item in _lazily(items))))
rule(iter, pure=False)(lambda items: Iterated(lambda: _lazily(items)))


@rule(next, pure=False)
def _next(iterator: Value, default: Value = ABSENT) -> Value:
    if isinstance(iterator, Unknown) and not iterator.is_entangled:
        return iterator
    for flag, item in reversed(list(_lazily(iterator))):
        default = merge([(flag, item), (~flag, default)])
    return present(default, StopIteration)


@rule(range)
def _range(*args: Value) -> Span | range:
    if all(isinstance(arg, int | np.integer) for arg in args):
        return real_call(range, *args)
    start, stop, step = (0, *args, 1) if len(args) == 1 else (*args, 1)[:3]
    return Span(scalar(start), scalar(stop), operator.index(step))


@rule(enumerate, pure=False)
def _enumerate(iterable: Value, start: Value = 0) -> Value:
    def numbered() -> Entries:
        count = index_node(start)
        for flag, item in _lazily(iterable):
            yield flag, (typed(count, int), item)
            count += as_number(flag)

    return iterable if isinstance(iterable, Unknown) else Iterated(numbered)


@rule(zip, pure=False)
def _zip(*iterables: Value, strict: bool = False) -> Value:
    def together() -> Entries:
        sizes = [None if isinstance(each, Iterated) else length(each) for each in iterables]
        if all(isinstance(size, int) for size in sizes):
            require(TRUE if not strict or len(set(sizes)) < 2 else FALSE, ValueError)
            rows = zip(*map(entries, iterables), strict=False)
            yield from ((TRUE, tuple(item for _, item in row)) for row in rows)
            return
        contents = [lists.collect(_lazily(each)) for each in iterables]
        for other in contents[1:] if strict else ():
            require(
                ~((other.length < contents[0].length) | (other.length > contents[0].length)),
                ValueError,
            )
        for index in range(min(len(content.values) for content in contents)):
            places = [ZERO + (len(each.values) + index) - each.length for each in contents]
            row = tuple(map(lists.select_item, places, [each.values for each in contents]))
            yield all_of(content.length > index for content in contents), row

    return next((each for each in iterables if isinstance(each, Unknown)), Iterated(together))


@rule(reversed, pure=False)
def _reversed(sequence: Value) -> Iterated:
    return Iterated(lambda: reversed(list(entries(sequence))))


@rule(map, walked=True, pure=False)
def _map(function: Value, *iterables: Value) -> Value:
    return (function(*args) for args in zip(*iterables, strict=False))


@rule(filter, walked=True, pure=False)
def _filter(function: Value, iterable: Value) -> Value:
    return (item for item in iterable if (function or bool)(item))


@rule(itertools.accumulate, walked=True)
def _accumulate(iterable: Value) -> Value:
    totals: list[Value] = []
    for item in iterable:
        totals.append(totals[-1] + item if totals else item)
    return iter(totals)


@rule(itertools.repeat, walked=True, pure=False)
def _repeat(item: Value, times: int) -> Value:
    return iter([item] * times)


@rule(itertools.product, walked=True, pure=False)
def _product(*iterables: Value, repeat: int = 1) -> Value:
    rows: list[Value] = [()]
    for pool in [list(iterable) for iterable in iterables] * repeat:
        rows = [(*row, item) for row in rows for item in pool]
    return iter(rows)


@rule(itertools.islice, walked=True, pure=False)
def _islice(iterable: Value, *ends: Value) -> Value:
    return iter(list(iterable)[slice(*ends)])


@rule(itertools.chain, walked=True, pure=False)
def _chain(*iterables: Value) -> Value:
    return (item for iterable in iterables for item in iterable)


@rule(bisect.bisect_right, walked=True)
def _bisect_right(items: Value, x: Value, lo: int = 0, hi: int | None = None) -> Value:
    return lo + sum(not x < item for item in items[lo:hi])


@rule(bisect.bisect_left, walked=True)
def _bisect_left(items: Value, x: Value, lo: int = 0, hi: int | None = None) -> Value:
    return lo + sum(bool(item < x) for item in items[lo:hi])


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
    return callable(value) or type(value).__name__ in ("Partial", "Closure", "Function", "Method")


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
