"""Walks statements."""

import ast
import enum
import importlib.util
import sys
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from functools import partial

import numpy as np

from deap_policy.compiler import graph
from deap_policy.compiler.graph import FALSE, TRUE, Node, any_of, within
from deap_policy.compiler.walk import dicts, loops, operators
from deap_policy.compiler.walk.attributes import attribute, set_attribute, set_own
from deap_policy.compiler.walk.comparing import as_bool, is_equal, is_same, truth
from deap_policy.compiler.walk.expressions import OPERATORS, assign, define, evaluate, test
from deap_policy.compiler.walk.merging import merge
from deap_policy.compiler.walk.numbers import index_node
from deap_policy.compiler.walk.scopes import Frame, store_name
from deap_policy.compiler.walk.values import (
    ABSENT,
    Holder,
    Items,
    Iterated,
    Ragged,
    Span,
    Unknown,
    Value,
    cases,
    typed,
)
from deap_policy.compiler.walk.world import (
    Exits,
    Left,
    arrive,
    branch,
    gather,
    leave,
    located,
    now,
    read,
    refuse,
    require,
    resume,
    spend,
    spread,
    throw,
)

# A loop is written out round by round unless that takes more nodes or rounds than these. One that
# uses its counter is given more, as a known counter makes each round much cheaper.
_MOST_NODES, _MOST_NODES_WITH_COUNTER, _MOST_UNSURE_ROUNDS = 2000, 15_000, 16


_OUT_OF_REACH = "a library's function is not compiled for these arguments"


class _Round(enum.Enum):
    """How a round of a loop ends, unless it returns."""

    GOES_ON, IS_DONE, BREAKS = range(3)


def run(body: Sequence[ast.stmt], frame: Frame) -> None:
    """Walk statements, and raise `Left` if no lane reaches their end."""
    for node in body:
        spend()
        locate(node, frame)
        _run(node, frame)


def locate(node: ast.stmt | ast.expr, frame: Frame) -> None:
    """Note the line for messages, if it is the user's."""
    if frame.scope.file:
        now.where = f"{frame.scope.file}, line {node.lineno}"


def _run(node: ast.stmt, frame: Frame) -> None:
    match node:
        case ast.Assign():
            value = evaluate(node.value, frame)
            for target in node.targets:
                assign(target, value, frame)
        case ast.Expr():
            evaluate(node.value, frame)
        case ast.If():
            branch(
                test(node.test, frame),
                lambda: run(node.body, frame),
                lambda: run(node.orelse, frame),
            )
        case ast.Return():
            leave(frame.exits.returns, node.value and evaluate(node.value, frame))
        case ast.AugAssign():
            _augment(node, frame)
        case ast.AnnAssign():
            if node.value:
                assign(node.target, evaluate(node.value, frame), frame)
        case ast.For():
            spread(lambda iterable: _for(node, iterable, frame), evaluate(node.iter, frame))
        case ast.While():
            _looping(frame, lambda: _while(node, frame))
        case ast.Break():
            leave(frame.exits.breaks, _Round.BREAKS)
        case ast.Continue():
            leave(frame.exits.continues)
        case ast.Assert() if frame.scope.variables["__name__"].startswith("deap_policy.compiler"):
            # It states a limit of a rule, which the user's `except` must not catch.
            branch(test(node.test, frame), lambda: None, lambda: refuse(_OUT_OF_REACH))
        case ast.Assert():
            require(test(node.test, frame), AssertionError)
        case ast.Raise():
            error = node.exc.func if isinstance(node.exc, ast.Call) else node.exc
            kind = evaluate(error, frame) if error else None
            throw(kind) if isinstance(kind, type) else refuse("step raises an exception")
        case ast.Try():
            _try(node, frame)
        case ast.With():
            _with(node, frame)
        case ast.Match():
            _match(evaluate(node.subject, frame), node.cases, frame)
        case ast.FunctionDef() if not node.decorator_list:
            store_name(frame, node.name, define(node, frame))
        case ast.Delete():
            for target in node.targets:
                _delete(target, frame)
        case ast.Global() | ast.Nonlocal():
            frame.declared.update(dict.fromkeys(node.names, type(node).__name__.lower()))
        case ast.Import() | ast.ImportFrom():
            _import(node, frame)
        case ast.Pass():
            pass
        case _:
            refuse(f"{type(node).__name__} statements are not compiled")


def _augment(node: ast.AugAssign, frame: Frame) -> None:
    def updated(old: Value) -> Value:
        return operators.in_place(OPERATORS[type(node.op)], old, evaluate(node.value, frame))

    target = node.target
    if isinstance(target, ast.Name):
        assign(target, updated(evaluate(target, frame)), frame)
    elif isinstance(target, ast.Attribute):
        owner = evaluate(target.value, frame)
        set_attribute(owner, target.attr, updated(attribute(owner, target.attr)))
    else:
        owner, index = evaluate(target.value, frame), evaluate(target.slice, frame)
        old = operators.get_item(owner, index)
        if isinstance(old, Ragged):  # It is a copy, which is written back whole.
            new = operators.operation(OPERATORS[type(node.op)], old, evaluate(node.value, frame))
        else:
            new = updated(old)
        operators.set_item(owner, index, new)


def _delete(target: ast.expr, frame: Frame) -> None:
    if isinstance(target, ast.Subscript):
        operators.delete_item(evaluate(target.value, frame), evaluate(target.slice, frame))
    elif isinstance(target, ast.Name):
        store_name(frame, target.id, ABSENT)
    else:
        refuse("an attribute is deleted")


def _import(node: ast.Import | ast.ImportFrom, frame: Frame) -> None:
    for alias in node.names:
        name = (
            alias.name if isinstance(node, ast.Import) else "." * node.level + (node.module or "")
        )
        name = importlib.util.resolve_name(name, frame.scope.variables.get("__package__"))
        if name not in sys.modules:
            refuse(f"the step imports {name}")
        if isinstance(node, ast.ImportFrom):
            store_name(frame, alias.asname or alias.name, attribute(sys.modules[name], alias.name))
        else:
            top = name.partition(".")[0]
            store_name(frame, alias.asname or top, sys.modules[name if alias.asname else top])


@contextmanager
def _exits(frame: Frame, **new: Exits) -> Iterator[None]:
    """Have `return`, `break` or `continue` lead to other exits within the block."""
    outer = frame.exits
    frame.exits = outer._replace(**new)
    try:
        yield
    finally:
        frame.exits = outer


def _looping(frame: Frame, loop: Callable[[], None]) -> None:
    """Walk a loop, and then join the paths that break out of it."""
    with _exits(frame, breaks=[], outer_breaks=frame.exits.breaks):
        gather(frame.exits.breaks, loop)


def _round(body: Sequence[ast.stmt], frame: Frame) -> None:
    with _exits(frame, continues=[]):
        gather(frame.exits.continues, lambda: run(body, frame))


def _otherwise(node: ast.For | ast.While, frame: Frame) -> None:
    with _exits(frame, breaks=frame.exits.outer_breaks):
        run(node.orelse, frame)


def _for(node: ast.For, iterable: Value, frame: Frame) -> None:
    def once(item: Value) -> None:
        assign(node.target, item, frame)
        _round(node.body, frame)

    def unrolled() -> None:
        if isinstance(iterable, Span) and operators.span_bound(iterable) > _MOST_UNSURE_ROUNDS:
            return _count(node, iterable, once, frame)
        if isinstance(iterable, Iterated) and iterable.has_effects:
            refuse("a loop runs over a generator that has effects")
        size, contents = graph.size(), now.path.contents
        for index, (flag, item) in enumerate(operators.entries(iterable)):
            if isinstance(iterable, range) and index in (1, 7):
                size, contents = graph.size(), now.path.contents.copy()
            if isinstance(iterable, range) and index in (2, 8) and len(iterable) > index + 2:
                most = _MOST_NODES_WITH_COUNTER if _uses_counter(node) else _MOST_NODES
                if (graph.size() - size) * len(iterable) > most and not _has_grown(contents):
                    return _count(node, Span(item, iterable.stop, iterable.step), once, frame)
            branch(flag, partial(once, item), lambda: None)
        return _otherwise(node, frame)

    _looping(frame, unrolled)


def _has_grown(before: dict[Holder, Value]) -> bool:
    """Say whether a list has grown since. A real loop would no longer know its length."""
    return any(
        isinstance(old, Items) and old.is_kept and len(read(holder).values) > len(old.values)
        for holder, old in before.items()
    )


def _uses_counter(node: ast.For) -> bool:
    names = {part.id for line in node.body for part in ast.walk(line) if isinstance(part, ast.Name)}
    return not isinstance(node.target, ast.Name) or node.target.id in names


def _count(node: ast.For, span: Span, once: Callable[[Value], None], frame: Frame) -> None:
    start, stop = index_node(span.start), index_node(span.stop)
    low, high = (start.low, stop.high - 1) if span.step > 0 else (stop.low + 1, start.high)
    counter = dicts.new_dict({"a counter": typed(start, int)})

    def is_inside(value: Node) -> Node:
        return value < stop if span.step > 0 else value > stop

    def count() -> Node:
        value = index_node(read(counter)["a counter"])
        set_own(counter, "a counter", typed(value + span.step, int))
        once(typed(within(value, low, high), int))
        return is_inside(value + span.step)

    _repeat(node, is_inside(start), count, frame)


def _while(node: ast.While, frame: Frame) -> None:
    def once() -> Node:
        _round(node.body, frame)
        locate(node, frame)
        return test(node.test, frame)

    flag, away, size, unsure = test(node.test, frame), now.away, graph.size(), 0
    most_unsure = 1 if isinstance(node.test, ast.Constant) else _MOST_UNSURE_ROUNDS
    while flag is TRUE and unsure < most_unsure and graph.size() - size < _MOST_NODES:
        flag = once()
        unsure += now.away > away
    _otherwise(node, frame) if flag is FALSE else _repeat(node, flag, once, frame)


def _repeat(
    node: ast.For | ast.While, begins: Node, once: Callable[[], Node], frame: Frame
) -> None:
    """Make a real loop of `once`, which says whether another round follows."""

    def ending(goes_on: Node) -> Value:
        return merge([(goes_on, _Round.GOES_ON), (~goes_on, _Round.IS_DONE)])

    def round_or_exit() -> None:
        exits: Exits = []
        with _exits(frame, returns=exits, breaks=exits):
            set_own(status, "a loop's end", gather(exits, lambda: ending(once())))

    def body() -> Node:
        branch(is_same(read(status)["a loop's end"], _Round.GOES_ON), round_or_exit, lambda: None)
        return is_same(read(status)["a loop's end"], _Round.GOES_ON)

    def after(end: Value) -> None:
        if end is _Round.IS_DONE:
            _otherwise(node, frame)
        elif not isinstance(end, _Round):
            leave(frame.exits.returns, end)

    status = dicts.new_dict({"a loop's end": ending(begins)})
    loops.repeat(body)
    ends = [case for case in cases(read(status)["a loop's end"]) if case[1] is not _Round.GOES_ON]
    spread(after, merge(ends) if ends else refuse("a loop never ends"))


def _try(node: ast.Try, frame: Frame) -> None:
    catchers: list[tuple[Value, Exits]] = [
        (evaluate(handler.type, frame) if handler.type else Exception, [])
        for handler in node.handlers
    ]
    ends: Exits = []
    outer, away = now.catchers, now.away

    def tried() -> None:
        now.catchers = [*outer, *reversed(catchers)]
        try:
            run(node.body, frame)
        finally:
            now.catchers = outer
        run(node.orelse, frame)

    def handled(handler: ast.ExceptHandler, exits: Exits) -> None:
        resume(exits)
        if handler.name:
            store_name(frame, handler.name, Unknown(located("an exception is not compiled")))
        run(handler.body, frame)

    def all_ways() -> None:
        arrive(ends, tried, lambda: any(exits for _, exits in catchers))
        for handler, (_, exits) in zip(node.handlers, catchers, strict=True):
            if exits:
                arrive(ends, partial(handled, handler, exits), lambda: True)
        raise Left

    try:
        gather(ends, all_ways)
    finally:
        if node.finalbody and now.away > away:
            now.away = away
            refuse("a `finally` follows a `return` or a `break`")
    run(node.finalbody, frame)


def _with(node: ast.With, frame: Frame) -> None:
    for item in node.items:
        manager = evaluate(item.context_expr, frame)
        is_foreign = isinstance(manager, Unknown) and not manager.is_entangled
        if not is_foreign and not isinstance(manager, np.errstate):
            refuse("this `with` is not compiled")
        if item.optional_vars:
            assign(item.optional_vars, manager, frame)
    run(node.body, frame)


def _match(subject: Value, options: Sequence[ast.match_case], frame: Frame) -> None:
    if options:
        case = options[0]
        flag = _matches(subject, case.pattern, frame)
        if guard := case.guard:
            flag = truth(branch(flag, lambda: as_bool(test(guard, frame)), lambda: False))
        branch(flag, lambda: run(case.body, frame), lambda: _match(subject, options[1:], frame))


def _matches(subject: Value, pattern: ast.pattern, frame: Frame) -> Node:
    match pattern:
        case ast.MatchValue():
            return is_equal(subject, evaluate(pattern.value, frame))
        case ast.MatchSingleton():
            return is_same(subject, pattern.value)
        case ast.MatchOr():
            return any_of(_matches(subject, part, frame) for part in pattern.patterns)
        case ast.MatchAs(pattern=None):
            if pattern.name:
                store_name(frame, pattern.name, subject)
            return TRUE
        case ast.MatchSequence() if type(subject) is tuple and len(subject) == len(
            pattern.patterns
        ):
            pairs = zip(subject, pattern.patterns, strict=True)
            return graph.all_of(_matches(item, part, frame) for item, part in pairs)
    return refuse("this pattern is not compiled")
