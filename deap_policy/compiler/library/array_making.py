"""NumPy's functions that make arrays or move their elements. NumPy itself does the moving."""

import math
import operator
from collections.abc import Callable
from functools import partial

import numpy as np

from deap_policy.compiler.graph import TRUE, ZERO, as_flag
from deap_policy.compiler.walk import arrays, indexing, lists
from deap_policy.compiler.walk.arrays import by_value, copied, dense, to_array
from deap_policy.compiler.walk.numbers import cast, index_node, real_call
from deap_policy.compiler.walk.operators import entries, length, unpacked
from deap_policy.compiler.walk.reals import NotReal, cells, constant_array, lift, mapped, to_real
from deap_policy.compiler.walk.rules import rule, with_each
from deap_policy.compiler.walk.values import (
    Array,
    List,
    Ragged,
    Unknown,
    Value,
    cases,
    is_number,
)
from deap_policy.compiler.walk.world import attempt, call, located, refuse, spread, throw


def with_method(name: str) -> list[Value]:
    """Return a NumPy function, and the method of arrays that has its name."""
    return [getattr(owner, name) for owner in (np, np.ndarray) if hasattr(owner, name)]


def on_array(body: Callable[..., Value], is_dense: bool = True) -> Callable[..., Value]:
    """Return a rule that makes an array of its first argument."""

    def run(first: Value, *args: Value, **keywords: Value) -> Value:
        if isinstance(first, Unknown):
            return first
        array = dense(to_array(first)) if is_dense else to_array(first)
        return spread(lambda each: body(each, *args, **keywords), array)

    return run


def _dtype(dtype: Value, use: Callable[[Value], Value]) -> Value:
    return spread(lambda each: use(to_real(each)), dtype)


@rule(np.asarray, np.asanyarray, pure=False)
def _as_array(value: Value, dtype: Value = None) -> Value:
    return (
        value
        if isinstance(value, Unknown)
        else attempt(lambda: _dtype(dtype, partial(to_array, value)))
    )


@rule(np.array, np.ndarray.astype, np.astype, pure=False)
def _array(value: Value, dtype: Value = None, copy: Value = True, ndmin: int = 0) -> Value:
    array = _as_array(value, dtype)
    if ndmin:
        array = spread(lambda a: arrays.rearranged(a, partial(np.array, ndmin=ndmin)), array)
    if not copy:
        return array
    return spread(
        lambda a: Unknown(a.reason) if isinstance(a, Unknown) else copied(a), by_value(array)
    )


rule(*with_method("copy"))(lambda value, order="C": copied(to_array(value)))
rule(np.empty)(lambda shape, dtype=float: call(np.zeros, (shape, dtype)))
rule(np.ndarray.dtype, pure=False)(lambda a: (a.full if isinstance(a, Ragged) else a).buffer.dtype)
rule(np.ndarray.T, pure=False)(lambda array: call(np.transpose, (array,)))
rule(np.ndarray.real, np.real, pure=False)(lambda array: array)
rule(np.ndarray.fill, pure=False)(lambda array, value: indexing.put(array, ..., value))
rule(np.isscalar, pure=False)(
    lambda x: x if isinstance(x, Unknown) else is_number(x) or np.isscalar(x)
)


@rule(np.ndarray.flat, pure=False)
@on_array
def _flat(array: Array) -> Array:
    flat = arrays.rearranged(array, np.ravel)
    flat.buffer.is_locked |= flat.buffer is not array.buffer  # A write to a copy would be lost.
    return flat


@rule(np.ndarray.shape, np.shape, pure=False)
@partial(on_array, is_dense=False)
def _shape(array: Array | Ragged) -> Value:
    return array.shape if isinstance(array, Array) else (length(array), *array.full.shape[1:])


rule(np.ndarray.ndim, np.ndim, pure=False)(lambda array: length(_shape(array)))
rule(np.ndarray.size, np.size, pure=False)(lambda array: call(math.prod, (_shape(array),)))


@rule(np.copyto, pure=False)
def _copy_to(target: Array, source: Value) -> None:
    def copy(one: Value) -> None:
        if isinstance(one, Array | Ragged):
            kind = (one.full if isinstance(one, Ragged) else one).kind
            if not np.can_cast(kind, target.kind, "same_kind"):
                throw(TypeError)
        indexing.put(target, ..., one)

    spread(copy, by_value(source))


@rule(np.ndarray.item)
@on_array
def _item(array: Array, *index: Value) -> Value:
    number = (
        indexing.get(array, index if len(index) > 1 else ())
        if index[1:] or not array.shape
        else None
    )
    if number is None:
        flat = arrays.rearranged(array, np.ravel)
        number = indexing.get(
            flat, index[0] if index else 0 if flat.shape == (1,) else throw(ValueError)
        )
    return cast(number, type(array.kind(0).item()))


@rule(np.ndarray.tolist)
def _to_list(array: Value) -> Value:
    if isinstance(array, Array) and not array.shape:
        return _item(array)
    return lists.new_list(
        lists.collect((flag, _to_list(to_array(row))) for flag, row in entries(array))
    )


@rule(np.full, walked=True)
def _full(shape: Value, fill_value: Value, dtype: Value = None) -> Value:
    array = np.zeros(shape, np.asarray(fill_value).dtype if dtype is None else dtype)
    array[...] = fill_value
    return array


@rule(np.full_like, walked=True)
def _full_like(a: Value, fill_value: Value, dtype: Value = None, shape: Value = None) -> Value:
    a = np.asarray(a)
    return np.full(
        a.shape if shape is None else shape, fill_value, a.dtype if dtype is None else dtype
    )


@rule(np.zeros_like, np.empty_like, walked=True)
def _zeros_like(a: Value, dtype: Value = None) -> Value:
    return np.full_like(a, 0, dtype)


@rule(np.ones_like, walked=True)
def _ones_like(a: Value, dtype: Value = None) -> Value:
    return np.full_like(a, 1, dtype)


@rule(np.arange)
def _arange(*args: Value, dtype: Value = None) -> Value:
    width = len(args) == 2 and lists.distance(*map(index_node, args[::-1]))
    if not width:
        return call(np.array, (call(list, (call(range, args),)), dtype or np.int64))
    return to_array(arrays.elementwise(np.add, args[0], lift(np.arange(int(width)))), dtype)


def _rearrange(function: Value, array: Value, *args: Value, **keywords: Value) -> Value:
    def run(array: Array, given: tuple[Value, ...]) -> Value:
        reals = to_real(given)
        named = dict(zip(keywords, reals[len(args) :], strict=True))
        return arrays.rearranged(
            array, lambda offsets: function(offsets, *reals[: len(args)], **named)
        )

    if isinstance(array, Unknown):
        return array
    given = (*args, *keywords.values())
    try:
        return spread(lambda each: with_each(given, partial(run, each)), dense(to_array(array)))
    except NotReal:
        return Unknown(located(f"{function.__name__} is given a shape that changes"), True)


_VIEWS = "reshape ravel transpose squeeze expand_dims swapaxes moveaxis flip flipud fliplr rot90"
_COPIES = "flatten roll tile repeat delete resize"
for _name in f"{_VIEWS} {_COPIES} atleast_1d atleast_2d diagonal broadcast_to".split():
    for _function in with_method(_name) if _name != "resize" else [np.resize]:
        rule(_function, pure=_name in _COPIES.split())(partial(_rearrange, _function))


@rule(*with_method("take"), walked=True)
def _take(a: Value, indices: Value, axis: int | None = None) -> Value:
    if axis is None:
        return np.ravel(a)[indices]
    return np.array(np.asarray(a)[(*[slice(None)] * (axis % np.ndim(a)), indices)])


@rule(np.split, walked=True, pure=False)
def _split(array: Value, sections: Value) -> Value:
    return [array[ids[0] : ids[-1] + 1] for ids in _pieces(len(array), sections)]


@rule()
def _pieces(count: int, sections: Value) -> Value:
    return lift(
        [piece.tolist() for piece in real_call(np.split, np.arange(count), to_real(sections))]
    )


def _assembled(function: Callable[..., Value], sources: list[Value], dtype: Value = None) -> Value:
    """Run a function on arrays that number the sources' elements from 1, and put these in place."""
    if unknown := next((source for source in sources if isinstance(source, Unknown)), None):
        return unknown
    sources = [by_value(dense(to_array(source))) for source in sources]
    for place, source in enumerate(sources):
        if len({case.shape for _, case in cases(source)}) > 1:
            before, after = sources[:place], sources[place + 1 :]
            return spread(lambda one: _assembled(function, [*before, one, *after], dtype), source)  # noqa: B023
    pool, numbers, kinds = [ZERO], [], {np.bool_: TRUE}
    for nodes, its_kinds in map(arrays.gathered, sources):
        numbers.append(np.arange(nodes.size).reshape(nodes.shape) + len(pool))
        pool, kinds = [*pool, *nodes.flat], arrays.promoted(kinds, its_kinds)
    nodes = np.array(pool, object)[real_call(function, *numbers)]
    return arrays.of_kinds(nodes, kinds, None if dtype is None else np.dtype(dtype).type)


def _join(
    function: Value, parts: Value, *args: Value, dtype: Value = None, **keywords: Value
) -> Value:
    return _assembled(lambda *each: function(each, *args, **keywords), unpacked(parts), dtype)


for _function in (np.concatenate, np.stack, np.hstack, np.vstack, np.dstack, np.column_stack):
    rule(_function)(partial(_join, _function))
for _function in (np.diag, np.triu, np.tril):
    rule(_function)(lambda a, k=0, function=_function: _assembled(partial(function, k=k), [a]))
rule(np.append)(
    lambda arr, values, axis=None: _assembled(partial(np.append, axis=axis), [arr, values])
)


@rule(np.block)
def _block(rows: Value) -> Value:
    if not all(isinstance(row, List) for row in unpacked(rows)):
        return call(np.hstack, (rows,))
    return call(np.vstack, (tuple(call(np.hstack, (row,)) for row in unpacked(rows)),))


@rule(np.insert)
@on_array
def _insert(array: Array, obj: Value, values: Value, axis: Value = None) -> Value:
    def insert(at: Value) -> Value:
        return _assembled(
            lambda a, b: np.insert(a, to_real(at), b, axis), [array, values], array.kind
        )

    return with_each(obj, insert)


@rule(np.pad)
@on_array
def _pad(
    array: Array, pad_width: Value, mode: str = "constant", constant_values: Value = 0
) -> Value:
    def pad(widths: Value, a: np.ndarray, fill: np.ndarray) -> np.ndarray:
        extra = {"constant_values": fill} if mode == "constant" else {}
        return np.pad(a, to_real(widths), mode, **extra)  # type: ignore[call-overload]

    if mode not in ("constant", "edge", "wrap", "reflect", "symmetric"):
        refuse(f"padding by {mode} is not compiled")
    sources = [array, constant_values]
    return with_each(
        pad_width, lambda widths: _assembled(partial(pad, widths), sources, array.kind)
    )


@rule(np.argwhere)
@on_array
def _argwhere(array: Array) -> Ragged:
    places = constant_array(np.argwhere(np.ones(array.shape)))
    return arrays.ragged(places, list(mapped(as_flag, cells(array)).flat))


@rule(*with_method("nonzero"))
@on_array
def _nonzero(array: Array) -> Value:
    places = _argwhere(array)
    return tuple(indexing.get(places, (slice(None), axis)) for axis in range(len(array.shape)))


rule(np.flatnonzero)(lambda a: call(operator.getitem, (_nonzero(call(np.ravel, (a,))), 0)))
