"""Arrays of nodes. NumPy itself works out shapes, broadcasting and the dtypes of results."""

import math
from collections.abc import Callable, Mapping, Sequence
from dataclasses import replace
from functools import cache

import numpy as np

from deap_policy.compiler.graph import (
    FALSE,
    TRUE,
    ZERO,
    Node,
    as_number,
    choose,
    equal,
    select,
    within,
)
from deap_policy.compiler.walk import lists
from deap_policy.compiler.walk.merging import merge
from deap_policy.compiler.walk.numbers import (
    by_kind,
    compute,
    convert,
    operate,
    real_call,
    recipe_for,
)
from deap_policy.compiler.walk.reals import (
    NotReal,
    cells,
    constant_array,
    lift,
    mapped,
    new_array,
    to_real,
)
from deap_policy.compiler.walk.values import (
    KINDS,
    Array,
    Either,
    Kind,
    List,
    Number,
    Object,
    Ragged,
    Unknown,
    Value,
    as_symbol,
    cases,
    is_number,
    type_of,
    typed,
)
from deap_policy.compiler.walk.world import (
    WalkAgain,
    call,
    fork,
    now,
    read,
    refuse,
    spend,
    spread,
    throw,
    write,
)

# The most cells of an array that a step may write to.
MOST_CELLS = 4096

# A ragged array with no more rows than this can be tried length by length.
_MOST_LENGTHS = 128

Kinds = Mapping[Kind, Node]


def to_array(value: Value, dtype: Value = None) -> Value:
    """Return np.asarray(value, dtype): an `Array`, a `Ragged`, or `Either` of them."""
    kind = None if dtype is None else np.dtype(dtype).type
    if isinstance(value, Either):
        return spread(lambda case: to_array(case, dtype), value)
    if isinstance(value, Object):
        return to_array(call(call(getattr, (value, "__array__"))), dtype)
    if isinstance(value, Ragged):
        return replace(value, full=to_array(value.full, dtype))
    if isinstance(value, Array) and kind in (None, value.kind):
        return value
    try:
        return constant_array(real_call(np.array, to_real(value), dtype))
    except NotReal:
        pass
    if isinstance(value, List) and value.table and value not in now.path.contents:
        return copied(to_array(value.table[0], dtype))
    if isinstance(value, List) and not lists.length_of(value).is_constant:
        content = lists.kept(value)
        length = lists.complete(content)
        present = tuple(length > back for back in reversed(range(len(content.values))))
        rows = to_array(content.values, dtype)
        return spread(lambda full: Ragged(full, present, length, "back"), rows)
    nodes, kinds = gathered(value)
    return of_kinds(nodes, kinds, kind)


def dense(value: Value) -> Value:
    """Return a ragged array as `Either` of its possible lengths, and all else as it is."""
    if isinstance(value, Either):
        return spread(dense, value)
    if not isinstance(value, Ragged):
        return value
    full, total = value.full, len(value.present)
    counts = range(int(max(value.length.low, 0)), int(min(value.length.high, total)) + 1)
    if len(counts) > _MOST_LENGTHS:
        refuse("an array has too many possible lengths")
    if value.side is None and total:
        full = new_array(np.stack([row_of(value, ZERO + i) for i in range(total)]), full.kind)
    parts = {n: slice(total - n, None) if value.side == "back" else slice(n) for n in counts}
    views = {n: replace(full, offsets=full.offsets[part]) for n, part in parts.items()}
    return merge([(equal(value.length, n), view) for n, view in views.items()])


def ragged(full: Array, present: Sequence[Node]) -> Ragged:
    """Return the array of the rows whose flags hold."""
    return Ragged(full, tuple(present), sum(map(as_number, present), ZERO))


def row_of(array: Ragged, index: Node) -> np.ndarray:
    """Return the nodes of one of the rows that exist."""
    flags, before = [], ZERO
    for is_present in array.present:
        flags.append(is_present & equal(before, index))
        before += as_number(is_present)
    rows = cells(array.full)
    columns = rows.reshape(len(rows), -1).T
    nodes = [choose(list(zip(flags, column, strict=True))) for column in columns]
    return np.array(nodes, object).reshape(rows.shape[1:])


def by_value(value: Value) -> Value:
    """Merge the alternatives that are arrays of one shape and dtype, for a use that only reads."""
    if not isinstance(value, Either):
        return value
    groups: dict[object, list[tuple[Node, Value]]] = {}
    for flag, case in value.cases:
        is_numeric = isinstance(case, Array) and case.kind in KINDS
        groups.setdefault((case.shape, case.kind) if is_numeric else id(case), []).append(
            (flag, case)
        )
    if len(groups) == len(value.cases):
        return value
    options = []
    for group in groups.values():
        flags, case = [flag for flag, _ in group], group[0][1]
        if len(group) > 1:
            case = new_array(_chosen(flags, [cells(array) for _, array in group]), case.kind)
        options += [(flag, case) for flag in flags]
    return merge(options)


def copied(array: Value) -> Value:
    """Return a copy of an array of any sort."""
    if isinstance(array, Either):
        return spread(copied, by_value(array))
    if isinstance(array, Ragged):
        return replace(array, full=copied(array.full))
    try:
        return constant_array(to_real(array))
    except NotReal:
        return new_array(cells(array), array.kind)


def element(array: Array) -> Value:
    """Return the number, or the text, in an array that has one element."""
    if array.kind in KINDS:
        return typed(cells(array).item(), array.kind)
    reals, index = array.buffer.real, array.shift + array.offsets.item()
    if index.is_constant:
        return lift(reals[int(index.detail)], array.buffer.origin)
    return lists.look_up(index, list(reals), array.buffer.origin)


def result(nodes: np.ndarray, kind: Kind) -> Value:
    """Return a new array, or a number where NumPy would: if there are no axes."""
    return new_array(nodes, kind) if nodes.ndim else typed(nodes.item(), kind)


def elementwise(function: Value, *operands: Value) -> Value:
    """Apply a NumPy function among the `FORMULAS` to numbers, arrays and lists."""
    if all(map(is_number, operands)):
        return operate(function, *operands)
    operands = tuple(o if is_number(o) else by_value(to_array(o)) for o in operands)
    return by_value(spread(lambda *each: _elementwise(function, each), *operands))


def broadcast(operands: Sequence[Value], body: Callable[..., Value]) -> Value:
    """Call `body` on dense arrays and numbers of one class each, and restore any raggedness."""
    for place, operand in enumerate(operands):
        if isinstance(operand, Number) and len(operand.kinds) > 1:
            before, after = operands[:place], operands[place + 1 :]
            others = [o.kind for o in (*before, *after) if isinstance(o, Array) and o.kind in KINDS]
            is_decided = len(others) == len(operands) - 1 > 0
            return by_kind(
                operand,
                lambda one: broadcast([*before, one, *after], body),  # noqa: B023
                lambda kind: np.result_type(kind(1), *others) if is_decided else kind,  # noqa: B023
            )
    model = next((operand for operand in operands if isinstance(operand, Ragged)), None)
    if model is None:
        return body(*operands)
    rank = len(model.full.shape)
    if not all(
        (o.present == model.present and len(o.full.shape) == rank)
        if isinstance(o, Ragged)
        else not isinstance(o, Array) or len(o.shape) < rank
        for o in operands
    ):
        return spread(lambda *each: broadcast(each, body), *map(dense, operands))
    full = broadcast([o.full if isinstance(o, Ragged) else o for o in operands], body)
    return spread(lambda array: replace(model, full=array), full)


def parts(operand: Value) -> tuple[np.ndarray, Kind]:
    """Return the nodes and the class of an array, or of a number of one class."""
    if isinstance(operand, Array):
        return cells(operand), operand.kind
    number = as_symbol(operand)
    return np.array(number.node, object), next(iter(number.kinds))


def converted(value: Value, kind: Kind) -> np.ndarray:
    """Return the nodes of an array, a number or nested lists, as another class holds them."""
    nodes, kinds = gathered(value)
    return mapped(lambda node: convert(node, kinds, kind), nodes)


def assign(array: Array, nodes: np.ndarray, when: Node = TRUE) -> None:
    """Write nodes of the array's class and shape into it, in the lanes where the flag holds."""
    buffer, shift = array.buffer, array.shift
    if buffer.is_locked:
        refuse("the step writes to an array that is compiled for reading only")
    if buffer.size > MOST_CELLS and not buffer.store:
        if buffer.origin:
            buffer.origin.note_write()
            raise WalkAgain
        refuse(f"an array of over {MOST_CELLS} numbers is written to")
    if array.kind not in KINDS:
        refuse(f"an array of {buffer.dtype} is written to")
    if buffer.store:
        for offset, node in zip(array.offsets.flat, nodes.flat, strict=True):
            buffer.store(shift + offset, node, when)
        return
    content = read(buffer).copy()
    shift = within(shift, -array.offsets.min(initial=buffer.size), buffer.size)
    stride = array.stride or 1
    low, high = math.ceil(shift.low / stride) * stride, math.floor(shift.high)
    for amount in [int(shift.detail)] if shift.is_constant else range(low, high + 1, stride):
        flag = when & equal(array.shift, amount)
        spend(nodes.size)
        for offset, node in zip((array.offsets + amount).flat, nodes.flat, strict=True):
            if 0 <= offset < buffer.size:
                content[offset] = select(flag, node, content[offset])
    write(buffer, content)


def rearranged(array: Array, function: Callable[[np.ndarray], np.ndarray]) -> Array:
    """Return what a function that only moves elements gives: a view if NumPy's is, else a copy."""
    offsets = np.asarray(real_call(function, array.offsets))
    view = replace(array, offsets=offsets)
    return view if np.may_share_memory(offsets, array.offsets) else copied(view)


def _elementwise(function: Value, operands: Sequence[Value]) -> Value:
    def body(*each: Value) -> Value:
        nodes, kinds = zip(*map(parts, each), strict=True)
        recipe = recipe_for(function, *kinds)
        if recipe is None:
            throw(TypeError)
        real_call(np.broadcast_shapes, *[part.shape for part in nodes])
        singles = [kind is np.float32 for kind in kinds]
        return result(
            mapped(lambda *n: compute(function, recipe, n, singles), *nodes), recipe.result
        )

    return broadcast(operands, body)


def gathered(value: Value) -> tuple[np.ndarray, Kinds]:
    """Return the nodes in nested sequences, as numbers, and when they make which dtype."""
    if isinstance(value, Array) and value.buffer.dtype.hasobject:  # A table of mixed columns.
        items = [element(replace(value, offsets=np.array(at))) for at in value.offsets.flat]
        nodes, kinds = gathered(tuple(items))
        return nodes.reshape(value.shape), kinds
    if isinstance(value, Array):
        return mapped(as_number, cells(value)), {value.kind: TRUE}
    if isinstance(value, int) and not isinstance(value, bool):
        value = int(value)  # It may be an IntEnum.
    if is_number(value):
        number = as_symbol(value)
        return np.array(as_number(number.node), object), promoted({np.bool_: TRUE}, number.kinds)
    if isinstance(value, Either):
        return _gathered_cases(value)
    if isinstance(value, Unknown):
        refuse(value)
    if isinstance(value, Object):
        return gathered(to_array(value))
    if isinstance(value, List) and value.type not in (set, frozenset):
        content = lists.kept(value)
        if not content.length.is_constant:
            refuse("a list of varying length lies inside an array")
        value = content.values
    if not isinstance(value, tuple | range):
        refuse(f"a {type_of(value).__name__} is put into an array")
    if not value:
        return np.empty(0, object), {np.float64: TRUE}
    rows: list[np.ndarray] = []
    kinds = {np.bool_: TRUE}
    for item in value:
        row, its_kinds = gathered(item)
        rows, kinds = [*rows, row], promoted(kinds, its_kinds)
    return real_call(np.stack, rows), kinds


def _gathered_cases(value: Either) -> tuple[np.ndarray, Kinds]:
    """Gather the alternatives with the most elements. The others are trapped."""
    found: list[tuple[Node, np.ndarray, Kinds]] = []
    fork(
        (flag, lambda f=flag, c=case: found.append((f, *gathered(c))))
        for flag, case in cases(value)
    )
    shape = max((nodes.shape for _, nodes, _ in found), key=math.prod)
    fork((f, lambda n=nodes: n.shape == shape or refuse("shapes differ")) for f, nodes, _ in found)
    found = [each for each in found if each[1].shape == shape]
    kinds = {
        kind: choose([(flag, its.get(kind, FALSE)) for flag, _, its in found])
        for _, _, some in found
        for kind in some
    }
    return _chosen([each[0] for each in found], [each[1] for each in found]), kinds


def _chosen(flags: Sequence[Node], options: Sequence[np.ndarray]) -> np.ndarray:
    chosen = options[-1]
    for flag, option in zip(flags[-2::-1], options[-2::-1], strict=True):
        chosen = mapped(lambda a, b: select(flag, a, b), option, chosen)  # noqa: B023
    return chosen


def promoted(ours: Kinds, theirs: Kinds) -> dict[Kind, Node]:
    """Return when numbers of these two sets of classes make an array of which dtype."""
    kinds: dict[Kind, Node] = {}
    for a, when in ours.items():
        for b, also in theirs.items():
            kinds[_common(a, b)] = kinds.get(_common(a, b), FALSE) | (when & also)
    return dict.fromkeys(kinds, TRUE) if len(kinds) == 1 else kinds


@cache
def _common(a: Kind, b: Kind) -> Kind:
    return np.promote_types(a, b).type


def of_kinds(nodes: np.ndarray, kinds: Kinds, wanted: Kind | None = None) -> Value:
    """Return the array of what `gathered` gives, in its own dtype or the one wanted."""

    def array(kind: Kind) -> Array:
        old = kinds if wanted else [kind]
        return new_array(mapped(lambda node: convert(node, old, kind), nodes), kind)

    if wanted:
        return array(wanted)
    return merge([(flag, array(kind)) for kind, flag in kinds.items()])
