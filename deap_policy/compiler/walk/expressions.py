"""Walks expressions, and the targets of assignments."""

import ast
import operator
from collections.abc import Callable, Iterator, Sequence

from deap_policy.compiler import graph
from deap_policy.compiler.graph import TRUE, Node
from deap_policy.compiler.walk import dicts, lists, operators
from deap_policy.compiler.walk.arrays import by_value
from deap_policy.compiler.walk.attributes import Super, attribute, set_attribute
from deap_policy.compiler.walk.comparing import as_bool, is_same, truth
from deap_policy.compiler.walk.rules import tabulated
from deap_policy.compiler.walk.scopes import Frame, Function, load_name, new_frame, store_name
from deap_policy.compiler.walk.source import Definition
from deap_policy.compiler.walk.values import Dict, Iterated, Number, Unknown, Value, cases
from deap_policy.compiler.walk.world import (
    attempt,
    branch,
    call,
    now,
    read,
    refuse,
    spend,
    spread,
)

_NAMES = {
    "Add": "add",
    "Sub": "sub",
    "Mult": "mul",
    "Div": "truediv",
    "FloorDiv": "floordiv",
    "Mod": "mod",
    "Pow": "pow",
    "MatMult": "matmul",
    "LShift": "lshift",
    "RShift": "rshift",
    "BitAnd": "and_",
    "BitOr": "or_",
    "BitXor": "xor",
    "Invert": "invert",
    "USub": "neg",
    "UAdd": "pos",
    "Eq": "eq",
    "NotEq": "ne",
    "Lt": "lt",
    "LtE": "le",
    "Gt": "gt",
    "GtE": "ge",
}
OPERATORS = {getattr(ast, node): getattr(operator, name) for node, name in _NAMES.items()}
Comprehension = ast.ListComp | ast.SetComp | ast.GeneratorExp | ast.DictComp


def evaluate(node: ast.expr, frame: Frame) -> Value:
    """Return the value of an expression."""
    spend()
    match node:
        case ast.Name():
            return load_name(frame, node.id)
        case ast.Attribute():
            return attribute(evaluate(node.value, frame), node.attr)
        case ast.Constant():
            return node.value
        case ast.BinOp():
            left, right = evaluate(node.left, frame), evaluate(node.right, frame)
            return operators.operation(OPERATORS[type(node.op)], left, right)
        case ast.Call():
            return _call(node, frame)
        case ast.Subscript():
            return operators.get_item(evaluate(node.value, frame), evaluate(node.slice, frame))
        case ast.Compare():
            return _compare(evaluate(node.left, frame), node.ops, node.comparators, frame)
        case ast.UnaryOp(op=ast.Not()):
            return as_bool(~test(node.operand, frame))
        case ast.UnaryOp():
            return operators.operation(OPERATORS[type(node.op)], evaluate(node.operand, frame))
        case ast.BoolOp():
            return _connect(node.op, node.values, lambda part: evaluate(part, frame))
        case ast.IfExp():
            yes, no = node.body, node.orelse
            return branch(
                test(node.test, frame), lambda: evaluate(yes, frame), lambda: evaluate(no, frame)
            )
        case ast.Tuple():
            return tuple(_arguments(node.elts, frame))
        case ast.List():
            return lists.new_list(lists.collect(_displayed(node.elts, frame)))
        case ast.Set():
            return call(set, (tuple(_arguments(node.elts, frame)),))
        case ast.Dict():
            return _dict(node, frame)
        case ast.Slice():
            return slice(
                *[end and evaluate(end, frame) for end in (node.lower, node.upper, node.step)]
            )
        case ast.ListComp() | ast.SetComp() | ast.GeneratorExp() | ast.DictComp():
            return _comprehension(node, frame)
        case ast.JoinedStr():
            parts = [evaluate(part, frame) for part in node.values]
            return tabulated(_text, parts, {})
        case ast.FormattedValue():
            value, spec = evaluate(node.value, frame), node.format_spec
            return tabulated(
                _format, (value, node.conversion, evaluate(spec, frame) if spec else ""), {}
            )
        case ast.Lambda():
            return define(node, frame)
        case ast.NamedExpr():
            assign(node.target, value := evaluate(node.value, frame), frame)
            return value
        case ast.Yield() if frame.yielded:
            return lists.append(frame.yielded, node.value and evaluate(node.value, frame))
    return refuse(f"{type(node).__name__} expressions are not compiled")


def test(node: ast.expr, frame: Frame) -> Node:
    """Return whether an expression is true."""
    if isinstance(node, ast.BoolOp):
        return truth(_connect(node.op, node.values, lambda part: as_bool(test(part, frame))))
    return truth(evaluate(node, frame))


def assign(target: ast.expr, value: Value, frame: Frame) -> None:
    """Do target = value."""
    match target:
        case ast.Name():
            store_name(frame, target.id, value)
        case ast.Attribute():
            set_attribute(evaluate(target.value, frame), target.attr, value)
        case ast.Subscript():
            operators.set_item(evaluate(target.value, frame), evaluate(target.slice, frame), value)
        case ast.Starred():
            assign(target.value, value, frame)
        case ast.Tuple() | ast.List():
            items = spread(lambda case: _unpack(target.elts, case), value)
            for part, item in zip(target.elts, items, strict=True):
                assign(part, item, frame)


def define(node: Definition, frame: Frame) -> Function:
    """Return the function that a `def` or `lambda` makes."""
    outer: Frame | None = frame
    while outer:
        outer.is_captured, outer = True, outer.parent
    defaults = tuple(evaluate(default, frame) for default in node.args.defaults)
    named = zip(node.args.kwonlyargs, node.args.kw_defaults, strict=True)
    keywords = {name.arg: evaluate(default, frame) for name, default in named if default}
    return Function(node, frame, defaults, keywords)


def effects_of(compute: Callable[[], Value]) -> tuple[Value, bool]:
    """Return a result, and whether getting it drew numbers or changed what existed before."""
    count, since, before = len(graph.effects), next(graph.serials), now.path.contents.copy()
    value = compute()
    has_called = any(node.op == "call" for node in graph.effects[count:])
    changed = (h for h, content in now.path.contents.items() if before.get(h) is not content)
    return value, has_called or any(holder.born < since for holder in changed)


def _text(*parts: str) -> str:
    return "".join(parts)


def _format(value: Value, conversion: int, spec: str) -> str:
    return format({ord("r"): repr, ord("s"): str}.get(conversion, lambda x: x)(value), spec)


def _unpack(targets: Sequence[ast.expr], value: Value) -> tuple[Value, ...]:
    if isinstance(value, Unknown):
        return (value,) * len(targets)
    stars = [place for place, target in enumerate(targets) if isinstance(target, ast.Starred)]
    if not stars:
        return tuple(operators.unpacked(value, len(targets)))
    items, first = operators.unpacked(value), stars[0]
    last = len(items) - (len(targets) - first - 1)
    if last < first:
        refuse("too few values are unpacked")
    return (*items[:first], lists.new_list(items[first:last]), *items[last:])


def _connect(
    op: ast.boolop, parts: Sequence[ast.expr], value_of: Callable[[ast.expr], Value]
) -> Value:
    first = value_of(parts[0])
    if len(parts) == 1:
        return first
    goes_on = truth(first) if isinstance(op, ast.And) else ~truth(first)
    settled = first
    if isinstance(first, Number) and first.node.is_flag:  # Where it decides, it is known.
        settled = Number(graph.constant(isinstance(op, ast.Or)), first.kinds)
    return branch(goes_on, lambda: _connect(op, parts[1:], value_of), lambda: settled)


def _compare(
    left: Value, ops: Sequence[ast.cmpop], rest: Sequence[ast.expr], frame: Frame
) -> Value:
    op, right = ops[0], evaluate(rest[0], frame)
    if isinstance(op, ast.Is | ast.IsNot | ast.In | ast.NotIn):
        flag = (
            is_same(left, right)
            if isinstance(op, ast.Is | ast.IsNot)
            else operators.contains(right, left)
        )
        value = as_bool(flag if isinstance(op, ast.Is | ast.In) else ~flag)
    else:
        value = operators.operation(OPERATORS[type(op)], left, right)
    if len(ops) == 1:
        return value
    return branch(truth(value), lambda: _compare(right, ops[1:], rest[1:], frame), lambda: value)


def _displayed(nodes: Sequence[ast.expr], frame: Frame) -> Iterator[tuple[Node, Value]]:
    for node in nodes:
        if isinstance(node, ast.Starred):
            yield from operators.entries(evaluate(node.value, frame))
        else:
            yield TRUE, evaluate(node, frame)


def _arguments(nodes: Sequence[ast.expr], frame: Frame) -> list[Value]:
    values: list[Value] = []
    for node in nodes:
        is_starred = isinstance(node, ast.Starred)
        value = evaluate(node.value if isinstance(node, ast.Starred) else node, frame)
        values += operators.unpacked(value) if is_starred else [value]
    return values


def _call(node: ast.Call, frame: Frame) -> Value:
    function = evaluate(node.func, frame)
    if function is super and not node.args:
        return Super(load_name(frame, "__class__"), frame.first_argument)
    args = _arguments(node.args, frame)
    keywords: dict[str, Value] = {}
    for keyword in node.keywords:
        value = evaluate(keyword.value, frame)
        if keyword.arg is None and not isinstance(value, Dict):
            refuse("keywords come from something that is not a dict")
        keywords.update({keyword.arg: value} if keyword.arg else read(value))
    return call(function, args, keywords)


def _dict(node: ast.Dict, frame: Frame) -> Dict:
    holder = dicts.new_dict()
    for key, value in zip(node.keys, node.values, strict=True):
        if key is None:
            call(dict.update, (holder, evaluate(value, frame)))
        else:
            dicts.put(holder, evaluate(key, frame), evaluate(value, frame))
    return holder


def _comprehension(node: Comprehension, outer: Frame) -> Value:
    """Work a comprehension out at once, even a generator: its user must mind any effects."""
    element = ast.Tuple([node.key, node.value]) if isinstance(node, ast.DictComp) else node.elt

    def inner() -> Frame:
        frame = new_frame(outer.scope, outer, {})
        frame.first_argument = outer.first_argument
        return frame

    def produce(iterable: Value) -> Value:
        if isinstance(iterable, Unknown):
            return Unknown(iterable.reason)
        found: list[tuple[Node, Value]] = []
        _, has_effects = effects_of(lambda: loop(iterable, node.generators, TRUE, inner(), found))
        if isinstance(node, ast.GeneratorExp):
            return Iterated(lambda: iter(found), has_effects)
        kind = {ast.ListComp: list, ast.SetComp: set, ast.DictComp: dict}[type(node)]
        return attempt(lambda: call(kind, (Iterated(lambda: iter(found)),)))

    def loop(
        iterable: Value,
        clauses: Sequence[ast.comprehension],
        exists: Node,
        frame: Frame,
        found: list[tuple[Node, Value]],
    ) -> None:
        def filtered(conditions: Sequence[ast.expr], exists: Node) -> None:
            if conditions:
                flag = test(conditions[0], frame)
                branch(flag, lambda: filtered(conditions[1:], exists & flag), lambda: None)
            elif len(clauses) > 1:
                loop(evaluate(clauses[1].iter, frame), clauses[1:], exists, frame, found)
            else:
                found.append((exists, evaluate(element, frame)))

        for flag, item in operators.entries(iterable):

            def once(flag: Node = flag, item: Value = item) -> None:
                assign(clauses[0].target, item, frame)
                filtered(clauses[0].ifs, exists & flag)

            branch(flag, once, lambda: None)

    iterable = by_value(evaluate(node.generators[0].iter, outer))
    is_merged = not any(isinstance(case, Unknown) for _, case in cases(iterable))
    return produce(iterable) if is_merged else spread(produce, iterable)
