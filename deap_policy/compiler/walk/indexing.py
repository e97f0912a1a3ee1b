"""Reads and writes arrays by index, where positions, slices and masks may differ by lane."""

import math
from collections.abc import Callable, Sequence
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from deap_policy.compiler.graph import (
    TRUE,
    ZERO,
    Node,
    as_number,
    constant,
    equal,
    least,
    most,
    within,
)
from deap_policy.compiler.walk import lists
from deap_policy.compiler.walk.arrays import (
    assign,
    by_value,
    converted,
    copied,
    dense,
    element,
    ragged,
    result,
    row_of,
    to_array,
)
from deap_policy.compiler.walk.numbers import index_node, position, real_call
from deap_policy.compiler.walk.reals import NotReal, cells, constant_array, new_array, to_real
from deap_policy.compiler.walk.values import (
    FLAG_KINDS,
    Array,
    Either,
    Leading,
    List,
    Number,
    Ragged,
    Unknown,
    Value,
    typed,
)
from deap_policy.compiler.walk.world import fork, hope, refuse, spread, stand_in, throw

# A slice of unknown length is tried length by length if it has no more than this.
_FEW_LENGTHS, _MOST_LENGTHS = 8, 64


class _Selection(NamedTuple):
    """The cells that an index means: a view, each of whose cells may be moved further."""

    view: Array
    is_element: bool
    moves: np.ndarray | None = None
    model: Ragged | None = None  # Says which rows exist, if not all do.

    def cell(self, where: tuple[Value, ...]) -> Array:
        view = replace(self.view, offsets=self.view.offsets[(*where, ...)])
        if self.moves is None:
            return view
        return replace(view, shift=view.shift + self.moves[where], stride=1)


def get(array: Array | Ragged, index: Value) -> Value:
    """Return array[index]."""
    if isinstance(array, Ragged):
        return _get_ragged(array, index)

    def read(selection: _Selection) -> Value:
        view = selection.view
        if selection.is_element:
            return element(view)
        if selection.moves is not None:
            nodes = [cells(selection.cell(where)).item() for where in np.ndindex(view.shape)]
            view = new_array(np.array(nodes, object).reshape(view.shape), view.kind)
        elif view.offsets.size and not np.may_share_memory(view.offsets, array.offsets):
            view = copied(view)
        return replace(selection.model, full=view) if selection.model else view

    return _select(array, index, read, is_reading=True)


def put(array: Array, index: Value, value: Value) -> None:
    """Do array[index] = value."""

    def write(selection: _Selection, value: Value) -> None:
        view, model = selection.view, selection.model
        if isinstance(value, Ragged) and model and value.present == model.present:
            value = value.full
        elif isinstance(value, Ragged):
            return spread(lambda each: write(selection, each), dense(value))
        elif model and isinstance(value, Array) and len(value.shape) >= len(view.shape):
            refuse("an array is written to the cells of a mask")
        if isinstance(value, Unknown):
            nodes = converted(Number(stand_in(value), {float: TRUE}), view.kind)
        else:
            nodes = converted(value, view.kind)
        if selection.is_element:  # It depends on NumPy's release whether an array of one will do.
            real_call(np.empty(1).__setitem__, 0, np.empty(nodes.shape))
        while nodes.ndim > len(view.shape) and len(nodes) == 1:
            nodes = nodes[0, ...]
        nodes = real_call(np.broadcast_to, nodes, view.shape)
        if selection.moves is None and model is None:
            return assign(view, nodes)
        for where in np.ndindex(view.shape):
            when = model.present[where[0]] if model else TRUE
            assign(selection.cell(where), nodes[(*where, ...)], when)
        return None

    if isinstance(value, List) and not lists.length_of(value).is_constant:
        value = to_array(value, array.kind)
    value = by_value(value)
    _select(array, index, lambda selection: spread(write, selection, value), False)


def _get_ragged(array: Ragged, index: Value) -> Value:
    first, *rest = index if isinstance(index, tuple) and index else (index,)
    is_basic = all(isinstance(part, int | slice | Number | np.integer) for part in rest)
    if isinstance(first, int | np.integer | Number) and array.present and is_basic:
        row = position(index_node(first), array.length)
        if array.side:
            skipped = constant(len(array.present)) - array.length if array.side == "back" else ZERO
            place = within(row + skipped, 0, len(array.present) - 1)
            return get(array.full, (Number(place, {int: TRUE}), *rest))
        found = result(row_of(array, row), array.full.kind)
        return get(found, tuple(rest)) if rest else found
    if isinstance(first, slice) and first == slice(None) and is_basic:
        return spread(lambda full: replace(array, full=full), get(array.full, index))
    if isinstance(first, slice) and not rest and (shorter := _shortened(array, first)):
        return shorter
    if isinstance(first, slice) and array.side == "front" and len(array.present) > _MOST_LENGTHS:
        return get(array.full, (_inside(first, array.length), *rest))
    is_aligned = isinstance(first, Ragged) and first.present == array.present and not rest
    if is_aligned and first.full.kind in FLAG_KINDS and len(first.full.shape) == 1:
        flags = zip(array.present, cells(first.full), strict=True)
        return ragged(copied(array.full), [a & b for a, b in flags])
    return spread(lambda each: get(each, index), dense(array))


def _shortened(array: Ragged, part: slice) -> Ragged | None:
    """Return a slice that drops known numbers of rows at the ends, or keeps some at the back."""
    start, stop = part.start or 0, part.stop
    if not (array.side and type(start) is int and part.step is None):
        return None
    if start >= 0 and (stop is None or (type(stop) is int and stop < 0)):
        length = most(array.length - (start - (stop or 0)), 0)
    elif start < 0 and stop is None and array.side == "back":
        length = least(array.length, -start)
    else:
        return None
    full = replace(array.full, offsets=array.full.offsets[part])
    present = Leading(length, len(full.offsets))
    return Ragged(
        full, present if array.side == "front" else (*reversed(present),), length, array.side
    )


def _inside(part: slice, length: Node) -> slice:
    """Return a slice of some leading rows as one of all the rows."""
    start, stop = _ends(part)
    if start and stop and (lists.distance(stop, start) or 0) > 0:  # noqa: SIM102
        if hope((start >= 0) & (stop <= length), "a slice reaches past an end"):
            return part
    first, _, count = lists.slice_ends(start, stop, length)
    return slice(typed(first, int), typed(first + count, int))


def _ends(part: slice) -> tuple[Node | None, Node | None]:
    if part.step not in (None, 1):
        refuse("a slice has a step, and ends that are not known")
    start, stop = (None if end is None else index_node(end) for end in (part.start, part.stop))
    return start, stop


def _select(
    array: Array, index: Value, use: Callable[[_Selection], Value], is_reading: bool
) -> Value:
    """Call `use` with the cells that an index means, once for each shape that they can have."""

    def tidy(part: Value) -> Value:
        if isinstance(part, Either):
            return by_value(spread(tidy, part))
        if isinstance(part, slice):
            return spread(slice, part.start, part.stop, part.step)
        return to_array(part) if isinstance(part, List | tuple | range) else part

    def each(*given: Value) -> Value:
        return _resolve(array, _by_axis(array, given), use, is_reading)

    return spread(each, *map(tidy, index if isinstance(index, tuple) else (index,)))


def _by_axis(array: Array, given: Sequence[Value]) -> list[Value]:
    """Return an index in which each part but None takes one axis, and masks are positions."""
    parts: list[Value] = []
    for part in given:
        if isinstance(part, Array) and part.kind in FLAG_KINDS and part.shape:
            axis = sum(each is not None for each in parts)
            if ... not in parts and part.shape != array.shape[axis : axis + len(part.shape)]:
                throw(IndexError)
            try:
                parts += map(constant_array, np.nonzero(to_real(part)))
            except NotReal:
                places = np.nonzero(np.ones(part.shape))
                model = ragged(part, list(cells(part).flat))
                parts += [replace(model, full=constant_array(axis)) for axis in places]
        else:
            parts.append(part)
    taken = sum(part is not None and part is not ... for part in parts)
    if taken > len(array.shape):
        throw(IndexError)
    if ... in parts:
        at = parts.index(...)
        parts[at:at] = [slice(None)] * (len(array.shape) - taken)
    return parts


def _resolve(
    array: Array, parts: list[Value], use: Callable[[_Selection], Value], is_reading: bool
) -> Value:
    """Move what differs by lane out of the index, which NumPy can then apply to the offsets."""
    axes = np.cumsum([part is not None and part is not ... for part in parts]) - 1
    model, moving = None, {}
    for place, (part, axis) in enumerate(zip(list(parts), axes, strict=True)):
        if isinstance(part, Ragged):
            if part.full.kind in FLAG_KINDS or (model.present != part.present if model else place):
                refuse("this use of a mask is not supported")
            model, part = part, part.full
        try:
            parts[place] = to_real(part)
            continue
        except NotReal:
            size = array.shape[axis]
        if isinstance(part, slice):
            return _resolve_slice(array, parts, place, axis, use, is_reading)
        if isinstance(part, Array) and part.buffer.dtype.kind in "iu":
            moving[place] = [position(node, size) for node in cells(part).flat]
            parts[place] = np.zeros(part.shape, int)
        elif isinstance(part, Number) and part.kinds.keys() & FLAG_KINDS:
            refuse("an array is indexed by a bool")
        else:
            array, parts[place] = _moved(array, axis, position(index_node(part), size)), 0
    offsets = real_call(array.offsets.__getitem__, tuple(parts))
    moves = None
    for place, nodes in moving.items():
        # Index an array of the part's own positions, to see where NumPy puts each.
        shape = [len(nodes) if axis == axes[place] else n for axis, n in enumerate(array.shape)]
        order = np.arange(len(nodes))
        along = order.reshape([-1 if axis == axes[place] else 1 for axis in range(len(shape))])
        index = (*parts[:place], order.reshape(parts[place].shape), *parts[place + 1 :])
        steps = np.array([node * _stride(array, axes[place]) for node in nodes], object)
        steps = np.asarray(steps[np.broadcast_to(along, shape)[index]], object)
        moves = steps if moves is None else np.asarray(moves + steps, object)
    view = replace(array, offsets=np.asarray(offsets))
    if moves is not None and not moves.ndim:
        view, moves = replace(view, shift=view.shift + moves.item(), stride=1), None
    return use(_Selection(view, not isinstance(offsets, np.ndarray), moves, model))


def _resolve_slice(
    array: Array,
    parts: list[Value],
    place: int,
    axis: int,
    use: Callable[[_Selection], Value],
    is_reading: bool,
) -> Value:
    (start, stop), size = _ends(parts[place]), array.shape[axis]

    def window(first: Node, count: int, use: Callable[[_Selection], Value] = use) -> Value:
        index = [*parts[:place], slice(count), *parts[place + 1 :]]
        return _resolve(_moved(array, axis, first), index, use, is_reading)

    if start and stop and 0 < (width := lists.distance(stop, start) or 0) <= size:
        is_inside = (start >= 0) & (stop <= size)
        if hope(is_inside, "a slice reaches past an end"):
            return window(within(start, 0, size - width), int(width))
    first, _, count = lists.slice_ends(start, stop, constant(size))
    longest = int(min(count.high, size))
    is_plain = place == 0 and all(isinstance(each, int | slice) for each in parts)
    if is_reading and is_plain and _FEW_LENGTHS < longest <= lists.MOST_ITEMS:
        model = Ragged(array, Leading(count, longest), count, "front")
        return window(first, longest, lambda selection: use(selection._replace(model=model)))
    if longest > _MOST_LENGTHS:
        refuse("a slice has too many possible lengths")
    return fork(
        (equal(count, n), lambda n=n: window(within(first, 0, size - n), n))
        for n in range(longest + 1)
    )


def _stride(array: Array, axis: int) -> int:
    return array.offsets.strides[axis] // array.offsets.itemsize


def _moved(array: Array, axis: int, steps: Node) -> Array:
    stride = _stride(array, axis)
    move = as_number(steps) * stride
    shift = move if array.shift is ZERO else array.shift + move
    return replace(array, shift=shift, stride=math.gcd(array.stride, stride))
