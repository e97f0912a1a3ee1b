"""Python's functions that go through items, such as `min`, `zip` and those of `itertools`."""

import bisect
import itertools
import math
import operator
from collections.abc import Iterator
from functools import partial, reduce

import numpy as np

from deap_policy.compiler.graph import FALSE, TRUE, ZERO, Node, all_of, any_of, as_number
from deap_policy.compiler.library.python import scalar
from deap_policy.compiler.walk import lists
from deap_policy.compiler.walk.attributes import present
from deap_policy.compiler.walk.comparing import as_bool, truth
from deap_policy.compiler.walk.merging import merge
from deap_policy.compiler.walk.numbers import (
    index_node,
    real_call,
)
from deap_policy.compiler.walk.operators import entries, length, operation
from deap_policy.compiler.walk.reals import is_constant, is_plain
from deap_policy.compiler.walk.rules import rule
from deap_policy.compiler.walk.values import (
    ABSENT,
    Iterated,
    List,
    Span,
    Unknown,
    Value,
    typed,
)
from deap_policy.compiler.walk.world import (
    branch,
    call,
    refuse,
    require,
    where,
)

Entries = Iterator[tuple[Node, Value]]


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
