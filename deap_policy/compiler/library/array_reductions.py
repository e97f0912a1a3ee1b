"""NumPy's functions that work along an axis, or that need the nodes themselves."""

import math
from collections.abc import Callable, Sequence
from dataclasses import replace
from functools import partial

import numpy as np

from deap_policy.compiler.graph import (
    FALSE,
    TRUE,
    ZERO,
    Node,
    any_of,
    as_flag,
    as_number,
    choose,
    constant,
    equal,
    select,
)
from deap_policy.compiler.library.array_making import on_array, with_method
from deap_policy.compiler.walk import arrays
from deap_policy.compiler.walk.arrays import by_value, dense, result, to_array
from deap_policy.compiler.walk.formulas import FORMULAS, is_nan
from deap_policy.compiler.walk.numbers import compute, convert, real_call, recipe_for
from deap_policy.compiler.walk.reals import cells, mapped, new_array
from deap_policy.compiler.walk.rules import rule
from deap_policy.compiler.walk.values import Array, Kind, Ragged, Value, is_number
from deap_policy.compiler.walk.world import call, checked, refuse, require, spend, spread

Line = Sequence[Node]


def _ufunc(function: np.ufunc, *operands: Value, dtype: Value = None) -> Value:
    if len(operands) != function.nin:
        refuse("an output array is given by position")
    given = operands if dtype is None else [to_array(operand, dtype) for operand in operands]
    return arrays.elementwise(function, *given)


for _function in [function for function in FORMULAS if isinstance(function, np.ufunc)]:
    rule(_function)(partial(_ufunc, _function))


def _operator(function: np.ufunc, kind: Kind) -> Callable[[Node, Node], Node]:
    recipe = recipe_for(function, kind, kind)
    assert recipe is not None
    return lambda a, b: compute(function, recipe, (a, b), (True, True))


def _folded(function: np.ufunc, line: Line, present: Line, kind: Kind) -> Node:
    combine = _operator(function, kind)
    if function.identity is None:
        require(any_of(present), ValueError)
    if function is np.add and all(flag is TRUE for flag in present) and line:
        return _pairwise(combine, line)
    has_begun = FALSE if function.identity is None else TRUE
    total = constant(kind(function.identity or 0))
    for node, flag in zip(line, present, strict=True):
        total = select(flag, select(has_begun, combine(total, node), node), total)
        has_begun |= flag
    return total


def _pairwise(add: Callable[[Node, Node], Node], line: Line) -> Node:
    """Add in the order in which NumPy does, so that the sum rounds alike."""
    if len(line) > 128:
        half = len(line) // 2 - len(line) // 2 % 8
        return add(_pairwise(add, line[:half]), _pairwise(add, line[half:]))
    whole = len(line) - len(line) % 8
    sums = list(line[:8]) if whole else [line[0]]
    for start in range(8, whole, 8):
        sums = list(map(add, sums, line[start : start + 8]))
    while len(sums) > 1:
        sums = list(map(add, sums[::2], sums[1::2]))
    for node in line[whole or 1 :]:
        sums[0] = add(sums[0], node)
    return sums[0]


def _position(beats: Callable[[Node, Node], Node], line: Line, present: Line, _: Kind) -> Node:
    require(any_of(present), ValueError)
    best, place, count, has_begun = ZERO, ZERO, ZERO, FALSE
    for node, flag in zip(map(as_number, line), present, strict=True):
        is_better = flag & (~has_begun | (~is_nan(best) & (beats(node, best) | is_nan(node))))
        best, place = select(is_better, node, best), select(is_better, count, place)
        count, has_begun = count + as_number(flag), has_begun | flag
    return place


def _reduction(
    real: Value, reduce: Callable[[Line, Line, Kind], Node], casts: bool = True
) -> Value:
    def run(array: Value, axis: Value = None, dtype: Value = None, keepdims: bool = False) -> Value:
        if isinstance(array, Ragged) and axis not in (None, 0, -len(array.full.shape)):
            if isinstance(axis, tuple):
                return spread(lambda each: run(each, axis, dtype, keepdims), dense(array))
            return replace(array, full=run(array.full, axis, dtype, keepdims))
        full = array.full if isinstance(array, Ragged) else array
        nodes, named = cells(full), {} if dtype is None else {"dtype": dtype}
        model = real_call(real, np.ones(full.shape, full.kind), axis, keepdims=keepdims, **named)
        kind = model.dtype.type if casts else full.kind
        present = np.full(full.shape, TRUE)
        if isinstance(array, Ragged):
            present.T[...] = list(array.present)
        axes = tuple(np.atleast_1d(range(nodes.ndim) if axis is None else axis).astype(int))
        nodes = mapped(lambda node: convert(node, [full.kind], kind), nodes)
        lines, flags = (
            np.moveaxis(each, axes, range(-len(axes), 0)).reshape(model.size, -1).tolist()
            for each in (nodes, present)
        )
        totals = [reduce(line, its, kind) for line, its in zip(lines, flags, strict=True)]
        return result(np.array(totals, object).reshape(model.shape), model.dtype.type)

    return on_array(run, is_dense=False)


_FOLDS = {"sum": np.add, "prod": np.multiply, "max": np.maximum, "min": np.minimum}
_FOLDS |= {"any": np.logical_or, "all": np.logical_and, "amax": np.maximum, "amin": np.minimum}
_FOLDS |= {"nanmax": np.fmax, "nanmin": np.fmin}
for _name, _function in _FOLDS.items():
    rule(*with_method(_name))(_reduction(getattr(np, _name), partial(_folded, _function)))
for _name, _beats in {"argmax": Node.__gt__, "argmin": Node.__lt__}.items():
    rule(*with_method(_name))(_reduction(getattr(np, _name), partial(_position, _beats), False))


def _along(real: Value, transform: Callable[[Line, Kind], Line], default: int | None) -> Value:
    def run(array: Array, axis: Value = default, kind: str | None = None) -> Value:
        model = real_call(real, np.ones(array.shape, array.kind), axis)
        nodes = cells(array).reshape(model.shape)
        lines = np.moveaxis(nodes, axis or 0, -1).copy()
        for where in np.ndindex(lines.shape[:-1]):
            lines[where] = transform(lines[where].tolist(), array.kind)
        return result(np.moveaxis(lines, -1, axis or 0), model.dtype.type)

    return on_array(run)


def _running(function: np.ufunc, line: Line, kind: Kind, present: Line = ()) -> Line:
    wide = function.accumulate(np.ones(1, kind)).dtype.type
    totals = [convert(node, [kind], wide) for node in line]
    for index in range(1, len(totals)):
        total = _operator(function, wide)(totals[index - 1], totals[index])
        totals[index] = select(present[index - 1], total, totals[index]) if present else total
    return totals


def _accumulation(real: Value, function: np.ufunc, default: int | None) -> Value:
    def run(array: Array | Ragged, *args: Value, **keywords: Value) -> Value:
        is_line = isinstance(array, Ragged) and array.side and len(array.full.shape) == 1
        if isinstance(array, Array) or not is_line:
            return _along(real, partial(_running, function), default)(array, *args, **keywords)
        along = _along(real, partial(_running, function, present=array.present), default)
        return replace(array, full=along(array.full, *args, **keywords))

    return on_array(run, is_dense=False)


def _sorted(line: Line, kind: Kind) -> Line:
    nodes = [checked(x, ~is_nan(x), "NaN is sorted") for x in map(as_number, line)]
    spend(len(nodes) ** 2)
    for end in range(1, len(nodes)):
        for at in range(end, 0, -1):
            a, b = nodes[at - 1], nodes[at]
            nodes[at - 1], nodes[at] = select(b < a, b, a), select(b < a, a, b)
    return [as_flag(node) if kind is np.bool_ else node for node in nodes]


def _order(line: Line, _: Kind) -> Line:
    """Return the positions of the numbers from the least. NumPy orders ties as it likes."""
    nodes = list(map(as_number, line))
    spend(len(nodes) ** 2)
    ranks = [sum((as_number(other < node) for other in nodes), ZERO) for node in nodes]
    is_strict = equal(sum(ranks, ZERO), math.comb(len(nodes), 2))
    places = [
        choose([(equal(rank, place), constant(index)) for index, rank in enumerate(ranks)])
        for place in range(len(nodes))
    ]
    return [checked(place, is_strict, "argsort meets equal numbers") for place in places]


rule(*with_method("cumsum"))(_accumulation(np.cumsum, np.add, None))
rule(*with_method("cumprod"))(_accumulation(np.cumprod, np.multiply, None))
for _function in (np.add, np.maximum, np.minimum):
    rule(_function.accumulate)(_accumulation(_function.accumulate, _function, 0))
rule(np.sort)(_along(np.sort, _sorted, -1))
rule(*with_method("argsort"))(_along(np.argsort, _order, -1))


def _product(real: Value, *operands: Value, **keywords: Value) -> Value:
    """Have NumPy multiply and add the nodes. BLAS rounds in its own order, so this is not exact."""
    texts = [operand for operand in operands if isinstance(operand, str)]

    def run(*each: Array) -> Value:
        model = real_call(real, *texts, *[np.ones(a.shape, a.kind) for a in each], **keywords)
        spend(model.size * max(max(a.shape, default=1) for a in each))
        sums = real(*texts, *[mapped(as_number, cells(a)) for a in each], **keywords)
        kind = model.dtype.type
        return result(
            mapped(
                lambda node: convert(ZERO + node if type(node) is int else node, [float], kind),
                np.asarray(sums, object),
            ),
            kind,
        )

    return spread(run, *[by_value(dense(to_array(o))) for o in operands[len(texts) :]])


for _name in ["dot", "matmul", "inner", "outer", "kron", "tensordot", "einsum"]:
    rule(*with_method(_name))(partial(_product, getattr(np, _name)))


def _in_one_kind(
    real: Value, formula: Callable[..., Node], *operands: Value, keeps: int = 0
) -> Value:
    """Apply a formula to operands in the class of NumPy's result, but for the first `keeps`."""

    def body(*each: Value) -> Value:
        nodes, kinds = zip(*map(arrays.parts, each), strict=True)
        models = [
            np.ones(n.shape, k) if isinstance(o, Array) else k(1)
            for o, n, k in zip(each, nodes, kinds, strict=True)
        ]
        model = real_call(real, *models)
        kind = model.dtype.type
        cast = [
            mapped(partial(convert, old=[k], kind=kind), n)
            for n, k in zip(nodes, kinds, strict=True)
        ]
        found = mapped(formula, *nodes[:keeps], *cast[keeps:])
        return new_array(found, kind) if isinstance(model, np.ndarray) else result(found, kind)

    given = [o if is_number(o) else by_value(to_array(o)) for o in operands]
    return spread(lambda *each: arrays.broadcast(each, body), *given)


@rule(np.where)
def _where(condition: Value, *options: Value) -> Value:
    if not options:
        return call(np.nonzero, (condition,))
    return _in_one_kind(
        np.where, lambda flag, a, b: select(as_flag(flag), a, b), condition, *options, keeps=1
    )


@rule(*with_method("clip"))
def _clip(a: Value, a_min: Value = None, a_max: Value = None, **ends: Value) -> Value:
    low, high = ends.pop("min", a_min), ends.pop("max", a_max)
    if ends:
        raise TypeError
    if low is None or high is None:
        function, limit = (np.minimum, high) if low is None else (np.maximum, low)
        return call(function, (to_array(a), limit))

    def formula(*args: Node) -> Node:
        x, low, high = map(as_number, args)
        x = select(x < low, low, x)
        return select(is_nan(low), low, select(is_nan(high) | (high < x), high, x))

    return _in_one_kind(np.clip, formula, a, low, high)
