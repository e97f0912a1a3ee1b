"""Arithmetic on single numbers, with the classes, rounding and exceptions of Python and NumPy."""

import itertools
import math
import operator
from collections.abc import Callable, Mapping, Sequence
from functools import cache
from typing import NamedTuple

import numpy as np

from deap_policy.compiler.graph import (
    FALSE,
    LARGEST_WHOLE,
    TRUE,
    ZERO,
    Node,
    all_of,
    as_flag,
    as_number,
    choose,
    equal,
    rounded,
    select,
    within,
)
from deap_policy.compiler.walk.formulas import FLAG_FORMULAS, FORMULAS, is_finite
from deap_policy.compiler.walk.values import (
    FLAG_KINDS,
    KINDS,
    WHOLE_KINDS,
    Kind,
    Number,
    Unknown,
    Value,
    as_symbol,
    is_number,
    type_of,
    typed,
)
from deap_policy.compiler.walk.world import (
    checked,
    decide,
    fork,
    refuse,
    require,
    stand_in,
    throw,
)

_PYTHON_KINDS = {bool, int, float}
_SUMS = {operator.add, operator.sub, np.add, np.subtract}
_DIVISIONS = {operator.truediv, operator.floordiv, operator.mod}
_POWERS = {operator.pow, np.power}
_REMAINDERS = {operator.mod, np.remainder}
_TOTAL = {math.sin, math.cos, math.fabs, math.copysign, math.atan, math.atan2, math.tanh}

# Adding no more than this cannot take a whole number out of the exact range in any real episode.
_SMALL_STEP = 2**16

# A whole number with no more values than this can be tried value by value.
_MOST_VALUES = 64


class Recipe(NamedTuple):
    """How an operation goes for some classes of numbers."""

    result: Kind
    is_single: bool  # Whether it works in float32.
    is_python: bool  # Whether it raises where NumPy would give inf or NaN.


@cache
def recipe_for(function: Value, *kinds: Kind) -> Recipe | None:
    """Ask the real function. Return None if it does not take these classes."""
    samples = [kind(function is not math.atanh) for kind in kinds]
    try:
        result = type(function(*samples))
    except TypeError:
        return None
    working = np.result_type(*samples).type if result is np.bool_ else result
    return Recipe(result, working is np.float32, result in _PYTHON_KINDS)


def operate(function: Value, *operands: Value) -> Value:
    """Apply one of the `FORMULAS` to numbers."""
    numbers = [as_symbol(operand) for operand in operands]
    if function is operator.pow and numbers[1].node.high < 0 and int in numbers[0].kinds:
        numbers[0] = _renamed(numbers[0], {int: float})
    ways: dict[Recipe | None, Node] = {}
    for combination in itertools.product(*[number.kinds.items() for number in numbers]):
        recipe = recipe_for(function, *[kind for kind, _ in combination])
        ways[recipe] = ways.get(recipe, FALSE) | all_of(flag for _, flag in combination)
    if len(ways) == 1:
        ways = dict.fromkeys(ways, TRUE)
    require(~ways.pop(None, FALSE), TypeError)
    nodes = [number.node for number in numbers]
    are_single = [number.kinds.keys() == {np.float32} for number in numbers]
    results = [
        (flag, recipe.result, compute(function, recipe, nodes, are_single, flag))
        for recipe, flag in ways.items()
        if recipe
    ]
    if len(results) == 1:
        return typed(results[0][2], results[0][1])
    are_flags = all(node.is_flag for _, _, node in results)
    kinds: dict[Kind, Node] = {}
    for flag, kind, _ in results:
        kinds[kind] = kinds.get(kind, FALSE) | flag
    node = choose([(flag, node if are_flags else as_number(node)) for flag, _, node in results])
    return typed(node, *kinds) if len(kinds) == 1 else Number(node, kinds)


def compute(
    function: Value,
    recipe: Recipe,
    nodes: Sequence[Node],
    are_single: Sequence[bool],
    when: Node = TRUE,
) -> Node:
    """Return the node of an operation. `when` says in which lanes this recipe applies."""
    if recipe.result not in KINDS:
        refuse(f"{recipe.result.__name__} numbers are not supported")
    args = [
        rounded("single", as_number(node))
        if recipe.is_single and not is_single
        else as_number(node)
        for node, is_single in zip(nodes, are_single, strict=True)
    ]
    if recipe.result in FLAG_KINDS:
        return as_flag(FLAG_FORMULAS.get(function, FORMULAS[function])(*args))
    if recipe.is_python and function in _DIVISIONS:
        require(~when | as_flag(args[1]), ZeroDivisionError)
    result = FORMULAS[function](*args)
    if recipe.result in WHOLE_KINDS:
        return _whole_result(function, result, args, recipe.result, when)
    if recipe.is_python and (function is operator.pow or _may_raise(function)):
        require(~when | is_finite(result), _NotFinite)
    return rounded("single", result) if recipe.is_single else result


class _NotFinite(BaseException):
    """Stands for a ValueError, an OverflowError or a complex number, so that nothing catches it."""


_NotFinite.__name__ = "an error of range or domain"


def _may_raise(function: Value) -> bool:
    return getattr(function, "__module__", None) == "math" and function not in _TOTAL


def _whole_result(function: Value, x: Node, args: Sequence[Node], kind: Kind, when: Node) -> Node:
    if function in _POWERS:
        x = checked(x, ~when | (args[1] >= 0), "a whole number has a negative exponent")
    if function in _REMAINDERS and args[1].low > 0:
        return within(x, 0, args[1].high - 1)
    if function not in _SUMS:
        return _in_range(x + ZERO, kind, when)  # A whole number is never -0.0.
    is_small = any(-_SMALL_STEP <= arg.low <= arg.high <= _SMALL_STEP for arg in args)
    if is_small and bounds_of(kind) == bounds_of(int):
        return x
    return _in_range(x, kind, when)


@cache
def bounds_of(kind: Kind) -> tuple[float, float]:
    """Return the range of a class of whole numbers, as far as a node holds it exactly."""
    limits = np.iinfo(np.int64 if kind is int else kind)
    return max(limits.min, 1 - LARGEST_WHOLE), min(limits.max, LARGEST_WHOLE - 1)


def _in_range(x: Node, kind: Kind, when: Node = TRUE) -> Node:
    low, high = bounds_of(kind)
    fits = abs(x) <= high if low == -high else (x >= low) & (x <= high)
    x = checked(x, ~when | fits, "a whole number overflows")
    return within(x, low, high) if when is TRUE else x


def convert(x: Node, old: Sequence[Kind] | Mapping[Kind, Node], kind: Kind) -> Node:
    """Return a number that has one of the old classes, as another class holds it."""
    if kind not in KINDS:
        refuse(f"{kind.__name__} values are not supported")
    if kind in FLAG_KINDS:
        return as_flag(x)
    x = as_number(x)
    if all(each is kind for each in old):
        return x
    if kind is np.float32:
        return rounded("single", x)
    if kind not in WHOLE_KINDS:
        return x
    if not is_whole(old):
        x = rounded("trunc", x) + ZERO
    elif bounds_of(kind) == bounds_of(int):
        return x
    return _in_range(x, kind)


def cast(value: Value, kind: Kind) -> Value:
    """Return kind(value)."""
    number = as_symbol(value)
    return typed(convert(number.node, number.kinds, kind), kind)


def is_whole(kinds: Sequence[Kind] | Mapping[Kind, Node]) -> bool:
    """Say whether all these classes are of whole numbers or bools."""
    return all(kind in WHOLE_KINDS or kind in FLAG_KINDS for kind in kinds)


def index_node(value: Value) -> Node:
    """Return the node of a value that is used where Python wants a whole number."""
    if isinstance(value, Unknown):
        return within(stand_in(value), *bounds_of(int))
    if isinstance(value, int) and not is_number(value):  # An IntEnum, or a huge number.
        value = max(-(2**52), min(int(value), 2**52))
    if not is_number(value):
        refuse(f"a {type_of(value).__name__} is used as a whole number")
    number = as_symbol(value)
    for kind, flag in number.kinds.items():
        if not is_whole([kind]):
            require(~flag, TypeError)
    return within(as_number(number.node), *bounds_of(int))


def position(index: Node, length: Node | int, error: type[Exception] = IndexError) -> Node:
    """Return an index that may count from the end as one that does not, if it is in range."""
    index = select(decide(index < 0), index + length, index)
    require((index >= 0) & (index < length), error)
    return within(index, 0, (length if isinstance(length, int) else length.high) - 1)


def by_kind(
    number: Number, function: Callable[[Value], Value], key: Callable[[Kind], object] = lambda k: k
) -> Value:
    """Call a function on the number as one of each of its classes that the key tells apart."""
    groups: dict[object, tuple[Kind, Node]] = {}
    for kind, flag in number.kinds.items():
        first, before = groups.get(key(kind), (kind, FALSE))
        groups[key(kind)] = first, before | flag
    return fork(
        (flag, lambda kind=kind: function(_as_kind(number.node, kind)))
        for kind, flag in groups.values()
    )


def few_values(value: Value) -> range | None:
    """Return all that an unknown whole number can be, if that is little."""
    if type(value) is not Number or not is_whole(value.kinds):
        return None
    node = as_number(value.node)
    is_few = node.high - node.low < _MOST_VALUES
    return range(math.ceil(node.low), math.floor(node.high) + 1) if is_few else None


def by_value(number: Number, values: Sequence[int], function: Callable[[Value], Value]) -> Value:
    """Call a function on each real number that an unknown one can be."""

    def each(one: Value) -> Value:
        node, kind = as_number(as_symbol(one).node), next(iter(as_symbol(one).kinds))
        return fork((equal(node, v), lambda v=v: function(kind(v))) for v in values)

    return by_kind(number, each)


def _as_kind(x: Node, kind: Kind) -> Value:
    return Number(as_flag(x) if kind in FLAG_KINDS else as_number(x), {kind: TRUE})


def _renamed(number: Number, new: Mapping[Kind, Kind]) -> Number:
    kinds: dict[Kind, Node] = {}
    for kind, flag in number.kinds.items():
        kinds[new.get(kind, kind)] = kinds.get(new.get(kind, kind), FALSE) | flag
    return Number(number.node, kinds)


def real_call(function: Value, *args: Value, **keywords: Value) -> Value:
    """Call a real function on real values, and raise what it raises in the walked program."""
    try:
        return function(*args, **keywords)
    except Exception as error:
        throw(type(error))
