"""Makes one value of those that several paths give."""

from collections.abc import Hashable, Sequence

import numpy as np

from deap_policy.compiler.graph import FALSE, TRUE, Node, any_of, as_number, choose, constant, equal
from deap_policy.compiler.walk.values import (
    ABSENT,
    Either,
    Items,
    Number,
    Unknown,
    Value,
    as_symbol,
    cases,
    is_number,
    retupled,
    typed,
)

Cases = Sequence[tuple[Node, Value]]

# With more cases than this, merging one label costs less than merging a flag for each.
_FEW_CASES = 3

# The number in a label that stands for each family of values, in this walk.
families: dict[Hashable, int] = {}


def merge(options: Cases) -> Value:
    """Return the value of the option whose flag holds. One does, in each lane that matters."""
    first = options[0][1]
    if all(value is first for _, value in options):
        return first
    groups: dict[Hashable, list[tuple[Node, Node, Value]]] = {}
    for flag, option in options:
        for inner, value in cases(option):
            groups.setdefault(_family(value), []).append((flag, inner, value))
    label = None
    if len(groups) > _FEW_CASES:
        label = choose([(flag, _label_of(option)) for flag, option in options])
    merged = [
        (
            equal(label, _number_for(family))
            if label
            else _when([(flag, inner) for flag, inner, _ in group], len(options)),
            _merge_alike([(flag, value) for flag, _, value in group]),
        )
        for family, group in groups.items()
    ]
    merged = [case for case in merged if case[0] is not FALSE] or merged[:1]
    return merged[0][1] if len(merged) == 1 else Either(merged, label)


def merge_contents(options: Cases) -> Value:
    """Do the same for the contents of one holder."""
    first = options[0][1]
    if isinstance(first, dict):
        names = {name: None for _, content in options for name in content}
        return {
            name: merge([(flag, content.get(name, ABSENT)) for flag, content in options])
            for name in names
        }
    if isinstance(first, Items):
        return _merge_items(options)
    cells = first.copy()
    for index in np.flatnonzero(np.any([content != first for _, content in options], axis=0)):
        cells[index] = choose([(flag, content[index]) for flag, content in options])
    return cells


def _label_of(value: Value) -> Node:
    if type(value) is Either and value.label:
        return value.label
    return choose([(flag, _number_for(_family(case))) for flag, case in cases(value)])


def _number_for(family: Hashable) -> Node:
    return constant(families.setdefault(family, len(families)))


def _family(value: Value) -> Hashable:
    """Return what values must share to become one without an `Either`."""
    if is_number(value):
        return Number
    if isinstance(value, tuple):
        return type(value), len(value)
    if isinstance(value, Unknown):
        return Unknown, value.is_entangled
    return (type(value), value) if isinstance(value, str | bytes | range) else id(value)


def _when(flags: list[tuple[Node, Node]], options: int) -> Node:
    """Return when something holds, given each option that has it, and when it does there."""
    if len(flags) == options and all(inner is flags[0][1] for _, inner in flags):
        return flags[0][1]
    return any_of(flag & inner for flag, inner in flags)


def _merge_alike(options: Cases) -> Value:
    first = options[0][1]
    if len(options) == 1:
        return first
    if isinstance(first, tuple):
        parts = [merge([(flag, value[i]) for flag, value in options]) for i in range(len(first))]
        return retupled(first, parts)
    if not is_number(first):
        return first
    numbers = [(flag, as_symbol(value)) for flag, value in options]
    are_flags = all(number.node.is_flag for _, number in numbers)
    node = choose([(flag, n.node if are_flags else as_number(n.node)) for flag, n in numbers])
    kinds = {kind: TRUE for _, number in numbers for kind in number.kinds}
    if len(kinds) == 1:
        return typed(node, *kinds)
    for kind in kinds:
        kinds[kind] = choose([(flag, number.kinds.get(kind, FALSE)) for flag, number in numbers])
    return Number(node, kinds)


def _merge_items(options: Sequence[tuple[Node, Items]]) -> Items:
    contents = [items for _, items in options]
    # A list that is longer than its values must not seem to have those of another path.
    cut = [len(items.values) for items in contents if items.length.high > len(items.values)]
    count = min(cut) if cut else max(len(items.values) for items in contents)
    values = [
        merge([(flag, items.values[-back]) for flag, items in options if back <= len(items.values)])
        for back in range(count, 0, -1)
    ]
    return Items(
        tuple(values),
        choose([(flag, items.length) for flag, items in options]),
        next((items.keep_more for items in contents if items.keep_more), None),
        all(items.is_kept for items in contents),
        all(items.is_ordered for items in contents),
    )


def exactly(values: Sequence[Value]) -> Items:
    """Return the content of a list with just these items."""
    return Items(tuple(values), constant(len(values)))
